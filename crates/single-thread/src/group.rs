//! A fixed number of executors behind one handle.

use std::num::NonZero;
use std::sync::{Arc, OnceLock};
use std::{fmt, slice, thread};

use executor_core::{
    Chooser, EventExecutor, EventExecutorGroup, Grace, Promise, RejectReason, Rejected, RoundRobin,
    State, Task, Unfinished,
};
use scheduled::{Schedule, ScheduledEventExecutor};

use crate::{
    Build, BuildError, Builder, ExecutorSnapshot, Owner, Settings, SingleThreadEventExecutor,
};

/// Executors of one kind, built up front, that take work in turn.
///
/// Clones are handles to the same group. Dropping the last shuts every member down and, off an
/// executor's thread, waits for them. Handles to members do not keep the group running.
///
/// # Netty
///
/// `MultithreadEventExecutorGroup`, and `MultithreadEventLoopGroup` when the members are loops.
#[doc(alias = "MultithreadEventExecutorGroup", alias = "MultithreadEventLoopGroup")]
pub struct FixedGroup<X> {
    inner: Arc<Inner<X>>,
    owner: Option<Owner>,
}

struct Inner<X> {
    members: Vec<X>,
    chooser: Arc<dyn Chooser>,
    settings: Settings,
    termination: OnceLock<Promise<()>>,
}

impl<X: Member> FixedGroup<X> {
    /// A group with one member for each CPU.
    ///
    /// # Errors
    ///
    /// If a member cannot be built. Those built before it have ended by then.
    pub fn new() -> Result<Self, BuildError> {
        Self::builder().build()
    }

    /// For other settings.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }

    /// The member whose turn it is.
    #[inline]
    pub fn next(&self) -> &X {
        match &self.inner.members[..] {
            [only] => only,
            members => {
                let index = self.inner.chooser.choose(members.len());
                members.get(index).unwrap_or_else(|| &members[index % members.len()])
            }
        }
    }

    /// The members, in order.
    pub fn iter(&self) -> slice::Iter<'_, X> {
        self.inner.members.iter()
    }

    /// The sum of its members' [snapshots](SingleThreadEventExecutor::executor_snapshot).
    pub fn executor_snapshot(&self) -> ExecutorSnapshot {
        self.iter().map(X::executor_snapshot).sum()
    }

    /// A handle that does not keep the group running. Give this to code that lives on the group's
    /// own threads, where an owning handle would keep it running for ever.
    #[must_use]
    pub fn unowned(&self) -> Self {
        Self { inner: self.inner.clone(), owner: None }
    }

    /// This handle's share in keeping the group running, if it has one.
    pub fn owner(&self) -> Option<&Owner> {
        self.owner.as_ref()
    }

    /// `Promise::all` alone would give the first member's failure, and not the sum.
    fn merge_terminations(&self) -> Promise<()> {
        let ends: Vec<_> = self.iter().map(X::termination).collect();
        let executors = self.executors();
        let (completer, merged) =
            Promise::pending_for(move || executors.iter().any(|it| it.needs_current_thread()));
        Promise::all(ends.clone()).on_complete(move |_| {
            let outcomes = ends.iter().filter_map(Promise::result);
            let _ = completer.complete(outcomes.fold(Ok(()), Unfinished::merge));
        });
        merged.uncancellable()
    }

    fn own(members: Vec<X>, settings: Settings) -> Self {
        let chooser = settings.chooser.clone().unwrap_or_else(|| Arc::new(RoundRobin::default()));
        let inner = Arc::new(Inner { members, chooser, settings, termination: OnceLock::new() });
        let parent = Arc::new(Self { inner: inner.clone(), owner: None });
        parent.iter().for_each(|member| member.join(&parent));
        Self { inner, owner: Some(Owner::new(parent)) }
    }
}

impl<X: Member> Build for FixedGroup<X> {
    const KIND: &str = X::KIND;
    type Extra = X::Extra;

    fn build(settings: &Settings, extra: &X::Extra) -> Result<Self, BuildError> {
        let cpus = || thread::available_parallelism().map_or(1, NonZero::get);
        let count = settings.members.unwrap_or_else(cpus);
        if count == 0 {
            return Err(BuildError::invalid("threads", count, "at least 1"));
        }
        let settings = settings.for_group();
        let mut members = Vec::new();
        let built = (0..count).try_for_each(|index| {
            members.push(X::build(&settings.for_member(index), extra)?);
            Ok(())
        });
        // After a failure, dropping the group ends the members that were built.
        let group = Self::own(members, settings);
        built.map(|()| group)
    }
}

impl<X: Member> EventExecutorGroup for FixedGroup<X> {
    fn next_executor(&self) -> Result<&dyn EventExecutor, RejectReason> {
        Ok(self.next())
    }

    fn executors(&self) -> Vec<Arc<dyn EventExecutor>> {
        self.iter().map(X::to_executor).collect()
    }

    #[inline]
    fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        self.next().execute_task(task)
    }

    fn lazy_execute_task(&self, task: Task) -> Result<(), Rejected> {
        self.next().lazy_execute_task(task)
    }

    fn state(&self) -> State {
        self.iter().map(X::state).min().unwrap_or(State::Terminated)
    }

    fn shutdown_with(&self, grace: Grace) -> Promise<()> {
        self.inner.settings.begin_group_shutdown();
        self.iter().for_each(|member| drop(member.shutdown_with(grace)));
        self.termination()
    }

    fn shutdown(&self) {
        self.iter().for_each(X::shutdown);
    }

    fn termination(&self) -> Promise<()> {
        self.inner.termination.get_or_init(|| self.merge_terminations()).clone()
    }
}

impl<X: Member> Schedule for FixedGroup<X> {
    fn next_scheduler(&self) -> Arc<dyn ScheduledEventExecutor> {
        self.next().to_scheduler()
    }
}

impl<'a, X: Member> IntoIterator for &'a FixedGroup<X> {
    type Item = &'a X;
    type IntoIter = slice::Iter<'a, X>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<X> Clone for FixedGroup<X> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), owner: self.owner.clone() }
    }
}

impl<X: fmt::Debug> fmt::Debug for FixedGroup<X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.inner.members).finish()
    }
}

/// An executor that can be in a [`FixedGroup`]. [`forward_executor!`](crate::forward_executor)
/// implements it.
pub trait Member: SingleThreadEventExecutor + Build {
    /// Records `group` as the parent, weakly.
    fn join(&self, group: &Arc<FixedGroup<Self>>);
}
