//! Timers that other threads have cancelled, on their way to the loop.
//!
//! Each removal misses the cache several times. Those of a batch overlap, so the ids gather in a
//! list, and one task removes them all.

use std::sync::{Mutex, MutexGuard};

use scheduled::{TimerId, Timers};

/// A list that a burst has grown past this is given back.
const KEPT_CAPACITY: usize = 4096;

#[derive(Default)]
pub(crate) struct Cancellations(Mutex<Vec<TimerId>>);

impl Cancellations {
    /// Lists `timer`, and says how many are listed.
    ///
    /// For the first it calls `post`, which must queue a task that will [`apply`](Self::apply) them,
    /// or say that it could not. That happens under the lock, so no listed id is without its task.
    pub(crate) fn add(&self, timer: TimerId, post: impl FnOnce() -> bool) -> usize {
        let mut listed = self.lock();
        if !listed.is_empty() || post() {
            listed.push(timer);
        }
        listed.len()
    }

    /// Works on a copy, so that the cancelling threads neither wait nor grow a new list.
    pub(crate) fn apply(&self, timers: &Timers) {
        let mut listed = self.lock();
        let batch = Vec::from_iter(listed.drain(..));
        listed.shrink_to(KEPT_CAPACITY);
        drop(listed);
        timers.cancel_each(&batch);
    }

    fn lock(&self) -> MutexGuard<'_, Vec<TimerId>> {
        self.0.lock().expect("no user code runs under this lock")
    }
}
