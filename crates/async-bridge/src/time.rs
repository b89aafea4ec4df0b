//! Waiting, on the loop's clock.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use channel::prelude::*;

use crate::{dropped, probe};

/// Completes `delay` from now, and never sooner. A shutdown cancels its timer once the loop's
/// channels have ended.
///
/// # Panics
///
/// If it is called, or polled, off an executor.
pub fn sleep(delay: Duration) -> Sleep {
    Sleep { deadline: here().now() + delay, timer: None, is_time_limit: false }
}

/// A sleep that only limits some other wait. A shutdown does not take it for work in progress.
pub(crate) fn time_limit(limit: Duration) -> Sleep {
    let mut sleep = sleep(limit);
    sleep.is_time_limit = true;
    sleep
}

/// Runs `future` for up to `limit`, and then drops it. That resets the streams that it owns.
///
/// # Errors
///
/// [`Failure::TimedOut`] if the time runs out first.
///
/// # Panics
///
/// As for [`sleep`].
pub async fn timeout<T>(limit: Duration, future: impl Future<Output = T>) -> Result<T, Failure> {
    let mut future = std::pin::pin!(Some(future));
    let expiry = async {
        time_limit(limit).await;
        Err(Failure::TimedOut(limit))
    };
    let running = future.as_mut().as_pin_mut().expect("it has just been put there");
    let outcome = futures_lite::future::or(async { Ok(running.await) }, expiry).await;
    if outcome.is_err() {
        let _cancelled = dropped::collect(|| future.set(None));
    }
    outcome
}

/// The future of [`sleep`]. Dropping it on its loop cancels its timer.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct Sleep {
    deadline: Time,
    /// Set by a poll, with the waker that it will call.
    timer: Option<(TimerId, Waker)>,
    is_time_limit: bool,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let timers = here();
        if timers.now() >= self.deadline {
            return Poll::Ready(());
        }
        let uncounted = if self.is_time_limit { probe::uncounted(cx.waker()) } else { None };
        let waker = uncounted.as_ref().unwrap_or(cx.waker());
        if !self.timer.as_ref().is_some_and(|(_, set)| set.will_wake(waker)) {
            self.cancel();
            let for_timer = waker.clone();
            self.timer =
                Some((timers.schedule_at(self.deadline, || for_timer.wake()), waker.clone()));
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
