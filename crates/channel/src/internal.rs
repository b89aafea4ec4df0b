//! What `pipeline` and `async-bridge` need of a channel. It is not for users, and may change in any
//! release.

use std::any::Any;
use std::fmt;

use crate::admission::Seat;
pub use crate::connection::Route;
use crate::connection::{Connection, Event, PendingWork, Purpose, Work};
use crate::mailbox::Take;
use crate::{Channel, Context};

/// Where the next write goes. The caller passes that to [`write_encoded`] or [`write_later`].
///
/// A message that `can_wait` goes behind the calls that handles have asked for. Any other must be
/// encoded now, and so goes ahead of them, or the encoder would see the two in the wrong order.
#[inline(always)]
pub fn route(cx: &mut Context<'_>, can_wait: bool) -> Route {
    cx.machine.route(if can_wait { Take::All } else { Take::UpToFirstCall })
}

/// [`Context::write_with`], after [`route`].
///
/// # Errors
///
/// Those of `encode`.
#[inline(always)]
pub fn write_encoded<E>(
    cx: &mut Context<'_>,
    route: Route,
    encode: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    cx.machine.put_encoded(route, encode)
}

/// Holds the place of a message of about `size` bytes, after [`route`]. In its turn the handler gets
/// `event`, and writes it.
pub fn write_later(cx: &mut Context<'_>, size: usize, event: Box<dyn Any + Send>) {
    cx.machine.hold_place_before_mail(Purpose::Message { size }, Work::Ready(Event::User(event)));
}

/// Holds the place of a job's reply. The input pauses while `limit` such places are held.
pub fn hold_place(cx: &mut Context<'_>, limit: usize) -> HeldPlace {
    let work = PendingWork::default();
    cx.machine.hold_place(Purpose::Job { limit }, Work::Pending(work.clone()));
    HeldPlace { work: Some(work), channel: cx.channel() }
}

/// Runs `switch` after this call of the handler and the outstanding replies. The input waits for it.
pub fn switch(cx: &mut Context<'_>, switch: impl FnOnce(&mut Context<'_>) + Send + 'static) {
    cx.machine.hold_place(Purpose::Switch, Work::Ready(Event::run(switch)));
}

/// False once the channel is closing, or the rest of the input is for another handler or stage.
pub fn handler_keeps_input(cx: &Context<'_>) -> bool {
    cx.machine.state.handler_keeps_input()
}

/// Whether the channel keeps bytes that were handed back. Not for use during `on_read`.
pub fn has_unread(cx: &Context<'_>) -> bool {
    cx.machine.state.tail.is_some()
}

/// [`Context::drain`], for a channel that serves requests even if we connected it.
pub fn close_when_idle(cx: &mut Context<'_>) {
    cx.machine.close_when_idle();
}

/// Whether a timer or a handle may have more of a reply to write. The caller knows that
/// `other_timers` of the timers will not.
pub fn may_still_write(cx: &mut Context<'_>, other_timers: usize) -> bool {
    cx.machine.may_still_answer(other_timers) || cx.machine.may_be_pushing(other_timers)
}

/// Whether the last input has had no answer, or was part of an upload that may go on.
pub fn may_still_receive(cx: &mut Context<'_>) -> bool {
    cx.machine.may_still_answer(0) || cx.machine.may_be_receiving_upload()
}

/// Work for this channel that may outlast it. A drain of its loop or server waits for the result.
pub fn follow_up(cx: &Context<'_>) -> Box<dyn Any> {
    let state = &cx.machine.state;
    let for_loop = state.config.is_accepted.then(|| cx.event_loop().local().hold_drain());
    Box::new((for_loop, state.seat.as_ref().map(Seat::follow_up)))
}

/// Follows a write through `channel`: sends it now, if the caller is on the channel's loop. Says
/// whether the system has everything.
pub fn flush_now(channel: &Channel) -> bool {
    Connection::flush_now(&channel.mailbox)
}

/// A place in a channel's output. Dropping it unfilled resets the channel there.
pub struct HeldPlace {
    work: Option<PendingWork>,
    channel: Channel,
}

impl HeldPlace {
    /// Gives `event` to the handler when all that is ahead has been written. What the handler then
    /// writes goes in this place.
    pub fn fill(mut self, event: Box<dyn Any + Send>) {
        self.set(Event::User(event));
    }

    fn set(&mut self, event: Event) {
        if let Some(work) = self.work.take() {
            work.set(event);
            self.channel.mailbox.ask_for_turn();
        }
    }
}

impl Drop for HeldPlace {
    fn drop(&mut self) {
        self.set(Event::run(|cx| cx.reset_with("a reply was abandoned")));
    }
}

impl fmt::Debug for HeldPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HeldPlace").field(&self.channel).finish()
    }
}

/// A handle that is not kept for answering requests, so a drain does not wait for it.
#[derive(Debug)]
pub struct Observer(Channel);

impl Observer {
    /// It does not keep the loops running.
    pub fn new(channel: &Channel) -> Self {
        let channel = channel.unowned();
        channel.mailbox.count_observers(1);
        Self(channel)
    }

    /// The channel.
    pub fn channel(&self) -> &Channel {
        &self.0
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        self.0.mailbox.count_observers(-1);
    }
}
