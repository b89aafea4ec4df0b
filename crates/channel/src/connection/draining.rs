//! A channel whose loop or server is shutting down: it finishes its request, and then closes.

use std::mem;
use std::time::Duration;

use scheduled::Time;

use super::lifecycle::Output;
use super::turn::Turn;
use super::{Machine, State};
use crate::{ChannelError, CloseReason};

/// A bulk transfer counts as finished after this much silence. A busy channel also looks this
/// often at what raises no event, such as a handle that is dropped.
const SILENCE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Drain {
    NotAsked,
    /// The handler is to be told, once the channel is active.
    Asked,
    /// The handler has taken charge of closing.
    Told,
    ClosesWhenIdle,
}

#[derive(Default)]
pub(super) struct DrainTimes {
    /// Set by the drain of the channel's server. A loop keeps its own time-out.
    deadline: Option<Time>,
    bulk_ends_at: Option<Time>,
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
            machine.state.drain_times().deadline.get_or_insert(deadline);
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
        if machine.state.drain_times().deadline.is_some_and(|at| machine.home.hub.now() >= at) {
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
        } else {
            self.close_on_request();
        }
    }

    pub(crate) fn close_when_idle(&mut self) {
        self.state.drain = Drain::ClosesWhenIdle;
    }

    /// Whether the last input has had no answer, while a timer or a handle could still give one.
    /// The caller knows that `other_timers` of the timers will not.
    pub(crate) fn may_still_answer(&self, other_timers: usize) -> bool {
        let state = &self.state;
        let timers = state.extras.as_ref().map_or(0, |extras| extras.timers.len());
        let has_handle = state.mailbox.as_ref().is_some_and(|mailbox| mailbox.has_other_writers());
        state.is_unanswered && (timers > other_timers || has_handle)
    }

    /// Bytes alone do not show where a request ends. But a sender of large pieces is in the middle
    /// of something, even at a moment when the socket is empty.
    pub(crate) fn is_receiving_bulk(&mut self) -> bool {
        let now = self.home.hub.now();
        if mem::take(&mut self.state.large_reads) != 0 {
            self.state.drain_times().bulk_ends_at = Some(now + SILENCE);
        }
        self.state.drain_times().bulk_ends_at.is_some_and(|at| now < at)
    }

    pub(super) fn drain_alarm(&mut self) -> Option<Time> {
        if self.state.drain == Drain::NotAsked {
            return None;
        }
        let is_watched = self.state.drain == Drain::ClosesWhenIdle
            && self.state.lifecycle.is_running()
            && !self.state.is_relay();
        let next_look = is_watched.then(|| self.home.hub.now() + SILENCE);
        next_look.into_iter().chain(self.state.drain_times().deadline).min()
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
            self.abort(reason);
        } else {
            // The kernel goes on sending what it has, but only until the peer sends anything.
            if unsent > 0 {
                state.set_reason(reason);
            }
            state.lifecycle.end();
        }
    }

    /// Tells the loop and the server if their drain has lost this channel.
    pub(super) fn report_if_cut(&self, reason: &CloseReason) {
        let is_cut = match reason.error() {
            Some(ChannelError::ShutdownTimeout { .. }) => true,
            Some(ChannelError::Stalled { .. }) => self.state.drain != Drain::NotAsked,
            _ => false,
        };
        if is_cut {
            self.home.hub.report_cut_channel();
            if let Some(seat) = &self.state.seat {
                seat.report_cut();
            }
        }
    }
}

impl State {
    fn drain_times(&mut self) -> &mut DrainTimes {
        self.extras().drain_times.get_or_insert_default()
    }
}
