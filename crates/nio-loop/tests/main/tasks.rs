use std::sync::mpsc;
use std::time::{Duration, Instant};

use nio_loop::prelude::*;
use test_support::{Counter, DEADLINE, HOUR, Trace, at_rest, connect, fail, ms, ok, ping};

use crate::echo;

/// Recorded on Netty 4.1.48; the expected trace is Netty's, line for line.
#[test]
fn el_task_tail_timer_order() {
    let (event_loop, trace) = (NioEventLoop::new().unwrap(), Trace::default());
    fn step(
        trace: &Trace,
        name: &'static str,
        then: impl FnOnce(&dyn SingleThreadEventLoop, &Trace) + Send + 'static,
    ) -> impl FnOnce() + Send + 'static {
        trace.with(move |trace| {
            trace.log(name);
            then(LocalLoop::current().unwrap().event_loop(), &trace);
        })
    }
    let own = event_loop.to_loop();
    let setup = trace.with(move |trace| {
        let tail1 = step(&trace, "tail1", |own, trace| {
            own.execute(trace.task("D")).unwrap();
            own.execute_after_iteration(trace.task("tail3")).unwrap();
        });
        own.execute_after_iteration(tail1).unwrap();
        own.schedule(
            ms(0),
            step(&trace, "timer", |own, trace| {
                own.execute_after_iteration(trace.task("tail4")).unwrap()
            }),
        );
        own.execute(step(&trace, "A", |own, trace| own.execute(trace.task("C")).unwrap())).unwrap();
        own.lazy_execute(trace.task("lazy")).unwrap();
        own.execute(step(&trace, "B", |_, _| fail("x"))).unwrap();
        own.execute_after_iteration(trace.task("tail2")).unwrap();
        trace.log("setup done");
    });
    event_loop.execute(setup).unwrap();
    trace.wait_for("tail4");
    trace.assert_is("setup done; A; lazy; B; C; tail1; tail2; tail3; D; timer; tail4");
}

/// Recorded on Netty 4.1.48; the expected trace is Netty's, line for line.
#[test]
fn nio_lazy_task() {
    let (event_loop, trace) = (NioEventLoop::new().unwrap(), Trace::default());
    let sleep = || at_rest(|| event_loop.executor_snapshot().iterations);
    ok(event_loop.submit(|| ()));
    sleep();
    event_loop.lazy_execute(trace.task("lazy1")).unwrap();
    sleep();
    trace.log("slept");
    ok(event_loop.submit(trace.task("A")));
    sleep();
    event_loop.lazy_execute(trace.task("lazy2")).unwrap();
    ok(event_loop.schedule(ms(50), trace.task("timer")));
    event_loop.schedule(HOUR, || ());
    sleep();
    event_loop.lazy_execute(trace.task("lazy3")).unwrap();
    event_loop.schedule(HOUR * 2, || ());
    sleep();
    trace.log("slept");
    event_loop.execute_after_iteration(trace.task("tail")).unwrap();
    trace.wait_for("tail");
    trace.assert_is("slept; lazy1; A; lazy2; timer; slept; lazy3; tail");
}

#[test]
fn no_wake_up_is_lost() {
    let (event_loop, (sender, receiver)) = (NioEventLoop::new().unwrap(), mpsc::channel());
    for round in 0..100_000u32 {
        (0..round.wrapping_mul(2_654_435_761) >> 25).for_each(|_| std::hint::spin_loop());
        let sender = sender.clone();
        event_loop.execute(move || sender.send(round).unwrap()).unwrap();
        assert_eq!(receiver.recv_timeout(DEADLINE), Ok(round));
    }
    assert_eq!(event_loop.snapshot().selector_rebuilds, 0);
}

#[test]
fn short_timers_are_never_early_and_cost_few_polls() {
    fn next(left: u32, early: usize, finished: Completer<usize>) {
        let (delay, set) =
            (Duration::from_micros(300 + u64::from(left) * 617 % 1400), Instant::now());
        match left {
            0 => _ = finished.succeed(early),
            _ => {
                _ = Local::current().unwrap().schedule(delay, move || {
                    next(left - 1, early + usize::from(set.elapsed() < delay), finished)
                })
            }
        }
    }
    let (event_loop, (finished, early)) = (NioEventLoop::new().unwrap(), Promise::pending());
    event_loop.execute(|| next(1000, 0, finished)).unwrap();
    assert_eq!(ok(early), 0);
    assert!(
        event_loop.executor_snapshot().iterations < 3000,
        "{}",
        event_loop.executor_snapshot().iterations
    );
}

/// Netty: `NioEventLoopTest#testScheduleBigDelayNotOverflow`.
#[test]
fn huge_delays_neither_fire_nor_spin_and_an_idle_loop_sleeps() {
    let (event_loop, fired) = (NioEventLoop::new().unwrap(), Counter::default());
    let server = echo(&event_loop);
    let mut idle = connect(server.local_addr());
    ping(&mut idle);
    for delay in [Duration::MAX, HOUR * 24 * 365 * 100, HOUR * 24 * 30] {
        event_loop.schedule(delay, fired.task());
        at_rest(|| event_loop.executor_snapshot().iterations);
    }
    ok(event_loop.schedule(ms(10), || ()));
    assert!(at_rest(|| event_loop.executor_snapshot().iterations) < 40);
    assert_eq!((fired.get(), event_loop.snapshot().selector_rebuilds), (0, 0));
}

#[test]
fn a_ratio_out_of_range_is_refused() {
    for ratio in [0, 101] {
        let error = NioEventLoopGroup::builder().io_ratio(ratio).build().unwrap_err();
        assert_eq!(error.to_string(), format!("`io_ratio` is {ratio}, but must be from 1 to 100"));
        let event_loop = NioEventLoop::new().unwrap();
        assert!(event_loop.set_io_ratio(ratio).is_err() && event_loop.io_ratio() == 50);
    }
}

#[test]
fn a_group_has_a_loop_for_each_cpu() {
    assert_eq!(
        NioEventLoopGroup::new().unwrap().iter().len(),
        std::thread::available_parallelism().unwrap().get()
    );
}

#[test]
fn the_caller_can_drive_the_loop_sockets_and_all() {
    let event_loop = NioEventLoop::new().unwrap();
    let mut runner = event_loop.runner().unwrap();
    let (server, caller) = (echo(&event_loop), std::thread::current().id());
    let (address, own) = (server.local_addr().clone(), event_loop.to_loop());
    let client = std::thread::spawn(move || {
        ping(&mut connect(address));
        own.shutdown_with(Grace::within(DEADLINE));
    });
    let ran_on = event_loop.submit(|| std::thread::current().id());
    while runner.run_once(Some(DEADLINE)) {}
    client.join().unwrap();
    assert_eq!(ok(ran_on), caller);
}
