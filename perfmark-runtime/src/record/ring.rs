//! A ring of slots with one wait-free writer, and the protocol for reading it under that writer.
//!
//! Slots have positions that only grow. The writer *claims* a position before it overwrites what
//! was there a lap ago, and *publishes* once a whole group of marks is written. A reader copies
//! published slots and then looks at the claim: whatever lies more than a lap behind it may be torn.
//!
//! Publishing also claims the next few positions, so a short group costs no claim of its own.

use super::atomic::{AtomicU64, Ordering, fence};
use std::ops::Range;

/// Sixteen bytes of a trace. `slot.rs` says what they mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot {
    pub head: u64,
    pub body: u64,
}

/// The positions that publishing claims. It is part of the file format.
pub const CLAIMED_AHEAD: u64 = 4;

/// The oldest position that is intact, given a claim and a published position read after a copy.
pub fn oldest_intact(claimed: u64, published: u64, capacity: u64) -> u64 {
    claimed.max(published.saturating_add(CLAIMED_AHEAD)).saturating_sub(capacity)
}

pub type Cell = [AtomicU64; 2];

/// `Release`, so that a reader who sees either word also sees the claim made before it.
#[inline(always)]
pub fn store(cell: &Cell, slot: Slot) {
    cell[0].store(slot.head, Ordering::Release);
    cell[1].store(slot.body, Ordering::Release);
}

#[inline(always)]
pub fn load(cell: &Cell) -> Slot {
    Slot { head: cell[0].load(Ordering::Relaxed), body: cell[1].load(Ordering::Relaxed) }
}

#[derive(Default)]
#[repr(C)]
pub struct Cursor {
    claimed: AtomicU64,
    published: AtomicU64,
}

impl Cursor {
    #[inline(always)]
    pub fn claim(&self, end: u64) {
        self.claimed.store(end, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn publish(&self, end: u64) {
        self.published.store(end, Ordering::Release);
    }

    pub fn published(&self) -> u64 {
        self.published.load(Ordering::Acquire)
    }

    /// At least the claim behind every word that this thread has loaded.
    pub fn claimed(&self) -> u64 {
        fence(Ordering::Acquire);
        self.claimed.load(Ordering::Relaxed)
    }
}

#[derive(Clone, Copy)]
pub struct Ring<'a> {
    pub cursor: &'a Cursor,
    /// Their number is a power of two.
    pub cells: &'a [Cell],
}

impl<'a> Ring<'a> {
    /// The caller is the only writer.
    #[inline(always)]
    pub fn batch(self) -> Batch<'a> {
        let position = self.cursor.published.load(Ordering::Relaxed);
        Batch { ring: self, position, ahead: &[] }
    }

    pub fn capacity(self) -> u64 {
        self.cells.len() as u64
    }

    /// What the position's cell holds now. Only the writer can trust it.
    pub fn peek(self, position: u64) -> Slot {
        load(self.cell(position))
    }

    #[inline(always)]
    fn cell(self, position: u64) -> &'a Cell {
        &self.cells[position as usize & (self.cells.len() - 1)]
    }
}

/// Slots that become visible together.
pub struct Batch<'a> {
    pub ring: Ring<'a>,
    pub position: u64,
    /// The next cells, as far as they are known to be claimed and in a row. On the fast path it is
    /// used up at compile time.
    pub ahead: &'a [Cell],
}

impl Batch<'_> {
    #[inline(always)]
    pub fn push(&mut self, slot: Slot) {
        let cell = self.ahead.split_off_first().unwrap_or_else(|| {
            self.ring.cursor.claim(self.position + 1);
            self.ring.cell(self.position)
        });
        store(cell, slot);
        self.position += 1;
    }

    #[inline(always)]
    pub fn publish(&self) {
        self.ring.cursor.publish(self.position);
    }
}

/// Slots that a writer may be overwriting: a ring in memory or in a file, or a history.
pub trait Lapping {
    fn published(&self) -> u64;
    /// The oldest position that had not been claimed again when this was called.
    fn oldest_intact(&self) -> u64;
    /// Appends exactly the range's slots.
    fn copy(&self, range: Range<u64>, out: &mut Vec<Slot>);
}

impl Lapping for Ring<'_> {
    fn published(&self) -> u64 {
        self.cursor.published()
    }

    fn oldest_intact(&self) -> u64 {
        oldest_intact(self.cursor.claimed(), self.cursor.published(), self.capacity())
    }

    fn copy(&self, range: Range<u64>, out: &mut Vec<Slot>) {
        for span in spans(range, self.capacity()) {
            out.extend(self.cells[span.start as usize..span.end as usize].iter().map(load));
        }
    }
}

/// The indexes of a range of at most one lap.
pub fn spans(range: Range<u64>, capacity: u64) -> [Range<u64>; 2] {
    let (start, len) = (range.start % capacity, range.end - range.start);
    let first = len.min(capacity - start);
    [start..start + first, 0..len - first]
}

/// Consecutive slots, none of them torn.
#[derive(Default)]
pub struct Window {
    /// The position of the first.
    pub base: u64,
    pub slots: Vec<Slot>,
}

impl Window {
    pub fn end(&self) -> u64 {
        self.base + self.slots.len() as u64
    }

    /// Copies what is intact of `range`, whose end was published.
    ///
    /// It goes oldest first and checks each stretch by itself. Copying is several times faster than
    /// recording, so the reader pulls ahead and loses only what was overwritten while it set out.
    pub fn read(source: &impl Lapping, range: Range<u64>) -> Self {
        const STRETCH: u64 = 256;
        let base = source.oldest_intact().max(range.start).min(range.end);
        let mut window = Self { base, slots: Vec::with_capacity((range.end - base) as usize) };
        while window.end() < range.end {
            let from = window.end();
            source.copy(from..range.end.min(from + STRETCH), &mut window.slots);
            let intact = source.oldest_intact().min(range.end);
            if intact > from {
                window.slots.drain(..(intact.min(window.end()) - window.base) as usize);
                window.base = intact;
            }
        }
        window
    }
}
