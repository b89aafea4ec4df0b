//! What is measured, and who takes part.

use std::io;
use std::process::Command;

use Contestant::{Server, Timed};

use super::system::Worker;
use super::{
    Outcome, Scale, kv, load, netty, ping_pong, protocols, servers, submit, tasks, timers,
};

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) unit: &'static str,
    pub(super) workload: &'static str,
    pub(super) kind: Kind,
    /// Ours is `netloop`, and the bare loop `limit`. A name that starts with `netloop` is no peer.
    pub(super) contestants: &'static [Entry],
}

type Entry = (&'static str, Contestant);

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Each sample is a new process, which measures itself.
    Timed,
    /// Each contestant is a server, which stays up between its samples.
    Served(Load),
    /// Each sample is a new server.
    ServedAfresh(Load),
}

/// What the client does, and the figure that it works out.
pub(super) type Load = fn(&mut Worker, Scale) -> io::Result<f64>;

#[derive(Clone, Copy)]
pub(super) enum Contestant {
    Timed(fn(Scale) -> f64),
    Server(fn() -> Outcome<()>),
    /// The Java knows each row by its name.
    Netty,
    Redis,
}

impl Contestant {
    pub(super) fn missing_package(self) -> Outcome<Option<&'static str>> {
        match self {
            Self::Netty => netty::prepare(),
            Self::Redis => Ok(Command::new("redis-server")
                .arg("--version")
                .output()
                .err()
                .map(|_| "redis-server")),
            Timed(_) | Server(_) => Ok(None),
        }
    }
}

pub(super) fn find(name: &str) -> Outcome<&'static Row> {
    let names = || ROWS.iter().map(|row| row.name).collect::<Vec<_>>().join(", ");
    let unknown = || format!("no row {name:?}; the rows are {}", names()).into();
    ROWS.iter().find(|row| row.name == name).ok_or_else(unknown)
}

const NETTY: Entry = ("netty", Contestant::Netty);
const ECHO: Entry = ("netloop", Server(servers::netloop_echo::<1>));
const TOKIO_ECHO: Entry = ("tokio", Server(servers::tokio_echo::<1024>));
const BARE_ECHO: Entry = ("limit", Server(servers::bare_echo));
const ON_MAIN: Entry = ("netloop-on-main", Server(servers::netloop_echo_on_main));
const SMALL_ECHO: &[Entry] = &[ECHO, NETTY, TOKIO_ECHO, BARE_ECHO];
const FRAMED: &[Entry] = &[
    ("netloop", Server(protocols::netloop_framed)),
    NETTY,
    ("tokio", Server(protocols::tokio_framed)),
    BARE_ECHO,
];

/// One row to a paragraph: its name, unit and kind, its workload, and its contestants.
macro_rules! rows {
    ($($name:literal, $unit:literal, $kind:expr, $workload:literal, $contestants:expr;)*) => {
        &[$(Row { name: $name, unit: $unit, kind: $kind, workload: $workload, contestants: $contestants }),*]
    };
}

pub(super) const ROWS: &[Row] = rows! {
    "submit", "ns", Kind::Timed, "10 million tasks of 16 bytes, from another thread", &[
        ("netloop", Timed(submit::netloop::<2, 10_000_000>)),
        NETTY,
        ("tokio", Timed(submit::tokio::<2, 10_000_000>)),
        ("netloop-default-loop", Timed(submit::default_loop)),
        ("limit", Timed(submit::bare)),
    ];
    "batch", "ns", Kind::Timed, "Tasks submitted on the loop, 1,000 at a time", &[
        ("netloop", Timed(tasks::netloop_batch)),
        NETTY,
        ("tokio", Timed(tasks::tokio_batch)),
        ("calloop", Timed(tasks::calloop_batch)),
        ("netloop-boxed", Timed(tasks::boxed_batch)),
        ("netloop-dyn", Timed(tasks::dyn_batch)),
        ("netloop-tail", Timed(tasks::tail_batch)),
        ("netloop-default-loop", Timed(tasks::default_loop_batch)),
        ("limit", Timed(tasks::bare_batch)),
    ];
    "chain", "ns", Kind::Timed, "Each task submits the next", &[
        ("netloop", Timed(tasks::netloop_chain)),
        NETTY,
        ("tokio", Timed(tasks::tokio_chain)),
        ("limit", Timed(tasks::bare_chain)),
    ];
    "timer-cancel", "ns", Kind::Timed, "Set a timer and cancel one made 1,000 earlier, with a million pending", &[
        ("netloop", Timed(|scale| timers::netloop_cancel(scale, timers::RECENT))),
        NETTY,
        ("tokio", Timed(|scale| timers::tokio_cancel(scale, timers::RECENT))),
        ("tokio-queue", Timed(|scale| timers::queue_cancel(scale, timers::RECENT))),
        ("limit", Timed(|scale| timers::bare_cancel(scale, timers::RECENT))),
    ];
    "timer-fire", "ns", Kind::Timed, "A million timers over 1 s, CPU for each", &[
        ("netloop", Timed(timers::netloop_fire)),
        NETTY,
        ("tokio", Timed(timers::tokio_fire)),
        ("tokio-queue", Timed(timers::queue_fire)),
        ("limit", Timed(timers::bare_fire)),
    ];
    "timer-memory", "B", Kind::Timed, "Each pending timer", &[
        ("netloop", Timed(timers::netloop_memory)),
        NETTY,
        ("tokio", Timed(timers::tokio_memory)),
        ("tokio-queue", Timed(timers::queue_memory)),
        ("limit", Timed(timers::bare_memory)),
    ];
    "timer-late", "µs", Kind::Timed, "Median lateness of a 200 µs timer", &[
        ("netloop", Timed(timers::netloop_late)),
        NETTY,
        ("tokio", Timed(timers::tokio_late)),
        ("calloop", Timed(timers::calloop_late)),
        ("limit", Timed(timers::bare_late)),
    ];
    "ping-pong", "µs", Kind::Timed, "A round trip between two loops", &[
        ("netloop", Timed(ping_pong::netloop_blocking)),
        NETTY,
        ("tokio", Timed(ping_pong::tokio::<false>)),
        ("limit", Timed(ping_pong::bare::<false>)),
    ];
    "ping-pong-spin", "µs", Kind::Timed, "The same, with `BusyWait`", &[
        ("netloop", Timed(ping_pong::netloop_busy_wait)),
        ("tokio", Timed(ping_pong::tokio::<true>)),
        ("netloop-spin-then-block", Timed(ping_pong::netloop_spin_then_block)),
        ("limit", Timed(ping_pong::bare::<true>)),
    ];
    "echo", "µs", Kind::Served(load::echo::<100, 64>), "64 B on 100 connections", &[
        ECHO, NETTY, TOKIO_ECHO, ON_MAIN, ("netloop-2-loops", Server(servers::netloop_echo::<2>)),
        BARE_ECHO,
    ];
    "echo-1", "µs", Kind::Served(load::echo::<1, 64>), "64 B on one", SMALL_ECHO;
    "echo-5000", "µs", Kind::Served(load::echo::<5000, 64>), "64 B on 5,000", SMALL_ECHO;
    "echo-64k", "µs", Kind::Served(load::echo::<16, 65_536>), "64 KiB on 16", &[
        ECHO, NETTY, ("tokio", Server(servers::tokio_echo::<{ 128 * 1024 }>)), BARE_ECHO,
    ];
    "churn", "µs", Kind::Served(load::churn), "Connect, echo, close", SMALL_ECHO;
    "framed-32", "ns", Kind::Served(load::framed::<100, 32, 64>),
        "64 B frames, 32 pipelined, 100 connections", FRAMED;
    "framed-512", "ns", Kind::Served(load::framed::<16, 512, 64>),
        "512 pipelined, 16 connections", FRAMED;
    "idle-memory", "B", Kind::ServedAfresh(load::idle_memory), "Each of 10,000 idle connections", &[
        ECHO, NETTY, ("tokio", Server(servers::tokio_frugal_echo)), BARE_ECHO,
    ];
    "relay", "ms/GiB", Kind::Served(load::relay), "A proxy, one bulk stream", &[
        ("netloop", Server(protocols::netloop_relay)),
        NETTY,
        ("tokio", Server(protocols::tokio_relay::<{ 8 * 1024 }>)),
        ("tokio-256k", Server(protocols::tokio_relay::<{ 256 * 1024 }>)),
        ("limit", Server(protocols::bare_relay)),
    ];
    "fan-out", "ns", Kind::Served(load::fan_out), "Bursts of 100 lines to 1,000 members, each delivery", &[
        ("netloop", Server(protocols::netloop_fan_out)),
        NETTY,
        ("tokio", Server(protocols::tokio_fan_out)),
        ("limit", Server(protocols::bare_fan_out)),
    ];
    "kv", "ns", Kind::Served(load::kv), "SET and GET, 64 pipelined, 50 connections", &[
        ("netloop", Server(kv::netloop)), ("redis-server", Contestant::Redis),
    ];

    "submit-0b", "ns", Kind::Timed, "`submit`, with closures that capture nothing", &[
        ("netloop", Timed(submit::netloop::<0, 3_000_000>)),
        NETTY,
        ("tokio", Timed(submit::tokio::<0, 3_000_000>)),
    ];
    "submit-64b", "ns", Kind::Timed, "With closures of 64 bytes", &[
        ("netloop", Timed(submit::netloop::<8, 3_000_000>)),
        NETTY,
        ("tokio", Timed(submit::tokio::<8, 3_000_000>)),
    ];
    "submit-1k", "ns", Kind::Timed, "With closures of 1,024 bytes", &[
        ("netloop", Timed(submit::netloop::<128, 500_000>)),
        NETTY,
        ("tokio", Timed(submit::tokio::<128, 500_000>)),
    ];
    "submit-4", "ns", Kind::Timed, "From four threads", &[
        ("netloop", Timed(submit::netloop_from_four)), NETTY, ("tokio", Timed(submit::tokio_from_four)),
    ];
    "submit-group", "ns", Kind::Timed, "Through a group of two loops", &[
        ("netloop", Timed(submit::netloop_group)), NETTY, ("tokio", Timed(submit::tokio_group)),
    ];
    "submit-promise", "ns", Kind::Timed, "With a result to wait for, 1,000 at a time", &[
        ("netloop", Timed(submit::netloop_promise)), NETTY, ("tokio", Timed(submit::tokio_promise)),
    ];
    "timer-10", "ns", Kind::Timed, "`timer-cancel`, with 10 pending", &[
        ("netloop", Timed(|scale| timers::netloop_cancel(scale, timers::FEW))),
        NETTY,
        ("tokio", Timed(|scale| timers::tokio_cancel(scale, timers::FEW))),
    ];
    "timer-10m", "ns", Kind::Timed, "With 10 million pending, cancelled in random order", &[
        ("netloop", Timed(|scale| timers::netloop_cancel(scale, timers::RANDOM))),
        NETTY,
        ("tokio", Timed(|scale| timers::tokio_cancel(scale, timers::RANDOM))),
    ];
    "timer-remote", "ns", Kind::Timed, "Set from another thread, and cancelled there in another order", &[
        ("netloop", Timed(timers::netloop_remote)), NETTY, ("tokio", Timed(timers::tokio_remote)),
    ];
    "write-remote", "ns", Kind::Served(load::feed), "64 B writes from another thread", &[
        ("netloop", Server(protocols::netloop_feed)), NETTY, ("tokio", Server(protocols::tokio_feed)),
    ];
    "framed-8b", "ns", Kind::Served(load::framed::<16, 512, 8>), "`framed-512`, with 8 B frames", FRAMED;
    "framed-1m", "ns", Kind::Served(load::framed::<1, 1, { 1 << 20 }>),
        "Frames of 1 MiB, one at a time", FRAMED.split_at(3).0;
    "lines", "ns", Kind::Served(load::lines), "Lines of 64 B, 512 pipelined, 16 connections", &[
        ("netloop", Server(protocols::netloop_lines)),
        NETTY,
        ("tokio", Server(protocols::tokio_lines)),
        ("netloop-5-stages", Server(protocols::netloop_five_stages)),
    ];
    "echo-idle", "µs", Kind::Served(load::echo_among_idle), "`echo-1`, among 10,000 idle connections",
        SMALL_ECHO.split_at(3).0;
    "echo-flood", "µs", Kind::Served(load::latency),
        "99th percentile of a round trip, while 1,000 tasks resubmit themselves", &[
        ("netloop", Server(servers::netloop_flooded)), NETTY, ("tokio", Server(servers::tokio_flooded)),
    ];
    "oio-echo", "µs", Kind::Served(load::echo::<16, 64>), "64 B on 16 connections, a thread for each", &[
        ("netloop", Server(servers::netloop_oio_echo)), ("limit", Server(servers::thread_echo)),
    ];
    "udp-echo", "µs", Kind::Served(load::udp_echo), "64 B datagrams, 32 in flight", &[
        ("netloop", Server(servers::netloop_udp)),
        ("tokio", Server(servers::tokio_udp)),
        ("limit", Server(servers::bare_udp)),
    ];
    "tls-echo", "µs", Kind::Served(load::tls_echo), "64 B on 100 connections, over TLS", &[
        ("netloop", Server(protocols::netloop_tls)), ("tokio", Server(protocols::tokio_tls)),
    ];
    "http", "µs", Kind::Served(load::http), "hyper, HTTP/1.1, 100 connections", &[
        ("netloop", Server(protocols::netloop_http)), ("tokio", Server(protocols::tokio_http)),
    ];
};
