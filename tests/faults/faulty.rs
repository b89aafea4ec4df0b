//! A socket and a byte stage that misbehave in every way that they are allowed to.

use std::io::{self, ErrorKind, IoSlice};
use std::rc::Rc;
use std::task::Waker;

use nio_loop::channel::transport::{Endpoint, Socket, Source};
use nio_loop::channel::{BoxError, ByteStage, Flow};
use nio_loop::prelude::*;

use crate::Dice;
use crate::subject::Shared;

pub(crate) struct FaultySocket {
    pub(crate) inner: Box<dyn Socket>,
    pub(crate) dice: Dice,
    pub(crate) shared: Shared,
    pub(crate) waker: Option<Waker>,
    pub(crate) is_reset: bool,
}

impl FaultySocket {
    /// How many of `len` bytes an operation may move.
    fn allowance(&mut self, len: usize) -> io::Result<usize> {
        self.is_reset |= self.dice.strikes(200);
        if self.is_reset {
            return Err(ErrorKind::ConnectionReset.into());
        }
        if !self.dice.strikes(1) {
            return Ok(len);
        }
        // An event is owed for what is held back. Whichever way this goes, one more is spurious.
        (0..=self.dice.below(2)).for_each(|_| self.waker.iter().for_each(Waker::wake_by_ref));
        match self.dice.below(4) {
            0 => Err(ErrorKind::WouldBlock.into()),
            1 => Err(ErrorKind::Interrupted.into()),
            2 => Ok(len),
            _ => Ok(len.min(1 + self.dice.size())),
        }
    }
}

impl Source for FaultySocket {
    fn attach(
        &mut self,
        here: &LocalLoop,
        endpoint: Rc<dyn Endpoint>,
    ) -> Result<(), RegisterError> {
        self.waker = Some(endpoint.waker());
        self.inner.attach(here, endpoint)
    }

    fn detach(&mut self, here: &LocalLoop) {
        self.waker = None;
        self.inner.detach(here);
    }
}

impl Socket for FaultySocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.allowance(buffer.len())?;
        self.inner.read(&mut buffer[..len]).inspect(|count| self.shared.get().socket_read += count)
    }

    fn write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let written = match self.allowance(slices[0].len())? {
            len if len < slices[0].len() => self.inner.write(&[IoSlice::new(&slices[0][..len])]),
            _ => self.inner.write(slices),
        };
        written.inspect(|count| self.shared.get().socket_written += count)
    }

    fn shutdown_output(&mut self) -> io::Result<()> {
        self.inner.shutdown_output()
    }

    fn take_error(&self) -> Option<io::Error> {
        self.inner.take_error()
    }
}

impl Drop for FaultySocket {
    fn drop(&mut self) {
        self.dice.maybe_panic(2);
    }
}

/// Changes nothing, but takes its output in pieces.
pub(crate) struct FaultyStage(pub(crate) Dice);

impl ByteStage for FaultyStage {
    fn inbound(&mut self, wire: &[u8], plain: &mut Vec<u8>) -> Result<Flow, BoxError> {
        self.0.maybe_panic(100);
        plain.extend_from_slice(wire);
        if self.0.strikes(100) { Err("corrupt".into()) } else { Ok(Flow::Open) }
    }

    fn outbound(&mut self, plain: &[u8], wire: &mut Vec<u8>) -> Result<usize, BoxError> {
        self.0.maybe_panic(400);
        let taken = &plain[..plain.len().min(1 + self.0.size())];
        wire.extend_from_slice(taken);
        if self.0.strikes(400) { Err("unencodable".into()) } else { Ok(taken.len()) }
    }
}

impl Drop for FaultyStage {
    fn drop(&mut self) {
        self.0.maybe_panic(2);
    }
}
