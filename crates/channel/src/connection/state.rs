//! Everything that a channel knows. It is `Send`, so that it can move to another loop.

use std::any::{Any, type_name};
use std::net::{SocketAddr, SocketAddrV4, SocketAddrV6};
use std::sync::Arc;

use scheduled::{Time, TimerId};
use slab::Slab;

use super::closing::Watch;
use super::dial::Dial;
use super::draining::Drain;
use super::lifecycle::{Lifecycle, Output, Phase};
use super::quiet::Quiet;
use super::socket::OwnedSocket;
use super::stages::Layer;
use super::timers::Timer;
use super::waiting::Waiting;
use crate::admission::Seat;
use crate::config::{Config, WATER_MARKS};
use crate::mailbox::{Mailbox, Place, Status};
use crate::queue::{self, Slot};
use crate::transport::Readiness;
use crate::{ByteStage, Channel, ChannelError, ChannelId, CloseReason, Context};

/// An idle channel is this and little more, so what few channels need is in [`Extras`].
///
/// Only `lifecycle` decides the channel's fate. The flags remember what the socket and the handler
/// have said, or have been told.
pub(crate) struct State {
    pub(crate) id: ChannelId,
    pub(crate) config: Arc<Config>,
    pub(crate) socket: OwnedSocket,
    pub(crate) peer: Peer,
    pub(crate) lifecycle: Lifecycle,
    pub(super) drain: Drain,

    /// What the socket may be ready for. Readiness is edge-triggered, so it is remembered here
    /// until an operation finds it used up.
    pub(super) ready: Readiness,
    /// A read has found the end. A stage may end the input sooner.
    pub(super) socket_eof: bool,
    /// One bit for each of the last eight reads, the latest lowest. It is set for a large one.
    pub(super) large_reads: u8,
    /// Nothing has been sent since the handler last had input.
    pub(super) is_unanswered: bool,
    pub(crate) pauses: Pauses,
    /// The handler may now want what it handed back, though nothing was added to it.
    pub(crate) reoffer: bool,
    /// The handler was last told "not writable".
    pub(super) told_unwritable: bool,
    pub(super) told_registered: bool,
    pub(crate) has_panicked: bool,
    /// A place is held in the output, or is being filled. It saves a look into `extras`.
    pub(super) is_waiting: bool,
    /// It counts among the accepted channels that a shutdown of its loop waits for first.
    pub(super) is_serving: bool,
    pub(super) is_in_ledger: bool,
    /// The loop has queued too much, so this channel keeps to the default water marks.
    pub(super) is_squeezed: bool,

    /// Input that the handler has handed back, or has yet to see.
    pub(crate) tail: Slot,
    /// Output that is ready for the socket.
    pub(super) wire: Slot,
    pub(super) sent: u64,
    /// The byte stages, from the socket's end to the handler's.
    pub(crate) layers: Box<[Layer]>,
    pub(super) mailbox: Option<Arc<Mailbox>>,
    pub(super) extras: Option<Box<Extras>>,
    /// Last, so that a server's drain completes only once the rest has been dropped.
    pub(crate) seat: Option<Seat>,
}

/// Who has stopped the input. None of them undoes another's pause.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Pauses {
    pub(crate) by_user: bool,
    /// A handler that wraps its user's code.
    pub(crate) by_handler: bool,
    /// Too much waits behind jobs, or a switch of stages or handler waits for its turn.
    pub(super) by_queue: bool,
    /// The input is for the next handler.
    pub(super) by_replacement: bool,
}

impl Pauses {
    #[inline(always)]
    pub(super) fn any(self) -> bool {
        self.by_user | self.by_handler | self.by_queue | self.by_replacement
    }
}

/// The peer's IP address, kept because the system forgets it on a reset. Half the size of a
/// `SocketAddr`, for all but IPv6.
#[derive(Default)]
pub(crate) enum Peer {
    #[default]
    Unknown,
    V4(SocketAddrV4),
    V6(Box<SocketAddrV6>),
}

impl Peer {
    pub(crate) fn new(address: Option<SocketAddr>) -> Self {
        match address {
            None => Self::Unknown,
            Some(SocketAddr::V4(address)) => Self::V4(address),
            Some(SocketAddr::V6(address)) => Self::V6(address.into()),
        }
    }

    pub(crate) fn get(&self) -> Option<SocketAddr> {
        match self {
            Self::Unknown => None,
            Self::V4(address) => Some((*address).into()),
            Self::V6(address) => Some((**address).into()),
        }
    }
}

#[derive(Default)]
pub(crate) struct Extras {
    pub(super) waiting: Option<Box<Waiting>>,
    pub(super) timers: Slab<Timer>,
    pub(super) timers_made: u64,
    pub(crate) links: Vec<Channel>,
    pub(super) awaits_link: bool,
    pub(super) relay: Option<Channel>,
    pub(super) quiet: Option<Box<Quiet>>,
    /// Set by the drain of the channel's server. A loop keeps its own time-out.
    pub(super) drain_deadline: Option<Time>,
    /// A stage that failed has told the peer why.
    pub(super) has_sent_alert: bool,
    /// If the next write finds a broken pipe, that does not show that the peer had finished.
    pub(super) splice_may_hide_reset: bool,
    pub(super) activity: Option<Box<super::activity::Activity>>,
    pub(super) dial: Option<Box<Dial>>,
    /// How a stage's input failed, to be reported after the bytes before that.
    pub(super) input_error: Option<Box<ChannelError>>,
    pub(super) reason: Option<Box<CloseReason>>,
    pub(super) watch: Option<Watch>,
    pub(super) handshake_began: Option<Time>,
    /// The one timer behind all the channel's own time-outs.
    pub(super) alarm: Option<(Time, TimerId)>,
}

/// Work to do on the channel's loop: a closure, or an event for the handler.
pub(crate) enum Event {
    Run(Box<dyn FnOnce(&mut Context<'_>) + Send>),
    User(Box<dyn Any + Send>),
}

impl Event {
    pub(crate) fn run<F: FnOnce(&mut Context<'_>) + Send + 'static>(task: F) -> Self {
        Self::Run(Box::new(|cx| cx.guarded(type_name::<F>(), task)))
    }
}

impl State {
    /// A channel on a socket that is connected.
    pub(crate) fn connected(
        config: Arc<Config>,
        stages: Vec<Box<dyn ByteStage>>,
        socket: OwnedSocket,
        peer: Option<SocketAddr>,
    ) -> Self {
        let ready = Readiness { writable: true, ..Readiness::default() };
        Self {
            socket,
            peer: Peer::new(peer),
            lifecycle: Lifecycle::new(Phase::Handshaking),
            ready,
            ..Self::new(config, stages)
        }
    }

    pub(crate) fn connecting(
        config: Arc<Config>,
        stages: Vec<Box<dyn ByteStage>>,
        dial: Dial,
    ) -> Self {
        let mut state = Self::new(config, stages);
        state.extras().dial = Some(Box::new(dial));
        state
    }

    fn new(config: Arc<Config>, stages: Vec<Box<dyn ByteStage>>) -> Self {
        Self {
            id: ChannelId::next(),
            socket: OwnedSocket::default(),
            peer: Peer::Unknown,
            lifecycle: Lifecycle::new(Phase::Connecting),
            drain: Drain::NotAsked,
            ready: Readiness::default(),
            socket_eof: false,
            large_reads: 0,
            is_unanswered: false,
            pauses: Pauses { by_user: config.start_paused, ..Pauses::default() },
            reoffer: false,
            told_unwritable: false,
            told_registered: false,
            has_panicked: false,
            is_waiting: false,
            is_serving: false,
            is_in_ledger: false,
            is_squeezed: false,
            seat: None,
            tail: None,
            wire: None,
            sent: 0,
            layers: stages.into_iter().map(Layer::new).collect(),
            mailbox: None,
            extras: None,
            config,
        }
    }

    pub(crate) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    /// Gives a channel a mailbox before it has a loop.
    pub(crate) fn make_mailbox(&mut self) -> Arc<Mailbox> {
        let mailbox = Mailbox::new(self.id, Place::InTransit, self.status(), true);
        self.mailbox.insert(Arc::new(mailbox)).clone()
    }

    pub(super) fn note(&mut self, event: Readiness) {
        self.ready = self.ready | event;
    }

    #[inline(always)]
    pub(super) fn has_mail(&self) -> bool {
        self.mailbox.as_ref().is_some_and(|mailbox| mailbox.has_mail())
    }

    /// Whether the handler has yet to hear that the channel is registered, or active.
    #[inline]
    pub(super) fn is_arriving(&self) -> bool {
        !self.told_registered || !self.lifecycle.is_active()
    }

    /// All the output that has not been sent.
    #[inline(always)]
    pub(crate) fn queued(&self) -> usize {
        if self.layers.is_empty() & !self.is_waiting {
            queue::cost(&self.wire)
        } else {
            self.queued_anywhere()
        }
    }

    #[inline(never)]
    fn queued_anywhere(&self) -> usize {
        self.queued_for_socket() + self.waiting().map_or(0, Waiting::bytes)
    }

    /// The part of that which no held place keeps back.
    pub(super) fn queued_for_socket(&self) -> usize {
        queue::cost(&self.wire) + self.layers.iter().map(Layer::queued).sum::<usize>()
    }

    /// Whether the queue has passed the high water mark, and not been below the low one since.
    #[inline(always)]
    pub(crate) fn is_backlogged(&self) -> bool {
        self.told_unwritable || self.queued() > self.water_marks().1
    }

    #[inline(always)]
    pub(super) fn water_marks(&self) -> (usize, usize) {
        let (low, high) = (self.config.low_water_mark, self.config.high_water_mark);
        if self.is_squeezed {
            std::hint::cold_path();
            return (low.min(WATER_MARKS.0), high.min(WATER_MARKS.1));
        }
        (low, high)
    }

    #[inline(always)]
    pub(crate) fn is_paused(&self) -> bool {
        self.is_paused_if(|| self.is_held_by_link())
    }

    /// For a caller that has asked the links already. They may have changed since.
    pub(super) fn is_listening_if_links_have_room(&self, have_room: bool) -> bool {
        self.lifecycle.is_active() && !self.is_paused_if(|| !have_room)
    }

    #[inline(always)]
    fn is_paused_if(&self, is_held_by_link: impl FnOnce() -> bool) -> bool {
        self.pauses.any()
            || !self.lifecycle.is_running()
            || match self.links() {
                [] => self.is_backlogged() && (self.config.back_pressure || self.is_squeezed),
                _ => is_held_by_link(),
            }
    }

    #[inline(never)]
    fn is_held_by_link(&self) -> bool {
        self.links().iter().any(|link| link.mailbox.room().is_none())
    }

    /// Whether the rest of the input is meant for the present handler.
    pub(crate) fn handler_keeps_input(&self) -> bool {
        let is_switching =
            self.pauses.by_replacement || self.waiting().is_some_and(Waiting::has_switch);
        self.lifecycle.is_running() && !is_switching
    }

    #[inline]
    pub(super) fn links(&self) -> &[Channel] {
        self.extras.as_ref().map_or(&[], |extras| &extras.links)
    }

    pub(crate) fn status(&self) -> Status {
        Status {
            queued: self.queued(),
            high_water_mark: self.water_marks().1,
            is_squeezed: self.is_squeezed,
            hard_cap: self.config.hard_cap,
            backlogged: self.is_backlogged(),
            active: self.lifecycle.is_active(),
            output_finished: self.lifecycle.output() == Output::Finished,
        }
    }
}
