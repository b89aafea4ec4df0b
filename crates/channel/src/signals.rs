//! Running a server until the process is asked to stop.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use executor_core::{Failure, Grace, Promise, Unfinished};

use crate::{Address, ChannelError, Server};

/// The callers of `run_until_signal` that have not returned.
static WAITERS: Mutex<Waiters> = Mutex::new(Waiters { is_installed: false, all: Vec::new() });

struct Waiters {
    is_installed: bool,
    all: Vec<Arc<mpsc::Sender<News>>>,
}

enum News {
    Signal,
    ServerClosed,
    StepDone,
}

impl Server {
    /// Serves until SIGINT or SIGTERM, and then shuts the server's loops down gracefully. So it
    /// returns once the requests in progress have been answered, or after the
    /// [`drain_timeout`](crate::ServerBootstrap::drain_timeout). A second signal does not wait.
    ///
    /// `on_ready` gets the server's address as soon as a signal would be handled. Closing the server
    /// has the same effect as a signal. On Windows, Ctrl-C is the only one.
    ///
    /// This needs the feature `signals`, which is on by default.
    ///
    /// # Errors
    ///
    /// [`Failure::Unfinished`] if anything was cut off. Also if the signals cannot be handled, or the
    /// caller is on one of the server's loops.
    pub fn run_until_signal(&self, on_ready: impl FnOnce(&Address)) -> Result<(), ChannelError> {
        let ends = self.groups.each_ref().map(|group| group.termination());
        for end in &ends {
            end.wait_timeout(Duration::ZERO).map_err(Failure::from)?;
        }
        let (sender, news) = mpsc::channel();
        let _subscription = subscribe(sender.clone())?;
        on_ready(self.local_addr());

        let closed = sender.clone();
        self.closed().on_complete(move |_| _ = closed.send(News::ServerClosed));
        let mut signals = usize::from(matches!(news.recv(), Ok(News::Signal)));
        let grace = Grace::within(self.drain_timeout);
        let ends = self.groups.each_ref().map(|group| group.shutdown_with(grace));
        // Returns false if a second signal comes first.
        let mut wait_for_step = || {
            while signals < 2 {
                match news.recv() {
                    Ok(News::Signal) => signals += 1,
                    Ok(News::ServerClosed) => {}
                    Ok(News::StepDone) | Err(_) => return true,
                }
            }
            false
        };

        let done = sender.clone();
        Promise::all(ends.clone()).on_complete(move |_| _ = done.send(News::StepDone));
        if !wait_for_step() {
            self.groups.iter().for_each(|group| group.shutdown());
        }
        let [boss, workers] = ends.map(|end| end.wait());
        let is_one_group = Arc::ptr_eq(&self.groups[0], &self.groups[1]);
        let ended = if is_one_group { workers } else { Unfinished::merge(boss, workers) };

        // Channels may have moved to loops of another group.
        let drained = self.drain();
        drained.add_listener(move |_| _ = sender.send(News::StepDone));
        wait_for_step();
        ended?;
        drained.result().unwrap_or(Err(Failure::Cancelled.into()))
    }
}

/// Sends each signal to `sender`, until the result is dropped.
fn subscribe(sender: mpsc::Sender<News>) -> io::Result<impl Sized> {
    let (sender, mut all) = (Arc::new(sender), waiters());
    if !all.is_installed {
        install()?;
        all.is_installed = true;
    }
    all.all.push(sender.clone());
    Ok(std::mem::DropGuard::new(sender, |sender| {
        waiters().all.retain(|other| !Arc::ptr_eq(other, &sender));
    }))
}

/// Says whether anyone was waiting.
fn tell_waiters() -> bool {
    let waiters = waiters();
    waiters.all.iter().for_each(|waiter| _ = waiter.send(News::Signal));
    !waiters.all.is_empty()
}

// A handler cannot be taken off again. So while nobody waits, it ends the process, as the signal
// would have.
cfg_select! {
    unix => {
        fn install() -> io::Result<()> {
            use signal_hook::consts::{SIGINT, SIGTERM};
            let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
            std::thread::Builder::new().name("signals".into()).spawn(move || {
                for signal in &mut signals {
                    if !tell_waiters() {
                        let _ = signal_hook::low_level::emulate_default_handler(signal);
                    }
                }
            })?;
            Ok(())
        }
    }
    _ => {
        fn install() -> io::Result<()> {
            const INTERRUPTED: i32 = 130;
            let handler = || {
                if !tell_waiters() {
                    std::process::exit(INTERRUPTED);
                }
            };
            ctrlc::set_handler(handler).map_err(io::Error::other)
        }
    }
}

fn waiters() -> MutexGuard<'static, Waiters> {
    WAITERS.lock().unwrap_or_else(PoisonError::into_inner)
}
