//! The way in: from the socket, through the stages, to the handler.

use std::io::ErrorKind;
use std::mem;

use super::state::{Half, Phase};
use super::turn::Turn;
use crate::config::READ_BUFFER;
use crate::queue::{self, ByteQueue, Slot};
use crate::{ChannelError, CloseReason, Context};

const GATHER_FROM: usize = 48 * 1024;

impl Turn<'_> {
    /// Reads until the socket is empty, the channel is paused or the budget is spent. Says whether
    /// there was anything to try.
    ///
    /// Netty: `NioByteUnsafe#read`.
    #[inline]
    pub(super) fn read_round(&mut self) -> bool {
        if !self.cx.wants_to_read() {
            return false;
        }
        let home = self.cx.home;
        let buffer = &mut *home.hub.read_buffer(self.cx.state.config.max_read_size);
        let mut heard = false;
        for _ in 0..self.cx.state.config.max_reads_per_round {
            heard |= if self.cx.can_reoffer() {
                self.offer(&[])
            } else if self.cx.can_read_socket() {
                self.read_socket(buffer)
            } else {
                break;
            };
            // Replies that have paused the input may well fit in the socket.
            if self.cx.state.is_backlogged() {
                self.settle();
            }
        }
        self.replace_handler();
        if heard && !self.cx.state.is_over {
            self.call(|handler, cx| handler.on_read_complete(cx));
        }
        if self.cx.can_end_input() {
            self.end_input();
        }
        true
    }

    /// Says whether the handler has heard anything, or is about to hear of the end.
    #[inline]
    fn read_socket(&mut self, buffer: &mut [u8]) -> bool {
        if self.cx.state.extras.is_some() && self.cx.splice() {
            return false;
        }
        let state = &mut *self.cx.state;
        let Some(socket) = &mut state.socket else { return false };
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
                state.phase == Phase::Active && !state.is_closing
            }
            Ok(count) => {
                // A short read saves the system call that would only say "would block".
                state.ready.readable = count >= buffer.len() || state.ready.read_until_blocked;
                self.cx.home.hub.meters.count_read(count);
                self.cx.note_read();
                self.receive(if is_gathered { &[] } else { &buffer[..count] }, 0)
            }
            Err(error) => {
                match error.kind() {
                    ErrorKind::WouldBlock => state.ready.readable = false,
                    ErrorKind::Interrupted => {}
                    _ => self.cx.begin_abort(CloseReason::Failed(error.into())),
                }
                false
            }
        }
    }

    /// Passes `bytes` up through the stages, starting at `first_layer`.
    fn receive(&mut self, bytes: &[u8], first_layer: usize) -> bool {
        let (state, home) = (&mut *self.cx.state, self.cx.home);
        if state.layers.len() == first_layer {
            return self.offer(bytes);
        }
        // A closing channel discards its input, unless its output waits for a handshake.
        if state.input != Half::Open || state.is_closing && state.handshake().is_none() {
            return false;
        }
        let mut plain = state.decode(bytes, first_layer, &home.hub.pool);
        self.activate();
        let heard =
            plain.as_ref().is_some_and(|plain| plain.len() > 0 && self.offer(plain.front()));
        discard(&mut plain);
        home.hub.pool.reclaim(&mut plain);
        heard
    }

    /// Lends the handler the tail and `fresh`, and keeps what it hands back.
    fn offer(&mut self, fresh: &[u8]) -> bool {
        let pool = &self.cx.home.hub.pool;
        self.replace_handler();
        if self.cx.state.is_closing {
            return false;
        }
        // The socket is not read while paused, except for a handshake.
        let is_lent = self.cx.state.layers.is_empty() || self.cx.is_listening();
        let layers = self.cx.state.layers.len();
        let mut tail = self.cx.state.tail.take();
        if !fresh.is_empty() {
            pool.rehouse(&mut tail, fresh.len());
        }
        self.cx.saw_pause.set(!is_lent);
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
        (self.cx.lent, self.cx.state.reoffer) = (bytes.len(), false);
        if !self.cx.forward(bytes) {
            self.call(|handler, cx| handler.on_read(cx, bytes));
        }
        self.cx.lent = 0;
        mem::take(&mut self.cx.unread)
    }

    /// Stores what was handed back, when there were `layers` stages.
    fn keep(&mut self, mut tail: Slot, layers: usize) {
        let (pool, limit) = (&self.cx.home.hub.pool, self.cx.state.config.max_unread);
        pool.reclaim(&mut tail);
        let Some(unread) = &tail else { return };
        if unread.len() > limit {
            self.cx.begin_close(CloseReason::Failed(ChannelError::TooMuchUnread { limit }));
        } else if self.cx.state.layers.len() > layers {
            self.receive(unread.front(), layers);
        } else if !self.cx.state.is_closing {
            self.cx.state.reoffer |= self.cx.saw_pause.get() || !self.cx.is_listening();
            pool.rehouse(&mut tail, 0);
            self.cx.state.tail = tail;
        }
    }

    fn end_input(&mut self) {
        self.replace_handler();
        // A new handler may want the tail, or may have paused.
        if self.cx.can_reoffer() || !self.cx.can_end_input() {
            return;
        }
        let state = &mut *self.cx.state;
        state.input = Half::Ended;
        let tail = state.tail.take();
        match state.extras.as_mut().and_then(|extras| extras.input_error.take()) {
            // Output that waits for a handshake will now wait for ever. Other output can still go.
            Some(failure) if state.handshake().is_some() => self.cx.fail_handshake(*failure),
            Some(failure) => self.cx.begin_close(CloseReason::Failed(*failure)),
            None if state.is_closing => {}
            None if state.phase != Phase::Active => self.cx.begin_close(CloseReason::PeerClosed),
            None => {
                let unread = tail.as_ref().map_or(&[][..], |tail| tail.front());
                if !self.cx.forward_end(unread) {
                    self.call(|handler, cx| handler.on_input_closed(cx, unread));
                }
            }
        }
    }
}

impl Context<'_> {
    #[inline]
    pub(super) fn wants_to_read(&self) -> bool {
        self.can_read_socket() || self.can_reoffer() || self.can_end_input()
    }

    #[inline]
    fn is_listening(&self) -> bool {
        self.state.phase == Phase::Active && !self.state.is_paused()
    }

    #[inline]
    fn can_read_socket(&self) -> bool {
        let state = &self.state;
        if !state.ready.readable
            || state.socket_eof
            || state.is_over
            || state.phase == Phase::Connecting
        {
            return false;
        }
        state.is_closing
            || state.input == Half::Open && (self.is_listening() || state.handshake().is_some())
    }

    #[inline]
    fn can_reoffer(&self) -> bool {
        self.state.reoffer && self.state.tail.is_some() && self.is_listening()
    }

    /// The end of input comes after the bytes before it, and so waits while those are held back.
    #[inline]
    fn can_end_input(&self) -> bool {
        let state = &self.state;
        let is_clear = || {
            let has_unseen = state.reoffer && queue::cost(&state.tail) > 0;
            let waits = has_unseen || state.paused || state.held;
            state.is_closing || state.phase != Phase::Active || !waits
        };
        state.input == Half::Ending && !state.is_over && is_clear()
    }
}

fn discard(slot: &mut Slot) {
    if let Some(queue) = slot {
        queue.consume(queue.len());
    }
}
