use std::assert_matches;

use pipeline::prelude::*;
use test_support::{Counter, MIB};

use crate::end;

/// Numbers above text. It answers `ping` by itself.
struct Numbers;

impl Stage<Text, Text> for Numbers {
    type In = Owned<u32>;
    type Out = Owned<u32>;

    fn inbound<'a>(
        &mut self,
        below: &mut MessageContext<'_, '_, Text>,
        Inbound(text): Inbound<'a, Text>,
    ) -> Result<Option<u32>, BoxError> {
        if text == "ping" {
            below.write("pong");
            return Ok(None);
        }
        Ok(Some(text.parse()?))
    }

    fn outbound(
        &mut self,
        number: u32,
        mut below: impl FnMut(&str) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        below(&number.to_string())
    }
}

#[test]
fn stages_change_the_type_both_ways_and_a_bad_message_closes_after_the_earlier_replies() {
    let stages = Pipeline::new(Lines::new())
        .stage(Logging::new())
        .stage(Utf8)
        .stage(Numbers)
        .stage(Logging::new());
    let mut channel = EmbeddedChannel::new(stages.on_message(|cx, number| cx.write(number * 2)));
    channel.write_inbound("21\nping\n4\nfour\n5\n");
    assert_eq!(channel.read_outbound(), b"42\npong\n8\n");
    assert_eq!(end(&mut channel), "invalid digit found in string");
}

#[test]
fn a_reply_that_cannot_be_encoded_leaves_no_fragment() {
    let mut channel = EmbeddedChannel::new(Pipeline::new(Lines::new()).on_message(|cx, _| {
        cx.write(b"fine");
        cx.write(b"two\nlines");
        cx.write(b"after");
    }));
    channel.write_inbound("x\n");
    assert_eq!(channel.read_outbound(), b"fine\n");
    assert_eq!(end(&mut channel), "cannot encode a frame of 9 bytes: it contains a delimiter");
}

#[test]
fn a_pause_or_a_close_stops_between_two_frames() {
    let mut channel =
        EmbeddedChannel::new(Pipeline::new(Lines::new()).on_message(|cx, line| match line {
            b"pause" => cx.pause(),
            b"quit" => cx.close(),
            _ => cx.write(line),
        }));
    channel.write_inbound("a\npause\nb\nquit\nc\n");
    assert_eq!(channel.read_outbound(), b"a\n");
    channel.channel().execute(|cx| cx.resume());
    assert!(channel.read_outbound() == b"b\n" && channel.output_ended());
}

#[test]
fn many_requests_for_large_replies_are_served_as_the_peer_reads() {
    let served = Counter::default();
    let count = served.clone();
    let mut channel = EmbeddedChannel::new(
        Pipeline::new(Lines::new())
            .on_message(move |cx, _| cx.write(&vec![b'a' + count.add(1) as u8 % 26; MIB])),
    );
    channel.set_peer_window(MIB / 2);
    channel.write_inbound("\n".repeat(100_000));
    assert_eq!(served.get(), 1);
    (0..10).for_each(|_| assert_eq!(channel.read_outbound().len(), MIB / 2));
    assert_eq!(served.get(), 6);
}

#[test]
fn a_new_pipeline_gets_the_undecoded_bytes_however_they_were_split() {
    let input = b"hello\nupgrade\n\x03a\nb\x01c";
    for cut in 0..input.len() {
        let binary =
            || Pipeline::new(LengthField::new(Width::U8)).on_message(|cx, frame| cx.write(frame));
        let mut channel =
            EmbeddedChannel::new(Pipeline::new(Lines::new()).on_message(move |cx, line| {
                cx.write(line);
                if line == b"upgrade" {
                    cx.replace_handler(binary);
                }
            }));
        channel.write_inbound(&input[..cut]);
        channel.write_inbound(&input[cut..]);
        assert_eq!(
            (channel.read_outbound(), end(&mut channel)),
            (input.into(), "closed by the peer".into())
        );
    }
}

/// Nothing that a handler does reaches a handler, or its own decoder, before it has returned.
#[test]
fn writing_from_the_writability_event_and_resuming_from_downstream_keep_the_order() {
    struct Eager;
    impl MessageHandler<Frame> for Eager {
        fn on_message(&mut self, cx: &mut MessageContext<'_, '_, Frame>, line: &[u8]) {
            cx.pause();
            cx.resume();
            cx.write(line);
        }

        fn on_writability_changed(
            &mut self,
            cx: &mut MessageContext<'_, '_, Frame>,
            writable: bool,
        ) {
            if writable {
                cx.write(b"+");
            }
        }
    }
    let mut channel = EmbeddedChannel::builder()
        .water_marks(3, 4)
        .build_with(Pipeline::new(Lines::new()).handler(Eager))
        .unwrap();
    channel.write_inbound("first\nsecond\nthird\n");
    assert_eq!(channel.read_outbound(), b"first\n+\nsecond\n+\nthird\n+\n");
}

#[test]
fn another_thread_writes_messages_with_a_codec_of_its_own() {
    let mut channel = EmbeddedChannel::new(Pipeline::new(Lines::new()).on_message(|_, _| ()));
    let handle = channel.channel().clone();
    std::thread::spawn(move || Lines::new().write_to(&handle, b"news").unwrap()).join().unwrap();
    assert_eq!(channel.read_outbound(), b"news\n");
}

#[test]
fn a_resume_through_a_handle_lasts() {
    let mut channel =
        EmbeddedChannel::new(Pipeline::new(Lines::new()).on_message(|cx, line| match line {
            b"pause" => cx.pause(),
            _ => cx.write(line),
        }));
    channel.write_inbound("pause\na\n");
    channel.channel().execute(|cx| cx.resume());
    channel.channel().fire_event(());
    assert_eq!(channel.read_outbound(), b"a\n");
    channel.write_inbound("b\n");
    assert_eq!(channel.read_outbound(), b"b\n");
}

#[test]
fn a_pause_outlasts_its_pipeline_until_it_is_resumed() {
    let mut channel = EmbeddedChannel::new(Pipeline::new(Lines::new()).on_message(|cx, _| {
        cx.pause();
        cx.replace_handler(|| Pipeline::new(Lines::new()).on_message(|cx, line| cx.write(line)));
    }));
    channel.write_inbound("upgrade\na\n");
    assert_eq!(channel.read_outbound(), b"");
    channel.channel().execute(|cx| cx.resume());
    assert_eq!(channel.read_outbound(), b"a\n");
}

#[test]
fn a_relay_gets_the_undecoded_bytes_and_follows_the_outstanding_replies() {
    let (mut backend, (job, promise)) =
        (EmbeddedChannel::builder().build().unwrap(), Promise::<()>::pending());
    let (other, mut promise) = (backend.channel().clone(), Some(promise));
    let mut client = EmbeddedChannel::new(Pipeline::new(Lines::new()).on_message(move |cx, _| {
        if let Some(promise) = promise.take() {
            cx.reply_when(promise, |cx, _| cx.write(b"connected"));
            cx.relay(&other);
        }
    }));
    client.write_inbound("connect\nearly\ndata");
    backend.run_pending_tasks();
    job.succeed(());
    client.run_pending_tasks();
    backend.write_inbound("answer");
    assert_eq!(backend.read_outbound(), b"early\ndata");
    assert_eq!(client.read_outbound(), b"connected\nanswer");
}

#[test]
fn nothing_is_decoded_while_a_relay_connects() {
    let seen = Counter::default();
    let count = seen.clone();
    let mut client = EmbeddedChannel::new(Pipeline::new(Lines::new()).on_message(move |cx, _| {
        count.add(1);
        cx.relay_to("local:nobody");
    }));
    client.write_inbound("connect\nearly\n");
    assert_eq!(end(&mut client), "cannot connect to local:nobody: connection refused");
    assert_eq!(seen.get(), 1);
}

#[test]
fn a_call_to_the_handler_says_if_that_is_another_or_the_channel_has_ended() {
    struct Stranger;
    impl MessageHandler<Frame> for Stranger {
        fn on_message(&mut self, _: &mut MessageContext<Frame>, _: &[u8]) {}
    }
    let (mut channel, _) = crate::recorded(Pipeline::new(Lines::new()));
    let handle = channel.channel().clone();
    let wrong = handle.with_handler(|_: &mut Stranger, cx| cx.write(b"never"));
    let last = handle.with_handler(|_: &mut crate::Recorder, cx| cx.abort_with("gone"));
    let late = handle.with_handler(|_: &mut crate::Recorder, cx| cx.write(b"never"));
    assert_eq!(channel.read_outbound(), b"");
    assert!(!channel.output_ended(), "the peer must see a reset");

    let error = wrong.result().unwrap().unwrap_err().to_string();
    assert!(error.contains("Recorder`, not `") && error.ends_with("Stranger`"), "{error}");
    assert_matches!(
        (last.result(), late.result()),
        (Some(Ok(())), Some(Err(ChannelError::Closed)))
    );
    assert_eq!(channel.close_reason().unwrap().to_string(), "gone");
}
