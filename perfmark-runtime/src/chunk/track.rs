//! A track: the marks of one thread or recorder, as far as they survive.

use super::{Chunk, SiteTable, Timebase, Until};
use crate::codec::Stamp;
use crate::record::about::About;
use crate::vocabulary::{Anchor, Nanos, Position};
use std::cmp::Reverse;
use std::sync::Arc;

#[derive(Clone)]
pub struct Track {
    pub about: About,
    pub sites: SiteTable,
    /// By position. Neighbours may overlap, but each ends no earlier than the one before.
    pub chunks: Vec<Chunk>,
    /// The time of the latest reading that had all of its end.
    pub read_at: Nanos,
    /// Its positions are not those of its ring, and mean nothing in another file.
    pub is_renumbered: bool,
    /// For a track from a narrowed trace: how long the tasks took that were left out of each task, by
    /// the position of its start. Another file may have those, so merging forgets this.
    pub left_out: Option<Arc<[(Position, Nanos)]>>,
}

/// Chunks between which no slot is missing.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub track: &'a Track,
    /// At least one.
    pub chunks: &'a [Chunk],
}

impl<'a> Run<'a> {
    pub fn first(self) -> &'a Chunk {
        &self.chunks[0]
    }

    /// Each chunk, and the position from which the ones before it do not have its slots.
    pub fn pieces(self) -> impl Iterator<Item = (&'a Chunk, Position)> {
        let ends = std::iter::once(self.first().start).chain(self.chunks.iter().map(Chunk::end));
        self.chunks.iter().zip(ends)
    }

    /// The time until which it covers its track, or 0 if that is its last mark's.
    pub fn covers_until(self, timebase: &Timebase) -> Nanos {
        self.chunks.iter().map(|chunk| chunk.covers_until(timebase)).max().unwrap_or_default()
    }
}

impl Track {
    /// Its sites and the time of its reading are for the caller to fill in.
    pub fn new(about: About, chunks: Vec<Chunk>) -> Self {
        Self {
            about,
            sites: SiteTable::default(),
            chunks,
            read_at: Nanos::ZERO,
            is_renumbered: false,
            left_out: None,
        }
    }

    pub fn runs(&self) -> impl Iterator<Item = Run<'_>> {
        self.chunks
            .chunk_by(|before, next| next.start <= before.end())
            .map(|chunks| Run { track: self, chunks })
    }

    /// Whether the chunk at this index is in one run with the one before it.
    pub(super) fn continues_run(&self, index: usize) -> bool {
        index > 0 && self.chunks[index].start <= self.chunks[index - 1].end()
    }

    /// Where it began, or was last cleared.
    pub fn first_position(&self) -> Position {
        if self.is_renumbered { super::builder::FIRST_POSITION } else { self.about.floor }
    }

    /// How many slots it has. Overlaps count twice.
    pub fn slots(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.len).sum()
    }

    /// A thread that sat inside a task has only that task's start, which no chunk has among its slots.
    pub fn has_marks(&self) -> bool {
        let is_inside_task =
            |chunk: &Chunk| chunk.opening.as_ref().is_some_and(|open| !open.groups.is_empty());
        self.slots() > 0 || self.chunks.iter().any(is_inside_task)
    }

    /// Adds chunks of the same ring. The result does not depend on their order, or on repeats.
    pub fn add_chunks(&mut self, chunks: impl IntoIterator<Item = Chunk>, timebase: &Timebase) {
        self.chunks.extend(chunks);
        self.chunks.sort_by_cached_key(|chunk| {
            let extent = (chunk.start, Reverse(chunk.end()));
            // A narrowed trace states only some of what was open.
            let stated = chunk.stated_opening().map(|opening| Reverse(opening.groups.len()));
            (extent, stated, Reverse(chunk.covers_until(timebase)), chunk.excused.start)
        });
        // A narrowed trace excuses marks that another file knows to be lost.
        for versions in self.chunks.chunk_by_mut(|one, other| one.start == other.start) {
            let excused = versions.iter().map(|chunk| chunk.excused.clone());
            let fewest = excused.min_by_key(|marks| marks.end.saturating_sub(marks.start));
            versions[0].excused = fewest.unwrap_or_default();
        }
        self.chunks.dedup_by(|next, kept| {
            let knows_longer =
                next.end() == kept.end() && next.covers_until(timebase) > kept.covers_until(timebase);
            let is_within = next.end() <= kept.end() && !knows_longer;
            if is_within {
                kept.learn_from(next);
            }
            is_within
        });
    }

    /// Adds what another copy of the same ring has from before this one's first slot.
    pub fn add_older(&mut self, other: &Self) {
        let (Some(first), Some(last)) = (self.chunks.first(), self.chunks.last()) else { return };
        // Otherwise it was cleared in between.
        if other.about.floor == self.about.floor {
            let (start, end) = (first.start, last.end());
            let older = other.chunks.iter().filter(|chunk| chunk.start < start && chunk.end() <= end);
            self.add_chunks(older.cloned(), &Timebase::of_this_process());
        }
    }

    /// Whether a task is open after its last mark.
    #[cfg(unix)]
    pub fn ends_inside_task(&self) -> bool {
        let Some(run) = self.runs().last() else { return false };
        let mut open = super::Nesting::default();
        let mut visit = |placed: super::Placed<'_>| match placed.mark.closes() {
            Some(closes) => _ = open.close(closes),
            None if placed.mark.opens() => open.open(placed.mark, placed.position, ()),
            None => {}
        };
        let mut reader = super::Reader::new(Timebase::of_nanos());
        reader.read_older(run, &run.opening().groups, &mut visit);
        reader.read_run(run, &mut visit);
        open.depth() > 0
    }

    /// The time until which it is known, or 0 if that is its last mark's.
    pub fn end(&self, timebase: &Timebase) -> Nanos {
        self.chunks.last().map_or(Nanos::ZERO, |last| last.covers_until(timebase))
    }

    /// Says that it had no further mark until then.
    pub fn set_end(&mut self, time: Nanos) {
        if let Some(last) = self.chunks.last_mut() {
            last.until = Until::Time(time);
        }
    }

    /// Makes it as it would have been read at `time`. If that time lies in a gap, it ends with
    /// its last mark.
    pub fn rewind(&mut self, time: Anchor) {
        let is_later = |anchor: Anchor| anchor.nanos > time.nanos;
        if !self.chunks.last().is_some_and(|last| is_later(last.anchors[1])) {
            return;
        }
        let mut scratch = Vec::new();
        let mut has_earlier = self.chunks[0].start <= self.about.floor;
        for index in 0..self.chunks.len() {
            let chunk = &self.chunks[index];
            has_earlier &= index == 0 || self.continues_run(index);
            if !is_later(chunk.anchors[1]) {
                has_earlier = true;
                continue;
            }
            let first_later = chunk.items_from(chunk.start, &mut scratch).marks().find(|(_, mark)| {
                let Some(Stamp::Ticks(ticks)) = mark.stamp() else { return false };
                has_earlier |= ticks <= time.ticks;
                ticks > time.ticks
            });
            match first_later {
                Some(_) if !has_earlier => return self.set_end(Nanos::ZERO),
                Some((position, _)) => {
                    self.cut_off(index, position);
                    break;
                }
                None => {}
            }
        }
        if let Some(last) = self.chunks.last_mut() {
            last.anchors[1] = time;
            last.until = Until::LaterAnchor;
        }
        self.about.ended = None;
    }

    fn cut_off(&mut self, index: usize, position: Position) {
        let mut last = self.chunks[index].ending_at(position);
        // A run that is cut before its first checkpoint could no longer tell what was open around it.
        if let Some(run) = self.runs().find(|run| run.first().start == last.start)
            && last.start > self.about.floor
        {
            last.opening = Some(Arc::new(run.opening()));
        }
        self.chunks.truncate(index);
        self.chunks.push(last);
    }
}
