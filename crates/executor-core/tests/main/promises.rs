use std::assert_matches;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread;

use executor_core::prelude::*;
use executor_core::{PromiseTask, Work, WouldDeadlock};
use test_support::{Counter, Trace, done, fail, ms, ok};

use crate::Manual;

#[test]
fn dropping_the_completer_fails_the_promise() {
    let (completer, promise) = Promise::<()>::pending();
    assert_eq!(promise.wait_timeout(ms(1)), Ok(false));
    thread::spawn(|| drop(completer));
    assert_matches!(done(promise), Err(Failure::Abandoned));
}

#[test]
fn a_value_that_cannot_be_cloned_goes_to_the_one_reader() {
    struct Unique(u8);
    assert_eq!(Promise::<Unique>::succeeded(Unique(7)).map(|it| it.0).wait().unwrap(), 7);
}

#[test]
fn every_clone_gets_the_value() {
    let (completer, promise) = Promise::<String>::pending();
    let readers = [(); 3].map(|()| promise.clone()).map(|promise| thread::spawn(|| ok(promise)));
    completer.succeed("shared".into());
    assert_eq!(readers.map(|reader| reader.join().unwrap()), ["shared"; 3]);
    assert_eq!(promise.result().unwrap().unwrap(), "shared");
}

#[test]
fn no_listener_means_no_task() {
    let manual = Manual::new();
    manual.new_promise::<(), Failure>().0.succeed(());
    assert_eq!(manual.run(), 0);
}

#[test]
fn the_ninth_nested_notification_becomes_a_task() {
    let (manual, heard) = (Manual::new(), Counter::default());
    let first = chain(&*manual, 9, &heard);
    let inline = manual.submit(move || first.succeed(()).then(|| heard.get()));
    assert_eq!(manual.run(), 2);
    assert_eq!(inline.wait().unwrap(), Some(8));
}

/// Promises that each complete the next from a listener. Returns the first one's completer.
fn chain(executor: &dyn EventExecutor, len: usize, heard: &Counter) -> Completer<()> {
    (0..len).rev().fold(Promise::pending().0, |next, position| {
        let (completer, promise) = executor.new_promise();
        let heard = heard.clone();
        promise.on_complete(move |outcome| {
            heard.add(usize::from(heard.get() == position));
            if outcome.is_ok() {
                next.succeed(());
            }
        });
        completer
    })
}

#[test]
fn a_long_chain_runs_in_order_on_a_bounded_stack_finished_or_not() {
    const LEN: usize = 100_000;
    let (live, dead) = (Manual::new(), Manual::new());
    dead.shutdown();
    for executor in [live.to_executor(), dead.to_executor(), ImmediateEventExecutor.to_executor()] {
        for finish in [true, false] {
            let heard = Counter::default();
            let first = chain(&*executor, LEN, &heard);
            assert!(!finish || first.succeed(()));
            drop(first);
            live.run();
            assert_eq!(heard.get(), LEN, "on {}", executor.name());
        }
    }
}

#[test]
fn cancelling_the_end_of_a_long_map_chain_reaches_its_start() {
    let (completer, first) = Promise::<u32>::pending();
    let last = (0..100_000).fold(first, |promise, _| promise.map(|n| n + 1));
    assert!(last.cancel());
    assert!(!completer.set_uncancellable());
}

#[test]
fn listeners_run_even_if_their_executor_refuses_or_drops_them() {
    let (manual, trace) = (Manual::new(), Trace::default());
    let (completer, promise) = manual.new_promise::<(), Failure>();
    let (queued, late) = (trace.task("queued"), trace.task("late"));
    promise.add_listener(|_| queued());
    completer.succeed(());
    trace.assert_is("");
    manual.shutdown();
    promise.add_listener(|_| late());
    trace.assert_is("queued; late");
}

#[test]
fn and_then_and_map_pass_values_errors_and_panics_on() {
    let (second, step) = Promise::<u32>::pending();
    let sum = Promise::succeeded(1).and_then(move |one: u32| step.map(move |two| one + two));
    assert!(!sum.is_done());
    second.succeed(2);
    assert_eq!(ok(sum), 3);

    let skipped = Promise::<u32>::failed(Failure::other("early")).map::<()>(|_| fail("not called"));
    assert_eq!(skipped.wait().unwrap_err().to_string(), "early");
    let panicked = Promise::<u32>::succeeded(1).map(|_| fail("x"));
    assert_matches!(panicked.wait(), Err::<(), _>(Failure::Panicked(it)) if it.message() == "x");
}

#[test]
fn all_waits_for_every_promise_and_keeps_their_order() {
    let (completers, promises): (Vec<_>, Vec<_>) =
        (0..3).map(|_| Promise::<usize>::pending()).unzip();
    let all = Promise::all(promises);
    for index in [2, 0, 1] {
        assert!(!all.is_done());
        completers[index].succeed(index);
    }
    assert_eq!(ok(all), [0, 1, 2]);
    assert_eq!(ok(Promise::<u8>::all([])), []);

    let (slow, pending) = Promise::<u8>::pending();
    let failing = Promise::all([pending, Promise::failed(Failure::other("bad"))]);
    assert!(!failing.is_done());
    slow.succeed(1);
    assert_eq!(failing.wait().unwrap_err().to_string(), "bad");
}

#[test]
fn waiting_on_the_loop_is_refused_through_combinators_too() {
    let manual = Manual::new();
    let (_completer, promise) = manual.new_promise::<(), Failure>();
    let (mapped, all) = (promise.clone().map(|()| ()), Promise::all([promise]));
    let waits = manual.submit(move || [mapped.wait_timeout(ms(1)), all.wait_timeout(ms(1))]);
    manual.run();
    assert_eq!(waits.wait().unwrap(), [Err(WouldDeadlock); 2]);
}

#[test]
fn a_dropped_future_leaves_no_waker_behind() {
    struct Idle;
    #[expect(clippy::manual_noop_waker, reason = "the test counts references to this waker")]
    impl Wake for Idle {
        fn wake(self: Arc<Self>) {}
    }
    let (idle, (_completer, promise)) = (Arc::new(Idle), Promise::<()>::pending());
    for _ in 0..3 {
        let waker = Waker::from(idle.clone());
        assert!(
            std::pin::pin!(promise.clone()).poll(&mut Context::from_waker(&waker)).is_pending()
        );
    }
    assert_eq!(Arc::strong_count(&idle), 1);
}

#[test]
fn work_is_finished_once_and_before_the_listeners_however_its_promise_ends() {
    struct Traced(Trace);
    impl Work for Traced {
        fn executor(&self) -> Arc<dyn EventExecutor> {
            ImmediateEventExecutor.to_executor()
        }

        fn finish(&self) {
            self.0.task("finished")();
            fail("which goes no further")
        }
    }

    type End = fn(PromiseTask<u8, Traced>, &Promise<u8>);
    let ends: [(End, _); 4] = [
        (|task, _| task.fulfil(|| 7), "Ok(7)"),
        (|task, _| task.fail(Failure::Abandoned), "Err(Abandoned)"),
        (|task, _| drop(task), "Err(Cancelled)"),
        (|task, promise| task.fulfil(promise.cancel().then_some(|| 7).unwrap()), "Err(Cancelled)"),
    ];
    for (end, outcome) in ends {
        let (task, promise) = PromiseTask::new(Traced(Trace::default()));
        let trace = task.work().0.clone();
        let heard = trace.task("heard");
        promise.add_listener(move |_| heard());
        end(task, &promise);
        assert_eq!(format!("{:?}", done(promise)), outcome);
        trace.assert_is("finished; heard");
    }
}
