//! A descriptor that another thread can make readable, to end a loop's wait.

use std::io;
use std::sync::Arc;
use std::task::Wake;

use rustix::fd::{AsFd, BorrowedFd};

#[cfg(target_os = "linux")]
pub(crate) struct Bell(std::fs::File);

/// A datagram socket that talks to itself, since Windows can wait only for sockets.
#[cfg(not(target_os = "linux"))]
pub(crate) struct Bell(socket2::Socket);

impl Bell {
    #[cfg(target_os = "linux")]
    pub(crate) fn new() -> io::Result<Arc<Self>> {
        use rustix::event::{EventfdFlags, eventfd};
        Ok(Arc::new(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into())))
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn new() -> io::Result<Arc<Self>> {
        let socket = std::net::UdpSocket::bind("127.0.0.1:0")?;
        socket.connect(socket.local_addr()?)?;
        socket.set_nonblocking(true)?;
        Ok(Arc::new(Self(socket.into())))
    }

    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    pub(crate) fn silence(&self) {
        // It fails only if it is silent already.
        let _ = io::Read::read(&mut &self.0, &mut [0; 8]);
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        // It fails only if it is full of earlier rings.
        let _ = io::Write::write(&mut &self.0, &1u64.to_ne_bytes());
    }
}
