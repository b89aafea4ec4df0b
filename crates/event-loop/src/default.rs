//! The event loop that has no selector.

use single_thread::{
    Build, BuildError, Builder, DefaultDriver, FixedGroup, Handle, Parker, Settings,
};

use crate::{LoopCore, forward_event_loop};

/// An event loop for tasks, timers and channels that need no selector, such as local ones.
///
/// Clones are handles to the same loop. Dropping the last shuts it down. Its `run` method is
/// [`DefaultDriver`]'s.
#[derive(Clone, Debug)]
pub struct DefaultEventLoop(Handle<LoopCore>);

/// A fixed number of [`DefaultEventLoop`]s.
pub type DefaultEventLoopGroup = FixedGroup<DefaultEventLoop>;

impl DefaultEventLoop {
    /// A loop with the default settings. Its thread starts with its first task.
    pub fn new() -> Self {
        Self::builder().build().expect("the default settings are valid")
    }

    /// For other settings.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }
}

impl Default for DefaultEventLoop {
    fn default() -> Self {
        Self::new()
    }
}

impl Build for DefaultEventLoop {
    const KIND: &str = "loop";
    type Extra = ();

    fn build(settings: &Settings, (): &()) -> Result<Self, BuildError> {
        let parker = Parker::new();
        let core = LoopCore::new(settings, parker.waker(), |_| DefaultDriver(parker));
        Ok(Self(Handle::new(core, settings)))
    }
}

forward_event_loop!(DefaultEventLoop, 0);
