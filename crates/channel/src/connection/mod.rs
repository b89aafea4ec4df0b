//! A channel on its loop. `lifecycle.rs` is its state machine and `turn.rs` its main routine; the
//! other files are the steps.

mod activity;
mod closing;
mod dial;
mod draining;
mod input;
mod lifecycle;
mod moving;
mod output;
mod overload;
mod places;
mod quiet;
mod relay;
mod socket;
mod stages;
mod state;
mod timers;
mod turn;
mod waiting;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

pub(crate) use dial::Dial;
use event_loop::LocalLoop;
use executor_core::{Panic, guard};
pub(crate) use moving::{Traveller, park, settle_in, unpark};
pub use output::Route;
use places::Cursor;
use single_thread::ShutdownPhase;
pub(crate) use socket::OwnedSocket;
pub(crate) use state::{Event, State};
pub use timers::ChannelTimer;
use turn::Turn;
pub(crate) use waiting::{PendingWork, Purpose, Work};

use crate::CloseReason;
use crate::doorbell::Doorbell;
use crate::handler::Handler;
use crate::hub::Hub;
use crate::mailbox::Mailbox;
use crate::transport::{Endpoint, Readiness};

/// Netty: `writeSpinCount`.
const WRITES_PER_TURN: u32 = 16;
const STAGE_OR_SOCKET: &str = "a byte stage or socket";

/// Netty: `AbstractChannel`.
pub(crate) struct Connection {
    pub(crate) hub: Rc<Hub>,
    /// Its place in the hub. Four bytes, to keep an idle channel small.
    key: u32,
    /// Borrowed for a whole turn, handler calls included. That is safe because only the loop itself
    /// starts a turn: all that user code can reach is the `Context` it is lent, and the mailbox.
    occupant: RefCell<Option<Occupant>>,
    /// Takes the handler's place once that has written its outstanding replies.
    next_handler: Cell<Option<Box<Handler>>>,
    is_deferred: Cell<bool>,
}

struct Occupant {
    state: State,
    handler: Handler,
}

/// A channel's state together with its loop, for the length of one turn. Everything that a channel
/// does is a method of this; a handler sees it through a [`Context`](crate::Context).
///
/// Netty: `AbstractUnsafe`.
pub(crate) struct Machine<'a> {
    pub(crate) state: &'a mut State,
    pub(crate) home: &'a Rc<Connection>,
    /// The length of the bytes that `on_read` is being lent, and how many it has handed back.
    pub(crate) lent: usize,
    pub(crate) unread: usize,
    /// `on_read` was told of a pause, which another thread may end before it has returned.
    pub(crate) saw_pause: Cell<bool>,
    cursor: Cursor,
    writes_left: u32,
}

impl<'a> Machine<'a> {
    fn new(state: &'a mut State, home: &'a Rc<Connection>) -> Self {
        Self {
            state,
            home,
            lent: 0,
            unread: 0,
            saw_pause: Cell::new(false),
            cursor: Cursor::Back,
            writes_left: WRITES_PER_TURN,
        }
    }

    /// A stage or the socket has panicked. Handlers have a guard of their own.
    #[cold]
    fn abort_after(&mut self, panic: Panic) {
        self.cursor = Cursor::Back;
        self.abort(CloseReason::Failed(panic.into()));
    }
}

impl Connection {
    /// Runs `first`, and then everything that the channel has to do.
    pub(crate) fn turn(self: &Rc<Self>, first: impl FnOnce(&mut Turn<'_>)) {
        let mut occupant = self.occupant.borrow_mut();
        let Some(Occupant { state, handler }) = &mut *occupant else { return };
        state.is_squeezed = self.hub.ledger.is_full();
        let id = state.id;
        let mut turn = Turn::new(Machine::new(state, self), handler);
        let ran = guard(id.blame(STAGE_OR_SOCKET), || {
            first(&mut turn);
            turn.run();
        });
        if let Err(panic) = ran {
            turn.machine().abort_after(panic);
        }
        if turn.cx.machine.state.lifecycle.is_over() {
            turn.end();
            let _ = guard(id.blame("a handler's destructor"), || drop(self.next_handler.take()));
            let _ = guard(id.blame("a handler's destructor"), || *occupant = None);
        }
    }

    /// Sends what was written through `mailbox`, if the caller is on its channel's loop and outside
    /// its turn. Says whether the system now has all of it. No handler is called.
    pub(crate) fn flush_now(mailbox: &Mailbox) -> bool {
        let hub = LocalLoop::current().and_then(|here| here.stored::<Hub>());
        let Some(home) = hub.and_then(|hub| Self::behind(&mailbox.doorbell()?, &hub)) else {
            return false;
        };
        let Ok(mut occupant) = home.occupant.try_borrow_mut() else { return false };
        let Some(Occupant { state, .. }) = &mut *occupant else { return false };
        // The write has asked for a turn, which deals with whatever this leads to.
        let mut machine = Machine::new(state, &home);
        let flushed = guard(mailbox.id.blame(STAGE_OR_SOCKET), || {
            machine.take_mail();
            machine.flush();
        });
        if let Err(panic) = flushed {
            machine.abort_after(panic);
        }
        machine.accepts_writes() && machine.state.queued() == 0 && !machine.state.is_waiting
    }

    /// Tells the channels of this loop whose server has begun to drain.
    pub(crate) fn follow_server_drains(hub: &Hub) {
        for connection in hub.residents().into_iter().filter_map(Self::downcast) {
            connection.turn(|turn| turn.follow_server_drain());
        }
    }

    #[inline]
    fn key(&self) -> usize {
        self.key as usize
    }

    /// The connection that `doorbell` rings for, if it is on the loop of `hub`.
    fn behind(doorbell: &Doorbell, hub: &Hub) -> Option<Rc<Self>> {
        Self::at(doorbell.key, hub).filter(|_| doorbell.event_loop().in_event_loop())
    }

    fn at(key: usize, hub: &Hub) -> Option<Rc<Self>> {
        Self::downcast(hub.resident(key)?)
    }

    fn downcast(endpoint: Rc<dyn Endpoint>) -> Option<Rc<Self>> {
        (endpoint as Rc<dyn std::any::Any>).downcast().ok()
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
            self.turn(|turn| turn.cx.machine.state.note(readiness));
        } else if let Some(occupant) = &mut *self.occupant.borrow_mut() {
            // One turn per iteration, and that one is booked.
            occupant.state.note(readiness);
        }
    }

    fn reattach(self: Rc<Self>) {
        self.turn(|turn| {
            let (event_loop, machine) = (&self.hub.event_loop, turn.machine());
            let Some(socket) = machine.state.socket.as_mut() else { return };
            socket.detach(event_loop);
            if let Err(error) = socket.attach(event_loop, self.clone()) {
                machine.abort(CloseReason::Failed(error.into()));
            }
        });
    }

    fn waker(&self) -> Waker {
        Arc::new(self.hub.doorbell(self.key())).into()
    }

    fn shut_down(self: Rc<Self>, phase: ShutdownPhase) {
        self.turn(|turn| {
            // The requests in progress may need the channels that we have connected. If those
            // requests are cut, so are these channels, whose streams may be a part of them.
            if self.hub.has_drained() || turn.machine().state.config.is_accepted {
                turn.ask_to_drain();
            }
        });
        if phase == ShutdownPhase::Overdue {
            self.turn(|turn| turn.machine().cut_off());
        }
    }
}
