//! The examples that speak a protocol, with clients of the tests' own.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::thread;

use test_support::{MIB, at_rest, connect, eventually, ms, pattern, ping, read, read_all};

use crate::running::Running;

/// Sends `request` in pieces of `step` bytes, and returns all that comes back.
fn converse(server: &Running, request: &[u8], step: usize) -> Vec<u8> {
    let mut client = connect(&server.address);
    let mut sender = client.try_clone().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            request
                .chunks(step)
                .try_for_each(|it| sender.write_all(it))
                .and_then(|()| sender.shutdown(Shutdown::Write))
        });
        read_all(&mut client)
    })
}

fn frame(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

#[test]
fn framed_echo_returns_whole_frames_only() {
    let (server, frames) = (
        Running::start("framed_echo"),
        [frame(b""), frame(&pattern(16 * MIB)), frame(b"end")].concat(),
    );
    assert!(converse(&server, &frames, MIB) == frames);
    assert_eq!(converse(&server, &[frame(b"a"), vec![0, 0, 0, 9, 1]].concat(), 1), frame(b"a"));
    assert_eq!(
        converse(&server, &[frame(b"a"), vec![0xff; 4], frame(b"b")].concat(), 1),
        frame(b"a")
    );
}

#[test]
fn peers_that_never_read_or_never_finish_cost_little_and_slow_nobody() {
    let server = Running::start("framed_echo");
    let (mut deaf, mut unfinished) = (connect(&server.address), connect(&server.address));
    unfinished.write_all(&frame(&vec![0; 16 * MIB])[..1000]).unwrap();
    deaf.set_write_timeout(Some(ms(300))).unwrap();
    let frames = frame(&[0; 1020]).repeat(1024);
    assert!((0..1000).any(|_| deaf.write_all(&frames).is_err()), "the server never pushed back");
    at_rest(|| server.cpu());
    assert!(server.peak_memory() < 16 * MIB);
    assert_eq!(converse(&server, &frame(b"ping"), 8), frame(b"ping"));
}

#[test]
fn proxy_relays_bulk_and_a_half_close() {
    let (backend, data) = (Running::start("echo"), pattern(100 * MIB));
    let proxy = Running::spawn(
        Running::command("proxy", "127.0.0.1:0").arg(&backend.address),
        "listening on ",
    );
    ping(&mut connect(&proxy.address));
    assert!(converse(&proxy, &data, MIB) == data);
    assert!(proxy.peak_memory() < 32 * MIB);
}

#[test]
fn chat_reaches_the_others_and_drops_a_member_who_does_not_read() {
    let server = Running::start("chat");
    let [mut speaker, mut listener, mut deaf] = [(); 3].map(|()| connect(&server.address));
    at_rest(|| server.cpu());
    listener.write_all(b"hello\r\n").unwrap();
    assert_eq!(read(&mut speaker, 6), b"hello\n");
    let lines = [vec![b'x'; 1023], vec![b'\n']].concat().repeat(1024);
    for _ in 0..40 {
        speaker.write_all(&lines).unwrap();
        assert!(read(&mut listener, lines.len()) == lines);
    }
    assert_eq!(
        deaf.read_to_end(&mut Vec::new()).unwrap_err().kind(),
        std::io::ErrorKind::ConnectionReset
    );
    assert!(server.peak_memory() < 48 * MIB);
}

#[test]
fn kv_answers_every_command_however_it_is_sent() {
    let script = [
        ("PING\r\n", "+PONG"),
        ("echo \"a b\"\n", "$3\r\na b"),
        ("\r\n*3\r\n$3\r\nsEt\r\n$1\r\nk\r\n$4\r\n\r\n\0*\r\n", "+OK"),
        ("*2\r\n$3\r\nGET\r\n$1\r\nk\r\n", "$4\r\n\r\n\0*"),
        ("*0\r\n*2\r\n$000000004\r\nECHO\r\n$0\r\n\r\n", "$0\r\n"),
        ("INCR k\n", "-ERR value is not an integer or out of range"),
        ("SET k 41 NX\n", "$-1"),
        ("SET k 41 XX EX 100\n", "+OK"),
        ("INCR k\n", ":42"),
        ("TTL k\n", ":100"),
        ("SET k 9223372036854775807\n", "+OK"),
        ("TTL k\n", ":-1"),
        ("INCR k\n", "-ERR increment or decrement would overflow"),
        ("EXPIRE k -1\n", ":1"),
        ("GET k\n", "$-1"),
        ("TTL k\n", ":-2"),
        ("INCR n\n", ":1"),
        ("DEL n k n\n", ":1"),
        ("GET\n", "-ERR wrong number of arguments for 'get' command"),
        ("*1\r\n$4\r\nA\r\nB\r\n", r"-ERR unknown command 'A\r\nB'"),
        ("QUIT\nPING\n", "+OK"),
    ];
    let (server, request) = (Running::start("kv"), script.map(|it| it.0).concat());
    for step in [1, request.len()] {
        let replies = String::from_utf8(converse(&server, request.as_bytes(), step)).unwrap();
        assert_eq!(replies, script.map(|it| format!("{}\r\n", it.1)).concat());
    }
    let (long_line, long_number) = ("x".repeat(70_000), format!("*{}1\r\n", "0".repeat(100)));
    let lengths =
        ["*1\r\n$999999999\r\n", "*x\r\n", "*\r\n", "*1\rx", "*1\r\n:1\r\n", &long_number];
    for bad in lengths.into_iter().chain(["*1\r\n$1\r\nab\r\n", &long_line]) {
        assert!(converse(&server, bad.as_bytes(), 4096).starts_with(b"-ERR Protocol error: "));
    }
}

#[test]
fn kv_shares_one_key_space_expires_keys_and_buffers_for_a_client_that_reads_last() {
    let server = Running::start("kv");
    assert_eq!(
        converse(&server, b"SET k v\nPEXPIRE k 20\nSET stays v\n", 100),
        b"+OK\r\n:1\r\n+OK\r\n"
    );
    eventually(|| converse(&server, b"GET k\nGET stays\n", 100) == b"$-1\r\n$1\r\nv\r\n");

    let (mut client, text) = (connect(&server.address), "x".repeat(50_000));
    client.write_all(format!("ECHO {text}\n").repeat(1000).as_bytes()).unwrap();
    assert!(
        read(&mut client, 50_010_000) == format!("$50000\r\n{text}\r\n").repeat(1000).as_bytes()
    );
}

#[test]
fn http_answers_on_the_root_and_nowhere_else() {
    let server = Running::start("http");
    let replies = converse(
        &server,
        b"GET / HTTP/1.1\r\nHost: a\r\n\r\nGET /x HTTP/1.1\r\nHost: a\r\n\r\n",
        7,
    );
    let replies = String::from_utf8(replies).unwrap();
    assert!(
        replies
            .lines()
            .filter(|line| line.starts_with("HTTP"))
            .eq(["HTTP/1.1 200 OK", "HTTP/1.1 404 Not Found"]),
        "{replies}"
    );
}

#[test]
fn resilient_client_fails_a_request_that_is_cut_off_and_connects_again() {
    use std::io::{BufRead, BufReader, Lines};
    use std::process::Stdio;

    fn next(lines: &mut Lines<impl BufRead>) -> String {
        lines.next().unwrap().unwrap()
    }
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    socket2::SockRef::from(&listener).set_read_timeout(Some(test_support::DEADLINE)).unwrap();
    let mut client = crate::running::example("resilient_client");
    client.arg(listener.local_addr().unwrap().to_string());
    let mut client =
        client.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (client.stdin.take().unwrap(), BufReader::new(client.stdout.take().unwrap()).lines());
    let mut status = BufReader::new(client.stderr.take().unwrap()).lines();

    for (answer, printed) in [("", "error: closed by the peer"), ("1 HELLO\n", "HELLO")] {
        let mut server = listener.accept().unwrap().0;
        while next(&mut status) != "connected" {}
        input.write_all(b"hello\n").unwrap();
        assert_eq!(read(&mut server, 8), b"1 hello\n");
        server.write_all(answer.as_bytes()).unwrap();
        drop(server);
        assert_eq!(next(&mut output), printed);
    }
    drop((input, listener));
    assert!(client.wait().unwrap().success());
}
