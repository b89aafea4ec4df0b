//! The seam between channels and the loops that move their bytes. Only those who write a loop or a
//! new kind of socket need it.

pub mod os;
mod pipe;
mod stop;

use std::io::{self, ErrorKind, IoSlice};
use std::net::{Shutdown, SocketAddr};
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use event_loop::{DefaultEventLoop, EventLoop, EventLoopGroup, LocalLoop, RegisterError};
pub use pipe::Pipe;
use single_thread::{FixedGroup, Member, ShutdownPhase};
use socket2::SockRef;
pub use stop::StopSignal;

use crate::Address;
pub use crate::hub::Residence;

/// A loop, or group of loops, that bootstraps can use. The defaults suit a loop with no selector,
/// which can only have [local](Address::Local) channels.
pub trait Transport: EventLoopGroup {
    /// Wraps a non-blocking stream socket, connected or connecting, for these loops.
    ///
    /// # Errors
    ///
    /// If they cannot drive one.
    fn stream(socket: socket2::Socket) -> io::Result<Box<dyn Socket>> {
        drop(socket);
        Err(no_selector())
    }

    /// Wraps a non-blocking listening socket for these loops.
    ///
    /// # Errors
    ///
    /// If they cannot drive one.
    fn listener(socket: socket2::Socket) -> io::Result<Box<dyn Listener>> {
        drop(socket);
        Err(no_selector())
    }
}

impl Transport for DefaultEventLoop {}

impl<L: Transport + EventLoop + Member> Transport for FixedGroup<L> {
    fn stream(socket: socket2::Socket) -> io::Result<Box<dyn Socket>> {
        L::stream(socket)
    }

    fn listener(socket: socket2::Socket) -> io::Result<Box<dyn Listener>> {
        L::listener(socket)
    }
}

/// Some transport's [`Transport::stream`].
pub type WrapStream = fn(socket2::Socket) -> io::Result<Box<dyn Socket>>;
pub(crate) type WrapListener = fn(socket2::Socket) -> io::Result<Box<dyn Listener>>;

/// Something whose readiness a loop can watch.
pub trait Source: Send + 'static {
    /// Whether this kind of loop can watch it.
    ///
    /// # Errors
    ///
    /// [`RegisterError::WrongLoop`] if not.
    fn check_loop(&self, event_loop: &LocalLoop) -> Result<(), RegisterError> {
        let _ = event_loop;
        Ok(())
    }

    /// Has the loop tell `endpoint` what this is ready for now, and each time that it becomes ready
    /// after an operation has said `WouldBlock`. Must not call the endpoint itself.
    ///
    /// # Errors
    ///
    /// If the loop cannot watch it.
    fn attach(
        &mut self,
        event_loop: &LocalLoop,
        endpoint: Rc<dyn Endpoint>,
    ) -> Result<(), RegisterError>;

    /// Undoes [`attach`](Self::attach), if that was done.
    fn detach(&mut self, event_loop: &LocalLoop);
}

/// A byte stream that never blocks. The provided methods work through
/// [`os_socket`](Self::os_socket).
pub trait Socket: Source {
    /// As [`io::Read::read`].
    ///
    /// # Errors
    ///
    /// `WouldBlock` when there is nothing to read.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize>;

    /// Like [`read`](Self::read), onto the end of `buffer`, which has room for all of `scratch`.
    /// A socket that cannot read into spare capacity goes through `scratch`.
    ///
    /// # Errors
    ///
    /// The same.
    fn read_onto(&mut self, buffer: &mut Vec<u8>, scratch: &mut [u8]) -> io::Result<usize> {
        self.read(scratch).inspect(|&count| buffer.extend_from_slice(&scratch[..count]))
    }

    /// As [`io::Write::write_vectored`].
    ///
    /// # Errors
    ///
    /// `WouldBlock` when there is no room.
    fn write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize>;

    /// The system's socket, if this is one.
    fn os_socket(&self) -> Option<SockRef<'_>> {
        None
    }

    /// Reads, and sends what it read to `to`, without the bytes leaving the kernel. After `None`
    /// an ordinary read follows; so that is the default.
    ///
    /// # Errors
    ///
    /// If the read failed, or `WouldBlock` when there is nothing to read before any urgent data.
    fn splice(&mut self, event_loop: &LocalLoop, to: &dyn Socket) -> io::Result<Option<Spliced>> {
        let _ = (event_loop, to);
        Ok(None)
    }

    /// Tells the peer that nothing more will be written.
    ///
    /// # Errors
    ///
    /// If the connection is broken.
    fn shutdown_output(&mut self) -> io::Result<()> {
        self.os_socket().map_or(Ok(()), |socket| socket.shutdown(Shutdown::Write))
    }

    /// Makes dropping this look like a failure to the peer, not like the end of the stream.
    fn reset_on_close(&mut self) {
        let _ = self.os_socket().map(|socket| socket.set_linger(Some(Duration::ZERO)));
    }

    /// How much of what was written could still be lost. Zero where that cannot be known.
    fn unacknowledged(&self) -> usize {
        self.os_socket().map_or(0, |socket| os::unacknowledged(&socket))
    }

    /// The error that the connection has met, if any. Asking clears it.
    fn take_error(&self) -> Option<io::Error> {
        self.os_socket()?.take_error().unwrap_or_else(Some)
    }

    /// This side's address.
    fn local_addr(&self) -> Option<Address> {
        Some(os::address(&self.os_socket()?.local_addr().ok()?))
    }

    /// The peer's address, once connected.
    fn peer_addr(&self) -> Option<Address> {
        Some(os::address(&self.os_socket()?.peer_addr().ok()?))
    }
}

/// A source of connections that never blocks.
pub trait Listener: Source {
    /// The next connection, and its IP address if it has one. A system socket goes through `wrap`.
    ///
    /// # Errors
    ///
    /// `WouldBlock` when none is waiting.
    fn accept(&mut self, wrap: WrapStream) -> io::Result<(Box<dyn Socket>, Option<SocketAddr>)>;

    /// `accept` has said `WouldBlock`, and will not be called again until the endpoint is told.
    fn drained(&mut self, event_loop: &LocalLoop) {
        let _ = event_loop;
    }
}

/// A channel, as the loop that watches its [`Source`] sees it. The loop must call these methods
/// from its own `run`, or from a task, never from inside a handler.
pub trait Endpoint: std::any::Any {
    /// The source may be ready. A spurious call does no harm.
    #[doc(alias = "processSelectedKey")]
    #[doc(alias = "processSelectedKeys")]
    fn ready(self: Rc<Self>, readiness: Readiness);

    /// Detaches the source and attaches it again, because the loop has a new selector.
    fn reattach(self: Rc<Self>);

    /// The loop is shutting down: close, and leave the [`Residence`]. What requests in progress may
    /// need stays until [`ShutdownPhase::Drained`].
    fn shut_down(self: Rc<Self>, phase: ShutdownPhase);

    /// Calls [`ready`](Self::ready) with [`Readiness::ANYTHING`], from any thread. For a source
    /// that needs no selector.
    fn waker(&self) -> Waker;
}

/// What became of the bytes that [`Socket::splice`] read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spliced {
    /// How many the other socket took.
    pub sent: usize,
    /// The rest, for an ordinary write.
    pub unsent: Vec<u8>,
    /// Sending may have used up the error of a reset, which the system reports only once.
    pub may_hide_reset: bool,
}

/// What a source may be ready for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(alias = "OP_ACCEPT", alias = "OP_READ", alias = "OP_CONNECT", alias = "OP_WRITE")]
pub struct Readiness {
    /// A read or an accept may succeed.
    pub readable: bool,
    /// A write may succeed, or a connect has finished.
    pub writable: bool,
    /// There may be an error to take.
    pub failed: bool,
    /// A short read does not mean that the source is empty; only `WouldBlock` does.
    pub read_until_blocked: bool,
}

impl Readiness {
    /// Try everything.
    pub const ANYTHING: Self =
        Self { readable: true, writable: true, failed: true, read_until_blocked: true };
}

impl std::ops::BitOr for Readiness {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            readable: self.readable | other.readable,
            writable: self.writable | other.writable,
            failed: self.failed | other.failed,
            read_until_blocked: self.read_until_blocked | other.read_until_blocked,
        }
    }
}

fn no_selector() -> io::Error {
    io::Error::new(
        ErrorKind::Unsupported,
        "this kind of loop has no selector, so it takes only local: addresses",
    )
}
