//! The loop that serves one channel at a time.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Weak;

use event_loop::scheduled::TimerId;
use event_loop::{LocalLoop, LoopCore, RegisterError, Registrable, forward_event_loop};
use single_thread::{Driver, Handle, Settings, Tools};

use crate::bell::Bell;
use crate::pool::{LoopId, Pool};
use crate::watch::Watch;

/// An event loop that has one channel at a time. Its group makes it, and uses it again.
#[derive(Clone, Debug)]
pub struct ThreadPerChannelEventLoop(pub(crate) Handle<LoopCore>);

impl ThreadPerChannelEventLoop {
    pub(crate) fn new(settings: &Settings, pool: Weak<Pool>, id: LoopId) -> io::Result<Self> {
        let bell = Bell::new()?;
        let core = LoopCore::new(settings, bell.clone().into(), move |here| OioDriver {
            watch: here.storage(|| Watch::new(bell)),
            tenancy: here.storage(|| Tenancy {
                pool,
                id,
                is_let: Cell::new(false),
                expiry: Cell::new(None),
            }),
            here: here.clone(),
        });
        Ok(Self(Handle::new(core, settings)))
    }
}

forward_event_loop!(@chain ThreadPerChannelEventLoop, 0);

struct OioDriver {
    here: LocalLoop,
    watch: Rc<Watch>,
    tenancy: Rc<Tenancy>,
}

impl Driver for OioDriver {
    fn add_task_wakes_up() -> bool {
        true
    }

    /// Netty: `ThreadPerChannelEventLoop#run`.
    fn run(&mut self, executor: &Tools) {
        while executor.next_iteration() {
            if let Some(task) = executor.take_task(|timeout| self.watch.wait(timeout)) {
                task.run();
            }
            self.watch.serve_channel();
            executor.after_running_all_tasks();

            if executor.is_shutting_down() {
                // This also closes the channel, and waits for it.
                if executor.confirm_shutdown() {
                    return;
                }
            } else if self.tenancy.has_ended(&self.here) {
                executor.run_all_tasks();
                self.deregister();
            }
        }
    }
}

impl OioDriver {
    /// Returns the loop to its group, and ends it if nobody wants it for a while.
    fn deregister(&self) {
        let Tenancy { pool, id, is_let, expiry } = &*self.tenancy;
        is_let.set(false);
        if let Some(idle_timeout) = pool.upgrade().map(|pool| pool.release(*id)) {
            let (pool, id) = (pool.clone(), *id);
            let expire = move || pool.upgrade().into_iter().for_each(|pool| pool.expire(id));
            expiry.set(Some(self.here.local().schedule(idle_timeout, expire)));
        }
    }
}

/// Netty: the `ch` field.
struct Tenancy {
    pool: Weak<Pool>,
    id: LoopId,
    /// The group has sent a channel, whether or not that could register.
    is_let: Cell<bool>,
    expiry: Cell<Option<TimerId>>,
}

impl Tenancy {
    fn begin(&self, here: &LocalLoop) {
        self.is_let.set(true);
        if let Some(expiry) = self.expiry.take() {
            here.local().cancel(expiry);
        }
        self.pool.upgrade().into_iter().for_each(|pool| pool.occupy(self.id));
    }

    fn has_ended(&self, here: &LocalLoop) -> bool {
        let has_channel = here.event_loop().registered_channels() > 0;
        // A channel may also be registered with an idle loop directly, behind the group's back.
        if has_channel && !self.is_let.get() {
            self.begin(here);
        }
        self.is_let.get() && !has_channel
    }
}

/// A channel that the group has chosen a loop for. Netty: `ThreadPerChannelEventLoop#register`.
pub(crate) struct Tenant(pub(crate) Box<dyn Registrable>);

impl Registrable for Tenant {
    fn attach(self: Box<Self>, here: &LocalLoop) -> Result<(), RegisterError> {
        let attached = executor_core::guard("a registration", || self.0.attach(here));
        here.stored::<Tenancy>().into_iter().for_each(|tenancy| tenancy.begin(here));
        attached.map_err(executor_core::Failure::from)?
    }

    fn refused(self: Box<Self>, error: &RegisterError) {
        self.0.refused(error);
    }
}
