//! The first stage of a graceful shutdown: waiting for the requests that are in progress.
//!
//! A request on one executor may need a timer or a connection on another. So when a whole group
//! shuts down, no member goes on to the next stage until all of them have drained.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

/// Keeps a graceful shutdown in its first stage, in which everything still works, until the last
/// clone is dropped or the time-out comes. Made by [`Local::hold_drain`](crate::Local::hold_drain).
#[derive(Clone)]
#[must_use = "the hold ends when it is dropped"]
pub struct DrainHold {
    _last: Arc<Release>,
}

impl fmt::Debug for DrainHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DrainHold").finish_non_exhaustive()
    }
}

/// The holds of one executor, and those of its whole group.
#[derive(Clone)]
pub(crate) struct Drain {
    own: Arc<HoldCount>,
    group: Option<Arc<HoldCount>>,
}

impl Drain {
    pub(crate) fn new(group: Option<Arc<HoldCount>>) -> Self {
        Self { own: Arc::default(), group }
    }

    pub(crate) fn hold(&self) -> DrainHold {
        self.counts().for_each(|count| count.lock().holds += 1);
        DrainHold { _last: Arc::new(Release(self.clone())) }
    }

    /// Asked by an executor that is shutting down. After `false`, the waker is called when the
    /// answer may have changed.
    pub(crate) fn is_done(&self, waker: impl Fn() -> Waker) -> bool {
        self.own.begin_shutdown();
        let executor = Arc::as_ptr(&self.own).addr();
        self.counts().all(|count| {
            let mut count = count.lock();
            let must_wait = count.has_failed || count.is_shutting_down && count.holds > 0;
            if must_wait {
                count.waiting.entry(executor).or_insert_with(&waker);
            }
            !must_wait
        })
    }

    /// The executor is ending. If that is in spite of holds, the rest of its group must not take
    /// their release for a drain that went well.
    pub(crate) fn end(&self) {
        for count in self.counts() {
            let mut count = count.lock();
            count.has_failed |= count.is_shutting_down && count.holds > 0;
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.counts().any(|count| count.lock().has_failed)
    }

    fn counts(&self) -> impl Iterator<Item = &Arc<HoldCount>> {
        std::iter::once(&self.own).chain(&self.group)
    }
}

#[derive(Default)]
pub(crate) struct HoldCount(Mutex<Count>);

#[derive(Default)]
struct Count {
    holds: usize,
    /// A member that is shut down alone does not wait for the rest of its group.
    is_shutting_down: bool,
    /// An executor has ended while requests were in progress. The others wait for their time-outs.
    has_failed: bool,
    /// One waker for each executor.
    waiting: BTreeMap<usize, Waker>,
}

impl HoldCount {
    pub(crate) fn begin_shutdown(&self) {
        self.lock().is_shutting_down = true;
    }

    pub(crate) fn has_holds(&self) -> bool {
        self.lock().holds > 0
    }

    fn release(&self) {
        let mut count = self.lock();
        count.holds -= 1;
        if count.holds == 0 {
            let waiting = std::mem::take(&mut count.waiting);
            drop(count);
            waiting.into_values().for_each(Waker::wake);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Count> {
        self.0.lock().expect("no user code runs under this lock")
    }
}

struct Release(Drain);

impl Drop for Release {
    fn drop(&mut self) {
        self.0.counts().for_each(|count| count.release());
    }
}
