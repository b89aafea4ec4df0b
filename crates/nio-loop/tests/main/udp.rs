use std::assert_matches;
use std::io::{self, ErrorKind};
use std::net::UdpSocket;

use nio_loop::DatagramHandler;
use nio_loop::prelude::*;
use test_support::{DEADLINE, Trace, fail, ok, pattern};

use crate::{ANY, close_gate};

fn peer() -> UdpSocket {
    let socket = UdpSocket::bind(ANY).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket
}

struct Recorder(Trace);

impl DatagramHandler for Recorder {
    fn on_datagram(&mut self, _: &UdpChannel, datagram: Datagram<'_>) {
        assert!(datagram.bytes != b"bad" || fail("x"));
        self.0.log(format!("{} {:?}", datagram.bytes.escape_ascii(), datagram.truncated_from));
    }

    fn on_error(&mut self, _: &UdpChannel, error: io::Error) {
        self.0.log(format!("{:?}", error.kind()));
    }
}

fn recording(event_loop: &NioEventLoop) -> (UdpBootstrap, Trace) {
    let trace = Trace::default();
    let log = trace.clone();
    (UdpBootstrap::new(event_loop).handler(move || Recorder(log.clone())), trace)
}

#[test]
fn datagrams_of_any_size_and_many_budgets_come_back_whole() {
    let (event_loop, client) = (NioEventLoop::new().unwrap(), peer());
    let echo = UdpBootstrap::new(&event_loop)
        .on_datagram(|socket, it| socket.send_to(it.bytes, it.sender).unwrap());
    let (server, gate) = (echo.bind(ANY).unwrap(), close_gate(&event_loop));
    let sizes = || (0..50).chain([65_507]);
    sizes().for_each(|len| {
        assert_eq!(client.send_to(&pattern(len), server.local_addr()).unwrap(), len)
    });
    gate.open();
    let mut buffer = vec![0; 70_000];
    for len in sizes() {
        let received = client.recv(&mut buffer).unwrap();
        assert!(buffer[..received] == pattern(len));
    }
    assert!(server.send_to(&buffer, client.local_addr().unwrap()).is_err());
}

#[test]
fn truncation_is_reported_and_a_panic_costs_one_datagram() {
    let (event_loop, client) = (NioEventLoop::new().unwrap(), peer());
    let (bootstrap, trace) = recording(&event_loop);
    let server = bootstrap.max_datagram_size(4).bind(ANY).unwrap();
    ["12345", "bad", "1234"]
        .into_iter()
        .for_each(|it| _ = client.send_to(it.as_bytes(), server.local_addr()).unwrap());
    trace.wait_for("1234 None");
    trace.assert_is("1234 Some(5); 1234 None");
}

#[test]
fn a_connected_socket_hears_only_its_peer_and_learns_when_that_has_gone() {
    let (event_loop, friend, stranger) = (NioEventLoop::new().unwrap(), peer(), peer());
    let (bootstrap, trace) = recording(&event_loop);
    let socket = bootstrap.connect(friend.local_addr().unwrap()).unwrap();
    socket.send("hello").unwrap();
    let (_, address) = friend.recv_from(&mut [0; 8]).unwrap();
    stranger.send_to(b"stranger", address).unwrap();
    friend.send_to(b"friend", address).unwrap();
    trace.wait_for("friend None");
    // Connected elsewhere, the friend keeps its port and refuses ours.
    friend.connect(stranger.local_addr().unwrap()).unwrap();
    socket.send("anyone?").unwrap();
    trace.wait_for("ConnectionRefused");
    trace.assert_is("friend None; ConnectionRefused");
}

#[test]
fn a_factory_that_panics_frees_the_port() {
    let event_loop = NioEventLoop::new().unwrap();
    let mut runner = event_loop.runner().unwrap();
    let socket =
        UdpBootstrap::new(&event_loop).handler::<Recorder>(|| fail("x")).bind(ANY).unwrap();
    runner.run_until_idle();
    assert_eq!(test_support::done(socket.closed()).unwrap_err().to_string(), r#"panicked: "x""#);
    UdpSocket::bind(socket.local_addr()).unwrap();
}

#[test]
fn a_port_is_busy_until_its_socket_has_closed() {
    let event_loop = NioEventLoop::new().unwrap();
    let bootstrap = UdpBootstrap::new(&event_loop);
    let socket = bootstrap.adopt(peer()).unwrap();
    assert_eq!(
        bootstrap.bind(socket.local_addr()).unwrap_err().io_kind(),
        Some(ErrorKind::AddrInUse)
    );
    ok(socket.close());
    assert_matches!(socket.send("x"), Err(ChannelError::Closed));
    bootstrap.bind(socket.local_addr()).unwrap();
    assert_matches!(bootstrap.bind("name.test:1"), Err(ChannelError::InvalidAddress { .. }));
}
