//! The mailbox protocol: what a channel shares with its handles, made when the first one is.
//!
//! - M1. Everything is under one lock, except that the loop may read `has_mail` without it. The
//!   flag changes only under the lock, so a write that happened before a local one is always seen,
//!   and is taken first. Otherwise a handler's write could overtake another thread's.
//! - M2. Whoever raises the flag rings the loop. One that is still raised has been rung for.
//! - M3. Closing the output takes the last mail and refuses more in one step. Otherwise a write
//!   could be accepted and never sent.
//! - M4. Promises are completed, and user values dropped, with the lock released.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
#[cfg(not(all(test, loom)))]
use std::sync::{
    Mutex, MutexGuard,
    atomic::{AtomicBool, Ordering},
};

use event_loop::{RegisterError, SingleThreadEventLoop};
use executor_core::{NewPromise, Promise};
#[cfg(all(test, loom))]
use loom::sync::{
    Mutex, MutexGuard,
    atomic::{AtomicBool, Ordering},
};

use crate::connection::{Event, Traveller};
use crate::doorbell::Doorbell;
use crate::error::ChannelCompleter;
use crate::queue::ByteQueue;
use crate::{Batch, ChannelError, ChannelId, ChannelPromise, CloseReason};

/// An emptied mailbox keeps a buffer of up to this size.
const KEPT_CAPACITY: usize = 4096;

pub(crate) struct Mailbox {
    pub(crate) id: ChannelId,
    has_mail: AtomicBool,
    inner: Mutex<Inner>,
}

struct Inner {
    writes: ByteQueue,
    /// The latest write, if that may still grow.
    batch: Option<Batch>,
    events: VecDeque<Event>,
    place: Place,
    status: Status,
    accepts_writes: bool,
    waiting: [Waiting; 3],
}

pub(crate) enum Place {
    Parked(Box<Traveller>),
    /// Being registered.
    InTransit,
    On(Doorbell),
    Gone(CloseReason),
}

/// What the loop last said about the channel.
#[derive(Clone, Copy, Default)]
pub(crate) struct Status {
    pub(crate) queued: usize,
    pub(crate) high_water_mark: usize,
    pub(crate) hard_cap: usize,
    /// The loop has queued too much, and this channel has a part in that.
    pub(crate) is_squeezed: bool,
    pub(crate) backlogged: bool,
    pub(crate) active: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Milestone {
    Active,
    Writable,
    Closed,
}

const MILESTONES: [Milestone; 3] = [Milestone::Active, Milestone::Writable, Milestone::Closed];

#[derive(Default)]
struct Waiting {
    /// One for each loop that the channel was on while someone asked.
    completers: Vec<ChannelCompleter>,
    current: Option<ChannelPromise>,
}

/// The handles' side.
impl Mailbox {
    pub(crate) fn write(&self, put: impl FnOnce(&mut ByteQueue)) -> Result<(), ChannelError> {
        let limit = |it: &Status| if it.is_squeezed { it.high_water_mark } else { usize::MAX };
        let mut inner = self.lock_with_room(limit)?;
        put(&mut inner.writes);
        self.ring(inner);
        Ok(())
    }

    pub(crate) fn write_batch(&self, batch: &Batch, limit: usize) -> Result<(), ChannelError> {
        let mut inner = self.lock_with_room(|_| limit)?;
        inner.batch = Some(batch.clone());
        self.ring(inner);
        Ok(())
    }

    pub(crate) fn flushed(&self) -> ChannelPromise {
        let mut inner = self.lock();
        if !inner.accepts_writes {
            return Promise::failed(inner.closed_error());
        }
        let (completer, promise) = inner.new_promise();
        inner.seal_batch();
        inner.writes.push_mark(completer);
        self.ring(inner);
        promise
    }

    pub(crate) fn post(&self, event: Event) {
        let mut inner = self.lock();
        if !matches!(inner.place, Place::Gone(_)) {
            inner.events.push_back(event);
            self.ring(inner);
        }
    }

    /// Posts an event that closes the output, and refuses writes from now on.
    pub(crate) fn post_last(&self, event: Event) {
        let mut inner = self.lock();
        inner.seal_batch();
        inner.accepts_writes = false;
        drop(inner);
        self.post(event);
    }

    pub(crate) fn promise(&self, milestone: Milestone) -> ChannelPromise {
        let mut inner = self.lock();
        if let Some(outcome) = inner.outcome(milestone) {
            return outcome.map_or_else(Promise::failed, Promise::succeeded);
        }
        if let Some(promise) = &inner.waiting[milestone as usize].current {
            return promise.clone();
        }
        let (completer, promise) = inner.new_promise();
        let waiting = &mut inner.waiting[milestone as usize];
        waiting.completers.push(completer);
        waiting.current.insert(promise).clone()
    }

    pub(crate) fn is_writable(&self) -> bool {
        matches!(self.room(), Some(Ok(())))
    }

    /// `None` if the channel has no room now, but may have later. An error if it never will.
    pub(crate) fn room(&self) -> Option<Result<(), ChannelError>> {
        self.lock().outcome(Milestone::Writable)
    }

    pub(crate) fn is_open(&self) -> bool {
        !matches!(self.lock().place, Place::Gone(_))
    }

    pub(crate) fn close_reason(&self) -> Option<CloseReason> {
        match &self.lock().place {
            Place::Gone(reason) => Some(reason.clone()),
            _ => None,
        }
    }

    pub(crate) fn is_active(&self) -> bool {
        let inner = self.lock();
        inner.status.active && !matches!(inner.place, Place::Gone(_))
    }

    pub(crate) fn event_loop(&self) -> Option<Arc<dyn SingleThreadEventLoop>> {
        Some(self.doorbell()?.event_loop().clone())
    }

    pub(crate) fn doorbell(&self) -> Option<Doorbell> {
        match &self.lock().place {
            Place::On(doorbell) => Some(doorbell.clone()),
            _ => None,
        }
    }

    /// Ends a channel that has no loop to do it, if `should` agrees. That is told whether the
    /// channel has never been on a loop nor been written to, and so has nothing to lose.
    pub(crate) fn discard_parked(&self, reason: CloseReason, should: fn(bool) -> bool) {
        let inner = self.lock();
        if matches!(&inner.place, Place::Parked(it) if should(it.is_new() && inner.queued() == 0 && inner.batch.is_none()))
        {
            self.end_locked(inner, reason);
        }
    }

    fn lock_with_room(
        &self,
        limit: impl FnOnce(&Status) -> usize,
    ) -> Result<MutexGuard<'_, Inner>, ChannelError> {
        let mut inner = self.lock();
        inner.seal_batch();
        let cap = inner.status.hard_cap.min(limit(&inner.status));
        match (inner.accepts_writes, inner.queued() > cap) {
            (false, _) => Err(ChannelError::Closed),
            (true, true) => Err(ChannelError::Full { cap }),
            (true, false) => Ok(inner),
        }
    }

    fn ring(&self, inner: MutexGuard<'_, Inner>) {
        if self.has_mail.load(Ordering::Relaxed) {
            return; // M2
        }
        self.has_mail.store(true, Ordering::Relaxed); // M1
        if let Place::On(doorbell) = &inner.place {
            let doorbell = doorbell.clone();
            drop(inner);
            doorbell.ring();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().expect("no user code runs under a mailbox's lock")
    }
}

/// The loop's side.
impl Mailbox {
    pub(crate) fn new(id: ChannelId, place: Place, status: Status, accepts_writes: bool) -> Self {
        let (writes, events, waiting) = Default::default();
        let inner = Inner { writes, batch: None, events, place, status, accepts_writes, waiting };
        Self { id, has_mail: AtomicBool::new(false), inner: Mutex::new(inner) }
    }

    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        self.has_mail.load(Ordering::Relaxed) // M1
    }

    /// Moves the mail to the channel's own queues. If it is the `last`, later writes are refused.
    pub(crate) fn take(&self, writes: &mut ByteQueue, last: bool, mut event: impl FnMut(Event)) {
        let mut inner = self.lock();
        inner.accepts_writes &= !last; // M3
        inner.seal_batch();
        inner.status.queued += inner.writes.cost();
        writes.append(&mut inner.writes);
        if inner.writes.capacity() > KEPT_CAPACITY {
            inner.writes = ByteQueue::default();
        }
        inner.events.drain(..).for_each(&mut event);
        self.has_mail.store(false, Ordering::Relaxed); // M1
    }

    pub(crate) fn publish(&self, status: Status) {
        let mut inner = self.lock();
        inner.status = status;
        Self::tell_waiters(inner);
    }

    /// Takes the parked channel, to register it.
    pub(crate) fn depart(&self) -> Result<Box<Traveller>, RegisterError> {
        let mut inner = self.lock();
        match mem::replace(&mut inner.place, Place::InTransit) {
            Place::Parked(traveller) => Ok(traveller),
            place => {
                let is_gone = matches!(place, Place::Gone(_));
                inner.place = place;
                Err(if is_gone { RegisterError::Closed } else { RegisterError::AlreadyRegistered })
            }
        }
    }

    pub(crate) fn arrive(&self, place: Place) {
        let mut inner = self.lock();
        inner.place = place;
        // A promise belongs to one loop, so the next to ask gets a new one.
        inner.waiting.iter_mut().for_each(|waiting| waiting.current = None);
    }

    pub(crate) fn end(&self, reason: CloseReason) {
        self.end_locked(self.lock(), reason);
    }

    pub(crate) fn was_aborted(&self) -> bool {
        matches!(self.lock().place, Place::Gone(CloseReason::Aborted))
    }

    fn end_locked(&self, mut inner: MutexGuard<'_, Inner>, reason: CloseReason) {
        let error = reason.to_error();
        (inner.accepts_writes, inner.batch) = (false, None);
        let place = mem::replace(&mut inner.place, Place::Gone(reason));
        let (writes, _events) = (mem::take(&mut inner.writes), mem::take(&mut inner.events));
        self.has_mail.store(false, Ordering::Relaxed);
        drop(inner); // M4
        if let Place::Parked(traveller) = place {
            traveller.discard(&error);
        }
        Self::tell_waiters(self.lock());
        writes.fail(&error);
    }

    fn tell_waiters(mut inner: MutexGuard<'_, Inner>) {
        let told = MILESTONES.map(|milestone| {
            inner.waiting[milestone as usize].completers.first()?;
            Some((inner.outcome(milestone)?, mem::take(&mut inner.waiting[milestone as usize])))
        });
        drop(inner); // M4
        for (outcome, waiting) in told.into_iter().flatten() {
            waiting.completers.iter().for_each(|completer| _ = completer.complete(outcome.clone()));
        }
    }
}

impl Inner {
    fn seal_batch(&mut self) {
        if let Some(batch) = self.batch.take() {
            batch.seal(|bytes| self.writes.push_shared(bytes));
        }
    }

    fn queued(&self) -> usize {
        self.status.queued + self.writes.cost()
    }

    fn outcome(&self, milestone: Milestone) -> Option<Result<(), ChannelError>> {
        let has_room = !self.status.backlogged && self.queued() <= self.status.high_water_mark;
        match (milestone, &self.place) {
            (Milestone::Active, _) if self.status.active => Some(Ok(())),
            (Milestone::Active, Place::Gone(reason)) => Some(Err(reason.to_error())),
            (Milestone::Writable, _) if !self.accepts_writes => Some(Err(self.closed_error())),
            (Milestone::Writable, _) if has_room => Some(Ok(())),
            (Milestone::Closed, Place::Gone(reason)) => {
                Some(reason.error().cloned().map_or(Ok(()), Err))
            }
            _ => None,
        }
    }

    fn closed_error(&self) -> ChannelError {
        match &self.place {
            Place::Gone(reason) => reason.to_error(),
            _ => ChannelError::Closed,
        }
    }

    fn new_promise(&self) -> (ChannelCompleter, ChannelPromise) {
        let (completer, promise) = match &self.place {
            Place::On(doorbell) => doorbell.event_loop().new_promise(),
            _ => Promise::pending(),
        };
        (completer, promise.uncancellable())
    }
}

#[cfg(all(test, loom))]
mod loom_models {
    use loom::thread;

    use super::*;

    fn mailbox() -> Arc<Mailbox> {
        let status = Status { hard_cap: 8, ..Status::default() };
        Arc::new(Mailbox::new(ChannelId::next(), Place::InTransit, status, true))
    }

    #[test]
    fn a_write_that_came_first_is_seen_without_the_lock() {
        loom::model(|| {
            let (mailbox, written) = (mailbox(), Arc::new(AtomicBool::new(false)));
            let (remote, signal) = (mailbox.clone(), written.clone());
            let writer = thread::spawn(move || {
                remote.write(|queue| queue.back().push(b'A')).unwrap();
                signal.store(true, Ordering::Release);
            });
            let mut queue = ByteQueue::default();
            mailbox.take(&mut queue, false, drop);
            if written.load(Ordering::Acquire) {
                assert!(mailbox.has_mail() || queue.len() == 1);
            }
            writer.join().unwrap();
        });
    }

    #[test]
    fn a_write_that_races_with_a_close_is_refused_or_taken() {
        loom::model(|| {
            let mailbox = mailbox();
            let remote = mailbox.clone();
            let writer =
                thread::spawn(move || remote.write(|queue| queue.back().push(b'A')).is_ok());
            let mut queue = ByteQueue::default();
            mailbox.take(&mut queue, true, drop);
            assert_eq!(queue.len(), usize::from(writer.join().unwrap()));
        });
    }
}
