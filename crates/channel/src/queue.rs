//! Bytes that wait: small writes side by side in one buffer, large ones by reference.

use std::collections::VecDeque;
use std::{iter, mem};

use bytes::{Buf, Bytes};

use crate::ChannelError;
use crate::error::ChannelCompleter;
use crate::ledger::{Lease, Ledger};

/// Below this, copying `Bytes` is cheaper than another slice in the system call.
const SHARE_FROM: usize = 2048;
/// What a promise is counted as, so that empty writes cannot pile up unseen. As in Netty.
const MARK_COST: usize = 96;

/// Netty: `ChannelOutboundBuffer`.
#[derive(Default)]
pub(crate) struct ByteQueue {
    /// The copied bytes; those before `start` have been consumed.
    copied: Vec<u8>,
    start: usize,
    /// The length of `copied` when some was last consumed.
    last_len: usize,
    /// How many bytes have been cut off the front of `copied`.
    trimmed: u64,
    /// Each with the number of bytes that were ever copied before it.
    shared: VecDeque<(u64, Bytes)>,
    shared_len: usize,
    /// For the first of `shared`, as far as the loop has counted them.
    leases: VecDeque<Lease>,
    consumed: u64,
    /// Promises, each with the value of `consumed` that fulfils it.
    marks: VecDeque<(u64, ChannelCompleter)>,
}

impl ByteQueue {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.copied.len() - self.start + self.shared_len
    }

    /// The size that counts against the water marks.
    #[inline(always)]
    pub(crate) fn cost(&self) -> usize {
        self.len() + self.marks.len() * MARK_COST
    }

    /// The buffer that small writes go to. It may only be added to.
    #[inline]
    pub(crate) fn back(&mut self) -> &mut Vec<u8> {
        &mut self.copied
    }

    /// It borrows, so that a buffer's destructor, which may be anyone's code, never runs here.
    #[inline]
    pub(crate) fn push_shared(&mut self, bytes: &Bytes) {
        if bytes.len() < SHARE_FROM {
            return self.copied.extend_from_slice(bytes);
        }
        self.push_reference(bytes.clone());
    }

    fn push_reference(&mut self, bytes: Bytes) {
        self.shared_len += bytes.len();
        self.shared.push_back((self.trimmed + self.copied.len() as u64, bytes));
    }

    /// Adds a promise that all that is queued now will be consumed.
    pub(crate) fn push_mark(&mut self, completer: ChannelCompleter) {
        self.marks.push_back((self.consumed + self.len() as u64, completer));
    }

    /// The next promise whose bytes have been consumed.
    #[inline]
    pub(crate) fn pop_passed_mark(&mut self) -> Option<ChannelCompleter> {
        Some(self.marks.pop_front_if(|(at, _)| *at <= self.consumed)?.1)
    }

    /// Moves everything in `other` to the back of this queue.
    pub(crate) fn append(&mut self, other: &mut Self) {
        if self.cost() == 0 && other.len() >= SHARE_FROM {
            return mem::swap(self, other);
        }
        let end = self.consumed + self.len() as u64;
        let rebase =
            |(at, completer): (u64, _)| (end + at.saturating_sub(other.consumed), completer);
        self.marks.extend(other.marks.drain(..).map(rebase));
        while other.len() > 0 {
            let copied = other.copied_front();
            self.copied.extend_from_slice(copied);
            other.consume(copied.len());
            if let Some((_, bytes)) = other.shared.pop_front() {
                other.shared_len -= bytes.len();
                self.push_reference(bytes);
            }
        }
    }

    /// The bytes in order, as non-empty slices.
    pub(crate) fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let mut from = self.start;
        let shared =
            self.shared.iter().map(|(at, bytes)| ((at - self.trimmed) as usize, &bytes[..]));
        (shared.chain(iter::once((self.copied.len(), &[][..]))))
            .flat_map(move |(to, bytes)| [&self.copied[mem::replace(&mut from, to)..to], bytes])
            .filter(|slice| !slice.is_empty())
    }

    /// The first of [`slices`](Self::slices). It is everything, if nothing shared was queued.
    #[inline]
    pub(crate) fn front(&self) -> &[u8] {
        match (self.copied_front(), self.shared.front()) {
            ([], Some((_, bytes))) => bytes,
            (copied, _) => copied,
        }
    }

    #[inline]
    pub(crate) fn consume(&mut self, mut count: usize) {
        self.consumed += count as u64;
        let is_refilled = self.start > 0 && self.copied.len() > self.last_len;
        loop {
            let copied = self.copied_front().len().min(count);
            (self.start, count) = (self.start + copied, count - copied);
            let Some((_, bytes)) = self.shared.front_mut().filter(|_| count > 0) else { break };
            let shared = bytes.len().min(count);
            bytes.advance(shared);
            (self.shared_len, count) = (self.shared_len - shared, count - shared);
            if self.shared.pop_front_if(|(_, bytes)| bytes.is_empty()).is_some() {
                self.leases.pop_front();
            }
        }
        // Only once most of the buffer is spent, so that the moving is paid for by the consuming.
        // And only if it is being added to meanwhile, since otherwise it cannot grow.
        let left = self.copied.len() - self.start;
        if left == 0 || is_refilled && self.start >= left {
            self.copied.drain(..self.start);
            self.trimmed += mem::take(&mut self.start) as u64;
        }
        self.last_len = self.copied.len();
    }

    /// Has `ledger` count the shared buffers, and returns how much of the queue they are.
    pub(crate) fn lease(&mut self, ledger: &Ledger) -> usize {
        let uncounted = self.shared.range(self.leases.len()..);
        self.leases.extend(uncounted.map(|(_, bytes)| ledger.lease(bytes)));
        self.shared_len
    }

    pub(crate) fn end_leases(&mut self) {
        self.leases.clear();
    }

    /// Drops the bytes and fails the promises.
    pub(crate) fn fail(self, error: &ChannelError) {
        for (_, completer) in self.marks {
            completer.fail(error.clone());
        }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.copied.capacity()
            + (self.shared.capacity() + self.marks.capacity()) * size_of::<Bytes>()
    }

    #[inline]
    fn copied_front(&self) -> &[u8] {
        let end =
            self.shared.front().map_or(self.copied.len(), |(at, _)| (at - self.trimmed) as usize);
        &self.copied[self.start..end]
    }
}

/// A place for a queue, which is empty while there is nothing to hold.
pub(crate) type Slot = Option<Box<ByteQueue>>;

#[inline]
pub(crate) fn cost(slot: &Slot) -> usize {
    slot.as_ref().map_or(0, |queue| queue.cost())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_that_never_empties_does_not_grow_and_one_that_only_drains_is_not_moved() {
        let mut queue = ByteQueue::default();
        queue.back().resize(1000, 0);
        for _ in 0..10_000 {
            queue.consume(100);
            queue.back().extend([0; 100]);
        }
        assert!(queue.len() == 1000 && queue.capacity() <= 4000);

        queue.consume(1);
        let end = queue.front().as_ptr_range().end;
        (0..9).for_each(|_| queue.consume(100));
        assert_eq!((queue.len(), queue.front().as_ptr_range().end), (99, end));
    }
}
