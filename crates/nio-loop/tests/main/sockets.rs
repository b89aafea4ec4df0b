//! What edge-triggered readiness, and TCP itself, get wrong if left alone.

use std::assert_matches;
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::mpsc;
use std::thread;

use nio_loop::prelude::*;
use socket2::SockRef;
use test_support::{
    Counter, DEADLINE, MIB, Trace, at_rest, connect, done, eventually, ms, ok, pattern, ping, read,
    read_all, secs,
};

use crate::{ANY, close_gate, echo};

#[test]
fn a_short_read_does_not_hide_the_end_of_input() {
    let event_loop = NioEventLoop::new().unwrap();
    let server = echo(&event_loop);
    let mut client = connect(server.local_addr());
    ping(&mut client);
    let gate = close_gate(&event_loop);
    client.write_all(b"hi").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    gate.open();
    assert_eq!(read_all(&mut client), b"hi");
}

#[test]
fn urgent_data_does_not_strand_the_bytes_behind_it() {
    let event_loop = NioEventLoop::new().unwrap();
    let server = echo(&event_loop);
    let mut client = connect(server.local_addr());
    ping(&mut client);
    let gate = close_gate(&event_loop);
    client.write_all(b"before").unwrap();
    SockRef::from(&client).send_out_of_band(b"!").unwrap();
    client.write_all(b"after").unwrap();
    gate.open();
    assert_eq!(read(&mut client, 11), b"beforeafter");
}

#[test]
fn a_newcomer_in_a_freed_slot_gets_nothing_meant_for_its_predecessor() {
    let (event_loop, trace) = (NioEventLoop::new().unwrap(), Trace::default());
    let backend = std::net::TcpListener::bind(ANY).unwrap();
    let (target, log, (sender, handles)) =
        (backend.local_addr().unwrap(), trace.clone(), mpsc::channel());
    // Whichever of two ready channels goes first ends itself, and opens a third in its slot.
    let server = ServerBootstrap::new(&event_loop).on_read(move |cx, _| {
        let (old, log) = ((cx.channel(), cx.schedule(ms(1))), log.clone());
        sender.send(old.0.clone()).unwrap();
        cx.abort();
        let bootstrap = cx.bootstrap().on_active(move |cx| assert!(!cx.cancel_timer(old.1)));
        let bootstrap =
            bootstrap.on_read(move |_, bytes| log.log(bytes.escape_ascii().to_string()));
        cx.channel().closed().on_complete(move |_| drop(bootstrap.connect(target)));
    });
    let server = server.bind(ANY).unwrap();
    let mut clients = [(); 2].map(|()| connect(server.local_addr()));
    eventually(|| event_loop.registered_channels() == 3);
    let gate = close_gate(&event_loop);
    clients.iter_mut().for_each(|client| client.write_all(b"old").unwrap());
    gate.open();

    let mut newcomers = [(); 2].map(|()| backend.accept().unwrap().0);
    for old in [(); 2].map(|()| handles.recv_timeout(DEADLINE).unwrap()) {
        assert_matches!(old.write("stale"), Err(ChannelError::Closed));
        ok(old.abort());
    }
    newcomers.iter_mut().for_each(|newcomer| newcomer.write_all(b"new").unwrap());
    trace.wait_for_nth(2, "new");
    trace.assert_is("new; new");
    newcomers.iter().for_each(|newcomer| newcomer.shutdown(Shutdown::Write).unwrap());
    assert_eq!(newcomers.map(|mut newcomer| read_all(&mut newcomer)), [b""; 2]);
}

#[test]
fn a_close_with_input_unread_still_delivers_to_a_slow_reader() {
    let (event_loop, (sender, handles)) = (NioEventLoop::new().unwrap(), mpsc::channel());
    let reply = ServerBootstrap::new(&event_loop)
        .start_paused()
        .close_linger(test_support::HOUR)
        .on_active(move |cx| {
            cx.write(pattern(4 * MIB));
            cx.close();
            sender.send(cx.channel()).unwrap();
        });
    let server = reply.bind(ANY).unwrap();
    let (mut client, mut received) = (connect(server.local_addr()), Vec::new());
    while received.len() < 3 * MIB {
        client.write_all(b"never read").unwrap();
        received.extend(read(&mut client, 64 * 1024));
        thread::sleep(ms(1));
    }
    received.extend(read_all(&mut client));
    assert!(received == pattern(4 * MIB));
    drop(client);
    ok(handles.recv_timeout(DEADLINE).unwrap().closed());
}

/// All of the reply fits in the kernel's buffers, so only acknowledgements can show the progress.
#[cfg(target_os = "linux")]
#[test]
fn a_closing_channel_counts_acknowledgements_as_progress() {
    let (clock, (sender, handles)) = (ManualClock::new(), mpsc::channel());
    let event_loop = NioEventLoop::builder().clock(clock.clone()).build().unwrap();
    let reply = ServerBootstrap::new(&event_loop).send_buffer_size(200_000).on_active(move |cx| {
        cx.write(pattern(150_000));
        cx.close();
        sender.send(cx.channel()).unwrap();
    });
    let server = reply.bind(ANY).unwrap();
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket.connect(&server.local_addr().inet().unwrap().into()).unwrap();
    let (mut client, channel) =
        (std::net::TcpStream::from(socket), handles.recv_timeout(DEADLINE).unwrap());

    let pass = |time| {
        clock.advance(time);
        ok(event_loop.schedule(ms(0), || ()));
    };
    for _ in 0..4 {
        read(&mut client, 20_000);
        pass(secs(20));
        assert!(channel.is_open());
    }
    eventually(|| {
        pass(secs(20));
        !channel.is_open()
    });
    assert_matches!(done(channel.closed()), Err(ChannelError::Stalled { .. }));
    assert_eq!(client.read_to_end(&mut Vec::new()).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[cfg(target_os = "linux")]
#[test]
fn a_shutdown_that_leaves_bytes_unacknowledged_is_an_error() {
    let (event_loop, deaf) =
        (NioEventLoop::new().unwrap(), std::net::TcpListener::bind(ANY).unwrap());
    SockRef::from(&deaf).set_recv_buffer_size(4096).unwrap();
    let channel = ok(Bootstrap::new(&event_loop)
        .send_buffer_size(200_000)
        .connect(deaf.local_addr().unwrap()));
    channel.write(pattern(100_000)).unwrap();
    ok(channel.flushed());
    assert_matches!(
        done(event_loop.shutdown_with(Grace::within(ms(1)))),
        Err(Failure::Unfinished(_))
    );
    assert_matches!(
        done(channel.closed()),
        Err(ChannelError::ShutdownTimeout { unsent: 80_000.. })
    );
}

#[test]
fn small_writes_of_one_round_leave_in_one_segment() {
    let event_loop = NioEventLoop::new().unwrap();
    let server = ServerBootstrap::new(&event_loop).on_read(|cx, _| {
        cx.write("a");
        thread::sleep(ms(20));
        cx.write("b");
    });
    let mut client = connect(server.bind(ANY).unwrap().local_addr());
    client.write_all(b"x").unwrap();
    assert_eq!(client.read(&mut [0; 8]).unwrap(), 2);
}

#[test]
fn accepted_sockets_have_the_servers_options_and_go_to_the_workers() {
    let (boss, trace) = (NioEventLoop::new().unwrap(), Trace::default());
    let workers = NioEventLoopGroup::builder().name("worker").threads(2).build().unwrap();
    let log = trace.clone();
    let bootstrap = ServerBootstrap::with_workers(&boss, &workers).keepalive(secs(77)).backlog(8);
    let server = bootstrap.configure_socket(|socket| socket.set_ttl_v4(33)).on_active(move |cx| {
        let socket = cx.os_socket().unwrap();
        let options =
            (socket.tcp_nodelay().unwrap(), socket.keepalive().unwrap(), socket.ttl_v4().unwrap());
        log.log(format!("{} {options:?}", cx.event_loop().event_loop().name()));
    });
    let server = server.bind(ANY).unwrap();
    let _clients = [(); 2].map(|()| connect(server.local_addr()));
    trace.wait_for("worker-0 (true, true, 33)");
    trace.wait_for("worker-1 (true, true, 33)");
    assert_eq!(boss.registered_channels(), 1);
}

#[test]
fn a_busy_port_and_a_dead_loop_are_typed_errors() {
    let event_loop = NioEventLoop::new().unwrap();
    let server = echo(&event_loop);
    let busy = ServerBootstrap::new(&event_loop).bind(server.local_addr()).unwrap_err();
    assert_eq!(busy.io_kind(), Some(ErrorKind::AddrInUse));
    assert!(busy.to_string().starts_with(&format!("cannot listen on {}: ", server.local_addr())));
    event_loop.shutdown();
    ok(server.closed());
    let dead = ServerBootstrap::new(&event_loop).bind(ANY).unwrap_err();
    assert_eq!(dead.to_string(), "rejected: the executor has shut down");
}

#[test]
fn a_server_handle_keeps_its_group_running_and_a_context_handle_does_not() {
    let (group, ended, (sender, handles)) =
        (NioEventLoopGroup::new().unwrap(), Counter::default(), mpsc::channel());
    let (termination, count) = (group.termination(), ended.clone());
    let bootstrap =
        ServerBootstrap::new(&group).close_linger(ms(0)).on_read(|cx, bytes| cx.write(bytes));
    let server = (bootstrap.on_active(move |cx| sender.send(cx.channel()).unwrap()))
        .on_inactive(move |_, reason| {
            _ = count.add(usize::from(matches!(reason, CloseReason::Shutdown)))
        })
        .bind(ANY)
        .unwrap();
    drop(group);
    let mut client = connect(server.local_addr());
    ping(&mut client);
    let channel = handles.recv_timeout(DEADLINE).unwrap();
    drop(server);
    assert!(termination.is_done() && !channel.is_open() && ended.get() == 1);
}

#[test]
fn linked_channels_pause_each_other_across_loops() {
    let (group, forwarded) =
        (NioEventLoopGroup::builder().threads(2).build().unwrap(), Counter::default());
    let backend = std::net::TcpListener::bind(ANY).unwrap();
    let upstream = ok(Bootstrap::new(&group).connect(backend.local_addr().unwrap())).unowned();
    let (to_link, count) = (upstream.clone(), forwarded.clone());
    let proxy = ServerBootstrap::new(&group).on_active(move |cx| cx.link(&to_link)).on_read(
        move |_, bytes| {
            count.add(bytes.len());
            upstream.write(bytes).unwrap();
        },
    );
    let (server, data) = (proxy.bind(ANY).unwrap(), pattern(60 * MIB));
    thread::scope(|scope| {
        scope.spawn(|| connect(server.local_addr()).write_all(&data).unwrap());
        eventually(|| forwarded.get() > 0);
        assert!(at_rest(|| forwarded.get()) < 30 * MIB);
        assert!(read(&mut backend.accept().unwrap().0, data.len()) == data);
    });
}

/// The system reports a reset once. After a write has taken it, a read finds a plain end of input.
#[test]
fn a_reset_that_a_write_finds_first_is_not_taken_for_the_end_of_input() {
    struct Reader(Trace);
    impl ChannelHandler for Reader {
        fn on_read(&mut self, _: &mut Context<'_>, bytes: &[u8]) {
            self.0.log(bytes.escape_ascii().to_string());
        }

        fn on_input_closed(&mut self, _: &mut Context<'_>, _: &[u8]) {
            self.0.log("end");
        }
    }
    let (event_loop, trace) = (NioEventLoop::new().unwrap(), Trace::default());
    let (listener, log) = (std::net::TcpListener::bind(ANY).unwrap(), trace.clone());
    let bootstrap = Bootstrap::new(&event_loop).handler(move || Reader(log.clone()));
    let channel = ok(bootstrap.connect(listener.local_addr().unwrap()));
    let mut peer = listener.accept().unwrap().0;
    channel.execute(move |cx| {
        peer.write_all(b"cut").unwrap();
        SockRef::from(&peer).set_linger(Some(ms(0))).unwrap();
        drop(peer);
        eventually(|| cx.os_socket().unwrap().peer_addr().is_err());
        cx.write("!");
    });
    assert_eq!(done(channel.closed()).unwrap_err().io_kind(), Some(ErrorKind::ConnectionReset));
    trace.assert_is("cut");
}

#[test]
fn a_long_message_is_gathered_whole_and_moves_a_bounded_number_of_times() {
    let (event_loop, moved, message) =
        (NioEventLoop::new().unwrap(), Counter::default(), pattern(8 * MIB));
    let (count, last_seen_at) = (moved.clone(), std::sync::Mutex::new(0));
    let server = ServerBootstrap::new(&event_loop).on_read(move |cx, bytes| {
        let at = bytes.as_ptr().addr();
        if std::mem::replace(&mut *last_seen_at.lock().unwrap(), at) != at {
            count.add(bytes.len());
        }
        if bytes.len() < 8 * MIB { cx.unread(bytes.len()) } else { cx.write(bytes) }
    });
    let mut client = connect(server.bind(ANY).unwrap().local_addr());
    message.chunks(1000).for_each(|piece| client.write_all(piece).unwrap());
    assert!(read(&mut client, 8 * MIB) == message);
    assert!(moved.get() <= 4 * message.len());
}
