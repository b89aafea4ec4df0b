//! The promise that an executor has ended.

use std::mem;
use std::sync::{Mutex, MutexGuard};

use executor_core::{Completer, EventExecutor, Failure, NewPromise, Promise};

#[derive(Default)]
pub(crate) struct Termination(Mutex<Stage>);

#[derive(Default)]
enum Stage {
    #[default]
    Unasked,
    /// Refers to its executor, so that waiting from there is refused. Completing breaks the cycle.
    Pending(Completer<()>, Promise<()>),
    Done(Result<(), Failure>),
}

impl Termination {
    pub(crate) fn promise(&self, executor: &dyn EventExecutor) -> Promise<()> {
        let mut stage = self.lock();
        match &*stage {
            Stage::Done(Ok(())) => Promise::succeeded(()),
            Stage::Done(Err(failure)) => Promise::failed(failure.clone()),
            Stage::Pending(_, promise) => promise.clone(),
            Stage::Unasked => {
                let (completer, promise) = executor.new_promise();
                *stage = Stage::Pending(completer, promise.clone().uncancellable());
                promise
            }
        }
    }

    pub(crate) fn complete(&self, outcome: Result<(), Failure>) {
        let before = mem::replace(&mut *self.lock(), Stage::Done(outcome.clone()));
        if let Stage::Pending(completer, _) = before {
            let _ = completer.complete(outcome);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Stage> {
        self.0.lock().expect("no user code runs under this lock")
    }
}
