//! How a group picks its next executor.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Picks a member of a group. Any `Fn(usize) -> usize` is one.
///
/// # Netty
///
/// `EventExecutorChooserFactory.EventExecutorChooser`.
#[doc(alias = "EventExecutorChooser", alias = "EventExecutorChooserFactory")]
pub trait Chooser: Send + Sync + 'static {
    /// The index of the next of `members` executors. The group wraps a larger answer around.
    fn choose(&self, members: usize) -> usize;
}

impl<F: Fn(usize) -> usize + Send + Sync + 'static> Chooser for F {
    fn choose(&self, members: usize) -> usize {
        self(members)
    }
}

/// Takes the members in turn, starting with the first.
#[doc(alias = "DefaultEventExecutorChooserFactory")]
#[derive(Debug, Default)]
pub struct RoundRobin {
    turns: AtomicUsize,
}

impl Chooser for RoundRobin {
    fn choose(&self, members: usize) -> usize {
        self.turns.fetch_add(1, Ordering::Relaxed) % members
    }
}
