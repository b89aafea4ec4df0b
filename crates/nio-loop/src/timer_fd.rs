//! Time-outs finer than a millisecond, which is all that `epoll_wait` offers.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use crate::reactor::TIMER;

/// The same deadline, worked out twice from a time-out, differs by less than this.
const JITTER: Duration = Duration::from_micros(5);

pub(crate) struct TimerFd {
    fd: OwnedFd,
    /// It fires no earlier than this.
    armed_for: Option<Instant>,
}

impl TimerFd {
    pub(crate) fn new(registry: &Registry) -> io::Result<Self> {
        let fd = timerfd_create(
            TimerfdClockId::Monotonic,
            TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK,
        )?;
        // Edge-triggered, so each expiry is one event and the descriptor is never read.
        registry.register(&mut SourceFd(&fd.as_raw_fd()), Token(TIMER), Interest::READABLE)?;
        Ok(Self { fd, armed_for: None })
    }

    /// Makes the selector wake within `timeout`, and returns the time-out to give it instead.
    pub(crate) fn take_over(&mut self, timeout: Option<Duration>) -> io::Result<Option<Duration>> {
        let Some(wait) = timeout.filter(|timeout| !timeout.is_zero()) else { return Ok(timeout) };
        let now = Instant::now();
        // One that is still to fire, and early enough, is left alone: that saves a system call for
        // each request, at the cost of one needless wake-up when a deadline has moved away.
        if !self.armed_for.is_some_and(|at| now < at && at <= now + wait + JITTER) {
            let it_value = Timespec::try_from(wait).map_err(io::Error::other)?;
            let once = Itimerspec { it_value, it_interval: Timespec::default() };
            timerfd_settime(&self.fd, TimerfdTimerFlags::empty(), &once)?;
            self.armed_for = Some(now + wait);
        }
        Ok(None)
    }
}
