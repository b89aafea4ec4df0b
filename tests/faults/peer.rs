//! The other end of a channel's socket, which the test drives by hand.

use std::cell::RefCell;
use std::io::{self, ErrorKind, IoSlice};

use nio_loop::channel::socket2::{self, Domain, Type};
use nio_loop::channel::transport::{Pipe, Socket, Transport};
use nio_loop::channel::{ByteStage, Flow};
use nio_loop::prelude::*;
use tls::{Tls, TlsStage};

use crate::dice::Dice;
use crate::stream;
use crate::tls_settings::TLS;

const LARGEST_READ: usize = 256 * 1024;

thread_local! {
    static READ_BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; LARGEST_READ]);
}

/// How a peer's input has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Clean,
    /// Over TLS, any end without `close_notify`.
    Reset,
    /// The two look the same on a Unix socket, and during a handshake.
    Unclear,
}

/// It sends `stream` from its start, and keeps all that it receives.
pub(crate) struct Peer {
    /// `None` once it has left.
    socket: Option<Box<dyn Socket>>,
    has_resets: bool,
    /// A socket reports a reset only once, to a read or to a write.
    was_reset: bool,
    tls: Option<TlsStage>,
    /// TLS records that the socket has not taken yet.
    unsent: Vec<u8>,
    pub(crate) sent: usize,
    pub(crate) received: Vec<u8>,
    pub(crate) ending: Option<Ending>,
    pub(crate) has_finished: bool,
    /// It has left in a way that looks like the end of its output.
    pub(crate) has_left_quietly: bool,
}

impl Peer {
    /// Returns the channel's socket too. That is a pipe in memory, or a Unix socket, which the
    /// selector watches and which delivers at once.
    pub(crate) fn connect(dice: &Dice, speaks_tls: bool) -> (Self, Box<dyn Socket>) {
        let is_pipe = !dice.one_in(3);
        let [ours, theirs] = if is_pipe { pipes(dice) } else { unix_sockets(dice) };
        let peer = Self {
            socket: Some(ours),
            has_resets: is_pipe,
            was_reset: false,
            tls: speaks_tls.then(|| TLS.client.stage().unwrap()),
            unsent: Vec::new(),
            sent: 0,
            received: Vec::new(),
            ending: None,
            has_finished: false,
            has_left_quietly: false,
        };
        (peer, theirs)
    }

    pub(crate) fn has_left(&self) -> bool {
        self.socket.is_none()
    }

    pub(crate) fn speaks_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub(crate) fn send(&mut self, len: usize) {
        if self.has_finished || self.has_left() || len == 0 {
            return;
        }
        let bytes = stream(self.sent, len);
        self.sent += match &mut self.tls {
            Some(tls) => tls.outbound(bytes, &mut self.unsent).unwrap_or(0),
            None => self.write(bytes),
        };
        self.send_records();
    }

    pub(crate) fn finish_sending(&mut self) {
        let Some(socket) = self.socket.as_mut().filter(|_| !self.has_finished) else { return };
        self.has_finished = match &mut self.tls {
            Some(tls) => {
                tls.finish(&mut self.unsent);
                true
            }
            None => socket.shutdown_output().is_ok(),
        };
        self.send_records();
    }

    pub(crate) fn leave(&mut self, resets: bool) {
        let Some(mut socket) = self.socket.take() else { return };
        if resets {
            socket.reset_on_close();
        }
        self.has_left_quietly = !self.speaks_tls() && !(resets && self.has_resets);
    }

    /// Says whether anything moved.
    pub(crate) fn catch_up(&mut self) -> bool {
        let has_read = self.receive(LARGEST_READ);
        self.send_records() || has_read
    }

    /// Makes one read, and says whether it found anything.
    pub(crate) fn receive(&mut self, most: usize) -> bool {
        READ_BUFFER.with_borrow_mut(|buffer| {
            let Some(socket) = &mut self.socket else { return false };
            match socket.read(&mut buffer[..most]) {
                Ok(0) => {
                    self.note_end();
                    return false;
                }
                Ok(count) => self.decode(&buffer[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
                Err(error) => self.note_error(&error),
            }
            true
        })
    }

    fn decode(&mut self, wire: &[u8]) {
        let Some(tls) = &mut self.tls else { return self.received.extend_from_slice(wire) };
        if self.ending == Some(Ending::Unclear) {
            return;
        }
        assert_eq!(self.ending, None, "bytes came after close_notify");
        match tls.inbound(wire, &mut self.received) {
            Ok(Flow::Open) => {}
            Ok(Flow::Ended) => self.ending = Some(Ending::Clean),
            Err(error) => {
                assert!(self.received.is_empty(), "TLS failed after its handshake: {error}");
                self.ending = Some(Ending::Unclear);
            }
        }
    }

    fn note_end(&mut self) {
        if self.ending.is_some() {
            return;
        }
        self.ending = Some(match &self.tls {
            Some(tls) if tls.handshake().is_some() => Ending::Unclear,
            Some(_) => {
                assert!(self.was_reset || !self.has_resets, "neither close_notify nor a reset");
                Ending::Reset
            }
            None if !self.has_resets => Ending::Unclear,
            None if self.was_reset => Ending::Reset,
            None => Ending::Clean,
        });
    }

    fn note_error(&mut self, error: &io::Error) {
        self.was_reset |= error.kind() == ErrorKind::ConnectionReset;
    }

    /// Says whether the socket took any.
    fn send_records(&mut self) -> bool {
        let Some(tls) = &mut self.tls else { return false };
        let mut unsent = std::mem::take(&mut self.unsent);
        // The handshake has records of its own. A failure shows when the peer reads.
        let _ = tls.outbound(&[], &mut unsent);
        let count = if unsent.is_empty() { 0 } else { self.write(&unsent) };
        unsent.drain(..count);
        self.unsent = unsent;
        count > 0
    }

    fn write(&mut self, bytes: &[u8]) -> usize {
        let Some(socket) = &mut self.socket else { return 0 };
        socket.write(&[IoSlice::new(bytes)]).inspect_err(|it| self.note_error(it)).unwrap_or(0)
    }
}

fn pipes(dice: &Dice) -> [Box<dyn Socket>; 2] {
    let (one, other) = Pipe::pair(Address::Local("faults".into()), 256 + dice.size());
    [Box::new(one), Box::new(other)]
}

fn unix_sockets(dice: &Dice) -> [Box<dyn Socket>; 2] {
    let (one, other) = socket2::Socket::pair(Domain::UNIX, Type::STREAM, None).unwrap();
    [one, other].map(|socket| {
        socket.set_nonblocking(true).unwrap();
        socket.set_send_buffer_size(dice.size()).unwrap();
        NioEventLoop::stream(socket).unwrap()
    })
}
