//! What an executor has done, as any thread can read it.

use std::iter::Sum;
use std::time::Duration;

/// An executor's figures, or the sum of a group's. Each is read by itself, so two of them may be a
/// moment apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExecutorSnapshot {
    /// How many times the loop has gone round. An idle executor adds none.
    pub iterations: u64,
    /// Tasks, tail tasks and timers that have started to run.
    pub tasks_run: u64,
    /// Tasks and tail tasks that wait.
    pub tasks_pending: usize,
    /// Timers that wait. What other threads set or cancel shows once the loop has next woken.
    pub timers: usize,
    /// Time spent awake, the running iteration included. Spinning counts.
    pub busy: Duration,
    /// Time spent asleep.
    pub idle: Duration,
    /// The longest iteration that has ended, without its sleep. After iterations of under a
    /// microsecond, up to 64 are timed as one.
    pub longest_iteration: Duration,
    /// Tasks that were refused.
    pub rejections: u64,
    /// Panics that were caught, in tasks, handlers, listeners or destructors.
    pub panics: u64,
}

impl Sum for ExecutorSnapshot {
    fn sum<I: Iterator<Item = Self>>(snapshots: I) -> Self {
        snapshots.fold(Self::default(), |sum, next| Self {
            iterations: sum.iterations + next.iterations,
            tasks_run: sum.tasks_run + next.tasks_run,
            tasks_pending: sum.tasks_pending + next.tasks_pending,
            timers: sum.timers + next.timers,
            busy: sum.busy + next.busy,
            idle: sum.idle + next.idle,
            longest_iteration: sum.longest_iteration.max(next.longest_iteration),
            rejections: sum.rejections + next.rejections,
            panics: sum.panics + next.panics,
        })
    }
}
