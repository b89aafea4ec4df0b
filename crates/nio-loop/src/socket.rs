//! Stream sockets and listeners on the selector.
//!
//! mio's TCP types serve for Unix sockets too: they are only a descriptor and the means to arm it.

use std::io::{self, IoSlice};
use std::net::{self, SocketAddr};
use std::rc::Rc;

use channel::transport::{Endpoint, Listener, Socket, Source, WrapStream, os};
use event_loop::{LocalLoop, RegisterError};
use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Token};
use socket2::SockRef;

use crate::reactor::Reactor;

/// Registered once, for everything: events are edge-triggered, so an unwanted one costs little, and
/// changing the interest would cost a system call. Urgent data matters since it cuts a read short.
const STREAM_INTEREST: Interest = cfg_select! {
    any(target_os = "linux", target_os = "android") => {
        Interest::READABLE.add(Interest::WRITABLE).add(Interest::PRIORITY)
    }
    _ => Interest::READABLE.add(Interest::WRITABLE),
};

pub(crate) fn stream(socket: socket2::Socket) -> Box<dyn Socket> {
    Box::new(Watched { socket: Some(TcpStream::from_std(socket.into())), token: None })
}

pub(crate) fn listener(socket: socket2::Socket) -> Box<dyn Listener> {
    Box::new(Watched { socket: Some(TcpListener::from_std(socket.into())), token: None })
}

/// Netty: the `javaChannel` and `selectionKey` of an `AbstractNioChannel`.
struct Watched<S> {
    /// `None` only while it is being renewed.
    socket: Option<S>,
    token: Option<Token>,
}

trait MioSocket: mio::event::Source + Send + 'static {
    const INTEREST: Interest;

    /// A mio source belongs to its first `Poll` for life, so one that moves needs a new wrapper.
    fn renew(self) -> Self;
}

impl MioSocket for TcpStream {
    const INTEREST: Interest = STREAM_INTEREST;

    fn renew(self) -> Self {
        Self::from_std(net::TcpStream::from(self))
    }
}

impl MioSocket for TcpListener {
    const INTEREST: Interest = Interest::READABLE;

    fn renew(self) -> Self {
        Self::from_std(net::TcpListener::from(self))
    }
}

impl<S> Watched<S> {
    fn socket(&self) -> &S {
        self.socket.as_ref().expect("renewing puts the socket back")
    }
}

impl<S: MioSocket> Source for Watched<S> {
    fn check_loop(&self, event_loop: &LocalLoop) -> Result<(), RegisterError> {
        Reactor::of(event_loop).map(drop)
    }

    fn attach(
        &mut self,
        event_loop: &LocalLoop,
        endpoint: Rc<dyn Endpoint>,
    ) -> Result<(), RegisterError> {
        if let Some(socket) = &mut self.socket {
            self.token = Some(Reactor::of(event_loop)?.register(socket, S::INTEREST, endpoint)?);
        }
        Ok(())
    }

    fn detach(&mut self, event_loop: &LocalLoop) {
        if let (Some(token), Ok(reactor)) = (self.token.take(), Reactor::of(event_loop)) {
            self.socket = self.socket.take().map(|mut socket| {
                reactor.deregister(&mut socket, token);
                socket.renew()
            });
        }
    }
}

impl Socket for Watched<TcpStream> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket().try_io(|| os::receive(&SockRef::from(self.socket()), buffer))
    }

    fn read_onto(&mut self, buffer: &mut Vec<u8>, _: &mut [u8]) -> io::Result<usize> {
        self.socket().try_io(|| os::receive_onto(&SockRef::from(self.socket()), buffer))
    }

    fn write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.socket().try_io(|| os::send(&SockRef::from(self.socket()), slices))
    }

    #[cfg(all(target_os = "linux", not(mio_unsupported_force_poll_poll)))]
    fn splice(
        &mut self,
        event_loop: &LocalLoop,
        to: &dyn Socket,
    ) -> io::Result<Option<channel::transport::Spliced>> {
        let Some(to) = to.os_socket() else { return Ok(None) };
        crate::splice::splice(event_loop, &SockRef::from(self.socket()), &to)
    }

    fn os_socket(&self) -> Option<SockRef<'_>> {
        Some(self.socket().into())
    }
}

impl Listener for Watched<TcpListener> {
    fn accept(&mut self, wrap: WrapStream) -> io::Result<(Box<dyn Socket>, Option<SocketAddr>)> {
        let (socket, peer) = os::accept(&SockRef::from(self.socket()))?;
        Ok((wrap(socket)?, peer))
    }

    /// mio's listener has no `try_io`, so the back ends that need it are armed again by hand.
    fn drained(&mut self, event_loop: &LocalLoop) {
        if let (Some(socket), Some(token), Ok(reactor)) =
            (&mut self.socket, self.token, Reactor::of(event_loop))
        {
            reactor.rearm(socket, token, TcpListener::INTEREST);
        }
    }
}
