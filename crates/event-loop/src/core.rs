//! The half of an event loop that every thread shares.

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;

use executor_core::{
    Completer, EventExecutor, Failure, NewPromise, RejectReason, Rejected, Task, guard,
};
use single_thread::{
    Driver, ExecutorCore, Owner, Settings, SingleThreadEventExecutor, Urgency, forward_executor,
};

use crate::settings::MaxQueuedBytes;
use crate::{
    EventLoop, EventLoopGroup, LocalLoop, LoopMeters, LoopSnapshot, RegisterError, RegisterPromise,
    Registrable, SingleThreadEventLoop,
};

/// Everything about a single-thread event loop except its `run` method.
///
/// Users meet it only when they write a loop of their own: see
/// [`forward_event_loop!`](crate::forward_event_loop).
///
/// # Netty
///
/// The fields of `SingleThreadEventLoop`.
#[derive(Clone)]
pub struct LoopCore {
    executor: Arc<ExecutorCore>,
    pub(crate) shared: Arc<Shared>,
}

#[derive(Default)]
pub(crate) struct Shared {
    parent: OnceLock<Weak<dyn EventLoopGroup>>,
    pub(crate) meters: LoopMeters,
    pub(crate) max_queued_bytes: MaxQueuedBytes,
}

impl LoopCore {
    /// A loop that will run the driver which `build` makes on its thread. `waker` must end the
    /// driver's current sleep, or else its next one.
    pub fn new<D: Driver>(
        settings: &Settings,
        waker: Waker,
        build: impl FnOnce(&LocalLoop) -> D + Send + 'static,
    ) -> Arc<Self> {
        let max_queued_bytes = settings.get().copied().unwrap_or_default();
        let shared = Arc::new(Shared { max_queued_bytes, ..Shared::default() });
        let for_thread = shared.clone();
        let executor = ExecutorCore::new(settings, waker, move |local| {
            let core = Self { executor: local.to_core(), shared: for_thread };
            build(&LocalLoop::install(local, core))
        });
        Arc::new(Self { executor, shared })
    }

    /// Records the group that the loop belongs to. The first call counts.
    pub fn set_parent(&self, group: Weak<dyn EventLoopGroup>) {
        self.executor.set_parent(group.clone());
        let _ = self.shared.parent.set(group);
    }

    /// Makes the loop go round once more, from any thread.
    #[doc(alias = "wakeup")]
    pub fn wake_up(&self) {
        self.executor.wake_up();
    }
}

forward_executor!(@chain LoopCore, executor);

impl EventLoopGroup for LoopCore {
    fn next_loop(&self) -> Result<&dyn EventLoop, RejectReason> {
        Ok(self)
    }

    fn snapshot(&self) -> LoopSnapshot {
        self.shared.meters.read(self.executor_snapshot())
    }

    /// Netty: `AbstractUnsafe#register`.
    fn register_boxed(&self, channel: Box<dyn Registrable>) -> RegisterPromise {
        let (completer, promise) = self.new_promise();
        let promise = promise.uncancellable();
        let applicant = Applicant { channel: Some(channel), completer };
        if self.in_event_loop() {
            applicant.attach();
            return promise;
        }
        promise.unless_rejected(self.force_task(Task::new(|| applicant.attach())))
    }

    fn to_loop_group(&self) -> (Arc<dyn EventLoopGroup>, Option<Owner>) {
        (self.to_loop(), None)
    }
}

impl EventLoop for LoopCore {
    fn parent_loop_group(&self) -> Option<Arc<dyn EventLoopGroup>> {
        self.shared.parent.get()?.upgrade()
    }

    fn meters(&self) -> &LoopMeters {
        &self.shared.meters
    }

    fn deregister_boxed(&self, channel: Box<dyn Registrable>) -> RegisterPromise {
        let (completer, promise) = self.new_promise();
        // Always a task, since the caller may be the channel's own handler.
        let detach = Task::new(move || {
            let _ = completer.complete(on_loop(|event_loop| channel.detach(event_loop)));
        });
        promise.uncancellable().unless_rejected(self.force_task(detach))
    }
}

impl SingleThreadEventLoop for LoopCore {
    #[inline]
    fn execute_tail_task(&self, task: Task, urgency: Urgency) -> Result<(), Rejected> {
        self.executor.execute_after_tasks(task, urgency)
    }

    fn registered_channels(&self) -> usize {
        self.shared.meters.channels().load(Ordering::Relaxed)
    }

    fn to_loop(&self) -> Arc<dyn SingleThreadEventLoop> {
        Arc::new(self.clone())
    }
}

impl fmt::Debug for LoopCore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.executor.fmt(f)
    }
}

/// A channel on its way to a loop. If it is dropped on the way, the channel is told.
struct Applicant {
    channel: Option<Box<dyn Registrable>>,
    completer: Completer<(), RegisterError>,
}

impl Applicant {
    fn attach(mut self) {
        let is_open = LocalLoop::current().is_some_and(|it| !it.local().executor().is_shutdown());
        if let Some(channel) = self.channel.take_if(|_| is_open) {
            let _ = self.completer.complete(on_loop(|event_loop| channel.attach(event_loop)));
        }
    }
}

impl Drop for Applicant {
    fn drop(&mut self) {
        if let Some(channel) = self.channel.take() {
            let error = Failure::Rejected(RejectReason::Shutdown).into();
            channel.refused(&error);
            self.completer.fail(error);
        }
    }
}

fn on_loop(
    step: impl FnOnce(&LocalLoop) -> Result<(), RegisterError>,
) -> Result<(), RegisterError> {
    let event_loop = LocalLoop::current().ok_or(Failure::Rejected(RejectReason::Shutdown))?;
    guard("a registration", || step(&event_loop)).map_err(Failure::from)?
}
