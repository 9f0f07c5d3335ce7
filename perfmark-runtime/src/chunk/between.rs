//! Cutting a track down to a stretch of time, reading only the chunks at its edges.

use super::{Chunk, Nesting, OlderGroup, Opening, Reader, Run, Track, Until};
use crate::codec::MarkKind;
use crate::vocabulary::{Interval, Nanos, Position};
use std::sync::Arc;

impl Track {
    /// Keeps the chunks that reach into `time`. Those before are no loss, and what follows is unknown.
    pub fn keep_chunks_within(&mut self, time: Interval, reader: &mut Reader) {
        let timebase = *reader.timebase();
        let begins_by = |limit: Nanos| move |chunk: &Chunk| timebase.at(chunk.anchors[0]) <= limit;
        let end = self.chunks.partition_point(begins_by(time.until));
        if end < self.chunks.len() {
            self.chunks.truncate(end);
            self.about.ended = None;
            self.read_at = Nanos::ZERO;
        }
        let first = self.chunks.partition_point(begins_by(time.from)).saturating_sub(1);
        self.chunks.drain(..first);
        self.chunks.shrink_to_fit();
        let first_mark = self.runs().next().and_then(|run| reader.first_time(run));
        if first > 0 || first_mark.is_some_and(|first_mark| first_mark <= time.from) {
            self.chunks[0].excused = 0..self.chunks[0].marks_before;
        }
    }

    /// After that, drops the marks outside `time` too, but for those of the tasks that are open then.
    pub fn cut_edges(&mut self, time: Interval, reader: &mut Reader) {
        if let Some(last) = self.chunks.last_mut() {
            let cut = first_mark_after(last, time.until, reader);
            if cut < last.end() || last.covers_until(reader.timebase()) > time.until {
                *last = Chunk { until: Until::Time(time.until), ..last.ending_at(cut) };
                self.about.ended = None;
                self.read_at = time.until;
            }
        }
        let Some(run) = self.runs().next() else { return };
        let cut = first_mark_after(run.first(), time.from - Nanos(1), reader);
        let mut rest = run.first().rest_from(cut);
        if rest.marks_before > run.first().marks_before {
            rest.excused = 0..rest.marks_before;
            rest.opening = Some(Arc::new(open_at(run, cut, reader)));
            self.chunks[0] = rest;
        }
    }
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
