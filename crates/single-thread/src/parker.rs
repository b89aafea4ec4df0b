//! How a loop with no I/O sleeps.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

/// Blocks a thread until its waker is called. A call that comes first is remembered.
#[derive(Debug, Default)]
pub struct Parker(crossbeam_utils::sync::Parker);

impl Parker {
    /// A parker that has not been woken.
    pub fn new() -> Self {
        Self::default()
    }

    /// What to give [`ExecutorCore::new`](crate::ExecutorCore::new).
    pub fn waker(&self) -> Waker {
        Arc::new(Unparker(self.0.unparker().clone())).into()
    }

    /// Blocks until woken, or for `timeout`.
    pub fn park(&self, timeout: Option<Duration>) {
        match timeout {
            None => self.0.park(),
            Some(Duration::ZERO) => {}
            Some(timeout) => self.0.park_timeout(timeout),
        }
    }
}

struct Unparker(crossbeam_utils::sync::Unparker);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
