//! The examples, run as users run them.

use std::io::Write;
use std::net::Shutdown;
use std::process::Command;
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use test_support::{MIB, at_rest, connect, eventually, ms, pattern, ping, read_all};

use crate::running::{Running, example};

const ALL: [&str; 8] =
    ["echo", "oio_echo", "framed_echo", "kv", "proxy", "chat", "tls_echo", "http"];
const SERVERS: [&str; 2] = ["echo", "oio_echo"];

#[test]
fn a_hundred_mebibytes_come_back_intact_after_a_half_close() {
    let data = pattern(100 * MIB);
    for server in SERVERS.map(Running::start) {
        let mut client = connect(&server.address);
        let mut sender = client.try_clone().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                sender.write_all(&data).and_then(|()| sender.shutdown(Shutdown::Write)).unwrap()
            });
            assert!(read_all(&mut client) == data);
        });
    }
}

#[test]
fn a_client_that_never_reads_costs_little_memory_and_no_cpu() {
    for server in SERVERS.map(Running::start) {
        let mut client = connect(&server.address);
        client.set_write_timeout(Some(ms(300))).unwrap();
        assert!(
            (0..1000).any(|_| client.write_all(&[0; MIB]).is_err()),
            "the server never pushed back"
        );
        at_rest(|| server.cpu());
        assert!(server.peak_memory() < 32 * MIB);
        ping(&mut connect(&server.address));
    }
}

#[test]
fn echo_holds_ten_thousand_connections() {
    crate::limit_descriptors(None);
    let server = Running::start("echo");
    let open = |_| {
        let mut client = connect(&server.address);
        ping(&mut client);
        client
    };
    (0..10_000).map(open).collect::<Vec<_>>().iter_mut().for_each(ping);
    assert!(server.peak_memory() < 32 * MIB);
}

#[test]
fn a_signal_closes_the_clients_and_exits_with_zero() {
    for (name, signal) in
        SERVERS.into_iter().flat_map(|name| [(name, Signal::INT), (name, Signal::TERM)])
    {
        let mut server = Running::start(name);
        let mut client = connect(&server.address);
        ping(&mut client);
        kill_process(Pid::from_child(&server.child), signal).unwrap();
        assert_eq!(read_all(&mut client), b"");
        drop(client);
        eventually(|| server.child.try_wait().unwrap().is_some());
        assert_eq!(server.child.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn every_server_exits_with_zero_on_a_signal() {
    for mut server in ALL.map(Running::start) {
        kill_process(Pid::from_child(&server.child), Signal::TERM).unwrap();
        eventually(|| server.child.try_wait().unwrap().is_some());
        assert_eq!(server.child.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn a_bad_or_busy_address_is_explained_in_one_line() {
    let busy = Running::start("echo");
    for name in ALL {
        for (address, cause) in
            [("nonsense", "is not an address"), (&busy.address, "Address already in use")]
        {
            let output = Running::command(name, address).output().unwrap();
            let message = String::from_utf8(output.stderr).unwrap();
            assert!(
                output.status.code() == Some(1)
                    && message.lines().count() == 1
                    && message.contains(cause),
                "{message}"
            );
        }
    }
}

#[test]
fn the_examples_without_sockets_run_to_their_end() {
    let printed = |command: &mut Command| {
        let output = command.output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(
        printed(&mut example("timer_service")),
        "forgetful expired\ndiligent expired\ndone\n"
    );
    let own_loop = printed(&mut example("own_loop"));
    assert!(own_loop.lines().filter(|line| !line.starts_with("frame")).eq([
        "tail task",
        "timer",
        "shutdown hook"
    ]));
    let timeline = printed(&mut example("timeline"));
    for phase in ["select", "I/O", "timers", "tasks", "tail", "shutdown"] {
        assert!(timeline.contains(&format!("µs  {phase} ")), "no {phase} in:\n{timeline}");
    }
    assert_eq!(printed(example("child_pipe").args(["echo", "hello"])), "6 bytes\nexit status: 0\n");
}
