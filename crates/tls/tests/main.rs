//! TLS between two embedded channels, so that the test carries, cuts and delays the records.

use std::assert_matches;

use pipeline::prelude::*;
use test_support::{MIB, Trace, ms, pattern, secs};
use tls::prelude::*;

struct Identity {
    certificate: String,
    key: String,
}

impl Identity {
    fn new(name: &str) -> Self {
        let made = rcgen::generate_simple_self_signed([name.into()]).unwrap();
        Self { certificate: made.cert.pem(), key: made.signing_key.serialize_pem() }
    }

    fn server(&self) -> TlsServer {
        TlsServer::from_pem(&self.certificate, &self.key).unwrap()
    }

    fn client(&self) -> TlsClient {
        TlsClient::trusting_pem(&self.certificate).unwrap()
    }
}

fn side(tls: impl Tls) -> (EmbeddedChannel, Trace) {
    let trace = Trace::default();
    let [active, read, inactive] = [(); 3].map(|()| trace.clone());
    let bootstrap = (EmbeddedChannel::builder().tls(tls).back_pressure(false))
        .on_active(move |cx| {
            let stage = cx.stage::<TlsStage>().unwrap();
            active.log(format!(
                "active {:?} {:?}",
                stage.alpn_protocol().map(String::from_utf8_lossy),
                stage.server_name()
            ));
        })
        .on_read(move |_, bytes| read.log(bytes.escape_ascii().to_string()))
        .on_inactive(move |_, reason| inactive.log(reason.to_string()));
    (bootstrap.build().unwrap(), trace)
}

/// Carries bytes, ends of output and resets both ways until nothing moves.
fn exchange(a: &mut EmbeddedChannel, b: &mut EmbeddedChannel) {
    fn carry(from: &mut EmbeddedChannel, to: &mut EmbeddedChannel) -> bool {
        let bytes = from.read_outbound();
        bytes.chunks(7919).for_each(|piece| to.write_inbound(piece));
        if from.output_ended() {
            to.close_input();
        } else if from.output_was_reset() {
            to.reset();
        }
        !bytes.is_empty()
    }
    while carry(a, b) | carry(b, a) {}
}

fn connected() -> [(EmbeddedChannel, Trace); 2] {
    let identity = Identity::new("a.test");
    let (mut client, mut server) =
        (side(identity.client().server_name("a.test").unwrap()), side(identity.server()));
    exchange(&mut client.0, &mut server.0);
    [client, server]
}

fn failure(channel: &EmbeddedChannel) -> String {
    channel
        .close_reason()
        .expect("the channel is still open")
        .error()
        .expect("it ended well")
        .to_string()
}

#[test]
fn alpn_and_sni_choose_the_protocol_and_the_certificate() {
    let (default, named) = (Identity::new("a.test"), Identity::new("b.test"));
    let tls = default.server().by_name([("B.test", named.server())]).alpn(["h2", "http/1.1"]);
    for (identity, name) in [(&default, "a.test"), (&named, "b.test")] {
        let target = identity.client().alpn(["http/1.1", "h2"]).server_name(name).unwrap();
        let ((mut client, client_trace), (mut server, server_trace)) =
            (side(target), side(tls.clone()));
        client.channel().write("early secret").unwrap();
        let hello = client.read_outbound();
        assert!(!hello.windows(6).any(|it| it == b"secret"));
        hello.into_iter().for_each(|byte| server.write_inbound([byte]));
        client.channel().close();
        exchange(&mut client, &mut server);
        server_trace.assert_is(&format!(
            r#"active Some("h2") Some("{name}"); early secret; closed by the peer"#
        ));
        client_trace.assert_is("");
        assert_matches!(client.close_reason(), Some(CloseReason::Closed));
    }
}

#[test]
fn an_unknown_certificate_or_the_wrong_name_is_refused_and_the_server_is_told() {
    let (identity, other) = (Identity::new("a.test"), Identity::new("a.test"));
    for target in [other.client().server_name("a.test"), identity.client().server_name("b.test")] {
        let ((mut client, trace), (mut server, _)) =
            (side(target.unwrap()), side(identity.server()));
        client.channel().write("secret").unwrap();
        exchange(&mut client, &mut server);
        assert!(
            failure(&client).contains("invalid peer certificate")
                && failure(&server).contains("received fatal alert")
        );
        trace.assert_is("");
    }
}

#[test]
fn input_that_ends_without_close_notify_is_an_error_after_its_data() {
    let [(mut client, _), (mut server, trace)] = connected();
    client.channel().write("whole record").unwrap();
    server.write_inbound(client.read_outbound());
    server.close_input();
    assert_eq!(trace.lines()[1..], ["whole record", &TlsError::Truncated.to_string()]);
}

#[test]
fn close_notify_follows_all_the_data_and_precedes_the_end_of_output() {
    let [(mut client, trace), (mut server, _)] = connected();
    server.set_peer_window(10_000);
    server.channel().write(pattern(MIB)).unwrap();
    server.channel().close();
    exchange(&mut server, &mut client);
    let lines = trace.lines();
    assert!(lines[1..lines.len() - 1].concat() == pattern(MIB).escape_ascii().to_string());
    assert_matches!(
        (client.close_reason(), server.close_reason()),
        (Some(CloseReason::PeerClosed), Some(CloseReason::Closed))
    );
}

#[test]
fn a_corrupt_record_fails_both_sides() {
    let [(mut client, _), (mut server, _)] = connected();
    client.channel().write("hello").unwrap();
    let mut record = client.read_outbound();
    record[8] ^= 1;
    server.write_inbound(record);
    exchange(&mut server, &mut client);
    assert!(
        failure(&server).contains("cannot decrypt") && failure(&client).contains("BadRecordMac")
    );
}

#[test]
fn a_handshake_that_stalls_is_abandoned_or_is_not_tls_fails() {
    let server = || side(Identity::new("a.test").server()).0;
    let (mut stalled, mut abandoned, mut plain) = (server(), server(), server());
    stalled.write_inbound([0x16, 3, 1]);
    stalled.advance(secs(10) - ms(1));
    assert!(stalled.close_reason().is_none());
    stalled.advance(ms(1));
    assert_eq!(failure(&stalled), "the handshake did not finish within 10s");
    abandoned.close_input();
    assert_eq!(failure(&abandoned), TlsError::HandshakeAbandoned.to_string());
    plain.write_inbound("GET / HTTP/1.1\r\n\r\n");
    plain.close_input();
    assert!(failure(&plain).contains("corrupt message"));
}

#[test]
fn starttls_switches_between_two_lines_and_refuses_bytes_sent_ahead() {
    let identity = Identity::new("a.test");
    let server = || {
        let tls = identity.server();
        EmbeddedChannel::new(Pipeline::new(Lines::new()).on_message(move |cx, line| {
            cx.write(line);
            if line == b"STARTTLS" {
                cx.start_tls(tls.stage().unwrap());
                cx.write(b"greeting");
            }
        }))
    };
    let (mut honest, (mut client, trace)) =
        (server(), side(identity.client().server_name("a.test").unwrap()));
    honest.write_inbound("STARTTLS\n");
    assert_eq!(honest.read_outbound(), b"STARTTLS\n");
    client.channel().write("secret\n").unwrap();
    exchange(&mut client, &mut honest);
    assert_eq!(trace.lines()[1..].concat(), r"greeting\nsecret\n");

    let mut attacked = server();
    attacked.write_inbound("STARTTLS\ninjected\n");
    attacked.close_input();
    assert_eq!(attacked.read_outbound(), b"STARTTLS\n");
    assert_eq!(failure(&attacked), "plain bytes followed the request to start TLS");
}

#[test]
fn pem_is_read_as_editors_save_it_and_bad_pem_is_explained() {
    let (Identity { certificate, key }, other) = (Identity::new("a.test"), Identity::new("a.test"));
    let both = format!("\u{feff}{key}# comment\n{certificate}").replace('\n', "\r\n");
    TlsServer::from_pem(&both, both.trim_end()).unwrap();
    let error = |made: Result<TlsServer, TlsError>| made.unwrap_err().to_string();
    assert_eq!(
        error(TlsServer::from_pem(&key, &certificate)),
        "cannot read a certificate from the given text: there is none in PEM form"
    );
    assert!(error(TlsServer::from_pem(&certificate, &other.key)).contains("KeyMismatch"));
    assert!(
        error(TlsServer::from_pem_files("missing.pem", "key.pem"))
            .starts_with("cannot read PEM from missing.pem: ")
    );
    assert_matches!(other.client().server_name("not a name"), Err(TlsError::InvalidName(_)));
}
