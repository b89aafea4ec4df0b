//! Datagrams.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};
use std::ops::ControlFlow;
use std::sync::{Arc, PoisonError, RwLock};
use std::{fmt, mem};

use channel::transport::StopSignal;
use channel::{Address, ChannelError, ChannelPromise, ToAddress};
use event_loop::{EventLoopGroup, LoopMeters, Register};
use executor_core::{Failure, NewPromise, executor_name, guard};
use mio::Interest;
use single_thread::{Build, Owner};

use crate::{NioOptions, NioTask};

/// No datagram is longer, so the system never cuts one short unseen.
const LARGEST_DATAGRAM: usize = 65_536;
const DATAGRAMS_PER_TURN: usize = 16;

/// Opens UDP sockets on a selector loop.
///
/// ```
/// use nio_loop::prelude::*;
///
/// let group = NioEventLoopGroup::new()?;
/// let echo = UdpBootstrap::new(&group)
///     .on_datagram(|socket, datagram| {
///         let _ = socket.send_to(datagram.bytes, datagram.sender);
///     })
///     .bind("127.0.0.1:0")?;
///
/// let client = std::net::UdpSocket::bind("127.0.0.1:0")?;
/// client.send_to(b"ping", echo.local_addr())?;
/// assert_eq!(client.recv(&mut [0; 16])?, 4);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct UdpBootstrap {
    group: Arc<dyn EventLoopGroup>,
    owner: Option<Owner>,
    handler: Arc<dyn Fn() -> Box<dyn DatagramHandler> + Send + Sync>,
    max_datagram_size: usize,
}

impl UdpBootstrap {
    /// Puts each socket on the next loop of `group`, which is a
    /// [`NioEventLoop`](crate::NioEventLoop) or a group of them. Until it has a handler, input is
    /// discarded.
    pub fn new(group: &(impl EventLoopGroup + Build<Extra = NioOptions>)) -> Self {
        let (group, owner) = group.to_loop_group();
        let handler = Arc::new(|| Box::new(|_: &UdpChannel, _: Datagram<'_>| ()) as _);
        Self { group, owner, handler, max_datagram_size: LARGEST_DATAGRAM }
    }

    /// The closure form of [`DatagramHandler::on_datagram`].
    pub fn on_datagram(
        self,
        on_datagram: impl Fn(&UdpChannel, Datagram<'_>) + Send + Sync + 'static,
    ) -> Self {
        let on_datagram = Arc::new(on_datagram);
        self.handler(move || {
            let on_datagram = on_datagram.clone();
            move |socket: &UdpChannel, datagram: Datagram<'_>| on_datagram(socket, datagram)
        })
    }

    /// Gives each socket the handler that `factory` builds on its loop. It need not be `Send`.
    pub fn handler<H: DatagramHandler>(
        self,
        factory: impl Fn() -> H + Send + Sync + 'static,
    ) -> Self {
        Self { handler: Arc::new(move || Box::new(factory())), ..self }
    }

    /// Cuts longer datagrams to this size, and marks them. By default none is cut; Netty cuts at
    /// 2,048 bytes, silently.
    pub fn max_datagram_size(self, bytes: usize) -> Self {
        Self { max_datagram_size: bytes, ..self }
    }

    /// A socket that takes datagrams from anyone. `address` must be an IP address and port.
    ///
    /// # Errors
    ///
    /// If the address is malformed or in use, or the loop has shut down.
    pub fn bind(&self, address: impl ToAddress) -> Result<UdpChannel, ChannelError> {
        self.adopt(bind(inet(address)?)?)
    }

    /// A socket that exchanges datagrams with `peer` alone, from a port of the system's choice.
    ///
    /// # Errors
    ///
    /// If the address is malformed or unreachable, or the loop has shut down.
    pub fn connect(&self, peer: impl ToAddress) -> Result<UdpChannel, ChannelError> {
        let peer = inet(peer)?;
        let any = if peer.is_ipv4() {
            SocketAddr::from(([0; 4], 0))
        } else {
            SocketAddr::from(([0; 16], 0))
        };
        let socket = bind(any)?;
        let failed = |cause: io::Error| ChannelError::Connect {
            address: Address::Inet(peer),
            cause: cause.into(),
        };
        socket.connect(peer).map_err(failed)?;
        self.adopt(socket)
    }

    /// Takes over a bound socket, with whatever options it has, such as multicast groups.
    ///
    /// # Errors
    ///
    /// If the socket is invalid, or the loop has shut down.
    pub fn adopt(&self, socket: UdpSocket) -> Result<UdpChannel, ChannelError> {
        socket.set_nonblocking(true)?;
        let event_loop = self.group.next_loop().map_err(Failure::Rejected)?;
        let (completer, closed) = event_loop.new_promise();
        let (local_addr, source) =
            (socket.local_addr()?, mio::net::UdpSocket::from_std(socket.try_clone()?));
        let socket = Arc::new(RwLock::new(Some(socket)));
        let (stop, closed) = (StopSignal::default(), closed.uncancellable());
        let channel = UdpChannel {
            socket: socket.clone(),
            local_addr,
            stop: stop.clone(),
            closed,
            meters: event_loop.meters().clone(),
            _owner: None,
        };

        let (factory, limit, for_loop) =
            (self.handler.clone(), self.max_datagram_size, channel.clone());
        let mut task = NioTask::with_factory(source, Interest::READABLE, move || {
            let buffer = vec![0; LARGEST_DATAGRAM];
            let mut receiver = Receiver { channel: for_loop, handler: factory(), buffer, limit };
            move |_: &mut mio::net::UdpSocket, _| receiver.receive()
        });
        task.stop = stop;

        let registered = event_loop.register(task.on_unregistered(move |source, error| {
            drop((source, mem::take(&mut *socket.write().unwrap_or_else(PoisonError::into_inner))));
            let _ = completer.complete(error.map_or(Ok(()), |error| Err(error.into())));
        }));
        registered.result().unwrap_or(Ok(()))?;
        Ok(UdpChannel { _owner: self.owner.clone(), ..channel })
    }
}

impl fmt::Debug for UdpBootstrap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UdpBootstrap").field("group", &self.group).finish_non_exhaustive()
    }
}

/// What a UDP socket tells its owner, on its loop. A panic is logged and costs only that datagram,
/// since the socket serves every peer.
pub trait DatagramHandler: 'static {
    /// A datagram has arrived.
    fn on_datagram(&mut self, socket: &UdpChannel, datagram: Datagram<'_>);

    /// The system reports that an earlier datagram was refused or could not be routed. The socket
    /// stays open. The default logs it.
    fn on_error(&mut self, socket: &UdpChannel, error: io::Error) {
        tracing::warn!(executor = executor_name(), address = %socket.local_addr, %error, "a datagram was not delivered");
    }

    /// What the logs call this handler if it panics or stalls. By default its type.
    fn name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }
}

impl<F: FnMut(&UdpChannel, Datagram<'_>) + 'static> DatagramHandler for F {
    fn on_datagram(&mut self, socket: &UdpChannel, datagram: Datagram<'_>) {
        self(socket, datagram);
    }
}

/// A datagram, lent to a handler.
#[doc(alias = "DatagramPacket")]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Datagram<'a> {
    /// Its contents.
    pub bytes: &'a [u8],
    /// Where it came from.
    pub sender: SocketAddr,
    /// Its real length, if it was cut to [`max_datagram_size`](UdpBootstrap::max_datagram_size).
    pub truncated_from: Option<usize>,
}

/// A handle to a UDP socket, for any thread. One that a bootstrap returned keeps the loops running.
///
/// Nothing is queued: a send either reaches the kernel at once or returns the error, which is
/// `WouldBlock` if the kernel's buffer is full.
#[doc(alias = "NioDatagramChannel", alias = "DatagramChannel")]
#[derive(Clone, Debug)]
pub struct UdpChannel {
    socket: Arc<RwLock<Option<UdpSocket>>>,
    local_addr: SocketAddr,
    stop: StopSignal,
    closed: ChannelPromise,
    meters: LoopMeters,
    _owner: Option<Owner>,
}

impl UdpChannel {
    /// Sends one datagram to `peer`.
    ///
    /// # Errors
    ///
    /// If it is too long, the kernel has no room, or the socket is closed.
    pub fn send_to(&self, bytes: impl AsRef<[u8]>, peer: SocketAddr) -> Result<(), ChannelError> {
        self.with_socket(|socket| socket.send_to(bytes.as_ref(), peer))
    }

    /// Sends one datagram to the peer of a connected socket.
    ///
    /// # Errors
    ///
    /// As for [`send_to`](Self::send_to), or if the socket is not connected.
    pub fn send(&self, bytes: impl AsRef<[u8]>) -> Result<(), ChannelError> {
        self.with_socket(|socket| socket.send(bytes.as_ref()))
    }

    /// Where it is bound.
    pub fn local_addr(&self) -> SocketAddr {
        self.local_addr
    }

    /// Closes the socket. Returns [`closed`](Self::closed).
    pub fn close(&self) -> ChannelPromise {
        self.stop.raise();
        self.closed()
    }

    /// Completes when the socket has closed and its port is free.
    pub fn closed(&self) -> ChannelPromise {
        self.closed.clone()
    }

    fn with_socket(
        &self,
        send: impl FnOnce(&UdpSocket) -> io::Result<usize>,
    ) -> Result<(), ChannelError> {
        let socket = self.socket.read().unwrap_or_else(PoisonError::into_inner);
        self.meters.count_written(send(socket.as_ref().ok_or(ChannelError::Closed)?)?);
        Ok(())
    }
}

struct Receiver {
    channel: UdpChannel,
    handler: Box<dyn DatagramHandler>,
    buffer: Vec<u8>,
    limit: usize,
}

impl Receiver {
    /// Not through mio's socket, whose failure to arm itself again would pass for a peer's error.
    fn receive(&mut self) -> io::Result<ControlFlow<()>> {
        // Only this thread ever writes, and not before the handler has gone.
        let socket = self.channel.socket.read().unwrap_or_else(PoisonError::into_inner);
        let Some(socket) = &*socket else { return Ok(ControlFlow::Break(())) };
        for _ in 0..DATAGRAMS_PER_TURN {
            let _ = match socket.recv_from(&mut self.buffer) {
                Ok((len, sender)) => {
                    self.channel.meters.count_read(len);
                    let truncated_from = (len > self.limit).then_some(len);
                    let datagram = Datagram {
                        bytes: &self.buffer[..len.min(self.limit)],
                        sender,
                        truncated_from,
                    };
                    guard(self.handler.name(), || self.handler.on_datagram(&self.channel, datagram))
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    return Err(error);
                }
                Err(error) => {
                    guard(self.handler.name(), || self.handler.on_error(&self.channel, error))
                }
            };
        }
        Ok(ControlFlow::Continue(()))
    }
}

fn inet(address: impl ToAddress) -> Result<SocketAddr, ChannelError> {
    let address = address.to_address()?;
    let problem = "UDP needs an IP address and a port";
    address
        .inet()
        .ok_or_else(|| ChannelError::InvalidAddress { text: address.to_string(), problem })
}

fn bind(address: SocketAddr) -> Result<UdpSocket, ChannelError> {
    UdpSocket::bind(address).map_err(|cause| ChannelError::Bind {
        address: Address::Inet(address),
        cause: cause.into(),
    })
}
