//! A few channels, each used through every API at once. `model.rs` works out what their peers may
//! see, and `judge.rs` compares.

mod future;
mod handler;
mod judge;
mod link;
mod messages;
mod model;
mod subject;

use std::time::Duration;

use link::Link;
use messages::RandomFrames;
use model::{Entry, Piece};
use pipeline::ChannelGroup;
use subject::takes_writes;
use test_support::secs;

use crate::coverage::Coverage;
use crate::dice::Dice;
use crate::loops::{LARGE_BUDGET, Loops};

const MOST_CHANNELS: usize = 3;
/// The shortest time-out that loses output is that of a TLS handshake.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(10);

struct World {
    dice: Dice,
    loops: Loops,
    budget: usize,
    links: Vec<Link>,
    group: ChannelGroup<RandomFrames>,
}

pub(crate) fn play(dice: &Dice, coverage: &mut Coverage) {
    let mut world = World::new(dice);
    if !world.links.is_empty() {
        for _ in 0..dice.below(120) {
            world.step(coverage);
        }
    }
    if dice.one_in(2) {
        world.calm_down();
    }
    world.finish(coverage);
}

impl World {
    fn new(dice: &Dice) -> Self {
        let budget = if dice.one_in(2) { LARGE_BUDGET } else { 1 << (12 + dice.below(8)) };
        let mut loops = Loops::new(dice, budget);
        let count = 1 + dice.below(MOST_CHANNELS);
        let links: Vec<_> = (0..count).filter_map(|_| Link::open(dice, &mut loops)).collect();
        let group = ChannelGroup::new(RandomFrames(dice.clone()));
        // A broadcast does not say who took it, so its members must never be too full for it.
        for link in links.iter().filter(|link| !link.has_low_cap) {
            group.add(&link.channel);
        }
        Self { dice: dice.clone(), loops, budget, links, group }
    }

    fn step(&mut self, coverage: &mut Coverage) {
        let Self { dice, loops, links, .. } = self;
        let [index, other] = [(); 2].map(|()| dice.below(links.len()));
        let other = links[other].channel.unowned();
        let link = &mut links[index];
        match dice.below(500) {
            0..2 => link.close(),
            2..4 => link.shutdown_output(),
            4 => link.abort(loops),
            5 => link.reset(loops),
            6..8 => loops.shut_down_one(dice, secs(dice.below(20) as u64)),
            8 => loops.shut_down_both(secs(dice.below(20) as u64)),
            9..11 => link.peer.leave(dice.one_in(2)),
            11..17 => link.peer.finish_sending(),
            17..25 => link.channel.execute(move |cx| cx.link(&other)),
            25..45 => link.move_to(loops.any(dice)),
            45..53 => loops.watch(loops.any(dice).rebuild_selector()),
            53..61 => loops.watch(link.channel.writable()),
            61..75 => link.flush(),
            75..91 => loops.advance(Duration::from_millis(dice.size() as u64)),
            91..140 => link.write(),
            140..160 => self.broadcast(coverage),
            160..220 => link.call(loops),
            220..260 => _ = messages::finish_any_job(&link.subject),
            260..310 => link.peer.send(dice.size()),
            310..355 => _ = link.peer.receive(1 + dice.size()),
            _ => loops.run_any(dice),
        }
    }

    fn broadcast(&self, coverage: &mut Coverage) {
        let is_taker = |link: &&Link| !link.has_low_cap && takes_writes(&link.channel);
        let takers: Vec<_> = self.links.iter().filter(is_taker).collect();
        let bytes = self.dice.bytes(self.dice.size());
        let count = self.group.broadcast(bytes).unwrap();
        assert_eq!(count, takers.len(), "a broadcast miscounted who took it");
        for link in takers {
            link.add(Entry::Bytes(Piece(bytes)));
            coverage.note("output: a broadcast");
        }
    }

    /// With no more faults and no more time, every open channel must catch up by itself.
    fn calm_down(&mut self) {
        self.dice.end_faults();
        for link in &self.links {
            link.subject.record().is_calm = true;
            link.channel.execute(|cx| cx.resume());
            while messages::finish_any_job(&link.subject) {}
        }
        catch_up(&mut self.loops, &mut self.links);
        let has_had_time = self.budget == LARGE_BUDGET
            && self.loops.elapsed() < SHORTEST_TIMEOUT
            && !self.loops.may_have_timed_out();
        for link in &self.links {
            link.judge_when_calm(has_had_time);
        }
    }

    fn finish(mut self, coverage: &mut Coverage) {
        // No move begins after this, and the loops run before any more time passes.
        let may_be_stranded = self.loops.may_have_timed_out();
        self.loops.finish(&self.dice, |loops| {
            for link in &self.links {
                while !self.dice.one_in(8) && messages::finish_any_job(&link.subject) {}
            }
            catch_up(loops, &mut self.links);
        });
        for link in &self.links {
            while messages::finish_any_job(&link.subject) {}
        }

        self.loops.judge(coverage);
        self.loops.judge_count_of_cuts(self.links.iter().map(|link| &link.channel));
        assert!(self.group.is_empty(), "a channel that has ended is still in its group");
        for link in &self.links {
            link.judge(may_be_stranded, coverage);
        }
    }
}

/// Lets the peers read until nothing more comes.
fn catch_up(loops: &mut Loops, links: &mut [Link]) {
    let mut has_moved = true;
    while has_moved {
        loops.settle();
        has_moved = false;
        for link in &mut *links {
            has_moved |= link.peer.catch_up();
        }
    }
}
