//! Scenarios with channels that were recorded on Netty 4.1.48. Each test states the lines that
//! netloop gives, and says where and why they are not Netty's.
//!
//! Two differences run through all of them. No method calls a handler, so an event that Netty fires
//! from inside a call comes after that call has returned. And a listening channel has no handler,
//! so Netty's `server` lines are absent.

use std::io::Write;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::ops::ControlFlow;
use std::sync::mpsc;

use nio_loop::channel::transport::Transport;
use nio_loop::prelude::*;
use nio_loop::{NioTask, mio};
use oio_loop::ThreadPerChannelEventLoopGroup;
use test_support::{
    Counter, DEADLINE, HOUR, MIB, Trace, at_rest, connect, done, ms, ok, read, read_all, secs,
};

const ANY: &str = "127.0.0.1:0";

#[derive(Clone)]
struct Recorder {
    name: &'static str,
    trace: Trace,
    shows_loop: bool,
    half_closes: bool,
    pauses_after: Option<&'static [u8]>,
    handles: Option<mpsc::Sender<Channel>>,
}

impl Recorder {
    fn new(name: &'static str, trace: &Trace) -> Self {
        Self {
            name,
            trace: trace.clone(),
            shows_loop: false,
            half_closes: false,
            pauses_after: None,
            handles: None,
        }
    }

    fn factory(self) -> impl Fn() -> Added + Send + Sync + 'static {
        move || {
            self.log("added");
            Added(self.clone())
        }
    }

    fn log(&self, event: &str) {
        let on =
            current_executor().filter(|_| self.shows_loop).map(|it| format!(" @{}", it.name()));
        self.trace.log(format!("{} {event}{}", self.name, on.unwrap_or_default()));
    }
}

struct Added(Recorder);

impl ChannelHandler for Added {
    fn on_registered(&mut self, cx: &mut Context<'_>) {
        self.0.log("registered");
        self.0.handles.take().into_iter().for_each(|handles| handles.send(cx.channel()).unwrap());
    }

    fn on_active(&mut self, _: &mut Context<'_>) {
        self.0.log("active");
    }

    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        self.0.log(&format!("read \"{}\"", bytes.escape_ascii()));
        if self.0.pauses_after == Some(bytes) {
            cx.pause();
        }
    }

    fn on_read_complete(&mut self, _: &mut Context<'_>) {
        self.0.log("readComplete");
    }

    fn on_writability_changed(&mut self, _: &mut Context<'_>, writable: bool) {
        self.0.log(&format!("writable={writable}"));
    }

    fn on_input_closed(&mut self, cx: &mut Context<'_>, _: &[u8]) {
        if self.0.half_closes { self.0.log("event InputShutdown") } else { cx.close() }
    }

    fn on_inactive(&mut self, _: &mut Context<'_>, _: &CloseReason) {
        self.0.log("inactive");
    }

    fn on_unregistered(&mut self, _: &mut Context<'_>) {
        self.0.log("unregistered");
    }
}

impl Drop for Added {
    fn drop(&mut self) {
        self.0.log("removed");
    }
}

/// An accepted channel and its peer. A handler is there from the start, not added to a live
/// channel, so Netty's `ch added` is followed here by `registered` and `active`.
fn accepted(bootstrap: ServerBootstrap, recorder: Recorder) -> (Channel, TcpStream) {
    let ((handles, channels), trace) = (mpsc::channel(), recorder.trace.clone());
    let active = format!("ch active{}", if recorder.shows_loop { " @A" } else { "" });
    let server = bootstrap
        .movable_handler(Recorder { handles: Some(handles), ..recorder }.factory())
        .bind(ANY)
        .unwrap();
    let peer = connect(server.local_addr());
    trace.wait_for(&active);
    ok(server.close());
    (channels.recv_timeout(DEADLINE).unwrap(), peer)
}

/// Netty's name for an error.
trait Kind {
    fn kind(&self) -> String;
}

impl Kind for Failure {
    fn kind(&self) -> String {
        match self {
            Self::Cancelled => "cancelled".into(),
            Self::Rejected(_) => "failed Rejected".into(),
            other => other.to_string(),
        }
    }
}

impl Kind for RegisterError {
    fn kind(&self) -> String {
        match self {
            Self::AlreadyRegistered | Self::WrongLoop { .. } => "failed IllegalState".into(),
            Self::Closed => "failed ClosedChannel".into(),
            Self::Executor(failure) => failure.kind(),
            other => other.to_string(),
        }
    }
}

impl Kind for ChannelError {
    fn kind(&self) -> String {
        match (self, self.io_kind()) {
            (Self::Closed, _) => "failed ClosedChannel".into(),
            (Self::Register(error), _) => error.kind(),
            (_, Some(kind)) => format!("failed {kind:?}"),
            (other, _) => other.to_string(),
        }
    }
}

fn watch<T: Send + 'static, E: Kind + From<Failure> + Send + 'static>(
    trace: &Trace,
    name: &str,
    promise: Promise<T, E>,
) {
    let (trace, name) = (trace.clone(), name.to_owned());
    promise.on_complete(move |outcome| {
        trace.log(format!("{name} {}", outcome.map_or_else(|it| it.kind(), |_| "ok".into())))
    });
}

fn flags(channel: &Channel) -> String {
    format!(
        "open={} registered={} active={}",
        channel.is_open(),
        channel.event_loop().is_some(),
        channel.is_active()
    )
}

fn in_context(
    channel: &Channel,
    trace: &Trace,
    task: impl FnOnce(&mut Context<'_>, &Trace) + Send + 'static,
) {
    let ((completer, ran), trace) = (Promise::<()>::pending(), trace.clone());
    channel.execute(move |cx| {
        task(cx, &trace);
        completer.succeed(());
    });
    ok(ran);
}

fn on_loop(
    event_loop: &NioEventLoop,
    trace: &Trace,
    task: impl FnOnce(&NioEventLoop, &Trace) + Send + 'static,
) {
    let own = event_loop.clone();
    ok(event_loop.submit(trace.with(move |trace| task(&own, &trace))));
    (0..3).for_each(|_| ok(event_loop.submit(|| ())));
}

fn peer_got(peer: &mut TcpStream) -> String {
    format!("peer got \"{}\"", read_all(peer).escape_ascii())
}

/// `register ok` comes before `ch registered`, which Netty fires from inside the call.
#[test]
fn el_move_to_another_loop() {
    let ([a, b], trace) = (
        ["A", "B"].map(|name| NioEventLoop::builder().name(name).build().unwrap()),
        Trace::default(),
    );
    let (channel, mut peer) = accepted(
        ServerBootstrap::new(&a),
        Recorder { shows_loop: true, ..Recorder::new("ch", &trace) },
    );
    peer.write_all(b"one").unwrap();
    trace.wait_for("ch readComplete @A");
    let same = channel.clone();
    on_loop(&a, &trace, move |a, trace| {
        watch(trace, "deregister", a.deregister(same.clone()));
        trace.log(format!("deregister returned {}", flags(&same)));
    });
    trace.log(format!("between {}", flags(&channel)));
    peer.write_all(b"two").unwrap();
    on_loop(&b, &trace, move |b, trace| watch(trace, "register", b.register(channel)));
    trace.wait_for("ch readComplete @B");
    drop(peer);
    trace.wait_for("ch removed @B");
    trace.assert_is(
        r#"ch added @A; ch registered @A; ch active @A; ch read "one" @A; ch readComplete @A
        deregister returned open=true registered=true active=true; ch unregistered @A; deregister ok
        between open=true registered=false active=true; register ok; ch registered @B
        ch read "two" @B; ch readComplete @B; ch readComplete @B; ch inactive @B
        ch unregistered @B; ch removed @B"#,
    );
}

/// The channels are made of connected sockets, so X becomes active, and later inactive. Z's close
/// promise fails, with the reason, where Netty's can only succeed.
#[test]
fn el_register_failures() {
    fn channel(group: &impl Transport, listener: &TcpListener, recorder: Recorder) -> Channel {
        let bootstrap = Bootstrap::new(group).close_linger(ms(0)).handler(recorder.factory());
        bootstrap.unregistered(connect(listener.local_addr().unwrap())).unwrap()
    }
    let (event_loop, trace, listener) =
        (NioEventLoop::new().unwrap(), Trace::default(), TcpListener::bind(ANY).unwrap());
    let x = channel(&event_loop, &listener, Recorder::new("x", &trace));
    trace.log(format!("x {}", flags(&x)));
    let same = x.clone();
    on_loop(&event_loop, &trace, move |own, trace| {
        watch(trace, "register", own.register(same.clone()));
        watch(trace, "again", own.register(same.clone()));
        trace.log(format!("x {}", flags(&same)));
    });
    trace.wait_for("x active");

    let y = channel(&ThreadPerChannelEventLoopGroup::new(), &listener, Recorder::new("y", &trace));
    trace.log(format!("wrong loop {}", done(event_loop.register(y.clone())).unwrap_err().kind()));
    trace.log(format!("y {}", flags(&y)));

    let same = x.clone();
    on_loop(&event_loop, &trace, move |_, trace| watch(trace, "close", same.close()));
    trace.wait_for("x removed");
    on_loop(&event_loop, &trace, move |own, trace| {
        watch(trace, "closed channel", own.register(x.clone()));
        watch(trace, "deregister", own.deregister(x));
    });

    ok(event_loop.shutdown_with(Grace::within(ms(0))));
    let z = channel(&event_loop, &listener, Recorder::new("z", &trace));
    watch(&trace, "dead loop", event_loop.register(z.clone()));
    trace.log(format!("z {}", flags(&z)));
    watch(&trace, "z closeFuture", z.closed());
    trace.assert_is(
        "x open=true registered=false active=false; x added; register ok; again failed IllegalState
        x open=true registered=true active=false; x registered; x active
        wrong loop failed IllegalState; y open=true registered=false active=false
        close ok; x inactive; x unregistered; x removed
        closed channel failed ClosedChannel; deregister ok; dead loop failed Rejected
        z open=false registered=false active=false; z closeFuture failed Rejected",
    );
}

/// `bind` returns the server itself, so there is no `bind ok` after it.
#[test]
fn nio_accept_read_peer_close() {
    let (event_loop, trace, (handles, channels)) =
        (NioEventLoop::new().unwrap(), Trace::default(), mpsc::channel());
    let bootstrap = ServerBootstrap::new(&event_loop)
        .handler(Recorder { handles: Some(handles), ..Recorder::new("child", &trace) }.factory());
    let server = ok(event_loop.submit(move || bootstrap.bind(ANY).unwrap()));
    trace.log("bind returned");
    let mut peer = connect(server.local_addr());
    let child = channels.recv_timeout(DEADLINE).unwrap();
    peer.write_all(b"hello").unwrap();
    trace.wait_for("child readComplete");
    on_loop(&event_loop, &trace, move |_, trace| watch(trace, "child closeFuture", child.closed()));
    drop(peer);
    trace.wait_for("child removed");
    watch(&trace, "server close", server.close());
    trace.wait_for("server close ok");
    trace.assert_is(
        r#"bind returned; child added; child registered; child active; child read "hello"
        child readComplete; child readComplete; child closeFuture ok; child inactive
        child unregistered; child removed; server close ok"#,
    );
}

/// Netty's lines. One read is asked for by resuming, and pausing again when it comes.
#[test]
fn nio_auto_read_and_read_limit() {
    let (event_loop, trace) = (NioEventLoop::new().unwrap(), Trace::default());
    let bootstrap =
        ServerBootstrap::new(&event_loop).start_paused().max_read_size(2).close_linger(ms(0));
    let (channel, mut peer) =
        accepted(bootstrap, Recorder { pauses_after: Some(b"ab"), ..Recorder::new("ch", &trace) });
    peer.write_all(b"abcdefghijklmnopqrstuvwxyz0123456789!").unwrap();
    for (line, rounds) in [("read requested", 1), ("autoRead on", 3)] {
        at_rest(|| event_loop.executor_snapshot().iterations);
        in_context(&channel, &trace, move |cx, trace| {
            trace.log(line);
            cx.resume();
        });
        trace.wait_for_nth(rounds, "ch readComplete");
    }
    trace.assert_is(
        r#"ch added; ch registered; ch active; read requested; ch read "ab"; ch readComplete
        autoRead on; ch read "cd"; ch read "ef"; ch read "gh"; ch read "ij"; ch read "kl"
        ch read "mn"; ch read "op"; ch read "qr"; ch read "st"; ch read "uv"; ch read "wx"
        ch read "yz"; ch read "01"; ch read "23"; ch read "45"; ch read "67"; ch readComplete
        ch read "89"; ch read "!"; ch readComplete"#,
    );
}

/// An early write waits for the connection, so it fails with the connection's error and after it;
/// Netty fails it at once. The close promise fails too, with the reason.
#[test]
fn nio_connect_refused() {
    let (event_loop, trace) = (NioEventLoop::new().unwrap(), Trace::default());
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&ANY.parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
    let (address, (handles, channels)) =
        (socket.local_addr().unwrap().as_socket().unwrap(), mpsc::channel());
    let mut runner = event_loop.runner().unwrap();
    let bootstrap = Bootstrap::new(&event_loop)
        .handler(Recorder { handles: Some(handles), ..Recorder::new("ch", &trace) }.factory());
    runner.enter(|_| watch(&trace, "connect", bootstrap.connect(address)));
    runner.run_once(Some(ms(0)));
    let channel = channels.try_recv().unwrap();
    watch(&trace, "closeFuture", channel.closed());
    channel.write("early").unwrap();
    watch(&trace, "early", channel.flushed());
    while channel.is_open() {
        runner.run_once(Some(DEADLINE));
    }
    trace.log(format!("end {}", flags(&channel)));
    trace.assert_is(
        "ch added; ch registered; connect failed ConnectionRefused
        closeFuture failed ConnectionRefused; early failed ConnectionRefused
        ch unregistered; ch removed; end open=false registered=false active=false",
    );
}

/// The end of input is one event. Netty reads once more, for another `readComplete` and an
/// `InputShutdownReadComplete`.
#[test]
fn nio_half_close() {
    let (event_loop, trace) = (NioEventLoop::new().unwrap(), Trace::default());
    let (channel, mut peer) = accepted(
        ServerBootstrap::new(&event_loop),
        Recorder { half_closes: true, ..Recorder::new("ch", &trace) },
    );
    peer.write_all(b"hi").unwrap();
    trace.wait_for("ch readComplete");
    peer.shutdown(Shutdown::Write).unwrap();
    trace.wait_for("ch event InputShutdown");
    at_rest(|| event_loop.executor_snapshot().iterations);
    in_context(&channel, &trace, |cx, trace| {
        trace.log(format!("now {}", flags(&cx.channel())));
        cx.write("bye");
        watch(trace, "write", cx.flushed());
        watch(trace, "close", cx.channel().close());
    });
    trace.wait_for("ch removed");
    trace.log(peer_got(&mut peer));
    trace.assert_is(
        r#"ch added; ch registered; ch active; ch read "hi"; ch readComplete; ch readComplete
        ch event InputShutdown; now open=true registered=true active=true; write ok; close ok
        ch inactive; ch unregistered; ch removed; peer got "bye""#,
    );
}

/// Writes flush themselves, so `unsent` is sent. And the shutdown drains the channel first, so the
/// timer waits for it.
#[test]
fn nio_rebuild_and_shutdown() {
    let (event_loop, trace) = (NioEventLoop::new().unwrap(), Trace::default());
    let (channel, mut peer) =
        accepted(ServerBootstrap::new(&event_loop).close_linger(HOUR), Recorder::new("ch", &trace));
    let (raw, (sender, handed_back)) =
        (mio::net::TcpListener::bind(ANY.parse().unwrap()).unwrap(), mpsc::channel());
    let (ready, unregistered) = (trace.clone(), trace.clone());
    let task = NioTask::new(raw, mio::Interest::READABLE, move |_, _| {
        ready.log("raw ready");
        Ok(ControlFlow::Break(()))
    });
    ok(event_loop.register(task.on_unregistered(move |raw, error| {
        unregistered
            .log(format!("raw unregistered {}", error.map_or("none".into(), |it| it.to_string())));
        sender.send(raw).unwrap();
    })));
    ok(event_loop.rebuild_selector());
    trace.log("rebuilt");
    peer.write_all(b"x").unwrap();
    trace.wait_for("ch readComplete");
    in_context(&channel, &trace, |cx, trace| {
        watch(trace, "closeFuture", cx.channel().closed());
        cx.write("unsent");
        watch(trace, "write", cx.flushed());
        watch(trace, "timer", cx.event_loop().event_loop().schedule(HOUR, || ()));
        cx.event_loop().event_loop().add_shutdown_hook(trace.task("hook")).unwrap();
    });
    let termination = event_loop.shutdown_with(Grace::within(secs(60)));
    let got = peer_got(&mut peer);
    peer.shutdown(Shutdown::Write).unwrap();
    ok(termination);
    trace.log(format!("raw open={}", handed_back.try_recv().unwrap().local_addr().is_ok()));
    trace.log(got);
    trace.assert_is(
        r#"ch added; ch registered; ch active; rebuilt; ch read "x"; ch readComplete; write ok
        raw unregistered none; closeFuture ok; ch inactive; ch unregistered; ch removed
        timer cancelled; hook; raw open=true; peer got "unsent""#,
    );
}

/// Every transport gives the same events, so the end of input is a `readComplete`, as on the
/// selector loop, and not Netty's `InputShutdownReadComplete`.
#[test]
fn oio_accept_read_close() {
    let (group, trace, accepted, (handles, channels)) = (
        ThreadPerChannelEventLoopGroup::new(),
        Trace::default(),
        Counter::default(),
        mpsc::channel(),
    );
    let factories = ["first", "second"].map(|name| {
        Recorder { handles: Some(handles.clone()), ..Recorder::new(name, &trace) }.factory()
    });
    let server = ServerBootstrap::new(&group)
        .close_linger(ms(0))
        .handler(move || factories[accepted.add(1) - 1]())
        .bind(ANY)
        .unwrap();
    let server_loop = group.active_loops().remove(0);

    let mut peer = connect(server.local_addr());
    let first = channels.recv_timeout(DEADLINE).unwrap();
    let same_loop = first.event_loop().unwrap().name() == server_loop.name();
    peer.write_all(b"hello").unwrap();
    trace.wait_for("first readComplete");
    drop(peer);
    trace.wait_for("first removed");

    let mut peer = connect(server.local_addr());
    trace.wait_for("second active");
    channels.recv_timeout(DEADLINE).unwrap().close();
    trace.wait_for("second removed");
    trace.log(format!("test same loop {same_loop}"));
    trace.log(format!("test {}", peer_got(&mut peer)));
    ok(server.close());
    trace.assert_is(
        r#"first added; first registered; first active; first read "hello"; first readComplete
        first readComplete; first inactive; first unregistered; first removed
        second added; second registered; second active; second inactive; second unregistered
        second removed; test same loop false; test peer got """#,
    );
}

/// The sizes are Netty's. One gathering write takes all five, so they succeed before the channel
/// is writable again; Netty says so after the fourth.
#[test]
fn ch_writability() {
    let (event_loop, trace) = (NioEventLoop::new().unwrap(), Trace::default());
    let (channel, _peer) = accepted(
        ServerBootstrap::new(&event_loop).water_marks(392, 588),
        Recorder::new("ch", &trace),
    );
    in_context(&channel, &trace, |cx, trace| {
        for number in 1..=5 {
            cx.write([0; 100]);
            watch(trace, &format!("w{number}"), cx.flushed());
            trace.log(format!(
                "queued {number} pending={} writable={}",
                cx.queued(),
                cx.is_writable()
            ));
        }
    });
    trace.wait_for("ch writable=true");
    in_context(&channel, &trace, |cx, trace| {
        trace.log(format!("flushed pending={} writable={}", cx.queued(), cx.is_writable()))
    });
    trace.assert_is(
        "ch added; ch registered; ch active
        queued 1 pending=196 writable=true; queued 2 pending=392 writable=true
        queued 3 pending=588 writable=true; queued 4 pending=784 writable=false
        queued 5 pending=980 writable=false; ch writable=false; w1 ok; w2 ok; w3 ok; w4 ok; w5 ok
        ch writable=true; flushed pending=0 writable=true",
    );
}

/// Netty's close is `abort` here, which gives Netty's outcomes, once the call has returned. `close`
/// loses nothing, so with it the pending writes succeed.
#[test]
fn ch_close_with_pending_writes() {
    let aborted = "closeFuture ok; close ok; second close ok; big failed ClosedChannel
        unflushed failed ClosedChannel; ch inactive; ch unregistered; ch removed
        peer first byte \"a\" truncated=true";
    let closed = "big ok; unflushed ok; closeFuture ok; close ok; second close ok; ch inactive
        ch unregistered; ch removed; peer first byte \"a\" truncated=false";
    for (aborts, ending) in [(true, aborted), (false, closed)] {
        let (event_loop, trace) = (NioEventLoop::new().unwrap(), Trace::default());
        let (channel, mut peer) = accepted(
            ServerBootstrap::new(&event_loop).close_linger(ms(0)),
            Recorder::new("ch", &trace),
        );
        in_context(&channel, &trace, |cx, trace| {
            watch(trace, "closeFuture", cx.channel().closed());
            for (name, bytes) in
                [("small", b"a".to_vec()), ("big", vec![0; 32 * MIB]), ("unflushed", b"z".to_vec())]
            {
                cx.write_shared(bytes.into());
                watch(trace, name, cx.flushed());
            }
        });
        trace.wait_for("small ok");
        in_context(&channel, &trace, move |cx, trace| {
            let close = if aborts { Context::abort } else { Context::close };
            watch(trace, "close", cx.channel().closed());
            close(cx);
            trace.log(format!("close returned writable={}", cx.is_writable()));
            cx.write("late");
            watch(trace, "late", cx.flushed());
            close(cx);
            watch(trace, "second close", cx.channel().closed());
        });
        let read_rest = if aborts { test_support::read_to_reset } else { read_all };
        let (first, rest) = (read(&mut peer, 1), read_rest(&mut peer));
        trace.wait_for("ch removed");
        trace.log(format!(
            "peer first byte \"{}\" truncated={}",
            first.escape_ascii(),
            rest.len() < 32 * MIB
        ));
        trace.assert_is(&format!(
            "ch added; ch registered; ch active; ch writable=false; small ok
            close returned writable=false; late failed ClosedChannel; {ending}"
        ));
    }
}
