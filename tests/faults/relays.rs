//! Two channels joined by a relay. Each peer must see what the other sent, and a clean end only if
//! the other made one.

use std::sync::Arc;
use std::time::Duration;

use nio_loop::prelude::*;
use test_support::secs;
use tls::TlsSetting;

use crate::coverage::Coverage;
use crate::dice::{Dice, ON_PURPOSE};
use crate::faulty::{FaultySocket, WireLog};
use crate::loops::{LARGE_BUDGET, Loops};
use crate::peer::{Ending, Peer};
use crate::stream;
use crate::tls_settings::TLS;

struct World {
    dice: Dice,
    loops: Loops,
    sides: [Side; 2],
    /// Something was done that may cut the relay.
    is_disturbed: bool,
}

struct Side {
    channel: Channel,
    peer: Peer,
    wire: Arc<WireLog>,
}

pub(crate) fn play(dice: &Dice, coverage: &mut Coverage) {
    let mut loops = Loops::new(dice, LARGE_BUDGET);
    let [Some(one), Some(other)] = [(); 2].map(|()| Side::open(dice, &mut loops)) else {
        // A fault has struck a handshake.
        loops.finish(dice, Loops::settle);
        return loops.judge(coverage);
    };
    let mut world = World { dice: dice.clone(), loops, sides: [one, other], is_disturbed: false };
    world.begin();
    for _ in 0..dice.below(100) {
        world.step();
    }
    if dice.one_in(2) {
        world.calm_down(coverage);
    }
    world.finish(coverage);
}

impl Side {
    fn open(dice: &Dice, loops: &mut Loops) -> Option<Self> {
        let (mut peer, socket) = Peer::connect(dice, dice.one_in(30));
        let (wire, high) = (Arc::default(), dice.size());
        let mut bootstrap =
            Bootstrap::new(loops.any(dice)).water_marks(high / 2, high).start_paused();
        if peer.speaks_tls() {
            bootstrap = bootstrap.tls(TLS.server.clone());
        }
        let active = bootstrap.adopt_stream(FaultySocket::new(socket, dice, &wire));
        loops.settle();
        while !active.is_done() && peer.catch_up() {
            loops.settle();
        }
        let channel = active.result().expect("the handshake is stuck").ok()?;
        Some(Self { channel, peer, wire })
    }
}

impl World {
    fn begin(&mut self) {
        // What comes before the relay begins must be passed on too.
        for side in &mut self.sides {
            side.peer.send(self.dice.size());
            if self.dice.one_in(8) {
                side.peer.finish_sending();
            }
        }
        self.loops.run_any(&self.dice);
        let other = self.sides[1].channel.unowned();
        self.sides[0].channel.execute(move |cx| cx.relay(&other));
        // Until the second side has heard of the relay, a close there is an ordinary one.
        self.loops.settle();
    }

    fn step(&mut self) {
        let Self { dice, loops, sides, .. } = self;
        let side = &mut sides[dice.below(2)];
        match dice.below(100) {
            0 => self.disturb(),
            1..3 => side.peer.finish_sending(),
            3..8 => loops.watch(side.channel.move_to(loops.any(dice))),
            8 => loops.watch(loops.any(dice).rebuild_selector()),
            9..12 => loops.advance(Duration::from_millis(dice.size() as u64 / 8)),
            12 if dice.one_in(2) => loops.shut_down_one(dice, secs(dice.below(20) as u64)),
            13..35 => side.peer.send(dice.size()),
            35..55 => _ = side.peer.receive(1 + dice.size()),
            _ => loops.run_any(dice),
        }
    }

    fn disturb(&mut self) {
        self.is_disturbed = true;
        let Side { channel, peer, .. } = &mut self.sides[self.dice.below(2)];
        match self.dice.below(8) {
            0 => self.loops.watch(channel.close()),
            1 => self.loops.watch(channel.abort()),
            2 => self.loops.watch(channel.reset_with(ON_PURPOSE)),
            3 => channel.execute(|cx| cx.fail(ON_PURPOSE)),
            4 => channel.execute(|_| test_support::fail(ON_PURPOSE)),
            _ => peer.leave(self.dice.one_in(2)),
        }
    }

    /// Once both peers have finished, the relay must end with no help from a time-out.
    fn calm_down(&mut self, coverage: &mut Coverage) {
        self.dice.end_faults();
        for side in &mut self.sides {
            side.peer.finish_sending();
        }
        catch_up(&mut self.loops, &mut self.sides);
        for Side { peer, .. } in &self.sides {
            assert!(peer.ending.is_some() || peer.has_left(), "a relay is stuck");
        }

        let has_had_time = self.loops.elapsed() < secs(30) && !self.loops.may_have_timed_out();
        let has_failed = self.sides.iter().any(|side| side.wire.has_failed());
        if self.is_disturbed || has_failed || !has_had_time {
            return;
        }
        coverage.note("relay: undisturbed");
        for (source, target) in self.directions() {
            let closed = target.channel.closed().result();
            assert!(!matches!(closed, Some(Err(_))), "a relay failed without a cause: {closed:?}");
            assert_eq!(target.peer.received.len(), source.peer.sent, "a relay lost bytes");
            assert_ne!(target.peer.ending, Some(Ending::Reset), "a relay reset a whole stream");
        }
    }

    fn finish(mut self, coverage: &mut Coverage) {
        self.loops.finish(&self.dice, |loops| catch_up(loops, &mut self.sides));
        self.loops.judge(coverage);
        for (source, target) in self.directions() {
            let (received, ending) = (&target.peer.received, target.peer.ending);
            assert!(!target.channel.is_open(), "a channel has not ended");
            assert_eq!(Arc::strong_count(&target.wire), 1, "a socket is alive");
            assert!(stream(0, source.peer.sent).starts_with(received), "relayed the wrong bytes");
            assert!(ending.is_some() || target.peer.has_left(), "the peer saw no end");
            if ending == Some(Ending::Clean) {
                let has_ended = source.peer.has_finished || source.peer.has_left_quietly;
                assert!(has_ended, "a relay ended cleanly, and its source had not");
                assert_eq!(received.len(), source.peer.sent, "a cut relay looks whole");
            }
            coverage.note_if(ending == Some(Ending::Clean), "relay: a clean end");
            coverage.note_if(ending == Some(Ending::Reset), "relay: a reset");
        }
    }

    /// Each is a source and its target.
    fn directions(&self) -> [(&Side, &Side); 2] {
        let [one, other] = &self.sides;
        [(one, other), (other, one)]
    }
}

/// Lets the peers read until nothing more comes.
fn catch_up(loops: &mut Loops, sides: &mut [Side; 2]) {
    loops.settle();
    while sides.each_mut().map(|side| side.peer.catch_up()).contains(&true) {
        loops.settle();
    }
}
