//! Any mio source on the loop, with a callback for its readiness.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::rc::Rc;
use std::task::Waker;

use channel::transport::{Endpoint, Readiness, Residence, StopSignal};
use event_loop::{LocalLoop, RegisterError, Registrable};
use executor_core::{Failure, executor_name, guard};
use mio::event::Source;
use mio::{Interest, Token};
use single_thread::ShutdownPhase;

use crate::reactor::Reactor;

/// A source that is not a channel, such as a pipe or a signal descriptor, and what to do when it
/// is ready. [`register`](event_loop::Register::register) it with a loop or a group.
///
/// Once the source is ready, the callback runs in every iteration until it returns a `WouldBlock`
/// error. So it should do one piece of I/O, with `?`, and need not loop. `Break` or any other error
/// unregisters the source, as do [`NioTaskKey::cancel`] and a shutdown.
///
/// When the loop rebuilds its selector, it registers the source with the new one. mio does not
/// promise that every source can move so, and one that refuses is unregistered with the error.
/// A `Descriptor` is bound to no selector.
///
/// ```
/// # #[cfg(unix)] {
/// use std::io::{Read, Write};
/// use std::ops::ControlFlow;
/// use nio_loop::{NioTask, mio, prelude::*};
///
/// let event_loop = NioEventLoop::new()?;
/// let (mut sender, receiver) = mio::unix::pipe::new()?;
/// let (heard, first_byte) = Promise::<u8>::pending();
/// let task = NioTask::new(receiver, mio::Interest::READABLE, move |pipe, _| {
///     let mut byte = [0];
///     pipe.read_exact(&mut byte)?;
///     heard.succeed(byte[0]);
///     Ok(ControlFlow::Break(()))
/// });
/// event_loop.register(task).wait()?;
/// sender.write_all(b"!")?;
/// assert_eq!(first_byte.wait()?, b'!');
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct NioTask<S> {
    source: S,
    interest: Interest,
    name: &'static str,
    on_ready: Box<dyn FnOnce() -> Box<OnReady<S>> + Send>,
    on_unregistered: Box<OnUnregistered<S>>,
    pub(crate) stop: StopSignal,
}

type OnReady<S> = dyn FnMut(&mut S, Readiness) -> io::Result<ControlFlow<()>>;
type OnUnregistered<S> = dyn FnOnce(S, Option<io::Error>) + Send;

impl<S: Source + Send + 'static> NioTask<S> {
    /// Watches `source`, which must be non-blocking, for `interest`.
    #[doc(alias = "channelReady")]
    pub fn new(
        source: S,
        interest: Interest,
        on_ready: impl FnMut(&mut S, Readiness) -> io::Result<ControlFlow<()>> + Send + 'static,
    ) -> Self {
        Self::with_factory(source, interest, || on_ready)
    }

    /// Like [`new`](Self::new), with a callback that is built on the loop and need not be `Send`.
    pub fn with_factory<F>(
        source: S,
        interest: Interest,
        factory: impl FnOnce() -> F + Send + 'static,
    ) -> Self
    where
        F: FnMut(&mut S, Readiness) -> io::Result<ControlFlow<()>> + 'static,
    {
        let log = |_, error: Option<io::Error>| {
            error.into_iter().for_each(
                |error| tracing::warn!(executor = executor_name(), %error, "a NioTask failed"),
            )
        };
        let on_ready = Box::new(|| Box::new(factory()) as Box<OnReady<S>>);
        Self {
            source,
            interest,
            name: std::any::type_name::<F>(),
            on_ready,
            on_unregistered: Box::new(log),
            stop: StopSignal::default(),
        }
    }

    /// Hands the source back, still open, when it leaves the loop or cannot join it, with the error
    /// if there was one. By default the error is logged and the source dropped.
    #[doc(alias = "channelUnregistered")]
    #[must_use]
    pub fn on_unregistered(
        self,
        callback: impl FnOnce(S, Option<io::Error>) + Send + 'static,
    ) -> Self {
        Self { on_unregistered: Box::new(callback), ..self }
    }

    /// The means to unregister it later, from any thread.
    pub fn key(&self) -> NioTaskKey {
        NioTaskKey(self.stop.clone())
    }
}

impl<S: Source + Send + 'static> Registrable for NioTask<S> {
    fn attach(self: Box<Self>, event_loop: &LocalLoop) -> Result<(), RegisterError> {
        let Self { source, interest, name, on_ready, on_unregistered, stop } = *self;
        let build =
            |reactor| Ok((reactor, guard("a NioTask's factory", on_ready).map_err(Failure::from)?));
        let (reactor, on_ready) = match Reactor::of(event_loop).and_then(build) {
            Ok(built) => built,
            Err(error) => {
                on_unregistered(source, Some(io::Error::other(error.clone())));
                return Err(error);
            }
        };
        let live = RefCell::new(Some(Live { source, on_ready, on_unregistered, token: None }));
        let watcher = Residence::admit(event_loop, |home| {
            stop.set_waker(home.waker());
            Watcher { home, reactor, interest, name, stop, live, deferred: Cell::new(None) }
        });
        watcher.register()
    }

    fn refused(self: Box<Self>, error: &RegisterError) {
        (self.on_unregistered)(self.source, Some(io::Error::other(error.clone())));
    }
}

impl<S> fmt::Debug for NioTask<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NioTask").field("interest", &self.interest).finish_non_exhaustive()
    }
}

/// Unregisters a [`NioTask`]. Dropping it does nothing.
#[doc(alias = "SelectionKey")]
#[derive(Clone, Debug)]
pub struct NioTaskKey(StopSignal);

impl NioTaskKey {
    /// Unregisters the task at the end of the loop's iteration.
    pub fn cancel(&self) {
        self.0.raise();
    }
}

/// Makes a mio source of anything that has a descriptor, for a [`NioTask`].
#[cfg(unix)]
#[derive(Debug)]
pub struct Descriptor<T>(pub T);

#[cfg(unix)]
impl<T: std::os::fd::AsRawFd> Source for Descriptor<T> {
    fn register(
        &mut self,
        registry: &mio::Registry,
        token: Token,
        interest: Interest,
    ) -> io::Result<()> {
        mio::unix::SourceFd(&self.0.as_raw_fd()).register(registry, token, interest)
    }

    fn reregister(
        &mut self,
        registry: &mio::Registry,
        token: Token,
        interest: Interest,
    ) -> io::Result<()> {
        mio::unix::SourceFd(&self.0.as_raw_fd()).reregister(registry, token, interest)
    }

    fn deregister(&mut self, registry: &mio::Registry) -> io::Result<()> {
        mio::unix::SourceFd(&self.0.as_raw_fd()).deregister(registry)
    }
}

struct Watcher<S> {
    home: Residence,
    reactor: Rc<Reactor>,
    interest: Interest,
    name: &'static str,
    stop: StopSignal,
    live: RefCell<Option<Live<S>>>,
    /// The readiness that the next iteration's call will have.
    deferred: Cell<Option<Readiness>>,
}

struct Live<S> {
    source: S,
    on_ready: Box<OnReady<S>>,
    on_unregistered: Box<OnUnregistered<S>>,
    token: Option<Token>,
}

impl<S: Source + 'static> Watcher<S> {
    fn register(self: &Rc<Self>) -> Result<(), RegisterError> {
        let registered = self.live.borrow_mut().as_mut().map_or(Ok(()), |live| {
            self.deregister(live);
            live.token =
                Some(self.reactor.register(&mut live.source, self.interest, self.clone())?);
            Ok(())
        });
        registered
            .inspect_err(|error: &RegisterError| self.end(Some(io::Error::other(error.clone()))))
    }

    fn deregister(&self, live: &mut Live<S>) {
        if let Some(token) = live.token.take() {
            self.reactor.deregister(&mut live.source, token);
        }
    }

    fn call(self: &Rc<Self>, readiness: Readiness) {
        let mut borrowed = self.live.borrow_mut();
        let Some(live) = &mut *borrowed else { return };
        let outcome = guard(self.name, || (live.on_ready)(&mut live.source, readiness));
        let error = match outcome.unwrap_or_else(|panic| Err(io::Error::other(panic))) {
            Ok(ControlFlow::Continue(())) => return self.call_again(readiness),
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                return self.call_again(readiness);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return live
                    .token
                    .into_iter()
                    .for_each(|it| self.reactor.rearm(&mut live.source, it, self.interest));
            }
            Ok(ControlFlow::Break(())) => None,
            Err(error) => Some(error),
        };
        drop(borrowed);
        self.end(error);
    }

    fn call_again(self: &Rc<Self>, readiness: Readiness) {
        self.deferred.set(Some(readiness));
        let this = self.clone();
        self.home.event_loop().local().defer(move || {
            let readiness = this.deferred.take().unwrap_or_default();
            this.call(readiness);
        });
    }

    fn end(&self, error: Option<io::Error>) {
        let Some(mut live) = self.live.take() else { return };
        self.deregister(&mut live);
        self.home.leave();
        let _ = guard("a NioTask's end", move || {
            drop(live.on_ready);
            (live.on_unregistered)(live.source, error);
        });
    }
}

impl<S: Source + 'static> Endpoint for Watcher<S> {
    fn ready(self: Rc<Self>, readiness: Readiness) {
        if self.stop.is_raised() {
            self.end(None);
        } else if let Some(earlier) = self.deferred.get() {
            self.deferred.set(Some(earlier | readiness));
        } else if readiness != Readiness::default() {
            self.call(readiness);
        }
    }

    fn reattach(self: Rc<Self>) {
        // One that cannot move has been handed back, with the error.
        let _ = self.register();
    }

    fn shut_down(self: Rc<Self>, phase: ShutdownPhase) {
        // Requests in progress may need it.
        if phase > ShutdownPhase::Begun {
            self.end(None);
        }
    }

    fn waker(&self) -> Waker {
        self.home.waker()
    }
}
