//! One case: two loops, a few channels with their peers, and what must be true at the end.

use std::assert_matches;
use std::io::{ErrorKind, IoSlice};
use std::sync::Arc;
use std::time::Duration;

use nio_loop::channel::socket2::{self, Domain, Type};
use nio_loop::channel::transport::{Pipe, Socket, Transport};
use nio_loop::executor_core::PromiseError;
use nio_loop::prelude::*;
use nio_loop::single_thread::Runner;
use test_support::secs;

use crate::faulty::{FaultySocket, FaultyStage};
use crate::subject::{Handler, Shared, Subject};
use crate::{Dice, stream};

const CHANNELS: usize = 3;

pub(crate) struct World {
    dice: Dice,
    clock: ManualClock,
    loops: [(Runner, NioEventLoop); 2],
    links: Vec<Link>,
    /// Each says whether its promise has completed.
    promises: Vec<Box<dyn Fn() -> bool>>,
    buffer: Vec<u8>,
}

/// A channel, and the other end of its socket.
struct Link {
    channel: Channel,
    subject: Subject,
    peer: Option<Box<dyn Socket>>,
    peer_sent: usize,
    peer_received: usize,
    peer_has_finished: bool,
}

impl World {
    /// Returns how each channel ended.
    pub(crate) fn play(seed: u64) -> [Option<&'static str>; CHANNELS] {
        struct Blame(u64);
        impl Drop for Blame {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    eprintln!("to run this case alone: NETLOOP_SEED={} NETLOOP_CASES=1", self.0);
                }
            }
        }
        let (_blame, mut world) = (Blame(seed), Self::new(Dice::new(seed)));
        (0..world.dice.below(120)).for_each(|_| world.step());
        if world.dice.below(2) == 0 {
            world.calm_down();
        }
        world.shut_down();
        world.judge()
    }

    fn new(dice: Dice) -> Self {
        let clock = ManualClock::new();
        let loops = [(); 2].map(|()| {
            let builder = NioEventLoop::builder().clock(clock.clone());
            let event_loop = builder.max_queued_bytes(1 << (12 + dice.below(12))).build().unwrap();
            (event_loop.runner().unwrap(), event_loop)
        });
        let (links, promises, buffer) = Default::default();
        let mut world = Self { dice, clock, loops, links, promises, buffer };
        (0..=world.dice.below(CHANNELS)).for_each(|_| world.open());
        world
    }

    fn open(&mut self) {
        let (dice, shared) = (self.dice.clone(), Shared::default());
        let (inner, peer) = socket_pair(&dice);
        let subject = Subject { dice: dice.clone(), shared: shared.clone() };
        let (for_handler, for_stage, high) = (subject.clone(), dice.clone(), dice.size());
        let mut bootstrap = Bootstrap::new(&self.loops[dice.below(2)].1)
            .water_marks(high / 2, high)
            .hard_cap(high + 4 * dice.size())
            .back_pressure(dice.below(2) == 0)
            .movable_handler(move || Handler(for_handler.clone()));
        if dice.below(3) == 0 {
            bootstrap = bootstrap.stage(move || Ok(FaultyStage(for_stage.clone())));
        }
        let socket = FaultySocket { inner, dice, shared, waker: None, is_reset: false };
        let active = bootstrap.adopt_stream(socket);
        self.settle();
        // It may have closed, or panicked, on being registered.
        self.watch(active.clone());
        if let Some(Ok(channel)) = active.result() {
            let peer = Some(peer);
            let link = Link {
                channel,
                subject,
                peer,
                peer_sent: 0,
                peer_received: 0,
                peer_has_finished: false,
            };
            self.links.push(link);
        }
    }

    fn step(&mut self) {
        if self.links.is_empty() {
            return;
        }
        let dice = self.dice.clone();
        let (index, other, side) =
            (dice.below(self.links.len()), dice.below(self.links.len()), dice.below(2));
        let (channel, subject) =
            (self.links[index].channel.clone(), self.links[index].subject.clone());
        let (event_loop, other) = (self.loops[side].1.clone(), self.links[other].channel.unowned());
        match dice.below(200) {
            0 => self.watch(channel.close()),
            1 => self.watch(channel.abort()),
            2 => self.watch(channel.shutdown_output()),
            3 => self.watch(event_loop.shutdown_with(Grace::within(secs(dice.below(20) as u64)))),
            4 => self.links[index].peer = None,
            5..8 => self.links[index].finish_sending(),
            8..12 => channel.execute(move |cx| cx.link(&other)),
            12..20 => self.watch(channel.move_to(&event_loop)),
            20..24 => self.watch(event_loop.rebuild_selector()),
            24..28 => self.watch(channel.writable()),
            28..34 => {
                let flush = (subject.shared.get().written, channel.flushed());
                subject.shared.get().flushes.push(flush);
            }
            34..42 => self.clock.advance(Duration::from_millis(dice.size() as u64)),
            42..70 => {
                let bytes = stream(subject.shared.get().written, dice.size());
                let is_taken = match dice.below(2) {
                    0 => channel.write(bytes).is_ok(),
                    _ => channel.write_shared(Bytes::from_static(bytes)).is_ok(),
                };
                subject.shared.get().written += if is_taken { bytes.len() } else { 0 };
            }
            70..95 => channel.execute(move |cx| subject.act(cx)),
            95..120 => self.links[index].send(dice.size()),
            120..140 => _ = self.links[index].receive(&mut self.buffer, 1 + dice.size()),
            _ => _ = self.loops[side].0.run_once(Some(Duration::ZERO)),
        }
    }

    fn watch<T: Send + 'static, E: PromiseError>(&mut self, promise: Promise<T, E>) {
        self.promises.push(Box::new(move || promise.is_done()));
    }

    /// Runs the loops until neither has anything to do.
    fn settle(&mut self) {
        let is_idle = |(runner, _): &mut (Runner, _)| {
            !runner.run_once(Some(Duration::ZERO))
                || runner.time_to_next_work() != Some(Duration::ZERO)
        };
        let mut quiet_rounds = 0;
        for _ in 0..100_000 {
            quiet_rounds =
                if self.loops.each_mut().map(is_idle) == [true; 2] { quiet_rounds + 1 } else { 0 };
            if quiet_rounds == 3 {
                return;
            }
        }
        panic!("a loop spins");
    }

    /// Lets the peers read until nothing more comes.
    fn drain(&mut self) {
        loop {
            self.settle();
            let receive = |link: &mut Link| link.receive(&mut self.buffer, 256 * 1024);
            if self.links.iter_mut().map(receive).sum::<usize>() == 0 {
                return;
            }
        }
    }

    /// With no more faults and no more time, every open channel must catch up by itself.
    fn calm_down(&mut self) {
        self.dice.end_faults();
        for link in &self.links {
            link.subject.shared.get().is_calm = true;
            link.channel.execute(|cx| cx.resume());
        }
        self.drain();
        for link in self.links.iter().filter(|link| link.channel.is_open() && link.peer.is_some()) {
            let (is_writable, record) = (link.channel.is_writable(), link.subject.shared.get());
            assert!(link.channel.event_loop().is_some(), "a channel is on no loop");
            if is_writable {
                assert_eq!(link.peer_received, record.written, "output is stuck");
                assert_eq!(record.seen, link.peer_sent, "input is stuck");
                assert_eq!(record.input_ended, link.peer_has_finished, "the end of input is stuck");
            } else {
                assert!(link.channel.writable().is_done(), "an empty channel is not writable");
            }
        }
    }

    fn shut_down(&mut self) {
        for side in 0..2 {
            self.watch(self.loops[side].1.shutdown_with(Grace::within(secs(40))));
        }
        for pause in [3, 30, 10] {
            if self.dice.below(2) == 0 {
                self.drain();
            }
            self.settle();
            self.clock.advance(secs(pause));
        }
        self.drain();
    }

    fn judge(mut self) -> [Option<&'static str>; CHANNELS] {
        for (_, event_loop) in &self.loops {
            assert_matches!(
                event_loop.termination().result(),
                Some(Ok(()) | Err(Failure::Unfinished(_)))
            );
        }
        assert!(self.promises.iter().all(|is_done| is_done()), "a promise is pending");
        for snapshot in self.loops.iter().map(|(_, event_loop)| event_loop.snapshot()) {
            assert_eq!(
                (snapshot.channels, snapshot.bytes_queued, snapshot.executor.timers),
                (0, 0, 0)
            );
        }
        std::array::from_fn(|_| self.links.pop().map(Link::judge))
    }
}

impl Link {
    fn send(&mut self, len: usize) {
        if let Some(peer) = self.peer.as_mut().filter(|_| !self.peer_has_finished && len > 0) {
            self.peer_sent += peer.write(&[IoSlice::new(stream(self.peer_sent, len))]).unwrap_or(0);
        }
    }

    fn finish_sending(&mut self) {
        self.peer_has_finished |= self.peer.as_mut().is_some_and(|it| it.shutdown_output().is_ok());
    }

    fn receive(&mut self, buffer: &mut Vec<u8>, most: usize) -> usize {
        buffer.resize(buffer.len().max(most), 0);
        let count = match self.peer.as_mut().map(|peer| peer.read(&mut buffer[..most])) {
            Some(Ok(count)) => count,
            Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => {
                return self.receive(buffer, most);
            }
            _ => 0,
        };
        assert!(buffer[..count] == *stream(self.peer_received, count), "sent the wrong bytes");
        self.peer_received += count;
        count
    }

    fn judge(self) -> &'static str {
        let (closed, record) = (self.channel.closed().result(), self.subject.shared.get());
        assert_eq!(record.complaints, [""; 0]);
        assert_eq!(Arc::strong_count(&self.subject.shared.0), 1, "a handler or socket is alive");
        assert!(!record.is_registered, "the handler was not told that it had left");
        for (vouched, flush) in &record.flushes {
            let outcome = flush.result().expect("a flush is pending");
            assert!(outcome.is_err() || record.socket_written >= *vouched, "a flush lied");
        }
        if record.input_ended {
            assert!(self.peer_has_finished || self.peer.is_none(), "the input ended by itself");
            assert_eq!(record.seen, self.peer_sent, "the input ended early");
        }
        let closed = closed.expect("the channel has not ended");
        let Some(reason) = &record.reason else {
            assert!(
                matches!(closed, Err(ChannelError::Register(_))) || closed.is_ok(),
                "no reason: {closed:?}"
            );
            return "between loops";
        };
        assert_eq!(closed.is_err(), reason.error().is_some());
        if !matches!(reason, CloseReason::Failed(_) | CloseReason::Aborted) {
            assert_eq!(record.socket_written, record.written, "{reason}, but bytes were lost");
            assert!(self.peer.is_none() || self.peer_received == record.written);
        }
        match reason {
            CloseReason::Closed => "closed",
            CloseReason::PeerClosed => "peer",
            CloseReason::Shutdown => "shutdown",
            CloseReason::Aborted => "aborted",
            CloseReason::Failed(ChannelError::Io(_)) => "io",
            CloseReason::Failed(ChannelError::Executor(Failure::Panicked(_))) => "panic",
            CloseReason::Failed(ChannelError::Stalled { .. }) => "stalled",
            CloseReason::Failed(ChannelError::Overloaded { .. }) => "overloaded",
            CloseReason::Failed(ChannelError::ShutdownTimeout { .. }) => "time-out",
            _ => "other",
        }
    }
}

/// A pipe in memory, or Unix sockets, which the selector watches and which deliver at once.
fn socket_pair(dice: &Dice) -> (Box<dyn Socket>, Box<dyn Socket>) {
    if dice.below(3) > 0 {
        let (ours, theirs) = Pipe::pair(Address::Local("faults".into()), 256 + dice.size());
        return (Box::new(ours), Box::new(theirs));
    }
    let (ours, theirs) = socket2::Socket::pair(Domain::UNIX, Type::STREAM, None).unwrap();
    let wrap = |socket: socket2::Socket| {
        socket.set_nonblocking(true).unwrap();
        socket.set_send_buffer_size(dice.size()).unwrap();
        NioEventLoop::stream(socket).unwrap()
    };
    (wrap(ours), wrap(theirs))
}
