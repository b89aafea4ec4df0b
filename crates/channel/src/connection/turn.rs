//! One turn of a channel: all that it can do now, within its budgets.

use std::mem;
use std::sync::Arc;

use executor_core::executor_name;

use super::Machine;
use super::draining::Drain;
use super::lifecycle::{Input, Output, Phase};
use super::waiting::Waiting;
use crate::handler::Handler;
use crate::mailbox::{Mailbox, Place};
use crate::{Channel, ChannelHandler, Context};

/// How often a turn goes back for events that its own events have caused.
const SETTLING_ROUNDS: u32 = 16;

/// The steps that call the handler.
pub(crate) struct Turn<'a> {
    pub(crate) cx: Context<'a>,
    handler: &'a mut Handler,
}

impl<'a> Turn<'a> {
    pub(super) fn new(machine: Machine<'a>, handler: &'a mut Handler) -> Self {
        Self { cx: Context { machine }, handler }
    }

    #[inline(always)]
    pub(super) fn machine(&mut self) -> &mut Machine<'a> {
        &mut self.cx.machine
    }

    /// Netty: `NioEventLoop#processSelectedKey`, in its order: connect, write, read.
    #[inline]
    pub(super) fn run(&mut self) {
        self.settle();
        if self.read_round() {
            self.settle();
        }
        if self.machine().state.drain != Drain::NotAsked {
            self.advance_drain();
        }
        let machine = self.machine();
        machine.supervise();
        if machine.state.lifecycle.is_over() {
            return;
        }
        machine.account();
        machine.publish();
        if machine.wants_to_read_or_waits() || machine.can_write() || self.has_events() {
            self.machine().home.defer_turn();
        }
    }

    /// Delivers events and flushes, until neither leads to more of the other.
    #[inline]
    pub(super) fn settle(&mut self) {
        for _ in 0..SETTLING_ROUNDS {
            if self.has_events() || self.machine().state.is_arriving() {
                self.deliver_events();
            }
            let machine = self.machine();
            if machine.state.wire.is_some() || !machine.state.layers.is_empty() {
                machine.flush();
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
        if !self.machine().state.has_panicked {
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
        if !mem::replace(&mut self.machine().state.told_registered, true) {
            self.call_regardless(|handler, cx| handler.on_registered(cx));
            self.follow_server_drain();
        }
        self.machine().take_mail();
        self.fill_places();
        self.replace_handler();
        if !self.machine().state.lifecycle.is_active() {
            self.machine().advance_connect();
            self.activate();
        }
        // A handler that is told "writable" may fill the queue again. It must be told so before the
        // flush, or it would never hear that there is room. Nothing is flushed here, so this ends.
        while let Some(writable) = self.machine().writability_change() {
            self.replace_handler();
            self.machine().state.told_unwritable = !writable;
            if self.machine().accepts_writes() {
                self.call(|handler, cx| handler.on_writability_changed(cx, writable));
            }
        }
    }

    #[inline]
    pub(super) fn has_events(&self) -> bool {
        let machine = &self.cx.machine;
        let state = &machine.state;
        !state.lifecycle.is_over()
            && (machine.can_replace_handler()
                || machine.writability_change().is_some()
                || state.is_waiting && state.has_place_to_fill()
                || state.has_mail())
    }

    pub(super) fn activate(&mut self) {
        let state = &mut *self.machine().state;
        if state.lifecycle.phase() == Phase::Handshaking
            && state.handshake().is_none()
            && state.lifecycle.is_running()
        {
            state.lifecycle.activated();
            tracing::debug!(executor = executor_name(), channel = %state.id, peer = ?state.peer.get(), "channel active");
            self.machine().publish();
            self.call(|handler, cx| handler.on_active(cx));
        }
    }

    #[inline]
    pub(super) fn replace_handler(&mut self) {
        if self.machine().can_replace_handler() {
            self.install_next_handler();
        }
    }

    #[cold]
    fn install_next_handler(&mut self) {
        let machine = self.machine();
        machine.state.pauses.by_replacement = false;
        let Some(handler) = machine.home.next_handler.take() else { return };
        machine.remove_all_timers();
        machine.state.pauses.by_handler = false;
        machine.state.reoffer = true;
        let old = mem::replace(self.handler, *handler);
        self.call_regardless(|_, _| drop(old));
        if self.machine().state.lifecycle.is_active() {
            self.call(|handler, cx| handler.on_active(cx));
        }
    }
}

impl Machine<'_> {
    pub(crate) fn handle(&mut self) -> Channel {
        let (state, home) = (&mut *self.state, self.home);
        if state.mailbox.is_none() {
            let place = match state.socket.is_none() && state.lifecycle.is_over() {
                true => Place::Gone(state.reason()),
                false => Place::On(home.hub.doorbell(home.key())),
            };
            let is_open = state.lifecycle.output() == Output::Open;
            state.mailbox = Some(Arc::new(Mailbox::new(state.id, place, state.status(), is_open)));
        }
        Channel::new(state.mailbox.clone().expect("it has just been made"), None)
    }

    pub(crate) fn set_next_handler(&mut self, handler: Handler) {
        self.state.pauses.by_replacement = true;
        self.home.next_handler.set(Some(Box::new(handler)));
    }

    #[inline]
    fn can_replace_handler(&self) -> bool {
        self.state.pauses.by_replacement
            && !self.state.waiting().is_some_and(Waiting::needs_handler)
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
            false if !state.lifecycle.is_active() => None,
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
        if let Some(link) =
            blocker.as_ref().filter(|_| self.state.lifecycle.input() != Input::Ended)
            && !mem::replace(&mut self.state.extras().awaits_link, true)
        {
            let this = self.handle();
            link.writable().on_complete(move |_| {
                this.execute(|cx| cx.machine.state.extras().awaits_link = false);
            });
        }
        self.wants_to_read_if(self.state.is_listening_if_links_have_room(blocker.is_none()))
    }
}
