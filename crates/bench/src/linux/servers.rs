//! Echo servers. Each prints its address, and serves until it is killed.

use std::hint::black_box;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Once;
use std::thread;

use mio::{Events, Interest, Poll, Token};
use nio_loop::channel::transport::Transport;
use nio_loop::prelude::*;
use oio_loop::ThreadPerChannelEventLoopGroup;
use slab::Slab;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::Outcome;
use super::tasks::tokio_runtime;

pub(super) const ANY: &str = "127.0.0.1:0";
const FLOOD: usize = 1000;

pub(super) fn netloop_echo<const LOOPS: usize>() -> Outcome<()> {
    echo_on(&NioEventLoopGroup::builder().threads(LOOPS).build()?)
}

/// On the process's only thread, as Tokio's server and the limit are.
pub(super) fn netloop_echo_on_main() -> Outcome<()> {
    let event_loop = NioEventLoop::new()?;
    let runner = event_loop.runner()?;
    let server = echo(&event_loop).bind(ANY)?;
    println!("{}", server.local_addr());
    runner.run();
    Ok(())
}

/// What each task of a flood does.
fn toil(state: u64) -> u64 {
    (0..300).fold(black_box(state), |state, _| (state ^ state >> 7).wrapping_mul(31))
}

pub(super) fn netloop_flooded() -> Outcome<()> {
    fn again(state: u64) {
        Local::current().unwrap().execute(move || again(toil(state))).unwrap();
    }
    let event_loop = NioEventLoop::new()?;
    (0..FLOOD).try_for_each(|_| event_loop.execute(|| again(1)))?;
    echo_on(&event_loop)
}

pub(super) fn tokio_flooded() -> Outcome<()> {
    let flood = async || {
        for _ in std::iter::successors(Some(1), |state| Some(toil(*state))) {
            tokio::task::yield_now().await;
        }
    };
    let started = Once::new();
    tokio_serve(|stream| {
        started.call_once(|| (0..FLOOD).for_each(|_| drop(tokio::spawn(flood()))));
        tokio_copy::<1024>(stream)
    })
}

pub(super) fn netloop_oio_echo() -> Outcome<()> {
    echo_on(&ThreadPerChannelEventLoopGroup::new())
}

fn echo_on(group: &impl Transport) -> Outcome<()> {
    netloop_serve(echo(group))
}

fn echo(group: &impl Transport) -> ServerBootstrap {
    ServerBootstrap::new(group).on_read(|cx, bytes| cx.write(bytes))
}

pub(super) fn netloop_serve(bootstrap: ServerBootstrap) -> Outcome<()> {
    let server = bootstrap.bind(ANY)?;
    println!("{}", server.local_addr());
    Ok(server.closed().wait()?)
}

pub(super) fn netloop_udp() -> Outcome<()> {
    let echo = UdpBootstrap::new(&NioEventLoopGroup::new()?)
        .on_datagram(|socket, it| _ = socket.send_to(it.bytes, it.sender));
    let socket = echo.bind(ANY)?;
    println!("{}", socket.local_addr());
    Ok(socket.closed().wait()?)
}

/// A listener with a long backlog, whose connections inherit `TCP_NODELAY`, as netloop's do.
pub(super) fn listen() -> io::Result<std::net::TcpListener> {
    let listener = std::net::TcpListener::bind(ANY)?;
    let socket = socket2::SockRef::from(&listener);
    socket.set_tcp_nodelay(true)?;
    socket.listen(i32::MAX)?;
    println!("{}", listener.local_addr()?);
    Ok(listener)
}

pub(super) fn tokio_serve<F>(serve: impl Fn(tokio::net::TcpStream) -> F) -> Outcome<()>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    tokio_runtime().block_on(async {
        let listener = listen()?;
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            tokio::spawn(serve(listener.accept().await?.0));
        }
    })
}

/// A large buffer starts on a page, as netloop's does, since the kernel copies to it faster.
fn aligned(storage: &mut Vec<u8>, len: usize) -> &mut [u8] {
    let alignment = if len > 4096 { 4096 } else { 1 };
    *storage = vec![0; len + alignment - 1];
    let start = storage.as_ptr().addr().wrapping_neg() % alignment;
    &mut storage[start..start + len]
}

/// Each row gets a buffer that suits it.
pub(super) fn tokio_echo<const BUFFER: usize>() -> Outcome<()> {
    tokio_serve(tokio_copy::<BUFFER>)
}

pub(super) async fn tokio_copy<const BUFFER: usize>(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut storage = Vec::new();
    let buffer = aligned(&mut storage, BUFFER);
    while let count @ 1.. = stream.read(buffer).await? {
        stream.write_all(&buffer[..count]).await?;
    }
    Ok(())
}

/// Owns no buffer while it is idle.
pub(super) fn tokio_frugal_echo() -> Outcome<()> {
    tokio_serve(async |mut stream| {
        loop {
            std::future::poll_fn(|cx| stream.poll_read_ready(cx)).await?;
            let mut buffer = Vec::with_capacity(1024);
            match stream.try_read_buf(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(_) => stream.write_all(&buffer).await?,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
    })
}

pub(super) fn tokio_udp() -> Outcome<()> {
    tokio_runtime().block_on(async {
        let (socket, mut buffer) = (tokio::net::UdpSocket::bind(ANY).await?, vec![0; 65_536]);
        println!("{}", socket.local_addr()?);
        loop {
            let (len, sender) = socket.recv_from(&mut buffer).await?;
            socket.send_to(&buffer[..len], sender).await?;
        }
    })
}

/// One read and one write for each event. It has no queue, so it spins if the peer is slow.
pub(super) fn bare_echo() -> Outcome<()> {
    const LISTENER: Token = Token(usize::MAX);
    let (listener, mut poll) = (listen()?, Poll::new()?);
    listener.set_nonblocking(true)?;
    let mut listener = mio::net::TcpListener::from_std(listener);
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let (mut streams, mut events, mut storage) =
        (Slab::new(), Events::with_capacity(1024), Vec::new());
    let buffer = aligned(&mut storage, 128 * 1024);
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            polled => polled?,
        }
        for event in &events {
            if event.token() == LISTENER {
                while let Ok((mut stream, _)) = listener.accept() {
                    poll.registry().register(
                        &mut stream,
                        Token(streams.vacant_key()),
                        Interest::READABLE,
                    )?;
                    streams.insert(stream);
                }
                continue;
            }
            let stream = &mut streams[event.token().0];
            let count = stream.read(buffer).unwrap_or(0);
            let mut unsent = &buffer[..count];
            while !unsent.is_empty() {
                unsent = &unsent[stream.write(unsent).or_else(|it| {
                    if it.kind() == ErrorKind::WouldBlock { Ok(0) } else { Err(it) }
                })?..];
            }
            if event.is_read_closed() {
                streams.remove(event.token().0);
            }
        }
    }
}

pub(super) fn thread_echo() -> Outcome<()> {
    for stream in listen()?.incoming() {
        let mut stream = stream?;
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = stream.read(&mut buffer) {
                stream.write_all(&buffer[..count])?;
            }
            io::Result::Ok(())
        });
    }
    Ok(())
}

pub(super) fn bare_udp() -> Outcome<()> {
    let (socket, mut buffer) = (std::net::UdpSocket::bind(ANY)?, vec![0; 65_536]);
    println!("{}", socket.local_addr()?);
    loop {
        let (len, sender) = socket.recv_from(&mut buffer)?;
        socket.send_to(&buffer[..len], sender)?;
    }
}
