//! Putting a pipeline together.

use std::time::Duration;

use crate::idle::IdleTimers;
use crate::{
    Codec, Idle, Message, MessageContext, MessageHandler, OnMessage, Running, Stack, Stacked, Stage,
};

const DEFAULT_MAX_JOBS: usize = 64;

/// A codec and its stages, waiting for a handler. Build one for each channel, in a bootstrap's
/// [`handler`](channel::AbstractBootstrap::handler) factory.
#[doc(alias = "ChannelPipeline")]
#[derive(Debug)]
#[must_use]
pub struct Pipeline<S> {
    stack: S,
    idle: IdleTimers,
    max_jobs: usize,
}

impl<C: Codec> Pipeline<C> {
    /// Starts with `codec`, next to the bytes.
    pub fn new(codec: C) -> Self {
        Self { stack: codec, idle: IdleTimers::default(), max_jobs: DEFAULT_MAX_JOBS }
    }
}

impl<S: Stack> Pipeline<S> {
    /// Adds a stage on top.
    #[doc(alias = "addLast")]
    pub fn stage<T: Stage<S::In, S::Out>>(self, stage: T) -> Pipeline<Stacked<S, T>> {
        Pipeline { stack: Stacked(self.stack, stage), idle: self.idle, max_jobs: self.max_jobs }
    }

    /// Calls [`on_idle`](MessageHandler::on_idle) each time the channel has been idle for `period`,
    /// which by default resets it. Zero means never, and under 1 ms means 1 ms, as in Netty.
    #[doc(alias = "IdleStateHandler", alias = "ReadTimeoutHandler")]
    pub fn idle_timeout(mut self, kind: Idle, period: Duration) -> Self {
        self.idle.set(kind, period);
        self
    }

    /// How many [offloaded](MessageContext::offload) jobs may be outstanding before the input
    /// pauses. By default 64, and at least 1. It is always 1 if a kind of message that the pipeline
    /// writes cannot be [kept](Message::KEEP).
    pub fn max_offloaded(self, jobs: usize) -> Self {
        Self { max_jobs: jobs.max(1), ..self }
    }

    /// Finishes the pipeline with `handler`.
    pub fn handler<H: MessageHandler<S::In, S::Out>>(self, handler: H) -> Running<S, H> {
        Running::new(self.stack, handler, self.idle, self.max_jobs)
    }

    /// Finishes the pipeline with the closure form of [`MessageHandler::on_message`].
    pub fn on_message<F>(self, on_message: F) -> Running<S, OnMessage<F>>
    where
        F: FnMut(&mut MessageContext<'_, '_, S::Out>, <S::In as Message>::Of<'_>) + 'static,
    {
        self.handler(OnMessage(on_message))
    }
}
