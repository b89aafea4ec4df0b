//! Between one kind of message and another.

use channel::{BoxError, Context};

use crate::context::{Answer, Encode, Reply};
use crate::{Codec, Decoded, Describe, Frame, Message, MessageContext, Text};

/// Turns the messages `In` and `Out` of the layer below into others, or watches them go by.
///
/// # Netty
///
/// `MessageToMessageCodec`.
#[doc(alias = "MessageToMessageCodec", alias = "ChannelDuplexHandler")]
#[diagnostic::on_unimplemented(
    message = "the stage `{Self}` does not fit here",
    label = "the pipeline so far reads `{In}` and writes `{Out}`"
)]
pub trait Stage<In: Message, Out: Message>: 'static {
    /// What it passes up, towards the handler.
    type In: Message;
    /// What it takes from above.
    type Out: Message;

    /// The channel is connected, or this pipeline has just replaced another.
    fn on_active(&mut self, cx: &mut Context<'_>) {
        let _ = cx;
    }

    /// Passes a message up, or swallows it. It can answer by itself, through `below`.
    ///
    /// # Errors
    ///
    /// If the message is malformed, which closes the channel.
    fn inbound<'a>(
        &mut self,
        below: &mut MessageContext<'_, '_, Out>,
        message: Inbound<'a, In>,
    ) -> Result<Option<<Self::In as Message>::Of<'a>>, BoxError>;

    /// Passes any number of messages down for one from above.
    ///
    /// # Errors
    ///
    /// If it cannot be encoded, which resets the channel.
    fn outbound(
        &mut self,
        message: <Self::Out as Message>::Of<'_>,
        below: impl FnMut(Out::Of<'_>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError>;
}

/// A message on its way up. The wrapper names its lifetime, so that a stage can return a part of
/// it.
#[allow(missing_debug_implementations, reason = "a message need not be `Debug`")]
pub struct Inbound<'a, M: Message>(pub M::Of<'a>);

/// Frames as text. A frame that is not UTF-8 closes the channel.
#[doc(alias = "StringDecoder", alias = "StringEncoder")]
#[derive(Clone, Copy, Debug, Default)]
pub struct Utf8;

impl Stage<Frame, Frame> for Utf8 {
    type In = Text;
    type Out = Text;

    #[inline]
    fn inbound<'a>(
        &mut self,
        _: &mut MessageContext<'_, '_, Frame>,
        Inbound(frame): Inbound<'a, Frame>,
    ) -> Result<Option<&'a str>, BoxError> {
        Ok(Some(str::from_utf8(frame)?))
    }

    #[inline]
    fn outbound(
        &mut self,
        text: &str,
        mut below: impl FnMut(&[u8]) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        below(text.as_bytes())
    }
}

/// Logs each message at debug level, through `tracing`, and changes nothing.
#[doc(alias = "LoggingHandler")]
#[derive(Clone, Copy, Debug, Default)]
pub struct Logging(Option<channel::ChannelId>);

impl Logging {
    /// The stage.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<In: Describe, Out: Describe> Stage<In, Out> for Logging {
    type In = In;
    type Out = Out;

    fn on_active(&mut self, cx: &mut Context<'_>) {
        self.0 = Some(cx.id());
    }

    fn inbound<'a>(
        &mut self,
        below: &mut MessageContext<'_, '_, Out>,
        Inbound(message): Inbound<'a, In>,
    ) -> Result<Option<In::Of<'a>>, BoxError> {
        tracing::debug!(executor = executor_core::executor_name(), channel = %below.id(), "read {}", In::describe(&message));
        Ok(Some(message))
    }

    fn outbound(
        &mut self,
        message: Out::Of<'_>,
        mut below: impl FnMut(Out::Of<'_>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        tracing::debug!(
            executor = executor_core::executor_name(),
            channel = self.0.map(tracing::field::display),
            "write {}",
            Out::describe(&message)
        );
        below(message)
    }
}

/// A codec and the stages on top of it. It is implemented for each [`Codec`] and for [`Stacked`],
/// and is named only in bounds.
pub trait Stack: 'static {
    /// What comes out at the top.
    type In: Message;
    /// What goes in at the top.
    type Out: Message;

    #[doc(hidden)]
    const DEPTH: usize;

    /// Whether every layer can keep the messages that are written to it.
    #[doc(hidden)]
    const CAN_KEEP: bool;

    #[doc(hidden)]
    fn start(&mut self, cx: &mut Context<'_>);

    #[doc(hidden)]
    fn end(&mut self) -> Result<(), BoxError>;

    #[doc(hidden)]
    fn answer(&mut self, cx: &mut Context<'_>, max_jobs: usize, answer: Answer);

    #[doc(hidden)]
    fn pull<'a>(
        &mut self,
        cx: &mut Context<'_>,
        max_jobs: usize,
        input: &'a [u8],
        is_last: bool,
    ) -> Result<Decoded<'a, Self::In>, BoxError>;

    #[doc(hidden)]
    fn push(
        &mut self,
        message: <Self::Out as Message>::Of<'_>,
        output: &mut Vec<u8>,
    ) -> Result<(), BoxError>;
}

impl<C: Codec> Stack for C {
    type In = C::In;
    type Out = C::Out;

    const DEPTH: usize = 0;
    const CAN_KEEP: bool = C::Out::KEEP.is_some();

    fn start(&mut self, _: &mut Context<'_>) {}

    fn end(&mut self) -> Result<(), BoxError> {
        self.finish()
    }

    fn answer(&mut self, cx: &mut Context<'_>, max_jobs: usize, answer: Answer) {
        answer_on(self, cx, max_jobs, answer);
    }

    #[inline(always)]
    fn pull<'a>(
        &mut self,
        _: &mut Context<'_>,
        _: usize,
        input: &'a [u8],
        is_last: bool,
    ) -> Result<Decoded<'a, C::In>, BoxError> {
        if is_last { self.decode_last(input) } else { self.decode(input) }
    }

    #[inline(always)]
    fn push(
        &mut self,
        message: <C::Out as Message>::Of<'_>,
        output: &mut Vec<u8>,
    ) -> Result<(), BoxError> {
        self.encode(message, output)
    }
}

/// A stage on top of a [`Stack`].
#[derive(Debug)]
pub struct Stacked<Below, S>(pub(crate) Below, pub(crate) S);

impl<Below: Stack, S: Stage<Below::In, Below::Out>> Stack for Stacked<Below, S> {
    type In = S::In;
    type Out = S::Out;

    const DEPTH: usize = Below::DEPTH + 1;
    const CAN_KEEP: bool = Below::CAN_KEEP && S::Out::KEEP.is_some();

    fn start(&mut self, cx: &mut Context<'_>) {
        self.0.start(cx);
        self.1.on_active(cx);
    }

    fn end(&mut self) -> Result<(), BoxError> {
        self.0.end()
    }

    fn answer(&mut self, cx: &mut Context<'_>, max_jobs: usize, answer: Answer) {
        if answer.depth == Self::DEPTH {
            answer_on(self, cx, max_jobs, answer);
        } else {
            self.0.answer(cx, max_jobs, answer);
        }
    }

    #[inline(always)]
    fn pull<'a>(
        &mut self,
        cx: &mut Context<'_>,
        max_jobs: usize,
        input: &'a [u8],
        is_last: bool,
    ) -> Result<Decoded<'a, S::In>, BoxError> {
        Ok(match self.0.pull(cx, max_jobs, input, is_last)? {
            Decoded::Message(used, message) => {
                let passed = self.1.inbound(
                    &mut MessageContext::new(cx, max_jobs, &mut self.0),
                    Inbound(message),
                )?;
                passed
                    .map_or(Decoded::Skipped(used, None), |message| Decoded::Message(used, message))
            }
            Decoded::Skipped(used, error) => Decoded::Skipped(used, error),
            Decoded::NeedMore => Decoded::NeedMore,
        })
    }

    #[inline(always)]
    fn push(
        &mut self,
        message: <S::Out as Message>::Of<'_>,
        output: &mut Vec<u8>,
    ) -> Result<(), BoxError> {
        self.1.outbound(message, |message| self.0.push(message, output))
    }
}

impl<S: Stack> Encode<S::Out> for S {
    #[inline(always)]
    fn encode_into(
        &mut self,
        message: <S::Out as Message>::Of<'_>,
        output: &mut Vec<u8>,
    ) -> Result<(), BoxError> {
        self.push(message, output)
    }

    fn depth(&self) -> usize {
        S::DEPTH
    }
}

/// Runs a job's reply with a context that writes to the top of `stack`.
fn answer_on<S: Stack>(stack: &mut S, cx: &mut Context<'_>, max_jobs: usize, answer: Answer) {
    if let Ok(reply) = answer.reply.downcast::<Reply<S::Out>>() {
        reply(&mut MessageContext::new(cx, max_jobs, stack));
    }
}
