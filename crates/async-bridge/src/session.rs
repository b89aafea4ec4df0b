//! The future that serves a channel: how its outcome ends the channel, and what a drain waits for.

use std::any::{Any, type_name};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use channel::internal;
use channel::prelude::*;
use channel::single_thread::{ShutdownHold, ShutdownPhase};
use executor_core::{Unfinished, executor_name, guard};

use crate::inbox::Inbox;
use crate::probe::Probe;
use crate::{dropped, spawn_local};

/// What the handler and the future share.
pub(crate) struct Session {
    inbox: Inbox,
    is_draining: Cell<bool>,
    task: RefCell<Option<Waker>>,
    /// From the future's latest poll, while the channel drains.
    probe: RefCell<Option<Arc<Probe>>>,
    /// Makes a drain wait for the future, which may have work left when its channel has closed.
    follow_up: RefCell<Option<Box<dyn Any>>>,
    /// The channel has failed, or was closed as idle. A drain then waits for one more poll only.
    is_abandoned: Cell<bool>,
    /// Brings the news of a shutdown once the channel cannot.
    hold: RefCell<Option<ShutdownHold>>,
}

impl Session {
    pub(crate) fn new(inbox: Inbox) -> Rc<Self> {
        let (is_draining, task, probe, follow_up, is_abandoned, hold) = Default::default();
        Rc::new(Self { inbox, is_draining, task, probe, follow_up, is_abandoned, hold })
    }

    pub(crate) fn start<F>(self: &Rc<Self>, cx: &mut Context<'_>, future: F)
    where
        F: Future<Output = Result<(), BoxError>> + 'static,
    {
        self.follow_up.replace(Some(internal::follow_up(cx)));
        spawn_local(self.clone().run(cx.channel(), future));
    }

    pub(crate) fn begin_drain(&self) {
        self.inbox.begin_shutdown();
        self.is_draining.set(true);
        // The next poll shows what the future waits for.
        self.wake();
    }

    pub(crate) fn channel_has_ended(self: &Rc<Self>, here: &Local, reason: &CloseReason) {
        let is_busy = self.follow_up.borrow().is_some() && !self.waits_only_for_input();
        if is_busy && !matches!(reason, CloseReason::Failed(_) | CloseReason::Aborted) {
            self.outlive_channel(here);
        } else {
            self.is_abandoned.set(true);
            self.wake();
        }
    }

    async fn run<F>(self: Rc<Self>, channel: Channel, future: F)
    where
        F: Future<Output = Result<(), BoxError>>,
    {
        let mut future = std::pin::pin!(Some(future));
        std::future::poll_fn(|cx| {
            let (polled, streams) = dropped::collect(|| {
                guard(type_name::<F>(), || {
                    let running = future.as_mut().as_pin_mut().expect("it has not finished");
                    let polled = self.poll(&channel, cx, |cx| running.poll(cx));
                    if polled.is_ready() {
                        // It may still own the stream.
                        future.set(None);
                    }
                    polled
                })
            });
            let polled =
                polled.unwrap_or_else(|it| Poll::Ready(Err(ChannelError::from(it).into())));
            match polled {
                Poll::Pending => {
                    streams.close();
                    if self.is_abandoned.get() {
                        self.follow_up.take();
                    }
                    return Poll::Pending;
                }
                Poll::Ready(Ok(())) => {
                    streams.close();
                    self.inbox.release(&channel);
                }
                Poll::Ready(Err(error)) => self.fail(&channel, error),
            }
            self.task.take();
            self.probe.take();
            self.hold.take();
            // After the tasks and turns that end its other streams.
            let follow_up = self.follow_up.take();
            if let Some(here) = Local::current() {
                here.defer(move || drop(follow_up));
            }
            Poll::Ready(())
        })
        .await;
    }

    fn poll<R>(
        &self,
        channel: &Channel,
        cx: &mut task::Context<'_>,
        poll: impl FnOnce(&mut task::Context<'_>) -> R,
    ) -> R {
        self.task.borrow_mut().get_or_insert_with(|| cx.waker().clone());
        if !self.is_draining.get() {
            return poll(cx);
        }
        let (polled, probe) = Probe::poll(cx.waker(), poll);
        self.probe.replace(Some(probe));
        if self.waits_only_for_input() {
            // Gives the channel a turn, in which it asks whether it is idle.
            channel.execute(|_| ());
        }
        polled
    }

    fn wake(&self) {
        if let Some(task) = &*self.task.borrow() {
            task.wake_by_ref();
        }
    }

    /// The channel has closed, and the future goes on.
    fn outlive_channel(self: &Rc<Self>, here: &Local) {
        let this = Rc::downgrade(self);
        self.hold.replace(Some(here.hold_shutdown(move |phase| {
            let Some(this) = this.upgrade() else { return };
            this.inbox.begin_shutdown();
            if let (ShutdownPhase::Overdue, Some(hold)) = (phase, &*this.hold.borrow()) {
                hold.report_cut(Unfinished { channels: 0, tasks: 1 });
            }
        })));
    }

    pub(crate) fn waits_only_for_input(&self) -> bool {
        let (input, probe) = (self.inbox.lock(), self.probe.borrow());
        let waits = input.reader.as_ref().zip(probe.as_ref());
        waits.is_some_and(|(reader, probe)| probe.waits_only_for(reader))
            && !input.owner_closes_at_shutdown()
    }

    fn fail(&self, channel: &Channel, error: BoxError) {
        // A channel that failed has logged its own reason, which is the cause of this one. And a
        // drain ends an idle future by failing its read.
        if !matches!(channel.closed().result(), Some(Ok(()))) {
            channel.reset_with(error);
        } else if !(self.is_draining.get() && self.is_abandoned.get()) {
            let (executor, error) = (executor_name(), error.to_string());
            tracing::warn!(executor, channel = %channel.id(), ?error, "a future failed after its channel had closed");
        }
    }
}
