use std::assert_matches;
use std::cell::RefCell;
use std::rc::Rc;
use std::{io, thread};

use executor_core::{Executor, Unfinished};
use single_thread::prelude::*;
use single_thread::{
    Build, Builder, Driver, ExecutorCore, Handle, Parker, Settings, Tools, forward_executor,
};
use test_support::{Counter, HOUR, Trace, done, eventually, fail, ms, ok, secs};

use crate::{by_hand, close_gate};

#[test]
fn a_task_that_races_with_shutdown_is_refused_or_run_exactly_once() {
    for round in 0..100 {
        let (executor, accepted, ran) =
            (DefaultEventExecutor::new(), Counter::default(), Counter::default());
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    accepted
                        .add((0..2000).take_while(|_| executor.execute(ran.task()).is_ok()).count())
                });
            }
            while ran.get() < round * 10 {
                thread::yield_now();
            }
            if round % 2 == 0 {
                executor.shutdown()
            } else {
                drop(executor.shutdown_with(Grace::within(HOUR)))
            }
        });
        ok(executor.termination());
        assert_eq!(ran.get(), accepted.get());
    }
}

#[test]
fn an_idle_executor_with_no_quiet_period_ends_without_time_passing() {
    let (executor, mut runner, _) = by_hand(DefaultEventExecutor::builder());
    executor.shutdown_with(Grace::within(HOUR));
    assert!(!runner.run_until_idle() && executor.is_terminated());
}

#[test]
fn the_quiet_period_runs_from_the_last_task_and_ignores_wake_ups() {
    let (executor, mut runner, clock) = by_hand(DefaultEventExecutor::builder());
    executor.shutdown_gracefully();
    clock.advance(secs(1));
    executor.execute(|| ()).unwrap();
    for _ in 0..20 {
        assert!(runner.run_until_idle());
        // Each advance is a wake-up.
        clock.advance(ms(100));
    }
    assert!(!runner.run_until_idle());
}

#[test]
fn an_executor_that_has_long_been_idle_ends_at_once() {
    let (executor, mut runner, clock) = by_hand(DefaultEventExecutor::builder());
    clock.advance(secs(2));
    executor.shutdown_gracefully();
    assert!(!runner.run_until_idle());
}

#[test]
fn a_flood_cannot_outlast_the_time_out_or_skip_the_hooks() {
    fn flood(clock: ManualClock) {
        clock.advance(ms(1));
        let _ = Local::current().unwrap().execute(|| flood(clock));
    }
    let ((executor, runner, clock), trace) =
        (by_hand(DefaultEventExecutor::builder()), Trace::default());
    executor.add_shutdown_hook(trace.task("hook")).unwrap();
    let time = clock.clone();
    executor.execute(|| flood(time)).unwrap();
    executor.shutdown_gracefully();
    runner.run();
    trace.assert_is("hook");
    assert!((secs(15)..secs(16)).contains(&(clock.now() - Time::ZERO)));
    assert!(executor.add_shutdown_hook(|| ()).is_err());
}

#[test]
fn a_backlog_that_outlasts_the_time_out_is_cancelled_not_lost() {
    let (executor, runner, clock) = by_hand(DefaultEventExecutor::builder());
    let slow = |_| {
        let clock = clock.clone();
        executor.submit(move || clock.advance(secs(1)))
    };
    let tasks: Vec<_> = (0..100).map(slow).collect();
    executor.shutdown_with(Grace::within(secs(5)));
    runner.run();
    let ran = tasks.iter().take_while(|task| task.result().unwrap().is_ok()).count();
    assert!((5..10).contains(&ran), "{ran}");
    assert!(tasks[ran..].iter().all(Promise::is_cancelled));
    let cut = Unfinished { channels: 0, tasks: 100 - ran };
    assert_matches!(done(executor.termination()), Err(Failure::Unfinished(it)) if it == cut);
}

#[test]
fn shutdown_cuts_a_graceful_one_short_and_still_runs_what_is_queued() {
    let (executor, ran) = (DefaultEventExecutor::new(), Counter::default());
    let gate = close_gate(&executor);
    (0..10_000).for_each(|_| executor.execute(ran.task()).unwrap());
    let termination = executor.shutdown_with(Grace::new(HOUR, HOUR).unwrap());
    executor.shutdown();
    assert_matches!(executor.execute(|| ()).unwrap_err().reason(), RejectReason::Shutdown);
    assert_matches!(
        done(executor.schedule(ms(0), || ())),
        Err(Failure::Rejected(RejectReason::Shutdown))
    );
    gate.open();
    ok(termination);
    assert_eq!(ran.get(), 10_000);
}

#[test]
fn a_timer_set_by_the_last_hook_is_cancelled() {
    let (executor, (completer, timer)) =
        (DefaultEventExecutor::new(), Promise::<Promise<()>>::pending());
    let own = executor.to_scheduler();
    executor.add_shutdown_hook(move || _ = completer.succeed(own.schedule(HOUR, || ()))).unwrap();
    drop(executor);
    assert!(ok(timer).is_cancelled());
}

#[test]
fn a_hold_delays_the_end_and_keeps_its_timers() {
    for release_after in [secs(5), HOUR] {
        let ((executor, mut runner, clock), trace) =
            (by_hand(DefaultEventExecutor::builder()), Trace::default());
        runner.enter(|local| {
            let log = trace.clone();
            let hold = Rc::new(RefCell::new(Some(
                local.hold_shutdown(move |phase| log.log(format!("{phase:?}"))),
            )));
            let held = hold.clone();
            local.schedule(release_after, move || drop(held.take()));
        });
        executor.shutdown_with(Grace::within(secs(15)));
        while runner.run_until_idle() {
            clock.advance(secs(1));
        }
        assert_eq!(clock.now() - Time::ZERO, release_after.min(secs(15)));
        trace.assert_is(if release_after == HOUR {
            "Begun; Drained; Overdue"
        } else {
            "Begun; Drained"
        });
    }
}

#[test]
fn a_group_adds_up_what_its_members_cut() {
    let clock = ManualClock::new();
    let group = DefaultEventExecutorGroup::builder().threads(2).clock(clock.clone());
    let (group, ran) = (group.build().unwrap(), Counter::default());
    let runners: Vec<_> = group.iter().map(|member| member.runner().unwrap()).collect();
    for _ in 0..200 {
        let (clock, ran) = (clock.clone(), ran.clone());
        group.execute(move || _ = (clock.advance(ms(500)), ran.add(1))).unwrap();
    }
    let termination = group.shutdown_gracefully();
    runners.into_iter().for_each(single_thread::Runner::run);
    let cut = Unfinished { channels: 0, tasks: 200 - ran.get() };
    assert!(cut.tasks > 100);
    assert_matches!(done(termination), Err(Failure::Unfinished(it)) if it == cut);
}

#[test]
fn members_wait_for_each_others_requests_only_if_the_whole_group_shuts_down() {
    for is_whole_group in [true, false] {
        let clock = ManualClock::new();
        let group = DefaultEventExecutorGroup::builder().threads(2).clock(clock.clone());
        let group = group.build().unwrap();
        let [busy, idle] = [group.next(), group.next()];
        let [busy_runner, mut idle_runner] = [busy, idle].map(|it| it.runner().unwrap());
        let request = busy_runner.enter(Local::hold_drain);
        let timer = idle.schedule(secs(1), || ());
        if is_whole_group {
            group.shutdown_with(Grace::within(HOUR));
        } else {
            idle.shutdown_with(Grace::within(HOUR));
        }
        idle_runner.run_until_idle();
        clock.advance(secs(1));
        assert_eq!(idle_runner.run_until_idle(), is_whole_group);
        assert_eq!(done(timer).is_ok(), is_whole_group);
        drop(request);
        assert!(!idle_runner.run_until_idle());
    }
}

#[test]
fn a_thread_that_cannot_start_is_an_error_and_is_tried_again() {
    struct FailsOnce(Counter);
    impl Executor for FailsOnce {
        fn spawn(&self, job: Task) -> io::Result<()> {
            match self.0.add(1) {
                1 => Err(io::Error::other("no threads left")),
                _ => thread::Builder::new().spawn(|| job.run()).map(drop),
            }
        }
    }
    let build =
        || DefaultEventExecutor::builder().executor(FailsOnce(Counter::default())).build().unwrap();
    let executor = build();
    let error = executor.execute(|| ()).unwrap_err();
    assert_eq!(
        error.to_string(),
        "task rejected: the executor's thread could not start: no threads left"
    );
    assert_eq!(executor.state(), State::NotStarted);
    assert_eq!(ok(executor.submit(|| 7)), 7);

    let executor = build();
    assert!(done(executor.shutdown_gracefully()).is_err() && executor.is_terminated());
}

#[test]
fn a_loop_that_dies_fails_its_termination_and_loses_no_task() {
    #[derive(Debug)]
    struct Broken(Handle<ExecutorCore>);
    struct Dies(bool);
    impl Driver for Dies {
        fn run(&mut self, executor: &Tools) {
            eventually(|| executor.has_tasks());
            assert!(!self.0 || fail("x"));
        }
    }
    impl Build for Broken {
        const KIND: &str = "broken";
        type Extra = bool;
        fn build(settings: &Settings, &panics: &bool) -> Result<Self, BuildError> {
            Ok(Self(Handle::new(
                ExecutorCore::new(settings, Parker::new().waker(), move |_| Dies(panics)),
                settings,
            )))
        }
    }
    forward_executor!(Broken, 0);

    for (panics, cause) in [(true, "panicked"), (false, "returned before")] {
        let executor =
            Builder::<Broken>::new().configure(|_, extra| *extra = panics).build().unwrap();
        assert_eq!(ok(executor.submit(|| 7)), 7);
        assert!(done(executor.termination()).unwrap_err().to_string().contains(cause));
    }
}
