//! Where the next slot goes. It keeps plain pointers into the block, so that the fast path neither
//! follows an `Arc` nor checks a bound.
#![allow(unsafe_code)]

use super::block::{Block, Header, cells_of};
use super::cells::{Batch, CLAIMED_AHEAD, Cell, Cells, Cursor};
use crate::vocabulary::{Position, Slot};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

const NO_DRAFT: Cursor = Cursor(u64::MAX);

pub struct Pen {
    /// It only grows.
    cursor: Cursor,
    /// The fast path starts only below this. It only grows, and stays 0 under the OS clock.
    fast_limit: Cursor,
    /// Equal to `cursor` just while the last slot is a draft.
    after_draft: Cursor,
    /// The cell of the last draft.
    draft: *const Cell,
    /// Offset by a cursor below `fast_limit`, it gives that cursor's cell.
    lap_origin: *const AtomicU64,
    header: NonNull<Header>,
    cells: NonNull<[Cell]>,
    /// Keeps what the pointers point to alive.
    _block: Arc<Block>,
}

// SAFETY: the pointers lead only to atomics in `_block`, which any thread may use.
unsafe impl Send for Pen {}

impl Pen {
    pub fn new(block: Arc<Block>, position: Position) -> Self {
        let cells = block.cells().cells;
        Self {
            cursor: Cursor::at(position),
            fast_limit: Cursor(0),
            after_draft: NO_DRAFT,
            draft: std::ptr::null(),
            lap_origin: cells.as_ptr().cast(),
            header: block.header().into(),
            cells: cells.into(),
            _block: block,
        }
    }

    #[inline(always)]
    pub fn position(&self) -> Position {
        self.cursor.position()
    }

    /// The position without a draft, which may still change.
    #[inline(always)]
    pub fn published(&self) -> Position {
        self.position().back(self.has_draft().into())
    }

    #[inline(always)]
    fn has_draft(&self) -> bool {
        self.after_draft == self.cursor
    }

    /// Writes a slot that no reader sees until the next stroke is published.
    #[inline(always)]
    pub fn draft(&mut self, slot: Slot) {
        self.publish_draft();
        self.draft = self.cells().draft(self.position(), slot);
        self.cursor = Cursor::at(self.position() + 1);
        self.after_draft = self.cursor;
    }

    /// `None` if its last slot is no draft.
    #[inline(always)]
    pub fn draft_cell(&self) -> Option<&Cell> {
        // SAFETY: `draft` has set it, to a cell of `_block`.
        self.has_draft().then(|| unsafe { &*self.draft })
    }

    #[inline(always)]
    pub fn publish_draft(&mut self) {
        if self.has_draft() {
            self.stroke().publish();
            self.after_draft = NO_DRAFT;
        }
    }

    /// Reads the cursor of a pen that may be in use further up the stack.
    ///
    /// # Safety
    /// `pen` points to a pen or to zeroes, which nothing writes during the call.
    #[inline(always)]
    pub unsafe fn cursor_of(pen: *const Self) -> Cursor {
        // SAFETY: the caller's promise.
        unsafe { (*pen).cursor }
    }

    #[inline(always)]
    pub fn cells(&self) -> Cells<'_> {
        let (header, cells) = self.memory();
        cells_of(header, cells)
    }

    /// Lets the fast path write from now until `limit`, or until the ring is about to wrap.
    pub fn allow_fast_path(&mut self, limit: Position) {
        let capacity = self.cells().capacity();
        let lap_start = Position(self.position().0 & !(capacity - 1));
        self.lap_origin = self.cells.as_ptr().cast::<Cell>().wrapping_sub(lap_start.0 as usize).cast();
        self.fast_limit =
            self.fast_limit.max(Cursor::at(limit.min((lap_start + capacity).back(CLAIMED_AHEAD))));
    }

    #[inline(always)]
    pub fn fast_limit(&self) -> Cursor {
        self.fast_limit
    }

    #[inline(always)]
    pub fn is_fast(&self) -> bool {
        self.cursor < self.fast_limit
    }

    #[inline(always)]
    pub fn stroke(&mut self) -> Stroke<'_> {
        self.stroke_with(&[])
    }

    /// A stroke that starts with its first cells at hand.
    ///
    /// # Safety
    /// The position is below a fast limit that this pen has had.
    #[inline(always)]
    pub unsafe fn fast_stroke(&mut self) -> Stroke<'_> {
        debug_assert!(self.is_fast());
        let first = self.lap_origin.wrapping_add(self.cursor.0 as usize).cast();
        // SAFETY: the position only grows, so one below a limit lies in the lap in which
        // `allow_fast_path` set that, and at least `CLAIMED_AHEAD` cells before the ring's end.
        self.stroke_with(unsafe { std::slice::from_raw_parts(first, CLAIMED_AHEAD as usize) })
    }

    #[inline(always)]
    fn stroke_with<'a>(&'a mut self, ahead: &'a [Cell]) -> Stroke<'a> {
        // SAFETY: as in `memory`. That would borrow all of `self`, and the stroke needs the position.
        let (header, cells) = unsafe { (self.header.as_ref(), self.cells.as_ref()) };
        // SAFETY: it began at a position, and moves by whole slots. Knowing that saves a shift.
        unsafe { std::hint::assert_unchecked(self.cursor.0.is_multiple_of(Cursor::WORDS_IN_SLOT)) };
        Stroke { batch: cells_of(header, cells).batch(self.cursor, ahead), header, home: &mut self.cursor }
    }

    #[inline(always)]
    fn memory(&self) -> (&Header, &[Cell]) {
        // SAFETY: both pointers were references into `_block`, whose memory never moves.
        unsafe { (self.header.as_ref(), self.cells.as_ref()) }
    }
}

/// A batch that moves its pen on when it is published.
pub struct Stroke<'a> {
    batch: Batch<'a>,
    header: &'a Header,
    home: &'a mut Cursor,
}

impl<'a> Stroke<'a> {
    #[inline(always)]
    pub fn push(&mut self, slot: Slot) {
        self.batch.push(slot);
    }

    #[inline(always)]
    pub fn publish(self) {
        *self.home = self.batch.cursor();
        self.batch.publish();
    }

    /// Of the next slot.
    #[inline(always)]
    pub fn position(&self) -> Position {
        self.batch.cursor().position()
    }

    #[inline(always)]
    pub fn header(&self) -> &'a Header {
        self.header
    }

    pub fn cells(&self) -> Cells<'a> {
        self.batch.cells()
    }
}
