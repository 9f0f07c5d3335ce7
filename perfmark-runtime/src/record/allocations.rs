//! Counting allocations.
//!
//! All those between two marks share one slot. It stays a draft that each of them adds to, and the next mark
//! publishes it along with itself. So starts and stops know nothing of this, and pay nothing for it.

use super::thread::{change_draft, with_free_writer};
use crate::os::Inside;
use crate::vocabulary::Slot;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static ARE_COUNTED: AtomicBool = AtomicBool::new(false);

/// Whether the program has the allocator. Setting perfmark up allocates, so this is known by then.
pub fn are_counted() -> bool {
    ARE_COUNTED.load(Relaxed)
}

/// For a thread that is about to read its own marks.
pub fn publish_own() {
    with_free_writer(|writer| writer.pen.publish_draft());
}

/// Runs an allocator whose functions may be traced. A thread's first mark allocates, and so must not be one of those.
#[inline(always)]
pub fn without_first_mark<R>(allocate: impl FnOnce() -> R) -> R {
    let _inside = Inside::enter();
    allocate()
}

/// It neither allocates nor makes a ring.
#[inline(always)]
pub fn count_allocation(bytes: usize) {
    if change_draft(|draft| draft.with_allocation(bytes as u64)).is_none() {
        count_first(bytes as u64);
    }
}

/// The first since the last mark.
#[inline(never)]
fn count_first(bytes: u64) {
    let counted = with_free_writer(
        #[inline(always)]
        |writer| {
            if !writer.ledger.open.entries().is_empty() {
                writer.pen.draft(Slot::of_allocation(bytes));
            }
        },
    );
    if counted.is_none() && !are_counted() {
        ARE_COUNTED.store(true, Relaxed);
    }
}
