use std::assert_matches;
use std::sync::Mutex;

use event_loop::prelude::*;
use single_thread::TaskQueue;
use test_support::{Counter, Gate, Trace, ms, ok};

#[test]
fn a_tail_task_starts_the_loop_and_runs_without_an_ordinary_one() {
    let (event_loop, trace) = (DefaultEventLoop::new(), Trace::default());
    event_loop.lazy_execute_after_iteration(trace.task("tail")).unwrap();
    trace.wait_for("tail");
}

/// Netty: `SingleThreadEventLoopTest#testRemoveOnEventLoopIteration`.
#[test]
fn tail_tasks_count_as_pending_and_can_be_removed() {
    let (event_loop, trace) = (DefaultEventLoop::new(), Trace::default());
    let gate = Gate::close(|task| event_loop.execute(task));
    let [removed, kept] = ["removed", "kept"]
        .map(|name| event_loop.execute_removable_after_iteration(trace.task(name)).unwrap());
    assert_eq!(event_loop.pending_tasks(), 2);
    assert!(removed.remove());
    gate.open();
    ok(event_loop.submit(|| ()));
    assert!(!kept.remove());
    trace.assert_is("kept");
}

#[test]
fn the_tail_queue_has_its_own_limit_and_closes_with_the_loop() {
    let event_loop = DefaultEventLoop::builder().max_pending_tasks(16).build().unwrap();
    let (runner, ran) = (event_loop.runner().unwrap(), Counter::default());
    assert_eq!(
        (0..20).filter(|_| event_loop.execute_after_iteration(ran.task()).is_ok()).count(),
        16
    );
    event_loop.execute(ran.task()).unwrap();
    drop(runner);
    assert_eq!(ran.get(), 17);
    assert_matches!(
        event_loop.execute_after_iteration(|| ()).unwrap_err().reason(),
        RejectReason::Shutdown
    );
}

#[test]
fn a_tail_task_that_keeps_adding_itself_does_not_starve_tasks() {
    fn again() {
        let _ = LocalLoop::current().unwrap().event_loop().execute_after_iteration(again);
    }
    let event_loop = DefaultEventLoop::new();
    event_loop.execute_after_iteration(again).unwrap();
    assert_eq!(ok(event_loop.schedule(ms(1), || 7)), 7);
}

#[test]
fn deferred_work_gets_one_turn_per_iteration() {
    fn again(turns: Counter) {
        turns.add(1);
        Local::current().unwrap().defer(|| again(turns));
    }
    let (event_loop, turns) = (DefaultEventLoop::new(), Counter::default());
    let mut runner = event_loop.runner().unwrap();
    runner.enter(|_| again(turns.clone()));
    (0..3).for_each(|_| assert!(runner.run_once(None)));
    assert_eq!(turns.get(), 4);
}

#[test]
fn the_tail_queue_has_its_own_factory() {
    struct Single(Mutex<Option<Task>>);
    impl TaskQueue for Single {
        fn offer(&self, task: Task) -> Result<(), Task> {
            let mut slot = self.0.lock().unwrap();
            if slot.is_some() { Err(task) } else { slot.replace(task).map_or(Ok(()), Err) }
        }

        fn poll(&self) -> Option<Task> {
            self.0.lock().unwrap().take()
        }

        fn len(&self) -> usize {
            self.0.lock().unwrap().iter().len()
        }
    }
    let event_loop =
        DefaultEventLoop::builder().tail_task_queue(|| Single(Mutex::default())).build().unwrap();
    let _runner = event_loop.runner().unwrap();
    assert_eq!([(); 2].map(|()| event_loop.execute_after_iteration(|| ()).is_ok()), [true, false]);
    assert_eq!([(); 2].map(|()| event_loop.execute(|| ()).is_ok()), [true, true]);
}
