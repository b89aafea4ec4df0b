//! Loom models of the rules in `shared.rs`.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use loom::sync::Mutex;
use loom::sync::atomic::{AtomicBool, Ordering};
use loom::thread;

use crate::{Failure, Promise};

#[test]
fn completing_and_cancelling_have_one_winner() {
    loom::model(|| {
        let (completer, promise) = Promise::<u8>::pending();
        let writer = thread::spawn(move || completer.succeed(1));
        let cancelled = promise.cancel();
        assert_ne!(cancelled, writer.join().unwrap());
        assert_eq!(promise.wait().is_err(), cancelled);
    });
}

#[test]
fn work_is_either_started_or_cancelled() {
    loom::model(|| {
        let (completer, promise) = Promise::<u8>::pending();
        let worker = thread::spawn(move || (completer.set_uncancellable(), completer));
        let cancelled = promise.cancel();
        assert_ne!(cancelled, worker.join().unwrap().0);
    });
}

#[test]
fn a_waiter_learns_of_a_dropped_completer() {
    loom::model(|| {
        let (completer, promise) = Promise::<u8>::pending();
        thread::spawn(move || drop(completer));
        assert!(matches!(promise.wait(), Err(Failure::Abandoned)));
    });
}

#[test]
fn listeners_run_once_and_in_order_however_completion_falls() {
    loom::model(|| {
        let (completer, promise) = Promise::<u8>::pending();
        let heard = Arc::new(Mutex::new(Vec::new()));
        let writer = thread::spawn(move || completer.succeed(1));
        for number in 0..2 {
            let heard = heard.clone();
            promise.add_listener(move |_| heard.lock().unwrap().push(number));
        }
        writer.join().unwrap();
        assert_eq!(*heard.lock().unwrap(), [0, 1]);
    });
}

#[test]
fn a_pending_poll_is_always_woken() {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    loom::model(|| {
        let (completer, promise) = Promise::<u8>::pending();
        let flag = Arc::new(Flag(AtomicBool::new(false)));
        let waker = Waker::from(flag.clone());
        let writer = thread::spawn(move || completer.succeed(1));
        let mut promise = pin!(promise);
        let polled = promise.as_mut().poll(&mut Context::from_waker(&waker));
        writer.join().unwrap();
        assert_eq!(polled.is_pending(), flag.0.load(Ordering::Relaxed));
    });
}
