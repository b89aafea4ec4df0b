//! The two traits at the bottom of the chain, and their closure forms.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::{
    Completer, Failure, InvalidGrace, Promise, PromiseError, RejectReason, Rejected, Task,
    WouldDeadlock,
};

/// Executors that share work and shut down together.
///
/// The methods that take closures are in [`Execute`].
///
/// # Netty
///
/// `EventExecutorGroup`.
pub trait EventExecutorGroup: Send + Sync + 'static {
    /// The executor whose turn it is. An executor is a group of one, and returns itself.
    ///
    /// # Errors
    ///
    /// [`RejectReason::NoNextExecutor`] from a group that has a loop for each channel.
    #[doc(alias = "next")]
    fn next_executor(&self) -> Result<&dyn EventExecutor, RejectReason>;

    /// Every executor in the group.
    #[doc(alias = "iterator")]
    fn executors(&self) -> Vec<Arc<dyn EventExecutor>>;

    /// Queues `task`, and wakes the executor for it.
    ///
    /// # Errors
    ///
    /// Hands the task back if the executor has shut down or is full.
    fn execute_task(&self, task: Task) -> Result<(), Rejected>;

    /// Queues `task` without waking the executor. It keeps its place in the order.
    ///
    /// # Errors
    ///
    /// As for [`execute_task`](Self::execute_task).
    fn lazy_execute_task(&self, task: Task) -> Result<(), Rejected> {
        self.execute_task(task)
    }

    /// How far through its life the executor is; for a group, its least advanced member.
    fn state(&self) -> State;

    /// Starts a graceful shutdown and returns [`termination`](Self::termination).
    ///
    /// An event loop first lets its channels finish. Tasks are still accepted until the executor
    /// has then been quiet for the quiet period, or the time-out has passed. Only the first request
    /// counts.
    fn shutdown_with(&self, grace: Grace) -> Promise<()>;

    /// Refuses new tasks at once, runs those already queued, and ends. This also cuts a graceful
    /// shutdown short.
    #[doc(alias = "shutdownNow")]
    fn shutdown(&self);

    /// Completes when the executor has ended. Fails with [`Failure::Unfinished`] if that cut off a
    /// channel or a task, and with the cause if its loop died.
    #[doc(alias = "terminationFuture")]
    fn termination(&self) -> Promise<()>;

    /// [`shutdown_with`](Self::shutdown_with) a quiet period of 2 s and a time-out of 15 s.
    #[doc(alias = "shutdownGracefully")]
    fn shutdown_gracefully(&self) -> Promise<()> {
        self.shutdown_with(Grace::default())
    }

    /// Waits up to `timeout`, and says whether the executor has ended.
    ///
    /// # Errors
    ///
    /// [`WouldDeadlock`] on the executor's own thread.
    #[doc(alias = "awaitTermination")]
    fn await_termination(&self, timeout: Duration) -> Result<bool, WouldDeadlock> {
        self.termination().wait_timeout(timeout)
    }

    /// True from [`State::ShuttingDown`] onwards.
    #[doc(alias = "isShuttingDown")]
    fn is_shutting_down(&self) -> bool {
        self.state() >= State::ShuttingDown
    }

    /// True from [`State::Shutdown`] onwards.
    #[doc(alias = "isShutdown")]
    fn is_shutdown(&self) -> bool {
        self.state() >= State::Shutdown
    }

    /// True in [`State::Terminated`].
    #[doc(alias = "isTerminated")]
    fn is_terminated(&self) -> bool {
        self.state() == State::Terminated
    }
}

/// Runs tasks one at a time, in the order they were submitted.
///
/// # Netty
///
/// `EventExecutor`.
#[doc(alias = "AbstractEventExecutor")]
pub trait EventExecutor: EventExecutorGroup {
    /// The name that logs know this executor by.
    fn name(&self) -> &str;

    /// Whether the caller is running on this executor.
    #[doc(alias = "inEventLoop")]
    fn in_event_loop(&self) -> bool;

    /// A handle that can be stored. It does not keep the executor running.
    fn to_executor(&self) -> Arc<dyn EventExecutor>;

    /// The group this executor belongs to, while that exists.
    fn parent(&self) -> Option<Arc<dyn EventExecutorGroup>> {
        None
    }

    /// Like [`execute_task`](EventExecutorGroup::execute_task), but never refused for want of room.
    /// For bookkeeping that has no caller to take it back, such as notifying listeners.
    ///
    /// # Errors
    ///
    /// Hands the task back if the executor has shut down.
    fn force_task(&self, task: Task) -> Result<(), Rejected> {
        self.execute_task(task)
    }

    /// Whether blocking the calling thread would stop this executor.
    #[doc(alias = "checkDeadLock")]
    fn needs_current_thread(&self) -> bool {
        self.in_event_loop()
    }

    /// Called when [`guard`](crate::guard) has caught a panic on this executor, for one that keeps count.
    fn note_panic(&self) {}
}

impl fmt::Debug for dyn EventExecutorGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.executors()).finish()
    }
}

impl fmt::Debug for dyn EventExecutor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:?})", self.name(), self.state())
    }
}

/// The closure forms of submission, for every executor and group, `dyn` ones too.
pub trait Execute: EventExecutorGroup {
    /// Runs `task` on the executor, after those submitted before it. Never runs it inline, except
    /// on the [`ImmediateEventExecutor`](crate::ImmediateEventExecutor).
    ///
    /// # Errors
    ///
    /// Hands the task back if the executor has shut down or is full.
    #[inline]
    #[doc(alias = "addTask")]
    fn execute(&self, task: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.execute_task(Task::new(task))
    }

    /// Like [`execute`](Self::execute), but leaves a sleeping executor asleep.
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    #[doc(alias = "lazyExecute", alias = "LazyRunnable", alias = "wakesUpForTask")]
    #[inline]
    fn lazy_execute(&self, task: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.lazy_execute_task(Task::new(task))
    }

    /// Runs `task` and promises its result. A refusal or a panic fails the promise; cancelling the
    /// promise before the task starts means that it never does.
    fn submit<T: Send + 'static>(&self, task: impl FnOnce() -> T + Send + 'static) -> Promise<T> {
        let executor = match self.next_executor() {
            Ok(executor) => executor,
            Err(reason) => return Promise::failed(Failure::Rejected(reason)),
        };
        let (completer, promise) = executor.new_task_promise();
        promise.unless_rejected(executor.execute(move || completer.fulfil(task)))
    }
}

impl<G: EventExecutorGroup + ?Sized> Execute for G {}

/// Makes promises whose listeners run on an executor.
pub trait NewPromise: EventExecutor {
    /// A pending promise, and the means to complete it.
    #[doc(alias = "newPromise")]
    fn new_promise<T: Send + 'static, E: PromiseError>(&self) -> (Completer<T, E>, Promise<T, E>) {
        Promise::pending_on(self.to_executor(), false)
    }

    /// Like [`new_promise`](Self::new_promise), for a task to own: dropping the completer before
    /// the work has started cancels the promise.
    fn new_task_promise<T: Send + 'static>(&self) -> (Completer<T>, Promise<T>) {
        Promise::pending_on(self.to_executor(), true)
    }
}

impl<X: EventExecutor + ?Sized> NewPromise for X {}

/// The stages of an executor's life, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    /// Built, but with no thread yet.
    NotStarted,
    /// Running.
    Started,
    /// Asked to end, and still accepting tasks.
    ShuttingDown,
    /// Refusing tasks, and running its last.
    Shutdown,
    /// Ended.
    Terminated,
}

/// How patient a graceful shutdown is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grace {
    quiet_period: Duration,
    timeout: Duration,
}

impl Grace {
    /// Ends as soon as the work in hand is done, or after 15 s. Dropping the last handle does this.
    pub const NO_QUIET_PERIOD: Self = Self::within(Duration::from_secs(15));

    /// Ends once no task has run for `quiet_period`, or after `timeout` at the latest.
    ///
    /// # Errors
    ///
    /// If `quiet_period` is longer than `timeout`.
    pub fn new(quiet_period: Duration, timeout: Duration) -> Result<Self, InvalidGrace> {
        if quiet_period > timeout {
            return Err(InvalidGrace { quiet_period, timeout });
        }
        Ok(Self { quiet_period, timeout })
    }

    /// Ends as soon as the work in hand is done, or after `timeout` at the latest.
    pub const fn within(timeout: Duration) -> Self {
        Self { quiet_period: Duration::ZERO, timeout }
    }

    /// How long the executor must have been idle.
    #[doc(alias = "quietPeriod")]
    pub fn quiet_period(&self) -> Duration {
        self.quiet_period
    }

    /// When it ends regardless.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }
}

impl Default for Grace {
    /// A quiet period of 2 s and a time-out of 15 s, as in Netty.
    fn default() -> Self {
        Self { quiet_period: Duration::from_secs(2), ..Self::NO_QUIET_PERIOD }
    }
}
