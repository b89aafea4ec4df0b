//! The shutdown protocol: the five states, and the gate that submissions pass through.
//!
//! - S1. The state only moves forward, and only under the lock. So one thread is started, and the
//!   first request's [`Grace`] is there for whoever sees "shutting down".
//! - S2. A submitter counts itself in at the gate before it enqueues and out afterwards, and
//!   turns back if the gate is closed.
//! - S3. The loop closes the gate and waits for that count to reach zero before its last drain.
//!   Otherwise a task could be accepted and then never run.
//! - S4. The gate closes before the state says "shutdown", so whoever sees that state is refused.
//! - S5. The state is released and acquired, so whoever sees "terminated" sees what every task did.

use std::sync::PoisonError;

use crossbeam_utils::CachePadded;
use executor_core::{Grace, State};

use crate::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use crate::sync::{Mutex, MutexGuard, yield_now};

const CLOSED: usize = 1;
const ONE_SUBMITTER: usize = 2;
const STATES: [State; 5] =
    [State::NotStarted, State::Started, State::ShuttingDown, State::Shutdown, State::Terminated];

pub(crate) struct Lifecycle {
    state: AtomicU8,
    grace: Mutex<Option<Grace>>,
    gate: CachePadded<AtomicUsize>,
}

impl Lifecycle {
    pub(crate) fn new() -> Self {
        Self {
            state: AtomicU8::new(State::NotStarted as u8),
            grace: Mutex::new(None),
            gate: CachePadded::new(AtomicUsize::new(0)),
        }
    }

    pub(crate) fn state(&self) -> State {
        STATES[usize::from(self.state.load(Ordering::Acquire))]
    }

    #[inline]
    pub(crate) fn has_reached(&self, state: State) -> bool {
        self.state.load(Ordering::Acquire) >= state as u8
    }

    /// Calls `start` unless that has been done, and says whether it did. If `start` fails, the
    /// state becomes `on_failure`.
    pub(crate) fn start<E>(
        &self,
        on_failure: State,
        start: impl FnOnce() -> Result<(), E>,
    ) -> Result<bool, E> {
        let lock = self.lock();
        if self.has_reached(State::Started) {
            return Ok(false);
        }
        let started = start();
        self.advance_locked(&lock, if started.is_ok() { State::Started } else { on_failure });
        started.map(|()| true)
    }

    pub(crate) fn begin_shutdown(&self, grace: Grace) {
        let mut lock = self.lock();
        if !self.has_reached(State::ShuttingDown) {
            *lock = Some(grace); // S1
            self.advance_locked(&lock, State::ShuttingDown);
        }
    }

    /// The terms of the graceful shutdown, if one was asked for.
    pub(crate) fn grace(&self) -> Option<Grace> {
        *self.lock()
    }

    pub(crate) fn advance(&self, state: State) {
        self.advance_locked(&self.lock(), state);
    }

    /// Lets a submitter in, unless the executor has shut down.
    #[inline]
    pub(crate) fn enter(&self) -> Option<Pass<'_>> {
        // Those who come after the closing stay out of the count, or they could keep it above zero.
        if self.gate.load(Ordering::Relaxed) & CLOSED != 0 {
            return None;
        }
        let before = self.gate.fetch_add(ONE_SUBMITTER, Ordering::Relaxed); // S2
        let pass = Pass(&self.gate);
        (before & CLOSED == 0).then_some(pass)
    }

    /// Shuts down, and returns once every accepted task is in a queue.
    pub(crate) fn shut_out_submitters(&self) {
        self.advance(State::Shutdown);
        // S3
        while self.gate.load(Ordering::Acquire) != CLOSED {
            yield_now();
        }
    }

    fn advance_locked(&self, _lock: &MutexGuard<'_, Option<Grace>>, state: State) {
        if state >= State::Shutdown {
            self.gate.fetch_or(CLOSED, Ordering::Relaxed); // S4
        }
        self.state.fetch_max(state as u8, Ordering::Release); // S1, S5
    }

    fn lock(&self) -> MutexGuard<'_, Option<Grace>> {
        // A thread factory may panic under the lock, before anything has changed.
        self.grace.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A submitter's presence inside the gate.
pub(crate) struct Pass<'a>(&'a AtomicUsize);

impl Drop for Pass<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_sub(ONE_SUBMITTER, Ordering::Release); // S2
    }
}
