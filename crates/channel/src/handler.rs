//! The code that a channel calls.

use std::any::Any;
use std::sync::Arc;

use crate::{ChannelTimer, CloseReason, Context};

/// What a channel tells its owner, always on its loop and never from inside another call.
///
/// The order is `on_registered`, `on_active`, any of the others, `on_inactive`, `on_unregistered`,
/// and then the handler is dropped. A channel that never becomes active has no `on_inactive`. A
/// panic resets the channel, with that as the reason, and touches no other.
///
/// # Netty
///
/// `ChannelInboundHandler`. Construction is `handlerAdded`, and `Drop` is `handlerRemoved`.
#[doc(alias = "ChannelInboundHandler")]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handler of a channel's bytes",
    note = "a handler of messages goes on top of its codec: `Pipeline::new(codec).handler(..)`"
)]
#[allow(unused_variables)]
pub trait ChannelHandler: 'static {
    /// Bytes have arrived. They are lent: copy what must be kept, or hand an unfinished end back
    /// with [`Context::unread`].
    #[doc(alias = "channelRead")]
    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]);

    /// The channel has joined a loop: its first, or another after a move.
    #[doc(alias = "channelRegistered")]
    fn on_registered(&mut self, cx: &mut Context<'_>) {}

    /// The channel is connected, and any handshake is done.
    #[doc(alias = "channelActive")]
    fn on_active(&mut self, cx: &mut Context<'_>) {}

    /// A round of reads has ended. What was written during it is about to be sent.
    #[doc(alias = "channelReadComplete")]
    fn on_read_complete(&mut self, cx: &mut Context<'_>) {}

    /// The queue has risen above the high water mark, or fallen below the low one again.
    #[doc(alias = "channelWritabilityChanged")]
    fn on_writability_changed(&mut self, cx: &mut Context<'_>, writable: bool) {}

    /// The peer will send no more. `unread` is what was last handed back.
    ///
    /// The default closes the channel, once its replies are out. To go on writing (half-closure),
    /// override this, and close later.
    #[doc(alias = "ALLOW_HALF_CLOSURE", alias = "ChannelInputShutdownEvent")]
    fn on_input_closed(&mut self, cx: &mut Context<'_>, unread: &[u8]) {
        cx.close();
    }

    /// The loop is shutting down, or the server drains. The default is [`Context::drain`].
    ///
    /// To say goodbye, or to choose the moment, override this and close later. Until the time-out,
    /// timers, jobs and other channels still work.
    fn on_shutdown(&mut self, cx: &mut Context<'_>) {
        cx.drain();
    }

    /// Whether the handler is between two requests. [`Context::drain`] asks this whenever the
    /// channel itself has nothing in progress, and closes it on `true`.
    ///
    /// The default cannot know the protocol. While a timer or a [handle](Context::channel) could
    /// still write, it waits for an answer to the last input, and then for 1 s in which nothing is
    /// written unasked. It also waits for 1 s of silence from a peer that is uploading.
    fn is_idle(&mut self, cx: &mut Context<'_>) -> bool {
        let machine = &mut cx.machine;
        !machine.may_still_answer(0)
            && !machine.may_be_pushing(0)
            && !machine.may_be_receiving_upload()
    }

    /// A timer from [`Context::schedule`] is due.
    fn on_timer(&mut self, cx: &mut Context<'_>, timer: ChannelTimer) {}

    /// Someone called [`Channel::fire_event`](crate::Channel::fire_event).
    #[doc(alias = "userEventTriggered")]
    fn on_event(&mut self, cx: &mut Context<'_>, event: Box<dyn Any + Send>) {}

    /// The channel has ended. The default logs the reason, if it is an error.
    #[doc(alias = "channelInactive", alias = "exceptionCaught")]
    fn on_inactive(&mut self, cx: &mut Context<'_>, reason: &CloseReason) {
        cx.log_failure(reason);
    }

    /// The channel has left its loop, because it has ended or is moving.
    #[doc(alias = "channelUnregistered")]
    fn on_unregistered(&mut self, cx: &mut Context<'_>) {}

    /// What the logs call this handler if it panics or stalls. By default its type.
    fn name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }
}

/// A channel's handler, which can follow it to another loop only if it is `Send`.
pub(crate) enum Handler {
    Pinned(Box<dyn ChannelHandler>),
    Movable(Box<dyn ChannelHandler + Send>),
}

impl Handler {
    #[inline]
    pub(crate) fn get(&mut self) -> &mut dyn ChannelHandler {
        match self {
            Self::Pinned(handler) => &mut **handler,
            Self::Movable(handler) => &mut **handler,
        }
    }
}

pub(crate) type HandlerFactory = Arc<dyn Fn() -> Handler + Send + Sync>;

/// The closure form of a handler, shared by all the channels of a bootstrap.
#[derive(Clone, Default)]
pub(crate) struct Closures {
    pub(crate) on_active: Option<Arc<OnActive>>,
    pub(crate) on_read: Option<Arc<OnRead>>,
    pub(crate) on_inactive: Option<Arc<OnInactive>>,
}

type OnActive = dyn Fn(&mut Context<'_>) + Send + Sync;
type OnRead = dyn Fn(&mut Context<'_>, &[u8]) + Send + Sync;
type OnInactive = dyn Fn(&mut Context<'_>, &CloseReason) + Send + Sync;

impl Closures {
    pub(crate) fn is_empty(&self) -> bool {
        self.on_active.is_none() && self.on_read.is_none() && self.on_inactive.is_none()
    }

    pub(crate) fn into_factory(self) -> HandlerFactory {
        let closures = Arc::new(self);
        Arc::new(move || Handler::Movable(Box::new(closures.clone())))
    }
}

impl ChannelHandler for Arc<Closures> {
    fn on_active(&mut self, cx: &mut Context<'_>) {
        if let Some(on_active) = &self.on_active {
            on_active(cx);
        }
    }

    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        if let Some(on_read) = &self.on_read {
            on_read(cx, bytes);
        }
    }

    fn on_inactive(&mut self, cx: &mut Context<'_>, reason: &CloseReason) {
        match &self.on_inactive {
            Some(on_inactive) => on_inactive(cx, reason),
            None => cx.log_failure(reason),
        }
    }
}
