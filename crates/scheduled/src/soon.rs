//! The timers of the tick that is due, in their exact order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Time;

/// A deadline, a serial and a key.
pub(crate) type Item = (Time, u64, u32);

/// Most items arrive together, and sorting those costs half of what a heap does.
#[derive(Default)]
pub(crate) struct Soon {
    /// The first is at the end.
    sorted: Vec<Reverse<Item>>,
    latecomers: BinaryHeap<Reverse<Item>>,
}

impl Soon {
    #[inline]
    pub(crate) fn insert(&mut self, item: Item) {
        self.latecomers.push(Reverse(item));
    }

    /// Adds one of a batch, which must end with [`sort`](Self::sort).
    #[inline]
    pub(crate) fn gather(&mut self, item: Item) {
        self.sorted.push(Reverse(item));
    }

    pub(crate) fn sort(&mut self) {
        // One comparison of a wide number has no branch to mispredict.
        self.sorted.sort_unstable_by_key(|Reverse((deadline, serial, _))| {
            Reverse(u128::from(deadline.as_nanos()) << 64 | u128::from(*serial))
        });
    }

    #[inline]
    pub(crate) fn peek(&self) -> Option<Item> {
        Some(self.sorted.last().max(self.latecomers.peek())?.0)
    }

    #[inline]
    pub(crate) fn pop(&mut self) {
        if self.sorted.last() > self.latecomers.peek() {
            self.sorted.pop();
        } else {
            self.latecomers.pop();
        }
    }
}
