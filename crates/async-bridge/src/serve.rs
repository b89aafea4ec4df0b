//! Bootstraps whose channels are streams.

use std::rc::Rc;
use std::sync::Arc;

use channel::prelude::*;
use channel::{AbstractBootstrap, internal};

use crate::ChannelStream;
use crate::inbox::Inbox;
use crate::session::Session;

/// Gives a bootstrap an async function in the place of a handler.
pub trait Serve {
    /// Runs `serve` for each channel, on its loop, once it is active.
    ///
    /// The channel closes when the future has returned `Ok` and the stream has been dropped. If it
    /// returns an error or panics, the peer gets what was written and then a reset, and that is the
    /// reason the channel ends with.
    ///
    /// A shutdown waits for the future, unless that has answered its last input and waits only for
    /// more.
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
        self.back_pressure(false).handler(move || {
            // Its owners are the stream and the future.
            let inbox = Inbox::new(2);
            Served { session: Session::new(inbox.clone()), inbox, serve: serve.clone() }
        })
    }
}

/// The handler of a channel that a future serves.
struct Served<S> {
    inbox: Inbox,
    session: Rc<Session>,
    serve: Arc<S>,
}

impl<F, S> ChannelHandler for Served<S>
where
    S: Fn(ChannelStream) -> F + 'static,
    F: Future<Output = Result<(), BoxError>> + 'static,
{
    fn on_active(&mut self, cx: &mut Context<'_>) {
        let future = (self.serve)(ChannelStream::new(cx.channel(), self.inbox.clone()));
        self.session.start(cx, future);
    }

    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        self.inbox.on_read(cx, bytes);
    }

    fn on_input_closed(&mut self, cx: &mut Context<'_>, unread: &[u8]) {
        self.inbox.on_input_closed(cx, unread);
    }

    fn on_shutdown(&mut self, cx: &mut Context<'_>) {
        self.session.begin_drain();
        internal::close_when_idle(cx);
    }

    fn is_idle(&mut self, cx: &mut Context<'_>) -> bool {
        self.session.waits_only_for_input() && !internal::may_still_receive(cx)
    }

    fn on_inactive(&mut self, cx: &mut Context<'_>, reason: &CloseReason) {
        self.session.channel_has_ended(cx.event_loop().local(), reason);
        self.inbox.on_inactive(cx, reason);
    }
}

/// Connects, for a future.
pub trait ConnectStream {
    /// Like [`connect`](Bootstrap::connect), with a stream in the place of the handler.
    fn connect_stream(&self, address: impl ToAddress) -> ChannelPromise<ChannelStream>;
}

impl ConnectStream for Bootstrap {
    fn connect_stream(&self, address: impl ToAddress) -> ChannelPromise<ChannelStream> {
        let inbox = Inbox::new(1);
        let handler = inbox.clone();
        self.clone()
            .movable_handler(move || handler.clone())
            .connect(address)
            .map(|channel| ChannelStream::new(channel, inbox))
    }
}
