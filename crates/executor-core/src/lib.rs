//! Executors, tasks and promises: the bottom of netloop's chain.
//!
//! An [`EventExecutor`] runs [`Task`]s, an [`EventExecutorGroup`] picks one executor of several,
//! and a [`Promise`] carries a result back. This crate starts no loop; the crates above it do.
//!
//! ```
//! use executor_core::prelude::*;
//!
//! let answer = ImmediateEventExecutor.submit(|| 6).map(|six| six * 7);
//! assert_eq!(answer.wait()?, 42);
//! # Ok::<(), Failure>(())
//! ```
//!
//! | Netty | Here |
//! |---|---|
//! | `EventExecutorGroup`, `EventExecutor` | [`EventExecutorGroup`], [`EventExecutor`] |
//! | `AbstractEventExecutor` | [`Execute`], [`NewPromise`] |
//! | `Runnable` | [`Task`] |
//! | `Future`, `Promise` | [`Promise`] to read, [`Completer`] to write |
//! | `ThreadExecutorMap` | [`current_executor`] |
//! | `ThreadPerTaskExecutor`, `DefaultThreadFactory` | [`ThreadPerTaskExecutor`], [`DefaultThreadFactory`] |
//! | `EventExecutorChooser` | [`Chooser`], [`RoundRobin`] |
//! | `ImmediateEventExecutor` | [`ImmediateEventExecutor`] |
//!
//! Reading order: `executor.rs`, `task.rs`, then `promise/`.

mod blocks;
mod calls;
mod chooser;
mod current;
mod error;
mod executor;
mod guard;
mod immediate;
mod promise;
mod task;
mod thread;

pub use calls::CallStack;
pub use chooser::{Chooser, RoundRobin};
pub use current::{CurrentExecutorGuard, current_executor, enter_executor, executor_name};
pub use error::{
    AlreadyDone, Failure, InvalidGrace, RejectReason, Rejected, Unfinished, WouldDeadlock,
};
pub use executor::{EventExecutor, EventExecutorGroup, Execute, Grace, NewPromise, State};
pub use guard::{Culprit, Panic, guard};
pub use immediate::ImmediateEventExecutor;
pub use promise::{Completer, ListenerId, Promise, PromiseError, PromiseTask, Work};
pub use task::{LocalTask, Task};
pub use thread::{DefaultThreadFactory, Executor, ThreadFactory, ThreadPerTaskExecutor};

/// What a user of executors and promises needs, in one `use`.
pub mod prelude {
    pub use crate::{
        Completer, EventExecutor, EventExecutorGroup, Execute, Failure, Grace,
        ImmediateEventExecutor, NewPromise, Promise, RejectReason, Rejected, State, Task,
        current_executor,
    };
}
