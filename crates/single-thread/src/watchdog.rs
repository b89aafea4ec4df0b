//! A thread that reports user code which holds an executor for too long.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use executor_core::CallStack;
use slab::Slab;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

/// Watches all the executors of one builder. Its thread runs only while one of them does.
pub(crate) struct Watchdog {
    threshold: Duration,
    wards: Mutex<Wards>,
    emptied: Condvar,
}

#[derive(Default)]
struct Wards {
    all: Slab<Ward>,
    has_thread: bool,
}

struct Ward {
    name: String,
    calls: CallStack,
    /// When the last call that was reported began, and how long it had then taken.
    reported: Option<(Instant, Duration)>,
}

/// An executor's place under a watchdog, until this is dropped.
pub(crate) struct Watched {
    watchdog: Arc<Watchdog>,
    key: usize,
    pub(crate) calls: CallStack,
}

impl Watchdog {
    pub(crate) fn new(threshold: Duration) -> Self {
        Self { threshold, wards: Mutex::default(), emptied: Condvar::new() }
    }

    pub(crate) fn watch(self: &Arc<Self>, name: &str) -> Watched {
        let (calls, mut wards) = (CallStack::default(), self.lock());
        let key =
            wards.all.insert(Ward { name: name.into(), calls: calls.clone(), reported: None });
        if !wards.has_thread {
            let this = self.clone();
            let started = thread::Builder::new().name("watchdog".into()).spawn(move || this.run());
            wards.has_thread = started.is_ok();
            drop(wards);
            if let Err(error) = started {
                tracing::error!(executor = name, %error, "cannot start the stall watchdog");
            }
        }
        Watched { watchdog: self.clone(), key, calls }
    }

    fn run(&self) {
        let mut wards = self.lock();
        while !wards.all.is_empty() {
            wards.all.iter_mut().for_each(|(_, ward)| ward.inspect(self.threshold));
            let interval = (self.threshold / 4).max(SHORTEST_INTERVAL);
            wards =
                self.emptied.wait_timeout(wards, interval).unwrap_or_else(|it| it.into_inner()).0;
        }
        wards.has_thread = false;
    }

    fn lock(&self) -> MutexGuard<'_, Wards> {
        // A subscriber may panic under the lock, which leaves the list as it was.
        self.wards.lock().unwrap_or_else(|it| it.into_inner())
    }
}

impl Ward {
    /// Reports a stall, and again each time that it has doubled.
    fn inspect(&mut self, threshold: Duration) {
        let Some((culprit, began)) = self.calls.stalled(threshold) else { return };
        let held_for = began.elapsed();
        if self.reported.is_none_or(|(call, then)| call != began || held_for >= 2 * then) {
            self.reported = Some((began, held_for));
            tracing::warn!(
                executor = self.name,
                channel = culprit.channel,
                culprit = culprit.code,
                ?held_for,
                "the loop is stalled"
            );
        }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let mut wards = self.watchdog.lock();
        wards.all.remove(self.key);
        if wards.all.is_empty() {
            self.watchdog.emptied.notify_one();
        }
    }
}
