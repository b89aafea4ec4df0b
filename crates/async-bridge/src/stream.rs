//! A channel as an async byte stream.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{self, Poll, ready};
use std::{fmt, mem};

use channel::internal;
use channel::prelude::*;
use futures_lite::{AsyncBufRead, AsyncRead, AsyncWrite};

use crate::dropped;
use crate::inbox::{Inbox, READ_AHEAD};

/// A stream that is waiting for input keeps buffers of up to this size.
const KEPT_CAPACITY: usize = 4096;
/// One write takes no more, so that a huge one is not copied ahead of the peer.
const LARGEST_WRITE: usize = 256 * 1024;

/// A channel to read and write with `await`, through the `futures-io` traits.
///
/// Writes flush themselves, and wait while the channel is unwritable. `flush` waits until the system
/// has what was written, and `close` until it has the end of the output too. Both fail if the
/// channel has.
///
/// Dropping the stream closes the channel, after what was written. If the future that drops it
/// panics, is cancelled or fails, the peer gets those bytes and then a reset.
pub struct ChannelStream {
    channel: Channel,
    inbox: Inbox,
    /// Taken from the inbox, and read up to `position`.
    buffer: Vec<u8>,
    position: usize,
    writable: Option<ChannelPromise>,
    /// Something has been written that `flushing` does not cover.
    needs_flush: bool,
    flushing: Option<ChannelPromise>,
    has_closed: bool,
}

impl ChannelStream {
    pub(crate) fn new(channel: Channel, inbox: Inbox) -> Self {
        Self {
            channel,
            inbox,
            buffer: Vec::new(),
            position: 0,
            writable: None,
            needs_flush: false,
            flushing: None,
            has_closed: false,
        }
    }

    /// The channel underneath.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Completes when the loop begins to shut down, or the server to drain. From this call on, that
    /// no longer closes the channel: it waits, up to its time-out, for the stream to be dropped.
    ///
    /// For a protocol that says goodbye, or a future that always waits for more than its next
    /// request. A stream that we connected is told once the accepted ones have finished.
    pub fn shutting_down(&self) -> Promise<()> {
        self.inbox.shutting_down()
    }

    /// `None` if the system has everything already.
    fn begin_flush(&self) -> Option<ChannelPromise> {
        if internal::flush_now(&self.channel) {
            return None;
        }
        let flushed = self.channel.flushed();
        // An output that has been closed takes no more promises, but its end covers everything.
        let is_refused = matches!(flushed.result(), Some(Err(_)));
        Some(if is_refused { self.channel.shutdown_output() } else { flushed })
    }

    fn poll_room(&mut self, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        if self.writable.is_some() || !self.channel.is_writable() {
            let room = ready!(
                Pin::new(self.writable.get_or_insert_with(|| self.channel.writable())).poll(cx)
            );
            self.writable = None;
            room.map_err(to_io)?;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncBufRead for ChannelStream {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.get_mut();
        if this.position == this.buffer.len() {
            this.position = 0;
            this.buffer.clear();
            let mut input = this.inbox.lock();
            mem::swap(&mut this.buffer, &mut input.bytes);
            match (this.buffer.len(), &input.end) {
                (0, Some(end)) => end.clone().map_err(to_io)?,
                (0, None) => {
                    [&mut this.buffer, &mut input.bytes]
                        .into_iter()
                        .for_each(|it| it.shrink_to(KEPT_CAPACITY));
                    input.reader = Some(cx.waker().clone());
                    return Poll::Pending;
                }
                (READ_AHEAD.., _) => this.channel.execute(|cx| cx.hold_input(false)),
                _ => {}
            }
        }
        Poll::Ready(Ok(&this.buffer[this.position..]))
    }

    fn consume(mut self: Pin<&mut Self>, count: usize) {
        self.position = (self.position + count).min(self.buffer.len());
    }
}

impl AsyncRead for ChannelStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let count = io::Read::read(&mut ready!(self.as_mut().poll_fill_buf(cx))?, buffer)?;
        self.consume(count);
        Poll::Ready(Ok(count))
    }
}

impl AsyncWrite for ChannelStream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_room(cx))?;
        self.needs_flush = true;
        self.inbox.set_sending(true);
        let mut written = 0;
        for slice in slices {
            let part = &slice[..slice.len().min(LARGEST_WRITE - written)];
            match self.channel.write(part) {
                Ok(()) => written += part.len(),
                Err(_) if written > 0 => break,
                Err(error) => return Poll::Ready(Err(to_io(error))),
            }
        }
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        if mem::take(&mut self.needs_flush) {
            self.flushing = self.begin_flush();
        }
        let outcome = match &mut self.flushing {
            Some(flushing) => ready!(Pin::new(flushing).poll(cx)),
            None => self.inbox.lock().failure.clone().map_or(Ok(()), Err),
        };
        self.flushing = None;
        self.needs_flush = outcome.is_err();
        Poll::Ready(outcome.map_err(to_io))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        if !mem::replace(&mut self.has_closed, true) {
            self.inbox.set_sending(false);
            self.needs_flush = false;
            self.flushing = Some(self.channel.shutdown_output());
        }
        self.poll_flush(cx)
    }
}

impl Drop for ChannelStream {
    fn drop(&mut self) {
        dropped::stream_was_dropped(self.channel.clone(), self.inbox.clone());
    }
}

impl fmt::Debug for ChannelStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ChannelStream").field(&self.channel.id()).finish()
    }
}

fn to_io(error: ChannelError) -> io::Error {
    let kind = match error {
        ChannelError::Closed => ErrorKind::NotConnected,
        ChannelError::Aborted => ErrorKind::ConnectionAborted,
        _ => error.io_kind().unwrap_or(ErrorKind::Other),
    };
    io::Error::new(kind, error)
}
