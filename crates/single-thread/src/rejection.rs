//! What happens to a task that finds the queue full.

use std::time::Duration;
use std::{fmt, thread};

use executor_core::{EventExecutor, RejectReason, Rejected, Task};

use crate::ExecutorCore;
use crate::core::{Queue, Urgency};

/// Decides the fate of a task that finds the queue full. It runs on the submitting thread, and is
/// not asked once the executor has shut down.
///
/// Any `Fn(Task, &FullQueue) -> Result<(), Rejected>` is one.
pub trait RejectedExecutionHandler: Send + Sync + 'static {
    /// Finds the task a place, or refuses it. The submitter gets what this returns.
    ///
    /// # Errors
    ///
    /// To hand the task back.
    fn rejected(&self, task: Task, queue: &FullQueue<'_>) -> Result<(), Rejected>;
}

impl<F> RejectedExecutionHandler for F
where
    F: Fn(Task, &FullQueue<'_>) -> Result<(), Rejected> + Send + Sync + 'static,
{
    fn rejected(&self, task: Task, queue: &FullQueue<'_>) -> Result<(), Rejected> {
        self(task, queue)
    }
}

/// Hands the task back at once. The default.
#[doc(alias = "RejectedExecutionHandlers")]
#[derive(Clone, Copy, Debug, Default)]
pub struct Reject;

impl RejectedExecutionHandler for Reject {
    fn rejected(&self, task: Task, _: &FullQueue<'_>) -> Result<(), Rejected> {
        Err(Rejected::new(task, RejectReason::QueueFull))
    }
}

/// Makes the submitter wait and try again. The executor's own thread is refused at once, since
/// nothing would make room while it waited.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    retries: u32,
    pause: Duration,
}

impl Backoff {
    /// Up to `retries` more offers, each after a `pause`.
    pub fn new(retries: u32, pause: Duration) -> Self {
        Self { retries, pause }
    }
}

impl RejectedExecutionHandler for Backoff {
    fn rejected(&self, mut task: Task, queue: &FullQueue<'_>) -> Result<(), Rejected> {
        let retries = if queue.in_event_loop() { 0 } else { self.retries };
        for _ in 0..retries {
            queue.wake();
            thread::sleep(self.pause);
            match queue.offer(task) {
                Err(full) if matches!(full.reason(), RejectReason::QueueFull) => {
                    task = full.into_task()
                }
                settled => return settled,
            }
        }
        Reject.rejected(task, queue)
    }
}

/// The queue that a task did not fit in.
pub struct FullQueue<'a> {
    pub(crate) core: &'a ExecutorCore,
    pub(crate) queue: Queue,
    pub(crate) urgency: Urgency,
}

impl FullQueue<'_> {
    /// Whether the submitter is the executor itself.
    pub fn in_event_loop(&self) -> bool {
        self.core.in_event_loop()
    }

    /// Wakes the executor, which may be asleep on a queue full of lazy tasks.
    pub fn wake(&self) {
        self.core.wake_up();
    }

    /// Tries again, without calling the handler.
    ///
    /// # Errors
    ///
    /// If the queue is still full, or the executor has shut down.
    #[doc(alias = "offerTask")]
    pub fn offer(&self, task: Task) -> Result<(), Rejected> {
        self.core.offer(self.queue, task, self.urgency)
    }
}

impl fmt::Debug for FullQueue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FullQueue").field(&self.core.name()).finish()
    }
}
