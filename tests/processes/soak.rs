//! Ten thousand connections that come, talk, stall, reset and go, with every byte checked.
//!
//! `NETLOOP_SOAK_SECONDS` says for how long. The server is a child process, so that each side has
//! its own descriptors and the server's memory can be counted.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Stdio;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, mem};

use nio_loop::prelude::*;
use test_support::{MIB, at_rest, connect, eventually, number_from_env, ok, pattern, secs};

use crate::child::child;
use crate::counting::PROCESS_BYTES;

const CONNECTIONS: usize = 10_000;
/// What two loops keep for good: their tables, sized for the peak, and their spare buffers.
const KEPT_BYTES: isize = 16 * MIB as isize;

#[test]
fn churn_resets_and_stalled_peers_lose_nothing_and_leave_nothing() {
    crate::limit_descriptors(None);
    let Some(mut command) = child() else { return serve() };
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let mut report = BufReader::new(server.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address = report.next().unwrap();

    let (mut rng, mut tally) = (fastrand::Rng::with_seed(1), Tally::default());
    let mut clients: Vec<_> = (0..CONNECTIONS).map(|_| Client::new(&address, &mut rng)).collect();
    let end = Instant::now() + secs(number_from_env("NETLOOP_SOAK_SECONDS", 0));
    while tally.rounds < 5 || Instant::now() < end {
        tally.rounds += 1;
        clients.iter_mut().for_each(|client| client.visit(&address, &mut rng, &mut tally));
    }
    clients.into_iter().for_each(|client| client.finish(&mut tally));
    assert!(tally.resets > 0 && tally.stalls > 0 && tally.finished > CONNECTIONS);

    drop(server.stdin.take());
    let report = report.collect::<Vec<_>>().join("\n");
    println!("{tally:?}\n{report}");
    assert!(server.wait().unwrap().success(), "{report}");
}

fn serve() {
    let count = |kind| fs::read_dir(format!("/proc/self/{kind}")).unwrap().count();
    let usage = || (count("task"), count("fd"), PROCESS_BYTES.load(Relaxed));
    let (before, group) = (usage(), NioEventLoopGroup::builder().threads(2).build().unwrap());
    let echo = ServerBootstrap::new(&group).on_read(|cx, bytes| cx.write(bytes));
    // A timer and a handle for each, so that those can leak too.
    let echo = echo.on_active(|cx| drop((cx.schedule(secs(3600)), cx.channel().closed())));
    let server = echo.bind("127.0.0.1:0").unwrap();
    group.iter().for_each(|event_loop| ok(event_loop.submit(|| ())));
    let started = at_rest(usage);
    eprintln!("{}", server.local_addr());
    io::read_to_string(io::stdin()).unwrap();

    eventually(|| group.snapshot().channels == 1);
    let (emptied, snapshot) = (at_rest(usage), group.snapshot());
    drop((server, echo, group));
    eventually(|| count("task") == before.0);
    let after = at_rest(usage);
    eprintln!(
        "threads, descriptors, bytes: {before:?} {started:?} {emptied:?} {after:?}\n{snapshot:?}"
    );
    assert_eq!((emptied.0, emptied.1, after.1), (started.0, started.1, before.1));
    assert_eq!(
        (snapshot.bytes_queued, snapshot.executor.timers, snapshot.executor.panics),
        (0, 0, 0)
    );
    // Standard input keeps its buffer.
    assert!(emptied.2 - started.2 < KEPT_BYTES && after.2 - before.2 < 16 * 1024);
}

#[derive(Debug, Default)]
struct Tally {
    rounds: usize,
    bytes: usize,
    finished: usize,
    resets: usize,
    stalls: usize,
}

struct Client {
    stream: TcpStream,
    /// Positions in an endless pattern, which each client enters at its own place.
    sent: usize,
    received: usize,
    stalled_for: usize,
}

fn pattern_at(position: usize, most: usize) -> &'static [u8] {
    static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| pattern(2 * MIB)[..MIB].repeat(2));
    &BYTES[position % MIB..][..most]
}

impl Client {
    fn new(address: &str, rng: &mut fastrand::Rng) -> Self {
        let (stream, start) = (connect(address), rng.usize(..MIB));
        stream.set_nonblocking(true).unwrap();
        Self { stream, sent: start, received: start, stalled_for: 0 }
    }

    fn visit(&mut self, address: &str, rng: &mut fastrand::Rng, tally: &mut Tally) {
        match rng.usize(..5000) {
            0..50 => {
                socket2::SockRef::from(&self.stream).set_linger(Some(Duration::ZERO)).unwrap();
                (*self, tally.resets) = (Self::new(address, rng), tally.resets + 1);
            }
            _ if self.stalled_for > 0 => self.stalled_for -= 1,
            50..150 => mem::replace(self, Self::new(address, rng)).finish(tally),
            150 => {
                while self.send(64 * 1024) {}
                (self.stalled_for, tally.stalls) = (rng.usize(..20), tally.stalls + 1);
            }
            _ => {
                while self.receive(tally) {}
                self.send(1 << rng.usize(..13));
            }
        }
    }

    fn finish(mut self, tally: &mut Tally) {
        self.stream.shutdown(Shutdown::Write).unwrap();
        self.stream.set_nonblocking(false).unwrap();
        while self.receive(tally) {}
        assert_eq!(self.received, self.sent, "bytes were lost");
        tally.finished += 1;
    }

    fn send(&mut self, len: usize) -> bool {
        let count = unless_blocked(self.stream.write(pattern_at(self.sent, len)));
        self.sent += count;
        count > 0
    }

    fn receive(&mut self, tally: &mut Tally) -> bool {
        let mut buffer = [0; 16 * 1024];
        let count = unless_blocked(self.stream.read(&mut buffer));
        assert!(buffer[..count] == *pattern_at(self.received, count), "the echo is wrong");
        (self.received, tally.bytes) = (self.received + count, tally.bytes + count);
        count > 0
    }
}

fn unless_blocked(outcome: io::Result<usize>) -> usize {
    outcome.unwrap_or_else(|error| {
        assert_eq!(error.kind(), ErrorKind::WouldBlock);
        0
    })
}
