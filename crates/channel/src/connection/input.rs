//! The way in: from the socket, through the stages, to the handler.

use std::io::ErrorKind;
use std::mem;

use super::Machine;
use super::draining::Drain;
use super::lifecycle::{Input, Phase};
use super::turn::Turn;
use crate::config::READ_BUFFER;
use crate::queue::{self, ByteQueue, Slot};
use crate::{ChannelError, CloseReason};

const GATHER_FROM: usize = 48 * 1024;
/// A read of this size is part of a bulk transfer.
const LARGE_READ: usize = 16 * 1024;

impl Turn<'_> {
    /// Reads until the socket is empty, the channel is paused or the budget is spent. Says whether
    /// there was anything to try.
    ///
    /// Netty: `NioByteUnsafe#read`.
    #[inline]
    pub(super) fn read_round(&mut self) -> bool {
        if !self.cx.machine.wants_to_read() {
            return false;
        }
        let home = self.cx.machine.home;
        let buffer = &mut *home.hub.read_buffer(self.cx.machine.state.config.max_read_size);
        let mut heard = false;
        for _ in 0..self.cx.machine.state.config.max_reads_per_round {
            heard |= if self.cx.machine.can_reoffer() {
                self.offer(&[])
            } else if self.cx.machine.can_read_socket() {
                self.read_socket(buffer)
            } else {
                break;
            };
            // Replies that have paused the input may well fit in the socket.
            if self.cx.machine.state.is_backlogged() {
                self.settle();
            }
        }
        self.replace_handler();
        if heard && !self.cx.machine.state.lifecycle.is_over() {
            self.call(|handler, cx| handler.on_read_complete(cx));
        }
        if self.cx.machine.can_end_input() {
            self.end_input();
        }
        true
    }

    /// Says whether the handler has heard anything, or is about to hear of the end.
    #[inline]
    fn read_socket(&mut self, buffer: &mut [u8]) -> bool {
        if self.cx.machine.state.extras.is_some() && self.cx.machine.splice() {
            return false;
        }
        let state = &mut *self.cx.machine.state;
        let Some(socket) = state.socket.as_mut() else { return false };
        // A long message is gathered where it lies, which saves copying each piece there.
        let is_long = |tail: &&mut ByteQueue| {
            tail.len() >= GATHER_FROM && state.layers.is_empty() && buffer.len() == READ_BUFFER
        };
        let tail = state.tail.as_deref_mut().filter(is_long).map(ByteQueue::back);
        let is_gathered = tail.is_some();
        let read = match tail {
            None => socket.read(buffer),
            Some(tail) => {
                tail.reserve(buffer.len());
                socket.read_onto(tail, buffer)
            }
        };
        match read {
            Ok(0) => {
                state.socket_eof = true;
                state.note_taken_reset();
                state.close_input_from(0);
                state.lifecycle.is_active() && state.lifecycle.is_running()
            }
            Ok(count) => {
                // A short read saves the system call that would only say "would block".
                state.ready.readable = count >= buffer.len() || state.ready.read_until_blocked;
                state.large_reads = state.large_reads << 1 | u8::from(count >= LARGE_READ);
                self.cx.machine.home.hub.meters.count_read(count);
                self.cx.machine.note_read();
                self.receive(if is_gathered { &[] } else { &buffer[..count] }, 0)
            }
            Err(error) => {
                match error.kind() {
                    ErrorKind::WouldBlock => state.ready.readable = false,
                    ErrorKind::Interrupted => {}
                    _ => self.cx.machine.abort(CloseReason::Failed(error.into())),
                }
                false
            }
        }
    }

    /// Passes `bytes` up through the stages, starting at `first_layer`.
    fn receive(&mut self, bytes: &[u8], first_layer: usize) -> bool {
        let (state, home) = (&mut *self.cx.machine.state, self.cx.machine.home);
        if state.layers.len() == first_layer {
            return self.offer(bytes);
        }
        // A closing channel decodes too: the peer may be saying why it refuses what we sent.
        if state.lifecycle.input() != Input::Open || state.has_left_handshake() {
            return false;
        }
        let mut plain = state.decode(bytes, first_layer, &home.hub.pool);
        self.activate();
        let heard =
            plain.as_ref().is_some_and(|plain| plain.len() > 0 && self.offer(plain.front()));
        discard(&mut plain);
        home.hub.pool.reclaim(&mut plain);
        // At once, since a closing channel reads on, and the next read may find a reset.
        if !self.machine().state.lifecycle.is_running() && self.machine().can_end_input() {
            self.end_input();
        }
        heard
    }

    /// Lends the handler the tail and `fresh`, and keeps what it hands back.
    fn offer(&mut self, fresh: &[u8]) -> bool {
        let pool = &self.cx.machine.home.hub.pool;
        self.replace_handler();
        if !self.cx.machine.state.lifecycle.is_running() {
            self.cx.machine.discard_input();
            return false;
        }
        // The socket is not read while paused, except for a handshake.
        let is_lent = self.cx.machine.state.layers.is_empty() || self.cx.machine.is_listening();
        let layers = self.cx.machine.state.layers.len();
        let mut tail = self.cx.machine.state.tail.take();
        if !fresh.is_empty() {
            pool.rehouse(&mut tail, fresh.len());
        }
        self.cx.machine.saw_pause.set(!is_lent);
        match &mut tail {
            Some(tail) => {
                tail.back().extend_from_slice(fresh);
                let unread = if is_lent { self.lend(tail.front()) } else { tail.len() };
                tail.consume(tail.len() - unread);
            }
            None => {
                let unread = if is_lent { self.lend(fresh) } else { fresh.len() };
                if unread > 0 {
                    pool.fill(&mut tail).back().extend_from_slice(&fresh[fresh.len() - unread..]);
                }
            }
        }
        self.keep(tail, layers);
        is_lent
    }

    #[inline]
    fn lend(&mut self, bytes: &[u8]) -> usize {
        let machine = self.machine();
        machine.lent = bytes.len();
        machine.state.reoffer = false;
        machine.state.is_unanswered = true;
        if machine.state.drain != Drain::NotAsked {
            machine.note_input_while_draining();
        }
        if !self.cx.machine.forward(bytes) {
            self.call(|handler, cx| handler.on_read(cx, bytes));
        }
        self.cx.machine.lent = 0;
        mem::take(&mut self.cx.machine.unread)
    }

    /// Stores what was handed back, when there were `layers` stages.
    fn keep(&mut self, mut tail: Slot, layers: usize) {
        let (pool, limit) =
            (&self.cx.machine.home.hub.pool, self.cx.machine.state.config.max_unread);
        pool.reclaim(&mut tail);
        let Some(unread) = &tail else { return };
        if unread.len() > limit {
            self.cx.machine.reset(CloseReason::Failed(ChannelError::TooMuchUnread { limit }));
        } else if self.cx.machine.state.layers.len() > layers {
            self.receive(unread.front(), layers);
        } else if self.cx.machine.state.lifecycle.is_running() {
            self.cx.machine.state.reoffer |=
                self.cx.machine.saw_pause.get() || !self.cx.machine.is_listening();
            pool.rehouse(&mut tail, 0);
            self.cx.machine.state.tail = tail;
        }
    }

    fn end_input(&mut self) {
        self.replace_handler();
        // A new handler may want the tail, or may have paused.
        if self.cx.machine.can_reoffer() || !self.cx.machine.can_end_input() {
            return;
        }
        let state = &mut *self.cx.machine.state;
        state.lifecycle.input_ended();
        let tail = state.tail.take();
        match state.extras.as_mut().and_then(|extras| extras.input_error.take()) {
            Some(failure) => self.cx.machine.fail_with_input(*failure),
            None if !state.lifecycle.is_running() => {}
            None if !state.lifecycle.is_active() => self.cx.machine.close(CloseReason::PeerClosed),
            None => {
                let unread = tail.as_ref().map_or(&[][..], |tail| tail.front());
                if !self.cx.machine.forward_end(unread) {
                    self.call(|handler, cx| handler.on_input_closed(cx, unread));
                }
            }
        }
    }
}

impl Machine<'_> {
    #[inline]
    pub(super) fn wants_to_read(&self) -> bool {
        self.can_read_socket() || self.can_reoffer() || self.can_end_input()
    }

    /// The same, for a caller that knows whether the handler `is_listening`.
    pub(super) fn wants_to_read_if(&self, is_listening: bool) -> bool {
        self.can_read_socket_if(|| is_listening)
            || self.has_unseen_tail() && is_listening
            || self.can_end_input()
    }

    #[inline]
    fn is_listening(&self) -> bool {
        self.state.lifecycle.is_active() && !self.state.is_paused()
    }

    #[inline]
    fn can_read_socket(&self) -> bool {
        self.can_read_socket_if(|| self.is_listening())
    }

    #[inline(always)]
    fn can_read_socket_if(&self, is_listening: impl FnOnce() -> bool) -> bool {
        let (state, lifecycle) = (&self.state, &self.state.lifecycle);
        if !state.ready.readable
            || state.socket_eof
            || lifecycle.is_over()
            || lifecycle.phase() == Phase::Connecting
        {
            return false;
        }
        !lifecycle.is_running()
            || lifecycle.input() == Input::Open && (is_listening() || state.handshake().is_some())
    }

    #[inline]
    fn can_reoffer(&self) -> bool {
        self.has_unseen_tail() && self.is_listening()
    }

    #[inline]
    fn has_unseen_tail(&self) -> bool {
        self.state.reoffer && self.state.tail.is_some()
    }

    /// A closing channel has had input, which nobody will read.
    #[cold]
    fn discard_input(&mut self) {
        // The channel took the peer for idle, and it was not. Only a reset tells it that what it
        // sends goes nowhere.
        if self.state.drain == Drain::ClosesWhenIdle {
            self.state.lifecycle.reset();
        }
    }

    #[cold]
    fn fail_with_input(&mut self, error: ChannelError) {
        // What the peer has said explains more than a write that found it gone.
        if let CloseReason::Failed(ChannelError::Io(_)) = self.state.reason() {
            self.state.extras().reason = None;
        }
        self.reset(CloseReason::Failed(error.clone()));
        self.let_stages_say_why(&error);
    }

    /// The end of input comes after the bytes before it, and so waits while those are held back.
    #[inline]
    fn can_end_input(&self) -> bool {
        let state = &self.state;
        let is_clear = || {
            let has_unseen = state.reoffer && queue::cost(&state.tail) > 0;
            let waits = has_unseen || state.pauses.any();
            !state.lifecycle.is_running() || !state.lifecycle.is_active() || !waits
        };
        state.lifecycle.input() == Input::Ending && !state.lifecycle.is_over() && is_clear()
    }
}

fn discard(slot: &mut Slot) {
    if let Some(queue) = slot {
        queue.consume(queue.len());
    }
}
