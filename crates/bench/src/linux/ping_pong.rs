//! A round trip between two loops on two cores, sleeping in between or spinning.

use std::thread;
use std::time::{Duration, Instant};

use mio::{Events, Poll, Token, Waker};
use nio_loop::prelude::*;
use nio_loop::{BusyWait, DefaultSelectStrategy, SelectStrategy, SpinThenBlock};
use tokio::sync::mpsc;

use super::Scale;
use super::system::{LOAD_CORE, SERVER_CORE, pin};
use super::tasks::{started, tokio_runtime, until_done};

fn micros_each(scale: Scale, spins: bool, run: impl FnOnce(u64)) -> f64 {
    let (trips, started) = (scale.of(if spins { 500_000 } else { 20_000 }), Instant::now());
    run(trips);
    started.elapsed().as_secs_f64() * 1e6 / trips as f64
}

pub(super) fn netloop_blocking(scale: Scale) -> f64 {
    netloop(scale, false, DefaultSelectStrategy)
}

pub(super) fn netloop_busy_wait(scale: Scale) -> f64 {
    netloop(scale, true, BusyWait)
}

pub(super) fn netloop_spin_then_block(scale: Scale) -> f64 {
    netloop(scale, true, SpinThenBlock::new(Duration::from_micros(100)))
}

fn netloop(scale: Scale, spins: bool, strategy: impl SelectStrategy + Copy + Sync) -> f64 {
    fn pass(loops: &'static [&NioEventLoop; 2], left: u64, done: &'static Completer<()>) {
        match left {
            0 => _ = done.succeed(()),
            _ => loops[1 - left as usize % 2].execute(move || pass(loops, left - 1, done)).unwrap(),
        }
    }
    let loops = [SERVER_CORE, LOAD_CORE]
        .map(|core| started(NioEventLoop::builder().select_strategy(move || strategy), core));
    let loops = &*Box::leak(Box::new(loops));
    micros_each(scale, spins, |trips| {
        until_done(loops[0], move |done| pass(loops, 2 * trips, done))
    })
}

/// Runs `player` on both cores. One serves the first ball.
fn play<End: Send>(ends: [End; 2], player: impl Fn(End, bool) + Sync) {
    thread::scope(|scope| {
        for (end, core) in ends.into_iter().zip([SERVER_CORE, LOAD_CORE]) {
            let player = &player;
            scope.spawn(move || {
                pin(core);
                player(end, core == SERVER_CORE);
            });
        }
    });
}

pub(super) fn tokio<const SPINS: bool>(scale: Scale) -> f64 {
    let [(to_first, first), (to_second, second)] = [(); 2].map(|()| mpsc::unbounded_channel());
    micros_each(scale, SPINS, |trips| {
        play([(first, to_second), (second, to_first)], |(mut inbox, other), serves| {
            let rally = async move {
                for trip in 0..trips {
                    assert!(!serves || other.send(trip).is_ok());
                    while SPINS && inbox.is_empty() {
                        tokio::task::yield_now().await;
                    }
                    assert_eq!(inbox.recv().await, Some(trip));
                    assert!(serves || other.send(trip).is_ok());
                }
            };
            let runtime = tokio_runtime();
            runtime.block_on(runtime.spawn(rally)).unwrap();
        });
    })
}

/// A channel and a selector. The spinning form polls the selector, as a loop with sockets must.
pub(super) fn bare<const SPINS: bool>(scale: Scale) -> f64 {
    let [(first, to_first), (second, to_second)] = [(); 2].map(|()| {
        let (poll, (sender, inbox)) = (Poll::new().unwrap(), crossbeam_channel::unbounded());
        let waker = &*Box::leak(Box::new(Waker::new(poll.registry(), Token(0)).unwrap()));
        ((poll, inbox), move |trip: u64| {
            assert!(sender.send(trip).is_ok() && (SPINS || waker.wake().is_ok()))
        })
    });
    micros_each(scale, SPINS, |trips| {
        play([(first, to_second), (second, to_first)], |((mut poll, inbox), send), serves| {
            let mut events = Events::with_capacity(8);
            for trip in 0..trips {
                serves.then(|| send(trip));
                while inbox.is_empty() {
                    poll.poll(&mut events, SPINS.then_some(Duration::ZERO)).unwrap();
                }
                assert_eq!(inbox.recv(), Ok(trip));
                (!serves).then(|| send(trip));
            }
        });
    })
}
