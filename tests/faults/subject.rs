//! The handler under test, which does things at random and records what it is told.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use nio_loop::prelude::*;

use crate::{Dice, stream};

/// What is known of one channel. A handler's own panics are caught, so it lists its complaints.
#[derive(Default)]
pub(crate) struct Record {
    pub(crate) complaints: Vec<&'static str>,
    pub(crate) written: usize,
    pub(crate) consumed: usize,
    pub(crate) seen: usize,
    pub(crate) socket_read: usize,
    pub(crate) socket_written: usize,
    /// Each with the number of bytes that it vouches for.
    pub(crate) flushes: Vec<(usize, ChannelPromise)>,
    pub(crate) is_registered: bool,
    pub(crate) was_active: bool,
    pub(crate) input_ended: bool,
    pub(crate) reason: Option<CloseReason>,
    pub(crate) is_calm: bool,
    is_unwritable: bool,
    timers: Vec<(ChannelTimer, Time)>,
}

impl Record {
    fn expect(&mut self, holds: bool, complaint: &'static str) {
        self.complaints.extend((!holds).then_some(complaint));
    }
}

#[derive(Clone, Default)]
pub(crate) struct Shared(pub(crate) Arc<Mutex<Record>>);

impl Shared {
    pub(crate) fn get(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap()
    }
}

#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) dice: Dice,
    pub(crate) shared: Shared,
}

impl Subject {
    /// One random use of a context.
    pub(crate) fn act(&self, cx: &mut Context<'_>) {
        if self.shared.get().is_calm {
            return;
        }
        match self.dice.below(200) {
            0 => cx.close(),
            1 => cx.abort(),
            2 => cx.shutdown_output(),
            3..15 => cx.pause(),
            15..45 => cx.resume(),
            45..60 => {
                let flush = (self.shared.get().written, cx.flushed());
                self.shared.get().flushes.push(flush);
            }
            60..70 => {
                let delay = Duration::from_millis(self.dice.size() as u64);
                let timer = (cx.schedule(delay), cx.event_loop().local().now() + delay);
                self.shared.get().timers.push(timer);
            }
            70..130 => self.write(cx),
            _ => {}
        }
        self.dice.maybe_panic(40);
    }

    fn write(&self, cx: &mut Context<'_>) {
        // The closure is called only while the output is open.
        if cx.write_with(|_| Err(())).is_err() {
            let bytes = stream(self.shared.get().written, self.dice.size());
            self.shared.get().written += bytes.len();
            match self.dice.below(2) {
                0 => cx.write(bytes),
                _ => cx.write_shared(Bytes::from_static(bytes)),
            }
        }
    }

    fn event(&self, cx: &mut Context<'_>, check: impl FnOnce(&mut Record)) {
        let mut record = self.shared.get();
        let is_live = record.is_registered && record.was_active && record.reason.is_none();
        record.expect(is_live, "an event came while the channel was not active on a loop");
        check(&mut record);
        drop(record);
        self.act(cx);
    }
}

/// The same, with a destructor that may panic.
pub(crate) struct Handler(pub(crate) Subject);

impl ChannelHandler for Handler {
    fn on_registered(&mut self, cx: &mut Context<'_>) {
        let mut record = self.0.shared.get();
        let was_registered = std::mem::replace(&mut record.is_registered, true);
        record.expect(!was_registered, "registered twice");
        drop(record);
        self.0.act(cx);
    }

    fn on_active(&mut self, cx: &mut Context<'_>) {
        let was_active = std::mem::replace(&mut self.0.shared.get().was_active, true);
        self.0.event(cx, |record| record.expect(!was_active, "active twice"));
    }

    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        let unread = if self.0.dice.below(3) == 0 { self.0.dice.below(bytes.len() + 1) } else { 0 };
        cx.unread(unread);
        self.0.event(cx, |record| {
            record.expect(bytes == stream(record.consumed, bytes.len()), "read the wrong bytes");
            record.expect(!record.input_ended, "read after the end");
            record.seen = record.consumed + bytes.len();
            record.consumed = record.seen - unread;
        });
    }

    fn on_read_complete(&mut self, cx: &mut Context<'_>) {
        self.0.event(cx, |_| ());
    }

    fn on_writability_changed(&mut self, cx: &mut Context<'_>, writable: bool) {
        self.0.event(cx, |record| {
            let was_unwritable = std::mem::replace(&mut record.is_unwritable, !writable);
            record.expect(was_unwritable == writable, "writability did not alternate");
        });
    }

    fn on_timer(&mut self, cx: &mut Context<'_>, timer: ChannelTimer) {
        let mut record = self.0.shared.get();
        let set = record.timers.extract_if(.., |(id, _)| *id == timer).next();
        let is_due = set.is_some_and(|(_, due)| due <= cx.event_loop().local().now());
        record.expect(is_due, "a timer fired early or twice");
        drop(record);
        self.0.act(cx);
    }

    fn on_input_closed(&mut self, cx: &mut Context<'_>, unread: &[u8]) {
        self.0.event(cx, |record| {
            record.expect(unread == stream(record.consumed, unread.len()), "the tail is wrong");
            record.seen = record.consumed + unread.len();
            let had_ended = std::mem::replace(&mut record.input_ended, true);
            record.expect(!had_ended, "the input ended twice");
        });
        if self.0.dice.below(2) == 0 {
            cx.close();
        }
    }

    fn on_inactive(&mut self, cx: &mut Context<'_>, reason: &CloseReason) {
        self.0.event(cx, |record| record.reason = Some(reason.clone()));
    }

    fn on_unregistered(&mut self, cx: &mut Context<'_>) {
        let mut record = self.0.shared.get();
        let was_registered = std::mem::take(&mut record.is_registered);
        record.expect(was_registered, "unregistered twice");
        drop(record);
        self.0.act(cx);
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        self.0.dice.maybe_panic(2);
    }
}
