//! The loops of a group: which have a channel, which wait for one, and when all have ended.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use event_loop::scheduled::Time;
use event_loop::{EventLoopGroup, LoopSnapshot, RegisterError, SingleThreadEventLoop};
use executor_core::{
    Completer, EventExecutorGroup, Failure, Grace, Promise, RejectReason, State, Unfinished,
};
use single_thread::Settings;

use crate::{OioOptions, ThreadPerChannelEventLoop, ThreadPerChannelEventLoopGroup};

pub(crate) type LoopId = usize;

pub(crate) struct Pool {
    pub(crate) settings: Settings,
    pub(crate) options: OioOptions,
    pub(crate) parent: Weak<ThreadPerChannelEventLoopGroup>,
    /// One lock for all of it, so that the limit is exact and no loop is missed by a shutdown.
    pub(crate) loops: Mutex<Loops>,
    pub(crate) termination: (Completer<()>, Promise<()>),
}

#[derive(Default)]
pub(crate) struct Loops {
    /// Every loop that has not terminated.
    pub(crate) all: BTreeMap<LoopId, (ThreadPerChannelEventLoop, Use)>,
    /// Longest idle first. Netty: `idleChildren`.
    pub(crate) idle: VecDeque<LoopId>,
    in_use: usize,
    made: usize,
    pub(crate) requested: Option<State>,
    pub(crate) shutdown_deadline: Option<Time>,
    failure: Option<Failure>,
    /// What the loops that have ended did.
    pub(crate) history: LoopSnapshot,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    /// A channel is on its way.
    Claimed,
    Active,
    Idle,
    Expired,
}

impl Pool {
    /// Netty: `ThreadPerChannelEventLoopGroup#nextChild`.
    pub(crate) fn claim(self: &Arc<Self>) -> Result<ThreadPerChannelEventLoop, RegisterError> {
        let mut loops = self.lock();
        // Requests in progress may still need to connect.
        let is_draining = loops.state() == State::ShuttingDown && self.settings.has_drain_holds();
        if loops.requested.is_some() && !is_draining {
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

    /// `None` unless a graceful shutdown has been asked for.
    pub(crate) fn time_left_to_shut_down(&self) -> Option<Duration> {
        Some(self.lock().shutdown_deadline? - self.settings.clock().now())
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
        if !matches!(outcome, Err(Failure::Rejected(_))) {
            let so_far = loops.failure.take().map_or(Ok(()), Err);
            loops.failure = Unfinished::merge(so_far, outcome).err();
        }
        self.terminate_if_done(loops);
    }

    pub(crate) fn terminate_if_done(&self, loops: MutexGuard<'_, Loops>) {
        if loops.state() == State::Terminated {
            let outcome = loops.failure.clone().map_or(Ok(()), Err);
            drop(loops);
            let _ = self.termination.0.complete(outcome);
        }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Loops> {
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

    pub(crate) fn state(&self) -> State {
        match self.requested {
            None if self.made == 0 => State::NotStarted,
            None => State::Started,
            Some(_) if self.all.is_empty() => State::Terminated,
            Some(requested) => requested,
        }
    }
}
