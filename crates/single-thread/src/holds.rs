//! Work that a shutdown waits for, such as a connection that is still sending.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use executor_core::guard;
use scheduled::{Time, TimerId};
use slab::Slab;

use crate::Local;

/// Keeps a graceful shutdown from ending, until it is dropped or the time-out comes.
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
        let key = local.holds().0.borrow_mut().insert(Hold { listener, told: None });
        Self { local, key }
    }

    /// Sets a timer that the start of a shutdown does not cancel.
    pub fn schedule_at(&self, deadline: Time, task: impl FnOnce() + 'static) -> TimerId {
        let timer = self.local.schedule_at(deadline, task);
        self.local.protect(timer);
        timer
    }
}

impl Drop for ShutdownHold {
    fn drop(&mut self) {
        let _hold = self.local.holds().0.borrow_mut().try_remove(self.key);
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
    /// A shutdown has begun: finish up, then drop the hold.
    Begun,
    /// The executor is ending in spite of the hold: give up now.
    Overdue,
}

#[derive(Default)]
pub(crate) struct Holds(RefCell<Slab<Hold>>);

struct Hold {
    listener: Rc<dyn Fn(ShutdownPhase)>,
    told: Option<ShutdownPhase>,
}

impl Holds {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// Tells `phase` to each holder that has not heard it.
    pub(crate) fn announce(&self, phase: ShutdownPhase) {
        let keys: Vec<usize> = self.0.borrow().iter().map(|(key, _)| key).collect();
        let untold = keys.into_iter().filter_map(|key| {
            let mut holds = self.0.borrow_mut();
            let hold = holds.get_mut(key).filter(|hold| hold.told < Some(phase))?;
            hold.told = Some(phase);
            Some(hold.listener.clone())
        });
        untold
            .for_each(|listener| _ = guard("a shutdown hold's listener", move || listener(phase)));
    }
}
