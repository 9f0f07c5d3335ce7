//! The polls in which a future that has a limit sent or received a link. A slow future is often older
//! than the ring's lap when it ends, and its links lead to what it was waiting for.

use super::Writer;
use super::thread::with_writer;
use crate::codec::{Sink, Token};
use crate::vocabulary::{Anchor, Position, Slot, TrackId};

/// Slots for the tasks around a poll, and for the poll. Of a longer poll, only its own marks are kept.
const ROOM_FOR_OPEN_TASKS: usize = 96;
const ROOM_FOR_MARKS: usize = 96;

#[derive(Clone)]
pub struct KeptPoll {
    pub track: TrackId,
    /// Where the poll began, and the position after its stop.
    pub start: Position,
    pub end: Position,
    /// How many marks the track has before `end`.
    pub marks_at_end: u64,
    /// From before the poll.
    pub anchor: Anchor,
    /// First the tasks that were open, as a checkpoint restates them, and then the slots up to `end`.
    pub slots: Vec<Slot>,
    pub restated: usize,
}

/// It never allocates while the writer is in use, since the allocator may be traced.
struct Reserved(Vec<Slot>);

impl Sink for Reserved {
    fn push_mark(&mut self, slot: Slot) {
        self.0.push(slot);
    }

    fn push_other(&mut self, slot: Slot) {
        self.0.push(slot);
    }
}

/// A poll that is just about to stop.
pub struct StoppingPoll {
    start: u32,
    slots: Reserved,
}

impl StoppingPoll {
    /// `None` if it has no link, or if there is no room for the tasks around it.
    pub fn if_linked(token: Token) -> Option<Self> {
        with_writer(|writer| writer.ledger.open.has_links(token)).filter(|&has_links| has_links)?;
        let mut slots = Reserved(Vec::new());
        slots.0.try_reserve_exact(ROOM_FOR_OPEN_TASKS + ROOM_FOR_MARKS).ok()?;
        with_writer(|writer| restate_open_tasks(writer, &mut slots))??;
        Some(Self { start: token.start(), slots })
    }

    /// Its stop has just been written at this position.
    pub fn stopped(self, stop: Position) -> Option<KeptPoll> {
        let Self { start, slots: Reserved(mut slots) } = self;
        let restated = slots.len();
        let mut poll = with_writer(|writer| {
            let end = writer.pen.position();
            let start = end.latest_with(start);
            let first = [start, stop].into_iter().find(|&first| end.since(first) <= ROOM_FOR_MARKS as u64)?;
            slots.extend((0..end.since(first)).map(|offset| writer.pen.cells().peek(first + offset)));
            Some(KeptPoll {
                track: writer.ring.id(),
                start,
                end,
                marks_at_end: writer.marks(),
                anchor: writer.checkpoints.time_of_last(),
                slots: Vec::new(),
                restated,
            })
        })??;
        slots.shrink_to_fit();
        poll.slots = slots;
        Some(poll)
    }
}

fn restate_open_tasks(writer: &mut Writer, out: &mut Reserved) -> Option<()> {
    let checkpoint = writer.checkpoints.last();
    let group = writer.group();
    let cells = group.stroke.cells();
    for &entry in group.ledger.open.entries() {
        let found = group.locate(entry, checkpoint, group.position());
        let len = found.slots.end.since(found.slots.start) as usize;
        if len == 0 || out.0.len() + 1 + len > ROOM_FOR_OPEN_TASKS {
            return None;
        }
        out.restate(found.origin, (0..len).map(|offset| cells.peek(found.slots.start + offset as u64)));
    }
    Some(())
}
