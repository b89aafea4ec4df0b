use std::assert_matches;
use std::net::TcpListener;

use oio_loop::prelude::*;
use test_support::{Trace, connect, done, eventually, fail, ms, ok, ping, secs};

use crate::{ANY, echo};

fn limited(limit: usize) -> ThreadPerChannelEventLoopGroup {
    ThreadPerChannelEventLoopGroup::builder().name("loop").max_channels(limit).build().unwrap()
}

/// Recorded on Netty 4.1.48. A channel here is made of a connected socket, so one that has been on
/// a loop is active; Netty's were unconnected. That is the only difference, in A's flags.
#[test]
fn oio_max_channels_and_reuse() {
    let (group, trace, listener) = (limited(2), Trace::default(), TcpListener::bind(ANY).unwrap());
    let bootstrap = Bootstrap::new(&group).close_linger(ms(0));
    let register = |name: &str| {
        let channel = bootstrap.unregistered(connect(listener.local_addr().unwrap())).unwrap();
        trace.log(match done(group.register(channel.clone())) {
            Ok(()) => format!(
                "{name} ok loop={}",
                channel.event_loop().unwrap().name()[5..].parse::<u8>().unwrap() + 1
            ),
            Err(RegisterError::TooManyChannels { limit: 2 }) => {
                format!("{name} failed TooManyChannels")
            }
            Err(RegisterError::Executor(Failure::Rejected(_))) => format!("{name} failed Rejected"),
            Err(other) => other.to_string(),
        });
        channel
    };
    let flags = |name: &str, it: &Channel| {
        trace.log(format!(
            "{name} open={} registered={} active={}",
            it.is_open(),
            it.event_loop().is_some(),
            it.is_active()
        ));
    };

    assert_matches!(group.next_loop().map(|_| ()), Err(RejectReason::NoNextExecutor));
    trace.log("next refused UnsupportedOperation");
    let [a, b, c] = ["A", "B", "C"].map(register);
    flags("C", &c);
    b.close();
    eventually(|| group.idle_loops() == 1);
    ok(a.event_loop().unwrap().deregister(a.clone()));
    eventually(|| group.idle_loops() == 2);
    trace.log(format!("active loops {}", group.executors().len()));
    let [d, _] = ["D", "E"].map(register);
    ok(group.shutdown_with(Grace::within(ms(0))));
    flags("A", &a);
    flags("D", &d);
    register("F");
    trace.assert_is(
        "next refused UnsupportedOperation; A ok loop=1; B ok loop=2; C failed TooManyChannels
         C open=true registered=false active=false; active loops 0; D ok loop=2; E ok loop=1
         A open=true registered=false active=true; D open=false registered=false active=false
         F failed Rejected",
    );
}

/// Netty: `OioEventLoopTest#testTooManyServerChannels`, and its client and accepted forms.
#[test]
fn over_the_limit_servers_and_clients_fail_and_accepted_peers_are_reset() {
    let group = limited(2);
    let (server, _) = echo(&group);
    let mut admitted = connect(server.local_addr());
    ping(&mut admitted);
    // A reset that comes at once can fail the connect itself, so the loops wait meanwhile.
    let hold = |event_loop: &oio_loop::ThreadPerChannelEventLoop| {
        test_support::Gate::close(|task| event_loop.execute(task))
    };
    let gates: Vec<_> = group.active_loops().iter().map(hold).collect();
    let mut refused = connect(server.local_addr());
    drop(gates);
    assert_eq!(test_support::read_to_reset(&mut refused), b"");
    let full = "the group already has its limit of 2 channels";
    assert_eq!(ServerBootstrap::new(&group).bind(ANY).unwrap_err().to_string(), full);
    assert_eq!(
        done(Bootstrap::new(&group).connect(server.local_addr())).unwrap_err().to_string(),
        full
    );

    drop(admitted);
    eventually(|| group.idle_loops() == 1);
    ping(&mut connect(server.local_addr()));
}

#[test]
fn the_limit_is_exact_under_a_race() {
    let (group, listener) = (limited(3), TcpListener::bind(ANY).unwrap());
    let (bootstrap, address) =
        (Bootstrap::new(&group).close_linger(ms(0)), listener.local_addr().unwrap());
    let admitted = std::thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(|| done(bootstrap.connect(address)).is_ok()))
            .map(|it| it.join().unwrap())
    });
    assert_eq!(admitted.iter().filter(|&&it| it).count(), 3);
}

#[test]
fn a_place_is_free_as_soon_as_its_channel_has_closed_or_left() {
    let (group, listener, dead) =
        (limited(1), TcpListener::bind(ANY).unwrap(), DefaultEventLoop::new());
    let (bootstrap, address) =
        (Bootstrap::new(&group).close_linger(ms(0)), listener.local_addr().unwrap());
    let channel = ok(bootstrap.connect(address));
    dead.shutdown();
    assert!(done(channel.move_to(&dead)).is_err());
    // The second connect is made on the old loop, before that can have gone back to the group.
    eventually(|| channel.event_loop().is_some());
    let next = channel.closed().and_then(move |()| bootstrap.connect(address));
    channel.close();
    ok(next).abort();
}

#[test]
fn a_failed_registration_frees_its_loop() {
    struct Never;
    impl ChannelHandler for Never {
        fn on_read(&mut self, _: &mut Context<'_>, _: &[u8]) {}
    }
    let group = limited(1);
    let failed =
        done(Bootstrap::new(&group).handler::<Never>(|| fail("factory")).connect("local:nowhere"));
    assert_eq!(failed.unwrap_err().to_string(), r#"panicked: "factory""#);
    eventually(|| group.idle_loops() == 1);
}

#[test]
fn an_idle_loop_ends_after_a_minute_and_a_reused_one_does_not() {
    let clock = ManualClock::new();
    let group = ThreadPerChannelEventLoopGroup::builder().clock(clock.clone()).build().unwrap();
    let (server, accepted) = echo(&group);
    let visit = || (connect(server.local_addr()), accepted());
    let (first, channel) = visit();
    let event_loop = channel.event_loop().unwrap();
    let pass = |time| {
        ok(event_loop.submit(|| ()));
        clock.advance(time);
    };
    drop(first);
    eventually(|| group.idle_loops() == 1);
    pass(secs(59));

    let (mut second, channel) = visit();
    assert_eq!(channel.event_loop().unwrap().name(), event_loop.name());
    pass(secs(59));
    ping(&mut second);
    drop(second);
    eventually(|| group.idle_loops() == 1);
    pass(secs(60));
    ok(event_loop.termination());
    assert_eq!((group.idle_loops(), group.state()), (0, State::Started));
}

#[test]
fn a_channel_given_straight_to_an_idle_loop_makes_it_active() {
    let group = ThreadPerChannelEventLoopGroup::new();
    let (server, accepted) = echo(&group);
    let (mut client, channel) = (connect(server.local_addr()), accepted());
    let event_loop = channel.event_loop().unwrap();
    ok(event_loop.deregister(channel.clone()));
    eventually(|| group.idle_loops() == 1);
    ok(event_loop.register(channel));
    ping(&mut client);
    assert_eq!((group.idle_loops(), group.active_loops().len()), (0, 2));
}

#[test]
fn an_empty_group_is_not_terminated_until_it_is_asked_to_be() {
    let group = ThreadPerChannelEventLoopGroup::new();
    assert!(!group.is_shutting_down() && !group.termination().is_done());
    assert_matches!(group.execute(|| ()).unwrap_err().reason(), RejectReason::NoNextExecutor);
    ok(group.shutdown_gracefully());
    assert!(group.is_terminated());
    assert!(ThreadPerChannelEventLoopGroup::builder().max_channels(0).build().is_err());
}

#[test]
fn a_loop_cannot_wait_for_its_own_group() {
    let group = ThreadPerChannelEventLoopGroup::new();
    let (_server, termination) = (echo(&group), group.termination());
    assert_matches!(
        ok(group.active_loops()[0].submit(|| termination.wait())),
        Err(Failure::WouldDeadlock(_))
    );
}
