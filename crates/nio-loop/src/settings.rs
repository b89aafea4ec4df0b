//! What the selector loop adds to a builder.

use std::fmt;
use std::sync::Arc;

use single_thread::{Build, Builder};

use crate::io_ratio::DEFAULT_IO_RATIO;
use crate::{DefaultSelectStrategy, SelectStrategy, SelectorProvider};

/// The settings of a [`NioEventLoop`](crate::NioEventLoop) or its group, beyond those of
/// [`Builder`].
pub trait NioSettings: Sized {
    /// The percentage of an iteration's time that goes to I/O, from 1 to 100; tasks get the rest.
    /// At 100 tasks are not timed, and up to 4,096 run after each select. By default 50, as in
    /// Netty.
    #[doc(alias = "ioRatio")]
    #[must_use]
    fn io_ratio(self, percent: u8) -> Self;

    /// Opens the selectors. By default [`mio::Poll::new`].
    #[doc(alias = "provider")]
    #[doc(alias = "selectorProvider")]
    #[must_use]
    fn selector_provider(self, provider: impl SelectorProvider) -> Self;

    /// Makes each loop's strategy. By default [`DefaultSelectStrategy`].
    #[doc(alias = "selectStrategy", alias = "selectStrategyFactory")]
    #[doc(alias = "SelectStrategyFactory", alias = "newSelectStrategy")]
    #[must_use]
    fn select_strategy<S: SelectStrategy>(
        self,
        factory: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self;

    /// How many selects in a row may return early, with nothing to show, before the selector is
    /// rebuilt. Under 3 means never. By default 512, as in Netty.
    #[doc(alias = "unexpectedSelectorWakeup", alias = "selectCnt")]
    #[doc(alias = "SELECTOR_AUTO_REBUILD_THRESHOLD")]
    #[must_use]
    fn rebuild_threshold(self, premature_returns: u32) -> Self;
}

impl<T: Build<Extra = NioOptions>> NioSettings for Builder<T> {
    fn io_ratio(self, percent: u8) -> Self {
        self.configure(|_, options| options.io_ratio = percent)
    }

    fn selector_provider(self, provider: impl SelectorProvider) -> Self {
        self.configure(|_, options| options.provider = Arc::new(provider))
    }

    fn select_strategy<S: SelectStrategy>(
        self,
        factory: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        self.configure(|_, options| options.strategy = Box::new(move || Box::new(factory())))
    }

    fn rebuild_threshold(self, premature_returns: u32) -> Self {
        self.configure(|_, options| {
            options.rebuild_threshold = Some(premature_returns).filter(|&it| it >= 3)
        })
    }
}

/// Where a builder keeps its [`NioSettings`].
pub struct NioOptions {
    pub(crate) io_ratio: u8,
    pub(crate) provider: Arc<dyn SelectorProvider>,
    pub(crate) strategy: Box<dyn Fn() -> Box<dyn SelectStrategy> + Send + Sync>,
    pub(crate) rebuild_threshold: Option<u32>,
}

impl Default for NioOptions {
    fn default() -> Self {
        Self {
            io_ratio: DEFAULT_IO_RATIO,
            provider: Arc::new(mio::Poll::new),
            strategy: Box::new(|| Box::new(DefaultSelectStrategy)),
            rebuild_threshold: Some(512),
        }
    }
}

impl fmt::Debug for NioOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NioOptions").field("io_ratio", &self.io_ratio).finish_non_exhaustive()
    }
}
