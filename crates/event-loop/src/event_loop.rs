//! The three traits that this layer adds to the chain.

use std::sync::Arc;

use executor_core::{EventExecutor, EventExecutorGroup, RejectReason, Rejected, Task};
use single_thread::{FixedGroup, Member, Owner, SingleThreadEventExecutor, Urgency};

use crate::{LoopMeters, LoopSnapshot, RegisterPromise, Registrable};

/// A group whose executors are event loops.
///
/// # Netty
///
/// `EventLoopGroup`.
pub trait EventLoopGroup: EventExecutorGroup {
    /// The loop whose turn it is. A loop is a group of one, and returns itself.
    ///
    /// # Errors
    ///
    /// [`RejectReason::NoNextExecutor`] from a group that has a loop for each channel.
    #[doc(alias = "next")]
    fn next_loop(&self) -> Result<&dyn EventLoop, RejectReason>;

    /// What the loop, or all the loops of the group, have done so far. Any thread can ask, and no
    /// loop is stopped.
    fn snapshot(&self) -> LoopSnapshot;

    /// Whether each channel gets a loop to itself, so that there is no next one.
    fn has_loop_per_channel(&self) -> bool {
        false
    }

    /// The erased form of [`register`](Register::register).
    fn register_boxed(&self, channel: Box<dyn Registrable>) -> RegisterPromise;

    /// Splits a copy of this handle in two: one that can be stored on the group's own threads, and
    /// its share, if it has one, in keeping the group running.
    fn to_loop_group(&self) -> (Arc<dyn EventLoopGroup>, Option<Owner>);
}

/// An executor that does all the work of the channels registered with it.
///
/// # Netty
///
/// `EventLoop`. `AbstractEventLoop` adds nothing to it.
#[doc(alias = "AbstractEventLoop")]
pub trait EventLoop: EventExecutor + EventLoopGroup {
    /// [`parent`](EventExecutor::parent), as a group of loops.
    fn parent_loop_group(&self) -> Option<Arc<dyn EventLoopGroup>>;

    /// Where to count for its [`snapshot`](EventLoopGroup::snapshot). For those who write a channel
    /// or a driver.
    fn meters(&self) -> &LoopMeters;

    /// The erased form of [`deregister`](Register::deregister).
    fn deregister_boxed(&self, channel: Box<dyn Registrable>) -> RegisterPromise;
}

/// An event loop on one thread. The methods that take closures are in
/// [`TailTasks`](crate::TailTasks).
///
/// # Netty
///
/// `SingleThreadEventLoop`.
pub trait SingleThreadEventLoop: SingleThreadEventExecutor + EventLoop {
    /// The erased form of the methods of [`TailTasks`](crate::TailTasks).
    ///
    /// # Errors
    ///
    /// Hands the task back if the loop has shut down or its tail queue is full.
    fn execute_tail_task(&self, task: Task, urgency: Urgency) -> Result<(), Rejected>;

    /// How many channels are registered, listening ones too.
    #[doc(alias = "registeredChannels")]
    fn registered_channels(&self) -> usize;

    /// A handle that can be stored. It does not keep the loop running.
    fn to_loop(&self) -> Arc<dyn SingleThreadEventLoop>;
}

impl std::fmt::Debug for dyn EventLoopGroup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (self as &dyn EventExecutorGroup).fmt(f)
    }
}

/// Registration, for every loop and group of loops, `dyn` ones too.
pub trait Register: EventLoopGroup {
    /// Gives `channel` to the next loop: at once if the caller is on it, otherwise by a task.
    fn register(&self, channel: impl Registrable) -> RegisterPromise {
        self.register_boxed(Box::new(channel))
    }

    /// Takes `channel` off this loop, in a later task, and leaves it open. A channel that is not
    /// registered anywhere succeeds too.
    fn deregister(&self, channel: impl Registrable) -> RegisterPromise
    where
        Self: EventLoop,
    {
        self.deregister_boxed(Box::new(channel))
    }
}

impl<G: EventLoopGroup + ?Sized> Register for G {}

impl<L: Member + EventLoop> EventLoopGroup for FixedGroup<L> {
    fn next_loop(&self) -> Result<&dyn EventLoop, RejectReason> {
        Ok(self.next())
    }

    fn snapshot(&self) -> LoopSnapshot {
        self.iter().map(L::snapshot).sum()
    }

    fn register_boxed(&self, channel: Box<dyn Registrable>) -> RegisterPromise {
        self.next().register_boxed(channel)
    }

    fn to_loop_group(&self) -> (Arc<dyn EventLoopGroup>, Option<Owner>) {
        (Arc::new(self.unowned()), self.owner().cloned())
    }
}
