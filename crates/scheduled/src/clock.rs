//! Where an executor reads the time.

use std::ops::{Add, Sub};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Duration;

/// The system's monotonic clock, or a [`ManualClock`].
#[doc(alias = "Ticker")]
#[derive(Clone, Debug)]
pub struct Clock(Source);

#[derive(Clone, Debug)]
enum Source {
    System { origin: u64 },
    Manual(ManualClock),
}

impl Clock {
    /// The system's monotonic clock. Each reading is fresh, since a cached one fires timers early.
    pub fn system() -> Self {
        static ORIGIN: LazyLock<u64> = LazyLock::new(monotonic_nanos);
        Self(Source::System { origin: *ORIGIN })
    }

    /// The time on this clock.
    #[doc(alias = "nanoTime", alias = "getCurrentTimeNanos")]
    #[inline]
    pub fn now(&self) -> Time {
        match &self.0 {
            Source::System { origin } => Time(monotonic_nanos().saturating_sub(*origin)),
            Source::Manual(clock) => clock.now(),
        }
    }

    /// How long a thread should sleep to reach `deadline`, or `or_later` if that is later and time
    /// is real. `None` means until it is woken, which is how a manual clock says that time has
    /// moved.
    pub fn sleep_until(&self, deadline: Time, or_later: Time) -> Option<Duration> {
        match self.0 {
            Source::System { .. } => Some(deadline.max(or_later) - self.now()),
            Source::Manual(_) => (deadline <= self.now()).then_some(Duration::ZERO),
        }
    }

    /// Has a manual clock call `waker` each time it is advanced.
    pub fn wake_on_advance(&self, waker: Waker) {
        if let Source::Manual(clock) = &self.0 {
            Arc::make_mut(&mut clock.lock().sleepers).push(waker);
        }
    }
}

/// The clock behind `Instant`, without the arithmetic that adds a third to the cost of reading it.
#[cfg(target_os = "linux")]
#[inline]
fn monotonic_nanos() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    (now.tv_sec * 1_000_000_000 + now.tv_nsec).cast_unsigned()
}

#[cfg(not(target_os = "linux"))]
fn monotonic_nanos() -> u64 {
    static FIRST: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
    FIRST.elapsed().as_nanos() as u64
}

impl Default for Clock {
    fn default() -> Self {
        Self::system()
    }
}

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Self {
        Self(Source::Manual(clock))
    }
}

/// A clock that stands still until a test advances it. Clones share the time.
#[doc(alias = "MockTicker")]
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<Mutex<Manual>>);

#[derive(Debug, Default)]
struct Manual {
    now: Time,
    sleepers: Arc<Vec<Waker>>,
}

impl ManualClock {
    /// A clock at [`Time::ZERO`].
    pub fn new() -> Self {
        Self::default()
    }

    /// The time on this clock.
    pub fn now(&self) -> Time {
        self.lock().now
    }

    /// Moves time on, and wakes the executors that use this clock.
    pub fn advance(&self, by: Duration) {
        let mut clock = self.lock();
        clock.now = clock.now + by;
        let sleepers = clock.sleepers.clone();
        drop(clock);
        sleepers.iter().for_each(Waker::wake_by_ref);
    }

    fn lock(&self) -> MutexGuard<'_, Manual> {
        self.0.lock().expect("nothing panics under the clock's lock")
    }
}

/// A moment on one [`Clock`]. Arithmetic saturates, at about 584 years.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

impl Time {
    /// Where a clock starts. All system clocks of a process share it.
    pub const ZERO: Self = Self(0);
    /// A moment that never comes.
    pub const NEVER: Self = Self(u64::MAX);

    /// Nanoseconds since [`ZERO`](Self::ZERO).
    #[inline]
    pub fn as_nanos(self) -> u64 {
        self.0
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    #[doc(alias = "deadlineNanos")]
    #[inline]
    fn add(self, delay: Duration) -> Self {
        Self(self.0.saturating_add(delay.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
