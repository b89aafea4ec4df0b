//! Giving way to a stream of tasks.
//!
//! A thread that keeps step with a busy submitter fights it for every cache line. After a short
//! pause the loop finds a batch instead, and two submitters take turns in long runs.

use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_micros(3);

pub(crate) fn let_stream_run_ahead() {
    let started = Instant::now();
    while started.elapsed() < PAUSE {
        std::hint::spin_loop();
    }
}
