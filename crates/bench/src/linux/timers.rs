//! The timer rows. Tokio takes part twice: with `Sleep`, and with tokio-util's `DelayQueue`, whose
//! entries here are boxed closures, as a general timer's must be.

use std::future::poll_fn;
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Waker};
use std::thread;
use std::time::{Duration, Instant};

use nio_loop::prelude::{Completer, Execute, Local, Promise, Schedule};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};
use tokio::time::{Sleep, sleep};
use tokio_util::time::DelayQueue;

use super::Scale;
use super::report::quantile;
use super::submit::from_load_core;
use super::system::{LOAD_CORE, own_cpu, pin, resident};
use super::tasks::{Bare, add, bare, default_loop, tokio_runtime, until_done, verify};

const PENDING: u64 = 1_000_000;
const REMOTE: u64 = 200_000;
const SHORT: Duration = Duration::from_micros(200);
const SHORT_TIMERS: u64 = 500;

type Queue = DelayQueue<Box<dyn FnOnce()>>;

/// Scattered evenly below `end`.
fn below(number: u64, end: u64) -> u64 {
    ((u128::from(number.wrapping_mul(0x9E37_79B9_7F4A_7C15)) * u128::from(end)) >> 64) as u64
}

fn scatter(number: u64, span: Duration) -> Duration {
    Duration::from_nanos(below(number, span.as_nanos() as u64))
}

/// A time-out that will not come: one to two minutes.
fn distant(number: u64) -> Duration {
    Duration::from_secs(60) + scatter(number, Duration::from_secs(60))
}

fn soon(number: u64, scale: Scale) -> Duration {
    scatter(number, Duration::from_millis(scale.of(1000)))
}

fn on_netloop(measure: impl FnOnce(Local) -> f64 + Send + 'static) -> f64 {
    default_loop().submit(|| measure(Local::current().unwrap())).wait().unwrap()
}

fn on_tokio(measure: impl FnOnce() -> f64) -> f64 {
    tokio_runtime().block_on(tokio::task::unconstrained(async { measure() }))
}

/// A `Sleep` joins the runtime's timers when it is first polled.
fn arm(mut timer: Pin<&mut Sleep>) {
    assert!(timer.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

fn armed(number: u64) -> Pin<Box<Sleep>> {
    let mut timer = Box::pin(sleep(distant(number)));
    arm(timer.as_mut());
    timer
}

/// How many timers are pending, and how many are replaced: each by the one made `lag` later, or in
/// random order.
#[derive(Clone, Copy)]
pub(super) struct Churn {
    pending: u64,
    lag: Option<usize>,
    cancels: u64,
}

pub(super) const RECENT: Churn = Churn { pending: PENDING, lag: Some(1000), cancels: 5_000_000 };
pub(super) const FEW: Churn = Churn { pending: 10, lag: Some(10), cancels: 2_000_000 };
pub(super) const RANDOM: Churn = Churn { pending: 10_000_000, lag: None, cancels: 1_000_000 };

impl Churn {
    fn fill<Id>(self, scale: Scale, set: impl FnMut(u64) -> Id) -> Vec<Id> {
        (0..scale.of(self.pending).max(self.lag.unwrap_or(0) as u64)).map(set).collect()
    }

    fn time<Id>(
        self,
        scale: Scale,
        mut pending: Vec<Id>,
        mut replace: impl FnMut(&mut Id, u64),
    ) -> f64 {
        let (count, len, started) = (scale.of(self.cancels), pending.len(), Instant::now());
        let recent = (len - self.lag.unwrap_or(1)..len).cycle();
        for (number, recent) in (0..count).zip(recent) {
            let slot = if self.lag.is_some() { recent } else { below(number, len as u64) as usize };
            replace(&mut pending[slot], number);
        }
        let elapsed = started.elapsed();
        std::mem::forget(pending);
        elapsed.as_nanos() as f64 / count as f64
    }
}

pub(super) fn netloop_cancel(scale: Scale, churn: Churn) -> f64 {
    on_netloop(move |local| {
        let set = |number| local.schedule(distant(number), add(number));
        churn.time(scale, churn.fill(scale, set), |id, number| {
            assert!(local.cancel(std::mem::replace(id, set(number))));
        })
    })
}

pub(super) fn tokio_cancel(scale: Scale, churn: Churn) -> f64 {
    on_tokio(|| {
        churn.time(scale, churn.fill(scale, armed), |timer, number| {
            timer.set(sleep(distant(number)));
            arm(timer.as_mut());
        })
    })
}

pub(super) fn queue_cancel(scale: Scale, churn: Churn) -> f64 {
    on_tokio(|| {
        let mut queue = Queue::new();
        let pending = churn.fill(scale, |it| queue.insert(Box::new(add(it)), distant(it)));
        churn.time(scale, pending, |key, number| {
            let old = std::mem::replace(key, queue.insert(Box::new(add(number)), distant(number)));
            queue.remove(&old);
        })
    })
}

/// A fresh clock read and a store, with no ordering at all.
pub(super) fn bare_cancel(scale: Scale, churn: Churn) -> f64 {
    let set = |number| (Instant::now() + distant(number), bare(number));
    churn.time(scale, churn.fill(scale, set), |slot, number| *black_box(slot) = set(number))
}

/// Sets every timer, and cancels them all in another order. `settle` waits for the loop.
fn time_remote<Id>(
    scale: Scale,
    set: impl Fn(u64) -> Id,
    cancel: impl Fn(Id),
    settle: impl Fn(u64),
) -> f64 {
    const PRIME: u64 = 104_729;
    let (count, started) = (scale.of(REMOTE), Instant::now());
    let mut pending: Vec<_> = (0..count).map(set).map(Some).collect();
    settle(count);
    (0..count)
        .for_each(|number| cancel(pending[(number * PRIME % count) as usize].take().unwrap()));
    settle(0);
    started.elapsed().as_nanos() as f64 / count as f64
}

pub(super) fn netloop_remote(scale: Scale) -> f64 {
    let event_loop = default_loop();
    pin(LOAD_CORE);
    let set = |number| event_loop.schedule(distant(number), add(number));
    let pending = || event_loop.submit(|| Local::current().unwrap().len() as u64).wait().unwrap();
    time_remote(
        scale,
        set,
        |timer: Promise<()>| assert!(timer.cancel()),
        |left| while pending() != left {},
    )
}

/// Only a task can run a closure at a deadline, so each timer is one.
pub(super) fn tokio_remote(scale: Scale) -> f64 {
    let (runtime, (finish, finished)) = (tokio_runtime(), tokio::sync::oneshot::channel());
    let set = |number| {
        let deadline = Instant::now() + distant(number);
        runtime.spawn(async move {
            tokio::time::sleep_until(deadline.into()).await;
            add(number)();
        })
    };
    let settle = |left| {
        let metrics = runtime.metrics();
        while metrics.global_queue_depth() > 0 || metrics.num_alive_tasks() as u64 != left {
            thread::sleep(Duration::from_micros(100));
        }
    };
    let mut nanos = 0.0;
    let produce = || {
        nanos = time_remote(scale, set, |timer| timer.abort(), settle);
        finish.send(()).unwrap();
    };
    from_load_core(produce, || runtime.block_on(finished).unwrap());
    nanos
}

/// CPU time for each timer, from scheduling to firing.
fn time_firing(scale: Scale, run: impl FnOnce(u64)) -> f64 {
    let (count, before) = (scale.of(PENDING), own_cpu());
    run(count);
    verify(count);
    (own_cpu() - before).as_nanos() as f64 / count as f64
}

pub(super) fn netloop_fire(scale: Scale) -> f64 {
    let event_loop = default_loop();
    time_firing(scale, |count| {
        until_done(event_loop, move |done| {
            let local = Local::current().unwrap();
            (0..count).for_each(|number| _ = local.schedule(soon(number, scale), add(number)));
            local.schedule(Duration::from_millis(scale.of(1000)), || _ = done.succeed(()));
        });
    })
}

pub(super) fn tokio_fire(scale: Scale) -> f64 {
    let runtime = tokio_runtime();
    time_firing(scale, |count| {
        runtime.block_on(async {
            for number in 0..count {
                let timer = sleep(soon(number, scale));
                tokio::spawn(async move {
                    timer.await;
                    add(number)();
                });
            }
            while runtime.metrics().num_alive_tasks() > 0 {
                sleep(Duration::from_millis(10)).await;
            }
        });
    })
}

pub(super) fn queue_fire(scale: Scale) -> f64 {
    let runtime = tokio_runtime();
    time_firing(scale, |count| {
        runtime.block_on(async {
            let mut queue = Queue::new();
            (0..count)
                .for_each(|number| _ = queue.insert(Box::new(add(number)), soon(number, scale)));
            while let Some(timer) = poll_fn(|cx| queue.poll_expired(cx)).await {
                timer.into_inner()();
            }
        });
    })
}

/// A bucket for each millisecond, in no order within it.
pub(super) fn bare_fire(scale: Scale) -> f64 {
    time_firing(scale, |count| {
        let (started, mut buckets) = (Instant::now(), Vec::<Vec<Bare>>::new());
        for number in 0..count {
            let bucket = (started.elapsed() + soon(number, scale)).as_millis() as usize + 1;
            buckets.resize_with(buckets.len().max(bucket + 1), Vec::new);
            buckets[bucket].push(bare(number));
        }
        for (millisecond, bucket) in (0..).zip(buckets) {
            thread::sleep(Duration::from_millis(millisecond).saturating_sub(started.elapsed()));
            bucket.into_iter().for_each(|(task, number, _)| task(number));
        }
    })
}

fn bytes_each<Kept>(scale: Scale, set: impl FnMut(u64) -> Kept) -> f64 {
    let (count, before) = (scale.of(PENDING), resident("self").unwrap());
    let kept: Vec<Kept> = (0..count).map(set).collect();
    let after = resident("self").unwrap();
    black_box(kept);
    (after - before) / count as f64
}

pub(super) fn netloop_memory(scale: Scale) -> f64 {
    on_netloop(move |local| {
        bytes_each(scale, |number| _ = local.schedule(distant(number), add(number)))
    })
}

/// Without the task that a `Sleep` would need in order to do anything.
pub(super) fn tokio_memory(scale: Scale) -> f64 {
    on_tokio(|| bytes_each(scale, |number| std::mem::forget(armed(number))))
}

pub(super) fn queue_memory(scale: Scale) -> f64 {
    on_tokio(|| {
        let mut queue = Queue::new();
        bytes_each(scale, |number| _ = queue.insert(Box::new(add(number)), distant(number)))
    })
}

pub(super) fn bare_memory(scale: Scale) -> f64 {
    bytes_each(scale, |number| (distant(number).as_nanos() as u64, bare(number)))
}

/// In microseconds. It panics if the timer was early.
fn lateness(set: Instant) -> f64 {
    (set.elapsed() - SHORT).as_secs_f64() * 1e6
}

fn median_lateness(scale: Scale, mut wait: impl FnMut()) -> f64 {
    let sample = |_| {
        let set = Instant::now();
        wait();
        lateness(set)
    };
    quantile((0..scale.of(SHORT_TIMERS)).map(sample).collect(), 0.5)
}

pub(super) fn netloop_late(scale: Scale) -> f64 {
    fn next(mut samples: Vec<f64>, count: usize, done: &'static Completer<f64>) {
        let set = Instant::now();
        Local::current().unwrap().schedule(SHORT, move || {
            samples.push(lateness(set));
            if samples.len() < count {
                next(samples, count, done)
            } else {
                _ = done.succeed(quantile(samples, 0.5))
            }
        });
    }
    until_done(default_loop(), move |done| next(Vec::new(), scale.of(SHORT_TIMERS) as usize, done))
}

pub(super) fn tokio_late(scale: Scale) -> f64 {
    let runtime = tokio_runtime();
    median_lateness(scale, || runtime.block_on(async { sleep(SHORT).await }))
}

pub(super) fn calloop_late(scale: Scale) -> f64 {
    use calloop::timer::{TimeoutAction, Timer};
    let mut event_loop = calloop::EventLoop::<bool>::try_new().unwrap();
    median_lateness(scale, || {
        let fire = |_, (): &mut (), fired: &mut bool| {
            *fired = true;
            TimeoutAction::Drop
        };
        event_loop.handle().insert_source(Timer::from_duration(SHORT), fire).unwrap();
        let mut fired = false;
        while !fired {
            event_loop.dispatch(None, &mut fired).unwrap();
        }
    })
}

pub(super) fn bare_late(scale: Scale) -> f64 {
    let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::empty()).unwrap();
    let once = Itimerspec { it_value: SHORT.try_into().unwrap(), it_interval: Default::default() };
    median_lateness(scale, || {
        timerfd_settime(&timer, TimerfdTimerFlags::empty(), &once).unwrap();
        rustix::io::read(&timer, &mut [0; 8]).unwrap();
    })
}
