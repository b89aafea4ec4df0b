//! Signs that a request is still in progress, for a handler that does not say so itself.

use std::mem;
use std::time::Duration;

use scheduled::Time;

use super::Machine;

/// A stream of input or output counts as finished after this much silence.
const SILENCE: Duration = Duration::from_secs(1);

/// What a channel has seen since it began to drain.
pub(super) struct Quiet {
    input_at: Time,
    bulk_at: Option<Time>,
    /// When output last went out that no input had caused.
    pushed_at: Time,
    /// What had been sent at the last look, and whether input has come since.
    sent: u64,
    has_new_input: bool,
}

/// In each of these, the caller knows that `other_timers` of the channel's timers write nothing.
impl Machine<'_> {
    /// Whether the last input has had no answer, while a timer or a handle could still give one.
    pub(crate) fn may_still_answer(&self, other_timers: usize) -> bool {
        self.state.is_unanswered && self.has_other_writers(other_timers)
    }

    /// Whether a timer or a handle may be in the middle of a reply that comes in pieces.
    pub(crate) fn may_be_pushing(&mut self, other_timers: usize) -> bool {
        let (now, sent) = (self.home.hub.now(), self.state.sent);
        // A writer that waits for room is silent because of the peer, not because it has finished.
        let is_held_back = self.state.queued() > 0;
        let quiet = self.quiet();
        let had_input = mem::take(&mut quiet.has_new_input);
        if mem::replace(&mut quiet.sent, sent) != sent && !had_input || is_held_back {
            quiet.pushed_at = now;
        }
        now < quiet.pushed_at + SILENCE && self.has_other_writers(other_timers)
    }

    /// Bytes alone do not show where a request ends. But a peer that sends large pieces, or gets no
    /// answer, is in the middle of something, even at a moment when the socket is empty.
    pub(crate) fn may_be_receiving_upload(&mut self) -> bool {
        let (now, is_unanswered) = (self.home.hub.now(), self.state.is_unanswered);
        let had_large_read = mem::take(&mut self.state.large_reads) != 0;
        let quiet = self.quiet();
        if had_large_read {
            quiet.bulk_at = Some(now);
        }
        let is_recent = |at: Time| now < at + SILENCE;
        quiet.bulk_at.is_some_and(is_recent) || is_unanswered && is_recent(quiet.input_at)
    }

    #[cold]
    pub(super) fn note_input_while_draining(&mut self) {
        let now = self.home.hub.now();
        let quiet = self.quiet();
        quiet.input_at = now;
        quiet.has_new_input = true;
    }

    fn has_other_writers(&self, other_timers: usize) -> bool {
        let timers = self.state.extras.as_ref().map_or(0, |extras| extras.timers.len());
        timers > other_timers
            || self.state.mailbox.as_ref().is_some_and(|mailbox| mailbox.has_other_writers())
    }

    /// No times are kept before the drain, so whatever came last may have come just now.
    fn quiet(&mut self) -> &mut Quiet {
        let (now, sent) = (self.home.hub.now(), self.state.sent);
        self.state.extras().quiet.get_or_insert_with(|| {
            Box::new(Quiet {
                input_at: now,
                bulk_at: None,
                pushed_at: now,
                sent,
                has_new_input: false,
            })
        })
    }
}
