//! A move from one loop to another. It has the channel to itself from start to end, so nothing can
//! register, deregister or close the channel while it is between the two.

use std::sync::{Arc, Mutex};

use event_loop::{
    EventLoopGroup, LocalLoop, Register, RegisterError, RegisterPromise, Registrable,
};
use executor_core::{Completer, NewPromise, Promise};
use single_thread::DrainHold;

use crate::mailbox::{Mailbox, Mover};
use crate::{CloseReason, connection};

struct Move {
    mailbox: Arc<Mailbox>,
    completer: Completer<(), RegisterError>,
    /// Keeps the old loop from shutting down while the channel may still have to come back.
    old_loop: Mutex<Option<DrainHold>>,
}

pub(crate) fn start(mailbox: &Arc<Mailbox>, to: Arc<dyn EventLoopGroup>) -> RegisterPromise {
    if !mailbox.begin_move() {
        return Promise::failed(RegisterError::Moving);
    }
    let from = mailbox.event_loop();
    let (completer, promise) = from.as_ref().map_or_else(Promise::pending, |it| it.new_promise());
    let this = Arc::new(Move { mailbox: mailbox.clone(), completer, old_loop: Mutex::default() });
    match from {
        None => this.arrive(&*to, None),
        Some(from) => from.deregister(Step(this.clone())).on_complete(move |left| {
            let own_group = from.parent_loop_group().filter(|it| it.has_loop_per_channel());
            match left {
                Ok(()) => this.arrive(&*to, Some(own_group.unwrap_or(from))),
                Err(error) => this.finish(Err(error)),
            }
        }),
    }
    promise.uncancellable()
}

impl Move {
    fn arrive(self: Arc<Self>, to: &dyn EventLoopGroup, back: Option<Arc<dyn EventLoopGroup>>) {
        to.register(Step(self.clone())).on_complete(move |arrived| match (arrived, back) {
            (Err(error), Some(back)) => self.go_back(&*back, error),
            (arrived, _) => self.finish(arrived),
        });
    }

    fn go_back(self: Arc<Self>, back: &dyn EventLoopGroup, refusal: RegisterError) {
        back.register(Step(self.clone())).on_complete(move |returned| {
            if let Err(error) = returned {
                self.mailbox.discard_parked(CloseReason::Failed(error.into()), Mover::Move);
            }
            self.finish(Err(refusal));
        });
    }

    fn finish(&self, outcome: Result<(), RegisterError>) {
        self.mailbox.end_move();
        self.set_hold(None);
        let _ = self.completer.complete(outcome);
    }

    fn set_hold(&self, hold: Option<DrainHold>) {
        let mut slot = self.old_loop.lock().expect("no user code runs under this lock");
        let _released = std::mem::replace(&mut *slot, hold);
        drop(slot);
    }
}

struct Step(Arc<Move>);

impl Registrable for Step {
    fn attach(self: Box<Self>, event_loop: &LocalLoop) -> Result<(), RegisterError> {
        connection::unpark(&self.0.mailbox, event_loop, Mover::Move)
    }

    fn detach(self: Box<Self>, event_loop: &LocalLoop) -> Result<(), RegisterError> {
        self.0.set_hold(Some(event_loop.local().hold_drain()));
        connection::park(&self.0.mailbox, event_loop)
    }
}
