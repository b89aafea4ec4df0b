//! A timer that has a promise, and that any thread can set or cancel.
//!
//! Netty: `ScheduledFutureTask`. The closure lives in the promise, not in the executor's queue, so
//! that a cancelling thread can drop it without waiting for the executor.

use std::any::type_name;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use executor_core::{
    EventExecutor, Failure, Promise, PromiseTask, RejectReason, Task, Work, guard,
};

use crate::timers::Repeat;
use crate::{ScheduledEventExecutor, Time, TimerId, Timers};

pub(crate) fn once<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    executor: Arc<dyn ScheduledEventExecutor>,
    delay: Duration,
    task: F,
) -> Promise<T> {
    Job::start(executor, delay, task, |timers, deadline, job| {
        timers.schedule_at(deadline, move || {
            if let (Some(task), _fired) = job.work().take() {
                job.fulfil(task);
            }
        });
    })
}

pub(crate) fn periodic<F: FnMut() + Send + 'static>(
    executor: Arc<dyn ScheduledEventExecutor>,
    delay: Duration,
    repeat: Repeat,
    task: F,
) -> Promise<()> {
    Job::start(executor, delay, task, move |timers, deadline, job| {
        let mut series = Some(job);
        timers.schedule_periodic(deadline, repeat, move || {
            let Some(job) = series.take() else { return };
            match job.work().run_again() {
                Ok(()) => series = Some(job),
                Err(failure) => job.fail(failure),
            }
        });
    })
}

struct Job<F> {
    executor: Arc<dyn ScheduledEventExecutor>,
    state: Mutex<State<F>>,
}

/// Both are gone once the promise is done.
struct State<F> {
    /// Away while it runs.
    task: Option<F>,
    /// Known once the timer has reached the executor's queue.
    timer: Option<TimerId>,
}

impl<F: Send + 'static> Job<F> {
    /// Has `arm` put the timer in the queue: now if this is the executor's thread, else there.
    fn start<T: Send + 'static>(
        executor: Arc<dyn ScheduledEventExecutor>,
        delay: Duration,
        task: F,
        arm: impl FnOnce(&Timers, Time, PromiseTask<T, Self>) + Send + 'static,
    ) -> Promise<T> {
        let deadline = executor.clock().now() + delay;
        let state = Mutex::new(State { task: Some(task), timer: None });
        let (job, promise) = PromiseTask::new(Self { executor: executor.clone(), state });
        if executor.is_shutdown() {
            job.fail(Failure::Rejected(RejectReason::Shutdown));
            return promise;
        }
        let enqueue = move || {
            let Some(timers) = job.work().executor.timers() else { return };
            let mut state = job.work().lock();
            if state.task.is_some() {
                state.timer = Some(timers.next_id());
                drop(state);
                arm(&timers, deadline, job);
            }
        };
        if executor.in_event_loop() {
            enqueue();
            return promise;
        }
        promise.unless_rejected(executor.post_timer(deadline, Task::new(enqueue)))
    }

    fn run_again(&self) -> Result<(), Failure>
    where
        F: FnMut(),
    {
        let Some(mut task) = self.lock().task.take() else { return Ok(()) };
        let outcome = guard(type_name::<F>(), &mut task);
        let mut state = self.lock();
        if state.timer.is_some() {
            state.task = Some(task);
        }
        Ok(outcome?)
    }

    fn take(&self) -> (Option<F>, Option<TimerId>) {
        let mut state = self.lock();
        (state.task.take(), state.timer.take())
    }

    fn lock(&self) -> MutexGuard<'_, State<F>> {
        self.state.lock().expect("no user code runs under a timer's lock")
    }
}

impl<F: Send + 'static> Work for Job<F> {
    fn executor(&self) -> Arc<dyn EventExecutor> {
        self.executor.clone()
    }

    /// Drops the closure now, and takes the timer out of the queue as soon as that can be done.
    fn finish(&self) {
        let (task, timer) = self.take();
        if let Some(timer) = timer {
            match self.executor.timers() {
                Some(timers) => _ = timers.cancel(timer),
                None => self.executor.post_cancellation(timer),
            }
        }
        let _ = guard(type_name::<F>(), || drop(task));
    }
}
