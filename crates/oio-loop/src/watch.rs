//! How a loop waits for its one socket and its bell together.
//!
//! Netty blocks in a read, which holds up every task for as long as a second. Blocking in `poll`
//! instead costs one more system call, and lets a write, a timer or a close through at once.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use channel::transport::{Endpoint, Readiness};
use event_loop::{LocalLoop, RegisterError};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::bell::Bell;

/// How many tasks may run in a row before the socket gets a look.
const TASKS_PER_POLL: u32 = 64;

pub(crate) struct Watch {
    bell: Arc<Bell>,
    channel: RefCell<Option<Watched>>,
    readiness: Cell<Option<Readiness>>,
    unpolled_iterations: Cell<u32>,
}

struct Watched {
    socket: Arc<Polled>,
    endpoint: Rc<dyn Endpoint>,
    /// A hang-up is reported whether asked for or not, so after one the socket is left out of the
    /// wait unless something is wanted of it.
    has_hung_up: bool,
}

/// A socket, and what it was last found not to be ready for. `poll` reports a state, and a channel
/// wants to hear of changes, so each report cancels its wish. Only the socket's loop uses the
/// flags.
pub(crate) struct Polled {
    pub(crate) socket: socket2::Socket,
    pub(crate) wants_read: AtomicBool,
    pub(crate) wants_write: AtomicBool,
}

impl Watch {
    pub(crate) fn new(bell: Arc<Bell>) -> Self {
        let (channel, readiness, unpolled_iterations) = Default::default();
        Self { bell, channel, readiness, unpolled_iterations }
    }

    /// The loop's watch, if it has room for a socket.
    pub(crate) fn vacant(event_loop: &LocalLoop) -> Result<Rc<Self>, RegisterError> {
        let watch = event_loop
            .stored::<Self>()
            .ok_or(RegisterError::WrongLoop { needs: "a ThreadPerChannelEventLoop" })?;
        let is_vacant = watch.channel.borrow().is_none();
        is_vacant.then_some(watch).ok_or(RegisterError::TooManyChannels { limit: 1 })
    }

    pub(crate) fn start(&self, socket: Arc<Polled>, endpoint: Rc<dyn Endpoint>) {
        socket.wants_read.store(true, Relaxed);
        socket.wants_write.store(true, Relaxed);
        self.channel.replace(Some(Watched { socket, endpoint, has_hung_up: false }));
    }

    pub(crate) fn stop(&self, socket: &Arc<Polled>) {
        let _watched =
            self.channel.borrow_mut().take_if(|watched| Arc::ptr_eq(&watched.socket, socket));
    }

    /// Blocks until the bell rings, the socket is ready or `timeout` has passed.
    pub(crate) fn wait(&self, timeout: Option<Duration>) {
        self.unpolled_iterations.set(0);
        let mut channel = self.channel.borrow_mut();
        let bell = PollFd::from_borrowed_fd(self.bell.fd(), PollFlags::IN);
        let socket = channel.as_ref().and_then(Watched::poll_fd);
        let count = 1 + usize::from(socket.is_some());
        let mut fds = [bell.clone(), socket.unwrap_or(bell)];

        // The only errors are a signal and a passing lack of memory; the next iteration tries
        // again.
        let _ =
            poll(&mut fds[..count], timeout.and_then(|it| Timespec::try_from(it).ok()).as_ref());
        let [rung, events] = fds.map(|fd| fd.revents());
        if !rung.is_empty() {
            self.bell.silence();
        }
        if let Some(watched) = channel.as_mut().filter(|_| !events.is_empty()) {
            self.readiness.set(Some(watched.report(events)));
        }
    }

    /// Gives the channel a turn if its socket is ready.
    pub(crate) fn serve_channel(&self) {
        let unpolled = self.unpolled_iterations.replace(self.unpolled_iterations.get() + 1);
        if unpolled >= TASKS_PER_POLL && self.readiness.get().is_none() {
            self.wait(Some(Duration::ZERO));
        }
        let endpoint =
            |readiness| Some((self.channel.borrow().as_ref()?.endpoint.clone(), readiness));
        if let Some((endpoint, readiness)) = self.readiness.take().and_then(endpoint) {
            endpoint.ready(readiness);
        }
    }
}

impl Watched {
    fn poll_fd(&self) -> Option<PollFd<'_>> {
        let mut wanted = PollFlags::empty();
        wanted.set(PollFlags::IN, self.socket.wants_read.load(Relaxed));
        wanted.set(PollFlags::OUT, self.socket.wants_write.load(Relaxed));
        (!wanted.is_empty() || !self.has_hung_up).then(|| PollFd::new(&self.socket.socket, wanted))
    }

    fn report(&mut self, events: PollFlags) -> Readiness {
        let failed = events.intersects(PollFlags::ERR | PollFlags::HUP | PollFlags::NVAL);
        let (readable, writable) =
            (failed || events.contains(PollFlags::IN), failed || events.contains(PollFlags::OUT));
        self.has_hung_up |= failed;
        self.socket.wants_read.fetch_and(!readable, Relaxed);
        self.socket.wants_write.fetch_and(!writable, Relaxed);
        Readiness { readable, writable, failed, read_until_blocked: false }
    }
}
