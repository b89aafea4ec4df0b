use std::cell::RefCell;
use std::rc::Rc;

use pipeline::channel::{ByteStage, Flow};
use pipeline::prelude::*;
use test_support::{Counter, eventually, fail, secs};

use crate::end;

type Jobs = Rc<RefCell<Vec<Completer<&'static str>>>>;

/// `slow` starts a job that the test finishes; other lines are echoed, or obeyed.
fn server(max_jobs: usize) -> (EmbeddedChannel, Jobs) {
    let jobs = Jobs::default();
    let started = jobs.clone();
    let pipeline = Pipeline::new(Lines::new()).max_offloaded(max_jobs).stage(Utf8).on_message(
        move |cx, line| match line {
            "slow" => {
                let (completer, promise) = Promise::pending();
                started.borrow_mut().push(completer);
                cx.reply_when(promise, |cx, answer| match answer {
                    Ok(answer) => cx.write(answer),
                    Err(failure) => cx.fail(failure),
                });
            }
            "quit" => cx.close(),
            "raw" => cx.replace_handler(|| {
                Pipeline::new(FixedLength::new(1).unwrap()).on_message(|cx, byte| cx.write(byte))
            }),
            _ => cx.write(line),
        },
    );
    (EmbeddedChannel::new(pipeline), jobs)
}

#[test]
fn replies_keep_the_order_of_their_requests_and_the_end_of_input_waits_for_them() {
    let (mut channel, jobs) = server(64);
    channel.write_inbound("1\nslow\n3\nslow\n5\n");
    channel.close_input();
    jobs.borrow()[1].succeed("4");
    assert_eq!(channel.read_outbound(), b"1\n");
    jobs.borrow()[0].succeed("2");
    assert!(channel.read_outbound() == b"2\n3\n4\n5\n" && channel.output_ended());
}

#[test]
fn a_close_or_a_replacement_waits_for_the_jobs_before_it() {
    for (input, output) in [("slow\nquit\nx\n", "done\n"), ("slow\nraw\nxy", "done\nxy")] {
        let (mut channel, jobs) = server(64);
        channel.write_inbound(input);
        assert!(channel.read_outbound().is_empty() && !channel.output_ended());
        jobs.borrow()[0].succeed("done");
        assert_eq!(channel.read_outbound(), output.as_bytes());
    }
}

#[test]
fn a_shutdown_waits_for_the_jobs_or_says_that_it_could_not() {
    for finishes in [true, false] {
        let (mut channel, jobs) = server(64);
        channel.write_inbound("slow\nbehind\n");
        channel.channel().event_loop().unwrap().shutdown_with(Grace::NO_QUIET_PERIOD);
        channel.advance(secs(1));
        if finishes {
            jobs.borrow()[0].succeed("done");
            assert_eq!(channel.read_outbound(), b"done\nbehind\n");
        }
        channel.advance(secs(14));
        match channel.close_reason().unwrap() {
            CloseReason::Shutdown => assert!(finishes),
            reason => assert!(
                !finishes && matches!(reason.error(), Some(ChannelError::ShutdownTimeout { .. }))
            ),
        }
    }
}

#[test]
fn too_many_jobs_or_too_much_behind_one_pause_the_input() {
    let (mut channel, jobs) = server(2);
    channel.write_inbound("slow\n".repeat(5));
    assert_eq!(jobs.borrow().len(), 2);
    jobs.borrow()[0].succeed("a");
    assert_eq!((channel.read_outbound(), jobs.borrow().len()), (b"a\n".into(), 3));

    let (mut channel, jobs) = server(64);
    channel.write_inbound(format!("slow\n{}slow\n", "filler\n".repeat(100_000)));
    assert_eq!(jobs.borrow().len(), 1);
    jobs.borrow()[0].succeed("");
    assert_eq!((channel.read_outbound().len(), jobs.borrow().len()), (700_001, 2));
}

#[test]
fn a_pause_and_the_limit_on_jobs_do_not_undo_each_other() {
    let (mut channel, jobs) = server(1);
    channel.write_inbound("slow\nslow\nlast\n");
    channel.channel().execute(|cx| cx.pause());
    assert_eq!(channel.read_outbound(), b"");
    jobs.borrow()[0].succeed("a");
    assert_eq!((channel.read_outbound(), jobs.borrow().len()), (b"a\n".into(), 1));

    for _ in 0..2 {
        channel.channel().execute(|cx| cx.resume());
        assert_eq!((channel.read_outbound(), jobs.borrow().len()), (vec![], 2));
    }
    jobs.borrow()[1].succeed("b");
    assert_eq!(channel.read_outbound(), b"b\nlast\n");
}

#[test]
fn the_limit_on_jobs_does_not_hold_a_relay() {
    let ((mut client, _jobs), mut backend) =
        (server(1), EmbeddedChannel::builder().build().unwrap());
    client.write_inbound("slow\nearly, ");
    client.with_context(|cx| cx.relay(backend.channel()));
    client.channel().fire_event(());
    client.write_inbound("late");
    assert_eq!(backend.read_outbound(), b"early, late");
}

#[test]
fn a_replacement_from_outside_waits_for_the_jobs_too() {
    let (mut channel, jobs) = server(1);
    channel.write_inbound("slow\nnext\n");
    let echo = || Pipeline::new(Lines::new()).on_message(|cx, line| cx.write(line));
    channel.channel().execute(move |cx| cx.replace_handler(echo()));
    assert_eq!(channel.read_outbound(), b"");
    jobs.borrow()[0].succeed("done");
    assert_eq!(channel.read_outbound(), b"done\nnext\n");
}

#[test]
fn work_runs_elsewhere_and_a_panic_resets_the_channel_at_its_place() {
    let workers = DefaultEventExecutorGroup::builder().name("worker").threads(2).build().unwrap();
    let pipeline = Pipeline::new(Lines::new()).stage(Utf8).on_message(move |cx, line| {
        let line = line.to_owned();
        let work = move || {
            if line == "bad" {
                fail("x")
            } else {
                format!("{line} {}", current_executor().unwrap().name())
            }
        };
        cx.offload(&workers, work, |cx, answer| cx.write(&answer));
    });
    let (mut channel, mut output) = (EmbeddedChannel::new(pipeline), Vec::new());
    channel.write_inbound("a\nb\nbad\nc\n");
    eventually(|| {
        output.extend(channel.read_outbound());
        channel.output_was_reset()
    });
    assert_eq!(output, b"a worker-0\nb worker-1\n");
    assert_eq!(end(&mut channel), r#"panicked: "x""#);
}

#[test]
fn what_a_reply_writes_after_adding_a_stage_passes_through_it() {
    struct Upper;
    impl ByteStage for Upper {
        fn inbound(&mut self, wire: &[u8], plain: &mut Vec<u8>) -> Result<Flow, BoxError> {
            plain.extend(wire);
            Ok(Flow::Open)
        }

        fn outbound(&mut self, plain: &[u8], wire: &mut Vec<u8>) -> Result<usize, BoxError> {
            wire.extend(plain.to_ascii_uppercase());
            Ok(plain.len())
        }
    }
    let mut channel = EmbeddedChannel::new(Pipeline::new(Lines::new()).on_message(|cx, _| {
        cx.reply_when(Promise::<()>::succeeded(()), |cx, _| {
            cx.write(b"go ahead");
            cx.start_tls(Upper);
            cx.write(b"secret");
        });
    }));
    channel.write_inbound("starttls\n");
    assert_eq!(channel.read_outbound().escape_ascii().to_string(), r"go ahead\nSECRET\n");
}

#[test]
fn a_stages_own_reply_is_written_below_it() {
    /// Answers `ping` by itself, later, and quotes what is written above it.
    struct Quotes;
    impl Stage<Frame, Frame> for Quotes {
        type In = Frame;
        type Out = Frame;

        fn inbound<'a>(
            &mut self,
            below: &mut MessageContext<'_, '_, Frame>,
            Inbound(frame): Inbound<'a, Frame>,
        ) -> Result<Option<&'a [u8]>, BoxError> {
            if frame == b"ping" {
                below.reply_when(Promise::<()>::succeeded(()), |below, _| below.write(b"pong"));
            }
            Ok((frame != b"ping").then_some(frame))
        }

        fn outbound(
            &mut self,
            frame: &[u8],
            mut below: impl FnMut(&[u8]) -> Result<(), BoxError>,
        ) -> Result<(), BoxError> {
            below(&[b"'", frame, b"'"].concat())
        }
    }
    let quoted = || Pipeline::new(Lines::new()).stage(Quotes);
    let outputs = [
        EmbeddedChannel::new(quoted().on_message(|cx, frame| cx.write(frame))),
        EmbeddedChannel::new(quoted().stage(Utf8).on_message(|cx, text| cx.write(text))),
    ]
    .map(|mut channel| {
        channel.write_inbound("ping\nx\n");
        String::from_utf8(channel.read_outbound()).unwrap()
    });
    assert_eq!(outputs, ["pong\n'x'\n"; 2]);
}

#[test]
fn writes_behind_a_job_use_up_the_room_and_the_handler_hears_when_it_is_back() {
    const LINES: usize = 10_000;
    struct Feed(Option<Promise<()>>, Counter);
    impl MessageHandler<Frame> for Feed {
        fn on_message(&mut self, cx: &mut MessageContext<'_, '_, Frame>, _: &[u8]) {
            cx.reply_when(self.0.take().unwrap(), |_, _| ());
            self.on_writability_changed(cx, true);
        }

        fn on_writability_changed(&mut self, cx: &mut MessageContext<'_, '_, Frame>, _: bool) {
            while cx.is_writable() && self.1.get() < LINES {
                self.1.add(1);
                cx.write(&[b'x'; 99]);
            }
        }
    }
    let builder = EmbeddedChannel::builder;
    for (bootstrap, room) in [(builder(), 64 << 10), (builder().buffer_replies(1 << 20), 1 << 20)] {
        let ((job, promise), written) = (Promise::pending(), Counter::default());
        let feed = Pipeline::new(Lines::new()).handler(Feed(Some(promise), written.clone()));
        let mut channel = bootstrap.build_with(feed).unwrap();
        channel.write_inbound("go\n");
        assert!((room / 400..room / 99).contains(&written.get()));
        job.succeed(());
        assert_eq!(channel.read_outbound().len(), LINES * 100);
    }
}

#[test]
fn flushed_waits_for_what_was_written_behind_a_job() {
    for closes in [false, true] {
        let ((job, promise), flushed) = (Promise::<()>::pending(), Rc::new(RefCell::new(None)));
        let asked = flushed.clone();
        let mut channel =
            EmbeddedChannel::new(Pipeline::new(Lines::new()).on_message(move |cx, line| {
                cx.reply_when(promise.clone(), |_, _| ());
                cx.write(line);
                asked.replace(Some(cx.flushed()));
                if closes {
                    cx.close();
                }
            }));
        channel.write_inbound("behind\n");
        let flushed = flushed.take().unwrap();
        assert!(!flushed.is_done());
        job.succeed(());
        assert_eq!(channel.read_outbound(), b"behind\n");
        test_support::ok(flushed);
    }
}
