//! The timer rows. Tokio takes part twice: with `Sleep`, and with tokio-util's `DelayQueue`, whose
//! entries here are boxed closures, as a general timer's must be.

use std::future::poll_fn;
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Waker};
use std::thread;
use std::time::{Duration, Instant};

use nio_loop::prelude::{Completer, Execute, Local};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};
use tokio::time::{Sleep, sleep};
use tokio_util::time::DelayQueue;

use super::Scale;
use super::report::median;
use super::system::{own_cpu, resident};
use super::tasks::{Bare, add, bare, default_loop, tokio_runtime, until_done, verify};

const PENDING: u64 = 1_000_000;
const CANCELS: u64 = 5_000_000;
const CANCEL_LAG: usize = 1000;
const SHORT: Duration = Duration::from_micros(200);
const SHORT_TIMERS: u64 = 500;

type Queue = DelayQueue<Box<dyn FnOnce()>>;

/// Scattered evenly below `span`.
fn scatter(number: u64, span: Duration) -> Duration {
    Duration::from_nanos(
        ((u128::from(number.wrapping_mul(0x9E37_79B9_7F4A_7C15)) * span.as_nanos()) >> 64) as u64,
    )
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

/// Times `replace`, which sets a timer in the place of one made 1,000 earlier.
fn time_cancels<Id>(
    scale: Scale,
    mut pending: Vec<Id>,
    mut replace: impl FnMut(&mut Id, u64),
) -> f64 {
    let (count, started) = (scale.of(CANCELS), Instant::now());
    let from = pending.len() - CANCEL_LAG;
    for (number, slot) in (0..count).zip((from..from + CANCEL_LAG).cycle()) {
        replace(&mut pending[slot], number);
    }
    started.elapsed().as_nanos() as f64 / count as f64
}

pub(super) fn netloop_cancel(scale: Scale) -> f64 {
    on_netloop(move |local| {
        let set = |number| local.schedule(distant(number), add(number));
        time_cancels(scale, (0..scale.of(PENDING)).map(set).collect(), |id, number| {
            assert!(local.cancel(std::mem::replace(id, set(number))));
        })
    })
}

pub(super) fn tokio_cancel(scale: Scale) -> f64 {
    on_tokio(|| {
        time_cancels(scale, (0..scale.of(PENDING)).map(armed).collect(), |timer, number| {
            timer.set(sleep(distant(number)));
            arm(timer.as_mut());
        })
    })
}

pub(super) fn queue_cancel(scale: Scale) -> f64 {
    on_tokio(|| {
        let mut queue = Queue::new();
        let pending = (0..scale.of(PENDING))
            .map(|number| queue.insert(Box::new(add(number)), distant(number)))
            .collect();
        time_cancels(scale, pending, |key, number| {
            let old = std::mem::replace(key, queue.insert(Box::new(add(number)), distant(number)));
            queue.remove(&old);
        })
    })
}

/// A fresh clock read and a store, with no ordering at all.
pub(super) fn bare_cancel(scale: Scale) -> f64 {
    let set = |number| (Instant::now() + distant(number), bare(number));
    time_cancels(scale, (0..scale.of(PENDING)).map(set).collect(), |slot, number| {
        *black_box(slot) = set(number)
    })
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
    median((0..scale.of(SHORT_TIMERS)).map(sample).collect())
}

pub(super) fn netloop_late(scale: Scale) -> f64 {
    fn next(mut samples: Vec<f64>, count: usize, done: &'static Completer<f64>) {
        let set = Instant::now();
        Local::current().unwrap().schedule(SHORT, move || {
            samples.push(lateness(set));
            if samples.len() < count {
                next(samples, count, done)
            } else {
                _ = done.succeed(median(samples))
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
