//! A timer that has a promise, and that any thread can set or cancel.
//!
//! Netty: `ScheduledFutureTask`. The closure lives here, not in the executor's queue, so that a
//! cancelling thread can drop it without waiting for the executor.

use std::any::type_name;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use executor_core::{Completer, Failure, NewPromise, Promise, RejectReason, Task, guard};

use crate::timers::Repeat;
use crate::{ScheduledEventExecutor, Time, TimerId, Timers};

pub(crate) fn once<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    executor: Arc<dyn ScheduledEventExecutor>,
    delay: Duration,
    task: F,
) -> Promise<T> {
    Job::start(executor, delay, task, |timers, deadline, job, completer| {
        timers.schedule_at(deadline, move || {
            if let Some(task) = job.take_task() {
                completer.fulfil(task);
            }
        })
    })
}

pub(crate) fn periodic<F: FnMut() + Send + 'static>(
    executor: Arc<dyn ScheduledEventExecutor>,
    delay: Duration,
    repeat: Repeat,
    task: F,
) -> Promise<()> {
    Job::start(executor, delay, task, move |timers, deadline, job, completer| {
        timers.schedule_periodic(deadline, repeat, move || {
            let Some(mut task) = job.take_task() else { return };
            match guard(type_name::<F>(), &mut task) {
                Ok(()) => job.put_back(task),
                Err(panic) => {
                    completer.fail(panic.into());
                    job.clone().call_off();
                }
            }
        })
    })
}

struct Job<F> {
    executor: Arc<dyn ScheduledEventExecutor>,
    deadline: Time,
    state: Mutex<State<F>>,
}

struct State<F> {
    task: Option<F>,
    /// Known once the timer has reached the executor's queue.
    timer: Option<TimerId>,
    called_off: bool,
}

impl<F: Send + 'static> Job<F> {
    /// Has `arm` put the timer in the queue: now if this is the executor's thread, else there.
    fn start<T: Send + 'static>(
        executor: Arc<dyn ScheduledEventExecutor>,
        delay: Duration,
        task: F,
        arm: impl FnOnce(&Timers, Time, Arc<Self>, Completer<T>) -> TimerId + Send + 'static,
    ) -> Promise<T> {
        let deadline = executor.clock().now() + delay;
        let (completer, promise) = executor.new_task_promise();
        if executor.is_shutdown() {
            completer.fail(Failure::Rejected(RejectReason::Shutdown));
            return promise;
        }
        let state = Mutex::new(State { task: Some(task), timer: None, called_off: false });
        let job = Arc::new(Self { executor, deadline, state });
        let (on_cancel, on_loop) = (job.clone(), job.clone());
        completer.on_cancel(move || on_cancel.call_off());

        let enqueue = move || {
            let Some(timers) = on_loop.executor.timers() else { return };
            let timer = arm(&timers, on_loop.deadline, on_loop.clone(), completer);
            let mut state = on_loop.lock();
            state.timer = Some(timer);
            if state.called_off {
                drop(state);
                timers.cancel(timer);
            }
        };
        if job.executor.in_event_loop() {
            enqueue();
            return promise;
        }
        promise.unless_rejected(job.executor.change_timers(Some(deadline), Task::new(enqueue)))
    }

    /// Drops the closure now, and takes the timer out of the queue as soon as that can be done.
    fn call_off(self: Arc<Self>) {
        let mut state = self.lock();
        state.called_off = true;
        let (_task, timer) = (state.task.take(), state.timer.take());
        drop(state);
        let Some(timer) = timer else { return };
        if let Some(timers) = self.executor.timers() {
            timers.cancel(timer);
        } else {
            let job = self.clone();
            let remove = move || _ = job.executor.timers().map(|timers| timers.cancel(timer));
            // An executor that refuses this is about to drop all its timers.
            let _ = self.executor.change_timers(None, Task::new(remove));
        }
    }

    fn take_task(&self) -> Option<F> {
        self.lock().task.take()
    }

    fn put_back(&self, task: F) {
        let mut state = self.lock();
        if !state.called_off {
            state.task = Some(task);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State<F>> {
        self.state.lock().expect("no user code runs under a timer's lock")
    }
}
