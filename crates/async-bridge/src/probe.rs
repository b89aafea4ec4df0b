//! Finds out whether a future waits for anything but its next request.
//!
//! Whatever a future waits for keeps a clone of its waker. So during a shutdown each poll gets a
//! new waker, and its clones are counted.

use std::cell::RefCell;
use std::mem::DropGuard;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

thread_local! {
    /// The probe of the future that this thread is polling.
    static CURRENT: RefCell<Option<Arc<Probe>>> = const { RefCell::new(None) };
}

pub(crate) struct Probe {
    task: Waker,
    /// Only a hint: the wake-up that sets it also leads to a new probe.
    was_woken: AtomicBool,
}

impl Probe {
    pub(crate) fn poll<R>(
        task: &Waker,
        poll: impl FnOnce(&mut Context<'_>) -> R,
    ) -> (R, Arc<Self>) {
        let probe = Arc::new(Self { task: task.clone(), was_woken: AtomicBool::new(false) });
        let outer = CURRENT.replace(Some(probe.clone()));
        let _restore = DropGuard::new(outer, |outer| CURRENT.set(outer));
        (poll(&mut Context::from_waker(&probe.clone().into())), probe)
    }

    /// Whether `waker` is all that can wake the future.
    pub(crate) fn waits_only_for(self: &Arc<Self>, waker: &Waker) -> bool {
        self.is(waker) && Arc::strong_count(self) == 2 && !self.was_woken.load(Ordering::Relaxed)
    }

    fn is(self: &Arc<Self>, waker: &Waker) -> bool {
        waker.data().addr() == Arc::as_ptr(self).addr()
    }
}

/// A waker for a wait that is no work in progress, such as a time limit.
pub(crate) fn uncounted(waker: &Waker) -> Option<Waker> {
    CURRENT.with_borrow(|probe| Some(probe.as_ref().filter(|it| it.is(waker))?.task.clone()))
}

impl Wake for Probe {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, Ordering::Relaxed);
        self.task.wake_by_ref();
    }
}
