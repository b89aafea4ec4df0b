//! The timers of one executor, as its own thread sees them.

use std::any::type_name;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;
use std::{fmt, mem};

use executor_core::{LocalTask, guard};

use crate::wheel::{Due, Wheel};
use crate::{Clock, Time, TimerId};

const CANCELS_AT_ONCE: usize = 32;

/// The timer queue of one executor. Clones share it, and none can leave the executor's thread.
///
/// Setting, resetting and cancelling take constant time. A one-shot timer whose closure captures
/// up to three words allocates nothing; a periodic one allocates once.
///
/// # Netty
///
/// `AbstractScheduledEventExecutor#scheduledTaskQueue`, which is a binary heap.
#[derive(Clone)]
pub struct Timers(Rc<Inner>);

// No borrow of `wheel` is held while a closure runs or is dropped: either may set timers.
struct Inner {
    clock: Clock,
    wheel: RefCell<Wheel<Action>>,
    closed: Cell<bool>,
}

impl Timers {
    /// An empty queue. For those who implement an executor; others ask theirs for its queue.
    pub fn new(clock: Clock) -> Self {
        Self(Rc::new(Inner { clock, wheel: RefCell::new(Wheel::new()), closed: Cell::new(false) }))
    }

    /// The time on the executor's clock.
    #[inline]
    pub fn now(&self) -> Time {
        self.0.clock.now()
    }

    /// Runs `task` once, no sooner than `delay` from now.
    #[inline]
    pub fn schedule(&self, delay: Duration, task: impl FnOnce() + 'static) -> TimerId {
        self.schedule_at(self.now() + delay, task)
    }

    /// Runs `task` once, no sooner than `deadline`.
    #[inline]
    pub fn schedule_at(&self, deadline: Time, task: impl FnOnce() + 'static) -> TimerId {
        self.insert(deadline, || Action::Once(LocalTask::new(task)))
    }

    /// The loop-local form of
    /// [`Schedule::schedule_at_fixed_rate`](crate::Schedule::schedule_at_fixed_rate).
    ///
    /// # Errors
    ///
    /// If `period` is zero.
    pub fn schedule_at_fixed_rate(
        &self,
        initial_delay: Duration,
        period: Duration,
        task: impl FnMut() + 'static,
    ) -> Result<TimerId, ZeroPeriod> {
        Ok(self.schedule_periodic(self.now() + initial_delay, Repeat::at_fixed_rate(period)?, task))
    }

    /// The loop-local form of
    /// [`Schedule::schedule_with_fixed_delay`](crate::Schedule::schedule_with_fixed_delay).
    ///
    /// # Errors
    ///
    /// If `delay` is zero.
    pub fn schedule_with_fixed_delay(
        &self,
        initial_delay: Duration,
        delay: Duration,
        task: impl FnMut() + 'static,
    ) -> Result<TimerId, ZeroPeriod> {
        let repeat = Repeat::with_fixed_delay(delay)?;
        Ok(self.schedule_periodic(self.now() + initial_delay, repeat, task))
    }

    /// Drops a timer and its closure. Returns false if it has started or was cancelled already. A
    /// periodic timer may cancel itself.
    #[doc(alias = "removeScheduled")]
    pub fn cancel(&self, timer: TimerId) -> bool {
        let mut wheel = self.0.wheel.borrow_mut();
        let Some(action) = wheel.remove(timer).map(mem::take) else { return false };
        drop(wheel);
        drop(action);
        true
    }

    /// Moves a timer's next run to `delay` from now. Returns false if it is no longer pending.
    pub fn reset(&self, timer: TimerId, delay: Duration) -> bool {
        self.0.wheel.borrow_mut().reschedule(timer, self.now() + delay)
    }

    /// How long until a timer is due, or `None` if it is no longer pending.
    #[doc(alias = "getDelay")]
    pub fn remaining(&self, timer: TimerId) -> Option<Duration> {
        Some(self.0.wheel.borrow().deadline(timer)? - self.now())
    }

    /// How many timers are pending.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.wheel.borrow().len()
    }

    /// Whether no timer is pending.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What the next timer to be set will be called.
    pub(crate) fn next_id(&self) -> TimerId {
        self.0.wheel.borrow().next_id()
    }

    pub(crate) fn schedule_periodic<F: FnMut() + 'static>(
        &self,
        first: Time,
        repeat: Repeat,
        task: F,
    ) -> TimerId {
        let series = Series { repeat, name: type_name::<F>(), task: Some(Box::new(task)) };
        self.insert(first, || Action::Periodic(Some(Box::new(series))))
    }

    #[inline(always)]
    fn insert(&self, deadline: Time, action: impl FnOnce() -> Action) -> TimerId {
        let mut wheel = self.0.wheel.borrow_mut();
        let (timer, vacant) = wheel.insert(deadline);
        // What was there is empty, and need not be looked at.
        mem::forget(mem::replace(vacant, action()));
        drop(wheel);
        if self.0.closed.get() {
            self.cancel(timer);
        }
        timer
    }
}

/// The executor's side.
impl Timers {
    /// A time that no timer is due before. It is exact unless the earliest timer was cancelled.
    #[doc(alias = "nextScheduledTaskDeadlineNanos")]
    pub fn next_deadline(&self) -> Option<Time> {
        self.0.wheel.borrow_mut().next_deadline()
    }

    /// The task that fires the first timer due at `now`. The timer can be cancelled or reset until
    /// the task runs, which then does nothing.
    #[doc(alias = "pollScheduledTask")]
    pub fn poll_due(&self, now: Time) -> Option<LocalTask> {
        let due = self.0.wheel.borrow_mut().pop_due(now)?;
        let timers = self.clone();
        Some(LocalTask::new(move || timers.fire(due)))
    }

    /// Cancels those of `timers` that are pending, and drops their closures in that order. It is
    /// faster than a call for each, since their cache misses overlap.
    pub fn cancel_each(&self, timers: &[TimerId]) {
        for timers in timers.chunks(CANCELS_AT_ONCE) {
            let mut actions: [Action; CANCELS_AT_ONCE] = Default::default();
            let mut wheel = self.0.wheel.borrow_mut();
            for (&timer, action) in timers.iter().zip(&mut actions) {
                *action = wheel.remove(timer).map(mem::take).unwrap_or_default();
            }
            drop(wheel);
            drop(actions);
        }
    }

    /// Cancels every timer that is not yet due, in the order they would have fired.
    #[doc(alias = "cancelScheduledTasks")]
    pub fn cancel_all(&self) {
        let doomed = self.0.wheel.borrow().ids(false);
        doomed.into_iter().for_each(|timer| _ = self.cancel(timer));
    }

    /// Cancels every timer, and from now on each new one at once.
    pub fn close(&self) {
        self.0.closed.set(true);
        let doomed = self.0.wheel.borrow().ids(true);
        doomed.into_iter().for_each(|timer| _ = self.cancel(timer));
    }

    fn fire(&self, due: Due) {
        let mut wheel = self.0.wheel.borrow_mut();
        let Some((timer, action)) = wheel.claim(due) else { return };
        if let Action::Periodic(Some(series)) = action {
            let (repeat, name, task) = (series.repeat, series.name, series.task.take());
            drop(wheel);
            if let Some(task) = task {
                self.fire_periodic(due, timer, repeat, name, task);
            }
        } else if let Some(Action::Once(task)) = wheel.remove(timer).map(mem::take) {
            drop(wheel);
            task.run();
        }
    }

    fn fire_periodic(
        &self,
        due: Due,
        timer: TimerId,
        repeat: Repeat,
        name: &'static str,
        mut task: Box<dyn FnMut()>,
    ) {
        if guard(name, &mut task).is_err() {
            self.cancel(timer);
            return;
        }
        let mut wheel = self.0.wheel.borrow_mut();
        let Some(Action::Periodic(Some(series))) = wheel.get_mut(timer) else { return };
        series.task = Some(task);
        // A run that reset its own timer has chosen the next deadline.
        if wheel.claim(due).is_some()
            && let Some(last) = wheel.deadline(timer)
        {
            let next = match repeat {
                Repeat::Rate(period) => last + period,
                Repeat::Delay(delay) => self.now() + delay,
            };
            wheel.reschedule(timer, next);
        }
    }
}

impl fmt::Debug for Timers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timers").field("len", &self.len()).finish_non_exhaustive()
    }
}

/// A periodic timer was given no time between its runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the period of a repeating timer must be longer than zero")]
pub struct ZeroPeriod;

enum Action {
    Once(LocalTask),
    /// `None` in a vacant entry, since a third variant would make every entry a word longer.
    Periodic(Option<Box<Series>>),
}

impl Default for Action {
    #[inline]
    fn default() -> Self {
        Self::Periodic(None)
    }
}

struct Series {
    repeat: Repeat,
    name: &'static str,
    /// Away while it runs.
    task: Option<Box<dyn FnMut()>>,
}

impl Drop for Series {
    fn drop(&mut self) {
        let _ = guard(self.name, || drop(self.task.take()));
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Repeat {
    Rate(Duration),
    Delay(Duration),
}

impl Repeat {
    pub(crate) fn at_fixed_rate(period: Duration) -> Result<Self, ZeroPeriod> {
        (!period.is_zero()).then_some(Self::Rate(period)).ok_or(ZeroPeriod)
    }

    pub(crate) fn with_fixed_delay(delay: Duration) -> Result<Self, ZeroPeriod> {
        (!delay.is_zero()).then_some(Self::Delay(delay)).ok_or(ZeroPeriod)
    }
}
