//! Whether an iteration's select may block.

use std::time::{Duration, Instant};

/// Decides, before each select, how to wait. Any `FnMut(Activity) -> Select` is one.
pub trait SelectStrategy: Send + 'static {
    /// What this iteration does.
    #[doc(alias = "calculateStrategy")]
    fn calculate_strategy(&mut self, activity: Activity) -> Select;
}

impl<F: FnMut(Activity) -> Select + Send + 'static> SelectStrategy for F {
    fn calculate_strategy(&mut self, activity: Activity) -> Select {
        self(activity)
    }
}

/// What a [`SelectStrategy`] is told.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Activity {
    /// A task is waiting.
    pub has_tasks: bool,
    /// The last iteration ran a task or had a ready channel.
    pub was_busy: bool,
}

/// What a [`SelectStrategy`] answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Select {
    /// Sleep until there is work. If there is some already, this only polls.
    #[doc(alias = "SELECT")]
    Block,
    /// Look at the sockets without sleeping.
    #[doc(alias = "BUSY_WAIT", alias = "selectNow")]
    Poll,
    /// Do nothing, and ask again.
    #[doc(alias = "CONTINUE")]
    Continue,
}

/// Sleeps whenever there is nothing to do.
#[doc(alias = "DefaultSelectStrategyFactory")]
#[derive(Clone, Copy, Debug, Default)]
pub struct DefaultSelectStrategy;

impl SelectStrategy for DefaultSelectStrategy {
    fn calculate_strategy(&mut self, _: Activity) -> Select {
        Select::Block
    }
}

/// Never sleeps. That saves the cost of a wake-up, and takes a whole core for each loop.
///
/// # Netty
///
/// On NIO, `BUSY_WAIT` blocks like `SELECT`.
#[derive(Clone, Copy, Debug, Default)]
pub struct BusyWait;

impl SelectStrategy for BusyWait {
    fn calculate_strategy(&mut self, _: Activity) -> Select {
        Select::Poll
    }
}

/// Keeps polling for a while after the last work, in case more follows, and then sleeps.
#[derive(Clone, Copy, Debug)]
pub struct SpinThenBlock {
    spin: Duration,
    idle_since: Option<Instant>,
}

impl SpinThenBlock {
    /// Polls until the loop has been idle for `spin`.
    pub fn new(spin: Duration) -> Self {
        Self { spin, idle_since: None }
    }
}

impl SelectStrategy for SpinThenBlock {
    fn calculate_strategy(&mut self, activity: Activity) -> Select {
        if activity.was_busy || activity.has_tasks {
            self.idle_since = None;
        } else if self.idle_since.get_or_insert_with(Instant::now).elapsed() >= self.spin {
            return Select::Block;
        }
        Select::Poll
    }
}
