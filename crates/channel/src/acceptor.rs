//! A listening channel: it accepts connections and registers them with the workers.

use std::cell::RefCell;
use std::fmt;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use event_loop::{EventLoopGroup, LocalLoop, Register, RegisterError, Registrable};
use executor_core::{NewPromise, Promise, executor_name};
use scheduled::TimerId;
use single_thread::{DrainHold, Owner, ShutdownPhase};

use crate::admission::{Admission, Seat};
use crate::bootstrap::Recipe;
use crate::connection::{self, OwnedSocket, State};
use crate::error::ChannelCompleter;
use crate::transport::{Endpoint, Listener, Readiness, Residence, StopSignal};
use crate::{Address, ChannelError, ChannelPromise};

/// Netty: `maxMessagesPerRead` of a server channel.
const ACCEPTS_PER_TURN: usize = 16;
/// After a failure such as "too many open files" no new event will come, so a timer retries.
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// A handle to a listening channel. Clones are handles to the same one.
///
/// It keeps the loops running. Dropping it does not stop the listening while they run.
#[doc(alias = "ServerSocketChannel", alias = "NioServerSocketChannel")]
#[doc(alias = "ServerChannel")]
#[derive(Clone)]
pub struct Server {
    address: Address,
    stop: StopSignal,
    closed: ChannelPromise,
    admission: Arc<Admission>,
    /// The boss and the workers.
    #[cfg(feature = "signals")]
    pub(crate) groups: [Arc<dyn EventLoopGroup>; 2],
    pub(crate) drain_timeout: Duration,
    _owners: [Option<Owner>; 2],
}

impl Server {
    pub(crate) fn start(
        listener: Box<dyn Listener>,
        address: Address,
        groups: [Arc<dyn EventLoopGroup>; 2],
        recipe: Arc<Recipe>,
        owners: [Option<Owner>; 2],
    ) -> Result<Self, ChannelError> {
        let (boss, workers) = (&*groups[0], groups[1].clone());
        let admission = Admission::new(recipe.config.max_connections);
        let boss_loop = boss.next_loop().ok();
        let (completer, closed) = boss_loop.map_or_else(Promise::pending, |it| it.new_promise());
        let stop = StopSignal::default();
        let door = Door {
            listener,
            address: address.clone(),
            workers,
            admission: admission.clone(),
            recipe: recipe.clone(),
            stop: stop.clone(),
            completer,
        };
        let registered = boss_loop.map_or(boss, |it| it).register(door);
        if let Some(Err(error)) = registered.result() {
            return Err(error.into());
        }
        Ok(Self {
            address,
            stop,
            closed: closed.uncancellable(),
            admission,
            #[cfg(feature = "signals")]
            groups,
            drain_timeout: recipe.config.drain_timeout,
            _owners: owners,
        })
    }

    /// Where it listens, with the port that the system chose for port 0.
    #[doc(alias = "localAddress")]
    pub fn local_addr(&self) -> &Address {
        &self.address
    }

    /// Stops listening, and leaves the accepted channels open. Returns [`closed`](Self::closed).
    pub fn close(&self) -> ChannelPromise {
        self.stop.raise();
        self.closed()
    }

    /// Stops listening, tells the accepted channels as a shutdown would, and promises that all of
    /// them have ended. The loops and their other channels go on.
    ///
    /// A channel that has not finished by the
    /// [`drain_timeout`](crate::ServerBootstrap::drain_timeout) is reset. The promise then fails with
    /// [`Failure::Unfinished`](executor_core::Failure::Unfinished), which has the count.
    pub fn drain(&self) -> ChannelPromise {
        let (admission, timeout) = (self.admission.clone(), self.drain_timeout);
        self.close().and_then(move |()| admission.drain(timeout)).uncancellable()
    }

    /// Completes when it has stopped listening: after [`close`](Self::close), or at shutdown.
    #[doc(alias = "closeFuture")]
    pub fn closed(&self) -> ChannelPromise {
        self.closed.clone()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.address).finish()
    }
}

/// What a listening channel consists of.
struct Door {
    listener: Box<dyn Listener>,
    address: Address,
    workers: Arc<dyn EventLoopGroup>,
    recipe: Arc<Recipe>,
    admission: Arc<Admission>,
    stop: StopSignal,
    completer: ChannelCompleter,
}

impl Door {
    fn shut(self, outcome: Result<(), ChannelError>) {
        drop(self.listener);
        tracing::debug!(executor = executor_name(), address = %self.address, ?outcome, "stopped listening");
        let _ = self.completer.complete(outcome);
    }
}

impl Registrable for Door {
    fn attach(self: Box<Self>, event_loop: &LocalLoop) -> Result<(), RegisterError> {
        tracing::debug!(executor = executor_name(), address = %self.address, "listening");
        let acceptor = Residence::admit(event_loop, |home| {
            self.stop.set_waker(home.waker());
            let hold = RefCell::new(Some(event_loop.local().hold_drain()));
            Acceptor { home, door: RefCell::new(Some(self)), pause: RefCell::default(), hold }
        });
        acceptor.attach_listener()
    }

    /// `bind` reports a refusal. A later one is a shutdown that overtook the registration.
    fn refused(self: Box<Self>, _: &RegisterError) {
        self.shut(Ok(()));
    }
}

/// Netty: `NioMessageUnsafe` and `ServerBootstrapAcceptor`.
struct Acceptor {
    home: Residence,
    door: RefCell<Option<Box<Door>>>,
    pause: RefCell<Pause>,
    /// Shared with each connection on its way to a worker, so that a shutdown waits for that too.
    hold: RefCell<Option<DrainHold>>,
}

#[derive(Default)]
struct Pause {
    is_deferred: bool,
    retry: Option<TimerId>,
    /// A run of failures is logged once, and ends when the backlog is empty.
    is_failing: bool,
}

impl Acceptor {
    fn accept_round(self: &Rc<Self>) {
        for _ in 0..ACCEPTS_PER_TURN {
            match self.accept_one() {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => match error.kind() {
                    ErrorKind::WouldBlock => return self.drained(),
                    // That connection has gone, and the next may be fine.
                    ErrorKind::ConnectionAborted
                    | ErrorKind::ConnectionReset
                    | ErrorKind::Interrupted => {}
                    _ => return self.retry_later(&error),
                },
            }
        }
        self.pause.borrow_mut().is_deferred = true;
        let this = self.clone();
        self.home.event_loop().local().defer(move || {
            this.pause.borrow_mut().is_deferred = false;
            this.ready(Readiness::ANYTHING);
        });
    }

    /// Returns false at the limit on connections. The next one to end brings another call.
    fn accept_one(&self) -> io::Result<bool> {
        let mut door = self.door.borrow_mut();
        let door = door.as_mut().ok_or(ErrorKind::WouldBlock)?;
        let Some(seat) = door.admission.take_seat(|| self.home.waker()) else { return Ok(false) };
        let (socket, peer) = door.listener.accept(door.recipe.config.wrap_stream)?;
        door.workers.register(Arrival {
            socket: OwnedSocket::new(socket),
            peer,
            seat,
            recipe: door.recipe.clone(),
            _hold: self.hold.borrow().clone(),
        });
        Ok(true)
    }

    fn drained(&self) {
        self.pause.borrow_mut().is_failing = false;
        if let Some(door) = &mut *self.door.borrow_mut() {
            door.listener.drained(self.home.event_loop());
        }
    }

    fn retry_later(self: &Rc<Self>, error: &io::Error) {
        let mut pause = self.pause.borrow_mut();
        if !std::mem::replace(&mut pause.is_failing, true) {
            tracing::warn!(executor = executor_name(), %error, "cannot accept; will keep trying");
        }
        let this = self.clone();
        pause.retry = Some(self.home.event_loop().local().schedule(RETRY_AFTER, move || {
            this.pause.borrow_mut().retry = None;
            this.ready(Readiness::ANYTHING);
        }));
    }

    fn attach_listener(self: &Rc<Self>) -> Result<(), RegisterError> {
        let event_loop = self.home.event_loop();
        let attached = self.door.borrow_mut().as_mut().map(|door| {
            door.listener.detach(event_loop);
            door.listener.attach(event_loop, self.clone())
        });
        attached.unwrap_or(Ok(())).inspect_err(|error| self.close(Err(error.clone().into())))
    }

    fn close(&self, outcome: Result<(), ChannelError>) {
        let Some(mut door) = self.door.take() else { return };
        if let Some(retry) = self.pause.take().retry {
            self.home.event_loop().local().cancel(retry);
        }
        door.listener.detach(self.home.event_loop());
        self.home.leave();
        self.hold.take();
        door.shut(outcome);
    }
}

impl Endpoint for Acceptor {
    fn ready(self: Rc<Self>, _: Readiness) {
        if self.door.borrow().as_ref().is_some_and(|door| door.stop.is_raised()) {
            self.close(Ok(()));
        } else if matches!(*self.pause.borrow(), Pause { is_deferred: false, retry: None, .. }) {
            self.accept_round();
        }
    }

    fn reattach(self: Rc<Self>) {
        // A failure has closed the server, and its promise says why.
        let _ = self.attach_listener();
    }

    fn waker(&self) -> Waker {
        self.home.waker()
    }

    fn shut_down(self: Rc<Self>, _: ShutdownPhase) {
        self.close(Ok(()));
    }
}

/// An accepted connection on its way to a worker.
struct Arrival {
    socket: OwnedSocket,
    peer: Option<SocketAddr>,
    seat: Seat,
    recipe: Arc<Recipe>,
    _hold: Option<DrainHold>,
}

impl Registrable for Arrival {
    fn attach(self: Box<Self>, event_loop: &LocalLoop) -> Result<(), RegisterError> {
        let Self { socket, peer, seat, recipe, _hold } = *self;
        let stages = recipe
            .stages()
            .inspect_err(|error| tracing::warn!(executor = executor_name(), %error, ?peer, "cannot build a byte stage"));
        let stages = stages.map_err(|error| RegisterError::Other(Arc::new(error)))?;
        let mut state = State::connected(recipe.config.clone(), stages, socket, peer);
        state.seat = Some(seat);
        connection::settle_in(state, (recipe.handler)(), event_loop).map(drop)
    }

    fn refused(self: Box<Self>, error: &RegisterError) {
        tracing::warn!(executor = executor_name(), %error, peer = ?self.peer, "reset a connection that no loop would take");
    }
}
