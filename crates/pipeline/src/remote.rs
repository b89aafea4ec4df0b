//! Reaching a pipeline's handler from outside.

use std::any::{Any, type_name};

use channel::{Channel, ChannelError, ChannelPromise};
use executor_core::{Completer, NewPromise, Promise};

use crate::{Message, MessageContext, MessageHandler};

/// Calls a [`MessageHandler`] through its channel's handle, from any thread.
///
/// This is how a client sends requests, since [`Channel::write`] sends bytes past the codec.
///
/// ```
/// use pipeline::prelude::*;
///
/// struct Client {
///     asked: u32,
/// }
///
/// impl MessageHandler<Text> for Client {
///     fn on_message(&mut self, _: &mut MessageContext<Text>, reply: &str) {
///         println!("{reply}");
///     }
/// }
///
/// let mut test = EmbeddedChannel::new(Pipeline::new(Lines::new()).stage(Utf8).handler(Client { asked: 0 }));
/// let number = test.channel().with_handler(|client: &mut Client, cx| {
///     client.asked += 1;
///     cx.write("hello");
///     client.asked
/// });
/// assert_eq!(test.read_outbound(), b"hello\n");
/// assert_eq!(number.wait()?, 1);
/// # Ok::<(), ChannelError>(())
/// ```
pub trait WithHandler {
    /// Runs `call` on the channel's loop, after `on_active` and in order with other events, and
    /// promises its result. The promise fails if the pipeline's handler is not an `H`, and with
    /// [`ChannelError::Closed`] if the channel ends first or has no pipeline.
    fn with_handler<H, In: Message, Out: Message, T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut H, &mut MessageContext<'_, '_, Out>) -> T + Send + 'static,
    ) -> ChannelPromise<T>
    where
        H: MessageHandler<In, Out>;
}

impl WithHandler for Channel {
    fn with_handler<H, In: Message, Out: Message, T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut H, &mut MessageContext<'_, '_, Out>) -> T + Send + 'static,
    ) -> ChannelPromise<T>
    where
        H: MessageHandler<In, Out>,
    {
        let (completer, promise) =
            self.event_loop().map_or_else(Promise::pending, |it| it.new_promise());
        let caller = std::sync::Arc::new(Caller(completer));
        let answered = caller.clone();
        let visit: Visit<H, Out> =
            Box::new(move |handler, cx| _ = answered.0.succeed(call(handler, cx)));
        let refuse = move |found| {
            let problem = format!("the channel's handler is `{found}`, not `{}`", type_name::<H>());
            caller.0.fail(ChannelError::other(problem));
        };
        self.fire_event(Call { visit: Box::new(visit), refuse: Box::new(refuse) });
        promise.uncancellable()
    }
}

type Visit<H, Out> = Box<dyn FnOnce(&mut H, &mut MessageContext<'_, '_, Out>) + Send>;

/// The event that carries a call to its channel.
pub(crate) struct Call {
    visit: Box<dyn Any + Send>,
    refuse: Box<dyn FnOnce(&'static str) + Send>,
}

impl Call {
    pub(crate) fn make<H: 'static, Out: Message>(
        self,
        handler: &mut H,
        cx: &mut MessageContext<'_, '_, Out>,
    ) {
        match self.visit.downcast::<Visit<H, Out>>() {
            Ok(visit) => visit(handler, cx),
            Err(_) => (self.refuse)(type_name::<H>()),
        }
    }
}

/// A call that is dropped on its way has met the end of the channel.
struct Caller<T: Send + 'static>(Completer<T, ChannelError>);

impl<T: Send + 'static> Drop for Caller<T> {
    fn drop(&mut self) {
        self.0.fail(ChannelError::Closed);
    }
}
