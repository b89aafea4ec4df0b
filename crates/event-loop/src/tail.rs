//! Tail tasks: work for the end of an iteration.

use std::sync::{Arc, Mutex};

use executor_core::{Rejected, Task};
use single_thread::Urgency;

use crate::SingleThreadEventLoop;

/// Tail tasks, for every single-thread loop, `dyn` ones too.
///
/// They have a queue of their own, which the loop drains after the ordinary tasks of each
/// iteration. That suits work worth batching, such as one report after many changes.
#[doc(alias = "tailTasks")]
pub trait TailTasks: SingleThreadEventLoop {
    /// Runs `task` once on the loop, when this iteration or the next ends. Callable from any
    /// thread; it starts or wakes the loop.
    ///
    /// # Errors
    ///
    /// Hands the task back if the loop has shut down or the tail queue is full.
    ///
    /// # Netty
    ///
    /// `SingleThreadEventLoop#executeAfterEventLoopIteration`, which does not start the thread, and
    /// whose tasks only the NIO loop runs before shutdown.
    #[doc(alias = "executeAfterEventLoopIteration")]
    #[inline]
    fn execute_after_iteration(
        &self,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<(), Rejected> {
        self.execute_tail_task(Task::new(task), Urgency::Normal)
    }

    /// Like [`execute_after_iteration`](Self::execute_after_iteration), but leaves a sleeping loop
    /// asleep.
    ///
    /// # Errors
    ///
    /// The same.
    fn lazy_execute_after_iteration(
        &self,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<(), Rejected> {
        self.execute_tail_task(Task::new(task), Urgency::Lazy)
    }

    /// Like [`execute_after_iteration`](Self::execute_after_iteration), but the task can be taken
    /// back. That costs an allocation.
    ///
    /// # Errors
    ///
    /// The same.
    fn execute_removable_after_iteration(
        &self,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<TailTask, Rejected> {
        let slot = Arc::new(Mutex::new(Some(Task::new(task))));
        let queued = TailTask(slot.clone());
        self.execute_after_iteration(move || queued.take().into_iter().for_each(Task::run))?;
        Ok(TailTask(slot))
    }
}

impl<L: SingleThreadEventLoop + ?Sized> TailTasks for L {}

/// A tail task that can still be taken back. Dropping this removes nothing.
#[derive(Debug)]
pub struct TailTask(Arc<Mutex<Option<Task>>>);

impl TailTask {
    /// Drops the task. Returns false if it has started.
    #[doc(alias = "removeAfterEventLoopIterationTask")]
    pub fn remove(self) -> bool {
        self.take().is_some()
    }

    fn take(&self) -> Option<Task> {
        self.0.lock().expect("no user code runs under this lock").take()
    }
}
