use std::assert_matches;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::{Mutex, mpsc};

use nio_loop::prelude::*;
use socket2::{Domain, Socket, Type};
use test_support::{Counter, DEADLINE, connect, done, eventually, ok, ping, secs};

use crate::{ANY, echo};

/// A port that is ours and that nobody listens on.
fn refusing() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&ANY.parse::<SocketAddr>().unwrap().into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

/// A listener whose backlog is full, so that Linux does not answer.
#[cfg(target_os = "linux")]
fn silent() -> (impl Sized, SocketAddr) {
    let (socket, address) = refusing();
    socket.listen(0).unwrap();
    ((socket, connect(address)), address)
}

/// A resolver that answers when the returned sender says so.
fn slow_resolver() -> (mpsc::Sender<SocketAddr>, impl nio_loop::channel::Resolver) {
    let (answer, answers) = mpsc::channel();
    let answers = Mutex::new(answers);
    (answer, move |_: &str, _| {
        answers.lock().unwrap().recv_timeout(DEADLINE).map(|it| vec![it]).map_err(io::Error::other)
    })
}

#[test]
fn a_refused_connection_fails_and_is_never_active() {
    let (event_loop, active, (_socket, address)) =
        (NioEventLoop::new().unwrap(), Counter::default(), refusing());
    let count = active.clone();
    let error =
        done(Bootstrap::new(&event_loop).on_active(move |_| _ = count.add(1)).connect(address))
            .unwrap_err();
    assert_eq!(error.io_kind(), Some(ErrorKind::ConnectionRefused));
    assert!(error.to_string().starts_with(&format!("cannot connect to {address}: ")));
    assert_eq!((active.get(), event_loop.registered_channels()), (0, 0));
}

#[test]
fn a_look_up_runs_off_the_loop() {
    let (event_loop, (answer, resolver)) = (NioEventLoop::new().unwrap(), slow_resolver());
    let server = echo(&event_loop);
    let connecting = Bootstrap::new(&event_loop).resolver(resolver).connect("slow.test:1");
    ping(&mut connect(server.local_addr()));
    assert!(!connecting.is_done());
    answer.send(server.local_addr().inet().unwrap()).unwrap();
    assert!(ok(connecting).is_active());
}

#[test]
fn each_address_is_tried_and_an_unknown_name_is_an_error() {
    let (event_loop, (_socket, refusing)) = (NioEventLoop::new().unwrap(), refusing());
    let good = echo(&event_loop).local_addr().inet().unwrap();
    let bootstrap = Bootstrap::new(&event_loop).resolver(move |host: &str, _| match host {
        "two.test" => Ok(vec![refusing, good]),
        "none.test" => Ok(Vec::new()),
        _ => Err(io::Error::other("unknown name")),
    });
    assert!(ok(bootstrap.connect("two.test:1")).is_active());
    let error = |name| done(bootstrap.connect(name)).unwrap_err().to_string();
    assert_eq!(error("none.test:1"), "cannot connect to none.test:1: the name has no address");
    assert_eq!(error("other.test:1"), "cannot connect to other.test:1: unknown name");
}

#[cfg(target_os = "linux")]
#[test]
fn a_silent_address_times_out_and_leaves_time_for_the_next() {
    let (clock, (_listener, silent)) = (ManualClock::new(), silent());
    let event_loop = NioEventLoop::builder().clock(clock.clone()).build().unwrap();
    let good = echo(&event_loop).local_addr().inet().unwrap();
    let bootstrap = Bootstrap::new(&event_loop).resolver(move |_: &str, _| Ok(vec![silent, good]));
    let (alone, first_of_two) = (bootstrap.connect(silent), bootstrap.connect("two.test:1"));
    test_support::at_rest(|| event_loop.executor_snapshot().iterations);
    clock.advance(secs(15));
    ok(first_of_two).abort();
    assert!(!alone.is_done());
    clock.advance(secs(15));
    assert_eq!(done(alone).unwrap_err().io_kind(), Some(ErrorKind::TimedOut));
    event_loop.shutdown();
}

#[test]
fn cancelling_or_shutting_down_ends_a_pending_connect() {
    let (event_loop, (_answer, resolver)) = (NioEventLoop::new().unwrap(), slow_resolver());
    let bootstrap = Bootstrap::new(&event_loop).resolver(resolver);
    let (cancelled, pending) = (bootstrap.connect("slow.test:1"), bootstrap.connect("slow.test:1"));
    eventually(|| event_loop.registered_channels() == 2);
    assert!(cancelled.cancel());
    eventually(|| event_loop.registered_channels() == 1);
    ok(event_loop.shutdown_with(Grace::within(test_support::HOUR)));
    assert_matches!(done(pending), Err(ChannelError::Closed));
    assert_eq!(
        done(bootstrap.connect("slow.test:1")).unwrap_err().to_string(),
        "rejected: the executor has shut down"
    );
}

#[test]
fn a_connect_from_a_handler_stays_on_its_loop_and_cannot_be_waited_for_there() {
    let (group, (sender, results)) =
        (NioEventLoopGroup::builder().threads(3).build().unwrap(), mpsc::channel());
    let backend = echo(&group).local_addr().clone();
    let server = ServerBootstrap::new(&group).on_active(move |cx| {
        let (connecting, here) =
            (cx.bootstrap().connect(&backend), cx.event_loop().event_loop().name().to_owned());
        sender.send((connecting.clone().wait(), connecting, here)).unwrap();
    });
    let _client = connect(server.bind(ANY).unwrap().local_addr());
    let (waited, connecting, here) = results.recv_timeout(DEADLINE).unwrap();
    assert_matches!(waited, Err(ChannelError::Executor(Failure::WouldDeadlock(_))));
    assert_eq!(ok(connecting).event_loop().unwrap().name(), here);
}

#[test]
fn a_loop_refuses_to_look_a_name_up_for_bind() {
    let event_loop = NioEventLoop::new().unwrap();
    let bootstrap =
        ServerBootstrap::new(&event_loop).resolver(|_: &str, _| Ok(vec![ANY.parse().unwrap()]));
    assert!(bootstrap.bind("any.test:0").unwrap().local_addr().inet().is_some());
    let error = ok(event_loop.submit(move || bootstrap.bind("any.test:0"))).unwrap_err();
    assert!(error.to_string().contains("would block this loop"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_connect_that_awaits_its_answer_ends_the_same_way() {
    let (event_loop, (_listener, silent)) = (NioEventLoop::new().unwrap(), silent());
    let [cancelled, pending] = [(); 2].map(|()| Bootstrap::new(&event_loop).connect(silent));
    // Each sets its time-out in the turn that sends its first packet.
    eventually(|| event_loop.executor_snapshot().timers == 2);
    assert!(cancelled.cancel());
    eventually(|| event_loop.registered_channels() == 1);
    ok(event_loop.shutdown_with(Grace::within(test_support::HOUR)));
    assert_matches!(done(pending), Err(ChannelError::Closed));
}
