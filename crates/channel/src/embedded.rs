//! A channel for tests: no socket, no thread, and time that moves by hand.

use std::fmt;
use std::io::{ErrorKind, IoSlice};
use std::rc::Rc;
use std::time::Duration;

use event_loop::{DefaultEventLoop, LocalLoop};
use scheduled::ManualClock;
use single_thread::{Runner, SingleThreadEventExecutor};

use crate::config::Config;
use crate::connection::{self, Connection, OwnedSocket, State};
use crate::handler::Handler;
use crate::internal::Observer;
use crate::transport::{Pipe, Socket, Transport};
use crate::{
    AbstractBootstrap, Address, Channel, ChannelError, ChannelHandler, CloseReason, Context,
};

/// An accepted channel whose peer, loop and clock are the test's.
///
/// It runs the same code as a channel on a socket. Each method runs the loop until it is idle.
///
/// ```
/// use std::time::Duration;
/// use channel::prelude::*;
///
/// struct Impatient;
///
/// impl ChannelHandler for Impatient {
///     fn on_active(&mut self, cx: &mut Context<'_>) {
///         cx.schedule(Duration::from_secs(60));
///     }
///     fn on_read(&mut self, _: &mut Context<'_>, _: &[u8]) {}
///     fn on_timer(&mut self, cx: &mut Context<'_>, _: ChannelTimer) {
///         cx.write("too slow");
///     }
/// }
///
/// let mut channel = EmbeddedChannel::new(Impatient);
/// channel.advance(Duration::from_secs(60));
/// assert_eq!(channel.read_outbound(), b"too slow");
/// ```
pub struct EmbeddedChannel {
    connection: Rc<Connection>,
    handle: Observer,
    peer: Pipe,
    /// The first end that the peer has read: a clean one, or an error.
    peer_saw: Option<Result<(), ErrorKind>>,
    clock: ManualClock,
    runner: Runner,
    _event_loop: DefaultEventLoop,
}

/// Builds an [`EmbeddedChannel`] with the settings of a real bootstrap.
pub type EmbeddedBootstrap = AbstractBootstrap<EmbeddedRole>;

/// Marks an [`EmbeddedBootstrap`].
#[derive(Clone, Debug)]
pub struct EmbeddedRole(());

impl EmbeddedBootstrap {
    /// The channel, with the closures or handler factory that were set.
    ///
    /// # Errors
    ///
    /// If a setting is invalid, or a stage cannot be built.
    pub fn build(&self) -> Result<EmbeddedChannel, ChannelError> {
        EmbeddedChannel::start(self, None)
    }

    /// The channel, with `handler`, which may share `Rc`s with the test.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn build_with(
        &self,
        handler: impl ChannelHandler,
    ) -> Result<EmbeddedChannel, ChannelError> {
        EmbeddedChannel::start(self, Some(Handler::Pinned(Box::new(handler))))
    }
}

impl EmbeddedChannel {
    /// An active channel with the default settings.
    pub fn new(handler: impl ChannelHandler) -> Self {
        Self::builder().build_with(handler).expect("the default settings are valid")
    }

    /// For closures, stages and other settings.
    pub fn builder() -> EmbeddedBootstrap {
        AbstractBootstrap::with_role(EmbeddedRole(()), Config::new(DefaultEventLoop::stream, true))
    }

    /// The peer sends `bytes`. They wait, as in a socket, if the channel is paused.
    #[doc(alias = "writeInbound")]
    pub fn write_inbound(&mut self, bytes: impl AsRef<[u8]>) {
        // Bytes for a channel that has ended go nowhere, as on a network.
        let _ = self.peer.write(&[IoSlice::new(bytes.as_ref())]);
        self.run_pending_tasks();
    }

    /// The peer reads what has been sent to it: everything, unless its window is limited.
    #[doc(alias = "readOutbound")]
    pub fn read_outbound(&mut self) -> Vec<u8> {
        self.run_pending_tasks();
        let (mut bytes, mut buffer) = (Vec::new(), [0; 4096]);
        loop {
            match self.peer.read(&mut buffer) {
                Ok(count @ 1..) => bytes.extend_from_slice(&buffer[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                end => {
                    self.peer_saw.get_or_insert(end.map(drop).map_err(|error| error.kind()));
                    break;
                }
            }
        }
        self.run_pending_tasks();
        bytes
    }

    /// Whether [`read_outbound`](Self::read_outbound) has come to a clean end of the channel's output.
    pub fn output_ended(&self) -> bool {
        self.peer_saw == Some(Ok(()))
    }

    /// Whether it has come to a reset instead.
    pub fn output_was_reset(&self) -> bool {
        self.peer_saw == Some(Err(ErrorKind::ConnectionReset))
    }

    /// Lets only `bytes` wait for the peer to read them; the rest stay queued. Zero is a peer that
    /// has stopped reading. At first there is no limit.
    pub fn set_peer_window(&mut self, bytes: usize) {
        self.peer.set_capacity(bytes);
        self.run_pending_tasks();
    }

    /// The peer ends its output.
    pub fn close_input(&mut self) {
        let _ = self.peer.shutdown_output();
        self.run_pending_tasks();
    }

    /// The peer resets the connection.
    pub fn reset(&mut self) {
        self.peer.fail(ErrorKind::ConnectionReset.into());
        self.run_pending_tasks();
    }

    /// Moves the clock on, stopping at each timer on the way.
    #[doc(alias = "advanceTimeBy", alias = "runScheduledPendingTasks")]
    pub fn advance(&mut self, by: Duration) {
        let end = self.clock.now() + by;
        while self.runner.run_until_idle() && self.clock.now() < end {
            let left = end - self.clock.now();
            self.clock.advance(self.runner.time_to_next_work().map_or(left, |next| next.min(left)));
        }
    }

    /// Runs what handles, and other threads, have asked of the channel.
    #[doc(alias = "runPendingTasks")]
    pub fn run_pending_tasks(&mut self) {
        self.runner.run_until_idle();
    }

    /// Calls `task` as the handler would be called. Returns `None` if the channel has ended, or if
    /// `task` panics, which ends it.
    pub fn with_context<R>(&mut self, task: impl FnOnce(&mut Context<'_>) -> R) -> Option<R> {
        let mut outcome = None;
        self.runner.enter(|_| {
            self.connection.turn(|turn| turn.call_regardless(|_, cx| outcome = Some(task(cx))));
        });
        self.run_pending_tasks();
        outcome
    }

    /// A handle, as another thread would have.
    pub fn channel(&self) -> &Channel {
        self.handle.channel()
    }

    /// Why the channel ended, if it has. A close waits up to 2 s for
    /// [`close_input`](Self::close_input).
    pub fn close_reason(&self) -> Option<CloseReason> {
        self.channel().mailbox.close_reason()
    }

    fn start(
        bootstrap: &EmbeddedBootstrap,
        handler: Option<Handler>,
    ) -> Result<Self, ChannelError> {
        let (recipe, clock) = (bootstrap.recipe()?, ManualClock::new());
        let event_loop = DefaultEventLoop::builder().name("embedded").clock(clock.clone()).build();
        let event_loop = event_loop.expect("these settings are valid");
        let mut runner = event_loop.runner().expect("the loop is new");

        let (socket, peer) = Pipe::pair(Address::Local("embedded".into()), usize::MAX);
        let mut state = State::connected(
            recipe.config.clone(),
            recipe.stages()?,
            OwnedSocket::new(Box::new(socket)),
            None,
        );
        let handle = Observer::new(&Channel::new(state.make_mailbox(), None));
        let connection = runner.enter(|_| {
            let here = LocalLoop::current().expect("the loop has been entered");
            connection::settle_in(state, handler.unwrap_or_else(|| (recipe.handler)()), &here)
        })?;
        runner.run_until_idle();
        Ok(Self {
            connection,
            handle,
            peer,
            peer_saw: None,
            clock,
            runner,
            _event_loop: event_loop,
        })
    }
}

impl fmt::Debug for EmbeddedChannel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EmbeddedChannel").field(&self.channel().id()).finish()
    }
}
