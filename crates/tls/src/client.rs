//! The client's side.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use crate::pem::{Pem, provider};
use crate::stage::HANDSHAKE_TIMEOUT;
use crate::{Tls, TlsError, TlsStage};

/// Whom a client trusts, and its settings. The server's certificate and name are always verified.
/// For anything more, such as a client certificate, convert a [`ClientConfig`].
#[derive(Clone, Debug)]
pub struct TlsClient {
    config: Arc<ClientConfig>,
    handshake_timeout: Duration,
}

impl TlsClient {
    /// Trusts the system's root certificates. It reads files, so call it before the loops are busy.
    ///
    /// # Errors
    ///
    /// If the system has none.
    pub fn new() -> Result<Self, TlsError> {
        Self::trusting(rustls_native_certs::load_native_certs().certs)
    }

    /// Trusts only the certificates in a file.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or has none.
    pub fn trusting_pem_file(roots: impl AsRef<Path>) -> Result<Self, TlsError> {
        Self::trusting_only(&Pem::file(roots)?)
    }

    /// Like [`trusting_pem_file`](Self::trusting_pem_file), from the text itself.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn trusting_pem(roots: impl AsRef<[u8]>) -> Result<Self, TlsError> {
        Self::trusting_only(&Pem::text(roots))
    }

    /// The application protocols to offer, the preferred first.
    #[must_use]
    pub fn alpn(mut self, protocols: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Arc::make_mut(&mut self.config).alpn_protocols =
            protocols.into_iter().map(|it| it.as_ref().into()).collect();
        self
    }

    /// How long a handshake may take. By default 10 s, as in Netty.
    #[must_use]
    pub fn handshake_timeout(self, handshake_timeout: Duration) -> Self {
        Self { handshake_timeout, ..self }
    }

    /// Says which server to ask for, and to accept a certificate of.
    ///
    /// # Errors
    ///
    /// If `name` is neither a host name nor an IP address.
    pub fn server_name(&self, name: &str) -> Result<TlsTarget, TlsError> {
        let name =
            ServerName::try_from(name).map_err(|_| TlsError::InvalidName(name.into()))?.to_owned();
        Ok(TlsTarget { client: self.clone(), name })
    }

    /// A system's store may hold certificates that rustls cannot use; those are left out.
    fn trusting(certificates: Vec<CertificateDer<'static>>) -> Result<Self, TlsError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        if roots.is_empty() { Err(TlsError::NoRoots) } else { Self::with_roots(roots) }
    }

    fn trusting_only(pem: &Pem) -> Result<Self, TlsError> {
        let mut roots = RootCertStore::empty();
        pem.certificates()?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
        Self::with_roots(roots)
    }

    fn with_roots(roots: RootCertStore) -> Result<Self, TlsError> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        Ok(builder.with_root_certificates(roots).with_no_client_auth().into())
    }
}

impl From<ClientConfig> for TlsClient {
    fn from(config: ClientConfig) -> Self {
        Self { config: config.into(), handshake_timeout: HANDSHAKE_TIMEOUT }
    }
}

/// A [`TlsClient`] and the server that it expects.
#[derive(Clone, Debug)]
pub struct TlsTarget {
    client: TlsClient,
    name: ServerName<'static>,
}

impl Tls for TlsTarget {
    fn stage(&self) -> Result<TlsStage, TlsError> {
        let connection = ClientConnection::new(self.client.config.clone(), self.name.clone())?;
        Ok(TlsStage::new(connection.into(), self.client.handshake_timeout))
    }
}
