//! The fence around user code: a panic stops here.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// Runs `user_code`, and turns a panic into a logged error that names `culprit`.
///
/// # Errors
///
/// Returns the panic's message if there was one.
#[inline]
pub fn guard<T>(culprit: &'static str, user_code: impl FnOnce() -> T) -> Result<T, Panic> {
    catch_unwind(AssertUnwindSafe(user_code)).map_err(|payload| report(culprit, payload))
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
fn report(culprit: &'static str, payload: Box<dyn Any + Send>) -> Panic {
    let message: Arc<str> = (payload.downcast_ref::<&str>().copied())
        .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("a value that is not text")
        .into();
    tracing::error!(culprit, panic = ?message, "user code panicked");
    // The payload's destructor is user code too.
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        std::mem::forget(second);
    }
    Panic { message }
}
