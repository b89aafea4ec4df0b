//! What must be true of a channel, and of what its peer has seen.

use std::sync::Arc;

use nio_loop::event_loop::RegisterError;
use nio_loop::prelude::*;

use super::link::{Kind, Link};
use super::model::{Expected, Owner};
use super::subject::Record;
use crate::coverage::Coverage;
use crate::dice::ON_PURPOSE;
use crate::peer::Ending;

impl Link {
    /// The faults have ended, the jobs have finished, and the peer has read all that came.
    /// If `has_had_time`, no time-out or budget can have ended the channel.
    pub(super) fn judge_when_calm(&self, has_had_time: bool) {
        if self.peer.has_left() {
            return;
        }
        let record = self.subject.record();
        let _explain = Explain(self, &record);
        let expected = record.output.expected(record.has_panicked);

        if has_had_time && !record.was_aborted && !self.wire.has_failed() {
            let owed = expected.sure_until.unwrap_or(expected.visible().len());
            assert!(self.peer.received.len() >= owed, "complete output was not sent");
            if expected.is_finished() && expected.sure_until.is_none() {
                let wrong = if expected.has_dropped_data() { Ending::Clean } else { Ending::Reset };
                assert_ne!(self.peer.ending, Some(wrong), "the wrong end");
            }
            assert!(expected.end.is_none() || self.peer.ending.is_some(), "the end is stuck");
        }

        if !self.channel.is_open() {
            return;
        }
        assert!(self.channel.event_loop().is_some(), "a channel is on no loop");
        if !self.channel.is_writable() {
            assert!(self.channel.writable().is_done(), "an empty channel is not writable");
            return;
        }
        assert_eq!(self.peer.received.len(), expected.bytes.len(), "output is stuck");
        if !record.is_asleep {
            assert_eq!(record.seen, self.peer.sent, "input is stuck");
            assert_eq!(record.input_ended, self.peer.has_finished, "the end of input is stuck");
        }
    }

    /// The loops have ended. If `may_be_stranded`, a shutdown may have timed out during a move.
    pub(super) fn judge(&self, may_be_stranded: bool, coverage: &mut Coverage) {
        let record = self.subject.record();
        let _explain = Explain(self, &record);
        let expected = record.output.expected(record.has_panicked);
        assert!(self.subject.is_last_clone(), "a handler, a call or a future is alive");
        assert_eq!(Arc::strong_count(&self.wire), 1, "a socket or a stage is alive");
        assert!(!record.is_registered, "the handler was not told that it had left");

        self.judge_output(&record, &expected);
        self.judge_promises(&expected);
        if record.input_ended {
            let has_ended = self.peer.has_finished || self.peer.has_left_quietly;
            assert!(has_ended, "the input ended by itself");
            assert_eq!(record.seen, self.peer.sent, "the input ended early");
        }
        self.judge_reason(&record, &expected, may_be_stranded);
        self.note_coverage(&record, &expected, coverage);
    }

    fn judge_output(&self, record: &Record, expected: &Expected) {
        assert!(expected.visible().starts_with(&self.peer.received), "sent the wrong bytes");
        assert!(self.peer.ending.is_some() || self.peer.has_left(), "the peer saw no end");
        if self.peer.ending == Some(Ending::Clean) {
            assert_eq!(self.peer.received.len(), expected.bytes.len(), "a cut stream looks whole");
            assert!(!expected.has_hole, "a stream with a missing reply looks whole");
            let was_drained = expected.end.is_none() && record.is_reading;
            assert!(expected.is_finished() || was_drained, "a clean end that nobody asked for");
        }
    }

    fn judge_promises(&self, expected: &Expected) {
        for (vouched, flush) in &expected.flushes {
            if flush.result().expect("a flush is pending").is_ok() {
                assert!(self.has_sent(*vouched), "a flush lied");
            }
        }
        // Now that the channel has ended, `close` only reports how.
        for end in self.ends.iter().chain([&self.channel.close()]) {
            if end.result().expect("a close is pending").is_ok() {
                assert!(self.has_sent(expected.bytes.len()), "a close is Ok, but bytes were lost");
                assert_ne!(self.peer.ending, Some(Ending::Reset), "a close is Ok, but it reset");
            }
        }
        assert!(self.moves.iter().all(Promise::is_done), "a move is pending");
    }

    /// A peer that has left cannot say, so then the socket's count stands in.
    fn has_sent(&self, len: usize) -> bool {
        len <= if self.peer.has_left() { self.wire.written() } else { self.peer.received.len() }
    }

    /// Every failure must have a cause that the test gave it. A move is not one.
    fn judge_reason(&self, record: &Record, expected: &Expected, may_be_stranded: bool) {
        let closed = self.channel.closed().result().expect("the channel has not ended");
        match &record.reason {
            Some(reason) => assert_eq!(closed.is_err(), reason.error().is_some()),
            None if record.was_active => {
                assert!(matches!(closed, Err(ChannelError::Register(_))), "no `on_inactive`");
            }
            None => {}
        }
        let Some(Err(error)) = self.channel.close().result() else { return };
        let is_wire_broken = self.wire.has_failed() || self.peer.has_left();
        let has_cause = match &error {
            ChannelError::Aborted => record.was_aborted || expected.cut_at.is_some(),
            ChannelError::Io(_) => is_wire_broken,
            ChannelError::Register(_) => may_be_stranded,
            ChannelError::Executor(Failure::Panicked(panic)) => panic.message() == ON_PURPOSE,
            ChannelError::Other(error) => {
                // A future returns the errors of its stream, such as that it has been closed.
                let is_from_stream = self.kind == Kind::Stream && error.is::<std::io::Error>();
                let is_from_tls = self.peer.speaks_tls() && is_wire_broken;
                error.to_string() == ON_PURPOSE || is_from_stream || is_from_tls
            }
            ChannelError::Stalled { .. }
            | ChannelError::Overloaded { .. }
            | ChannelError::ShutdownTimeout { .. } => true,
            _ => false,
        };
        assert!(has_cause, "the channel failed without a cause: {error:?}");
    }

    fn note_coverage(&self, record: &Record, expected: &Expected, coverage: &mut Coverage) {
        coverage.note(match self.kind {
            Kind::Raw => "channel: raw",
            Kind::Pipeline => "channel: pipeline",
            Kind::Stream => "channel: stream",
        });
        for outcome in self.moves.iter().filter_map(Promise::result) {
            let has_overlapped = matches!(outcome, Err(RegisterError::Moving));
            coverage.note_if(outcome.is_ok(), "channel: moved");
            coverage.note_if(has_overlapped, "channel: two moves overlapped");
        }
        let output = &record.output;
        coverage.note_if(output.has_written(Owner::Call), "output: a call wrote");
        coverage.note_if(output.has_written(Owner::Reply), "output: a reply wrote");
        coverage.note_if(output.has_written_in_nested_reply(), "output: a nested reply wrote");
        coverage.note_if(expected.has_dropped_data(), "output: data was dropped behind a cut");
        match (self.peer.ending, self.peer.speaks_tls()) {
            (Some(Ending::Clean), false) => coverage.note("peer: a clean end"),
            (Some(Ending::Reset), false) => coverage.note("peer: a reset"),
            (Some(Ending::Clean), true) => coverage.note("peer: close_notify"),
            (Some(Ending::Reset), true) => coverage.note("peer: TLS was cut"),
            _ => {}
        }
        if let Some(reason) = &record.reason {
            coverage.note(name_of(reason));
        }
    }
}

fn name_of(reason: &CloseReason) -> &'static str {
    match reason {
        CloseReason::Closed => "reason: closed",
        CloseReason::PeerClosed => "reason: peer",
        CloseReason::Shutdown => "reason: shutdown",
        CloseReason::Aborted => "reason: aborted",
        CloseReason::Failed(ChannelError::Io(_)) => "reason: io",
        CloseReason::Failed(ChannelError::Executor(Failure::Panicked(_))) => "reason: panic",
        CloseReason::Failed(ChannelError::Stalled { .. }) => "reason: stalled",
        CloseReason::Failed(ChannelError::Overloaded { .. }) => "reason: overloaded",
        CloseReason::Failed(ChannelError::ShutdownTimeout { .. }) => "reason: time-out",
        _ => "reason: error",
    }
}

/// Prints what is known of the channel, if a check fails.
struct Explain<'a>(&'a Link, &'a Record);

impl Drop for Explain<'_> {
    fn drop(&mut self) {
        let Self(Link { kind, channel, peer, .. }, record) = self;
        if std::thread::panicking() {
            let (closed, has_tls) = (channel.closed().result(), peer.speaks_tls());
            eprintln!("{kind:?}, TLS: {has_tls}, closed: {closed:?}, reason: {:?}", record.reason);
            eprintln!("the peer has {} bytes, and then {:?}", peer.received.len(), peer.ending);
            eprintln!("{:?}", record.output);
        }
    }
}
