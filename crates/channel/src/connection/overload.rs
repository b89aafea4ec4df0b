//! The cap on what a whole loop queues: who is held back, and who is closed.

use std::rc::Rc;
use std::time::Duration;

use executor_core::executor_name;
use scheduled::Time;

use super::{Connection, Machine};
use crate::hub::Hub;
use crate::{ChannelError, CloseReason};

/// How long a peer must take nothing to count as stalled, if its own time-out is no shorter.
const PATIENCE: Duration = Duration::from_secs(5);
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

impl Machine<'_> {
    /// Ends a turn: tells the loop what is left in the queues.
    #[inline]
    pub(super) fn account(&mut self) {
        if self.state.is_in_ledger || self.state.is_squeezed || self.state.queued() > 0 {
            self.update_ledger();
        }
    }

    pub(super) fn leave_ledger(&mut self) {
        if std::mem::take(&mut self.state.is_in_ledger) {
            self.state.queues().for_each(|queue| queue.end_leases());
            self.home.hub.ledger.strike(self.home.key());
        }
        self.state.is_squeezed = false;
    }

    #[inline(never)]
    fn update_ledger(&mut self) {
        let (hub, queued) = (&self.home.hub, self.state.queued());
        if queued == 0 {
            return self.leave_ledger();
        }
        let leased: usize = self.state.queues().map(|queue| queue.lease(&hub.ledger)).sum();
        hub.ledger.enter(self.home.key(), queued - leased, self.state.sent, hub.now());
        (self.state.is_in_ledger, self.state.is_squeezed) = (true, hub.ledger.is_full());
        if hub.ledger.is_full() && !hub.ledger.is_sweeping.get() {
            let (executor, cap) = (executor_name(), hub.ledger.cap);
            tracing::warn!(
                executor,
                cap,
                "too much is queued; holding the backlogged channels back"
            );
            sweep_soon(hub);
        }
    }

    fn stalled_since(&self) -> Option<Time> {
        let (hub, patience) = (&self.home.hub, self.state.config.stall_timeout.min(PATIENCE));
        let delivered = self.state.sent.saturating_sub(self.state.unacknowledged() as u64);
        hub.ledger.stalled_since(self.home.key(), delivered, hub.now(), patience)
    }
}

fn sweep_soon(hub: &Rc<Hub>) {
    let later = hub.clone();
    hub.event_loop.local().schedule(SWEEP_INTERVAL, move || sweep(&later));
    hub.ledger.is_sweeping.set(true);
}

/// Closes stalled channels, the longest stalled first, until the loop is below its cap.
fn sweep(hub: &Rc<Hub>) {
    let backlogged = || hub.ledger.keys().into_iter().filter_map(|key| Connection::at(key, hub));
    let mut stalled = Vec::new();
    for connection in backlogged() {
        connection.turn(|turn| {
            stalled
                .extend(turn.cx.machine.stalled_since().map(|since| (since, connection.clone())));
        });
    }
    stalled.sort_by_key(|(since, _)| *since);
    for (since, connection) in stalled.into_iter().take_while(|_| hub.ledger.is_full()) {
        connection.turn(|turn| {
            let (cap, waited, unsent) =
                (hub.ledger.cap, hub.now() - since, turn.cx.machine.state.queued());
            turn.cx.machine.abort(CloseReason::Failed(ChannelError::Overloaded {
                cap,
                waited,
                unsent,
            }));
        });
    }
    if hub.ledger.is_full() {
        return sweep_soon(hub);
    }
    hub.ledger.is_sweeping.set(false);
    // Nothing else would tell those that were held back.
    backlogged().for_each(|connection| connection.defer_turn());
}
