//! One turn of a channel: all that it can do now, within its budgets.

use std::cell::Cell;
use std::mem;
use std::rc::Rc;
use std::sync::Arc;

use executor_core::{executor_name, guard};

use super::state::{Half, Phase};
use super::{Connection, Event, State};
use crate::handler::Handler;
use crate::mailbox::{Mailbox, Place};
use crate::{ChannelHandler, CloseReason, Context};

/// Netty: `writeSpinCount`.
const WRITES_PER_TURN: u32 = 16;
/// How often a turn goes back for events that its own events have caused.
const SETTLING_ROUNDS: u32 = 16;

pub(crate) struct Turn<'a> {
    pub(crate) cx: Context<'a>,
    pub(super) handler: &'a mut Handler,
}

impl<'a> Turn<'a> {
    pub(super) fn new(cx: Context<'a>, handler: &'a mut Handler) -> Self {
        Self { cx, handler }
    }

    /// Netty: `NioEventLoop#processSelectedKey`, in its order: connect, write, read.
    #[inline]
    pub(super) fn run(&mut self) {
        self.settle();
        if self.read_round() {
            self.settle();
        }
        self.cx.supervise();
        if self.cx.state.is_over {
            return;
        }
        self.cx.account();
        self.cx.publish();
        if self.cx.wants_to_read_or_waits() || self.has_events() || self.cx.can_write() {
            self.cx.home.defer_turn();
        }
    }

    /// Delivers events and flushes, until neither leads to more of the other.
    #[inline]
    pub(super) fn settle(&mut self) {
        for _ in 0..SETTLING_ROUNDS {
            if self.has_events() || self.cx.state.is_arriving() {
                self.deliver_events();
            }
            if self.cx.state.wire.is_some() || !self.cx.state.layers.is_empty() {
                self.cx.flush();
            }
            if !self.has_events() {
                return;
            }
        }
    }

    /// Calls the handler, unless it has panicked before.
    #[inline]
    pub(crate) fn call(
        &mut self,
        callback: impl FnOnce(&mut dyn ChannelHandler, &mut Context<'_>),
    ) {
        if !self.cx.state.has_panicked {
            self.call_regardless(callback);
        }
    }

    #[inline]
    pub(crate) fn call_regardless(
        &mut self,
        callback: impl FnOnce(&mut dyn ChannelHandler, &mut Context<'_>),
    ) {
        let handler = self.handler.get();
        self.cx.guarded(handler.name(), |cx| callback(handler, cx));
    }

    #[inline(never)]
    fn deliver_events(&mut self) {
        if !mem::replace(&mut self.cx.state.told_registered, true) {
            self.call_regardless(|handler, cx| handler.on_registered(cx));
        }
        self.cx.take_mail();
        for _ in 0..self.cx.state.extras.as_ref().map_or(0, |extras| extras.events.len()) {
            self.replace_handler();
            match self.cx.state.extras().events.pop_front().filter(|_| !self.cx.state.is_over) {
                Some(Event::Run(task)) => task(&mut self.cx),
                Some(Event::User(event)) => self.call(|handler, cx| handler.on_event(cx, event)),
                None => {}
            }
        }
        self.replace_handler();
        if self.cx.state.phase != Phase::Active {
            self.cx.advance_connect();
            self.activate();
        }
        // A handler that is told "writable" may fill the queue again. It must be told so before the
        // flush, or it would never hear that there is room. Nothing is flushed here, so this ends.
        while let Some(writable) = self.cx.writability_change() {
            self.replace_handler();
            self.cx.state.told_unwritable = !writable;
            if self.cx.state.accepts_writes() {
                self.call(|handler, cx| handler.on_writability_changed(cx, writable));
            }
        }
    }

    #[inline]
    fn has_events(&self) -> bool {
        let state = &self.cx.state;
        !state.is_over
            && (self.cx.replacement.is_some()
                || self.cx.writability_change().is_some()
                || state.extras.as_ref().is_some_and(|extras| !extras.events.is_empty())
                || state.mailbox.as_ref().is_some_and(|mailbox| mailbox.has_mail()))
    }

    pub(super) fn activate(&mut self) {
        let state = &mut *self.cx.state;
        if state.phase == Phase::Handshaking && state.handshake().is_none() && !state.is_closing {
            state.phase = Phase::Active;
            tracing::debug!(executor = executor_name(), channel = %state.id, peer = ?state.peer.get(), "channel active");
            self.cx.publish();
            self.call(|handler, cx| handler.on_active(cx));
        }
    }

    #[inline]
    pub(super) fn replace_handler(&mut self) {
        let Some(handler) = self.cx.replacement.take() else { return };
        self.cx.remove_all_timers();
        let old = mem::replace(self.handler, handler);
        self.call_regardless(|_, _| drop(old));
        (self.cx.state.held, self.cx.state.reoffer) = (false, true);
        if self.cx.state.phase == Phase::Active {
            self.call(|handler, cx| handler.on_active(cx));
        }
    }
}

impl<'a> Context<'a> {
    pub(super) fn new(state: &'a mut State, home: &'a Rc<Connection>) -> Self {
        Self {
            state,
            home,
            lent: 0,
            saw_pause: Cell::new(false),
            unread: 0,
            replacement: None,
            writes_left: WRITES_PER_TURN,
        }
    }

    /// Runs user code, whose type is `name`. A panic closes the channel.
    #[inline]
    pub(crate) fn guarded(&mut self, name: &'static str, user_code: impl FnOnce(&mut Self)) {
        if let Err(panic) = guard(self.state.id.blame(name), || user_code(self)) {
            self.state.has_panicked = true;
            self.begin_close(CloseReason::Failed(panic.into()));
        }
    }

    pub(crate) fn mailbox(&mut self) -> &Arc<Mailbox> {
        let state = &mut *self.state;
        if state.mailbox.is_none() {
            let place = match state.socket.is_none() && state.is_over {
                true => Place::Gone(state.reason()),
                false => Place::On(self.home.hub.doorbell(self.home.key)),
            };
            let mailbox = Mailbox::new(state.id, place, state.status(), state.accepts_writes());
            state.mailbox = Some(Arc::new(mailbox));
        }
        state.mailbox.as_ref().expect("it has just been made")
    }

    #[inline]
    pub(super) fn publish(&self) {
        if let Some(mailbox) = &self.state.mailbox {
            mailbox.publish(self.state.status());
        }
    }

    #[inline]
    fn writability_change(&self) -> Option<bool> {
        let (state, queued) = (&self.state, self.state.queued());
        let (low, high) = state.water_marks();
        match state.told_unwritable {
            true => (queued < low || queued == 0).then_some(true),
            false if state.phase != Phase::Active => None,
            false => (queued > high).then_some(false),
        }
    }

    /// Whether there is reading to do now. If a linked channel is holding that up, this asks for a
    /// turn when it has room again.
    #[inline]
    fn wants_to_read_or_waits(&mut self) -> bool {
        if self.state.links().is_empty() {
            return self.wants_to_read();
        }
        // One look decides, since other threads fill and drain the links meanwhile.
        let (links, mut blocker) = (&mut self.state.extras().links, None);
        links.retain(|link| {
            let room = link.mailbox.room();
            blocker = blocker.take().or_else(|| room.is_none().then(|| link.clone()));
            !matches!(room, Some(Err(_)))
        });
        if let Some(link) = blocker.as_ref().filter(|_| self.state.input != Half::Ended)
            && !mem::replace(&mut self.state.extras().awaits_link, true)
        {
            let this = self.channel();
            link.writable()
                .on_complete(move |_| this.execute(|cx| cx.state.extras().awaits_link = false));
        }
        self.wants_to_read_if_links(blocker.is_none())
    }

    /// With `are_clear`, the links are taken to have room, and are not asked.
    pub(super) fn wants_to_read_if_links(&mut self, are_clear: bool) -> bool {
        self.state.extras().links_are_clear = are_clear;
        let wants_to_read = self.wants_to_read();
        self.state.extras().links_are_clear = false;
        wants_to_read
    }
}
