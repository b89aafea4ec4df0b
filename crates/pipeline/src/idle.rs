//! Idle time-outs. Netty: `IdleStateHandler`.

use std::time::Duration;

use channel::{ChannelTimer, Context};

/// What a channel has not been doing.
#[doc(alias = "IdleState")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idle {
    /// Reading. Time spent paused does not count.
    Reader,
    /// Writing. The peer taking part of a long write counts as writing.
    Writer,
    /// Either: it has neither read nor written.
    All,
}

/// A channel has been idle for a whole period.
#[doc(alias = "IdleStateEvent")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("nothing was {} for {period:?}", match .kind { Idle::Reader => "read", Idle::Writer => "written", Idle::All => "read or written" })]
#[non_exhaustive]
pub struct IdleEvent {
    /// In which way.
    pub kind: Idle,
    /// For how long, at least.
    pub period: Duration,
    /// Whether this is the first such event since there was activity.
    pub first: bool,
}

/// A read or write does not touch these. Each timer finds out, when it fires, how long is left.
#[derive(Debug, Default)]
pub(crate) struct IdleTimers(Vec<Watch>);

#[derive(Debug)]
struct Watch {
    kind: Idle,
    period: Duration,
    timer: Option<ChannelTimer>,
    /// The idle time at the last event, or zero if there has been activity since.
    reported: Duration,
}

impl IdleTimers {
    pub(crate) fn set(&mut self, kind: Idle, period: Duration) {
        self.0.retain(|watch| watch.kind != kind);
        if !period.is_zero() {
            self.0.reserve_exact(1);
            self.0.push(Watch {
                kind,
                period: period.max(Duration::from_millis(1)),
                timer: None,
                reported: Duration::ZERO,
            });
        }
    }

    /// How many of the channel's timers are these.
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn start(&mut self, cx: &mut Context<'_>) {
        for watch in &mut self.0 {
            // The channel measures from the first time that it is asked.
            cx.read_idle_time();
            watch.timer = Some(cx.schedule(watch.period));
        }
    }

    /// `None` if the timer is not one of these.
    pub(crate) fn on_timer(
        &mut self,
        cx: &mut Context<'_>,
        timer: ChannelTimer,
    ) -> Option<Option<IdleEvent>> {
        let watch = self.0.iter_mut().find(|watch| watch.timer == Some(timer))?;
        let idle = match watch.kind {
            Idle::Reader => cx.read_idle_time(),
            Idle::Writer => cx.write_idle_time(),
            Idle::All => cx.read_idle_time().min(cx.write_idle_time()),
        };
        // The reader's time stands still during a pause, so the same silence is not reported twice.
        let is_frozen = watch.kind != Idle::Writer && cx.is_paused();
        let is_due = idle >= watch.period && !(is_frozen && idle == watch.reported);
        let first = watch.reported.is_zero() || idle < watch.reported.saturating_add(watch.period);
        let event = is_due.then_some(IdleEvent { kind: watch.kind, period: watch.period, first });
        watch.reported = if idle >= watch.period { idle } else { Duration::ZERO };

        let left =
            watch.period.checked_sub(idle).filter(|it| !it.is_zero()).unwrap_or(watch.period);
        // Nor is a short remainder polled for.
        watch.timer = Some(cx.schedule(if is_frozen { left.max(watch.period / 4) } else { left }));
        Some(event)
    }
}
