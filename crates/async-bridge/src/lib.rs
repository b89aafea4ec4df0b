//! async/await on netloop's loops, for protocols that read best as a sequence of steps.
//!
//! Futures run on the loop between its other work, and need not be `Send`. With the `hyper`
//! feature, [`ChannelStream`] and `HyperRuntime` implement hyper's runtime traits.
//!
//! ```
//! use async_bridge::prelude::*;
//!
//! let event_loop = DefaultEventLoop::new();
//! let server = ServerBootstrap::new(&event_loop)
//!     .serve(async |mut stream| {
//!         let mut name = String::new();
//!         stream.read_line(&mut name).await?;
//!         Ok(stream.write_all(format!("hello, {name}").as_bytes()).await?)
//!     })
//!     .bind("local:greeter")?;
//!
//! let connecting = Bootstrap::new(&event_loop).connect_stream(server.local_addr());
//! let reply = event_loop.spawn(async || {
//!     let (mut stream, mut reply) = (connecting.await?, String::new());
//!     stream.write_all(b"world\n").await?;
//!     stream.read_to_string(&mut reply).await?;
//!     Ok::<_, BoxError>(reply)
//! });
//! assert_eq!(reply.wait()??, "hello, world\n");
//! # Ok::<(), BoxError>(())
//! ```
//!
//! Netty has no counterpart. Reading order: `spawn.rs`, `stream.rs`, `serve.rs`, `session.rs`.
#![forbid(unsafe_code)]

mod dropped;
#[cfg(feature = "hyper")]
mod hyper_runtime;
mod inbox;
mod probe;
mod serve;
mod session;
mod spawn;
mod stream;
mod time;

pub use channel::{self, event_loop, executor_core, scheduled, single_thread};
pub use futures_lite;
#[cfg(feature = "hyper")]
pub use hyper_runtime::HyperRuntime;
pub use serve::{ConnectStream, Serve};
pub use spawn::{Spawn, spawn_local};
pub use stream::ChannelStream;
pub use time::{Sleep, sleep, timeout};

/// What a user of futures on loops needs, with everything from the layers below, in one `use`.
pub mod prelude {
    pub use channel::prelude::*;
    pub use futures_lite::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};

    pub use crate::{ChannelStream, ConnectStream, Serve, Spawn, sleep, spawn_local, timeout};
}
