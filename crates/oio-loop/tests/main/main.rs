//! The thread-per-channel loop and its group, on loopback.

mod group;
mod streams;

use std::io::Write;
use std::sync::{Mutex, mpsc};

use oio_loop::prelude::*;
use test_support::{DEADLINE, at_rest, connect, ms, ok, ping, read, read_all};

const ANY: &str = "127.0.0.1:0";

/// An echo server, and the channels that it accepts.
fn echo(group: &ThreadPerChannelEventLoopGroup) -> (Server, impl Fn() -> Channel + use<>) {
    let (sender, accepted) = mpsc::channel();
    let bootstrap = ServerBootstrap::new(group).on_read(|cx, bytes| cx.write(bytes));
    let server = bootstrap.on_active(move |cx| _ = sender.send(cx.channel())).bind(ANY).unwrap();
    (server, move || accepted.recv_timeout(DEADLINE).unwrap())
}

/// The loop blocks with no time-out, so each of these either happens at once or never.
#[test]
fn a_write_a_timer_and_a_close_do_not_wait_behind_a_read() {
    let (server, accepted) = echo(&ThreadPerChannelEventLoopGroup::new());
    let (mut silent, channel) = (connect(server.local_addr()), accepted());
    let event_loop = channel.event_loop().unwrap();
    let sleep = || at_rest(|| event_loop.executor_snapshot().iterations);
    assert!(sleep() < 10);
    channel.write("hello").unwrap();
    assert_eq!(read(&mut silent, 5), b"hello");
    sleep();
    ok(event_loop.schedule(ms(20), || ()));
    sleep();
    channel.close();
    assert_eq!(read_all(&mut silent), b"");
}

#[test]
fn a_handler_that_blocks_holds_up_only_its_own_channel() {
    let (group, (release, released)) = (ThreadPerChannelEventLoopGroup::new(), mpsc::channel());
    let released = Mutex::new(released);
    let server = ServerBootstrap::new(&group).on_read(move |cx, bytes| {
        if bytes == b"block" {
            released.lock().unwrap().recv_timeout(DEADLINE).unwrap()
        }
        cx.write(bytes);
    });
    let server = server.bind(ANY).unwrap();
    let mut blocked = connect(server.local_addr());
    blocked.write_all(b"block").unwrap();
    ping(&mut connect(server.local_addr()));
    release.send(()).unwrap();
    assert_eq!(read(&mut blocked, 5), b"block");
}

#[test]
fn endless_tasks_do_not_starve_the_socket() {
    fn again() {
        let _ = Local::current().unwrap().execute(again);
    }
    let (server, accepted) = echo(&ThreadPerChannelEventLoopGroup::new());
    let mut client = connect(server.local_addr());
    accepted().event_loop().unwrap().execute(again).unwrap();
    (0..10).for_each(|_| ping(&mut client));
}

#[test]
fn a_connect_from_a_handler_gets_a_loop_of_its_own_and_may_be_waited_for() {
    let group = ThreadPerChannelEventLoopGroup::new();
    let backend = echo(&group).0.local_addr().clone();
    let server = ServerBootstrap::new(&group).on_active(move |cx| {
        let upstream = cx.bootstrap().connect(&backend).wait().unwrap();
        cx.write(if upstream.event_loop().unwrap().in_event_loop() { "same" } else { "else" });
    });
    assert_eq!(read(&mut connect(server.bind(ANY).unwrap().local_addr()), 4), b"else");
}
