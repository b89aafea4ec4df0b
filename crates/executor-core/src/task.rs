//! Type-erased closures: stored inline when small, and in a reused block when larger.
//!
//! This module is `unsafe` because boxing is most of what a task costs: see "Inline tasks" in
//! `docs/performance.md`. Its invariant is that `storage` holds a live value of the type that
//! `vtable` was made for, from construction until exactly one of `call` and `drop` consumes it.
//! The same holds for the value in an `InBlock`, until it is taken.
#![allow(unsafe_code)]

use std::any::type_name;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::{fmt, ptr};

use crate::blocks::{self, Block};
use crate::guard;

/// A closure that runs once, on any thread.
///
/// A closure that captures up to three words is stored in the task. One of up to 2 KiB reuses the
/// memory of an earlier task, and a larger one is boxed.
///
/// # Netty
///
/// `Runnable`.
#[doc(alias = "Runnable")]
#[derive(Debug)]
pub struct Task(LocalTask);

impl Task {
    /// Erases the type of `closure`.
    #[inline]
    pub fn new(closure: impl FnOnce() + Send + 'static) -> Self {
        Self(LocalTask::new(closure))
    }

    /// Runs the closure. A panic is logged and goes no further.
    #[inline]
    pub fn run(self) {
        self.0.run();
    }
}

impl Task {
    /// The same task, copied word by word. An executor passes this to its slow paths, so that the
    /// original never needs an address and can stay in registers on the fast one.
    #[doc(hidden)]
    #[inline(always)]
    #[must_use]
    pub fn spill(self) -> Self {
        let task = ManuallyDrop::new(self.0);
        let Storage(first, second, third) = task.storage;
        Self(LocalTask {
            vtable: task.vtable,
            storage: Storage(first, second, third),
            not_send: PhantomData,
        })
    }
}

// SAFETY: the only constructor requires a `Send` closure.
unsafe impl Send for Task {}
// SAFETY: a shared reference reaches the vtable, never the closure.
unsafe impl Sync for Task {}

/// A [`Task`] that stays on the thread that made it, so its closure need not be `Send`.
pub struct LocalTask {
    vtable: &'static VTable,
    storage: Storage,
    not_send: PhantomData<*mut ()>,
}

impl LocalTask {
    /// Erases the type of `closure`.
    #[inline]
    pub fn new<F: FnOnce() + 'static>(closure: F) -> Self {
        if fits::<F>() {
            Self::store::<F, F>(closure)
        } else if blocks::can_hold::<F>() {
            let held = InBlock::new(closure);
            Self::store::<F, _>(move || held.into_inner()())
        } else {
            Self::store::<F, Box<F>>(Box::new(closure))
        }
    }

    /// Runs the closure. A panic is logged and goes no further.
    ///
    /// # Netty
    ///
    /// `AbstractEventExecutor#safeExecute`.
    #[doc(alias = "safeExecute")]
    #[inline]
    pub fn run(self) {
        let task = ManuallyDrop::new(self);
        let Storage(first, second, third) = task.storage;
        // SAFETY: the storage is live, and `ManuallyDrop` keeps `drop` from consuming it again.
        unsafe { (task.vtable.call)(first, second, third) }
    }

    /// Stores `S`, which is the closure `F` or a pointer that owns it.
    #[inline]
    fn store<F, S: FnOnce() + 'static>(stored: S) -> Self {
        assert!(fits::<S>(), "only what fits is stored inline");
        let mut storage = Storage(Word::uninit(), Word::uninit(), Word::uninit());
        // SAFETY: the storage is large enough and aligned for `S`, as just asserted.
        unsafe { (&raw mut storage).cast::<S>().write(stored) };
        let vtable =
            const { &VTable { call: call::<F, S>, drop: discard::<F, S>, name: type_name::<F> } };
        Self { vtable, storage, not_send: PhantomData }
    }
}

impl From<Task> for LocalTask {
    #[inline]
    fn from(task: Task) -> Self {
        task.0
    }
}

impl Drop for LocalTask {
    #[inline]
    fn drop(&mut self) {
        let Storage(first, second, third) = self.storage;
        // SAFETY: the storage is live, since `run` suppresses this destructor.
        unsafe { (self.vtable.drop)(first, second, third) }
    }
}

impl fmt::Debug for LocalTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str((self.vtable.name)())
    }
}

/// Passed around as separate words, so that it stays in registers. Copying a closure through
/// memory, just after it was written there, stalls the processor for longer than a task takes.
#[derive(Clone, Copy)]
#[repr(C)]
struct Storage(Word, Word, Word);

/// Any bytes, padding and pointers included.
type Word = MaybeUninit<*mut ()>;

/// A box whose memory is used again. The block holds a live `F` for as long as this exists.
struct InBlock<F>(Block, PhantomData<F>);

impl<F> InBlock<F> {
    #[inline]
    fn new(value: F) -> Self {
        let mut block = blocks::take(size_of::<F>());
        assert!(blocks::can_hold::<F>() && size_of::<F>() <= size_of_val(&*block));
        // SAFETY: the block is large enough and aligned for `F`, as just asserted.
        unsafe { block.as_mut_ptr().cast::<F>().write(value) };
        Self(block, PhantomData)
    }

    #[inline]
    fn into_inner(self) -> F {
        // SAFETY: `ManuallyDrop` keeps `drop` from taking it again.
        unsafe { ManuallyDrop::new(self).take() }
    }

    /// # Safety
    ///
    /// It is called once.
    #[inline]
    unsafe fn take(&mut self) -> F {
        let block = mem::take(&mut self.0);
        // SAFETY: `new` wrote the value, and this is the only read.
        let value = unsafe { block.as_ptr().cast::<F>().read() };
        blocks::give_back(block);
        value
    }
}

impl<F> Drop for InBlock<F> {
    fn drop(&mut self) {
        // SAFETY: the only other call suppresses this destructor.
        drop(unsafe { self.take() });
    }
}

struct VTable {
    call: unsafe fn(Word, Word, Word),
    drop: unsafe fn(Word, Word, Word),
    name: fn() -> &'static str,
}

const fn fits<F>() -> bool {
    size_of::<F>() <= size_of::<Storage>() && align_of::<F>() <= align_of::<Storage>()
}

/// # Safety
///
/// The words must be a [`Storage`] that holds a live `S`, which is dead afterwards.
unsafe fn call<F, S: FnOnce()>(first: Word, second: Word, third: Word) {
    // SAFETY: the caller's promise.
    let stored = unsafe { ptr::from_ref(&Storage(first, second, third)).cast::<S>().read() };
    let _ = guard(type_name::<F>(), stored);
}

/// # Safety
///
/// As for [`call`].
unsafe fn discard<F, S>(first: Word, second: Word, third: Word) {
    // SAFETY: the caller's promise.
    let stored = unsafe { ptr::from_ref(&Storage(first, second, third)).cast::<S>().read() };
    let _ = guard(type_name::<F>(), || drop(stored));
}
