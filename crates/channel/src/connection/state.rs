//! Everything that a channel knows. It is `Send`, so that it can move to another loop.

use std::any::{Any, type_name};
use std::collections::VecDeque;
use std::net::{SocketAddr, SocketAddrV4, SocketAddrV6};
use std::sync::Arc;

use scheduled::{Time, TimerId};
use slab::Slab;

use super::closing::Watch;
use super::dial::Dial;
use super::stages::Layer;
use super::timers::Timer;
use crate::admission::Seat;
use crate::config::{Config, WATER_MARKS};
use crate::mailbox::{Mailbox, Place, Status};
use crate::queue::{self, Slot};
use crate::transport::{Readiness, Socket};
use crate::{ByteStage, Channel, ChannelError, ChannelId, CloseReason, Context};

/// An idle channel is this and little more, so what few channels need is in [`Extras`].
pub(crate) struct State {
    pub(crate) id: ChannelId,
    pub(crate) config: Arc<Config>,
    pub(crate) socket: Option<Box<dyn Socket>>,
    pub(crate) peer: Peer,
    pub(super) phase: Phase,
    pub(super) input: Half,
    pub(super) output: Half,

    /// What the socket may be ready for. Readiness is edge-triggered, so it is remembered here
    /// until an operation finds it used up.
    pub(super) ready: Readiness,
    pub(super) socket_eof: bool,
    /// A write has failed.
    pub(super) is_broken: bool,
    pub(crate) paused: bool,
    pub(crate) held: bool,
    /// The handler may now want what it handed back, though nothing was added to it.
    pub(crate) reoffer: bool,
    /// The handler was last told "not writable".
    pub(super) told_unwritable: bool,
    pub(super) told_registered: bool,
    pub(super) told_shutdown: bool,
    pub(super) has_panicked: bool,
    pub(super) is_closing: bool,
    /// Nothing is left to do but end.
    pub(super) is_over: bool,
    pub(super) is_in_ledger: bool,
    /// The loop has queued too much, so this channel keeps to the default water marks.
    pub(super) is_squeezed: bool,

    /// Input that the handler has handed back, or has yet to see.
    pub(super) tail: Slot,
    /// Output that is ready for the socket.
    pub(super) wire: Slot,
    pub(super) sent: u64,
    /// The byte stages, from the socket's end to the handler's.
    pub(crate) layers: Box<[Layer]>,
    pub(super) mailbox: Option<Arc<Mailbox>>,
    pub(super) extras: Option<Box<Extras>>,
    pub(crate) seat: Option<Seat>,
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Connecting,
    Handshaking,
    Active,
}

/// One direction of a channel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Half {
    Open,
    /// Nothing more enters, but some is still to be passed on.
    Ending,
    Ended,
}

#[derive(Default)]
pub(crate) struct Extras {
    pub(super) events: VecDeque<Event>,
    pub(super) timers: Slab<Timer>,
    pub(super) timers_made: u64,
    pub(crate) links: Vec<Channel>,
    pub(super) awaits_link: bool,
    /// The links have just been found to have room, and are not to be asked again.
    pub(super) links_are_clear: bool,
    pub(super) relay: Option<Box<super::relay::Relay>>,
    /// The channel ends in a reset: it has given up, or is a relay and one side has failed.
    pub(super) ends_in_reset: bool,
    /// A relay has failed in the middle of this side's output, which so gets no end.
    pub(super) output_is_cut: bool,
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

/// Something that a handle has asked for.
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
        socket: Box<dyn Socket>,
        peer: Option<SocketAddr>,
    ) -> Self {
        let ready = Readiness { writable: true, ..Readiness::default() };
        Self {
            socket: Some(socket),
            peer: Peer::new(peer),
            phase: Phase::Handshaking,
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
            socket: None,
            peer: Peer::Unknown,
            phase: Phase::Connecting,
            input: Half::Open,
            output: Half::Open,
            ready: Readiness::default(),
            socket_eof: false,
            is_broken: false,
            paused: config.start_paused,
            held: false,
            reoffer: false,
            told_unwritable: false,
            told_registered: false,
            told_shutdown: false,
            has_panicked: false,
            is_closing: false,
            is_over: false,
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

    #[inline]
    pub(crate) fn accepts_writes(&self) -> bool {
        self.output == Half::Open
    }

    /// Whether the handler has yet to hear that the channel is registered, or active.
    #[inline]
    pub(super) fn is_arriving(&self) -> bool {
        !self.told_registered || self.phase != Phase::Active
    }

    pub(crate) fn input_ended(&self) -> bool {
        self.input == Half::Ended
    }

    #[inline(always)]
    pub(crate) fn queued(&self) -> usize {
        queue::cost(&self.wire) + if self.layers.is_empty() { 0 } else { self.queued_in_stages() }
    }

    #[inline(never)]
    fn queued_in_stages(&self) -> usize {
        self.layers.iter().map(Layer::queued).sum()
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
        self.paused | self.held
            || self.is_closing
            || match self.links() {
                [] => self.is_backlogged() && (self.config.back_pressure || self.is_squeezed),
                _ => self.is_held_by_link(),
            }
    }

    #[inline(never)]
    fn is_held_by_link(&self) -> bool {
        let extras = self.extras.as_ref().filter(|extras| !extras.links_are_clear);
        extras.is_some_and(|extras| extras.links.iter().any(|link| link.mailbox.room().is_none()))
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
            active: self.phase == Phase::Active,
        }
    }
}
