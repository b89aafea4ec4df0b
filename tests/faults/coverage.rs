//! Counts what the cases have reached, so that a test which has become too tame fails.

use std::collections::BTreeMap;
use std::fmt;

const EXPECTED: &[&str] = &[
    "loops: a group",
    "loops: lone",
    "loops: a shutdown cut a channel",
    "channel: raw",
    "channel: pipeline",
    "channel: stream",
    "channel: moved",
    "channel: two moves overlapped",
    "output: a broadcast",
    "output: a call wrote",
    "output: a reply wrote",
    "output: a nested reply wrote",
    "output: data was dropped behind a cut",
    "peer: a clean end",
    "peer: a reset",
    "peer: close_notify",
    "peer: TLS was cut",
    "reason: aborted",
    "reason: closed",
    "reason: error",
    "reason: io",
    "reason: overloaded",
    "reason: panic",
    "reason: peer",
    "reason: shutdown",
    "reason: stalled",
    "reason: time-out",
    "relay: a clean end",
    "relay: a reset",
    "relay: undisturbed",
    "server: timers",
    "server: jobs",
    "server: futures",
    "server: gateway",
    "server: proxy",
    "server: a drain finished",
    "server: a drain was cut",
    "server: a shutdown finished",
    "server: a shutdown was cut",
    "server: answered while stopping",
];

/// It has all its keys from the start, so that counting does not look like a leak.
pub(crate) struct Coverage(BTreeMap<&'static str, usize>);

impl Coverage {
    pub(crate) fn new() -> Self {
        Self(EXPECTED.iter().map(|name| (*name, 0)).collect())
    }

    pub(crate) fn note(&mut self, name: &str) {
        *self.0.get_mut(name).expect("the name is in the list") += 1;
    }

    pub(crate) fn note_if(&mut self, has_happened: bool, name: &str) {
        if has_happened {
            self.note(name);
        }
    }

    pub(crate) fn missing(&self) -> Vec<&'static str> {
        self.0.iter().filter(|(_, count)| **count == 0).map(|(name, _)| *name).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, count)| writeln!(f, "{count:>8}  {name}"))
    }
}
