//! One connection's TLS.

use std::io::{BufRead, Read, Write};
use std::time::Duration;

use channel::{AbstractBootstrap, BoxError, ByteStage, Flow};
use rustls::Connection;

use crate::TlsError;

pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// One side of TLS: a [`TlsServer`](crate::TlsServer) or a [`TlsTarget`](crate::TlsTarget).
pub trait Tls: Send + Sync + 'static {
    /// The stage for one connection. Add it mid-stream for STARTTLS.
    ///
    /// # Errors
    ///
    /// If rustls refuses the settings.
    #[doc(alias = "newHandler")]
    fn stage(&self) -> Result<TlsStage, TlsError>;
}

/// The setting that TLS adds to every bootstrap.
pub trait TlsSetting {
    /// Makes each channel speak TLS from its first byte.
    #[must_use]
    fn tls(self, side: impl Tls) -> Self;
}

impl<Role> TlsSetting for AbstractBootstrap<Role> {
    fn tls(self, side: impl Tls) -> Self {
        self.stage(move || Ok(side.stage()?))
    }
}

/// The byte stage. A handler finds it with `cx.stage::<TlsStage>()`.
#[doc(alias = "SslHandler")]
#[derive(Debug)]
pub struct TlsStage {
    connection: Connection,
    handshake_timeout: Duration,
    /// rustls's errors are final.
    failure: Option<rustls::Error>,
}

impl TlsStage {
    pub(crate) fn new(mut connection: Connection, handshake_timeout: Duration) -> Self {
        // Its output is taken at once, and the channel limits what it is given.
        connection.set_buffer_limit(None);
        Self { connection, handshake_timeout, failure: None }
    }

    /// The protocol that ALPN agreed on.
    #[doc(alias = "applicationProtocol")]
    pub fn alpn_protocol(&self) -> Option<&[u8]> {
        self.connection.alpn_protocol()
    }

    /// On a server, the name that the client asked for.
    pub fn server_name(&self) -> Option<&str> {
        match &self.connection {
            Connection::Server(server) => server.server_name(),
            Connection::Client(_) => None,
        }
    }

    /// rustls's own view, for the peer's certificates, the version and the cipher suite.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Moves the plain text out, and says whether `close_notify` has come.
    fn drain(&mut self, plain: &mut Vec<u8>) -> Flow {
        if let Connection::Server(server) = &mut self.connection
            && let Some(mut early_data) = server.early_data()
        {
            // The error only says that more may come. The channel keeps these bytes until the
            // handshake has shown that they are no replay.
            let _ = early_data.read_to_end(plain);
        }
        let mut reader = self.connection.reader();
        loop {
            let len = match reader.fill_buf() {
                Ok([]) => return Flow::Ended,
                Ok(chunk) => {
                    plain.extend_from_slice(chunk);
                    chunk.len()
                }
                Err(_) => return Flow::Open,
            };
            reader.consume(len);
        }
    }

    fn emit(&mut self, wire: &mut Vec<u8>) {
        // Writing to a `Vec` cannot fail.
        while self.connection.wants_write() && self.connection.write_tls(wire).is_ok() {}
    }
}

impl ByteStage for TlsStage {
    fn inbound(&mut self, mut wire: &[u8], plain: &mut Vec<u8>) -> Result<Flow, BoxError> {
        // rustls takes an empty read for the end of input, and refuses more while text is unread.
        while !wire.is_empty() {
            self.connection.read_tls(&mut wire)?;
            self.failure = self.connection.process_new_packets().err();
            let flow = self.drain(plain);
            self.failure.clone().map_or(Ok(()), |error| Err(TlsError::Protocol(error)))?;
            if flow == Flow::Ended {
                return if self.connection.is_handshaking() {
                    Err(TlsError::HandshakeAbandoned.into())
                } else {
                    Ok(flow)
                };
            }
        }
        Ok(Flow::Open)
    }

    fn outbound(&mut self, plain: &[u8], wire: &mut Vec<u8>) -> Result<usize, BoxError> {
        let taken = match &self.failure {
            Some(error) if !plain.is_empty() => {
                return Err(TlsError::Protocol(error.clone()).into());
            }
            _ if plain.is_empty() || self.connection.is_handshaking() => 0,
            _ => self.connection.writer().write(plain)?,
        };
        self.emit(wire);
        Ok(taken)
    }

    fn finish(&mut self, wire: &mut Vec<u8>) {
        if self.failure.is_none() {
            self.connection.send_close_notify();
        }
        self.emit(wire);
    }

    fn input_closed(&mut self) -> Result<(), BoxError> {
        Err(if self.connection.is_handshaking() {
            TlsError::HandshakeAbandoned
        } else {
            TlsError::Truncated
        }
        .into())
    }

    fn handshake(&self) -> Option<Duration> {
        self.connection.is_handshaking().then_some(self.handshake_timeout)
    }
}
