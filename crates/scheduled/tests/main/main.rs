//! Timers, on an executor and a clock that the tests drive.

mod local;
mod model;
mod remote;

use scheduled::prelude::*;

fn manual_timers() -> (ManualClock, Timers) {
    let clock = ManualClock::new();
    (clock.clone(), Timers::new(clock.into()))
}

/// One pass of an executor: takes the timers that are due, and then fires them.
fn fire(timers: &Timers) {
    let due: Vec<_> = std::iter::from_fn(|| timers.poll_due(timers.now())).collect();
    due.into_iter().for_each(|task| task.run());
}
