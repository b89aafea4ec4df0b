//! The settings that a bootstrap's channels share, and their defaults.

use std::sync::Arc;
use std::time::Duration;

use executor_core::Grace;

use crate::transport::WrapStream;
use crate::transport::os::SocketOptions;
use crate::{ChannelError, Resolver, resolve};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The size of the one read buffer that each loop has.
pub(crate) const READ_BUFFER: usize = 128 * KIB;

pub(crate) const WATER_MARKS: (usize, usize) = (32 * KIB, 64 * KIB);

/// Netty: `DefaultChannelConfig`.
#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) low_water_mark: usize,
    pub(crate) high_water_mark: usize,
    pub(crate) hard_cap: usize,
    pub(crate) max_connections: Option<usize>,
    /// A server's channel, which answers requests. A shutdown waits for those first.
    pub(crate) is_accepted: bool,
    pub(crate) back_pressure: bool,
    pub(crate) start_paused: bool,
    pub(crate) max_unread: usize,
    pub(crate) max_read_size: usize,
    pub(crate) max_reads_per_round: usize,
    pub(crate) stall_timeout: Duration,
    pub(crate) close_linger: Duration,
    pub(crate) connect_timeout: Duration,
    pub(crate) drain_timeout: Duration,
    pub(crate) socket: SocketOptions,
    pub(crate) resolver: Arc<dyn Resolver>,
    pub(crate) wrap_stream: WrapStream,
}

impl Config {
    pub(crate) fn new(wrap_stream: WrapStream, is_accepted: bool) -> Self {
        Self {
            low_water_mark: WATER_MARKS.0,
            high_water_mark: WATER_MARKS.1,
            max_connections: None,
            hard_cap: 64 * MIB,
            is_accepted,
            back_pressure: is_accepted,
            start_paused: false,
            max_unread: 64 * MIB,
            max_read_size: READ_BUFFER,
            max_reads_per_round: 16,
            stall_timeout: Duration::from_secs(30),
            close_linger: Duration::from_secs(2),
            connect_timeout: Duration::from_secs(30),
            drain_timeout: Grace::NO_QUIET_PERIOD.timeout(),
            socket: SocketOptions::default(),
            resolver: Arc::new(resolve::system),
            wrap_stream,
        }
    }

    pub(crate) fn buffer_replies(&mut self, limit: usize) {
        (self.low_water_mark, self.high_water_mark) = (limit / 2, limit);
        self.hard_cap = self.hard_cap.max(limit);
    }

    pub(crate) fn validate(&self) -> Result<(), ChannelError> {
        let rules = [
            (
                self.low_water_mark <= self.high_water_mark,
                "the low water mark is above the high one",
            ),
            (self.high_water_mark <= self.hard_cap, "the high water mark is above the hard cap"),
            (
                (1..=READ_BUFFER).contains(&self.max_read_size),
                "`max_read_size` must be from 1 byte to 128 KiB",
            ),
            (self.max_connections != Some(0), "`max_connections` must be at least 1"),
            (self.max_reads_per_round > 0, "`max_reads_per_round` must be at least 1"),
            (!self.stall_timeout.is_zero(), "`stall_timeout` must be longer than zero"),
            (
                !self.connect_timeout.is_zero(),
                "`connect_timeout` must be longer than zero; `Duration::MAX` means none",
            ),
        ];
        let broken = rules.into_iter().find(|(holds, _)| !holds);
        broken.map_or(Ok(()), |(_, rule)| Err(ChannelError::InvalidSetting(rule)))
    }
}
