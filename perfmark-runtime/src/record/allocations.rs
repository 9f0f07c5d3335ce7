//! Counting allocations.
//!
//! All those between two marks share one slot. It stays a draft that each of them adds to, and the next mark
//! publishes it along with itself. So starts and stops know nothing of this, and pay nothing for it.

use super::thread::with_free_writer;
use crate::vocabulary::Slot;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static ARE_COUNTED: AtomicBool = AtomicBool::new(false);

/// Whether the program has the allocator. Setting perfmark up allocates, so this is known by then.
pub fn are_counted() -> bool {
    ARE_COUNTED.load(Relaxed)
}

/// It neither allocates nor makes a ring.
#[inline(never)]
pub fn count_allocation(bytes: usize) {
    let bytes = bytes as u64;
    let counted = with_free_writer(
        #[inline(always)]
        |writer| {
            let is_added = writer.pen.change_draft(|draft| draft.with_allocation(bytes)).is_some();
            if !is_added && !writer.ledger.open.entries().is_empty() {
                writer.pen.draft(Slot::of_allocation(bytes));
            }
        },
    );
    if counted.is_none() && !are_counted() {
        ARE_COUNTED.store(true, Relaxed);
    }
}
