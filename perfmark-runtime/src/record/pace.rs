//! The settings that writers ask for as they go: how often they show their slots to those that keep more than
//! the ring, and whether they record wakes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static KEEPS_HISTORY: AtomicBool = AtomicBool::new(false);
static KEEPS_TOTALS: AtomicBool = AtomicBool::new(false);
static RECORDS_WAKES: AtomicBool = AtomicBool::new(false);

/// Each writer notices at its next checkpoint.
pub fn set(keeps_history: bool, keeps_totals: bool, records_wakes: bool) {
    RECORDS_WAKES.store(records_wakes, Relaxed);
    KEEPS_HISTORY.store(keeps_history, Relaxed);
    KEEPS_TOTALS.store(keeps_totals, Relaxed);
}

#[inline(always)]
pub(super) fn keeps_totals() -> bool {
    KEEPS_TOTALS.load(Relaxed)
}

#[inline(always)]
pub(super) fn records_wakes() -> bool {
    RECORDS_WAKES.load(Relaxed)
}

/// A history takes in all slots between two checkpoints at once, which holds one call up.
pub(super) fn slots_between_checkpoints() -> u64 {
    if KEEPS_HISTORY.load(Relaxed) { 1 << 12 } else { 1 << 13 }
}

/// So do the totals, but they can go in smaller steps.
pub(super) const SLOTS_BETWEEN_TALLIES: u64 = 1 << 10;
