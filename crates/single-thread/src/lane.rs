//! One first-in, first-out order over two queues.
//!
//! Other threads put tasks in an [`Inbox`]; the loop puts its own in a plain deque, the [`Lane`].
//! Before it does, it moves over what waits in the inbox. So nothing in the inbox is ever older
//! than anything in the deque, and running the deque first keeps the order of submission.
//!
//! An idle inbox is watched through its flag, which costs less than its queue. Once the flag has
//! been seen, the loop *follows* the queue instead, which keeps it off the submitters' cache line.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;

use executor_core::{LocalTask, Task};

use crate::inbox::{Carrier, Inbox, add};
use crate::queue::Drain;
use crate::stream::let_stream_run_ahead;

/// A deque that a burst has grown past this is given back when the loop next sleeps.
const KEPT_CAPACITY: usize = 16 * 1024;

const TASKS_PER_REFILL: usize = 256;
const STREAM_FROM: usize = 16;

pub(crate) struct Lane {
    inbox: Arc<Inbox>,
    tasks: RefCell<VecDeque<LocalTask>>,
    /// The loop is looking at the queue itself, and leaves its flag to the submitters meanwhile.
    is_following: Cell<bool>,
    /// Tasks from the inbox since it was last found empty.
    streak: Cell<usize>,
    /// All the tasks that have come from the inbox.
    carried: Cell<usize>,
    /// The last refill left nothing behind.
    has_caught_up: Cell<bool>,
}

impl Lane {
    pub(crate) fn new(inbox: Arc<Inbox>) -> Self {
        let (tasks, is_following, streak, carried, has_caught_up) = Default::default();
        Self { inbox, tasks, is_following, streak, carried, has_caught_up }
    }

    pub(crate) fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    /// Adds a task that room has been reserved for.
    #[inline(always)]
    pub(crate) fn push(&self, task: LocalTask) {
        if self.inbox_may_have_tasks() {
            self.absorb_inbox();
        }
        self.tasks.borrow_mut().push_back(task);
        add(&self.inbox.tally.added, 1);
    }

    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<LocalTask> {
        if self.tasks.borrow().is_empty() && self.inbox_may_have_tasks() {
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
        !self.tasks.borrow().is_empty()
            || match self.is_following.get() {
                true => !self.inbox.queue.is_empty(),
                false => self.inbox.posted.is_raised(),
            }
    }

    /// Goes back to watching the flag, as the loop must before it sleeps.
    pub(crate) fn stop_following(&self) {
        if self.is_following.get() {
            self.inbox.posted.lower();
            self.is_following.set(!self.inbox.queue.is_empty()); // W4
        }
    }

    pub(crate) fn trim(&self) {
        let mut tasks = self.tasks.borrow_mut();
        // All that the list has held has passed through the deque.
        if let (true, Carrier::Ring(ring)) = (tasks.capacity() > KEPT_CAPACITY, &self.inbox.queue) {
            ring.trim(KEPT_CAPACITY);
        }
        tasks.shrink_to(KEPT_CAPACITY);
    }

    #[inline(always)]
    fn inbox_may_have_tasks(&self) -> bool {
        self.is_following.get() || self.inbox.posted.is_raised()
    }

    fn refill(&self) {
        self.is_following.set(true);
        if self.has_caught_up.get() && self.streak.get() >= STREAM_FROM {
            let_stream_run_ahead();
        }
        let count = self.take_from_inbox(TASKS_PER_REFILL);
        self.has_caught_up.set(count < TASKS_PER_REFILL);
        self.streak.set(if count == 0 { 0 } else { self.streak.get().saturating_add(count) });
    }

    /// Takes only what is there now, so that a flood cannot hold the loop here.
    #[cold]
    fn absorb_inbox(&self) {
        self.inbox.posted.lower();
        self.take_from_inbox(usize::MAX); // W4
        self.is_following.set(false);
    }

    fn take_from_inbox(&self, most: usize) -> usize {
        let mut tasks = self.tasks.borrow_mut();
        let before = tasks.len();
        let take = |task: Task| tasks.push_back(task.into());
        match &self.inbox.queue {
            Carrier::Ring(ring) => {
                ring.drain(most, take);
                self.carried.set(self.carried.get().saturating_add(tasks.len() - before));
                ring.open_after(self.carried.get());
            }
            Carrier::Custom(queue) => _ = queue.drain(most, &mut { take }),
        }
        add(&self.inbox.tally.added, (tasks.len() - before) as i64);
        tasks.len() - before
    }
}
