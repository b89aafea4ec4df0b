//! A handler that checks the order of its events, and does something at random in each.

use std::any::Any;
use std::mem;

use nio_loop::prelude::*;

use super::messages::{self, Messages};
use super::model::{BACK, PlaceId};
use super::subject::{Record, Subject};
use crate::stream;

pub(super) struct Handler {
    subject: Subject,
    /// If there is one, it gets the input.
    pipeline: Option<Messages>,
}

impl Handler {
    pub(super) fn new(subject: &Subject, has_pipeline: bool) -> Self {
        let pipeline = has_pipeline.then(|| messages::pipeline(subject));
        Self { subject: subject.clone(), pipeline }
    }

    /// Checks an event that only an active channel may have.
    fn check(&self, check: impl FnOnce(&mut Record)) {
        let mut record = self.subject.record();
        let is_live = record.is_registered && record.was_active && record.reason.is_none();
        assert!(is_live, "an event came while the channel was not active on a loop");
        check(&mut record);
    }
}

impl ChannelHandler for Handler {
    fn on_registered(&mut self, cx: &mut Context<'_>) {
        let mut record = self.subject.record();
        assert!(!mem::replace(&mut record.is_registered, true), "registered twice");
        record.channel = Some(cx.channel());
        drop(record);
        self.subject.act(cx, BACK);
    }

    fn on_active(&mut self, cx: &mut Context<'_>) {
        assert!(!mem::replace(&mut self.subject.record().was_active, true), "active twice");
        self.check(|_| ());
        if let Some(pipeline) = &mut self.pipeline {
            pipeline.on_active(cx);
        }
        self.subject.act(cx, BACK);
    }

    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        self.check(|record| {
            assert!(bytes == stream(record.consumed, bytes.len()), "read the wrong bytes");
            assert!(!record.input_ended, "read after the end");
            record.seen = record.consumed + bytes.len();
        });
        if let Some(pipeline) = &mut self.pipeline {
            return pipeline.on_read(cx, bytes);
        }
        let dice = &self.subject.dice;
        let unread = if dice.one_in(3) { dice.below(bytes.len() + 1) } else { 0 };
        cx.unread(unread);
        self.subject.record().consumed += bytes.len() - unread;
        self.subject.act(cx, BACK);
    }

    fn on_read_complete(&mut self, cx: &mut Context<'_>) {
        self.check(|_| ());
        self.subject.act(cx, BACK);
    }

    fn on_writability_changed(&mut self, cx: &mut Context<'_>, writable: bool) {
        self.check(|record| {
            let was_unwritable = mem::replace(&mut record.is_unwritable, !writable);
            assert_eq!(was_unwritable, writable, "writability did not alternate");
        });
        self.subject.act(cx, BACK);
    }

    fn on_timer(&mut self, cx: &mut Context<'_>, timer: ChannelTimer) {
        let set = self.subject.record().timers.extract_if(.., |(id, _)| *id == timer).next();
        let is_due = set.is_some_and(|(_, due)| due <= cx.event_loop().local().now());
        assert!(is_due, "a timer fired early or twice");
        self.subject.act(cx, BACK);
    }

    fn on_event(&mut self, cx: &mut Context<'_>, event: Box<dyn Any + Send>) {
        match event.downcast::<PlaceId>() {
            Ok(place) => self.subject.call(cx, *place),
            Err(event) => self.pipeline.as_mut().expect("it is a reply").on_event(cx, event),
        }
    }

    fn on_input_closed(&mut self, cx: &mut Context<'_>, unread: &[u8]) {
        self.check(|record| {
            assert!(unread == stream(record.consumed, unread.len()), "the tail is wrong");
            record.seen = record.consumed + unread.len();
            assert!(!mem::replace(&mut record.input_ended, true), "the input ended twice");
        });
        if let Some(pipeline) = &mut self.pipeline {
            pipeline.on_input_closed(cx, unread);
        }
        self.subject.act(cx, BACK);
        if self.subject.dice.one_in(2) {
            self.subject.close(cx, BACK);
        }
    }

    fn on_shutdown(&mut self, cx: &mut Context<'_>) {
        self.check(|_| ());
        self.subject.act(cx, BACK);
        // Otherwise it has taken charge of closing, and may forget to.
        if !self.subject.dice.one_in(8) {
            self.subject.close_for_shutdown(cx);
        }
    }

    fn on_inactive(&mut self, cx: &mut Context<'_>, reason: &CloseReason) {
        self.check(|record| record.reason = Some(reason.clone()));
        self.subject.act(cx, BACK);
    }

    fn on_unregistered(&mut self, cx: &mut Context<'_>) {
        assert!(mem::take(&mut self.subject.record().is_registered), "unregistered twice");
        self.subject.act(cx, BACK);
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        self.subject.dice.maybe_panic(2);
    }
}
