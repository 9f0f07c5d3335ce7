//! The futures that have begun and not ended, and the guards that have outlived their parents.
//!
//! Only the thread that has the future changes its entry. An entry notes the epochs in which it began and
//! ended, and is not used again during a reading that may still need it.

use super::kept::SlotCell;
use super::labels::{LabelId, Named};
use super::scattered;
use super::stack::Ids;
use super::tree::NodeId;
use crate::codec::attach_to_previous;
use crate::os::{Paged, Word, zeroable};
use crate::vocabulary::{Position, ShortId, Slot, TrackId, WorkId};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

/// The places that an id may have in each level.
const WAYS: usize = 8;
/// A level is used only when those before it have no place, so a few futures touch little memory.
const LEVELS: [Range<usize>; 4] = [0..1 << 8, 1 << 11..1 << 12, 1 << 14..1 << 15, 1 << 17..1 << 18];

/// The low bits of a place's state, below the epoch in which it ended.
mod state {
    pub const CLAIMED: u64 = 1;
    pub const LIVE: u64 = 2;
    pub const ENDED: u64 = 3;
    pub const BITS: u32 = 2;
}

zeroable! {
    pub struct Futures {
        /// The epoch that a reading has begun, while that goes on. Otherwise 0.
        pub reading: AtomicU64,
        places: Paged<Place, 2048, 128>,
        entries: Paged<Entry, 256, 1024>,
    }

    struct Place {
        state: AtomicU64,
        id: Word,
    }

    struct Entry {
        began_in: Word,
        pending: [Word; Pending::WORDS],
        description_len: Word,
        /// Its sub-name and tags, ready to follow a declaration.
        description: [SlotCell; 24],
    }
}

/// What is known of a future between its polls.
#[derive(Clone, Copy)]
pub struct Pending {
    pub named: Named,
    pub node: NodeId,
    /// It began inside a task of its own site.
    pub is_nested: bool,
    pub has_error: bool,
    pub has_first_tags: bool,
    pub start_is_lost: bool,
    /// Its last poll has no known end.
    pub is_doubtful: bool,
    pub is_guard: bool,
    /// It is known to be a `tracing` span, whose slices may overlap.
    pub is_span: bool,
    /// Where its last poll stopped. For a guard, where it began.
    pub track: TrackId,
    pub position: Position,
    pub first_poll: u64,
    pub last_stop: u64,
    pub busy: u64,
    pub self_time: u64,
    pub lost_time: u64,
    pub polls: u64,
    /// Those of them that were recorded.
    pub slices: u64,
    /// Those of them that are a span's visits.
    pub visits: u32,
    /// Of a span's latest declaration.
    pub version: u32,
}

impl Pending {
    const WORDS: usize = 11;

    pub fn new(named: Named) -> Self {
        Self { named, ..Self::from_words([0; Self::WORDS]) }
    }

    fn to_words(self) -> [u64; Self::WORDS] {
        let flags = [
            self.is_nested,
            self.has_error,
            self.has_first_tags,
            self.start_is_lost,
            self.is_doubtful,
            self.is_guard,
            self.is_span,
        ];
        let flags = flags.into_iter().rev().fold(0, |bits, flag| bits << 1 | u16::from(flag));
        let small = [flags, self.node, self.named.label, self.named.site];
        let small = small.into_iter().fold(0, |bits, field| bits << 16 | u64::from(field));
        let span = u64::from(self.version) << 32 | u64::from(self.visits);
        let Self {
            track, position, first_poll, last_stop, busy, self_time, lost_time, polls, slices, ..
        } = self;
        [small, track.0, position.0, first_poll, last_stop, busy, self_time, lost_time, polls, slices, span]
    }

    fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [small, track, position, first_poll, last_stop, busy, self_time, lost_time, polls, slices, span] =
            words;
        let flag = |bit: u32| small >> (48 + bit) & 1 != 0;
        Self {
            named: Named { site: small as LabelId, label: (small >> 16) as LabelId },
            node: (small >> 32) as NodeId,
            is_nested: flag(0),
            has_error: flag(1),
            has_first_tags: flag(2),
            start_is_lost: flag(3),
            is_doubtful: flag(4),
            is_guard: flag(5),
            is_span: flag(6),
            track: TrackId(track),
            position: Position(position),
            first_poll,
            last_stop,
            busy,
            self_time,
            lost_time,
            polls,
            slices,
            visits: span as u32,
            version: (span >> 32) as u32,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Tracked<'a> {
    place: &'a Place,
    entry: &'a Entry,
}

impl<'a> Tracked<'a> {
    pub fn id(self) -> WorkId {
        WorkId(self.place.id.get())
    }

    #[inline]
    pub fn get(self) -> Pending {
        Pending::from_words(self.entry.pending.each_ref().map(Word::get))
    }

    #[inline]
    pub fn set(self, pending: Pending) {
        self.entry.pending.iter().zip(pending.to_words()).for_each(|(word, value)| word.set(value));
    }

    /// The ids for its next frame, if a poll after so many follows its last one in the usual way.
    #[inline(always)]
    pub fn ids_if_next(self, polls: u64, cleared: u64) -> Option<Ids> {
        let known = self.get();
        let is_next =
            known.polls == polls && known.slices > 0 && !known.is_doubtful && known.last_stop >= cleared;
        is_next.then(|| Ids::new(Named { label: known.named.site, ..known.named }, known.node))
    }

    /// Such a poll has stopped at this place and time, and the future stays pending.
    #[inline(always)]
    pub fn add_poll(self, length: u64, own_time: u64, place: (TrackId, Position), time: u64) {
        let [_, track, position, _, last_stop, busy, self_time, _, polls, slices, _] = &self.entry.pending;
        track.set(place.0.0);
        position.set(place.1.0);
        last_stop.set(time);
        busy.add(length);
        self_time.add(own_time);
        polls.add(1);
        slices.add(1);
    }

    pub fn description(self) -> impl Iterator<Item = Slot> + use<'a> {
        super::kept::load(&self.entry.description, self.entry.description_len.get())
    }

    pub fn forget_description(self) {
        self.entry.description_len.set(0);
    }

    /// Adds the parts of a declaration, or a tag, if all of it fits.
    pub fn describe(self, slots: impl ExactSizeIterator<Item = Slot>) {
        let len = self.entry.description_len.get() as usize;
        if let Some(cells) = self.entry.description.get(len..len + slots.len()) {
            cells.iter().zip(slots).for_each(|(cell, slot)| cell.set(attach_to_previous(slot)));
            self.entry.description_len.add(cells.len() as u64);
        }
    }

    pub fn end(self, epoch: u64) {
        self.place.state.store(epoch << state::BITS | state::ENDED, Release);
    }
}

/// In the order in which they are tried. They go by the short id, which is all that a poll's stop has.
#[inline]
fn places_of(id: ShortId) -> impl Iterator<Item = usize> {
    let hash = (scattered(id.0.into()) >> 32) as usize;
    LEVELS.into_iter().map(move |level| level.start + hash % level.len() / WAYS * WAYS)
}

impl Futures {
    #[inline(always)]
    pub fn find(&self, id: WorkId) -> Option<Tracked<'_>> {
        let index = places_of(id.short()).next()?;
        let first = Tracked { place: self.places.get(index)?, entry: self.entries.get(index)? };
        // With few futures, it is mostly in the first of its places.
        if first.id() == id && first.place.state.load(Acquire) == state::LIVE {
            return Some(first);
        }
        self.find_where(id.short(), |found| found.id() == id)
    }

    #[inline(never)]
    pub fn find_where(&self, id: ShortId, is_it: impl Fn(Tracked<'_>) -> bool) -> Option<Tracked<'_>> {
        for first in places_of(id) {
            let places = &self.places.block_of(first)?[first % 2048..][..WAYS];
            for (index, place) in (first..).zip(places) {
                if place.id.get() as u32 == id.0 && place.state.load(Acquire) == state::LIVE {
                    let found = Tracked { place, entry: self.entries.get(index)? };
                    if is_it(found) {
                        return Some(found);
                    }
                }
            }
        }
        None
    }

    /// `None` if there is no room.
    pub fn add(&self, id: WorkId, pending: Pending, epoch: u64) -> Option<Tracked<'_>> {
        let claim = |index: usize| {
            let place = self.places.get_or_make(index)?;
            let seen = place.state.load(Acquire);
            let is_needed = || seen >> state::BITS == self.reading.load(SeqCst) && seen != state::ENDED;
            let is_free = seen == 0 || seen % (1 << state::BITS) == state::ENDED && !is_needed();
            let entry = is_free.then(|| self.entries.get_or_make(index))??;
            place.state.compare_exchange(seen, state::CLAIMED, Acquire, Relaxed).ok()?;
            Some(Tracked { place, entry })
        };
        let new = places_of(id.short()).flat_map(|first| first..first + WAYS).find_map(claim)?;
        new.place.id.set(id.0);
        new.entry.began_in.set(epoch);
        new.entry.description_len.set(0);
        new.set(pending);
        new.place.state.store(state::LIVE, Release);
        Some(new)
    }

    /// Those that had begun and not ended when this epoch began.
    pub fn pending_at(&self, epoch: u64) -> impl Iterator<Item = Tracked<'_>> {
        self.places.iter().filter_map(move |(index, place)| {
            let seen = place.state.load(Acquire);
            let entry = self.entries.get(index)?;
            let has_not_ended = seen == state::LIVE || seen == epoch << state::BITS | state::ENDED;
            (has_not_ended && entry.began_in.get() < epoch).then_some(Tracked { place, entry })
        })
    }

    /// Takes in copies of another table's, as of that epoch.
    pub fn copy_from(&self, other: &Self, epoch: u64) {
        for original in other.pending_at(epoch) {
            if let Some(copy) = self.add(original.id(), original.get(), 0) {
                copy.describe(original.description().collect::<Vec<_>>().into_iter());
            }
        }
    }
}
