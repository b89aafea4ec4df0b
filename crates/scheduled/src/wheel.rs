//! A priority queue for deadlines: a hierarchical wheel, with an exact order for the due tick.
//!
//! Time is cut into ticks of about a millisecond, and a tick is read as base-64 digits. An entry
//! later than the `cursor` is listed in the slot named by the highest digit in which it differs
//! from the cursor. So every slot is earlier than those after it on its level, and than all higher
//! levels. When the first slot comes due, the cursor moves into it and its entries are placed
//! again, each lower down. Those that the cursor has reached go to `soon`, which gives the
//! exact order. An entry that is cancelled before then, as most are, never costs a comparison.

use std::mem;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::Time;
use crate::soon::{Item, Soon};

const TICK_BITS: u32 = 20;
const DIGIT_BITS: u32 = 6;
const SLOTS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = (u64::BITS - TICK_BITS).div_ceil(DIGIT_BITS) as usize;
/// A longer list is freed when its slot empties.
const KEPT_KEYS: usize = 1024;
/// Entries are read this many at a time, so that their cache misses overlap.
const READ_AHEAD: usize = 32;

/// An empty value stands in each vacant entry. Unlike a slab, that lets a new one be written
/// straight from registers, which is a sixth of what a timer costs.
pub(crate) struct Wheel<T> {
    id: u32,
    entries: Vec<Entry<T>>,
    /// The first vacant entry, or the length of `entries`.
    vacant: u32,
    len: usize,
    slots: Box<[Slot; LEVELS * SLOTS]>,
    /// A bit for each slot that has entries.
    occupied: [u64; LEVELS],
    /// The lists of emptied slots, so that filling another allocates nothing.
    spare: Vec<Vec<u32>>,
    cursor: u64,
    /// Items that were cancelled or moved are skipped when they surface.
    soon: Soon,
    serials: u64,
    tickets: u32,
}

/// In this order, so that reading the deadline and the serial brings the value into the cache.
#[derive(Default)]
#[repr(C)]
struct Entry<T> {
    deadline: Time,
    value: T,
    /// Breaks ties, and tells this entry from others with the same key. Zero while it is vacant.
    serial: u64,
    place: Place,
}

/// A slot and an index in its list, or one of three other places.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(Rust, packed(2))]
struct Place(u16, u32);

impl Place {
    const SOON: Self = Self(u16::MAX, 0);
    /// With its ticket.
    const DUE: u16 = u16::MAX - 1;
    /// With the key of the next vacant entry.
    const VACANT: u16 = u16::MAX - 2;
}

#[derive(Default)]
struct Slot {
    keys: Vec<u32>,
    /// The earliest deadline put here since the slot was last empty.
    earliest: Time,
}

/// Names a loop-local timer. Once that has fired or been cancelled, it names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimerId {
    /// The wheel's id above the entry's key. Two words are passed in registers; three are not.
    address: u64,
    serial: u64,
}

impl TimerId {
    #[inline]
    fn key(self) -> u32 {
        self.address as u32
    }
}

/// Proof that an entry came due. It lapses if the entry is removed or rescheduled.
#[derive(Clone, Copy)]
pub(crate) struct Due {
    key: u32,
    ticket: u32,
}

impl<T: Default> Wheel<T> {
    pub(crate) fn new() -> Self {
        static WHEELS: AtomicU32 = AtomicU32::new(0);
        Self {
            id: WHEELS.fetch_add(1, Ordering::Relaxed),
            entries: Vec::new(),
            vacant: 0,
            len: 0,
            slots: Box::new(std::array::from_fn(|_| Slot::default())),
            occupied: [0; LEVELS],
            spare: Vec::new(),
            cursor: 0,
            soon: Soon::default(),
            serials: 0,
            tickets: 0,
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn next_id(&self) -> TimerId {
        self.name(self.vacant, self.serials + 1)
    }

    /// Makes an entry, and returns the place for its value.
    #[inline(always)]
    pub(crate) fn insert(&mut self, deadline: Time) -> (TimerId, &mut T) {
        let id = self.next_id();
        let (key, serial) = (id.key(), id.serial);
        if key as usize == self.entries.len() {
            self.grow();
        }
        let place = self.place(key, deadline, serial, Soon::insert);
        let entry = &mut self.entries[key as usize];
        (self.vacant, self.serials, self.len) = (entry.place.1, serial, self.len + 1);
        (entry.deadline, entry.serial, entry.place) = (deadline, serial, place);
        (id, &mut entry.value)
    }

    /// Frees an entry. The caller must take its value.
    #[inline(always)]
    pub(crate) fn remove(&mut self, id: TimerId) -> Option<&mut T> {
        self.unlist(self.entry(id)?.place);
        let entry = &mut self.entries[id.key() as usize];
        (entry.serial, entry.place) = (0, Place(Place::VACANT, self.vacant));
        (self.vacant, self.len) = (id.key(), self.len - 1);
        Some(&mut entry.value)
    }

    pub(crate) fn reschedule(&mut self, id: TimerId, deadline: Time) -> bool {
        let Some(entry) = self.entry(id) else { return false };
        self.unlist(entry.place);
        let place = self.place(id.key(), deadline, id.serial, Soon::insert);
        let entry = &mut self.entries[id.key() as usize];
        (entry.deadline, entry.place) = (deadline, place);
        true
    }

    pub(crate) fn deadline(&self, id: TimerId) -> Option<Time> {
        Some(self.entry(id)?.deadline)
    }

    pub(crate) fn get_mut(&mut self, id: TimerId) -> Option<&mut T> {
        self.entry(id)?;
        Some(&mut self.entries[id.key() as usize].value)
    }

    /// The entries in firing order. Unless `all`, only those that are not already due.
    pub(crate) fn ids(&self, all: bool) -> Vec<TimerId> {
        if self.len() == 0 {
            return Vec::new();
        }
        let is_spared = |entry: &Entry<T>| !all && entry.place.0 == Place::DUE;
        let mut chosen: Vec<_> = (self.entries.iter().zip(0..))
            .filter(|(entry, _)| entry.serial != 0 && !is_spared(entry))
            .map(|(entry, key)| (entry.deadline, entry.serial, key))
            .collect();
        chosen.sort_unstable();
        chosen.into_iter().map(|(_, serial, key)| self.name(key, serial)).collect()
    }

    pub(crate) fn next_deadline(&mut self) -> Option<Time> {
        match self.soonest() {
            Some((deadline, _)) => Some(deadline),
            None => Some(self.slots[self.first_slot()?].earliest),
        }
    }

    /// Marks the first entry that is due at `now`. It stays until it is removed or rescheduled.
    #[inline]
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<Due> {
        let (deadline, key) = loop {
            if let Some(top) = self.soonest() {
                break top;
            }
            let slot = self.first_slot().filter(|&slot| self.slots[slot].earliest <= now)?;
            self.cascade(slot);
        };
        if deadline > now {
            return None;
        }
        self.soon.pop();
        self.tickets = self.tickets.wrapping_add(1);
        self.entries[key as usize].place = Place(Place::DUE, self.tickets);
        Some(Due { key, ticket: self.tickets })
    }

    /// The entry that `due` stands for, unless that has lapsed.
    pub(crate) fn claim(&mut self, Due { key, ticket }: Due) -> Option<(TimerId, &mut T)> {
        let id = self.name(key, self.entries[key as usize].serial);
        let entry = &mut self.entries[key as usize];
        (entry.place == Place(Place::DUE, ticket)).then_some((id, &mut entry.value))
    }

    #[inline]
    fn name(&self, key: u32, serial: u64) -> TimerId {
        TimerId { address: u64::from(self.id) << 32 | u64::from(key), serial }
    }

    #[inline]
    fn entry(&self, id: TimerId) -> Option<&Entry<T>> {
        let entry = self.entries.get(id.key() as usize)?;
        (self.name(id.key(), entry.serial) == id).then_some(entry)
    }

    #[inline(never)]
    fn grow(&mut self) {
        let next = self.vacant.checked_add(1).expect("fewer than 2^32 timers");
        self.entries.push(Entry { place: Place(Place::VACANT, next), ..Entry::default() });
    }

    fn soonest(&mut self) -> Option<(Time, u32)> {
        loop {
            let (deadline, serial, key) = self.soon.peek()?;
            let entry = &self.entries[key as usize];
            if (entry.deadline, entry.serial, entry.place) == (deadline, serial, Place::SOON) {
                return Some((deadline, key));
            }
            self.soon.pop();
        }
    }

    fn first_slot(&self) -> Option<usize> {
        let level = self.occupied.iter().position(|&bits| bits != 0)?;
        Some(level * SLOTS + self.occupied[level].trailing_zeros() as usize)
    }

    /// Moves the cursor into the first slot, and places that slot's entries again.
    #[inline(never)]
    fn cascade(&mut self, slot: usize) {
        let keys = self.vacate(slot);
        self.cursor = tick(self.slots[slot].earliest);
        for keys in keys.chunks(READ_AHEAD) {
            let mut read = [(Time::ZERO, 0); READ_AHEAD];
            for (&key, read) in keys.iter().zip(&mut read) {
                *read = (self.entries[key as usize].deadline, self.entries[key as usize].serial);
            }
            for (&key, (deadline, serial)) in keys.iter().zip(read) {
                self.entries[key as usize].place = self.place(key, deadline, serial, Soon::gather);
            }
        }
        self.recycle(keys);
        self.soon.sort();
    }

    /// Lists `key` where `deadline` belongs. The caller records the place in the entry.
    #[inline(always)]
    fn place(
        &mut self,
        key: u32,
        deadline: Time,
        serial: u64,
        if_due: fn(&mut Soon, Item),
    ) -> Place {
        let tick = tick(deadline);
        if tick <= self.cursor {
            if_due(&mut self.soon, (deadline, serial, key));
            return Place::SOON;
        }
        // A loop, not a logarithm: the processor then guesses the level before the clock is read.
        let (mut level, mut digits, mut difference) = (0, tick, tick ^ self.cursor);
        while difference >= SLOTS as u64 {
            (level, digits, difference) =
                (level + 1, digits >> DIGIT_BITS, difference >> DIGIT_BITS);
        }
        let digit = digits as usize % SLOTS;
        let index = level * SLOTS + digit;
        let slot = &mut self.slots[index];
        if slot.keys.is_empty() {
            self.occupied[level] |= 1 << digit;
            *slot = Slot { keys: self.spare.pop().unwrap_or_default(), earliest: deadline };
        }
        slot.earliest = slot.earliest.min(deadline);
        slot.keys.push(key);
        Place(index as u16, slot.keys.len() as u32 - 1)
    }

    /// Takes an entry out of its slot, if it is in one, by moving the slot's last into its place.
    #[inline(always)]
    fn unlist(&mut self, place @ Place(slot, index): Place) {
        let Some(Slot { keys, .. }) = self.slots.get_mut(usize::from(slot)) else { return };
        let last = keys[keys.len() - 1];
        keys.swap_remove(index as usize);
        self.entries[last as usize].place = place;
        if keys.is_empty() {
            let keys = self.vacate(slot.into());
            self.recycle(keys);
        }
    }

    #[inline]
    fn vacate(&mut self, slot: usize) -> Vec<u32> {
        self.occupied[slot / SLOTS] &= !(1 << (slot % SLOTS));
        mem::take(&mut self.slots[slot].keys)
    }

    #[inline]
    fn recycle(&mut self, mut keys: Vec<u32>) {
        keys.clear();
        if keys.capacity() <= KEPT_KEYS {
            self.spare.push(keys);
        }
    }
}

#[inline]
fn tick(time: Time) -> u64 {
    time.as_nanos() >> TICK_BITS
}
