//! Promises made from other promises.

use std::any::type_name_of_val;
use std::sync::{Arc, Mutex, Weak};

use super::{Completer, Promise, PromiseError};
use crate::{Failure, guard};

impl<T: Send + 'static, E: PromiseError> Promise<T, E> {
    /// Transforms the value, where a listener would run. An error passes through, and cancelling
    /// the new promise cancels this one if it can.
    pub fn map<U: Send + 'static>(
        self,
        transform: impl FnOnce(T) -> U + Send + 'static,
    ) -> Promise<U, E> {
        self.chain(transform, |value, completer| {
            completer.succeed(value);
        })
    }

    /// Starts a second step once this one has succeeded, and promises that step's outcome.
    pub fn and_then<U: Send + 'static>(
        self,
        next: impl FnOnce(T) -> Promise<U, E> + Send + 'static,
    ) -> Promise<U, E> {
        self.chain(next, |second, completer| {
            completer.on_cancel(second.canceller());
            second.on_complete(move |outcome| {
                let _ = completer.complete(outcome);
            });
        })
    }

    /// This promise's outcome, unless `alarm` gives an error to fail with first. Whichever of the
    /// two is not needed is cancelled. If the alarm itself fails, it is ignored.
    pub fn unless(self, alarm: Promise<E>) -> Self {
        let (completer, first) = Self::pending_at(self.shared.home().into_owned());
        let (completer, call_off, silence) =
            (Arc::new(completer), self.canceller(), alarm.canceller());
        completer.on_cancel(self.canceller());
        let for_alarm = completer.clone();
        self.on_complete(move |outcome| {
            let _ = completer.complete(outcome);
            silence();
        });
        alarm.on_complete(move |alarm| {
            if alarm.is_ok_and(|error| for_alarm.fail(error)) {
                call_off();
            }
        });
        first
    }

    /// Waits for every promise, and gives their values in order, or the first error in that order.
    /// Cancelling it cancels each of them that can be.
    ///
    /// # Netty
    ///
    /// `PromiseCombiner`.
    #[doc(alias = "PromiseCombiner")]
    pub fn all(promises: impl IntoIterator<Item = Self>) -> Promise<Vec<T>, E> {
        let promises: Vec<Self> = promises.into_iter().collect();
        // Weak, so that only the promises that are still pending, and so alive, are asked.
        let parts: Vec<_> =
            promises.iter().map(|promise| Arc::downgrade(&promise.shared)).collect();
        let (completer, all) = Promise::pending_for(move || {
            let mut pending =
                parts.iter().filter_map(Weak::upgrade).filter(|it| !it.status().is_done());
            pending.any(|part| part.home().needs_current_thread())
        });
        let cancellers: Vec<_> = promises.iter().map(Self::canceller).collect();
        completer.on_cancel(|| cancellers.into_iter().for_each(|cancel| cancel()));

        let outcomes = Mutex::new(promises.iter().map(|_| None).collect());
        let gather = Arc::new(Gather { outcomes, completer });
        for (index, promise) in promises.into_iter().enumerate() {
            let gather = gather.clone();
            promise.on_complete(move |outcome| {
                gather.outcomes.lock().expect("no user code runs under this lock")[index] =
                    Some(outcome);
            });
        }
        all
    }

    fn chain<Step, U: Send + 'static>(
        self,
        step: impl FnOnce(T) -> Step + Send + 'static,
        finish: fn(Step, Completer<U, E>),
    ) -> Promise<U, E>
    where
        Step: 'static,
    {
        let (completer, chained) = Promise::pending_at(self.shared.home().into_owned());
        completer.on_cancel(self.canceller());
        self.on_complete(move |outcome| {
            let stepped = outcome.and_then(|value| {
                guard(type_name_of_val(&step), || step(value))
                    .map_err(|panic| Failure::from(panic).into())
            });
            match stepped {
                Ok(stepped) => finish(stepped, completer),
                Err(error) => _ = completer.fail(error),
            }
        });
        chained
    }

    /// Weak, so that a long chain is not one deep structure to drop.
    fn canceller(&self) -> impl FnOnce() + Send + use<T, E> {
        let shared = Arc::downgrade(&self.shared);
        move || _ = shared.upgrade().map(|shared| shared.cancel())
    }
}

/// Completes its promise when the last listener lets go of it.
struct Gather<T: Send + 'static, E: PromiseError> {
    outcomes: Mutex<Vec<Option<Result<T, E>>>>,
    completer: Completer<Vec<T>, E>,
}

impl<T: Send + 'static, E: PromiseError> Drop for Gather<T, E> {
    fn drop(&mut self) {
        let outcomes = self.outcomes.get_mut().expect("no user code runs under this lock");
        let outcomes = outcomes.drain(..);
        let outcomes = outcomes.map(|it| it.unwrap_or_else(|| Err(Failure::Abandoned.into())));
        let _ = self.completer.complete(outcomes.collect());
    }
}
