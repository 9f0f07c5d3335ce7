//! The latest sends. A link may be received any number of times or never, so the least recently used goes.

use super::labels::LabelId;
use super::scattered;
use super::tree::NodeId;
use crate::codec::LinkEnd;
use crate::os::{Word, zeroable};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const BUCKETS: usize = 1 << 12;

zeroable! {
    pub struct Links {
        buckets: [[Entry; 8]; BUCKETS],
    }

    struct Entry {
        /// When it was last used. Changing it claims the entry.
        used: AtomicU64,
        time: Word,
        place: Word,
        /// Of the key and those two, so a torn entry is no link's.
        check: Word,
    }
}

#[derive(Clone, Copy)]
pub struct Sent {
    pub time: u64,
    pub node: NodeId,
    pub site: LabelId,
}

pub enum Found {
    Sent(Sent),
    /// Its send was not recorded in this generation.
    Never,
    /// Or else it has had to make room.
    Forgotten,
}

/// Links match within one generation.
#[derive(Clone, Copy)]
pub struct Key(u64);

impl Key {
    pub fn new(link: LinkEnd, generation: u32) -> Self {
        let kind = u64::from(generation) << 1 | u64::from(link.by_user);
        Self(scattered(scattered(link.id.0).rotate_left(32) ^ kind))
    }

    fn check(self, time: u64, place: u64) -> u64 {
        scattered(scattered(self.0 ^ time).rotate_left(32) ^ place) | 1
    }
}

impl Entry {
    fn read(&self, key: Key) -> Option<Sent> {
        let (time, place) = (self.time.get(), self.place.get());
        let sent = Sent { time, node: (place >> 16) as NodeId, site: place as LabelId };
        (self.check.get() == key.check(time, place)).then_some(sent)
    }
}

impl Links {
    pub fn send(&self, key: Key, sent: Sent) {
        let bucket = self.bucket(key);
        let claim = |_| {
            let uses = bucket.iter().map(|entry| (entry, entry.used.load(Relaxed)));
            // A user may send one id again.
            let (entry, used) = uses.min_by_key(|(entry, used)| (entry.read(key).is_none(), *used))?;
            let now = sent.time.max(used.wrapping_add(1));
            entry.used.compare_exchange(used, now, Relaxed, Relaxed).ok().map(|_| entry)
        };
        if let Some(entry) = (0..bucket.len()).find_map(claim) {
            let place = u64::from(sent.node) << 16 | u64::from(sent.site);
            entry.time.set(sent.time);
            entry.place.set(place);
            entry.check.set(key.check(sent.time, place));
        }
    }

    pub fn receive(&self, key: Key, time: u64) -> Found {
        let bucket = self.bucket(key);
        match bucket.iter().find_map(|entry| Some((entry, entry.read(key)?))) {
            Some((entry, sent)) => {
                entry.used.store(time, Relaxed);
                Found::Sent(sent)
            }
            None if bucket.iter().any(|entry| entry.check.get() == 0) => Found::Never,
            None => Found::Forgotten,
        }
    }

    fn bucket(&self, key: Key) -> &[Entry; 8] {
        &self.buckets[(key.0 >> (64 - BUCKETS.ilog2())) as usize]
    }
}
