//! Why something failed, and why a channel ended.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use event_loop::RegisterError;
use executor_core::{Completer, Failure, Panic, Promise};

use crate::Address;

/// The outcome of an operation on a channel.
#[doc(alias = "ChannelFuture")]
pub type ChannelPromise<T = ()> = Promise<T, ChannelError>;

pub(crate) type ChannelCompleter = Completer<(), ChannelError>;

/// Any error, or a message.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// What went wrong with a channel or a server.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ChannelError {
    /// The channel, or its output, was closed before the operation could happen.
    #[doc(alias = "ClosedChannelException")]
    #[error("the channel is closed")]
    Closed,
    /// The channel was aborted, so a close could not deliver what was queued.
    #[error("the channel was aborted")]
    Aborted,
    /// More than the hard cap is queued already. While the whole loop has
    /// [too much queued](event_loop::LoopSettings::max_queued_bytes), the cap is at most 64 KiB.
    #[error("more than {cap} bytes are queued already; wait for `writable`")]
    Full {
        /// The cap that applied.
        cap: usize,
    },
    /// Text that is not an address.
    #[error("{text:?} is not an address: {problem}")]
    InvalidAddress {
        /// What was given.
        text: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A bootstrap's settings make no sense.
    #[error("invalid setting: {0}")]
    InvalidSetting(&'static str),
    /// The address could not be listened on.
    #[error("cannot listen on {address}: {cause}")]
    Bind {
        /// What was asked for.
        address: Address,
        /// The system's answer.
        cause: Arc<io::Error>,
    },
    /// The name could not be looked up, or none of its addresses answered in time.
    #[doc(alias = "ConnectTimeoutException")]
    #[error("cannot connect to {address}: {cause}")]
    Connect {
        /// What was asked for.
        address: Address,
        /// Why the last attempt failed.
        cause: Arc<io::Error>,
    },
    /// A byte stage was not ready in time.
    #[error("the handshake did not finish within {0:?}")]
    HandshakeTimeout(Duration),
    /// The channel was closing, or past its hard cap, and the peer had stopped reading.
    #[error("the peer took nothing for {waited:?}; gave up with {unsent} bytes undelivered")]
    Stalled {
        /// The stall time-out.
        waited: Duration,
        /// What was queued, here and in the kernel.
        unsent: usize,
    },
    /// The loop had [too much queued](event_loop::LoopSettings::max_queued_bytes), and of its
    /// channels this one had been stalled the longest.
    #[error(
        "the loop had over {cap} bytes queued and the peer took nothing for {waited:?}; gave up with {unsent} bytes unsent"
    )]
    Overloaded {
        /// The loop's limit.
        cap: usize,
        /// Since the output last moved.
        waited: Duration,
        /// What this channel had queued.
        unsent: usize,
    },
    /// A shutdown, or a server's drain, ran out of time before the channel had closed.
    #[error("the shutdown ended before the channel had closed, with {unsent} bytes undelivered")]
    ShutdownTimeout {
        /// What was queued, here and in the kernel.
        unsent: usize,
    },
    /// The handler kept handing input back.
    #[error("the handler left more than {limit} bytes unread")]
    TooMuchUnread {
        /// The channel's limit.
        limit: usize,
    },
    /// Reading or writing failed.
    #[error(transparent)]
    Io(Arc<io::Error>),
    /// No loop would take the channel.
    #[error(transparent)]
    Register(#[from] RegisterError),
    /// A handler panicked, or a promise was cancelled or could not be waited for.
    #[error(transparent)]
    Executor(#[from] Failure),
    /// An error from a handler or a byte stage. [`downcast_ref`](Self::downcast_ref) finds it.
    #[error(transparent)]
    Other(Arc<dyn Error + Send + Sync>),
}

impl ChannelError {
    /// Wraps an error or a message. A `ChannelError` stays what it is.
    pub fn other(error: impl Into<BoxError>) -> Self {
        error.into().downcast::<Self>().map_or_else(|other| Self::Other(other.into()), |own| *own)
    }

    /// The kind of I/O error behind this, such as `AddrInUse` or `ConnectionRefused`.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Bind { cause, .. } | Self::Connect { cause, .. } | Self::Io(cause) => {
                Some(cause.kind())
            }
            _ => None,
        }
    }

    /// The handler's or stage's own error, if it is an `E`.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        match self {
            Self::Other(error) => error.downcast_ref(),
            _ => None,
        }
    }
}

impl From<io::Error> for ChannelError {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

impl From<Panic> for ChannelError {
    fn from(panic: Panic) -> Self {
        Self::Executor(panic.into())
    }
}

/// Why a channel ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum CloseReason {
    /// This side closed it, and everything written was sent.
    Closed,
    /// The peer ended its output, and everything written was sent.
    PeerClosed,
    /// The loop shut down or the server drained, and everything written was sent.
    Shutdown,
    /// This side aborted it, discarding what was queued.
    Aborted,
    /// Something went wrong.
    Failed(ChannelError),
}

impl CloseReason {
    /// The error, if the channel failed.
    pub fn error(&self) -> Option<&ChannelError> {
        match self {
            Self::Failed(error) => Some(error),
            _ => None,
        }
    }

    /// Whether everything written was sent.
    pub(crate) fn is_clean(&self) -> bool {
        !matches!(self, Self::Aborted | Self::Failed(_))
    }

    /// What an operation that the end cut short fails with.
    pub(crate) fn to_error(&self) -> ChannelError {
        self.error().cloned().unwrap_or(ChannelError::Closed)
    }
}

impl fmt::Display for CloseReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed => f.write_str("closed"),
            Self::PeerClosed => f.write_str("closed by the peer"),
            Self::Shutdown => f.write_str("the loop shut down"),
            Self::Aborted => f.write_str("aborted"),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl Error for CloseReason {}

/// A write through a handle was refused, and its bytes are handed back.
#[derive(thiserror::Error)]
#[error("{cause}")]
pub struct RefusedWrite {
    /// What was not written.
    pub bytes: Bytes,
    /// [`ChannelError::Full`] or [`ChannelError::Closed`].
    pub cause: ChannelError,
}

impl fmt::Debug for RefusedWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RefusedWrite")
            .field("len", &self.bytes.len())
            .field("cause", &self.cause)
            .finish()
    }
}
