//! Random operations against random faults, on loops that this thread drives by hand.
//!
//! A case is judged by what the peers see. Their bytes are a prefix of what was written, in order.
//! A clean end means that they have all of it, and that the owner finished on purpose.
//!
//! | Family | What it does |
//! |---|---|
//! | `mixed` | Uses handlers, handles, pipelines, groups and streams on the same few channels |
//! | `relays` | Joins two channels, and disturbs either of them |
//! | `servers` | Stops a server that has requests in progress |
//!
//! `NETLOOP_CASES` says how many cases to run, and `NETLOOP_SEED` which is the first.
#![cfg(unix)]

#[path = "../counting.rs"]
mod counting;
mod coverage;
mod dice;
mod faulty;
mod loops;
mod mixed;
mod peer;
mod relays;
mod servers;
mod tls_settings;

use std::panic;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use coverage::Coverage;
use dice::Dice;
use test_support::{MIB, number_from_env, pattern};

const DEFAULT_CASES: u64 = 2500;

/// The loops catch panics, the library's own failed assertions too. But only those reach the panic
/// hook, since the test's panics on purpose go past it.
static HAS_REAL_PANIC: AtomicBool = AtomicBool::new(false);

#[test]
fn no_fault_loses_a_byte_a_promise_an_event_or_memory() {
    let report_panic = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        HAS_REAL_PANIC.store(true, Ordering::Relaxed);
        report_panic(panic);
    }));

    let (first, cases) =
        (number_from_env("NETLOOP_SEED", 0), number_from_env("NETLOOP_CASES", DEFAULT_CASES));
    let mut coverage = Coverage::new();
    for seed in first..first + cases {
        let _blame = Blame(seed);
        let mut leaks = || {
            let before = counting::LIVE_BYTES.get();
            play(seed, &mut coverage);
            counting::LIVE_BYTES.get() != before
        };
        // A first run may set up what lasts for the whole process. A second may not.
        if leaks() {
            assert!(!leaks(), "the case leaks memory");
        }
    }
    println!("{coverage}");
    if cases >= DEFAULT_CASES {
        assert_eq!(coverage.missing(), [""; 0], "too tame: these never happened");
    }
}

fn play(seed: u64, coverage: &mut Coverage) {
    let dice = Dice::new(seed);
    match dice.below(10) {
        0..6 => mixed::play(&dice, coverage),
        6..8 => relays::play(&dice, coverage),
        _ => servers::play(&dice, coverage),
    }
    assert!(!HAS_REAL_PANIC.load(Ordering::Relaxed), "a loop caught a panic that was not planned");
}

/// Names the case that has failed.
struct Blame(u64);

impl Drop for Blame {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("to run this case alone: NETLOOP_SEED={} NETLOOP_CASES=1", self.0);
        }
    }
}

/// Every stream is made of parts of this.
fn stream(from: usize, len: usize) -> &'static [u8] {
    static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| pattern(64 * MIB));
    &BYTES[from..from + len]
}
