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
    check([7u8; 1024]);
    check(Aligned(7));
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
    assert_eq!(dropped.get(), 2);

    let caught: Result<(), _> = guard("test", || std::panic::resume_unwind(Box::new(Bomb(()))));
    assert_eq!(caught.unwrap_err().message(), "a value that is not text");
}
