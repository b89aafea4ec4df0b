//! The side of a task queue that other threads see: they add to it, and ask how long it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use executor_core::Task;

use crate::overflow::Forcible;
use crate::ring::Ring;
use crate::wakeup::Posted;

pub(crate) struct Inbox {
    pub(crate) queue: Carrier,
    pub(crate) posted: Posted,
    limit: Option<usize>,
    /// Tasks in both queues. Counted only if there is a limit.
    reserved: CachePadded<AtomicUsize>,
    pub(crate) tally: CachePadded<Tally>,
}

/// What has entered and left the deque. The loop keeps it, for other threads to report.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) added: AtomicU64,
    pub(crate) taken: AtomicU64,
}

#[inline(always)]
pub(crate) fn add(count: &AtomicU64, more: i64) {
    count.store(count.load(Relaxed).wrapping_add_signed(more), Relaxed);
}

impl Inbox {
    pub(crate) fn new(queue: Option<Box<dyn Forcible>>, limit: Option<usize>) -> Arc<Self> {
        let queue =
            queue.map_or_else(|| Carrier::Ring(Ring::new(Default::default())), Carrier::Custom);
        let (reserved, tally) = Default::default();
        Arc::new(Self { queue, posted: Posted::new(), limit, reserved, tally })
    }

    /// Takes room for one task. `force` takes it even beyond the limit.
    #[inline]
    pub(crate) fn reserve(&self, force: bool) -> bool {
        let Some(limit) = self.limit else { return true };
        let take = |taken| (force || taken < limit).then_some(taken + 1);
        self.reserved.try_update(Relaxed, Relaxed, take).is_ok()
    }

    #[inline]
    pub(crate) fn release(&self) {
        if self.limit.is_some() {
            self.reserved.fetch_sub(1, Relaxed);
        }
    }

    #[inline(always)]
    pub(crate) fn post(&self, task: Task, force: bool) -> Result<(), Task> {
        if !self.reserve(force) {
            return Err(task);
        }
        self.queue.offer(task, force).inspect_err(|_| self.release())?;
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

#[allow(clippy::large_enum_variant, reason = "the large one is the default")]
pub(crate) enum Carrier {
    Ring(Ring),
    Custom(Box<dyn Forcible>),
}

impl Carrier {
    #[inline(always)]
    fn offer(&self, task: Task, force: bool) -> Result<(), Task> {
        match self {
            Self::Ring(ring) => ring.offer(task),
            Self::Custom(queue) if force => queue.force(task.spill()),
            Self::Custom(queue) => queue.offer(task.spill())?,
        }
        Ok(())
    }

    fn len(&self) -> usize {
        match self {
            Self::Ring(ring) => ring.len(),
            Self::Custom(queue) => queue.len(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Self::Ring(ring) => ring.is_empty(),
            Self::Custom(queue) => queue.is_empty(),
        }
    }
}
