//! A set of counters. They only add up, so a thread may use any bank that no other is using.

use super::kept::{self, SlotCell};
use super::labels::LabelId;
use super::tree::NodeId;
use crate::chunk::{Call, Figures, Histogram};
use crate::os::{Paged, Tiered, Word, zeroable};
use crate::vocabulary::{Slot, TrackId};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// How many of the longest calls are kept, and the slots for each.
pub const LONGEST: usize = 1 << 13;
pub const SLOTS_OF_LONGEST: usize = 24;
pub const SHORTCUTS: usize = 1 << 11;

type Octave = [Word; Histogram::PER_OCTAVE];

zeroable! {
    pub struct Bank {
        /// No shorter call is among the longest.
        pub(super) floor: Word,
        pub(super) lost_marks: Word,
        pub(super) untracked_polls: Word,
        pub(super) unmatched_links: Word,
        pub(super) untraced: Word,
        /// Not 0 if `allocated_in_nodes` has anything. Other programs never touch its pages.
        pub(super) has_allocations: Word,
        octaves_used: Word,
        longest_len: Word,
        pub(super) rows: Tiered<Row, 4096, 15>,
        octaves: Tiered<Octave, 16384, 63>,
        /// What a parent and a site have lately led to.
        pub(super) shortcuts: [[Word; 2]; SHORTCUTS],
        pub(super) nodes: [Node; 1 << NodeId::BITS],
        pub(super) allocated_in_nodes: [[Word; 2]; 1 << NodeId::BITS],
        slowest: Paged<Slowest, 64, 1024>,
        /// A heap with the shortest on top. Each has a length, above its index.
        longest_order: [Word; LONGEST],
        longest: Paged<Long, 256, { LONGEST / 256 }>,
    }

    pub struct Node {
        pub calls: Word,
        pub self_time: Word,
        pub lost_time: Word,
    }

    pub struct Row {
        pub total: Word,
        pub self_time: Word,
        /// One more than the longest known length.
        pub bar: Word,
        /// A shorter call is neither its slowest nor among the longest.
        pub usual_below: Word,
        /// Its histogram: one more than the index of each octave that it has counts in.
        octaves: [AtomicU32; Histogram::BUCKETS / Histogram::PER_OCTAVE],
        pub lost_time: Word,
        pub idle: Word,
        pub polls: Word,
        pub partial: Word,
        pub unknown: Word,
        pub errors: Word,
        pub panics: Word,
        pub cancelled: Word,
        pub events: Word,
        /// A count and bytes.
        pub allocated: [Word; 2],
    }

    struct CallHead {
        track: Word,
        length: Word,
        self_time: Word,
        slots: Word,
    }

    struct Slowest {
        head: CallHead,
        slots: [SlotCell; kept::CallSlots::MOST],
    }

    struct Long {
        head: CallHead,
        slots: [SlotCell; SLOTS_OF_LONGEST],
    }
}

/// A [`Call`] that borrows its slots.
pub struct NewCall<'a> {
    pub track: TrackId,
    pub length: u64,
    pub self_time: u64,
    pub slots: &'a [Slot],
}

impl CallHead {
    fn store(&self, cells: &[SlotCell], call: &NewCall<'_>) {
        self.track.set(call.track.0);
        self.length.set(call.length);
        self.self_time.set(call.self_time);
        self.slots.set(kept::store(cells, call.slots));
    }

    fn take(&self, cells: &[SlotCell]) -> Option<Call> {
        let slots: Box<[Slot]> = kept::load(cells, self.slots.take()).collect();
        let (length, self_time) = (self.length.get(), self.self_time.get());
        (!slots.is_empty()).then(|| Call { track: TrackId(self.track.get()), length, self_time, slots })
    }
}

impl Row {
    /// In the order of `Figures::sums`.
    pub fn sums(&self) -> [&Word; Figures::SUMS] {
        let Self {
            total,
            self_time,
            lost_time,
            idle,
            polls,
            partial,
            unknown,
            errors,
            panics,
            cancelled,
            events,
            allocated: [count, bytes],
            ..
        } = self;
        [
            total, self_time, lost_time, idle, polls, partial, unknown, errors, panics, cancelled, events,
            count, bytes,
        ]
    }
}

impl Bank {
    /// `None` until a length near this one was counted, and once there are very many.
    #[inline(always)]
    pub(super) fn near_bucket(&self, row: &Row, length: u64) -> Option<&Word> {
        let bucket = Histogram::bucket_of(length);
        let octave = row.octaves[bucket / Histogram::PER_OCTAVE].load(Relaxed);
        Some(&self.octaves.first.get((octave as usize).wrapping_sub(1))?[bucket % Histogram::PER_OCTAVE])
    }

    #[inline]
    fn bucket(&self, row: &Row, length: u64) -> Option<&Word> {
        let bucket = Histogram::bucket_of(length);
        let octave = row.octaves[bucket / Histogram::PER_OCTAVE].load(Relaxed);
        Some(&self.octaves.get(octave.checked_sub(1)? as usize)?[bucket % Histogram::PER_OCTAVE])
    }

    /// Without memory for its bucket, it counts as a call of unknown length.
    #[inline]
    pub(super) fn count_length(&self, row: &Row, length: u64) {
        let with_new_octave = || {
            self.octaves.get_or_make(self.octaves_used.get() as usize)?;
            let octave = self.octaves_used.get() + 1;
            self.octaves_used.set(octave);
            row.octaves[Histogram::bucket_of(length) / Histogram::PER_OCTAVE].store(octave as u32, Relaxed);
            self.bucket(row, length)
        };
        match self.bucket(row, length).or_else(with_new_octave) {
            Some(bucket) => bucket.add(1),
            None => [&row.unknown, &row.partial].into_iter().for_each(|count| count.add(1)),
        }
    }

    pub(super) fn take_lengths(&self, row: &Row, into: &mut Histogram) {
        for (first, octave) in (0..).step_by(Histogram::PER_OCTAVE).zip(&row.octaves) {
            let counts =
                octave.load(Relaxed).checked_sub(1).and_then(|octave| self.octaves.get(octave as usize));
            (first..)
                .zip(counts.into_iter().flatten())
                .for_each(|(bucket, count)| into.add(bucket, count.take()));
        }
    }

    pub(super) fn slowest_length(&self, label: LabelId) -> Option<u64> {
        let head = &self.slowest.get(label.into())?.head;
        (head.slots.get() > 0).then(|| head.length.get())
    }

    pub(super) fn set_slowest(&self, label: LabelId, call: &NewCall<'_>) {
        self.slowest.get_or_make(label.into()).inspect(|slowest| slowest.head.store(&slowest.slots, call));
    }

    pub(super) fn take_slowest(&self, label: usize) -> Option<Call> {
        self.slowest.get(label).and_then(|slowest| slowest.head.take(&slowest.slots))
    }

    /// Once it is full, the shortest makes room.
    pub(super) fn add_longest(&self, call: &NewCall<'_>) {
        const INDEX_BITS: u32 = LONGEST.ilog2();
        let len = self.longest_len.get() as usize;
        let index = if len < LONGEST { len } else { self.longest_order[0].get() as usize % LONGEST };
        let Some(long) = self.longest.get_or_make(index) else { return };
        long.head.store(&long.slots, call);
        let key = call.length.min(u64::MAX >> INDEX_BITS) << INDEX_BITS | index as u64;
        if len < LONGEST {
            self.longest_len.add(1);
            rise(&self.longest_order[..=len], key);
        } else {
            sink(&self.longest_order, key);
        }
        if len + 1 >= LONGEST {
            self.floor.set((self.longest_order[0].get() >> INDEX_BITS) + 1);
        }
    }

    pub(super) fn take_longest(&self) -> impl Iterator<Item = Call> {
        let records = (0..self.longest_len.take() as usize).filter_map(|index| self.longest.get(index));
        records.filter_map(|long| long.head.take(&long.slots))
    }
}

/// Puts `key` in the heap's last place, and moves it up.
fn rise(heap: &[Word], key: u64) {
    let mut place = heap.len() - 1;
    while place > 0 && heap[(place - 1) / 2].get() > key {
        heap[place].set(heap[(place - 1) / 2].get());
        place = (place - 1) / 2;
    }
    heap[place].set(key);
}

/// Puts `key` in place of the top, and moves it down.
fn sink(heap: &[Word], key: u64) {
    let mut place = 0;
    loop {
        let children = (2 * place + 1..heap.len()).take(2);
        let Some(child) =
            children.min_by_key(|&child| heap[child].get()).filter(|&child| heap[child].get() < key)
        else {
            return heap[place].set(key);
        };
        heap[place].set(heap[child].get());
        place = child;
    }
}
