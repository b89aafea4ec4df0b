//! Channel logic, on the embedded channel: no socket, no thread, and time that moves by hand.

mod addresses;
mod closing;
mod overload;
mod reading;
mod stages;
mod writing;

use std::any::Any;

use channel::EmbeddedBootstrap;
use channel::prelude::*;
use test_support::Trace;

/// Logs every event, and gives reads to a closure.
struct Recorder<F>(Trace, F);

fn recorded<F>(bootstrap: EmbeddedBootstrap, on_read: F) -> (EmbeddedChannel, Trace)
where
    F: FnMut(&mut Context<'_>, &[u8]) + 'static,
{
    let trace = Trace::default();
    (bootstrap.build_with(Recorder(trace.clone(), on_read)).unwrap(), trace)
}

fn echo() -> EmbeddedBootstrap {
    EmbeddedChannel::builder().on_read(|cx, bytes| cx.write(bytes))
}

fn error_of(channel: &EmbeddedChannel) -> ChannelError {
    channel
        .close_reason()
        .expect("the channel is still open")
        .error()
        .expect("it ended well")
        .clone()
}

impl<F: FnMut(&mut Context<'_>, &[u8]) + 'static> ChannelHandler for Recorder<F> {
    fn on_active(&mut self, _: &mut Context<'_>) {
        self.0.log("active");
    }

    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        self.0.log(format!("read {}", bytes.escape_ascii()));
        self.1(cx, bytes);
    }

    fn on_writability_changed(&mut self, _: &mut Context<'_>, writable: bool) {
        self.0.log(format!("writable={writable}"));
    }

    fn on_input_closed(&mut self, cx: &mut Context<'_>, unread: &[u8]) {
        self.0.log(format!("end [{}]", unread.escape_ascii()));
        cx.close();
    }

    fn on_timer(&mut self, _: &mut Context<'_>, _: ChannelTimer) {
        self.0.log("timer");
    }

    fn on_event(&mut self, _: &mut Context<'_>, event: Box<dyn Any + Send>) {
        self.0.log(format!("event {}", event.downcast::<&str>().unwrap()));
    }

    fn on_inactive(&mut self, _: &mut Context<'_>, reason: &CloseReason) {
        self.0.log(format!("inactive: {reason}"));
    }
}
