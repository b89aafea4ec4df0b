//! The single-thread executor, through its public API.

mod groups;
mod queues;
mod shutdown;
mod snapshots;
mod timers;
mod traces;
mod wakeup;

use single_thread::prelude::*;
use single_thread::{Builder, Runner};
use test_support::{Gate, ok};

fn close_gate(executor: &DefaultEventExecutor) -> Gate {
    Gate::close(|task| executor.execute(task))
}

fn settle(executor: &DefaultEventExecutor) {
    (0..3).for_each(|_| ok(executor.submit(|| ())));
}

/// An executor whose thread and clock are the test's.
fn by_hand(builder: Builder<DefaultEventExecutor>) -> (DefaultEventExecutor, Runner, ManualClock) {
    let clock = ManualClock::new();
    let executor = builder.clock(clock.clone()).build().unwrap();
    let runner = executor.runner().unwrap();
    (executor, runner, clock)
}
