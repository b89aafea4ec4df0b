//! What a loop knows about the things that register with it.

use std::error::Error;
use std::sync::Arc;

use executor_core::{Failure, Promise};

use crate::LocalLoop;

/// Something that lives on a loop: a channel, to the layers above.
///
/// # Netty
///
/// The `register` and `deregister` methods of `Channel.Unsafe`.
pub trait Registrable: Send + 'static {
    /// Moves in. Called on the loop's thread, perhaps from inside another channel's handler.
    ///
    /// # Errors
    ///
    /// If it cannot live on this loop.
    #[doc(alias = "doRegister")]
    fn attach(self: Box<Self>, event_loop: &LocalLoop) -> Result<(), RegisterError>;

    /// Moves out. Called on the loop's thread, from a task of its own.
    ///
    /// # Errors
    ///
    /// If it lives on another loop, or cannot leave this one.
    #[doc(alias = "doDeregister")]
    fn detach(self: Box<Self>, event_loop: &LocalLoop) -> Result<(), RegisterError> {
        let _ = event_loop;
        Err(RegisterError::NotMovable)
    }

    /// Called instead of [`attach`](Self::attach) when no loop will take it, on any thread.
    fn refused(self: Box<Self>, error: &RegisterError) {
        let _ = error;
    }
}

/// The outcome of a registration or deregistration.
pub type RegisterPromise = Promise<(), RegisterError>;

/// Why a channel could not join or leave a loop.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RegisterError {
    /// It is on a loop already, and stays there.
    #[error("the channel is already registered; deregister it first")]
    AlreadyRegistered,
    /// It is on a loop other than the one that was asked to let it go.
    #[error("the channel is registered with another loop")]
    RegisteredElsewhere,
    /// It is on its way from one loop to another, and goes on with that.
    #[error("the channel is already moving; wait for that move to finish")]
    Moving,
    /// This kind of loop cannot drive it. It is left as it was.
    #[doc(alias = "isCompatible")]
    #[error("the channel needs {needs}, and this loop is of another kind")]
    WrongLoop {
        /// The kind that can.
        needs: &'static str,
    },
    /// It has closed.
    #[error("the channel is closed")]
    Closed,
    /// Its handler is not `Send`, so it stays where it is.
    #[error("the channel cannot leave its loop; install its handler as movable")]
    NotMovable,
    /// The group has as many channels as it may. The channel is left as it was.
    #[error("the group already has its limit of {limit} channels")]
    TooManyChannels {
        /// The group's limit.
        limit: usize,
    },
    /// The system, or the channel itself, refused.
    #[error("cannot register: {0}")]
    Other(Arc<dyn Error + Send + Sync>),
    /// The loop refused the task, or the task panicked.
    #[error(transparent)]
    Executor(#[from] Failure),
}

impl From<std::io::Error> for RegisterError {
    fn from(error: std::io::Error) -> Self {
        Self::Other(Arc::new(error))
    }
}
