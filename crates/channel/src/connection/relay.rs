//! Two channels joined, so that each sends what the other reads.

use std::io::ErrorKind;

use super::lifecycle::{Input, Output};
use super::{Connection, Machine, State};
use crate::mailbox::Milestone;
use crate::transport::Spliced;
use crate::{Channel, ChannelError, CloseReason};

impl Machine<'_> {
    pub(crate) fn relay(&mut self, other: &Channel) {
        let this = self.handle();
        other.execute(move |other| other.machine.begin_relay(this));
        self.begin_relay(other.unowned());
    }

    fn begin_relay(&mut self, other: Channel) {
        // The other's end is heard through its promise, so it may come at any time, even before
        // this.
        let this = self.handle();
        let closed = other.mailbox.promise(Milestone::ClosedCleanly);
        closed.on_complete(move |end| this.execute(|cx| cx.machine.follow_other_side(end)));
        let extras = self.state.extras();
        extras.links.push(other.clone());
        extras.relay = Some(other);
        self.state.pauses.by_user = false;
        self.state.pauses.by_handler = false;
        self.state.reoffer = true;
        if self.state.lifecycle.input() == Input::Ended {
            self.forward_end(&[]);
        }
    }

    /// A relay does not know where its messages end, so only a reset shows that one was cut. Even
    /// after a whole stream, the peer should hear that what it sends goes nowhere.
    fn follow_other_side(&mut self, end: Result<(), ChannelError>) {
        let lifecycle = self.state.lifecycle;
        let has_finished = lifecycle.input() == Input::Ended && lifecycle.output() != Output::Open;
        match end {
            Ok(()) if has_finished || !lifecycle.is_running() => {}
            Ok(()) => self.reset(CloseReason::Failed(ChannelError::other(
                "the relay's other side was closed before both directions had ended",
            ))),
            Err(error @ ChannelError::ShutdownTimeout { .. }) => {
                self.abort(CloseReason::Failed(error))
            }
            Err(error) => self.reset(CloseReason::Failed(error)),
        }
    }

    /// This side has ended. Its server has drained only when the other side has too.
    pub(super) fn keep_drain_for_other_side(&self) {
        if let (Some(other), Some(seat)) = (self.state.relay(), &self.state.seat) {
            let work = seat.follow_up();
            other.closed().on_complete(move |_| drop(work));
        }
    }

    /// Passes `bytes` on, and says whether this is a relay.
    #[inline]
    pub(super) fn forward(&mut self, bytes: &[u8]) -> bool {
        let Some(other) = self.state.relay() else { return false };
        match other.write(bytes) {
            // The other side is ending, and this one will hear how.
            Ok(()) | Err(ChannelError::Closed) => {}
            Err(error) => self.abort(CloseReason::Failed(error)),
        }
        true
    }

    /// Passes on the end of input, and says whether this is a relay.
    pub(super) fn forward_end(&mut self, unread: &[u8]) -> bool {
        // A channel that is full refuses even an empty write.
        if !unread.is_empty() {
            self.forward(unread);
        }
        let Some(other) = self.state.relay() else { return false };
        if self.state.lifecycle.is_running() {
            other.shutdown_output();
        }
        true
    }

    /// Tries to move input straight to the other's socket, and says whether it did.
    pub(super) fn splice(&mut self) -> bool {
        let state = &mut *self.state;
        let is_plain =
            state.layers.is_empty() && state.tail.is_none() && state.lifecycle.is_running();
        // `splice` takes more system calls than a copy, so it is tried only after a large read.
        let is_bulk = state.large_reads & 1 == 1;
        let doorbell =
            state.relay().filter(|_| is_plain && is_bulk).and_then(|it| it.mailbox.doorbell());
        let Some(other) =
            doorbell.and_then(|doorbell| Connection::behind(&doorbell, &self.home.hub))
        else {
            return false;
        };
        // It is borrowed if a channel is relayed to itself.
        let Ok(mut other) = other.occupant.try_borrow_mut() else { return false };
        let Some(other) = other.as_mut().map(|it| &mut it.state).filter(|it| it.is_clear_to_send())
        else {
            return false;
        };
        let (Some(from), Some(to)) = (state.socket.as_mut(), other.socket.as_ref()) else {
            return false;
        };

        match from.splice(&self.home.hub.event_loop, &**to) {
            Ok(None) => return false,
            Ok(Some(Spliced { sent, unsent, may_hide_reset })) => {
                other.sent += sent as u64;
                other.extras().splice_may_hide_reset = may_hide_reset;
                self.home.hub.meters.count_read(sent + unsent.len());
                self.home.hub.meters.count_written(sent);
                if let Some(relay) = state.relay().filter(|_| !unsent.is_empty()) {
                    // Nothing is queued there, so only an output that has just been closed can
                    // refuse. The other side's next turn writes this before it reads.
                    let _ = relay.write_shared(unsent.into());
                }
            }
            // Like a short read, this shows that nothing is left, unless the event was unusual.
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                state.ready.readable = state.ready.read_until_blocked;
                return !state.ready.readable;
            }
            Err(error) => self.abort(CloseReason::Failed(error.into())),
        }
        self.note_read();
        true
    }
}

impl State {
    #[inline]
    pub(crate) fn is_relay(&self) -> bool {
        self.relay().is_some()
    }

    #[inline]
    fn relay(&self) -> Option<&Channel> {
        self.extras.as_ref()?.relay.as_ref()
    }

    /// Whether bytes put straight on the socket would overtake nothing, and bypass nothing.
    fn is_clear_to_send(&self) -> bool {
        self.lifecycle.is_active()
            && self.lifecycle.output() == Output::Open
            && self.layers.is_empty()
            && self.queued() == 0
            && !self.is_waiting
            && !self.has_mail()
    }
}
