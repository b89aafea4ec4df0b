//! Other people's clients against the examples, and our TLS client against OpenSSL.

use std::io::Write;
use std::process::{Command, Stdio};

use nio_loop::prelude::*;
use test_support::{Trace, done, ok, read};
use tls::prelude::*;

use crate::running::{Running, identity};

/// A command line that is ended if it runs for a minute.
fn command(line: &str) -> Command {
    let mut command = Command::new("timeout");
    command.arg("60").args(line.split(' '));
    command
}

fn run(line: &str) -> String {
    let output = command(line).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn redis_cli_and_redis_benchmark_talk_to_kv() {
    let server = Running::start("kv");
    let at = format!("-h 127.0.0.1 -p {}", server.address.rsplit(':').next().unwrap());
    let cli = |words: &str| run(&format!("redis-cli {at} {words}"));
    assert_eq!(
        ["PING", "SET k v", "GET k", "TTL k", "EXPIRE k 100", "DEL k"].map(cli).concat(),
        "PONG\nOK\nv\n-1\n1\n1\n"
    );
    let report =
        run(&format!("redis-benchmark {at} -t ping,set,get,incr -n 16000 -P 16 -c 20 --csv"));
    assert_eq!(report.lines().count(), 6, "{report}");
    assert_eq!(cli("GET counter:__rand_int__"), "16000\n");
}

#[test]
fn curl_and_wrk_talk_to_http() {
    let server = Running::start("http");
    let url = format!("http://{}/", server.address);
    for (flag, version) in [("--http1.1", "1.1"), ("--http2-prior-knowledge", "2")] {
        let printed =
            run(&format!("curl --noproxy * -s {flag} -w %{{http_version}},%{{http_code}} {url}"));
        assert_eq!(printed, format!("Hello from netloop\n{version},200"));
    }
    let report = run(&format!("wrk -t1 -c50 -d1s {url}"));
    assert!(
        report.contains("requests in")
            && !report.contains("Socket errors")
            && !report.contains("Non-2xx"),
        "{report}"
    );
}

#[test]
fn openssl_talks_to_tls_echo() {
    let server = Running::start("tls_echo");
    for version in ["-tls1_2", "-tls1_3"] {
        let mut client = command(&format!(
            "openssl s_client {version} -connect {} -brief -verify_return_error -CAfile",
            server.address
        ));
        let mut client = client
            .arg(identity())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        client.stdin.as_mut().unwrap().write_all(b"hello\n").unwrap();
        assert_eq!(read(client.stdout.as_mut().unwrap(), 6), b"hello\n");
        assert!(client.wait().unwrap().success());
    }
}

#[test]
fn our_client_talks_to_openssl_and_verifies_it() {
    let mut openssl = Command::new("openssl");
    openssl
        .args("s_server -accept 127.0.0.1:0 -rev -alpn test -cert".split(' '))
        .arg(identity())
        .stderr(Stdio::null());
    let (server, group, trace) = (
        Running::spawn(&mut openssl, "ACCEPT "),
        NioEventLoopGroup::new().unwrap(),
        Trace::default(),
    );
    let (client, log) =
        (TlsClient::trusting_pem_file(identity()).unwrap().alpn(["test"]), trace.clone());
    let bootstrap =
        Bootstrap::new(&group).on_active(|cx| cx.write("hello\n")).on_read(move |cx, bytes| {
            let protocol =
                cx.stage::<TlsStage>().unwrap().alpn_protocol().unwrap().escape_ascii().to_string();
            log.log(format!("{protocol} {}", bytes.trim_ascii().escape_ascii()));
            cx.close();
        });
    let connect =
        |name| bootstrap.clone().tls(client.server_name(name).unwrap()).connect(&server.address);
    ok(ok(connect("localhost")).closed());
    trace.assert_is("test olleh");
    assert!(
        done(connect("other.test")).unwrap_err().to_string().contains("invalid peer certificate")
    );
}
