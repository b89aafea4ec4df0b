//! Certificates and keys as text.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{Error, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::TlsError;

/// PEM text, and where it came from.
pub(crate) struct Pem {
    text: Vec<u8>,
    origin: String,
}

impl Pem {
    pub(crate) fn text(text: impl AsRef<[u8]>) -> Self {
        Self { text: text.as_ref().into(), origin: "the given text".into() }
    }

    pub(crate) fn file(path: impl AsRef<Path>) -> Result<Self, TlsError> {
        let origin = path.as_ref().display().to_string();
        match std::fs::read(path) {
            Ok(text) => Ok(Self { text, origin }),
            Err(error) => Err(TlsError::Pem { what: "PEM", origin, problem: error.to_string() }),
        }
    }

    pub(crate) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let all = CertificateDer::pem_slice_iter(self.body()).collect::<Result<Vec<_>, _>>();
        all.and_then(|all| if all.is_empty() { Err(Error::NoItemsFound) } else { Ok(all) })
            .map_err(|it| self.error("a certificate", &it))
    }

    pub(crate) fn key(&self) -> Result<PrivateKeyDer<'static>, TlsError> {
        PrivateKeyDer::from_pem_slice(self.body())
            .map_err(|it| self.error("an unencrypted private key", &it))
    }

    /// Some editors put a byte order mark first, which would hide the first section.
    fn body(&self) -> &[u8] {
        self.text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.text)
    }

    fn error(&self, what: &'static str, error: &Error) -> TlsError {
        let problem = if matches!(error, Error::NoItemsFound) {
            "there is none in PEM form".into()
        } else {
            error.to_string()
        };
        TlsError::Pem { what, origin: self.origin.clone(), problem }
    }
}

/// Named here, so that nothing depends on a process-wide default.
pub(crate) fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}
