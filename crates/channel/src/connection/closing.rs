//! How a channel ends: the ways to begin that, the time-outs that bound it, and the last events.
//! `lifecycle.rs` decides what the peer sees.

use std::io::ErrorKind;
use std::time::Duration;

use executor_core::{executor_name, guard};
use scheduled::Time;

use super::draining::Drain;
use super::lifecycle::{Input, Life, Output, Phase};
use super::places::Cursor;
use super::turn::Turn;
use super::waiting::Waiting;
use super::{Machine, State};
use crate::transport::os;
use crate::{ChannelError, CloseReason};

/// Acknowledgements raise no event, so a channel that waits for them looks this often.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

/// The last time the peer was seen to take something.
#[derive(Clone, Copy)]
pub(super) struct Watch {
    progress: (u64, bool),
    since: Time,
}

/// The four ways to end. Every API goes through these.
impl Machine<'_> {
    /// The owner has written all that it will. The input goes on.
    pub(crate) fn finish_output(&mut self) {
        self.stop_writes(Cursor::Finished);
        self.state.lifecycle.finish_output();
    }

    /// The owner has finished on purpose.
    pub(crate) fn close(&mut self, reason: CloseReason) {
        // A relay is whole only if both of its directions have ended by themselves.
        let has_input = self.state.lifecycle.input() != Input::Ended;
        let is_cut = has_input || self.accepts_writes() || !reason.is_clean();
        if self.state.is_relay() && is_cut {
            return self.reset(if reason.is_clean() { CloseReason::Aborted } else { reason });
        }
        self.stop_writes(Cursor::Closed);
        self.state.wind_down(reason);
        self.state.lifecycle.close();
    }

    /// The channel cannot go on. The replies that are complete still go out before the reset.
    pub(crate) fn reset(&mut self, reason: CloseReason) {
        self.stop_writes(Cursor::Failed);
        self.state.wind_down(reason);
        self.state.lifecycle.reset();
    }

    /// Resets at once.
    pub(crate) fn abort(&mut self, reason: CloseReason) {
        self.reset(reason);
        self.state.lifecycle.end();
    }

    pub(crate) fn close_on_request(&mut self) {
        self.close(if self.state.lifecycle.input() == Input::Ended {
            CloseReason::PeerClosed
        } else if self.state.drain != Drain::NotAsked {
            CloseReason::Shutdown
        } else {
            CloseReason::Closed
        });
    }
}

impl Machine<'_> {
    /// Ends the output once it is empty, and sees to the time-outs.
    #[inline]
    pub(super) fn supervise(&mut self) {
        let state = &self.state;
        let is_plain = state.lifecycle.output() == Output::Open
            && state.wire.is_none()
            && state.layers.is_empty()
            && state.extras.is_none()
            && !state.ready.failed;
        if !is_plain && !state.lifecycle.is_over() {
            self.supervise_closely();
        }
    }

    fn supervise_closely(&mut self) {
        self.note_activity();
        self.check_socket_error();
        self.end_output();
        self.end_if_done();
        let lifecycle = self.state.lifecycle;
        if lifecycle.life() == Life::Closing && lifecycle.output() == Output::Finished {
            // It only waits for its peer now, and needs no other channel.
            self.stop_serving();
        }
        let deadlines = [
            self.connect_deadline(),
            self.watch_handshake(),
            self.watch_peer(),
            self.drain_alarm(),
        ];
        self.set_alarm(deadlines.into_iter().flatten().min());
    }

    /// A read would report the error, after the bytes before it. Past the end, none is made.
    fn check_socket_error(&mut self) {
        if self.state.ready.failed && self.state.socket_eof {
            self.state.ready.failed = false;
            if let Some(error) = self.state.take_socket_error() {
                self.abort(CloseReason::Failed(error.into()));
            }
        }
    }

    /// Sends the end of the output, once all that is ahead of it has gone.
    pub(super) fn end_output(&mut self) {
        let state = &mut *self.state;
        if !state.lifecycle.output_is_ending() || state.waiting().is_some_and(Waiting::has_output) {
            return;
        }
        if state.lifecycle.phase() == Phase::Connecting {
            // With nothing to send there is no need to finish connecting.
            if !state.lifecycle.is_running() && state.queued() == 0 {
                state.lifecycle.output_drained();
                state.lifecycle.end();
            }
            return;
        }
        if state.wire.is_some() || !state.stages_have_finished() {
            return;
        }
        state.lifecycle.output_drained();
        if state.lifecycle.output() != Output::Finished {
            return;
        }
        let peer_has_finished = state.lifecycle.life() == Life::Closing && state.socket_eof;
        if peer_has_finished && state.unacknowledged() == 0 {
            // Closing the socket sends the end too, which saves a system call.
            state.lifecycle.end();
        } else if let Some(Err(error)) = state.socket.as_mut().map(|it| it.shutdown_output()) {
            // A peer that has gone gives `NotConnected`, and the socket then has the real cause.
            let is_gone = error.kind() == ErrorKind::NotConnected;
            let cause = if is_gone { state.take_socket_error() } else { Some(error) };
            if let Some(cause) = cause {
                self.break_output(cause.into());
            }
        }
    }

    fn end_if_done(&mut self) {
        let lifecycle = self.state.lifecycle;
        if lifecycle.is_over() {
            return;
        }
        if lifecycle.output() == Output::Broken {
            self.discard_waiting();
            // Go on only for input that can be taken now, or once a link has room.
            if !self.wants_to_read_if(self.state.is_listening_if_links_have_room(true)) {
                self.state.lifecycle.end();
            }
        } else if lifecycle.output() == Output::Finished
            && lifecycle.input() == Input::Ended
            && lifecycle.is_running()
        {
            self.close(CloseReason::PeerClosed);
        }
    }

    fn watch_handshake(&mut self) -> Option<Time> {
        let is_connected = self.state.lifecycle.phase() != Phase::Connecting;
        let Some(limit) = self.state.handshake().filter(|_| is_connected) else {
            self.state.extras.as_mut()?.handshake_began = None;
            return None;
        };
        let now = self.home.hub.now();
        let deadline = *self.state.extras().handshake_began.get_or_insert(now) + limit;
        if now >= deadline {
            self.abort(CloseReason::Failed(ChannelError::HandshakeTimeout(limit)));
        }
        Some(deadline)
    }

    /// Bounds the wait for a peer, if the channel is ending or past its hard cap.
    fn watch_peer(&mut self) -> Option<Time> {
        let state = &mut *self.state;
        let lifecycle = state.lifecycle;
        let is_watched = !lifecycle.is_running() || state.queued() > state.config.hard_cap;
        if !is_watched || lifecycle.is_over() || lifecycle.phase() == Phase::Connecting {
            state.extras.as_mut()?.watch = None;
            return None;
        }
        let (now, unacknowledged) = (self.home.hub.now(), state.unacknowledged());
        // The time that a job takes is not the peer's fault.
        let waits_for_job = state.waiting().is_some_and(Waiting::has_output);
        if waits_for_job && state.queued_for_socket() + unacknowledged == 0 {
            state.extras().watch = None;
            return None;
        }
        let all_delivered = lifecycle.output_has_ended() && unacknowledged == 0;
        let progress = (state.sent.saturating_sub(unacknowledged as u64), all_delivered);
        let watch = state.extras().watch.get_or_insert(Watch { progress, since: now });
        if progress > watch.progress {
            *watch = Watch { progress, since: now };
        }
        let since = watch.since;

        if all_delivered {
            let deadline = since + state.config.close_linger;
            if now >= deadline || !state.must_linger() {
                state.lifecycle.end();
            }
            return Some(deadline);
        }
        let (waited, unsent) = (state.config.stall_timeout, state.queued() + unacknowledged);
        if now >= since + waited {
            if state.drain != Drain::NotAsked {
                self.log_earlier_failure();
            }
            self.abort(CloseReason::Failed(ChannelError::Stalled { waited, unsent }));
        }
        Some((since + waited).min(now + WATCH_INTERVAL))
    }

    pub(crate) fn log_failure(&self, reason: &CloseReason) {
        if let Some(error) = reason.error() {
            let (error, peer) = (error.to_string(), self.state.peer.get());
            tracing::warn!(executor = executor_name(), channel = %self.state.id, ?peer, ?error, "channel failed");
        }
    }
}

impl Turn<'_> {
    /// Netty: `AbstractUnsafe#close` and `fireChannelInactiveAndDeregister`.
    pub(super) fn end(&mut self) {
        let machine = &mut self.cx.machine;
        let reason = machine.state.reason();
        machine.report_if_cut(&reason);
        machine.keep_drain_for_other_side();
        machine.leave_loop();
        let state = &mut *machine.state;
        let is_clean = state.lifecycle.life() == Life::Closed;
        let socket = std::mem::take(&mut state.socket);
        let _ = guard(state.id.blame("a socket's destructor"), || socket.close(is_clean));
        tracing::debug!(executor = executor_name(), channel = %state.id, reason = ?reason.to_string(), "channel closed");
        if let Some(mailbox) = &state.mailbox {
            mailbox.end(reason.clone(), state.lifecycle.output() == Output::Finished);
        }
        state.fail_queues(&reason.to_error());

        match state.lifecycle.phase() {
            Phase::Active => self.call_regardless(|handler, cx| handler.on_inactive(cx, &reason)),
            Phase::Handshaking => machine.log_failure(&reason),
            Phase::Connecting => {}
        }
        if self.cx.machine.state.told_registered {
            self.call_regardless(|handler, cx| handler.on_unregistered(cx));
        }
        self.cx.machine.remove_all_timers();
    }
}

impl State {
    pub(super) fn reason(&self) -> CloseReason {
        let reason = self.extras.as_ref().and_then(|extras| extras.reason.as_deref());
        reason.cloned().unwrap_or(CloseReason::Closed)
    }

    /// The first reason stands, unless a later one means that bytes were lost after all.
    pub(super) fn set_reason(&mut self, reason: CloseReason) {
        let is_over = self.lifecycle.is_over();
        let slot = &mut self.extras().reason;
        let is_graver = !reason.is_clean() && slot.as_ref().is_some_and(|it| it.error().is_none());
        if slot.is_none() || is_graver && !is_over {
            *slot = Some(Box::new(reason));
        }
    }

    /// Once a write has taken the error of a reset, a read finds what looks like the end of input.
    /// A broken pipe is different: the peer had ended its output first.
    pub(super) fn note_taken_reset(&mut self) {
        if self.lifecycle.output() == Output::Broken
            && self.lifecycle.input() == Input::Open
            && let CloseReason::Failed(error) = self.reason()
            && error.io_kind() != Some(ErrorKind::BrokenPipe)
        {
            self.extras().input_error = Some(Box::new(error));
        }
    }

    /// Bytes that the socket has taken and the peer has not.
    pub(super) fn unacknowledged(&self) -> usize {
        self.socket.as_ref().map_or(0, |socket| socket.unacknowledged())
    }

    fn take_socket_error(&self) -> Option<std::io::Error> {
        self.socket.as_ref()?.take_error()
    }

    fn wind_down(&mut self, reason: CloseReason) {
        self.set_reason(reason);
        self.tail = None;
    }

    /// Whether to wait a little longer, though everything seems to have been delivered.
    fn must_linger(&self) -> bool {
        if self.lifecycle.life() != Life::Resetting {
            // Closing with input on its way would reset the connection, and could destroy what the
            // peer has not yet read.
            return !self.socket_eof;
        }
        // A peer that is writing would get the reset before it has read the alert.
        let has_sent_alert = self.extras.as_ref().is_some_and(|extras| extras.has_sent_alert);
        has_sent_alert && !self.socket_eof || !os::SEES_ACKNOWLEDGEMENTS
    }
}
