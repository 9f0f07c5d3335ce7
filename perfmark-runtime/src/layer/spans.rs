//! The open spans, by their ids. The registry's extensions would cost several times as much as recording does.

use super::fields;
use crate::record::span::SpanTask;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tracing_core::span::Id;

const BUCKET_BITS: u32 = 10;
/// A bucket that has room for more gives its memory back once it is mostly empty.
const USUAL_ROOM: usize = 16;
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct OpenSpan {
    pub task: SpanTask,
    /// Links to receive at its next entry.
    pub follows: Vec<u64>,
    /// It was closed while it was entered.
    pub is_closed: bool,
    /// Exits on threads that had not entered it. So many of its entries never end.
    pub stray_exits: u32,
}

type Table = HashMap<u64, OpenSpan, BuildHasherDefault<IdHasher>>;

/// A cache line each, so that threads seldom share one.
#[derive(Default)]
#[repr(align(64))]
struct Bucket(Mutex<Table>);

pub struct Spans {
    buckets: Box<[Bucket; 1 << BUCKET_BITS]>,
    /// It tells this layer's spans from those of another subscriber, which have the same ids.
    pub layer: usize,
}

impl Spans {
    pub fn new() -> Self {
        static LAYERS: AtomicUsize = AtomicUsize::new(0);
        Self {
            buckets: Box::new(std::array::from_fn(|_| Bucket::default())),
            layer: LAYERS.fetch_add(1, Relaxed),
        }
    }

    #[inline]
    fn bucket(&self, id: &Id) -> MutexGuard<'_, Table> {
        let index = without_reuses(id.into_u64()).wrapping_mul(SCATTER) >> (u64::BITS - BUCKET_BITS);
        self.buckets[index as usize].0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn insert(&self, id: &Id, task: SpanTask) {
        self.bucket(id)
            .insert(id.into_u64(), OpenSpan { task, follows: Vec::new(), is_closed: false, stray_exits: 0 });
    }

    /// `work` runs none of the user's code.
    #[inline]
    pub fn with<R>(&self, id: &Id, work: impl FnOnce(&mut OpenSpan) -> R) -> Option<R> {
        self.bucket(id).get_mut(&id.into_u64()).map(work)
    }

    /// Returns false if an exit is still to come. The span then stays, and is marked.
    pub fn close(&self, id: &Id) -> bool {
        let mut bucket = self.bucket(id);
        let Some(span) = bucket.remove(&id.into_u64()) else { return true };
        if span.task.entries() > span.stray_exits {
            bucket.insert(id.into_u64(), OpenSpan { is_closed: true, ..span });
            return false;
        }
        if bucket.capacity() > USUAL_ROOM.max(8 * bucket.len()) {
            bucket.shrink_to_fit();
        }
        drop(bucket);
        // With an entry that never ends, it stays unfinished.
        if span.task.entries() == 0 {
            fields::recycle(span.task.close());
        }
        true
    }
}

/// The registry counts reuses of a slot in the top bits. Without them, the slot's place here stays cached.
#[inline]
fn without_reuses(id: u64) -> u64 {
    id << 13 >> 13
}

/// Ids come from the subscriber, so nobody can choose them to collide.
#[derive(Default)]
struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(self.0 ^ u64::from(byte)));
    }

    /// The bits that chose the bucket are the same for all its ids, so they go where the table does not look.
    #[inline]
    fn write_u64(&mut self, id: u64) {
        self.0 = without_reuses(id).wrapping_mul(SCATTER).rotate_left(32);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
