//! When a channel last read, and when its output last moved. Kept only once someone asks.

use std::time::Duration;

use scheduled::Time;

use super::{Machine, State};

pub(super) struct Activity {
    /// Moved on by the length of each pause.
    read_at: Time,
    paused_since: Option<Time>,
    wrote_at: Time,
    sent: u64,
    /// What the peer had acknowledged at the last look, if it then had more to acknowledge.
    delivered: Option<u64>,
}

impl State {
    #[inline]
    fn activity(&mut self) -> Option<&mut Activity> {
        self.extras.as_mut()?.activity.as_deref_mut()
    }
}

impl Machine<'_> {
    #[inline]
    pub(super) fn note_read(&mut self) {
        if let Some(activity) = self.state.activity() {
            (activity.read_at, activity.paused_since) = (self.home.hub.now(), None);
        }
    }

    pub(super) fn note_activity(&mut self) {
        // Asking about a pause locks every link, so a channel that keeps no times does not ask.
        let is_paused = self.state.activity().is_some() && self.state.is_paused();
        let sent = self.state.sent;
        let Some(activity) = self.state.activity() else { return };
        let now = self.home.hub.now();
        if let Some(since) = std::mem::replace(&mut activity.paused_since, is_paused.then_some(now))
        {
            activity.read_at = activity.read_at + (now - since);
        }
        if std::mem::replace(&mut activity.sent, sent) != sent {
            (activity.wrote_at, activity.delivered) = (now, Some(0));
        }
    }

    pub(crate) fn idle_times(&mut self) -> (Duration, Duration) {
        self.note_activity();
        let (now, sent, unacknowledged) =
            (self.home.hub.now(), self.state.sent, self.state.unacknowledged());
        let fresh = || {
            Box::new(Activity {
                read_at: now,
                paused_since: None,
                wrote_at: now,
                sent,
                delivered: None,
            })
        };
        let activity = self.state.extras().activity.get_or_insert_with(fresh);
        // A slow reader can take megabytes from the kernel between two of our writes.
        let delivered = (unacknowledged > 0).then(|| sent.saturating_sub(unacknowledged as u64));
        if std::mem::replace(&mut activity.delivered, delivered)
            .is_some_and(|before| delivered > Some(before))
        {
            activity.wrote_at = now;
        }
        (now - activity.read_at, now - activity.wrote_at)
    }
}
