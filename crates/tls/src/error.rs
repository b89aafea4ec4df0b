//! What can go wrong with TLS.

/// Why TLS could not be set up, or why a connection failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TlsError {
    /// A certificate or key could not be read.
    #[error("cannot read {what} from {origin}: {problem}")]
    Pem {
        /// What was looked for.
        what: &'static str,
        /// The file, if it was one.
        origin: String,
        /// What was wrong.
        problem: String,
    },
    /// The system has no root certificates to verify servers with.
    #[error("the system has no root certificates; install them, or trust a file")]
    NoRoots,
    /// Text that is neither a host name nor an IP address.
    #[error("{0:?} is not a server name")]
    InvalidName(String),
    /// The connection ended without `close_notify`, so what arrived may not be all that was sent.
    #[error("the peer ended the connection without close_notify, so its data may be cut short")]
    Truncated,
    /// The connection ended during the handshake.
    #[error("the peer ended the connection during the TLS handshake")]
    HandshakeAbandoned,
    /// rustls refused a key, a certificate or a message.
    #[error("TLS: {0}")]
    Protocol(#[from] rustls::Error),
}
