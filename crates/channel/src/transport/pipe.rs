//! A connection within the process.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::{fmt, mem};

use event_loop::{LocalLoop, RegisterError};

use super::{Endpoint, Socket, Source};
use crate::Address;

/// One end of a byte stream in memory. It behaves as a socket does, needs no selector, and so works
/// on any loop.
pub struct Pipe {
    ends: Arc<Mutex<[End; 2]>>,
    side: usize,
    address: Address,
}

#[derive(Default)]
struct End {
    /// What this end has yet to read.
    inbox: VecDeque<u8>,
    capacity: usize,
    has_shut_output: bool,
    is_gone: bool,
    /// What this end's reads fail with once `inbox` is empty.
    error: Option<io::Error>,
    waker: Option<Waker>,
    /// An operation has said `WouldBlock` since this end was last woken.
    is_waiting: bool,
}

impl Pipe {
    /// Two connected ends, each of which holds up to `capacity` unread bytes.
    pub fn pair(address: Address, capacity: usize) -> (Self, Self) {
        let ends = Arc::new(Mutex::new([(); 2].map(|()| End { capacity, ..End::default() })));
        (
            Self { ends: ends.clone(), side: 0, address: address.clone() },
            Self { ends, side: 1, address },
        )
    }

    /// Calls `waker` now, and whenever an operation that said `WouldBlock` may succeed.
    pub fn set_waker(&self, waker: Waker) {
        self.with_ends(|own, _| own.waker = Some(waker.clone()));
        waker.wake();
    }

    /// Changes how many unread bytes this end holds.
    pub fn set_capacity(&self, capacity: usize) {
        self.with_ends(|own, _| own.capacity = capacity);
    }

    /// Breaks the connection: the other end reads what was sent, and then `error`.
    pub fn fail(&self, error: io::Error) {
        self.with_ends(|own, other| {
            (own.is_gone, other.is_waiting) = (true, true);
            other.error.get_or_insert(error);
        });
    }

    /// Runs `operation` on this end and the other, and wakes the other unless it was blocked.
    fn with_ends<R>(&self, operation: impl FnOnce(&mut End, &mut End) -> R) -> R {
        let mut ends = self.lock();
        let [own, other] =
            ends.get_disjoint_mut([self.side, 1 - self.side]).expect("there are two ends");
        let view = |own: &End, other: &End| {
            (own.inbox.len(), own.capacity, own.has_shut_output, own.is_gone, other.inbox.len())
        };
        let before = view(own, other);
        let outcome = operation(own, other);
        let is_news = view(own, other) != before && mem::take(&mut other.is_waiting);
        let waker = is_news.then(|| other.waker.clone()).flatten();
        drop(ends);
        waker.into_iter().for_each(Waker::wake);
        outcome
    }

    fn lock(&self) -> MutexGuard<'_, [End; 2]> {
        self.ends.lock().expect("no user code runs under a pipe's lock")
    }
}

impl Source for Pipe {
    fn attach(&mut self, _: &LocalLoop, endpoint: Rc<dyn Endpoint>) -> Result<(), RegisterError> {
        self.set_waker(endpoint.waker());
        Ok(())
    }

    fn detach(&mut self, _: &LocalLoop) {
        self.with_ends(|own, _| own.waker.take());
    }
}

impl Socket for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.with_ends(|own, other| {
            if own.inbox.is_empty() {
                own.inbox.shrink_to(4096);
                own.error.take().map_or(Ok(()), Err)?;
                if !other.has_shut_output && !other.is_gone {
                    own.is_waiting = true;
                    return Err(ErrorKind::WouldBlock.into());
                }
            }
            let first = own.inbox.read(buffer)?;
            Ok(first + own.inbox.read(&mut buffer[first..])?)
        })
    }

    fn write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.with_ends(|own, other| {
            if other.is_gone || own.has_shut_output {
                return Err(own.error.take().unwrap_or(ErrorKind::BrokenPipe.into()));
            }
            let before = other.inbox.len();
            for slice in slices {
                let room = other.capacity.saturating_sub(other.inbox.len());
                other.inbox.extend(&slice[..slice.len().min(room)]);
            }
            let written = other.inbox.len() - before;
            own.is_waiting |= written == 0;
            if written == 0 { Err(ErrorKind::WouldBlock.into()) } else { Ok(written) }
        })
    }

    fn shutdown_output(&mut self) -> io::Result<()> {
        self.with_ends(|own, _| own.has_shut_output = true);
        Ok(())
    }

    fn reset_on_close(&mut self) {
        // As with TCP, an end of output that came first stands, and only the other's writes fail.
        if !self.with_ends(|own, _| own.has_shut_output) {
            self.fail(ErrorKind::ConnectionReset.into());
        }
    }

    fn take_error(&self) -> Option<io::Error> {
        self.with_ends(|own, _| own.error.take_if(|_| own.inbox.is_empty()))
    }

    fn local_addr(&self) -> Option<Address> {
        Some(self.address.clone())
    }

    fn peer_addr(&self) -> Option<Address> {
        Some(self.address.clone())
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.with_ends(|own, _| {
            (own.is_gone, own.inbox) = (true, VecDeque::new());
            own.waker.take()
        });
    }
}

impl fmt::Debug for Pipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pipe").field(&self.address).finish()
    }
}
