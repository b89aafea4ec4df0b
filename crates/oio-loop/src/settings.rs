//! What the thread-per-channel group adds to a builder.

use std::time::Duration;

use single_thread::{Build, Builder};

/// The settings of a [`ThreadPerChannelEventLoopGroup`](crate::ThreadPerChannelEventLoopGroup),
/// beyond those of [`Builder`].
pub trait OioSettings: Sized {
    /// How many channels, listening ones too, the group may have at once. An accepted connection
    /// beyond that is closed. By default there is no limit, as in Netty.
    #[doc(alias = "maxChannels")]
    #[must_use]
    fn max_channels(self, limit: usize) -> Self;

    /// How long a loop with no channel keeps its thread. By default 60 s; in Netty, for ever.
    #[must_use]
    fn idle_timeout(self, timeout: Duration) -> Self;
}

impl<T: Build<Extra = OioOptions>> OioSettings for Builder<T> {
    fn max_channels(self, limit: usize) -> Self {
        self.configure(|_, options| options.max_channels = Some(limit))
    }

    fn idle_timeout(self, timeout: Duration) -> Self {
        self.configure(|_, options| options.idle_timeout = timeout)
    }
}

/// Where a builder keeps its [`OioSettings`].
#[derive(Clone, Copy, Debug)]
pub struct OioOptions {
    pub(crate) max_channels: Option<usize>,
    pub(crate) idle_timeout: Duration,
}

impl Default for OioOptions {
    fn default() -> Self {
        Self { max_channels: None, idle_timeout: Duration::from_secs(60) }
    }
}
