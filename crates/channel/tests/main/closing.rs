use std::assert_matches;
use std::io::ErrorKind;

use channel::prelude::*;
use test_support::{Counter, MIB, done, fail, ms, pattern, secs};

use crate::{echo, error_of, recorded};

#[test]
fn close_discards_input_sends_everything_and_waits_two_seconds_for_the_peer() {
    let (mut channel, trace) = recorded(EmbeddedChannel::builder(), |cx, _| {
        cx.write(pattern(MIB));
        cx.close();
        cx.write("too late");
    });
    channel.set_peer_window(0);
    channel.write_inbound("first");
    channel.write_inbound("ignored");
    channel.advance(secs(29));
    channel.set_peer_window(usize::MAX);
    assert!(channel.read_outbound() == pattern(MIB) && channel.output_ended());
    channel.advance(ms(1999));
    trace.assert_is("active; read first");
    channel.advance(ms(1));
    trace.assert_is("active; read first; inactive: closed");
}

#[test]
fn close_gives_up_with_an_error_after_thirty_seconds_without_progress() {
    let mut channel = echo().build().unwrap();
    channel.set_peer_window(0);
    channel.write_inbound("reply");
    let closed = channel.channel().close();
    channel.advance(secs(30) - ms(1));
    assert!(!closed.is_done());
    channel.advance(ms(1));
    assert_eq!(
        done(closed).unwrap_err().to_string(),
        "the peer took nothing for 30s; gave up with 5 bytes undelivered"
    );
}

#[test]
fn end_of_input_closes_only_after_the_replies() {
    let mut channel = echo().build().unwrap();
    channel.set_peer_window(0);
    channel.write_inbound("reply");
    channel.close_input();
    assert!(channel.close_reason().is_none());
    channel.set_peer_window(100);
    assert_eq!(channel.read_outbound(), b"reply");
    assert_matches!(channel.close_reason(), Some(CloseReason::PeerClosed));
}

#[test]
fn shutdown_output_sends_what_is_queued_and_goes_on_reading() {
    let (mut channel, trace) = recorded(EmbeddedChannel::builder(), |_, _| ());
    let handle = channel.channel().clone();
    handle.write("last").unwrap();
    let flushed = handle.shutdown_output();
    assert_matches!(handle.write("late"), Err(ChannelError::Closed));
    assert!(channel.read_outbound() == b"last" && channel.output_ended());
    done(flushed).unwrap();
    channel.advance(secs(100));
    channel.write_inbound("answer");
    channel.close_input();
    trace.assert_is("active; read answer; end []; inactive: closed by the peer");
}

#[test]
fn a_task_given_before_a_close_can_still_write() {
    let mut channel = echo().build().unwrap();
    channel.channel().execute(|cx| cx.write("goodbye"));
    channel.channel().close();
    assert_eq!(channel.read_outbound(), b"goodbye");
}

#[test]
fn a_panic_resets_the_channel_after_its_earlier_replies() {
    let (mut channel, trace) = recorded(EmbeddedChannel::builder(), |cx, bytes| match bytes {
        b"bad" => fail("x"),
        _ => cx.write(bytes),
    });
    channel.set_peer_window(0);
    ["good", "bad", "more"].into_iter().for_each(|bytes| channel.write_inbound(bytes));
    channel.set_peer_window(100);
    channel.close_input();
    assert!(channel.read_outbound() == b"good" && channel.output_was_reset());
    trace.assert_is(r#"active; read good; read bad; inactive: panicked: "x""#);
}

#[test]
fn a_handlers_own_error_is_the_reason() {
    let (mut channel, _) = recorded(EmbeddedChannel::builder(), |cx, _| cx.fail(std::fmt::Error));
    channel.write_inbound("x");
    channel.close_input();
    assert!(error_of(&channel).downcast_ref::<std::fmt::Error>().is_some());
}

#[test]
fn a_reset_fails_the_channel_and_its_promises_after_what_came_before_it() {
    let (mut channel, trace) = recorded(EmbeddedChannel::builder().start_paused(), |_, _| ());
    channel.write_inbound("413");
    channel.reset();
    let flushed = channel.with_context(|cx| {
        cx.write("body");
        cx.resume();
        cx.flushed()
    });
    assert_eq!(done(flushed.unwrap()).unwrap_err().io_kind(), Some(ErrorKind::ConnectionReset));
    assert_eq!(error_of(&channel).io_kind(), Some(ErrorKind::ConnectionReset));
    assert_eq!(trace.lines()[..2], ["active", "read 413"]);
}

#[test]
fn an_ended_channel_drops_its_handler_and_fails_whatever_is_asked_of_it() {
    let dropped = Counter::default();
    let value = dropped.on_drop();
    let (mut channel, trace) = recorded(EmbeddedChannel::builder(), move |_, _| _ = &value);
    let handle = channel.channel().clone();
    channel.with_context(|cx| {
        cx.schedule(ms(1));
        cx.write("unsent");
        cx.abort();
    });
    channel.advance(ms(1));
    assert_eq!((dropped.get(), channel.read_outbound()), (1, Vec::new()));
    trace.assert_is("active; inactive: aborted");
    drop(channel);
    assert_matches!(handle.write("x"), Err(ChannelError::Closed));
    assert!(done(handle.flushed()).is_err() && done(handle.writable()).is_err());
    assert_matches!(done(handle.close()), Err(ChannelError::Aborted));
    assert!(done(handle.shutdown_output()).is_err());
    assert!(done(handle.abort()).is_ok() && handle.event_loop().is_none());
}
