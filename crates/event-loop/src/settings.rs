//! What event loops add to a builder.

use single_thread::{Build, Builder, TaskQueueFactory};

use crate::EventLoopGroup;

/// The settings that every kind of event loop has, beyond those of [`Builder`].
pub trait LoopSettings {
    /// Replaces the queue for tail tasks from other threads. By default an unbounded crossbeam
    /// channel. The limit on pending tasks applies to it separately.
    #[doc(alias = "tailTaskQueueFactory", alias = "tailTaskQueue")]
    #[must_use]
    fn tail_task_queue(self, factory: impl TaskQueueFactory) -> Self;

    /// How much may wait to be sent on all the channels of one loop together. By default 1 GiB;
    /// Netty has no limit.
    ///
    /// Past it, a channel that has more than 64 KiB waiting is paused and unwritable, and refuses
    /// writes through its handles. Those whose peers then take nothing for 5 s are closed, the
    /// longest stalled first, until the loop is below the limit again.
    #[must_use]
    fn max_queued_bytes(self, limit: usize) -> Self;
}

impl<T: Build + EventLoopGroup> LoopSettings for Builder<T> {
    fn tail_task_queue(self, factory: impl TaskQueueFactory) -> Self {
        self.configure(|settings, _| settings.set_after_tasks_queue(factory))
    }

    fn max_queued_bytes(self, limit: usize) -> Self {
        self.configure(|settings, _| settings.insert(MaxQueuedBytes(limit)))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct MaxQueuedBytes(pub(crate) usize);

impl Default for MaxQueuedBytes {
    fn default() -> Self {
        Self(1 << 30)
    }
}
