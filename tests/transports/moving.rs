//! What goes with a channel when it moves, and what is refused.

use std::assert_matches;
use std::io::Write;
use std::net::{TcpListener, TcpStream};

use nio_loop::prelude::*;
use oio_loop::ThreadPerChannelEventLoopGroup;
use test_support::{MIB, Trace, connect, done, ms, ok, pattern, ping, read, read_all, secs};

fn socket_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (connect(listener.local_addr().unwrap()), listener.accept().unwrap().0)
}

/// Keeps all its input unread, and reports it with its count of reads when its timer fires.
struct Hoarder(Trace, usize, Vec<u8>);

impl ChannelHandler for Hoarder {
    fn on_active(&mut self, cx: &mut Context<'_>) {
        cx.schedule(secs(10));
        cx.write(pattern(16 * MIB));
    }

    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        (self.1, self.2) = (self.1 + 1, bytes.into());
        self.0.log(format!("read {}", self.1));
        cx.unread(bytes.len());
    }

    fn on_timer(&mut self, cx: &mut Context<'_>, _: ChannelTimer) {
        self.0.log(format!("{} on {}", self.2.escape_ascii(), cx.event_loop().event_loop().name()));
    }
}

#[test]
fn the_handler_its_tail_its_timers_and_its_queue_all_move() {
    let (clock, trace, (mut peer, socket)) = (ManualClock::new(), Trace::default(), socket_pair());
    let [a, b] = ["A", "B"]
        .map(|name| NioEventLoop::builder().name(name).clock(clock.clone()).build().unwrap());
    let log = trace.clone();
    let channel = ok(Bootstrap::new(&a)
        .movable_handler(move || Hoarder(log.clone(), 0, Vec::new()))
        .adopt(socket));
    peer.write_all(b"one ").unwrap();
    trace.wait_for("read 1");
    clock.advance(secs(9));

    ok(a.deregister(channel.clone()));
    peer.write_all(b"two").unwrap();
    channel.write("while parked").unwrap();
    ok(b.register(channel.clone()));
    trace.wait_for("read 2");
    clock.advance(secs(1));
    trace.wait_for("one two on B");
    assert!(read(&mut peer, 16 * MIB) == pattern(16 * MIB));
    assert_eq!(read(&mut peer, 12), b"while parked");
    assert_eq!([a.registered_channels(), b.registered_channels()], [0, 1]);
    ok(channel.abort());
}

#[test]
fn a_close_between_two_loops_waits_for_the_second() {
    let (event_loop, (mut peer, socket)) = (NioEventLoop::new().unwrap(), socket_pair());
    let channel = ok(Bootstrap::new(&event_loop).close_linger(ms(0)).adopt(socket));
    ok(event_loop.deregister(channel.clone()));
    channel.write("kept").unwrap();
    let closed = channel.close();
    ok(event_loop.register(channel));
    assert_eq!(read_all(&mut peer), b"kept");
    ok(closed);
}

#[test]
fn a_channel_that_cannot_move_stays_where_it_is_and_works() {
    struct Echo;
    impl ChannelHandler for Echo {
        fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
            cx.write(bytes);
        }
    }
    let ([a, b], (mut peer, socket)) =
        ([(); 2].map(|()| NioEventLoop::new().unwrap()), socket_pair());
    let channel = ok(Bootstrap::new(&a).close_linger(ms(0)).handler(|| Echo).adopt(socket));
    assert_matches!(done(channel.move_to(&b)), Err(RegisterError::NotMovable));
    assert_matches!(done(b.deregister(channel.clone())), Err(RegisterError::RegisteredElsewhere));
    assert_matches!(done(b.register(channel.clone())), Err(RegisterError::AlreadyRegistered));
    ping(&mut peer);
}

#[test]
fn a_move_to_the_wrong_kind_of_loop_comes_back() {
    let (nio, (mut peer, socket)) = (NioEventLoop::new().unwrap(), socket_pair());
    let channel = ok(Bootstrap::new(&nio)
        .close_linger(ms(0))
        .on_read(|cx, bytes| cx.write(bytes))
        .adopt(socket));
    assert_matches!(
        done(channel.move_to(&ThreadPerChannelEventLoopGroup::new())),
        Err(RegisterError::WrongLoop { .. })
    );
    ping(&mut peer);
    let dead = NioEventLoop::new().unwrap();
    dead.shutdown();
    assert_matches!(
        done(channel.move_to(&dead)),
        Err(RegisterError::Executor(Failure::Rejected(_)))
    );
    ping(&mut peer);
}

#[test]
fn dropping_an_unregistered_channel_resets_it() {
    let (event_loop, (mut peer, socket)) = (NioEventLoop::new().unwrap(), socket_pair());
    let channel = ok(Bootstrap::new(&event_loop).adopt(socket));
    ok(event_loop.deregister(channel));
    assert_eq!(test_support::read_to_reset(&mut peer), b"");
}

#[test]
fn a_listener_from_std_is_adopted() {
    let (event_loop, listener) =
        (NioEventLoop::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let bootstrap = ServerBootstrap::new(&event_loop).on_read(|cx, bytes| cx.write(bytes));
    ping(&mut connect(bootstrap.adopt(listener).unwrap().local_addr()));
    let datagrams = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    assert!(bootstrap.adopt(datagrams).unwrap_err().to_string().contains("not a stream socket"));
}
