//! How a channel ends: a close that loses nothing, the time-outs that bound it, and the last
//! events.

use std::io::ErrorKind;
use std::time::Duration;

use executor_core::{executor_name, guard};
use scheduled::Time;

use super::State;
use super::state::{Half, Phase};
use super::turn::Turn;
use crate::{ChannelError, CloseReason, Context};

/// Acknowledgements raise no event, so a channel that waits for them looks this often.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

/// The last time the peer was seen to take something.
#[derive(Clone, Copy)]
pub(super) struct Watch {
    progress: (u64, bool),
    since: Time,
}

impl Context<'_> {
    pub(crate) fn begin_close(&mut self, reason: CloseReason) {
        if reason.error().is_some() {
            self.state.fail_relay();
        }
        self.wind_down(reason);
    }

    fn wind_down(&mut self, reason: CloseReason) {
        self.finish_output();
        self.state.set_reason(reason);
        (self.state.is_closing, self.state.tail) = (true, None);
        // With nothing to send there is no need to finish connecting.
        self.state.is_over |= self.state.phase == Phase::Connecting && self.state.queued() == 0;
    }

    pub(crate) fn begin_abort(&mut self, reason: CloseReason) {
        if self.state.output != Half::Ended {
            self.state.cut_relay();
        }
        self.wind_down(reason);
        self.state.is_over = true;
    }

    /// Ends the output once it is empty, and sees to the time-outs.
    pub(super) fn supervise(&mut self) {
        let state = &self.state;
        let is_plain =
            state.output == Half::Open && state.wire.is_none() && state.layers.is_empty();
        if state.is_over || is_plain && state.extras.is_none() && !state.ready.failed {
            return;
        }
        self.note_activity();
        self.check_socket_error();
        self.end_output();
        let deadlines = [self.connect_deadline(), self.watch_handshake(), self.watch_peer()];
        self.set_alarm(deadlines.into_iter().flatten().min());
    }

    /// A read would report the error, after the bytes before it. Past the end, none is made.
    fn check_socket_error(&mut self) {
        if self.state.ready.failed && self.state.socket_eof {
            self.state.ready.failed = false;
            if let Some(error) = self.state.socket.as_ref().and_then(|socket| socket.take_error()) {
                self.begin_abort(CloseReason::Failed(error.into()));
            }
        }
    }

    fn end_output(&mut self) {
        let state = &mut *self.state;
        let is_drained = state.wire.is_none() && state.stages_have_finished();
        if state.output == Half::Ending && is_drained && state.phase != Phase::Connecting {
            state.output = Half::Ended;
            let close_ends_it = state.is_closing && state.socket_eof && !state.ends_in_reset();
            if state.output_is_cut() {
                // No end of output, which would make the stream look whole.
            } else if close_ends_it && state.unacknowledged() == 0 {
                state.is_over = true;
            } else if let Some(Err(error)) =
                state.socket.as_mut().map(|socket| socket.shutdown_output())
            {
                // A peer that has gone gives `NotConnected`, and a read then has the real cause.
                if error.kind() != ErrorKind::NotConnected {
                    self.break_output(error.into());
                }
            }
        }
        let state = &self.state;
        if state.is_broken {
            // Go on only for input that the handler can take now, or once a link has room.
            self.state.is_over |= self.state.is_closing || !self.wants_to_read_if_links(true);
        } else if state.output == Half::Ended && state.input == Half::Ended && !state.is_closing {
            self.begin_close(CloseReason::PeerClosed);
        }
    }

    fn watch_handshake(&mut self) -> Option<Time> {
        let limit = self.state.handshake().filter(|_| self.state.phase != Phase::Connecting);
        let Some(limit) = limit else {
            self.state.extras.as_mut()?.handshake_began = None;
            return None;
        };
        let now = self.home.hub.now();
        let deadline = *self.state.extras().handshake_began.get_or_insert(now) + limit;
        if now >= deadline {
            self.begin_abort(CloseReason::Failed(ChannelError::HandshakeTimeout(limit)));
        }
        Some(deadline)
    }

    /// Bounds the wait for a peer, if the channel is closing or past its hard cap.
    fn watch_peer(&mut self) -> Option<Time> {
        let state = &mut *self.state;
        let is_watched = state.is_closing || state.queued() > state.config.hard_cap;
        if !is_watched || state.is_over || state.phase == Phase::Connecting {
            state.extras.as_mut()?.watch = None;
            return None;
        }
        let (now, unacknowledged) = (self.home.hub.now(), state.unacknowledged());
        let all_delivered = state.output == Half::Ended && unacknowledged == 0;
        let progress = (state.sent.saturating_sub(unacknowledged as u64), all_delivered);
        let watch = state.extras().watch.get_or_insert(Watch { progress, since: now });
        if progress > watch.progress {
            *watch = Watch { progress, since: now };
        }
        let since = watch.since;

        if all_delivered {
            // Closing with input on its way would reset the connection, and could destroy what the
            // peer has not yet read.
            let deadline = since + state.config.close_linger;
            state.is_over = state.socket_eof || now >= deadline || state.ends_in_reset();
            return Some(deadline);
        }
        let (waited, unsent) = (state.config.stall_timeout, state.queued() + unacknowledged);
        if now >= since + waited {
            self.give_up(ChannelError::Stalled { waited, unsent });
        }
        Some((since + waited).min(now + WATCH_INTERVAL))
    }

    /// Resets the connection, so that the peer cannot take a cut stream for a whole one.
    pub(crate) fn give_up(&mut self, error: ChannelError) {
        self.state.extras().ends_in_reset = true;
        self.begin_abort(CloseReason::Failed(error));
    }
}

impl Turn<'_> {
    pub(super) fn begin_shutdown(&mut self) {
        // What was asked of the channel before the shutdown comes first.
        self.settle();
        // A channel that arrives during the shutdown may be told of it twice.
        if std::mem::replace(&mut self.cx.state.told_shutdown, true) {
            return;
        }
        if self.cx.state.phase == Phase::Active && !self.cx.state.is_closing {
            self.call(|handler, cx| handler.on_shutdown(cx));
        } else {
            self.cx.begin_close(CloseReason::Shutdown);
        }
    }

    pub(super) fn give_up_at_shutdown(&mut self) {
        let is_unfinished = self.cx.state.accepts_writes();
        self.cx.begin_close(CloseReason::Shutdown);
        self.settle();
        self.read_round();
        let (queued, unacknowledged) = (self.cx.state.queued(), self.cx.state.unacknowledged());
        // The end of the output counts as a byte.
        let unsent = queued
            + unacknowledged.saturating_sub(usize::from(self.cx.state.output == Half::Ended));
        if queued > 0 || is_unfinished {
            self.cx.give_up(ChannelError::ShutdownTimeout { unsent });
        } else if unsent > 0 {
            // The kernel goes on sending what it has, but only until the peer sends anything.
            self.cx.begin_abort(CloseReason::Failed(ChannelError::ShutdownTimeout { unsent }));
        }
        self.cx.state.is_over = true;
    }

    /// Netty: `AbstractUnsafe#close` and `fireChannelInactiveAndDeregister`.
    pub(super) fn end(&mut self) {
        self.cx.finish_output();
        self.cx.leave_loop();
        let state = &mut *self.cx.state;
        let (reason, socket, resets) = (state.reason(), state.socket.take(), state.ends_in_reset());
        let _ = guard(state.id.blame("a socket's destructor"), || {
            socket.filter(|_| resets).into_iter().for_each(|mut socket| socket.reset_on_close());
        });
        state.seat = None;
        tracing::debug!(executor = executor_name(), channel = %state.id, reason = ?reason.to_string(), "channel closed");
        if let Some(mailbox) = &state.mailbox {
            mailbox.end(reason.clone());
        }
        state.fail_queues(&reason.to_error());

        if state.phase == Phase::Active {
            self.call_regardless(|handler, cx| handler.on_inactive(cx, &reason));
        } else if state.phase == Phase::Handshaking {
            self.cx.log_failure(&reason);
        }
        if self.cx.state.told_registered {
            self.call_regardless(|handler, cx| handler.on_unregistered(cx));
        }
        self.cx.remove_all_timers();
    }
}

impl State {
    pub(super) fn reason(&self) -> CloseReason {
        let reason = self.extras.as_ref().and_then(|extras| extras.reason.as_deref());
        reason.cloned().unwrap_or(CloseReason::Closed)
    }

    /// The first reason stands, unless a later one means that bytes were lost after all.
    pub(super) fn set_reason(&mut self, reason: CloseReason) {
        let is_graver =
            matches!(reason, CloseReason::Failed(_) | CloseReason::Aborted) && !self.has_failed();
        let (is_over, slot) = (self.is_over, &mut self.extras().reason);
        if slot.is_none() || is_graver && !is_over {
            *slot = Some(Box::new(reason));
        }
    }

    /// Once a write has taken the error of a reset, a read finds what looks like the end of input.
    /// A broken pipe is different: the peer had ended its output first.
    pub(super) fn note_taken_reset(&mut self) {
        if self.is_broken
            && self.input == Half::Open
            && let CloseReason::Failed(error) = self.reason()
            && error.io_kind() != Some(ErrorKind::BrokenPipe)
        {
            self.extras().input_error = Some(Box::new(error));
        }
    }

    pub(super) fn output_is_cut(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.output_is_cut)
    }

    fn ends_in_reset(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.ends_in_reset)
    }

    fn has_failed(&self) -> bool {
        let reason = self.extras.as_ref().and_then(|extras| extras.reason.as_ref());
        reason.is_some_and(|reason| reason.error().is_some())
    }

    /// Bytes that the socket has taken and the peer has not.
    pub(super) fn unacknowledged(&self) -> usize {
        self.socket.as_ref().map_or(0, |socket| socket.unacknowledged())
    }
}
