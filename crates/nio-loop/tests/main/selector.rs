//! Strategies, and the defences against a selector that misbehaves.

use std::assert_matches;
use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use nio_loop::mio::{Events, Poll, Registry};
use nio_loop::prelude::*;
use nio_loop::{Activity, BusyWait, Select, Selector, SpinThenBlock};
use single_thread::Builder;
use test_support::{Counter, MIB, at_rest, connect, done, eventually, ms, ok, pattern, ping, read};

use crate::echo;

type Fault = fn() -> io::Result<()>;

/// Works for a while, and from then on only does what `fault` does.
struct Faulty {
    poll: Poll,
    good_selects: usize,
    fault: Fault,
}

impl Selector for Faulty {
    fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    fn select(&mut self, events: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
        let Some(left) = self.good_selects.checked_sub(1) else { return (self.fault)() };
        self.good_selects = left;
        self.poll.poll(events, timeout)
    }
}

/// A loop whose first `bad` selectors go wrong.
fn faulty(bad: usize, good_selects: usize, fault: Fault) -> Builder<NioEventLoop> {
    let opened = Counter::default();
    NioEventLoop::builder().selector_provider(move || {
        let good_selects = if opened.add(1) <= bad { good_selects } else { usize::MAX };
        Ok(Faulty { poll: Poll::new()?, good_selects, fault })
    })
}

/// Bulk echo, new connections, timers and foreign tasks all at once, with every byte checked.
fn survives_traffic(event_loop: &NioEventLoop, meanwhile: impl Fn()) {
    let (server, data) = (echo(event_loop), pattern(16 * MIB));
    let mut bulk = connect(server.local_addr());
    let mut sender = bulk.try_clone().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| sender.write_all(&data).unwrap());
        scope.spawn(|| assert!(read(&mut bulk, data.len()) == data));
        for _ in 0..30 {
            let timer = event_loop.schedule(ms(1), || ());
            meanwhile();
            ping(&mut connect(server.local_addr()));
            ok(timer);
            ok(event_loop.submit(|| ()));
        }
    });
}

/// Netty: `NioEventLoopTest#testRebuildSelector`.
#[test]
fn a_rebuild_on_request_loses_nothing() {
    let event_loop = NioEventLoop::new().unwrap();
    survives_traffic(&event_loop, || ok(event_loop.rebuild_selector()));
    assert_eq!(event_loop.snapshot().selector_rebuilds, 30);
}

#[test]
fn a_selector_that_returns_early_is_replaced() {
    let event_loop = faulty(5, 10, || Ok(())).build().unwrap();
    survives_traffic(&event_loop, || ());
    assert_eq!(event_loop.snapshot().selector_rebuilds, 5);
    at_rest(|| event_loop.executor_snapshot().iterations);
}

/// Netty: `NioEventLoopTest#testRebuildSelectorOnIOException`.
#[test]
fn a_selector_that_fails_is_replaced() {
    let event_loop = faulty(5, 10, || Err(io::Error::other("broken"))).build().unwrap();
    survives_traffic(&event_loop, || ());
    assert_eq!(event_loop.snapshot().selector_rebuilds, 5);
}

#[test]
fn the_threshold_is_exact_and_can_be_switched_off_and_signals_do_not_count() {
    let (early, signal): (Fault, Fault) = (|| Ok(()), || Err(io::ErrorKind::Interrupted.into()));
    for (threshold, fault, expected) in
        [(512, early, Some(512)), (3, early, Some(3)), (2, early, None), (3, signal, None)]
    {
        let event_loop = faulty(1, 0, fault).rebuild_threshold(threshold).build().unwrap();
        let mut runner = event_loop.runner().unwrap();
        assert_eq!(
            (1..1000)
                .find(|_| runner.run_once(None) && event_loop.snapshot().selector_rebuilds > 0),
            expected
        );
    }
}

#[test]
fn when_every_selector_fails_the_loop_backs_off_and_still_runs_tasks_and_timers() {
    let event_loop = faulty(usize::MAX, 0, || Err(io::Error::other("broken"))).build().unwrap();
    ok(event_loop.submit(|| ()));
    assert!(at_rest(|| event_loop.executor_snapshot().iterations) < 50);
    ok(event_loop.schedule(ms(1), || ()));
}

#[test]
fn a_provider_that_fails_leaves_the_old_selector_working() {
    let opened = Counter::default();
    let once =
        move || if opened.add(1) == 1 { Poll::new() } else { Err(io::Error::other("none left")) };
    let event_loop = NioEventLoop::builder().selector_provider(once).build().unwrap();
    survives_traffic(&event_loop, || {
        assert_eq!(done(event_loop.rebuild_selector()).unwrap_err().to_string(), "none left")
    });

    let never = || Err::<Poll, _>(io::Error::other("none at all"));
    assert_matches!(
        NioEventLoopGroup::builder().selector_provider(never).build(),
        Err(BuildError::Io(_))
    );
}

#[test]
fn busy_wait_never_sleeps_and_is_not_taken_for_a_fault() {
    let event_loop = NioEventLoop::builder().select_strategy(|| BusyWait).build().unwrap();
    ping(&mut connect(echo(&event_loop).local_addr()));
    let before = event_loop.executor_snapshot().iterations;
    eventually(|| event_loop.executor_snapshot().iterations > before + 10_000);
    assert_eq!(event_loop.snapshot().selector_rebuilds, 0);
}

#[test]
fn spin_then_block_polls_after_work_and_then_sleeps() {
    let mut strategy = SpinThenBlock::new(test_support::HOUR);
    let watched = move |activity: Activity| {
        assert_eq!(
            nio_loop::SelectStrategy::calculate_strategy(&mut strategy, activity),
            Select::Poll
        );
        Select::Block
    };
    ok(NioEventLoop::builder()
        .select_strategy(move || watched)
        .build()
        .map(|it| (it.submit(|| ()), it))
        .unwrap()
        .0);

    let event_loop =
        NioEventLoop::builder().select_strategy(|| SpinThenBlock::new(ms(2))).build().unwrap();
    ping(&mut connect(echo(&event_loop).local_addr()));
    at_rest(|| event_loop.executor_snapshot().iterations);
    ok(event_loop.submit(|| ()));
}

#[test]
fn continue_restarts_the_iteration_but_cannot_put_a_shutdown_off() {
    let event_loop =
        NioEventLoop::builder().select_strategy(|| |_| Select::Continue).build().unwrap();
    let task = event_loop.submit(|| ());
    eventually(|| event_loop.executor_snapshot().iterations > 100);
    assert!(!task.is_done());
    drop(event_loop);
    ok(task);
}
