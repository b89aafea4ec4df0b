//! Ownership: which handles keep an executor running.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use executor_core::{EventExecutorGroup, Grace, current_executor};

use crate::Settings;

/// What an executor's public type wraps: its core, and perhaps a share in keeping it running.
pub struct Handle<T> {
    core: Arc<T>,
    owner: Option<Owner>,
}

impl<T: EventExecutorGroup> Handle<T> {
    /// Owns `core`, unless `settings` are those of a member of a group, which the group owns.
    pub fn new(core: Arc<T>, settings: &Settings) -> Self {
        Self { owner: (!settings.is_member).then(|| Owner::new(core.clone())), core }
    }

    /// A handle that does not keep the executor running.
    #[must_use]
    pub fn unowned(&self) -> Self {
        Self { core: self.core.clone(), owner: None }
    }

    /// This handle's share in keeping the executor running, if it has one.
    pub fn owner(&self) -> Option<&Owner> {
        self.owner.as_ref()
    }
}

impl<T> From<Arc<T>> for Handle<T> {
    /// A handle that does not keep the executor running.
    fn from(core: Arc<T>) -> Self {
        Self { core, owner: None }
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self { core: self.core.clone(), owner: self.owner.clone() }
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.core
    }
}

impl<T: fmt::Debug> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(f)
    }
}

/// Keeps an executor or group running.
///
/// Dropping the last clone shuts it down gracefully, with no quiet period and a time-out of 15 s.
/// The drop waits for that, unless it happens on an executor, which must never block.
#[derive(Clone, Debug)]
pub struct Owner {
    _last: Arc<ShutDownOnDrop>,
}

impl Owner {
    /// Takes charge of `group`.
    pub fn new(group: Arc<dyn EventExecutorGroup>) -> Self {
        Self { _last: Arc::new(ShutDownOnDrop(group)) }
    }
}

#[derive(Debug)]
struct ShutDownOnDrop(Arc<dyn EventExecutorGroup>);

impl Drop for ShutDownOnDrop {
    fn drop(&mut self) {
        let termination = self.0.shutdown_with(Grace::NO_QUIET_PERIOD);
        if current_executor().is_none() {
            // A loop that died has logged why, and one that this thread drives cannot be awaited.
            let _ = termination.wait();
        }
    }
}
