//! The way out: from a write, through the stages, to the socket.

use std::io::{self, ErrorKind, IoSlice};
use std::mem::{self, DropGuard};

use executor_core::executor_name;

use super::Machine;
use super::lifecycle::{Output, Phase};
use super::places::Cursor;
use super::waiting::{Segment, Waiting};
use crate::mailbox::{Mail, Take};
use crate::queue::ByteQueue;
use crate::{ChannelError, CloseReason};

/// A write this large is offered to the socket at once, which saves copying what that takes.
const WRITE_THROUGH_FROM: usize = 16 * 1024;
const SLICES_PER_WRITE: usize = 64;

/// Where the next write goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// To the bytes that are ready to be sent.
    Direct,
    /// Behind a held place.
    Waiting,
    /// Nowhere, since the output has been closed.
    Closed,
}

impl Machine<'_> {
    #[inline]
    pub(crate) fn accepts_writes(&self) -> bool {
        match self.cursor {
            Cursor::Back => self.state.lifecycle.output() == Output::Open,
            cursor => cursor == Cursor::Place,
        }
    }

    /// Brings in what other threads have written, so that the next write comes after it.
    #[inline(always)]
    pub(crate) fn route(&mut self, take: Take) -> Route {
        let state = &self.state;
        if state.lifecycle.output() == Output::Open && !state.is_waiting && !state.has_mail() {
            Route::Direct
        } else {
            self.find_route(take)
        }
    }

    #[cold]
    fn find_route(&mut self, take: Take) -> Route {
        if !self.accepts_writes() {
            tracing::debug!(executor = executor_name(), channel = %self.state.id, "ignored a write after the output was closed");
            return Route::Closed;
        }
        if self.cursor == Cursor::Back && self.state.has_mail() {
            self.empty_mailbox(take);
        }
        if self.is_behind_place() { Route::Waiting } else { Route::Direct }
    }

    pub(super) fn is_behind_place(&self) -> bool {
        let is_ahead =
            |it: &Waiting| it.has_replies() || self.cursor == Cursor::Back && it.has_calls();
        self.state.waiting().is_some_and(is_ahead)
    }

    #[inline]
    pub(crate) fn write_copy(&mut self, bytes: &[u8]) {
        match self.route(Take::All) {
            Route::Direct if bytes.len() >= WRITE_THROUGH_FROM => self.write_through(bytes),
            route => self.put(route, |queue| queue.back().extend_from_slice(bytes)),
        }
    }

    /// Lets `add` add to the queue that `route` names.
    #[inline(always)]
    pub(crate) fn put(&mut self, route: Route, add: impl FnOnce(&mut ByteQueue)) {
        match route {
            Route::Direct => add(self.direct_queue()),
            Route::Waiting => self.put_behind_place(add),
            Route::Closed => {}
        }
    }

    /// Lets `encode` append to the queue that `route` names. If it fails or panics, what it appended
    /// is taken back.
    #[inline(always)]
    pub(crate) fn put_encoded<E>(
        &mut self,
        route: Route,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        if route != Route::Direct {
            return self.put_encoded_behind_place(route, encode);
        }
        let buffer = self.direct_queue().back();
        let len = buffer.len();
        let mut undo = DropGuard::new(buffer, |buffer| buffer.truncate(len));
        encode(&mut undo)?;
        DropGuard::dismiss(undo);
        Ok(())
    }

    #[cold]
    fn put_encoded_behind_place<E>(
        &mut self,
        route: Route,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        if route == Route::Waiting {
            let mut bytes = Vec::new();
            encode(&mut bytes)?;
            self.put_behind_place(|queue| queue.push_shared(&bytes.into()));
        }
        Ok(())
    }

    #[inline(always)]
    fn direct_queue(&mut self) -> &mut ByteQueue {
        let home = self.home;
        match self.state.top_queue() {
            Some(queue) => queue,
            empty => {
                std::hint::cold_path();
                home.hub.pool.fill(empty)
            }
        }
    }

    #[cold]
    fn put_behind_place(&mut self, add: impl FnOnce(&mut ByteQueue)) {
        self.state.waiting_mut().write(self.cursor != Cursor::Back, add);
        self.state.note_waiting();
    }

    /// The work of a place is ahead of all mail, and leaves it where it is.
    #[inline]
    pub(super) fn take_mail(&mut self) {
        if self.state.has_mail() && self.cursor == Cursor::Back {
            self.empty_mailbox(Take::All);
        }
    }

    /// Takes no more writes, from anyone. The caller then changes the life cycle to match.
    pub(super) fn stop_writes(&mut self, how: Cursor) {
        if self.state.lifecycle.output() == Output::Open {
            self.empty_mailbox(Take::Last);
        }
        if self.cursor != Cursor::Back {
            self.cursor = self.cursor.max(how);
        }
    }

    /// Netty: `AbstractUnsafe#flush0`.
    #[inline]
    pub(super) fn flush(&mut self) {
        // First, or a promise would look passed only because the bytes ahead of it were dropped.
        self.fail_queues_if_broken();
        while self.state.lifecycle.phase() != Phase::Connecting && !self.state.lifecycle.is_over() {
            self.encode();
            if !self.can_write() || self.writes_left == 0 {
                break;
            }
            self.write_socket(&[]);
        }
        while let Some(flushed) = self.state.wire.as_mut().and_then(|wire| wire.pop_passed_mark()) {
            flushed.succeed(());
        }
        self.fail_queues_if_broken();
        self.home.hub.pool.reclaim(&mut self.state.wire);
    }

    #[inline]
    fn fail_queues_if_broken(&mut self) {
        if self.state.lifecycle.output() == Output::Broken {
            self.state.fail_ready_queues(&self.state.reason().to_error());
        }
    }

    #[inline]
    pub(super) fn can_write(&self) -> bool {
        self.can_use_socket() && self.state.wire.as_ref().is_some_and(|wire| wire.len() > 0)
    }

    #[inline]
    fn can_use_socket(&self) -> bool {
        let state = &self.state;
        state.ready.writable
            && state.lifecycle.phase() != Phase::Connecting
            && !state.lifecycle.output_has_ended()
    }

    fn write_through(&mut self, mut bytes: &[u8]) {
        // A handler that has seen the channel unwritable must get to hear that it is writable.
        let is_plain = self.state.layers.is_empty() && !self.state.is_backlogged();
        if is_plain && self.can_use_socket() && self.writes_left > 0 {
            bytes = &bytes[self.write_socket(bytes)..];
        }
        if self.accepts_writes() {
            self.direct_queue().back().extend_from_slice(bytes);
        }
    }

    /// One gathering write of the queue and then `extra`. Returns how much of `extra` it took.
    fn write_socket(&mut self, extra: &[u8]) -> usize {
        let state = &mut *self.state;
        let Some(socket) = state.socket.as_mut() else { return 0 };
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
                // With stages, these bytes may be their own. `encode` knows.
                state.is_unanswered &= !state.layers.is_empty();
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
        self.stop_writes(Cursor::Finished);
        self.state.lifecycle.output_broke();
        self.state.ready.readable = true;
        self.state.ready.read_until_blocked = true;
        // The promises fail in `flush`, since this may be inside a handler's write.
        self.state.set_reason(CloseReason::Failed(error));
    }

    #[cold]
    fn empty_mailbox(&mut self, take: Take) {
        let Some(mailbox) = self.state.mailbox.take() else { return };
        let pool = &self.home.hub.pool;
        let state = &mut *self.state;
        mailbox.take(take, |mail| match mail {
            Mail::Bytes(bytes) if state.is_waiting => {
                state.waiting_mut().push_mail(Segment::Bytes(Box::new(mem::take(bytes))));
            }
            Mail::Bytes(bytes) => pool.fill(state.top_queue()).append(bytes),
            Mail::Call { event, may_write } => {
                state.waiting_mut().push_mail(Segment::call(event, may_write))
            }
        });
        self.state.mailbox = Some(mailbox);
        if self.cursor == Cursor::Back {
            self.release_bytes();
        }
    }
}
