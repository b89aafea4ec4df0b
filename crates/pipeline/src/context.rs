//! A channel as a message handler sees it.

use std::fmt;
use std::ops::{Deref, DerefMut};

use channel::{BoxError, ByteStage, Channel, ChannelHandler, ChannelPromise, Context, ToAddress};
use executor_core::{EventExecutorGroup, Execute, NewPromise, Promise, PromiseError};

use crate::Message;
use crate::replies::{Answer, Ending, Finished, Replies};

/// A [`Context`] that writes messages of kind `Out`.
///
/// The methods here take the place of those with the same names, and keep their order with
/// [offloaded](Self::offload) replies. The rest are the channel's own.
pub struct MessageContext<'a, 'b, Out: Message> {
    channel: &'a mut Context<'b>,
    replies: &'a mut Replies,
    encoder: &'a mut dyn Encode<Out>,
}

pub(crate) trait Encode<Out: Message> {
    fn encode_into(&mut self, message: Out::Of<'_>, output: &mut Vec<u8>) -> Result<(), BoxError>;

    /// How many stages a message passes on its way down.
    fn depth(&self) -> usize;
}

pub(crate) type Reply<Out> = Box<dyn FnOnce(&mut MessageContext<'_, '_, Out>) + Send>;

impl<'a, 'b, Out: Message> MessageContext<'a, 'b, Out> {
    #[inline]
    pub(crate) fn new(
        channel: &'a mut Context<'b>,
        replies: &'a mut Replies,
        encoder: &'a mut dyn Encode<Out>,
    ) -> Self {
        Self { channel, replies, encoder }
    }

    /// Sends `message` down through the stages and the codec. One that cannot be encoded fails the
    /// channel. Messages that borrow are passed that way: `cx.write(&format!(…))`.
    #[inline(always)]
    pub fn write(&mut self, message: Out::Of<'_>) {
        if let Err(error) =
            self.replies.write(self.channel, |output| self.encoder.encode_into(message, output))
        {
            self.fail(error);
        }
    }

    /// [`Context::flushed`], counting what waits behind [offloaded](Self::offload) jobs.
    pub fn flushed(&mut self) -> ChannelPromise {
        if self.replies.is_direct() {
            return self.channel.flushed();
        }
        let (completer, promise) = self.channel.event_loop().event_loop().new_promise();
        let mark = move |cx: &mut Context<'_>| {
            cx.flushed().on_complete(move |outcome| _ = completer.complete(outcome));
        };
        if self.replies.is_ending() {
            self.end(false, mark);
        } else {
            self.reply_when(Promise::<()>::succeeded(()), |cx, _| mark(cx.channel));
        }
        promise.uncancellable()
    }

    /// [`Context::is_writable`], counting what waits behind [offloaded](Self::offload) jobs. The
    /// handler [hears](crate::MessageHandler::on_writability_changed) when there is room again.
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.replies.has_room() && self.channel.is_writable()
    }

    /// Runs `work` on `executor`, and then `reply` back here, with its result.
    ///
    /// Replies keep their order: what is written meanwhile is encoded at once, and sent after this
    /// one. Too many outstanding jobs pause the input. If `work` panics or is refused, the channel
    /// fails at that place in the order. A job that `reply` starts joins the end of the line; to
    /// keep one place for several steps, chain their promises and use
    /// [`reply_when`](Self::reply_when).
    pub fn offload<T: Send + 'static>(
        &mut self,
        executor: &(impl EventExecutorGroup + ?Sized),
        work: impl FnOnce() -> T + Send + 'static,
        reply: impl FnOnce(&mut MessageContext<'_, '_, Out>, T) + Send + 'static,
    ) {
        self.reply_when(executor.submit(work), |cx, outcome| match outcome {
            Ok(value) => reply(cx, value),
            Err(failure) => cx.fail(channel::ChannelError::from(failure)),
        });
    }

    /// Like [`offload`](Self::offload), for work that is already under way, anywhere.
    pub fn reply_when<T: Send + 'static, E: PromiseError>(
        &mut self,
        promise: Promise<T, E>,
        reply: impl FnOnce(&mut MessageContext<'_, '_, Out>, Result<T, E>) + Send + 'static,
    ) {
        let (ticket, channel) = (self.replies.add_job(self.channel), self.channel.channel());
        let depth = self.encoder.depth();
        promise.on_complete(move |outcome| {
            let reply: Reply<Out> = Box::new(|cx| reply(cx, outcome));
            channel
                .fire_event(Finished { ticket, reply: Answer { depth, reply: Box::new(reply) } });
        });
    }

    /// Stops the messages after this one, until [`resume`](Self::resume).
    pub fn pause(&mut self) {
        self.channel.pause();
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&mut self) {
        self.channel.resume();
    }

    /// [`Context::close`], after the outstanding replies. No more messages are delivered.
    pub fn close(&mut self) {
        self.end(true, |cx| cx.close());
    }

    /// [`Context::fail`], after the outstanding replies.
    #[cold]
    pub fn fail(&mut self, error: impl Into<BoxError>) {
        let error = error.into();
        self.end(true, |cx| cx.fail(error));
    }

    /// [`Context::shutdown_output`], after the outstanding replies.
    pub fn shutdown_output(&mut self) {
        self.end(false, |cx| cx.shutdown_output());
    }

    /// Puts the pipeline or handler that `factory` builds in this one's place, after this message
    /// and the outstanding replies. It gets the bytes that have not been decoded. A
    /// [`pause`](Self::pause) stays in force.
    #[doc(alias = "replace")]
    pub fn replace_handler<H: ChannelHandler>(
        &mut self,
        factory: impl FnOnce() -> H + Send + 'static,
    ) {
        self.end(false, |cx| cx.replace_handler(factory()));
    }

    /// [`Context::add_stage`], after this message and the outstanding replies. The bytes that have
    /// not been decoded pass through it.
    pub fn add_stage(&mut self, stage: impl ByteStage) {
        self.end(false, |cx| cx.add_stage(stage));
    }

    /// Like [`add_stage`](Self::add_stage), but fails the channel if any bytes have not been
    /// decoded, since they were sent in the clear.
    #[doc(alias = "STARTTLS")]
    pub fn start_tls(&mut self, stage: impl ByteStage) {
        let ending = Ending { act: Box::new(|cx| cx.add_stage(stage)), refuses_unread: true };
        self.replies.end_with(self.channel, ending, false);
    }

    /// [`Context::relay`], after this message and the outstanding replies. `other` gets the bytes
    /// that have not been decoded.
    pub fn relay(&mut self, other: &Channel) {
        let other = other.unowned();
        self.end(false, move |cx| cx.relay(&other));
    }

    /// [`Context::relay_to`], in the same way as [`relay`](Self::relay).
    pub fn relay_to(&mut self, address: impl ToAddress) {
        match address.to_address() {
            Ok(address) => self.end(false, |cx| cx.relay_to(address)),
            Err(error) => self.fail(error),
        }
    }

    fn end(&mut self, is_close: bool, act: impl FnOnce(&mut Context<'_>) + Send + 'static) {
        self.replies.end_with(
            self.channel,
            Ending { act: Box::new(act), refuses_unread: false },
            is_close,
        );
    }
}

impl<'b, Out: Message> Deref for MessageContext<'_, 'b, Out> {
    type Target = Context<'b>;

    #[inline]
    fn deref(&self) -> &Context<'b> {
        self.channel
    }
}

impl<Out: Message> DerefMut for MessageContext<'_, '_, Out> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.channel
    }
}

impl<Out: Message> MessageContext<'_, '_, Out> {
    /// [`Context::with_state`], with this context.
    ///
    /// # Panics
    ///
    /// If the same `T` is already lent, further up the stack.
    #[inline]
    pub fn with_state<T: Default + 'static, R>(
        &mut self,
        use_it: impl FnOnce(&mut MessageContext<'_, '_, Out>, &mut T) -> R,
    ) -> R {
        self.channel.with_state(|cx, state| {
            use_it(&mut MessageContext::new(cx, self.replies, self.encoder), state)
        })
    }
}

impl<Out: Message> fmt::Debug for MessageContext<'_, '_, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.channel.fmt(f)
    }
}
