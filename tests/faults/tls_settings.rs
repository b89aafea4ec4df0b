//! Both sides of TLS, built once for all cases.

use std::sync::{Arc, LazyLock};

use rcgen::{CertificateParams, KeyPair, PKCS_ED25519};
use tls::rustls::ServerConfig;
use tls::rustls::crypto::aws_lc_rs;
use tls::rustls::pki_types::PrivatePkcs8KeyDer;
use tls::rustls::server::NoServerSessionStorage;
use tls::{TlsClient, TlsServer, TlsTarget};

pub(crate) struct TlsSettings {
    pub(crate) server: TlsServer,
    pub(crate) client: TlsTarget,
}

pub(crate) static TLS: LazyLock<TlsSettings> = LazyLock::new(|| {
    // A seed must give the same case each time, so every record must have a fixed length. That is
    // true of Ed25519's signatures, and not of ECDSA's.
    let key = KeyPair::generate_for(&PKCS_ED25519).unwrap();
    let mut params = CertificateParams::new(["localhost".into()]).unwrap();
    params.serial_number = Some(1.into());
    let certificate = params.self_signed(&key).unwrap();

    let private_key = PrivatePkcs8KeyDer::from(key.serialize_der());
    let mut server = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], private_key.into())
        .unwrap();
    // A cache of sessions would look like a leak, and would make one case depend on another.
    server.session_storage = Arc::new(NoServerSessionStorage {});
    server.send_tls13_tickets = 0;

    let client = TlsClient::trusting_pem(certificate.pem()).unwrap();
    TlsSettings { server: server.into(), client: client.server_name("localhost").unwrap() }
});
