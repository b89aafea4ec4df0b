//! Work that a shutdown waits for, such as a connection that is still sending.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

use executor_core::{Unfinished, guard};
use slab::Slab;

use crate::Local;

/// Keeps a graceful shutdown from ending, until it is dropped or the time-out comes. Timers go on
/// firing meanwhile.
///
/// Made by [`Local::hold_shutdown`]. Netty has no such thing, and so cannot close a connection
/// gracefully at shutdown.
#[must_use = "the hold ends when it is dropped"]
pub struct ShutdownHold {
    local: Local,
    key: usize,
}

impl ShutdownHold {
    pub(crate) fn new(local: Local, listener: Rc<dyn Fn(ShutdownPhase)>) -> Self {
        let key = local.holds().all.borrow_mut().insert(Hold { listener, told: None });
        Self { local, key }
    }

    /// Whether this executor, or another of its group, has ended while requests were in progress.
    pub fn has_drain_failed(&self) -> bool {
        self.local.core().drain.has_failed()
    }

    /// Counts work that the shutdown has cut off, which fails the executor's termination.
    pub fn report_cut(&self, cut: Unfinished) {
        self.local.holds().cut.update(|before| before + cut);
    }
}

impl Drop for ShutdownHold {
    fn drop(&mut self) {
        let _hold = self.local.holds().all.borrow_mut().try_remove(self.key);
    }
}

impl fmt::Debug for ShutdownHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShutdownHold").finish_non_exhaustive()
    }
}

/// What the holder of a [`ShutdownHold`] is told, once each, and never from inside a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ShutdownPhase {
    /// A shutdown has begun: take no new requests, and finish those in progress.
    Begun,
    /// No [`DrainHold`](crate::DrainHold) is left: close what the requests needed. If the
    /// time-out comes first, this phase never does.
    Drained,
    /// The executor is ending in spite of the hold: give up now.
    Overdue,
}

#[derive(Default)]
pub(crate) struct Holds {
    all: RefCell<Slab<Hold>>,
    pub(crate) cut: Cell<Unfinished>,
}

struct Hold {
    listener: Rc<dyn Fn(ShutdownPhase)>,
    told: Option<ShutdownPhase>,
}

impl Holds {
    pub(crate) fn is_empty(&self) -> bool {
        self.all.borrow().is_empty()
    }

    /// Tells `phase` to each holder that has not heard it.
    pub(crate) fn announce(&self, phase: ShutdownPhase) {
        let keys: Vec<usize> = self.all.borrow().iter().map(|(key, _)| key).collect();
        let untold = keys.into_iter().filter_map(|key| {
            let mut holds = self.all.borrow_mut();
            let hold = holds.get_mut(key).filter(|hold| hold.told < Some(phase))?;
            hold.told = Some(phase);
            Some(hold.listener.clone())
        });
        untold
            .for_each(|listener| _ = guard("a shutdown hold's listener", move || listener(phase)));
    }
}
