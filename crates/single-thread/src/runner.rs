//! The life of an executor's thread: build the driver, run it, wind down.

use std::any::type_name;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use executor_core::{EventExecutor, EventExecutorGroup, Failure, guard};

use crate::tools::Pace;
use crate::watchdog::Watched;
use crate::{ExecutorCore, Local, Tools};

/// The main loop of an executor: the one thing that differs between them.
///
/// A driver is built on the executor's thread and need not be `Send`. It is dropped there too,
/// after the last task, which is Netty's `cleanup`.
#[doc(alias = "cleanup")]
pub trait Driver: 'static {
    /// Whether even a lazy task wakes the loop, as in Netty's executors that block on their queue.
    #[doc(alias = "addTaskWakesUp")]
    fn add_task_wakes_up() -> bool
    where
        Self: Sized,
    {
        false
    }

    /// Loops while [`Tools::next_iteration`], until [`Tools::confirm_shutdown`]. To return before
    /// that, or to panic, ends the executor and fails its termination promise.
    ///
    /// # Netty
    ///
    /// `SingleThreadEventExecutor#run`.
    fn run(&mut self, executor: &Tools);
}

pub(crate) type BuildDriver = Box<dyn FnOnce(&Local) -> Box<dyn Driver> + Send>;

/// Runs an executor on the calling thread, for games, GUIs and tests.
///
/// Made by [`runner`](crate::SingleThreadEventExecutor::runner). Dropping it shuts the executor
/// down at once; for a graceful end, ask for one and call [`run`](Self::run).
///
/// ```
/// use single_thread::prelude::*;
///
/// let executor = DefaultEventExecutor::new();
/// let mut runner = executor.runner()?;
/// let answer = executor.submit(|| 42);
/// assert!(!answer.is_done());
/// runner.run_once(Some(std::time::Duration::ZERO));
/// assert_eq!(answer.wait()?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Runner {
    tools: Tools,
    /// `None` once the executor has ended.
    driver: Option<Box<dyn Driver>>,
    watched: Option<Watched>,
}

impl Runner {
    pub(crate) fn new(core: Arc<ExecutorCore>) -> Self {
        let watched = core.watchdog.as_ref().map(|watchdog| watchdog.watch(core.name()));
        let build = core.claim_thread();
        let mut runner = Self { tools: Tools::new(Local::new(core)), driver: None, watched };
        let built = runner.enter(|local| {
            tracing::debug!(executor = local.core().name(), "started");
            guard("a driver's constructor", || build(local))
        });
        match built {
            Ok(driver) => runner.driver = Some(driver),
            Err(panic) => runner.end(Err(panic.into())),
        }
        runner
    }

    /// Runs the loop until it has shut down.
    pub fn run(mut self) {
        self.go(Pace::UntilShutdown);
    }

    /// Runs one iteration. If there is nothing to do it waits for something, up to `max_wait`.
    /// Returns false once the executor has ended.
    pub fn run_once(&mut self, max_wait: Option<Duration>) -> bool {
        self.go(Pace::OneIteration { max_wait, begun: false })
    }

    /// Runs iterations, without waiting, until one leaves no task and no due timer behind. Returns
    /// false once the executor has ended.
    pub fn run_until_idle(&mut self) -> bool {
        while self.run_once(Some(Duration::ZERO)) {
            if self.time_to_next_work() != Some(Duration::ZERO) {
                return true;
            }
        }
        false
    }

    /// How long until a task or timer needs an iteration; `None` if none is pending. Says nothing
    /// about I/O.
    pub fn time_to_next_work(&self) -> Option<Duration> {
        if self.tools.has_tasks() {
            return Some(Duration::ZERO);
        }
        Some(self.tools.next_deadline()? - self.tools.local.now())
    }

    /// Calls `task` as if the loop were running it, between two iterations.
    pub fn enter<R>(&self, task: impl FnOnce(&Local) -> R) -> R {
        let _entered = self.tools.local.enter();
        task(&self.tools.local)
    }

    /// Runs the executor's own code. It is timed, and the user code that it calls is watched.
    fn work<R>(&self, work: impl FnOnce() -> R) -> R {
        self.tools.start_stopwatch();
        let outcome = match &self.watched {
            Some(watched) => watched.calls.record(work),
            None => work(),
        };
        self.tools.stop_stopwatch(false);
        outcome
    }

    fn go(&mut self, pace: Pace) -> bool {
        let Some(mut driver) = self.driver.take() else { return false };
        self.tools.pace.set(pace);
        let run = || self.work(|| driver.run(&self.tools));
        let ran = self.enter(|_| guard(type_name::<dyn Driver>(), run));
        self.driver = Some(driver);
        let outcome = match ran {
            Err(panic) => Err(panic.into()),
            Ok(()) if self.tools.countdown.is_confirmed() => Ok(()),
            Ok(()) if self.tools.pace.get() == Pace::Paused => return true,
            Ok(()) => Err(Failure::other("the loop returned before it had confirmed a shutdown")),
        };
        self.end(outcome);
        false
    }

    fn end(&mut self, outcome: Result<(), Failure>) {
        let driver = self.driver.take();
        let unfinished = self.enter(|local| {
            let executor = local.core().name();
            if let Err(error) = &outcome {
                tracing::error!(executor, %error, "the loop died");
            }
            let unfinished = self.work(|| self.tools.finish(driver));
            tracing::debug!(executor, "terminated");
            unfinished
        });
        self.watched = None;
        self.tools.local.core().termination.complete(outcome.and(unfinished.into_result()));
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if self.driver.is_some() {
            self.tools.local.core().shutdown();
            self.end(Ok(()));
        }
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Runner").field(self.tools.local.core()).finish()
    }
}

/// An executor was asked to run on the caller's thread after it had got one of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the executor already has a thread; ask for its runner before giving it any work")]
pub struct AlreadyStarted;
