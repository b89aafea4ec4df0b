//! The code at the top of a pipeline.

use std::any::Any;
use std::fmt;

use channel::{BoxError, ChannelTimer, CloseReason};

use crate::{IdleEvent, Message, MessageContext};

/// A [`ChannelHandler`](channel::ChannelHandler) for a pipeline that reads `In` and writes `Out`.
#[doc(alias = "SimpleChannelInboundHandler")]
#[diagnostic::on_unimplemented(
    message = "the handler `{Self}` does not fit this pipeline",
    label = "the pipeline reads `{In}` and writes `{Out}`"
)]
#[allow(unused_variables)]
pub trait MessageHandler<In: Message, Out: Message = In>: 'static {
    /// A whole message has arrived.
    #[doc(alias = "channelRead0")]
    fn on_message(&mut self, cx: &mut MessageContext<'_, '_, Out>, message: In::Of<'_>);

    /// The channel is connected, or this pipeline has just replaced another.
    fn on_active(&mut self, cx: &mut MessageContext<'_, '_, Out>) {}

    /// The input was bad. Unless the codec skips such input, the channel closes next, with `error`
    /// as the reason, so this is the moment to tell the peer.
    #[doc(alias = "exceptionCaught")]
    fn on_error(&mut self, cx: &mut MessageContext<'_, '_, Out>, error: &BoxError) {}

    /// An [idle time-out](crate::Pipeline::idle_timeout) has passed. The default resets the
    /// channel, after the replies that are complete.
    fn on_idle(&mut self, cx: &mut MessageContext<'_, '_, Out>, event: IdleEvent) {
        cx.reset_with(event);
    }

    /// The queue has risen above the high water mark, or fallen below the low one again.
    fn on_writability_changed(&mut self, cx: &mut MessageContext<'_, '_, Out>, writable: bool) {}

    /// The peer's last message has been handled. The default closes, after all the replies.
    fn on_input_closed(&mut self, cx: &mut MessageContext<'_, '_, Out>) {
        cx.close();
    }

    /// The loop is shutting down, or the server drains. The default is
    /// [`drain`](channel::Context::drain), which closes between two requests.
    fn on_shutdown(&mut self, cx: &mut MessageContext<'_, '_, Out>) {
        cx.drain();
    }

    /// A timer from [`schedule`](channel::Context::schedule) is due.
    fn on_timer(&mut self, cx: &mut MessageContext<'_, '_, Out>, timer: ChannelTimer) {}

    /// Someone called [`fire_event`](channel::Channel::fire_event).
    fn on_event(&mut self, cx: &mut MessageContext<'_, '_, Out>, event: Box<dyn Any + Send>) {}

    /// The channel has ended. The default logs the reason, if it is an error.
    fn on_inactive(&mut self, cx: &mut MessageContext<'_, '_, Out>, reason: &CloseReason) {
        cx.log_failure(reason);
    }
}

/// The handler that [`Pipeline::on_message`](crate::Pipeline::on_message) makes of a closure.
pub struct OnMessage<F>(pub(crate) F);

impl<In: Message, Out: Message, F> MessageHandler<In, Out> for OnMessage<F>
where
    F: FnMut(&mut MessageContext<'_, '_, Out>, In::Of<'_>) + 'static,
{
    #[inline]
    fn on_message(&mut self, cx: &mut MessageContext<'_, '_, Out>, message: In::Of<'_>) {
        self.0(cx, message);
    }
}

impl<F> fmt::Debug for OnMessage<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OnMessage")
    }
}
