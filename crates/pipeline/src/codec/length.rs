//! Frames whose length is known before their contents.

use std::hint::cold_path;

use channel::BoxError;

use super::{Codec, Decoded, FrameError, InvalidCodec, TooLong, end_of_input, unencodable};
use crate::Frame;

/// 16 MiB, and room for a header.
const DEFAULT_MAX: usize = 16 * 1024 * 1024 + 1024;

/// Frames with a length in their header.
///
/// A frame is `offset + width + value + adjustment` bytes long, and its first `strip` are removed.
/// Replies get a length field if that field is exactly what is stripped. If nothing is stripped
/// they must bring their own header, which is checked.
#[doc(alias = "LengthFieldBasedFrameDecoder", alias = "LengthFieldPrepender")]
#[derive(Clone, Debug)]
pub struct LengthField {
    offset: usize,
    width: Width,
    adjustment: i64,
    strip: Option<usize>,
    is_little_endian: bool,
    max: usize,
    too_long: TooLong,
    left_to_skip: u128,
    header: usize,
    stripped: usize,
    least: usize,
    /// A frame's length, less its field's value.
    overhead: i128,
}

/// The size of a length field, which is unsigned.
#[doc(alias = "lengthFieldLength")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Width {
    U8 = 1,
    U16 = 2,
    U24 = 3,
    U32 = 4,
    U64 = 8,
}

impl LengthField {
    /// A big-endian length, and then that many bytes, up to 16 MiB. The length is stripped.
    pub fn new(width: Width) -> Self {
        Self {
            offset: 0,
            width,
            adjustment: 0,
            strip: None,
            is_little_endian: false,
            max: DEFAULT_MAX,
            too_long: TooLong::Close,
            left_to_skip: 0,
            header: 0,
            stripped: 0,
            least: 0,
            overhead: 0,
        }
        .settled()
    }

    /// How many bytes come before the field.
    #[doc(alias = "lengthFieldOffset")]
    #[must_use]
    pub fn offset(self, offset: u32) -> Self {
        Self { offset: offset as usize, ..self }.settled()
    }

    /// What to add to the field's value to get the bytes after it. For a length that counts its own
    /// four bytes, -4.
    #[doc(alias = "lengthAdjustment", alias = "lengthIncludesLengthFieldLength")]
    #[must_use]
    pub fn adjustment(self, adjustment: i64) -> Self {
        Self { adjustment, ..self }.settled()
    }

    /// How many bytes to remove from the front of each frame. By default all up to the end of the
    /// field; in Netty, none.
    #[doc(alias = "initialBytesToStrip")]
    #[must_use]
    pub fn strip(self, bytes: usize) -> Self {
        Self { strip: Some(bytes), ..self }.settled()
    }

    /// Puts the field's least significant byte first.
    #[doc(alias = "byteOrder")]
    #[must_use]
    pub fn little_endian(self) -> Self {
        Self { is_little_endian: true, ..self }
    }

    /// The longest frame, header included. Above 64 MiB, raise the bootstrap's `max_unread` too.
    #[doc(alias = "maxFrameLength")]
    #[must_use]
    pub fn max_length(self, max: usize) -> Self {
        Self { max, ..self }
    }

    /// What to do with a longer frame. By default it closes the channel; Netty skips it.
    #[must_use]
    pub fn too_long(self, too_long: TooLong) -> Self {
        Self { too_long, ..self }
    }

    /// The length of the frame that `input` starts with, once its header is there.
    #[inline(always)]
    fn frame_length(&self, input: &[u8]) -> Option<i128> {
        let field = input.get(self.offset..self.header)?;
        let push = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        let value = match (field.try_into(), self.is_little_endian) {
            (Ok(four), false) => u32::from_be_bytes(four).into(),
            (_, false) => field.iter().fold(0, push),
            (_, true) => field.iter().rfold(0, push),
        };
        Some(i128::from(value) + self.overhead)
    }

    /// Works out, once, what each frame would otherwise have to.
    fn settled(self) -> Self {
        let header = self.offset + self.width as usize;
        let stripped = self.strip.unwrap_or(header);
        let overhead = i128::from(self.adjustment) + header as i128;
        Self { header, stripped, least: stripped.max(header), overhead, ..self }
    }

    #[cold]
    fn refuse<'a>(&mut self, input: &[u8], length: i128) -> Result<Decoded<'a, Frame>, BoxError> {
        if length < self.least as i128 {
            return Err(FrameError::Corrupt { length, least: self.least }.into());
        }
        let report = self.too_long.at_start(self.max)?;
        self.left_to_skip = length as u128;
        Ok(self.skip(input, report))
    }

    #[cold]
    fn skip<'a>(&mut self, input: &[u8], report: Option<BoxError>) -> Decoded<'a, Frame> {
        let count = self.left_to_skip.min(input.len() as u128);
        self.left_to_skip -= count;
        Decoded::Skipped(
            count as usize,
            report.or_else(|| self.too_long.at_end(self.max).filter(|_| self.left_to_skip == 0)),
        )
    }
}

impl Codec for LengthField {
    type In = Frame;
    type Out = Frame;

    #[inline(always)]
    fn decode<'a>(&mut self, input: &'a [u8]) -> Result<Decoded<'a, Frame>, BoxError> {
        if self.left_to_skip > 0 {
            return Ok(self.skip(input, None));
        }
        let Some(length) = self.frame_length(input) else { return Ok(Decoded::NeedMore) };
        match usize::try_from(length) {
            Ok(length) if self.least <= length && length <= self.max => {
                if length > input.len() {
                    cold_path();
                    return Ok(Decoded::NeedMore);
                }
                Ok(Decoded::Message(length, &input[self.stripped..length]))
            }
            _ => self.refuse(input, length),
        }
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        end_of_input(self.left_to_skip > 0, self.max)
    }

    #[inline(always)]
    fn encode(&mut self, frame: &[u8], output: &mut Vec<u8>) -> Result<(), BoxError> {
        let width = self.width as usize;
        match (self.offset, self.stripped) {
            (_, 0) if self.frame_length(frame) == Some(frame.len() as i128) => {}
            (_, 0) => return unencodable(frame, "its own length field says otherwise"),
            (0, strip) if strip == width => {
                let value = (frame.len() as u64).checked_sub_signed(self.adjustment);
                let Some(value) = value.filter(|&value| value <= u64::MAX >> (64 - 8 * width))
                else {
                    return unencodable(frame, "its length does not fit the field");
                };
                match (self.width, self.is_little_endian) {
                    (Width::U32, false) => output.extend_from_slice(&(value as u32).to_be_bytes()),
                    (_, false) => output.extend_from_slice(&value.to_be_bytes()[8 - width..]),
                    (_, true) => output.extend_from_slice(&value.to_le_bytes()[..width]),
                }
            }
            _ => {
                return unencodable(
                    frame,
                    "more than the length is stripped, so the header cannot be rebuilt; use `strip(0)`",
                );
            }
        }
        output.extend_from_slice(frame);
        Ok(())
    }
}

/// Frames that are all the same length.
#[doc(alias = "FixedLengthFrameDecoder")]
#[derive(Clone, Debug)]
pub struct FixedLength(usize);

impl FixedLength {
    /// Cuts every `length` bytes.
    ///
    /// # Errors
    ///
    /// If that is zero.
    pub fn new(length: usize) -> Result<Self, InvalidCodec> {
        (length > 0)
            .then_some(Self(length))
            .ok_or(InvalidCodec("a frame must have at least one byte"))
    }
}

impl Codec for FixedLength {
    type In = Frame;
    type Out = Frame;

    #[inline(always)]
    fn decode<'a>(&mut self, input: &'a [u8]) -> Result<Decoded<'a, Frame>, BoxError> {
        Ok(input.get(..self.0).map_or(Decoded::NeedMore, |frame| Decoded::Message(self.0, frame)))
    }

    #[inline(always)]
    fn encode(&mut self, frame: &[u8], output: &mut Vec<u8>) -> Result<(), BoxError> {
        if frame.len() != self.0 {
            return unencodable(frame, "that is not the fixed length");
        }
        output.extend_from_slice(frame);
        Ok(())
    }
}
