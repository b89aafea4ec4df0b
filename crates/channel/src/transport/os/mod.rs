//! The system calls that every loop with sockets needs, written once.

use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use event_loop::{LocalLoop, RegisterError};
use rustix::net::{RecvFlags, SendFlags};
use socket2::{SockAddr, Socket, TcpKeepalive, Type};

use super::{Endpoint, Listener, Source, WrapListener, WrapStream};
use crate::Address;

cfg_select! {
    any(target_os = "linux", target_os = "android") => {
        mod send_queue;
        pub(crate) use send_queue::unacknowledged;
        pub(crate) const SEES_ACKNOWLEDGEMENTS: bool = true;
    }
    _ => {
        pub(crate) fn unacknowledged(_: &Socket) -> usize {
            0
        }
        pub(crate) const SEES_ACKNOWLEDGEMENTS: bool = false;
    }
}

/// A read. On Linux it skips the C library, whose wrapper is a measurable part of a small request.
///
/// # Errors
///
/// The system's.
#[inline]
pub fn receive(socket: &Socket, buffer: &mut [u8]) -> io::Result<usize> {
    Ok(rustix::net::recv(socket, buffer, RecvFlags::empty())?.0)
}

/// Like [`receive`], into the spare capacity of `buffer`.
///
/// # Errors
///
/// The system's.
pub fn receive_onto(socket: &Socket, buffer: &mut Vec<u8>) -> io::Result<usize> {
    Ok(rustix::net::recv(socket, rustix::buffer::spare_capacity(buffer), RecvFlags::empty())?.0)
}

/// A gathering write that cannot raise `SIGPIPE`, as `writev` can.
///
/// # Errors
///
/// The system's.
#[inline]
pub fn send(socket: &Socket, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    // On Apple's systems the socket has `SO_NOSIGPIPE` instead.
    const FLAGS: SendFlags = cfg_select! {
        all(unix, not(target_vendor = "apple")) => SendFlags::NOSIGNAL,
        _ => SendFlags::empty(),
    };
    match slices {
        [only] => Ok(rustix::net::send(socket, only, FLAGS)?),
        _ => socket.send_vectored_with_flags(slices, FLAGS.bits().cast_signed()),
    }
}

/// Accepts a connection as a non-blocking socket, with the peer's IP address if it has one.
///
/// # Errors
///
/// The system's.
pub fn accept(listener: &Socket) -> io::Result<(Socket, Option<SocketAddr>)> {
    let (socket, peer) = cfg_select! {
        any(target_os = "linux", target_os = "android") => {
            listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)?
        }
        _ => listener.accept().and_then(|it| it.0.set_nonblocking(true).map(|()| it))?,
    };
    Ok((socket, peer.as_socket()))
}

pub(crate) fn listen(
    at: &Address,
    options: &SocketOptions,
    wrap: WrapListener,
) -> io::Result<(Box<dyn Listener>, Address)> {
    let (socket, target) = open(at, options)?;
    // On Windows this would let another program take the port.
    if cfg!(unix) && at.inet().is_some() {
        socket.set_reuse_address(true)?;
    }
    socket.bind(&target)?;
    let file = if let Address::Unix(path) = at {
        Some(SocketFile(std::path::absolute(path)?))
    } else {
        None
    };
    // The system lowers this to its own limit.
    socket.listen(options.backlog.try_into().unwrap_or(i32::MAX))?;
    let bound = if file.is_some() { at.clone() } else { address(&socket.local_addr()?) };
    let listener = wrap(socket)?;
    Ok((
        if let Some(file) = file {
            Box::new(UnixListener { _file: file, listener })
        } else {
            listener
        },
        bound,
    ))
}

/// Starts to connect.
pub(crate) fn connect(to: &Address, options: &SocketOptions) -> io::Result<Socket> {
    let (socket, target) = open(to, options)?;
    let is_under_way = |error: &io::Error| {
        cfg_select! {
            unix => error.raw_os_error() == Some(libc::EINPROGRESS),
            _ => error.kind() == ErrorKind::WouldBlock,
        }
    };
    match socket.connect(&target) {
        Err(error) if !is_under_way(&error) => Err(error),
        _ => Ok(socket),
    }
}

pub(crate) fn adopt(socket: Socket, options: &SocketOptions) -> io::Result<Socket> {
    if socket.r#type()? != Type::STREAM {
        return Err(io::Error::new(ErrorKind::InvalidInput, "the socket is not a stream socket"));
    }
    #[cfg(target_vendor = "apple")]
    socket.set_nosigpipe(true)?;
    options.apply(&socket, socket.local_addr()?.as_socket().is_some())?;
    Ok(socket)
}

pub(crate) fn address(address: &SockAddr) -> Address {
    let path = cfg_select! {
        unix => address.as_pathname().map(PathBuf::from),
        _ => None,
    };
    address.as_socket().map_or_else(|| Address::Unix(path.unwrap_or_default()), Address::Inet)
}

fn open(address: &Address, options: &SocketOptions) -> io::Result<(Socket, SockAddr)> {
    let target = match address {
        Address::Inet(address) => SockAddr::from(*address),
        Address::Unix(path) => SockAddr::unix(path)?,
        _ => return Err(io::Error::new(ErrorKind::InvalidInput, "not an address of the system's")),
    };
    let socket = Socket::new(target.domain(), Type::STREAM, None)?;
    options.apply(&socket, address.inet().is_some())?;
    Ok((socket, target))
}

#[derive(Clone)]
pub(crate) struct SocketOptions {
    pub(crate) nodelay: bool,
    pub(crate) keepalive: Option<Duration>,
    pub(crate) send_buffer: Option<usize>,
    pub(crate) recv_buffer: Option<usize>,
    pub(crate) backlog: u32,
    pub(crate) configure: Vec<Arc<Configure>>,
}

type Configure = dyn Fn(&Socket) -> io::Result<()> + Send + Sync;

impl SocketOptions {
    fn apply(&self, socket: &Socket, is_tcp: bool) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        if is_tcp {
            socket.set_tcp_nodelay(self.nodelay)?;
            self.keepalive.map_or(Ok(()), |idle| {
                socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(idle))
            })?;
        }
        self.send_buffer.map_or(Ok(()), |bytes| socket.set_send_buffer_size(bytes))?;
        self.recv_buffer.map_or(Ok(()), |bytes| socket.set_recv_buffer_size(bytes))?;
        self.configure.iter().try_for_each(|configure| configure(socket))
    }
}

impl Default for SocketOptions {
    fn default() -> Self {
        Self {
            nodelay: true,
            keepalive: None,
            send_buffer: None,
            recv_buffer: None,
            backlog: u32::MAX,
            configure: Vec::new(),
        }
    }
}

/// Removes its file first, so that a successor's is never the one removed.
struct UnixListener {
    _file: SocketFile,
    listener: Box<dyn Listener>,
}

struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        // Someone else may have removed it.
        let _ = std::fs::remove_file(&self.0);
    }
}

impl Source for UnixListener {
    fn attach(
        &mut self,
        event_loop: &LocalLoop,
        endpoint: Rc<dyn Endpoint>,
    ) -> Result<(), RegisterError> {
        self.listener.attach(event_loop, endpoint)
    }

    fn detach(&mut self, event_loop: &LocalLoop) {
        self.listener.detach(event_loop);
    }
}

impl Listener for UnixListener {
    fn accept(
        &mut self,
        wrap: WrapStream,
    ) -> io::Result<(Box<dyn super::Socket>, Option<SocketAddr>)> {
        self.listener.accept(wrap)
    }

    fn drained(&mut self, event_loop: &LocalLoop) {
        self.listener.drained(event_loop);
    }
}
