//! One first-in, first-out order over two queues.
//!
//! Other threads put tasks in an [`Inbox`]; the loop puts its own in a plain deque, the [`Lane`].
//! Before it does, it moves over what waits in the inbox. So nothing in the inbox is ever older
//! than anything in the deque, and running the deque first keeps the order of submission.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use executor_core::{LocalTask, Task};

use crate::TaskQueue;
use crate::wakeup::Posted;

/// A deque that a burst has grown past this is given back when the loop next sleeps.
const KEPT_CAPACITY: usize = 16 * 1024;

pub(crate) struct Inbox {
    queue: Box<dyn TaskQueue>,
    posted: Posted,
    limit: Option<usize>,
    /// Tasks in both queues. Counted only if there is a limit.
    reserved: CachePadded<AtomicUsize>,
    /// The length of the deque, for other threads to report.
    lane_len: CachePadded<AtomicUsize>,
}

impl Inbox {
    pub(crate) fn new(queue: Box<dyn TaskQueue>, limit: Option<usize>) -> Arc<Self> {
        let (reserved, lane_len) = Default::default();
        Arc::new(Self { queue, posted: Posted::new(), limit, reserved, lane_len })
    }

    /// Takes room for one task. `force` takes it even beyond the limit.
    #[inline]
    pub(crate) fn reserve(&self, force: bool) -> bool {
        let Some(limit) = self.limit else { return true };
        let take = |taken| (force || taken < limit).then_some(taken + 1);
        self.reserved.fetch_update(Relaxed, Relaxed, take).is_ok()
    }

    #[inline]
    pub(crate) fn release(&self) {
        if self.limit.is_some() {
            self.reserved.fetch_sub(1, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn post(&self, task: Task, force: bool) -> Result<(), Task> {
        if !self.reserve(force) {
            return Err(task);
        }
        self.queue.offer(task).inspect_err(|_| self.release())?;
        self.posted.raise();
        Ok(())
    }

    /// Makes the loop look here, as a task would.
    pub(crate) fn knock(&self) {
        self.posted.raise();
    }

    pub(crate) fn has_limit(&self) -> bool {
        self.limit.is_some()
    }

    pub(crate) fn len(&self) -> usize {
        self.queue.len() + self.lane_len.load(Relaxed)
    }
}

pub(crate) struct Lane {
    inbox: Arc<Inbox>,
    tasks: RefCell<VecDeque<LocalTask>>,
    /// Tasks counted in the inbox, and not yet taken.
    counted: Cell<usize>,
}

impl Lane {
    pub(crate) fn new(inbox: Arc<Inbox>) -> Self {
        Self { inbox, tasks: RefCell::default(), counted: Cell::new(0) }
    }

    pub(crate) fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    /// Adds a task that room has been reserved for.
    #[inline]
    pub(crate) fn push(&self, task: LocalTask) {
        if self.inbox_has_tasks() {
            self.absorb_inbox();
        }
        let mut tasks = self.tasks.borrow_mut();
        tasks.push_back(task);
        self.inbox.lane_len.store(tasks.len(), Relaxed);
    }

    #[inline]
    pub(crate) fn pop(&self) -> Option<LocalTask> {
        let mut tasks = self.tasks.borrow_mut();
        let task = match tasks.pop_front() {
            Some(task) => {
                self.inbox.lane_len.store(tasks.len(), Relaxed);
                task
            }
            None if self.inbox_has_tasks() => self.pop_inbox()?,
            None => return None,
        };
        self.inbox.release();
        Some(task)
    }

    #[inline]
    pub(crate) fn has_tasks(&self) -> bool {
        !self.tasks.borrow().is_empty() || self.inbox_has_tasks()
    }

    pub(crate) fn trim(&self) {
        self.tasks.borrow_mut().shrink_to(KEPT_CAPACITY);
    }

    #[inline]
    fn inbox_has_tasks(&self) -> bool {
        self.counted.get() > 0 || self.inbox.posted.is_raised()
    }

    fn pop_inbox(&self) -> Option<LocalTask> {
        if self.counted.get() == 0 {
            self.count_inbox();
        }
        self.take_counted()
    }

    /// Takes only what is there now, so that a flood cannot hold the loop here.
    #[cold]
    fn absorb_inbox(&self) {
        self.count_inbox();
        self.tasks.borrow_mut().extend(std::iter::from_fn(|| self.take_counted()));
    }

    fn count_inbox(&self) {
        self.inbox.posted.lower();
        self.counted.set(self.inbox.queue.len());
    }

    #[inline]
    fn take_counted(&self) -> Option<LocalTask> {
        self.counted.set(self.counted.get().checked_sub(1)?);
        self.inbox.queue.poll().map(LocalTask::from)
    }
}
