//! The hot paths allocate nothing. The test's thread drives the loop, and only it is counted.

mod counting;

use std::io::{Read, Write};

use counting::{ALLOCATIONS, LIVE_BYTES};
use nio_loop::prelude::*;
use nio_loop::single_thread::Runner;
use test_support::{Counter, DEADLINE, HOUR, connect, ms};

/// The allocations of 200 rounds, after 10 to warm up.
fn steady_allocations(mut round: impl FnMut()) -> usize {
    (0..10).for_each(|_| round());
    let before = ALLOCATIONS.get();
    (0..200).for_each(|_| round());
    ALLOCATIONS.get() - before
}

fn driven() -> (NioEventLoop, Runner) {
    let event_loop = NioEventLoop::new().unwrap();
    (event_loop.clone(), event_loop.runner().unwrap())
}

#[test]
fn only_a_closure_of_more_than_two_kib_is_boxed() {
    fn allocations<const BYTES: usize>() -> usize {
        let ((_event_loop, mut runner), large) = (driven(), [0u8; BYTES]);
        steady_allocations(|| {
            runner.enter(|local| local.execute(move || _ = std::hint::black_box(large)).unwrap());
            runner.run_until_idle();
        })
    }
    assert_eq!([allocations::<25>(), allocations::<2048>(), allocations::<2049>()], [0, 0, 200]);
}

#[test]
fn small_tasks_on_the_loop_allocate_nothing() {
    let ((event_loop, mut runner), ran) = (driven(), Counter::default());
    let allocations = steady_allocations(|| {
        runner.enter(|local| {
            event_loop.execute(ran.task()).unwrap();
            event_loop.execute_after_iteration(ran.task()).unwrap();
            local.execute(ran.task()).unwrap();
        });
        runner.run_until_idle();
    });
    assert_eq!((allocations, ran.get()), (0, 630));
}

#[test]
fn local_timers_allocate_nothing() {
    let (clock, fired) = (ManualClock::new(), Counter::default());
    let event_loop = NioEventLoop::builder().clock(clock.clone()).build().unwrap();
    let mut runner = event_loop.runner().unwrap();
    runner.enter(|local| local.schedule_at_fixed_rate(ms(70), ms(70), fired.task()).unwrap());
    let allocations = steady_allocations(|| {
        runner.enter(|local| {
            let [cancelled, reset] = [(); 2].map(|()| local.schedule(HOUR, fired.task()));
            assert!(local.cancel(cancelled) && local.reset(reset, ms(50)));
        });
        clock.advance(ms(70));
        runner.run_until_idle();
    });
    assert_eq!((allocations, fired.get()), (0, 420));
}

#[test]
fn a_timer_with_a_promise_allocates_once() {
    let (event_loop, runner) = driven();
    let allocations = steady_allocations(|| {
        runner.enter(|_| assert!(event_loop.schedule(HOUR, || ()).cancel()));
    });
    assert_eq!(allocations, 200);
}

#[test]
fn reads_writes_and_tails_allocate_nothing() {
    static SHARED: [u8; 4096] = [7; 4096];
    type OnRead = fn(&mut Context<'_>, &[u8]);
    let cases: [(usize, usize, OnRead); 5] = [
        (64, 64, |cx, bytes| cx.write(bytes)),
        (20_000, 20_000, |cx, bytes| cx.write(bytes)),
        (64, 64, |cx, bytes| cx.channel().write(bytes).unwrap()),
        (64, 1, |cx, _| {
            cx.write("!");
            cx.unread(10);
        }),
        (1, 4097, |cx, bytes| {
            cx.write(bytes);
            cx.write_shared(Bytes::from_static(&SHARED));
        }),
    ];
    for (case, (request, reply, on_read)) in cases.into_iter().enumerate() {
        let ((event_loop, mut runner), seen) = (driven(), Counter::default());
        let count = seen.clone();
        let server = ServerBootstrap::new(&event_loop).on_read(move |cx, bytes| {
            count.add(1);
            on_read(cx, bytes);
        });
        let (mut client, mut buffer) =
            (connect(server.bind("127.0.0.1:0").unwrap().local_addr()), vec![0; 20_000]);
        let allocations = steady_allocations(|| {
            let before = seen.get();
            client.write_all(&buffer[..request]).unwrap();
            while seen.get() == before {
                runner.run_once(Some(DEADLINE));
            }
            runner.run_until_idle();
            client.read_exact(&mut buffer[..reply]).unwrap();
        });
        assert_eq!(allocations, 0, "case {case}");
    }
}

#[test]
fn frames_allocate_nothing() {
    use pipeline::prelude::*;
    let ((event_loop, mut runner), frames) = (driven(), Counter::default());
    let count = frames.clone();
    let server = ServerBootstrap::new(&event_loop).handler(move || {
        let count = count.clone();
        Pipeline::new(Lines::new()).stage(Utf8).on_message(move |cx, line| {
            count.add(1);
            cx.write(line);
        })
    });
    let mut client = connect(server.bind("127.0.0.1:0").unwrap().local_addr());
    let allocations = steady_allocations(|| {
        let expected = frames.get() + 2;
        client.write_all(b"cut\nwhole\n-").unwrap();
        while frames.get() < expected {
            runner.run_once(Some(DEADLINE));
        }
        client.read_exact(&mut [0; 10]).unwrap();
    });
    assert_eq!(allocations, 0);
}

#[test]
fn a_short_tail_does_not_keep_a_large_buffer() {
    let keep_last = |cx: &mut Context<'_>, bytes: &[u8]| cx.unread(bytes.len() % (4 << 20));
    let mut channel = EmbeddedChannel::builder().on_read(keep_last).build().unwrap();
    let before = LIVE_BYTES.get();
    channel.write_inbound(vec![0; (4 << 20) - 1]);
    channel.write_inbound([0; 2]);
    assert!(LIVE_BYTES.get() - before < 16 * 1024);
}

#[test]
fn an_idle_connection_owns_no_buffer_and_a_closed_one_nothing() {
    const CONNECTIONS: usize = 128;
    let ((event_loop, mut runner), seen) = (driven(), Counter::default());
    let count = seen.clone();
    let server = ServerBootstrap::new(&event_loop).on_read(move |cx, bytes| {
        count.add(bytes.len());
        cx.write(bytes);
    });
    let server = server.bind("127.0.0.1:0").unwrap();
    let mut clients = Vec::with_capacity(CONNECTIONS);
    // The first round grows the loop's own tables, so the second shows the connections alone.
    let [_, (idle, closed)] = [(); 2].map(|()| {
        let before = LIVE_BYTES.get();
        for _ in 0..CONNECTIONS {
            let (mut client, expected) = (connect(server.local_addr()), seen.get() + 1000);
            client.write_all(&[0; 1000]).unwrap();
            while seen.get() < expected {
                runner.run_once(Some(DEADLINE));
            }
            client.read_exact(&mut [0; 1000]).unwrap();
            clients.push(client);
        }
        let idle = LIVE_BYTES.get() - before;
        clients.clear();
        while event_loop.registered_channels() > 1 {
            runner.run_once(Some(DEADLINE));
        }
        runner.run_until_idle();
        (idle / CONNECTIONS as isize, LIVE_BYTES.get() - before)
    });
    // That back end keeps a record of its own for each socket.
    let for_mio = if cfg!(mio_unsupported_force_poll_poll) { 64 } else { 0 };
    assert!(idle < 260 + for_mio, "{idle} bytes for each idle connection");
    assert_eq!(closed, 0);
}
