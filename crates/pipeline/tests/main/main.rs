//! Pipelines, on the embedded channel.

mod codecs;
mod groups;
mod idle;
mod offload;
mod stages;
mod traces;

use pipeline::prelude::*;
use test_support::Trace;

/// Logs what reaches the top of a pipeline.
struct Recorder(Trace);

impl MessageHandler<Frame> for Recorder {
    fn on_message(&mut self, _: &mut MessageContext<'_, '_, Frame>, frame: &[u8]) {
        self.0.log(format!("[{}]", frame.escape_ascii()));
    }

    fn on_error(&mut self, _: &mut MessageContext<'_, '_, Frame>, error: &BoxError) {
        self.0.log(error.to_string());
    }

    fn on_idle(&mut self, cx: &mut MessageContext<'_, '_, Frame>, event: IdleEvent) {
        let now = cx.event_loop().local().now() - Time::ZERO;
        self.0.log(format!(
            "{:?} at {now:?}{}",
            event.kind,
            if event.first { " first" } else { "" }
        ));
    }
}

fn recorded<C: Codec<In = Frame, Out = Frame>>(pipeline: Pipeline<C>) -> (EmbeddedChannel, Trace) {
    let trace = Trace::default();
    (EmbeddedChannel::new(pipeline.handler(Recorder(trace.clone()))), trace)
}

/// Ends the input, and returns why the channel then ends.
fn end(channel: &mut EmbeddedChannel) -> String {
    channel.close_input();
    channel.close_reason().expect("the channel is still open").to_string()
}
