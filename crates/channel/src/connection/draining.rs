//! A channel whose loop or server is shutting down: it finishes its request, and then closes.

use std::time::Duration;

use scheduled::Time;

use super::Machine;
use super::lifecycle::Output;
use super::turn::Turn;
use crate::{ChannelError, CloseReason};

/// A busy channel looks this often at what raises no event, such as silence or a dropped handle.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Drain {
    NotAsked,
    /// The handler is to be told, once the channel is active.
    Asked,
    /// The handler has taken charge of closing.
    Told,
    ClosesWhenIdle,
    /// For a channel that we connected: it waits only for a request that it is still sending.
    ClosesWhenSent,
}

impl Turn<'_> {
    pub(super) fn ask_to_drain(&mut self) {
        let state = &mut *self.cx.machine.state;
        // A channel that arrives during a shutdown may be asked twice.
        if state.drain == Drain::NotAsked {
            state.drain = Drain::Asked;
            // A request may have arrived that the loop has not heard of yet.
            state.ready.readable |= state.config.is_accepted;
        }
    }

    pub(super) fn follow_server_drain(&mut self) {
        let machine = &mut self.cx.machine;
        if machine.state.seat.as_ref().is_some_and(|seat| seat.is_draining()) {
            let deadline = machine.home.hub.now() + machine.state.config.drain_timeout;
            machine.state.extras().drain_deadline.get_or_insert(deadline);
            self.ask_to_drain();
        }
    }

    #[cold]
    pub(super) fn advance_drain(&mut self) {
        if self.cx.machine.state.drain == Drain::Asked {
            self.tell_of_shutdown();
            self.settle();
        }
        if self.is_idle() {
            self.cx.machine.close(CloseReason::Shutdown);
            self.settle();
        }
        let machine = &mut self.cx.machine;
        if machine.state.extras().drain_deadline.is_some_and(|at| machine.home.hub.now() >= at) {
            machine.cut_off();
        }
    }

    fn tell_of_shutdown(&mut self) {
        let state = &mut *self.cx.machine.state;
        let has_begun_handshake = state.config.is_accepted && state.sent > 0;
        if !state.lifecycle.is_running() {
            state.drain = Drain::Told;
        } else if state.lifecycle.is_active() {
            state.drain = Drain::Told;
            self.call(|handler, cx| handler.on_shutdown(cx));
        } else if !has_begun_handshake {
            self.cx.machine.close(CloseReason::Shutdown);
        }
    }

    /// Whether the channel is to close between two requests, and is there now.
    fn is_idle(&mut self) -> bool {
        if self.machine().state.drain == Drain::ClosesWhenSent {
            let machine = self.machine();
            return machine.state.lifecycle.is_running() && !machine.may_be_sending_request();
        }
        let machine = &self.cx.machine;
        let state = &machine.state;
        let is_busy = state.is_paused()
            || state.tail.is_some()
            || machine.wants_to_read()
            || !state.links().is_empty()
            || state.is_relay()
            || state.queued() > 0
            || state.is_waiting
            || self.has_events();
        let mut is_idle = false;
        if state.drain == Drain::ClosesWhenIdle && !is_busy {
            self.call(|handler, cx| is_idle = handler.is_idle(cx));
        }
        is_idle
    }
}

impl Machine<'_> {
    pub(crate) fn drain(&mut self) {
        if self.state.config.is_accepted || self.state.is_relay() {
            self.close_when_idle();
        } else if self.may_be_sending_request() {
            self.state.drain = Drain::ClosesWhenSent;
        } else {
            self.close_on_request();
        }
    }

    pub(crate) fn close_when_idle(&mut self) {
        self.state.drain = Drain::ClosesWhenIdle;
    }

    fn may_be_sending_request(&mut self) -> bool {
        let state = &self.state;
        let wrote_last = state.sent > 0 && !state.is_unanswered;
        wrote_last && self.accepts_writes() && self.may_be_pushing(0)
    }

    /// An accepted channel keeps its loop in the first stage of a shutdown, until this.
    pub(super) fn stop_serving(&mut self) {
        if std::mem::take(&mut self.state.is_serving) {
            self.home.hub.end_serving();
        }
    }

    pub(super) fn drain_alarm(&mut self) -> Option<Time> {
        if self.state.drain == Drain::NotAsked {
            return None;
        }
        let is_watched = matches!(self.state.drain, Drain::ClosesWhenIdle | Drain::ClosesWhenSent)
            && self.state.lifecycle.is_running()
            && !self.state.is_relay();
        let next_look = is_watched.then(|| self.home.hub.now() + LOOK_INTERVAL);
        next_look.into_iter().chain(self.state.extras().drain_deadline).min()
    }

    /// The time for draining is up.
    pub(super) fn cut_off(&mut self) {
        self.end_output();
        let state = &mut *self.state;
        if state.lifecycle.is_over() {
            return;
        }
        let is_finished = state.lifecycle.output() == Output::Finished;
        // The end of the output counts as a byte.
        let unsent = state.queued() + state.unacknowledged().saturating_sub(is_finished.into());
        let reason = CloseReason::Failed(ChannelError::ShutdownTimeout { unsent });
        if state.lifecycle.is_running() || !state.lifecycle.output_has_ended() {
            self.log_earlier_failure();
            self.abort(reason);
        } else {
            // The kernel goes on sending what it has, but only until the peer sends anything.
            if unsent > 0 {
                self.log_earlier_failure();
                self.state.set_reason(reason);
            }
            self.state.lifecycle.end();
        }
    }

    /// A drain is about to lose output of a channel that may have failed already. The loss must be
    /// its reason, to be counted.
    pub(super) fn log_earlier_failure(&mut self) {
        if let Some(earlier) = self.state.extras().reason.take() {
            self.log_failure(&earlier);
        }
    }

    /// Tells the loop and the server if their drain has lost this channel.
    pub(super) fn report_if_cut(&self, reason: &CloseReason) {
        let is_draining = self.state.drain != Drain::NotAsked;
        let is_cut = match reason.error() {
            None => false,
            Some(ChannelError::ShutdownTimeout { .. }) => true,
            Some(ChannelError::Stalled { .. }) => is_draining,
            // Its request may have needed a loop whose time-out came a moment sooner.
            Some(_) => {
                is_draining && self.state.config.is_accepted && self.home.hub.has_drain_failed()
            }
        };
        if is_cut {
            self.home.hub.report_cut_channel();
            if let Some(seat) = &self.state.seat {
                seat.report_cut();
            }
        }
    }
}
