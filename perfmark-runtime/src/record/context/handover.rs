//! The traces of the latest links.
//!
//! A link may be copied or never received, so nothing says when an entry can go. The oldest does, and work that has
//! waited that long begins a new trace.

use super::Joined;
use crate::os::PerProcessOnce;
use crate::vocabulary::WorkId;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{OnceLock, RwLock};

const BUCKETS: usize = 1 << 11;
const ENTRIES_IN_BUCKET: usize = 16;

#[derive(Default)]
struct Bucket {
    /// Counts the entries that were put here.
    turn: AtomicUsize,
    entries: [Entry; ENTRIES_IN_BUCKET],
}

/// Nobody waits for its lock. A reader is refused only while the entry is being replaced.
#[derive(Default)]
struct Entry {
    link: AtomicU64,
    trace: RwLock<Option<Joined>>,
}

fn bucket(link: WorkId) -> &'static OnceLock<Box<Bucket>> {
    static TABLE: PerProcessOnce<Vec<OnceLock<Box<Bucket>>>> = PerProcessOnce::new();
    let table = TABLE.get_or_set(|| std::iter::repeat_with(OnceLock::new).take(BUCKETS).collect());
    &table[(link.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BUCKETS.ilog2())) as usize]
}

pub fn put(link: WorkId, joined: Joined) {
    let place = bucket(link);
    if place.get().is_none() {
        _ = place.set(Box::default());
    }
    let Some(Bucket { turn, entries }) = place.get().map(Box::as_ref) else { return };
    let mut oldest = (0..ENTRIES_IN_BUCKET).map(|_| &entries[turn.fetch_add(1, Relaxed) % ENTRIES_IN_BUCKET]);
    if let Some((entry, mut trace)) = oldest.find_map(|entry| Some((entry, entry.trace.try_write().ok()?))) {
        entry.link.store(link.0, Relaxed);
        *trace = Some(joined);
    }
}

pub fn get(link: WorkId) -> Option<Joined> {
    let has_it = |entry: &&Entry| entry.link.load(Relaxed) == link.0;
    let entry = bucket(link).get()?.entries.iter().find(has_it)?;
    let trace = entry.trace.try_read().ok()?;
    has_it(&entry).then(|| trace.clone())?
}
