//! The tags of a future that has a limit, kept for a snapshot that comes after the ring has lost them.

use super::cells::Cells;
use super::thread::with_writer;
use crate::codec::{Token, attach_to_previous};
use crate::vocabulary::{Position, Slot};
use std::ops::Range;

pub struct KeptTags {
    len: usize,
    slots: [Slot; 63],
}

impl KeptTags {
    /// The tags that the thread has just written at these positions.
    #[cold]
    pub fn at(positions: Range<Position>) -> Self {
        let mut found = Self::empty();
        with_writer(|writer| found.copy(writer.pen.cells(), positions));
        found
    }

    /// The tags of the poll that is still open under this token. `None` if it has none.
    pub fn of_poll(token: Token) -> Option<Self> {
        let find = |writer: &mut super::Writer| {
            writer.ledger.open.notes_of(token).next()?;
            let checkpoint = writer.checkpoints.last();
            let group = writer.group();
            let cells = group.stroke.cells();
            let mut found = Self::empty();
            for note in group.ledger.open.notes_of(token) {
                let slots = group.locate(note, checkpoint, group.position()).slots;
                if cells.peek(slots.start).is_tag() {
                    found.copy(cells, slots);
                }
            }
            Some(found)
        };
        with_writer(find)?
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds as many as fit.
    pub fn append(&mut self, more: &Self) {
        self.extend(more.slots().iter().copied());
    }

    /// They are ready to follow a declaration.
    pub fn slots(&self) -> &[Slot] {
        &self.slots[..self.len]
    }

    pub fn empty() -> Self {
        Self { len: 0, slots: [Slot::default(); 63] }
    }

    fn copy(&mut self, cells: Cells<'_>, positions: Range<Position>) {
        let len = positions.end.since(positions.start);
        if len <= cells.capacity() {
            self.extend((0..len).map(|offset| cells.peek(positions.start + offset)));
        }
    }

    /// Keeps whole marks only.
    fn extend(&mut self, slots: impl Iterator<Item = Slot>) {
        let mut whole = self.len;
        for slot in slots {
            if slot.is_mark() {
                whole = self.len;
            }
            let Some(place) = self.slots.get_mut(self.len) else { return self.len = whole };
            *place = attach_to_previous(slot);
            self.len += 1;
        }
    }
}
