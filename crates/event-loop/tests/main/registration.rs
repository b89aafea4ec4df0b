use std::assert_matches;

use event_loop::prelude::*;
use event_loop::{Registrable, Registration};
use test_support::{Trace, done, fail, ok};

#[derive(Clone, Default)]
struct Guest(Trace);

impl Registrable for Guest {
    fn attach(self: Box<Self>, here: &LocalLoop) -> Result<(), RegisterError> {
        self.0.log(format!("attach {}", here.event_loop().name()));
        here.with_state(|guests: &mut Vec<Registration>| guests.push(here.add_registration()));
        Ok(())
    }

    fn detach(self: Box<Self>, here: &LocalLoop) -> Result<(), RegisterError> {
        self.0.log("detach");
        here.with_state(Vec::<Registration>::clear);
        Ok(())
    }

    fn refused(self: Box<Self>, error: &RegisterError) {
        self.0.log(error.to_string());
    }
}

#[test]
fn a_group_registers_in_turn() {
    let (group, guest) =
        (DefaultEventLoopGroup::builder().name("g").threads(2).build().unwrap(), Guest::default());
    (0..3).for_each(|_| ok(group.register(guest.clone())));
    guest.0.assert_is("attach g-0; attach g-1; attach g-0");
    assert_eq!(group.iter().map(|it| it.registered_channels()).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn on_the_loop_register_is_inline_and_deregister_is_a_later_task() {
    let (event_loop, guest) =
        (DefaultEventLoop::builder().name("here").build().unwrap(), Guest::default());
    let (own, same) = (event_loop.to_loop(), guest.clone());
    let left = event_loop.submit(move || {
        assert!(own.register(same.clone()).is_done());
        let left = own.deregister(same.clone());
        same.0.log("returned");
        left
    });
    ok(ok(left));
    guest.0.assert_is("attach here; returned; detach");
    assert_eq!(event_loop.registered_channels(), 0);
}

#[test]
fn a_dead_loop_tells_the_channel_and_fails_the_promise() {
    let (event_loop, guest) = (DefaultEventLoop::new(), Guest::default());
    event_loop.shutdown();
    let refused = done(event_loop.register(guest.clone()));
    assert_matches!(
        refused,
        Err(RegisterError::Executor(Failure::Rejected(RejectReason::Shutdown)))
    );
    guest.0.assert_is("rejected: the executor has shut down");
}

#[test]
fn a_panic_while_registering_fails_only_that_promise() {
    struct Bomb;
    impl Registrable for Bomb {
        fn attach(self: Box<Self>, _: &LocalLoop) -> Result<(), RegisterError> {
            fail("x")
        }
    }
    let event_loop = DefaultEventLoop::new();
    assert_matches!(
        done(event_loop.register(Bomb)),
        Err(RegisterError::Executor(Failure::Panicked(_)))
    );
    assert_matches!(done(event_loop.deregister(Bomb)), Err(RegisterError::NotMovable));
}
