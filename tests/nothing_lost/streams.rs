//! The same for futures.

use std::future::pending;
use std::io::ErrorKind;

use async_bridge::prelude::*;
use nio_loop::prelude::*;
use test_support::{
    HOUR, Trace, connect, done, fail, ms, ok, pattern, read, read_all, read_to_reset,
};

use crate::{ANY, Backend, ask};

#[test]
fn a_future_that_fails_or_panics_resets_after_what_it_wrote() {
    async fn write_and_drop(mut stream: ChannelStream) -> Result<u8, BoxError> {
        let mut ending = [0];
        stream.read_exact(&mut ending).await?;
        stream.write_all(&pattern(500)).await?;
        Ok(ending[0])
    }
    let event_loop = NioEventLoop::new().unwrap();
    let server = ServerBootstrap::new(&event_loop).serve(async |stream| {
        let ending = write_and_drop(stream).await?;
        sleep(ms(1)).await;
        match ending {
            b'e' => Err("gave up".into()),
            b'p' => fail("x"),
            _ => Ok(()),
        }
    });
    let server = server.bind(ANY).unwrap();
    assert_eq!(read_to_reset(&mut ask(&server, "e")), pattern(500));
    assert_eq!(read_to_reset(&mut ask(&server, "p")), pattern(500));
    assert_eq!(read_all(&mut ask(&server, "o")), pattern(500));
}

#[test]
fn a_served_future_that_fails_resets_its_backend_too() {
    let (event_loop, backend) = (NioEventLoop::new().unwrap(), Backend::new());
    let address = backend.address();
    let bootstrap = Bootstrap::new(&event_loop);
    let server = ServerBootstrap::new(&event_loop).serve(move |_client| {
        let connecting = bootstrap.connect_stream(address);
        async move {
            let mut upstream = connecting.await?;
            upstream.write_all(b"half").await?;
            Err("gave up".into())
        }
    });
    let _client = connect(server.bind(ANY).unwrap().local_addr());
    assert_eq!(read_to_reset(&mut backend.accept()), b"half");
    // The bootstrap in the closure would keep the loop running.
    event_loop.shutdown();
}

#[test]
fn a_connected_stream_ends_cleanly_only_if_its_future_goes_well() {
    let (event_loop, backend) = (NioEventLoop::new().unwrap(), Backend::new());
    for ending in ["ok", "error", "panic", "cancel", "time-out"] {
        let connecting = Bootstrap::new(&event_loop).connect_stream(backend.address());
        let running = event_loop.spawn(async move || -> Result<(), BoxError> {
            let mut stream = connecting.await?;
            stream.write_all(b"half").await?;
            let keep = async move {
                let _stream = stream;
                pending::<()>().await;
            };
            match ending {
                "error" => return Err("gave up".into()),
                "panic" => fail("x"),
                "cancel" => keep.await,
                "time-out" => assert!(timeout(ms(1), keep).await.is_err()),
                _ => {}
            }
            Ok(())
        });
        let mut peer = backend.accept();
        assert_eq!(read(&mut peer, 4), b"half");
        assert!(ending != "cancel" || running.cancel());
        let read_rest = if ending == "ok" { read_all } else { read_to_reset };
        assert_eq!(read_rest(&mut peer), b"", "{ending}");
    }
}

/// Writes five bytes to a peer that has no room, and logs what `flush` or `close` then says.
fn blocked_writer(closes: bool) -> (EmbeddedChannel, Trace) {
    let trace = Trace::default();
    let log = trace.clone();
    let bootstrap = EmbeddedChannel::builder().serve(move |mut stream| {
        let log = log.clone();
        async move {
            stream.read_exact(&mut [0]).await?;
            stream.write_all(b"bytes").await?;
            for _ in 0..2 {
                let outcome = if closes { stream.close().await } else { stream.flush().await };
                log.log(format!("{:?}", outcome.map_err(|error| error.kind())));
            }
            pending().await
        }
    });
    let mut channel = bootstrap.build().unwrap();
    channel.set_peer_window(0);
    channel.write_inbound("x");
    (channel, trace)
}

#[test]
fn flush_and_close_wait_for_the_system() {
    for closes in [false, true] {
        let (mut channel, trace) = blocked_writer(closes);
        channel.set_peer_window(4);
        trace.assert_is("");
        channel.set_peer_window(5);
        trace.assert_is("Ok(()); Ok(())");
        assert!(channel.read_outbound() == b"bytes" && channel.output_ended() == closes);
    }
}

#[test]
fn flush_and_close_fail_on_a_channel_that_was_reset() {
    for closes in [false, true] {
        let (mut channel, trace) = blocked_writer(closes);
        channel.reset();
        assert_eq!(trace.lines(), ["Err(ConnectionReset)"; 2]);
    }
}

#[test]
fn a_stream_off_its_loop_waits_for_the_system_and_hears_of_a_reset() {
    let (event_loop, backend) = (NioEventLoop::new().unwrap(), Backend::new());
    let mut stream = ok(Bootstrap::new(&event_loop).connect_stream(backend.address()));
    let mut peer = backend.accept();
    ok(stream.write_all(b"bytes"));
    ok(stream.flush());
    assert_eq!(event_loop.snapshot().bytes_written, 5);
    assert_eq!(read(&mut peer, 5), b"bytes");
    crate::reset(peer);
    assert!(done(stream.read(&mut [0])).is_err());
    assert_eq!(done(stream.flush()).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert_eq!(done(stream.close()).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn a_shutdown_waits_for_an_upload_through_a_connected_stream() {
    let (event_loop, backend) = (NioEventLoop::new().unwrap(), Backend::new());
    let connecting = Bootstrap::new(&event_loop).connect_stream(backend.address());
    let here = event_loop.to_loop();
    event_loop.spawn(async move || -> Result<(), BoxError> {
        let mut stream = connecting.await?;
        stream.write_all(b"first ").await?;
        here.shutdown_with(Grace::within(HOUR));
        sleep(ms(10)).await;
        Ok(stream.write_all(b"second").await?)
    });
    assert_eq!(read_all(&mut backend.accept()), b"first second");
    ok(event_loop.termination());
}
