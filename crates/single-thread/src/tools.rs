//! What a `run` method is written with.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fmt, iter};

use executor_core::{EventExecutor, LocalTask, State};
use scheduled::{ScheduledEventExecutor, Time};

use crate::Local;
use crate::core::Queue;
use crate::meters::Stopwatch;
use crate::shutdown::Countdown;

/// A budgeted drain reads the clock after this many tasks, as Netty does.
const TASKS_PER_CLOCK_READ: usize = 64;
/// Where Netty drains until a queue is empty, a drain here stops after this many more.
pub(crate) const DRAIN_LIMIT: usize = 4096;
const TIMERS_PER_FETCH: u32 = 1024;
/// When timers come thick and fast, a wake-up for each would cost more than they do. So after
/// firing several together the loop sleeps for at least this long for each, up to a limit.
const SLACK_PER_TIMER: Duration = Duration::from_micros(5);
const MOST_SLACK: Duration = Duration::from_micros(100);
/// Some systems refuse, or wrap, a longer time-out.
const LONGEST_SLEEP: Duration = Duration::from_secs(24 * 60 * 60);

/// The protected methods of Netty's `SingleThreadEventExecutor`, lent to
/// [`Driver::run`](crate::Driver::run).
pub struct Tools {
    pub(crate) local: Local,
    pub(crate) countdown: Countdown,
    pub(crate) pace: Cell<Pace>,
    /// Whether a task has run since `last_execution` was set. Saves a clock read for each task.
    ran_task: Cell<bool>,
    last_execution: Cell<Time>,
    /// A wake-up has been taken from the control queue, and `run` may not have looked around since.
    was_woken: Cell<bool>,
    timers_rest_until: Cell<Time>,
    stopwatch: Stopwatch,
}

/// How far the caller wants `run` to go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    UntilShutdown,
    OneIteration { max_wait: Option<Duration>, begun: bool },
    Paused,
}

impl Tools {
    pub(crate) fn new(local: Local) -> Self {
        Self {
            countdown: Countdown::default(),
            pace: Cell::new(Pace::UntilShutdown),
            ran_task: Cell::new(false),
            was_woken: Cell::new(false),
            timers_rest_until: Cell::new(Time::ZERO),
            last_execution: Cell::new(local.now()),
            stopwatch: Stopwatch::default(),
            local,
        }
    }

    /// The condition of the main loop. False only when a [`Runner`](crate::Runner) asked for one
    /// iteration and has had it; `run` must then return, and will be called again.
    #[inline]
    pub fn next_iteration(&self) -> bool {
        match self.pace.get() {
            Pace::UntilShutdown => {}
            Pace::OneIteration { max_wait, begun: false } => {
                self.pace.set(Pace::OneIteration { max_wait, begun: true });
            }
            Pace::OneIteration { .. } | Pace::Paused => {
                self.pace.set(Pace::Paused);
                return false;
            }
        }
        if self.stopwatch.count_iteration(&self.local.core().meters) {
            self.lap();
        }
        true
    }

    /// The executor's loop-local side.
    pub fn local(&self) -> &Local {
        &self.local
    }

    /// Whether a shutdown has been asked for.
    #[inline]
    pub fn is_shutting_down(&self) -> bool {
        self.local.core().lifecycle.has_reached(State::ShuttingDown)
    }

    /// Whether a task of any kind waits, so that the loop must not block.
    #[doc(alias = "hasTasks")]
    #[inline]
    pub fn has_tasks(&self) -> bool {
        self.local.lanes().iter().any(|lane| lane.has_tasks()) || self.local.deferred_len() > 0
    }

    /// The next task. If there is none, [sleeps](Self::sleep) in `park` until there may be; a
    /// wake-up can still bring none. Due timers join the queue first, so tasks cannot starve them.
    #[doc(alias = "takeTask", alias = "updateLastExecutionTime")]
    #[inline]
    pub fn take_task(&self, park: impl FnOnce(Option<Duration>)) -> Option<LocalTask> {
        let poll = || {
            self.fetch_due_timers();
            self.poll_task()
        };
        poll().or_else(|| {
            self.sleep(park);
            poll()
        })
    }

    /// Calls `block` with how long it may block for: zero if there is work, else until the next
    /// deadline, else `None` for as long as it likes. A task from another thread calls the waker.
    pub fn sleep<R>(&self, block: impl FnOnce(Option<Duration>) -> R) -> R {
        if self.was_woken.take() || self.has_tasks() {
            return block(Some(Duration::ZERO));
        }
        for lane in self.local.lanes() {
            lane.stop_following();
            lane.trim();
        }
        self.stop_stopwatch(true);

        let core = self.local.core();
        let deadline = self.next_deadline();
        core.wakeup.announce_sleep(deadline.unwrap_or(Time::NEVER));
        // W2: a task that came before the announcement has woken nobody.
        let timeout = if self.has_tasks() { Some(Duration::ZERO) } else { self.timeout(deadline) };
        tracing::trace!(executor = self.name(), ?timeout, "sleeping");
        let blocked = block(timeout);
        core.wakeup.announce_awake();
        self.start_stopwatch();
        blocked
    }

    /// Runs due timers and tasks until the queue is empty or 4,096 have run, then
    /// [`after_running_all_tasks`](Self::after_running_all_tasks). Says whether a task ran.
    #[doc(alias = "runAllTasks")]
    #[doc(alias = "fetchFromScheduledTaskQueue")]
    pub fn run_all_tasks(&self) -> bool {
        self.run_tasks_while(|ran| ran < DRAIN_LIMIT)
    }

    /// Like [`run_all_tasks`](Self::run_all_tasks), but stops once `budget` is spent. It looks at
    /// the time after every 64th task, so a budget of zero means up to 64.
    #[doc(alias = "runAllTasks")]
    pub fn run_all_tasks_for(&self, budget: Duration) -> bool {
        // Real time, since a budget on a manual clock would never run out.
        let mut started = None;
        self.run_tasks_while(|ran| {
            // Not before the first task, which may be the only one, and waited for.
            if ran == 1 && !budget.is_zero() && self.has_tasks() {
                started = Some(Instant::now());
            }
            ran % TASKS_PER_CLOCK_READ != 0 || started.is_some_and(|at| at.elapsed() < budget)
        })
    }

    /// Ends an iteration: runs an event loop's tail tasks, and then what was
    /// [deferred](Local::defer).
    #[doc(alias = "afterRunningAllTasks", alias = "runAllTasksFrom")]
    #[inline]
    pub fn after_running_all_tasks(&self) {
        if self.local.lane(Queue::AfterTasks).has_tasks() {
            self.run_tail_tasks();
        }
        let deferred = iter::from_fn(|| self.local.pop_deferred());
        deferred.take(self.local.deferred_len()).for_each(LocalTask::run);
    }

    #[inline]
    pub(crate) fn run_tasks_while(&self, mut go_on: impl FnMut(usize) -> bool) -> bool {
        self.fetch_due_timers();
        let mut ran = 0;
        while let Some(task) = self.poll_task() {
            task.run();
            ran += 1;
            if !go_on(ran) {
                break;
            }
        }
        if ran > 0 {
            tracing::trace!(executor = self.name(), count = ran, "ran tasks");
        }
        self.after_running_all_tasks();
        ran > 0
    }

    /// Runs what a queue holds, and a bounded number of tasks that are added meanwhile.
    pub(crate) fn drain(&self, queue: Queue) -> usize {
        let lane = self.local.lane(queue);
        let tasks = iter::from_fn(|| lane.pop()).take(lane.inbox().len() + DRAIN_LIMIT);
        let count = tasks.map(LocalTask::run).count();
        // Only the flag shows a wake-up that brings no task.
        lane.stop_following();
        count
    }

    fn run_tail_tasks(&self) {
        let count = self.drain(Queue::AfterTasks);
        tracing::trace!(executor = self.name(), count, "ran tail tasks");
    }

    pub(crate) fn name(&self) -> &str {
        self.local.core().name()
    }

    pub(crate) fn start_stopwatch(&self) {
        self.stopwatch.start(&self.local.core().meters, self.local.now());
    }

    pub(crate) fn stop_stopwatch(&self, sleeps: bool) {
        let now = self.local.now();
        if self.ran_task.take() {
            self.last_execution.set(now);
        }
        self.stopwatch.stop(&self.local.core().meters, now, sleeps);
        self.publish_timers();
    }

    fn lap(&self) {
        self.stopwatch.lap(&self.local.core().meters, self.local.now());
        self.publish_timers();
    }

    fn publish_timers(&self) {
        self.local.core().meters.timers.store(self.local.len(), Relaxed);
    }

    /// Netty: `lastExecutionTime`. It may be later than the truth, but never earlier.
    pub(crate) fn last_execution(&self) -> Time {
        if self.ran_task.take() {
            self.last_execution.set(self.local.now());
        }
        self.last_execution.get()
    }

    pub(crate) fn note_execution(&self) {
        self.ran_task.set(true);
    }

    #[inline(always)]
    fn poll_task(&self) -> Option<LocalTask> {
        let task = self.local.lane(Queue::Tasks).pop()?;
        self.note_execution();
        Some(task)
    }

    /// Netty: `fetchFromScheduledTaskQueue`.
    #[inline]
    fn fetch_due_timers(&self) {
        if self.local.lane(Queue::Control).has_tasks() {
            self.was_woken.set(true);
            self.drain(Queue::Control);
            self.publish_timers();
        }
        if !self.local.is_empty() {
            self.queue_due_timers();
        }
    }

    fn queue_due_timers(&self) {
        let (lane, now) = (self.local.lane(Queue::Tasks), self.local.now());
        let mut queued = 0;
        // Timers that find no room stay where they are.
        while queued < TIMERS_PER_FETCH && lane.inbox().reserve(false) {
            let Some(timer) = self.local.poll_due(now) else {
                lane.inbox().release();
                break;
            };
            lane.push(timer);
            queued += 1;
        }
        if queued > 0 {
            tracing::trace!(executor = self.name(), count = queued, "timers came due");
        }
        if queued > 1 {
            self.timers_rest_until.set(now + (SLACK_PER_TIMER * queued).min(MOST_SLACK));
        }
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.local.next_deadline().into_iter().chain(self.countdown.next_pass()).min()
    }

    fn timeout(&self, deadline: Option<Time>) -> Option<Duration> {
        let clock = self.local.core().clock();
        let until_deadline =
            deadline.and_then(|at| clock.sleep_until(at, self.timers_rest_until.get()));
        let max_wait = match self.pace.get() {
            Pace::OneIteration { max_wait, .. } => max_wait,
            _ => None,
        };
        Some(until_deadline.into_iter().chain(max_wait).min()?.min(LONGEST_SLEEP))
    }
}

impl fmt::Debug for Tools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tools").field(self.local.core()).finish()
    }
}
