//! Writes, closes and moves keep one order.

use std::sync::Barrier;
use std::thread;

use nio_loop::prelude::*;
use pipeline::prelude::*;
use test_support::{done, ok, ping};

use crate::{Backend, text};

/// Numbers what passes it on the way out.
struct Numbering(u32);

impl Stage<Text, Text> for Numbering {
    type In = Text;
    type Out = Text;

    fn inbound<'a>(
        &mut self,
        _: &mut MessageContext<'_, '_, Text>,
        Inbound(line): Inbound<'a, Text>,
    ) -> Result<Option<&'a str>, BoxError> {
        Ok(Some(line))
    }

    fn outbound(
        &mut self,
        line: &str,
        mut below: impl FnMut(&str) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        self.0 += 1;
        below(&format!("{} {line}", self.0))
    }
}

/// Answers `slow` and its variants once the promise has completed, and echoes the rest.
struct Subject(Promise<()>);

impl MessageHandler<Text> for Subject {
    fn on_message(&mut self, cx: &mut MessageContext<'_, '_, Text>, line: &str) {
        let job = self.0.clone();
        match line {
            "slow" => cx.reply_when(job, |cx, _| cx.write("slow")),
            "two steps" => cx.reply_when(job.clone(), |cx, _| {
                cx.reply_when(job, |cx, _| cx.write("second"));
                cx.write("third");
            }),
            "slow close" => cx.reply_when(job, |cx, _| {
                cx.write("bye");
                cx.close();
            }),
            "raw" => cx.write_shared("raw\n".into()),
            _ => cx.write(line),
        }
    }
}

fn plain() -> (EmbeddedChannel, Completer<()>) {
    let (job, promise) = Promise::pending();
    (EmbeddedChannel::new(Pipeline::new(Lines::new()).stage(Utf8).handler(Subject(promise))), job)
}

fn lines(channel: &mut EmbeddedChannel) -> String {
    text(channel.read_outbound()).lines().collect::<Vec<_>>().join(", ")
}

#[test]
fn a_call_through_a_handle_is_not_overtaken_by_any_later_write() {
    let ((mut channel, _job), room) = (plain(), ChannelGroup::new(Lines::new()));
    let handle = channel.channel().clone();
    room.add(&handle);
    handle.with_handler(|_: &mut Subject, cx| cx.write("1"));
    room.broadcast(b"2").unwrap();
    handle.execute(|cx| {
        cx.channel().execute(|cx| cx.write("6\n"));
        cx.write("3\n");
    });
    room.broadcast(b"4").unwrap();
    handle.write("5\n").unwrap();
    assert_eq!(lines(&mut channel), "1, 2, 3, 4, 5, 6");

    channel.with_context(|cx| {
        cx.channel().execute(|cx| cx.write("7\n"));
        cx.write("8\n");
        cx.close();
    });
    assert!(lines(&mut channel) == "7, 8" && channel.output_ended());
}

#[test]
fn every_writer_waits_behind_a_slow_reply() {
    let ((mut channel, job), room) = (plain(), ChannelGroup::new(Lines::new()));
    room.add(channel.channel());
    channel.write_inbound("slow\nplain\nraw\n");
    channel.channel().write("handle\n").unwrap();
    room.broadcast(b"group").unwrap();
    let called = channel.channel().with_handler(|_: &mut Subject, cx| cx.write("call"));
    let flushed = channel.channel().flushed();
    assert_eq!(lines(&mut channel), "");
    assert!(called.is_done() && !flushed.is_done());
    job.succeed(());
    assert_eq!(lines(&mut channel), "slow, plain, raw, handle, group, call");
    ok(flushed);
}

#[test]
fn a_stage_sees_messages_in_the_order_that_the_peer_does() {
    let (job, promise) = Promise::pending();
    let pipeline = Pipeline::new(Lines::new()).stage(Utf8).stage(Numbering(0));
    let mut channel = EmbeddedChannel::new(pipeline.handler(Subject(promise)));
    channel.write_inbound("slow\na\nb\n");
    channel.channel().with_handler(|_: &mut Subject, cx| cx.write("c"));
    channel.run_pending_tasks();
    job.succeed(());
    assert_eq!(lines(&mut channel), "1 slow, 2 a, 3 b, 4 c");
}

#[test]
fn so_does_a_codec_whose_messages_cannot_be_kept() {
    enum Borrowed {}
    impl Message for Borrowed {
        type Of<'a> = &'a [u8];
    }
    struct Numbered(u8);
    impl Codec for Numbered {
        type In = Frame;
        type Out = Borrowed;

        fn decode<'a>(&mut self, input: &'a [u8]) -> Result<Decoded<'a, Frame>, BoxError> {
            Ok(Decoded::Message(1, &input[..1]))
        }

        fn encode(&mut self, message: &[u8], output: &mut Vec<u8>) -> Result<(), BoxError> {
            self.0 += 1;
            output.extend([b'0' + self.0, message[0]]);
            Ok(())
        }
    }
    let (job, promise) = Promise::<()>::pending();
    let mut channel =
        EmbeddedChannel::new(Pipeline::new(Numbered(0)).on_message(move |cx, byte| match byte {
            b"s" => cx.reply_when(promise.clone(), |cx, _| cx.write(b"s")),
            _ => cx.write(byte),
        }));
    channel.write_inbound("sab");
    job.succeed(());
    assert_eq!(text(channel.read_outbound()), "1s2a3b");
}

#[test]
fn a_close_through_a_handle_or_a_group_waits_for_the_replies() {
    let endings: [fn(&Channel); 3] = [
        |channel| drop(channel.close()),
        |channel| drop(channel.shutdown_output()),
        |channel| {
            let room = ChannelGroup::new(Lines::new());
            room.add(channel);
            room.close();
        },
    ];
    for end in endings {
        let (mut channel, job) = plain();
        channel.write_inbound("slow\na\nb\n");
        end(channel.channel());
        assert!(lines(&mut channel).is_empty() && !channel.output_ended());
        job.succeed(());
        assert!(lines(&mut channel) == "slow, a, b" && channel.output_ended());
    }
}

#[test]
fn a_job_that_a_reply_starts_keeps_its_place() {
    let (mut channel, job) = plain();
    channel.write_inbound("two steps\nlast\n");
    channel.close_input();
    job.succeed(());
    assert!(lines(&mut channel) == "second, third, last" && channel.output_ended());
}

#[test]
fn a_close_in_a_reply_is_clean_only_if_it_discards_nothing() {
    for (input, is_clean) in [("slow close\n", true), ("slow close\nlater\n", false)] {
        let (mut channel, job) = plain();
        channel.write_inbound(input);
        job.succeed(());
        assert_eq!((lines(&mut channel), channel.output_ended()), ("bye".into(), is_clean));
    }
}

#[test]
fn overlapping_moves_never_harm_the_channel() {
    let (loops, backend) = ([(); 3].map(|()| NioEventLoop::new().unwrap()), Backend::new());
    let bootstrap = Bootstrap::new(&loops[0]).on_read(|cx, bytes| cx.write(bytes));
    let (channel, start) = (ok(bootstrap.connect(backend.address())), Barrier::new(3));
    let mut peer = backend.accept();
    thread::scope(|scope| {
        for target in &loops {
            let (channel, start) = (&channel, &start);
            scope.spawn(move || {
                start.wait();
                (0..1000).for_each(|_| drop(done(channel.move_to(target))));
            });
        }
    });
    assert!(channel.is_open(), "{:?}", channel.closed().result());
    ping(&mut peer);
    ok(channel.move_to(&loops[1]));
    ping(&mut peer);
}

#[test]
fn a_loop_that_refuses_a_registration_does_not_close_a_channel_that_is_moving() {
    let ([from, to, dead], backend) =
        ([(); 3].map(|()| NioEventLoop::new().unwrap()), Backend::new());
    let bootstrap = Bootstrap::new(&from).on_read(|cx, bytes| cx.write(bytes));
    let (channel, mut peer) = (ok(bootstrap.connect(backend.address())), backend.accept());
    dead.shutdown();
    let gate = test_support::Gate::close(|task| to.execute(task));
    let moved = channel.move_to(&to);
    test_support::eventually(|| channel.event_loop().is_none());
    assert!(done(dead.register(channel.clone())).is_err());
    gate.open();
    ok(moved);
    ping(&mut peer);
}

#[test]
fn a_close_in_a_call_leaves_no_hole_in_what_was_posted_before_it_ran() {
    let (mut channel, _job) = plain();
    channel.channel().execute(|cx| cx.close());
    channel.channel().execute(|cx| cx.write("1\n"));
    channel.channel().write("2\n").unwrap();
    assert!(lines(&mut channel) == "1, 2" && channel.output_ended());

    let (mut channel, _job) = plain();
    channel.channel().close();
    channel.channel().execute(|cx| cx.write("too late"));
    assert!(lines(&mut channel).is_empty() && channel.output_ended());
}
