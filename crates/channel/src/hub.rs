//! What the channels of one loop have in common.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::Waker;

use event_loop::{LocalLoop, LoopMeters, Registration};
use executor_core::Unfinished;
use scheduled::Time;
use single_thread::{DrainHold, ShutdownHold, ShutdownPhase};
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
    /// How many of the residents are accepted channels. The hold is kept while there are any.
    serving: Cell<usize>,
    drain_hold: Cell<Option<DrainHold>>,
    /// How far the loop's shutdown has come.
    shutdown: Cell<Option<ShutdownPhase>>,
    has_drained: Cell<bool>,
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
            serving: Cell::new(0),
            drain_hold: Cell::new(None),
            shutdown: Cell::new(None),
            has_drained: Cell::new(false),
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

        let (newcomer, missed) = (resident.clone(), self.shutdown.get());
        local.defer(move || {
            newcomer.clone().ready(Readiness::default());
            if let Some(phase) = missed {
                newcomer.shut_down(phase);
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

    pub(crate) fn residents(&self) -> Vec<Rc<dyn Endpoint>> {
        self.residents.borrow().iter().map(|(_, (resident, _))| resident.clone()).collect()
    }

    pub(crate) fn porch(&self) -> &Arc<Porch> {
        &self.porch
    }

    pub(crate) fn begin_serving(&self) {
        if self.serving.replace(self.serving.get() + 1) == 0 {
            self.drain_hold.set(Some(self.event_loop.local().hold_drain()));
        }
    }

    pub(crate) fn end_serving(&self) {
        if self.serving.replace(self.serving.get() - 1) == 1 {
            self.drain_hold.set(None);
        }
    }

    /// Whether a shutdown has seen all the requests finish.
    pub(crate) fn has_drained(&self) -> bool {
        self.has_drained.get()
    }

    pub(crate) fn has_drain_failed(&self) -> bool {
        self.hold.borrow().as_ref().is_some_and(ShutdownHold::has_drain_failed)
    }

    pub(crate) fn report_cut_channel(&self) {
        if let Some(hold) = self.hold.borrow().as_ref().filter(|_| self.shutdown.get().is_some()) {
            hold.report_cut(Unfinished { channels: 1, tasks: 0 });
        }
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
        hub.shutdown.set(hub.shutdown.get().max(Some(phase)));
        hub.has_drained.update(|before| before || phase == ShutdownPhase::Drained);
        // A handler's last words may open a channel. When time is up, that gets one sweep more.
        let sweeps = if phase == ShutdownPhase::Overdue { 2 } else { 1 };
        for _ in 0..sweeps {
            for resident in hub.residents() {
                resident.shut_down(phase);
            }
        }
    }
}
