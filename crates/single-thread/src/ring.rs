//! The default queue for tasks from other threads: a bounded crossbeam channel, the ring, which
//! spills into a list.
//!
//! An unbounded channel allocates a block for every 31 tasks and frees it on another thread, which
//! under a stream costs more than the tasks do. The ring and the list keep one order:
//!
//! - Q1. `has_spilled` changes only under the list's lock, and while it is set, new tasks go to the
//!   list. Otherwise a later task could overtake a spilled one, through the ring.
//! - Q2. The loop empties the ring before the list, under that lock. Otherwise a spilled task could
//!   overtake an earlier one.

use std::sync::OnceLock;

use crossbeam_channel::{Receiver, Sender};
use crossbeam_utils::CachePadded;
use executor_core::Task;

use crate::TaskQueue;
use crate::queue::Drain;
use crate::stream::let_stream_run_ahead;
use crate::sync::atomic::{AtomicBool, Ordering::Relaxed};
use crate::sync::{Mutex, MutexGuard};

/// 160 KiB, which outlasts a wake-up of the loop.
const RING_SLOTS: usize = 4096;

pub(crate) struct Ring<Q = Channel> {
    ring: OnceLock<Q>,
    list: CachePadded<List>,
}

struct List {
    has_spilled: AtomicBool,
    tasks: Mutex<Vec<Task>>,
}

impl Ring {
    /// Only a queue that has carried enough tasks to fill a ring gets one.
    #[inline]
    pub(crate) fn open_after(&self, carried: usize) {
        if carried >= RING_SLOTS {
            self.ring.get_or_init(|| {
                let (sender, receiver) = crossbeam_channel::bounded(RING_SLOTS);
                Channel(sender, receiver)
            });
        }
    }
}

impl<Q: TaskQueue> Ring<Q> {
    pub(crate) fn new(ring: OnceLock<Q>) -> Self {
        let list = List { has_spilled: AtomicBool::new(false), tasks: Mutex::new(Vec::new()) };
        Self { ring, list: CachePadded::new(list) }
    }

    #[inline(always)]
    pub(crate) fn offer(&self, task: Task) {
        // Q1
        match self.ring.get().filter(|_| !self.list.has_spilled.load(Relaxed)) {
            Some(ring) => ring.offer(task).unwrap_or_else(|task| self.spill(task)),
            None => self.spill(task),
        }
    }

    /// Takes the tasks that are there now: up to `most`, or all if any have spilled.
    #[inline]
    pub(crate) fn drain(&self, most: usize, mut take: impl FnMut(Task)) {
        let mut drain_ring = |most| self.ring.get().map(|ring| ring.drain(most, &mut take));
        if !self.list.has_spilled.load(Relaxed) {
            drain_ring(most);
            return;
        }
        // Most of it first, so that submitters hardly wait for the lock.
        drain_ring(usize::MAX);
        let mut list = self.lock();
        drain_ring(usize::MAX); // Q2
        list.drain(..).for_each(take);
        self.list.has_spilled.store(false, Relaxed); // Q1
    }

    /// Gives back what a burst has grown the list to.
    pub(crate) fn trim(&self, capacity: usize) {
        self.lock().shrink_to(capacity);
    }

    pub(crate) fn len(&self) -> usize {
        let spilled = if self.list.has_spilled.load(Relaxed) { self.lock().len() } else { 0 };
        spilled + self.ring.get().map_or(0, Q::len)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        !self.list.has_spilled.load(Relaxed) && self.ring.get().is_none_or(Q::is_empty)
    }

    fn spill(&self, task: Task) {
        let mut list = self.list.tasks.try_lock().ok().unwrap_or_else(|| {
            let_stream_run_ahead();
            self.lock()
        });
        list.push(task);
        self.list.has_spilled.store(true, Relaxed); // Q1
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Task>> {
        self.list.tasks.lock().expect("no task runs under this lock")
    }
}

pub(crate) struct Channel(Sender<Task>, Receiver<Task>);

impl TaskQueue for Channel {
    #[inline(always)]
    fn offer(&self, task: Task) -> Result<(), Task> {
        self.0.try_send(task).map_err(|refused| refused.into_inner())
    }

    #[inline(always)]
    fn poll(&self) -> Option<Task> {
        self.1.try_recv().ok()
    }

    fn len(&self) -> usize {
        self.1.len()
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.1.is_empty()
    }
}
