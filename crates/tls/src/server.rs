//! The server's side.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{ServerConfig, ServerConnection};

use crate::pem::{Pem, provider};
use crate::stage::HANDSHAKE_TIMEOUT;
use crate::{Tls, TlsError, TlsStage};

/// A server's certificates and settings. For anything more, such as client certificates, convert a
/// [`ServerConfig`].
#[doc(alias = "SslContext")]
#[derive(Clone, Debug)]
pub struct TlsServer {
    config: Arc<ServerConfig>,
    handshake_timeout: Duration,
}

impl TlsServer {
    /// From files with a certificate chain, the server's own first, and its key.
    ///
    /// # Errors
    ///
    /// If either cannot be read, or they do not belong together.
    pub fn from_pem_files(
        chain: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Result<Self, TlsError> {
        Self::new(&Pem::file(chain)?, &Pem::file(key)?)
    }

    /// Like [`from_pem_files`](Self::from_pem_files), from the text itself.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Self, TlsError> {
        Self::new(&Pem::text(chain), &Pem::text(key))
    }

    /// Presents the certificate of each `(name, server)` to clients that ask for that name, in any
    /// letter case, and this one's to the rest.
    #[doc(alias = "SniHandler", alias = "SNI")]
    #[must_use]
    pub fn by_name<'a>(mut self, hosts: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let named = hosts
            .into_iter()
            .map(|(name, it)| (name.to_ascii_lowercase(), it.config.cert_resolver.clone()))
            .collect();
        let resolver = &mut Arc::make_mut(&mut self.config).cert_resolver;
        *resolver = Arc::new(ByName { named, others: resolver.clone() });
        self
    }

    /// The application protocols to accept, the preferred first.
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

    fn new(chain: &Pem, key: &Pem) -> Result<Self, TlsError> {
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        Ok(builder
            .with_no_client_auth()
            .with_single_cert(chain.certificates()?, key.key()?)?
            .into())
    }
}

impl From<ServerConfig> for TlsServer {
    fn from(config: ServerConfig) -> Self {
        Self { config: config.into(), handshake_timeout: HANDSHAKE_TIMEOUT }
    }
}

impl Tls for TlsServer {
    fn stage(&self) -> Result<TlsStage, TlsError> {
        Ok(TlsStage::new(
            ServerConnection::new(self.config.clone())?.into(),
            self.handshake_timeout,
        ))
    }
}

#[derive(Debug)]
struct ByName {
    named: HashMap<String, Arc<dyn ResolvesServerCert>>,
    others: Arc<dyn ResolvesServerCert>,
}

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let named = hello.server_name().and_then(|name| self.named.get(&name.to_ascii_lowercase()));
        named.unwrap_or(&self.others).resolve(hello)
    }
}
