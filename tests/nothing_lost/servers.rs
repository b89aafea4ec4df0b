//! Draining one server, while its loops go on.

use std::assert_matches;
use std::io::Write;

use nio_loop::channel::transport::Transport;
use nio_loop::executor_core::Unfinished;
use nio_loop::prelude::*;
use oio_loop::ThreadPerChannelEventLoopGroup;
use pipeline::prelude::*;
use test_support::{HOUR, connect, done, ms, ok, ping, read, read_all, read_to_reset};

use crate::{ANY, ask};

fn lines(group: &impl Transport) -> ServerBootstrap {
    let echo = || Pipeline::new(Lines::new()).on_message(|cx, line| cx.write(line));
    ServerBootstrap::new(group).movable_handler(echo)
}

/// A client that is in the middle of its second request.
fn busy_client(server: &Server) -> std::net::TcpStream {
    let mut client = ask(server, "1\nha");
    assert_eq!(read(&mut client, 2), b"1\n");
    client
}

fn drains_only_its_own_channels(group: &impl Transport) {
    let other = ServerBootstrap::new(group).on_read(|cx, bytes| cx.write(bytes)).bind(ANY).unwrap();
    let server = lines(group).drain_timeout(HOUR).bind(ANY).unwrap();
    let (mut bystander, mut idle) = (connect(other.local_addr()), ask(&server, "1\n"));
    let mut busy = busy_client(&server);
    let drained = server.drain();
    assert_eq!(read_all(&mut idle), b"1\n");
    assert!(server.closed().is_done() && !drained.is_done());
    busy.write_all(b"lf\n").unwrap();
    assert_eq!(read_all(&mut busy), b"half\n");
    drop((idle, busy));
    ok(drained);
    ok(server.drain());
    ping(&mut bystander);
}

#[test]
fn a_drain_finishes_the_requests_of_one_server() {
    drains_only_its_own_channels(&NioEventLoopGroup::new().unwrap());
    drains_only_its_own_channels(&ThreadPerChannelEventLoopGroup::new());
}

#[test]
fn what_a_drain_cuts_is_reset_and_counted() {
    let group = NioEventLoopGroup::new().unwrap();
    let server = lines(&group).drain_timeout(ms(1)).bind(ANY).unwrap();
    let clients = [(); 3].map(|()| busy_client(&server));
    assert_matches!(
        done(server.drain()),
        Err(ChannelError::Executor(Failure::Unfinished(Unfinished { channels: 3, tasks: 0 })))
    );
    assert_eq!(clients.map(|mut client| read_to_reset(&mut client)), [b""; 3]);
    ok(group.shutdown_with(Grace::NO_QUIET_PERIOD));
}

#[test]
fn a_drain_reaches_a_channel_that_has_moved_to_another_group() {
    let [home, away] = [(); 2].map(|()| NioEventLoop::new().unwrap());
    let (sender, accepted) = std::sync::mpsc::channel();
    let server = ServerBootstrap::new(&home).on_active(move |cx| _ = sender.send(cx.channel()));
    let server = server.drain_timeout(HOUR).bind(ANY).unwrap();
    let mut client = connect(server.local_addr());
    ok(accepted.recv_timeout(test_support::DEADLINE).unwrap().move_to(&away));
    let drained = server.drain();
    assert_eq!(read_all(&mut client), b"");
    drop(client);
    ok(drained);
}

#[test]
fn a_drain_ends_only_when_both_sides_of_its_relays_have() {
    let (group, backend) = (NioEventLoopGroup::new().unwrap(), crate::Backend::new());
    let address = backend.address();
    let proxy = ServerBootstrap::new(&group).on_active(move |cx| cx.relay_to(address));
    let proxy = proxy.drain_timeout(ms(1)).bind(ANY).unwrap();
    let (_client, mut upstream) = (ask(&proxy, "half"), backend.accept());
    assert_eq!(read(&mut upstream, 4), b"half");
    let (here, (counted, channels)) = (group.unowned(), Promise::<usize>::pending());
    proxy.drain().on_complete(move |_| _ = counted.succeed(here.snapshot().channels));
    assert_eq!((ok(channels), read_to_reset(&mut upstream)), (0, vec![]));
}

#[test]
fn a_drain_does_not_wait_for_ever_for_a_channel_that_is_on_no_loop() {
    let clock = ManualClock::new();
    let event_loop = NioEventLoop::builder().clock(clock.clone()).build().unwrap();
    let (sender, accepted) = std::sync::mpsc::channel();
    let server =
        ServerBootstrap::new(&event_loop).on_active(move |cx| _ = sender.send(cx.channel()));
    let server = server.bind(ANY).unwrap();
    let _client = connect(server.local_addr());
    let parked = accepted.recv_timeout(test_support::DEADLINE).unwrap();
    ok(event_loop.deregister(parked.clone()));
    let drained = server.drain();
    test_support::eventually(|| {
        clock.advance(HOUR);
        drained.is_done()
    });
    assert!(done(drained).is_err());
}
