//! The traces of the latest links.
//!
//! A link may be copied or never received, so nothing says when an entry can go. The oldest does, and work that has
//! waited that long begins a new trace.

use super::Joined;
use crate::os::PerProcessOnce;
use crate::vocabulary::WorkId;
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

const BUCKETS: usize = 1 << 11;
const ENTRIES_IN_BUCKET: usize = 16;
/// A lock is held only for a moment, and nobody waits for it.
const TRIES: u32 = 256;

type Bucket = VecDeque<(WorkId, Joined)>;

fn bucket(link: WorkId) -> Option<MutexGuard<'static, Bucket>> {
    static TABLE: PerProcessOnce<Vec<Mutex<Bucket>>> = PerProcessOnce::new();
    let table = TABLE.get_or_set(|| std::iter::repeat_with(Mutex::default).take(BUCKETS).collect());
    let index = link.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BUCKETS.ilog2());
    (0..TRIES).find_map(|_| table[index as usize].try_lock().inspect_err(|_| std::hint::spin_loop()).ok())
}

pub fn put(link: WorkId, joined: Joined) {
    let Some(mut bucket) = bucket(link) else { return };
    bucket.truncate(ENTRIES_IN_BUCKET - 1);
    bucket.push_front((link, joined));
}

pub fn get(link: WorkId) -> Option<Joined> {
    bucket(link)?.iter().find(|(own, _)| *own == link).map(|(_, joined)| joined.clone())
}
