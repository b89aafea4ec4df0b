//! The select phase, and its defences against a selector that fails or will not block.

use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use event_loop::LoopMeters;
use executor_core::executor_name;
use mio::Events;
use single_thread::{Parker, Tools};

use crate::nio_event_loop::Shared;
use crate::reactor::Reactor;
use crate::selector::OpenSelector;
use crate::{Activity, Select, SelectStrategy, SelectorProvider};

const EVENTS_PER_SELECT: usize = 1024;
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);

pub(crate) struct Selection {
    reactor: Rc<Reactor>,
    shared: Arc<Shared>,
    meters: LoopMeters,
    defences: Defences,
    strategy: Box<dyn SelectStrategy>,
    events: Events,
    was_busy: bool,
    /// Netty: `selectCnt`.
    premature_returns: u32,
    has_failed: bool,
    /// Rebuilds since a select last worked.
    futile_rebuilds: u32,
}

pub(crate) struct Defences {
    pub(crate) provider: Arc<dyn SelectorProvider>,
    pub(crate) threshold: Option<u32>,
    /// What the loop sleeps on while it has no selector that works.
    pub(crate) parker: Parker,
}

impl Selection {
    pub(crate) fn new(
        reactor: Rc<Reactor>,
        shared: Arc<Shared>,
        meters: LoopMeters,
        strategy: Box<dyn SelectStrategy>,
        defences: Defences,
    ) -> Self {
        let events = Events::with_capacity(EVENTS_PER_SELECT);
        Self {
            reactor,
            shared,
            meters,
            defences,
            strategy,
            events,
            was_busy: false,
            premature_returns: 0,
            has_failed: false,
            futile_rebuilds: 0,
        }
    }

    /// Fills [`events`](Self::events). Returns false if the strategy wants to start over.
    pub(crate) fn select(&mut self, executor: &Tools) -> bool {
        self.events.clear();
        let activity = Activity { has_tasks: executor.has_tasks(), was_busy: self.was_busy };
        match self.strategy.calculate_strategy(activity) {
            // No strategy can put a shutdown off.
            Select::Continue => return executor.is_shutting_down(),
            Select::Poll => self.wait(Some(Duration::ZERO)),
            Select::Block => executor.sleep(|timeout| self.wait(timeout)),
        }
        tracing::trace!(
            executor = executor_name(),
            events = self.events.iter().count(),
            "selected"
        );
        true
    }

    pub(crate) fn events(&self) -> &Events {
        &self.events
    }

    /// Ends an iteration, which was busy if it had a task or a ready channel.
    ///
    /// Netty: `NioEventLoop#unexpectedSelectorWakeup`.
    pub(crate) fn rebuild_if_needed(&mut self, was_busy: bool) {
        self.was_busy = was_busy;
        if was_busy {
            self.premature_returns = 0;
        }
        let is_spinning =
            self.defences.threshold.is_some_and(|limit| self.premature_returns >= limit);
        if is_spinning {
            tracing::warn!(
                executor = executor_name(),
                times = self.premature_returns,
                "the selector keeps returning early; rebuilding it"
            );
        }
        if is_spinning || self.has_failed {
            (self.premature_returns, self.has_failed) = (0, false);
            self.futile_rebuilds = self.futile_rebuilds.saturating_add(1);
            let _ = self.rebuild_selector();
        }
        for request in self.reactor.rebuild_requests.take() {
            let _ =
                request.complete(self.rebuild_selector().map_err(executor_core::Failure::other));
        }
    }

    fn wait(&mut self, mut timeout: Option<Duration>) {
        if self.futile_rebuilds > 1 && self.premature_returns == 0 {
            timeout = self.back_off(timeout);
        }
        let may_block = timeout != Some(Duration::ZERO);
        let due = timeout.filter(|_| may_block).map(|timeout| Instant::now() + timeout);
        match self.reactor.select(&mut self.events, timeout) {
            // A signal. The next iteration works the time-out out again.
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => {
                tracing::warn!(executor = executor_name(), %error, "select failed; rebuilding the selector");
                self.has_failed = true;
            }
            // A wake-up is an event, so it never counts.
            Ok(()) if !self.events.is_empty() => {
                (self.premature_returns, self.futile_rebuilds) = (0, 0)
            }
            Ok(()) if may_block && due.is_none_or(|due| Instant::now() < due) => {
                self.premature_returns = self.premature_returns.saturating_add(1);
            }
            Ok(()) => {}
        }
    }

    /// New selectors are no better than the old, so pause between them. Netty sleeps for a second;
    /// this pause starts short, and a task or timer ends it. Returns what is left of `timeout`.
    fn back_off(&self, timeout: Option<Duration>) -> Option<Duration> {
        let pause = Duration::from_millis(1 << self.futile_rebuilds.min(10)).min(LONGEST_BACKOFF);
        let started = Instant::now();
        self.defences.parker.park(Some(timeout.map_or(pause, |timeout| timeout.min(pause))));
        timeout.map(|timeout| timeout.saturating_sub(started.elapsed()))
    }

    /// Netty: `NioEventLoop#rebuildSelector0`.
    fn rebuild_selector(&mut self) -> io::Result<()> {
        let (selector, waker) = OpenSelector::open(&*self.defences.provider).inspect_err(
            |error| tracing::warn!(executor = executor_name(), %error, "cannot open a new selector; keeping the old"),
        )?;
        // The loop is awake, so a signal that still goes to the old waker is not needed.
        self.shared.waker.replace(Some(waker));
        let moved = self.reactor.move_to(selector);
        self.meters.count_rebuild();
        tracing::info!(executor = executor_name(), moved, "rebuilt the selector");
        Ok(())
    }
}
