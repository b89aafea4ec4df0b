//! Holding places in the output, and filling them in their turn. `waiting.rs` has the queue.

use std::collections::VecDeque;
use std::mem;

use super::lifecycle::Life;
use super::turn::Turn;
use super::waiting::{Place, Purpose, Segment, Waiting, Work};
use super::{Event, Machine, State};
use crate::CloseReason;

/// Where in the output the running code writes. The last three say how the work of a place has
/// ended the output, from the mildest to the gravest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cursor {
    /// At the back, as a handler's callbacks do.
    Back,
    /// In a place that was held for it.
    Place,
    Finished,
    Closed,
    Failed,
}

impl Turn<'_> {
    /// Runs the work that is ready. What that adds waits for the next round.
    pub(super) fn fill_places(&mut self) {
        for _ in 0..self.cx.machine.state.waiting().map_or(0, Waiting::len) {
            self.replace_handler();
            let machine = &mut self.cx.machine;
            if machine.state.lifecycle.is_over() {
                return;
            }
            while machine.state.gives_up_on_job() {
                machine.give_up_on_job();
            }
            let Some((place, behind)) = machine.state.waiting_mut().pop_ready_place() else {
                break;
            };
            self.fill(place, behind);
        }
        self.cx.machine.release_bytes();
    }

    fn fill(&mut self, place: Place, behind: VecDeque<Segment>) {
        self.cx.machine.cursor = if place.may_write { Cursor::Place } else { Cursor::Finished };
        match place.work.into_event() {
            Some(Event::Run(task)) => task(&mut self.cx),
            Some(Event::User(event)) if !self.cx.machine.state.has_panicked => {
                self.call(|handler, cx| handler.on_event(cx, event));
            }
            // A handler that has panicked cannot write this part of the stream.
            _ => self.cx.machine.cursor = Cursor::Failed,
        }

        let machine = &mut self.cx.machine;
        let cursor = mem::replace(&mut machine.cursor, Cursor::Back);
        // A reply is written as if its request had been answered at once, so a close in it comes
        // ahead of the later replies. A close from a handle joins the back, as any other does.
        let is_last =
            cursor == Cursor::Failed || cursor == Cursor::Closed && place.purpose != Purpose::Call;
        if place.may_write && is_last {
            let has_lost_data = machine.discard(behind);
            if has_lost_data || cursor == Cursor::Failed {
                machine.state.set_reason(CloseReason::Aborted);
                machine.state.lifecycle.cut_output();
            }
        } else {
            machine.state.waiting_mut().restore(behind);
        }
        machine.release_bytes();
    }
}

impl Machine<'_> {
    /// Holds the next place in the output for `work`.
    pub(crate) fn hold_place(&mut self, purpose: Purpose, work: Work) {
        self.take_mail();
        self.hold_place_before_mail(purpose, work);
    }

    pub(crate) fn hold_place_before_mail(&mut self, purpose: Purpose, work: Work) {
        let place = Place { purpose, work, may_write: self.accepts_writes() };
        self.state.waiting_mut().push(Segment::Place(place), self.cursor != Cursor::Back);
        self.state.note_waiting();
    }

    fn give_up_on_job(&mut self) {
        let error = self.state.reason().to_error();
        // A job that was started after the end of the output is no part of the stream.
        if self.state.waiting_mut().discard_first_if_muted(&error) {
            self.release_bytes();
        } else {
            self.discard_waiting();
            self.state.lifecycle.cut_output();
        }
    }

    /// Drops all the output that waits behind a place.
    pub(super) fn discard_waiting(&mut self) {
        if self.state.is_waiting {
            let replies = self.state.waiting_mut().take_replies();
            self.discard(replies);
            self.release_bytes();
        }
    }

    /// Says whether any of it had been written already.
    fn discard(&mut self, behind: VecDeque<Segment>) -> bool {
        let error = self.state.reason().to_error();
        let waiting = self.state.waiting_mut();
        let had_switch = waiting.has_switch();
        let has_lost_data = waiting.discard(behind, &error);
        // The input that waited for the switch is not meant for this handler.
        if had_switch && self.state.lifecycle.is_running() {
            self.state.lifecycle.reset();
        }
        has_lost_data
    }

    /// Passes on the bytes that no place holds back any more.
    pub(super) fn release_bytes(&mut self) {
        if !self.state.is_waiting {
            return;
        }
        while let Some(mut bytes) = self.state.waiting_mut().pop_ready_bytes() {
            self.home.hub.pool.fill(self.state.top_queue()).append(&mut bytes);
        }
        self.state.note_waiting();
        self.state.is_waiting = self.state.waiting_mut().len() > 0;
        self.state.extras().waiting.take_if(|waiting| !waiting.is_worth_keeping());
    }
}

impl State {
    #[inline]
    pub(super) fn waiting(&self) -> Option<&Waiting> {
        if self.is_waiting { self.extras.as_ref()?.waiting.as_deref() } else { None }
    }

    pub(super) fn waiting_mut(&mut self) -> &mut Waiting {
        self.is_waiting = true;
        self.extras().waiting.get_or_insert_default()
    }

    /// Pauses or resumes the input for what waits.
    pub(super) fn note_waiting(&mut self) {
        // A relay's input starts no jobs.
        let is_relay = self.is_relay();
        let waiting = self.waiting_mut();
        let must_pause = waiting.has_switch() || waiting.is_full() && !is_relay;
        self.reoffer |= mem::replace(&mut self.pauses.by_queue, must_pause) && !must_pause;
    }

    #[inline(never)]
    pub(super) fn has_place_to_fill(&self) -> bool {
        let has_work = |waiting: &Waiting| waiting.has_calls() || waiting.has_ready_reply();
        self.waiting().is_some_and(has_work) || self.gives_up_on_job()
    }

    /// A reset waits only for the replies that are complete.
    fn gives_up_on_job(&self) -> bool {
        self.lifecycle.life() == Life::Resetting
            && self.waiting().is_some_and(|it| it.has_replies() && !it.has_ready_reply())
    }
}
