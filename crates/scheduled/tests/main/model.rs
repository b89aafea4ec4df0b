//! The wheel against a sorted list.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{fire, manual_timers};

#[derive(Clone, Debug)]
enum Step {
    Schedule(Duration),
    Cancel(prop::sample::Index),
    Reset(prop::sample::Index, Duration),
    Advance(Duration),
}

/// Spread evenly over orders of magnitude, so that every level of the wheel is used.
fn delay() -> impl Strategy<Value = Duration> {
    (0..56u32, 0..4u64, 0..3u64).prop_map(|(shift, times, off)| {
        Duration::from_nanos(((times << shift) + off).saturating_sub(1))
    })
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => delay().prop_map(Step::Schedule),
        1 => any::<prop::sample::Index>().prop_map(Step::Cancel),
        2 => (any::<prop::sample::Index>(), delay()).prop_map(|(which, delay)| Step::Reset(which, delay)),
        2 => delay().prop_map(Step::Advance),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: test_support::number_from_env("NETLOOP_CASES", 256) as u32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_wheel_fires_what_a_sorted_list_would(steps in prop::collection::vec(step(), 0..200)) {
        let (clock, timers) = manual_timers();
        let (fired, mut model, mut made) = (Rc::new(RefCell::new(Vec::new())), BTreeSet::new(), Vec::new());
        for step in steps {
            match step {
                Step::Schedule(delay) => {
                    let (number, fired) = (made.len(), fired.clone());
                    made.push((timers.schedule(delay, move || fired.borrow_mut().push(number)), clock.now() + delay));
                    model.insert((clock.now() + delay, number));
                }
                Step::Cancel(which) if !made.is_empty() => {
                    let number = which.index(made.len());
                    prop_assert_eq!(timers.cancel(made[number].0), model.remove(&(made[number].1, number)));
                }
                Step::Reset(which, delay) if !made.is_empty() => {
                    let number = which.index(made.len());
                    let is_pending = model.remove(&(made[number].1, number));
                    prop_assert_eq!(timers.reset(made[number].0, delay), is_pending);
                    made[number].1 = clock.now() + delay;
                    model.extend(is_pending.then_some((made[number].1, number)));
                }
                Step::Advance(by) => {
                    clock.advance(by);
                    fire(&timers);
                    let later = model.split_off(&(clock.now(), usize::MAX));
                    let due: Vec<_> = std::mem::replace(&mut model, later).into_iter().map(|it| it.1).collect();
                    prop_assert_eq!(fired.take(), due);
                    prop_assert!(timers.next_deadline().is_none_or(|next| next > clock.now()));
                }
                Step::Cancel(_) | Step::Reset(..) => {}
            }
            prop_assert_eq!(timers.len(), model.len());
            prop_assert_eq!(timers.next_deadline().is_some(), !model.is_empty());
            prop_assert!(timers.next_deadline() <= model.first().map(|it| it.0));
        }
    }
}
