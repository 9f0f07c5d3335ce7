//! The chunk: consecutive slots of one track, packed.

use super::bytes::Bytes;
use super::{Opening, Timebase};
use crate::codec::{self, Items, Packed};
use crate::record::about::About;
use crate::vocabulary::{Anchor, Nanos, Position, Slot};
use std::ops::Range;
use std::sync::Arc;

/// It holds whole marks, and out of a ring it runs from one checkpoint to the next. Cloning shares the
/// bytes.
#[derive(Clone, Default)]
pub struct Chunk {
    pub start: Position,
    /// In slots.
    pub len: u64,
    /// How many marks the track has before it.
    pub marks_before: u64,
    /// Those of them, by number, that are no loss if they are missing: they were cleared, or left out
    /// of a narrowed trace.
    pub excused: Range<u64>,
    /// From before its first mark and after its last.
    pub anchors: [Anchor; 2],
    pub until: Until,
    /// What was open before it, where no checkpoint tells.
    pub opening: Option<Arc<Opening>>,
    pub has_loose_stops: bool,
    pub bytes: Bytes,
}

/// How long it is known that the track had no further mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Until {
    #[default]
    LastMark,
    LaterAnchor,
    Time(Nanos),
}

impl Chunk {
    /// This chunk with other slots. `scratch` is for reuse.
    pub fn with_slots(self, slots: &[Slot], scratch: &mut Vec<u8>) -> Self {
        scratch.resize(scratch.len().max(codec::room_to_pack(slots.len())), 0);
        let Packed { bytes, has_loose_stops } = codec::pack(self.start, [slots.iter().copied()], scratch);
        Self { len: slots.len() as u64, has_loose_stops, bytes: bytes.into(), ..self }
    }

    /// The same, or `None` if there is no memory for it.
    pub fn try_with_slots(self, slots: &[Slot], scratch: &mut Vec<u8>) -> Option<Self> {
        let room = codec::room_to_pack(slots.len()).max(scratch.len());
        scratch.try_reserve_exact(room - scratch.len()).ok()?;
        scratch.resize(room, 0);
        let Packed { bytes, has_loose_stops } = codec::pack(self.start, [slots.iter().copied()], scratch);
        Some(Self { len: slots.len() as u64, has_loose_stops, bytes: Bytes::try_copy(bytes)?, ..self })
    }

    pub fn end(&self) -> Position {
        self.start + self.len
    }

    /// Its slots from `position` on, which are put in `scratch`.
    pub fn slots_from<'a>(&self, position: Position, scratch: &'a mut Vec<Slot>) -> &'a [Slot] {
        scratch.resize(self.len as usize, Slot::default());
        let whole = codec::unpack(self.start, &self.bytes.load(), scratch);
        scratch.truncate(whole);
        scratch.get(position.since(self.start) as usize..).unwrap_or_default()
    }

    /// The same as items.
    pub fn items_from<'a>(&self, position: Position, scratch: &'a mut Vec<Slot>) -> Items<'a> {
        Items::new(position.max(self.start), self.slots_from(position, scratch))
    }

    /// Without the slots before `position`, which are `marks_before` marks with those before them.
    pub fn starting_at(&self, position: Position, marks_before: u64) -> Self {
        let shorter = Self { start: position, marks_before, opening: None, ..self.clone() };
        shorter.with_slots(self.slots_from(position, &mut Vec::new()), &mut Vec::new())
    }

    /// The same for a caller that does not know how many marks those are.
    pub fn rest_from(&self, position: Position) -> Self {
        let mut slots = Vec::new();
        let dropped = self.items_from(self.start, &mut slots).marks().take_while(|&(at, _)| at < position);
        self.starting_at(position, self.marks_before.saturating_add(dropped.count() as u64))
    }

    /// Without the slots from `position` on.
    pub fn ending_at(&self, position: Position) -> Self {
        let mut slots = Vec::new();
        self.slots_from(self.start, &mut slots);
        slots.truncate(position.since(self.start) as usize);
        Self { until: Until::LastMark, ..self.clone() }.with_slots(&slots, &mut Vec::new())
    }

    /// A chunk of no slots in place of the last one of an ended track.
    pub fn at_end(&self, track: &About) -> Self {
        Self {
            start: self.end(),
            len: 0,
            marks_before: track.marks_at_end,
            bytes: Bytes::default(),
            ..self.clone()
        }
    }

    /// The time until which it covers its track, or 0 if that is its last mark's.
    pub fn covers_until(&self, timebase: &Timebase) -> Nanos {
        match self.until {
            Until::LastMark => Nanos::ZERO,
            Until::LaterAnchor => timebase.at(self.anchors[1]),
            Until::Time(time) => time,
        }
    }
}
