//! The tags of a future that has a limit, kept for a snapshot that comes after the ring has lost them.

use super::cells::Cells;
use super::thread::with_writer;
use crate::codec::{Token, attach_to_previous};
use crate::vocabulary::{Position, Slot};
use std::ops::Range;

/// Slots of tags that one future keeps.
const ROOM: usize = 63;

pub struct KeptTags {
    len: usize,
    slots: [Slot; ROOM],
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

    /// Adds as many whole marks as fit beside those. They are ready to follow a declaration.
    pub fn append_to(&self, kept: &mut Vec<Slot>) {
        let (own, room) = (&self.slots[..self.len], ROOM - kept.len());
        let is_cut = |len: usize| own.get(len).is_some_and(|next| !next.is_mark());
        let len = (0..=room.min(self.len)).rfind(|&len| !is_cut(len)).unwrap_or(0);
        kept.extend_from_slice(&own[..len]);
    }

    fn empty() -> Self {
        Self { len: 0, slots: [Slot::default(); ROOM] }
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
