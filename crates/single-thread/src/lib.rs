//! An executor on one thread: its life cycle, task queue, wake-up and graceful shutdown.
//!
//! [`DefaultEventExecutor`] is ready to use, alone or in a [`DefaultEventExecutorGroup`]. Every
//! event loop above is the same [`ExecutorCore`] with a different [`Driver`].
//!
//! ```
//! use std::time::Duration;
//! use single_thread::prelude::*;
//!
//! let executor = DefaultEventExecutor::new();
//! let later = executor.schedule(Duration::from_millis(5), || "later");
//! let now = executor.submit(|| "now");
//! assert_eq!([now.wait()?, later.wait()?], ["now", "later"]);
//! // Dropping the last handle shuts the executor down and waits for it.
//! # Ok::<(), Failure>(())
//! ```
//!
//! | Netty | Here |
//! |---|---|
//! | `SingleThreadEventExecutor`, public methods | [`SingleThreadEventExecutor`], [`ExecutorCore`] |
//! | its protected methods | [`Tools`] |
//! | its abstract `run` | [`Driver`] |
//! | its constructor's arguments | [`Builder`] |
//! | `RejectedExecutionHandlers` | [`Reject`], [`Backoff`] |
//! | `MultithreadEventExecutorGroup` | [`FixedGroup`] |
//!
//! Reading order: `default.rs`, `tools.rs`, `core.rs`, `wakeup.rs`, `shutdown.rs`.
#![forbid(unsafe_code)]

mod builder;
mod cancellations;
mod core;
mod default;
mod drain;
mod executor;
mod forward;
mod group;
mod handle;
mod holds;
mod hooks;
mod inbox;
mod lane;
mod lifecycle;
mod local;
#[cfg(all(test, loom))]
mod loom_models;
mod meters;
mod overflow;
mod parker;
mod queue;
mod rejection;
mod ring;
mod runner;
mod shutdown;
mod snapshot;
mod stream;
mod sync;
mod termination;
mod tools;
mod wakeup;
mod watchdog;

pub use builder::{Build, BuildError, Builder, Settings};
pub use default::{DefaultDriver, DefaultEventExecutor, DefaultEventExecutorGroup};
pub use drain::DrainHold;
pub use executor::{SingleThreadEventExecutor, SingleThreadExt};
pub use group::{FixedGroup, Member};
pub use handle::{Handle, Owner};
pub use holds::{ShutdownHold, ShutdownPhase};
pub use hooks::HookId;
pub use local::Local;
pub use parker::Parker;
pub use queue::{TaskQueue, TaskQueueFactory};
pub use rejection::{Backoff, FullQueue, Reject, RejectedExecutionHandler};
pub use runner::{AlreadyStarted, Driver, Runner};
pub use snapshot::ExecutorSnapshot;
pub use tools::Tools;
pub use {executor_core, scheduled};

pub use crate::core::{ExecutorCore, Urgency};

/// What a user of executors needs, with everything from the layers below, in one `use`.
pub mod prelude {
    pub use scheduled::prelude::*;

    pub use crate::{
        BuildError, DefaultEventExecutor, DefaultEventExecutorGroup, Local,
        SingleThreadEventExecutor, SingleThreadExt,
    };
}
