//! Tests that need a process of their own: the examples, and what changes limits or signals.
#![cfg(target_os = "linux")]

mod child;
#[cfg(feature = "real-clients")]
mod clients;
#[path = "../counting.rs"]
mod counting;
mod examples;
mod isolated;
mod logs;
mod protocols;
mod running;
mod signals;
mod soak;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// `None` means as many as the system allows.
fn limit_descriptors(current: Option<u64>) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: current.or(maximum), maximum }).unwrap();
}
