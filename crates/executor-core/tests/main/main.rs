//! The bottom layer, on an executor of the tests' own.

mod executors;
mod promises;
mod tasks;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use executor_core::enter_executor;
use executor_core::prelude::*;

/// Queues tasks until the test runs them.
#[derive(Debug)]
struct Manual {
    this: Weak<Self>,
    /// `None` once it has shut down.
    queue: Mutex<Option<VecDeque<Task>>>,
}

impl Manual {
    fn new() -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            queue: Mutex::new(Some(VecDeque::new())),
        })
    }

    /// Returns how many tasks ran.
    fn run(&self) -> usize {
        let _current = enter_executor(self.to_executor());
        let tasks = std::iter::from_fn(|| self.queue.lock().unwrap().as_mut()?.pop_front());
        tasks.map(Task::run).count()
    }
}

impl EventExecutorGroup for Manual {
    fn next_executor(&self) -> Result<&dyn EventExecutor, RejectReason> {
        Ok(self)
    }

    fn executors(&self) -> Vec<Arc<dyn EventExecutor>> {
        vec![self.to_executor()]
    }

    fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        let mut queue = self.queue.lock().unwrap();
        let Some(queue) = &mut *queue else {
            return Err(Rejected::new(task, RejectReason::Shutdown));
        };
        queue.push_back(task);
        Ok(())
    }

    fn state(&self) -> State {
        if self.queue.lock().unwrap().is_some() { State::Started } else { State::Terminated }
    }

    fn shutdown_with(&self, _: Grace) -> Promise<()> {
        self.shutdown();
        self.termination()
    }

    fn shutdown(&self) {
        let _dropped = self.queue.lock().unwrap().take();
    }

    fn termination(&self) -> Promise<()> {
        Promise::succeeded(())
    }
}

impl EventExecutor for Manual {
    fn name(&self) -> &str {
        "manual"
    }

    fn in_event_loop(&self) -> bool {
        current_executor().is_some_and(|it| std::ptr::addr_eq(&*it, self))
    }

    fn to_executor(&self) -> Arc<dyn EventExecutor> {
        self.this.upgrade().unwrap()
    }
}
