//! The same over TLS.

use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;

use nio_loop::prelude::*;
use test_support::{connect, done, fail, read};
use tls::prelude::*;
use tls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tls::rustls::server::WebPkiClientVerifier;
use tls::rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig, StreamOwned};

use crate::ANY;

struct Identity {
    certificate: CertificateDer<'static>,
    key: PrivateKeyDer<'static>,
}

impl Identity {
    fn new() -> Self {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        Self { certificate: made.cert.der().clone(), key }
    }

    fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.clone()).unwrap();
        Arc::new(roots)
    }

    fn server(&self, wants_client_certificate: bool) -> ServerConfig {
        let verifier = match wants_client_certificate {
            true => WebPkiClientVerifier::builder_with_provider(self.roots(), provider())
                .build()
                .unwrap(),
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let builder = ServerConfig::builder_with_provider(provider());
        let builder = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier);
        builder.with_single_cert(vec![self.certificate.clone()], self.key.clone_key()).unwrap()
    }

    fn client(&self) -> ClientConfig {
        let builder = ClientConfig::builder_with_provider(provider());
        builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(self.roots())
            .with_no_client_auth()
    }
}

fn provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

fn session(config: &Arc<ClientConfig>) -> ClientConnection {
    ClientConnection::new(config.clone(), "localhost".try_into().unwrap()).unwrap()
}

#[test]
fn a_client_that_writes_and_closes_hears_that_it_needed_a_certificate() {
    let (event_loop, identity) = (NioEventLoop::new().unwrap(), Identity::new());
    let server = ServerBootstrap::new(&event_loop).tls(TlsServer::from(identity.server(true)));
    let target = TlsClient::from(identity.client()).server_name("localhost").unwrap();
    let client = Bootstrap::new(&event_loop).tls(target).on_active(|cx| {
        cx.write("hello");
        cx.close();
    });
    let channel = done(client.connect(server.bind(ANY).unwrap().local_addr())).unwrap();
    let error = done(channel.closed()).unwrap_err().to_string();
    assert_eq!(error, "TLS: received fatal alert: CertificateRequired");
}

#[test]
fn early_data_is_delivered_ahead_of_the_rest() {
    let (event_loop, identity) = (NioEventLoop::new().unwrap(), Identity::new());
    let (mut server, mut client) = (identity.server(false), identity.client());
    server.max_early_data_size = 1024;
    client.enable_early_data = true;
    let echo = ServerBootstrap::new(&event_loop).on_read(|cx, bytes| cx.write(bytes));
    let (server, client) = (echo.tls(TlsServer::from(server)).bind(ANY).unwrap(), Arc::new(client));
    // The first connection brings the ticket that the second needs.
    test_support::ping(&mut StreamOwned::new(session(&client), connect(server.local_addr())));

    let mut resumed = session(&client);
    resumed.early_data().unwrap().write_all(b"early ").unwrap();
    let mut stream = StreamOwned::new(resumed, connect(server.local_addr()));
    stream.write_all(b"and later").unwrap();
    assert!(stream.conn.is_early_data_accepted());
    assert_eq!(read(&mut stream, 6), b"early ");
    assert_eq!(read(&mut stream, 9), b"and later");
}

#[test]
fn a_panic_sends_no_close_notify() {
    let (event_loop, identity) = (NioEventLoop::new().unwrap(), Identity::new());
    let server = ServerBootstrap::new(&event_loop).on_read(|cx, _| {
        cx.write("half");
        fail("x");
    });
    let server = server.tls(TlsServer::from(identity.server(false))).bind(ANY).unwrap();
    let mut stream =
        StreamOwned::new(session(&identity.client().into()), connect(server.local_addr()));
    stream.write_all(b"request").unwrap();
    let mut reply = Vec::new();
    let end = stream.read_to_end(&mut reply).map_err(|error| error.kind());
    assert_eq!((end, &reply[..]), (Err(ErrorKind::ConnectionReset), &b"half"[..]));
}

#[test]
fn a_session_ticket_is_no_answer_to_a_request_that_came_with_the_handshake() {
    let identity = Identity::new();
    let (sender, handles) = std::sync::mpsc::channel();
    let server =
        EmbeddedChannel::builder().on_read(move |cx, _| sender.send(cx.channel()).unwrap());
    let mut server = server.tls(TlsServer::from(identity.server(false))).build().unwrap();
    let target = TlsClient::from(identity.client()).server_name("localhost").unwrap();
    let mut client = EmbeddedChannel::builder().tls(target).build().unwrap();
    client.channel().write("request").unwrap();
    server.write_inbound(client.read_outbound());
    client.write_inbound(server.read_outbound());
    server.write_inbound(client.read_outbound());

    let handle = handles.try_recv().unwrap();
    crate::shut_down(&mut server);
    server.advance(test_support::secs(10));
    handle.write("reply").unwrap();
}

#[test]
fn a_half_close_waits_for_the_handshake() {
    let identity = Identity::new();
    let server = EmbeddedChannel::builder().tls(TlsServer::from(identity.server(false)));
    let target = TlsClient::from(identity.client()).server_name("localhost").unwrap();
    let mut server = server.build().unwrap();
    let mut client = EmbeddedChannel::builder().tls(target).build().unwrap();
    let ended = client.channel().shutdown_output();
    for _ in 0..3 {
        server.write_inbound(client.read_outbound());
        client.write_inbound(server.read_outbound());
    }
    server.close_input();
    test_support::ok(ended);
    std::assert_matches!(server.close_reason(), Some(CloseReason::PeerClosed));
}
