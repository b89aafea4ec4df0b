//! Asking an endpoint to close, from any thread.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

/// A flag that wakes an endpoint when it is raised. Clones share it.
///
/// It may be raised before the endpoint has reached its loop, since a new endpoint gets a first
/// call of `ready` in any case.
#[derive(Clone, Debug, Default)]
pub struct StopSignal(Arc<Mutex<(bool, Option<Waker>)>>);

impl StopSignal {
    /// Asks the endpoint to close.
    pub fn raise(&self) {
        let (_, waker) = std::mem::replace(&mut *self.lock(), (true, None));
        waker.into_iter().for_each(Waker::wake);
    }

    /// Whether it has been asked to.
    pub fn is_raised(&self) -> bool {
        self.lock().0
    }

    /// Says whom to wake.
    pub fn set_waker(&self, waker: Waker) {
        self.lock().1 = Some(waker);
    }

    fn lock(&self) -> MutexGuard<'_, (bool, Option<Waker>)> {
        self.0.lock().expect("no user code runs under this lock")
    }
}
