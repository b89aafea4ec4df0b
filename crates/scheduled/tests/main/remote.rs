//! Timers with promises, on an executor whose loop is the test itself.

use std::assert_matches;
use std::cell::RefCell;
use std::sync::{Arc, Mutex, Weak};

use scheduled::prelude::*;
use test_support::{Counter, HOUR, fail, ms};

use crate::fire;

thread_local! {
    /// The queue, while the executor is running.
    static RUNNING: RefCell<Option<Timers>> = const { RefCell::new(None) };
}

#[derive(Debug)]
struct Executor {
    this: Weak<Self>,
    clock: Clock,
    tasks: Mutex<Vec<Task>>,
}

struct Rig {
    executor: Arc<Executor>,
    clock: ManualClock,
    timers: Timers,
}

impl Rig {
    fn new() -> Self {
        let (clock, timers) = crate::manual_timers();
        let executor = Arc::new_cyclic(|this| Executor {
            this: this.clone(),
            clock: clock.clone().into(),
            tasks: Mutex::default(),
        });
        Self { executor, clock, timers }
    }

    fn run(&self) {
        RUNNING.set(Some(self.timers.clone()));
        let tasks = std::mem::take(&mut *self.executor.tasks.lock().unwrap());
        tasks.into_iter().for_each(Task::run);
        fire(&self.timers);
        RUNNING.take();
    }
}

impl EventExecutorGroup for Executor {
    fn next_executor(&self) -> Result<&dyn EventExecutor, RejectReason> {
        Ok(self)
    }

    fn executors(&self) -> Vec<Arc<dyn EventExecutor>> {
        vec![self.to_executor()]
    }

    fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        self.tasks.lock().unwrap().push(task);
        Ok(())
    }

    fn state(&self) -> State {
        ImmediateEventExecutor.state()
    }

    fn shutdown_with(&self, _: Grace) -> Promise<()> {
        self.termination()
    }

    fn shutdown(&self) {}

    fn termination(&self) -> Promise<()> {
        ImmediateEventExecutor.termination()
    }
}

impl EventExecutor for Executor {
    fn name(&self) -> &str {
        "test"
    }

    fn in_event_loop(&self) -> bool {
        self.timers().is_some()
    }

    fn to_executor(&self) -> Arc<dyn EventExecutor> {
        self.to_scheduler()
    }
}

impl ScheduledEventExecutor for Executor {
    fn clock(&self) -> &Clock {
        &self.clock
    }

    fn timers(&self) -> Option<Timers> {
        RUNNING.with_borrow(Clone::clone)
    }

    fn post_timer(&self, _: Time, arm: Task) -> Result<(), Rejected> {
        self.execute_task(arm)
    }

    fn post_cancellation(&self, timer: TimerId) {
        let this = self.to_scheduler();
        self.execute(move || _ = this.timers().unwrap().cancel(timer)).unwrap();
    }

    fn to_scheduler(&self) -> Arc<dyn ScheduledEventExecutor> {
        self.this.upgrade().unwrap()
    }
}

#[test]
fn the_deadline_counts_from_the_call_and_the_promise_gets_the_outcome() {
    let rig = Rig::new();
    let executor: &dyn ScheduledEventExecutor = &*rig.executor;
    let (value, panicked) =
        (executor.schedule(ms(10), || 7), executor.schedule(ms(10), || fail("x")));
    rig.clock.advance(ms(9));
    rig.run();
    assert!(!value.is_done());
    rig.clock.advance(ms(1));
    rig.run();
    assert_eq!(value.wait().unwrap(), 7);
    assert_matches!(panicked.wait(), Err::<(), _>(Failure::Panicked(_)));
}

#[test]
fn cancelling_drops_the_closure_at_once_whether_or_not_the_timer_has_arrived() {
    for has_arrived in [false, true] {
        let (rig, dropped) = (Rig::new(), Counter::default());
        let (once, again) = (dropped.on_drop(), dropped.on_drop());
        let once = rig.executor.schedule(HOUR, move || drop(once));
        let again = rig.executor.schedule_at_fixed_rate(HOUR, HOUR, move || _ = &again).unwrap();
        if has_arrived {
            rig.run();
        }
        assert!(once.cancel() && again.cancel());
        assert_eq!(dropped.get(), 2);
        rig.run();
        assert!(rig.timers.is_empty());
    }
}

#[test]
fn dropping_the_promise_cancels_nothing() {
    let (rig, runs) = (Rig::new(), Counter::default());
    drop(rig.executor.schedule_with_fixed_delay(ms(0), ms(1), runs.task()));
    for _ in 0..3 {
        rig.run();
        rig.clock.advance(ms(1));
    }
    assert_eq!(runs.get(), 3);
    rig.timers.close();
}

#[test]
fn a_promise_that_is_kept_does_not_keep_the_closure_of_a_timer_that_has_ended() {
    let (rig, dropped) = (Rig::new(), Counter::default());
    let [panics, waits, repeats] = [(); 3].map(|()| dropped.on_drop());
    let panics = move || fail((&panics, "x").1);
    let panics = rig.executor.schedule_at_fixed_rate(ms(0), HOUR, panics).unwrap();
    let waits = rig.executor.schedule(HOUR, move || drop(waits)).uncancellable();
    let repeats = rig.executor.schedule_at_fixed_rate(ms(0), HOUR, move || _ = &repeats).unwrap();
    rig.run();
    assert_matches!(panics.result(), Some(Err(Failure::Panicked(_))));
    assert_eq!((dropped.get(), rig.timers.len()), (1, 2));
    rig.timers.close();
    assert_eq!((dropped.get(), waits.is_done(), repeats.is_cancelled()), (3, true, true));
}

#[test]
fn closures_that_each_cancel_the_next_timer_when_dropped_do_so_on_a_bounded_stack() {
    struct Cancels(Promise<()>);
    impl Drop for Cancels {
        fn drop(&mut self) {
            self.0.cancel();
        }
    }

    let rig = Rig::new();
    let first = rig.executor.schedule(HOUR, || ());
    let last = (0..100_000).fold(first.clone(), |earlier, _| {
        let earlier = Cancels(earlier);
        rig.executor.schedule(HOUR, || drop(earlier))
    });
    rig.run();
    assert!(last.cancel() && first.is_cancelled());
    rig.run();
    assert!(rig.timers.is_empty());
}
