use executor_core::{LocalTask, Task, guard};
use test_support::{Counter, fail};

/// Runs one task that captures `payload`, and drops another unrun.
fn check<P: Clone + PartialEq + Send + 'static>(payload: P) {
    let (intact, dropped) = (Counter::default(), Counter::default());
    let make = || {
        let (intact, guard, copy) = (intact.clone(), dropped.on_drop(), payload.clone());
        let expected = Box::new((payload.clone(), guard));
        Task::new(move || _ = intact.add(usize::from(copy == expected.0)) + size_of_val(&expected))
    };
    let moved = vec![make(), make()];
    moved.into_iter().take(1).for_each(Task::run);
    assert_eq!((intact.get(), dropped.get()), (1, 2));
}

#[test]
fn a_closure_of_any_size_or_alignment_is_run_or_dropped_exactly_once() {
    #[derive(Clone, PartialEq)]
    #[repr(align(64))]
    struct Aligned(u8);

    check(());
    check(7u8);
    check(7u64);
    check([7u64; 2]);
    check(7u128);
    check([7u8; 1024]);
    // With the two words that the check adds, these fill the largest block, and then overflow it.
    check([7u8; 2032]);
    check([7u8; 2033]);
    check(Aligned(7));
}

#[test]
fn closures_stay_intact_while_their_memory_goes_round_between_threads() {
    let intact = Counter::default();
    let make = |number: u64| {
        let (intact, words) = (intact.clone(), [number; 40]);
        Task::new(move || _ = intact.add(usize::from(words == [number; 40])))
    };
    for round in 0..5 {
        let tasks: Vec<Task> = (1000 * round..1000 * (round + 1)).map(make).collect();
        std::thread::spawn(|| tasks.into_iter().step_by(2).for_each(Task::run)).join().unwrap();
    }
    assert_eq!(intact.get(), 2500);
}

#[test]
fn a_thread_that_is_ending_can_still_make_and_run_large_tasks() {
    struct RunsLast(Counter);
    impl Drop for RunsLast {
        fn drop(&mut self) {
            let (ran, ones) = (self.0.clone(), [1; 8]);
            Task::new(move || _ = ran.add(ones.iter().sum())).run();
        }
    }
    thread_local!(static KEPT: std::cell::Cell<Option<RunsLast>> = const { std::cell::Cell::new(None) });

    let ran = Counter::default();
    let [kept, used] = [(); 2].map(|()| RunsLast(ran.clone()));
    // Made before the thread's spare blocks, and so dropped after them.
    let thread = std::thread::spawn(|| (KEPT.set(Some(kept)), drop(used)));
    thread.join().unwrap();
    assert_eq!(ran.get(), 16);
}

#[test]
fn a_panic_in_a_closure_or_its_destructor_goes_no_further() {
    struct Bomb<T>(T);
    impl<T> Drop for Bomb<T> {
        fn drop(&mut self) {
            fail("destructor");
        }
    }

    let dropped = Counter::default();
    let (captured, bomb) = (dropped.on_drop(), Bomb(dropped.on_drop()));
    LocalTask::new(move || {
        let _captured = captured;
        fail("body")
    })
    .run();
    drop(LocalTask::new(move || drop(bomb)));
    let large_bomb = Bomb((dropped.on_drop(), [0u8; 100]));
    drop(LocalTask::new(move || drop(large_bomb)));
    assert_eq!(dropped.get(), 3);

    let caught: Result<(), _> = guard("test", || std::panic::resume_unwind(Box::new(Bomb(()))));
    assert_eq!(caught.unwrap_err().message(), "a value that is not text");
}
