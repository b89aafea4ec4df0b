//! The half of an executor that every thread shares: how tasks get in.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::task::{Wake, Waker};
use std::thread::{self, ThreadId};
use std::{fmt, io};

use crossbeam_utils::CachePadded;
use executor_core::{
    EventExecutor, EventExecutorGroup, Executor, Failure, Grace, Promise, RejectReason, Rejected,
    State, Task,
};
use scheduled::{Clock, ScheduledEventExecutor, Time, TimerId, Timers};

use crate::cancellations::Cancellations;
use crate::drain::Drain;
use crate::hooks::Hooks;
use crate::inbox::Inbox;
use crate::lifecycle::Lifecycle;
use crate::meters::Meters;
use crate::overflow::WithOverflow;
use crate::runner::BuildDriver;
use crate::termination::Termination;
use crate::wakeup::Wakeup;
use crate::watchdog::Watchdog;
use crate::{
    AlreadyStarted, Driver, ExecutorSnapshot, FullQueue, HookId, Local, RejectedExecutionHandler,
    Runner, Settings, SingleThreadEventExecutor,
};

/// How many new timers, and how many cancellations, may wait for a sleeping loop.
const MAX_UNSEEN_CHANGES: usize = 256;

/// Everything about a single-thread executor except its `run` method, which a [`Driver`] supplies.
///
/// Users meet it only when they write an executor of their own: see
/// [`forward_executor!`](crate::forward_executor).
///
/// # Netty
///
/// The fields of `SingleThreadEventExecutor`.
pub struct ExecutorCore {
    this: Weak<Self>,
    name: String,
    parent: OnceLock<Weak<dyn EventExecutorGroup>>,
    clock: Clock,
    threads: Arc<dyn Executor>,
    rejection: Arc<dyn RejectedExecutionHandler>,
    add_task_wakes_up: bool,
    build_driver: Mutex<Option<BuildDriver>>,
    thread: OnceLock<ThreadId>,
    cancellations: CachePadded<Cancellations>,
    pub(crate) inboxes: [Arc<Inbox>; 3],
    pub(crate) lifecycle: Lifecycle,
    pub(crate) wakeup: Wakeup,
    pub(crate) drain: Drain,
    pub(crate) hooks: Hooks,
    pub(crate) termination: Termination,
    pub(crate) meters: CachePadded<Meters>,
    pub(crate) watchdog: Option<Arc<Watchdog>>,
}

impl ExecutorCore {
    /// An executor that will run the driver which `build` makes on its thread. `waker` must end
    /// the driver's current sleep, or else its next one.
    pub fn new<D: Driver>(
        settings: &Settings,
        waker: Waker,
        build: impl FnOnce(&Local) -> D + Send + 'static,
    ) -> Arc<Self> {
        let inbox = |factory: &Option<Arc<dyn crate::TaskQueueFactory>>| {
            let queue =
                factory.as_ref().map(|it| Box::new(WithOverflow::new(it.new_task_queue())) as _);
            Inbox::new(queue, settings.max_pending_tasks)
        };
        let core = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            name: settings.name.clone(),
            parent: OnceLock::new(),
            clock: settings.clock.clone(),
            threads: settings.threads(),
            rejection: settings.rejection.clone(),
            add_task_wakes_up: D::add_task_wakes_up(),
            build_driver: Mutex::new(Some(Box::new(|local| Box::new(build(local))))),
            thread: OnceLock::new(),
            cancellations: CachePadded::default(),
            inboxes: [inbox(&settings.task_queue), inbox(&settings.after_queue), inbox(&None)],
            lifecycle: Lifecycle::new(),
            wakeup: Wakeup::new(waker),
            drain: Drain::new(settings.group_drain.clone()),
            hooks: Hooks::default(),
            termination: Termination::default(),
            meters: CachePadded::default(),
            watchdog: settings.watchdog.clone(),
        });
        core.clock.wake_on_advance(core.waker());
        core
    }

    /// Records the group that [`parent`](EventExecutor::parent) returns. The first call counts.
    pub fn set_parent(&self, group: Weak<dyn EventExecutorGroup>) {
        let _ = self.parent.set(group);
    }

    /// Queues a task for [`Tools::after_running_all_tasks`](crate::Tools::after_running_all_tasks).
    ///
    /// # Errors
    ///
    /// Hands the task back if the executor has shut down, or that queue is full.
    #[inline]
    pub fn execute_after_tasks(&self, task: Task, urgency: Urgency) -> Result<(), Rejected> {
        self.submit(Queue::AfterTasks, task, urgency)
    }

    /// Makes the loop go round once more, from any thread.
    #[doc(alias = "wakeup")]
    #[doc(alias = "nextWakeupNanos")]
    pub fn wake_up(&self) {
        self.inbox(Queue::Control).knock();
        self.wake_if(|_| true);
    }

    /// Calls [`wake_up`](Self::wake_up), and does not keep the executor alive.
    pub(crate) fn waker(&self) -> Waker {
        Arc::new(WakeUp(self.this.clone())).into()
    }

    #[inline]
    fn wake_if(&self, needed: impl FnOnce(u64) -> bool) {
        self.wakeup.wake_if(needed, || tracing::trace!(executor = self.name, "wake-up"));
    }

    /// Where the queue has a limit, even one waiting change takes room that a new timer may need.
    fn are_piling_up(&self, unseen_changes: usize) -> bool {
        unseen_changes >= MAX_UNSEEN_CHANGES || self.inbox(Queue::Control).has_limit()
    }

    /// Netty: `SingleThreadEventExecutor#addTask`.
    #[inline(always)]
    fn submit(&self, queue: Queue, task: Task, urgency: Urgency) -> Result<(), Rejected> {
        self.offer(queue, task, urgency).or_else(|refused| self.reject(refused, queue, urgency))
    }

    /// Always inlined, so that a task goes from the caller's registers straight to the deque.
    #[inline(always)]
    pub(crate) fn offer(&self, queue: Queue, task: Task, urgency: Urgency) -> Result<(), Rejected> {
        let refusal = match self.local() {
            None => None,
            Some(local) => match local.reserve(queue, urgency == Urgency::Forced) {
                Ok(lane) => {
                    lane.push(task.into());
                    return Ok(());
                }
                Err(reason) => Some(reason),
            },
        };
        match refusal {
            None => self.post(queue, task.spill(), urgency),
            Some(reason) => Err(Rejected::new(task.spill(), reason)),
        }
    }

    /// A submission from another thread.
    fn post(&self, queue: Queue, task: Task, urgency: Urgency) -> Result<(), Rejected> {
        let is_first = match self.ensure_started(State::NotStarted) {
            Ok(is_first) => is_first,
            Err(error) => return Err(Rejected::new(task, RejectReason::ThreadStart(error.into()))),
        };
        let Some(_pass) = self.lifecycle.enter() else {
            return Err(Rejected::new(task, RejectReason::Shutdown));
        };
        if let Err(task) = self.inbox(queue).post(task, urgency == Urgency::Forced) {
            return Err(Rejected::new(task, RejectReason::QueueFull));
        }
        // W1: enqueue before waking, or the loop may look, find nothing and sleep.
        if queue != Queue::Control && (urgency != Urgency::Lazy || self.add_task_wakes_up)
            || is_first
        {
            self.wake_if(|_| true);
        }
        Ok(())
    }

    #[cold]
    fn reject(&self, refused: Rejected, queue: Queue, urgency: Urgency) -> Result<(), Rejected> {
        let outcome = if matches!(refused.reason(), RejectReason::QueueFull) {
            tracing::debug!(executor = self.name, "the task queue is full");
            self.rejection.rejected(refused.into_task(), &FullQueue { core: self, queue, urgency })
        } else {
            Err(refused)
        };
        outcome.inspect_err(|_| self.count_rejection())
    }

    #[cold]
    pub(crate) fn count_rejection(&self) {
        self.meters.rejections.fetch_add(1, Relaxed);
    }

    /// Netty: `SingleThreadEventExecutor#startThread`.
    #[inline]
    fn ensure_started(&self, on_failure: State) -> io::Result<bool> {
        if self.lifecycle.has_reached(State::Started) {
            return Ok(false);
        }
        self.lifecycle.start(on_failure, || {
            let core = self.to_arc();
            self.threads.spawn(Task::new(|| Runner::new(core).run()))
        })
    }

    fn request_shutdown(&self, request: impl FnOnce(&Lifecycle)) {
        match self.ensure_started(State::Terminated) {
            Ok(_) => {
                request(&self.lifecycle);
                self.wake_up();
            }
            Err(error) => {
                drop((self.take_build_driver(), self.hooks.close()));
                let reason = RejectReason::ThreadStart(error.into());
                self.termination.complete(Err(Failure::Rejected(reason)));
            }
        }
    }

    /// Binds the executor to the calling thread.
    pub(crate) fn claim_thread(&self) -> BuildDriver {
        self.thread.set(thread::current().id()).expect("an executor is started once");
        self.take_build_driver().expect("an executor is started once")
    }

    fn take_build_driver(&self) -> Option<BuildDriver> {
        self.build_driver.lock().expect("nothing panics under this lock").take()
    }

    #[inline]
    fn inbox(&self, queue: Queue) -> &Inbox {
        &self.inboxes[queue as usize]
    }

    fn to_arc(&self) -> Arc<Self> {
        self.this.upgrade().expect("a core is only reached through its `Arc`")
    }
}

impl EventExecutorGroup for ExecutorCore {
    fn next_executor(&self) -> Result<&dyn EventExecutor, RejectReason> {
        Ok(self)
    }

    fn executors(&self) -> Vec<Arc<dyn EventExecutor>> {
        vec![self.to_arc()]
    }

    #[inline]
    fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        self.submit(Queue::Tasks, task, Urgency::Normal)
    }

    #[inline]
    fn lazy_execute_task(&self, task: Task) -> Result<(), Rejected> {
        self.submit(Queue::Tasks, task, Urgency::Lazy)
    }

    fn state(&self) -> State {
        self.lifecycle.state()
    }

    fn shutdown_with(&self, grace: Grace) -> Promise<()> {
        self.request_shutdown(|lifecycle| lifecycle.begin_shutdown(grace));
        self.termination()
    }

    fn shutdown(&self) {
        self.request_shutdown(|lifecycle| lifecycle.advance(State::Shutdown));
    }

    fn termination(&self) -> Promise<()> {
        self.termination.promise(self)
    }
}

impl EventExecutor for ExecutorCore {
    fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    fn in_event_loop(&self) -> bool {
        self.local().is_some()
    }

    fn to_executor(&self) -> Arc<dyn EventExecutor> {
        self.to_arc()
    }

    fn parent(&self) -> Option<Arc<dyn EventExecutorGroup>> {
        self.parent.get()?.upgrade()
    }

    fn force_task(&self, task: Task) -> Result<(), Rejected> {
        self.offer(Queue::Tasks, task, Urgency::Forced)
    }

    /// True between a [`Runner`]'s steps too.
    fn needs_current_thread(&self) -> bool {
        thread_local!(static ID: ThreadId = thread::current().id());
        self.thread.get() == Some(&ID.with(|id| *id)) && !self.is_terminated()
    }

    fn note_panic(&self) {
        self.meters.panics.fetch_add(1, Relaxed);
    }
}

impl ScheduledEventExecutor for ExecutorCore {
    fn clock(&self) -> &Clock {
        &self.clock
    }

    fn timers(&self) -> Option<Timers> {
        Some(Timers::clone(&*self.local()?))
    }

    fn post_timer(&self, deadline: Time, arm: Task) -> Result<(), Rejected> {
        self.submit(Queue::Control, arm, Urgency::Normal)?;
        let unseen = || self.inbox(Queue::Control).len();
        self.wake_if(|wake_at| deadline.as_nanos() < wake_at || self.are_piling_up(unseen()));
        Ok(())
    }

    fn post_cancellation(&self, timer: TimerId) {
        let remove = || {
            if let Some(local) = Local::current() {
                local.core().cancellations.apply(&local);
            }
        };
        // An executor that refuses this is about to drop all its timers.
        let post = || self.offer(Queue::Control, Task::new(remove), Urgency::Forced).is_ok();
        if self.are_piling_up(self.cancellations.add(timer, post)) {
            self.wake_if(|_| true);
        }
    }

    fn to_scheduler(&self) -> Arc<dyn ScheduledEventExecutor> {
        self.to_arc()
    }
}

impl SingleThreadEventExecutor for ExecutorCore {
    #[inline]
    fn local(&self) -> Option<Local> {
        Local::current().filter(|local| local.belongs_to(self))
    }

    fn pending_tasks(&self) -> usize {
        self.inbox(Queue::Tasks).len() + self.inbox(Queue::AfterTasks).len()
    }

    fn executor_snapshot(&self) -> ExecutorSnapshot {
        ExecutorSnapshot {
            tasks_run: self.inbox(Queue::Tasks).taken() + self.inbox(Queue::AfterTasks).taken(),
            tasks_pending: self.pending_tasks(),
            ..self.meters.read(&self.clock)
        }
    }

    fn add_shutdown_task(&self, hook: Task) -> Result<HookId, Rejected> {
        let id = self.hooks.add(hook)?;
        if self.is_shutting_down() {
            self.wake_up();
        }
        Ok(id)
    }

    fn remove_shutdown_hook(&self, hook: HookId) -> bool {
        self.hooks.remove(hook).is_some()
    }

    fn runner(&self) -> Result<Runner, AlreadyStarted> {
        match self.lifecycle.start(State::NotStarted, || Ok(()))? {
            true => Ok(Runner::new(self.to_arc())),
            false => Err(AlreadyStarted),
        }
    }
}

impl fmt::Debug for ExecutorCore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self as &dyn EventExecutor).fmt(f)
    }
}

/// How much a submission insists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Leaves a sleeping loop asleep.
    Lazy,
    /// Wakes the loop.
    Normal,
    /// Wakes the loop, and ignores the limit on pending tasks.
    Forced,
}

/// An executor's three queues.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queue {
    Tasks,
    AfterTasks,
    /// Changes to the timers, which are applied before any timer fires.
    Control,
}

struct WakeUp(Weak<ExecutorCore>);

impl Wake for WakeUp {
    fn wake(self: Arc<Self>) {
        if let Some(core) = self.0.upgrade() {
            core.wake_up();
        }
    }
}
