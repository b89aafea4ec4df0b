//! The group that finds each channel a loop of its own.

use std::sync::{Arc, Mutex, Weak};
use std::{fmt, io};

use channel::transport::{Listener, Socket, Transport};
use event_loop::{EventLoop, EventLoopGroup, LoopSnapshot, Register, RegisterPromise, Registrable};
use executor_core::{
    EventExecutor, EventExecutorGroup, Grace, Promise, RejectReason, Rejected, State, Task,
};
use single_thread::{Build, BuildError, Builder, Owner, Settings};

use crate::driver::Tenant;
use crate::pool::{Pool, Use};
use crate::{OioOptions, ThreadPerChannelEventLoop, socket};

/// Gives every channel, listening ones too, a [`ThreadPerChannelEventLoop`] to itself.
///
/// It starts empty. A loop whose channel has gone waits for another, and ends after a minute
/// without one. There is no next loop, so tasks given to the group itself are refused.
///
/// Clones are handles to the same group. Dropping the last shuts it down gracefully.
#[doc(alias = "OioEventLoopGroup")]
#[derive(Clone)]
pub struct ThreadPerChannelEventLoopGroup {
    pool: Arc<Pool>,
    owner: Option<Owner>,
}

impl ThreadPerChannelEventLoopGroup {
    /// A group with no limit on its channels.
    pub fn new() -> Self {
        Self::builder().build().expect("the default settings are valid")
    }

    /// For other settings. [`OioSettings`](crate::OioSettings) has those of this kind of group.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }

    /// The loops that have a channel.
    #[doc(alias = "activeChildren")]
    pub fn active_loops(&self) -> Vec<ThreadPerChannelEventLoop> {
        let loops = self.pool.lock();
        loops
            .all
            .values()
            .filter(|(_, it)| matches!(it, Use::Claimed | Use::Active))
            .map(|(it, _)| it.clone())
            .collect()
    }

    /// How many loops wait for a channel.
    pub fn idle_loops(&self) -> usize {
        self.pool.lock().idle.len()
    }

    /// A handle that does not keep the group running. Give this to code that lives on its threads.
    #[must_use]
    pub fn unowned(&self) -> Self {
        Self { pool: self.pool.clone(), owner: None }
    }

    fn request(&self, state: State, ask: impl Fn(&ThreadPerChannelEventLoop)) {
        let mut loops = self.pool.lock();
        loops.requested = loops.requested.max(Some(state));
        let all: Vec<_> = loops.all.values().map(|(it, _)| it.clone()).collect();
        self.pool.terminate_if_done(loops);
        all.iter().for_each(ask);
    }
}

impl Default for ThreadPerChannelEventLoopGroup {
    fn default() -> Self {
        Self::new()
    }
}

impl Build for ThreadPerChannelEventLoopGroup {
    const KIND: &str = "oio";
    type Extra = OioOptions;

    fn build(settings: &Settings, options: &OioOptions) -> Result<Self, BuildError> {
        if options.max_channels == Some(0) {
            return Err(BuildError::invalid(
                "max_channels",
                0,
                "at least 1; leave it out for no limit",
            ));
        }
        let parent = Arc::new_cyclic(|parent: &Weak<Self>| {
            let watched = parent.clone();
            let (completer, promise) = Promise::pending_for(move || {
                let loops = |group: Arc<Self>| {
                    group.pool.lock().all.values().any(|(it, _)| it.needs_current_thread())
                };
                watched.upgrade().is_some_and(loops)
            });
            let (settings, termination) =
                (settings.for_group(), (completer, promise.uncancellable()));
            let pool = Pool {
                settings,
                options: *options,
                parent: parent.clone(),
                loops: Mutex::default(),
                termination,
            };
            Self { pool: Arc::new(pool), owner: None }
        });
        Ok(Self { pool: parent.pool.clone(), owner: Some(Owner::new(parent)) })
    }
}

impl EventExecutorGroup for ThreadPerChannelEventLoopGroup {
    fn next_executor(&self) -> Result<&dyn EventExecutor, RejectReason> {
        Err(RejectReason::NoNextExecutor)
    }

    fn executors(&self) -> Vec<Arc<dyn EventExecutor>> {
        self.active_loops().iter().map(EventExecutor::to_executor).collect()
    }

    fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        Err(Rejected::new(task, RejectReason::NoNextExecutor))
    }

    fn state(&self) -> State {
        self.pool.lock().state()
    }

    fn shutdown_with(&self, grace: Grace) -> Promise<()> {
        self.pool.settings.begin_group_shutdown();
        let deadline = self.pool.settings.clock().now() + grace.timeout();
        self.pool.lock().shutdown_deadline.get_or_insert(deadline);
        self.request(State::ShuttingDown, |event_loop| drop(event_loop.shutdown_with(grace)));
        self.termination()
    }

    fn shutdown(&self) {
        self.request(State::Shutdown, EventExecutorGroup::shutdown);
    }

    fn termination(&self) -> Promise<()> {
        self.pool.termination.1.clone()
    }
}

impl EventLoopGroup for ThreadPerChannelEventLoopGroup {
    fn next_loop(&self) -> Result<&dyn EventLoop, RejectReason> {
        Err(RejectReason::NoNextExecutor)
    }

    fn snapshot(&self) -> LoopSnapshot {
        let loops = self.pool.lock();
        loops.all.values().map(|(it, _)| it.snapshot()).chain([loops.history]).sum()
    }

    fn has_loop_per_channel(&self) -> bool {
        true
    }

    fn register_boxed(&self, channel: Box<dyn Registrable>) -> RegisterPromise {
        match self.pool.claim() {
            Ok(event_loop) => {
                let registered = event_loop.register(Tenant(channel));
                // A loop whose thread could not start would never release itself.
                if event_loop.state() == State::NotStarted {
                    event_loop.shutdown();
                } else if let Some(time_left) = self.pool.time_left_to_shut_down() {
                    // A loop that was made during the drain has missed the group's request.
                    event_loop.shutdown_with(Grace::within(time_left));
                }
                registered
            }
            Err(error) => {
                channel.refused(&error);
                Promise::failed(error)
            }
        }
    }

    fn to_loop_group(&self) -> (Arc<dyn EventLoopGroup>, Option<Owner>) {
        (Arc::new(self.unowned()), self.owner.clone())
    }
}

impl Transport for ThreadPerChannelEventLoopGroup {
    fn stream(socket: socket2::Socket) -> io::Result<Box<dyn Socket>> {
        Ok(Box::new(socket::OioSocket::new(socket)))
    }

    fn listener(socket: socket2::Socket) -> io::Result<Box<dyn Listener>> {
        Ok(Box::new(socket::OioSocket::new(socket)))
    }
}

impl fmt::Debug for ThreadPerChannelEventLoopGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ThreadPerChannelEventLoopGroup").field(&self.pool.settings).finish()
    }
}
