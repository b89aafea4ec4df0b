//! The clients. Each checks every byte, and reports the server's CPU time, since it is itself as
//! busy as the server.

use std::io::{self, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use super::Scale;
use super::system::{self, Serving};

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

/// Repeats `round`, which returns how many requests it made: first to warm up, and then on the clock.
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
fn exchange(streams: &mut [TcpStream], request: &[u8], expected: &[u8]) -> io::Result<usize> {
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
