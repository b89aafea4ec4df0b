//! Stream sockets and listeners on a loop of their own.

use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use channel::transport::{Endpoint, Listener, Socket, Source, WrapStream, os};
use event_loop::{LocalLoop, RegisterError};
use socket2::SockRef;

use crate::watch::{Polled, Watch};

/// Netty: `OioSocketChannel` and `OioServerSocketChannel`.
pub(crate) struct OioSocket(Arc<Polled>);

impl OioSocket {
    pub(crate) fn new(socket: socket2::Socket) -> Self {
        Self(Arc::new(Polled {
            socket,
            wants_read: AtomicBool::new(false),
            wants_write: AtomicBool::new(false),
        }))
    }
}

impl Source for OioSocket {
    fn check_loop(&self, event_loop: &LocalLoop) -> Result<(), RegisterError> {
        Watch::vacant(event_loop).map(drop)
    }

    fn attach(
        &mut self,
        event_loop: &LocalLoop,
        endpoint: Rc<dyn Endpoint>,
    ) -> Result<(), RegisterError> {
        Watch::vacant(event_loop)?.start(self.0.clone(), endpoint);
        Ok(())
    }

    fn detach(&mut self, event_loop: &LocalLoop) {
        if let Some(watch) = event_loop.stored::<Watch>() {
            watch.stop(&self.0);
        }
    }
}

impl Socket for OioSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = os::receive(&self.0.socket, buffer);
        // The channel takes a short read, too, to mean that it will be told of more.
        self.0.wants_read.store(!matches!(read, Ok(0)), Relaxed);
        read
    }

    fn write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        os::send(&self.0.socket, slices).inspect_err(|error| {
            self.0.wants_write.store(error.kind() == ErrorKind::WouldBlock, Relaxed);
        })
    }

    fn os_socket(&self) -> Option<SockRef<'_>> {
        Some((&self.0.socket).into())
    }
}

impl Listener for OioSocket {
    fn accept(&mut self, wrap: WrapStream) -> io::Result<(Box<dyn Socket>, Option<SocketAddr>)> {
        let (socket, peer) = os::accept(&self.0.socket)?;
        Ok((wrap(socket)?, peer))
    }

    fn drained(&mut self, _: &LocalLoop) {
        self.0.wants_read.store(true, Relaxed);
    }
}
