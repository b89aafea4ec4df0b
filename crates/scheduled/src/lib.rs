//! Timers: what turns an executor into a [`ScheduledEventExecutor`].
//!
//! [`Schedule`] sets timers from any thread and returns a promise. [`Timers`] is the queue that
//! the executor's own thread holds; timers set there directly need no allocation and no `Send`.
//! Timers never fire early, and fire in order of deadline, then of arrival in the queue.
//!
//! ```
//! use std::{cell::Cell, rc::Rc, time::Duration};
//! use scheduled::prelude::*;
//!
//! let clock = ManualClock::new();
//! let timers = Timers::new(clock.clone().into());
//! let fired = Rc::new(Cell::new(false));
//! let flag = fired.clone();
//! timers.schedule(Duration::from_secs(60), move || flag.set(true));
//!
//! clock.advance(Duration::from_secs(60));
//! // This is the executor's part.
//! while let Some(task) = timers.poll_due(clock.now()) {
//!     task.run();
//! }
//! assert!(fired.get());
//! ```
//!
//! | Netty | Here |
//! |---|---|
//! | `AbstractScheduledEventExecutor` | [`ScheduledEventExecutor`], [`Schedule`] |
//! | `scheduledTaskQueue` | [`Timers`] |
//! | `ScheduledFuture` | a [`Promise`](executor_core::Promise), or a [`TimerId`] on the loop |
//! | `nanoTime`, and `Ticker` in 4.2 | [`Clock`], [`ManualClock`] |
//!
//! Reading order: `executor.rs`, `timers.rs`, `wheel.rs`.
#![forbid(unsafe_code)]

mod clock;
mod executor;
mod job;
mod soon;
mod timers;
mod wheel;

pub use clock::{Clock, ManualClock, Time};
pub use executor::{Schedule, ScheduledEventExecutor};
pub use executor_core;
pub use timers::{Timers, ZeroPeriod};
pub use wheel::TimerId;

/// What a user of timers needs, with everything from the layer below, in one `use`.
pub mod prelude {
    pub use executor_core::prelude::*;

    pub use crate::{Clock, ManualClock, Schedule, ScheduledEventExecutor, Time, TimerId, Timers};
}
