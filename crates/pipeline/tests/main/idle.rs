use pipeline::prelude::*;
use test_support::{MIB, secs};

use crate::{end, recorded};

fn watching(kind: Idle) -> Pipeline<Lines> {
    Pipeline::new(Lines::new()).idle_timeout(kind, secs(10))
}

/// Netty: `IdleStateHandlerTest#testReaderIdle` and `testReaderNotIdle`.
#[test]
fn reader_idle_repeats_and_starts_again_after_any_input() {
    let (mut channel, trace) = recorded(watching(Idle::Reader).idle_timeout(Idle::Writer, secs(0)));
    channel.advance(secs(23));
    channel.write_inbound("part of a line");
    channel.advance(secs(20));
    trace.assert_is("Reader at 10s first; Reader at 20s; Reader at 33s first; Reader at 43s");
}

#[test]
fn reader_idle_time_stands_still_while_the_channel_is_paused() {
    let (mut channel, trace) = recorded(watching(Idle::Reader));
    channel.advance(secs(4));
    channel.with_context(|cx| cx.pause());
    channel.advance(secs(100));
    channel.with_context(|cx| cx.resume());
    channel.advance(secs(6));
    trace.assert_is("Reader at 110s first");
}

#[test]
fn progress_of_a_long_write_from_anywhere_is_activity() {
    let (mut channel, trace) = recorded(watching(Idle::Writer));
    channel.set_peer_window(1000);
    channel.channel().write(vec![0; MIB]).unwrap();
    for _ in 0..5 {
        channel.advance(secs(9));
        channel.read_outbound();
    }
    channel.advance(secs(10));
    trace.assert_is("Writer at 55s first");
}

#[test]
fn all_idle_needs_both() {
    let (mut channel, trace) = recorded(watching(Idle::All));
    channel.advance(secs(9));
    channel.write_inbound("x");
    channel.advance(secs(9));
    channel.channel().write("y").unwrap();
    channel.advance(secs(10));
    trace.assert_is("All at 28s first");
}

#[test]
fn a_heartbeat_goes_out_once_in_every_period() {
    struct Heart;
    impl MessageHandler<Frame> for Heart {
        fn on_message(&mut self, _: &mut MessageContext<'_, '_, Frame>, _: &[u8]) {}
        fn on_idle(&mut self, cx: &mut MessageContext<'_, '_, Frame>, event: IdleEvent) {
            cx.write(if event.first { b"beat" } else { b"late" });
        }
    }
    let mut channel = EmbeddedChannel::new(watching(Idle::Writer).handler(Heart));
    channel.advance(secs(30));
    assert_eq!(channel.read_outbound(), b"beat\nbeat\nbeat\n");
}

#[test]
fn by_default_an_idle_channel_fails() {
    let mut channel = EmbeddedChannel::new(watching(Idle::Reader).on_message(|_, _| ()));
    channel.advance(secs(10));
    assert_eq!(end(&mut channel), "nothing was read for 10s");
}
