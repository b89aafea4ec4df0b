//! Memory for closures that are too large to be stored inline.
//!
//! A task is often made on one thread and ended on another, and the system's allocator is at its
//! slowest when the two take turns at it. So each thread keeps a few used blocks. One that has too
//! many leaves a batch in a depot, where one that has none picks it up.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use crossbeam_channel::{Receiver, Sender};

/// As long as a power of two, from `SMALLEST` to `LARGEST` bytes.
pub(crate) type Block = Box<[Unit]>;
type Unit = MaybeUninit<u128>;

const SMALLEST: usize = 32;
const LARGEST: usize = 2048;
const SIZES: usize = (LARGEST / SMALLEST).ilog2() as usize + 1;

/// A thread keeps less than two batches of each size.
const BATCH_BYTES: usize = 8 * 1024;
const BATCHES_IN_DEPOT: usize = 32;

type Batch = Vec<Block>;

static DEPOTS: LazyLock<[(Sender<Batch>, Receiver<Batch>); SIZES]> =
    LazyLock::new(|| std::array::from_fn(|_| crossbeam_channel::bounded(BATCHES_IN_DEPOT)));

thread_local! {
    static SPARES: [RefCell<Batch>; SIZES] = const { [const { RefCell::new(Vec::new()) }; SIZES] };
}

pub(crate) const fn can_hold<T>() -> bool {
    size_of::<T>() <= LARGEST && align_of::<T>() <= align_of::<Unit>()
}

/// A block of at least `bytes`, which is at most `LARGEST`.
#[inline]
pub(crate) fn take(bytes: usize) -> Block {
    let bytes = bytes.max(SMALLEST).next_power_of_two();
    let spare = with_spares(bytes, |spares, size| {
        if spares.is_empty() {
            *spares = DEPOTS[size].1.try_recv().ok()?;
            spares.iter_mut().for_each(claim_cache_lines);
        }
        spares.pop()
    });
    spare.flatten().unwrap_or_else(|| Box::new_uninit_slice(bytes / size_of::<Unit>()))
}

#[inline]
pub(crate) fn give_back(block: Block) {
    let bytes = size_of_val(&*block);
    with_spares(bytes, |spares, size| {
        spares.push(block);
        if spares.len() * bytes >= 2 * BATCH_BYTES {
            // A full depot hands the batch back, which frees it.
            let _ = DEPOTS[size].0.try_send(spares.split_off(spares.len() / 2));
        }
    });
}

/// Another core used the block last. Writing to a whole batch at once lets the waits overlap.
fn claim_cache_lines(block: &mut Block) {
    block.iter_mut().step_by(64 / size_of::<Unit>()).for_each(|unit| _ = unit.write(0));
}

/// `None` on a thread that is ending, and has dropped its spares.
#[inline]
fn with_spares<R>(bytes: usize, work: impl FnOnce(&mut Batch, usize) -> R) -> Option<R> {
    let size = (bytes / SMALLEST).ilog2() as usize;
    SPARES.try_with(|spares| work(&mut spares[size].borrow_mut(), size)).ok()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_burst_leaves_a_bounded_stock_that_another_thread_draws_on() {
        let (depot, batch) = (&DEPOTS[SIZES - 1].1, BATCH_BYTES / LARGEST);
        let spares = || with_spares(LARGEST, |spares, _| spares.len()).unwrap();
        let burst: Vec<Block> = (0..1000).map(|_| take(LARGEST / 2 + 1)).collect();
        assert!(burst.iter().all(|block| size_of_val(&**block) == LARGEST));

        let consumer = std::thread::spawn(move || {
            burst.into_iter().for_each(give_back);
            spares()
        });
        assert!(consumer.join().unwrap() < 2 * batch);
        assert_eq!((depot.len(), spares()), (BATCHES_IN_DEPOT, 0));

        let _block = take(LARGEST);
        assert_eq!((depot.len(), spares()), (BATCHES_IN_DEPOT - 1, batch - 1));
    }
}
