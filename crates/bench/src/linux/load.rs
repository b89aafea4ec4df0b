//! The clients. Each checks every byte, and reports the server's CPU time, since it is itself as
//! busy as the server.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::thread;
use std::time::{Duration, Instant};

use super::system::{self, Serving};
use super::{Scale, protocols};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(20));

pub(super) fn echo<const CONNECTIONS: usize, const SIZE: usize>(
    server: &Serving,
    scale: Scale,
) -> io::Result<f64> {
    let mut streams = connect(server, CONNECTIONS)?;
    let mut message = noise(SIZE);
    micros_each(server, scale, |round| {
        message[..8].copy_from_slice(&round.to_le_bytes());
        exchange(&mut streams, &message, &message)
    })
}

pub(super) fn churn(server: &Serving, scale: Scale) -> io::Result<f64> {
    let message = noise(64);
    micros_each(server, scale, |_| exchange(&mut connect(server, 16)?, &message, &message))
}

pub(super) fn idle_memory(server: &Serving, scale: Scale) -> io::Result<f64> {
    let message = noise(64);
    let visit =
        |_| connect(server, 1).and_then(|mut it| exchange(&mut it, &message, &message).map(|_| it));
    let _first = visit(0)?;
    let before = system::resident(server.process)?;
    let held = (0..scale.of(10_000)).map(visit).collect::<io::Result<Vec<_>>>()?;
    Ok((system::resident(server.process)? - before) / held.len() as f64)
}

pub(super) fn udp_echo(server: &Serving, scale: Scale) -> io::Result<f64> {
    const IN_FLIGHT: usize = 32;
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(server.address)?;
    socket.set_read_timeout(PATIENCE)?;
    let (message, mut reply) = (noise(64), [0; 128]);
    micros_each(server, scale, |_| {
        (0..IN_FLIGHT).try_for_each(|_| socket.send(&message).map(drop))?;
        for _ in 0..IN_FLIGHT {
            let len = socket.recv(&mut reply)?;
            check(&reply[..len], &message)?;
        }
        Ok(IN_FLIGHT)
    })
}

pub(super) fn framed<const CONNECTIONS: usize, const DEPTH: usize>(
    server: &Serving,
    scale: Scale,
) -> io::Result<f64> {
    let frames: Vec<u8> = noise(64 * DEPTH)
        .chunks(64)
        .flat_map(|body| [&64u32.to_be_bytes(), body].concat())
        .collect();
    let mut streams = connect(server, CONNECTIONS)?;
    Ok(1e3 * micros_each(server, scale, |_| Ok(exchange(&mut streams, &frames, &frames)? * DEPTH))?)
}

pub(super) fn relay(server: &Serving, scale: Scale) -> io::Result<f64> {
    const CHUNK: usize = 256 * 1024;
    const CHUNKS_PER_ROUND: usize = 64;
    let backend = TcpListener::bind(protocols::backend_of(server.address))?;
    let (mut sender, chunk, mut received) =
        (connect(server, 1)?.remove(0), noise(CHUNK), vec![0; CHUNK]);
    let mut receiver = backend.accept()?.0;
    receiver.set_read_timeout(PATIENCE)?;
    let micros_per_chunk = micros_each(server, scale, |_| {
        thread::scope(|scope| {
            scope.spawn(|| (0..CHUNKS_PER_ROUND).try_for_each(|_| sender.write_all(&chunk)));
            (0..CHUNKS_PER_ROUND).try_for_each(|_| {
                receiver.read_exact(&mut received).and_then(|()| check(&received, &chunk))
            })
        })?;
        Ok(CHUNKS_PER_ROUND)
    })?;
    Ok(micros_per_chunk / 1e3 * ((1 << 30) / CHUNK) as f64)
}

pub(super) fn fan_out(server: &Serving, scale: Scale) -> io::Result<f64> {
    const BURST: usize = 100;
    let burst: String = (0..BURST).map(|number| format!("{number:063}\n")).collect();
    let mut streams = connect(server, 1 + protocols::MEMBERS)?;
    exchange(&mut streams, b"", protocols::WELCOME)?;
    let (speaker, members) = streams.split_at_mut(1);
    let round = |_| {
        speaker[0]
            .write_all(burst.as_bytes())
            .and_then(|()| Ok(exchange(members, b"", burst.as_bytes())? * BURST))
    };
    Ok(1e3 * micros_each(server, scale, round)?)
}

/// What `redis-benchmark -P 64 -t set,get` sends, with the replies checked.
pub(super) fn kv(server: &Serving, scale: Scale) -> io::Result<f64> {
    const DEPTH: usize = 64;
    let set = ("*3\r\n$3\r\nSET\r\n$16\r\nkey:__rand_int__\r\n$3\r\nxxx\r\n", "+OK\r\n");
    let get = ("*2\r\n$3\r\nGET\r\n$16\r\nkey:__rand_int__\r\n", "$3\r\nxxx\r\n");
    let batches = [set, get].map(|(request, reply)| (request.repeat(DEPTH), reply.repeat(DEPTH)));
    // redis-server's address is known before it listens.
    (0..2000).find(|_| {
        TcpStream::connect(server.address)
            .inspect_err(|_| thread::sleep(Duration::from_millis(5)))
            .is_ok()
    });
    let mut streams = connect(server, 50)?;
    let round = |_| {
        batches
            .iter()
            .map(|(requests, replies)| {
                Ok(exchange(&mut streams, requests.as_bytes(), replies.as_bytes())? * DEPTH)
            })
            .sum()
    };
    Ok(1e3 * micros_each(server, scale, round)?)
}

pub(super) fn tls_echo(server: &Serving, scale: Scale) -> io::Result<f64> {
    let mut streams = protocols::encrypt(connect(server, 100)?)
        .map_err(|error| io::Error::other(error.to_string()))?;
    let message = noise(64);
    micros_each(server, scale, |_| exchange(&mut streams, &message, &message))
}

pub(super) fn http(server: &Serving, scale: Scale) -> io::Result<f64> {
    let (request, response) = (
        b"GET / HTTP/1.1\r\nHost: bench\r\n\r\n",
        b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello",
    );
    let mut streams = connect(server, 100)?;
    micros_each(server, scale, |_| exchange(&mut streams, request, response))
}

/// Repeats `round`, which returns how many requests it made: first to warm up, and then on the
/// clock.
fn micros_each(
    server: &Serving,
    scale: Scale,
    mut round: impl FnMut(u64) -> io::Result<usize>,
) -> io::Result<f64> {
    let mut run_for = |millis| {
        let (started, cpu, mut requests) = (Instant::now(), server.cpu()?, 0);
        while requests == 0 || started.elapsed() < Duration::from_millis(scale.of(millis)) {
            requests += round(requests as u64)?;
        }
        Ok((server.cpu()? - cpu).as_secs_f64() * 1e6 / requests as f64)
    };
    run_for(150).and_then(|_: f64| run_for(700))
}

fn connect(server: &Serving, count: usize) -> io::Result<Vec<TcpStream>> {
    let one = |_| {
        let stream = TcpStream::connect(server.address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(PATIENCE)?;
        Ok(stream)
    };
    (0..count).map(one).collect()
}

/// Sends on every stream, and then reads from every stream. Returns how many there are.
fn exchange(
    streams: &mut [impl Read + Write],
    request: &[u8],
    expected: &[u8],
) -> io::Result<usize> {
    streams.iter_mut().try_for_each(|stream| stream.write_all(request))?;
    let mut reply = vec![0; expected.len()];
    streams.iter_mut().try_for_each(|stream| {
        stream.read_exact(&mut reply).and_then(|()| check(&reply, expected))
    })?;
    Ok(streams.len())
}

fn check(reply: &[u8], expected: &[u8]) -> io::Result<()> {
    if reply == expected { Ok(()) } else { Err(io::Error::other("the server's reply is wrong")) }
}

fn noise(len: usize) -> Vec<u8> {
    (0..len as u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}
