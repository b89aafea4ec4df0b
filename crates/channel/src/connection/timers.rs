//! A channel's timers: its handler's, and the alarm behind its own time-outs.

use scheduled::{Time, TimerId};

use super::Machine;

/// Names a timer that [`Context::schedule`](crate::Context::schedule) set. It never names a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ChannelTimer {
    key: usize,
    serial: u64,
}

/// The deadline is kept here too, to set the timer again on another loop.
pub(super) struct Timer {
    serial: u64,
    deadline: Time,
    on_loop: TimerId,
}

impl Machine<'_> {
    pub(crate) fn add_timer(&mut self, deadline: Time) -> ChannelTimer {
        let extras = self.state.extras();
        extras.timers_made += 1;
        let timer = ChannelTimer { key: extras.timers.vacant_key(), serial: extras.timers_made };
        let on_loop = self.arm(timer, deadline);
        self.state.extras().timers.insert(Timer { serial: timer.serial, deadline, on_loop });
        timer
    }

    pub(crate) fn remove_timer(&mut self, timer: ChannelTimer) -> bool {
        let timers = &mut self.state.extras().timers;
        let is_live = timers.get(timer.key).is_some_and(|entry| entry.serial == timer.serial);
        if is_live {
            self.home.hub.event_loop.local().cancel(timers.remove(timer.key).on_loop);
        }
        is_live
    }

    pub(super) fn remove_all_timers(&mut self) {
        self.disarm_timers();
        self.state.extras.iter_mut().for_each(|extras| extras.timers.clear());
    }

    /// Takes the timers off this loop, and remembers them.
    pub(super) fn disarm_timers(&mut self) {
        for (_, timer) in self.state.extras.iter().flat_map(|extras| &extras.timers) {
            self.home.hub.event_loop.local().cancel(timer.on_loop);
        }
    }

    /// Sets the remembered timers on this loop, in their old order.
    pub(super) fn rearm_timers(&mut self) {
        let timers = self.state.extras.iter().flat_map(|extras| &extras.timers);
        let mut timers: Vec<_> =
            timers.map(|(key, timer)| (timer.serial, key, timer.deadline)).collect();
        timers.sort_unstable();
        for (serial, key, deadline) in timers {
            self.state.extras().timers[key].on_loop =
                self.arm(ChannelTimer { key, serial }, deadline);
        }
    }

    /// Sees to it that the channel gets a turn by `deadline`.
    pub(super) fn set_alarm(&mut self, deadline: Option<Time>) {
        let (hub, set) =
            (&self.home.hub, self.state.extras.as_ref().and_then(|extras| extras.alarm));
        if let Some((at, timer)) = set {
            if deadline.is_some_and(|deadline| at <= deadline) {
                return;
            }
            hub.event_loop.local().cancel(timer);
            self.state.extras().alarm = None;
        }
        if let Some(deadline) = deadline.filter(|_| !self.state.lifecycle.is_over()) {
            let home = self.home.clone();
            let ring = move || home.turn(|turn| turn.cx.machine.state.extras().alarm = None);
            self.state.extras().alarm =
                Some((deadline, hub.event_loop.local().schedule_at(deadline, ring)));
        }
    }

    fn arm(&self, timer: ChannelTimer, deadline: Time) -> TimerId {
        let home = self.home.clone();
        self.home.hub.event_loop.local().schedule_at(deadline, move || {
            home.turn(|turn| {
                if turn.cx.machine.remove_timer(timer) {
                    turn.call(|handler, cx| handler.on_timer(cx, timer));
                }
            });
        })
    }
}
