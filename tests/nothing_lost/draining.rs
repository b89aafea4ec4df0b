//! A graceful shutdown finishes the requests in progress, and does not wait for idle connections.

use std::io::{Read, Write};
use std::net::Shutdown;

use async_bridge::prelude::*;
use nio_loop::channel::transport::Transport;
use nio_loop::prelude::*;
use oio_loop::ThreadPerChannelEventLoopGroup;
use pipeline::prelude::*;
use test_support::{
    HOUR, MIB, connect, done, eventually, ms, ok, pattern, read, read_all, read_to_reset, secs,
};

use crate::{ANY, Backend, ask, shut_down, text};

#[test]
fn a_future_can_sleep_before_its_reply_whether_or_not_it_asks_to_be_told() {
    for asks in [true, false] {
        let bootstrap = EmbeddedChannel::builder().serve(move |mut stream| async move {
            stream.read_exact(&mut [0]).await?;
            stream.write_all(b"soon ").await?;
            if asks {
                stream.shutting_down().await?;
            }
            sleep(ms(300)).await;
            Ok(stream.write_all(b"reply").await?)
        });
        let mut channel = bootstrap.build().unwrap();
        channel.write_inbound("x");
        let ended = shut_down(&mut channel);
        channel.advance(ms(300));
        assert!(channel.read_outbound() == b"soon reply" && channel.output_ended());
        channel.close_input();
        ok(ended);
    }
}

#[test]
fn a_future_is_idle_only_when_it_has_answered_and_waits_for_nothing_else() {
    let bootstrap = EmbeddedChannel::builder().serve(async |mut stream| {
        loop {
            let mut line = String::new();
            timeout(HOUR, stream.read_line(&mut line)).await??;
            stream.write_all(line.as_bytes()).await?;
            if line == "tick\n" {
                let read_ahead = async { stream.fill_buf().await.map(drop) };
                let pause = async {
                    sleep(secs(1)).await;
                    Ok(())
                };
                async_bridge::futures_lite::future::or(read_ahead, pause).await?;
                stream.write_all(b"tock\n").await?;
            }
        }
    });
    for (before, after, reply) in [
        ("", "", ""),
        ("whole\n", "", "whole\n"),
        ("ha", "lf\n", "half\n"),
        ("tick\n", "", "tick\ntock\n"),
    ] {
        let mut channel = bootstrap.build().unwrap();
        channel.write_inbound(before);
        let ended = shut_down(&mut channel);
        channel.advance(secs(1));
        channel.write_inbound(after);
        assert_eq!(text(channel.read_outbound()), reply);
        assert!(channel.output_ended(), "{before}");
        channel.close_input();
        ok(ended);
    }
}

fn backends_still_work(group: &(impl Transport + Clone), other_loop: impl Transport + Clone) {
    let backend = Backend::new();
    let pooled = ok(Bootstrap::new(&other_loop).connect_stream(backend.address()));
    let (mut first, pool) = (backend.accept(), std::sync::Mutex::new(Some(pooled)));
    let (bootstrap, address) = (Bootstrap::new(&other_loop), backend.address());
    let server = ServerBootstrap::new(group).serve(move |mut client| {
        let (mut pooled, bootstrap) = (pool.lock().unwrap().take().unwrap(), bootstrap.clone());
        async move {
            let mut reply = String::new();
            pooled.write_all(b"?").await?;
            pooled.read_line(&mut reply).await?;
            bootstrap.connect_stream(address).await?.read_line(&mut reply).await?;
            Ok(client.write_all(reply.as_bytes()).await?)
        }
    });
    let server = server.bind(ANY).unwrap();
    let mut client = connect(server.local_addr());
    assert_eq!(read(&mut first, 1), b"?");
    let ended = group.shutdown_with(Grace::within(HOUR));
    ok(server.closed());
    first.write_all(b"old\n").unwrap();
    backend.accept().write_all(b"new\n").unwrap();
    assert_eq!(read_all(&mut client), b"old\nnew\n");
    drop((client, first));
    ok(ended);
}

#[test]
fn a_request_can_use_old_and_new_backends_on_any_loop_of_the_group() {
    let group = NioEventLoopGroup::builder().threads(3).build().unwrap();
    // The listener takes the first loop and the request the second.
    backends_still_work(&group, group.iter().last().unwrap().clone());
    let group = ThreadPerChannelEventLoopGroup::new();
    backends_still_work(&group, group.unowned());
}

#[test]
fn a_relay_goes_on_until_both_directions_have_ended() {
    let (group, backend, data) = (NioEventLoopGroup::new().unwrap(), Backend::new(), pattern(MIB));
    let address = backend.address();
    let proxy = ServerBootstrap::new(&group).on_active(move |cx| cx.relay_to(address));
    let proxy = proxy.bind(ANY).unwrap();
    let (mut client, mut upstream) = (ask(&proxy, "first"), backend.accept());
    assert_eq!(read(&mut upstream, 5), b"first");
    let ended = group.shutdown_with(Grace::within(HOUR));
    ok(proxy.closed());
    std::thread::scope(|scope| {
        scope.spawn(|| client.write_all(&data).and_then(|()| client.shutdown(Shutdown::Write)));
        assert!(read_all(&mut upstream) == data);
    });
    upstream.write_all(b"thanks").unwrap();
    drop(upstream);
    assert_eq!(read_all(&mut client), b"thanks");
    ok(ended);
}

#[test]
fn a_relay_that_the_time_out_cuts_resets_both_peers_and_fails_the_shutdown() {
    let (group, backend) = (NioEventLoopGroup::new().unwrap(), Backend::new());
    let address = backend.address();
    let proxy = ServerBootstrap::new(&group).on_active(move |cx| cx.relay_to(address));
    let (mut client, mut upstream) = (ask(&proxy.bind(ANY).unwrap(), "half"), backend.accept());
    assert_eq!(read(&mut upstream, 4), b"half");
    let error = done(group.shutdown_with(Grace::within(ms(1)))).unwrap_err();
    assert!(error.to_string().starts_with("the shutdown cut off"));
    assert_eq!([read_to_reset(&mut client), read_to_reset(&mut upstream)], [b""; 2]);
}

#[test]
fn a_pipeline_waits_for_the_rest_of_a_frame_and_not_for_its_idle_timer_or_group() {
    let room = ChannelGroup::new(Lines::new());
    let pipeline = Pipeline::new(Lines::new()).idle_timeout(Idle::Reader, HOUR);
    let mut channel = EmbeddedChannel::new(pipeline.on_message(|cx, line| {
        if line != b"no answer" {
            cx.write(line);
        }
    }));
    room.add(channel.channel());
    channel.write_inbound("ha");
    let ended = shut_down(&mut channel);
    channel.advance(secs(10));
    channel.write_inbound("lf\n no");
    channel.write_inbound("\nno ans");
    channel.write_inbound("wer\n");
    assert!(channel.read_outbound() == b"half\n no\n" && channel.output_ended());
    channel.close_input();
    ok(ended);
}

#[test]
fn a_reply_from_a_timer_or_a_handle_is_waited_for() {
    struct Delayed;
    impl ChannelHandler for Delayed {
        fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
            if bytes == b"timer" {
                cx.schedule(secs(1));
            } else {
                let channel = cx.channel();
                cx.event_loop().local().schedule(secs(1), move || channel.write("reply").unwrap());
            }
        }

        fn on_timer(&mut self, cx: &mut Context<'_>, _: ChannelTimer) {
            cx.write("reply");
        }
    }
    for request in ["timer", "handle"] {
        let mut channel = EmbeddedChannel::new(Delayed);
        channel.write_inbound(request);
        shut_down(&mut channel);
        channel.advance(secs(1));
        assert!(channel.read_outbound() == b"reply" && channel.output_ended());
    }
}

#[test]
fn a_bulk_upload_is_not_taken_for_idle_between_two_of_its_pieces() {
    let mut channel =
        EmbeddedChannel::builder().on_read(|cx, bytes| cx.write(bytes)).build().unwrap();
    channel.write_inbound(vec![0; MIB]);
    shut_down(&mut channel);
    for _ in 0..10 {
        channel.advance(ms(200));
        assert_eq!(channel.read_outbound().len(), MIB);
        channel.write_inbound(vec![0; MIB]);
    }
    channel.advance(secs(2));
    assert!(channel.read_outbound().len() == MIB && channel.output_ended());
}

#[test]
fn a_peer_that_sends_after_it_was_closed_as_idle_learns_that_nobody_reads() {
    let event_loop = NioEventLoop::new().unwrap();
    let server = ServerBootstrap::new(&event_loop).close_linger(HOUR).bind(ANY).unwrap();
    let mut client = connect(server.local_addr());
    eventually(|| event_loop.registered_channels() == 2);
    let ended = event_loop.shutdown_with(Grace::within(HOUR));
    assert_eq!(client.read(&mut [0]).unwrap(), 0);
    eventually(|| client.write_all(b"upload").is_err());
    ok(ended);
}

#[test]
fn a_request_can_still_use_a_udp_socket() {
    let event_loop = NioEventLoop::new().unwrap();
    let udp = UdpBootstrap::new(&event_loop).bind(ANY).unwrap();
    let server = ServerBootstrap::new(&event_loop).start_paused().bind(ANY).unwrap();
    let _busy = connect(server.local_addr());
    eventually(|| event_loop.registered_channels() == 3);
    event_loop.shutdown_with(Grace::within(HOUR));
    ok(server.closed());
    ok(event_loop.submit(|| ()));
    udp.send_to("x", udp.local_addr()).unwrap();
    event_loop.shutdown();
}

#[test]
fn an_upload_in_small_pieces_is_waited_for_too() {
    let mut channel = EmbeddedChannel::builder().build().unwrap();
    channel.write_inbound("piece");
    shut_down(&mut channel);
    for _ in 0..10 {
        channel.advance(ms(900));
        assert!(channel.read_outbound().is_empty() && !channel.output_ended());
        channel.write_inbound("piece");
    }
    channel.advance(secs(2));
    assert!(channel.read_outbound().is_empty() && channel.output_ended());
}

#[test]
fn a_reply_that_comes_in_pieces_is_waited_for_but_a_handle_that_is_only_kept_is_not() {
    let mut channel = EmbeddedChannel::builder().on_read(|cx, _| cx.write("0")).build().unwrap();
    let handle = channel.channel().clone();
    channel.write_inbound("go");
    shut_down(&mut channel);
    for piece in 1..10 {
        channel.advance(ms(900));
        handle.write(piece.to_string()).unwrap();
    }
    channel.advance(secs(2));
    assert!(channel.read_outbound() == b"0123456789" && channel.output_ended());
}

#[test]
fn so_is_a_request_that_we_send_in_pieces() {
    let (clock, backend) = (ManualClock::new(), Backend::new());
    let event_loop = NioEventLoop::builder().clock(clock.clone()).build().unwrap();
    let channel = ok(Bootstrap::new(&event_loop).connect(backend.address()));
    let mut peer = backend.accept();
    for piece in ["first ", "second"] {
        channel.write(piece).unwrap();
        assert_eq!(read(&mut peer, piece.len()), piece.as_bytes());
        event_loop.shutdown_with(Grace::within(HOUR));
        (0..2).for_each(|_| ok(event_loop.submit(|| ())));
    }
    channel.close();
    assert_eq!(read_all(&mut peer), b"");
}

#[test]
fn a_future_that_works_on_after_its_channel_has_closed_is_waited_for_or_counted() {
    for (work, finishes) in [(secs(1), true), (HOUR, false)] {
        let trace = test_support::Trace::default();
        let log = trace.clone();
        let bootstrap = EmbeddedChannel::builder().serve(move |mut stream| {
            let log = log.clone();
            async move {
                stream.close().await?;
                sleep(work).await;
                log.log("committed");
                Ok(())
            }
        });
        let mut channel = bootstrap.build().unwrap();
        let event_loop = channel.channel().event_loop().unwrap();
        channel.close_input();
        let ended = event_loop.shutdown_with(Grace::within(secs(5)));
        channel.advance(secs(5));
        assert_eq!((done(ended).is_ok(), trace.lines().len()), (finishes, finishes.into()));
    }
}

#[test]
fn the_backend_of_a_request_that_the_time_out_cuts_is_reset_too() {
    let (group, backend) =
        (NioEventLoopGroup::builder().threads(3).build().unwrap(), Backend::new());
    // On a loop that has no request of its own.
    ok(Bootstrap::new(group.iter().last().unwrap()).connect(backend.address()));
    let mut peer = backend.accept();
    let server = ServerBootstrap::new(&group).start_paused().bind(ANY).unwrap();
    let mut client = connect(server.local_addr());
    eventually(|| group.snapshot().channels == 3);
    assert!(done(group.shutdown_with(Grace::within(ms(20)))).is_err());
    assert_eq!([read_to_reset(&mut client), read_to_reset(&mut peer)], [b""; 2]);
}

#[test]
fn replies_that_the_time_out_discards_count_even_if_their_channel_had_failed() {
    let on_read = |cx: &mut Context<'_>, _: &[u8]| {
        cx.write("complete reply");
        cx.reset_with("on purpose");
    };
    let mut channel = EmbeddedChannel::builder().on_read(on_read).build().unwrap();
    channel.set_peer_window(0);
    channel.write_inbound("x");
    let ended = shut_down(&mut channel);
    channel.advance(secs(15));
    assert!(done(ended).is_err());
}

#[test]
fn a_request_that_waits_for_a_slow_peer_is_not_taken_for_finished() {
    use nio_loop::channel::transport::Pipe;

    let clock = ManualClock::new();
    let event_loop = DefaultEventLoop::builder().clock(clock.clone()).build().unwrap();
    let mut runner = event_loop.runner().unwrap();
    let (ours, _peer) = Pipe::pair(Address::Local("slow".into()), 1024);
    let connected = Bootstrap::new(&event_loop).adopt_stream(ours);
    runner.run_until_idle();
    let channel = ok(connected);
    channel.write(vec![0; MIB]).unwrap();
    event_loop.shutdown_with(Grace::NO_QUIET_PERIOD);
    for _ in 0..5 {
        runner.run_until_idle();
        clock.advance(secs(1));
    }
    channel.write("the rest").unwrap();
}
