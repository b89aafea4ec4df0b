//! The promise protocol: the state that both sides share, under one lock.
//!
//! - P1. The status leaves "pending" once, under the lock, together with the outcome. Otherwise
//!   two writers, or a writer and a canceller, could both win.
//! - P2. A waiter, waker or listener is enrolled under the same lock that shows the promise to be
//!   pending. Otherwise completion could slip in between and never tell it.
//! - P3. One thread at a time notifies listeners, and it stops only when it sees none left, under
//!   the lock. Otherwise listeners could overlap, swap places or be left behind.
//! - P4. Listeners, hooks, wakers and destructors run with the lock released.

use std::any::type_name;
use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem;
use std::num::NonZeroU64;
use std::sync::{Arc, PoisonError};
#[cfg(not(all(test, loom)))]
use std::sync::{Condvar, Mutex, MutexGuard};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

#[cfg(all(test, loom))]
use loom::sync::{Condvar, Mutex, MutexGuard};

use super::home::{Home, Origin};
use super::{PromiseError, Work};
use crate::{
    AlreadyDone, EventExecutorGroup, Execute, Failure, ImmediateEventExecutor, Task, WouldDeadlock,
    guard,
};

/// Netty: `DefaultPromise#MAX_LISTENER_STACK_DEPTH`.
const MAX_NESTING: u32 = 8;

thread_local! {
    static NESTING: Cell<u32> = const { Cell::new(0) };
}

pub(super) struct Shared<T, E, O: ?Sized = dyn Origin> {
    state: Mutex<State<T, E>>,
    done: Condvar,
    pub(super) origin: O,
}

struct State<T, E> {
    status: Status,
    outcome: Option<Result<T, E>>,
    /// Set once there may be several readers. Until then the only one takes the outcome.
    copy: Option<CopyOutcome<T, E>>,
    audience: Option<Box<Audience<T, E>>>,
    cancel_on_drop: bool,
    has_waiters: bool,
    notifying: bool,
}

/// Apart, since most promises are only waited for, or not even that.
struct Audience<T, E> {
    listeners: BTreeMap<Key, Listener<T, E>>,
    wakers: BTreeMap<Key, Waker>,
    on_cancel: Option<Task>,
    keys: u64,
}

pub(super) type Key = NonZeroU64;
type Listener<T, E> = Box<dyn FnOnce(Result<T, E>) + Send>;
type CopyOutcome<T, E> = fn(&Result<T, E>) -> Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Pending,
    Uncancellable,
    Completed,
    Cancelled,
}

impl<T, E, O> Shared<T, E, O> {
    pub(super) fn new(origin: O, cancel_on_drop: bool) -> Self {
        let state = State {
            status: Status::Pending,
            outcome: None,
            copy: None,
            audience: None,
            cancel_on_drop,
            has_waiters: false,
            notifying: false,
        };
        Self { state: Mutex::new(state), done: Condvar::new(), origin }
    }
}

impl<T, E, O: Origin + ?Sized> Shared<T, E, O> {
    pub(super) fn home(&self) -> Cow<'_, Home> {
        self.origin.home()
    }

    pub(super) fn status(&self) -> Status {
        self.lock().status
    }

    pub(super) fn share(&self)
    where
        T: Clone,
        E: Clone,
    {
        self.lock().copy = Some(Result::clone);
    }

    pub(super) fn outcome(&self) -> Option<Result<T, E>> {
        self.lock().outcome()
    }

    pub(super) fn set_uncancellable(&self) -> bool {
        let mut state = self.lock();
        if state.status == Status::Pending {
            state.status = Status::Uncancellable;
        }
        state.status != Status::Cancelled
    }

    pub(super) fn on_cancel(&self, hook: Task) {
        let mut state = self.lock();
        let status = state.status;
        let left_over =
            if status.is_done() { Some(hook) } else { state.audience().on_cancel.replace(hook) };
        drop(state);
        if let (Status::Cancelled, Some(hook)) = (status, left_over) {
            run_hook(hook);
        }
    }

    pub(super) fn wait(&self) -> Result<Result<T, E>, WouldDeadlock> {
        self.outcome().map(Ok).unwrap_or_else(|| {
            self.block(None)?;
            Ok(self.outcome().expect("an unlimited wait ends with an outcome"))
        })
    }

    /// Waits for the promise, and says whether it is done.
    pub(super) fn block(&self, timeout: Option<Duration>) -> Result<bool, WouldDeadlock> {
        let would_deadlock = self.home().needs_current_thread();
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut state = self.lock();
        while !state.status.is_done() {
            if would_deadlock {
                return Err(WouldDeadlock);
            }
            state.has_waiters = true; // P2
            state = match deadline.map(|at| at.saturating_duration_since(Instant::now())) {
                None => self.done.wait(state).unwrap_or_else(PoisonError::into_inner),
                Some(Duration::ZERO) => return Ok(false),
                Some(left) => {
                    self.done.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0
                }
            };
        }
        Ok(true)
    }

    pub(super) fn poll(&self, id: &mut Option<Key>, waker: &Waker) -> Poll<Result<T, E>> {
        let waker = waker.clone();
        let mut state = self.lock();
        if state.status.is_done() {
            return Poll::Ready(state.outcome().expect("a promise is not polled once it is ready"));
        }
        let id = *id.get_or_insert_with(|| state.next_id());
        let _replaced = state.audience().wakers.insert(id, waker); // P2
        drop(state);
        Poll::Pending
    }

    pub(super) fn forget_waker(&self, id: Key) {
        let _waker = self.lock().audience().wakers.remove(&id);
    }

    pub(super) fn remove_listener(&self, id: Key) -> bool {
        let listener = self.lock().audience().listeners.remove(&id);
        listener.is_some()
    }

    fn lock(&self) -> MutexGuard<'_, State<T, E>> {
        // Only a value's `clone` can panic under the lock, and that changes nothing.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Send + 'static, E: PromiseError, O: Origin + ?Sized> Shared<T, E, O> {
    pub(super) fn complete(self: &Arc<Self>, outcome: Result<T, E>) -> Result<(), AlreadyDone> {
        let state = self.lock();
        if state.status.is_done() {
            return Err(AlreadyDone);
        }
        self.settle(state, Status::Completed, outcome);
        Ok(())
    }

    pub(super) fn fulfil<F: FnOnce() -> T>(self: &Arc<Self>, work: F) {
        if self.set_uncancellable() {
            let outcome = guard(type_name::<F>(), work);
            let _ = self.complete(outcome.map_err(|panic| Failure::from(panic).into()));
        }
    }

    pub(super) fn cancel(self: &Arc<Self>) -> bool {
        let cancelled = Err(Failure::Cancelled.into());
        let state = self.lock();
        if state.status != Status::Pending {
            return false;
        }
        self.settle(state, Status::Cancelled, cancelled);
        true
    }

    pub(super) fn abandon(self: &Arc<Self>) {
        let state = self.lock();
        if state.status == Status::Pending && state.cancel_on_drop {
            self.settle(state, Status::Cancelled, Err(Failure::Cancelled.into()));
        } else if !state.status.is_done() {
            self.settle(state, Status::Completed, Err(Failure::Abandoned.into()));
        }
    }

    pub(super) fn add_listener(self: &Arc<Self>, listener: Listener<T, E>) -> Key {
        let mut state = self.lock();
        let id = state.next_id();
        state.audience().listeners.insert(id, listener); // P2
        let needs_notifier = state.status.is_done() && !state.notifying;
        drop(state);
        if needs_notifier {
            self.notify_listeners();
        }
        id
    }

    fn settle(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, State<T, E>>,
        status: Status,
        outcome: Result<T, E>,
    ) {
        (state.status, state.outcome) = (status, Some(outcome)); // P1
        let (has_waiters, mut audience) = (state.has_waiters, state.audience.as_mut());
        let hook = audience.as_mut().and_then(|it| it.on_cancel.take());
        let audience = audience.map(|it| (mem::take(&mut it.wakers), !it.listeners.is_empty()));
        drop(state); // P4

        if self.origin.work().is_some() {
            let this = self.clone();
            run_hook(Task::new(move || this.origin.work().into_iter().for_each(Work::finish)));
        }
        if let (Status::Cancelled, Some(hook)) = (status, hook) {
            run_hook(hook);
        }
        if has_waiters {
            self.done.notify_all();
        }
        let Some((wakers, has_listeners)) = audience else { return };
        wakers.into_values().for_each(Waker::wake);
        if has_listeners {
            self.notify_listeners();
        }
    }

    /// Netty: `DefaultPromise#notifyListeners`.
    fn notify_listeners(self: &Arc<Self>) {
        let home = self.home();
        let executor = match &*home {
            Home::Executor(executor) => &**executor,
            _ => &ImmediateEventExecutor,
        };
        if executor.in_event_loop() && NESTING.get() < MAX_NESTING {
            return self.notify_listeners_now();
        }
        let notification = Notification(Some(self.clone()));
        let _ = executor.force_task(Task::new(move || notification.deliver()));
    }

    fn notify_listeners_now(&self) {
        let mut state = self.lock();
        if mem::replace(&mut state.notifying, true) {
            return; // P3
        }
        while let Some((_, listener)) = state.audience().listeners.pop_first() {
            drop(state); // P4
            nested(|| {
                let _ = guard("a promise listener", || {
                    listener(self.outcome().expect("listeners run once there is an outcome"));
                });
            });
            state = self.lock();
        }
        state.notifying = false; // P3
    }
}

impl<T, E> State<T, E> {
    fn outcome(&mut self) -> Option<Result<T, E>> {
        match self.copy {
            Some(copy) => self.outcome.as_ref().map(copy),
            None => self.outcome.take(),
        }
    }

    fn next_id(&mut self) -> Key {
        self.audience().keys += 1;
        Key::MIN.saturating_add(self.audience().keys)
    }

    fn audience(&mut self) -> &mut Audience<T, E> {
        self.audience.get_or_insert_with(|| {
            let (listeners, wakers, on_cancel, keys) = Default::default();
            Box::new(Audience { listeners, wakers, on_cancel, keys })
        })
    }
}

impl Status {
    pub(super) fn is_done(self) -> bool {
        matches!(self, Self::Completed | Self::Cancelled)
    }
}

/// A queued call of the listeners. If its executor refuses or drops it, it delivers itself.
struct Notification<T: Send + 'static, E: PromiseError, O: Origin + ?Sized>(
    Option<Arc<Shared<T, E, O>>>,
);

impl<T: Send + 'static, E: PromiseError, O: Origin + ?Sized> Notification<T, E, O> {
    fn deliver(mut self) {
        if let Some(shared) = self.0.take() {
            shared.notify_listeners_now();
        }
    }
}

impl<T: Send + 'static, E: PromiseError, O: Origin + ?Sized> Drop for Notification<T, E, O> {
    fn drop(&mut self) {
        if let Some(shared) = self.0.take() {
            let _ = ImmediateEventExecutor.execute(move || shared.notify_listeners_now());
        }
    }
}

/// A hook may cancel another promise, and so on, so hooks share the listeners' limit on nesting.
fn run_hook(hook: Task) {
    if NESTING.get() < MAX_NESTING {
        nested(|| hook.run());
    } else {
        let _ = ImmediateEventExecutor.execute_task(hook);
    }
}

fn nested(guarded: impl FnOnce()) {
    NESTING.set(NESTING.get() + 1);
    guarded();
    NESTING.set(NESTING.get() - 1);
}
