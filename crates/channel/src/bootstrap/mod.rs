//! The settings that servers and clients have in common.

mod client;
mod server;

use std::any::type_name_of_val;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

pub use client::{Bootstrap, ClientRole};
pub use server::{ServerBootstrap, ServerRole};

use crate::config::Config;
use crate::handler::{Closures, Handler, HandlerFactory};
use crate::{BoxError, ByteStage, ChannelError, ChannelHandler, CloseReason, Context, Resolver};

/// Describes channels: their handler, stages, limits and socket options. Start from
/// [`ServerBootstrap`] or [`Bootstrap`]; `bind` and `connect` check the settings.
#[doc(alias = "ChannelOption", alias = "childOption", alias = "ChannelInitializer")]
#[derive(Clone)]
#[must_use]
pub struct AbstractBootstrap<Role> {
    pub(crate) role: Role,
    config: Config,
    closures: Closures,
    handler: Option<HandlerFactory>,
    stages: Vec<StageFactory>,
}

/// The handler. Give either closures or a [`ChannelHandler`]; with neither, input is discarded.
impl<Role> AbstractBootstrap<Role> {
    /// The closure form of [`ChannelHandler::on_read`].
    pub fn on_read(
        mut self,
        on_read: impl Fn(&mut Context<'_>, &[u8]) + Send + Sync + 'static,
    ) -> Self {
        self.closures.on_read = Some(Arc::new(move |cx, bytes| {
            cx.guarded(type_name_of_val(&on_read), |cx| on_read(cx, bytes));
        }));
        self
    }

    /// The closure form of [`ChannelHandler::on_active`].
    pub fn on_active(
        mut self,
        on_active: impl Fn(&mut Context<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.closures.on_active =
            Some(Arc::new(move |cx| cx.guarded(type_name_of_val(&on_active), &on_active)));
        self
    }

    /// The closure form of [`ChannelHandler::on_inactive`].
    pub fn on_inactive(
        mut self,
        on_inactive: impl Fn(&mut Context<'_>, &CloseReason) + Send + Sync + 'static,
    ) -> Self {
        self.closures.on_inactive = Some(Arc::new(move |cx, reason| {
            cx.guarded(type_name_of_val(&on_inactive), |cx| on_inactive(cx, reason));
        }));
        self
    }

    /// Gives each channel the handler that `factory` builds on its loop. It need not be `Send`.
    #[doc(alias = "childHandler")]
    pub fn handler<H: ChannelHandler>(
        mut self,
        factory: impl Fn() -> H + Send + Sync + 'static,
    ) -> Self {
        self.handler = Some(Arc::new(move || Handler::Pinned(Box::new(factory()))));
        self
    }

    /// Like [`handler`](Self::handler), but the channel can move to another loop, as one with
    /// closures can.
    pub fn movable_handler<H: ChannelHandler + Send>(
        mut self,
        factory: impl Fn() -> H + Send + Sync + 'static,
    ) -> Self {
        self.handler = Some(Arc::new(move || Handler::Movable(Box::new(factory()))));
        self
    }

    /// Gives each channel a byte stage. The first one added is nearest the socket. An error from
    /// `factory` fails that channel.
    pub fn stage<S: ByteStage>(
        mut self,
        factory: impl Fn() -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.stages.push(Arc::new(move || Ok(Box::new(factory()?))));
        self
    }
}

/// Limits and time-outs.
impl<Role> AbstractBootstrap<Role> {
    /// A channel turns unwritable above `high` queued bytes, and writable again below `low`. By
    /// default 32 and 64 KiB, as in Netty.
    #[doc(alias = "WriteBufferWaterMark")]
    pub fn water_marks(self, low: usize, high: usize) -> Self {
        self.with(|config| (config.low_water_mark, config.high_water_mark) = (low, high))
    }

    /// Lets replies pile up to `limit` before input is paused, for protocols whose clients send
    /// everything before they read. Sets the high water mark, and raises the hard cap if need be.
    pub fn buffer_replies(self, limit: usize) -> Self {
        self.with(|config| config.buffer_replies(limit))
    }

    /// Past this many queued bytes, writes through a [`Channel`](crate::Channel) are refused, and a
    /// peer that stalls is disconnected. By default 64 MiB; Netty has none.
    pub fn hard_cap(self, bytes: usize) -> Self {
        self.with(|config| config.hard_cap = bytes)
    }

    /// Whether input pauses while the channel is unwritable. By default it does for accepted
    /// channels only, since two ends that both pause can deadlock. Netty never pauses.
    pub fn back_pressure(self, on: bool) -> Self {
        self.with(|config| config.back_pressure = on)
    }

    /// Makes channels start as if they had called [`Context::pause`].
    #[doc(alias = "AUTO_READ")]
    pub fn start_paused(self) -> Self {
        self.with(|config| config.start_paused = true)
    }

    /// A handler that hands back more than this fails its channel. By default 64 MiB.
    pub fn max_unread(self, bytes: usize) -> Self {
        self.with(|config| config.max_unread = bytes)
    }

    /// The most that one read takes. By default, and at most, 128 KiB; at that size, a read that
    /// goes straight onto a long message which was handed back may take more.
    #[doc(alias = "RCVBUF_ALLOCATOR")]
    pub fn max_read_size(self, bytes: usize) -> Self {
        self.with(|config| config.max_read_size = bytes)
    }

    /// How many reads a channel makes before the others get a turn. By default 16, as in Netty.
    #[doc(alias = "maxMessagesPerRead")]
    pub fn max_reads_per_round(self, reads: usize) -> Self {
        self.with(|config| config.max_reads_per_round = reads)
    }

    /// How long a peer may take nothing while its channel is closing or past the hard cap. By
    /// default 30 s.
    pub fn stall_timeout(self, timeout: Duration) -> Self {
        self.with(|config| config.stall_timeout = timeout)
    }

    /// How long a closing channel waits for the peer's end of input, once everything has been
    /// acknowledged. By default 2 s.
    pub fn close_linger(self, linger: Duration) -> Self {
        self.with(|config| config.close_linger = linger)
    }

    /// Looks host names up. By default the system does.
    pub fn resolver(self, resolver: impl Resolver) -> Self {
        self.with(|config| config.resolver = Arc::new(resolver))
    }
}

/// Socket options. A server sets them on its listening socket, and accepted ones inherit them.
impl<Role> AbstractBootstrap<Role> {
    /// Whether small writes leave at once. On by default, as in Netty.
    #[doc(alias = "TCP_NODELAY")]
    pub fn nodelay(self, on: bool) -> Self {
        self.with(|config| config.socket.nodelay = on)
    }

    /// Probes a TCP connection that has been silent for `idle`. Off by default, as in Netty.
    #[doc(alias = "SO_KEEPALIVE")]
    pub fn keepalive(self, idle: Duration) -> Self {
        self.with(|config| config.socket.keepalive = Some(idle))
    }

    /// The kernel's send buffer. By default the system tunes it.
    #[doc(alias = "SO_SNDBUF")]
    pub fn send_buffer_size(self, bytes: usize) -> Self {
        self.with(|config| config.socket.send_buffer = Some(bytes))
    }

    /// The kernel's receive buffer. By default the system tunes it.
    #[doc(alias = "SO_RCVBUF")]
    pub fn recv_buffer_size(self, bytes: usize) -> Self {
        self.with(|config| config.socket.recv_buffer = Some(bytes))
    }

    /// Runs `configure` on each new socket, before it binds or connects, for any other option.
    #[doc(alias = "SO_REUSEPORT")]
    pub fn configure_socket(
        self,
        configure: impl Fn(&socket2::Socket) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.with(|config| config.socket.configure.push(Arc::new(configure)))
    }
}

impl<Role> AbstractBootstrap<Role> {
    pub(crate) fn with_role(role: Role, config: Config) -> Self {
        Self { role, config, closures: Closures::default(), handler: None, stages: Vec::new() }
    }

    pub(crate) fn recipe(&self) -> Result<Recipe, ChannelError> {
        self.config.validate()?;
        if self.handler.is_some() && !self.closures.is_empty() {
            return Err(ChannelError::InvalidSetting(
                "give either a handler or closures, not both",
            ));
        }
        Ok(Recipe {
            config: Arc::new(self.config.clone()),
            handler: self.handler.clone().unwrap_or_else(|| self.closures.clone().into_factory()),
            stages: self.stages.clone(),
        })
    }

    fn with(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(&mut self.config);
        self
    }
}

impl<Role: fmt::Debug> fmt::Debug for AbstractBootstrap<Role> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bootstrap").field("role", &self.role).finish_non_exhaustive()
    }
}

type StageFactory = Arc<dyn Fn() -> Result<Box<dyn ByteStage>, BoxError> + Send + Sync>;

/// A bootstrap's settings, checked.
pub(crate) struct Recipe {
    pub(crate) config: Arc<Config>,
    pub(crate) handler: HandlerFactory,
    stages: Vec<StageFactory>,
}

impl Recipe {
    pub(crate) fn stages(&self) -> Result<Vec<Box<dyn ByteStage>>, ChannelError> {
        self.stages.iter().map(|factory| factory().map_err(ChannelError::other)).collect()
    }
}
