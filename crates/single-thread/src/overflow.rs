//! Room for forced tasks behind a user's queue, which may have a bound of its own.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use executor_core::Task;

use crate::TaskQueue;

/// A queue that can be made to take a task.
pub(crate) trait Forcible: TaskQueue {
    /// Adds `task` at the back, even if the queue is full.
    fn force(&self, task: Task);
}

/// While the overflow has a task, nothing enters the user's queue. So that is always the older.
pub(crate) struct WithOverflow {
    queue: Box<dyn TaskQueue>,
    overflow: Mutex<VecDeque<Task>>,
}

impl WithOverflow {
    pub(crate) fn new(queue: Box<dyn TaskQueue>) -> Self {
        Self { queue, overflow: Mutex::default() }
    }

    fn overflow(&self) -> MutexGuard<'_, VecDeque<Task>> {
        // The user's queue may panic under the lock, which leaves the overflow as it was.
        self.overflow.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl TaskQueue for WithOverflow {
    fn offer(&self, task: Task) -> Result<(), Task> {
        if !self.overflow().is_empty() {
            return Err(task);
        }
        self.queue.offer(task)
    }

    fn poll(&self) -> Option<Task> {
        self.queue.poll().or_else(|| {
            let mut overflow = self.overflow();
            // The queue may have filled up, and overflowed, since it was found empty.
            self.queue.poll().or_else(|| overflow.pop_front())
        })
    }

    fn len(&self) -> usize {
        self.queue.len() + self.overflow().len()
    }
}

impl Forcible for WithOverflow {
    fn force(&self, task: Task) {
        if let Err(task) = self.offer(task) {
            self.overflow().push_back(task);
        }
    }
}
