//! What the loop waits on, and where it gets one.

use std::io;
use std::sync::{Arc, PoisonError, RwLock};
use std::task::{Wake, Waker};
use std::time::Duration;

use mio::{Events, Poll, Registry, Token};

use crate::reactor::WAKER;

/// Waits for sockets. [`mio::Poll`] is one; wrap it to watch it, or to make it misbehave in a test.
#[doc(alias = "SelectorTuple", alias = "unwrappedSelector")]
pub trait Selector: Send + 'static {
    /// Where sources are registered.
    fn registry(&self) -> &Registry;

    /// As [`Poll::poll`].
    ///
    /// # Errors
    ///
    /// Any error but `Interrupted` makes the loop rebuild its selector.
    #[doc(alias = "selectNow")]
    fn select(&mut self, events: &mut Events, timeout: Option<Duration>) -> io::Result<()>;
}

impl Selector for Poll {
    fn registry(&self) -> &Registry {
        self.registry()
    }

    fn select(&mut self, events: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
        self.poll(events, timeout)
    }
}

/// Opens a [`Selector`] for each loop, and again at each rebuild. Any closure that returns an
/// `io::Result` of one is a provider; the default is [`Poll::new`].
pub trait SelectorProvider: Send + Sync + 'static {
    /// A new selector.
    ///
    /// # Errors
    ///
    /// If the system refuses one.
    #[doc(alias = "openSelector")]
    fn open_selector(&self) -> io::Result<Box<dyn Selector>>;
}

impl<S: Selector, F: Fn() -> io::Result<S> + Send + Sync + 'static> SelectorProvider for F {
    fn open_selector(&self) -> io::Result<Box<dyn Selector>> {
        Ok(Box::new(self()?))
    }
}

/// A selector with precise time-outs. Netty: `SelectorTuple`.
pub(crate) struct OpenSelector {
    selector: Box<dyn Selector>,
    #[cfg(all(target_os = "linux", not(mio_unsupported_force_poll_poll)))]
    timer: crate::timer_fd::TimerFd,
}

impl OpenSelector {
    pub(crate) fn open(provider: &dyn SelectorProvider) -> io::Result<(Self, mio::Waker)> {
        let selector = provider.open_selector()?;
        let waker = mio::Waker::new(selector.registry(), Token(WAKER))?;
        let open = Self {
            #[cfg(all(target_os = "linux", not(mio_unsupported_force_poll_poll)))]
            timer: crate::timer_fd::TimerFd::new(selector.registry())?,
            selector,
        };
        Ok((open, waker))
    }

    pub(crate) fn registry(&self) -> &Registry {
        self.selector.registry()
    }

    pub(crate) fn select(
        &mut self,
        events: &mut Events,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        #[cfg(all(target_os = "linux", not(mio_unsupported_force_poll_poll)))]
        let timeout = self.timer.take_over(timeout)?;
        self.selector.select(events, timeout)
    }
}

/// Wakes whichever selector the loop has now. It owns the descriptor that it writes to, so a late
/// call can never reach a reused one.
pub(crate) struct SelectorWaker {
    current: RwLock<Option<mio::Waker>>,
    /// For a loop that is backing off from its selector.
    parker: Waker,
}

impl SelectorWaker {
    pub(crate) fn new(waker: mio::Waker, parker: Waker) -> Arc<Self> {
        Arc::new(Self { current: RwLock::new(Some(waker)), parker })
    }

    pub(crate) fn replace(&self, waker: Option<mio::Waker>) {
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = waker;
    }
}

impl Wake for SelectorWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if let Some(waker) = &*self.current.read().unwrap_or_else(PoisonError::into_inner)
            && let Err(error) = waker.wake()
        {
            tracing::error!(%error, "cannot wake the selector");
        }
        self.parker.wake_by_ref();
    }
}
