//! How the loop's thread winds down. A graceful shutdown has three stages, under one time-out:
//!
//! 1. The requests in progress finish, while everything still works. See `drain.rs`.
//! 2. The other channels close, while timers still work. See `holds.rs`.
//! 3. Netty's sequence: cancel the timers, run the tasks and hooks, and wait for the quiet period.

use std::cell::Cell;
use std::iter;
use std::time::Duration;

use executor_core::{EventExecutor, Grace, State, Task, Unfinished, guard};
use scheduled::Time;

use crate::core::Queue;
use crate::lane::Lane;
use crate::tools::DRAIN_LIMIT;
use crate::{Driver, ShutdownPhase, Tools};

/// How long after the time-out accepted tasks are still run. The rest are cancelled.
const OVERTIME: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Countdown {
    /// Set by the first pass. `NEVER` if the shutdown is not graceful.
    timeout_at: Cell<Option<Time>>,
    next_pass: Cell<Option<Time>>,
    confirmed: Cell<bool>,
}

impl Countdown {
    /// When the loop must wake to look at the shutdown again.
    pub(crate) fn next_pass(&self) -> Option<Time> {
        self.next_pass.get()
    }

    pub(crate) fn is_confirmed(&self) -> bool {
        self.confirmed.get()
    }
}

impl Tools {
    /// Makes one pass of a shutdown, if one was asked for, and says whether `run` should return.
    ///
    /// A pass tells the [holds](crate::ShutdownHold). Once none is left, it cancels the timers and
    /// runs the tasks or, if there are none, the hooks.
    ///
    /// # Netty
    ///
    /// `SingleThreadEventExecutor#confirmShutdown`, which sleeps for 100 ms between passes. This
    /// sets a deadline for the loop's ordinary sleep instead, so tasks and I/O are not delayed.
    #[doc(alias = "closeAll")]
    #[doc(alias = "confirmShutdown")]
    #[inline]
    pub fn confirm_shutdown(&self) -> bool {
        self.is_shutting_down() && self.shutdown_pass()
    }

    fn shutdown_pass(&self) -> bool {
        let (core, timeout_at) = (self.local.core(), self.timeout_at());
        let quiet_period =
            core.lifecycle.grace().map_or(Duration::ZERO, |grace| grace.quiet_period());

        let is_out_of_time =
            || self.local.now() >= timeout_at || core.lifecycle.has_reached(State::Shutdown);
        let is_released = self.holds_are_released();
        if !is_released && !is_out_of_time() {
            self.countdown.next_pass.set(Some(timeout_at));
            return false;
        }
        self.drain(Queue::Control);
        // Holders that are out of time are told so before they lose their timers.
        if is_released {
            self.local.cancel_all();
        }
        let ran = self.run_queued_tasks(timeout_at) || self.run_hooks();

        let (quiet_at, now) = (self.last_execution() + quiet_period, self.local.now());
        let is_quiet = now >= quiet_at;
        let confirmed = (is_quiet && self.holds_are_released()) || is_out_of_time();
        // What ran may have set a timer or taken a hold, and the hooks are still to come.
        let next_pass = if ran {
            now
        } else if is_quiet {
            timeout_at
        } else {
            quiet_at.min(timeout_at)
        };
        self.countdown.next_pass.set(Some(next_pass));
        self.countdown.confirmed.set(confirmed);
        tracing::trace!(executor = self.name(), is_quiet, confirmed, "shutdown pass");
        confirmed
    }

    /// The first two stages. Tells the holders how far the shutdown has come.
    fn holds_are_released(&self) -> bool {
        let (core, holds) = (self.local.core(), self.local.holds());
        holds.announce(ShutdownPhase::Begun);
        if !core.drain.is_done(|| core.waker()) {
            return false;
        }
        holds.announce(ShutdownPhase::Drained);
        holds.is_empty()
    }

    /// What follows `run`. Netty: the `finally` block of `doStartThread`.
    pub(crate) fn finish(&self, driver: Option<Box<dyn Driver>>) -> Unfinished {
        let core = self.local.core();
        core.lifecycle.begin_shutdown(Grace::default());
        let timeout_at = self.timeout_at();
        self.run_hooks();
        core.hooks.close().for_each(Task::run);
        self.holds_are_released();
        core.drain.end();
        self.local.holds().announce(ShutdownPhase::Overdue);

        core.lifecycle.shut_out_submitters();
        self.drain(Queue::Control);
        self.local.cancel_all();
        self.run_queued_tasks(timeout_at);
        self.local.holds().announce(ShutdownPhase::Overdue);
        self.local.close();

        let _ = guard("a driver's destructor", || drop((driver, self.local.detach())));
        let cancelled: usize = self.local.lanes().iter().map(Lane::cancel_all).sum();
        if cancelled > 0 {
            let executor = core.name();
            tracing::warn!(
                executor,
                cancelled,
                "the shutdown timed out; cancelled the tasks that were left"
            );
        }
        core.lifecycle.advance(State::Terminated);
        iter::from_fn(|| self.local.pop_deferred()).for_each(drop);
        self.local.holds().cut.get() + Unfinished { channels: 0, tasks: cancelled }
    }

    fn timeout_at(&self) -> Time {
        self.countdown.timeout_at.get().unwrap_or_else(|| {
            let grace = self.local.core().lifecycle.grace();
            tracing::debug!(executor = self.name(), ?grace, "shutting down");
            let at = grace.map_or(Time::NEVER, |grace| self.local.now() + grace.timeout());
            self.countdown.timeout_at.set(Some(at));
            at
        })
    }

    fn run_queued_tasks(&self, timeout_at: Time) -> bool {
        let limit = self.local.lane(Queue::Tasks).inbox().len() + DRAIN_LIMIT;
        self.run_tasks_while(|ran| ran < limit && self.local.now() < timeout_at + OVERTIME)
    }

    fn run_hooks(&self) -> bool {
        let ran = self.local.core().hooks.run(DRAIN_LIMIT);
        if ran {
            self.note_execution();
        }
        ran
    }
}
