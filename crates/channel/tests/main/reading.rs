use std::assert_matches;

use channel::prelude::*;
use test_support::{Counter, MIB, Trace, ms, pattern};

use crate::{Recorder, echo, error_of, recorded};

/// Takes whole lines, and stops when the channel is paused.
fn lines(mut each: impl FnMut(&mut Context<'_>, &[u8])) -> impl FnMut(&mut Context<'_>, &[u8]) {
    move |cx, mut bytes| {
        while let Some(end) =
            bytes.iter().position(|&byte| byte == b'\n').filter(|_| !cx.is_paused())
        {
            each(cx, &bytes[..end]);
            bytes = &bytes[end + 1..];
        }
        cx.unread(bytes.len());
    }
}

#[test]
fn a_tail_is_offered_again_with_more_input_and_at_the_end() {
    let (mut channel, trace) = recorded(EmbeddedChannel::builder(), lines(|_, _| ()));
    channel.write_inbound("a\nb");
    channel.write_inbound("c\nd");
    channel.close_input();
    trace.assert_is(r"active; read a\nb; read bc\nd; end [d]; inactive: closed by the peer");
}

#[test]
fn a_pause_holds_back_the_tail_and_the_end_of_input() {
    let (mut channel, trace) = recorded(EmbeddedChannel::builder(), lines(|cx, _| cx.pause()));
    channel.write_inbound("a\nb\n");
    channel.write_inbound("c\n");
    channel.close_input();
    for _ in 0..3 {
        trace.log("resume");
        channel.with_context(|cx| cx.resume());
    }
    trace.assert_is(r"active; read a\nb\n; resume; read b\n; resume; read c\n; resume; end []; inactive: closed by the peer");
}

#[test]
fn a_new_handler_that_pauses_at_once_holds_back_the_end_of_input() {
    struct Old(Trace);
    struct New(Trace);
    impl ChannelHandler for Old {
        fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
            cx.unread(bytes.len());
        }
        fn on_read_complete(&mut self, cx: &mut Context<'_>) {
            cx.replace_handler(New(self.0.clone()));
        }
    }
    impl ChannelHandler for New {
        fn on_active(&mut self, cx: &mut Context<'_>) {
            cx.pause();
        }
        fn on_read(&mut self, _: &mut Context<'_>, _: &[u8]) {
            self.0.log("read");
        }
        fn on_input_closed(&mut self, _: &mut Context<'_>, _: &[u8]) {
            self.0.log("end");
        }
    }

    let trace = Trace::default();
    let mut channel = EmbeddedChannel::new(Old(trace.clone()));
    // Both are then found in one round of reads.
    channel.with_context(|cx| cx.pause());
    channel.write_inbound("abc");
    channel.close_input();
    for _ in 0..2 {
        trace.log("resume");
        channel.with_context(|cx| cx.resume());
    }
    trace.assert_is("resume; resume; read; end");
}

#[test]
fn a_pipes_reset_does_not_undo_an_end_of_output_that_came_first() {
    use channel::transport::{Pipe, Socket};
    let ends = [false, true].map(|has_ended| {
        let (mut reader, mut writer) = Pipe::pair(Address::Local("pipe".into()), 64);
        has_ended.then(|| writer.shutdown_output().unwrap());
        writer.reset_on_close();
        drop(writer);
        reader.read(&mut [0]).map_err(|error| error.kind())
    });
    assert_eq!(ends, [Err(std::io::ErrorKind::ConnectionReset), Ok(0)]);
}

#[test]
fn requests_already_read_wait_while_replies_are_backed_up() {
    let served = Counter::default();
    let count = served.clone();
    let reply = move |cx: &mut Context<'_>, _: &[u8]| cx.write(vec![count.add(1) as u8; MIB]);
    let (mut channel, _) = recorded(EmbeddedChannel::builder(), lines(reply));
    channel.set_peer_window(0);
    channel.write_inbound("\n".repeat(20));
    channel.close_input();
    assert_eq!(served.get(), 1);
    channel.set_peer_window(usize::MAX);
    assert_eq!(
        channel.read_outbound(),
        (1..=20).map(|n| vec![n; MIB]).collect::<Vec<_>>().concat()
    );
    assert_matches!(channel.close_reason(), Some(CloseReason::PeerClosed));
}

#[test]
fn back_pressure_bounds_the_queue_unless_it_is_raised_or_switched_off() {
    let input = pattern(4 * MIB);
    for (bootstrap, expected) in [
        (echo(), 128 * 1024),
        (echo().buffer_replies(8 * MIB), 4 * MIB),
        (echo().back_pressure(false), 4 * MIB),
    ] {
        let mut channel = bootstrap.build().unwrap();
        channel.set_peer_window(0);
        channel.write_inbound(&input);
        assert_eq!(channel.with_context(|cx| cx.queued()), Some(expected));
        channel.set_peer_window(usize::MAX);
        assert!(channel.read_outbound() == input);
    }
}

#[test]
fn a_tail_held_up_by_a_link_is_offered_again_even_if_that_drains_at_once() {
    let (mut other, served) = (echo().build().unwrap(), Counter::default());
    let (link, count) = (other.channel().clone(), served.clone());
    let (mut channel, _) = recorded(EmbeddedChannel::builder(), move |cx, bytes| {
        other.channel().write(vec![count.add(1) as u8; MIB]).unwrap();
        assert!(cx.is_paused());
        cx.unread(bytes.len() - 1);
        other.read_outbound();
    });
    channel.with_context(|cx| cx.link(&link));
    channel.write_inbound("abc");
    assert_eq!(served.get(), 3);
}

#[test]
fn back_pressure_returns_when_a_link_has_ended() {
    let [mut channel, mut other] = [(); 2].map(|()| echo().build().unwrap());
    channel.with_context(|cx| cx.link(other.channel()));
    other.with_context(|cx| cx.abort());
    channel.set_peer_window(0);
    channel.write_inbound(pattern(16 * MIB));
    assert!(channel.with_context(|cx| cx.queued()).unwrap() <= 2 * MIB);
}

#[test]
fn a_replaced_handler_hears_no_more() {
    struct First(Trace);
    impl ChannelHandler for First {
        fn on_registered(&mut self, cx: &mut Context<'_>) {
            cx.replace_handler(Recorder(self.0.clone(), |_: &mut Context<'_>, _: &[u8]| ()));
        }
        fn on_active(&mut self, _: &mut Context<'_>) {
            self.0.log("old handler");
        }
        fn on_read(&mut self, _: &mut Context<'_>, _: &[u8]) {}
    }
    let trace = Trace::default();
    let _channel = EmbeddedChannel::new(First(trace.clone()));
    trace.assert_is("active");
}

#[test]
fn handing_back_without_end_fails_the_channel() {
    let (mut channel, _) = recorded(EmbeddedChannel::builder().max_unread(4), lines(|_, _| ()));
    channel.write_inbound("1234");
    assert_eq!(channel.with_context(|cx| cx.is_paused()), Some(false));
    channel.write_inbound("5");
    channel.close_input();
    assert_matches!(error_of(&channel), ChannelError::TooMuchUnread { limit: 4 });
}

#[test]
fn a_new_handler_gets_what_the_old_one_handed_back() {
    let second = Trace::default();
    let log = second.clone();
    let (mut channel, first) = recorded(EmbeddedChannel::builder(), move |cx, bytes| {
        cx.schedule(ms(1));
        cx.replace_handler(Recorder(log.clone(), |_: &mut Context<'_>, _: &[u8]| ()));
        cx.unread(bytes.len() - 3);
    });
    channel.write_inbound("oldnew");
    channel.advance(ms(1));
    first.assert_is("active; read oldnew");
    second.assert_is("active; read new");
}

#[test]
fn events_that_a_call_causes_come_after_it_returns_and_in_order() {
    let log = Trace::default();
    let trace = log.clone();
    let on_read = move |cx: &mut Context<'_>, _: &[u8]| {
        cx.channel().fire_event("one");
        cx.channel().fire_event("two");
        cx.write(vec![0; 100]);
        log.log("returns");
    };
    let mut channel = EmbeddedChannel::builder()
        .water_marks(10, 20)
        .build_with(Recorder(trace.clone(), on_read))
        .unwrap();
    channel.write_inbound("x");
    trace.assert_is("active; read x; returns; event one; event two; writable=false; writable=true");
}

#[test]
fn a_stale_timer_id_does_not_cancel_a_newer_timer() {
    let (mut channel, trace) = recorded(EmbeddedChannel::builder(), |_, _| ());
    let cancelled = channel.with_context(|cx| {
        let old = cx.schedule(ms(1));
        [cx.cancel_timer(old), cx.schedule(ms(2)) == old, cx.cancel_timer(old)]
    });
    assert_eq!(cancelled, Some([true, false, false]));
    channel.advance(ms(2));
    trace.assert_is("active; timer");
}

#[test]
fn loop_state_is_lent_mutably() {
    let count = |cx: &mut Context<'_>, bytes: &[u8]| {
        cx.with_state(|cx, total: &mut usize| {
            *total += bytes.len();
            cx.write(total.to_string());
        });
    };
    let mut channel = EmbeddedChannel::builder().on_read(count).build().unwrap();
    channel.write_inbound("ab");
    channel.write_inbound("cde");
    assert_eq!(channel.read_outbound(), b"25");
}
