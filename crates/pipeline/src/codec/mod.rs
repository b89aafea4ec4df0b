//! Between bytes and messages.

mod delimited;
mod length;

use channel::{BoxError, Channel, ChannelError};
pub use delimited::{Delimited, Lines};
pub use length::{FixedLength, LengthField, Width};

use crate::Message;

/// Cuts the input into messages, and turns replies into bytes.
///
/// # Netty
///
/// `ByteToMessageDecoder` and `MessageToByteEncoder`.
#[doc(alias = "ByteToMessageCodec", alias = "ByteToMessageDecoder", alias = "MessageToByteEncoder")]
pub trait Codec: 'static {
    /// What it decodes.
    type In: Message;
    /// What it encodes.
    type Out: Message;

    /// Looks for a message at the start of `input`, which is never empty.
    ///
    /// After [`Decoded::NeedMore`] the next input starts with the same bytes, so a codec can
    /// remember how far it has searched. It should refuse a message that is too long as soon as it
    /// knows.
    ///
    /// # Errors
    ///
    /// If the input is malformed, which closes the channel.
    fn decode<'a>(&mut self, input: &'a [u8]) -> Result<Decoded<'a, Self::In>, BoxError>;

    /// Appends `message` to `output`.
    ///
    /// # Errors
    ///
    /// If it cannot be encoded, which resets the channel.
    fn encode(
        &mut self,
        message: <Self::Out as Message>::Of<'_>,
        output: &mut Vec<u8>,
    ) -> Result<(), BoxError>;

    /// Like [`decode`](Self::decode), for what is left when the input has ended. If this still
    /// needs more, the channel fails with [`FrameError::Truncated`].
    ///
    /// # Errors
    ///
    /// The same.
    #[doc(alias = "decodeLast")]
    fn decode_last<'a>(&mut self, input: &'a [u8]) -> Result<Decoded<'a, Self::In>, BoxError> {
        self.decode(input)
    }

    /// The input has ended, and all of it has been used up.
    ///
    /// # Errors
    ///
    /// If it ended too soon, for a codec that uses bytes up before a message is whole.
    fn finish(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    /// Encodes `message` and writes it through a handle, from any thread.
    ///
    /// # Errors
    ///
    /// Those of [`encode`](Self::encode) and [`Channel::write`].
    fn write_to(
        &mut self,
        channel: &Channel,
        message: <Self::Out as Message>::Of<'_>,
    ) -> Result<(), ChannelError> {
        let mut bytes = Vec::new();
        self.encode(message, &mut bytes).map_err(ChannelError::other)?;
        channel.write_shared(bytes.into()).map_err(|refused| refused.cause)
    }
}

/// What a [`Codec`] found. Each number is how many bytes it has used up, which must be at least
/// one.
#[allow(missing_debug_implementations, reason = "a message need not be `Debug`")]
pub enum Decoded<'a, M: Message> {
    /// A whole message.
    Message(usize, M::Of<'a>),
    /// Bytes that are no message, and perhaps an error to report that does not close the channel.
    Skipped(usize, Option<BoxError>),
    /// Only the start of a message.
    NeedMore,
}

/// What a codec does with a frame that is over its maximum. No part of one is ever delivered.
#[doc(alias = "failFast")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TooLong {
    /// Closes the channel, as soon as that is known.
    #[default]
    Close,
    /// Reports it as soon as that is known, and skips it. Netty's `failFast`.
    ReportThenSkip,
    /// Skips it, and reports it at its end.
    SkipThenReport,
}

impl TooLong {
    /// What to report now that a frame is known to be too long.
    fn at_start(self, max: usize) -> Result<Option<BoxError>, BoxError> {
        match self {
            Self::Close => Err(FrameError::TooLong { max }.into()),
            Self::ReportThenSkip => Ok(Some(FrameError::TooLong { max }.into())),
            Self::SkipThenReport => Ok(None),
        }
    }

    fn at_end(self, max: usize) -> Option<BoxError> {
        (self == Self::SkipThenReport).then(|| FrameError::TooLong { max }.into())
    }
}

/// Why bytes could not be made into a frame, or a frame into bytes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// A frame is longer than the codec's maximum.
    #[doc(alias = "TooLongFrameException")]
    #[error("a frame is longer than the maximum of {max} bytes")]
    TooLong {
        /// The maximum.
        max: usize,
    },
    /// A length field gives a frame shorter than its own header, or than what is stripped.
    #[doc(alias = "CorruptedFrameException")]
    #[error("a length field gives a frame of {length} bytes, but it must have at least {least}")]
    Corrupt {
        /// The whole frame's length, by the field.
        length: i128,
        /// What it needs.
        least: usize,
    },
    /// The input ended inside a frame.
    #[error("the input ended {len} bytes into a frame")]
    Truncated {
        /// How much had arrived.
        len: usize,
    },
    /// The peer sent bytes in the clear after asking for TLS, which an attacker may have put there.
    #[error("plain bytes followed the request to start TLS")]
    BytesBeforeHandshake,
    /// A message cannot be sent in this format.
    #[error("cannot encode a frame of {len} bytes: {problem}")]
    Unencodable {
        /// The message's length.
        len: usize,
        /// Why not.
        problem: &'static str,
    },
}

/// A codec was described in a way that can match nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid codec: {0}")]
pub struct InvalidCodec(&'static str);

#[cold]
fn unencodable(frame: &[u8], problem: &'static str) -> Result<(), BoxError> {
    Err(FrameError::Unencodable { len: frame.len(), problem }.into())
}

/// A frame that is still being skipped has not ended, and may not have been reported.
fn end_of_input(is_skipping: bool, max: usize) -> Result<(), BoxError> {
    if is_skipping { Err(FrameError::TooLong { max }.into()) } else { Ok(()) }
}
