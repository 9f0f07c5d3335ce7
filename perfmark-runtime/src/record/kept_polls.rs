//! The polls that a future with a limit keeps, since it is often older than the ring's lap: those in which it
//! sent or received a link, those around a long wait, and its last one. They lead to what it is waiting for.

use super::Writer;
use super::cells::Cells;
use super::thread::with_writer;
use crate::codec::{Mark, Sink, Token};
use crate::vocabulary::{Anchor, Ending, Position, ShortId, Slot, TrackId};
use std::ops::Range;

/// Slots for the tasks around a poll, and for the poll. Of a longer poll, only its own marks are kept.
const ROOM_FOR_OPEN_TASKS: usize = 96;
const ROOM_FOR_MARKS: usize = 96;
/// Enough for a poll with a few futures inside.
const USUAL_SLOTS: usize = 24;

#[derive(Clone, Default)]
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
#[derive(Default)]
struct Reserved {
    slots: Vec<Slot>,
    /// With those for which there was no room.
    wanted: usize,
}

impl Sink for Reserved {
    fn push_mark(&mut self, slot: Slot) {
        self.push_other(slot);
    }

    fn push_other(&mut self, slot: Slot) {
        if self.slots.len() < self.slots.capacity() {
            self.slots.push(slot);
        }
        self.wanted += 1;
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
        let mut slots = Reserved::default();
        slots.slots.try_reserve_exact(ROOM_FOR_OPEN_TASKS + ROOM_FOR_MARKS).ok()?;
        with_writer(|writer| restate_open_tasks(writer, &mut slots))??;
        Some(Self { start: token.start(), slots })
    }

    /// Its stop has just been written at this position.
    pub fn stopped(self, stop: Position) -> Option<KeptPoll> {
        let Self { start, slots: Reserved { mut slots, .. } } = self;
        let restated = slots.len();
        let mut poll = with_writer(|writer| {
            let end = writer.pen.published();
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

impl KeptPoll {
    /// Becomes the poll that has just stayed pending, in its own memory. If it cannot, it is left without slots.
    pub(super) fn become_last(&mut self, token: Token, future: ShortId) -> Option<()> {
        if self.slots.capacity() == 0 {
            self.slots.try_reserve_exact(USUAL_SLOTS).ok()?;
        }
        // The first try may only find out how much room it takes.
        for _ in 0..2 {
            let mut out = Reserved { slots: std::mem::take(&mut self.slots), wanted: 0 };
            out.slots.clear();
            with_writer(|writer| self.copy_last(writer, token, future, &mut out))??;
            if out.wanted == out.slots.len() {
                self.slots = out.slots;
                return Some(());
            }
            self.slots.try_reserve_exact(out.wanted + 4).ok()?;
        }
        None
    }

    fn copy_last(
        &mut self,
        writer: &mut Writer,
        token: Token,
        future: ShortId,
        out: &mut Reserved,
    ) -> Option<()> {
        restate_open_tasks(writer, out)?;
        let (cells, end) = (writer.pen.cells(), writer.pen.published());
        let start = end.latest_with(token.start());
        cells.peek(end.back(1)).as_poll_stop().filter(|&stop| stop == (future, Ending::Pending))?;
        let first = match end.since(start) <= ROOM_FOR_MARKS as u64 {
            true => start,
            false => restate_last_polls(cells, start.max(writer.checkpoints.last())..end, out)?,
        };
        (self.track, self.start, self.end) = (writer.ring.id(), start, end);
        (self.marks_at_end, self.anchor) = (writer.marks(), writer.checkpoints.time_of_last());
        self.restated = out.wanted;
        (0..end.since(first)).for_each(|offset| out.push_other(cells.peek(first + offset)));
        Some(())
    }
}

/// A long poll ends with the stops of the futures that it awaits, and then its own. This restates their polls,
/// which lie in `range`, and gives the position of the first of those stops.
fn restate_last_polls(cells: Cells<'_>, range: Range<Position>, out: &mut Reserved) -> Option<Position> {
    const DEEPEST: u64 = 16;
    let (mut first_stop, mut next) = (range.end, range.start);
    while range.end.since(first_stop) < DEEPEST
        && let Some((future, Ending::Pending)) = cells.peek(first_stop.back(1)).as_poll_stop()
    {
        let is_its_poll = |&at: &Position| {
            cells.peek(at).is_poll_in_ticks_or_copy()
                && Mark::of(&[cells.peek(at), cells.peek(at + 1)]).polled() == Some(future)
        };
        let Some(poll) = (next.0..first_stop.0).map(Position).find(is_its_poll) else { break };
        let copied_from = cells.peek(poll.back(1)).as_restatement().filter(|&(_, len)| len > 0);
        let group_at = |first: Position| {
            let rest = (1..first_stop.since(first))
                .take_while(|&offset| cells.peek(first + offset).continues_group());
            (0..1 + rest.count()).map(move |offset| cells.peek(first + offset as u64))
        };
        out.restate(copied_from.map_or(poll, |(origin, _)| origin), group_at(poll));
        // An `async fn` writes its tags just after its first poll's start, as a group of their own.
        let after = poll + group_at(poll).len() as u64;
        if copied_from.is_none() && after < first_stop && cells.peek(after).is_tag() {
            out.restate(after, group_at(after));
        }
        (first_stop, next) = (first_stop.back(1), poll + 1);
    }
    (first_stop < range.end).then_some(first_stop)
}

fn restate_open_tasks(writer: &mut Writer, out: &mut Reserved) -> Option<()> {
    let checkpoint = writer.checkpoints.last();
    let group = writer.group();
    let cells = group.stroke.cells();
    for &entry in group.ledger.open.entries() {
        let found = group.locate(entry, checkpoint, group.position());
        let len = found.slots.end.since(found.slots.start) as usize;
        if len == 0 || out.wanted + 1 + len > ROOM_FOR_OPEN_TASKS {
            return None;
        }
        out.restate(found.origin, (0..len).map(|offset| cells.peek(found.slots.start + offset as u64)));
    }
    Some(())
}
