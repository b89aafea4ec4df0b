//! A channel on its loop. `turn.rs` is its main routine; the other files are the steps.

mod activity;
mod closing;
mod dial;
mod input;
mod moving;
mod output;
mod overload;
mod relay;
mod stages;
mod state;
mod timers;
mod turn;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

pub(crate) use dial::Dial;
use executor_core::guard;
pub(crate) use moving::{Traveller, park, settle_in, unpark};
use single_thread::ShutdownPhase;
pub(crate) use state::{Event, State};
pub use timers::ChannelTimer;
use turn::Turn;

use crate::doorbell::Doorbell;
use crate::handler::Handler;
use crate::hub::Hub;
use crate::transport::{Endpoint, Readiness};
use crate::{CloseReason, Context};

/// Netty: `AbstractChannel`.
pub(crate) struct Connection {
    pub(crate) hub: Rc<Hub>,
    key: usize,
    /// Borrowed for a whole turn, handler calls included. That is safe because only the loop itself
    /// starts a turn: all that user code can reach is the `Context` it is lent, and the mailbox.
    occupant: RefCell<Option<Occupant>>,
    is_deferred: Cell<bool>,
}

struct Occupant {
    state: State,
    handler: Handler,
}

impl Connection {
    /// Runs `first`, and then everything that the channel has to do.
    pub(crate) fn turn(self: &Rc<Self>, first: impl FnOnce(&mut Turn<'_>)) {
        let mut occupant = self.occupant.borrow_mut();
        let Some(Occupant { state, handler }) = &mut *occupant else { return };
        state.is_squeezed = self.hub.ledger.is_full();
        let id = state.id;
        let mut turn = Turn::new(Context::new(state, self), handler);
        // Handlers have a guard of their own. This one is for stages and sockets.
        let ran = guard(id.blame("a byte stage or socket"), || {
            first(&mut turn);
            turn.run();
        });
        if let Err(panic) = ran {
            turn.cx.begin_abort(CloseReason::Failed(panic.into()));
        }
        if turn.cx.state.is_over {
            turn.end();
            drop(turn);
            let _ = guard(id.blame("a handler's destructor"), || *occupant = None);
        }
    }

    /// The connection that `doorbell` rings for, if it is on the loop of `hub`.
    fn behind(doorbell: &Doorbell, hub: &Hub) -> Option<Rc<Self>> {
        Self::at(doorbell.key, hub).filter(|_| doorbell.event_loop().in_event_loop())
    }

    fn at(key: usize, hub: &Hub) -> Option<Rc<Self>> {
        (hub.resident(key)? as Rc<dyn std::any::Any>).downcast().ok()
    }

    /// Asks for another turn, after the other channels have had theirs.
    fn defer_turn(self: &Rc<Self>) {
        if !self.is_deferred.replace(true) {
            let this = self.clone();
            self.hub.event_loop.local().defer(move || {
                this.is_deferred.set(false);
                this.turn(|_| ());
            });
        }
    }
}

impl Endpoint for Connection {
    fn ready(self: Rc<Self>, readiness: Readiness) {
        if !self.is_deferred.get() {
            self.turn(|turn| turn.cx.state.note(readiness));
        } else if let Some(occupant) = &mut *self.occupant.borrow_mut() {
            // One turn per iteration, and that one is booked.
            occupant.state.note(readiness);
        }
    }

    fn reattach(self: Rc<Self>) {
        self.turn(|turn| {
            let (event_loop, Some(socket)) = (&self.hub.event_loop, &mut turn.cx.state.socket)
            else {
                return;
            };
            socket.detach(event_loop);
            if let Err(error) = socket.attach(event_loop, self.clone()) {
                turn.cx.begin_abort(CloseReason::Failed(error.into()));
            }
        });
    }

    fn waker(&self) -> Waker {
        Arc::new(self.hub.doorbell(self.key)).into()
    }

    fn shut_down(self: Rc<Self>, phase: ShutdownPhase) {
        self.turn(|turn| match phase {
            ShutdownPhase::Begun => turn.begin_shutdown(),
            ShutdownPhase::Overdue => turn.give_up_at_shutdown(),
        });
    }
}
