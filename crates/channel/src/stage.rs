//! Transformations of the byte stream, such as TLS.

use std::any::Any;
use std::time::Duration;

use crate::BoxError;

/// Transforms everything that a channel reads and writes.
///
/// Stages belong to the channel, below its handler, so no write from anywhere can bypass them.
/// Writes queue as they are, and pass through the stages when they are flushed. An error from a
/// stage closes the channel; `outbound` is still called after it, so the stage can tell the peer.
pub trait ByteStage: Any + Send {
    /// Takes all of `wire`, and appends what it decodes to `plain`.
    ///
    /// # Errors
    ///
    /// If the input is corrupt. What was appended is still delivered.
    fn inbound(&mut self, wire: &[u8], plain: &mut Vec<u8>) -> Result<Flow, BoxError>;

    /// Takes what it can of `plain`, appends output to `wire`, and returns how much it took.
    ///
    /// It is also called with no input, for output of its own such as a handshake, and at the end
    /// of each flush if it [holds](Self::held) anything.
    ///
    /// # Errors
    ///
    /// If it cannot go on.
    fn outbound(&mut self, plain: &[u8], wire: &mut Vec<u8>) -> Result<usize, BoxError>;

    /// How many bytes it has taken, or made, and not yet put out. They count as queued.
    fn held(&self) -> usize {
        0
    }

    /// Nothing more will be written: appends what it holds, and any trailer, to `wire`.
    fn finish(&mut self, wire: &mut Vec<u8>) {
        let _ = wire;
    }

    /// The input has ended without `inbound` having returned [`Flow::Ended`].
    ///
    /// # Errors
    ///
    /// If that means it was cut short.
    fn input_closed(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    /// While a handshake is going on, how long the whole of it may take. A new channel becomes
    /// active once all its stages return `None`.
    fn handshake(&self) -> Option<Duration> {
        None
    }
}

/// Whether a [`ByteStage`] expects more input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// It does.
    Open,
    /// It has seen its protocol's own end of input.
    Ended,
}
