//! One channel with its peer, and the random uses of its handle.

use std::sync::Arc;

use async_bridge::Serve;
use nio_loop::event_loop::{RegisterError, RegisterPromise};
use nio_loop::prelude::*;
use pipeline::WithHandler;
use tls::TlsSetting;

use super::future::Session;
use super::handler::Handler;
use super::messages::{self, Responder};
use super::model::{BACK, End, Entry, Owner, Piece};
use super::subject::{Subject, takes_writes};
use crate::dice::{Dice, ON_PURPOSE};
use crate::faulty::{FaultySocket, FaultyStage, WireLog};
use crate::loops::Loops;
use crate::peer::Peer;
use crate::tls_settings::TLS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Raw,
    Pipeline,
    Stream,
}

pub(super) struct Link {
    pub(super) kind: Kind,
    pub(super) channel: Channel,
    pub(super) subject: Subject,
    pub(super) peer: Peer,
    pub(super) wire: Arc<WireLog>,
    pub(super) has_low_cap: bool,
    /// From `close` and `shutdown_output`. `Ok` says that the whole stream and its end have gone.
    pub(super) ends: Vec<ChannelPromise>,
    pub(super) moves: Vec<RegisterPromise>,
}

impl Link {
    /// `None` if the channel failed before the test could get a handle.
    pub(super) fn open(dice: &Dice, loops: &mut Loops) -> Option<Self> {
        let kind = [Kind::Raw, Kind::Pipeline, Kind::Pipeline, Kind::Stream][dice.below(4)];
        let (subject, wire) = (Subject::new(dice), Arc::<WireLog>::default());
        // A handshake takes as long as several whole cases.
        let (mut peer, socket) = Peer::connect(dice, dice.one_in(25));

        let high = dice.size();
        let mut bootstrap = Bootstrap::new(loops.any(dice))
            .water_marks(high / 2, high)
            .back_pressure(dice.one_in(2));
        let has_low_cap = dice.one_in(2);
        if has_low_cap {
            bootstrap = bootstrap.hard_cap(high + 4 * dice.size());
        }
        if peer.speaks_tls() {
            bootstrap = bootstrap.tls(TLS.server.clone());
        } else if dice.one_in(3) {
            let (dice, log) = (dice.clone(), wire.clone());
            bootstrap =
                bootstrap.stage(move || Ok(FaultyStage { dice: dice.clone(), log: log.clone() }));
        }
        let bootstrap = with_owner(bootstrap, kind, subject.clone(), wire.clone());
        let active = bootstrap.adopt_stream(FaultySocket::new(socket, dice, &wire));
        loops.watch(active.clone());
        loops.settle();
        while peer.speaks_tls() && !active.is_done() && peer.catch_up() {
            loops.settle();
        }

        let from_handler = subject.record().channel.take();
        let channel = from_handler.or_else(|| active.result()?.ok())?;
        let (ends, moves) = Default::default();
        Some(Self { kind, channel, subject, peer, wire, has_low_cap, ends, moves })
    }

    pub(super) fn write(&self) {
        let dice = &self.subject.dice;
        let bytes = dice.bytes(dice.size());
        let is_taken = match dice.below(2) {
            0 => self.channel.write(bytes).is_ok(),
            _ => self.channel.write_shared(Bytes::from_static(bytes)).is_ok(),
        };
        if is_taken {
            self.add(Entry::Bytes(Piece(bytes)));
        }
    }

    pub(super) fn flush(&self) {
        self.add(Entry::Flush(self.channel.flushed()));
    }

    /// Posts a call that does something at random, in one of the ways that the channel allows.
    pub(super) fn call(&self, loops: &mut Loops) {
        let (subject, is_open) = (self.subject.clone(), takes_writes(&self.channel));
        let place = subject.record().output.hold(BACK, Owner::Call, is_open);
        match (self.kind, subject.dice.below(4)) {
            (Kind::Raw | Kind::Pipeline, 0) => self.channel.fire_event(place),
            (Kind::Pipeline, 2..) => {
                loops.watch(self.channel.with_handler(move |_: &mut Responder, cx| {
                    messages::fill(&subject, cx, place);
                }));
            }
            _ => self.channel.execute(move |cx| subject.call(cx, place)),
        }
    }

    pub(super) fn close(&mut self) {
        self.note_end(End::Finish);
        self.ends.push(self.channel.close());
    }

    pub(super) fn shutdown_output(&mut self) {
        self.note_end(End::Finish);
        self.ends.push(self.channel.shutdown_output());
    }

    pub(super) fn reset(&self, loops: &mut Loops) {
        self.note_end(End::Reset);
        loops.watch(self.channel.reset_with(ON_PURPOSE));
    }

    pub(super) fn abort(&self, loops: &mut Loops) {
        self.note_end(End::Reset);
        self.subject.record().was_aborted = true;
        loops.watch(self.channel.abort());
    }

    pub(super) fn move_to(&mut self, event_loop: &NioEventLoop) {
        let is_moving = self.moves.iter().any(|it| !it.is_done());
        let promise = self.channel.move_to(event_loop);
        let is_refused = matches!(promise.result(), Some(Err(RegisterError::Moving)));
        assert_eq!(is_refused, is_moving, "a move is refused while another goes on, and only then");
        self.moves.push(promise);
    }

    pub(super) fn add(&self, entry: Entry) {
        self.subject.record().output.add(BACK, entry);
    }

    fn note_end(&self, end: End) {
        if takes_writes(&self.channel) {
            self.add(Entry::End(end));
        }
    }
}

fn with_owner(bootstrap: Bootstrap, kind: Kind, subject: Subject, wire: Arc<WireLog>) -> Bootstrap {
    if kind == Kind::Stream {
        bootstrap.serve(move |stream| Session::new(&subject, &wire, stream.channel()).run(stream))
    } else {
        bootstrap.movable_handler(move || Handler::new(&subject, kind == Kind::Pipeline))
    }
}
