//! Each test takes a way to make a group, and an address to listen on. The peer has its own group.

use std::assert_matches;
use std::io::ErrorKind;
use std::sync::mpsc;
use std::thread;

use nio_loop::channel::transport::Transport;
use nio_loop::executor_core::Unfinished;
use nio_loop::prelude::*;
use test_support::{
    Counter, DEADLINE, HOUR, MIB, Trace, at_rest, done, eventually, fail, ms, ok, pattern,
};

use crate::peer::Peer;

fn echo(group: &impl Transport) -> ServerBootstrap {
    ServerBootstrap::new(group).on_read(|cx, bytes| cx.write(bytes))
}

/// Binds, connects a peer, and returns the accepted channel too.
fn pair(
    bootstrap: ServerBootstrap,
    peers: &impl Transport,
    address: &str,
) -> (Server, Channel, Peer) {
    let (sender, accepted) = mpsc::channel();
    let server =
        bootstrap.on_active(move |cx| _ = sender.send(cx.channel())).bind(address).unwrap();
    let peer = Peer::connect(peers, &server);
    (server, accepted.recv_timeout(DEADLINE).unwrap(), peer)
}

fn iterations(channel: &Channel) -> impl Fn() -> u64 {
    let event_loop = channel.event_loop().unwrap();
    move || event_loop.executor_snapshot().iterations
}

pub(crate) fn echo_survives_bulk_and_a_half_close<G: Transport>(group: fn() -> G, address: &str) {
    let (_server, channel, peer) = pair(echo(&group()), &group(), address);
    peer.send(pattern(16 * MIB));
    peer.channel.shutdown_output();
    assert!(peer.receive_all() == pattern(16 * MIB));
    ok(channel.closed());
    ok(peer.channel.closed());
}

pub(crate) fn events_come_once_and_in_order<G: Transport>(group: fn() -> G, address: &str) {
    struct Recorder(Trace);
    impl ChannelHandler for Recorder {
        fn on_registered(&mut self, _: &mut Context<'_>) {
            self.0.log("registered");
        }
        fn on_active(&mut self, cx: &mut Context<'_>) {
            self.0.log(format!("active {}", cx.local_addr().is_some() && cx.peer_addr().is_some()));
            cx.schedule(ms(1));
        }
        fn on_timer(&mut self, _: &mut Context<'_>, _: ChannelTimer) {
            self.0.log("timer");
        }
        fn on_read(&mut self, _: &mut Context<'_>, bytes: &[u8]) {
            self.0.log(format!("read {}", bytes.escape_ascii()));
        }
        fn on_read_complete(&mut self, _: &mut Context<'_>) {
            self.0.log("complete");
        }
        fn on_inactive(&mut self, _: &mut Context<'_>, reason: &CloseReason) {
            self.0.log(reason.to_string());
        }
        fn on_unregistered(&mut self, _: &mut Context<'_>) {
            self.0.log("unregistered");
        }
    }
    let trace = Trace::default();
    let log = trace.clone();
    let server = ServerBootstrap::new(&group())
        .handler(move || Recorder(log.clone()))
        .bind(address)
        .unwrap();
    let peer = Peer::connect(&group(), &server);
    trace.wait_for("timer");
    peer.send("hello");
    trace.wait_for("complete");
    ok(peer.channel.close());
    trace.wait_for("unregistered");
    trace.assert_is("registered; active true; timer; read hello; complete; complete; closed by the peer; unregistered");
}

pub(crate) fn a_peer_that_does_not_read_pauses_the_server<G: Transport>(
    group: fn() -> G,
    address: &str,
) {
    let (_server, channel, peer) = pair(echo(&group()), &group(), address);
    peer.send(pattern(48 * MIB));
    eventually(|| !channel.is_writable());
    at_rest(iterations(&channel));
    let (completer, queued) = Promise::<usize>::pending();
    channel.execute(move |cx| _ = completer.succeed(cx.queued()));
    assert!(ok(queued) <= 192 * 1024);
    assert!(peer.receive(48 * MIB) == pattern(48 * MIB));
}

pub(crate) fn a_close_delivers_everything_despite_unread_input<G: Transport>(
    group: fn() -> G,
    address: &str,
) {
    let (_server, channel, peer) =
        pair(ServerBootstrap::new(&group()).start_paused(), &group(), address);
    peer.send(pattern(MIB));
    channel.write_shared(pattern(8 * MIB).into()).unwrap();
    let closed = channel.close();
    at_rest(iterations(&peer.channel));
    assert!(peer.receive_all() == pattern(8 * MIB));
    ok(closed);
}

pub(crate) fn a_half_closed_channel_is_idle_and_still_writes<G: Transport>(
    group: fn() -> G,
    address: &str,
) {
    struct HalfOpen(Counter, mpsc::Sender<Channel>);
    impl ChannelHandler for HalfOpen {
        fn on_read(&mut self, _: &mut Context<'_>, _: &[u8]) {}
        fn on_input_closed(&mut self, cx: &mut Context<'_>, _: &[u8]) {
            self.0.add(1);
            cx.pause();
            cx.resume();
            self.1.send(cx.channel()).unwrap();
        }
    }
    let (ends, (sender, accepted)) = (Counter::default(), mpsc::channel());
    let count = ends.clone();
    let server = ServerBootstrap::new(&group())
        .handler(move || HalfOpen(count.clone(), sender.clone()))
        .bind(address)
        .unwrap();
    let peer = Peer::connect(&group(), &server);
    peer.channel.shutdown_output();
    let channel = accepted.recv_timeout(DEADLINE).unwrap();
    at_rest(iterations(&channel));
    channel.write("bye").unwrap();
    channel.shutdown_output();
    assert_eq!((peer.receive_all(), ends.get()), (b"bye".into(), 1));
    ok(channel.closed());
}

pub(crate) fn writes_from_many_threads_keep_their_order<G: Transport>(
    group: fn() -> G,
    address: &str,
) {
    let (_server, channel, peer) = pair(echo(&group()), &group(), address);
    thread::scope(|scope| {
        for writer in 0..4 {
            let channel = &channel;
            scope.spawn(move || {
                (0..5000).for_each(|number| channel.write([writer, number as u8]).unwrap())
            });
        }
    });
    channel.close();
    let received = peer.receive_all();
    for writer in 0..4 {
        assert!(
            received
                .chunks(2)
                .filter(|it| it[0] == writer)
                .map(|it| it[1])
                .eq((0..5000).map(|it| it as u8))
        );
    }
}

pub(crate) fn a_panic_resets_only_its_channel<G: Transport>(group: fn() -> G, address: &str) {
    let bootstrap = ServerBootstrap::new(&group())
        .on_read(|cx, bytes| if bytes == b"bad" { fail("x") } else { cx.write(bytes) });
    let (server, channel, victim) = pair(bootstrap, &group(), address);
    let bystander = Peer::connect(&group(), &server);
    victim.send("bad");
    victim.receive(0);
    // A Unix socket has no reset.
    assert_eq!(done(victim.channel.closed()).is_ok(), address.starts_with("unix:"));
    assert_matches!(done(channel.closed()), Err(ChannelError::Executor(Failure::Panicked(_))));
    bystander.ping();
}

pub(crate) fn a_vanished_peer_fails_the_writer<G: Transport>(group: fn() -> G, address: &str) {
    let (_server, channel, peer) = pair(echo(&group()), &group(), address);
    channel.write(pattern(32 * MIB)).unwrap();
    let flushed = channel.flushed();
    at_rest(iterations(&channel));
    drop(peer);
    for error in [done(flushed), done(channel.closed())].map(Result::unwrap_err) {
        assert!(
            matches!(error.io_kind(), Some(ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)),
            "{error}"
        );
    }
}

pub(crate) fn a_closed_server_refuses_and_keeps_its_channels<G: Transport>(
    group: fn() -> G,
    address: &str,
) {
    let (server, _channel, peer) = pair(echo(&group()), &group(), address);
    assert_eq!(
        echo(&group()).bind(server.local_addr()).unwrap_err().io_kind(),
        Some(ErrorKind::AddrInUse)
    );
    ok(server.close());
    let refused = done(Bootstrap::new(&group()).connect(server.local_addr())).unwrap_err();
    assert!(
        matches!(refused.io_kind(), Some(ErrorKind::ConnectionRefused | ErrorKind::NotFound)),
        "{refused}"
    );
    peer.ping();
    echo(&group()).bind(server.local_addr()).unwrap();
}

pub(crate) fn a_shutdown_waits_for_closing_channels<G: Transport>(group: fn() -> G, address: &str) {
    let servers = group();
    let (server, channel, peer) = pair(echo(&servers), &group(), address);
    channel.write(pattern(16 * MIB)).unwrap();
    let termination = servers.shutdown_with(Grace::within(HOUR));
    ok(server.closed());
    at_rest(iterations(&channel));
    assert!(!termination.is_done());
    assert!(peer.receive_all() == pattern(16 * MIB));
    ok(termination);
    ok(channel.closed());
}

pub(crate) fn a_shutdown_ends_by_its_time_out<G: Transport>(group: fn() -> G, address: &str) {
    let servers = group();
    let (_server, channel, peer) = pair(echo(&servers), &group(), address);
    channel.write(pattern(32 * MIB)).unwrap();
    let ended = done(servers.shutdown_with(Grace::within(ms(20))));
    assert_matches!(ended, Err(Failure::Unfinished(Unfinished { channels: 1, tasks: 0 })));
    assert_matches!(done(channel.closed()), Err(ChannelError::ShutdownTimeout { unsent: 1.. }));
    assert_matches!(channel.write("late"), Err(ChannelError::Closed));
    drop(peer);
}

pub(crate) fn a_move_under_traffic_loses_nothing<G: Transport>(group: fn() -> G, address: &str) {
    let (homes, data) = ([group(), group()], pattern(20 * MIB));
    let (_server, channel, peer) = pair(echo(&homes[0]), &group(), address);
    peer.receive(0);
    for (step, chunk) in data.chunks(MIB / 2).enumerate() {
        peer.send(chunk);
        ok(channel.move_to(&homes[(step + 1) % 2]));
    }
    assert!(peer.receive(data.len()) == data);
    drop(peer);
}
