//! Joining a loop, and leaving one.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use event_loop::{LocalLoop, RegisterError};
use executor_core::guard;

use super::draining::Drain;
use super::turn::Turn;
use super::{Connection, Machine, Occupant, State};
use crate::handler::{Handler, HandlerFactory};
use crate::hub::Hub;
use crate::mailbox::{Mailbox, Mover, Place};
use crate::{ChannelHandler, CloseReason};

/// A channel that is on no loop.
pub(crate) struct Traveller {
    state: State,
    handler: Luggage,
}

enum Luggage {
    Unbuilt(HandlerFactory),
    Built(Box<dyn ChannelHandler + Send>),
}

impl Traveller {
    /// Parks a new channel in a mailbox of its own.
    pub(crate) fn park_new(state: State, factory: HandlerFactory) -> Arc<Mailbox> {
        let (id, status) = (state.id, state.status());
        let traveller = Box::new(Self { state, handler: Luggage::Unbuilt(factory) });
        Arc::new(Mailbox::new(id, Place::Parked(traveller), status, true))
    }

    pub(crate) fn is_new(&self) -> bool {
        matches!(self.handler, Luggage::Unbuilt(_))
    }

    pub(crate) fn discard(mut self, reason: &CloseReason) {
        self.state.fail_queues(&reason.to_error());
        let socket = std::mem::take(&mut self.state.socket);
        let _ = guard("a socket's destructor", || socket.close(reason.is_clean()));
        let _ = guard("a handler's destructor", || drop(self));
    }
}

/// Registers a parked channel. Netty: `AbstractUnsafe#register0`.
pub(crate) fn unpark(
    mailbox: &Arc<Mailbox>,
    event_loop: &LocalLoop,
    mover: Mover,
) -> Result<(), RegisterError> {
    let traveller = mailbox.depart(mover)?;
    if let Some(Err(wrong_loop)) =
        traveller.state.socket.as_ref().map(|it| it.check_loop(event_loop))
    {
        mailbox.arrive(Place::Parked(traveller));
        return Err(wrong_loop);
    }
    let Traveller { mut state, handler } = *traveller;
    state.mailbox = Some(mailbox.clone());
    let handler = match handler {
        Luggage::Built(handler) => Ok(Handler::Movable(handler)),
        Luggage::Unbuilt(factory) => guard("a handler's factory", || factory()),
    };
    match handler {
        Ok(handler) => settle_in(state, handler, event_loop).map(drop),
        Err(panic) => {
            drop(state);
            mailbox.end(CloseReason::Failed(panic.clone().into()), false);
            Err(RegisterError::Executor(panic.into()))
        }
    }
}

/// Puts a channel on this loop. Its handler hears of it in a later turn, since the caller may be
/// another handler. If the socket cannot join, that turn ends the channel.
pub(crate) fn settle_in(
    mut state: State,
    handler: Handler,
    event_loop: &LocalLoop,
) -> Result<Rc<Connection>, RegisterError> {
    let hub = Hub::of(event_loop);
    if state.config.is_accepted {
        state.is_serving = true;
        hub.begin_serving();
    }
    if let Some(seat) = &state.seat {
        seat.note_loop(hub.porch());
    }
    let occupant = RefCell::new(Some(Occupant { state, handler }));
    let home = hub.admit(|key| Connection {
        hub: hub.clone(),
        key: key.try_into().expect("a loop has fewer than four billion channels"),
        occupant,
        next_handler: Cell::new(None),
        is_deferred: Cell::new(false),
    });

    let mut occupant = home.occupant.borrow_mut();
    let state = &mut occupant.as_mut().expect("it has just moved in").state;
    let mut machine = Machine::new(state, &home);
    machine.rearm_timers();
    if let Some(mailbox) = &machine.state.mailbox {
        mailbox.arrive(Place::On(hub.doorbell(home.key())));
    }
    let attached =
        machine.state.socket.as_mut().map_or(Ok(()), |it| it.attach(event_loop, home.clone()));
    if let Err(error) = &attached {
        machine.abort(CloseReason::Failed(error.clone().into()));
    }
    drop(occupant);
    attached.map(|()| home)
}

/// Deregisters a channel. Netty: `AbstractUnsafe#deregister`.
pub(crate) fn park(mailbox: &Arc<Mailbox>, event_loop: &LocalLoop) -> Result<(), RegisterError> {
    let Some(doorbell) = mailbox.doorbell() else { return Ok(()) };
    let home = Connection::behind(&doorbell, &Hub::of(event_loop))
        .ok_or(RegisterError::RegisteredElsewhere)?;

    // This delivers what is owed on this loop, and may turn out to be the channel's last turn.
    home.turn(|_| ());
    let mut occupant = home.occupant.borrow_mut();
    let Some(Occupant { state, handler }) = &mut *occupant else { return Ok(()) };
    if matches!(handler, Handler::Pinned(_)) || state.pauses.by_replacement {
        return Err(RegisterError::NotMovable);
    }
    let mut turn = Turn::new(Machine::new(state, &home), handler);
    turn.call_regardless(|handler, cx| handler.on_unregistered(cx));
    turn.cx.machine.leave_loop();

    if let Some(Occupant { mut state, handler: Handler::Movable(handler) }) = occupant.take() {
        state.mailbox = None;
        state.told_registered = false;
        // The next loop may not be shutting down. If it is, or the server drains, it says so again.
        state.drain = Drain::NotAsked;
        mailbox
            .arrive(Place::Parked(Box::new(Traveller { state, handler: Luggage::Built(handler) })));
    }
    Ok(())
}

impl Machine<'_> {
    pub(super) fn leave_loop(&mut self) {
        self.leave_ledger();
        self.disarm_timers();
        self.set_alarm(None);
        if let Some(socket) = self.state.socket.as_mut() {
            socket.detach(&self.home.hub.event_loop);
        }
        self.home.hub.evict(self.home.key());
        self.stop_serving();
    }
}
