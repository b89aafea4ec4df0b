//! What all the channels of a loop have queued, and since when each has been stuck with it.
//!
//! A channel is entered only if a turn ends with bytes that its socket had no room for.

use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use event_loop::LoopMeters;
use scheduled::Time;

pub(crate) struct Ledger {
    pub(crate) cap: usize,
    meters: LoopMeters,
    /// By the key of the channel.
    backlogs: RefCell<BTreeMap<usize, Backlog>>,
    unshared: Cell<usize>,
    shared: SharedBuffers,
    is_full: Cell<bool>,
    /// A timer is set to look for stalled channels.
    pub(crate) is_sweeping: Cell<bool>,
}

struct Backlog {
    unshared: usize,
    sent: u64,
    moved_at: Time,
    /// How much the peer has had, and when that was first seen.
    delivered: Option<(u64, Time)>,
}

impl Ledger {
    pub(crate) fn new(cap: usize, meters: LoopMeters) -> Self {
        let (backlogs, unshared, shared, is_full, is_sweeping) = Default::default();
        Self { cap, meters, backlogs, unshared, shared, is_full, is_sweeping }
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.is_full.get()
    }

    pub(crate) fn keys(&self) -> Vec<usize> {
        self.backlogs.borrow().keys().copied().collect()
    }

    /// Counts a shared buffer, unless another lease already does.
    pub(crate) fn lease(&self, bytes: &Bytes) -> Lease {
        // Sending moves the start of a buffer, but not its end.
        let (end, mut buffers) = (bytes.as_ptr_range().end.addr(), self.shared.lock());
        let (leases, len) = buffers.by_end.entry(end).or_default();
        let growth = bytes.len().saturating_sub(*len);
        (*leases, *len) = (*leases + 1, *len + growth);
        buffers.total += growth;
        Lease { buffers: self.shared.clone(), end }
    }

    /// Says what a channel holds besides its leases, and how much it has ever sent.
    pub(crate) fn enter(&self, key: usize, unshared: usize, sent: u64, now: Time) {
        let fresh = || Backlog { unshared: 0, sent, moved_at: now, delivered: None };
        let mut backlogs = self.backlogs.borrow_mut();
        let backlog = backlogs.entry(key).or_insert_with(fresh);
        self.rebalance(backlog.unshared, unshared);
        if backlog.sent != sent {
            *backlog = fresh();
        }
        backlog.unshared = unshared;
    }

    pub(crate) fn strike(&self, key: usize) {
        let backlog = self.backlogs.borrow_mut().remove(&key);
        self.rebalance(backlog.map_or(0, |backlog| backlog.unshared), 0);
    }

    /// When a channel's output last moved, if looks that span `patience` have found it still.
    pub(crate) fn stalled_since(
        &self,
        key: usize,
        delivered: u64,
        now: Time,
        patience: Duration,
    ) -> Option<Time> {
        let mut backlogs = self.backlogs.borrow_mut();
        let backlog = backlogs.get_mut(&key)?;
        let (before, seen_at) = backlog.delivered.get_or_insert((delivered, now));
        if delivered > *before {
            (*before, *seen_at, backlog.moved_at) = (delivered, now, now);
        }
        (now - *seen_at >= patience).then_some(backlog.moved_at)
    }

    fn rebalance(&self, before: usize, after: usize) {
        self.unshared.set(self.unshared.get() - before + after);
        let total = self.unshared.get() + self.shared.lock().total;
        self.meters.set_queued(total);
        self.is_full.set(total > self.cap);
    }
}

/// Behind a lock only because leases sit in queues, which must be `Send`.
#[derive(Clone, Default)]
struct SharedBuffers(Arc<Mutex<Buffers>>);

#[derive(Default)]
struct Buffers {
    /// How many leases each buffer has, and its length.
    by_end: HashMap<usize, (usize, usize)>,
    total: usize,
}

impl SharedBuffers {
    fn lock(&self) -> MutexGuard<'_, Buffers> {
        self.0.lock().expect("no user code runs under this lock")
    }
}

/// Keeps a shared buffer counted, until it is dropped.
pub(crate) struct Lease {
    buffers: SharedBuffers,
    end: usize,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let buffers = &mut *self.buffers.lock();
        if let Entry::Occupied(mut buffer) = buffers.by_end.entry(self.end) {
            buffer.get_mut().0 -= 1;
            if buffer.get().0 == 0 {
                buffers.total -= buffer.remove().1;
            }
        }
    }
}
