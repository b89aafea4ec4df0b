use std::assert_matches;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::thread;

use single_thread::prelude::*;
use single_thread::{Backoff, Driver, ExecutorCore, Parker, TaskQueue, Tools};
use test_support::{Counter, HOUR, Trace, ms, ok};

use crate::{by_hand, close_gate};

fn fill(executor: &DefaultEventExecutor) {
    (0..16).for_each(|_| executor.execute(|| ()).unwrap());
}

#[test]
fn backoff_waits_for_room_and_then_gives_up() {
    let with = |retries| {
        let builder = DefaultEventExecutor::builder().max_pending_tasks(16);
        builder.rejection_handler(Backoff::new(retries, ms(1))).build().unwrap()
    };
    let (patient, hasty) = (with(60_000), with(2));
    let gates = [&patient, &hasty].map(close_gate);
    [&patient, &hasty].into_iter().for_each(fill);
    assert_matches!(hasty.execute(|| ()).unwrap_err().reason(), RejectReason::QueueFull);
    let waiting = thread::spawn(move || ok(patient.submit(|| 7)));
    drop(gates);
    assert_eq!(waiting.join().unwrap(), 7);
}

#[test]
fn backoff_never_blocks_the_executor_itself() {
    let builder = DefaultEventExecutor::builder()
        .max_pending_tasks(16)
        .rejection_handler(Backoff::new(1, HOUR));
    let executor = builder.build().unwrap();
    let own = executor.to_executor();
    assert_eq!(
        ok(executor.submit(move || (0..20).filter(|_| own.execute(|| ()).is_ok()).count())),
        16
    );
}

#[test]
fn a_full_queue_delays_timers_and_listeners_but_loses_neither() {
    let (executor, mut runner, _) = by_hand(DefaultEventExecutor::builder().max_pending_tasks(16));
    let (fired, trace) = (Counter::default(), Trace::default());
    runner.enter(|local| (0..100).for_each(|_| _ = local.schedule(ms(0), fired.task())));
    fill(&executor);
    let (completer, promise) = executor.new_promise::<(), Failure>();
    let listener =
        trace.with(|trace| trace.log(format!("on loop: {}", current_executor().is_some())));
    promise.on_complete(|_| listener());
    completer.succeed(());
    assert_eq!(executor.pending_tasks(), 17);
    runner.run_until_idle();
    assert_eq!(fired.get(), 100);
    trace.assert_is("on loop: true");
}

#[test]
fn a_users_queue_carries_tasks_and_may_have_its_own_bound() {
    struct Two(Mutex<VecDeque<Task>>, Counter);
    impl TaskQueue for Two {
        fn offer(&self, task: Task) -> Result<(), Task> {
            let mut tasks = self.0.lock().unwrap();
            if tasks.len() == 2 {
                return Err(task);
            }
            self.1.add(1);
            tasks.push_back(task);
            Ok(())
        }

        fn poll(&self) -> Option<Task> {
            self.0.lock().unwrap().pop_front()
        }

        fn len(&self) -> usize {
            self.0.lock().unwrap().len()
        }
    }

    let (offered, trace) = (Counter::default(), Trace::default());
    let count = offered.clone();
    let executor = DefaultEventExecutor::builder()
        .task_queue(move || Two(Mutex::default(), count.clone()))
        .build()
        .unwrap();
    let (mut runner, (completer, promise)) =
        (executor.runner().unwrap(), executor.new_promise::<(), Failure>());
    let listener = trace.task("listener");
    promise.on_complete(|_| listener());
    let accepted = ["1", "2", "3"].map(|name| executor.execute(trace.task(name)).is_ok());
    assert_eq!(accepted, [true, true, false]);
    completer.succeed(());
    executor.force_task(Task::new(trace.task("forced"))).unwrap();
    assert_eq!(executor.pending_tasks(), 4);
    runner.run_until_idle();
    executor.execute(trace.task("4")).unwrap();
    runner.run_until_idle();
    trace.assert_is("1; 2; listener; forced; 4");
    assert_eq!(offered.get(), 3);
}

#[test]
fn a_budget_of_zero_is_sixty_four_tasks_and_no_budget_is_still_bounded() {
    struct Budgets(Counter, Trace);
    impl Driver for Budgets {
        fn run(&mut self, executor: &Tools) {
            (0..10_000).for_each(|_| executor.local().execute(self.0.task()).unwrap());
            self.1.log(format!("{} {}", executor.run_all_tasks_for(ms(0)), self.0.get()));
            self.1.log(format!("{} {}", executor.run_all_tasks(), self.0.get()));
            self.1.log(format!("{} {}", executor.run_all_tasks_for(HOUR), self.0.get()));
            self.1.log(format!("{} {}", executor.run_all_tasks(), self.0.get()));
        }
    }
    let trace = Trace::default();
    let _ = DefaultEventExecutor::builder().configure(|settings, ()| {
        let driver = trace.with(|trace| Budgets(Counter::default(), trace));
        ExecutorCore::new(settings, Parker::new().waker(), |_| driver()).runner().unwrap().run();
    });
    trace.assert_is("true 64; true 4160; true 10000; false 10000");
}
