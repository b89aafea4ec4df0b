//! What dropping a stream means. That depends on how the future that dropped it ends, which is
//! known only afterwards: a clean end if it went well, and a reset if it failed or was cancelled.

use std::cell::RefCell;
use std::mem::{self, DropGuard};

use channel::Channel;

use crate::inbox::Inbox;

thread_local! {
    /// `Some` while this thread is inside [`collect`].
    static DROPPED: RefCell<Option<Vec<End>>> = const { RefCell::new(None) };
}

/// The streams that a piece of code has dropped. They are reset, unless they are closed first.
#[must_use]
pub(crate) struct Dropped(Vec<End>);

struct End {
    channel: Channel,
    inbox: Inbox,
    is_cut: bool,
}

/// Runs `code`, and keeps the channels of the streams that it drops open until the caller decides.
pub(crate) fn collect<R>(code: impl FnOnce() -> R) -> (R, Dropped) {
    let outer = DROPPED.replace(Some(Vec::new()));
    let unwinding = DropGuard::new(outer, |outer| drop(leave(outer)));
    let outcome = code();
    (outcome, leave(DropGuard::dismiss(unwinding)))
}

fn leave(outer: Option<Vec<End>>) -> Dropped {
    Dropped(DROPPED.replace(outer).unwrap_or_default())
}

pub(crate) fn stream_was_dropped(channel: Channel, inbox: Inbox) {
    End { channel, inbox, is_cut: std::thread::panicking() }.pass_on();
}

impl Dropped {
    /// The code has gone well so far.
    pub(crate) fn close(mut self) {
        mem::take(&mut self.0).into_iter().for_each(End::act);
    }
}

impl Drop for Dropped {
    fn drop(&mut self) {
        for end in mem::take(&mut self.0) {
            End { is_cut: true, ..end }.pass_on();
        }
    }
}

impl End {
    /// Leaves it to the future that is running, if any, whose own error is the better reason.
    fn pass_on(self) {
        let mut this = Some(self);
        // A thread that is ending runs no future.
        let _ = DROPPED.try_with(|dropped| {
            if let Some(dropped) = &mut *dropped.borrow_mut() {
                dropped.extend(this.take());
            }
        });
        if let Some(this) = this {
            this.act();
        }
    }

    fn act(self) {
        if self.is_cut {
            self.channel.reset_with("the future that had the stream failed, or was cancelled");
        } else {
            self.inbox.release(&self.channel);
        }
    }
}
