//! The task rows. Each task captures 16 bytes and adds its number to a sum, which is checked.
//!
//! Tokio has no plain task, so it takes boxed closures through a channel, which beats `spawn`.

use std::collections::VecDeque;
use std::hint::{self, black_box};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread;
use std::time::{Duration, Instant};

use nio_loop::prelude::*;
use tokio::sync::mpsc;

use super::Scale;
use super::system::{LOAD_CORE, SERVER_CORE, pin};

const TASKS: u64 = 10_000_000;
const BATCH: u64 = 1000;

#[repr(align(128))]
pub(super) struct Sum(AtomicU64);

static SUM: Sum = Sum(AtomicU64::new(0));

/// Only one thread runs tasks, so the addition need not be atomic.
#[inline]
pub(super) fn add(number: u64) -> impl FnOnce() + Copy + Send + 'static {
    let sum = black_box(&SUM);
    move || sum.0.store(sum.0.load(Relaxed) + number, Relaxed)
}

/// Checks that the tasks numbered below `count` have each run once.
pub(super) fn verify(count: u64) {
    assert_eq!(SUM.0.load(Relaxed), count * (count - 1) / 2, "a task was lost or doubled");
}

fn nanos_each(scale: Scale, run: impl FnOnce(u64)) -> f64 {
    let (count, started) = (scale.of(TASKS), Instant::now());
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
    event_loop: &NioEventLoop,
    start: impl FnOnce(&'static Completer<T>) + Send + 'static,
) -> T {
    let (completer, done) = Promise::pending();
    event_loop.execute(|| start(Box::leak(Box::new(completer)))).unwrap();
    done.wait().unwrap()
}

pub(super) fn netloop_submit(scale: Scale) -> f64 {
    let event_loop = default_loop();
    pin(LOAD_CORE);
    nanos_each(scale, |count| {
        (0..count).for_each(|number| event_loop.execute(add(number)).unwrap());
        event_loop.submit(|| ()).wait().unwrap();
    })
}

/// `BOXED` shows what storing closures inline is worth.
pub(super) fn netloop_batch<const BOXED: bool>(scale: Scale) -> f64 {
    fn batch<const BOXED: bool>(
        event_loop: &'static NioEventLoop,
        left: u64,
        done: &'static Completer<()>,
    ) {
        let Some(from) = left.checked_sub(BATCH) else { return assert!(done.succeed(())) };
        for task in (from..left).map(add) {
            if BOXED { event_loop.execute(Box::new(task)) } else { event_loop.execute(task) }
                .unwrap();
        }
        event_loop.execute(move || batch::<BOXED>(event_loop, from, done)).unwrap();
    }
    let event_loop = default_loop();
    nanos_each(scale, |count| {
        until_done(event_loop, move |done| batch::<BOXED>(event_loop, count, done))
    })
}

pub(super) fn netloop_chain(scale: Scale) -> f64 {
    fn link(shared: &'static (&NioEventLoop, &Completer<()>), left: u64) {
        let Some(number) = left.checked_sub(1) else { return assert!(shared.1.succeed(())) };
        add(number)();
        shared.0.execute(move || link(shared, number)).unwrap();
    }
    let event_loop = default_loop();
    nanos_each(scale, |count| {
        until_done(event_loop, move |done| link(Box::leak(Box::new((event_loop, done))), count))
    })
}

type Boxed = Box<dyn FnOnce() + Send>;

/// Runs `count` closures from a channel, on a task of a runtime.
fn tokio_drain(mut receiver: mpsc::UnboundedReceiver<Boxed>, mut count: u64) {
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

/// The main thread produces, as it does for netloop: its heap grows more cheaply than another's.
fn from_load_core(produce: impl FnOnce(), consume: impl FnOnce() + Send) {
    thread::scope(|scope| {
        scope.spawn(consume);
        pin(LOAD_CORE);
        produce();
    });
}

pub(super) fn tokio_submit(scale: Scale) -> f64 {
    let (sender, receiver) = mpsc::unbounded_channel::<Boxed>();
    nanos_each(scale, |count| {
        from_load_core(
            || (0..count).for_each(|number| sender.send(Box::new(add(number))).unwrap()),
            || tokio_drain(receiver, count),
        );
    })
}

pub(super) fn tokio_spawn_submit(scale: Scale) -> f64 {
    let (runtime, (finish, finished)) = (tokio_runtime(), tokio::sync::oneshot::channel());
    nanos_each(scale, |count| {
        let produce = || {
            (0..count).map(add).for_each(|task| drop(runtime.spawn(async move { task() })));
            runtime.spawn(async { finish.send(()) });
        };
        from_load_core(produce, || runtime.block_on(finished).unwrap());
    })
}

pub(super) fn tokio_batch(scale: Scale) -> f64 {
    fn batch(sender: &'static mpsc::UnboundedSender<Boxed>, left: u64) {
        let Some(from) = left.checked_sub(BATCH) else { return };
        (from..left).for_each(|number| sender.send(Box::new(add(number))).unwrap());
        sender.send(Box::new(move || batch(sender, from))).unwrap();
    }
    let (sender, receiver) = mpsc::unbounded_channel();
    nanos_each(scale, |count| {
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
    nanos_each(scale, |count| {
        link(Box::leak(Box::new(sender)), count);
        tokio_drain(receiver, count);
    })
}

pub(super) fn calloop_batch(scale: Scale) -> f64 {
    let mut event_loop = calloop::EventLoop::<()>::try_new().unwrap();
    let handle = event_loop.handle();
    nanos_each(scale, |count| {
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

/// A ring for exactly one producer, whose consumer spins and so needs no waking.
pub(super) fn bare_submit(scale: Scale) -> f64 {
    const SLOTS: u64 = 64 * 1024;
    static WRITTEN: Sum = Sum(AtomicU64::new(0));
    static READ: Sum = Sum(AtomicU64::new(0));
    let ring: &[[AtomicU64; 4]] = Vec::leak((0..SLOTS).map(|_| Default::default()).collect());
    let slot = move |number: u64| &ring[(number % SLOTS) as usize][0];
    let produce = |number| {
        while number - READ.0.load(Acquire) == SLOTS {
            hint::spin_loop();
        }
        slot(number).store(number, Relaxed);
        WRITTEN.0.store(number + 1, Release);
    };
    let consume = move |count| {
        while READ.0.load(Relaxed) < count {
            let batch = READ.0.load(Relaxed)..WRITTEN.0.load(Acquire);
            batch.clone().map(|at| bare(slot(at).load(Relaxed))).for_each(|(task, it, _)| task(it));
            READ.0.store(batch.end, Release);
            // Stay off the producer's cache line for a moment.
            let until = Instant::now() + Duration::from_micros(3);
            while Instant::now() < until {
                hint::spin_loop();
            }
        }
    };
    nanos_each(scale, |count| {
        from_load_core(|| (0..count).for_each(produce), move || consume(count))
    })
}

fn bare_local(scale: Scale, batch: u64) -> f64 {
    let mut queue = VecDeque::new();
    nanos_each(scale, |count| {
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
