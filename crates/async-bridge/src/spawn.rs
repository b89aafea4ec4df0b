//! Futures as tasks of a loop.

use std::any::{Any, type_name};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use async_task::Runnable;
use channel::prelude::*;
use executor_core::guard;
use slab::Slab;

use crate::dropped;

/// Runs `future` on the calling loop, and promises its output.
///
/// A panic fails the promise. Cancelling the promise drops the future, and so does the end of the
/// loop, which does not wait for it. Off a loop, the promise fails at once.
///
/// In those three cases, the [streams](crate::ChannelStream) that it has are reset. So they are if
/// it returns the error of a `Result<(), BoxError>`, `Result<(), ChannelError>` or `io::Result<()>`.
pub fn spawn_local<T: Send + 'static>(future: impl Future<Output = T> + 'static) -> Promise<T> {
    let Some(here) = LocalLoop::current() else {
        return Promise::failed(Failure::other(
            "`spawn_local` must be called on a running event loop",
        ));
    };
    let (completer, promise) = here.event_loop().new_task_promise();
    here.storage(|| Futures::new(&here)).spawn(future, completer);
    promise
}

/// Starts futures from any thread, on a loop or on the next of a group.
pub trait Spawn: EventLoopGroup {
    /// Calls `make` on the loop, and [runs](spawn_local) the future that it returns.
    fn spawn<T: Send + 'static, F: Future<Output = T> + 'static>(
        &self,
        make: impl FnOnce() -> F + Send + 'static,
    ) -> Promise<T> {
        self.submit(|| spawn_local(make())).and_then(|running| running)
    }
}

impl<G: EventLoopGroup + ?Sized> Spawn for G {}

/// A loop's futures.
struct Futures {
    ready: Arc<Ready>,
    /// A waker for each future that has not been dropped.
    live: Rc<RefCell<Slab<Option<Waker>>>>,
}

/// Woken futures wait here, not in the loop's tasks. A task that is refused is dropped on the
/// waker's thread, perhaps under its locks, and a future must never be.
struct Ready {
    queue: Mutex<VecDeque<Runnable>>,
    event_loop: Arc<dyn SingleThreadEventLoop>,
}

impl Futures {
    fn new(here: &LocalLoop) -> Self {
        Self {
            ready: Arc::new(Ready {
                queue: Mutex::default(),
                event_loop: here.event_loop().to_loop(),
            }),
            live: Rc::default(),
        }
    }

    fn spawn<F: Future<Output: Send> + 'static>(&self, future: F, completer: Completer<F::Output>) {
        let (key, ready) = (self.live.borrow_mut().insert(None), self.ready.clone());
        let completer = Rc::new(completer);
        let spawned = Spawned {
            future: Some(Box::pin(future)),
            completer: completer.clone(),
            live: self.live.clone(),
            key,
        };
        let (runnable, task) =
            async_task::spawn_local(spawned, move |runnable| ready.push(runnable));
        task.detach();
        let waker = runnable.waker();
        self.live.borrow_mut()[key] = Some(waker.clone());
        completer.on_cancel(|| waker.wake());
        runnable.schedule();
    }
}

impl Drop for Futures {
    /// Brings every future to the queue, and drops it from there, on the loop's thread.
    fn drop(&mut self) {
        let wakers: Vec<_> =
            self.live.borrow().iter().filter_map(|(_, waker)| waker.clone()).collect();
        wakers.into_iter().for_each(Waker::wake);
        while !self.live.borrow().is_empty() {
            // An empty queue means that another thread is in the middle of waking one.
            self.ready.pop().map_or_else(std::thread::yield_now, drop);
        }
    }
}

impl Ready {
    fn push(self: &Arc<Self>, runnable: Runnable) {
        self.lock().push_back(runnable);
        let this = self.clone();
        // If the loop refuses, it is ending, and empties the queue itself.
        let _ = self.event_loop.force_task(Task::new(move || _ = this.pop().map(Runnable::run)));
    }

    fn pop(&self) -> Option<Runnable> {
        self.lock().pop_front()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Runnable>> {
        self.queue.lock().expect("no user code runs under this lock")
    }
}

/// Fences a future's panics, which async-task would pass on or, from a destructor, abort for.
struct Spawned<F: Future<Output: Send + 'static>> {
    future: Option<Pin<Box<F>>>,
    completer: Rc<Completer<F::Output>>,
    live: Rc<RefCell<Slab<Option<Waker>>>>,
    key: usize,
}

impl<F: Future<Output: Send + 'static>> Future for Spawned<F> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { future, completer, .. } = self.get_mut();
        let Some(running) = future.as_mut().filter(|_| !completer.is_cancelled()) else {
            return Poll::Ready(());
        };
        let (polled, streams) =
            dropped::collect(|| guard(type_name::<F>(), || running.as_mut().poll(cx)));
        let outcome = match polled {
            Ok(Poll::Pending) => {
                streams.close();
                return Poll::Pending;
            }
            Ok(Poll::Ready(value)) => Ok(value),
            Err(panic) => Err(panic.into()),
        };
        // A finished future may still own streams.
        let (_, last_streams) = dropped::collect(|| guard(type_name::<F>(), || *future = None));
        if outcome.as_ref().is_ok_and(|value| !is_error(value)) {
            streams.close();
            last_streams.close();
        }
        let _ = guard(type_name::<F>(), || completer.complete(outcome));
        Poll::Ready(())
    }
}

impl<F: Future<Output: Send + 'static>> Drop for Spawned<F> {
    fn drop(&mut self) {
        let _cancelled = dropped::collect(|| guard(type_name::<F>(), || self.future = None));
        let _waker = self.live.borrow_mut().remove(self.key);
    }
}

/// A future's output can be of any type, so only the usual ones are known.
fn is_error(output: &dyn Any) -> bool {
    fn is_err<E: 'static>(output: &dyn Any) -> bool {
        output.downcast_ref::<Result<(), E>>().is_some_and(Result::is_err)
    }
    is_err::<BoxError>(output) || is_err::<ChannelError>(output) || is_err::<std::io::Error>(output)
}
