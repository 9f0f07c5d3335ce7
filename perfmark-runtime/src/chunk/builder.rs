//! Building a track mark by mark: from marks made by hand, or from those of other tracks.

use super::{Chunk, Nesting, OlderGroup, Opening, Track, Until};
use crate::codec::{Closes, Mark, MarkKind, Progress, Rewrite};
use crate::record::about::About;
use crate::vocabulary::{Nanos, Position, SiteId, Slot};
use std::sync::Arc;

/// It leaves room before it for the starts that stray stops lack.
pub(super) const FIRST_POSITION: Position = Position(1 << 32);
const CHUNK_SLOTS: usize = 1 << 13;

/// A task that is open in the track so far.
#[derive(Clone, Copy)]
pub struct OpenTask {
    pub position: Position,
    pub site: SiteId,
    pub start: Nanos,
}

/// A mark on its way from one track to another.
#[derive(Clone, Copy)]
pub struct Moved<'a> {
    pub mark: Mark<'a>,
    /// Where it stood. Its stop names it by that.
    pub position: Position,
    /// Its site in the new track's table.
    pub site: SiteId,
    pub time: Nanos,
    pub progress: Progress<Nanos>,
}

pub struct TrackBuilder {
    chunks: Vec<Chunk>,
    /// The next chunk, but for its slots.
    next: Chunk,
    slots: Vec<Slot>,
    marks: u64,
    /// Of the next chunk, while `push_older` may still add to it.
    opening: Option<Opening>,
    pub(super) open: Nesting<OpenTask>,
    strays: u32,
    end: Nanos,
}

impl TrackBuilder {
    pub fn new() -> Self {
        Self {
            chunks: Vec::new(),
            next: Chunk { start: FIRST_POSITION, ..Chunk::default() },
            slots: Vec::new(),
            marks: 0,
            opening: None,
            open: Nesting::default(),
            strays: 0,
            end: Nanos::ZERO,
        }
    }

    pub fn push(&mut self, mark: Moved<'_>) {
        if self.slots.len() >= CHUNK_SLOTS {
            self.finish_chunk();
        }
        let mut slots = std::mem::take(&mut self.slots);
        self.rewrite(mark, self.next.start + slots.len() as u64, &mut slots);
        self.slots = slots;
    }

    /// Leaves out so many marks, which took so many slots. Only the outermost `still_open` tasks go on.
    pub fn skip(&mut self, marks: u64, slots: u64, still_open: usize) {
        if self.marks > 0 {
            self.next.until = Until::Time(self.end);
            self.finish_chunk();
        }
        while self.open.depth() > still_open {
            self.open.cut_off();
        }
        self.marks = self.marks.saturating_add(marks);
        self.next.marks_before = self.marks;
        self.next.start += slots.clamp(1, 1 << 40);
        let inside = self.open.innermost().map(|(task, _)| task.position);
        self.opening = Some(Opening { inside, ..Opening::default() });
    }

    /// Right after [`skip`](Self::skip): adds a mark from within that gap, which is not among its lost
    /// marks. Nothing is known of what came just before and after it.
    pub fn push_older(&mut self, mark: Moved<'_>) {
        let position = self.next.start;
        let mut slots = Vec::new();
        self.rewrite(mark, position, &mut slots);
        self.next.start += slots.len() as u64 + 1;
        self.next.marks_before = self.marks;
        self.opening.get_or_insert_default().groups.push(OlderGroup { position, slots });
    }

    /// Says that the marks so far are all that there were until then.
    pub fn cover_until(&mut self, time: Nanos) {
        self.end = self.end.max(time);
    }

    /// The time of its latest mark, or what it was told to cover.
    pub fn end(&self) -> Nanos {
        self.end
    }

    pub fn build(mut self, about: About) -> Track {
        self.next.until = Until::Time(self.end);
        self.finish_chunk();
        let about = About { floor: Position(0), marks_below_floor: 0, ..about };
        Track { is_renumbered: true, ..Track::new(about, self.chunks) }
    }

    fn rewrite(&mut self, moved: Moved<'_>, position: Position, out: &mut Vec<Slot>) {
        let Moved { mark, site, time, progress, .. } = moved;
        if mark.opens() {
            self.open.open(mark, moved.position, OpenTask { position, site, start: time });
        }
        let start = mark.closes().and_then(|closes| self.close(closes));
        mark.rewrite(&Rewrite { site, time, progress, start }, out);
        if mark.stamp().is_some() {
            self.end = self.end.max(time);
        }
        self.marks = self.marks.saturating_add((mark.kind() != MarkKind::LostStart).into());
    }

    /// Gives what the stop must say of its start's position, if it names it by that.
    fn close(&mut self, closes: Closes) -> Option<u32> {
        let task = self.open.close(closes);
        matches!(closes, Closes::StartAt(_)).then(|| match task {
            Some(task) => task.position.low_half(),
            // A start that is not here lies before the track, and the later its stop, the earlier.
            None => {
                self.strays = self.strays.wrapping_sub(1);
                self.strays
            }
        })
    }

    fn finish_chunk(&mut self) {
        let start = self.next.start + self.slots.len() as u64;
        let next = Chunk { start, marks_before: self.marks, ..Chunk::default() };
        let mut chunk = std::mem::replace(&mut self.next, next);
        // Once a run's opening is stated, its later chunks say that it still holds.
        let inherited = self.chunks.last().and_then(|last| last.opening.as_ref()).map(|_| Opening::default());
        chunk.opening = self.opening.take().or(inherited).map(Arc::new);
        self.chunks.push(chunk.with_slots(&self.slots, &mut Vec::new()));
        self.slots.clear();
    }
}
