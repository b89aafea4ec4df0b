//! Event loops: executors that channels register with, and that have tail tasks.
//!
//! [`DefaultEventLoop`] is the loop without a selector. One iteration of it:
//!
//! 1. Move due timers to the task queue.
//! 2. Take one task, sleeping until there is one, and run it.
//! 3. Run the tail tasks.
//! 4. If a shutdown was asked for, see whether it can end.
//!
//! ```
//! use event_loop::prelude::*;
//!
//! let event_loop = DefaultEventLoop::new();
//! let (flushed, promise) = Promise::<&str>::pending();
//! event_loop.execute_after_iteration(move || {
//!     flushed.succeed("after the iteration");
//! })?;
//! assert_eq!(promise.wait()?, "after the iteration");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Netty | Here |
//! |---|---|
//! | `EventLoopGroup`, `EventLoop`, `AbstractEventLoop` | [`EventLoopGroup`], [`EventLoop`] |
//! | `SingleThreadEventLoop` | [`SingleThreadEventLoop`], [`LoopCore`] |
//! | `tailTasks` | [`TailTasks`] |
//! | `Channel.Unsafe#register` | [`Registrable`] |
//! | `FastThreadLocal` | [`LocalLoop::storage`] |
//!
//! Reading order: `event_loop.rs`, `tail.rs`, `register.rs`, `core.rs`.
#![forbid(unsafe_code)]

mod core;
mod default;
mod event_loop;
mod forward;
mod local;
mod register;
mod settings;
mod snapshot;
mod tail;

pub use default::{DefaultEventLoop, DefaultEventLoopGroup};
pub use event_loop::{EventLoop, EventLoopGroup, Register, SingleThreadEventLoop};
pub use local::{LocalLoop, Registration};
pub use register::{RegisterError, RegisterPromise, Registrable};
pub use settings::LoopSettings;
pub use single_thread::{self, executor_core, scheduled};
pub use snapshot::{LoopMeters, LoopSnapshot};
pub use tail::{TailTask, TailTasks};

pub use crate::core::LoopCore;

/// What a user of event loops needs, with everything from the layers below, in one `use`.
pub mod prelude {
    pub use single_thread::prelude::*;

    pub use crate::{
        DefaultEventLoop, DefaultEventLoopGroup, EventLoop, EventLoopGroup, LocalLoop,
        LoopSettings, Register, RegisterError, SingleThreadEventLoop, TailTasks,
    };
}
