//! A loop's selector and what is registered with it.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use channel::transport::{Endpoint, Readiness};
use event_loop::{LocalLoop, RegisterError};
use executor_core::executor_name;
use mio::event::{Event, Source};
use mio::{Events, Interest, Token};
use slab::Slab;

use crate::selector::OpenSelector;

pub(crate) const WAKER: usize = usize::MAX;
#[cfg(all(target_os = "linux", not(mio_unsupported_force_poll_poll)))]
pub(crate) const TIMER: usize = usize::MAX - 1;

/// A token is a slab key with a generation above it, since a slab reuses a key at once and events
/// for its last holder may still be in the batch.
const KEY_BITS: u32 = usize::BITS / 4 * 3;
const KEY_MASK: usize = (1 << KEY_BITS) - 1;

/// epoll and kqueue raise an event for all new data, so a short read shows that none is left. The
/// other back ends arm again only after `WouldBlock`.
const IS_EDGE_TRIGGERED: bool = cfg!(all(
    any(target_os = "linux", target_os = "android", target_os = "freebsd", target_vendor = "apple"),
    not(mio_unsupported_force_poll_poll)
));

pub(crate) struct Reactor {
    selector: RefCell<OpenSelector>,
    /// During a rebuild, the selector that sources are leaving.
    retiring: RefCell<Option<OpenSelector>>,
    registrations: RefCell<Slab<Registration>>,
    generations: Cell<usize>,
    pub(crate) rebuild_requests: RefCell<Vec<executor_core::Completer<()>>>,
}

/// Netty: `SelectionKey` and its attachment.
struct Registration {
    token: Token,
    endpoint: Rc<dyn Endpoint>,
}

impl Reactor {
    pub(crate) fn new(selector: OpenSelector) -> Self {
        let (retiring, registrations, generations, rebuild_requests) = Default::default();
        Self {
            selector: RefCell::new(selector),
            retiring,
            registrations,
            generations,
            rebuild_requests,
        }
    }

    pub(crate) fn of(event_loop: &LocalLoop) -> Result<Rc<Self>, RegisterError> {
        event_loop.stored().ok_or(RegisterError::WrongLoop { needs: "a NioEventLoop" })
    }

    pub(crate) fn register(
        &self,
        source: &mut impl Source,
        interest: Interest,
        endpoint: Rc<dyn Endpoint>,
    ) -> io::Result<Token> {
        self.generations.set(self.generations.get().wrapping_add(1));
        let key = self.registrations.borrow().vacant_key();
        let token = Token(self.generations.get() << KEY_BITS | key);
        self.selector.borrow().registry().register(source, token, interest)?;
        self.registrations.borrow_mut().insert(Registration { token, endpoint });
        Ok(token)
    }

    /// Follows a `WouldBlock` that mio has not seen.
    pub(crate) fn rearm(&self, source: &mut impl Source, token: Token, interest: Interest) {
        if IS_EDGE_TRIGGERED {
            return;
        }
        let selector = self.selector.borrow();
        let registry = selector.registry();
        // The poll(2) back end forgets a source that reports an error, which UDP survives.
        let armed = registry.reregister(source, token, interest).or_else(|_| {
            let _ = registry.deregister(source);
            registry.register(source, token, interest)
        });
        if let Err(error) = armed {
            tracing::warn!(executor = executor_name(), %error, "cannot arm a source again");
        }
    }

    pub(crate) fn deregister(&self, source: &mut impl Source, token: Token) {
        // The source is about to be closed or registered elsewhere, whatever the selector says.
        for selector in self.retiring.borrow().iter().chain([&*self.selector.borrow()]) {
            if selector.registry().deregister(source).is_ok() {
                break;
            }
        }
        let _registration = self.registrations.borrow_mut().try_remove(token.0 & KEY_MASK);
    }

    #[inline]
    pub(crate) fn endpoint(&self, token: Token) -> Option<Rc<dyn Endpoint>> {
        let registrations = self.registrations.borrow();
        let registration = registrations.get(token.0 & KEY_MASK)?;
        (registration.token == token).then(|| registration.endpoint.clone())
    }

    pub(crate) fn select(&self, events: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
        self.selector.borrow_mut().select(events, timeout)
    }

    /// Moves every source to `selector`, closes the old one, and says how many there were. Each is
    /// reported afresh by the new selector, so no readiness is lost.
    pub(crate) fn move_to(&self, selector: OpenSelector) -> usize {
        self.retiring.replace(Some(self.selector.replace(selector)));
        let tokens: Vec<Token> =
            self.registrations.borrow().iter().map(|(_, it)| it.token).collect();
        let moved = tokens
            .into_iter()
            .filter_map(|token| self.endpoint(token))
            .map(Endpoint::reattach)
            .count();
        self.retiring.take();
        moved
    }
}

/// A hang-up or an error may come with neither of the other flags, so it means "try everything".
#[inline]
pub(crate) fn readiness(event: &Event) -> Readiness {
    let failed = event.is_error();
    // An end of input, or urgent data, can lie behind a short read with no event to come.
    let is_unusual = failed || event.is_read_closed() || event.is_priority();
    Readiness {
        readable: event.is_readable() || is_unusual,
        writable: event.is_writable() || event.is_write_closed() || failed,
        failed,
        read_until_blocked: is_unusual || !IS_EDGE_TRIGGERED,
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use single_thread::ShutdownPhase;

    use super::*;

    struct Deaf;

    impl Endpoint for Deaf {
        fn ready(self: Rc<Self>, _: Readiness) {}
        fn reattach(self: Rc<Self>) {}
        fn shut_down(self: Rc<Self>, _: ShutdownPhase) {}
        fn waker(&self) -> Waker {
            Waker::noop().clone()
        }
    }

    #[test]
    fn an_event_for_a_slots_last_holder_does_not_reach_its_next() {
        let reactor = Reactor::new(OpenSelector::open(&mio::Poll::new).unwrap().0);
        let register = || {
            let mut socket = mio::net::UdpSocket::bind(([127, 0, 0, 1], 0).into()).unwrap();
            (reactor.register(&mut socket, Interest::READABLE, Rc::new(Deaf)).unwrap(), socket)
        };
        let (old, mut socket) = register();
        reactor.deregister(&mut socket, old);
        let (new, _socket) = register();
        assert_eq!(old.0 & KEY_MASK, new.0 & KEY_MASK);
        assert!(reactor.endpoint(old).is_none() && reactor.endpoint(new).is_some());
    }
}
