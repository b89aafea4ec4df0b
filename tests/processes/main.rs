//! Tests that need a process of their own: the examples, and what changes limits or signals.
#![cfg(target_os = "linux")]

#[cfg(feature = "real-clients")]
mod clients;
mod examples;
mod isolated;
mod protocols;
mod running;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// `None` means as many as the system allows.
fn limit_descriptors(current: Option<u64>) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: current.or(maximum), maximum }).unwrap();
}
