//! The random uses of a context, and the record of all that happens to one channel.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nio_loop::prelude::*;

use super::model::{BACK, End, Entry, Model, Piece, PlaceId};
use crate::dice::{Dice, ON_PURPOSE};

/// What is known of one channel.
#[derive(Default)]
pub(super) struct Record {
    pub(super) output: Model,
    /// How much of the input has been used up, and how much has been offered.
    pub(super) consumed: usize,
    pub(super) seen: usize,
    pub(super) input_ended: bool,
    /// Left here for the test by the first event, since the channel may never become active.
    pub(super) channel: Option<Channel>,
    pub(super) is_registered: bool,
    pub(super) was_active: bool,
    pub(super) is_unwritable: bool,
    pub(super) reason: Option<CloseReason>,
    pub(super) timers: Vec<(ChannelTimer, Time)>,
    /// The jobs that the test has yet to finish.
    pub(super) jobs: Vec<Completer<()>>,
    pub(super) was_aborted: bool,
    pub(super) has_panicked: bool,
    /// The future waits for input, so a shutdown may take the channel for idle and close it.
    pub(super) is_reading: bool,
    pub(super) is_asleep: bool,
    /// Nothing more is done at random.
    pub(super) is_calm: bool,
}

#[derive(Clone)]
pub(super) struct Subject {
    pub(super) dice: Dice,
    record: Arc<Mutex<Record>>,
}

impl Subject {
    pub(super) fn new(dice: &Dice) -> Self {
        Self { dice: dice.clone(), record: Arc::default() }
    }

    pub(super) fn record(&self) -> MutexGuard<'_, Record> {
        // A check that fails under the lock has been reported. More panics would only hide it.
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_last_clone(&self) -> bool {
        Arc::strong_count(&self.record) == 1
    }

    /// The work of `place` begins.
    pub(super) fn enter(&self, cx: &mut Context<'_>, place: PlaceId) {
        let is_open = is_open(cx);
        self.record().output.enter(place, is_open);
    }

    /// The whole of a call from a handle.
    pub(super) fn call(&self, cx: &mut Context<'_>, place: PlaceId) {
        self.enter(cx, place);
        for _ in 0..=self.dice.below(2) {
            self.act(cx, place);
        }
    }

    /// One random use of a context, by the code that writes to `place`.
    pub(super) fn act(&self, cx: &mut Context<'_>, place: PlaceId) {
        if self.record().is_calm {
            return;
        }
        match self.dice.below(400) {
            0..2 => self.close(cx, place),
            2 => self.reset(cx, place),
            3 => self.abort(cx, place),
            4..6 => {
                self.add(cx, place, Entry::End(End::Finish));
                cx.shutdown_output();
            }
            6..30 => cx.pause(),
            30..90 => cx.resume(),
            90..120 => {
                let flush = cx.flushed();
                if !self.add(cx, place, Entry::Flush(flush.clone())) {
                    assert!(matches!(flush.result(), Some(Err(_))), "a closed output took a flush");
                }
            }
            120..140 => {
                let delay = Duration::from_millis(self.dice.size() as u64);
                let timer = (cx.schedule(delay), cx.event_loop().local().now() + delay);
                self.record().timers.push(timer);
            }
            140..260 => self.write(cx, place),
            _ => {}
        }
        if self.dice.strikes(60) {
            self.note_reset(cx, place);
            self.record().has_panicked = true;
            test_support::fail(ON_PURPOSE);
        }
    }

    /// Adds `entry` to the model if the output is open, and says whether it is.
    pub(super) fn add(&self, cx: &mut Context<'_>, place: PlaceId, entry: Entry) -> bool {
        let is_open = is_open(cx);
        if is_open {
            self.record().output.add(place, entry);
        }
        is_open
    }

    pub(super) fn close(&self, cx: &mut Context<'_>, place: PlaceId) {
        let is_open = is_open(cx);
        self.record().output.close(place, is_open);
        if self.dice.one_in(4) { cx.fail(ON_PURPOSE) } else { cx.close() }
    }

    /// Not `drain`, since the model must know the place of the end. `servers` tests that.
    pub(super) fn close_for_shutdown(&self, cx: &mut Context<'_>) {
        self.add(cx, BACK, Entry::End(End::Finish));
        cx.close();
    }

    pub(super) fn reset(&self, cx: &mut Context<'_>, place: PlaceId) {
        self.note_reset(cx, place);
        cx.reset_with(ON_PURPOSE);
    }

    fn abort(&self, cx: &mut Context<'_>, place: PlaceId) {
        self.note_reset(cx, place);
        self.record().was_aborted = true;
        cx.abort();
    }

    fn note_reset(&self, cx: &mut Context<'_>, place: PlaceId) {
        let is_open = is_open(cx);
        self.record().output.reset(place, is_open);
    }

    /// Writes to a closed output too, where the bytes must go nowhere.
    fn write(&self, cx: &mut Context<'_>, place: PlaceId) {
        let bytes = self.dice.bytes(self.dice.size());
        self.add(cx, place, Entry::Bytes(Piece(bytes)));
        match self.dice.below(3) {
            0 => cx.write(bytes),
            1 => cx.write_shared(Bytes::from_static(bytes)),
            _ => {
                let Ok(()) = cx.write_with(|output| {
                    output.extend_from_slice(bytes);
                    Ok::<(), std::convert::Infallible>(())
                });
            }
        }
    }
}

/// Whether the running code may write. The closure is called only if it may.
pub(super) fn is_open(cx: &mut Context<'_>) -> bool {
    cx.write_with(|_| Err(())).is_err()
}

/// Whether the output is open, as a handle sees it.
pub(super) fn takes_writes(channel: &Channel) -> bool {
    !matches!(channel.writable().result(), Some(Err(_)))
}
