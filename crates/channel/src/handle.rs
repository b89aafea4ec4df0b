//! A channel as other threads see it.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use event_loop::{
    EventLoopGroup, LocalLoop, Register, RegisterError, RegisterPromise, Registrable,
    SingleThreadEventLoop,
};
use executor_core::Culprit;
use single_thread::Owner;

use crate::connection::{self, Event};
use crate::mailbox::{Mailbox, Milestone, Mover};
use crate::{Batch, ChannelError, ChannelPromise, CloseReason, Context, RefusedWrite, moves};

/// A handle to a channel, for any thread. It follows the channel from loop to loop.
///
/// Dropping it closes nothing. One that a [`Bootstrap`](crate::Bootstrap) returned keeps the loops
/// running; one from a [`Context`] does not.
#[derive(Clone)]
#[doc(alias = "NioSocketChannel")]
pub struct Channel {
    pub(crate) mailbox: Arc<Mailbox>,
    _owner: Option<Owner>,
}

impl Channel {
    pub(crate) fn new(mailbox: Arc<Mailbox>, owner: Option<Owner>) -> Self {
        Self { mailbox, _owner: owner }
    }

    /// For a channel that has nobody to be handed back to.
    pub(crate) fn register_or_close(self, group: &dyn EventLoopGroup) {
        group.register(self.clone()).on_complete(move |registered| {
            if let Err(error) = registered {
                self.mailbox.discard_parked(CloseReason::Failed(error.into()), Mover::User);
            }
        });
    }

    /// Sends a copy of `bytes`, after everything written before, by any thread. It goes out at the
    /// end of the loop's iteration, together with the other writes. They pass the channel's byte
    /// stages, but not a codec in its handler.
    ///
    /// # Errors
    ///
    /// [`ChannelError::Full`] if too much is queued already, or
    /// [`ChannelError::Closed`]. None of the bytes are then written.
    #[doc(alias = "writeAndFlush")]
    pub fn write(&self, bytes: impl AsRef<[u8]>) -> Result<(), ChannelError> {
        let bytes = bytes.as_ref();
        self.mailbox.write(|queue| queue.back().extend_from_slice(bytes))
    }

    /// Like [`write`](Self::write), but a large buffer is queued without being copied.
    ///
    /// # Errors
    ///
    /// The same, with the bytes.
    pub fn write_shared(&self, bytes: Bytes) -> Result<(), RefusedWrite> {
        let written = self.mailbox.write(|queue| queue.push_shared(&bytes));
        written.map_err(|cause| RefusedWrite { bytes, cause })
    }

    /// Sends what `batch` holds, or comes to hold, unless more than `limit` bytes are queued.
    ///
    /// # Errors
    ///
    /// As for [`write`](Self::write).
    pub fn write_batch(&self, batch: &Batch, limit: usize) -> Result<(), ChannelError> {
        self.mailbox.write_batch(batch, limit)
    }

    /// Promises that everything written so far will have been handed to the system.
    pub fn flushed(&self) -> ChannelPromise {
        self.mailbox.flushed()
    }

    /// Whether there is room to write, counting writes that are still on their way to the loop.
    #[doc(alias = "isWritable")]
    pub fn is_writable(&self) -> bool {
        self.mailbox.is_writable()
    }

    /// Completes when there is room to write. Fails if the output is closed first.
    pub fn writable(&self) -> ChannelPromise {
        self.mailbox.promise(Milestone::Writable)
    }

    /// [`Context::close`], after everything written so far. Promises that all of that has been
    /// delivered: it is [`closed`](Self::closed), but fails if the channel is aborted meanwhile.
    ///
    /// A channel that is between loops closes once it is registered again.
    pub fn close(&self) -> ChannelPromise {
        self.mailbox.post_last(Event::run(|cx| cx.close()));
        self.mailbox.close_if_unused();
        self.mailbox.promise(Milestone::ClosedCleanly)
    }

    /// [`Context::reset_with`], after everything written so far. Returns [`closed`](Self::closed).
    pub fn reset_with(&self, error: impl Into<crate::BoxError>) -> ChannelPromise {
        let error = ChannelError::other(error);
        self.mailbox.post_last(Event::run(|cx| cx.reset_with(error)));
        self.closed()
    }

    /// [`Context::abort`]. Returns [`closed`](Self::closed).
    pub fn abort(&self) -> ChannelPromise {
        self.abort_for(CloseReason::Aborted)
    }

    /// [`Context::abort_with`]. Returns [`closed`](Self::closed).
    pub fn abort_with(&self, error: impl Into<crate::BoxError>) -> ChannelPromise {
        self.abort_for(CloseReason::Failed(ChannelError::other(error)))
    }

    fn abort_for(&self, reason: CloseReason) -> ChannelPromise {
        let for_loop = reason.clone();
        self.mailbox.post_last(Event::run(|cx| cx.machine.abort(for_loop)));
        self.mailbox.discard_parked(reason, Mover::User);
        self.closed()
    }

    /// [`Context::shutdown_output`]. Promises that the system will have everything written so far,
    /// and the end of the output.
    #[doc(alias = "shutdownOutput")]
    pub fn shutdown_output(&self) -> ChannelPromise {
        self.mailbox.post_last(Event::run(|cx| cx.shutdown_output()));
        self.mailbox.promise(Milestone::OutputFinished)
    }

    /// Completes when the channel has ended, and fails if it did.
    ///
    /// # Netty
    ///
    /// `closeFuture`, which never fails, because Netty's close promises nothing.
    #[doc(alias = "closeFuture")]
    pub fn closed(&self) -> ChannelPromise {
        self.mailbox.promise(Milestone::Closed)
    }

    /// Runs `task` with the channel's context, on its loop, unless the channel ends first.
    ///
    /// It holds its place in the output: what it writes comes after earlier writes, and before later
    /// ones. It does not wait for offloaded jobs, though what it writes does.
    pub fn execute(&self, task: impl FnOnce(&mut Context<'_>) + Send + 'static) {
        self.mailbox.post(Event::run(task));
    }

    /// Gives `event` to the handler's [`on_event`](crate::ChannelHandler::on_event), unless the
    /// channel ends first. This is how the result of work done elsewhere gets back.
    #[doc(alias = "fireUserEventTriggered")]
    pub fn fire_event(&self, event: impl Any + Send) {
        self.mailbox.post(Event::User(Box::new(event)));
    }

    /// Deregisters the channel and registers it with the next loop of `group`. Its queued bytes,
    /// timers and handler go with it. The handler must be movable. If `group` will not have the
    /// channel, it goes back to the loop that it came from.
    ///
    /// While one move is going on, another fails with [`RegisterError::Moving`].
    pub fn move_to(&self, group: &(impl EventLoopGroup + ?Sized)) -> RegisterPromise {
        moves::start(&self.mailbox, group.to_loop_group().0)
    }

    /// The loop that the channel is registered with, if any.
    #[doc(alias = "eventLoop", alias = "isRegistered")]
    pub fn event_loop(&self) -> Option<Arc<dyn SingleThreadEventLoop>> {
        self.mailbox.event_loop()
    }

    /// Whether the channel has not yet ended.
    #[doc(alias = "isOpen")]
    pub fn is_open(&self) -> bool {
        self.mailbox.is_open()
    }

    /// Whether the channel is connected and has not ended.
    #[doc(alias = "isActive")]
    pub fn is_active(&self) -> bool {
        self.mailbox.is_active()
    }

    /// The channel's id.
    pub fn id(&self) -> ChannelId {
        self.mailbox.id
    }

    /// A handle that does not keep the loops running. Give this to code that lives on them.
    #[must_use]
    pub fn unowned(&self) -> Self {
        Self::new(self.mailbox.clone(), None)
    }
}

impl Registrable for Channel {
    fn attach(self: Box<Self>, event_loop: &LocalLoop) -> Result<(), RegisterError> {
        connection::unpark(&self.mailbox, event_loop, Mover::User)
    }

    fn detach(self: Box<Self>, event_loop: &LocalLoop) -> Result<(), RegisterError> {
        if self.mailbox.is_moving() {
            return Err(RegisterError::Moving);
        }
        connection::park(&self.mailbox, event_loop)
    }

    fn refused(self: Box<Self>, error: &RegisterError) {
        if !matches!(error, RegisterError::TooManyChannels { .. }) {
            self.mailbox.discard_parked(CloseReason::Failed(error.clone().into()), Mover::User);
        }
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Channel").field(&self.id()).finish()
    }
}

/// Names a channel. No two channels of a process ever have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChannelId(u64);

impl ChannelId {
    pub(crate) fn next() -> Self {
        static IDS: AtomicU64 = AtomicU64::new(1);
        Self(IDS.fetch_add(1, Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn blame(self, code: &'static str) -> Culprit {
        Culprit { code, channel: Some(self.0) }
    }
}

impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
