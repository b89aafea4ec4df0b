//! What the channels of one loop have in common.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::Waker;

use event_loop::{LocalLoop, LoopMeters, Registration};
use scheduled::{Time, TimerId};
use single_thread::{ShutdownHold, ShutdownPhase};
use slab::Slab;

use crate::config::READ_BUFFER;
use crate::doorbell::{Doorbell, Porch};
use crate::ledger::Ledger;
use crate::pool::Pool;
use crate::transport::{Endpoint, Readiness};

const PAGE: usize = 4096;

pub(crate) struct Hub {
    pub(crate) event_loop: LocalLoop,
    pub(crate) pool: Pool,
    pub(crate) meters: LoopMeters,
    pub(crate) ledger: Ledger,
    /// Turns never nest, so one is enough.
    read_buffer: RefCell<Vec<u8>>,
    porch: Arc<Porch>,
    /// Swapped with the porch's list, so that neither allocates again.
    spare_rings: Cell<Vec<(usize, Readiness)>>,
    residents: RefCell<Slab<(Rc<dyn Endpoint>, Registration)>>,
    /// Held while there are residents, so that a shutdown waits for them to close.
    hold: RefCell<Option<ShutdownHold>>,
    pub(crate) is_closing: Cell<bool>,
}

/// An endpoint's place on its loop. While it has one, it counts as a registered channel and a
/// shutdown waits for it.
pub struct Residence {
    hub: Rc<Hub>,
    key: usize,
}

impl Residence {
    /// Adds the endpoint that `make` builds, and calls its `ready` when this iteration ends.
    pub fn admit<E: Endpoint>(event_loop: &LocalLoop, make: impl FnOnce(Self) -> E) -> Rc<E> {
        let hub = Hub::of(event_loop);
        hub.admit(|key| make(Self { hub: hub.clone(), key }))
    }

    /// The loop.
    pub fn event_loop(&self) -> &LocalLoop {
        &self.hub.event_loop
    }

    /// For [`Endpoint::waker`].
    pub fn waker(&self) -> Waker {
        Arc::new(self.hub.doorbell(self.key)).into()
    }

    /// Gives the place up. Call it once.
    pub fn leave(&self) {
        self.hub.evict(self.key);
    }
}

impl std::fmt::Debug for Residence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Residence").field(&self.hub.event_loop).finish()
    }
}

impl Hub {
    pub(crate) fn of(event_loop: &LocalLoop) -> Rc<Self> {
        let meters = || event_loop.event_loop().meters().clone();
        event_loop.storage(|| Self {
            meters: meters(),
            ledger: Ledger::new(event_loop.max_queued_bytes(), meters()),
            event_loop: event_loop.clone(),
            pool: Pool::default(),
            read_buffer: RefCell::new(vec![0; READ_BUFFER + PAGE]),
            porch: Porch::new(event_loop),
            spare_rings: Cell::default(),
            residents: RefCell::default(),
            hold: RefCell::default(),
            is_closing: Cell::new(false),
        })
    }

    /// It starts on a page. The allocator would put it 16 bytes into one, and some processors take
    /// twice as long to copy from the kernel's pages to there.
    #[inline]
    pub(crate) fn read_buffer(&self, len: usize) -> RefMut<'_, [u8]> {
        RefMut::map(self.read_buffer.borrow_mut(), |buffer| {
            let start = buffer.as_ptr().addr().wrapping_neg() % PAGE;
            &mut buffer[start..start + len]
        })
    }

    pub(crate) fn now(&self) -> Time {
        self.event_loop.local().now()
    }

    /// Adds the resident that `make` builds from its key, and gives it a first turn soon.
    pub(crate) fn admit<R: Endpoint>(self: &Rc<Self>, make: impl FnOnce(usize) -> R) -> Rc<R> {
        let mut residents = self.residents.borrow_mut();
        let resident = Rc::new(make(residents.vacant_key()));
        residents.insert((resident.clone(), self.event_loop.add_registration()));
        let (local, hub) = (self.event_loop.local(), Rc::downgrade(self));
        (self.hold.borrow_mut())
            .get_or_insert_with(|| local.hold_shutdown(move |phase| Self::close_all(&hub, phase)));

        let (newcomer, is_late) = (resident.clone(), self.is_closing.get());
        local.defer(move || {
            newcomer.clone().ready(Readiness::default());
            if is_late {
                newcomer.shut_down(ShutdownPhase::Begun);
            }
        });
        resident
    }

    pub(crate) fn evict(&self, key: usize) {
        let _resident = self.residents.borrow_mut().try_remove(key);
        if self.residents.borrow().is_empty() {
            self.hold.take();
        }
    }

    pub(crate) fn resident(&self, key: usize) -> Option<Rc<dyn Endpoint>> {
        Some(self.residents.borrow().get(key)?.0.clone())
    }

    pub(crate) fn doorbell(&self, key: usize) -> Doorbell {
        Doorbell { porch: self.porch.clone(), key }
    }

    /// Sets a timer that goes on working during a shutdown.
    pub(crate) fn set_alarm(
        &self,
        deadline: Time,
        task: impl FnOnce() + 'static,
    ) -> Option<TimerId> {
        Some(self.hold.borrow().as_ref()?.schedule_at(deadline, task))
    }

    pub(crate) fn answer_rings(&self) {
        let mut rings = std::mem::replace(&mut *self.porch.rings(), self.spare_rings.take());
        for (key, readiness) in rings.drain(..) {
            self.resident(key).into_iter().for_each(|resident| resident.ready(readiness));
        }
        self.spare_rings.set(rings);
    }

    /// Netty: `NioEventLoop#closeAll`.
    fn close_all(hub: &Weak<Self>, phase: ShutdownPhase) {
        let Some(hub) = hub.upgrade() else { return };
        hub.is_closing.set(true);
        // A handler's last words may open a channel. When time is up, that gets one sweep more.
        for _ in 0..if phase == ShutdownPhase::Overdue { 2 } else { 1 } {
            let residents: Vec<_> =
                hub.residents.borrow().iter().map(|(_, it)| it.0.clone()).collect();
            residents.into_iter().for_each(|resident| resident.shut_down(phase));
        }
    }
}
