//! The trait that this layer adds to the chain, and its closure forms.

use std::sync::Arc;
use std::time::Duration;

use executor_core::{EventExecutor, Failure, Promise, PromiseError, Rejected, Task};

use crate::timers::Repeat;
use crate::{Clock, Time, TimerId, Timers, ZeroPeriod, job};

/// An executor with timers. The methods that set them are in [`Schedule`].
///
/// # Netty
///
/// `AbstractScheduledEventExecutor`.
#[doc(alias = "AbstractScheduledEventExecutor")]
pub trait ScheduledEventExecutor: EventExecutor {
    /// The clock that deadlines are read on.
    fn clock(&self) -> &Clock;

    /// The timer queue, if the caller is running on this executor. No other thread touches it.
    #[doc(alias = "scheduledTaskQueue")]
    fn timers(&self) -> Option<Timers>;

    /// Runs `arm`, which sets a timer for another thread, before any more timers fire.
    ///
    /// The executor need only be woken if it would sleep past `deadline`, or if these are piling up.
    ///
    /// # Errors
    ///
    /// Hands `arm` back if the executor has shut down or is full.
    #[doc(alias = "beforeScheduledTaskSubmitted", alias = "afterScheduledTaskSubmitted")]
    fn post_timer(&self, deadline: Time, arm: Task) -> Result<(), Rejected>;

    /// Takes `timer` out of the queue for another thread, however full the executor is. The timer
    /// may still fire first. The executor need only be woken if these are piling up.
    fn post_cancellation(&self, timer: TimerId);

    /// A handle that can be stored. It does not keep the executor running.
    fn to_scheduler(&self) -> Arc<dyn ScheduledEventExecutor>;
}

/// Sets timers from any thread, on an executor or on the next member of a group.
///
/// Cancelling a timer's promise drops its closure at once; dropping the promise does nothing. A
/// refusal or a panic fails the promise, and shutting down cancels it.
pub trait Schedule {
    /// The executor that takes the next timer.
    fn next_scheduler(&self) -> Arc<dyn ScheduledEventExecutor>;

    /// Runs `task` once, no sooner than `delay` from now.
    fn schedule<T: Send + 'static>(
        &self,
        delay: Duration,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Promise<T> {
        job::once(self.next_scheduler(), delay, task)
    }

    /// The outcome of `promise`, or [`Failure::TimedOut`] if `limit` passes first, which cancels it.
    /// A shutdown cancels the timer, and so lifts the limit.
    fn timeout<T: Send + 'static, E: PromiseError>(
        &self,
        limit: Duration,
        promise: Promise<T, E>,
    ) -> Promise<T, E> {
        promise.unless(self.schedule(limit, move || Failure::TimedOut(limit).into()))
    }

    /// Runs `task` after `initial_delay`, and then at that time plus each multiple of `period`.
    ///
    /// Missed runs are all made up, one per turn of the loop. The promise stays pending until it
    /// is cancelled or a run panics; either ends the series.
    ///
    /// # Errors
    ///
    /// If `period` is zero.
    #[doc(alias = "scheduleAtFixedRate")]
    fn schedule_at_fixed_rate(
        &self,
        initial_delay: Duration,
        period: Duration,
        task: impl FnMut() + Send + 'static,
    ) -> Result<Promise<()>, ZeroPeriod> {
        let repeat = Repeat::at_fixed_rate(period)?;
        Ok(job::periodic(self.next_scheduler(), initial_delay, repeat, task))
    }

    /// Runs `task` after `initial_delay`, and then `delay` after each run has ended.
    ///
    /// # Errors
    ///
    /// If `delay` is zero.
    #[doc(alias = "scheduleWithFixedDelay")]
    fn schedule_with_fixed_delay(
        &self,
        initial_delay: Duration,
        delay: Duration,
        task: impl FnMut() + Send + 'static,
    ) -> Result<Promise<()>, ZeroPeriod> {
        let repeat = Repeat::with_fixed_delay(delay)?;
        Ok(job::periodic(self.next_scheduler(), initial_delay, repeat, task))
    }
}

impl<X: ScheduledEventExecutor + ?Sized> Schedule for X {
    fn next_scheduler(&self) -> Arc<dyn ScheduledEventExecutor> {
        self.to_scheduler()
    }
}
