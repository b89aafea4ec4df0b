//! How an iteration's time is shared between I/O and tasks.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

pub(crate) const DEFAULT_IO_RATIO: u8 = 50;
/// Netty gives none, which means 64 tasks. Small tasks take less time than the poll after them.
const BUDGET_WITHOUT_IO: Duration = Duration::from_micros(20);

#[derive(Debug)]
pub(crate) struct IoRatio(AtomicU8);

impl IoRatio {
    pub(crate) fn new(percent: u8) -> Result<Self, InvalidIoRatio> {
        (1..=100).contains(&percent).then(|| Self(percent.into())).ok_or(InvalidIoRatio(percent))
    }

    pub(crate) fn get(&self) -> u8 {
        self.0.load(Relaxed)
    }

    pub(crate) fn set(&self, percent: u8) -> Result<(), InvalidIoRatio> {
        self.0.store(Self::new(percent)?.get(), Relaxed);
        Ok(())
    }

    /// How long tasks may run after `io_time` of I/O. `None` means that they are not timed.
    #[inline]
    pub(crate) fn task_budget(&self, io_time: Duration) -> Option<Duration> {
        match u32::from(self.get()) {
            100 => None,
            _ if io_time.is_zero() => Some(BUDGET_WITHOUT_IO),
            percent => Some(io_time * (100 - percent) / percent),
        }
    }
}

/// An I/O ratio was not a percentage from 1 to 100.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the I/O ratio is {0}, but must be from 1 to 100")]
pub struct InvalidIoRatio(u8);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_get_the_rest_of_the_percentage() {
        let budget = |percent, micros| {
            IoRatio::new(percent).unwrap().task_budget(Duration::from_micros(micros))
        };
        assert_eq!(budget(50, 300), Some(Duration::from_micros(300)));
        assert_eq!(budget(75, 300), Some(Duration::from_micros(100)));
        assert_eq!(budget(1, 1), Some(Duration::from_micros(99)));
        assert_eq!(budget(50, 0), Some(Duration::from_micros(20)));
        assert_eq!(budget(100, 300), None);
    }
}
