//! Connecting: look the name up, then try each address.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use scheduled::Time;

use super::lifecycle::Phase;
use super::state::Peer;
use super::{Machine, OwnedSocket};
use crate::transport::{Readiness, Socket, os};
use crate::{Address, ChannelError, CloseReason, local, resolve};

pub(crate) struct Dial {
    target: Address,
    /// `None` until they are known.
    untried: Option<VecDeque<Address>>,
    /// Set by the first turn.
    deadline: Option<Time>,
    attempt_deadline: Time,
    last_error: io::Error,
}

impl Dial {
    pub(crate) fn new(target: Address) -> Self {
        let last_error = io::Error::new(ErrorKind::NotFound, "the name has no address");
        Self { target, untried: None, deadline: None, attempt_deadline: Time::NEVER, last_error }
    }

    fn resolved(&mut self, answer: io::Result<Vec<SocketAddr>>) {
        let addresses = answer.unwrap_or_else(|error| {
            self.last_error = error;
            Vec::new()
        });
        self.untried = Some(addresses.into_iter().map(Address::Inet).collect());
    }
}

impl Machine<'_> {
    /// Netty: `AbstractNioUnsafe#connect` and `finishConnect`.
    pub(super) fn advance_connect(&mut self) {
        if self.state.lifecycle.phase() != Phase::Connecting {
            return;
        }
        self.end_output();
        if self.state.lifecycle.is_over() {
            return;
        }
        let Some(mut dial) = self.state.extras().dial.take() else { return };
        match self.dial(&mut dial) {
            Ok(true) => self.state.lifecycle.connected(),
            Ok(false) => self.state.extras().dial = Some(dial),
            Err(cause) => {
                let error = ChannelError::Connect { address: dial.target, cause: cause.into() };
                self.abort(CloseReason::Failed(error));
            }
        }
    }

    pub(super) fn connect_deadline(&self) -> Option<Time> {
        Some(self.state.extras.as_ref()?.dial.as_ref()?.attempt_deadline)
    }

    /// Says whether the channel is now connected.
    fn dial(&mut self, dial: &mut Dial) -> io::Result<bool> {
        let (now, timeout) = (self.home.hub.now(), self.state.config.connect_timeout);
        let timed_out =
            || io::Error::new(ErrorKind::TimedOut, format!("no answer within {timeout:?}"));
        if dial.deadline.is_none() {
            dial.attempt_deadline = now + timeout;
            self.look_up(dial);
        }
        let deadline = *dial.deadline.get_or_insert(now + timeout);
        match self.finish_attempt() {
            Ok(true) => return Ok(true),
            Ok(false) if now >= dial.attempt_deadline => dial.last_error = timed_out(),
            Ok(false) if self.state.socket.is_some() || dial.untried.is_none() => return Ok(false),
            Ok(false) => {}
            Err(error) => dial.last_error = error,
        }
        self.drop_socket();

        let untried = dial.untried.get_or_insert_default();
        while let Some(address) = untried.pop_front().filter(|_| now < deadline) {
            match self.start_attempt(&address) {
                Ok(()) => {
                    // An address that never answers must leave time for the others.
                    dial.attempt_deadline = now + (deadline - now) / (untried.len() as u32 + 1);
                    return Ok(false);
                }
                Err(error) => dial.last_error = error,
            }
        }
        Err(std::mem::replace(&mut dial.last_error, timed_out()))
    }

    fn look_up(&mut self, dial: &mut Dial) {
        let Address::Host(host, port) = dial.target.clone() else {
            dial.untried = Some([dial.target.clone()].into());
            return;
        };
        let channel = self.handle();
        resolve::in_background(
            self.state.config.resolver.clone(),
            host,
            port,
            channel,
            |cx, answer| {
                if let Some(dial) = &mut cx.machine.state.extras().dial {
                    dial.resolved(answer);
                }
            },
        );
    }

    fn start_attempt(&mut self, address: &Address) -> io::Result<()> {
        let config = &self.state.config;
        let mut socket: Box<dyn Socket> = match address {
            Address::Local(name) => Box::new(local::connect(name)?),
            _ => (config.wrap_stream)(os::connect(address, &config.socket)?)?,
        };
        socket.attach(&self.home.hub.event_loop, self.home.clone()).map_err(io::Error::other)?;
        self.state.socket = OwnedSocket::new(socket);
        self.state.peer = Peer::new(address.inet());
        self.state.ready = Readiness::default();
        Ok(())
    }

    fn finish_attempt(&mut self) -> io::Result<bool> {
        let Some(socket) = self.state.socket.as_ref().filter(|_| self.state.ready.writable) else {
            return Ok(false);
        };
        // Reading the error clears it, so this is the one chance to act on it.
        if let Some(error) = socket.take_error() {
            // These two mean that the peer did accept. What it sent before it left can be read.
            match error.kind() {
                ErrorKind::ConnectionReset => {
                    self.state.extras().input_error = Some(Box::new(error.into()));
                }
                ErrorKind::BrokenPipe => {}
                _ => return Err(error),
            }
            self.state.note(Readiness::ANYTHING);
            return Ok(true);
        }
        // The event may be spurious.
        self.state.ready.writable = socket.peer_addr().is_some();
        Ok(self.state.ready.writable)
    }

    fn drop_socket(&mut self) {
        if let Some(mut socket) = self.state.socket.take() {
            socket.detach(&self.home.hub.event_loop);
        }
    }
}
