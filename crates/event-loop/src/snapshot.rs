//! What a loop has done, as any thread can read it.

use std::iter::Sum;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use single_thread::ExecutorSnapshot;

/// A loop's figures, or the sum of a group's. Each is read by itself, so two of them may be a
/// moment apart.
///
/// ```
/// use event_loop::prelude::*;
///
/// let group = DefaultEventLoopGroup::new()?;
/// group.submit(|| ()).wait()?;
/// let snapshot = group.snapshot();
/// assert_eq!((snapshot.executor.tasks_run, snapshot.channels), (1, 0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopSnapshot {
    /// Iterations, tasks, timers, time, rejections and panics.
    pub executor: ExecutorSnapshot,
    /// Registered channels, listening ones too.
    pub channels: usize,
    /// What its channels have taken from their sockets.
    pub bytes_read: u64,
    /// What its channels have given to their sockets.
    pub bytes_written: u64,
    /// What their sockets had no room for. A buffer that several channels share counts once.
    pub bytes_queued: usize,
    /// How many times its selector has been rebuilt, on request or not.
    pub selector_rebuilds: u64,
}

impl Sum for LoopSnapshot {
    fn sum<I: Iterator<Item = Self>>(snapshots: I) -> Self {
        snapshots.fold(Self::default(), |sum, next| Self {
            executor: [sum.executor, next.executor].into_iter().sum(),
            channels: sum.channels + next.channels,
            bytes_read: sum.bytes_read + next.bytes_read,
            bytes_written: sum.bytes_written + next.bytes_written,
            bytes_queued: sum.bytes_queued + next.bytes_queued,
            selector_rebuilds: sum.selector_rebuilds + next.selector_rebuilds,
        })
    }
}

/// Where channels and drivers count what a [`LoopSnapshot`] shows. Clones share the counts.
#[derive(Clone, Debug, Default)]
pub struct LoopMeters(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    channels: AtomicUsize,
    bytes_read: AtomicU64,
    bytes_written: AtomicU64,
    bytes_queued: AtomicUsize,
    selector_rebuilds: AtomicU64,
}

impl LoopMeters {
    /// Adds to [`LoopSnapshot::bytes_read`].
    #[inline]
    pub fn count_read(&self, bytes: usize) {
        self.0.bytes_read.fetch_add(bytes as u64, Relaxed);
    }

    /// Adds to [`LoopSnapshot::bytes_written`].
    #[inline]
    pub fn count_written(&self, bytes: usize) {
        self.0.bytes_written.fetch_add(bytes as u64, Relaxed);
    }

    /// Sets [`LoopSnapshot::bytes_queued`].
    pub fn set_queued(&self, bytes: usize) {
        self.0.bytes_queued.store(bytes, Relaxed);
    }

    /// Adds one to [`LoopSnapshot::selector_rebuilds`].
    pub fn count_rebuild(&self) {
        self.0.selector_rebuilds.fetch_add(1, Relaxed);
    }

    pub(crate) fn channels(&self) -> &AtomicUsize {
        &self.0.channels
    }

    pub(crate) fn read(&self, executor: ExecutorSnapshot) -> LoopSnapshot {
        LoopSnapshot {
            executor,
            channels: self.0.channels.load(Relaxed),
            bytes_read: self.0.bytes_read.load(Relaxed),
            bytes_written: self.0.bytes_written.load(Relaxed),
            bytes_queued: self.0.bytes_queued.load(Relaxed),
            selector_rebuilds: self.0.selector_rebuilds.load(Relaxed),
        }
    }
}
