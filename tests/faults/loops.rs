//! The two loops of a case, their clock, and what must be true once they have shut down.

use std::time::Duration;

use nio_loop::executor_core::PromiseError;
use nio_loop::prelude::*;
use nio_loop::single_thread::Runner;
use test_support::{MIB, secs};

use crate::coverage::Coverage;
use crate::dice::Dice;

/// More than any case can queue.
pub(crate) const LARGE_BUDGET: usize = 256 * MIB;

pub(crate) struct Loops {
    /// First, since dropping the last handle to a loop waits for its runner.
    runners: Vec<Runner>,
    pub(crate) members: [NioEventLoop; 2],
    /// `None` if the two are lone loops.
    pub(crate) group: Option<NioEventLoopGroup>,
    clock: ManualClock,
    elapsed: Duration,
    /// No shutdown runs out of time before this.
    first_deadline: Duration,
    /// Each says whether its promise has completed.
    promises: Vec<Box<dyn Fn() -> bool>>,
}

impl Loops {
    /// Each may queue `budget` bytes.
    pub(crate) fn new(dice: &Dice, budget: usize) -> Self {
        let clock = ManualClock::new();
        let group = dice.one_in(2).then(|| {
            let builder = NioEventLoopGroup::builder().threads(2).clock(clock.clone());
            builder.max_queued_bytes(budget).build().unwrap()
        });
        let members = [0, 1].map(|index| match &group {
            Some(group) => group.iter().nth(index).unwrap().clone(),
            None => {
                let builder = NioEventLoop::builder().clock(clock.clone());
                builder.max_queued_bytes(budget).build().unwrap()
            }
        });
        Self {
            runners: members.iter().map(|member| member.runner().unwrap()).collect(),
            members,
            group,
            clock,
            elapsed: Duration::ZERO,
            first_deadline: Duration::MAX,
            promises: Vec::new(),
        }
    }

    /// A loop that runs with the others, and is not shut down with them.
    pub(crate) fn add_outside_loop(&mut self) -> DefaultEventLoop {
        let event_loop = DefaultEventLoop::builder().clock(self.clock.clone()).build().unwrap();
        self.runners.push(event_loop.runner().unwrap());
        event_loop
    }

    pub(crate) fn any(&self, dice: &Dice) -> &NioEventLoop {
        &self.members[dice.below(2)]
    }

    /// The promise must have completed by the end of the case.
    pub(crate) fn watch<T: Send + 'static, E: PromiseError>(&mut self, promise: Promise<T, E>) {
        self.promises.push(Box::new(move || promise.is_done()));
    }

    pub(crate) fn advance(&mut self, time: Duration) {
        self.elapsed += time;
        self.clock.advance(time);
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.elapsed
    }

    pub(crate) fn may_have_timed_out(&self) -> bool {
        self.elapsed >= self.first_deadline
    }

    /// One iteration of one loop.
    pub(crate) fn run_any(&mut self, dice: &Dice) {
        let index = dice.below(self.runners.len());
        self.runners[index].run_once(Some(Duration::ZERO));
    }

    /// Runs the loops until none has anything to do.
    pub(crate) fn settle(&mut self) {
        let mut quiet_rounds = 0;
        for _ in 0..100_000 {
            for runner in &mut self.runners {
                let is_running = runner.run_once(Some(Duration::ZERO));
                if is_running && runner.time_to_next_work() == Some(Duration::ZERO) {
                    quiet_rounds = 0;
                }
            }
            quiet_rounds += 1;
            if quiet_rounds > 3 {
                return;
            }
        }
        panic!("a loop spins");
    }

    pub(crate) fn shut_down_one(&mut self, dice: &Dice, timeout: Duration) {
        self.first_deadline = self.first_deadline.min(self.elapsed + timeout);
        self.watch(self.any(dice).shutdown_with(Grace::within(timeout)));
    }

    pub(crate) fn shut_down_both(&mut self, timeout: Duration) {
        self.first_deadline = self.first_deadline.min(self.elapsed + timeout);
        let grace = Grace::within(timeout);
        match &self.group {
            Some(group) => self.watch(group.shutdown_with(grace)),
            None => self.watch(Promise::all(self.members.iter().map(|it| it.shutdown_with(grace)))),
        }
    }

    /// Shuts both down, with time for every other time-out to come first. Now and then it calls
    /// `catch_up`, which lets the peers read.
    pub(crate) fn finish(&mut self, dice: &Dice, mut catch_up: impl FnMut(&mut Self)) {
        self.shut_down_both(secs(40));
        for pause in [3, 30, 10] {
            if dice.one_in(2) {
                catch_up(self);
            }
            self.settle();
            self.advance(secs(pause));
        }
        catch_up(self);
    }

    /// How many channels the shutdown says that it has cut. `None` until both loops have ended.
    pub(crate) fn channels_cut(&self) -> Option<usize> {
        self.members.iter().map(|member| member.termination().result().map(count_cut)).sum()
    }

    pub(crate) fn judge(&self, coverage: &mut Coverage) {
        let cut = self.channels_cut().expect("a loop has not ended");
        if let Some(group) = &self.group {
            assert_eq!(group.termination().result().map(count_cut), Some(cut));
        }
        assert!(self.promises.iter().all(|is_done| is_done()), "a promise is pending");
        for snapshot in self.members.iter().map(|member| member.snapshot()) {
            assert_eq!(
                (snapshot.channels, snapshot.bytes_queued, snapshot.executor.timers),
                (0, 0, 0)
            );
        }
        coverage.note(if self.group.is_some() { "loops: a group" } else { "loops: lone" });
        coverage.note_if(cut > 0, "loops: a shutdown cut a channel");
    }

    /// `channels` are all that the loops have had.
    pub(crate) fn judge_count_of_cuts<'a>(&self, channels: impl Iterator<Item = &'a Channel>) {
        let (mut timed_out, mut stalled) = (0, 0);
        for channel in channels {
            match channel.closed().result().expect("a channel has not ended") {
                Err(ChannelError::ShutdownTimeout { .. }) => timed_out += 1,
                // This counts only if it happened during the shutdown.
                Err(ChannelError::Stalled { .. }) => stalled += 1,
                _ => {}
            }
        }
        let cut = self.channels_cut().expect("a loop has not ended");
        assert!(
            (timed_out..=timed_out + stalled).contains(&cut),
            "the shutdown reports {cut} channels, but {timed_out} timed out and {stalled} stalled"
        );
    }
}

fn count_cut(termination: Result<(), Failure>) -> usize {
    match termination {
        Ok(()) => 0,
        Err(Failure::Unfinished(unfinished)) => unfinished.channels,
        Err(failure) => panic!("a loop died: {failure}"),
    }
}
