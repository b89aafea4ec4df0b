//! Waiting, on the loop's clock.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use channel::prelude::*;

/// Completes `delay` from now, and never sooner. A shutdown cancels its timer.
///
/// # Panics
///
/// If it is called, or polled, off an executor.
pub fn sleep(delay: Duration) -> Sleep {
    Sleep { deadline: here().now() + delay, timer: None }
}

/// Runs `future` for up to `limit`, and then drops it.
///
/// # Errors
///
/// [`Failure::TimedOut`] if the time runs out first.
///
/// # Panics
///
/// As for [`sleep`].
pub async fn timeout<T>(limit: Duration, future: impl Future<Output = T>) -> Result<T, Failure> {
    let expiry = async {
        sleep(limit).await;
        Err(Failure::TimedOut(limit))
    };
    futures_lite::future::or(async { Ok(future.await) }, expiry).await
}

/// The future of [`sleep`]. Dropping it on its loop cancels its timer.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct Sleep {
    deadline: Time,
    /// Set by a poll, with the waker that it will call.
    timer: Option<(TimerId, Waker)>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let timers = here();
        if timers.now() >= self.deadline {
            return Poll::Ready(());
        }
        if !self.timer.as_ref().is_some_and(|(_, waker)| waker.will_wake(cx.waker())) {
            self.cancel();
            let waker = cx.waker().clone();
            self.timer =
                Some((timers.schedule_at(self.deadline, || waker.wake()), cx.waker().clone()));
        }
        Poll::Pending
    }
}

impl Sleep {
    fn cancel(&mut self) {
        if let Some(((timer, _), timers)) = self.timer.take().zip(Local::current()) {
            timers.cancel(timer);
        }
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.cancel();
    }
}

fn here() -> Local {
    Local::current().expect("`sleep` and `timeout` must be used on an event loop")
}
