//! Connecting.

use std::sync::Arc;
use std::time::Duration;

use event_loop::{EventLoopGroup, LocalLoop};
use executor_core::{NewPromise, Promise};
use single_thread::Owner;

use super::AbstractBootstrap;
use crate::config::Config;
use crate::connection::{Dial, OwnedSocket, State, Traveller};
use crate::mailbox::Milestone;
use crate::transport::{Socket, Transport, os};
use crate::{Channel, ChannelError, ChannelPromise, ToAddress};

/// Makes outgoing channels. Most of its settings are [`AbstractBootstrap`]'s.
///
/// It keeps its loops running, so do not store one in a handler on those loops: use
/// [`Context::bootstrap`](crate::Context::bootstrap) there.
pub type Bootstrap = AbstractBootstrap<ClientRole>;

/// What only a [`Bootstrap`] has.
#[derive(Clone, Debug)]
pub struct ClientRole {
    group: Arc<dyn EventLoopGroup>,
    owner: Option<Owner>,
}

impl Bootstrap {
    /// Puts each channel on the next loop of `group`, or on the caller's if that is one of them.
    #[doc(alias = "group")]
    pub fn new<T: Transport>(group: &T) -> Self {
        let (group, owner) = group.to_loop_group();
        Self::with_role(ClientRole { group, owner }, Config::new(T::stream, false))
    }

    /// How long the look-up and all attempts may take together. By default 30 s, as in Netty.
    #[doc(alias = "CONNECT_TIMEOUT_MILLIS")]
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        self.with(|config| config.connect_timeout = timeout)
    }

    /// Connects to `address`, and promises the channel once it is active.
    ///
    /// A host name is looked up off the loop, and its addresses are tried in order. Cancelling the
    /// promise closes the channel. If the connect fails, only the promise says so.
    ///
    /// As in Netty, the promise completes just before `on_active` is called. Whatever is then asked
    /// of the channel through its handle comes after that call.
    pub fn connect(&self, address: impl ToAddress) -> ChannelPromise<Channel> {
        self.start(address.to_address().and_then(|address| {
            let recipe = self.recipe()?;
            let state =
                State::connecting(recipe.config.clone(), recipe.stages()?, Dial::new(address));
            Ok(Channel::new(Traveller::park_new(state, recipe.handler), None))
        }))
    }

    /// Makes a channel of a connected socket, such as a `std::net::TcpStream`, and promises it once
    /// it is active.
    pub fn adopt(&self, socket: impl Into<socket2::Socket>) -> ChannelPromise<Channel> {
        self.start(self.unregistered(socket))
    }

    /// Like [`adopt`](Self::adopt), for a byte stream of any other kind.
    pub fn adopt_stream(&self, stream: impl Socket) -> ChannelPromise<Channel> {
        self.start(self.park(Box::new(stream)))
    }

    /// Like [`adopt`](Self::adopt), but leaves it to the caller to
    /// [`register`](event_loop::Register::register) the channel.
    ///
    /// # Errors
    ///
    /// If the socket or a setting is invalid.
    pub fn unregistered(
        &self,
        socket: impl Into<socket2::Socket>,
    ) -> Result<Channel, ChannelError> {
        self.park((self.config.wrap_stream)(os::adopt(socket.into(), &self.config.socket)?)?)
    }

    pub(crate) fn beside(event_loop: &LocalLoop, config: &Config) -> Self {
        let event_loop = event_loop.event_loop();
        let group = event_loop.parent_loop_group().unwrap_or_else(|| event_loop.to_loop());
        let config =
            Config { resolver: config.resolver.clone(), ..Config::new(config.wrap_stream, false) };
        Self::with_role(ClientRole { group, owner: None }, config)
    }

    fn park(&self, socket: Box<dyn Socket>) -> Result<Channel, ChannelError> {
        let peer = socket.peer_addr().and_then(|peer| peer.inet());
        let (socket, recipe) = (OwnedSocket::new(socket), self.recipe()?);
        let state = State::connected(recipe.config.clone(), recipe.stages()?, socket, peer);
        Ok(Channel::new(Traveller::park_new(state, recipe.handler), None))
    }

    fn start(&self, channel: Result<Channel, ChannelError>) -> ChannelPromise<Channel> {
        let channel = match channel {
            Ok(channel) => channel,
            Err(error) => return Promise::failed(error),
        };
        let group = &*self.role.group;
        let is_member = |_: &LocalLoop| group.executors().iter().any(|it| it.in_event_loop());
        let here = LocalLoop::current().filter(is_member);
        // A group with a loop for each channel has no next, and no room on the caller's.
        let event_loop = match &here {
            Some(here) if !group.has_loop_per_channel() => Some(here.event_loop() as _),
            _ => group.next_loop().ok(),
        };
        let (completer, promise) = event_loop.map_or_else(Promise::pending, |it| it.new_promise());

        let to_abort = channel.clone();
        completer.on_cancel(move || drop(to_abort.abort()));
        let handle = Channel::new(
            channel.mailbox.clone(),
            self.role.owner.clone().filter(|_| here.is_none()),
        );
        (channel.mailbox.promise(Milestone::Active))
            .on_complete(move |active| _ = completer.complete(active.map(|()| handle)));

        channel.register_or_close(event_loop.map_or(group, |it| it));
        promise
    }
}
