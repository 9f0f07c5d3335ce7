//! The memory of the history: segments that threads fill with records, and of which the oldest go first.
//! Adding a record neither waits nor uses the global allocator.

use super::lease::Lease;
use crate::os::{self, Mapping, Pool, Word, Zeroed, zeroable};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// A cap is cut into about so many. The rest are for those that traces still hold.
const IN_CAP: u64 = 512;
const SEGMENTS: usize = 4096;
/// So many bytes are made resident at a time.
const STRIDE: usize = 32 << 10;

#[derive(Default)]
struct Segment {
    lease: Lease,
    /// The words that are written.
    len: AtomicUsize,
    memory: OnceLock<Mapping>,
}

impl Segment {
    fn words(&self) -> &[AtomicU64] {
        self.memory.get().map_or(&[], Mapping::words)
    }

    fn prepare(&self, words: std::ops::Range<usize>) {
        let [from, until] = [words.start, words.end].map(|word| (8 * word).next_multiple_of(STRIDE));
        if let Some(memory) = self.memory.get().filter(|_| from < until) {
            os::keeping_errno(|| memory.prepare(from..until));
        }
    }

    fn release(&self) {
        self.lease.release(|| _ = self.memory.get().inspect(|memory| os::keeping_errno(|| memory.discard())));
    }
}

zeroable! {
    /// The right to add to a segment.
    struct Pen {
        /// One more than the index of the one that it holds.
        segment: Word,
    }
}

pub struct Segments {
    all: Box<[Segment]>,
    /// None after so many was ever used.
    used: AtomicUsize,
    last_ticket: AtomicU64,
    pens: Zeroed<Pool<Pen>>,
}

/// A segment whose words stay as they are while this lives.
pub struct Held {
    segment: &'static Segment,
    pub ticket: u64,
}

impl Held {
    /// It may have more later.
    pub fn words(&self) -> &[AtomicU64] {
        &self.segment.words()[..self.segment.len.load(Acquire)]
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.segment.release();
    }
}

impl Segments {
    pub fn new() -> std::io::Result<Self> {
        let all = std::iter::repeat_with(Segment::default).take(SEGMENTS).collect();
        Ok(Self { all, used: 0.into(), last_ticket: 0.into(), pens: Zeroed::new()? })
    }

    /// `cap` is in bytes. `fill` gets the record's words, unless there is no room.
    pub fn append(&self, cap: u64, len: usize, fill: impl FnOnce(&[AtomicU64])) {
        let Some(pen) = self.pens.take(&Word::default()) else { return };
        let held = self.all.get((pen.segment.get() as usize).wrapping_sub(1));
        // One that was begun long ago would take the newest marks with it when its turn comes.
        let is_recent = |ticket: u64| self.last_ticket.load(Relaxed) - ticket <= cap / segment_bytes(cap) / 4;
        let has_room = |segment: &&Segment| {
            segment.len.load(Relaxed) + len <= segment.words().len()
                && segment.lease.look().ticket().is_some_and(is_recent)
        };
        let segment = held.filter(has_room).or_else(|| {
            held.inspect(|segment| segment.release());
            let index = (8 * len as u64 <= segment_bytes(cap)).then(|| self.begin_segment(cap)).flatten();
            pen.segment.set(index.map_or(0, |index| index as u64 + 1));
            Some(&self.all[index?])
        });
        let Some(segment) = segment else { return };
        let start = segment.len.load(Relaxed);
        if let Some(words) = segment.words().get(start..start + len) {
            segment.prepare(start..start + len);
            fill(words);
            segment.len.store(start + len, Release);
        }
    }

    /// Gives an empty one that the caller holds.
    #[cold]
    fn begin_segment(&self, cap: u64) -> Option<usize> {
        let size = segment_bytes(cap);
        let index = (0..8).find_map(|_| {
            let kept: u64 = self.kept().map(|(_, index)| 8 * self.all[index].words().len() as u64).sum();
            // If the system has no more memory, the history makes do with what it has.
            if let Some(index) = (kept + size <= cap).then(|| self.take_free(size)).flatten() {
                return Some(index);
            }
            let (ticket, index) = self.kept().min()?;
            let oldest = &self.all[index];
            oldest.lease.evict(ticket).then_some(())?;
            if kept <= cap {
                return Some(index);
            }
            oldest.release();
            None
        })?;
        self.all[index].len.store(0, Relaxed);
        self.all[index].lease.keep(self.last_ticket.fetch_add(1, Relaxed) + 1);
        Some(index)
    }

    fn take_free(&self, size: u64) -> Option<usize> {
        let index =
            self.all.iter().position(|segment| segment.lease.look().is_free() && segment.lease.take())?;
        self.used.fetch_max(index + 1, Relaxed);
        let segment = &self.all[index];
        if segment.memory.get().is_none() {
            match Mapping::anonymous(size as usize) {
                Ok(memory) => _ = segment.memory.set(memory),
                Err(_) => segment.release(),
            }
        }
        segment.memory.get().map(|_| index)
    }

    /// Their tickets and indexes.
    fn kept(&self) -> impl Iterator<Item = (u64, usize)> {
        let used = self.all[..self.used.load(Relaxed)].iter().enumerate();
        used.filter_map(|(index, segment)| Some((segment.lease.look().ticket()?, index)))
    }

    /// Those that `is_wanted` accepts, given their tickets and their lengths.
    pub fn hold(&'static self, is_wanted: impl Fn(u64, usize) -> bool) -> Vec<Held> {
        let wanted =
            self.kept().filter(|&(ticket, index)| is_wanted(ticket, self.all[index].len.load(Relaxed)));
        let hold = |(_, index): (u64, usize)| {
            Some(Held { ticket: self.all[index].lease.hold()?, segment: &self.all[index] })
        };
        wanted.filter_map(hold).collect()
    }

    /// The ticket and the length of each.
    pub fn lengths(&self) -> impl Iterator<Item = (u64, usize)> {
        self.kept().map(|(ticket, index)| (ticket, self.all[index].len.load(Relaxed)))
    }

    /// A ticket below which no segment will grow any more.
    pub fn closed_below(&self) -> u64 {
        let next = self.last_ticket.load(Relaxed) + 1;
        let held =
            self.pens.all().filter_map(|pen| self.all.get((pen.segment.get() as usize).wrapping_sub(1)));
        held.filter_map(|segment| segment.lease.look().ticket()).fold(next.saturating_sub(1), u64::min)
    }

    /// Gives back the memory of those with a lower ticket, as soon as no trace holds them.
    pub fn forget(&self, below: u64) {
        for (ticket, index) in self.kept().filter(|&(ticket, _)| ticket < below) {
            if self.all[index].lease.evict(ticket) {
                self.all[index].release();
            }
        }
        for pen in self.pens.take_all() {
            self.all.get((pen.segment.take() as usize).wrapping_sub(1)).inspect(|segment| segment.release());
        }
    }
}

/// A chunk of the usual length fits, unless the cap is tiny.
fn segment_bytes(cap: u64) -> u64 {
    (cap / IN_CAP).max((128 << 10).min(cap / 4)).clamp(4096, 1 << 30) / 4096 * 4096
}
