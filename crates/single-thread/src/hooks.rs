//! Tasks that run when an executor shuts down.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use executor_core::{RejectReason, Rejected, Task};

/// Names a shutdown hook, so that it can be removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HookId(u64);

#[derive(Default)]
pub(crate) struct Hooks(Mutex<Set>);

#[derive(Default)]
struct Set {
    hooks: BTreeMap<HookId, Task>,
    closed: bool,
}

impl Hooks {
    pub(crate) fn add(&self, hook: Task) -> Result<HookId, Rejected> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let mut set = self.lock();
        if set.closed {
            return Err(Rejected::new(hook, RejectReason::Shutdown));
        }
        let id = HookId(IDS.fetch_add(1, Ordering::Relaxed));
        set.hooks.insert(id, hook);
        Ok(id)
    }

    pub(crate) fn remove(&self, id: HookId) -> Option<Task> {
        self.lock().hooks.remove(&id)
    }

    /// Runs the hooks, and up to `extra` that they add. Says whether there were any.
    pub(crate) fn run(&self, extra: usize) -> bool {
        let present = self.lock().hooks.len();
        let hooks = std::iter::from_fn(|| self.lock().hooks.pop_first());
        hooks.take(present + extra).map(|(_, hook)| hook.run()).count() > 0
    }

    /// Refuses further hooks, and returns those that are left.
    pub(crate) fn close(&self) -> impl Iterator<Item = Task> + use<> {
        let mut set = self.lock();
        set.closed = true;
        mem::take(&mut set.hooks).into_values()
    }

    fn lock(&self) -> MutexGuard<'_, Set> {
        self.0.lock().expect("no user code runs under this lock")
    }
}
