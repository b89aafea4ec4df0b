//! Which executor the calling thread is working for.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::EventExecutor;

thread_local! {
    static CURRENT: RefCell<Option<Arc<dyn EventExecutor>>> = const { RefCell::new(None) };
}

/// The executor that is running the caller, if any. The handle does not keep it running.
///
/// # Netty
///
/// `ThreadExecutorMap#currentExecutor`.
#[doc(alias = "ThreadExecutorMap", alias = "currentExecutor")]
pub fn current_executor() -> Option<Arc<dyn EventExecutor>> {
    CURRENT.try_with(|current| current.borrow().clone()).ok()?
}

/// The name of the [`current_executor`], for the `executor` field of a log event.
pub fn executor_name() -> Option<String> {
    Some(current_executor()?.name().into())
}

/// Makes `executor` this thread's [`current_executor`] until the guard is dropped. For those who
/// implement an executor.
///
/// # Netty
///
/// `ThreadExecutorMap#apply`.
#[doc(alias = "setCurrentEventExecutor")]
#[doc(alias = "apply", alias = "mappings")]
pub fn enter_executor(executor: Arc<dyn EventExecutor>) -> CurrentExecutorGuard {
    CurrentExecutorGuard { previous: replace(Some(executor)), not_send: PhantomData }
}

/// Puts the previous current executor back when dropped.
#[derive(Debug)]
#[must_use = "the executor is current only while the guard lives"]
pub struct CurrentExecutorGuard {
    previous: Option<Arc<dyn EventExecutor>>,
    not_send: PhantomData<*mut ()>,
}

impl Drop for CurrentExecutorGuard {
    fn drop(&mut self) {
        replace(self.previous.take());
    }
}

fn replace(executor: Option<Arc<dyn EventExecutor>>) -> Option<Arc<dyn EventExecutor>> {
    CURRENT.try_with(|current| current.replace(executor)).ok()?
}
