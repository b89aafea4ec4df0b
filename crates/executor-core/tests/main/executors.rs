use std::assert_matches;
use std::sync::mpsc;
use std::thread;

use executor_core::prelude::*;
use executor_core::{Chooser, DefaultThreadFactory, Executor, RoundRobin, ThreadPerTaskExecutor};
use test_support::{DEADLINE, Trace, fail, secs};

use crate::Manual;

#[test]
fn closure_forms_work_through_dyn() {
    let manual = Manual::new();
    let executor: &dyn EventExecutor = &*manual;
    let group: &dyn EventExecutorGroup = executor;
    let name = group.submit(|| current_executor().unwrap().name().to_owned());
    executor.lazy_execute(|| ()).unwrap();
    assert_eq!(manual.run(), 2);
    assert_eq!(name.wait().unwrap(), "manual");
    assert!(current_executor().is_none());
}

#[test]
fn a_refused_task_is_handed_back_and_a_dropped_one_is_cancelled() {
    let (manual, trace) = (Manual::new(), Trace::default());
    let queued = manual.submit(|| ());
    manual.shutdown();
    assert!(queued.is_cancelled());
    assert_matches!(manual.submit(|| ()).wait(), Err(Failure::Rejected(RejectReason::Shutdown)));

    let rejected = manual.execute(trace.task("ran elsewhere")).unwrap_err();
    assert_eq!(rejected.to_string(), "task rejected: the executor has shut down");
    rejected.into_task().run();
    trace.assert_is("ran elsewhere");
}

#[test]
fn the_immediate_executor_runs_nested_tasks_after_the_outer_one() {
    let trace = Trace::default();
    let outer = trace.with(|trace| {
        ImmediateEventExecutor.execute(|| fail("x")).unwrap();
        ImmediateEventExecutor.execute(trace.task("first")).unwrap();
        ImmediateEventExecutor.execute(trace.task("second")).unwrap();
        trace.log("outer");
    });
    ImmediateEventExecutor.execute(outer).unwrap();
    trace.assert_is("outer; first; second");

    let (_completer, pending) = ImmediateEventExecutor.new_promise::<(), Failure>();
    assert_eq!(pending.wait_timeout(secs(0)), Ok(false));
}

#[test]
fn each_job_gets_a_named_thread_with_the_stack_asked_for() {
    let executor =
        ThreadPerTaskExecutor::new(DefaultThreadFactory::new("job").stack_size(32 << 20));
    for expected in ["job-0", "job-1"] {
        let (sender, receiver) = mpsc::channel();
        let job = move || {
            std::hint::black_box(&mut [0u8; 8 << 20]);
            sender.send(thread::current().name().map(String::from)).unwrap();
        };
        executor.spawn(Task::new(job)).unwrap();
        assert_eq!(receiver.recv_timeout(DEADLINE).unwrap().unwrap(), expected);
    }
}

#[test]
fn round_robin_starts_at_the_first_for_any_size() {
    let chooser = RoundRobin::default();
    assert_eq!([(); 7].map(|()| chooser.choose(3)), [0, 1, 2, 0, 1, 2, 0]);
}

#[test]
fn a_quiet_period_longer_than_its_time_out_is_refused() {
    let error = Grace::new(secs(2), secs(1)).unwrap_err();
    assert_eq!(error.to_string(), "the quiet period (2s) is longer than the time-out (1s)");
}
