use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use nio_loop::prelude::*;
use test_support::{
    Counter, DEADLINE, HOUR, MIB, at_rest, connect, eventually, ms, ok, pattern, read, read_all,
};

use crate::ANY;

/// A client and a backend, with a relay between them that is on one loop, or on two.
fn relayed(loops: usize) -> (NioEventLoopGroup, TcpStream, TcpStream) {
    let (group, _, client, backend) = relayed_with_handle(loops);
    (group, client, backend)
}

fn relayed_with_handle(loops: usize) -> (NioEventLoopGroup, Channel, TcpStream, TcpStream) {
    let group = NioEventLoopGroup::builder().threads(loops).build().unwrap();
    let bootstrap = Bootstrap::new(&group).start_paused().close_linger(HOUR);
    let [(first, client), (second, backend)] = two_connections(&bootstrap);
    first.execute(move |cx| cx.relay(&second));
    (group, first, client, backend)
}

/// Each is a channel and its peer.
fn two_connections(bootstrap: &Bootstrap) -> [(Channel, TcpStream); 2] {
    let listener = TcpListener::bind(ANY).unwrap();
    [(); 2].map(|()| {
        let outside = connect(listener.local_addr().unwrap());
        (ok(bootstrap.adopt(listener.accept().unwrap().0)), outside)
    })
}

fn all_end(group: &NioEventLoopGroup) {
    eventually(|| group.iter().all(|it| it.registered_channels() == 0));
}

#[test]
fn each_direction_pauses_and_ends_by_itself() {
    for loops in [1, 2] {
        let ((group, mut client, mut backend), data, sent) =
            (relayed(loops), pattern(60 * MIB), Counter::default());
        let mut sender = client.try_clone().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                data.chunks(MIB)
                    .for_each(|chunk| sender.write_all(chunk).map(|()| _ = sent.add(1)).unwrap());
                sender.shutdown(Shutdown::Write).unwrap();
            });
            assert!(at_rest(|| sent.get()) < 60);
            at_rest(|| group.iter().map(|it| it.executor_snapshot().iterations).sum::<u64>());
            backend.write_all(b"the other way").unwrap();
            assert_eq!(read(&mut client, 13), b"the other way");
            assert!(read_all(&mut backend) == data);
        });
        backend.write_all(b"after the end").unwrap();
        drop(backend);
        assert_eq!(read_all(&mut client), b"after the end");
        all_end(&group);
    }
}

#[test]
fn a_reset_is_passed_on_after_the_bytes_before_it() {
    for loops in [1, 2] {
        let (group, mut client, mut backend) = relayed(loops);
        backend.write_all(b"last words").unwrap();
        socket2::SockRef::from(&backend).set_linger(Some(ms(0))).unwrap();
        drop(backend);
        let mut received = Vec::new();
        assert_eq!(
            client.read_to_end(&mut received).unwrap_err().kind(),
            ErrorKind::ConnectionReset
        );
        assert_eq!(received, b"last words");
        all_end(&group);
    }
}

#[test]
fn a_relay_that_both_sides_began_passes_a_reset_on() {
    let event_loop = NioEventLoop::new().unwrap();
    let bootstrap = Bootstrap::new(&event_loop).start_paused();
    let [(first, mut client), (second, mut backend)] = two_connections(&bootstrap);
    for (this, other) in [(&first, second.clone()), (&second, first.clone())] {
        this.execute(move |cx| cx.relay(&other));
    }
    backend.write_all(b"half").unwrap();
    assert_eq!(read(&mut client, 4), b"half");
    socket2::SockRef::from(&backend).set_linger(Some(ms(0))).unwrap();
    drop(backend);
    assert_eq!(client.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[cfg(target_os = "linux")]
#[test]
fn a_reset_after_a_whole_reply_stops_the_upload_and_leaves_the_reply_whole() {
    for (loops, backlog) in [(1, 0), (2, 0), (1, 32 * MIB), (2, 32 * MIB)] {
        let (group, relay, mut client, mut backend) = relayed_with_handle(loops);
        backend.write_all(b"ready").unwrap();
        assert_eq!(read(&mut client, 5), b"ready");
        // Room for the backlog, so that the other side goes on reading.
        relay.execute(|cx| cx.buffer_replies(64 * MIB));
        ok(relay.flushed());
        backend.write_all(&vec![7; backlog]).unwrap();
        backend.shutdown(Shutdown::Write).unwrap();
        eventually(|| !relay.is_writable());
        socket2::SockRef::from(&backend).set_linger(Some(ms(0))).unwrap();
        drop(backend);
        eventually(|| group.iter().map(|it| it.registered_channels()).sum::<usize>() < 2);

        assert_eq!(read_all(&mut client).len(), backlog);
        eventually(|| client.write_all(b"upload").is_err());
        all_end(&group);
    }
}

#[test]
fn a_close_an_abort_or_a_failure_shows_both_peers_that_their_streams_were_cut() {
    let endings: [fn(&mut Context<'_>); 4] = [
        |cx| cx.close(),
        |cx| cx.abort(),
        |cx| cx.fail("on purpose"),
        |cx| cx.abort_with("on purpose"),
    ];
    for (loops, ending) in [1, 2].into_iter().flat_map(|loops| endings.map(|it| (loops, it))) {
        let (group, relay, mut client, mut backend) = relayed_with_handle(loops);
        backend.write_all(b"half").unwrap();
        assert_eq!(read(&mut client, 4), b"half");
        relay.execute(ending);
        let ends = [client, backend].map(|mut peer| peer.read(&mut [0]).map_err(|it| it.kind()));
        assert_eq!(ends, [Err(ErrorKind::ConnectionReset); 2]);
        all_end(&group);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_close_or_a_failure_after_one_direction_has_ended_resets_both_peers_without_lingering() {
    let endings: [fn(&mut Context<'_>); 2] = [|cx| cx.close(), |cx| cx.fail("on purpose")];
    for ending in endings {
        let (group, relay, mut client, mut backend) = relayed_with_handle(1);
        backend.shutdown(Shutdown::Write).unwrap();
        assert_eq!(read_all(&mut client), b"");
        relay.execute(ending);
        assert_eq!(backend.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
        eventually(|| client.write_all(b"upload").is_err());
        all_end(&group);
    }
}

#[test]
fn urgent_data_does_not_strand_the_bytes_behind_it_in_a_bulk_stream() {
    let (_group, relay, mut client, mut backend) = relayed_with_handle(1);
    let bulk = pattern(32 * 1024);
    // Sent from the loop, so that each part is found whole. After a large read, the relay splices.
    let mut sender = client.try_clone().unwrap();
    relay.execute(move |_| sender.write_all(&pattern(32 * 1024)).unwrap());
    assert!(read(&mut backend, bulk.len()) == bulk);
    let mut sender = client.try_clone().unwrap();
    relay.execute(move |_| {
        socket2::SockRef::from(&sender).send_out_of_band(b"!").unwrap();
        sender.write_all(b"behind").unwrap();
    });
    assert_eq!(read(&mut backend, 6), b"behind");
    client.write_all(b"more").unwrap();
    assert_eq!(read(&mut backend, 4), b"more");
}

#[test]
fn a_vanished_receiver_ends_a_bulk_sender() {
    let (group, mut client, mut backend) = relayed(1);
    thread::scope(|scope| {
        scope.spawn(move || assert!((0..10_000).any(|_| client.write_all(&[0; MIB]).is_err())));
        read(&mut backend, 4 * MIB);
        drop(backend);
    });
    all_end(&group);
}

#[test]
fn a_backend_that_cannot_be_reached_is_the_clients_reason() {
    let (event_loop, (sender, reasons)) =
        (NioEventLoop::new().unwrap(), std::sync::mpsc::channel());
    let proxy = ServerBootstrap::new(&event_loop).on_active(|cx| cx.relay_to("local:nobody"));
    let server = proxy
        .on_inactive(move |_, reason| sender.send(reason.to_string()).unwrap())
        .bind(ANY)
        .unwrap();
    // A reset that comes at once can fail the connect itself.
    let gate = crate::close_gate(&event_loop);
    let mut client = connect(server.local_addr());
    gate.open();
    assert_eq!(test_support::read_to_reset(&mut client), b"");
    assert_eq!(
        reasons.recv_timeout(DEADLINE).unwrap(),
        "cannot connect to local:nobody: connection refused"
    );
}

/// The system reports a reset once. After a write has taken it, a read finds a plain end of input.
#[test]
fn a_reset_that_a_write_finds_first_is_passed_on_too() {
    reset_found_by_a_write(0);
}

#[test]
fn the_bytes_before_such_a_reset_wait_for_a_receiver_that_is_backlogged() {
    reset_found_by_a_write(32 * MIB);
}

fn reset_found_by_a_write(backlog: usize) {
    let event_loop = NioEventLoop::new().unwrap();
    let bootstrap = Bootstrap::new(&event_loop).start_paused();
    let [(first, mut client), (second, mut backend)] = two_connections(&bootstrap);
    first.write(vec![0; backlog]).unwrap();
    let (wrote, has_written) = Promise::<()>::pending();
    second.execute(move |cx| {
        cx.relay(&first);
        backend.write_all(b"last words").unwrap();
        socket2::SockRef::from(&backend).set_linger(Some(ms(0))).unwrap();
        drop(backend);
        eventually(|| cx.os_socket().unwrap().peer_addr().is_err());
        cx.write("upload");
        cx.flushed().on_complete(move |_| _ = wrote.succeed(()));
    });
    ok(has_written);
    let mut received = Vec::new();
    assert_eq!(client.read_to_end(&mut received).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert_eq!(received[backlog..], *b"last words");
}

#[test]
#[cfg(target_os = "linux")]
fn a_bulk_upload_that_finds_a_reset_first_leaves_a_cut_reply_cut_and_a_whole_one_whole() {
    for (is_whole, end) in [(false, Err(ErrorKind::ConnectionReset)), (true, Ok(0))] {
        let event_loop = NioEventLoop::new().unwrap();
        let bootstrap = Bootstrap::new(&event_loop).start_paused();
        let [(first, mut client), (second, mut backend)] = two_connections(&bootstrap);
        let (other, mut sender) = (second.clone(), client.try_clone().unwrap());
        // Sent from the loop, so that it is found whole. After a large read, the relay splices.
        first.execute(move |cx| {
            cx.relay(&other);
            sender.write_all(&[0; 32 * 1024]).unwrap();
        });
        read(&mut backend, 32 * 1024);
        let mut sender = client.try_clone().unwrap();
        // The upload's event is then ahead of the reset's.
        second.execute(move |cx| {
            sender.write_all(&[0; 32 * 1024]).unwrap();
            backend.write_all(b"reply").unwrap();
            if is_whole {
                backend.shutdown(Shutdown::Write).unwrap();
            }
            socket2::SockRef::from(&backend).set_linger(Some(ms(0))).unwrap();
            drop(backend);
            eventually(|| cx.os_socket().unwrap().peer_addr().is_err());
        });
        assert_eq!(read(&mut client, 5), b"reply");
        assert_eq!(client.read(&mut [0]).map_err(|it| it.kind()), end);
    }
}
