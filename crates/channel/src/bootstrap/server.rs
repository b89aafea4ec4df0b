//! Listening.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use event_loop::EventLoopGroup;
use executor_core::current_executor;
use single_thread::Owner;

use super::AbstractBootstrap;
use crate::config::Config;
use crate::transport::{Listener, Transport, WrapListener, os};
use crate::{Address, ChannelError, Server, ToAddress, local};

/// Starts servers. Its settings, most of which are [`AbstractBootstrap`]'s, describe the channels
/// that they accept.
pub type ServerBootstrap = AbstractBootstrap<ServerRole>;

/// What only a [`ServerBootstrap`] has.
#[derive(Clone, Debug)]
pub struct ServerRole {
    boss: Arc<dyn EventLoopGroup>,
    workers: Arc<dyn EventLoopGroup>,
    owners: [Option<Owner>; 2],
    wrap_listener: WrapListener,
}

impl ServerBootstrap {
    /// Listens on one loop of `group`, and spreads the connections over all of them.
    pub fn new(group: &impl Transport) -> Self {
        let mut bootstrap = Self::with_workers(group, group);
        bootstrap.role.boss = bootstrap.role.workers.clone();
        bootstrap
    }

    /// Listens on a loop of `boss`, and spreads the connections over `workers`.
    #[doc(alias = "group")]
    pub fn with_workers<Boss: Transport, Workers: Transport>(
        boss: &Boss,
        workers: &Workers,
    ) -> Self {
        let ((boss, boss_owner), (workers, workers_owner)) =
            (boss.to_loop_group(), workers.to_loop_group());
        let role = ServerRole {
            boss,
            workers,
            owners: [boss_owner, workers_owner],
            wrap_listener: Boss::listener,
        };
        Self::with_role(role, Config::new(Workers::stream, true))
    }

    /// How many connections may wait to be accepted. By default the system's limit, as in Netty.
    #[doc(alias = "SO_BACKLOG")]
    pub fn backlog(self, connections: u32) -> Self {
        self.with(|config| config.socket.backlog = connections)
    }

    /// How many accepted channels each server may have open. At the limit it stops accepting, and
    /// new clients wait in the [`backlog`](Self::backlog). By default there is none, as in Netty.
    pub fn max_connections(self, limit: usize) -> Self {
        self.with(|config| config.max_connections = Some(limit))
    }

    /// How long [`Server::drain`] and `Server::run_until_signal` wait for the requests in progress.
    /// By default 15 s, as a loop's shutdown does.
    pub fn drain_timeout(self, timeout: Duration) -> Self {
        self.with(|config| config.drain_timeout = timeout)
    }

    /// Listens on `address`. Clients can connect as soon as this returns.
    ///
    /// A host name is looked up on the calling thread, so on a loop it is refused. A Unix socket's
    /// file must not exist, and is removed when the server closes.
    ///
    /// # Errors
    ///
    /// If the address is malformed or in use, a setting is invalid, or the loop has shut down.
    pub fn bind(&self, address: impl ToAddress) -> Result<Server, ChannelError> {
        let address = address.to_address()?;
        let listener = self.listen(&address);
        self.serve(listener.map_err(|cause| ChannelError::Bind { address, cause: cause.into() })?)
    }

    /// Serves a socket that already listens, such as a `std::net::TcpListener`. Its options stand,
    /// except for [`nodelay`](Self::nodelay) and those that were set here.
    ///
    /// # Errors
    ///
    /// As for [`bind`](Self::bind).
    pub fn adopt(&self, listener: impl Into<socket2::Socket>) -> Result<Server, ChannelError> {
        let listener = os::adopt(listener.into(), &self.config.socket)?;
        let address = os::address(&listener.local_addr()?);
        self.serve(((self.role.wrap_listener)(listener)?, address))
    }

    fn listen(&self, address: &Address) -> io::Result<(Box<dyn Listener>, Address)> {
        match address {
            Address::Local(name) => Ok((Box::new(local::listen(name)?), address.clone())),
            Address::Host(..) if current_executor().is_some() => Err(io::Error::new(
                ErrorKind::InvalidInput,
                "looking up a name would block this loop; give an IP address",
            )),
            Address::Host(host, port) => {
                let mut outcome =
                    Err(io::Error::new(ErrorKind::NotFound, "the name has no address"));
                for address in self.config.resolver.resolve(host, *port)? {
                    outcome = outcome.or_else(|_| self.listen(&Address::Inet(address)));
                }
                outcome
            }
            _ => os::listen(address, &self.config.socket, self.role.wrap_listener),
        }
    }

    fn serve(
        &self,
        (listener, address): (Box<dyn Listener>, Address),
    ) -> Result<Server, ChannelError> {
        let ServerRole { boss, workers, owners, .. } = &self.role;
        Server::start(
            listener,
            address,
            [boss.clone(), workers.clone()],
            self.recipe()?.into(),
            owners.clone(),
        )
    }
}
