//! What is measured, and who takes part.

use std::io;

use super::system::Serving;
use super::{Outcome, Scale, kv, load, ping_pong, protocols, servers, tasks, timers};

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) unit: &'static str,
    /// For a row of servers: what the client does, and the figure that it works out.
    pub(super) load: Option<Load>,
    /// Ours is `netloop`, and the bare loop `limit`. A name that starts with `netloop` is no peer.
    pub(super) contestants: &'static [(&'static str, Contestant)],
}

type Load = fn(&Serving, Scale) -> io::Result<f64>;

#[derive(Clone, Copy)]
pub(super) enum Contestant {
    Timed(fn(Scale) -> f64),
    Server(fn() -> Outcome<()>),
}

use Contestant::{Server, Timed};

const ECHO: &[(&str, Contestant)] = &[
    ("netloop", Server(servers::netloop_echo)),
    ("tokio", Server(servers::tokio_echo::<{ 128 * 1024 }>)),
    ("limit", Server(servers::bare_echo)),
];
const SMALL_ECHO: &[(&str, Contestant)] =
    &[ECHO[0], ("tokio", Server(servers::tokio_echo::<1024>)), ECHO[2]];

const FRUGAL_ECHO: &[(&str, Contestant)] =
    &[ECHO[0], ("tokio", Server(servers::tokio_frugal_echo)), ECHO[2]];

const FRAMED: &[(&str, Contestant)] = &[
    ("netloop", Server(protocols::netloop_framed)),
    ("tokio", Server(protocols::tokio_framed)),
    ECHO[2],
];

const fn timed(
    name: &'static str,
    unit: &'static str,
    contestants: &'static [(&str, Contestant)],
) -> Row {
    Row { name, unit, load: None, contestants }
}

const fn served(
    name: &'static str,
    unit: &'static str,
    load: Load,
    contestants: &'static [(&str, Contestant)],
) -> Row {
    Row { name, unit, load: Some(load), contestants }
}

pub(super) const ROWS: &[Row] = &[
    timed(
        "submit",
        "ns",
        &[
            ("netloop", Timed(tasks::netloop_submit)),
            ("tokio", Timed(tasks::tokio_submit)),
            ("tokio-spawn", Timed(tasks::tokio_spawn_submit)),
            ("limit", Timed(tasks::bare_submit)),
        ],
    ),
    timed(
        "batch",
        "ns",
        &[
            ("netloop", Timed(tasks::netloop_batch::<false>)),
            ("netloop-boxed", Timed(tasks::netloop_batch::<true>)),
            ("tokio", Timed(tasks::tokio_batch)),
            ("calloop", Timed(tasks::calloop_batch)),
            ("limit", Timed(tasks::bare_batch)),
        ],
    ),
    timed(
        "chain",
        "ns",
        &[
            ("netloop", Timed(tasks::netloop_chain)),
            ("tokio", Timed(tasks::tokio_chain)),
            ("limit", Timed(tasks::bare_chain)),
        ],
    ),
    timed(
        "timer-cancel",
        "ns",
        &[
            ("netloop", Timed(timers::netloop_cancel)),
            ("tokio", Timed(timers::tokio_cancel)),
            ("tokio-queue", Timed(timers::queue_cancel)),
            ("limit", Timed(timers::bare_cancel)),
        ],
    ),
    timed(
        "timer-fire",
        "ns",
        &[
            ("netloop", Timed(timers::netloop_fire)),
            ("tokio", Timed(timers::tokio_fire)),
            ("tokio-queue", Timed(timers::queue_fire)),
            ("limit", Timed(timers::bare_fire)),
        ],
    ),
    timed(
        "timer-memory",
        "B",
        &[
            ("netloop", Timed(timers::netloop_memory)),
            ("tokio", Timed(timers::tokio_memory)),
            ("tokio-queue", Timed(timers::queue_memory)),
            ("limit", Timed(timers::bare_memory)),
        ],
    ),
    timed(
        "timer-late",
        "µs",
        &[
            ("netloop", Timed(timers::netloop_late)),
            ("tokio", Timed(timers::tokio_late)),
            ("calloop", Timed(timers::calloop_late)),
            ("limit", Timed(timers::bare_late)),
        ],
    ),
    timed(
        "ping-pong",
        "µs",
        &[
            ("netloop", Timed(ping_pong::netloop_blocking)),
            ("tokio", Timed(ping_pong::tokio::<false>)),
            ("limit", Timed(ping_pong::bare::<false>)),
        ],
    ),
    timed(
        "ping-pong-spin",
        "µs",
        &[
            ("netloop", Timed(ping_pong::netloop_busy_wait)),
            ("netloop-spin-then-block", Timed(ping_pong::netloop_spin_then_block)),
            ("tokio", Timed(ping_pong::tokio::<true>)),
            ("limit", Timed(ping_pong::bare::<true>)),
        ],
    ),
    served("echo", "µs", load::echo::<100, 64>, SMALL_ECHO),
    served("echo-1", "µs", load::echo::<1, 64>, SMALL_ECHO),
    served("echo-5000", "µs", load::echo::<5000, 64>, SMALL_ECHO),
    served("echo-64k", "µs", load::echo::<16, 65_536>, ECHO),
    served("churn", "µs", load::churn, SMALL_ECHO),
    served("idle-memory", "B", load::idle_memory, FRUGAL_ECHO),
    served(
        "oio-echo",
        "µs",
        load::echo::<16, 64>,
        &[("netloop", Server(servers::netloop_oio_echo)), ("limit", Server(servers::thread_echo))],
    ),
    served(
        "udp-echo",
        "µs",
        load::udp_echo,
        &[
            ("netloop", Server(servers::netloop_udp)),
            ("tokio", Server(servers::tokio_udp)),
            ("limit", Server(servers::bare_udp)),
        ],
    ),
    served("framed-32", "ns", load::framed::<100, 32>, FRAMED),
    served("framed-512", "ns", load::framed::<16, 512>, FRAMED),
    served(
        "relay",
        "ms/GiB",
        load::relay,
        &[
            ("netloop", Server(protocols::netloop_relay)),
            ("tokio", Server(protocols::tokio_relay::<{ 8 * 1024 }>)),
            ("tokio-256k", Server(protocols::tokio_relay::<{ 256 * 1024 }>)),
            ("limit", Server(protocols::bare_relay)),
        ],
    ),
    served(
        "fan-out",
        "ns",
        load::fan_out,
        &[
            ("netloop", Server(protocols::netloop_fan_out)),
            ("tokio", Server(protocols::tokio_fan_out)),
            ("limit", Server(protocols::bare_fan_out)),
        ],
    ),
    served(
        "kv",
        "ns",
        load::kv,
        &[("netloop", Server(kv::netloop)), ("redis-server", Server(kv::redis))],
    ),
    served(
        "tls-echo",
        "µs",
        load::tls_echo,
        &[("netloop", Server(protocols::netloop_tls)), ("tokio", Server(protocols::tokio_tls))],
    ),
    served(
        "http",
        "µs",
        load::http,
        &[("netloop", Server(protocols::netloop_http)), ("tokio", Server(protocols::tokio_http))],
    ),
];
