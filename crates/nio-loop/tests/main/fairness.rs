//! Nobody starves, and nothing that a budget cut short is forgotten.

use std::io::Write;
use std::thread;

use nio_loop::prelude::*;
use test_support::{Counter, HOUR, MIB, connect, eventually, fail, ms, ok, pattern, ping, read};

use crate::{ANY, close_gate, echo};

/// Starts endless `work` at every kind of ratio, and checks that I/O, timers and shutdown go on.
fn stays_responsive_under(work: fn()) {
    for ratio in [1, 50, 100] {
        let event_loop = NioEventLoop::builder().io_ratio(ratio).build().unwrap();
        let server = echo(&event_loop);
        event_loop.execute(work).unwrap();
        let mut client = connect(server.local_addr());
        (0..20).for_each(|_| ping(&mut client));
        ok(event_loop.schedule(ms(1), || ()));
        drop(client);
        ok(event_loop.shutdown_with(Grace::new(ms(10), ms(50)).unwrap()));
    }
}

#[test]
fn a_task_that_resubmits_itself_starves_nothing() {
    fn again() {
        let _ = Local::current().unwrap().execute(again);
    }
    stays_responsive_under(again);
}

#[test]
fn a_timer_that_rearms_itself_with_no_delay_starves_nothing() {
    fn again() {
        Local::current().unwrap().schedule(ms(0), again);
    }
    stays_responsive_under(again);
}

#[test]
fn a_fixed_rate_that_can_never_catch_up_starves_nothing() {
    stays_responsive_under(|| {
        let period = std::time::Duration::from_nanos(1);
        Local::current().unwrap().schedule_at_fixed_rate(ms(0), period, || ()).unwrap();
    });
}

#[test]
fn a_channel_that_always_has_input_gets_one_budget_per_iteration() {
    let (event_loop, read) = (NioEventLoop::new().unwrap(), Counter::default());
    let mut runner = event_loop.runner().unwrap();
    let count = read.clone();
    let sink = ServerBootstrap::new(&event_loop)
        .max_read_size(10)
        .on_read(move |_, bytes| _ = count.add(bytes.len()));
    let server = sink.bind(ANY).unwrap();
    let mut client = connect(server.local_addr());
    client.write_all(&[0; 16_000]).unwrap();
    while read.get() == 0 {
        runner.run_once(Some(test_support::DEADLINE));
    }
    // The client is silent now, so an iteration that blocked would wait for the hour.
    while read.get() < 16_000 {
        let before = read.get();
        runner.run_once(Some(HOUR));
        assert_eq!(read.get() - before, 160);
    }
}

#[test]
fn pings_are_answered_during_a_flood_and_the_flood_arrives_whole() {
    let event_loop = NioEventLoop::new().unwrap();
    let server = echo(&event_loop);
    let (mut flood, mut pinger) = (connect(server.local_addr()), connect(server.local_addr()));
    let (mut sender, data) = (flood.try_clone().unwrap(), pattern(32 * MIB));
    thread::scope(|scope| {
        scope.spawn(|| sender.write_all(&data).unwrap());
        let reader = scope.spawn(|| assert!(read(&mut flood, data.len()) == data));
        while !reader.is_finished() {
            ping(&mut pinger);
        }
    });
}

#[test]
fn a_backlog_of_many_budgets_is_accepted_after_one_event() {
    let event_loop = NioEventLoop::new().unwrap();
    let server = echo(&event_loop);
    let gate = close_gate(&event_loop);
    let mut clients: Vec<_> = (0..100).map(|_| connect(server.local_addr())).collect();
    gate.open();
    clients.iter_mut().for_each(ping);
    assert_eq!(event_loop.registered_channels(), 101);
}

#[test]
fn a_handler_that_always_panics_affects_only_its_own_channels() {
    let event_loop = NioEventLoop::new().unwrap();
    let (good, bad) = (
        echo(&event_loop),
        ServerBootstrap::new(&event_loop).on_read(|_, _| fail("x")).bind(ANY).unwrap(),
    );
    let (mut bystander, timeout) = (connect(good.local_addr()), event_loop.schedule(ms(20), || 7));
    for _ in 0..3 {
        let mut victim = connect(bad.local_addr());
        victim.write_all(b"x").unwrap();
        assert_eq!(test_support::read_to_reset(&mut victim), b"");
        ping(&mut bystander);
    }
    assert_eq!(ok(timeout), 7);
    eventually(|| event_loop.registered_channels() == 3);
}
