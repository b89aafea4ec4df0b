//! Where an event executor gets its thread.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, io, thread};

use crate::Task;

/// Gives a long job, such as the whole life of a loop, a thread to itself.
///
/// # Netty
///
/// The `java.util.concurrent.Executor` that a group's constructor takes.
pub trait Executor: Send + Sync + 'static {
    /// Starts `job` on another thread.
    ///
    /// # Errors
    ///
    /// If no thread can be had.
    fn spawn(&self, job: Task) -> io::Result<()>;
}

/// Starts a new thread for every job.
pub struct ThreadPerTaskExecutor {
    factory: Box<dyn ThreadFactory>,
}

impl ThreadPerTaskExecutor {
    /// Takes its threads from `factory`.
    pub fn new(factory: impl ThreadFactory) -> Self {
        Self { factory: Box::new(factory) }
    }
}

impl Executor for ThreadPerTaskExecutor {
    fn spawn(&self, job: Task) -> io::Result<()> {
        self.factory.new_thread().spawn(|| job.run()).map(drop)
    }
}

impl fmt::Debug for ThreadPerTaskExecutor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPerTaskExecutor").finish_non_exhaustive()
    }
}

/// Describes new threads. Any `Fn() -> thread::Builder` is one.
pub trait ThreadFactory: Send + Sync + 'static {
    /// The name and stack size of the next thread.
    #[doc(alias = "newThread")]
    fn new_thread(&self) -> thread::Builder;
}

impl<F: Fn() -> thread::Builder + Send + Sync + 'static> ThreadFactory for F {
    fn new_thread(&self) -> thread::Builder {
        self()
    }
}

/// Names threads `prefix-0`, `prefix-1` and so on.
#[derive(Debug)]
pub struct DefaultThreadFactory {
    prefix: String,
    stack_size: Option<usize>,
    made: AtomicUsize,
}

impl DefaultThreadFactory {
    /// Threads with the standard library's stack size.
    pub fn new(prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), stack_size: None, made: AtomicUsize::new(0) }
    }

    /// Gives each thread a stack of `bytes`.
    #[must_use]
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }
}

impl ThreadFactory for DefaultThreadFactory {
    fn new_thread(&self) -> thread::Builder {
        let number = self.made.fetch_add(1, Ordering::Relaxed);
        let named = thread::Builder::new().name(format!("{}-{number}", self.prefix));
        match self.stack_size {
            Some(bytes) => named.stack_size(bytes),
            None => named,
        }
    }
}
