//! The trait that this layer adds to the chain, and its closure forms.

use std::thread::{self, Thread};

use executor_core::{Execute, Promise, Rejected, Task};
use scheduled::ScheduledEventExecutor;

use crate::{AlreadyStarted, ExecutorSnapshot, HookId, Local, Runner};

/// An executor that runs everything on one thread, which it starts when it is first needed.
///
/// # Netty
///
/// The public methods of `SingleThreadEventExecutor`.
pub trait SingleThreadEventExecutor: ScheduledEventExecutor {
    /// The side that takes tasks and timers which are not `Send`, if the caller is running on this
    /// executor.
    fn local(&self) -> Option<Local>;

    /// How many tasks wait to run, tail tasks included.
    #[doc(alias = "pendingTasks")]
    fn pending_tasks(&self) -> usize;

    /// What the executor has done so far. Any thread can ask, and nothing is stopped or locked.
    fn executor_snapshot(&self) -> ExecutorSnapshot;

    /// The erased form of [`add_shutdown_hook`](SingleThreadExt::add_shutdown_hook).
    ///
    /// # Errors
    ///
    /// Hands the hook back if the last hooks have run.
    fn add_shutdown_task(&self, hook: Task) -> Result<HookId, Rejected>;

    /// Takes back a hook. Returns false if it has run.
    #[doc(alias = "removeShutdownHook")]
    fn remove_shutdown_hook(&self, hook: HookId) -> bool;

    /// Makes the calling thread this executor's thread, instead of a new one. Nothing runs except
    /// inside the calls of the [`Runner`].
    ///
    /// # Errors
    ///
    /// If the executor has a thread already, as it does once it has been given a task.
    #[doc(alias = "ManualIoEventLoop")]
    fn runner(&self) -> Result<Runner, AlreadyStarted>;
}

/// The closure forms of [`SingleThreadEventExecutor`].
pub trait SingleThreadExt: SingleThreadEventExecutor {
    /// Runs `hook` once, on the executor, when a shutdown finds no task to run, and in any case
    /// before it ends. Hooks run in the order they were added.
    ///
    /// # Errors
    ///
    /// Hands the hook back if the last hooks have run.
    #[doc(alias = "addShutdownHook")]
    fn add_shutdown_hook(&self, hook: impl FnOnce() + Send + 'static) -> Result<HookId, Rejected> {
        self.add_shutdown_task(Task::new(hook))
    }

    /// The executor's thread, which this starts if need be.
    #[doc(alias = "threadProperties")]
    fn thread(&self) -> Promise<Thread> {
        if self.in_event_loop() {
            Promise::succeeded(thread::current())
        } else {
            self.submit(thread::current)
        }
    }
}

impl<X: SingleThreadEventExecutor + ?Sized> SingleThreadExt for X {}
