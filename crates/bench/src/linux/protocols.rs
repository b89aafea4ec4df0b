//! Servers that do more than echo bytes: frames, relays, broadcasts, TLS and HTTP.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, LazyLock, mpsc};
use std::thread;

use async_bridge::{HyperRuntime, Serve};
use futures_util::{FutureExt, SinkExt, StreamExt};
use http_body_util::Full;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use nio_loop::prelude::*;
use pipeline::prelude::*;
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice};
use tls::rustls::pki_types::pem::PemObject;
use tls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tls::rustls::{self, ClientConnection, StreamOwned};
use tls::{TlsServer, TlsSetting};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::broadcast;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinHandle;
use tokio_util::bytes::BytesMut;
use tokio_util::codec::{Decoder, Encoder, Framed, LengthDelimitedCodec, LinesCodec};

use super::Outcome;
use super::servers::{listen, netloop_serve, tokio_copy, tokio_serve};

pub(super) const MEMBERS: usize = 1000;
pub(super) const FEED_BURST: usize = 10_000;
pub(super) const FEED_MESSAGE: [u8; 64] = [b'x'; 64];
pub(super) const WELCOME: &[u8] = b"welcome\n";
pub(super) const IDENTITY_VARIABLE: &str = "NETLOOP_BENCH_IDENTITY";

/// A certificate and key that the first process makes, and its workers are given.
pub(super) static IDENTITY: LazyLock<String> = LazyLock::new(|| {
    std::env::var(IDENTITY_VARIABLE).unwrap_or_else(|_| {
        let made =
            rcgen::generate_simple_self_signed(["localhost".into()]).expect("the name is valid");
        made.cert.pem() + &made.signing_key.serialize_pem()
    })
});

fn bootstrap() -> Outcome<ServerBootstrap> {
    Ok(ServerBootstrap::new(&NioEventLoopGroup::new()?))
}

pub(super) fn netloop_framed() -> Outcome<()> {
    netloop_serve(bootstrap()?.handler(|| {
        Pipeline::new(LengthField::new(Width::U32)).on_message(|cx, frame| cx.write(frame))
    }))
}

pub(super) fn tokio_framed() -> Outcome<()> {
    tokio_serve(|stream| tokio_frames(stream, LengthDelimitedCodec::new(), BytesMut::freeze))
}

pub(super) fn tokio_lines() -> Outcome<()> {
    tokio_serve(|stream| tokio_frames(stream, LinesCodec::new(), std::convert::identity))
}

/// Flushes only when no frame is ready, and has buffers that take a whole batch.
async fn tokio_frames<C, Reply>(
    stream: tokio::net::TcpStream,
    codec: C,
    reply: impl Fn(C::Item) -> Reply,
) -> io::Result<()>
where
    C: Decoder<Error: Into<BoxError>> + Encoder<Reply, Error: Into<BoxError>>,
{
    let mut framed = Framed::with_capacity(stream, codec, 64 * 1024);
    framed.set_backpressure_boundary(64 * 1024);
    while let Some(mut frame) = framed.next().await.map(Some) {
        while let Some(ready) = frame {
            let reply = reply(ready.map_err(io::Error::other)?);
            framed.feed(reply).await.map_err(io::Error::other)?;
            frame = framed.next().now_or_never().flatten();
        }
        framed.flush().await.map_err(io::Error::other)?;
    }
    Ok(())
}

pub(super) fn netloop_lines() -> Outcome<()> {
    netloop_serve(
        bootstrap()?.handler(|| Pipeline::new(Lines::new()).on_message(|cx, line| cx.write(line))),
    )
}

pub(super) fn netloop_five_stages() -> Outcome<()> {
    /// Counts the bytes that go by, in both directions.
    struct Tally(usize);
    impl Stage<Frame, Frame> for Tally {
        type In = Frame;
        type Out = Frame;

        fn inbound<'a>(
            &mut self,
            _: &mut MessageContext<'_, '_, Frame>,
            Inbound(line): Inbound<'a, Frame>,
        ) -> Result<Option<&'a [u8]>, BoxError> {
            self.0 += line.len();
            Ok(Some(line))
        }

        fn outbound(
            &mut self,
            line: &[u8],
            mut below: impl FnMut(&[u8]) -> Result<(), BoxError>,
        ) -> Result<(), BoxError> {
            self.0 += line.len();
            below(line)
        }
    }
    netloop_serve(bootstrap()?.handler(|| {
        let counted = Pipeline::new(Lines::new()).stage(Tally(0)).stage(Tally(0));
        counted.stage(Tally(0)).stage(Tally(0)).stage(Utf8).on_message(|cx, line| cx.write(line))
    }))
}

/// A thread that passes a burst of messages to each sink that it is sent.
fn feeder<Sink: Send + 'static>(write: impl Fn(&Sink) + Send + 'static) -> mpsc::Sender<Sink> {
    let (sender, sinks) = mpsc::channel();
    thread::spawn(move || sinks.iter().for_each(|sink| (0..FEED_BURST).for_each(|_| write(&sink))));
    sender
}

pub(super) fn netloop_feed() -> Outcome<()> {
    let feeder = feeder(|channel: &Channel| channel.write(FEED_MESSAGE).unwrap());
    netloop_serve(bootstrap()?.on_read(move |cx, _| feeder.send(cx.channel()).unwrap()))
}

/// The messages are passed by value, and all that wait are gathered into one write.
pub(super) fn tokio_feed() -> Outcome<()> {
    let feeder = feeder(|sink: &UnboundedSender<_>| sink.send(FEED_MESSAGE).unwrap());
    tokio_serve(|stream| {
        let ((mut reader, mut writer), feeder) = (stream.into_split(), feeder.clone());
        let (sink, mut messages) = tokio::sync::mpsc::unbounded_channel();
        tokio::spawn(async move {
            while reader.read_u8().await.is_ok() {
                feeder.send(sink.clone()).unwrap();
            }
        });
        async move {
            let mut batch = Vec::new();
            while messages.recv_many(&mut batch, FEED_BURST).await > 0 {
                writer.write_all(batch.as_flattened()).await?;
                batch.clear();
            }
            Ok(())
        }
    })
}

/// A proxy's backend has its port, on another loopback address.
pub(super) fn backend_of(proxy: SocketAddr) -> SocketAddr {
    ([127, 0, 0, 2], proxy.port()).into()
}

pub(super) fn netloop_relay() -> Outcome<()> {
    netloop_serve(
        bootstrap()?.on_active(|cx| {
            cx.relay_to(backend_of(cx.local_addr().and_then(|it| it.inet()).unwrap()))
        }),
    )
}

pub(super) fn tokio_relay<const BUFFER: usize>() -> Outcome<()> {
    tokio_serve(async |mut client| {
        let mut backend = tokio::net::TcpStream::connect(backend_of(client.local_addr()?)).await?;
        backend.set_nodelay(true)?;
        tokio::io::copy_bidirectional_with_sizes(&mut client, &mut backend, BUFFER, BUFFER)
            .await
            .map(drop)
    })
}

/// One direction of one connection, with blocking calls.
pub(super) fn bare_relay() -> Outcome<()> {
    listen()?.incoming().try_for_each(|client| splice_all(&client?))
}

fn splice_all(client: &TcpStream) -> Outcome<()> {
    let (backend, (reader, writer)) =
        (TcpStream::connect(backend_of(client.local_addr()?))?, io::pipe()?);
    backend.set_nodelay(true)?;
    let capacity = fcntl_setpipe_size(&reader, 1 << 20)?;
    while let mut left @ 1.. = splice(client, None, &writer, None, capacity, SpliceFlags::empty())?
    {
        while left > 0 {
            left -= splice(&reader, None, &backend, None, left, SpliceFlags::empty())?;
        }
    }
    Ok(())
}

pub(super) fn netloop_fan_out() -> Outcome<()> {
    struct Member(ChannelGroup<Lines>);
    impl MessageHandler<Frame> for Member {
        fn on_active(&mut self, cx: &mut MessageContext<'_, '_, Frame>) {
            self.0.add(&cx.channel());
            cx.write(WELCOME.trim_ascii_end());
        }

        fn on_message(&mut self, cx: &mut MessageContext<'_, '_, Frame>, line: &[u8]) {
            self.0.broadcast_if(line, |member| member != cx.id()).unwrap();
        }
    }
    let room = ChannelGroup::new(Lines::new());
    netloop_serve(
        bootstrap()?.handler(move || Pipeline::new(Lines::new()).handler(Member(room.clone()))),
    )
}

/// Each member gathers all that is waiting into one write.
pub(super) fn tokio_fan_out() -> Outcome<()> {
    let room = broadcast::Sender::<(SocketAddr, Bytes)>::new(1024);
    tokio_serve(|stream| {
        let (room, mut messages) = (room.clone(), room.subscribe());
        async move {
            let (own, (reader, mut writer)) = (stream.peer_addr()?, stream.into_split());
            let writing: JoinHandle<io::Result<()>> = tokio::spawn(async move {
                let mut batch = WELCOME.to_vec();
                loop {
                    writer.write_all(&batch).await?;
                    batch.clear();
                    let first = messages.recv().await.map_err(io::Error::other)?;
                    let waiting = std::iter::once(first)
                        .chain(std::iter::from_fn(|| messages.try_recv().ok()));
                    waiting
                        .filter(|(sender, _)| *sender != own)
                        .for_each(|(_, line)| batch.extend_from_slice(&line));
                }
            });
            tokio::task::unconstrained(async move {
                let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
                while let Ok(1..) = reader.read_until(b'\n', &mut line).await {
                    let _ = room.send((own, std::mem::take(&mut line).into()));
                }
            })
            .await;
            writing.abort();
            Ok(())
        }
    })
}

/// Writes what the first connection sends to all the others, unparsed.
pub(super) fn bare_fan_out() -> Outcome<()> {
    let welcome = |stream: io::Result<TcpStream>| {
        stream.and_then(|mut it| it.write_all(WELCOME).map(|()| it))
    };
    let (listener, mut buffer) = (listen()?, vec![0; 64 * 1024]);
    loop {
        let room = listener.incoming().take(1 + MEMBERS).map(welcome);
        let mut streams = room.collect::<io::Result<Vec<_>>>()?;
        while let count @ 1.. = streams[0].read(&mut buffer)? {
            streams[1..].iter_mut().try_for_each(|member| member.write_all(&buffer[..count]))?;
        }
    }
}

pub(super) fn netloop_tls() -> Outcome<()> {
    netloop_serve(
        bootstrap()?
            .tls(TlsServer::from_pem(&*IDENTITY, &*IDENTITY)?)
            .on_read(|cx, bytes| cx.write(bytes))
            .on_inactive(|_, _| ()),
    )
}

pub(super) fn tokio_tls() -> Outcome<()> {
    let (certificate, key) = (
        CertificateDer::from_pem_slice(IDENTITY.as_bytes())?,
        PrivateKeyDer::from_pem_slice(IDENTITY.as_bytes())?,
    );
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()?
    .with_no_client_auth()
    .with_single_cert(vec![certificate], key)?;
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    tokio_serve(|stream| {
        acceptor.accept(stream).then(async |stream| tokio_copy::<1024>(stream?).await)
    })
}

pub(super) fn encrypt(
    streams: Vec<TcpStream>,
) -> Outcome<Vec<StreamOwned<ClientConnection, TcpStream>>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(IDENTITY.as_bytes())?)?;
    let config = Arc::new(
        rustls::ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth(),
    );
    let wrap = |stream| {
        Ok(StreamOwned::new(
            ClientConnection::new(config.clone(), "localhost".try_into()?)?,
            stream,
        ))
    };
    streams.into_iter().map(wrap).collect()
}

/// The same hyper, with the same settings, on either runtime.
macro_rules! serve_http {
    ($stream:expr, $executor:expr, $timer:expr) => {{
        let hello = async |_| {
            Ok::<_, Infallible>(hyper::Response::new(Full::new(Bytes::from_static(b"hello"))))
        };
        let mut http = auto::Builder::new($executor);
        http.http1().timer($timer).auto_date_header(false);
        http.serve_connection($stream, hyper::service::service_fn(hello)).await
    }};
}

pub(super) fn netloop_http() -> Outcome<()> {
    netloop_serve(
        bootstrap()?.serve(async |stream| serve_http!(stream, HyperRuntime, HyperRuntime)),
    )
}

pub(super) fn tokio_http() -> Outcome<()> {
    tokio_serve(async |stream| {
        serve_http!(TokioIo::new(stream), TokioExecutor::new(), TokioTimer::new())
            .map_err(io::Error::other)
    })
}
