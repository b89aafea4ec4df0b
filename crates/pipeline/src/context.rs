//! A channel as a message handler sees it.

use std::any::Any;
use std::fmt;
use std::ops::{Deref, DerefMut};

use channel::internal::{self, Route};
use channel::{BoxError, ByteStage, Channel, ChannelError, ChannelHandler, Context, ToAddress};
use executor_core::{EventExecutorGroup, Execute, Promise, PromiseError};

use crate::{FrameError, Kept, Message};

/// A [`Context`] that writes messages of kind `Out`.
///
/// The methods here take the place of those with the same names. The rest are the channel's own.
/// All of them keep their order with [offloaded](Self::offload) replies.
pub struct MessageContext<'a, 'b, Out: Message> {
    channel: &'a mut Context<'b>,
    max_jobs: usize,
    encoder: &'a mut dyn Encode<Out>,
}

pub(crate) trait Encode<Out: Message> {
    fn encode_into(&mut self, message: Out::Of<'_>, output: &mut Vec<u8>) -> Result<(), BoxError>;

    /// How many stages a message passes on its way down.
    fn depth(&self) -> usize;
}

pub(crate) type Reply<Out> = Box<dyn FnOnce(&mut MessageContext<'_, '_, Out>) + Send>;

/// A reply whose turn has come, for the layer that held its place. Public only because
/// [`Stack`](crate::Stack) mentions it.
#[allow(missing_debug_implementations)]
pub struct Answer {
    /// How many stages lie below that layer.
    pub(crate) depth: usize,
    pub(crate) reply: Box<dyn Any + Send>,
}

impl Answer {
    fn event<Out: Message>(depth: usize, reply: Reply<Out>) -> Box<dyn Any + Send> {
        Box::new(Self { depth, reply: Box::new(reply) })
    }
}

impl<'a, 'b, Out: Message> MessageContext<'a, 'b, Out> {
    #[inline]
    pub(crate) fn new(
        channel: &'a mut Context<'b>,
        max_jobs: usize,
        encoder: &'a mut dyn Encode<Out>,
    ) -> Self {
        Self { channel, max_jobs, encoder }
    }

    /// Sends `message` down through the stages and the codec. One that cannot be encoded resets the
    /// channel. Messages that borrow are passed that way: `cx.write(&format!(…))`.
    #[inline(always)]
    pub fn write(&mut self, message: Out::Of<'_>) {
        let route = internal::route(self.channel, Out::KEEP.is_some());
        if let (Route::Waiting, Some(keep)) = (route, Out::KEEP) {
            return self.write_later(keep(message));
        }
        let encode = |output: &mut Vec<u8>| self.encoder.encode_into(message, output);
        if let Err(error) = internal::write_encoded(self.channel, route, encode) {
            self.channel.reset_with(error);
        }
    }

    #[cold]
    fn write_later(&mut self, message: Kept<Out>) {
        let event = Answer::event(self.encoder.depth(), message.write);
        internal::write_later(self.channel, message.size, event);
    }

    /// Runs `work` on `executor`, and then `reply` back here, with its result.
    ///
    /// The reply holds its place in the output: whatever is written meanwhile, by anyone, is sent
    /// after it. All that `reply` does happens at that place, a job that it starts too. So if it
    /// closes the channel, the later replies are not sent. If `work` panics or is refused, the
    /// channel is reset there. Too many outstanding jobs pause the input.
    pub fn offload<T: Send + 'static>(
        &mut self,
        executor: &(impl EventExecutorGroup + ?Sized),
        work: impl FnOnce() -> T + Send + 'static,
        reply: impl FnOnce(&mut MessageContext<'_, '_, Out>, T) + Send + 'static,
    ) {
        self.reply_when(executor.submit(work), |cx, outcome| match outcome {
            Ok(value) => reply(cx, value),
            Err(failure) => cx.reset_with(ChannelError::from(failure)),
        });
    }

    /// Like [`offload`](Self::offload), for work that is already under way, anywhere.
    pub fn reply_when<T: Send + 'static, E: PromiseError>(
        &mut self,
        promise: Promise<T, E>,
        reply: impl FnOnce(&mut MessageContext<'_, '_, Out>, Result<T, E>) + Send + 'static,
    ) {
        let (place, depth) =
            (internal::hold_place(self.channel, self.max_jobs), self.encoder.depth());
        promise.on_complete(move |outcome| {
            place.fill(Answer::event::<Out>(depth, Box::new(|cx| reply(cx, outcome))));
        });
    }

    /// [`Context::fail`]. It is here too so that its argument may use this context.
    #[cold]
    pub fn fail(&mut self, error: impl Into<BoxError>) {
        self.channel.fail(error);
    }

    /// Puts the pipeline or handler that `factory` builds in this one's place, after this message
    /// and the outstanding replies. It gets the bytes that have not been decoded. A
    /// [`pause`](Context::pause) stays in force.
    #[doc(alias = "replace")]
    pub fn replace_handler<H: ChannelHandler>(
        &mut self,
        factory: impl FnOnce() -> H + Send + 'static,
    ) {
        internal::switch(self.channel, |cx| cx.replace_handler(factory()));
    }

    /// [`Context::add_stage`], after this message and the outstanding replies. The bytes that have
    /// not been decoded pass through it.
    pub fn add_stage(&mut self, stage: impl ByteStage) {
        internal::switch(self.channel, |cx| cx.add_stage(stage));
    }

    /// Like [`add_stage`](Self::add_stage), but resets the channel if any bytes have not been
    /// decoded, since they were sent in the clear.
    #[doc(alias = "STARTTLS")]
    pub fn start_tls(&mut self, stage: impl ByteStage) {
        internal::switch(self.channel, |cx| {
            if internal::has_unread(cx) {
                cx.reset_with(FrameError::BytesBeforeHandshake);
            } else {
                cx.add_stage(stage);
            }
        });
    }

    /// [`Context::relay`], after this message and the outstanding replies. `other` gets the bytes
    /// that have not been decoded.
    pub fn relay(&mut self, other: &Channel) {
        let other = other.unowned();
        internal::switch(self.channel, move |cx| cx.relay(&other));
    }

    /// [`Context::relay_to`], in the same way as [`relay`](Self::relay).
    pub fn relay_to(&mut self, address: impl ToAddress) {
        match address.to_address() {
            Ok(address) => internal::switch(self.channel, |cx| cx.relay_to(address)),
            Err(error) => self.channel.reset_with(error),
        }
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
            use_it(&mut MessageContext::new(cx, self.max_jobs, self.encoder), state)
        })
    }
}

impl<Out: Message> fmt::Debug for MessageContext<'_, '_, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.channel.fmt(f)
    }
}
