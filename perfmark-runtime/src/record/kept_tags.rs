//! The tags of a future that has a limit, kept for a snapshot that comes after the ring has lost them.

use super::cells::Cells;
use super::thread::with_writer;
use crate::codec::{Token, attach_to_previous};
use crate::vocabulary::{Position, Slot, WorkId};
use std::ops::Range;

/// Slots of tags that one future keeps.
const ROOM: usize = 63;
/// How many slots before a poll its future's declaration is looked for.
const REACH: u64 = 256;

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

    /// The tags of a future that this thread declared shortly before this poll of it.
    pub fn of_declaration(id: WorkId, poll: Token) -> Option<Self> {
        let find = |writer: &mut super::Writer| {
            let (cells, end) = (writer.pen.cells(), writer.pen.position());
            let start = end.latest_with(poll.start());
            let oldest = start.back(REACH).max(end.back(cells.capacity()));
            let first = (oldest.0..start.0).map(Position).rfind(|&at| cells.peek(at).declares(id))? + 1;
            let len =
                (0..start.since(first)).take_while(|&offset| cells.peek(first + offset).continues_group());
            Some(first..first + len.count() as u64)
        };
        with_writer(find)?.map(Self::at)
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
        let (own, room) = (&self.slots[..self.len], ROOM.saturating_sub(kept.len()));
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
