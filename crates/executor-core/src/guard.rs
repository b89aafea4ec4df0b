//! The fence around user code: a panic stops here.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::{calls, current_executor, executor_name};

/// Runs `user_code`, and turns a panic into a logged error that names `culprit`. A stall watchdog
/// names it too.
///
/// # Errors
///
/// Returns the panic's message if there was one.
#[inline]
pub fn guard<T>(culprit: impl Into<Culprit>, user_code: impl FnOnce() -> T) -> Result<T, Panic> {
    let (culprit, is_recorded) = (culprit.into(), calls::is_recording());
    if is_recorded {
        calls::push(culprit);
    }
    let outcome = catch_unwind(AssertUnwindSafe(user_code));
    if is_recorded {
        calls::pop();
    }
    outcome.map_err(|payload| report(culprit, payload))
}

/// Whom the logs blame for a panic or a stall. A plain name converts to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Culprit {
    /// The type of the closure or handler, or a description.
    pub code: &'static str,
    /// The id of the channel that it runs for, if any.
    pub channel: Option<u64>,
}

impl From<&'static str> for Culprit {
    #[inline]
    fn from(code: &'static str) -> Self {
        Self { code, channel: None }
    }
}

/// A panic that [`guard`] caught.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("panicked: {message:?}")]
pub struct Panic {
    message: Arc<str>,
}

impl Panic {
    /// What was passed to `panic!`.
    pub fn message(&self) -> &str {
        &self.message
    }
}

#[cold]
fn report(Culprit { code, channel }: Culprit, payload: Box<dyn Any + Send>) -> Panic {
    let message: Arc<str> = (payload.downcast_ref::<&str>().copied())
        .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("a value that is not text")
        .into();
    let executor = executor_name();
    tracing::error!(executor, channel, culprit = code, panic = ?message, "user code panicked");
    current_executor().inspect(|executor| executor.note_panic());
    // The payload's destructor is user code too.
    let discard = |payload, _| catch_unwind(AssertUnwindSafe(|| drop(payload))).err();
    // And so is that of its own panic's payload. Only a chain without end is leaked.
    std::mem::forget((0..8).try_fold(payload, discard));
    Panic { message }
}
