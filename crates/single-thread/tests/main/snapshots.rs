use std::time::Duration;

use single_thread::prelude::*;
use test_support::{Gate, HOUR, eventually, fail, ms, ok, secs};

#[test]
fn a_snapshot_counts_tasks_timers_panics_and_rejections_while_the_loop_is_held() {
    let executor = DefaultEventExecutor::builder().max_pending_tasks(16).build().unwrap();
    executor.schedule(HOUR, || ());
    executor.execute(|| fail("task")).unwrap();
    let gate = Gate::close(|task| executor.execute(task));
    let refused = (0..20).filter(|_| executor.execute(|| ()).is_err()).count();

    let held = executor.executor_snapshot();
    assert_eq!((held.tasks_run, held.tasks_pending, held.timers), (2, 16, 1));
    assert_eq!((refused, held.rejections, held.panics), (4, 4, 1));
    gate.open();
    ok(executor.shutdown_with(Grace::NO_QUIET_PERIOD));
    let ended = executor.executor_snapshot();
    assert_eq!((ended.tasks_run, ended.tasks_pending, ended.timers), (18, 0, 0));
}

#[test]
fn time_is_busy_or_idle_as_it_passes_and_stops_with_the_executor() {
    let clock = ManualClock::new();
    let executor = DefaultEventExecutor::builder().clock(clock.clone()).build().unwrap();
    let times = || {
        let snapshot = executor.executor_snapshot();
        (snapshot.busy, snapshot.idle, snapshot.longest_iteration)
    };
    for held_for in [secs(3), secs(2)] {
        let (gate, before) = (Gate::close(|task| executor.execute(task)), times().0);
        clock.advance(held_for);
        assert_eq!(times().0, before + held_for);
        gate.open();
    }
    ok(executor.submit(|| ()));
    assert_eq!(times(), (secs(5), Duration::ZERO, secs(3)));

    // Each step wakes it, so a step counts as idle only if it had fallen asleep again.
    eventually(|| {
        clock.advance(ms(1));
        times().1 >= ms(3)
    });
    ok(executor.shutdown_with(Grace::NO_QUIET_PERIOD));
    let (busy, idle, _) = times();
    assert_eq!(Time::ZERO + busy + idle, clock.now());
    clock.advance(HOUR);
    assert_eq!(times(), (busy, idle, secs(3)));
}

#[test]
fn a_group_adds_its_members_up() {
    let group = DefaultEventExecutorGroup::builder().threads(3).build().unwrap();
    ok(Promise::all((0..7).map(|_| group.submit(|| ()))));
    let each: Vec<_> = group.iter().map(|it| it.executor_snapshot().tasks_run).collect();
    // Each promise's listener may be a task too.
    assert!(each.iter().all(|&count| count >= 2));
    assert_eq!(group.executor_snapshot().tasks_run, each.iter().sum());
}
