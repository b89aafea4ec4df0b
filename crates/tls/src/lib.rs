//! TLS for netloop's channels, on rustls.
//!
//! It is a [`ByteStage`](channel::ByteStage), below the handler, so handlers do not change and no
//! write can bypass it. A channel becomes active when its handshake is done, which may take 10 s.
//! Closing sends `close_notify`, and input that ends without one is an error.
//!
//! ```
//! use nio_loop::prelude::*;
//! use tls::prelude::*;
//!
//! # let made = rcgen::generate_simple_self_signed(["localhost".into()])?;
//! # let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
//! let group = NioEventLoopGroup::new()?;
//! let server = ServerBootstrap::new(&group)
//!     .tls(TlsServer::from_pem(&certificate, &key)?)
//!     .on_read(|cx, bytes| cx.write(bytes))
//!     .bind("127.0.0.1:7443")?;
//!
//! let client = Bootstrap::new(&group)
//!     .tls(TlsClient::trusting_pem(&certificate)?.server_name("localhost")?)
//!     .connect(server.local_addr())
//!     .wait()?;
//! client.close().wait()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Netty | Here |
//! |---|---|
//! | `SslContextBuilder#forServer`, `SniHandler` | [`TlsServer`] |
//! | `SslContextBuilder#forClient` | [`TlsClient`] |
//! | `SslHandler` | [`TlsStage`] |
//!
//! Reading order: `stage.rs`, then `server.rs` and `client.rs`.
#![forbid(unsafe_code)]

mod client;
mod error;
mod pem;
mod server;
mod stage;

pub use channel::{self, event_loop, executor_core, scheduled, single_thread};
pub use client::{TlsClient, TlsTarget};
pub use error::TlsError;
pub use rustls;
pub use server::TlsServer;
pub use stage::{Tls, TlsSetting, TlsStage};

/// What a user of TLS needs, with everything from the layers below, in one `use`.
pub mod prelude {
    pub use channel::prelude::*;

    pub use crate::{Tls, TlsClient, TlsError, TlsServer, TlsSetting, TlsStage};
}
