//! The clients. Each checks every byte, and reports the server's CPU time, since it is itself as
//! busy as the server.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::thread;
use std::time::{Duration, Instant};

use super::report::quantile;
use super::system::Worker;
use super::{Scale, protocols};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(20));

pub(super) fn echo<const CONNECTIONS: usize, const SIZE: usize>(
    server: &mut Worker,
    scale: Scale,
) -> io::Result<f64> {
    let mut streams = connect(server, CONNECTIONS)?;
    let mut message = noise(SIZE);
    micros_each(server, scale, |round| {
        message[..8].copy_from_slice(&round.to_le_bytes());
        exchange(&mut streams, &message, &message)
    })
}

pub(super) fn echo_among_idle(server: &mut Worker, scale: Scale) -> io::Result<f64> {
    let mut idle = connect(server, scale.of(10_000) as usize)?;
    exchange(&mut idle, b"!", b"!")?;
    echo::<1, 64>(server, scale)
}

/// The 99th percentile of a round trip, in microseconds of real time.
pub(super) fn latency(server: &mut Worker, scale: Scale) -> io::Result<f64> {
    let (mut stream, message, mut trips) = (connect(server, 1)?, noise(64), Vec::new());
    micros_each(server, scale, |round| {
        trips.truncate(round as usize);
        let sent = Instant::now();
        exchange(&mut stream, &message, &message)
            .inspect(|_| trips.push(sent.elapsed().as_secs_f64() * 1e6))
    })?;
    Ok(quantile(trips, 0.99))
}

pub(super) fn churn(server: &mut Worker, scale: Scale) -> io::Result<f64> {
    let (address, message) = (server.address()?, noise(64));
    micros_each(server, scale, |_| exchange(&mut connect_to(address, 16)?, &message, &message))
}

pub(super) fn idle_memory(server: &mut Worker, scale: Scale) -> io::Result<f64> {
    let (address, message) = (server.address()?, noise(64));
    let visit = |_| {
        let mut stream = connect_to(address, 1)?;
        exchange(&mut stream, &message, &message).map(|_| stream)
    };
    let _first = visit(0)?;
    let before = server.memory()?;
    let held = (0..scale.of(10_000)).map(visit).collect::<io::Result<Vec<_>>>()?;
    Ok((server.memory()? - before) / held.len() as f64)
}

pub(super) fn udp_echo(server: &mut Worker, scale: Scale) -> io::Result<f64> {
    const IN_FLIGHT: usize = 32;
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(server.address()?)?;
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

pub(super) fn framed<const CONNECTIONS: usize, const DEPTH: usize, const SIZE: usize>(
    server: &mut Worker,
    scale: Scale,
) -> io::Result<f64> {
    let frame = |body: &[u8]| [&(SIZE as u32).to_be_bytes(), body].concat();
    let frames: Vec<u8> = noise(SIZE * DEPTH).chunks(SIZE).flat_map(frame).collect();
    pipelined(server, scale, CONNECTIONS, (&frames, &frames), DEPTH)
}

pub(super) fn lines(server: &mut Worker, scale: Scale) -> io::Result<f64> {
    let lines = numbered_lines(512);
    pipelined(server, scale, 16, (&lines, &lines), 512)
}

pub(super) fn feed(server: &mut Worker, scale: Scale) -> io::Result<f64> {
    let burst = protocols::FEED_MESSAGE.repeat(protocols::FEED_BURST);
    pipelined(server, scale, 1, (b"!", &burst), protocols::FEED_BURST)
}

/// Nanoseconds for each of the `depth` messages in a reply.
fn pipelined(
    server: &mut Worker,
    scale: Scale,
    connections: usize,
    (request, reply): (&[u8], &[u8]),
    depth: usize,
) -> io::Result<f64> {
    let mut streams = connect(server, connections)?;
    Ok(1e3 * micros_each(server, scale, |_| Ok(exchange(&mut streams, request, reply)? * depth))?)
}

pub(super) fn relay(server: &mut Worker, scale: Scale) -> io::Result<f64> {
    const CHUNK: usize = 256 * 1024;
    const CHUNKS_PER_ROUND: usize = 64;
    let backend = TcpListener::bind(protocols::backend_of(server.address()?))?;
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

pub(super) fn fan_out(server: &mut Worker, scale: Scale) -> io::Result<f64> {
    const BURST: usize = 100;
    let burst = numbered_lines(BURST);
    let mut streams = connect(server, 1 + protocols::MEMBERS)?;
    exchange(&mut streams, b"", protocols::WELCOME)?;
    let (speaker, members) = streams.split_at_mut(1);
    let round =
        |_| speaker[0].write_all(&burst).and_then(|()| Ok(exchange(members, b"", &burst)? * BURST));
    Ok(1e3 * micros_each(server, scale, round)?)
}

/// What `redis-benchmark -P 64 -t set,get` sends, with the replies checked.
pub(super) fn kv(server: &mut Worker, scale: Scale) -> io::Result<f64> {
    const DEPTH: usize = 64;
    let set = ("*3\r\n$3\r\nSET\r\n$16\r\nkey:__rand_int__\r\n$3\r\nxxx\r\n", "+OK\r\n");
    let get = ("*2\r\n$3\r\nGET\r\n$16\r\nkey:__rand_int__\r\n", "$3\r\nxxx\r\n");
    let batches = [set, get].map(|(request, reply)| (request.repeat(DEPTH), reply.repeat(DEPTH)));
    // redis-server's address is known before it listens.
    let address = server.address()?;
    (0..2000).find(|_| {
        TcpStream::connect(address).inspect_err(|_| thread::sleep(Duration::from_millis(5))).is_ok()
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

pub(super) fn tls_echo(server: &mut Worker, scale: Scale) -> io::Result<f64> {
    let mut streams = protocols::encrypt(connect(server, 100)?)
        .map_err(|error| io::Error::other(error.to_string()))?;
    let message = noise(64);
    micros_each(server, scale, |_| exchange(&mut streams, &message, &message))
}

pub(super) fn http(server: &mut Worker, scale: Scale) -> io::Result<f64> {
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
    server: &mut Worker,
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
    run_for(10).and_then(|_: f64| run_for(40))
}

fn connect(server: &Worker, count: usize) -> io::Result<Vec<TcpStream>> {
    connect_to(server.address()?, count)
}

fn connect_to(address: SocketAddr, count: usize) -> io::Result<Vec<TcpStream>> {
    let one = |_| {
        let stream = TcpStream::connect(address)?;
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

fn numbered_lines(count: usize) -> Vec<u8> {
    (0..count).flat_map(|number| format!("{number:063}\n").into_bytes()).collect()
}
