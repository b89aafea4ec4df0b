//! The wake-up protocol: no task waits behind a sleeping loop, and a sleep costs one signal.
//!
//! - W1. A submitter enqueues, raises the queue's [`Posted`] flag, fences, then reads `wake_at`.
//! - W2. The loop stores `wake_at`, fences, then reads the flags, and only then blocks. Both fences
//!   are `SeqCst`, so at least one side sees the other's write. Without them a task can wait for
//!   ever.
//! - W3. Only the submitter who swaps `AWAKE` in signals. Without that, a burst of tasks would
//!   cost a system call each.
//! - W4. The loop lowers a flag before it looks at the queue, and both sides swap, so it sees
//!   every task whose flag it lowered. Without that a task can sit in an unflagged queue.

use std::task::Waker;

use crossbeam_utils::CachePadded;
use scheduled::Time;

use crate::sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};

const AWAKE: u64 = 0;

/// Netty: `NioEventLoop#nextWakeupNanos`.
pub(crate) struct Wakeup {
    /// When the loop will wake by itself, or `AWAKE`.
    wake_at: CachePadded<AtomicU64>,
    waker: Waker,
}

impl Wakeup {
    pub(crate) fn new(waker: Waker) -> Self {
        Self { wake_at: CachePadded::new(AtomicU64::new(AWAKE)), waker }
    }

    /// Says that the loop means to sleep until `deadline`. It must look for work once more.
    pub(crate) fn announce_sleep(&self, deadline: Time) {
        self.wake_at.store(deadline.as_nanos().max(AWAKE + 1), Ordering::Relaxed);
        fence(Ordering::SeqCst); // W2
    }

    pub(crate) fn announce_awake(&self) {
        self.wake_at.store(AWAKE, Ordering::Relaxed);
    }

    /// Wakes a sleeping loop if `needed` says so, given the nanosecond at which it would wake.
    /// Calls `log` first.
    #[inline]
    pub(crate) fn wake_if(&self, needed: impl FnOnce(u64) -> bool, log: impl FnOnce()) {
        fence(Ordering::SeqCst); // W1
        let wake_at = self.wake_at.load(Ordering::Relaxed);
        // W3
        if wake_at != AWAKE
            && needed(wake_at)
            && self.wake_at.swap(AWAKE, Ordering::Relaxed) != AWAKE
        {
            log();
            self.waker.wake_by_ref();
        }
    }
}

/// "Another thread has put something in this queue." Far cheaper to check than the queue.
pub(crate) struct Posted(CachePadded<AtomicBool>);

impl Posted {
    pub(crate) fn new() -> Self {
        Self(CachePadded::new(AtomicBool::new(false)))
    }

    #[inline]
    pub(crate) fn raise(&self) {
        self.0.swap(true, Ordering::Release); // W4
    }

    #[inline]
    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn lower(&self) {
        self.0.swap(false, Ordering::Acquire); // W4
    }
}
