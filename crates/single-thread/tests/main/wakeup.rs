use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};
use std::{hint, thread};

use single_thread::prelude::*;
use single_thread::{
    Build, Builder, Driver, ExecutorCore, Handle, Parker, Settings, Tools, forward_executor,
};
use test_support::{Counter, DEADLINE, HOUR, Trace, at_rest, eventually, ms, ok};

/// An executor that counts its wake-ups, and that lazy tasks do not wake.
#[derive(Debug)]
struct Counted(Handle<ExecutorCore>, Counter);

struct Counting(Waker, Counter);

impl Wake for Counting {
    fn wake(self: Arc<Self>) {
        self.1.add(1);
        self.0.wake_by_ref();
    }
}

struct Sleeper(Parker);

impl Driver for Sleeper {
    fn run(&mut self, executor: &Tools) {
        while executor.next_iteration() && !executor.confirm_shutdown() {
            executor.sleep(|timeout| self.0.park(timeout));
            executor.run_all_tasks();
        }
    }
}

impl Build for Counted {
    const KIND: &str = "counted";
    type Extra = ();

    fn build(settings: &Settings, (): &()) -> Result<Self, BuildError> {
        let (parker, signals) = (Parker::new(), Counter::default());
        let waker = Arc::new(Counting(parker.waker(), signals.clone()));
        let core = ExecutorCore::new(settings, waker.into(), |_| Sleeper(parker));
        Ok(Self(Handle::new(core, settings), signals))
    }
}

forward_executor!(Counted, 0);

fn asleep() -> Counted {
    let executor: Counted = Builder::new().build().unwrap();
    ok(executor.submit(|| Local::current().unwrap().schedule(HOUR, || ())));
    at_rest(|| executor.executor_snapshot().iterations);
    executor
}

#[test]
fn no_wake_up_is_lost() {
    let (executor, (sender, receiver)) = (DefaultEventExecutor::new(), mpsc::channel());
    for round in 0..100_000u32 {
        // The pauses move the submission across the loop's way into its sleep.
        (0..round.wrapping_mul(2_654_435_761) >> 25).for_each(|_| hint::spin_loop());
        let sender = sender.clone();
        executor.execute(move || sender.send(round).unwrap()).unwrap();
        assert_eq!(receiver.recv_timeout(DEADLINE), Ok(round));
    }
}

#[test]
fn a_burst_costs_one_signal() {
    let executor = asleep();
    let before = executor.1.get();
    let gate = test_support::Gate::close(|task| executor.execute(task));
    (0..1000).for_each(|_| executor.execute(|| ()).unwrap());
    assert_eq!(executor.1.get(), before + 1);
    gate.open();
}

#[test]
fn lazy_tasks_and_later_timers_leave_the_loop_asleep_until_they_pile_up() {
    let (executor, ran) = (asleep(), Counter::default());
    let before = executor.1.get();
    executor.lazy_execute(ran.task()).unwrap();
    (0..100).for_each(|_| drop(executor.schedule(HOUR * 2, || ())));
    assert_eq!((executor.1.get(), ran.get()), (before, 0));
    (0..200).for_each(|_| drop(executor.schedule(HOUR * 2, || ())));
    eventually(|| ran.get() == 1);
    assert_eq!(ok(executor.schedule(ms(1), || "earlier")), "earlier");
}

#[test]
fn cancellations_leave_the_loop_asleep_until_they_pile_up() {
    let (executor, timers) =
        (asleep(), |it: &dyn SingleThreadEventExecutor| it.executor_snapshot().timers);
    let before = timers(&executor);
    let mut pending: Vec<_> = (0..512).map(|_| executor.schedule(HOUR * 2, || ())).collect();
    ok(executor.schedule(ms(0), || ()));
    for left in [256, 0] {
        at_rest(|| executor.executor_snapshot().iterations);
        let wake_ups = executor.1.get();
        pending.drain(left + 1..).for_each(|timer| assert!(timer.cancel()));
        assert_eq!((executor.1.get(), timers(&executor)), (wake_ups, before + left + 256));
        assert!(pending.pop().unwrap().cancel());
        eventually(|| timers(&executor) == before + left);
    }
}

#[test]
fn even_a_lazy_task_wakes_the_default_executor() {
    let (executor, trace) = (DefaultEventExecutor::new(), Trace::default());
    crate::settle(&executor);
    at_rest(|| executor.executor_snapshot().iterations);
    executor.lazy_execute(trace.task("lazy")).unwrap();
    trace.wait_for("lazy");
}

#[test]
fn a_task_from_another_thread_is_not_overtaken_by_a_later_local_one() {
    let (executor, trace) = (DefaultEventExecutor::new(), Trace::default());
    let handle = executor.to_executor();
    let task = trace.with(move |trace| {
        handle.execute(trace.task("local 1")).unwrap();
        thread::scope(|scope| drop(scope.spawn(|| handle.execute(trace.task("foreign")).unwrap())));
        Local::current().unwrap().execute(trace.task("local 2")).unwrap();
    });
    executor.execute(task).unwrap();
    trace.wait_for("local 2");
    trace.assert_is("local 1; foreign; local 2");
}

#[test]
fn streams_keep_their_order_while_they_overflow_and_drain() {
    let (executor, seen) = (DefaultEventExecutor::new(), [(); 2].map(|()| Counter::default()));
    let misplaced = Counter::default();
    // Long enough for the queue to get its ring, and to spill out of it.
    for from in (0..60_000).step_by(20_000) {
        let gate = (from == 20_000).then(|| crate::close_gate(&executor));
        let produce = |seen: &Counter| {
            for number in from..from + 20_000 {
                let (seen, misplaced) = (seen.clone(), misplaced.clone());
                let check = move || _ = misplaced.add(usize::from(seen.add(1) != number + 1));
                executor.execute(check).unwrap();
            }
        };
        std::thread::scope(|scope| seen.iter().for_each(|seen| _ = scope.spawn(|| produce(seen))));
        assert!(gate.is_none() || executor.pending_tasks() == 40_000);
    }
    ok(executor.submit(|| ()));
    assert_eq!((seen.map(|seen| seen.get()), misplaced.get()), ([60_000; 2], 0));
}
