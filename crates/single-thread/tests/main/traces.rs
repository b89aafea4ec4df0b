//! Scenarios that were recorded on Netty 4.1.48. Each expected trace is Netty's, line for line.

use std::assert_matches;
use std::fmt::Debug;
use std::sync::{Arc, OnceLock};
use std::thread;

use single_thread::prelude::*;
use single_thread::{FullQueue, Reject, RejectedExecutionHandler};
use test_support::{Counter, HOUR, Trace, at_rest, done, fail, ms, ok, secs};

use crate::{close_gate, settle};

fn here() -> String {
    current_executor().map_or("none".into(), |it| it.name().trim_start_matches("member-").into())
}

fn state(group: &(impl EventExecutorGroup + ?Sized)) -> &'static str {
    match group.state() {
        State::NotStarted | State::Started => "live",
        State::ShuttingDown => "shutting-down",
        State::Shutdown => "shutdown",
        State::Terminated => "terminated",
    }
}

fn outcome<T: Debug>(result: Option<Result<T, Failure>>) -> String {
    match result {
        None => "pending".into(),
        Some(Ok(value)) => format!("ok {value:?}").trim_end_matches(" ()").into(),
        Some(Err(Failure::Cancelled)) => "cancelled".into(),
        Some(Err(Failure::Panicked(panic))) => format!("failed App({})", panic.message()),
        Some(Err(other)) => format!("failed App({other})"),
    }
}

fn watch(trace: &Trace, name: &'static str, promise: &Promise<()>) {
    let trace = trace.clone();
    promise.add_listener(move |result| trace.log(format!("{name} {}", outcome(Some(result)))));
}

/// `kind` is Netty's name for the one error that the call's type allows.
fn attempt<T, E>(trace: &Trace, name: &str, kind: &str, result: Result<T, E>) {
    trace.log(result.map_or(format!("{name} refused {kind}"), |_| format!("{name} ok")));
}

fn on(
    executor: &DefaultEventExecutor,
    trace: &Trace,
    task: impl FnOnce(DefaultEventExecutor, Trace) + Send + 'static,
) {
    let handle = executor.clone();
    ok(executor.submit(trace.with(|trace| task(handle, trace))));
}

#[test]
fn ec_group_round_robin() {
    let trace = Trace::default();
    for size in [3, 4] {
        let group =
            DefaultEventExecutorGroup::builder().name("member").threads(size).build().unwrap();
        let number = |executor: &dyn EventExecutor| executor.name().replace("member-", "");
        trace.log(format!("group of {size}"));
        (0..2).for_each(|_| trace.log(format!("next {}", number(group.next()))));
        (0..3).for_each(|_| trace.log(format!("submit @{}", ok(group.submit(here)))));
        trace.log(format!("schedule @{}", ok(group.schedule(ms(0), here))));
        trace.log(format!("child next {}", number(group.executors()[1].next_executor().unwrap())));
        trace.log(format!("next {}", number(group.next_executor().unwrap())));
        trace.log(format!("test thread @{}", here()));
        ok(group.executors()[0].shutdown_with(Grace::within(ms(0))));
        trace.log(format!("group {}", state(&group)));
        ok(group.shutdown_with(Grace::within(ms(0))));
        trace.log(format!("group {}", state(&group)));
    }
    trace.assert_is(
        "group of 3; next 0; next 1; submit @2; submit @0; submit @1; schedule @2; child next 1
         next 0; test thread @none; group live; group terminated
         group of 4; next 0; next 1; submit @2; submit @3; submit @0; schedule @1; child next 1
         next 2; test thread @none; group live; group terminated",
    );
}

#[test]
fn ec_listener_order() {
    fn listen(
        trace: &Trace,
        promise: &Promise<()>,
        number: u8,
        then: impl FnOnce() + Send + 'static,
    ) -> executor_core::ListenerId {
        let trace = trace.clone();
        promise.add_listener(move |_| {
            trace.log(format!("L{number} @{}", here()));
            then();
        })
    }
    let (executor, trace) =
        (DefaultEventExecutor::builder().name("E").build().unwrap(), Trace::default());
    let (completer, p) = executor.new_promise();
    let same = p.clone();
    let add_fifth = trace.with(move |trace| {
        listen(&trace, &same, 5, || ());
        trace.log("L1 returns");
    });
    listen(&trace, &p, 1, add_fifth);
    listen(&trace, &p, 2, || fail("x"));
    let third = listen(&trace, &p, 3, || ());
    listen(&trace, &p, 4, || ());
    assert!(p.remove_listener(third));
    on(&executor, &trace, move |_, trace| {
        completer.succeed(());
        trace.log("complete returned");
        listen(&trace, &p, 6, || ());
        trace.log("add returned");
    });

    let gate = close_gate(&executor);
    let (completer, q) = executor.new_promise();
    listen(&trace, &q, 7, || ());
    completer.succeed(());
    listen(&trace, &q, 8, || ());
    trace.log("test thread done");
    gate.open();
    settle(&executor);
    trace.assert_is(
        "L1 @E; L1 returns; L2 @E; L4 @E; L5 @E; complete returned; L6 @E; add returned
         test thread done; L7 @E; L8 @E",
    );
}

#[test]
fn ec_promise_states() {
    let (executor, trace) = (DefaultEventExecutor::new(), Trace::default());
    let [(set_a, a), (set_b, b), (set_c, c)] =
        [(); 3].map(|()| executor.new_promise::<u8, Failure>());
    let log = |call: &str, result: bool| trace.log(format!("{call} {result}"));
    log("A trySuccess", set_a.succeed(1));
    log("A trySuccess", set_a.succeed(2));
    log("A tryFailure", set_a.fail(Failure::other("x")));
    log("A cancel", a.cancel());
    attempt(&trace, "A setSuccess", "IllegalState", set_a.complete(Ok(3)));
    trace.log(format!("A {}", outcome(a.result())));
    log("B cancel", b.cancel());
    log("B cancel", b.cancel());
    log("B setUncancellable", set_b.set_uncancellable());
    log("B trySuccess", set_b.succeed(1));
    trace.log(format!("B {}", outcome(b.result())));
    log("C setUncancellable", set_c.set_uncancellable());
    log("C cancel", c.cancel());
    trace.log(format!("C {}", outcome(c.result())));
    log("C tryFailure", set_c.fail(Failure::other("x")));
    trace.log(format!("C {}", outcome(c.result())));
    on(&executor, &trace, |executor, trace| {
        attempt(&trace, "wait on done", "WouldDeadlock", a.wait());
        let (_completer, pending) = executor.new_promise::<(), Failure>();
        let waited =
            pending.wait().inspect_err(|it| assert_matches!(it, Failure::WouldDeadlock(_)));
        attempt(&trace, "wait on pending", "WouldDeadlock", waited);
    });

    let gate = close_gate(&executor);
    let tasks = [1, 2, 3].map(|number| {
        executor.submit(trace.with(move |trace| {
            trace.log(format!("T{number} runs"));
            if number == 1 { fail("y") } else { 7 }
        }))
    });
    log("T2 cancel", tasks[1].cancel());
    gate.open();
    settle(&executor);
    (1..)
        .zip(tasks)
        .for_each(|(number, task)| trace.log(format!("T{number} {}", outcome(task.result()))));
    trace.assert_is(
        "A trySuccess true; A trySuccess false; A tryFailure false; A cancel false
         A setSuccess refused IllegalState; A ok 1
         B cancel true; B cancel false; B setUncancellable false; B trySuccess false; B cancelled
         C setUncancellable true; C cancel false; C pending; C tryFailure true; C failed App(x)
         wait on done ok; wait on pending refused WouldDeadlock
         T2 cancel true; T1 runs; T3 runs; T1 failed App(y); T2 cancelled; T3 ok 7",
    );
}

#[test]
fn sc_order_and_cancel() {
    let (clock, trace) = (ManualClock::new(), Trace::default());
    let executor = DefaultEventExecutor::builder().clock(clock.clone()).build().unwrap();
    let timers = Arc::new(OnceLock::<[Promise<()>; 5]>::new());
    let own = timers.clone();
    on(&executor, &trace, move |executor, trace| {
        let made =
            [("A", 600), ("B", 200), ("C", 200), ("D", 400), ("E", 0)].map(|(name, delay)| {
                let own = own.clone();
                let run = trace.with(move |trace| {
                    trace.log(format!("{name} runs"));
                    if name == "C" {
                        trace.log(format!("C cancel {}", own.wait()[2].cancel()));
                    }
                });
                let timer = executor.schedule(ms(delay), run);
                watch(&trace, name, &timer);
                timer
            });
        executor.execute(trace.task("task runs")).unwrap();
        (0..2).for_each(|_| trace.log(format!("D cancel {}", made[3].cancel())));
        own.set(made).unwrap();
    });
    clock.advance(ms(600));
    trace.wait_for("A ok");
    trace.log(format!("A cancel {}", timers.wait()[0].cancel()));
    trace.assert_is(
        "D cancelled; D cancel true; D cancel false; task runs; E runs; E ok; B runs; B ok
         C runs; C cancel false; C ok; A runs; A ok; A cancel false",
    );
}

#[test]
fn sc_periodic() {
    let (executor, trace) = (DefaultEventExecutor::new(), Trace::default());
    attempt(
        &trace,
        "rate 0",
        "IllegalArgument",
        executor.schedule_at_fixed_rate(ms(0), ms(0), || ()),
    );
    attempt(
        &trace,
        "delay 0",
        "IllegalArgument",
        executor.schedule_with_fixed_delay(ms(0), ms(0), || ()),
    );
    on(&executor, &trace, |executor, trace| {
        let (own, runs, log) =
            (Arc::new(OnceLock::<Promise<()>>::new()), Counter::default(), trace.clone());
        let promise = own.clone();
        let run = move || {
            log.log(format!("rate run {} {}", runs.add(1), outcome(promise.wait().result())));
            if runs.get() == 3 {
                log.log(format!("rate cancel {}", promise.wait().cancel()));
            }
        };
        watch(
            &trace,
            "rate",
            own.get_or_init(|| executor.schedule_at_fixed_rate(ms(0), ms(10), run).unwrap()),
        );
    });
    trace.wait_for("rate cancelled");
    at_rest(|| executor.executor_snapshot().iterations);
    on(&executor, &trace, |executor, trace| {
        let (runs, log) = (Counter::default(), trace.clone());
        let run = move || {
            log.log(format!("delay run {}", runs.add(1)));
            if runs.get() == 2 {
                fail("x");
            }
        };
        watch(&trace, "delay", &executor.schedule_with_fixed_delay(ms(0), ms(10), run).unwrap());
    });
    trace.wait_for("delay failed App(x)");
    at_rest(|| executor.executor_snapshot().iterations);
    trace.log(format!("executor {}", state(&executor)));
    trace.assert_is(
        "rate 0 refused IllegalArgument; delay 0 refused IllegalArgument
         rate run 1 pending; rate run 2 pending; rate run 3 pending; rate cancelled; rate cancel true
         delay run 1; delay run 2; delay failed App(x); executor live",
    );
}

#[test]
fn st_graceful_shutdown() {
    fn step(
        trace: &Trace,
        name: &'static str,
        then: impl FnOnce(Trace, Local) + Send + 'static,
    ) -> impl FnOnce() + Send + 'static {
        trace.with(move |trace| {
            let local = Local::current().unwrap();
            trace.log(format!("{name} {}", state(local.executor())));
            then(trace, local);
        })
    }
    let (executor, trace) = (DefaultEventExecutor::new(), Trace::default());
    on(&executor, &trace, |executor, trace| {
        watch(&trace, "timer", &executor.schedule(HOUR, || ()));
        let first = step(&trace, "H1", |trace, local| {
            local.executor().add_shutdown_hook(step(&trace, "H4", |_, _| ())).unwrap();
            fail("x");
        });
        let second = step(&trace, "H2", |trace, local| {
            attempt(
                &trace,
                "H2 execute",
                "Rejected",
                local.executor().execute(step(&trace, "T4", |_, _| ())),
            );
        });
        executor.add_shutdown_hook(first).unwrap();
        executor.add_shutdown_hook(second).unwrap();
        assert!(executor.remove_shutdown_hook(
            executor.add_shutdown_hook(step(&trace, "H3", |_, _| ())).unwrap()
        ));
    });
    let gate = close_gate(&executor);
    executor.execute(step(&trace, "T1", |_, _| ())).unwrap();
    executor.execute(step(&trace, "T2", |_, _| ())).unwrap();
    let termination = executor.shutdown_with(Grace::within(secs(5)));
    attempt(&trace, "late execute", "Rejected", executor.execute(step(&trace, "T3", |_, _| ())));
    gate.open();
    ok(termination);
    trace.log(format!("end {}", state(&executor)));
    trace.assert_is(
        "late execute ok; timer cancelled; T1 shutting-down; T2 shutting-down; T3 shutting-down
         H1 shutting-down; H2 shutting-down; H2 execute ok; H4 shutting-down; T4 shutdown
         end terminated",
    );
}

#[test]
fn st_lazy_start_and_states() {
    let trace = Trace::default();
    let counted = || {
        let (threads, trace) = (Counter::default(), trace.clone());
        let count = threads.clone();
        let factory = move || {
            count.add(1);
            thread::Builder::new()
        };
        let executor = DefaultEventExecutor::builder().thread_factory(factory).build().unwrap();
        (executor.clone(), move || {
            trace.log(format!("threads={} {}", threads.get(), state(&executor)))
        })
    };
    let (executor, report) = counted();
    report();
    let gate = close_gate(&executor);
    report();
    attempt(
        &trace,
        "bad shutdown",
        "IllegalArgument",
        Grace::new(secs(2), secs(1)).map(|it| executor.shutdown_with(it)),
    );
    report();
    let termination = executor.shutdown_with(Grace::within(secs(5)));
    report();
    trace.log(format!("await {}", executor.await_termination(ms(20)).unwrap()));
    let own = executor.to_executor();
    let inside = trace.with(move |trace| {
        attempt(&trace, "await inside", "IllegalState", own.await_termination(ms(20)))
    });
    executor.execute(inside).unwrap();
    gate.open();
    let ended = done(termination);
    report();
    trace.log(format!("termination {}", outcome(Some(ended))));
    attempt(&trace, "execute", "Rejected", executor.execute(|| ()));

    let (second, report) = counted();
    ok(second.shutdown_with(Grace::within(secs(5))));
    report();
    trace.assert_is(
        "threads=0 live; threads=1 live; bad shutdown refused IllegalArgument; threads=1 live
         threads=1 shutting-down; await false; await inside refused IllegalState
         threads=1 terminated; termination ok; execute refused Rejected; threads=1 terminated",
    );
}

#[test]
fn st_queue_full() {
    let (trace, ran) = (Trace::default(), Trace::default());
    let log = trace.clone();
    let handler = move |task: Task, queue: &FullQueue<'_>| {
        log.log("handler called");
        Reject.rejected(task, queue)
    };
    let executor = DefaultEventExecutor::builder()
        .max_pending_tasks(4)
        .rejection_handler(handler)
        .build()
        .unwrap();
    let gate = close_gate(&executor);
    let refused = (1..100).find(|number| executor.execute(ran.task(number.to_string())).is_err());
    trace.log(format!("task {} refused Rejected", refused.unwrap()));
    trace.log(format!("pending {}", executor.pending_tasks()));
    gate.open();
    ran.wait_for("16");
    trace.log(format!("ran {}", at_rest(|| ran.lines()).join(",")));
    ok(executor.shutdown_with(Grace::within(ms(0))));
    attempt(&trace, "after termination", "Rejected", executor.execute(|| ()));
    trace.assert_is(
        "handler called; task 17 refused Rejected; pending 16
         ran 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16; after termination refused Rejected",
    );
}
