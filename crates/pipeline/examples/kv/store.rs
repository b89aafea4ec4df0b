//! The key space. It lives on the loop, and a timer removes each key that expires.

use std::collections::HashMap;
use std::time::Duration;

use pipeline::prelude::*;

#[derive(Default)]
pub(crate) struct Store(HashMap<Box<[u8]>, Entry>);

#[derive(Default)]
pub(crate) struct Entry {
    pub(crate) value: Vec<u8>,
    expiry: Option<TimerId>,
}

impl Store {
    /// The entry, unless its time is up and its timer has merely not run yet.
    pub(crate) fn get(&mut self, timers: &Timers, key: &[u8]) -> Option<&mut Entry> {
        self.0.get_mut(key).filter(|entry| entry.time_to_live(timers) != Some(Duration::ZERO))
    }

    pub(crate) fn set(&mut self, timers: &Timers, key: &[u8], value: &[u8]) {
        match self.0.get_mut(key) {
            Some(entry) if entry.expiry.is_none() && entry.value.len() == value.len() => {
                entry.value.copy_from_slice(value)
            }
            _ => {
                self.remove(timers, key);
                self.0.insert(key.into(), Entry { value: value.into(), expiry: None });
            }
        }
    }

    pub(crate) fn remove(&mut self, timers: &Timers, key: &[u8]) -> bool {
        let existed = self.get(timers, key).is_some();
        if let Some(timer) = self.0.remove(key).and_then(|entry| entry.expiry) {
            timers.cancel(timer);
        }
        existed
    }

    pub(crate) fn expire(&mut self, timers: &Timers, key: &[u8], after: Duration) -> bool {
        let Some(entry) = self.get(timers, key) else { return false };
        let key = Box::<[u8]>::from(key);
        let remove = move || {
            _ = LocalLoop::current()
                .map(|here| here.with_state(|store: &mut Self| store.0.remove(&key)))
        };
        if let Some(earlier) = entry.expiry.replace(timers.schedule(after, remove)) {
            timers.cancel(earlier);
        }
        true
    }
}

impl Entry {
    pub(crate) fn time_to_live(&self, timers: &Timers) -> Option<Duration> {
        timers.remaining(self.expiry?)
    }
}
