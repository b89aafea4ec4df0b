//! One write to many channels, which can grow until any of them has used it.

use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;

/// A batch grows no further than this, since its growth is not counted against any channel's
/// limits.
const MOST_GROWTH: usize = 64 * 1024;

/// Bytes that many channels send, by [`Channel::write_batch`](crate::Channel::write_batch).
///
/// More can be added for all of them at once, until one of them flushes it or is written to again.
/// So a burst of broadcasts costs each channel one write, and still keeps its order with the rest.
#[derive(Clone, Debug)]
pub struct Batch(Arc<Mutex<Contents>>);

#[derive(Debug)]
enum Contents {
    Growing(Vec<u8>),
    Sealed(Bytes),
}

impl Batch {
    /// A batch that starts with `bytes`.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Mutex::new(if bytes.len() < MOST_GROWTH {
            Contents::Growing(bytes)
        } else {
            Contents::Sealed(bytes.into())
        })))
    }

    /// Adds `more`, or returns false if it is too late or too much.
    pub fn try_extend(&self, more: &[u8]) -> bool {
        match &mut *self.lock() {
            Contents::Growing(bytes) if bytes.len() + more.len() <= MOST_GROWTH => {
                bytes.extend_from_slice(more)
            }
            _ => return false,
        }
        true
    }

    pub(crate) fn seal(&self, use_it: impl FnOnce(&Bytes)) {
        let mut contents = self.lock();
        if let Contents::Growing(bytes) = &mut *contents {
            *contents = Contents::Sealed(std::mem::take(bytes).into());
        }
        if let Contents::Sealed(bytes) = &*contents {
            use_it(bytes);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().expect("no user code runs under a batch's lock")
    }
}
