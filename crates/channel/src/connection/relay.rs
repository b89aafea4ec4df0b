//! Two channels joined, so that each sends what the other reads.

use std::io::ErrorKind;

use super::state::Phase;
use super::{Connection, State};
use crate::transport::{Spliced, os};
use crate::{Channel, ChannelError, CloseReason, Context};

/// `splice` takes more system calls than a copy, so it is tried only after a read this large.
const SPLICE_FROM: usize = 16 * 1024;

pub(super) struct Relay {
    other: Channel,
    is_bulk: bool,
}

impl Context<'_> {
    pub(crate) fn begin_relay(&mut self, other: Channel) {
        // The other's end is heard through its promise, so it may come at any time, even before
        // this.
        let this = self.channel();
        other.closed().on_complete(move |end| this.execute(|cx| cx.follow_other_side(end)));
        let extras = self.state.extras();
        extras.links.push(other.clone());
        extras.relay = Some(Box::new(Relay { other, is_bulk: false }));
        (self.state.paused, self.state.held, self.state.reoffer) = (false, false, true);
        if self.state.input_ended() {
            self.forward_end(&[]);
        }
    }

    fn follow_other_side(&mut self, end: Result<(), ChannelError>) {
        let was_aborted = self.state.relay().is_some_and(|it| it.other.mailbox.was_aborted());
        let error = match end {
            Ok(()) if was_aborted => ChannelError::other("the relay's other side was aborted"),
            Ok(()) => return self.close(),
            Err(error) => error,
        };
        self.begin_close(CloseReason::Failed(error));
    }

    /// Passes `bytes` on, and says whether this is a relay.
    #[inline]
    pub(super) fn forward(&mut self, bytes: &[u8]) -> bool {
        let Some(relay) = self.state.relay() else { return false };
        relay.is_bulk = bytes.len() >= SPLICE_FROM;
        match relay.other.write(bytes) {
            // The other side is ending, and this one will hear how.
            Ok(()) | Err(ChannelError::Closed) => {}
            Err(error) => self.give_up(error),
        }
        true
    }

    /// Passes on the end of input, and says whether this is a relay.
    pub(super) fn forward_end(&mut self, unread: &[u8]) -> bool {
        // A channel that is full refuses even an empty write.
        if !unread.is_empty() {
            self.forward(unread);
        }
        self.state.relay().map(|relay| relay.other.shutdown_output()).is_some()
    }

    /// Tries to move input straight to the other's socket, and says whether it did.
    pub(super) fn splice(&mut self) -> bool {
        let state = &mut *self.state;
        let is_plain = state.layers.is_empty() && state.tail.is_none() && !state.is_closing;
        let doorbell = state
            .relay()
            .filter(|relay| is_plain && relay.is_bulk)
            .and_then(|it| it.other.mailbox.doorbell());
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
        let (Some(from), Some(to)) = (&mut state.socket, &other.socket) else { return false };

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
                    let _ = relay.other.write_shared(unsent.into());
                }
            }
            // Like a short read, this shows that nothing is left, unless the event was unusual.
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                state.ready.readable = state.ready.read_until_blocked;
                return !state.ready.readable;
            }
            Err(error) => self.begin_abort(CloseReason::Failed(error.into())),
        }
        self.note_read();
        true
    }
}

impl State {
    #[inline]
    pub(crate) fn is_relay(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.relay.is_some())
    }

    /// A relay does not know where its messages end, so only a reset shows that one was cut.
    pub(super) fn cut_relay(&mut self) {
        if self.is_relay() {
            let extras = self.extras();
            (extras.output_is_cut, extras.ends_in_reset) = (true, true);
        }
    }

    /// Even after a whole stream, the peer should hear that what it sends goes nowhere. But a reset
    /// destroys what is still on its way, so it needs a system that says when nothing is.
    pub(super) fn fail_relay(&mut self) {
        if self.accepts_writes() {
            self.cut_relay();
        } else if self.is_relay() {
            self.extras().ends_in_reset |= os::SEES_ACKNOWLEDGEMENTS;
        }
    }

    #[inline]
    fn relay(&mut self) -> Option<&mut Relay> {
        self.extras.as_mut()?.relay.as_deref_mut()
    }

    /// Whether bytes put straight on the socket would overtake nothing, and bypass nothing.
    fn is_clear_to_send(&self) -> bool {
        let has_mail = self.mailbox.as_ref().is_some_and(|mailbox| mailbox.has_mail());
        self.phase == Phase::Active
            && self.accepts_writes()
            && self.layers.is_empty()
            && self.queued() == 0
            && !has_mail
    }
}
