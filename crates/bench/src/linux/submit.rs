//! Tasks from other threads.
//!
//! Tokio has no plain task, so it takes boxed closures through a channel, which beats `spawn`.

use std::hint::{self, black_box};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread;
use std::time::{Duration, Instant};

use nio_loop::prelude::*;
use tokio::sync::{mpsc, oneshot};

use super::Scale;
use super::system::{LOAD_CORE, pin, unpin};
use super::tasks::{self, BATCH, Boxed, Sum, TASKS, add, add_on, nanos_each, tokio_drain};

const TO_GROUP: u64 = 3_000_000;
const FROM_FOUR: u64 = 4_000_000;
const PROMISED: u64 = 1_000_000;

/// A task that captures exactly `WORDS` words. With none, it must count for itself.
#[inline]
fn sized<const WORDS: usize>(number: u64) -> impl FnOnce() + Send + 'static {
    static NEXT: Sum = Sum::new();
    let words = [number; WORDS];
    move || add(black_box(&words).last().copied().unwrap_or_else(|| NEXT.add(1) - 1))()
}

fn flood<const WORDS: usize>(executor: &impl EventExecutorGroup, numbers: Range<u64>) {
    numbers.for_each(|number| executor.execute(sized::<WORDS>(number)).unwrap());
    executor.submit(|| ()).wait().unwrap();
}

pub(super) fn netloop<const WORDS: usize, const COUNT: u64>(scale: Scale) -> f64 {
    let event_loop = tasks::default_loop();
    pin(LOAD_CORE);
    nanos_each(scale.of(COUNT), |count| flood::<WORDS>(event_loop, 0..count))
}

pub(super) fn default_loop(scale: Scale) -> f64 {
    let event_loop = DefaultEventLoop::new();
    event_loop.submit(|| ()).wait().unwrap();
    pin(LOAD_CORE);
    nanos_each(scale.of(TASKS), |count| flood::<2>(&event_loop, 0..count))
}

/// The main thread produces, as it does for netloop: its heap grows more cheaply than another's.
pub(super) fn from_load_core(produce: impl FnOnce(), consume: impl FnOnce() + Send) {
    thread::scope(|scope| {
        scope.spawn(consume);
        pin(LOAD_CORE);
        produce();
    });
}

/// Times `produce`, whose `count` tasks a runtime runs.
fn to_tokio(count: u64, produce: impl FnOnce(&mpsc::UnboundedSender<Boxed>, u64)) -> f64 {
    let (sender, receiver) = mpsc::unbounded_channel();
    nanos_each(count, |count| {
        from_load_core(|| produce(&sender, count), || tokio_drain(receiver, count))
    })
}

fn send<const WORDS: usize>(sender: &mpsc::UnboundedSender<Boxed>, numbers: Range<u64>) {
    numbers.for_each(|number| sender.send(Box::new(sized::<WORDS>(number))).unwrap());
}

pub(super) fn tokio<const WORDS: usize, const COUNT: u64>(scale: Scale) -> f64 {
    to_tokio(scale.of(COUNT), |sender, count| send::<WORDS>(sender, 0..count))
}

fn in_four_threads(count: u64, produce: impl Fn(Range<u64>) + Sync) {
    unpin();
    thread::scope(|scope| {
        for index in 0..4 {
            let produce = &produce;
            scope.spawn(move || produce(index * count / 4..(index + 1) * count / 4));
        }
    });
}

pub(super) fn netloop_from_four(scale: Scale) -> f64 {
    let event_loop = tasks::default_loop();
    nanos_each(scale.of(FROM_FOUR), |count| in_four_threads(count, |it| flood::<2>(event_loop, it)))
}

pub(super) fn tokio_from_four(scale: Scale) -> f64 {
    to_tokio(scale.of(FROM_FOUR), |sender, count| {
        in_four_threads(count, |it| send::<2>(sender, it))
    })
}

pub(super) fn netloop_group(scale: Scale) -> f64 {
    let group = NioEventLoopGroup::builder().threads(2).build().unwrap();
    let drain = || group.iter().for_each(|member| member.submit(|| ()).wait().unwrap());
    drain();
    pin(LOAD_CORE);
    nanos_each(scale.of(TO_GROUP), |count| {
        (0..count).for_each(|number| group.execute(add_on(number as usize % 2, number)).unwrap());
        drain();
    })
}

pub(super) fn tokio_group(scale: Scale) -> f64 {
    let [(even, evens), (odd, odds)] = [(); 2].map(|()| mpsc::unbounded_channel::<Boxed>());
    let send = |number: u64| {
        let side = number as usize % 2;
        [&even, &odd][side].send(Box::new(add_on(side, number))).unwrap();
    };
    nanos_each(scale.of(TO_GROUP), |count| {
        thread::scope(|scope| {
            scope.spawn(|| tokio_drain(odds, count / 2));
            from_load_core(|| (0..count).for_each(send), || tokio_drain(evens, count / 2));
        });
    })
}

fn in_batches<P>(count: u64, submit: impl Fn(u64) -> P, wait: impl Fn(P) -> u64) {
    let mut promises = Vec::new();
    for from in (0..count).step_by(BATCH as usize) {
        promises.extend((from..from + BATCH).map(&submit));
        promises.drain(..).for_each(|promise| add(wait(promise))());
    }
}

pub(super) fn netloop_promise(scale: Scale) -> f64 {
    let event_loop = tasks::default_loop();
    pin(LOAD_CORE);
    nanos_each(scale.of(PROMISED), |count| {
        in_batches(count, |number| event_loop.submit(move || number), |it| it.wait().unwrap());
    })
}

pub(super) fn tokio_promise(scale: Scale) -> f64 {
    to_tokio(scale.of(PROMISED), |sender, count| {
        let submit = |number| {
            let (answer, promise) = oneshot::channel();
            sender.send(Box::new(move || answer.send(number).unwrap())).unwrap();
            promise
        };
        in_batches(count, submit, |promise| promise.blocking_recv().unwrap());
    })
}

/// A ring for exactly one producer, whose consumer spins and so needs no waking.
pub(super) fn bare(scale: Scale) -> f64 {
    const SLOTS: u64 = 64 * 1024;
    static WRITTEN: Sum = Sum::new();
    static READ: Sum = Sum::new();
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
            let tasks = batch.clone().map(|at| tasks::bare(slot(at).load(Relaxed)));
            tasks.for_each(|(task, number, _)| task(number));
            READ.0.store(batch.end, Release);
            // Stay off the producer's cache line for a moment.
            let until = Instant::now() + Duration::from_micros(3);
            while Instant::now() < until {
                hint::spin_loop();
            }
        }
    };
    nanos_each(scale.of(TASKS), |count| {
        from_load_core(|| (0..count).for_each(produce), move || consume(count));
    })
}
