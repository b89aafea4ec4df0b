//! The counters behind a snapshot. Each stands alone and orders nothing.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use scheduled::{Clock, Time};

use crate::ExecutorSnapshot;

/// Below this, reading the clock would be a noticeable part of an iteration.
const QUICK_ITERATION: Duration = Duration::from_micros(1);
const MOST_ITERATIONS_PER_LAP: u32 = 64;

/// Only the executor's thread writes these, except for the rejections.
#[derive(Default)]
pub(crate) struct Meters {
    iterations: AtomicU64,
    pub(crate) timers: AtomicUsize,
    busy: Span,
    idle: Span,
    longest_iteration: AtomicU64,
    pub(crate) rejections: AtomicU64,
    pub(crate) panics: AtomicU64,
}

impl Meters {
    /// All but the figures of tasks, which the queues have.
    pub(crate) fn read(&self, clock: &Clock) -> ExecutorSnapshot {
        ExecutorSnapshot {
            iterations: self.iterations.load(Relaxed),
            timers: self.timers.load(Relaxed),
            busy: self.busy.read(clock),
            idle: self.idle.read(clock),
            longest_iteration: Duration::from_nanos(self.longest_iteration.load(Relaxed)),
            rejections: self.rejections.load(Relaxed),
            panics: self.panics.load(Relaxed),
            ..ExecutorSnapshot::default()
        }
    }
}

/// Times the iterations, in laps of one or more.
#[derive(Default)]
pub(crate) struct Stopwatch {
    lap_began: Cell<Time>,
    lap_iterations: Cell<u32>,
    left_in_lap: Cell<u32>,
}

impl Stopwatch {
    /// Counts an iteration, and says whether a lap ends before it.
    #[inline]
    pub(crate) fn count_iteration(&self, meters: &Meters) -> bool {
        meters.iterations.store(meters.iterations.load(Relaxed) + 1, Relaxed);
        self.left_in_lap.replace(self.left_in_lap.get().saturating_sub(1)) == 0
    }

    pub(crate) fn lap(&self, meters: &Meters, now: Time) {
        let (length, iterations) = (self.end_lap(meters, now), self.lap_iterations.get());
        // A manual clock that has not moved says nothing about speed.
        let is_quick = !length.is_zero() && length < QUICK_ITERATION * iterations;
        let next = if is_quick { (2 * iterations).min(MOST_ITERATIONS_PER_LAP) } else { 1 };
        self.lap_iterations.set(next);
        self.left_in_lap.set(next - 1);
    }

    /// The thread begins to work for the executor.
    pub(crate) fn start(&self, meters: &Meters, now: Time) {
        meters.idle.stop(now);
        meters.busy.start(now);
        self.lap_began.set(now);
        self.lap_iterations.set(1);
        self.left_in_lap.set(0);
    }

    /// The thread goes to sleep, or back to the caller of a runner.
    pub(crate) fn stop(&self, meters: &Meters, now: Time, sleeps: bool) {
        self.end_lap(meters, now);
        meters.busy.stop(now);
        if sleeps {
            meters.idle.start(now);
        }
    }

    fn end_lap(&self, meters: &Meters, now: Time) -> Duration {
        let length = now - self.lap_began.replace(now);
        let longest = meters.longest_iteration.load(Relaxed);
        meters.longest_iteration.store(longest.max(length.as_nanos() as u64), Relaxed);
        length
    }
}

/// A total of time that may still be growing, in one word so that no reader sees half a change.
/// While it grows, it is kept less the time at which it began to, with the lowest bit set.
#[derive(Default)]
struct Span(AtomicU64);

impl Span {
    const GROWING: u64 = 1;

    fn start(&self, now: Time) {
        let total = Self::at(self.0.load(Relaxed), now);
        self.0.store(total.wrapping_sub(now.as_nanos() << 1) | Self::GROWING, Relaxed);
    }

    fn stop(&self, now: Time) {
        self.0.store(Self::at(self.0.load(Relaxed), now), Relaxed);
    }

    fn read(&self, clock: &Clock) -> Duration {
        let word = self.0.load(Relaxed);
        Duration::from_nanos(
            (Self::at(word, clock.now()).cast_signed() >> 1).max(0).cast_unsigned(),
        )
    }

    fn at(word: u64, now: Time) -> u64 {
        match word & Self::GROWING {
            0 => word,
            _ => (word & !Self::GROWING).wrapping_add(now.as_nanos() << 1),
        }
    }
}
