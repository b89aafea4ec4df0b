//! A channel as its handler sees it.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use event_loop::LocalLoop;
use executor_core::{NewPromise, guard};
use socket2::SockRef;

use crate::connection::{Machine, Route};
use crate::handler::Handler;
use crate::mailbox::Take;
use crate::{
    Address, Bootstrap, BoxError, ByteStage, Channel, ChannelError, ChannelHandler, ChannelId,
    ChannelPromise, ChannelTimer, CloseReason,
};

/// What a handler can do with its channel during a call.
///
/// No method calls a handler. What a method sets off is delivered after the running call returns.
///
/// # Netty
///
/// `ChannelHandlerContext`.
#[doc(alias = "ChannelHandlerContext")]
pub struct Context<'a> {
    pub(crate) machine: Machine<'a>,
}

impl Context<'_> {
    // Writing.

    /// Sends a copy of `bytes`, after everything written before, by any thread.
    ///
    /// There is no flush: all that a round of reads writes goes out together when it ends. A write
    /// is never refused while the output is open, and is ignored once it has been closed.
    #[doc(alias = "voidPromise")]
    #[doc(alias = "writeAndFlush", alias = "flush")]
    #[inline]
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.machine.write_copy(bytes.as_ref());
    }

    /// Like [`write`](Self::write), but a large buffer is queued without being copied.
    pub fn write_shared(&mut self, bytes: Bytes) {
        let route = self.machine.route(Take::All);
        self.machine.put(route, |queue| queue.push_shared(&bytes));
    }

    /// Lets `encode` append straight to the queue, which saves a copy. It must leave what is
    /// already there alone. If it fails or panics, what it appended is taken back.
    ///
    /// # Errors
    ///
    /// Those of `encode`.
    #[inline(always)]
    pub fn write_with<E>(
        &mut self,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let route = self.machine.route(Take::All);
        self.machine.put_encoded(route, encode)
    }

    /// Promises that everything written so far will have been handed to the system.
    pub fn flushed(&mut self) -> ChannelPromise {
        let (completer, promise) = self.event_loop().event_loop().new_promise();
        match self.machine.route(Take::All) {
            Route::Closed => _ = completer.fail(ChannelError::Closed),
            route => self.machine.put(route, |queue| queue.push_mark(completer)),
        }
        promise.uncancellable()
    }

    /// Whether there is room to write. Code that writes of its own accord, not in reply, should
    /// stop when there is none, and go on in
    /// [`on_writability_changed`](ChannelHandler::on_writability_changed).
    #[doc(alias = "isWritable")]
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.machine.accepts_writes() && !self.machine.state.is_backlogged()
    }

    /// How many bytes wait to be sent, counting 96 for each promise. Those behind an offloaded
    /// reply count too.
    #[doc(alias = "totalPendingWriteBytes")]
    pub fn queued(&self) -> usize {
        self.machine.state.queued()
    }

    /// [`AbstractBootstrap::buffer_replies`](crate::AbstractBootstrap::buffer_replies), for this
    /// channel alone.
    pub fn buffer_replies(&mut self, limit: usize) {
        Arc::make_mut(&mut self.machine.state.config).buffer_replies(limit);
    }

    // Reading.

    /// Hands back the last `count` bytes of those that `on_read` is being lent. They are offered
    /// again, with what follows them, when more arrives or when reading resumes.
    ///
    /// # Panics
    ///
    /// If that is more than was lent.
    #[inline]
    pub fn unread(&mut self, count: usize) {
        assert!(
            count <= self.machine.lent,
            "cannot hand back {count} bytes: {} were lent",
            self.machine.lent
        );
        self.machine.unread = count;
    }

    /// Stops the input until [`resume`](Self::resume). The end of input waits too.
    #[doc(alias = "setAutoRead")]
    pub fn pause(&mut self) {
        self.machine.state.pauses.by_user = true;
    }

    /// Undoes [`pause`](Self::pause).
    #[doc(alias = "setAutoRead", alias = "read")]
    pub fn resume(&mut self) {
        self.machine.state.reoffer |= std::mem::take(&mut self.machine.state.pauses.by_user);
    }

    /// A second pause, for a handler that wraps its user's code and has limits of its own, as a
    /// stream does. Neither pause undoes the other. This one ends with the handler, and does not
    /// hold a relay.
    #[inline]
    pub fn hold_input(&mut self, is_held: bool) {
        let is_held = is_held && !self.machine.state.is_relay();
        self.machine.state.reoffer |=
            std::mem::replace(&mut self.machine.state.pauses.by_handler, is_held) && !is_held;
    }

    /// Whether input is being held back: by a pause, by back-pressure or by a close. A handler that
    /// finds many requests in one read should then stop, and hand the rest back.
    #[inline]
    pub fn is_paused(&self) -> bool {
        let is_paused = self.machine.state.is_paused();
        if is_paused {
            self.machine.saw_pause.set(true);
        }
        is_paused
    }

    /// Makes this channel and `other` pause each other: each is read only while the other is
    /// writable. For proxies. It takes the place of each one's own back-pressure, for as long as
    /// the other takes writes.
    pub fn link(&mut self, other: &Channel) {
        let this = self.channel();
        self.machine.state.extras().links.push(other.unowned());
        other.execute(|other| other.machine.state.extras().links.push(this));
    }

    /// Joins this channel and `other`: what either reads is written to the other, with
    /// back-pressure, and so is the end of its input. If either is closed or fails before both
    /// directions have ended, both send what they have and reset. Their handlers see no more input, and both are resumed.
    ///
    /// On Linux, two sockets with no byte stage on one selector loop pass bulk data with `splice`.
    /// That blocks `SIGPIPE` on the loop's thread.
    pub fn relay(&mut self, other: &Channel) {
        self.machine.relay(other);
    }

    /// Connects to `address` and [relays](Self::relay) to it, or resets with the connect's error.
    /// The input is paused meanwhile.
    pub fn relay_to(&mut self, address: impl crate::ToAddress) {
        self.pause();
        let (this, connecting) = (self.channel(), self.bootstrap().start_paused().connect(address));
        connecting.on_complete(move |connected| match connected {
            // Begun from the new side, which so learns if this one has ended meanwhile.
            Ok(upstream) => upstream.execute(move |upstream| upstream.relay(&this)),
            Err(error) => drop(this.reset_with(error)),
        });
    }

    /// How long nothing has been read for, not counting pauses. Measured from the first call of
    /// this or [`write_idle_time`](Self::write_idle_time).
    pub fn read_idle_time(&mut self) -> Duration {
        self.machine.idle_times().0
    }

    /// How long the output has made no progress for. The peer taking part of a long write counts.
    pub fn write_idle_time(&mut self) -> Duration {
        self.machine.idle_times().1
    }

    // Closing.

    /// Closes without losing anything: discards further input, sends what is queued, ends the
    /// output, and waits up to 2 s for the peer to do the same. Gives up, with an error, after 30 s
    /// in which the peer took nothing.
    ///
    /// # Netty
    ///
    /// Netty's `close` is [`abort`](Self::abort).
    pub fn close(&mut self) {
        self.machine.close_on_request();
    }

    /// [Closes](Self::close) the channel, with `error` as the reason. The peer sees a clean end, so
    /// this is for a handler that has told it what was wrong.
    pub fn fail(&mut self, error: impl Into<BoxError>) {
        self.machine.close(CloseReason::Failed(ChannelError::other(error)));
    }

    /// Closes the channel once it is between two requests: it has no unread input, no queued output,
    /// no job and no pause, and its handler [is idle](ChannelHandler::is_idle). A peer that sends
    /// more after that is reset.
    ///
    /// A relay goes on until both directions have ended. Any other channel that we connected serves
    /// no requests, and waits only while a timer or a handle may still be sending one.
    pub fn drain(&mut self) {
        self.machine.drain();
    }

    /// Sends the replies that are complete and then resets the connection, with `error` as the
    /// reason. For output that is not whole, and must not look it.
    pub fn reset_with(&mut self, error: impl Into<BoxError>) {
        self.machine.reset(CloseReason::Failed(ChannelError::other(error)));
    }

    /// Resets the connection at once, discarding what is queued.
    pub fn abort(&mut self) {
        self.machine.abort(CloseReason::Aborted);
    }

    /// [Aborts](Self::abort), with `error` as the reason. For a peer that is taken for dead, which
    /// [`fail`](Self::fail) would wait for.
    pub fn abort_with(&mut self, error: impl Into<BoxError>) {
        self.machine.abort(CloseReason::Failed(ChannelError::other(error)));
    }

    /// Sends what is queued and ends the output, but goes on reading.
    #[doc(alias = "shutdownOutput")]
    pub fn shutdown_output(&mut self) {
        self.machine.finish_output();
    }

    /// Logs `reason` as a warning, if it is an error.
    pub fn log_failure(&self, reason: &CloseReason) {
        self.machine.log_failure(reason);
    }

    // Timers, state and everything else.

    /// Calls [`on_timer`](ChannelHandler::on_timer) after `delay`. The timer follows the channel to
    /// another loop, and ends with it.
    pub fn schedule(&mut self, delay: Duration) -> ChannelTimer {
        self.machine.add_timer(self.machine.home.hub.now() + delay)
    }

    /// Returns false if the timer has fired or was cancelled already.
    pub fn cancel_timer(&mut self, timer: ChannelTimer) -> bool {
        self.machine.remove_timer(timer)
    }

    /// Lends this loop's `T`, which starts as `T::default()` and which all its channels share.
    ///
    /// # Panics
    ///
    /// If the same `T` is already lent, further up the stack.
    #[inline]
    pub fn with_state<T: Default + 'static, R>(
        &mut self,
        use_it: impl FnOnce(&mut Self, &mut T) -> R,
    ) -> R {
        let home = self.machine.home;
        home.hub.event_loop.with_state(|state| use_it(self, state))
    }

    /// Puts `handler` in the running one's place once this call returns, and its offloaded replies
    /// have been written. It gets `on_active`, and then whatever was handed back.
    ///
    /// The old handler is dropped, with its timers.
    pub fn replace_handler(&mut self, handler: impl ChannelHandler) {
        self.machine.set_next_handler(Handler::Pinned(Box::new(handler)));
    }

    /// Adds a stage between the handler and any others. Bytes written so far go out as they would
    /// have; bytes handed back, and all later ones, pass through it.
    pub fn add_stage(&mut self, stage: impl ByteStage) {
        self.machine.add_stage(Box::new(stage));
    }

    /// The channel's first stage of type `S`.
    pub fn stage<S: ByteStage>(&self) -> Option<&S> {
        self.machine
            .state
            .layers
            .iter()
            .find_map(|layer| (&*layer.stage as &dyn Any).downcast_ref())
    }

    /// A handle for other threads and other channels. It does not keep the loop running.
    pub fn channel(&mut self) -> Channel {
        self.machine.handle()
    }

    /// A bootstrap whose channels use this one's loop and transport, with the default settings.
    pub fn bootstrap(&self) -> Bootstrap {
        Bootstrap::beside(self.event_loop(), &self.machine.state.config)
    }

    /// The channel's loop.
    #[doc(alias = "executor")]
    #[inline]
    pub fn event_loop(&self) -> &LocalLoop {
        &self.machine.home.hub.event_loop
    }

    /// The channel's id.
    pub fn id(&self) -> ChannelId {
        self.machine.state.id
    }

    /// This side's address, while there is a socket.
    #[doc(alias = "localAddress")]
    pub fn local_addr(&self) -> Option<Address> {
        self.machine.state.socket.as_ref()?.local_addr()
    }

    /// The peer's address. An IP address is still known after the channel has ended.
    #[doc(alias = "remoteAddress")]
    pub fn peer_addr(&self) -> Option<Address> {
        self.machine
            .state
            .peer
            .get()
            .map(Address::Inet)
            .or_else(|| self.machine.state.socket.as_ref()?.peer_addr())
    }

    /// The system's socket, if there is one, for options that the bootstrap has no method for.
    pub fn os_socket(&self) -> Option<SockRef<'_>> {
        self.machine.state.socket.as_ref()?.os_socket()
    }

    /// Runs user code, whose type is `name`. A panic resets the channel.
    #[inline]
    pub(crate) fn guarded(&mut self, name: &'static str, user_code: impl FnOnce(&mut Self)) {
        if let Err(panic) = guard(self.id().blame(name), || user_code(self)) {
            self.machine.state.has_panicked = true;
            self.machine.reset(CloseReason::Failed(panic.into()));
        }
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.id()).finish()
    }
}
