//! A loop's spare queues, so that an idle channel owns none and a busy one allocates none.

use std::cell::RefCell;

use crate::queue::{ByteQueue, Slot};

#[derive(Default)]
pub(crate) struct Pool {
    small: RefCell<Vec<Slot>>,
    large: RefCell<Vec<Slot>>,
}

impl Pool {
    const MOST_QUEUES: usize = 32;
    const SMALL_QUEUE: usize = 4096;
    /// Room for a frame of a mebibyte in each direction, without going back to the system.
    const MOST_BYTES: usize = 6 * 1024 * 1024;

    #[inline(always)]
    pub(crate) fn fill<'a>(&self, slot: &'a mut Slot) -> &'a mut ByteQueue {
        slot.get_or_insert_with(|| self.spare())
    }

    fn spare(&self) -> Box<ByteQueue> {
        let spare = self.large.borrow_mut().pop().or_else(|| self.small.borrow_mut().pop());
        spare.flatten().unwrap_or_default()
    }

    /// Takes the queue back if it is empty.
    #[inline]
    pub(crate) fn reclaim(&self, slot: &mut Slot) {
        let Some(queue) = slot.take_if(|queue| queue.cost() == 0) else { return };
        let mut spare = self.of_size(queue.capacity()).borrow_mut();
        let kept = || spare.iter().flatten().map(|it| it.capacity()).sum::<usize>();
        let fits =
            queue.capacity() <= Self::SMALL_QUEUE || queue.capacity() + kept() <= Self::MOST_BYTES;
        if spare.len() < Self::MOST_QUEUES && fits {
            spare.push(Some(queue));
        }
    }

    /// Moves a tail to a buffer that suits it with `more` added. So a few bytes that a channel
    /// keeps for long do not hold on to a large buffer.
    pub(crate) fn rehouse(&self, tail: &mut Slot, more: usize) {
        let Some(old) = tail else { return };
        let (len, capacity) = (old.len() + more, old.capacity());
        let spare = if more > 0 && capacity <= Self::SMALL_QUEUE && len > Self::SMALL_QUEUE {
            &self.large
        } else if more == 0 && capacity > Self::SMALL_QUEUE.max(8 * len) {
            &self.small
        } else {
            return;
        };
        let mut new = spare.borrow_mut().pop().flatten().unwrap_or_default();
        new.back().extend_from_slice(old.front());
        old.consume(old.len());
        self.reclaim(&mut tail.replace(new));
    }

    #[inline]
    fn of_size(&self, capacity: usize) -> &RefCell<Vec<Slot>> {
        if capacity <= Self::SMALL_QUEUE { &self.small } else { &self.large }
    }
}
