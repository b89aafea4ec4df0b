//! A priority queue for deadlines: a hierarchical wheel, with a heap for the tick that is due.
//!
//! Time is cut into ticks of about a millisecond, and a tick is read as base-64 digits. An entry
//! later than the `cursor` hangs in the slot named by the highest digit in which it differs from
//! the cursor. So every slot is earlier than those after it on its level, and than all higher
//! levels. When the first slot comes due, the cursor moves into it and its entries are placed
//! again, each lower down. Those that the cursor has reached go to the heap, which gives the
//! exact order. An entry that is cancelled before then, as most are, never costs a comparison.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicU32, Ordering};

use slab::Slab;

use crate::Time;

const TICK_BITS: u32 = 20;
const DIGIT_BITS: u32 = 6;
const SLOTS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = (u64::BITS - TICK_BITS).div_ceil(DIGIT_BITS) as usize;
const LISTS: usize = 8;
/// Ends a slot's list.
const NIL: u32 = u32::MAX;

pub(crate) struct Wheel<T> {
    id: u32,
    entries: Slab<Entry<T>>,
    slots: Box<[Slot; LEVELS * SLOTS]>,
    /// A bit for each slot that has entries.
    occupied: [u64; LEVELS],
    cursor: u64,
    /// (deadline, serial, key). Items that were cancelled or moved are skipped when they surface.
    heap: BinaryHeap<Reverse<(Time, u64, u32)>>,
    serials: u64,
    tickets: u32,
    protected: usize,
}

struct Entry<T> {
    value: T,
    deadline: Time,
    /// Breaks ties, and tells this entry from later ones with the same key.
    serial: u64,
    place: Place,
    protected: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Slot { slot: u16, previous: u32, next: u32 },
    Heap,
    Due { ticket: u32 },
}

#[derive(Clone, Copy)]
struct Slot {
    /// Several lists, which are walked side by side so that their cache misses overlap.
    heads: [u32; LISTS],
    /// The earliest deadline put here since the slot was last empty.
    earliest: Time,
}

const EMPTY: Slot = Slot { heads: [NIL; LISTS], earliest: Time::NEVER };

/// Names a loop-local timer. Once that has fired or been cancelled, it names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimerId {
    wheel: u32,
    key: u32,
    serial: u64,
}

/// Proof that an entry came due. It lapses if the entry is removed or rescheduled.
#[derive(Clone, Copy)]
pub(crate) struct Due {
    key: u32,
    ticket: u32,
}

impl<T> Wheel<T> {
    pub(crate) fn new() -> Self {
        static WHEELS: AtomicU32 = AtomicU32::new(0);
        Self {
            id: WHEELS.fetch_add(1, Ordering::Relaxed),
            entries: Slab::new(),
            slots: Box::new([EMPTY; LEVELS * SLOTS]),
            occupied: [0; LEVELS],
            cursor: 0,
            heap: BinaryHeap::new(),
            serials: 0,
            tickets: 0,
            protected: 0,
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, deadline: Time, value: T) -> TimerId {
        self.serials += 1;
        let serial = self.serials;
        let key = u32::try_from(self.entries.vacant_key()).expect("fewer than 2^32 timers");
        let place = self.place(key, deadline, serial);
        self.entries.insert(Entry { value, deadline, serial, place, protected: false });
        TimerId { wheel: self.id, key, serial }
    }

    #[inline]
    pub(crate) fn remove(&mut self, id: TimerId) -> Option<T> {
        self.unlink(id.key, self.entry(id)?.place);
        let entry = self.entries.remove(id.key as usize);
        self.protected -= usize::from(entry.protected);
        Some(entry.value)
    }

    pub(crate) fn reschedule(&mut self, id: TimerId, deadline: Time) -> bool {
        let Some(entry) = self.entry(id) else { return false };
        self.unlink(id.key, entry.place);
        let place = self.place(id.key, deadline, id.serial);
        let entry = &mut self.entries[id.key as usize];
        (entry.deadline, entry.place) = (deadline, place);
        true
    }

    pub(crate) fn deadline(&self, id: TimerId) -> Option<Time> {
        Some(self.entry(id)?.deadline)
    }

    pub(crate) fn get_mut(&mut self, id: TimerId) -> Option<&mut T> {
        self.entry(id)?;
        Some(&mut self.entries[id.key as usize].value)
    }

    pub(crate) fn protect(&mut self, id: TimerId) {
        if self.entry(id).is_some_and(|entry| !entry.protected) {
            self.entries[id.key as usize].protected = true;
            self.protected += 1;
        }
    }

    /// The entries in firing order. Unless `all`, only those neither protected nor already due.
    pub(crate) fn ids(&self, all: bool) -> Vec<TimerId> {
        if !all && self.protected == self.len() {
            return Vec::new();
        }
        let mut chosen: Vec<_> = (self.entries.iter())
            .filter(|(_, entry)| {
                all || !(entry.protected || matches!(entry.place, Place::Due { .. }))
            })
            .map(|(key, entry)| (entry.deadline, entry.serial, key as u32))
            .collect();
        chosen.sort_unstable();
        chosen.into_iter().map(|(_, serial, key)| TimerId { wheel: self.id, key, serial }).collect()
    }

    pub(crate) fn next_deadline(&mut self) -> Option<Time> {
        match self.heap_top() {
            Some((deadline, _)) => Some(deadline),
            None => Some(self.slots[self.first_slot()?].earliest),
        }
    }

    /// Marks the first entry that is due at `now`. It stays until it is removed or rescheduled.
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<Due> {
        let (deadline, key) = loop {
            if let Some(top) = self.heap_top() {
                break top;
            }
            let slot = self.first_slot().filter(|&slot| self.slots[slot].earliest <= now)?;
            self.cascade(slot);
        };
        if deadline > now {
            return None;
        }
        self.heap.pop();
        self.tickets = self.tickets.wrapping_add(1);
        self.entries[key as usize].place = Place::Due { ticket: self.tickets };
        Some(Due { key, ticket: self.tickets })
    }

    /// The entry that `due` stands for, unless that has lapsed.
    pub(crate) fn claim(&mut self, Due { key, ticket }: Due) -> Option<(TimerId, &mut T)> {
        let entry = self.entries.get_mut(key as usize)?;
        let id = TimerId { wheel: self.id, key, serial: entry.serial };
        (entry.place == Place::Due { ticket }).then_some((id, &mut entry.value))
    }

    #[inline]
    fn entry(&self, id: TimerId) -> Option<&Entry<T>> {
        let entry = self.entries.get(id.key as usize)?;
        (id.wheel == self.id && entry.serial == id.serial).then_some(entry)
    }

    fn heap_top(&mut self) -> Option<(Time, u32)> {
        loop {
            let &Reverse((deadline, serial, key)) = self.heap.peek()?;
            let entry = self.entries.get(key as usize);
            if entry
                .is_some_and(|e| (e.deadline, e.serial, e.place) == (deadline, serial, Place::Heap))
            {
                return Some((deadline, key));
            }
            self.heap.pop();
        }
    }

    fn first_slot(&self) -> Option<usize> {
        let level = self.occupied.iter().position(|&bits| bits != 0)?;
        Some(level * SLOTS + self.occupied[level].trailing_zeros() as usize)
    }

    /// Moves the cursor into the first slot, and places that slot's entries again.
    fn cascade(&mut self, slot: usize) {
        let Slot { mut heads, earliest } = self.vacate(slot);
        self.cursor = tick(earliest);
        while heads != EMPTY.heads {
            let round = heads.map(|key| {
                self.entries.get(key as usize).map(|it| (it.deadline, it.serial, it.place))
            });
            for (key, entry) in heads.iter_mut().zip(round) {
                if let Some((deadline, serial, Place::Slot { next, .. })) = entry {
                    self.entries[*key as usize].place = self.place(*key, deadline, serial);
                    *key = next;
                }
            }
        }
    }

    /// Links `key` in where `deadline` belongs. The caller records the place in the entry.
    #[inline(always)]
    fn place(&mut self, key: u32, deadline: Time, serial: u64) -> Place {
        let tick = tick(deadline);
        if tick <= self.cursor {
            self.heap.push(Reverse((deadline, serial, key)));
            return Place::Heap;
        }
        let level = (tick ^ self.cursor).ilog2() / DIGIT_BITS;
        let digit = (tick >> (level * DIGIT_BITS)) as usize % SLOTS;
        let index = level as usize * SLOTS + digit;
        self.occupied[level as usize] |= 1 << digit;

        let slot = &mut self.slots[index];
        let next = std::mem::replace(&mut slot.heads[key as usize % LISTS], key);
        slot.earliest = slot.earliest.min(deadline);
        if let Some((previous, _)) = self.links(next) {
            *previous = key;
        }
        Place::Slot { slot: index as u16, previous: NIL, next }
    }

    #[inline]
    fn unlink(&mut self, key: u32, place: Place) {
        let Place::Slot { slot, previous, next } = place else { return };
        if let Some((back, _)) = self.links(next) {
            *back = previous;
        }
        match self.links(previous) {
            Some((_, forward)) => *forward = next,
            None => {
                let heads = &mut self.slots[usize::from(slot)].heads;
                heads[key as usize % LISTS] = next;
                if next == NIL && *heads == EMPTY.heads {
                    self.vacate(slot.into());
                }
            }
        }
    }

    #[inline]
    fn links(&mut self, key: u32) -> Option<(&mut u32, &mut u32)> {
        match &mut self.entries.get_mut(key as usize)?.place {
            Place::Slot { previous, next, .. } => Some((previous, next)),
            _ => None,
        }
    }

    fn vacate(&mut self, slot: usize) -> Slot {
        self.occupied[slot / SLOTS] &= !(1 << (slot % SLOTS));
        std::mem::replace(&mut self.slots[slot], EMPTY)
    }
}

#[inline]
fn tick(time: Time) -> u64 {
    time.as_nanos() >> TICK_BITS
}
