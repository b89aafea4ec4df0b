//! One case's only source of chance.

use std::sync::{Arc, Mutex};

use test_support::MIB;

/// The text of every panic and error that the test causes itself.
pub(crate) const ON_PURPOSE: &str = "on purpose";

/// Clones share their state.
#[derive(Clone)]
pub(crate) struct Dice(Arc<Mutex<State>>);

struct State {
    rng: fastrand::Rng,
    fault_rate: u32,
}

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let fault_rate = [0, 1, 4, 16][rng.usize(..4)];
        Self(Arc::new(Mutex::new(State { rng, fault_rate })))
    }

    pub(crate) fn below(&self, end: usize) -> usize {
        self.0.lock().unwrap().rng.usize(..end)
    }

    pub(crate) fn one_in(&self, count: usize) -> bool {
        self.below(count) == 0
    }

    /// Spread over orders of magnitude, up to 128 KiB.
    pub(crate) fn size(&self) -> usize {
        self.below(1 << self.below(18))
    }

    /// Bytes that are unlikely to look like those of another call.
    pub(crate) fn bytes(&self, len: usize) -> &'static [u8] {
        crate::stream(self.below(MIB), len)
    }

    /// Whether a fault strikes that is `rarity` times as rare as the commonest.
    pub(crate) fn strikes(&self, rarity: u32) -> bool {
        let State { rng, fault_rate } = &mut *self.0.lock().unwrap();
        rng.u32(..64 * rarity) < *fault_rate
    }

    pub(crate) fn maybe_panic(&self, rarity: u32) {
        if self.strikes(rarity) && !std::thread::panicking() {
            test_support::fail(ON_PURPOSE);
        }
    }

    pub(crate) fn end_faults(&self) {
        self.0.lock().unwrap().fault_rate = 0;
    }
}
