//! Marks made on a thread that had no ring: before it got one, or after it gave it up.

use crate::os;
use crate::vocabulary::Nanos;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static MARKS: AtomicU64 = AtomicU64::new(0);
static LATEST: AtomicU64 = AtomicU64::new(0);

pub fn count(marks: u64) {
    MARKS.fetch_add(marks, Relaxed);
    LATEST.fetch_max(os::monotonic_nanos(), Relaxed);
}

/// How many there were, and when the last one was.
pub fn so_far() -> (u64, Nanos) {
    (MARKS.load(Relaxed), Nanos(LATEST.load(Relaxed)))
}

pub fn forget() {
    MARKS.store(0, Relaxed);
    LATEST.store(0, Relaxed);
}
