use std::assert_matches;
use std::time::{Duration, Instant};

use single_thread::prelude::*;
use test_support::{Counter, HOUR, Trace, at_rest, ms, ok};

use crate::by_hand;

#[test]
fn overdue_timers_from_all_threads_fire_by_deadline_after_earlier_tasks() {
    let ((executor, mut runner, clock), trace) =
        (by_hand(DefaultEventExecutor::builder()), Trace::default());
    runner.enter(|local| local.schedule(ms(20), trace.task("local 20")));
    executor.schedule(ms(30), trace.task("foreign 30"));
    executor.schedule(ms(10), trace.task("foreign 10"));
    executor.execute(trace.task("task")).unwrap();
    clock.advance(ms(30));
    runner.run_until_idle();
    trace.assert_is("task; foreign 10; local 20; foreign 30");
}

#[test]
fn a_busy_queue_does_not_starve_timers() {
    fn again() {
        let _ = Local::current().unwrap().execute(again);
    }
    let executor = DefaultEventExecutor::new();
    executor.execute(again).unwrap();
    assert_eq!(ok(executor.schedule(ms(5), || 7)), 7);
    executor.shutdown();
}

#[test]
fn a_delay_counts_from_the_call_not_from_the_start_of_the_task() {
    let executor = DefaultEventExecutor::new();
    let own = executor.to_scheduler();
    let timer = executor.submit(move || {
        std::thread::sleep(ms(50));
        let called = Instant::now();
        own.schedule(ms(20), move || called.elapsed())
    });
    assert!(ok(ok(timer)) >= ms(20));
}

#[test]
fn huge_delays_neither_fire_nor_spin() {
    let (executor, fired) = (DefaultEventExecutor::new(), Counter::default());
    for delay in [HOUR * 24 * 30, HOUR * 24 * 365 * 100, Duration::MAX] {
        executor.schedule(delay, fired.task());
    }
    ok(executor.schedule(ms(10), || ()));
    assert!(at_rest(|| executor.executor_snapshot().iterations) < 20);
    assert_eq!(fired.get(), 0);
}

#[test]
fn a_million_cancelled_timers_leave_nothing_behind() {
    const EACH: usize = 500_000;
    fn churn(executor: &dyn ScheduledEventExecutor, dropped: &Counter) {
        for _ in 0..EACH {
            let (value, before) = (dropped.on_drop(), dropped.get());
            assert!(executor.schedule(HOUR, move || drop(value)).cancel());
            assert_eq!(dropped.get(), before + 1);
        }
    }
    let (executor, dropped) = (DefaultEventExecutor::new(), Counter::default());
    churn(&executor, &dropped);
    let left = executor.submit(move || {
        let local = Local::current().unwrap();
        churn(local.executor(), &dropped);
        local.len()
    });
    assert_eq!(ok(left), 0);
}

#[test]
fn a_time_out_cancels_its_promise_and_an_outcome_cancels_the_timer() {
    let (executor, mut runner, clock) = crate::by_hand(DefaultEventExecutor::builder());
    let limit = test_support::secs(5);
    let [(answered, quick), (late, slow), (unwanted, dropped)] = [(); 3].map(|()| {
        let (completer, promise) = Promise::<u8>::pending();
        (completer, executor.timeout(limit, promise))
    });
    answered.succeed(1);
    dropped.cancel();
    runner.run_until_idle();
    assert_eq!((executor.executor_snapshot().timers, slow.is_done()), (1, false));

    clock.advance(limit);
    runner.run_until_idle();
    assert_eq!((ok(quick), late.is_cancelled(), unwanted.is_cancelled()), (1, true, true));
    assert_eq!(slow.result().unwrap().unwrap_err().to_string(), "timed out after 5s");
}

#[test]
fn a_full_executor_drops_the_closure_of_a_new_timer_and_still_takes_cancellations() {
    let (executor, mut runner, _) = by_hand(DefaultEventExecutor::builder().max_pending_tasks(16));
    let (old, dropped) = (executor.schedule(HOUR, || ()), Counter::default());
    runner.run_until_idle();
    (0..16).for_each(|_| drop(executor.schedule(HOUR, || ())));
    let value = dropped.on_drop();
    let refused = executor.schedule(HOUR, move || drop(value));
    assert_matches!(refused.result(), Some(Err(Failure::Rejected(RejectReason::QueueFull))));
    assert!(dropped.get() == 1 && old.cancel());
    runner.run_until_idle();
    assert_eq!(executor.executor_snapshot().timers, 16);
}
