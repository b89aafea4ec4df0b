//! A result that arrives later: the writing side.

use std::fmt;
use std::sync::Arc;

use super::PromiseError;
use super::home::Home;
use super::shared::Shared;
use crate::{AlreadyDone, Failure, Task};

/// The means to complete one [`Promise`](crate::Promise).
///
/// Dropping it unused fails the promise with [`Failure::Abandoned`], so no reader waits for ever.
///
/// # Netty
///
/// The writing methods of `Promise`.
pub struct Completer<T: Send + 'static, E: PromiseError = Failure> {
    /// `None` only while [`fulfil`](Self::fulfil) consumes it.
    shared: Option<Arc<Shared<T, E, Home>>>,
}

impl<T: Send + 'static, E: PromiseError> Completer<T, E> {
    pub(super) fn new(shared: Arc<Shared<T, E, Home>>) -> Self {
        Self { shared: Some(shared) }
    }

    fn shared(&self) -> &Arc<Shared<T, E, Home>> {
        self.shared.as_ref().expect("a consumed completer is not used")
    }

    /// Gives the promise its outcome.
    ///
    /// # Errors
    ///
    /// If it has one already.
    #[doc(alias = "setSuccess", alias = "setFailure")]
    pub fn complete(&self, outcome: Result<T, E>) -> Result<(), AlreadyDone> {
        self.shared().complete(outcome)
    }

    /// Gives the promise its value. Returns false if it was done already.
    #[doc(alias = "trySuccess")]
    pub fn succeed(&self, value: T) -> bool {
        self.complete(Ok(value)).is_ok()
    }

    /// Fails the promise. Returns false if it was done already.
    #[doc(alias = "tryFailure")]
    pub fn fail(&self, error: E) -> bool {
        self.complete(Err(error)).is_ok()
    }

    /// Whether the promise has been cancelled, for work that can stop half-way.
    pub fn is_cancelled(&self) -> bool {
        self.shared().status() == super::Status::Cancelled
    }

    /// Marks the work as started, so that it can no longer be cancelled. Returns false if it has
    /// been cancelled already.
    #[doc(alias = "setUncancellable")]
    pub fn set_uncancellable(&self) -> bool {
        self.shared().set_uncancellable()
    }

    /// Runs `hook` on the cancelling thread if the promise is, or already was, cancelled. It
    /// replaces an earlier hook.
    pub fn on_cancel(&self, hook: impl FnOnce() + Send + 'static) {
        self.shared().on_cancel(Task::new(hook));
    }

    /// Runs `work`, unless the promise has been cancelled, and completes it with the result or the
    /// panic.
    pub fn fulfil<F: FnOnce() -> T>(mut self, work: F) {
        if let Some(shared) = self.shared.take() {
            shared.fulfil(work);
        }
    }
}

impl<T: Send + 'static, E: PromiseError> Drop for Completer<T, E> {
    fn drop(&mut self) {
        self.shared.iter().for_each(Shared::abandon);
    }
}

impl<T: Send + 'static, E: PromiseError> fmt::Debug for Completer<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Completer").field(&self.shared().status()).finish()
    }
}
