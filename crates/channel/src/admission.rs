//! The connections that a server has open: its limit on them, and its drain.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::Waker;
use std::time::Duration;

use executor_core::{Promise, Unfinished};
use single_thread::Local;

use crate::ChannelPromise;
use crate::connection::Connection;
use crate::doorbell::Porch;
use crate::error::ChannelCompleter;

/// Time for the channels that a drain has cut to end.
const OVERTIME: Duration = Duration::from_secs(1);

pub(crate) struct Admission(Mutex<Seats>);

#[derive(Default)]
struct Seats {
    taken: usize,
    follow_ups: usize,
    limit: Option<usize>,
    /// The acceptor, if it has found no seat.
    waiting: Option<Waker>,
    /// The loops that have had one of the connections, by address. A drain asks each of them, so
    /// that a connection needs no entry of its own.
    loops: HashMap<usize, Weak<Porch>>,
    drain: Option<Drain>,
}

struct Drain {
    completer: Option<ChannelCompleter>,
    promise: ChannelPromise,
    cut: usize,
}

/// One connection's place among those of its server, until it is dropped.
pub(crate) struct Seat(Arc<Admission>);

/// Work that outlasts its connection. A drain waits for it, but it takes no seat.
pub(crate) struct FollowUp(Arc<Admission>);

impl Admission {
    pub(crate) fn new(limit: Option<usize>) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Seats { limit, ..Seats::default() })))
    }

    /// A seat. If there is none, `acceptor` is woken when there is.
    pub(crate) fn take_seat(self: &Arc<Self>, acceptor: impl FnOnce() -> Waker) -> Option<Seat> {
        let mut seats = self.lock();
        if seats.limit == Some(seats.taken) {
            seats.waiting.get_or_insert_with(acceptor);
            return None;
        }
        seats.taken += 1;
        Some(Seat(self.clone()))
    }

    /// Tells the connections to finish, and promises that all have. No more may be accepted.
    pub(crate) fn drain(self: &Arc<Self>, timeout: Duration) -> ChannelPromise {
        let mut seats = self.lock();
        if let Some(drain) = &seats.drain {
            return drain.promise.clone();
        }
        let (completer, promise) = Promise::pending();
        let promise = promise.uncancellable();
        seats.drain = Some(Drain { completer: Some(completer), promise: promise.clone(), cut: 0 });
        let loops = std::mem::take(&mut seats.loops);
        complete_if_drained(seats);
        // Each channel keeps the time-out itself. This is for what is on no loop, or is no channel.
        if let Some(boss) = Local::current().filter(|_| !promise.is_done()) {
            let this = Arc::downgrade(self);
            boss.schedule(timeout.saturating_add(OVERTIME), move || {
                if let Some(this) = this.upgrade() {
                    complete_drain(this.lock());
                }
            });
        }
        for porch in loops.values().filter_map(Weak::upgrade) {
            porch.run_on_loop(Connection::follow_server_drains);
        }
        promise
    }

    fn lock(&self) -> MutexGuard<'_, Seats> {
        self.0.lock().expect("no user code runs under this lock")
    }
}

impl Seat {
    /// A connection calls this when it joins a loop, and asks `is_draining` afterwards.
    pub(crate) fn note_loop(&self, porch: &Arc<Porch>) {
        let loops = &mut self.0.lock().loops;
        // Only before the table grows, since a group with a loop for each channel has many.
        if loops.len() == loops.capacity() {
            loops.retain(|_, porch| porch.strong_count() > 0);
        }
        loops.entry(Arc::as_ptr(porch).addr()).or_insert_with(|| Arc::downgrade(porch));
    }

    pub(crate) fn follow_up(&self) -> FollowUp {
        self.0.lock().follow_ups += 1;
        FollowUp(self.0.clone())
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.0.lock().drain.is_some()
    }

    pub(crate) fn report_cut(&self) {
        if let Some(drain) = &mut self.0.lock().drain {
            drain.cut += 1;
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut seats = self.0.lock();
        seats.taken -= 1;
        let acceptor = seats.waiting.take();
        complete_if_drained(seats);
        if let Some(acceptor) = acceptor {
            acceptor.wake();
        }
    }
}

impl Drop for FollowUp {
    fn drop(&mut self) {
        let mut seats = self.0.lock();
        seats.follow_ups -= 1;
        complete_if_drained(seats);
    }
}

fn complete_if_drained(seats: MutexGuard<'_, Seats>) {
    if seats.taken + seats.follow_ups == 0 {
        complete_drain(seats);
    }
}

fn complete_drain(mut seats: MutexGuard<'_, Seats>) {
    let (taken, tasks) = (seats.taken, seats.follow_ups);
    if let Some(drain) = &mut seats.drain
        && let Some(completer) = drain.completer.take()
    {
        let outcome = Unfinished { channels: drain.cut + taken, tasks }.into_result();
        drop(seats);
        let _ = completer.complete(outcome.map_err(Into::into));
    }
}
