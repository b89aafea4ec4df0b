//! Bootstraps whose channels are streams.

use std::sync::Arc;

use channel::AbstractBootstrap;
use channel::prelude::*;
use executor_core::executor_name;

use crate::stream::Inbox;
use crate::{ChannelStream, spawn_local};

/// Gives a bootstrap an async function in the place of a handler.
pub trait Serve {
    /// Runs `serve` for each channel, on its loop, once it is active. If it returns an error or
    /// panics, that is the reason the channel ends with.
    #[must_use]
    fn serve<F>(self, serve: impl Fn(ChannelStream) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + 'static;
}

impl<Role> Serve for AbstractBootstrap<Role> {
    fn serve<F>(self, serve: impl Fn(ChannelStream) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + 'static,
    {
        let serve = Arc::new(serve);
        // The stream holds its own input back. A future that only writes, in reply or not, waits
        // too.
        self.back_pressure(false).handler(move || Served(Inbox::default(), serve.clone()))
    }
}

struct Served<S>(Inbox, Arc<S>);

impl<F, S> ChannelHandler for Served<S>
where
    S: Fn(ChannelStream) -> F + 'static,
    F: Future<Output = Result<(), BoxError>> + 'static,
{
    fn on_active(&mut self, cx: &mut Context<'_>) {
        let channel = cx.channel();
        spawn_local(self.1(ChannelStream::new(channel.clone(), self.0.clone()))).on_complete(
            move |outcome| match outcome {
                // A channel that failed has logged its own reason, which is the cause of this one.
                Ok(Err(error)) if matches!(channel.closed().result(), Some(Ok(()))) => {
                    let (executor, error) = (executor_name(), error.to_string());
                    tracing::warn!(executor, channel = %channel.id(), ?error, "a future failed after its channel had closed");
                }
                Ok(Err(error)) => channel.execute(|cx| cx.fail(error)),
                Err(panic @ Failure::Panicked(_)) => {
                    channel.execute(|cx| cx.fail(ChannelError::from(panic)))
                }
                Ok(Ok(())) | Err(_) => {}
            },
        );
    }

    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        self.0.on_read(cx, bytes);
    }

    fn on_input_closed(&mut self, cx: &mut Context<'_>, unread: &[u8]) {
        self.0.on_input_closed(cx, unread);
    }

    fn on_shutdown(&mut self, cx: &mut Context<'_>) {
        self.0.on_shutdown(cx);
    }

    fn on_inactive(&mut self, cx: &mut Context<'_>, reason: &CloseReason) {
        self.0.on_inactive(cx, reason);
    }
}

/// Connects, for a future.
pub trait ConnectStream {
    /// Like [`connect`](Bootstrap::connect), with a stream in the place of the handler.
    fn connect_stream(&self, address: impl ToAddress) -> ChannelPromise<ChannelStream>;
}

impl ConnectStream for Bootstrap {
    fn connect_stream(&self, address: impl ToAddress) -> ChannelPromise<ChannelStream> {
        let inbox = Inbox::default();
        let handler = inbox.clone();
        self.clone()
            .movable_handler(move || handler.clone())
            .connect(address)
            .map(|channel| ChannelStream::new(channel, inbox))
    }
}
