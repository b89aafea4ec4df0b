//! The way out: from a write, through the stages, to the socket.

use std::io::{self, ErrorKind, IoSlice};
use std::mem;

use executor_core::executor_name;

use super::state::{Half, Phase};
use crate::queue::{self, ByteQueue};
use crate::{ChannelError, CloseReason, Context};

/// A write this large is offered to the socket at once, which saves copying what that takes.
const WRITE_THROUGH_FROM: usize = 16 * 1024;
const SLICES_PER_WRITE: usize = 64;

impl Context<'_> {
    #[inline]
    pub(crate) fn queue_copy(&mut self, bytes: &[u8]) {
        if bytes.len() >= WRITE_THROUGH_FROM {
            self.queue_large(bytes);
        } else if let Some(queue) = self.open_queue() {
            queue.back().extend_from_slice(bytes);
        }
    }

    /// The queue that writes go to, with every earlier write in it. `None` once the output is
    /// closed.
    #[inline(always)]
    pub(crate) fn open_queue(&mut self) -> Option<&mut ByteQueue> {
        if !self.state.accepts_writes() {
            self.log_late_write();
            return None;
        }
        self.take_mail();
        let home = self.home;
        Some(match self.state.top_queue() {
            Some(queue) => queue,
            empty => {
                std::hint::cold_path();
                home.hub.pool.fill(empty)
            }
        })
    }

    #[inline]
    pub(super) fn take_mail(&mut self) {
        if self.state.mailbox.as_ref().is_some_and(|mailbox| mailbox.has_mail()) {
            self.empty_mailbox(false);
        }
    }

    /// Takes no more writes, from anyone. What is queued is still sent.
    pub(crate) fn finish_output(&mut self) {
        if self.state.accepts_writes() {
            self.empty_mailbox(true);
            self.state.output = Half::Ending;
        }
    }

    /// Netty: `AbstractUnsafe#flush0`.
    #[inline]
    pub(super) fn flush(&mut self) {
        while self.state.phase != Phase::Connecting && !self.state.is_over {
            self.encode();
            if !self.can_write() || self.writes_left == 0 {
                break;
            }
            self.write_socket(&[]);
        }
        while let Some(flushed) = self.state.wire.as_mut().and_then(|wire| wire.pop_passed_mark()) {
            flushed.succeed(());
        }
        if self.state.is_broken {
            self.state.fail_queues(&self.state.reason().to_error());
        }
        self.home.hub.pool.reclaim(&mut self.state.wire);
    }

    #[inline]
    pub(super) fn can_write(&self) -> bool {
        self.can_use_socket() && self.state.wire.as_ref().is_some_and(|wire| wire.len() > 0)
    }

    #[inline]
    fn can_use_socket(&self) -> bool {
        let state = &self.state;
        state.ready.writable
            && state.phase != Phase::Connecting
            && state.output != Half::Ended
            && !state.is_over
    }

    fn queue_large(&mut self, mut bytes: &[u8]) {
        self.take_mail();
        // A handler that has seen the channel unwritable must get to hear that it is writable.
        let is_direct = self.state.accepts_writes()
            && self.state.layers.is_empty()
            && !self.state.is_backlogged();
        if is_direct && self.can_use_socket() && self.writes_left > 0 {
            bytes = &bytes[self.write_socket(bytes)..];
        }
        // Not `open_queue`: mail that came meanwhile must not land in the middle of this write.
        if self.state.accepts_writes() {
            self.home.hub.pool.fill(self.state.top_queue()).back().extend_from_slice(bytes);
        } else {
            self.log_late_write();
        }
    }

    /// One gathering write of the queue and then `extra`. Returns how much of `extra` it took.
    fn write_socket(&mut self, extra: &[u8]) -> usize {
        let state = &mut *self.state;
        let Some(socket) = &mut state.socket else { return 0 };
        let wire = self.home.hub.pool.fill(&mut state.wire);
        self.writes_left -= 1;
        let may_be_reset =
            state.extras.as_mut().is_some_and(|it| mem::take(&mut it.splice_may_hide_reset));

        let written = if wire.len() == 0 {
            socket.write(&[IoSlice::new(extra)])
        } else if wire.front().len() == wire.len() && extra.is_empty() {
            socket.write(&[IoSlice::new(wire.front())])
        } else {
            let mut slices = [IoSlice::new(&[]); SLICES_PER_WRITE];
            let all = wire.slices().chain((!extra.is_empty()).then_some(extra));
            let count =
                slices.iter_mut().zip(all).map(|(slot, bytes)| *slot = IoSlice::new(bytes)).count();
            socket.write(&slices[..count])
        };
        match written
            .and_then(|count| if count > 0 { Ok(count) } else { Err(ErrorKind::WriteZero.into()) })
        {
            Ok(count) => {
                let of_queue = count.min(wire.len());
                wire.consume(of_queue);
                state.sent += count as u64;
                self.home.hub.meters.count_written(count);
                return count - of_queue;
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => state.ready.writable = false,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::BrokenPipe && may_be_reset => {
                self.break_output(io::Error::from(ErrorKind::ConnectionReset).into());
            }
            Err(error) => self.break_output(error.into()),
        }
        0
    }

    /// The peer is gone. What it sent first may say why, so that is still read before the end.
    pub(super) fn break_output(&mut self, error: ChannelError) {
        self.finish_output();
        (self.state.output, self.state.is_broken) = (Half::Ended, true);
        self.state.ready.readable = true;
        self.state.ready.read_until_blocked = true;
        // The promises fail in `flush`, since this may be inside a handler's write.
        self.state.set_reason(CloseReason::Failed(error));
    }

    #[cold]
    fn empty_mailbox(&mut self, last: bool) {
        let Some(mailbox) = self.state.mailbox.take() else { return };
        let mut queue = self.state.top_queue().take();
        let events = |event| self.state.extras().events.push_back(event);
        mailbox.take(self.home.hub.pool.fill(&mut queue), last, events);
        if queue::cost(&queue) == 0 {
            self.home.hub.pool.reclaim(&mut queue);
        }
        (*self.state.top_queue(), self.state.mailbox) = (queue, Some(mailbox));
    }

    #[cold]
    fn log_late_write(&self) {
        tracing::debug!(executor = executor_name(), channel = %self.state.id, "ignored a write after the output was closed");
    }
}
