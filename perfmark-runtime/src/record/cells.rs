//! The cells of a ring, and the protocol for reading them under one wait-free writer.
//!
//! The writer *claims* a position before it overwrites what was there a lap ago, and *publishes* once
//! a whole group of marks is written. A reader copies published slots and then looks at the claim:
//! whatever lies more than a lap behind it may be torn.
//!
//! Publishing also claims the next few positions, so a short group costs no claim of its own.

use super::atomic::{AtomicU64, Ordering, fence};
use crate::vocabulary::{Position, Slot};
use std::ops::Range;

/// The positions that publishing claims. It is part of the file format.
pub const CLAIMED_AHEAD: u64 = 4;

/// The oldest position that is intact, given a claim and a published position read after a copy.
pub fn oldest_intact(claimed: Position, published: Position, capacity: u64) -> Position {
    claimed.max(published + CLAIMED_AHEAD).back(capacity)
}

/// A position counted in words, as the writer keeps and publishes it: a CPU can index by that in one step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(pub u64);

impl Cursor {
    pub const WORDS_IN_SLOT: u64 = 2;

    #[inline(always)]
    pub fn at(position: Position) -> Self {
        Self(position.0 * Self::WORDS_IN_SLOT)
    }

    #[inline(always)]
    pub fn position(self) -> Position {
        Position(self.0 / Self::WORDS_IN_SLOT)
    }
}

pub type Cell = [AtomicU64; 2];

/// `Release`, so that a reader who sees either word also sees the claim made before it.
#[inline(always)]
fn store(cell: &Cell, slot: Slot) {
    cell[0].store(slot.head, Ordering::Release);
    cell[1].store(slot.body, Ordering::Release);
}

#[inline(always)]
pub fn load(cell: &Cell) -> Slot {
    Slot { head: cell[0].load(Ordering::Relaxed), body: cell[1].load(Ordering::Relaxed) }
}

/// For a draft. It leaves it as it is if `new` gives `None`.
#[inline(always)]
pub fn change(draft: &Cell, new: impl FnOnce(Slot) -> Option<Slot>) -> Option<()> {
    new(load(draft)).map(|slot| store(draft, slot))
}

#[derive(Clone, Copy)]
pub struct Cells<'a> {
    pub claimed: &'a AtomicU64,
    pub published: &'a AtomicU64,
    /// Their number is a power of two.
    pub cells: &'a [Cell],
}

impl<'a> Cells<'a> {
    /// Begins to write at `cursor`, which is the published one or follows a draft. `ahead` has the cells from there on,
    /// at most [`CLAIMED_AHEAD`] of them.
    #[inline(always)]
    pub fn batch(self, cursor: Cursor, ahead: &'a [Cell]) -> Batch<'a> {
        debug_assert!(ahead.len() as u64 <= CLAIMED_AHEAD);
        Batch { cells: self, cursor, ahead }
    }

    #[inline(always)]
    pub fn capacity(self) -> u64 {
        self.cells.len() as u64
    }

    /// What the position's cell holds now. For anyone but the writer, it may be torn.
    pub fn peek(self, position: Position) -> Slot {
        load(self.cell(position))
    }

    /// Writes the slot at the published position and leaves it unpublished, so that the writer may still
    /// [change] it. The next batch begins after it, and publishes it too.
    #[inline(always)]
    pub fn draft(self, position: Position, slot: Slot) -> &'a Cell {
        // That batch counts on as many claimed cells as after a publishing.
        self.claimed.store(Cursor::at(position + (1 + CLAIMED_AHEAD)).0, Ordering::Relaxed);
        store(self.cell(position), slot);
        self.cell(position)
    }

    /// The same as `peek` for a range of at most one lap, in the two pieces that the ring's end cuts it into.
    #[inline(always)]
    pub fn peek_all(self, range: Range<Position>) -> [impl Iterator<Item = Slot>; 2] {
        indexes(range, self.capacity()).map(|piece| self.cells[piece].iter().map(load))
    }

    /// The cells from the range's start until its end, or until the ring's.
    #[inline(always)]
    pub fn in_a_row(self, range: Range<Position>) -> &'a [Cell] {
        let rest = &self.cells[range.start.0 as usize & (self.cells.len() - 1)..];
        &rest[..range.end.since(range.start).min(rest.len() as u64) as usize]
    }

    #[inline(always)]
    fn cell(self, position: Position) -> &'a Cell {
        &self.cells[position.0 as usize & (self.cells.len() - 1)]
    }
}

/// Slots that become visible together.
pub struct Batch<'a> {
    cells: Cells<'a>,
    cursor: Cursor,
    /// The next cells, as far as they are known to be claimed and in a row. On the fast path it is
    /// used up at compile time.
    ahead: &'a [Cell],
}

impl<'a> Batch<'a> {
    #[inline(always)]
    pub fn push(&mut self, slot: Slot) {
        let next = Cursor(self.cursor.0 + Cursor::WORDS_IN_SLOT);
        if let Some(cell) = self.ahead.split_off_first() {
            store(cell, slot);
        } else {
            self.cells.claimed.store(next.0, Ordering::Relaxed);
            store(self.cells.cell(self.cursor.position()), slot);
        }
        self.cursor = next;
    }

    #[inline(always)]
    pub fn publish(&self) {
        self.cells.published.store(self.cursor.0, Ordering::Release);
    }

    /// Of the next slot.
    #[inline(always)]
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    #[inline(always)]
    pub fn cells(&self) -> Cells<'a> {
        self.cells
    }
}

/// Slots that a writer may be overwriting: a ring in memory or in a file.
pub trait Lapping {
    fn capacity(&self) -> u64;
    fn published(&self) -> Position;
    /// The oldest position that had not been claimed again when this was called.
    fn oldest_intact(&self) -> Position;
    /// Appends exactly the range's slots. It is at most one lap long.
    fn copy(&self, range: Range<Position>, out: &mut Vec<Slot>);

    /// Appends what is intact of `range`, whose end was published, and gives the position of the first
    /// slot that it appended. It skips only slots at the range's start.
    ///
    /// It goes oldest first and checks each stretch by itself. Copying is several times faster than
    /// recording, so the reader pulls ahead and loses only what was overwritten while it set out.
    fn copy_intact(&self, range: Range<Position>, out: &mut Vec<Slot>) -> Position {
        const STRETCH: u64 = 256;
        let len_before = out.len();
        let mut first = self.oldest_intact().max(range.start).min(range.end);
        let mut next = first;
        while next < range.end {
            let stretch = next..range.end.min(next + STRETCH.min(self.capacity()));
            self.copy(stretch.clone(), out);
            let intact = self.oldest_intact().min(range.end);
            if intact > stretch.start {
                let torn = intact.min(stretch.end).since(first);
                out.drain(len_before..len_before + torn as usize);
                first = intact;
            }
            next = stretch.end.max(first);
        }
        first
    }
}

impl Lapping for Cells<'_> {
    fn capacity(&self) -> u64 {
        Cells::capacity(*self)
    }

    fn published(&self) -> Position {
        Cursor(self.published.load(Ordering::Acquire)).position().min(Position::LIMIT)
    }

    fn oldest_intact(&self) -> Position {
        // With the fence, this is at least the claim behind every word that this thread has loaded.
        fence(Ordering::Acquire);
        let claimed = Cursor(self.claimed.load(Ordering::Relaxed)).position();
        oldest_intact(claimed, self.published(), Cells::capacity(*self))
    }

    fn copy(&self, range: Range<Position>, out: &mut Vec<Slot>) {
        self.peek_all(range).into_iter().for_each(|piece| out.extend(piece));
    }
}

/// The indexes of the cells of a range of at most one lap.
#[inline(always)]
pub fn indexes(range: Range<Position>, capacity: u64) -> [Range<usize>; 2] {
    let len = range.end.since(range.start);
    debug_assert!(len <= capacity);
    let start = range.start.0 % capacity;
    let before_wrap = len.min(capacity - start);
    [start as usize..(start + before_wrap) as usize, 0..(len - before_wrap) as usize]
}
