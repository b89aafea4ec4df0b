//! What a promise knows of the executor, and the work, that will complete it.

use std::borrow::Cow;
use std::sync::Arc;

use super::Work;
use crate::EventExecutor;

/// Where listeners run, and which threads may not wait.
#[derive(Clone)]
pub(super) enum Home {
    Anywhere,
    Executor(Arc<dyn EventExecutor>),
    /// Notifies wherever it is completed, and depends on the threads on which this says true.
    Threads(Arc<dyn Fn() -> bool + Send + Sync>),
}

impl Home {
    pub(super) fn needs_current_thread(&self) -> bool {
        match self {
            Self::Anywhere => false,
            Self::Executor(executor) => executor.needs_current_thread(),
            Self::Threads(needs_current_thread) => needs_current_thread(),
        }
    }
}

/// What a promise's allocation ends with: a home alone, or work that has one.
pub(super) trait Origin: Send + Sync + 'static {
    fn home(&self) -> Cow<'_, Home>;

    fn work(&self) -> Option<&dyn Work>;
}

impl Origin for Home {
    fn home(&self) -> Cow<'_, Home> {
        Cow::Borrowed(self)
    }

    fn work(&self) -> Option<&dyn Work> {
        None
    }
}

impl<W: Work> Origin for W {
    fn home(&self) -> Cow<'_, Home> {
        Cow::Owned(Home::Executor(self.executor()))
    }

    fn work(&self) -> Option<&dyn Work> {
        Some(self)
    }
}
