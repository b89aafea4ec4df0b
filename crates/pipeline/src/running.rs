//! A finished pipeline, as its channel drives it.

use std::any::{Any, type_name};
use std::fmt;

use channel::{BoxError, ChannelHandler, ChannelTimer, CloseReason, Context};

use crate::idle::IdleTimers;
use crate::remote::Call;
use crate::replies::{Finished, Replies};
use crate::{Decoded, FrameError, MessageContext, MessageHandler, Stack};

/// A whole pipeline. It is a [`ChannelHandler`], and is `Send` if its parts are.
pub struct Running<S, H> {
    stack: S,
    handler: H,
    replies: Replies,
    idle: IdleTimers,
    /// How many undecoded bytes the channel is keeping.
    unread: usize,
}

impl<S: Stack, H: MessageHandler<S::In, S::Out>> Running<S, H> {
    pub(crate) fn new(stack: S, handler: H, idle: IdleTimers, max_jobs: usize) -> Self {
        Self { stack, handler, replies: Replies::new(max_jobs), idle, unread: 0 }
    }

    /// Hands over messages until `input` runs out or something says stop. Returns what is left.
    ///
    /// Netty: `ByteToMessageDecoder#callDecode`.
    #[inline]
    fn decode(&mut self, cx: &mut Context<'_>, mut input: &[u8], is_last: bool) -> usize {
        while !input.is_empty() && !self.replies.is_ending() && (is_last || !cx.is_paused()) {
            let used = match self.stack.pull(cx, &mut self.replies, input, is_last) {
                Ok(Decoded::Message(used, message)) => {
                    self.handler.on_message(
                        &mut MessageContext::new(cx, &mut self.replies, &mut self.stack),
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
        self.handler
            .on_error(&mut MessageContext::new(cx, &mut self.replies, &mut self.stack), error);
    }

    /// Returns how much of the input that uses up: all of it.
    #[cold]
    fn fail(&mut self, cx: &mut Context<'_>, error: BoxError) -> usize {
        let mut cx = MessageContext::new(cx, &mut self.replies, &mut self.stack);
        self.handler.on_error(&mut cx, &error);
        cx.fail(error);
        usize::MAX
    }

    fn call(
        &mut self,
        cx: &mut Context<'_>,
        callback: impl FnOnce(&mut H, &mut MessageContext<'_, '_, S::Out>),
    ) {
        callback(
            &mut self.handler,
            &mut MessageContext::new(cx, &mut self.replies, &mut self.stack),
        );
        self.settle(cx);
    }

    /// Follows each call of the handler.
    #[inline]
    fn settle(&mut self, cx: &mut Context<'_>) {
        self.replies.settle(cx, self.unread);
        // A channel that is itself unwritable will say when it has room.
        if self.replies.take_new_room() && cx.is_writable() {
            self.on_writability_changed(cx, true);
        }
    }

    /// Writes the replies that are now at the front of the line.
    fn finish_jobs(&mut self, cx: &mut Context<'_>, finished: Finished) {
        self.replies.record(finished);
        while let Some(reply) = self.replies.begin_front() {
            self.stack.answer(cx, &mut self.replies, reply);
            self.replies.end_front(cx);
        }
        self.settle(cx);
    }
}

impl<S: Stack, H: MessageHandler<S::In, S::Out>> ChannelHandler for Running<S, H> {
    fn on_active(&mut self, cx: &mut Context<'_>) {
        self.stack.start(cx);
        self.idle.start(cx);
        self.call(cx, H::on_active);
    }

    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        self.unread = self.decode(cx, bytes, false);
        cx.unread(self.unread);
        self.settle(cx);
    }

    fn on_input_closed(&mut self, cx: &mut Context<'_>, unread: &[u8]) {
        self.unread = self.decode(cx, unread, true);
        if !self.replies.is_ending()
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

    fn on_timer(&mut self, cx: &mut Context<'_>, timer: ChannelTimer) {
        match self.idle.on_timer(cx, timer) {
            Some(Some(event)) => self.call(cx, |handler, cx| handler.on_idle(cx, event)),
            Some(None) => {}
            None => self.call(cx, |handler, cx| handler.on_timer(cx, timer)),
        }
    }

    fn on_event(&mut self, cx: &mut Context<'_>, event: Box<dyn Any + Send>) {
        let event = match event.downcast() {
            Ok(finished) => return self.finish_jobs(cx, *finished),
            Err(event) => event,
        };
        match event.downcast::<Call>() {
            Ok(call) => self.call(cx, |handler, cx| call.make(handler, cx)),
            Err(event) => self.call(cx, |handler, cx| handler.on_event(cx, event)),
        }
    }

    fn on_inactive(&mut self, cx: &mut Context<'_>, reason: &CloseReason) {
        self.handler
            .on_inactive(&mut MessageContext::new(cx, &mut self.replies, &mut self.stack), reason);
    }
}

impl<S, H> fmt::Debug for Running<S, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(type_name::<Self>())
    }
}
