//! Cutting a track down to a stretch of time, reading only the chunks at its edges.

use super::{Chunk, Nesting, OlderGroup, Opening, Reader, Run, Track, Until};
use crate::codec::MarkKind;
use crate::vocabulary::{Interval, Nanos, Position};
use std::sync::Arc;

impl Track {
    /// Keeps the chunks that reach into `time`. Those before are no loss, and what follows is unknown. If
    /// `time` ends in a gap, it keeps the chunk after that too, since no other tells of it.
    pub fn keep_chunks_within(&mut self, time: Interval, ends_in_gap: bool, reader: &mut Reader) {
        let mut end = self.chunks_begun_by(time.until, reader);
        if let Some(next) = self.chunks.get(end) {
            // The search went by its time, and only reading it checks that against its checksum.
            next.bytes.load();
        }
        let first = self.chunks_begun_by(time.from, reader).min(end).saturating_sub(1);
        end += usize::from(ends_in_gap && end < self.chunks.len() && !self.continues_run(end));
        if end < self.chunks.len() {
            self.chunks.truncate(end);
            self.about.ended = None;
            self.read_at = Nanos::ZERO;
        }
        self.chunks.drain(..first);
        self.chunks.shrink_to_fit();
        let first_mark = self.runs().next().and_then(|run| reader.first_time(run));
        if first > 0 || first_mark.is_some_and(|first_mark| first_mark <= time.from) {
            self.chunks[0].excused = 0..self.chunks[0].marks_before;
        }
    }

    /// How many there are, found by halving.
    fn chunks_begun_by(&self, time: Nanos, reader: &mut Reader) -> usize {
        let (mut begun, mut not_begun) = (0, self.chunks.len());
        while begun < not_begun {
            let middle = begun.midpoint(not_begun);
            if self.beginning_of(middle, reader) <= time {
                begun = middle + 1;
            } else {
                not_begun = middle;
            }
        }
        begun
    }

    /// The oldest chunk that a reading of a ring has is anchored where the ring began, so only its marks tell.
    fn beginning_of(&self, index: usize, reader: &mut Reader) -> Nanos {
        let (timebase, [before, after]) = (*reader.timebase(), self.chunks[index].anchors);
        if index == 0 || self.continues_run(index) && before.nanos > self.chunks[index - 1].anchors[0].nanos {
            return timebase.at(before);
        }
        reader
            .first_time(Run { track: self, chunks: &self.chunks[index..=index] })
            .unwrap_or(timebase.at(after))
    }

    /// After that, drops the marks outside `time` too, but for those of the tasks that are open then.
    pub fn cut_edges(&mut self, time: Interval, reader: &mut Reader) {
        self.cut_after(time.until, reader);
        let Some(run) = self.runs().next() else { return };
        let cut = first_mark_after(run.first(), time.from - Nanos(1), reader);
        let mut rest = run.first().rest_from(cut);
        if rest.marks_before > run.first().marks_before {
            if rest.until == Until::LastMark && rest.len == 0 {
                reader.read(run.first(), run.first().start, |placed| rest.until = Until::Time(placed.time));
            }
            rest.excused = 0..rest.marks_before;
            rest.opening = Some(Arc::new(open_at(run, cut, reader)));
            self.chunks[0] = rest;
        }
    }

    fn cut_after(&mut self, time: Nanos, reader: &mut Reader) {
        let (Some(run), Some(last)) = (self.runs().last(), self.chunks.last()) else { return };
        let cut = first_mark_after(last, time, reader);
        if cut == last.end() && last.covers_until(reader.timebase()) <= time {
            return;
        }
        let mut shorter = Chunk { until: Until::Time(time), ..last.ending_at(cut) };
        if run.chunks.len() == 1 && reader.first_time(run) > Some(time) {
            shorter.opening = Some(Arc::new(opened_by(run, time, reader)));
        }
        self.chunks.pop();
        self.chunks.push(shorter);
        self.about.ended = None;
        self.read_at = time;
    }
}

/// Of what is open when a run begins, that which is known to have begun by an earlier time.
fn opened_by(run: Run<'_>, time: Nanos, reader: &Reader) -> Opening {
    let mut opening = run.opening();
    let may_be_later = |group: &OlderGroup| {
        let mut may_be = group.first_mark().kind() == MarkKind::LostStart;
        reader
            .read_older(run, std::slice::from_ref(group), |placed| may_be |= placed.own_time() > Some(time));
        may_be
    };
    opening.groups.truncate(opening.groups.iter().position(may_be_later).unwrap_or(usize::MAX));
    opening
}

/// Where the first group after `time` begins, or else the chunk's end.
fn first_mark_after(chunk: &Chunk, time: Nanos, reader: &mut Reader) -> Position {
    let mut found = chunk.end();
    reader.read(chunk, chunk.start, |placed| {
        if placed.own_time() > Some(time) && !placed.mark.is_attached() {
            found = found.min(placed.position);
        }
    });
    found
}

/// The starts and tags of the tasks that are open at a position in the run's first chunk.
fn open_at(run: Run<'_>, position: Position, reader: &mut Reader) -> Opening {
    let mut groups: Vec<OlderGroup> = Vec::new();
    let mut open: Nesting<usize> = Nesting::default();
    let mut has_kept_last = false;
    let mut visit = |placed: super::Placed<'_>| {
        let mark = placed.mark;
        if placed.position >= position {
            return;
        }
        if let Some(closes) = mark.closes() {
            groups.truncate(open.close(closes).unwrap_or(groups.len()));
        } else if mark.opens() {
            open.open(mark, placed.position, groups.len());
        }
        let is_own_tag = matches!(mark.kind(), MarkKind::Tag(_)) && open.depth() > 0;
        has_kept_last = if mark.is_attached() { has_kept_last } else { mark.opens() || is_own_tag };
        groups.extend(
            has_kept_last.then(|| OlderGroup { position: placed.position, slots: mark.slots().to_vec() }),
        );
    };
    reader.read_older(run, &run.opening().groups, &mut visit);
    reader.read(run.first(), run.first().start, &mut visit);
    Opening { groups, ..Opening::default() }
}
