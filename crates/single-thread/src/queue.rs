//! The queue that carries tasks from other threads, which users can replace.

use executor_core::Task;

/// A first-in, first-out queue with many producers and one consumer.
///
/// It carries the tasks that other threads submit. The executor's own submissions skip it, without
/// overtaking it. No method may block or use the executor.
pub trait TaskQueue: Send + Sync + 'static {
    /// Adds `task` at the back.
    ///
    /// # Errors
    ///
    /// Hands the task back if the queue is full; the rejection handler then gets it.
    fn offer(&self, task: Task) -> Result<(), Task>;

    /// Takes the task at the front.
    fn poll(&self) -> Option<Task>;

    /// How many tasks are queued. Counts every `offer` that has returned.
    fn len(&self) -> usize;

    /// Whether no task is queued.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Makes a [`TaskQueue`] for each executor. Any closure that returns a queue is one.
///
/// # Netty
///
/// `EventLoopTaskQueueFactory`.
#[doc(alias = "EventLoopTaskQueueFactory")]
pub trait TaskQueueFactory: Send + Sync + 'static {
    /// A new, empty queue.
    #[doc(alias = "newTaskQueue")]
    fn new_task_queue(&self) -> Box<dyn TaskQueue>;
}

impl<Q: TaskQueue, F: Fn() -> Q + Send + Sync + 'static> TaskQueueFactory for F {
    fn new_task_queue(&self) -> Box<dyn TaskQueue> {
        Box::new(self())
    }
}

pub(crate) trait Drain: TaskQueue {
    /// Takes up to `most` of the tasks that are there now, and says how many that was.
    #[inline]
    fn drain(&self, most: usize, take: &mut impl FnMut(Task)) -> usize {
        (0..self.len().min(most)).filter_map(|_| self.poll()).map(take).count()
    }
}

impl<Q: TaskQueue + ?Sized> Drain for Q {}
