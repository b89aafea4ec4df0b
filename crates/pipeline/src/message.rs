//! Kinds of message.

use std::fmt::Debug;
use std::marker::PhantomData;

/// Names a type of message that may borrow, such as `&[u8]`, without naming a lifetime.
pub trait Message: 'static {
    /// The message itself.
    type Of<'a>;
}

/// Messages that are `&[u8]`.
#[doc(alias = "ByteBuf")]
#[derive(Debug)]
pub enum Frame {}

impl Message for Frame {
    type Of<'a> = &'a [u8];
}

/// Messages that are `&str`.
#[derive(Debug)]
pub enum Text {}

impl Message for Text {
    type Of<'a> = &'a str;
}

/// Messages that are a `T`, and borrow nothing.
#[derive(Debug)]
pub struct Owned<T>(PhantomData<fn() -> T>);

impl<T: 'static> Message for Owned<T> {
    type Of<'a> = T;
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

impl<T: Debug + 'static> Describe for Owned<T> {
    fn describe(value: &T) -> String {
        format!("{value:?}")
    }
}
