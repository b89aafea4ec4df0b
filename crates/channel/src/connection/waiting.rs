//! The back of a channel's outbound queue: the places that are held for unfinished work, and all
//! that was written behind them. Nothing passes a held place.
//!
//! ```text
//! socket <- byte stages <- ready bytes <- [reply] bytes [reply] ... <- [call] bytes [call] ... <- writers
//!                                         `behind_reply`               `behind_call`
//! ```
//!
//! A reply is written once it is at the very front. A call from a handle does not wait for the
//! replies ahead of it, since one of them may be waiting for it. So it runs soon, and what it writes
//! joins the back of `behind_reply`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use super::Event;
use crate::ChannelError;
use crate::queue::ByteQueue;

/// The input pauses when this much waits behind unfinished jobs.
const MOST_BEHIND_JOBS: usize = 64 * 1024;
/// Once it is empty, a queue that has grown past this many segments is given back.
const KEPT_SEGMENTS: usize = 16;

/// A part of the output. Anything that must go out in its turn, and cannot be handed to the socket
/// as bytes, is one more variant here.
pub(super) enum Segment {
    Bytes(Box<ByteQueue>),
    Place(Place),
}

pub(super) struct Place {
    pub(super) purpose: Purpose,
    pub(super) work: Work,
    /// False for a place behind the end of the output. Its work still runs.
    pub(super) may_write: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A closure or an event from a handle.
    Call,
    /// The reply of a job. The input pauses at `limit` of them.
    Job { limit: usize },
    /// A message that is encoded in its turn, so that the encoder sees the order that the peer will.
    Message { size: usize },
    /// A change of stages or handler. The input waits for it.
    Switch,
}

pub(crate) enum Work {
    Ready(Event),
    Pending(PendingWork),
}

/// Where another thread leaves the work for a place.
#[derive(Clone, Default)]
pub(crate) struct PendingWork(Arc<Mutex<Option<Event>>>);

#[derive(Default)]
pub(super) struct Waiting {
    behind_reply: VecDeque<Segment>,
    behind_call: VecDeque<Segment>,
    totals: Totals,
    job_limit: usize,
}

#[derive(Default)]
struct Totals {
    bytes: usize,
    jobs: usize,
    messages: usize,
    switches: usize,
    /// Segments that the end of the output has to wait for.
    unsent: usize,
}

/// What the rest of the channel asks.
impl Waiting {
    pub(super) fn len(&self) -> usize {
        self.behind_reply.len() + self.behind_call.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.totals.bytes
    }

    pub(super) fn has_output(&self) -> bool {
        self.totals.unsent > 0
    }

    pub(super) fn has_replies(&self) -> bool {
        !self.behind_reply.is_empty()
    }

    pub(super) fn has_calls(&self) -> bool {
        !self.behind_call.is_empty()
    }

    pub(super) fn has_switch(&self) -> bool {
        self.totals.switches > 0
    }

    /// Whether a place can be filled only by the handler that held it.
    pub(super) fn needs_handler(&self) -> bool {
        self.totals.jobs + self.totals.messages > 0
    }

    pub(super) fn is_full(&self) -> bool {
        let Totals { jobs, bytes, .. } = self.totals;
        jobs > 0 && (jobs >= self.job_limit || bytes > MOST_BEHIND_JOBS)
    }

    pub(super) fn has_ready_reply(&self) -> bool {
        matches!(self.behind_reply.front(), Some(Segment::Place(place)) if place.work.is_ready())
    }

    pub(super) fn is_worth_keeping(&self) -> bool {
        self.len() > 0
            || self.behind_reply.capacity() + self.behind_call.capacity() <= KEPT_SEGMENTS
    }
}

/// Adding. With `is_ahead_of_calls`, it is the work of a place that writes.
impl Waiting {
    pub(super) fn push(&mut self, segment: Segment, is_ahead_of_calls: bool) {
        self.totals.add(&segment);
        if let Segment::Place(Place { purpose: Purpose::Job { limit }, .. }) = segment {
            self.job_limit = limit;
        }
        self.back(is_ahead_of_calls).push_back(segment);
    }

    pub(super) fn write(&mut self, is_ahead_of_calls: bool, put: impl FnOnce(&mut ByteQueue)) {
        if !matches!(self.back(is_ahead_of_calls).back(), Some(Segment::Bytes(_))) {
            self.push(Segment::Bytes(Box::default()), is_ahead_of_calls);
        }
        if let Some(Segment::Bytes(queue)) = self.back(is_ahead_of_calls).back_mut() {
            let before = queue.cost();
            put(queue);
            self.totals.bytes += queue.cost() - before;
        }
    }

    /// Adds mail. It is behind everything, even while the work of a place is running.
    pub(super) fn push_mail(&mut self, segment: Segment) {
        self.totals.add(&segment);
        self.behind_call.push_back(segment);
    }

    fn back(&mut self, is_ahead_of_calls: bool) -> &mut VecDeque<Segment> {
        if is_ahead_of_calls || self.behind_call.is_empty() {
            &mut self.behind_reply
        } else {
            &mut self.behind_call
        }
    }
}

/// Removing.
impl Waiting {
    /// The next bytes that no place holds back any more.
    pub(super) fn pop_ready_bytes(&mut self) -> Option<Box<ByteQueue>> {
        while let Some(segment) = self.behind_call.pop_front_if(|segment| !segment.is_call()) {
            self.behind_reply.push_back(segment);
        }
        let front = self.behind_reply.pop_front_if(|it| matches!(it, Segment::Bytes(_)))?;
        self.totals.remove(&front);
        match front {
            Segment::Bytes(bytes) => Some(bytes),
            Segment::Place(_) => None,
        }
    }

    /// The next place whose work can run. For a reply, what is behind it comes out too, so that the
    /// reply writes at the front. That goes back through [`restore`](Self::restore).
    pub(super) fn pop_ready_place(&mut self) -> Option<(Place, VecDeque<Segment>)> {
        let (segment, behind) = if self.has_ready_reply() {
            (self.behind_reply.pop_front()?, std::mem::take(&mut self.behind_reply))
        } else {
            (self.behind_call.pop_front_if(|segment| segment.is_call())?, VecDeque::new())
        };
        self.totals.remove(&segment);
        match segment {
            Segment::Place(place) => Some((place, behind)),
            Segment::Bytes(_) => None,
        }
    }

    pub(super) fn restore(&mut self, mut behind: VecDeque<Segment>) {
        if behind.capacity() > 0 {
            while let Some(added) = self.behind_reply.pop_back() {
                behind.push_front(added);
            }
            self.behind_reply = behind;
        }
    }

    pub(super) fn take_replies(&mut self) -> VecDeque<Segment> {
        std::mem::take(&mut self.behind_reply)
    }

    /// The output has ended ahead of the calls, so they may no longer write.
    fn mute_calls(&mut self) {
        for segment in &mut self.behind_call {
            if let Segment::Place(place @ Place { purpose: Purpose::Call, .. }) = segment {
                self.totals.unsent -= usize::from(std::mem::take(&mut place.may_write));
            }
        }
    }

    /// Drops the place at the very front if it may not write, and says whether it did.
    pub(super) fn discard_first_if_muted(&mut self, error: &ChannelError) -> bool {
        let is_muted = |it: &mut Segment| matches!(it, Segment::Place(place) if !place.may_write);
        let Some(muted) = self.behind_reply.pop_front_if(is_muted) else { return false };
        self.totals.remove(&muted);
        muted.fail(error);
        true
    }

    /// Drops `behind`, and all that follows it except the calls, which still run. Says whether any
    /// of that had been written already.
    pub(super) fn discard(&mut self, behind: VecDeque<Segment>, error: &ChannelError) -> bool {
        self.mute_calls();
        let (calls, others): (VecDeque<_>, VecDeque<_>) =
            self.behind_call.drain(..).partition(Segment::is_call);
        self.behind_call = calls;
        let discarded: Vec<_> = behind.into_iter().chain(others).collect();
        discarded.iter().for_each(|segment| self.totals.remove(segment));
        let had_data = discarded.iter().any(Segment::has_data);
        discarded.into_iter().for_each(|segment| segment.fail(error));
        had_data
    }
}

impl Segment {
    pub(super) fn call(event: Event, may_write: bool) -> Self {
        Self::Place(Place { purpose: Purpose::Call, work: Work::Ready(event), may_write })
    }

    /// Drops it, and fails the promises in it.
    fn fail(self, error: &ChannelError) {
        match self {
            Self::Bytes(bytes) => bytes.fail(error),
            Self::Place(place) => _ = executor_core::guard("a reply's destructor", || drop(place)),
        }
    }

    fn is_call(&self) -> bool {
        matches!(self, Self::Place(Place { purpose: Purpose::Call, .. }))
    }

    fn has_data(&self) -> bool {
        match self {
            Self::Bytes(bytes) => bytes.len() > 0,
            Self::Place(place) => matches!(place.purpose, Purpose::Message { .. }),
        }
    }
}

impl Totals {
    fn add(&mut self, segment: &Segment) {
        self.count(segment, |total, amount| *total += amount);
    }

    fn remove(&mut self, segment: &Segment) {
        self.count(segment, |total, amount| *total -= amount);
    }

    fn count(&mut self, segment: &Segment, change: impl Fn(&mut usize, usize)) {
        let place = match segment {
            Segment::Bytes(bytes) => {
                change(&mut self.unsent, 1);
                return change(&mut self.bytes, bytes.cost());
            }
            Segment::Place(place) => place,
        };
        change(&mut self.unsent, usize::from(place.may_write));
        match place.purpose {
            Purpose::Call => {}
            Purpose::Job { .. } => change(&mut self.jobs, 1),
            Purpose::Switch => change(&mut self.switches, 1),
            Purpose::Message { size } => {
                change(&mut self.messages, 1);
                change(&mut self.bytes, size);
            }
        }
    }
}

impl Work {
    pub(super) fn into_event(self) -> Option<Event> {
        match self {
            Self::Ready(event) => Some(event),
            Self::Pending(pending) => pending.lock().take(),
        }
    }

    fn is_ready(&self) -> bool {
        match self {
            Self::Ready(_) => true,
            Self::Pending(pending) => pending.lock().is_some(),
        }
    }
}

impl PendingWork {
    pub(crate) fn set(&self, event: Event) {
        *self.lock() = Some(event);
    }

    fn lock(&self) -> MutexGuard<'_, Option<Event>> {
        self.0.lock().expect("no user code runs under this lock")
    }
}
