//! Scenarios that were recorded on Netty 4.1.48. Each test states the lines that netloop gives, and
//! says where and why they are not Netty's.

use pipeline::prelude::*;
use pipeline::{FrameError, TooLong};
use test_support::Trace;

use crate::end;

/// A stage that logs what passes, and may fail.
struct Recorder {
    name: &'static str,
    trace: Trace,
    fails: bool,
}

impl Recorder {
    fn new(name: &'static str, trace: &Trace) -> Self {
        trace.log(format!("{name} added"));
        Self { name, trace: trace.clone(), fails: false }
    }

    fn log(&self, event: &str, frame: &[u8]) {
        self.trace.log(format!("{} {event} \"{}\"", self.name, frame.escape_ascii()));
    }
}

impl Stage<Frame, Frame> for Recorder {
    type In = Frame;
    type Out = Frame;

    fn inbound<'a>(
        &mut self,
        _: &mut MessageContext<'_, '_, Frame>,
        Inbound(frame): Inbound<'a, Frame>,
    ) -> Result<Option<&'a [u8]>, BoxError> {
        self.log("read", frame);
        if self.fails {
            Err(format!("App({})", frame.escape_ascii()).into())
        } else {
            Ok(Some(frame))
        }
    }

    fn outbound(
        &mut self,
        frame: &[u8],
        mut below: impl FnMut(&[u8]) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        self.log("write", frame);
        if self.fails { Err("App(write)".into()) } else { below(frame) }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.trace.log(format!("{} removed", self.name));
    }
}

/// Netty's lines, for a decoder that is told to skip. Removing it is replacing the pipeline. There
/// is no `readComplete` above the bytes, since nothing needs flushing.
#[test]
fn ch_line_decoder() {
    struct Out(Trace);
    impl MessageHandler<Frame> for Out {
        fn on_message(&mut self, _: &mut MessageContext<'_, '_, Frame>, frame: &[u8]) {
            self.0.log(format!("out read \"{}\"", frame.escape_ascii()));
        }
        fn on_error(&mut self, _: &mut MessageContext<'_, '_, Frame>, error: &BoxError) {
            assert_eq!(error.downcast_ref(), Some(&FrameError::TooLong { max: 5 }));
            self.0.log("out error TooLongFrame");
        }
    }
    impl ChannelHandler for Out {
        fn on_read(&mut self, _: &mut Context<'_>, bytes: &[u8]) {
            self.0.log(format!("out read \"{}\"", bytes.escape_ascii()));
        }
    }
    let trace = Trace::default();
    let lines = Lines::new().max_length(5).too_long(TooLong::SkipThenReport);
    let mut channel = EmbeddedChannel::new(Pipeline::new(lines).handler(Out(trace.clone())));
    for (number, bytes) in
        (1..).zip(["ab", "c\r", "\nde\n\n12345\n", "123456\nok\n", "1234567", "89\nfg\nrest"])
    {
        trace.log(format!("feed {number}"));
        channel.write_inbound(bytes);
    }
    trace.log("remove decoder");
    channel.with_context(|cx| cx.replace_handler(Out(trace.clone())));
    trace.assert_is(
        r#"feed 1; feed 2; feed 3; out read "abc"; out read "de"; out read ""; out read "12345"
        feed 4; out error TooLongFrame; out read "ok"; feed 5; feed 6; out error TooLongFrame
        out read "fg"; remove decoder; out read "rest""#,
    );
}

/// A pipeline is typed, so it is replaced whole and between two messages, where Netty edits it
/// during one. Its stages have no names to clash or be missing, and end from the bytes upwards.
#[test]
fn ch_add_remove_handlers() {
    let trace = Trace::default();
    let (log, [c, a, b]) = (trace.clone(), ["C", "A", "B"].map(|name| Recorder::new(name, &trace)));
    let mut channel = EmbeddedChannel::new(
        Pipeline::new(Lines::new()).stage(c).stage(a).stage(b).on_message(move |cx, _| {
            cx.replace_handler(log.with(|trace| {
                let [e, d, b] = ["E", "D", "B"].map(|name| Recorder::new(name, &trace));
                Pipeline::new(Lines::new()).stage(e).stage(d).stage(b).on_message(|_, _| ())
            }));
        }),
    );
    channel.write_inbound("1\n2\n");
    channel.close_input();
    trace.assert_is(
        r#"C added; A added; B added; C read "1"; A read "1"; B read "1"
        E added; D added; B added; C removed; A removed; B removed
        E read "2"; D read "2"; B read "2"; E removed; D removed; B removed"#,
    );
}

/// Reads go up and writes go down as in Netty. An error skips the other stages, goes to the
/// handler, and closes the channel with that reason, so the read and the write each need a channel.
/// There is no flush to fail.
#[test]
fn ch_exception_travel() {
    struct Top(Trace, bool);
    impl MessageHandler<Frame> for Top {
        fn on_active(&mut self, cx: &mut MessageContext<'_, '_, Frame>) {
            if self.1 {
                cx.write(b"w");
            }
        }
        fn on_message(&mut self, _: &mut MessageContext<'_, '_, Frame>, _: &[u8]) {
            self.0.log("handler read");
        }
        fn on_error(&mut self, _: &mut MessageContext<'_, '_, Frame>, error: &BoxError) {
            self.0.log(format!("handler error {error}"));
        }
    }
    for (writes, middle) in [
        (
            false,
            r#"A read "once"; B read "once"; handler error App(once); A removed; B removed; C removed; end App(once)"#,
        ),
        (true, r#"C write "w"; B write "w"; A removed; B removed; C removed; end App(write)"#),
    ] {
        let trace = Trace::default();
        let [a, mut b, c] = ["A", "B", "C"].map(|name| Recorder::new(name, &trace));
        b.fails = true;
        let mut channel = EmbeddedChannel::new(
            Pipeline::new(Lines::new())
                .stage(a)
                .stage(b)
                .stage(c)
                .handler(Top(trace.clone(), writes)),
        );
        channel.write_inbound("once\ntwice\n");
        trace.log(format!("end {}", end(&mut channel)));
        trace.assert_is(&format!("A added; B added; C added; {middle}"));
    }
}
