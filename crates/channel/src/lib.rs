//! What a connection does, on any transport: its handler, its queue of bytes, back-pressure, and a
//! close that loses nothing. The loops above only move the bytes.
//!
//! Write a [`ChannelHandler`], or give closures to a [`ServerBootstrap`] or [`Bootstrap`]. Test it
//! with no socket and no thread on an [`EmbeddedChannel`]:
//!
//! ```
//! use channel::prelude::*;
//!
//! struct Shout;
//!
//! impl ChannelHandler for Shout {
//!     fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
//!         cx.write(bytes.to_ascii_uppercase());
//!     }
//! }
//!
//! let mut channel = EmbeddedChannel::new(Shout);
//! channel.write_inbound("hello");
//! assert_eq!(channel.read_outbound(), b"HELLO");
//! ```
//!
//! | Netty | Here |
//! |---|---|
//! | `Channel` | [`Channel`] from any thread, [`Server`] if it listens |
//! | `ChannelHandlerContext` | [`Context`] |
//! | `ChannelInboundHandler` | [`ChannelHandler`] |
//! | `ChannelFuture` | [`ChannelPromise`] |
//! | `AbstractBootstrap`, `ChannelOption` | [`AbstractBootstrap`] |
//! | `SslHandler`'s place in the pipeline | [`ByteStage`] |
//! | `LocalChannel`, `LocalAddress` | [`Address::Local`] |
//! | `Channel.Unsafe` | [`transport`] |
//!
//! Reading order: `handler.rs`, `context.rs`, then `connection/`, starting with `lifecycle.rs` and
//! `turn.rs`.

mod acceptor;
mod address;
mod admission;
mod batch;
mod bootstrap;
mod config;
mod connection;
mod context;
mod doorbell;
mod embedded;
mod error;
mod handle;
mod handler;
mod hub;
#[doc(hidden)]
pub mod internal;
mod ledger;
mod local;
mod mailbox;
mod moves;
mod pool;
mod queue;
mod resolve;
#[cfg(feature = "signals")]
mod signals;
mod stage;
#[doc(alias = "unsafe")]
pub mod transport;

pub use acceptor::Server;
pub use address::{Address, ToAddress};
pub use batch::Batch;
pub use bootstrap::{AbstractBootstrap, Bootstrap, ClientRole, ServerBootstrap, ServerRole};
pub use bytes::Bytes;
pub use connection::ChannelTimer;
pub use context::Context;
pub use embedded::{EmbeddedBootstrap, EmbeddedChannel, EmbeddedRole};
pub use error::{BoxError, ChannelError, ChannelPromise, CloseReason, RefusedWrite};
pub use event_loop::{self, executor_core, scheduled, single_thread};
pub use handle::{Channel, ChannelId};
pub use handler::ChannelHandler;
pub use resolve::Resolver;
pub use socket2;
pub use stage::{ByteStage, Flow};

/// What a user of channels needs, with everything from the layers below, in one `use`.
pub mod prelude {
    pub use event_loop::prelude::*;

    pub use crate::{
        Address, Bootstrap, BoxError, Bytes, Channel, ChannelError, ChannelHandler, ChannelId,
        ChannelPromise, ChannelTimer, CloseReason, Context, EmbeddedChannel, Server,
        ServerBootstrap, ToAddress,
    };
}
