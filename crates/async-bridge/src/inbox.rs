//! The handler under a stream, and what the two share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use channel::prelude::*;

/// The channel pauses when this much waits to be read.
pub(crate) const READ_AHEAD: usize = 64 * 1024;

#[derive(Clone)]
pub(crate) struct Inbox(Arc<Shared>);

struct Shared {
    input: Mutex<Input>,
    /// The stream has written since it last had input. Only a hint, for a shutdown.
    is_sending: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Input {
    pub(crate) bytes: Vec<u8>,
    pub(crate) end: Option<Result<(), ChannelError>>,
    /// Set if the channel has ended in a failure or an abort.
    pub(crate) failure: Option<ChannelError>,
    pub(crate) reader: Option<Waker>,
    /// The channel closes when all of these have finished well: the stream, and a future that
    /// serves it.
    owners: u8,
    has_shutdown_begun: bool,
    /// Set once the stream's owner has taken charge of closing at a shutdown.
    shutdown: Option<Promise<()>>,
    shutdown_completer: Option<Completer<()>>,
}

impl Inbox {
    pub(crate) fn new(owners: u8) -> Self {
        let input = Mutex::new(Input { owners, ..Input::default() });
        Self(Arc::new(Shared { input, is_sending: AtomicBool::new(false) }))
    }

    /// One of the owners has finished well.
    pub(crate) fn release(&self, channel: &Channel) {
        let mut input = self.lock();
        input.owners -= 1;
        if input.owners == 0 {
            drop(input);
            channel.close();
        }
    }

    pub(crate) fn set_sending(&self, is_sending: bool) {
        self.0.is_sending.store(is_sending, Ordering::Relaxed);
    }

    pub(crate) fn shutting_down(&self) -> Promise<()> {
        let input = &mut *self.lock();
        let promise = input.shutdown.get_or_insert_with(|| {
            if input.has_shutdown_begun {
                return Promise::succeeded(());
            }
            let (completer, promise) = Promise::pending();
            input.shutdown_completer = Some(completer);
            promise.uncancellable()
        });
        promise.clone()
    }

    pub(crate) fn begin_shutdown(&self) {
        let mut input = self.lock();
        input.has_shutdown_begun = true;
        if let Some(completer) = input.shutdown_completer.take() {
            drop(input);
            completer.succeed(());
        }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Input> {
        self.0.input.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update<R>(&self, change: impl FnOnce(&mut Input) -> R) -> R {
        let mut input = self.lock();
        let outcome = change(&mut input);
        if let Some(reader) = input.reader.take() {
            drop(input);
            reader.wake();
        }
        outcome
    }
}

impl Input {
    pub(crate) fn owner_closes_at_shutdown(&self) -> bool {
        self.shutdown.is_some()
    }
}

impl ChannelHandler for Inbox {
    fn on_read(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        self.set_sending(false);
        let waiting = self.update(|input| {
            input.bytes.extend_from_slice(bytes);
            input.bytes.len()
        });
        if waiting >= READ_AHEAD {
            cx.hold_input(true);
        }
    }

    fn on_input_closed(&mut self, _: &mut Context<'_>, _: &[u8]) {
        self.update(|input| input.end = Some(Ok(())));
    }

    /// For a stream that we connected. A close in the middle of a request would make it look whole.
    fn on_shutdown(&mut self, cx: &mut Context<'_>) {
        self.begin_shutdown();
        let is_in_use =
            self.lock().owner_closes_at_shutdown() || self.0.is_sending.load(Ordering::Relaxed);
        if !is_in_use {
            cx.close();
        }
    }

    /// Only the peer's own end of input reads as a clean one.
    fn on_inactive(&mut self, cx: &mut Context<'_>, reason: &CloseReason) {
        cx.log_failure(reason);
        let failure = match reason {
            CloseReason::Aborted => Some(ChannelError::Aborted),
            reason => reason.error().cloned(),
        };
        self.update(|input| {
            input.end.get_or_insert(Err(failure.clone().unwrap_or(ChannelError::Closed)));
            input.failure = failure;
        });
    }
}
