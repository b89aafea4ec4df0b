//! The half of an event loop that only its own thread touches.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use executor_core::guard;
use single_thread::Local;

use crate::{LoopCore, SingleThreadEventLoop};

/// An event loop as its own thread sees it, with storage for one value of each type.
///
/// ```
/// use std::cell::Cell;
/// use event_loop::prelude::*;
///
/// struct Visits(Cell<u32>);
///
/// let visit = || {
///     let event_loop = LocalLoop::current().expect("this runs on a loop");
///     let visits = event_loop.storage(|| Visits(Cell::new(0)));
///     visits.0.replace(visits.0.get() + 1)
/// };
/// let event_loop = DefaultEventLoop::new();
/// assert_eq!([event_loop.submit(visit).wait()?, event_loop.submit(visit).wait()?], [0, 1]);
/// # Ok::<(), Failure>(())
/// ```
#[derive(Clone)]
pub struct LocalLoop {
    local: Local,
    state: Rc<State>,
}

struct State {
    core: LoopCore,
    /// A loop has a handful of these, so a search beats a hash.
    storage: RefCell<Vec<(TypeId, Rc<dyn Any>)>>,
}

/// Empties the storage when the loop ends, since stored values may refer back to it.
struct Attachment(Rc<State>);

impl LocalLoop {
    /// The loop that is running the caller, if any.
    pub fn current() -> Option<Self> {
        let local = Local::current()?;
        Some(Self { state: local.attachment::<Attachment>()?.0.clone(), local })
    }

    /// The side that takes tasks and timers which are not `Send`.
    #[inline]
    pub fn local(&self) -> &Local {
        &self.local
    }

    /// The side that other threads can use.
    pub fn event_loop(&self) -> &dyn SingleThreadEventLoop {
        &self.state.core
    }

    /// This loop's `T`, which `make` makes the first time. It is dropped when the loop ends.
    #[doc(alias = "FastThreadLocal")]
    #[doc(alias = "ThreadLocal")]
    #[inline]
    pub fn storage<T: 'static>(&self, make: impl FnOnce() -> T) -> Rc<T> {
        self.stored().unwrap_or_else(|| self.store(make))
    }

    #[cold]
    fn store<T: 'static>(&self, make: impl FnOnce() -> T) -> Rc<T> {
        let value = Rc::new(make());
        self.state.storage.borrow_mut().push((TypeId::of::<T>(), value.clone()));
        value
    }

    /// This loop's `T`, if it has one.
    #[inline]
    pub fn stored<T: 'static>(&self) -> Option<Rc<T>> {
        let storage = self.state.storage.borrow();
        let (_, value) = storage.iter().find(|(id, _)| *id == TypeId::of::<T>())?;
        value.clone().downcast().ok()
    }

    /// Lends this loop's `T` to `use_it`. It starts as `T::default()`.
    ///
    /// # Panics
    ///
    /// If the same `T` is already lent, further up the stack.
    #[inline]
    pub fn with_state<T: Default + 'static, R>(&self, use_it: impl FnOnce(&mut T) -> R) -> R {
        #[derive(Default)]
        struct Lent<T>(RefCell<T>);
        use_it(&mut self.storage(Lent::<T>::default).0.borrow_mut())
    }

    /// Counts one more channel as registered, until the result is dropped.
    pub fn add_registration(&self) -> Registration {
        self.state.core.shared.meters.channels().fetch_add(1, Ordering::Relaxed);
        Registration(self.state.clone())
    }

    /// The loop's [`max_queued_bytes`](crate::LoopSettings::max_queued_bytes), for its channels to
    /// keep to.
    pub fn max_queued_bytes(&self) -> usize {
        self.state.core.shared.max_queued_bytes.0
    }

    pub(crate) fn install(local: &Local, core: LoopCore) -> Self {
        let state = Rc::new(State { core, storage: RefCell::default() });
        local.attach(Rc::new(Attachment(state.clone())));
        Self { local: local.clone(), state }
    }
}

impl fmt::Debug for LocalLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalLoop").field(&self.state.core).finish()
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        for value in self.0.storage.take().into_iter().rev() {
            let _ = guard("the destructor of a loop's stored value", || drop(value));
        }
    }
}

/// One channel's place in [`registered_channels`](SingleThreadEventLoop::registered_channels).
#[must_use = "the channel is counted only while this lives"]
pub struct Registration(Rc<State>);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.core.shared.meters.channels().fetch_sub(1, Ordering::Relaxed);
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Registration").field(&self.0.core).finish()
    }
}
