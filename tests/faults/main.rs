//! Random operations against random faults, on two loops that this thread drives by hand.
//!
//! `NETLOOP_CASES` says how many cases to run, and `NETLOOP_SEED` which is the first.
#![cfg(unix)]

#[path = "../counting.rs"]
mod counting;
mod faulty;
mod subject;
mod world;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, Mutex};

use test_support::{MIB, number_from_env, pattern};
use world::World;

#[test]
fn no_fault_loses_a_byte_a_promise_an_event_or_memory() {
    let (first, cases) =
        (number_from_env("NETLOOP_SEED", 0), number_from_env("NETLOOP_CASES", 1500));
    let mut endings = BTreeSet::new();
    for seed in first..first + cases {
        // A first run may set up what lasts for the whole process. A second may not.
        let leaked = |_: &i32| {
            let before = counting::LIVE_BYTES.get();
            let ended = World::play(seed);
            let leaked = counting::LIVE_BYTES.get() != before;
            endings.extend(ended.into_iter().flatten());
            leaked
        };
        assert!(![1, 2].iter().all(leaked), "seed {seed} leaks memory");
    }
    let all = [
        "aborted",
        "closed",
        "io",
        "overloaded",
        "panic",
        "peer",
        "shutdown",
        "stalled",
        "time-out",
    ];
    assert!(
        cases < 1500 || all.iter().all(|it| endings.contains(it)),
        "too tame: only {endings:?}"
    );
}

/// Every stream is a part of this.
fn stream(from: usize, len: usize) -> &'static [u8] {
    static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| pattern(64 * MIB));
    &BYTES[from..from + len]
}

/// One case's only source of chance. Clones share it.
#[derive(Clone)]
struct Dice(Arc<Mutex<(fastrand::Rng, u32)>>);

impl Dice {
    fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let fault_rate = [0, 1, 4, 16][rng.usize(..4)];
        Self(Arc::new(Mutex::new((rng, fault_rate))))
    }

    fn below(&self, end: usize) -> usize {
        self.0.lock().unwrap().0.usize(..end)
    }

    /// Spread over orders of magnitude, up to 128 KiB.
    fn size(&self) -> usize {
        self.below(1 << self.below(18))
    }

    /// Whether a fault strikes that is `rarity` times as rare as the commonest.
    fn strikes(&self, rarity: u32) -> bool {
        let (rng, rate) = &mut *self.0.lock().unwrap();
        rng.u32(..64 * rarity) < *rate
    }

    fn maybe_panic(&self, rarity: u32) {
        if self.strikes(rarity) && !std::thread::panicking() {
            test_support::fail("on purpose");
        }
    }

    fn end_faults(&self) {
        self.0.lock().unwrap().1 = 0;
    }
}
