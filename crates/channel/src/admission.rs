//! A server's limit on its open connections.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

pub(crate) struct Admission(Mutex<Seats>);

struct Seats {
    free: usize,
    /// The acceptor, if it has found no seat.
    waiting: Option<Waker>,
}

/// One connection's share of the limit, until it is dropped.
pub(crate) struct Seat(Arc<Admission>);

impl Admission {
    pub(crate) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Seats { free: limit, waiting: None })))
    }

    /// A seat. If there is none, `acceptor` is woken when there is.
    pub(crate) fn take_seat(self: &Arc<Self>, acceptor: impl FnOnce() -> Waker) -> Option<Seat> {
        let mut seats = self.lock();
        let Some(free) = seats.free.checked_sub(1) else {
            seats.waiting.get_or_insert_with(acceptor);
            return None;
        };
        seats.free = free;
        Some(Seat(self.clone()))
    }

    fn lock(&self) -> MutexGuard<'_, Seats> {
        self.0.lock().expect("no user code runs under this lock")
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut seats = self.0.lock();
        seats.free += 1;
        let waiting = seats.waiting.take();
        drop(seats);
        waiting.into_iter().for_each(Waker::wake);
    }
}
