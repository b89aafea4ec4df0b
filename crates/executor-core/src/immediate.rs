//! The executor that has no thread of its own.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use crate::{
    EventExecutor, EventExecutorGroup, Failure, Grace, Promise, RejectReason, Rejected, State, Task,
};

thread_local! {
    /// Tasks submitted from inside the running one; `None` while none runs.
    static NESTED: RefCell<Option<VecDeque<Task>>> = const { RefCell::new(None) };
}

/// Runs each task on the thread that submits it.
///
/// A task submitted from inside another waits until that one returns, so the stack stays shallow.
/// Every thread counts as its event loop. It cannot be shut down.
#[derive(Clone, Copy, Debug, Default)]
pub struct ImmediateEventExecutor;

impl EventExecutorGroup for ImmediateEventExecutor {
    fn next_executor(&self) -> Result<&dyn EventExecutor, RejectReason> {
        Ok(self)
    }

    fn executors(&self) -> Vec<Arc<dyn EventExecutor>> {
        vec![self.to_executor()]
    }

    fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        let mut next = Some(task);
        // A thread that is exiting has lost its queue, and runs nested tasks inline.
        let _ = NESTED.try_with(|nested| match &mut *nested.borrow_mut() {
            Some(queue) => queue.extend(next.take()),
            idle => *idle = Some(VecDeque::new()),
        });
        while let Some(task) = next {
            task.run();
            next = NESTED.try_with(pop_or_finish).ok().flatten();
        }
        Ok(())
    }

    fn state(&self) -> State {
        State::Started
    }

    fn shutdown_with(&self, _: Grace) -> Promise<()> {
        self.termination()
    }

    fn shutdown(&self) {}

    fn termination(&self) -> Promise<()> {
        Promise::failed(Failure::other("the immediate executor never terminates"))
    }
}

impl EventExecutor for ImmediateEventExecutor {
    fn name(&self) -> &str {
        "immediate"
    }

    fn in_event_loop(&self) -> bool {
        true
    }

    fn to_executor(&self) -> Arc<dyn EventExecutor> {
        Arc::new(Self)
    }

    fn needs_current_thread(&self) -> bool {
        false
    }
}

fn pop_or_finish(nested: &RefCell<Option<VecDeque<Task>>>) -> Option<Task> {
    let mut nested = nested.borrow_mut();
    let next = nested.as_mut()?.pop_front();
    if next.is_none() {
        *nested = None;
    }
    next
}
