//! Passing a block of a black box from an ended track to a new one, while another process may read it.
//!
//! The block's id is 0 in between. A reader who sees one id before and after has read only that track.

use super::atomic::{AtomicU64, Ordering, fence};

/// Zeroes a header, of which `id` is one word.
#[cfg(unix)]
pub fn move_out(id: &AtomicU64, header: &[AtomicU64]) {
    // Every later store is a release, so whoever sees one of them sees this too.
    id.store(0, Ordering::Relaxed);
    header.iter().for_each(|word| word.store(0, Ordering::Release));
}

/// Gives a block its id, once `describe` has filled in the rest of its header.
pub fn move_in(id: &AtomicU64, track: u64, describe: impl FnOnce()) {
    describe();
    id.store(track, Ordering::Release);
}

/// `None` if the block is unused, or changed hands during `read`.
pub fn read_one_tenant<T>(id: impl Fn() -> u64, read: impl FnOnce() -> T) -> Option<T> {
    let before = id();
    fence(Ordering::Acquire);
    let result = (before != 0).then(read)?;
    fence(Ordering::Acquire);
    (id() == before).then_some(result)
}
