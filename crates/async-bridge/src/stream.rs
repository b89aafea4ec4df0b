//! A channel as an async byte stream.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{self, Poll, Waker, ready};
use std::{fmt, mem};

use channel::prelude::*;
use futures_lite::{AsyncBufRead, AsyncRead, AsyncWrite};

/// The channel pauses when this much waits to be read.
const READ_AHEAD: usize = 64 * 1024;
/// A stream that is waiting for input keeps buffers of up to this size.
const KEPT_CAPACITY: usize = 4096;
/// One write takes no more, so that a huge one is not copied ahead of the peer.
const LARGEST_WRITE: usize = 256 * 1024;

/// A channel to read and write with `await`, through the `futures-io` traits.
///
/// Writes flush themselves, and wait while the channel is unwritable. `close` ends the output.
/// Dropping the stream closes the channel, after what was written has been sent.
pub struct ChannelStream {
    channel: Channel,
    inbox: Inbox,
    /// Taken from the inbox, and read up to `position`.
    buffer: Vec<u8>,
    position: usize,
    writable: Option<ChannelPromise>,
}

/// What the channel's handler passes to the stream.
#[derive(Clone, Default)]
pub(crate) struct Inbox(Arc<Mutex<Input>>);

#[derive(Default)]
struct Input {
    bytes: Vec<u8>,
    end: Option<Result<(), ChannelError>>,
    reader: Option<Waker>,
    /// Set once the stream's owner has taken charge of closing at a shutdown.
    shutdown: Option<(Completer<()>, Promise<()>)>,
}

impl ChannelStream {
    pub(crate) fn new(channel: Channel, inbox: Inbox) -> Self {
        Self { channel, inbox, buffer: Vec::new(), position: 0, writable: None }
    }

    /// The channel underneath.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Completes when the loop begins to shut down. From this call on, a shutdown no longer closes
    /// the channel: it waits, up to its time-out, for the stream to be dropped. So a future can
    /// finish the reply that it is working on, though without the loop's timers.
    pub fn shutting_down(&self) -> Promise<()> {
        self.inbox.lock().shutdown.get_or_insert_with(Promise::pending).1.clone().uncancellable()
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

    /// There is nothing to do. To wait until the system has the bytes, await [`Channel::flushed`].
    fn poll_flush(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        self.channel.shutdown_output();
        Poll::Ready(Ok(()))
    }
}

impl Drop for ChannelStream {
    fn drop(&mut self) {
        self.channel.close();
    }
}

impl fmt::Debug for ChannelStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ChannelStream").field(&self.channel.id()).finish()
    }
}

impl Inbox {
    fn update<R>(&self, change: impl FnOnce(&mut Input) -> R) -> R {
        let mut input = self.lock();
        let (outcome, reader) = (change(&mut input), input.reader.take());
        drop(input);
        reader.into_iter().for_each(Waker::wake);
        outcome
    }

    fn lock(&self) -> MutexGuard<'_, Input> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

impl ChannelHandler for Inbox {
    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        let waiting = self.update(|input| {
            input.bytes.extend_from_slice(bytes);
            input.bytes.len()
        });
        if waiting >= READ_AHEAD {
            cx.hold_input(true);
        }
    }

    fn on_input_closed(&mut self, _: &mut Context<'_>, _: &[u8]) {
        self.update(|input| input.end = Some(Ok(())));
    }

    fn on_shutdown(&mut self, cx: &mut Context<'_>) {
        let Some((completer, signal)) = self.lock().shutdown.take() else { return cx.close() };
        completer.succeed(());
        self.lock().shutdown = Some((completer, signal));
    }

    /// Only the peer's own end of input reads as a clean one.
    fn on_inactive(&mut self, cx: &mut Context<'_>, reason: &CloseReason) {
        cx.log_failure(reason);
        self.update(|input| {
            _ = input
                .end
                .get_or_insert(Err(reason.error().cloned().unwrap_or(ChannelError::Closed)))
        });
    }
}

fn to_io(error: ChannelError) -> io::Error {
    let closed = matches!(error, ChannelError::Closed).then_some(ErrorKind::NotConnected);
    io::Error::new(error.io_kind().or(closed).unwrap_or(ErrorKind::Other), error)
}
