//! Tasks that a loop gives itself. Each captures 16 bytes and adds its number to a sum, which is
//! checked.

use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nio_loop::prelude::*;
use tokio::sync::mpsc;

use super::Scale;
use super::system::{SERVER_CORE, pin};

pub(super) const TASKS: u64 = 10_000_000;
pub(super) const BATCH: u64 = 1000;

#[repr(align(128))]
pub(super) struct Sum(pub(super) AtomicU64);

impl Sum {
    pub(super) const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Only one thread adds, so the addition need not be atomic.
    #[inline]
    pub(super) fn add(&self, number: u64) -> u64 {
        let sum = self.0.load(Relaxed) + number;
        self.0.store(sum, Relaxed);
        sum
    }
}

/// One for each loop.
static SUMS: [Sum; 2] = [Sum::new(), Sum::new()];

#[inline]
pub(super) fn add(number: u64) -> impl FnOnce() + Copy + Send + 'static {
    add_on(0, number)
}

#[inline]
pub(super) fn add_on(event_loop: usize, number: u64) -> impl FnOnce() + Copy + Send + 'static {
    let sum = black_box(&SUMS[event_loop]);
    move || _ = sum.add(number)
}

/// Checks that the tasks numbered below `count` have each run once.
pub(super) fn verify(count: u64) {
    let sum: u64 = SUMS.iter().map(|sum| sum.0.load(Relaxed)).sum();
    assert_eq!(sum, count * (count - 1) / 2, "a task was lost or doubled");
}

pub(super) fn nanos_each(count: u64, run: impl FnOnce(u64)) -> f64 {
    let started = Instant::now();
    run(count);
    let elapsed = started.elapsed();
    verify(count);
    elapsed.as_nanos() as f64 / count as f64
}

/// A running loop on the given core.
pub(super) fn started(
    builder: nio_loop::single_thread::Builder<NioEventLoop>,
    core: usize,
) -> &'static NioEventLoop {
    let event_loop = builder.build().unwrap();
    event_loop.submit(move || pin(core)).wait().unwrap();
    Box::leak(Box::new(event_loop))
}

pub(super) fn default_loop() -> &'static NioEventLoop {
    started(NioEventLoop::builder(), SERVER_CORE)
}

pub(super) fn tokio_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// Runs `start` on the loop, and waits until it, or a task of its, uses the completer.
pub(super) fn until_done<T: Send + 'static>(
    event_loop: &(impl EventExecutorGroup + ?Sized),
    start: impl FnOnce(&'static Completer<T>) + Send + 'static,
) -> T {
    let (completer, done) = Promise::pending();
    event_loop.execute(|| start(Box::leak(Box::new(completer)))).unwrap();
    done.wait().unwrap()
}

/// Defines a contestant that gives each `$task` to its `$executor` in one way.
macro_rules! batches {
    ($name:ident, $type:ty, $make:expr, |$executor:ident, $task:ident| $submit:expr) => {
        pub(super) fn $name(scale: Scale) -> f64 {
            fn batch($executor: &'static $type, left: u64, done: &'static Completer<()>) {
                let Some(from) = left.checked_sub(BATCH) else { return assert!(done.succeed(())) };
                (from..left).map(add).for_each(|$task| $submit.unwrap());
                let $task = move || batch($executor, from, done);
                $submit.unwrap();
            }
            let executor: &'static $type = $make;
            nanos_each(scale.of(TASKS), |count| {
                until_done(executor, move |done| batch(executor, count, done))
            })
        }
    };
}

batches!(netloop_batch, NioEventLoop, default_loop(), |it, task| it.execute(task));
batches!(boxed_batch, NioEventLoop, default_loop(), |it, task| it.execute(Box::new(task)));
batches!(dyn_batch, dyn EventLoop, default_loop(), |it, task| black_box(it).execute(task));
batches!(tail_batch, NioEventLoop, default_loop(), |it, task| it.execute_after_iteration(task));
batches!(default_loop_batch, DefaultEventLoop, Box::leak(Box::default()), |it, task| it
    .execute(task));

pub(super) fn netloop_chain(scale: Scale) -> f64 {
    fn link(shared: &'static (&NioEventLoop, &Completer<()>), left: u64) {
        let Some(number) = left.checked_sub(1) else { return assert!(shared.1.succeed(())) };
        add(number)();
        shared.0.execute(move || link(shared, number)).unwrap();
    }
    let event_loop = default_loop();
    nanos_each(scale.of(TASKS), |count| {
        until_done(event_loop, move |done| link(Box::leak(Box::new((event_loop, done))), count))
    })
}

pub(super) type Boxed = Box<dyn FnOnce() + Send>;

/// Runs `count` closures from a channel, on a task of a runtime.
pub(super) fn tokio_drain(mut receiver: mpsc::UnboundedReceiver<Boxed>, mut count: u64) {
    let runtime = tokio_runtime();
    let drain = runtime.spawn(async move {
        let mut tasks = Vec::new();
        while count > 0 {
            count -= receiver.recv_many(&mut tasks, 1024).await as u64;
            tasks.drain(..).for_each(|task| task());
        }
    });
    runtime.block_on(drain).unwrap();
}

pub(super) fn tokio_batch(scale: Scale) -> f64 {
    fn batch(sender: &'static mpsc::UnboundedSender<Boxed>, left: u64) {
        let Some(from) = left.checked_sub(BATCH) else { return };
        (from..left).for_each(|number| sender.send(Box::new(add(number))).unwrap());
        sender.send(Box::new(move || batch(sender, from))).unwrap();
    }
    let (sender, receiver) = mpsc::unbounded_channel();
    nanos_each(scale.of(TASKS), |count| {
        batch(Box::leak(Box::new(sender)), count);
        tokio_drain(receiver, count + count / BATCH);
    })
}

pub(super) fn tokio_chain(scale: Scale) -> f64 {
    fn link(sender: &'static mpsc::UnboundedSender<Boxed>, left: u64) {
        let Some(number) = left.checked_sub(1) else { return };
        add(number)();
        sender.send(Box::new(move || link(sender, number))).unwrap();
    }
    let (sender, receiver) = mpsc::unbounded_channel();
    nanos_each(scale.of(TASKS), |count| {
        link(Box::leak(Box::new(sender)), count);
        tokio_drain(receiver, count);
    })
}

pub(super) fn calloop_batch(scale: Scale) -> f64 {
    let mut event_loop = calloop::EventLoop::<()>::try_new().unwrap();
    let handle = event_loop.handle();
    nanos_each(scale.of(TASKS), |count| {
        for from in (0..count).step_by(BATCH as usize) {
            (from..from + BATCH)
                .map(add)
                .for_each(|task| drop(handle.insert_idle(move |()| task())));
            event_loop.dispatch(Duration::ZERO, &mut ()).unwrap();
        }
    })
}

/// A function and its 16 bytes: a task with no erasure, no panic guard and no destructor.
pub(super) type Bare = (fn(u64), u64, u64);

pub(super) fn bare(number: u64) -> Bare {
    (black_box(|number| add(number)()), number, 0)
}

fn bare_local(scale: Scale, batch: u64) -> f64 {
    let mut queue = VecDeque::new();
    nanos_each(scale.of(TASKS), |count| {
        for from in (0..count).step_by(batch as usize) {
            (from..from + batch).for_each(|number| black_box(&mut queue).push_back(bare(number)));
            while let Some((task, number, _)) = black_box(&mut queue).pop_front() {
                task(number);
            }
        }
    })
}

pub(super) fn bare_batch(scale: Scale) -> f64 {
    bare_local(scale, BATCH)
}

pub(super) fn bare_chain(scale: Scale) -> f64 {
    bare_local(scale, 1)
}
