//! Checkpoints, which let a reader start in the middle of a track.
//!
//! A checkpoint notes how many marks were written and what time it is, and writes the start, tags and
//! links of each open task again, outermost first. So a long task outlives the lap, losses can be
//! counted, and what follows a checkpoint can be read by itself.

use super::block::Block;
use super::cells::{CLAIMED_AHEAD, Cells};
use super::hooks::HOOKS;
use super::open::{Entry, LastCopy, OPEN_LIMIT};
use super::{Group, Ring, Writer, clock, pace};
use crate::codec::Sink;
use crate::os::{self, Scratch};
use crate::vocabulary::{Anchor, Position, TrackId};
use std::ops::Range;

/// The most slots of a checkpoint, unless an eighth of the ring is less.
const LARGEST_BUDGET: u64 = 1 << 16;

pub struct Checkpoints {
    /// The last one, or the track's beginning.
    last: Position,
    marks_before_last: u64,
    time_of_last: Anchor,
    next: Position,
    /// Where the totals next take in the slots.
    next_tally: Position,
    scratch: Scratch,
}

impl Checkpoints {
    pub fn new(block: &Block, first: Position, began: Anchor) -> Self {
        let next = first + interval(block.cells().capacity(), 0);
        block.set_bound(next);
        Self {
            last: first,
            marks_before_last: 0,
            time_of_last: began,
            next,
            next_tally: first,
            scratch: Scratch::new(),
        }
    }

    /// The position of the last one.
    pub fn last(&self) -> Position {
        self.last
    }

    pub fn time_of_last(&self) -> Anchor {
        self.time_of_last
    }
}

/// The usual one, unless a quarter lap is less, or the open tasks are so many that restating them this
/// often would crowd out the marks.
fn interval(capacity: u64, checkpoint_slots: u64) -> u64 {
    pace::slots_between_checkpoints().max(4 * checkpoint_slots).min(capacity / 4)
}

/// The slots since the last checkpoint, all intact, while their writer waits.
pub struct Backlog<'a> {
    pub track: TrackId,
    pub cells: Cells<'a>,
    pub positions: Range<Position>,
    pub marks_before: u64,
    /// From before and after them.
    pub anchors: [Anchor; 2],
    /// Memory that is this writer's own.
    pub scratch: &'a mut Scratch,
}

/// How far a writer has come, while it waits.
pub struct Written<'a> {
    pub ring: &'a Ring,
    pub until: Position,
    pub marks: u64,
    /// That of its last checkpoint.
    pub anchor: Anchor,
}

impl Writer {
    /// Does what the fast path leaves out.
    pub fn prepare(&mut self) {
        self.pen.publish_draft();
        let position = self.pen.position();
        let tallies = pace::keeps_totals();
        if tallies && position >= self.checkpoints.next.min(self.checkpoints.next_tally) {
            self.tally();
        }
        if position >= self.checkpoints.next {
            os::keeping_errno(|| {
                self.drain(clock::now());
                self.checkpoint();
            });
        }
        if clock::uses_counter() {
            let Checkpoints { next, next_tally, .. } = self.checkpoints;
            self.pen.allow_fast_path(if tallies { next.min(next_tally) } else { next });
        }
    }

    /// As [`hand_over`](super::hand_over), for a track that is no thread's.
    pub fn hand_over(&mut self) {
        if pace::keeps_totals() {
            self.tally();
        }
    }

    pub(super) fn tally(&mut self) {
        (HOOKS.tally)(self.written());
        self.checkpoints.next_tally = self.pen.position() + pace::SLOTS_BETWEEN_TALLIES;
    }

    pub fn written(&self) -> Written<'_> {
        let anchor = self.checkpoints.time_of_last;
        Written { ring: &self.ring, until: self.pen.published(), marks: self.marks(), anchor }
    }

    pub(super) fn drain(&mut self, now: Anchor) {
        let positions = self.checkpoints.last..self.pen.position();
        let cells = self.pen.cells();
        // One group with many long tags can be more than a small ring.
        if positions.end.since(positions.start) <= cells.capacity() {
            (HOOKS.drain)(Backlog {
                track: self.ring.id(),
                cells,
                positions,
                marks_before: self.checkpoints.marks_before_last,
                anchors: [self.checkpoints.time_of_last, now],
                scratch: &mut self.checkpoints.scratch,
            });
        }
        self.checkpoints.time_of_last = now;
    }

    fn checkpoint(&mut self) {
        let start = self.pen.position();
        let capacity = self.pen.cells().capacity();
        let budget = LARGEST_BUDGET.min(capacity / 8);
        let previous = std::mem::replace(&mut self.checkpoints.last, start);
        let marks = self.marks();
        let now = self.checkpoints.time_of_last;
        self.ring.block.set_bound(start + interval(capacity, budget));

        let mut group = self.group();
        group.checkpoint(marks, now);
        group.restate_open_tasks(previous, start..start + budget);
        let slots = group.position().since(start);
        group.publish();
        self.checkpoints.marks_before_last = marks;
        self.checkpoints.next = start + interval(capacity, slots);
    }
}

/// Where an entry's group was first written, and where it stands now: nowhere, if it is lost.
pub(super) struct Located {
    pub origin: Position,
    pub slots: Range<Position>,
}

impl Group<'_> {
    /// `room` begins with the checkpoint that is being written, and `previous` is the one before.
    fn restate_open_tasks(&mut self, previous: Position, room: Range<Position>) {
        let mut has_room = true;
        for level in 0..self.ledger.open.entries().len() {
            let entry = *self.ledger.open.entry_mut(level);
            let mut copy = LastCopy::Gone;
            if has_room {
                let Located { origin, slots } = self.locate(entry, previous, room.start);
                let len = slots.end.since(slots.start);
                // The deepest entry stands for all the tasks that overflowed the stack.
                let fits = len > 0 && self.position() + len < room.end && level + 1 < OPEN_LIMIT.into();
                if fits || entry.is_task() {
                    copy = LastCopy::At(self.position().since(room.start) as u32);
                    let cells = self.stroke.cells();
                    if fits {
                        self.restate(
                            origin,
                            (0..len as usize).map(|offset| cells.peek(slots.start + offset as u64)),
                        );
                    } else {
                        // So that its children and tags are not taken for its parent's.
                        let first = if len > 0 { slots.start } else { slots.start.back(1) };
                        self.restate_nothing(origin, cells.peek(first).stands_for_poll());
                    }
                    has_room = fits;
                }
            }
            self.ledger.open.entry_mut(level).set_last_copy(copy);
        }
    }

    /// `checkpoint` is the last one that the entry has seen. Groups end by `end`.
    pub(super) fn locate(&self, entry: Entry, checkpoint: Position, end: Position) -> Located {
        let cells = self.stroke.cells();
        let oldest_intact = (self.position() + CLAIMED_AHEAD).back(cells.capacity());
        let origin = end.latest_with(entry.start());
        let lost = Located { origin, slots: origin..origin };
        match entry.last_copy() {
            LastCopy::NotYet if origin >= oldest_intact => {
                let rest = (1..end.since(origin))
                    .take_while(|&offset| cells.peek(origin + offset).continues_group());
                Located { origin, slots: origin..origin + 1 + rest.count() as u64 }
            }
            LastCopy::At(offset) if checkpoint + offset.into() >= oldest_intact => {
                let copy = checkpoint + u64::from(offset) + 1;
                let Some((origin, len)) = cells.peek(copy.back(1)).as_restatement() else {
                    return lost;
                };
                Located { origin, slots: copy..end.min(copy + len) }
            }
            _ => lost,
        }
    }
}
