use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use scheduled::ZeroPeriod;
use scheduled::prelude::*;
use test_support::{Counter, HOUR, Trace, fail, ms, secs};

use crate::{fire, manual_timers};

/// Netty: `ScheduledFutureTask#compareTo` breaks ties by id.
#[test]
fn equal_deadlines_fire_in_submission_order_and_not_a_nanosecond_early() {
    let ((clock, timers), trace) = (manual_timers(), Trace::default());
    for name in ["first", "second", "third"] {
        timers.schedule(secs(60), trace.task(name));
    }
    assert_eq!(timers.next_deadline(), Some(Time::ZERO + secs(60)));
    clock.advance(secs(60) - Duration::from_nanos(1));
    fire(&timers);
    trace.assert_is("");
    clock.advance(Duration::from_nanos(1));
    fire(&timers);
    trace.assert_is("first; second; third");
}

#[test]
fn huge_delays_saturate() {
    let ((clock, timers), trace) = (manual_timers(), Trace::default());
    timers.schedule(Duration::MAX, trace.task("never"));
    timers.schedule(HOUR * 24 * 365 * 100, trace.task("century"));
    clock.advance(HOUR * 24 * 365 * 200);
    fire(&timers);
    trace.assert_is("century");
}

#[test]
fn a_stale_id_reaches_nothing() {
    let ((_, timers), (_, others)) = (manual_timers(), manual_timers());
    let old = timers.schedule(HOUR, || ());
    let elsewhere = others.schedule(HOUR, || ());
    assert!(!timers.cancel(elsewhere) && timers.cancel(old));
    let new = timers.schedule(HOUR, || ());
    assert!(!timers.cancel(old) && !timers.reset(old, ms(0)));
    assert_eq!((timers.remaining(old), timers.remaining(new)), (None, Some(HOUR)));
}

#[test]
fn a_timer_that_is_due_can_still_be_cancelled_or_reset() {
    let ((clock, timers), trace) = (manual_timers(), Trace::default());
    let [cancelled, reset] =
        ["cancelled", "reset"].map(|name| timers.schedule(ms(0), trace.task(name)));
    let due = [(); 2].map(|()| timers.poll_due(clock.now()).unwrap());
    assert!(timers.cancel(cancelled) && timers.reset(reset, ms(5)));
    due.into_iter().for_each(|task| task.run());
    trace.assert_is("");
    clock.advance(ms(5));
    fire(&timers);
    trace.assert_is("reset");
}

#[test]
fn a_fixed_rate_keeps_its_grid_and_makes_up_one_run_per_pass() {
    let ((clock, timers), runs) = (manual_timers(), Counter::default());
    let (mut count, work) = (runs.task(), clock.clone());
    let slow = move || {
        count();
        work.advance(ms(3));
    };
    timers.schedule_at_fixed_rate(ms(10), ms(10), slow).unwrap();
    clock.advance(ms(200));
    for pass in 1..=20 {
        fire(&timers);
        assert_eq!(runs.get(), pass);
        assert_eq!(timers.next_deadline(), Some(Time::ZERO + ms(10) * (pass as u32 + 1)));
    }
}

#[test]
fn a_fixed_delay_counts_from_the_end_of_a_run() {
    let (clock, timers) = manual_timers();
    let work = clock.clone();
    timers.schedule_with_fixed_delay(ms(0), ms(10), move || work.advance(ms(3))).unwrap();
    fire(&timers);
    assert_eq!(timers.next_deadline(), Some(Time::ZERO + ms(13)));
}

#[test]
fn a_series_ends_when_it_cancels_itself_or_panics() {
    let (_, timers) = manual_timers();
    let (own, queue) = (Rc::new(Cell::new(None)), timers.clone());
    let id = own.clone();
    own.set(
        timers
            .schedule_at_fixed_rate(ms(0), ms(1), move || assert!(queue.cancel(id.get().unwrap())))
            .ok(),
    );
    timers.schedule_at_fixed_rate(ms(0), ms(1), || fail("x")).unwrap();
    fire(&timers);
    assert!(timers.is_empty());
    assert_eq!(timers.schedule_with_fixed_delay(ms(0), ms(0), || ()), Err(ZeroPeriod));
}

#[test]
fn a_destructor_may_use_the_timers() {
    struct Reschedule(Timers);
    impl Drop for Reschedule {
        fn drop(&mut self) {
            self.0.schedule(HOUR, || ());
        }
    }
    let (_, timers) = manual_timers();
    let value = Reschedule(timers.clone());
    timers.cancel(timers.schedule(HOUR, move || drop(value)));
    assert_eq!(timers.len(), 1);
}

#[test]
fn cancel_all_drops_the_timers_so_far_and_close_the_later_ones_too() {
    let ((_, timers), dropped) = (manual_timers(), Counter::default());
    let schedule = || {
        let value = dropped.on_drop();
        timers.schedule(HOUR, move || drop(value))
    };
    schedule();
    timers.cancel_all();
    schedule();
    assert_eq!(dropped.get(), 1);
    timers.close();
    schedule();
    assert_eq!((dropped.get(), timers.len()), (3, 0));
}

#[test]
fn cancelling_a_batch_skips_stale_ids_and_spares_the_rest() {
    let ((clock, timers), dropped, fired) =
        (manual_timers(), Counter::default(), Counter::default());
    let set = |_| {
        let (value, fire) = (dropped.on_drop(), fired.task());
        timers.schedule(HOUR, move || (value, fire).1())
    };
    let ids: Vec<_> = (0..100).map(set).collect();
    timers.cancel_each(&[&ids[..70], &ids[60..75]].concat());
    assert_eq!((timers.len(), dropped.get()), (25, 75));
    clock.advance(HOUR);
    fire(&timers);
    assert_eq!(fired.get(), 25);
}
