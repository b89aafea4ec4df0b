//! A thread for each channel, and no shared selector.
//!
//! Use it for handlers that must block, since each then holds up only its own channel, and for
//! devices that cannot be polled: see [`BlockingStream`]. Handlers and bootstraps are the same as
//! on the selector loop.
//!
//! ```
//! use std::io::{Read, Write};
//! use oio_loop::prelude::*;
//!
//! let group = ThreadPerChannelEventLoopGroup::new();
//! let server = ServerBootstrap::new(&group).on_read(|cx, bytes| cx.write(bytes)).bind("127.0.0.1:0")?;
//!
//! let mut client = std::net::TcpStream::connect(server.local_addr())?;
//! client.write_all(b"ping")?;
//! let mut reply = [0; 4];
//! client.read_exact(&mut reply)?;
//! assert_eq!(&reply, b"ping");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! One iteration of a [`ThreadPerChannelEventLoop`]:
//!
//! 1. Take a task or a due timer, and run it. With none, sleep until one comes or the socket is ready.
//! 2. If the socket is ready, give the channel a turn.
//! 3. Run the tail tasks.
//! 4. If a shutdown was asked for, close the channel and see whether it can end. Otherwise, if the
//!    channel has gone, return the loop to its group.
//!
//! | Netty | Here |
//! |---|---|
//! | `ThreadPerChannelEventLoop` | [`ThreadPerChannelEventLoop`] |
//! | `ThreadPerChannelEventLoopGroup`, `OioEventLoopGroup` | [`ThreadPerChannelEventLoopGroup`] |
//! | `OioByteStreamChannel` | [`BlockingStream`] |
//!
//! Reading order: `driver.rs`, `pool.rs`, `watch.rs`.
#![forbid(unsafe_code)]

mod bell;
mod driver;
mod group;
mod pool;
mod settings;
mod socket;
mod stream;
mod watch;

pub use channel::{self, event_loop, executor_core, scheduled, single_thread};
pub use driver::ThreadPerChannelEventLoop;
pub use group::ThreadPerChannelEventLoopGroup;
pub use settings::{OioOptions, OioSettings};
pub use stream::BlockingStream;

/// What a user of thread-per-channel loops needs, with everything from the layers below, in one
/// `use`.
pub mod prelude {
    pub use channel::prelude::*;

    pub use crate::{
        BlockingStream, OioSettings, ThreadPerChannelEventLoop, ThreadPerChannelEventLoopGroup,
    };
}
