//! Looking names up, away from the loops.

use std::collections::VecDeque;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{io, thread};

use executor_core::{Task, guard};

use crate::{Channel, Context};

/// Look-ups beyond this many at once wait their turn. Threads exit when there is none left.
const MOST_THREADS: usize = 32;

static POOL: Mutex<Pool> = Mutex::new(Pool { jobs: VecDeque::new(), threads: 0 });

/// Turns a host name into addresses. It may block, since it never runs on a loop. Any closure of
/// this shape is one.
#[doc(alias = "AddressResolver")]
pub trait Resolver: Send + Sync + 'static {
    /// The addresses of `host`, in the order to try them.
    ///
    /// # Errors
    ///
    /// If the name is unknown, or the look-up fails.
    fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>>;
}

impl<F: Fn(&str, u16) -> io::Result<Vec<SocketAddr>> + Send + Sync + 'static> Resolver for F {
    fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        self(host, port)
    }
}

pub(crate) fn system(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    Ok((host, port).to_socket_addrs()?.collect())
}

/// Looks `host` up, and calls `deliver` on the channel's loop.
pub(crate) fn in_background(
    resolver: Arc<dyn Resolver>,
    host: String,
    port: u16,
    channel: Channel,
    deliver: fn(&mut Context<'_>, io::Result<Vec<SocketAddr>>),
) {
    let asker = channel.clone();
    let mut pool = lock();
    pool.jobs.push_back(Task::new(move || {
        if asker.is_open() {
            let answer = guard("a resolver", || resolver.resolve(&host, port));
            asker.execute(move |cx| {
                deliver(cx, answer.unwrap_or_else(|it| Err(io::Error::other(it))))
            });
        }
    }));
    if pool.threads < MOST_THREADS {
        match thread::Builder::new().name("resolver".into()).spawn(work) {
            Ok(_) => pool.threads += 1,
            Err(_) if pool.threads > 0 => {}
            Err(error) => {
                pool.jobs.pop_back();
                channel.execute(move |cx| deliver(cx, Err(error)));
            }
        }
    }
}

struct Pool {
    jobs: VecDeque<Task>,
    threads: usize,
}

fn work() {
    let mut pool = lock();
    while let Some(job) = pool.jobs.pop_front() {
        drop(pool);
        job.run();
        pool = lock();
    }
    pool.threads -= 1;
}

fn lock() -> MutexGuard<'static, Pool> {
    POOL.lock().expect("no look-up runs under this lock")
}
