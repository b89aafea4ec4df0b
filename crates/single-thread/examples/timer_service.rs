//! A lease service with no socket: any thread renews a lease, and one that is not renewed expires.
//!
//! `cargo run --example timer_service`

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use single_thread::prelude::*;

const LEASE: Duration = Duration::from_millis(500);

thread_local! {
    /// Only the executor's thread uses it, so it needs no lock.
    static LEASES: RefCell<HashMap<&'static str, TimerId>> = RefCell::default();
}

fn renew(holder: &'static str) {
    let timers = Local::current().expect("this runs on the executor");
    let expire = move || {
        LEASES.with_borrow_mut(|leases| leases.remove(holder));
        println!("{holder} expired");
    };
    LEASES.with_borrow_mut(|leases| {
        let timer = *leases.entry(holder).or_insert_with(|| timers.schedule(LEASE, expire));
        timers.reset(timer, LEASE);
    });
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let service = DefaultEventExecutor::new();
    let started = service.submit(|| {
        let here = Local::current().expect("this runs on the executor");
        let renewal = here.executor().schedule(LEASE / 2, || renew("diligent"));
        ["diligent", "forgetful"].into_iter().for_each(renew);
        renewal
    });
    started.wait()?.wait()?;
    Ok(service.schedule(LEASE, || println!("done")).wait()?)
}
