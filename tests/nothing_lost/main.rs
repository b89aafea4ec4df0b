//! Where two features meet, judged by what the peer sees: a cut stream never looks whole, a
//! shutdown finishes the requests in progress, and nothing overtakes anything.

mod draining;
mod endings;
mod order;
mod secure;
mod servers;
mod streams;

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use nio_loop::prelude::*;
use test_support::{DEADLINE, connect, eventually};

const ANY: &str = "127.0.0.1:0";

/// A listener that the test itself serves.
struct Backend(TcpListener);

impl Backend {
    fn new() -> Self {
        let listener = TcpListener::bind(ANY).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn address(&self) -> std::net::SocketAddr {
        self.0.local_addr().unwrap()
    }

    fn accept(&self) -> TcpStream {
        let mut accepted = None;
        eventually(|| {
            accepted = self.0.accept().ok();
            accepted.is_some()
        });
        let (stream, _) = accepted.unwrap();
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream
    }
}

/// A client that has sent `request`.
fn ask(server: &Server, request: &str) -> TcpStream {
    let mut client = connect(server.local_addr());
    client.write_all(request.as_bytes()).unwrap();
    client
}

fn reset(stream: TcpStream) {
    socket2::SockRef::from(&stream).set_linger(Some(std::time::Duration::ZERO)).unwrap();
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

/// Begins a graceful shutdown of the embedded channel's loop.
fn shut_down(channel: &mut EmbeddedChannel) -> Promise<()> {
    let ended = channel.channel().event_loop().unwrap().shutdown_with(Grace::NO_QUIET_PERIOD);
    channel.run_pending_tasks();
    ended
}
