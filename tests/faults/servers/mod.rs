//! A server that is drained, or whose loops shut down, while it has requests in progress.

mod client;
mod requests;
mod services;

use std::time::Duration;

use client::Client;
use nio_loop::prelude::*;
use requests::{LONGEST_DELAY, Requests};
use services::{BACKEND, Kind, Service, Timers};
use test_support::secs;

use crate::coverage::Coverage;
use crate::dice::Dice;
use crate::loops::{LARGE_BUDGET, Loops};

const MOST_REQUESTS: usize = 12;
/// For all the requests, one after another.
const ENOUGH_TIME: Duration = Duration::from_secs(20);

struct World {
    dice: Dice,
    loops: Loops,
    kind: Kind,
    service: Service,
    server: Server,
    timeout: Duration,
    clients: Vec<Client>,
    is_stopping: bool,
    /// It has the clients, the jobs and the backend.
    outside: DefaultEventLoop,
}

pub(crate) fn play(dice: &Dice, coverage: &mut Coverage) {
    let mut world = World::new(dice);
    for _ in 0..dice.below(40) {
        world.step();
    }
    let cut = world.stop(coverage);
    world.finish(cut, coverage);
}

impl World {
    fn new(dice: &Dice) -> Self {
        let mut loops = Loops::new(dice, LARGE_BUDGET);
        let outside = loops.add_outside_loop();
        let kind = [Kind::Timers, Kind::Jobs, Kind::Futures, Kind::Gateway, Kind::Proxy];
        let kind = kind[dice.below(kind.len())];
        let timeout = match dice.one_in(3) {
            true => Duration::from_millis(dice.below(1000) as u64),
            false => ENOUGH_TIME,
        };

        let requests = Requests::default();
        let backend = Service { requests: requests.clone(), accepted: Default::default() };
        ServerBootstrap::new(&outside)
            .handler(move || Timers::new(&backend))
            .bind(BACKEND)
            .unwrap();

        let (server, outbound) = match &loops.group {
            // A group drains as one, so a request may need a connection on another of its loops.
            Some(group) => (ServerBootstrap::new(group), Bootstrap::new(loops.any(dice))),
            None => {
                let worker = loops.any(dice);
                (ServerBootstrap::with_workers(loops.any(dice), worker), Bootstrap::new(worker))
            }
        };
        let service = Service { requests, accepted: Default::default() };
        let server = service.clone().install(kind, server, outside.clone(), outbound);
        let server = server.drain_timeout(timeout).bind("local:faults-server").unwrap();

        let connect = |_| Client::connect(&outside, &server, dice.one_in(8), || loops.settle());
        let clients = (0..=dice.below(3)).map(connect).collect();
        let dice = dice.clone();
        Self { dice, loops, kind, service, server, timeout, clients, is_stopping: false, outside }
    }

    fn step(&mut self) {
        let Self { dice, loops, clients, service, .. } = self;
        let index = dice.below(clients.len());
        let client = &mut clients[index];
        // A client whose write fails while it is paused would lose what it has not read.
        let may_send = !(self.is_stopping && client.is_slow);
        match dice.below(40) {
            0 => loops.watch(client.channel.shutdown_output()),
            1..11 if may_send && service.requests.len() < MOST_REQUESTS => {
                client.send(service.requests.add(dice));
            }
            11..14 => {
                let accepted = service.accepted.lock().unwrap().get(index).cloned();
                if let Some(channel) = accepted {
                    loops.watch(channel.move_to(loops.any(dice)));
                }
            }
            14..17 => loops.advance(Duration::from_millis(dice.below(200) as u64)),
            _ => loops.run_any(dice),
        }
    }

    /// Returns how many channels the drain or the shutdown says that it has cut.
    fn stop(&mut self, coverage: &mut Coverage) -> usize {
        if self.dice.one_in(2) {
            self.loops.settle();
            self.clients.iter_mut().for_each(Client::note_all_delivered);
        }
        let received_before = self.received();
        self.is_stopping = true;
        let drain = self.dice.one_in(2).then(|| self.server.drain());
        if drain.is_none() {
            self.loops.shut_down_both(self.timeout);
        }
        for _ in 0..self.dice.below(20) {
            self.step();
        }
        // A relay cannot know that it is between two requests.
        if self.kind == Kind::Proxy {
            for client in &self.clients {
                self.loops.watch(client.channel.shutdown_output());
            }
        }

        let cut = self.wait(|loops| match &drain {
            Some(drain) => drain.result().map(count_cut),
            None => loops.channels_cut(),
        });
        coverage.note(match (drain.is_some(), cut) {
            (true, 0) => "server: a drain finished",
            (true, _) => "server: a drain was cut",
            (false, 0) => "server: a shutdown finished",
            (false, _) => "server: a shutdown was cut",
        });
        coverage.note_if(self.received() > received_before, "server: answered while stopping");
        cut
    }

    /// Lets time pass until there is an `outcome`, which the time-out must bring.
    fn wait(&mut self, outcome: impl Fn(&Loops) -> Option<usize>) -> usize {
        let deadline = self.loops.elapsed() + self.timeout + 2 * LONGEST_DELAY;
        loop {
            self.loops.settle();
            if let Some(cut) = outcome(&self.loops) {
                return cut;
            }
            assert!(self.loops.elapsed() < deadline, "the server went on past its time-out");
            self.loops.advance(LONGEST_DELAY);
        }
    }

    fn finish(mut self, cut: usize, coverage: &mut Coverage) {
        let kind = self.kind;
        let accepted = std::mem::take(&mut *self.service.accepted.lock().unwrap());
        assert!(self.server.closed().is_done(), "the server still listens");
        assert!(!accepted.iter().any(Channel::is_open), "a channel outlived its server's drain");
        let has_slow_client = self.clients.iter().any(|client| client.is_slow);
        if self.timeout == ENOUGH_TIME && !has_slow_client {
            assert_eq!(cut, 0, "{kind:?} had enough time, and was cut");
        }

        for client in &self.clients {
            client.channel.execute(|cx| cx.resume());
        }
        self.loops.settle();
        for client in &self.clients {
            client.judge(&self.service.requests, cut == 0);
        }

        self.loops.watch(self.outside.shutdown_with(Grace::within(secs(1))));
        self.loops.finish(&self.dice, Loops::settle);
        self.loops.judge(coverage);
        coverage.note(match kind {
            Kind::Timers => "server: timers",
            Kind::Jobs => "server: jobs",
            Kind::Futures => "server: futures",
            Kind::Gateway => "server: gateway",
            Kind::Proxy => "server: proxy",
        });
    }

    fn received(&self) -> usize {
        self.clients.iter().map(Client::received).sum()
    }
}

fn count_cut(drained: Result<(), ChannelError>) -> usize {
    match drained {
        Ok(()) => 0,
        Err(ChannelError::Executor(Failure::Unfinished(unfinished))) => unfinished.channels,
        Err(error) => panic!("a drain failed: {error}"),
    }
}
