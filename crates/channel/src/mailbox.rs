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
use executor_core::{NewPromise, Promise, guard};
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
    calls: VecDeque<Call>,
    bytes_between_calls: usize,
    /// What was written since the last call.
    writes: ByteQueue,
    /// The latest write, if that may still grow.
    batch: Option<Batch>,
    place: Place,
    is_moving: bool,
    status: Status,
    accepts_writes: bool,
    waiters: Vec<Waiter>,
    /// How many of the handles are [`Observer`](crate::internal::Observer)s.
    observers: usize,
}

struct Call {
    /// What was written since the call before this one.
    writes: Option<Box<ByteQueue>>,
    event: Event,
    /// False if it came after a close.
    may_write: bool,
}

/// One piece of mail, as the loop takes it.
pub(crate) enum Mail<'a> {
    /// To be emptied.
    Bytes(&'a mut ByteQueue),
    Call {
        event: Event,
        may_write: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Take {
    All,
    UpToFirstCall,
    /// All of it, and later writes are refused.
    Last,
}

/// Who takes a channel off its loop, or puts it on one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mover {
    /// Refused while a move is going on.
    User,
    Move,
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
    pub(crate) output_finished: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Milestone {
    Active,
    Writable,
    /// The system has all the output, and its end.
    OutputFinished,
    /// The channel has ended, by an abort too.
    Closed,
    ClosedCleanly,
}

struct Waiter {
    milestone: Milestone,
    completer: ChannelCompleter,
    /// For others who ask. `None` once the channel has left the loop that the promise belongs to.
    promise: Option<ChannelPromise>,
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
        self.post_call(event, false);
    }

    /// Posts an event that closes the output, and refuses writes from now on.
    pub(crate) fn post_last(&self, event: Event) {
        self.post_call(event, true);
    }

    pub(crate) fn ask_for_turn(&self) {
        self.ring(self.lock());
    }

    pub(crate) fn promise(&self, milestone: Milestone) -> ChannelPromise {
        let mut inner = self.lock();
        if let Some(outcome) = inner.outcome(milestone) {
            return outcome.map_or_else(Promise::failed, Promise::succeeded);
        }
        let mut earlier = inner.waiters.iter().rev().filter(|it| it.milestone == milestone);
        if let Some(promise) = earlier.next().and_then(|waiter| waiter.promise.clone()) {
            return promise;
        }
        let (completer, promise) = inner.new_promise();
        inner.waiters.push(Waiter { milestone, completer, promise: Some(promise.clone()) });
        promise
    }

    /// Returns false if another move is going on.
    pub(crate) fn begin_move(&self) -> bool {
        !mem::replace(&mut self.lock().is_moving, true)
    }

    pub(crate) fn end_move(&self) {
        self.lock().is_moving = false;
    }

    pub(crate) fn is_moving(&self) -> bool {
        self.lock().is_moving
    }

    pub(crate) fn count_observers(&self, change: isize) {
        let mut inner = self.lock();
        inner.observers = inner.observers.strict_add_signed(change);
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

    /// Ends a channel that has no loop to do it.
    pub(crate) fn discard_parked(&self, reason: CloseReason, mover: Mover) {
        let inner = self.lock();
        if matches!(inner.place, Place::Parked(_)) && inner.allows(mover) {
            self.end_locked(inner, reason);
        }
    }

    /// Closes a channel that has never been on a loop and has nothing to lose: its only mail is the
    /// request to close.
    pub(crate) fn close_if_unused(&self) {
        let inner = self.lock();
        let has_no_mail = inner.queued() == 0 && inner.calls.len() <= 1;
        if matches!(&inner.place, Place::Parked(it) if it.is_new()) && has_no_mail {
            self.end_locked(inner, CloseReason::Closed);
        }
    }

    fn post_call(&self, event: Event, is_last: bool) {
        let mut inner = self.lock();
        if matches!(inner.place, Place::Gone(_)) {
            drop(inner); // M4
            return;
        }
        inner.seal_batch();
        let cost = inner.writes.cost();
        let writes = (cost > 0).then(|| Box::new(mem::take(&mut inner.writes)));
        inner.bytes_between_calls += cost;
        let may_write = inner.accepts_writes;
        inner.calls.push_back(Call { writes, event, may_write });
        inner.accepts_writes &= !is_last;
        self.ring(inner);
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
        let inner = Inner {
            calls: VecDeque::new(),
            bytes_between_calls: 0,
            writes: ByteQueue::default(),
            batch: None,
            place,
            is_moving: false,
            status,
            accepts_writes,
            waiters: Vec::new(),
            observers: 0,
        };
        Self { id, has_mail: AtomicBool::new(false), inner: Mutex::new(inner) }
    }

    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        self.has_mail.load(Ordering::Relaxed) // M1
    }

    /// Whether anyone but the channel itself, and its observers, has a handle.
    pub(crate) fn has_other_writers(self: &Arc<Self>) -> bool {
        let observers = self.lock().observers;
        Arc::strong_count(self) > 1 + observers
    }

    /// Hands the mail over, in the order that it was posted.
    pub(crate) fn take(&self, take: Take, mut deliver: impl FnMut(Mail<'_>)) {
        let mut lock = self.lock();
        let inner = &mut *lock;
        inner.accepts_writes &= take != Take::Last; // M3
        if let (Take::UpToFirstCall, Some(Call { writes, .. })) = (take, inner.calls.front_mut()) {
            if let Some(mut writes) = writes.take() {
                inner.bytes_between_calls -= writes.cost();
                inner.status.queued += writes.cost();
                deliver(Mail::Bytes(&mut writes));
            }
            return;
        }
        inner.seal_batch();
        inner.status.queued = inner.queued();
        inner.bytes_between_calls = 0;
        for Call { writes, event, may_write } in inner.calls.drain(..) {
            if let Some(mut writes) = writes {
                deliver(Mail::Bytes(&mut writes));
            }
            deliver(Mail::Call { event, may_write });
        }
        if inner.writes.cost() > 0 {
            deliver(Mail::Bytes(&mut inner.writes));
        }
        if inner.writes.capacity() > KEPT_CAPACITY {
            inner.writes = ByteQueue::default();
        }
        self.has_mail.store(false, Ordering::Relaxed); // M1
    }

    pub(crate) fn publish(&self, status: Status) {
        let mut inner = self.lock();
        inner.status = status;
        Self::tell_waiters(inner);
    }

    /// Takes the parked channel, to register it.
    pub(crate) fn depart(&self, mover: Mover) -> Result<Box<Traveller>, RegisterError> {
        let mut inner = self.lock();
        if !inner.allows(mover) {
            return Err(RegisterError::Moving);
        }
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
        inner.waiters.iter_mut().for_each(|waiter| waiter.promise = None);
    }

    pub(crate) fn end(&self, reason: CloseReason, output_finished: bool) {
        let mut inner = self.lock();
        inner.status.output_finished = output_finished;
        self.end_locked(inner, reason);
    }

    fn end_locked(&self, mut inner: MutexGuard<'_, Inner>, reason: CloseReason) {
        inner.accepts_writes = false;
        inner.batch = None;
        inner.bytes_between_calls = 0;
        let place = mem::replace(&mut inner.place, Place::Gone(reason.clone()));
        let (writes, calls) = (mem::take(&mut inner.writes), mem::take(&mut inner.calls));
        self.has_mail.store(false, Ordering::Relaxed);
        drop(inner); // M4
        if let Place::Parked(traveller) = place {
            traveller.discard(&reason);
        }
        Self::tell_waiters(self.lock());
        let error = reason.to_error();
        for Call { writes, event, .. } in calls {
            if let Some(writes) = writes {
                writes.fail(&error);
            }
            let _ = guard("a task's destructor", || drop(event));
        }
        writes.fail(&error);
    }

    fn tell_waiters(mut inner: MutexGuard<'_, Inner>) {
        if inner.waiters.iter().all(|waiter| inner.outcome(waiter.milestone).is_none()) {
            return;
        }
        let mut told = Vec::new();
        for waiter in mem::take(&mut inner.waiters) {
            match inner.outcome(waiter.milestone) {
                Some(outcome) => told.push((waiter, outcome)),
                None => inner.waiters.push(waiter),
            }
        }
        drop(inner); // M4
        for (waiter, outcome) in told {
            let _ = waiter.completer.complete(outcome);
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
        self.status.queued + self.bytes_between_calls + self.writes.cost()
    }

    fn allows(&self, mover: Mover) -> bool {
        !self.is_moving || mover == Mover::Move
    }

    fn outcome(&self, milestone: Milestone) -> Option<Result<(), ChannelError>> {
        let has_room = !self.status.backlogged && self.queued() <= self.status.high_water_mark;
        match (milestone, &self.place) {
            (Milestone::Active, _) if self.status.active => Some(Ok(())),
            (Milestone::Active, Place::Gone(reason)) => Some(Err(reason.to_error())),
            (Milestone::Writable, _) if !self.accepts_writes => Some(Err(self.closed_error())),
            (Milestone::Writable, _) if has_room => Some(Ok(())),
            (Milestone::OutputFinished, _) if self.status.output_finished => Some(Ok(())),
            (Milestone::OutputFinished, Place::Gone(reason)) => Some(Err(reason.to_error())),
            (Milestone::ClosedCleanly, Place::Gone(CloseReason::Aborted)) => {
                Some(Err(ChannelError::Aborted))
            }
            (Milestone::Closed | Milestone::ClosedCleanly, Place::Gone(reason)) => {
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

    /// Returns how many bytes there were.
    fn take(mailbox: &Mailbox, take: Take) -> usize {
        let mut queue = ByteQueue::default();
        mailbox.take(take, |mail| {
            if let Mail::Bytes(bytes) = mail {
                queue.append(bytes);
            }
        });
        queue.len()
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
            let taken = take(&mailbox, Take::All);
            if written.load(Ordering::Acquire) {
                assert!(mailbox.has_mail() || taken == 1);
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
            let taken = take(&mailbox, Take::Last);
            assert_eq!(taken, usize::from(writer.join().unwrap()));
        });
    }
}
