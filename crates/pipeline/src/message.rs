//! Kinds of message.

use std::fmt::{self, Debug};
use std::marker::PhantomData;

use crate::MessageContext;
use crate::context::Reply;

/// What a kept message is counted as besides its bytes, as in Netty.
const OVERHEAD: usize = 96;
/// The size of an [`Owned`] message is not known, so at most 64 of them wait behind a job.
const OWNED_SIZE: usize = 1024;

/// Names a type of message that may borrow, such as `&[u8]`, without naming a lifetime.
pub trait Message: Sized + 'static {
    /// The message itself.
    type Of<'a>;

    /// Copies a message that is written behind an [offloaded](MessageContext::offload) reply. It
    /// then passes the stages and the codec in its turn, so they see the order that the peer will.
    ///
    /// With `None`, a pipeline keeps that order by decoding nothing while a job is outstanding. A
    /// message that is written meanwhile, by a timer for example, is encoded at once.
    ///
    /// ```
    /// use pipeline::Kept;
    /// use pipeline::prelude::*;
    ///
    /// enum Pairs {}
    ///
    /// impl Message for Pairs {
    ///     type Of<'a> = (u32, &'a str);
    ///
    ///     const KEEP: Option<fn((u32, &str)) -> Kept<Self>> = Some(|(number, text)| {
    ///         let text = text.to_owned();
    ///         Kept::<Self>::new(text.len(), move |cx| cx.write((number, &text)))
    ///     });
    /// }
    /// ```
    const KEEP: Option<Keep<Self>> = None;
}

type Keep<M> = for<'a> fn(<M as Message>::Of<'a>) -> Kept<M>;

/// A message that waits for its turn. See [`Message::KEEP`].
pub struct Kept<M: Message> {
    pub(crate) size: usize,
    pub(crate) write: Reply<M>,
}

impl<M: Message> Kept<M> {
    /// `write` writes the message, which counts as `size` queued bytes until then.
    pub fn new(
        size: usize,
        write: impl FnOnce(&mut MessageContext<'_, '_, M>) + Send + 'static,
    ) -> Self {
        Self { size: size + OVERHEAD, write: Box::new(write) }
    }
}

impl<M: Message> Debug for Kept<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kept").field("size", &self.size).finish_non_exhaustive()
    }
}

/// Messages that are `&[u8]`.
#[doc(alias = "ByteBuf")]
#[derive(Debug)]
pub enum Frame {}

impl Message for Frame {
    type Of<'a> = &'a [u8];

    const KEEP: Option<Keep<Self>> = Some(|frame| {
        let frame = frame.to_vec();
        Kept::<Self>::new(frame.len(), move |cx| cx.write(&frame))
    });
}

/// Messages that are `&str`.
#[derive(Debug)]
pub enum Text {}

impl Message for Text {
    type Of<'a> = &'a str;

    const KEEP: Option<Keep<Self>> = Some(|text| {
        let text = text.to_owned();
        Kept::<Self>::new(text.len(), move |cx| cx.write(&text))
    });
}

/// Messages that are a `T`, and borrow nothing.
#[derive(Debug)]
pub struct Owned<T>(PhantomData<fn() -> T>);

impl<T: Send + 'static> Message for Owned<T> {
    type Of<'a> = T;

    const KEEP: Option<Keep<Self>> =
        Some(|value| Kept::<Self>::new(OWNED_SIZE, move |cx| cx.write(value)));
}

/// A kind of message that [`Logging`](crate::Logging) can show.
pub trait Describe: Message {
    /// One line, with anything unprintable escaped.
    fn describe(message: &Self::Of<'_>) -> String;
}

impl Describe for Frame {
    fn describe(frame: &&[u8]) -> String {
        frame.escape_ascii().to_string()
    }
}

impl Describe for Text {
    fn describe(text: &&str) -> String {
        text.escape_debug().to_string()
    }
}

impl<T: Debug + Send + 'static> Describe for Owned<T> {
    fn describe(value: &T) -> String {
        format!("{value:?}")
    }
}
