//! A finished pipeline, as its channel drives it.

use std::any::{Any, type_name};
use std::fmt;

use channel::{BoxError, ChannelHandler, ChannelTimer, CloseReason, Context, internal};

use crate::context::Answer;
use crate::idle::IdleTimers;
use crate::remote::Call;
use crate::{Decoded, FrameError, MessageContext, MessageHandler, Stack};

/// A whole pipeline. It is a [`ChannelHandler`], and is `Send` if its parts are.
pub struct Running<S, H> {
    stack: S,
    handler: H,
    max_jobs: usize,
    idle: IdleTimers,
}

impl<S: Stack, H: MessageHandler<S::In, S::Out>> Running<S, H> {
    pub(crate) fn new(stack: S, handler: H, idle: IdleTimers, max_jobs: usize) -> Self {
        // With one job at a time no request is answered behind another, so nothing has to be kept.
        let max_jobs = if S::CAN_KEEP { max_jobs } else { 1 };
        Self { stack, handler, max_jobs, idle }
    }

    /// Hands over messages until `input` runs out or something says stop. Returns what is left.
    ///
    /// Netty: `ByteToMessageDecoder#callDecode`.
    #[inline]
    fn decode(&mut self, cx: &mut Context<'_>, mut input: &[u8], is_last: bool) -> usize {
        // What is left at the end of input cannot wait for a pause to end.
        let may_go_on = |cx: &Context<'_>| match is_last {
            true => internal::handler_keeps_input(cx),
            false => !cx.is_paused(),
        };
        while !input.is_empty() && may_go_on(cx) {
            let used = match self.stack.pull(cx, self.max_jobs, input, is_last) {
                Ok(Decoded::Message(used, message)) => {
                    self.handler.on_message(
                        &mut MessageContext::new(cx, self.max_jobs, &mut self.stack),
                        message,
                    );
                    used
                }
                Ok(Decoded::Skipped(used, error)) => {
                    error.into_iter().for_each(|error| self.skipped(cx, &error));
                    used
                }
                Ok(Decoded::NeedMore) if is_last => {
                    self.fail(cx, FrameError::Truncated { len: input.len() }.into())
                }
                Ok(Decoded::NeedMore) => break,
                Err(error) => self.fail(cx, error),
            };
            assert!(used > 0, "a codec must use up at least one byte");
            input = &input[used.min(input.len())..];
        }
        input.len()
    }

    #[cold]
    fn skipped(&mut self, cx: &mut Context<'_>, error: &BoxError) {
        tracing::debug!(executor = executor_core::executor_name(), channel = %cx.id(), error = ?error.to_string(), "skipped bad input");
        self.handler.on_error(&mut MessageContext::new(cx, self.max_jobs, &mut self.stack), error);
    }

    /// Returns how much of the input that uses up: all of it.
    #[cold]
    fn fail(&mut self, cx: &mut Context<'_>, error: BoxError) -> usize {
        let mut cx = MessageContext::new(cx, self.max_jobs, &mut self.stack);
        self.handler.on_error(&mut cx, &error);
        cx.fail(error);
        usize::MAX
    }

    fn call(
        &mut self,
        cx: &mut Context<'_>,
        callback: impl FnOnce(&mut H, &mut MessageContext<'_, '_, S::Out>),
    ) {
        callback(&mut self.handler, &mut MessageContext::new(cx, self.max_jobs, &mut self.stack));
    }
}

impl<S: Stack, H: MessageHandler<S::In, S::Out>> ChannelHandler for Running<S, H> {
    fn on_active(&mut self, cx: &mut Context<'_>) {
        self.stack.start(cx);
        self.idle.start(cx);
        self.call(cx, H::on_active);
    }

    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        let unread = self.decode(cx, bytes, false);
        cx.unread(unread);
    }

    fn on_input_closed(&mut self, cx: &mut Context<'_>, unread: &[u8]) {
        self.decode(cx, unread, true);
        if internal::handler_keeps_input(cx)
            && let Err(error) = self.stack.end()
        {
            self.fail(cx, error);
        }
        self.call(cx, H::on_input_closed);
    }

    fn on_writability_changed(&mut self, cx: &mut Context<'_>, writable: bool) {
        self.call(cx, |handler, cx| handler.on_writability_changed(cx, writable));
    }

    fn on_shutdown(&mut self, cx: &mut Context<'_>) {
        self.call(cx, H::on_shutdown);
    }

    /// The codec shows where a request ends, so an upload needs no guess.
    fn is_idle(&mut self, cx: &mut Context<'_>) -> bool {
        !internal::may_still_write(cx, self.idle.len())
    }

    fn on_timer(&mut self, cx: &mut Context<'_>, timer: ChannelTimer) {
        match self.idle.on_timer(cx, timer) {
            Some(Some(event)) => self.call(cx, |handler, cx| handler.on_idle(cx, event)),
            Some(None) => {}
            None => self.call(cx, |handler, cx| handler.on_timer(cx, timer)),
        }
    }

    fn on_event(&mut self, cx: &mut Context<'_>, event: Box<dyn Any + Send>) {
        let event = match event.downcast::<Answer>() {
            Ok(answer) => return self.stack.answer(cx, self.max_jobs, *answer),
            Err(event) => event,
        };
        match event.downcast::<Call>() {
            Ok(call) => self.call(cx, |handler, cx| call.make(handler, cx)),
            Err(event) => self.call(cx, |handler, cx| handler.on_event(cx, event)),
        }
    }

    fn on_inactive(&mut self, cx: &mut Context<'_>, reason: &CloseReason) {
        self.handler
            .on_inactive(&mut MessageContext::new(cx, self.max_jobs, &mut self.stack), reason);
    }
}

impl<S, H> fmt::Debug for Running<S, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(type_name::<Self>())
    }
}
