//! The half of an executor that only its own thread touches.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::{fmt, ptr};

use executor_core::{CurrentExecutorGuard, LocalTask, RejectReason, State, enter_executor};
use scheduled::{ScheduledEventExecutor, Timers};

use crate::core::Queue;
use crate::holds::Holds;
use crate::lane::Lane;
use crate::{DrainHold, ExecutorCore, ShutdownHold, ShutdownPhase, SingleThreadEventExecutor};

thread_local! {
    /// `Entered` always empties this, so it needs no destructor, and no check for one on each use.
    static CURRENT: Cell<Option<ManuallyDrop<Local>>> = const { Cell::new(None) };
}

/// An executor as its own thread sees it: it takes tasks and timers that are not `Send`, with no
/// lock, no allocation and no promise. The timer methods come from [`Timers`].
///
/// ```
/// use std::{cell::Cell, rc::Rc, time::Duration};
/// use single_thread::prelude::*;
///
/// let executor = DefaultEventExecutor::new();
/// let cancelled = executor.submit(|| {
///     let local = Local::current().expect("this runs on an executor");
///     let expired = Rc::new(Cell::new(false));
///     let timer = local.schedule(Duration::from_secs(30), move || expired.set(true));
///     local.reset(timer, Duration::from_secs(60)) && local.cancel(timer)
/// });
/// assert!(cancelled.wait()?);
/// # Ok::<(), Failure>(())
/// ```
#[derive(Clone)]
pub struct Local(Rc<Inner>);

struct Inner {
    core: Arc<ExecutorCore>,
    lanes: [Lane; 3],
    deferred: RefCell<VecDeque<LocalTask>>,
    timers: Timers,
    holds: Holds,
    attachment: RefCell<Option<Rc<dyn Any>>>,
}

impl Local {
    /// The executor that is running the caller, if any.
    #[inline]
    pub fn current() -> Option<Self> {
        CURRENT.with(|current| {
            let local = current.take();
            let copy = local.as_deref().cloned();
            current.set(local);
            copy
        })
    }

    /// The side that other threads can use.
    pub fn executor(&self) -> &dyn SingleThreadEventExecutor {
        &*self.0.core
    }

    /// The same, for the layer above to build on.
    pub fn to_core(&self) -> Arc<ExecutorCore> {
        self.0.core.clone()
    }

    /// Runs `task` after those submitted before it, by any thread.
    ///
    /// # Errors
    ///
    /// If the executor has shut down or is full. The task is dropped, since a
    /// [`Rejected`](executor_core::Rejected) can only hold one that is `Send`.
    #[inline]
    pub fn execute(&self, task: impl FnOnce() + 'static) -> Result<(), RejectReason> {
        let lane = self.reserve(Queue::Tasks, false);
        lane.inspect_err(|_| self.0.core.count_rejection())?.push(LocalTask::new(task));
        Ok(())
    }

    /// Runs `task` at the very end of this iteration; one deferred from there waits for the next.
    ///
    /// So work that defers its own continuation gets one turn per iteration, and the loop does not
    /// sleep meanwhile. There is no limit. An executor that has ended drops the task.
    #[inline]
    pub fn defer(&self, task: impl FnOnce() + 'static) {
        if !self.0.core.lifecycle.has_reached(State::Terminated) {
            self.0.deferred.borrow_mut().push_back(LocalTask::new(task));
        }
    }

    /// Makes a graceful shutdown wait for the returned hold, and tells `listener` how it is going.
    pub fn hold_shutdown(&self, listener: impl Fn(ShutdownPhase) + 'static) -> ShutdownHold {
        ShutdownHold::new(self.clone(), Rc::new(listener))
    }

    /// Marks requests as being in progress. A graceful shutdown of this executor, or of its whole
    /// group, waits for them before it closes or cancels anything else.
    pub fn hold_drain(&self) -> DrainHold {
        self.0.core.drain.hold()
    }

    /// Keeps the state of the layer above, until the executor ends. There is room for one value.
    pub fn attach(&self, value: Rc<dyn Any>) {
        self.0.attachment.replace(Some(value));
    }

    /// What was [attached](Self::attach), if it is a `T`.
    pub fn attachment<T: 'static>(&self) -> Option<Rc<T>> {
        self.0.attachment.borrow().clone()?.downcast().ok()
    }

    pub(crate) fn new(core: Arc<ExecutorCore>) -> Self {
        Self(Rc::new(Inner {
            lanes: core.inboxes.clone().map(Lane::new),
            deferred: RefCell::default(),
            timers: Timers::new(core.clock().clone()),
            holds: Holds::default(),
            attachment: RefCell::default(),
            core,
        }))
    }

    /// Makes this the thread's current executor.
    pub(crate) fn enter(&self) -> Entered {
        let previous = CURRENT.replace(Some(ManuallyDrop::new(self.clone())));
        Entered { previous, _executor: enter_executor(self.0.core.clone()) }
    }

    #[inline(always)]
    pub(crate) fn reserve(&self, queue: Queue, force: bool) -> Result<&Lane, RejectReason> {
        let lane = self.lane(queue);
        if self.0.core.lifecycle.has_reached(State::Shutdown) {
            Err(RejectReason::Shutdown)
        } else if lane.inbox().reserve(force) {
            Ok(lane)
        } else {
            Err(RejectReason::QueueFull)
        }
    }

    #[inline]
    pub(crate) fn belongs_to(&self, core: &ExecutorCore) -> bool {
        ptr::eq(&*self.0.core, core)
    }

    #[inline]
    pub(crate) fn core(&self) -> &ExecutorCore {
        &self.0.core
    }

    #[inline]
    pub(crate) fn lane(&self, queue: Queue) -> &Lane {
        &self.0.lanes[queue as usize]
    }

    pub(crate) fn lanes(&self) -> &[Lane] {
        &self.0.lanes
    }

    #[inline]
    pub(crate) fn deferred_len(&self) -> usize {
        self.0.deferred.borrow().len()
    }

    pub(crate) fn pop_deferred(&self) -> Option<LocalTask> {
        self.0.deferred.borrow_mut().pop_front()
    }

    pub(crate) fn holds(&self) -> &Holds {
        &self.0.holds
    }

    pub(crate) fn detach(&self) -> Option<Rc<dyn Any>> {
        self.0.attachment.take()
    }
}

impl Deref for Local {
    type Target = Timers;

    #[inline]
    fn deref(&self) -> &Timers {
        &self.0.timers
    }
}

impl fmt::Debug for Local {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Local").field(&self.0.core).finish()
    }
}

pub(crate) struct Entered {
    previous: Option<ManuallyDrop<Local>>,
    _executor: CurrentExecutorGuard,
}

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.replace(self.previous.take()).map(ManuallyDrop::into_inner);
    }
}
