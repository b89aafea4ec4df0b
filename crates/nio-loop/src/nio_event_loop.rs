//! The public loop and group.

use std::sync::Arc;
use std::{fmt, io};

use channel::transport::{Listener, Socket, Transport};
use event_loop::{LocalLoop, LoopCore, forward_event_loop};
use executor_core::{Completer, EventExecutor, NewPromise, Promise, Task};
use single_thread::{Build, BuildError, Builder, FixedGroup, Handle, Parker, Settings};

use crate::driver::NioDriver;
use crate::io_ratio::IoRatio;
use crate::reactor::Reactor;
use crate::select::{Defences, Selection};
use crate::selector::{OpenSelector, SelectorWaker};
use crate::{InvalidIoRatio, NioOptions, socket};

/// An event loop that waits for many sockets on one selector.
///
/// Clones are handles to the same loop. Dropping the last shuts it down gracefully.
#[derive(Clone)]
pub struct NioEventLoop {
    core: Handle<LoopCore>,
    shared: Arc<Shared>,
}

/// A fixed number of [`NioEventLoop`]s, by default one for each CPU.
pub type NioEventLoopGroup = FixedGroup<NioEventLoop>;

pub(crate) struct Shared {
    pub(crate) io_ratio: IoRatio,
    pub(crate) waker: Arc<SelectorWaker>,
}

impl NioEventLoop {
    /// A loop with the default settings. It opens its selector now, and its thread when first used.
    ///
    /// # Errors
    ///
    /// If the system refuses a selector.
    pub fn new() -> Result<Self, BuildError> {
        Self::builder().build()
    }

    /// For other settings. [`NioSettings`](crate::NioSettings) has those of this kind of loop.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }

    /// The percentage of an iteration's time that goes to I/O.
    #[doc(alias = "getIoRatio")]
    pub fn io_ratio(&self) -> u8 {
        self.shared.io_ratio.get()
    }

    /// Changes the [`io_ratio`](crate::NioSettings::io_ratio) of a running loop.
    ///
    /// # Errors
    ///
    /// Unless `percent` is from 1 to 100.
    #[doc(alias = "setIoRatio")]
    pub fn set_io_ratio(&self, percent: u8) -> Result<(), InvalidIoRatio> {
        self.shared.io_ratio.set(percent)
    }

    /// Moves every registration to a new selector, at the end of an iteration. No byte, timer or
    /// wake-up is lost. If no selector can be opened the promise fails, and the old one stays.
    #[doc(alias = "rebuildSelector", alias = "rebuildSelectors")]
    pub fn rebuild_selector(&self) -> Promise<()> {
        let (completer, promise): (Completer<()>, _) = self.new_promise();
        let request = Task::new(move || {
            if let Some(reactor) = LocalLoop::current().and_then(|here| here.stored::<Reactor>()) {
                reactor.rebuild_requests.borrow_mut().push(completer);
            }
        });
        promise.uncancellable().unless_rejected(self.force_task(request))
    }
}

impl Build for NioEventLoop {
    const KIND: &str = "nio";
    type Extra = NioOptions;

    /// Netty: `NioEventLoopGroup#newChild` and the constructor of `NioEventLoop`.
    fn build(settings: &Settings, options: &NioOptions) -> Result<Self, BuildError> {
        let io_ratio = IoRatio::new(options.io_ratio)
            .map_err(|_| BuildError::invalid("io_ratio", options.io_ratio, "from 1 to 100"))?;
        let (selector, waker) = OpenSelector::open(&*options.provider)?;
        let parker = Parker::new();
        let waker = SelectorWaker::new(waker, parker.waker());
        let shared = Arc::new(Shared { io_ratio, waker: waker.clone() });

        let defences = Defences {
            provider: options.provider.clone(),
            threshold: options.rebuild_threshold,
            parker,
        };
        let (strategy, for_driver) = ((options.strategy)(), shared.clone());
        let core = LoopCore::new(settings, waker.into(), move |here| {
            let reactor = here.storage(|| Reactor::new(selector));
            let selection = Selection::new(
                reactor.clone(),
                for_driver.clone(),
                here.event_loop().meters().clone(),
                strategy,
                defences,
            );
            NioDriver { reactor, selection, shared: for_driver }
        });
        Ok(Self { core: Handle::new(core, settings), shared })
    }
}

forward_event_loop!(NioEventLoop, core);

impl Transport for NioEventLoop {
    fn stream(socket: socket2::Socket) -> io::Result<Box<dyn Socket>> {
        Ok(socket::stream(socket))
    }

    fn listener(socket: socket2::Socket) -> io::Result<Box<dyn Listener>> {
        Ok(socket::listener(socket))
    }
}

impl fmt::Debug for NioEventLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NioEventLoop").field(&self.core).finish()
    }
}
