//! The socket of a channel, which resets unless it is closed on purpose.

use std::ops::{Deref, DerefMut};

use crate::transport::Socket;

/// A connection can be dropped on many paths: no loop takes it, its handler cannot be built, it is
/// forgotten between two loops. None of those has earned a clean end.
#[derive(Default)]
pub(crate) struct OwnedSocket(Option<Box<dyn Socket>>);

impl OwnedSocket {
    pub(crate) fn new(socket: Box<dyn Socket>) -> Self {
        Self(Some(socket))
    }

    pub(super) fn close(mut self, is_clean: bool) {
        if is_clean {
            self.0 = None;
        }
    }
}

impl Drop for OwnedSocket {
    fn drop(&mut self) {
        if let Some(socket) = &mut self.0 {
            socket.reset_on_close();
        }
    }
}

impl Deref for OwnedSocket {
    type Target = Option<Box<dyn Socket>>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for OwnedSocket {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
