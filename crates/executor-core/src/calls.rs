//! Which user code a thread is in, for a watchdog on another thread to read.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::Culprit;

thread_local! {
    /// Whether `STACK` has a value. This is all that an unwatched thread ever reads.
    static IS_RECORDING: Cell<bool> = const { Cell::new(false) };
    static STACK: RefCell<Option<CallStack>> = const { RefCell::new(None) };
}

/// The calls of [`guard`](crate::guard) that one thread is inside. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct CallStack(Arc<Mutex<Vec<(Culprit, Instant)>>>);

impl CallStack {
    /// Records the calling thread's guarded calls here, for as long as `run` runs.
    pub fn record<R>(&self, run: impl FnOnce() -> R) -> R {
        struct Restore(Option<CallStack>);
        impl Drop for Restore {
            fn drop(&mut self) {
                IS_RECORDING.set(self.0.is_some());
                STACK.set(self.0.take());
            }
        }
        let _restore = Restore(STACK.replace(Some(self.clone())));
        IS_RECORDING.set(true);
        run()
    }

    /// The innermost call that has gone on for `threshold`, and when it began.
    pub fn stalled(&self, threshold: Duration) -> Option<(Culprit, Instant)> {
        self.lock().iter().rfind(|(_, began)| began.elapsed() >= threshold).copied()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(Culprit, Instant)>> {
        self.0.lock().expect("no user code runs under this lock")
    }
}

#[inline(always)]
pub(crate) fn is_recording() -> bool {
    IS_RECORDING.get()
}

#[cold]
pub(crate) fn push(mut culprit: Culprit) {
    with_calls(|calls| {
        // What a handler calls is still that channel's doing.
        culprit.channel = culprit.channel.or_else(|| calls.last()?.0.channel);
        calls.push((culprit, Instant::now()));
    });
}

#[cold]
pub(crate) fn pop() {
    with_calls(|calls| _ = calls.pop());
}

fn with_calls(change: impl FnOnce(&mut Vec<(Culprit, Instant)>)) {
    STACK.with_borrow(|stack| stack.as_ref().map(|stack| change(&mut stack.lock())));
}
