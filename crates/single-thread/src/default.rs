//! The plainest executor: it takes a task, and runs it.

use crate::{
    Build, BuildError, Builder, Driver, ExecutorCore, FixedGroup, Handle, Parker, Settings, Tools,
    forward_executor,
};

/// One thread that runs tasks and timers, and does no I/O.
///
/// Clones are handles to the same executor. Dropping the last shuts it down.
#[derive(Clone, Debug)]
pub struct DefaultEventExecutor(Handle<ExecutorCore>);

/// A fixed number of [`DefaultEventExecutor`]s.
pub type DefaultEventExecutorGroup = FixedGroup<DefaultEventExecutor>;

impl DefaultEventExecutor {
    /// An executor with the default settings. Its thread starts with its first task.
    pub fn new() -> Self {
        Self::builder().build().expect("the default settings are valid")
    }

    /// For other settings.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }
}

impl Default for DefaultEventExecutor {
    fn default() -> Self {
        Self::new()
    }
}

impl Build for DefaultEventExecutor {
    const KIND: &str = "executor";
    type Extra = ();

    fn build(settings: &Settings, (): &()) -> Result<Self, BuildError> {
        let parker = Parker::new();
        let core = ExecutorCore::new(settings, parker.waker(), |_| DefaultDriver(parker));
        Ok(Self(Handle::new(core, settings)))
    }
}

forward_executor!(DefaultEventExecutor, 0);

/// The driver of [`DefaultEventExecutor`], and of any other executor that only runs tasks.
#[derive(Debug)]
pub struct DefaultDriver(pub Parker);

impl Driver for DefaultDriver {
    fn add_task_wakes_up() -> bool {
        true
    }

    /// Netty: `DefaultEventExecutor#run` and `DefaultEventLoop#run`.
    fn run(&mut self, executor: &Tools) {
        while executor.next_iteration() {
            if let Some(task) = executor.take_task(|timeout| self.0.park(timeout)) {
                task.run();
            }
            executor.after_running_all_tasks();

            if executor.confirm_shutdown() {
                return;
            }
        }
    }
}
