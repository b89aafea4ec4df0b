//! What can go wrong with a submission, a promise or a shutdown request.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::{Panic, Task};

/// An executor refused a task, and hands it back.
///
/// # Netty
///
/// `RejectedExecutionException`.
#[doc(alias = "RejectedExecutionException")]
#[derive(Debug, thiserror::Error)]
#[error("task rejected: {}", .0.1)]
// Boxed so that the `Result` of every `execute` fits in a register.
pub struct Rejected(Box<(Task, RejectReason)>);

impl Rejected {
    /// Refuses `task`.
    #[cold]
    pub fn new(task: Task, reason: RejectReason) -> Self {
        Self(Box::new((task, reason)))
    }

    /// Why the task was refused.
    pub fn reason(&self) -> &RejectReason {
        &self.0.1
    }

    /// The task, which has not run.
    pub fn into_task(self) -> Task {
        self.0.0
    }
}

/// Why an executor refuses a task.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RejectReason {
    /// The executor takes no more tasks.
    #[error("the executor has shut down")]
    Shutdown,
    /// The limit on pending tasks is reached.
    #[error("the task queue is full")]
    QueueFull,
    /// The executor's thread could not be started. A later submission tries again.
    #[error("the executor's thread could not start: {0}")]
    ThreadStart(Arc<io::Error>),
    /// The group makes a loop for each channel, so it has none to offer to a task.
    #[error("this group has no next executor; submit to one of its loops instead")]
    NoNextExecutor,
}

/// Why a [`Promise`](crate::Promise) has no value.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The work was cancelled before it started.
    #[doc(alias = "CancellationException")]
    #[error("cancelled")]
    Cancelled,
    /// The [`Completer`](crate::Completer) was dropped unused.
    #[error("abandoned: the promise's completer was dropped")]
    Abandoned,
    /// It was given a time limit, and that passed first.
    #[error("timed out after {0:?}")]
    TimedOut(Duration),
    /// A shutdown ended before the work in hand was done.
    #[error(transparent)]
    Unfinished(#[from] Unfinished),
    /// The work panicked.
    #[error(transparent)]
    Panicked(#[from] Panic),
    /// The executor refused the work.
    #[error("rejected: {0}")]
    Rejected(RejectReason),
    /// The wait was refused. The promise itself is still pending.
    #[error(transparent)]
    WouldDeadlock(#[from] WouldDeadlock),
    /// An error of the application's own.
    #[error(transparent)]
    Other(Arc<dyn Error + Send + Sync>),
}

impl Failure {
    /// Wraps an error, or a message, of the application's own.
    pub fn other(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Other(error.into().into())
    }
}

/// What a shutdown cut off, because its time had run out or it was not graceful.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("the shutdown cut off {channels} channel(s) and cancelled {tasks} task(s)")]
pub struct Unfinished {
    /// Channels that had not finished. Their peers see a reset.
    pub channels: usize,
    /// Tasks that were accepted and never ran, and work for a request that outlasted its channel.
    pub tasks: usize,
}

impl Unfinished {
    /// The outcome of a shutdown that left this much undone.
    ///
    /// # Errors
    ///
    /// Unless both counts are zero.
    pub fn into_result(self) -> Result<(), Failure> {
        if self == Self::default() { Ok(()) } else { Err(self.into()) }
    }

    /// The outcome of two shutdowns together. The counts add up, and any other failure comes first.
    ///
    /// # Errors
    ///
    /// If either failed.
    pub fn merge(a: Result<(), Failure>, b: Result<(), Failure>) -> Result<(), Failure> {
        match (a, b) {
            (Err(Failure::Unfinished(a)), Err(Failure::Unfinished(b))) => Err((a + b).into()),
            (Err(Failure::Unfinished(_)), Err(died)) => Err(died),
            (a, b) => a.and(b),
        }
    }
}

impl std::ops::Add for Unfinished {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { channels: self.channels + other.channels, tasks: self.tasks + other.tasks }
    }
}

/// A thread tried to wait for something that only it can do.
///
/// # Netty
///
/// `BlockingOperationException`.
#[doc(alias = "BlockingOperationException")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("waiting here would block the loop that has to do the work; add a listener instead")]
pub struct WouldDeadlock;

/// The promise was completed or cancelled earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the promise is already complete")]
pub struct AlreadyDone;

/// A quiet period was longer than its time-out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the quiet period ({quiet_period:?}) is longer than the time-out ({timeout:?})")]
pub struct InvalidGrace {
    pub(crate) quiet_period: Duration,
    pub(crate) timeout: Duration,
}
