//! Single calls that totals keep, and putting them back into the tracks that have lost them.

use super::{Chunk, OlderGroup, Opening, Track};
use crate::vocabulary::{Position, Slot, TrackId};
use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::sync::Arc;

/// A slice, or a whole future, without the tasks inside it.
#[derive(Clone, Default)]
pub struct Call {
    pub track: TrackId,
    /// In the unit of its totals.
    pub length: u64,
    pub self_time: u64,
    /// Its groups, each behind a slot that tells where it stood.
    pub slots: Box<[Slot]>,
}

impl Call {
    fn groups(&self) -> impl Iterator<Item = OlderGroup> {
        let pieces = self.slots.chunk_by(|_, next| next.as_restatement().is_none());
        pieces.filter_map(|piece| {
            let position = piece[0].as_restatement()?.0.min(Position::LIMIT);
            piece.get(1)?.is_mark().then(|| OlderGroup { position, slots: piece[1..].to_vec() })
        })
    }

    /// Those of its first group and its last.
    pub fn positions(&self) -> [Position; 2] {
        let mut all = self.slots.iter().filter_map(|slot| Some(slot.as_restatement()?.0));
        let first = all.next().unwrap_or_default();
        [first, all.next_back().unwrap_or(first)]
    }

    /// Whether it is a slice, and whether that has ended.
    pub fn as_slice(&self) -> Option<bool> {
        self.groups().next().filter(|first| first.first_mark().opens())?;
        Some(self.groups().any(|group| group.first_mark().closes().is_some()))
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.slots)
    }
}

#[derive(Clone)]
struct ByLength(Call);

impl Ord for ByLength {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.length.cmp(&other.0.length)
    }
}

impl PartialOrd for ByLength {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByLength {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ByLength {}

/// The longest of the calls that it is given.
#[derive(Clone)]
pub struct Longest {
    calls: BinaryHeap<Reverse<ByLength>>,
    most: usize,
    bytes: usize,
    floor: u64,
}

impl Longest {
    const MOST_BYTES: usize = 12 << 20;

    /// It keeps so many, and none below `floor`.
    pub fn new(most: usize, floor: u64) -> Self {
        Self { calls: BinaryHeap::new(), most, bytes: 0, floor }
    }

    /// No shorter call would stay.
    pub fn floor(&self) -> u64 {
        self.floor
    }

    /// Says that shorter calls were left out elsewhere.
    pub fn raise_floor(&mut self, floor: u64) {
        self.floor = self.floor.max(floor);
    }

    pub fn add(&mut self, call: Call) {
        self.bytes += call.bytes();
        self.calls.push(Reverse(ByLength(call)));
        while (self.calls.len() > self.most || self.bytes > Self::MOST_BYTES)
            && let Some(Reverse(ByLength(shortest))) = self.calls.pop()
        {
            self.bytes -= shortest.bytes();
            self.floor = self.floor.max(shortest.length.saturating_add(1));
        }
    }

    /// All that are longer than the shortest of them.
    pub fn into_calls(self) -> Vec<Call> {
        let calls = self.calls.into_iter().map(|Reverse(ByLength(call))| call);
        calls.filter(|call| call.length.saturating_add(1) >= self.floor).collect()
    }
}

impl Track {
    /// Adds the marks of these calls, where it lacks them.
    pub fn fill_gaps<'a>(&mut self, calls: impl IntoIterator<Item = &'a Call>) {
        let mut groups: Vec<OlderGroup> = calls.into_iter().flat_map(Call::groups).collect();
        groups.sort_by_key(|group| group.position);
        let mut groups = groups.into_iter().peekable();
        let mut chunks = Vec::new();
        let mut covered = self.about.floor;
        for run in self.runs() {
            let mut opening = run.opening();
            let mut found: Vec<OlderGroup> =
                std::iter::from_fn(|| groups.next_if(|group| group.position < run.first().start)).collect();
            // A future's marks share their position with a stop, but nothing that is open does.
            let is_stated = |group: &OlderGroup| {
                opening.groups.binary_search_by_key(&group.position, |stated| stated.position).is_ok()
            };
            found.retain(|group| group.position >= covered && !is_stated(group));
            opening.groups.append(&mut found);
            opening.groups.sort_by_key(|group| group.position);

            // Once a run's opening is stated, its later chunks say that it still holds.
            let openings =
                [Arc::new(opening)].into_iter().chain(std::iter::repeat(Arc::<Opening>::default()));
            let stated = run.chunks.iter().zip(openings);
            chunks.extend(stated.map(|(chunk, opening)| Chunk { opening: Some(opening), ..chunk.clone() }));
            covered = chunks.last().map_or(covered, Chunk::end);
        }
        self.chunks = chunks;
    }
}
