//! A promise and the work behind it, in one allocation.

use std::fmt;
use std::sync::Arc;

use super::Promise;
use super::shared::Shared;
use crate::{EventExecutor, Failure};

/// The state of some work, which a [`PromiseTask`] keeps inside its promise.
pub trait Work: Send + Sync + 'static {
    /// The executor that does the work, and runs the promise's listeners.
    fn executor(&self) -> Arc<dyn EventExecutor>;

    /// Lets go of what the work holds, since readers may keep the promise for long after.
    ///
    /// It is called once, by the thread that completes or cancels the promise. That is before the
    /// listeners, except under eight nested listeners or hooks, where it waits for some to return. A
    /// panic is logged and goes no further.
    fn finish(&self);
}

/// The writing side of a promise that has its [`Work`] inside. For those who build their own
/// `schedule`: a thread that cancels finds both in one place.
///
/// Dropping it before the work has started cancels the promise.
///
/// # Netty
///
/// `PromiseTask`.
pub struct PromiseTask<T: Send + 'static, W: Work> {
    /// `None` only while it is consumed.
    shared: Option<Arc<Shared<T, Failure, W>>>,
}

impl<T: Send + 'static, W: Work> PromiseTask<T, W> {
    /// A pending promise of what `work` will give.
    pub fn new(work: W) -> (Self, Promise<T>) {
        let shared = Arc::new(Shared::new(work, true));
        (Self { shared: Some(shared.clone()) }, Promise { shared, waker: None })
    }

    /// What it was made with.
    pub fn work(&self) -> &W {
        &self.shared.as_ref().expect("a consumed task is not used").origin
    }

    /// As [`Completer::fulfil`](crate::Completer::fulfil).
    pub fn fulfil(mut self, run: impl FnOnce() -> T) {
        self.erase().inspect(|shared| shared.fulfil(run));
    }

    /// Fails the promise, unless it is done.
    pub fn fail(mut self, failure: Failure) {
        self.erase().inspect(|shared| _ = shared.complete(Err(failure)));
    }

    /// So that the promise's code is not compiled again for each kind of work.
    fn erase(&mut self) -> Option<Arc<Shared<T, Failure>>> {
        Some(self.shared.take()?)
    }
}

impl<T: Send + 'static, W: Work> Drop for PromiseTask<T, W> {
    fn drop(&mut self) {
        self.erase().inspect(Shared::abandon);
    }
}

impl<T: Send + 'static, W: Work> fmt::Debug for PromiseTask<T, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PromiseTask").finish_non_exhaustive()
    }
}
