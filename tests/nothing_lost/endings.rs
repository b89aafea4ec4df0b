//! A clean end is earned, and `Ok` means that it happened.

use std::io::{ErrorKind, Write};

use nio_loop::prelude::*;
use pipeline::prelude::*;
use test_support::{
    Gate, MIB, Trace, connect, done, eventually, fail, ms, ok, pattern, read, read_to_reset, secs,
};

use crate::{ANY, Backend, ask, reset};

/// The loop waits meanwhile, since a reset that comes at once can fail the connect itself.
fn connect_unseen(event_loop: &NioEventLoop, server: &Server) -> std::net::TcpStream {
    let _gate = Gate::close(|task| event_loop.execute(task));
    connect(server.local_addr())
}

#[test]
fn an_upload_to_a_backend_that_refuses_ends_in_a_reset() {
    let (event_loop, refuses) = (NioEventLoop::new().unwrap(), "local:refuses");
    let proxy = ServerBootstrap::new(&event_loop).on_active(move |cx| cx.relay_to(refuses));
    let mut client = connect_unseen(&event_loop, &proxy.bind(ANY).unwrap());
    let uploaded = (0..64).try_for_each(|_| client.write_all(&[0; MIB]));
    let error = uploaded.unwrap_err().kind();
    assert!([ErrorKind::ConnectionReset, ErrorKind::BrokenPipe].contains(&error));
}

#[test]
fn an_abort_with_bytes_queued_is_a_reset_and_fails_an_earlier_close() {
    let (event_loop, backend) = (NioEventLoop::new().unwrap(), Backend::new());
    let channel = ok(Bootstrap::new(&event_loop).connect(backend.address()));
    let (mut peer, data) = (backend.accept(), pattern(28 * MIB));
    channel.write(&data).unwrap();
    let closed = channel.close();
    assert!(read(&mut peer, 1000) == data[..1000]);
    ok(channel.abort());
    assert!(data[1000..].starts_with(&read_to_reset(&mut peer)));
    assert_eq!(done(closed).unwrap_err().to_string(), "the channel was aborted");
}

#[test]
fn whatever_the_owner_did_not_choose_is_a_reset_after_the_complete_replies() {
    let event_loop = NioEventLoop::new().unwrap();
    let workers = DefaultEventExecutor::new();
    let handler = move || {
        let workers = workers.clone();
        let pipeline = Pipeline::new(Lines::new()).stage(Utf8);
        pipeline.on_message(move |cx, line| match line {
            "panic" => fail("x"),
            "job panics" => cx.offload(&workers, || fail("x"), |_, (): ()| ()),
            "two lines" => cx.write("a\nb"),
            "bad address" => cx.relay_to("nonsense"),
            _ => cx.write(line),
        })
    };
    let server = ServerBootstrap::new(&event_loop).max_unread(20).handler(handler);
    let server = server.bind(ANY).unwrap();
    for cause in ["panic\n", "job panics\n", "two lines\n", "bad address\n", &"long".repeat(9)] {
        assert_eq!(read_to_reset(&mut ask(&server, &format!("ok\n{cause}"))), b"ok\n", "{cause}");
    }
}

#[test]
fn an_idle_time_out_is_a_reset() {
    let event_loop = NioEventLoop::new().unwrap();
    let handler =
        || Pipeline::new(Lines::new()).idle_timeout(Idle::Reader, ms(1)).on_message(|_, _| ());
    let server = ServerBootstrap::new(&event_loop).handler(handler).bind(ANY).unwrap();
    assert_eq!(read_to_reset(&mut connect_unseen(&event_loop, &server)), b"");
}

#[test]
fn a_connection_whose_handler_cannot_be_built_is_reset() {
    let event_loop = NioEventLoop::new().unwrap();
    struct Deaf;
    impl ChannelHandler for Deaf {
        fn on_read(&mut self, _: &mut Context<'_>, _: &[u8]) {}
    }
    let broken = || -> Deaf { fail("x") };
    let server = ServerBootstrap::new(&event_loop).handler(broken).bind(ANY).unwrap();
    assert_eq!(read_to_reset(&mut connect_unseen(&event_loop, &server)), b"");
}

#[test]
fn a_shutdown_that_cancels_tasks_fails_and_counts_them() {
    let clock = ManualClock::new();
    let executor = DefaultEventExecutor::builder().clock(clock.clone()).build().unwrap();
    let runner = executor.runner().unwrap();
    let slow = |clock: ManualClock| executor.submit(move || clock.advance(ms(100)));
    let tasks: Vec<_> = std::iter::repeat_n(clock, 200).map(slow).collect();
    let ended = executor.shutdown_gracefully();
    runner.run();
    let cancelled = tasks.iter().filter(|task| task.is_cancelled()).count();
    assert!((40..50).contains(&cancelled));
    assert_eq!(
        done(ended).unwrap_err().to_string(),
        format!("the shutdown cut off 0 channel(s) and cancelled {cancelled} task(s)")
    );
}

#[test]
fn a_server_that_accepts_and_resets_at_once_is_heard() {
    let (event_loop, backend, trace) =
        (NioEventLoop::new().unwrap(), Backend::new(), Trace::default());
    let (for_read, for_end) = (trace.clone(), trace.clone());
    let bootstrap = Bootstrap::new(&event_loop)
        .on_read(move |_, bytes| for_read.log(bytes.escape_ascii().to_string()))
        .on_inactive(move |_, reason| {
            for_end.log(format!("{:?}", reason.error().and_then(ChannelError::io_kind)));
        });
    let mut runner = event_loop.runner().unwrap();
    // This iteration starts the connect, and the next finds that the server has come and gone.
    let connected = bootstrap.connect(backend.address());
    runner.run_once(Some(ms(0)));
    let mut peer = backend.accept();
    peer.write_all(b"-ERR busy").unwrap();
    reset(peer);
    eventually(|| runner.run_once(Some(ms(1))) && event_loop.registered_channels() == 0);
    assert!(done(connected).is_ok());
    trace.assert_is("-ERR busy; Some(ConnectionReset)");
}

#[test]
fn a_close_does_not_cut_a_reply_that_the_handler_is_writing() {
    let on_read = |cx: &mut Context<'_>, _: &[u8]| {
        cx.write("head ");
        cx.channel().close();
        cx.write("body");
    };
    let mut channel = EmbeddedChannel::builder().on_read(on_read).build().unwrap();
    channel.write_inbound("x");
    assert!(channel.read_outbound() == b"head body" && channel.output_ended());
}

#[test]
fn the_time_of_a_job_does_not_count_against_the_peer_of_a_closing_channel() {
    let (job, promise) = Promise::<()>::pending();
    let mut channel = EmbeddedChannel::new(Pipeline::new(Lines::new()).on_message(move |cx, _| {
        cx.reply_when(promise.clone(), |cx, _| cx.write(b"late"));
    }));
    channel.write_inbound("x\n");
    channel.channel().close();
    channel.advance(secs(100));
    job.succeed(());
    assert!(channel.read_outbound() == b"late\n" && channel.output_ended());
}

#[test]
fn the_end_of_output_is_not_promised_to_a_peer_that_has_gone() {
    let (event_loop, backend) = (NioEventLoop::new().unwrap(), Backend::new());
    let channel = ok(Bootstrap::new(&event_loop).start_paused().connect(backend.address()));
    let gate = Gate::close(|task| event_loop.execute(task));
    reset(backend.accept());
    channel.execute(|cx| eventually(|| cx.os_socket().unwrap().peer_addr().is_err()));
    let ended = channel.shutdown_output();
    gate.open();
    assert_eq!(done(ended).unwrap_err().io_kind(), Some(ErrorKind::ConnectionReset));
}

#[test]
fn a_flush_fails_if_the_bytes_before_it_were_dropped() {
    let mut channel = EmbeddedChannel::builder().start_paused().build().unwrap();
    channel.reset();
    let (completer, flushed) = Promise::<(), ChannelError>::pending();
    channel.channel().execute(|cx| cx.write(vec![0; MIB]));
    channel.channel().execute(|cx| cx.flushed().on_complete(move |it| _ = completer.complete(it)));
    channel.run_pending_tasks();
    assert_eq!(done(flushed).unwrap_err().io_kind(), Some(ErrorKind::ConnectionReset));
}

#[test]
fn a_job_that_starts_after_the_end_of_output_cannot_spoil_it() {
    let (_job, promise) = Promise::<()>::pending();
    let mut channel = EmbeddedChannel::new(Pipeline::new(Lines::new()).on_message(move |cx, _| {
        cx.write(b"whole");
        cx.shutdown_output();
        cx.reply_when(promise.clone(), |_, _| ());
        cx.reset_with("on purpose");
    }));
    channel.write_inbound("x\n");
    assert!(channel.read_outbound() == b"whole\n" && channel.output_ended());
}
