//! Many channels, written to as one.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use channel::internal::Observer;
use channel::{Batch, Channel, ChannelError, ChannelId, ChannelPromise};
use executor_core::{ListenerId, Promise};

use crate::{Codec, Message};

const DEFAULT_BACKLOG: usize = 8 * 1024 * 1024;

/// A set of channels, on any loops, which they leave when they end. Clones share it.
///
/// A broadcast is encoded once, and costs each loop one task. It keeps its order with every other
/// write to a member, and passes through the member's byte stages, though not its message stages.
pub struct ChannelGroup<C>(Arc<Mutex<Members<C>>>);

struct Members<C> {
    channels: BTreeMap<ChannelId, (Observer, ChannelPromise, Option<ListenerId>)>,
    /// The last broadcast and who took it. The next one to the same members may join it.
    latest: Option<(Batch, Vec<ChannelId>)>,
    codec: C,
    backlog: usize,
    policy: SlowMember,
    stays_closed: bool,
    is_closed: bool,
}

/// What happens to a member that has more than the group's backlog queued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SlowMember {
    /// It is disconnected, with [`TooSlow`] as the reason.
    #[default]
    Disconnect,
    /// It misses whole broadcasts, until it has caught up.
    Skip,
}

/// A member of a [`ChannelGroup`] did not keep up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the peer fell more than {backlog} bytes behind its group's broadcasts")]
pub struct TooSlow {
    backlog: usize,
}

impl<C: Codec + Send> ChannelGroup<C> {
    /// An empty group, whose broadcasts `codec` encodes.
    pub fn new(codec: C) -> Self {
        let members = Members {
            channels: BTreeMap::new(),
            latest: None,
            codec,
            backlog: DEFAULT_BACKLOG,
            policy: SlowMember::Disconnect,
            stays_closed: false,
            is_closed: false,
        };
        Self(Arc::new(Mutex::new(members)))
    }

    /// Applies `policy` to a member with more than `backlog` bytes queued. By default it is
    /// disconnected at 8 MiB; Netty has no limit.
    #[must_use]
    pub fn slow_members(self, backlog: usize, policy: SlowMember) -> Self {
        let mut members = self.lock();
        (members.backlog, members.policy) = (backlog, policy);
        drop(members);
        self
    }

    /// Makes [`close`](Self::close) also close the channels that are added later.
    #[doc(alias = "stayClosed")]
    #[must_use]
    pub fn stay_closed(self) -> Self {
        self.lock().stays_closed = true;
        self
    }

    /// Returns false if it was a member already.
    pub fn add(&self, channel: &Channel) -> bool {
        let (id, closed, mut members) = (channel.id(), channel.closed(), self.lock());
        if members.channels.contains_key(&id) {
            return false;
        }
        members.channels.insert(id, (Observer::new(channel), closed.clone(), None));
        let must_close = members.is_closed && members.stays_closed;
        drop(members);

        let group = Arc::downgrade(&self.0);
        let listener =
            closed.add_listener(move |_| _ = group.upgrade().map(|group| Self(group).remove(id)));
        self.lock().channels.entry(id).and_modify(|member| member.2 = Some(listener));
        if must_close {
            channel.close();
        }
        true
    }

    /// Returns false if it was not a member.
    pub fn remove(&self, id: ChannelId) -> bool {
        let member = self.lock().channels.remove(&id);
        member.map(|(_, closed, listener)| listener.map(|it| closed.remove_listener(it))).is_some()
    }

    /// The members, oldest first.
    pub fn channels(&self) -> Vec<Channel> {
        self.lock().channels.values().map(|member| member.0.channel().clone()).collect()
    }

    /// How many members there are.
    pub fn len(&self) -> usize {
        self.lock().channels.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Sends `message` to every member, and returns how many took it.
    ///
    /// # Errors
    ///
    /// If the message cannot be encoded.
    #[doc(alias = "writeAndFlush")]
    pub fn broadcast(&self, message: <C::Out as Message>::Of<'_>) -> Result<usize, ChannelError> {
        self.broadcast_if(message, |_| true)
    }

    /// Like [`broadcast`](Self::broadcast), to the members that `is_chosen` picks. It runs under
    /// the group's lock, so it must not use the group.
    ///
    /// # Errors
    ///
    /// The same.
    #[doc(alias = "ChannelMatcher")]
    pub fn broadcast_if(
        &self,
        message: <C::Out as Message>::Of<'_>,
        mut is_chosen: impl FnMut(ChannelId) -> bool,
    ) -> Result<usize, ChannelError> {
        let (mut lock, mut encoded) = (self.lock(), Vec::new());
        let Members { channels, codec, backlog, policy, latest, .. } = &mut *lock;
        codec.encode(message, &mut encoded).map_err(ChannelError::other)?;
        let mut audience = Vec::with_capacity(channels.len());
        audience.extend(channels.keys().copied().filter(|id| is_chosen(*id)));
        if latest
            .as_ref()
            .is_some_and(|(batch, takers)| *takers == audience && batch.try_extend(&encoded))
        {
            return Ok(audience.len());
        }

        let (batch, mut slow) = (Batch::new(encoded), Vec::new());
        audience.retain(|id| {
            let channel = channels[id].0.channel();
            let written = channel.write_batch(&batch, *backlog);
            if let (Err(ChannelError::Full { cap }), SlowMember::Disconnect) = (&written, *policy) {
                slow.push((channel.clone(), TooSlow { backlog: *cap }));
            }
            written.is_ok()
        });
        let taken = latest.insert((batch, audience)).1.len();
        drop(lock);
        slow.into_iter().for_each(|(channel, error)| drop(channel.abort_with(error)));
        Ok(taken)
    }

    /// Closes every member, and promises the ones that failed, with their errors, once all have
    /// ended.
    #[doc(alias = "ChannelGroupFuture")]
    pub fn close(&self) -> Promise<Vec<(ChannelId, ChannelError)>> {
        self.lock().is_closed = true;
        let failure = |channel: Channel| {
            let (id, closed) = (channel.id(), channel.close());
            let (completer, failure) = Promise::pending_for(move || {
                channel.event_loop().is_some_and(|it| it.needs_current_thread())
            });
            closed
                .on_complete(move |end| _ = completer.succeed(end.err().map(|error| (id, error))));
            failure
        };
        Promise::all(self.channels().into_iter().map(failure))
            .map(|ends| ends.into_iter().flatten().collect())
    }

    fn lock(&self) -> MutexGuard<'_, Members<C>> {
        // A codec or a matcher may panic under the lock, which leaves the set as it was.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<C> Clone for ChannelGroup<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C: Codec + Send> fmt::Debug for ChannelGroup<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelGroup").field("len", &self.len()).finish_non_exhaustive()
    }
}
