//! The requests of a case. On the wire, a request is one byte: its index in this table.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::dice::Dice;

pub(super) const LONGEST_DELAY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Answered,
    /// The server writes the answer, and then finds that it was not whole.
    Fails,
    Panics,
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) delay: Duration,
    pub(super) answer: &'static [u8],
    pub(super) fate: Fate,
    /// A server has begun to work on it.
    pub(super) has_started: bool,
}

/// Clones share the table.
#[derive(Clone, Default)]
pub(super) struct Requests(Arc<Mutex<Vec<Request>>>);

impl Requests {
    pub(super) fn add(&self, dice: &Dice) -> u8 {
        let delay = LONGEST_DELAY * dice.below(6) as u32 / 5;
        // A few answers are too long for the connection to hold.
        let len = if dice.one_in(20) { 300_000 + dice.size() } else { 1 + dice.size() / 4 };
        let fate = match dice.strikes(2) {
            true => [Fate::Fails, Fate::Panics][dice.below(2)],
            false => Fate::Answered,
        };
        let mut table = self.0.lock().unwrap();
        table.push(Request { delay, answer: dice.bytes(len), fate, has_started: false });
        u8::try_from(table.len() - 1).unwrap()
    }

    pub(super) fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub(super) fn get(&self, id: u8) -> Request {
        self.0.lock().unwrap()[usize::from(id)]
    }

    pub(super) fn start(&self, id: u8) -> Request {
        self.0.lock().unwrap()[usize::from(id)].has_started = true;
        self.get(id)
    }
}
