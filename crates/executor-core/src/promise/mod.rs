//! A result that arrives later: the reading side.

mod combine;
mod completer;
mod home;
#[cfg(all(test, loom))]
mod loom_models;
mod shared;
mod work;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

pub use completer::Completer;
use home::Home;
use shared::{Key, Shared, Status};
pub use work::{PromiseTask, Work};

use crate::{EventExecutor, Failure, Rejected, WouldDeadlock};

/// A value or an error that will be there later.
///
/// Every promise completes, exactly once: dropping its [`Completer`] fails it. It can be waited
/// for, given listeners, or awaited on any async runtime. Dropping a promise cancels nothing.
///
/// A promise with one reader hands its value over. Cloning it, or adding a listener by reference,
/// needs a value that is `Clone`, and gives each reader a copy.
///
/// ```
/// use executor_core::prelude::*;
///
/// let (completer, promise) = Promise::<u32>::pending();
/// promise.add_listener(|outcome| println!("got {outcome:?}"));
/// std::thread::spawn(move || completer.succeed(7));
/// assert_eq!(promise.wait()?, 7);
/// # Ok::<(), Failure>(())
/// ```
///
/// # Netty
///
/// `Future`, the read-only half of `DefaultPromise`; that word means something else in Rust.
#[doc(alias = "Future", alias = "DefaultPromise")]
pub struct Promise<T, E = Failure> {
    shared: Arc<Shared<T, E>>,
    /// Names the waker that polling this handle left behind.
    waker: Option<Key>,
}

impl<T: Send + 'static, E: PromiseError> Promise<T, E> {
    /// A pending promise whose listeners run on the thread that completes it. For one whose
    /// listeners run on an executor, see [`new_promise`](crate::NewPromise::new_promise).
    pub fn pending() -> (Completer<T, E>, Self) {
        Self::pending_at(Home::Anywhere)
    }

    /// Like [`pending`](Self::pending), for work that several loops share. Waiting is refused on
    /// the threads on which `needs_current_thread` says true.
    pub fn pending_for(
        needs_current_thread: impl Fn() -> bool + Send + Sync + 'static,
    ) -> (Completer<T, E>, Self) {
        Self::pending_at(Home::Threads(Arc::new(needs_current_thread)))
    }

    /// A promise that already has its value.
    #[doc(alias = "newSucceededFuture")]
    pub fn succeeded(value: T) -> Self {
        let (completer, promise) = Self::pending();
        completer.succeed(value);
        promise
    }

    /// A promise that has already failed.
    #[doc(alias = "newFailedFuture")]
    pub fn failed(error: E) -> Self {
        let (completer, promise) = Self::pending();
        completer.fail(error);
        promise
    }

    /// Whether it has succeeded, failed or been cancelled.
    #[doc(alias = "isDone")]
    pub fn is_done(&self) -> bool {
        self.shared.status().is_done()
    }

    /// Whether it failed by being cancelled.
    #[doc(alias = "isCancelled")]
    pub fn is_cancelled(&self) -> bool {
        self.shared.status() == Status::Cancelled
    }

    /// Fails the promise with [`Failure::Cancelled`], and calls its work off. Returns false, and
    /// does nothing, if it is done or the work has started.
    pub fn cancel(&self) -> bool {
        self.shared.cancel()
    }

    /// Makes [`cancel`](Self::cancel) do nothing, as suits a promise that many readers share.
    #[must_use]
    pub fn uncancellable(self) -> Self {
        self.shared.set_uncancellable();
        self
    }

    /// Blocks until the promise is done.
    ///
    /// # Errors
    ///
    /// The promise's error, or [`Failure::WouldDeadlock`] if it is pending and this thread is its
    /// executor's.
    #[doc(alias = "sync", alias = "get")]
    pub fn wait(self) -> Result<T, E> {
        self.shared.wait().map_err(Failure::from)?
    }

    /// Blocks for up to `timeout`, and says whether the promise is done.
    ///
    /// # Errors
    ///
    /// If it is pending and this thread is its executor's.
    #[doc(alias = "await")]
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool, WouldDeadlock> {
        self.shared.block(Some(timeout))
    }

    /// Like [`add_listener`](Self::add_listener), for a value that cannot be cloned.
    pub fn on_complete(self, listener: impl FnOnce(Result<T, E>) + Send + 'static) {
        self.shared.add_listener(Box::new(listener));
    }

    /// Takes back a listener. Returns false if it has run, or is running.
    #[doc(alias = "removeListener")]
    pub fn remove_listener(&self, listener: ListenerId) -> bool {
        self.shared.remove_listener(listener.0)
    }

    /// Fails the promise if the task that was to complete it was refused. For those who build
    /// their own [`submit`](crate::Execute::submit).
    #[must_use]
    pub fn unless_rejected(self, submission: Result<(), Rejected>) -> Self {
        if let Err(rejected) = submission {
            // Before the task is dropped, which would complete the promise less helpfully.
            let error = Failure::Rejected(rejected.reason().clone());
            let _ = self.shared.complete(Err(error.into()));
        }
        self
    }

    pub(crate) fn pending_on(
        executor: Arc<dyn EventExecutor>,
        is_task: bool,
    ) -> (Completer<T, E>, Self) {
        Self::sides(Shared::new(Home::Executor(executor), is_task))
    }

    fn pending_at(home: Home) -> (Completer<T, E>, Self) {
        Self::sides(Shared::new(home, false))
    }

    fn sides(shared: Shared<T, E, Home>) -> (Completer<T, E>, Self) {
        let shared = Arc::new(shared);
        (Completer::new(shared.clone()), Self { shared, waker: None })
    }
}

impl<T: Clone + Send + 'static, E: Clone + PromiseError> Promise<T, E> {
    /// The outcome, if there is one yet.
    #[doc(alias = "getNow", alias = "cause", alias = "isSuccess")]
    pub fn result(&self) -> Option<Result<T, E>> {
        self.shared.share();
        self.shared.outcome()
    }

    /// Calls `listener` with the outcome, once, even if the promise is already done.
    ///
    /// Listeners run in the order they were added, on the promise's executor. If that has shut
    /// down they run on the thread that found out. A panic in one is logged, and the rest run.
    #[doc(alias = "GenericFutureListener", alias = "ChannelFutureListener")]
    #[doc(alias = "addListener", alias = "operationComplete")]
    pub fn add_listener(&self, listener: impl FnOnce(Result<T, E>) + Send + 'static) -> ListenerId {
        self.shared.share();
        ListenerId(self.shared.add_listener(Box::new(listener)))
    }
}

impl<T: Clone, E: Clone> Clone for Promise<T, E> {
    fn clone(&self) -> Self {
        self.shared.share();
        Self { shared: self.shared.clone(), waker: None }
    }
}

impl<T: Send + 'static, E: PromiseError> Future for Promise<T, E> {
    type Output = Result<T, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { shared, waker } = self.get_mut();
        shared.poll(waker, cx.waker())
    }
}

impl<T, E> Drop for Promise<T, E> {
    fn drop(&mut self) {
        if let Some(id) = self.waker {
            self.shared.forget_waker(id);
        }
    }
}

impl<T, E> fmt::Debug for Promise<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Promise").field(&self.shared.status()).finish()
    }
}

/// An error type that a promise can fail with: one that can also say "cancelled" or "abandoned".
pub trait PromiseError: From<Failure> + Send + 'static {}

impl<E: From<Failure> + Send + 'static> PromiseError for E {}

/// Names a listener of one promise, for [`Promise::remove_listener`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListenerId(Key);
