//! The settings of an executor or group.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fmt, io, thread};

use executor_core::{Chooser, Executor, ThreadFactory, ThreadPerTaskExecutor};
use scheduled::Clock;

use crate::drain::HoldCount;
use crate::watchdog::Watchdog;
use crate::{FixedGroup, Member, Reject, RejectedExecutionHandler, TaskQueueFactory};

/// Netty's smallest `maxPendingTasks`.
const MIN_PENDING_TASKS: usize = 16;

/// Builds an executor, an event loop or a group of either. It stands for Netty's constructors.
///
/// The layers above add their own settings, through traits in their preludes.
#[must_use]
pub struct Builder<T: Build> {
    settings: Settings,
    extra: T::Extra,
    target: PhantomData<fn() -> T>,
}

impl<T: Build> Builder<T> {
    /// The default settings.
    pub fn new() -> Self {
        static BUILT: AtomicUsize = AtomicUsize::new(0);
        let settings = Settings {
            name: format!("{}-{}", T::KIND, BUILT.fetch_add(1, Ordering::Relaxed)),
            is_member: false,
            executor: None,
            max_pending_tasks: None,
            rejection: Arc::new(Reject),
            task_queue: None,
            after_queue: None,
            clock: Clock::system(),
            members: None,
            chooser: None,
            watchdog: None,
            group_drain: None,
            others: Vec::new(),
        };
        Self { settings, extra: T::Extra::default(), target: PhantomData }
    }

    /// The name of the executor and its thread. A group's members are `name-0`, `name-1` and so
    /// on. By default, the kind of executor and a number.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.settings.name = name.into();
        self
    }

    /// Chooses the threads' names and stack size.
    pub fn thread_factory(self, factory: impl ThreadFactory) -> Self {
        self.executor(ThreadPerTaskExecutor::new(factory))
    }

    /// Supplies the threads. By default a [`ThreadPerTaskExecutor`], as in Netty.
    pub fn executor(mut self, executor: impl Executor) -> Self {
        self.settings.executor = Some(Arc::new(executor));
        self
    }

    /// How many tasks may wait, on each executor, before the rejection handler is called. Fewer
    /// than 16 means 16. By default there is no limit, as in Netty.
    #[doc(alias = "maxPendingTasks")]
    #[doc(alias = "DEFAULT_MAX_PENDING_EXECUTOR_TASKS")]
    pub fn max_pending_tasks(mut self, limit: usize) -> Self {
        self.settings.max_pending_tasks = Some(limit.max(MIN_PENDING_TASKS));
        self
    }

    /// What to do with a task that finds the queue full. By default [`Reject`], as in Netty.
    #[doc(alias = "rejectedExecutionHandler")]
    #[doc(alias = "rejectedHandler")]
    pub fn rejection_handler(mut self, handler: impl RejectedExecutionHandler) -> Self {
        self.settings.rejection = Arc::new(handler);
        self
    }

    /// Replaces the queue for tasks from other threads. By default an unbounded crossbeam channel.
    #[doc(alias = "taskQueueFactory")]
    #[doc(alias = "taskQueue")]
    pub fn task_queue(mut self, factory: impl TaskQueueFactory) -> Self {
        self.settings.task_queue = Some(Arc::new(factory));
        self
    }

    /// The clock for timers and time-outs. By default the system's.
    pub fn clock(mut self, clock: impl Into<Clock>) -> Self {
        self.settings.clock = clock.into();
        self
    }

    /// Logs a warning, while it is still going on, when a task or handler holds the thread for
    /// `threshold`. The warning names the executor, the closure's or handler's type, and the
    /// channel. Off by default, since it adds a thread, and a clock read and a lock to each call.
    ///
    /// # Netty
    ///
    /// Netty has none. Vert.x has its `BlockedThreadChecker`.
    #[doc(alias = "BlockedThreadChecker")]
    pub fn stall_watchdog(mut self, threshold: Duration) -> Self {
        self.settings.watchdog = Some(Arc::new(Watchdog::new(threshold)));
        self
    }

    /// Builds it. No thread starts yet.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or the system refuses a resource such as a selector.
    pub fn build(self) -> Result<T, BuildError> {
        if self.settings.name.contains('\0') {
            return Err(BuildError::invalid(
                "name",
                format!("{:?}", self.settings.name),
                "free of NUL bytes",
            ));
        }
        T::build(&self.settings, &self.extra)
    }

    /// Changes settings directly. For the layers above, to write their own setters with.
    pub fn configure(mut self, change: impl FnOnce(&mut Settings, &mut T::Extra)) -> Self {
        change(&mut self.settings, &mut self.extra);
        self
    }
}

impl<X: Member> Builder<FixedGroup<X>> {
    /// How many executors the group has. By default one for each CPU; Netty has two.
    #[doc(alias = "nThreads")]
    pub fn threads(mut self, count: usize) -> Self {
        self.settings.members = Some(count);
        self
    }

    /// Picks the member for each task or channel. By default round robin, as in Netty.
    #[doc(alias = "chooserFactory")]
    pub fn chooser(mut self, chooser: impl Chooser) -> Self {
        self.settings.chooser = Some(Arc::new(chooser));
        self
    }
}

impl<T: Build> Default for Builder<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Build> fmt::Debug for Builder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Builder").field(&self.settings).finish()
    }
}

/// Something that a [`Builder`] can build.
pub trait Build: Sized {
    /// The stem of default names.
    const KIND: &str;
    /// The settings that only this kind has.
    type Extra: Default;

    /// Builds one.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build`].
    #[doc(alias = "newChild")]
    fn build(settings: &Settings, extra: &Self::Extra) -> Result<Self, BuildError>;
}

/// What a [`Builder`] has collected, to be passed to
/// [`ExecutorCore::new`](crate::ExecutorCore::new).
#[derive(Clone)]
pub struct Settings {
    pub(crate) name: String,
    pub(crate) is_member: bool,
    executor: Option<Arc<dyn Executor>>,
    pub(crate) max_pending_tasks: Option<usize>,
    pub(crate) rejection: Arc<dyn RejectedExecutionHandler>,
    pub(crate) task_queue: Option<Arc<dyn TaskQueueFactory>>,
    pub(crate) after_queue: Option<Arc<dyn TaskQueueFactory>>,
    pub(crate) clock: Clock,
    pub(crate) members: Option<usize>,
    pub(crate) chooser: Option<Arc<dyn Chooser>>,
    pub(crate) watchdog: Option<Arc<Watchdog>>,
    /// Shared by the members of one group.
    pub(crate) group_drain: Option<Arc<HoldCount>>,
    others: Vec<Arc<dyn Any + Send + Sync>>,
}

impl Settings {
    /// The settings of a new group. The members that are built from them drain together.
    #[must_use]
    pub fn for_group(&self) -> Self {
        Self { group_drain: Some(Arc::default()), ..self.clone() }
    }

    /// Says that the whole group is about to shut down, so that its members wait for each other's
    /// [drain holds](crate::DrainHold).
    pub fn begin_group_shutdown(&self) {
        if let Some(drain) = &self.group_drain {
            drain.begin_shutdown();
        }
    }

    /// Whether any member of the group has a [drain hold](crate::DrainHold).
    pub fn has_drain_holds(&self) -> bool {
        self.group_drain.as_ref().is_some_and(|drain| drain.has_holds())
    }

    /// The clock that timers and time-outs follow.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The settings of a group's member number `index`.
    #[must_use]
    pub fn for_member(&self, index: usize) -> Self {
        Self { name: format!("{}-{index}", self.name), is_member: true, ..self.clone() }
    }

    /// Replaces the queue behind
    /// [`ExecutorCore::execute_after_tasks`](crate::ExecutorCore::execute_after_tasks).
    pub fn set_after_tasks_queue(&mut self, factory: impl TaskQueueFactory) {
        self.after_queue = Some(Arc::new(factory));
    }

    /// Keeps a setting that a layer above has for all its kinds of executor.
    pub fn insert(&mut self, setting: impl Any + Send + Sync) {
        self.others.push(Arc::new(setting));
    }

    /// The `T` that was last [inserted](Self::insert).
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.others.iter().rev().find_map(|setting| setting.downcast_ref())
    }

    pub(crate) fn threads(&self) -> Arc<dyn Executor> {
        let name = self.name.clone();
        let named = move || thread::Builder::new().name(name.clone());
        self.executor.clone().unwrap_or_else(|| Arc::new(ThreadPerTaskExecutor::new(named)))
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Why an executor, loop or group could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[doc(alias = "ObjectUtil", alias = "checkNotNull")]
pub enum BuildError {
    /// A setting is out of range.
    #[error("`{setting}` is {value}, but must be {expected}")]
    InvalidSetting {
        /// The builder's method.
        setting: &'static str,
        /// What it was given.
        value: String,
        /// What it takes.
        expected: &'static str,
    },
    /// The system refused a resource.
    #[error("cannot open what the loop waits on: {0}")]
    Io(#[from] io::Error),
}

impl BuildError {
    /// An [`InvalidSetting`](Self::InvalidSetting).
    pub fn invalid(setting: &'static str, value: impl ToString, expected: &'static str) -> Self {
        Self::InvalidSetting { setting, value: value.to_string(), expected }
    }
}
