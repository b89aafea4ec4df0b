//! One first-in, first-out order over two queues.
//!
//! Other threads put tasks in an [`Inbox`]; the loop puts its own in a plain deque, the [`Lane`].
//! Before it does, it moves over what waits in the inbox. So nothing in the inbox is ever older
//! than anything in the deque, and running the deque first keeps the order of submission.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use executor_core::{LocalTask, Task};

use crate::TaskQueue;
use crate::wakeup::Posted;

/// A deque that a burst has grown past this is given back when the loop next sleeps.
const KEPT_CAPACITY: usize = 16 * 1024;

const TASKS_PER_REFILL: usize = 64;
const STREAM_FROM: usize = 16;
const STREAM_PAUSE: Duration = Duration::from_micros(3);

pub(crate) struct Inbox {
    queue: Box<dyn TaskQueue>,
    posted: Posted,
    limit: Option<usize>,
    /// Tasks in both queues. Counted only if there is a limit.
    reserved: CachePadded<AtomicUsize>,
    tally: CachePadded<Tally>,
}

/// What has entered and left the deque. The loop keeps it, for other threads to report.
#[derive(Default)]
struct Tally {
    added: AtomicU64,
    taken: AtomicU64,
}

#[inline(always)]
fn add(count: &AtomicU64, more: i64) {
    count.store(count.load(Relaxed).wrapping_add_signed(more), Relaxed);
}

impl Inbox {
    pub(crate) fn new(queue: Box<dyn TaskQueue>, limit: Option<usize>) -> Arc<Self> {
        let (reserved, tally) = Default::default();
        Arc::new(Self { queue, posted: Posted::new(), limit, reserved, tally })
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
        self.queue.len() + self.tally.added.load(Relaxed).saturating_sub(self.taken()) as usize
    }

    pub(crate) fn taken(&self) -> u64 {
        self.tally.taken.load(Relaxed)
    }
}

pub(crate) struct Lane {
    inbox: Arc<Inbox>,
    tasks: RefCell<VecDeque<LocalTask>>,
    /// Tasks counted in the inbox, and not yet taken.
    counted: Cell<usize>,
    /// Tasks from the inbox since it was last found empty.
    streak: Cell<usize>,
}

impl Lane {
    pub(crate) fn new(inbox: Arc<Inbox>) -> Self {
        Self { inbox, tasks: RefCell::default(), counted: Cell::new(0), streak: Cell::new(0) }
    }

    pub(crate) fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    /// Adds a task that room has been reserved for.
    #[inline(always)]
    pub(crate) fn push(&self, task: LocalTask) {
        if self.inbox_has_tasks() {
            self.absorb_inbox();
        }
        self.tasks.borrow_mut().push_back(task);
        add(&self.inbox.tally.added, 1);
    }

    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<LocalTask> {
        if self.tasks.borrow().is_empty() {
            self.refill();
        }
        let task = self.tasks.borrow_mut().pop_front()?;
        add(&self.inbox.tally.taken, 1);
        self.inbox.release();
        Some(task)
    }

    /// Drops every task, and says how many there were.
    pub(crate) fn cancel_all(&self) -> usize {
        let (cancelled, tally) = (std::iter::from_fn(|| self.pop()).count(), &self.inbox.tally);
        [&tally.added, &tally.taken].into_iter().for_each(|it| add(it, -(cancelled as i64)));
        cancelled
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

    fn refill(&self) {
        if self.counted.get() == 0 {
            self.let_stream_run_ahead();
            if !self.inbox.posted.is_raised() {
                return self.streak.set(0);
            }
            self.count_inbox();
            self.streak.set(self.streak.get().saturating_add(self.counted.get()));
        }
        self.take_counted(TASKS_PER_REFILL);
    }

    /// A loop that keeps up with a stream of tasks fights its producer for every cache line, and
    /// keeps falling asleep on it. After a short pause it finds a batch instead.
    fn let_stream_run_ahead(&self) {
        if self.streak.get() >= STREAM_FROM {
            let started = Instant::now();
            while started.elapsed() < STREAM_PAUSE {
                std::hint::spin_loop();
            }
        }
    }

    /// Takes only what is there now, so that a flood cannot hold the loop here.
    #[cold]
    fn absorb_inbox(&self) {
        self.count_inbox();
        self.take_counted(usize::MAX);
    }

    fn count_inbox(&self) {
        self.inbox.posted.lower();
        self.counted.set(self.inbox.queue.len());
    }

    fn take_counted(&self, most: usize) {
        let count = self.counted.get().min(most);
        self.counted.set(self.counted.get() - count);
        let mut tasks = self.tasks.borrow_mut();
        let before = tasks.len();
        tasks.extend((0..count).filter_map(|_| self.inbox.queue.poll()).map(LocalTask::from));
        add(&self.inbox.tally.added, (tasks.len() - before) as i64);
    }
}
