use std::assert_matches;

use channel::prelude::*;
use test_support::done;

#[test]
fn addresses_are_read_back_as_they_print() {
    for text in ["127.0.0.1:80", "[::1]:80", "example.org:443", "unix:/run/a:b", "local:name"] {
        assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
    }
    assert_eq!("UNIX:/a".parse::<Address>().unwrap(), Address::Unix("/a".into()));
    assert_eq!(Address::Unix("a\nb".into()).to_string(), r"unix:a\nb");
}

#[test]
fn a_malformed_address_says_what_is_wrong() {
    for (text, problem) in [
        ("", "HOST:PORT"),
        ("80", "HOST:PORT"),
        (":80", "host is missing"),
        ("a:99999", "0 to 65535"),
        ("::1:80", "[IPV6]"),
        ("unix:", "unix:PATH"),
    ] {
        let error = text.parse::<Address>().unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}

#[test]
fn senseless_settings_are_refused() {
    let builder = EmbeddedChannel::builder;
    let both = crate::echo()
        .handler(|| crate::Recorder(Default::default(), |_: &mut Context<'_>, _: &[u8]| ()));
    for bootstrap in [
        builder().water_marks(2, 1),
        builder().hard_cap(1),
        builder().max_read_size(0),
        builder().max_reads_per_round(0),
        both,
    ] {
        assert_matches!(bootstrap.build(), Err(ChannelError::InvalidSetting(_)));
    }
}

#[test]
fn a_loop_without_a_selector_refuses_sockets() {
    let event_loop = DefaultEventLoop::new();
    let error = ServerBootstrap::new(&event_loop).bind("127.0.0.1:0").unwrap_err();
    assert!(error.to_string().contains("no selector"), "{error}");
}

/// Netty: `LocalChannelTest#testLocalAddressReuse` and `testConnectionRefused`.
#[test]
fn a_local_name_is_taken_until_its_server_closes() {
    let event_loop = DefaultEventLoop::new();
    let bind = || ServerBootstrap::new(&event_loop).bind("local:reuse");
    let server = bind().unwrap();
    assert_eq!(bind().unwrap_err().io_kind(), Some(std::io::ErrorKind::AddrInUse));
    done(server.close()).unwrap();
    let refused = done(Bootstrap::new(&event_loop).connect("local:reuse")).unwrap_err();
    assert_eq!(refused.io_kind(), Some(std::io::ErrorKind::ConnectionRefused));
    bind().unwrap();
}

/// Netty: `LocalChannelTest#testConnectFutureBeforeChannelActive`.
#[test]
fn a_connect_succeeds_before_the_channel_is_active() {
    let (event_loop, trace) = (DefaultEventLoop::new(), test_support::Trace::default());
    let mut runner = event_loop.runner().unwrap();
    let _server = ServerBootstrap::new(&event_loop).bind("local:order").unwrap();
    let (log, connected) = (trace.clone(), trace.task("connected"));
    let bootstrap = Bootstrap::new(&event_loop).on_active(move |_| log.log("active"));
    bootstrap.connect("local:order").on_complete(|outcome| outcome.map(|_| connected()).unwrap());
    runner.run_until_idle();
    trace.assert_is("connected; active");
}
