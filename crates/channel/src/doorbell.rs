//! How other threads get a channel a turn on its loop.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Wake;

use event_loop::{LocalLoop, SingleThreadEventLoop};
use executor_core::Task;
use single_thread::Urgency;

use crate::hub::Hub;
use crate::transport::Readiness;

/// Gives a resident a turn, from any thread. One that outlives its resident may give a newer one a
/// needless turn, which is harmless.
#[derive(Clone)]
pub(crate) struct Doorbell {
    pub(crate) porch: Arc<Porch>,
    pub(crate) key: usize,
}

/// The residents that have been rung for. One task answers them all.
pub(crate) struct Porch {
    event_loop: Arc<dyn SingleThreadEventLoop>,
    rings: Mutex<Vec<(usize, Readiness)>>,
}

impl Porch {
    pub(crate) fn new(event_loop: &LocalLoop) -> Arc<Self> {
        Arc::new(Self { event_loop: event_loop.event_loop().to_loop(), rings: Mutex::default() })
    }

    /// Runs `task` at the end of the loop's iteration.
    pub(crate) fn run_on_loop(&self, task: fn(&Hub)) {
        let task = Task::new(move || {
            if let Some(hub) = LocalLoop::current().and_then(|here| here.stored::<Hub>()) {
                task(&hub);
            }
        });
        // A loop that refuses has ended its channels, or is about to.
        let _ = self.event_loop.execute_tail_task(task, Urgency::Forced);
    }

    pub(crate) fn rings(&self) -> MutexGuard<'_, Vec<(usize, Readiness)>> {
        self.rings.lock().expect("no user code runs under this lock")
    }
}

impl Doorbell {
    pub(crate) fn event_loop(&self) -> &Arc<dyn SingleThreadEventLoop> {
        &self.porch.event_loop
    }

    pub(crate) fn ring(&self) {
        self.ring_with(Readiness::default());
    }

    /// A tail task, so that one turn serves all that an iteration's tasks have written.
    fn ring_with(&self, readiness: Readiness) {
        let mut rings = self.porch.rings();
        rings.push((self.key, readiness));
        if rings.len() > 1 {
            return;
        }
        drop(rings);
        self.porch.run_on_loop(Hub::answer_rings);
    }
}

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        self.ring_with(Readiness::ANYTHING);
    }
}
