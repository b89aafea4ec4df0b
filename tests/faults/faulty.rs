//! A socket and a byte stage that misbehave in every way that they are allowed to.

use std::io::{self, ErrorKind, IoSlice};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;

use nio_loop::channel::transport::{Endpoint, Socket, Source};
use nio_loop::channel::{BoxError, ByteStage, Flow};
use nio_loop::prelude::*;

use crate::dice::{Dice, ON_PURPOSE};

/// What a channel's socket and stage have done.
#[derive(Default)]
pub(crate) struct WireLog {
    written: AtomicUsize,
    has_failed: AtomicBool,
}

impl WireLog {
    /// How many bytes the socket has taken.
    pub(crate) fn written(&self) -> usize {
        self.written.load(Relaxed)
    }

    /// Whether a fault has struck that ends the channel.
    pub(crate) fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }
}

pub(crate) struct FaultySocket {
    inner: Box<dyn Socket>,
    dice: Dice,
    log: Arc<WireLog>,
    waker: Option<Waker>,
    is_reset: bool,
}

impl FaultySocket {
    pub(crate) fn new(inner: Box<dyn Socket>, dice: &Dice, log: &Arc<WireLog>) -> Self {
        Self { inner, dice: dice.clone(), log: log.clone(), waker: None, is_reset: false }
    }

    /// How many of `len` bytes an operation may move.
    fn allowance(&mut self, len: usize) -> io::Result<usize> {
        self.is_reset |= self.dice.strikes(200);
        if self.is_reset {
            self.log.has_failed.store(true, Relaxed);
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
        self.inner.read(&mut buffer[..len])
    }

    fn write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let written = match self.allowance(slices[0].len())? {
            len if len < slices[0].len() => self.inner.write(&[IoSlice::new(&slices[0][..len])]),
            _ => self.inner.write(slices),
        };
        written.inspect(|count| _ = self.log.written.fetch_add(*count, Relaxed))
    }

    fn shutdown_output(&mut self) -> io::Result<()> {
        self.inner.shutdown_output()
    }

    fn reset_on_close(&mut self) {
        self.inner.reset_on_close();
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
pub(crate) struct FaultyStage {
    pub(crate) dice: Dice,
    pub(crate) log: Arc<WireLog>,
}

impl FaultyStage {
    fn maybe_fail(&self, rarity: u32) -> Result<(), BoxError> {
        if !self.dice.strikes(rarity) {
            return Ok(());
        }
        self.log.has_failed.store(true, Relaxed);
        if self.dice.one_in(2) {
            test_support::fail(ON_PURPOSE);
        }
        Err(ON_PURPOSE.into())
    }
}

impl ByteStage for FaultyStage {
    fn inbound(&mut self, wire: &[u8], plain: &mut Vec<u8>) -> Result<Flow, BoxError> {
        plain.extend_from_slice(wire);
        self.maybe_fail(50)?;
        Ok(Flow::Open)
    }

    fn outbound(&mut self, plain: &[u8], wire: &mut Vec<u8>) -> Result<usize, BoxError> {
        let taken = &plain[..plain.len().min(1 + self.dice.size())];
        wire.extend_from_slice(taken);
        self.maybe_fail(200)?;
        Ok(taken.len())
    }
}

impl Drop for FaultyStage {
    fn drop(&mut self) {
        self.dice.maybe_panic(2);
    }
}
