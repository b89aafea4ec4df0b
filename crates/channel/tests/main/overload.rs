//! The limits that span channels: a server's on connections, and a loop's on queued bytes.

use std::assert_matches;
use std::io::IoSlice;
use std::time::Duration;

use channel::prelude::*;
use channel::single_thread::Runner;
use channel::transport::{Pipe, Socket};
use test_support::{Counter, MIB, ms, secs};

const KIB: usize = 1024;

struct Bench {
    runner: Runner,
    event_loop: DefaultEventLoop,
    clock: ManualClock,
    replies: Counter,
}

impl Bench {
    fn new(cap: usize) -> Self {
        let clock = ManualClock::new();
        let builder = DefaultEventLoop::builder().clock(clock.clone()).max_queued_bytes(cap);
        let event_loop = builder.build().unwrap();
        Self {
            runner: event_loop.runner().unwrap(),
            event_loop,
            clock,
            replies: Counter::default(),
        }
    }

    /// A channel that answers each byte with 100 KiB, to a peer that has room for 1 KiB.
    fn open(&mut self) -> (Channel, Pipe) {
        let ((ours, peer), replies) =
            (Pipe::pair(Address::Local("peer".into()), KIB), self.replies.clone());
        let bootstrap = Bootstrap::new(&self.event_loop).buffer_replies(256 * MIB).on_read(
            move |cx, mut bytes| {
                while let ([_, rest @ ..], false) = (bytes, cx.is_paused()) {
                    cx.write([0; 100 * KIB]);
                    replies.add(1);
                    bytes = rest;
                }
                cx.unread(bytes.len());
            },
        );
        let channel = bootstrap.adopt_stream(ours);
        self.runner.run_until_idle();
        (channel.result().unwrap().unwrap(), peer)
    }

    fn queued(&mut self) -> usize {
        self.runner.run_until_idle();
        self.event_loop.snapshot().bytes_queued
    }

    fn pass(&mut self, time: Duration, mut each_step: impl FnMut()) {
        for _ in 0..time.as_millis() / 250 {
            each_step();
            self.runner.run_until_idle();
            self.clock.advance(ms(250));
            self.runner.run_until_idle();
        }
    }
}

#[test]
fn a_shared_buffer_counts_once_and_until_its_last_channel_has_sent_it() {
    let (mut bench, shared) = (Bench::new(usize::MAX), Bytes::from(vec![0; 101 * KIB]));
    let links = [(); 3].map(|()| bench.open());
    links.iter().for_each(|(channel, _)| channel.write_shared(shared.clone()).unwrap());
    assert_eq!(bench.queued(), 100 * KIB);
    links[0].0.write([0; 7]).unwrap();
    assert_eq!(bench.queued(), 100 * KIB + 7);

    links[0].0.abort();
    links[1].0.abort();
    assert_eq!(bench.queued(), 100 * KIB);
    links[2].1.set_capacity(MIB);
    assert_eq!(bench.queued(), 0);
    assert_eq!(bench.event_loop.snapshot().bytes_written, 103 * KIB as u64);
}

#[test]
fn at_the_cap_backlogged_channels_pause_and_refuse_writes_until_there_is_room() {
    let mut bench = Bench::new(MIB);
    let [(hog, _hog_peer), (late, mut late_peer), (healthy, healthy_peer)] =
        [(); 3].map(|()| bench.open());
    hog.write(vec![0; 2 * MIB]).unwrap();
    assert!(bench.queued() > MIB);
    assert_matches!(hog.write("more"), Err(ChannelError::Full { cap: 65_536 }));

    late_peer.write(&[IoSlice::new(&[0; 5])]).unwrap();
    healthy_peer.set_capacity(usize::MAX);
    (0..3).for_each(|_| healthy.write(vec![0; MIB]).unwrap());
    bench.queued();
    assert_eq!((bench.replies.get(), late.is_writable(), healthy.is_writable()), (1, false, true));

    let writable = late.writable();
    hog.abort();
    bench.pass(ms(250), || ());
    assert_eq!((bench.replies.get(), writable.is_done(), bench.queued()), (5, true, 499 * KIB));
    assert_eq!(bench.event_loop.snapshot().bytes_read, 5);
}

#[test]
fn the_longest_stalled_go_first_and_no_more_than_need_to() {
    let mut bench = Bench::new(MIB);
    let [(reader, mut reader_peer), newest, oldest, older] = [(); 4].map(|()| bench.open());
    for (channel, kib) in [(&reader, 600), (&oldest.0, 100), (&older.0, 200), (&newest.0, 300)] {
        channel.write(vec![0; kib * KIB]).unwrap();
        bench.pass(secs(1), || ());
    }
    let mut read_a_byte = || assert_eq!(reader_peer.read(&mut [0]).unwrap(), 1);
    bench.pass(secs(4), &mut read_a_byte);
    assert!(oldest.0.is_open());

    bench.pass(secs(60), &mut read_a_byte);
    assert_eq!(
        [&reader, &oldest.0, &older.0, &newest.0].map(Channel::is_open),
        [true, false, false, true]
    );
    let error = oldest.0.closed().result().unwrap().unwrap_err();
    assert_matches!(error, ChannelError::Overloaded { cap: MIB, unsent, .. } if unsent == 99 * KIB);
    assert_eq!(bench.event_loop.snapshot().executor.timers, 0);
}

#[test]
fn a_channel_that_makes_progress_is_never_closed_however_full_the_loop_is() {
    let mut bench = Bench::new(KIB);
    let (channel, mut peer) = bench.open();
    channel.write(vec![0; MIB]).unwrap();
    for _ in 0..100 {
        bench.pass(secs(4), || ());
        assert_eq!(peer.read(&mut [0]).unwrap(), 1);
    }
    assert!(channel.is_open() && bench.queued() > KIB);
}

#[test]
fn at_its_limit_a_server_leaves_clients_waiting_until_a_connection_ends() {
    let (mut bench, accepted) = (Bench::new(MIB), Counter::default());
    let counter = accepted.clone();
    let server = ServerBootstrap::new(&bench.event_loop).on_active(move |_| _ = counter.add(1));
    assert!(server.clone().max_connections(0).bind("local:limit").is_err());
    let server = server.max_connections(2).bind("local:limit").unwrap();
    let clients = [(); 5].map(|()| Bootstrap::new(&bench.event_loop).connect(server.local_addr()));

    for (client, expected) in clients.iter().zip([2, 3, 4, 5, 5]) {
        bench.runner.run_until_idle();
        assert_eq!(accepted.get(), expected);
        client.result().unwrap().unwrap().close();
    }
}
