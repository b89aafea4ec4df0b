use std::assert_matches;
use std::io::{self, Read, Write};
use std::ops::ControlFlow;
use std::os::unix::net::UnixStream;

use nio_loop::mio::{self, Interest};
use nio_loop::prelude::*;
use nio_loop::{Descriptor, NioTask};
use test_support::{Trace, at_rest, done, fail, ok};

/// Reads one byte per call, and does what it says.
fn obedient<S: mio::event::Source + Send + 'static>(
    source: S,
    trace: &Trace,
    read: fn(&mut S, &mut [u8]) -> io::Result<usize>,
) -> NioTask<S> {
    let (log, end) = (trace.clone(), trace.clone());
    let task = NioTask::new(source, Interest::READABLE, move |source, _| {
        let mut byte = [0];
        read(source, &mut byte)?;
        log.log(byte.escape_ascii().to_string());
        match &byte {
            b"." => Ok(ControlFlow::Break(())),
            b"!" => Err(io::Error::other("bad")),
            b"?" => fail("x"),
            _ => Ok(ControlFlow::Continue(())),
        }
    });
    task.on_unregistered(move |_, error| {
        end.log(format!("unregistered {}", error.map_or("none".into(), |it| it.to_string())))
    })
}

/// Netty: `NioEventLoopTest#testSelectableChannel`.
#[test]
fn the_callback_runs_while_the_source_is_ready_and_follows_a_rebuild() {
    let (event_loop, trace) = (NioEventLoop::new().unwrap(), Trace::default());
    let (mut sender, receiver) = mio::unix::pipe::new().unwrap();
    let task = obedient(receiver, &trace, Read::read);
    let key = task.key();
    ok(event_loop.register(task));
    sender.write_all(b"ab").unwrap();
    trace.wait_for("b");
    at_rest(|| event_loop.executor_snapshot().iterations);
    ok(event_loop.rebuild_selector());
    sender.write_all(b"c").unwrap();
    trace.wait_for("c");
    key.cancel();
    trace.wait_for("unregistered none");
    trace.assert_is("a; b; c; unregistered none");
    assert_eq!(event_loop.registered_channels(), 0);
}

#[test]
fn a_break_an_error_or_a_panic_unregisters_any_descriptor() {
    let event_loop = NioEventLoop::new().unwrap();
    for (byte, end) in [
        (".", "unregistered none"),
        ("!", "unregistered bad"),
        ("?", r#"unregistered panicked: "x""#),
    ] {
        let ((mut sender, receiver), trace) = (UnixStream::pair().unwrap(), Trace::default());
        receiver.set_nonblocking(true).unwrap();
        ok(event_loop
            .register(obedient(Descriptor(receiver), &trace, |it, buffer| it.0.read(buffer))));
        sender.write_all(format!("{byte}more").as_bytes()).unwrap();
        trace.wait_for(end);
        trace.assert_is(&format!("{byte}; {end}"));
    }
}

#[test]
fn the_wrong_kind_of_loop_hands_the_source_back() {
    let (event_loop, trace) = (DefaultEventLoop::new(), Trace::default());
    let refused =
        done(event_loop.register(obedient(mio::unix::pipe::new().unwrap().1, &trace, Read::read)));
    assert_matches!(refused, Err(RegisterError::WrongLoop { .. }));
    trace.assert_is(
        "unregistered the channel needs a NioEventLoop, and this loop is of another kind",
    );
}
