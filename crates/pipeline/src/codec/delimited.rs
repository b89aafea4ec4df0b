//! Frames that end in a delimiter.

use std::sync::Arc;

use channel::BoxError;

use super::{Codec, Decoded, InvalidCodec, TooLong, end_of_input, unencodable};
use crate::Frame;

const DEFAULT_MAX: usize = 1024 * 1024;

/// Lines that end in LF or CRLF. Replies get an LF; one that contains an LF is refused, so that a
/// peer's text cannot pose as a second line.
#[doc(alias = "LineBasedFrameDecoder", alias = "LineEncoder")]
pub type Lines = Delimited<LineEnd>;

/// Frames that end in any of several delimiters. The one that starts first wins, and then the one
/// listed first. Replies get the first listed; one that would be cut elsewhere is refused.
#[doc(alias = "DelimiterBasedFrameDecoder")]
#[derive(Clone, Debug)]
pub struct Delimited<D = Delimiters> {
    delimiter: D,
    max: usize,
    strips: bool,
    too_long: TooLong,
    /// No delimiter starts before this, so a long frame is searched only once.
    searched: usize,
    is_skipping: bool,
}

impl Lines {
    /// Lines of up to 1 MiB.
    pub fn new() -> Self {
        Self::ending_in(LineEnd(b"\n"))
    }

    /// Ends replies in CRLF.
    #[must_use]
    pub fn crlf(self) -> Self {
        Self { delimiter: LineEnd(b"\r\n"), ..self }
    }
}

impl Default for Lines {
    fn default() -> Self {
        Self::new()
    }
}

impl Delimited {
    /// Frames of up to 1 MiB.
    ///
    /// # Errors
    ///
    /// If there is no delimiter, or one is empty.
    pub fn by(
        delimiters: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Self, InvalidCodec> {
        let delimiters: Arc<[Vec<u8>]> =
            delimiters.into_iter().map(|it| it.as_ref().into()).collect();
        if delimiters.is_empty() || delimiters.iter().any(Vec::is_empty) {
            return Err(InvalidCodec("it needs at least one delimiter, and none may be empty"));
        }
        Ok(Self::ending_in(Delimiters(delimiters)))
    }
}

impl<D: Delimiter> Delimited<D> {
    /// The longest frame, not counting its delimiter.
    #[doc(alias = "maxFrameLength")]
    #[must_use]
    pub fn max_length(self, max: usize) -> Self {
        Self { max, ..self }
    }

    /// Leaves the delimiter on each frame. Replies must then bring their own.
    #[doc(alias = "stripDelimiter")]
    #[must_use]
    pub fn keep_delimiter(self) -> Self {
        Self { strips: false, ..self }
    }

    /// What to do with a longer frame. By default it closes the channel; Netty skips it.
    #[must_use]
    pub fn too_long(self, too_long: TooLong) -> Self {
        Self { too_long, ..self }
    }

    fn ending_in(delimiter: D) -> Self {
        Self {
            delimiter,
            max: DEFAULT_MAX,
            strips: true,
            too_long: TooLong::Close,
            searched: 0,
            is_skipping: false,
        }
    }

    #[inline]
    fn cut<'a>(&mut self, input: &'a [u8], is_last: bool) -> Result<Decoded<'a, Frame>, BoxError> {
        let (len, delimiter) = self.delimiter.find(input, self.searched.min(input.len()), is_last);
        self.searched = 0;
        if len > self.max && !self.is_skipping {
            let report = self.too_long.at_start(self.max)?;
            self.is_skipping = true;
            return Ok(Decoded::Skipped(len, report));
        }
        Ok(match (delimiter, self.is_skipping) {
            (Some(delimiter), false) => Decoded::Message(
                len + delimiter,
                &input[..if self.strips { len } else { len + delimiter }],
            ),
            (Some(delimiter), true) => {
                self.is_skipping = false;
                Decoded::Skipped(len + delimiter, self.too_long.at_end(self.max))
            }
            (None, true) if len > 0 => Decoded::Skipped(len, None),
            (None, _) => {
                self.searched = len;
                Decoded::NeedMore
            }
        })
    }
}

impl<D: Delimiter> Codec for Delimited<D> {
    type In = Frame;
    type Out = Frame;

    #[inline]
    fn decode<'a>(&mut self, input: &'a [u8]) -> Result<Decoded<'a, Frame>, BoxError> {
        self.cut(input, false)
    }

    fn decode_last<'a>(&mut self, input: &'a [u8]) -> Result<Decoded<'a, Frame>, BoxError> {
        self.cut(input, true)
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        end_of_input(self.is_skipping, self.max)
    }

    #[inline]
    fn encode(&mut self, frame: &[u8], output: &mut Vec<u8>) -> Result<(), BoxError> {
        let start = output.len();
        output.extend_from_slice(frame);
        if self.strips {
            output.extend_from_slice(self.delimiter.ending());
            if !self.delimiter.is_one_frame(&output[start..], frame.len()) {
                return unencodable(frame, "it contains a delimiter");
            }
        }
        Ok(())
    }
}

/// How a [`Delimited`] finds the end of a frame.
pub trait Delimiter: 'static {
    /// Where the first delimiter at or after `from` starts, and its length. If there is none yet,
    /// where one still could start.
    fn find(&self, input: &[u8], from: usize, is_last: bool) -> (usize, Option<usize>);

    fn ending(&self) -> &[u8];

    /// Whether `encoded`, which is a frame of `len` bytes and the ending, reads back as one frame.
    fn is_one_frame(&self, encoded: &[u8], len: usize) -> bool {
        self.find(encoded, 0, true).0 == len
    }
}

#[derive(Clone, Debug)]
pub struct LineEnd(&'static [u8]);

impl Delimiter for LineEnd {
    #[inline]
    fn find(&self, input: &[u8], from: usize, is_last: bool) -> (usize, Option<usize>) {
        let before_cr = |end: usize| end - usize::from(input[..end].ends_with(b"\r"));
        match memchr::memchr(b'\n', &input[from..]).map(|at| from + at) {
            Some(at) => (before_cr(at), Some(at + 1 - before_cr(at))),
            None if is_last => (input.len(), None),
            None => (before_cr(input.len()), None),
        }
    }

    #[inline]
    fn ending(&self) -> &[u8] {
        self.0
    }

    #[inline]
    fn is_one_frame(&self, encoded: &[u8], len: usize) -> bool {
        memchr::memchr(b'\n', &encoded[..len]).is_none()
    }
}

#[derive(Clone, Debug)]
pub struct Delimiters(Arc<[Vec<u8>]>);

impl Delimiter for Delimiters {
    fn find(&self, input: &[u8], mut from: usize, is_last: bool) -> (usize, Option<usize>) {
        let next = |rest: &[u8]| match &self.0[..] {
            [only] => memchr::memchr(only[0], rest),
            all => rest.iter().position(|byte| all.iter().any(|it| it[0] == *byte)),
        };
        while let Some(at) = next(&input[from..]).map(|at| from + at) {
            for delimiter in self.0.iter() {
                if input[at..].starts_with(delimiter) {
                    return (at, Some(delimiter.len()));
                }
                // Settling for a later match would make the result depend on how the input is
                // split.
                if !is_last && delimiter.starts_with(&input[at..]) {
                    return (at, None);
                }
            }
            from = at + 1;
        }
        (input.len(), None)
    }

    fn ending(&self) -> &[u8] {
        &self.0[0]
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Counts the bytes that each search covers.
    struct Counted(Cell<usize>);

    impl Delimiter for Counted {
        fn find(&self, input: &[u8], from: usize, is_last: bool) -> (usize, Option<usize>) {
            let found = LineEnd(b"\n").find(input, from, is_last);
            self.0.set(self.0.get() + found.0 + found.1.unwrap_or(0) - from);
            found
        }

        fn ending(&self) -> &[u8] {
            b"\n"
        }
    }

    #[test]
    fn a_long_line_that_comes_in_pieces_is_searched_once() {
        let mut codec = Delimited::ending_in(Counted(Cell::new(0))).max_length(usize::MAX);
        let line = [vec![b'x'; 4 << 20], vec![b'\n']].concat();
        for len in (64..line.len()).step_by(64) {
            assert!(matches!(codec.decode(&line[..len]), Ok(Decoded::NeedMore)));
        }
        assert!(
            matches!(codec.decode(&line), Ok(Decoded::Message(_, frame)) if frame.len() == 4 << 20)
        );
        assert_eq!(codec.delimiter.0.get(), line.len());
    }
}
