//! Waiting, on the loop's clock.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use channel::prelude::*;

/// Completes `delay` from now, and never sooner. A shutdown cancels timers, so it then never does.
///
/// # Panics
///
/// If it is called, or first polled, off an executor.
pub fn sleep(delay: Duration) -> Sleep {
    Sleep { deadline: here().now() + delay, timer: None }
}

/// Runs `future` for up to `limit`, and then drops it.
///
/// # Errors
///
/// If the time runs out first.
///
/// # Panics
///
/// As for [`sleep`].
pub async fn timeout<T>(limit: Duration, future: impl Future<Output = T>) -> Result<T, TimedOut> {
    let expiry = async {
        sleep(limit).await;
        Err(TimedOut(limit))
    };
    futures_lite::future::or(async { Ok(future.await) }, expiry).await
}

/// The future of [`sleep`]. Dropping it cancels its timer.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct Sleep {
    deadline: Time,
    /// Set by the first poll, which a time-out that is not needed never gets.
    timer: Option<Promise<()>>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let deadline = self.deadline;
        // The clone lets a cancelled timer be polled again.
        let timer = self.timer.get_or_insert_with(|| {
            here().executor().schedule(deadline - here().now(), || ()).clone()
        });
        if ready!(Pin::new(timer).poll(cx)).is_ok() { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(timer) = self.timer.take() {
            // Without its waker, so that the cancellation does not wake the task for nothing.
            let forgetful = timer.clone();
            drop(timer);
            forgetful.cancel();
        }
    }
}

/// A [`timeout`] ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("timed out after {0:?}")]
pub struct TimedOut(Duration);

fn here() -> Local {
    Local::current().expect("`sleep` and `timeout` must be used on an event loop")
}
