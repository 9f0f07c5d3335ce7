//! The marks that a ring would overwrite, kept for `PERFMARK_KEEP=all`.
//!
//! A history grows until the memory cap is reached, and from then on is itself a ring. It takes its
//! memory straight from the system, so it is safe in a signal handler and under a traced allocator.

use super::registry;
use super::ring::{self, Cell, Cursor, Lapping, Ring, Slot};
use crate::os::Mapping;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Slots in the first segment. Each next one is twice as large.
const FIRST_SEGMENT: u64 = 1 << 15;

#[derive(Default)]
pub struct History {
    cursor: Cursor,
    /// The position kept at index 0.
    first: AtomicU64,
    /// Positions before this are not valid here.
    floor: AtomicU64,
    /// Slots that have memory.
    len: AtomicU64,
    /// `len` once it can grow no more, else 0.
    lap: AtomicU64,
    segments: [OnceLock<Mapping>; 20],
}

impl History {
    pub fn bytes(&self) -> u64 {
        self.len.load(Relaxed) * 16
    }

    /// Copies all that is new in the ring. The caller is the ring's writer.
    pub fn spill(&self, ring: Ring<'_>) {
        let (oldest, end) = (ring.oldest_intact(), ring.published());
        let mut from = self.cursor.published();
        if self.bytes() == 0 {
            from = oldest;
            self.first.store(from, Relaxed);
        }
        if from <= oldest {
            self.floor.store(oldest, Relaxed);
        }
        if self.lap.load(Relaxed) == 0 && !self.grow(end - from) {
            self.lap.store(self.len.load(Relaxed), Relaxed);
        }
        if self.bytes() > 0 {
            self.cursor.claim(end);
            let mut position = from;
            self.each_span(from..end, |cells| {
                for cell in cells {
                    ring::store(cell, ring.peek(position));
                    position += 1;
                }
            });
            self.cursor.publish(end);
        }
    }

    fn grow(&self, slots: u64) -> bool {
        if !registry::reserve(slots * 16) {
            return false;
        }
        let (mut index, end) = (self.len.load(Relaxed), self.len.load(Relaxed) + slots);
        while index < end {
            let (segment, offset, room) = place(index);
            let Some(mapping) = self.map(segment) else {
                registry::release(slots * 16);
                return false;
            };
            let count = room.min(end - index);
            mapping.prepare(offset * 16, count as usize * 16);
            index += count;
        }
        self.len.store(end, Relaxed);
        true
    }

    /// Only the writer sets a segment, so this never waits.
    fn map(&self, segment: usize) -> Option<&Mapping> {
        let place = self.segments.get(segment)?;
        if place.get().is_none() {
            _ = place.set(Mapping::anonymous(usize::try_from((FIRST_SEGMENT << segment) * 16).ok()?).ok()?);
        }
        place.get()
    }

    fn each_span(&self, mut range: Range<u64>, mut visit: impl FnMut(&[Cell])) {
        let lap = Some(self.lap.load(Relaxed)).filter(|&lap| lap > 0).unwrap_or(u64::MAX);
        while range.start < range.end {
            let index = (range.start - self.first.load(Relaxed)) % lap;
            let (segment, offset, room) = place(index);
            let count = room.min(range.end - range.start).min(lap - index);
            if let Some(mapping) = self.segments[segment].get() {
                visit(&mapping.words().as_chunks().0[offset..][..count as usize]);
            }
            range.start += count;
        }
    }
}

/// The segment of an index, the offset in it, and the slots from there to its end.
fn place(index: u64) -> (usize, usize, u64) {
    let segment = (index / FIRST_SEGMENT + 1).ilog2();
    let offset = index + FIRST_SEGMENT - (FIRST_SEGMENT << segment);
    (segment as usize, offset as usize, (FIRST_SEGMENT << segment) - offset)
}

impl Lapping for History {
    fn published(&self) -> u64 {
        self.cursor.published()
    }

    fn oldest_intact(&self) -> u64 {
        let claimed = self.cursor.claimed();
        let lapped = match self.lap.load(Relaxed) {
            0 => 0,
            lap => claimed.saturating_sub(lap),
        };
        lapped.max(self.floor.load(Relaxed))
    }

    fn copy(&self, range: Range<u64>, out: &mut Vec<Slot>) {
        self.each_span(range, |cells| out.extend(cells.iter().map(ring::load)));
    }
}

impl Drop for History {
    fn drop(&mut self) {
        registry::release(self.bytes());
    }
}
