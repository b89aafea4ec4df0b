//! The main loop.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use executor_core::executor_name;
use single_thread::{Driver, Tools};

use crate::nio_event_loop::Shared;
use crate::reactor::Reactor;
use crate::select::Selection;

pub(crate) struct NioDriver {
    pub(crate) reactor: Rc<Reactor>,
    pub(crate) selection: Selection,
    pub(crate) shared: Arc<Shared>,
}

impl Driver for NioDriver {
    /// Netty: `NioEventLoop#run`.
    fn run(&mut self, executor: &Tools) {
        while executor.next_iteration() {
            if !self.selection.select(executor) {
                continue;
            }

            let io_time = self.process_selected_keys();

            // Tasks get time in proportion to I/O, so neither starves the other.
            let ran_tasks = match self.shared.io_ratio.task_budget(io_time.unwrap_or_default()) {
                Some(budget) => executor.run_all_tasks_for(budget),
                None => executor.run_all_tasks(),
            };

            self.selection.rebuild_if_needed(ran_tasks || io_time.is_some());

            // This also closes the channels, Netty's `closeAll`, and waits for them.
            if executor.confirm_shutdown() {
                return;
            }
        }
    }
}

impl NioDriver {
    /// Returns how long the channels took, if any was ready. A wake-up is not I/O.
    ///
    /// Netty: `NioEventLoop#processSelectedKeys`.
    fn process_selected_keys(&self) -> Option<Duration> {
        let (mut started, mut channels) = (None, 0);
        for event in self.selection.events() {
            if let Some(endpoint) = self.reactor.endpoint(event.token()) {
                started.get_or_insert_with(Instant::now);
                endpoint.ready(crate::reactor::readiness(event));
                channels += 1;
            }
        }
        let took = started?.elapsed();
        tracing::trace!(executor = executor_name(), channels, ?took, "processed I/O");
        Some(took)
    }
}

impl Drop for NioDriver {
    /// Netty: `NioEventLoop#cleanup`.
    fn drop(&mut self) {
        self.shared.waker.replace(None);
    }
}
