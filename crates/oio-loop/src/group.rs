//! The group that finds each channel a loop of its own.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;
use std::{fmt, io};

use channel::transport::{Listener, Socket, Transport};
use event_loop::SingleThreadEventLoop;
use event_loop::{
    EventLoop, EventLoopGroup, LoopSnapshot, Register, RegisterError, RegisterPromise, Registrable,
};
use executor_core::{
    Completer, EventExecutor, EventExecutorGroup, Failure, Grace, Promise, RejectReason, Rejected,
    State, Task,
};
use single_thread::{Build, BuildError, Builder, Owner, Settings};

use crate::driver::Tenant;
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

pub(crate) type LoopId = usize;

pub(crate) struct Pool {
    settings: Settings,
    options: OioOptions,
    parent: Weak<ThreadPerChannelEventLoopGroup>,
    /// One lock for all of it, so that the limit is exact and no loop is missed by a shutdown.
    loops: Mutex<Loops>,
    termination: (Completer<()>, Promise<()>),
}

#[derive(Default)]
struct Loops {
    /// Every loop that has not terminated.
    all: BTreeMap<LoopId, (ThreadPerChannelEventLoop, Use)>,
    /// Longest idle first. Netty: `idleChildren`.
    idle: VecDeque<LoopId>,
    in_use: usize,
    made: usize,
    requested: Option<State>,
    failure: Option<Failure>,
    /// What the loops that have ended did.
    history: LoopSnapshot,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// A channel is on its way.
    Claimed,
    Active,
    Idle,
    Expired,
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

impl Pool {
    /// Netty: `ThreadPerChannelEventLoopGroup#nextChild`.
    fn claim(self: &Arc<Self>) -> Result<ThreadPerChannelEventLoop, RegisterError> {
        let mut loops = self.lock();
        if loops.requested.is_some() {
            return Err(Failure::Rejected(RejectReason::Shutdown).into());
        }
        if let Some(limit) = self.options.max_channels.filter(|&limit| loops.is_full(limit)) {
            return Err(RegisterError::TooManyChannels { limit });
        }
        let id = match loops.idle.front().copied() {
            Some(id) => id,
            None => self.add_loop(&mut loops)?,
        };
        loops.set_use(id, Use::Claimed);
        Ok(loops.all[&id].0.clone())
    }

    fn add_loop(self: &Arc<Self>, loops: &mut Loops) -> io::Result<LoopId> {
        let (id, pool) = (loops.made, Arc::downgrade(self));
        let event_loop = ThreadPerChannelEventLoop::new(&self.settings.for_member(id), pool, id)?;
        event_loop.0.set_parent(self.parent.clone());
        let pool = self.clone();
        event_loop.termination().on_complete(move |outcome| pool.forget(id, outcome));
        loops.made += 1;
        loops.all.insert(id, (event_loop, Use::Idle));
        Ok(id)
    }

    pub(crate) fn occupy(&self, id: LoopId) {
        self.lock().set_use(id, Use::Active);
    }

    /// Takes back a loop whose channel has gone, and says how long it may stay idle.
    pub(crate) fn release(&self, id: LoopId) -> Duration {
        self.lock().set_use(id, Use::Idle);
        self.options.idle_timeout
    }

    /// Ends a loop, unless it has been claimed meanwhile.
    pub(crate) fn expire(&self, id: LoopId) {
        let mut loops = self.lock();
        let Some((event_loop, Use::Idle)) = loops.all.get(&id).cloned() else { return };
        loops.set_use(id, Use::Expired);
        drop(loops);
        event_loop.shutdown_with(Grace::NO_QUIET_PERIOD);
    }

    fn forget(&self, id: LoopId, outcome: Result<(), Failure>) {
        let mut loops = self.lock();
        loops.set_use(id, Use::Expired);
        let last = loops.all.remove(&id).map(|(event_loop, _)| event_loop.snapshot());
        loops.history = last.into_iter().chain([loops.history]).sum();
        // A thread that could not start has failed its channel's registration already.
        let died = outcome.err().filter(|failure| !matches!(failure, Failure::Rejected(_)));
        loops.failure = loops.failure.take().or(died);
        self.terminate_if_done(loops);
    }

    fn terminate_if_done(&self, loops: MutexGuard<'_, Loops>) {
        if loops.state() == State::Terminated {
            let outcome = loops.failure.clone().map_or(Ok(()), Err);
            drop(loops);
            let _ = self.termination.0.complete(outcome);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Loops> {
        // A user's queue factory may panic under the lock, before anything has changed.
        self.loops.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

impl Loops {
    /// A channel's place is free as soon as it has closed, though its loop comes back a moment
    /// later.
    fn is_full(&self, limit: usize) -> bool {
        let has_channel = |(event_loop, usage): &&(ThreadPerChannelEventLoop, Use)| {
            *usage == Use::Claimed || event_loop.registered_channels() > 0
        };
        self.in_use >= limit && self.all.values().filter(has_channel).count() >= limit
    }

    fn set_use(&mut self, id: LoopId, usage: Use) {
        let Some((_, current)) = self.all.get_mut(&id) else { return };
        match std::mem::replace(current, usage) {
            Use::Claimed | Use::Active => self.in_use -= 1,
            // Loops expire in the order they became idle, so this is at or near the front.
            Use::Idle => {
                _ = self.idle.iter().position(|&idle| idle == id).map(|at| self.idle.remove(at))
            }
            Use::Expired => {}
        }
        match usage {
            Use::Claimed | Use::Active => self.in_use += 1,
            Use::Idle => self.idle.push_back(id),
            Use::Expired => {}
        }
    }

    fn state(&self) -> State {
        match self.requested {
            None if self.made == 0 => State::NotStarted,
            None => State::Started,
            Some(_) if self.all.is_empty() => State::Terminated,
            Some(requested) => requested,
        }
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
            let (settings, termination) = (settings.clone(), (completer, promise.uncancellable()));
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
