//! The Redis protocol: requests as arrays of strings or as plain lines, and replies.

use core::fmt::NumBuffer;

use pipeline::prelude::*;

const MAX_REQUEST: usize = 32 << 20;
const MAX_INLINE: usize = 64 << 10;
const MAX_WORDS: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Resp {
    /// How far into an unfinished request the last call got, and how many words were still to come.
    progress: Option<(usize, usize)>,
}

/// The words of a request that has been checked, so they need no list.
#[derive(Clone)]
pub(crate) struct Words<'a> {
    rest: &'a [u8],
    is_inline: bool,
}

pub(crate) enum Reply<'a> {
    Status(&'a str),
    Error(&'a str),
    Integer(i64),
    Bulk(Option<&'a [u8]>),
}

impl Message for Words<'static> {
    type Of<'a> = Words<'a>;
}

impl Message for Reply<'static> {
    type Of<'a> = Reply<'a>;
}

impl Codec for Resp {
    type In = Words<'static>;
    type Out = Reply<'static>;

    #[inline(always)]
    fn decode<'a>(&mut self, input: &'a [u8]) -> Result<Decoded<'a, Self::In>, BoxError> {
        if input[0] != b'*' {
            let Some(end) = self.line_end(input)? else { return Ok(Decoded::NeedMore) };
            return Ok(Decoded::Message(end + 1, Words { rest: &input[..end], is_inline: true }));
        }
        let Some((count, start)) = header(input, b'*', MAX_WORDS)? else {
            return Ok(Decoded::NeedMore);
        };
        let (mut at, mut left) = self.progress.take().unwrap_or((start, count));
        while left > 0 {
            let end = header(&input[at..], b'$', MAX_REQUEST.saturating_sub(at))?
                .map(|(len, skip)| at + skip + len);
            match end.and_then(|end| Some((end, input.get(end..end + 2)?))) {
                Some((end, b"\r\n")) => (at, left) = (end + 2, left - 1),
                Some(_) => return Err("a string is longer than its length says".into()),
                None => {
                    self.progress = Some((at, left));
                    return Ok(Decoded::NeedMore);
                }
            }
        }
        Ok(Decoded::Message(at, Words { rest: &input[start..at], is_inline: false }))
    }

    fn encode(&mut self, reply: Reply<'_>, output: &mut Vec<u8>) -> Result<(), BoxError> {
        let (kind, body) = match reply {
            Reply::Status(text) => (b'+', text.as_bytes()),
            Reply::Error(text) => (b'-', text.as_bytes()),
            Reply::Bulk(None) => (b'$', &b"-1"[..]),
            Reply::Integer(number) => {
                put_line(output, b':', number.format_into(&mut NumBuffer::new()).as_bytes());
                return Ok(());
            }
            Reply::Bulk(Some(bytes)) => {
                put_line(output, b'$', bytes.len().format_into(&mut NumBuffer::new()).as_bytes());
                output.extend_from_slice(bytes);
                output.extend_from_slice(b"\r\n");
                return Ok(());
            }
        };
        put_line(output, kind, body);
        Ok(())
    }
}

impl Resp {
    fn line_end(&mut self, input: &[u8]) -> Result<Option<usize>, &'static str> {
        let (searched, _) = self.progress.take().unwrap_or_default();
        let input = &input[..input.len().min(MAX_INLINE)];
        match memchr::memchr(b'\n', &input[searched..]).map(|at| searched + at) {
            Some(end) => Ok(Some(end)),
            None if input.len() == MAX_INLINE => Err("an inline request is longer than 64 KiB"),
            None => {
                self.progress = Some((input.len(), 0));
                Ok(None)
            }
        }
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (word, rest) = if self.is_inline {
            inline_word(self.rest)?
        } else {
            let (len, rest) = digits(self.rest.get(1..)?);
            (&rest[2..2 + len], &rest[len + 4..])
        };
        self.rest = rest;
        Some(word)
    }
}

/// Reads a line such as `$5`, and returns the number and the line's length.
#[inline]
fn header(input: &[u8], kind: u8, max: usize) -> Result<Option<(usize, usize)>, &'static str> {
    let Some((&first, line)) = input.split_first() else { return Ok(None) };
    let (number, rest) = digits(line);
    match (first == kind, line.len() - rest.len(), rest) {
        (true, 1..=9, [b'\r', b'\n', ..]) if number <= max => {
            Ok(Some((number, input.len() - rest.len() + 2)))
        }
        (true, 1..=9, [b'\r', b'\n', ..]) => {
            Err("a request is longer than 32 MiB, or has over a million words")
        }
        (true, 0..=9, []) | (true, 1..=9, [b'\r']) => Ok(None),
        _ => Err("expected a length of at most nine digits, such as $5"),
    }
}

/// The number that `bytes` starts with, and what follows it.
#[inline]
fn digits(mut bytes: &[u8]) -> (usize, &[u8]) {
    let mut number = 0usize;
    while let [digit @ b'0'..=b'9', rest @ ..] = bytes {
        (number, bytes) = (number.wrapping_mul(10).wrapping_add(usize::from(digit - b'0')), rest);
    }
    (number, bytes)
}

/// The first word of a plain line, and the rest. Quotes keep spaces together. There are no escapes.
fn inline_word(line: &[u8]) -> Option<(&[u8], &[u8])> {
    match line.trim_ascii_start() {
        [] => None,
        [quote @ (b'"' | b'\''), rest @ ..] if rest.contains(quote) => {
            Some(split(rest, |byte| byte == quote))
        }
        rest => Some(split(rest, u8::is_ascii_whitespace)),
    }
}

fn split(bytes: &[u8], is_end: impl Fn(&u8) -> bool) -> (&[u8], &[u8]) {
    bytes.iter().position(is_end).map_or((bytes, &[]), |end| (&bytes[..end], &bytes[end + 1..]))
}

#[inline]
fn put_line(output: &mut Vec<u8>, kind: u8, body: &[u8]) {
    output.push(kind);
    output.extend_from_slice(body);
    output.extend_from_slice(b"\r\n");
}
