//! The selector loop: many sockets on one thread.
//!
//! ```
//! use std::io::{Read, Write};
//! use nio_loop::prelude::*;
//!
//! let group = NioEventLoopGroup::new()?;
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
//! One iteration of a [`NioEventLoop`]:
//!
//! 1. Select: block until a socket is ready, a task comes or a timer is due. With work waiting,
//!    only poll.
//! 2. Give each ready channel a turn: finish connecting, write, then read or accept.
//! 3. Run due timers and tasks, for a time in proportion to the I/O.
//! 4. Run the tail tasks, and continue the channels that had used up their budget.
//! 5. If a shutdown was asked for, close the channels and see whether it can end.
//!
//! | Netty | Here |
//! |---|---|
//! | `NioEventLoop`, `NioEventLoopGroup` | [`NioEventLoop`], [`NioEventLoopGroup`] |
//! | their constructors' arguments | [`Builder`](single_thread::Builder), [`NioSettings`] |
//! | `SelectorProvider`, `Selector` | [`SelectorProvider`], [`Selector`] |
//! | `SelectStrategy` | [`SelectStrategy`] |
//! | `NioSocketChannel`, `NioServerSocketChannel` | [`Bootstrap`](channel::Bootstrap), [`ServerBootstrap`](channel::ServerBootstrap) |
//! | `NioDatagramChannel` | [`UdpBootstrap`], [`UdpChannel`] |
//! | `NioTask` | [`NioTask`] |
//!
//! Reading order: `driver.rs`, `select.rs`, `reactor.rs`, `socket.rs`.
#![forbid(unsafe_code)]

mod driver;
mod io_ratio;
mod nio_event_loop;
mod nio_task;
mod reactor;
mod select;
mod selector;
mod settings;
mod socket;
#[cfg(all(target_os = "linux", not(mio_unsupported_force_poll_poll)))]
mod splice;
mod strategy;
#[cfg(all(target_os = "linux", not(mio_unsupported_force_poll_poll)))]
mod timer_fd;
mod udp;

pub use channel::{self, event_loop, executor_core, scheduled, single_thread};
pub use io_ratio::InvalidIoRatio;
pub use mio;
#[cfg(unix)]
pub use nio_task::Descriptor;
pub use nio_task::{NioTask, NioTaskKey};
pub use selector::{Selector, SelectorProvider};
pub use settings::{NioOptions, NioSettings};
pub use strategy::{
    Activity, BusyWait, DefaultSelectStrategy, Select, SelectStrategy, SpinThenBlock,
};
pub use udp::{Datagram, DatagramHandler, UdpBootstrap, UdpChannel};

pub use nio_event_loop::{NioEventLoop, NioEventLoopGroup};

/// What a user of the selector loop needs, with everything from the layers below, in one `use`.
pub mod prelude {
    pub use channel::prelude::*;

    pub use crate::{
        Datagram, NioEventLoop, NioEventLoopGroup, NioSettings, UdpBootstrap, UdpChannel,
    };
}
