//! The examples, sent a signal while they are at work.

use std::io::Write;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use test_support::{MIB, connect, eventually, pattern, read, read_all, read_to_reset};

use crate::running::Running;

/// Returns once the server has stopped listening.
fn interrupt(server: &Running) {
    kill_process(Pid::from_child(&server.child), Signal::INT).unwrap();
    let (_, port) = server.address.rsplit_once(':').unwrap();
    let listening = format!(":{:04X} 00000000:0000 0A", port.parse::<u16>().unwrap());
    // A trial connection would be one more for the server to drain.
    eventually(|| !std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&listening));
}

fn exit_code(server: &mut Running) -> Option<i32> {
    eventually(|| server.child.try_wait().unwrap().is_some());
    server.child.wait().unwrap().code()
}

/// The proxy, its client and its backend, with one byte sent.
fn proxied() -> (Running, TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = Running::command("proxy", "127.0.0.1:0");
    command.arg(listener.local_addr().unwrap().to_string());
    let proxy = Running::spawn(&mut command, "listening on ");
    let mut client = connect(&proxy.address);
    client.write_all(b"x").unwrap();
    listener.set_nonblocking(true).unwrap();
    let mut accepted = None;
    eventually(|| {
        accepted = listener.accept().ok();
        accepted.is_some()
    });
    let (mut backend, _) = accepted.unwrap();
    backend.set_read_timeout(Some(test_support::DEADLINE)).unwrap();
    assert_eq!(read(&mut backend, 1), b"x");
    (proxy, client, backend)
}

#[test]
fn the_proxy_finishes_an_upload() {
    let ((mut proxy, mut client, mut backend), data) = (proxied(), pattern(64 * MIB));
    thread::scope(|scope| {
        scope.spawn(|| client.write_all(&data).and_then(|()| client.shutdown(Shutdown::Write)));
        let mut received = read(&mut backend, 5 * MIB);
        interrupt(&proxy);
        received.extend(read_all(&mut backend));
        assert!(received == data, "{} bytes arrived", received.len());
    });
    drop(backend);
    assert_eq!((read_all(&mut client), exit_code(&mut proxy)), (vec![], Some(0)));
}

#[test]
fn a_second_signal_resets_both_peers_and_the_exit_status_says_so() {
    let (mut proxy, mut client, mut backend) = proxied();
    interrupt(&proxy);
    interrupt(&proxy);
    assert_eq!([read_to_reset(&mut client), read_to_reset(&mut backend)], [b""; 2]);
    assert_eq!(exit_code(&mut proxy), Some(1));
}

#[test]
fn http_answers_the_requests_in_progress_and_closes_the_idle_connections() {
    const REQUEST: &[u8] = b"GET /slow HTTP/1.1\r\nHost: a\r\n\r\n";
    let mut server = Running::start("http");
    let mut silent = connect(&server.address);
    let mut busy = [(); 50].map(|()| connect(&server.address));
    busy.iter_mut().for_each(|client| client.write_all(REQUEST).unwrap());
    // Once this one is answered, all the earlier connections have been accepted.
    let mut idle = connect(&server.address);
    idle.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
    assert_eq!(read(&mut idle, 15), b"HTTP/1.1 200 OK");

    interrupt(&server);
    for mut client in busy {
        assert!(read_all(&mut client).ends_with(b"Sorry for the wait\n"));
    }
    assert!(read_all(&mut idle).ends_with(b"netloop\n") && read_all(&mut silent).is_empty());
    drop((idle, silent));
    assert_eq!(exit_code(&mut server), Some(0));
}
