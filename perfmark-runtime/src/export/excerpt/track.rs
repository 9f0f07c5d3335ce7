//! The part of one track that a trace shows. It folds the track again, as the model's builder did, and
//! so meets the same rows in the same order.
//!
//! What it keeps stays at its position, so that the excerpt merges with any other file of the process.
//! Each hole says that it was made on purpose, and each task how long those inside it took that it lacks.

use crate::chunk::{Chunk, OlderGroup, Opening, Placed, Reader, Track, Until};
use crate::codec::{MarkKind, TagOwner};
use crate::fold::{Cause, End, Fold, Gap, Visitor};
use crate::trace::Trace;
use crate::trace::model::{Kind, RowId};
use crate::vocabulary::{Nanos, Position, Slot, WorkId};
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

/// `futures` are those of the track's process that the trace shows.
pub fn excerpt(trace: &Trace, index: usize, futures: &HashSet<WorkId>) -> Track {
    let model = &*trace.model;
    let whole = model.track(index);
    let recording = &model.recordings[model.tracks[index].recording];
    let shift = model.shifts[model.tracks[index].recording];
    let own_gaps = trace.losses_on(index).filter(|loss| loss.is_overwritten());
    let mut chooser = Chooser {
        trace,
        rows: model.tracks[index].rows.clone(),
        futures,
        own_gaps: own_gaps.map(|loss| shift.undo(loss.time.until)).collect(),
        open: Vec::new(),
        shows_last: false,
        out: Cutter::default(),
    };
    let end =
        Fold::new().track(whole, recording.read_at(), &mut Reader::new(recording.timebase), &mut chooser);
    chooser.out.pause(end);

    let mut about = whole.about.clone();
    if !trace.losses_on(index).any(|loss| loss.cause == Cause::Dropped) {
        about.dropped = 0;
    }
    let Cutter { chunks, mut left_out, .. } = chooser.out;
    left_out.sort_unstable();
    Track { about, sites: whole.sites.clone(), chunks, left_out: Some(left_out.into()), ..*whole }
}

/// Decides which marks stay.
struct Chooser<'a> {
    trace: &'a Trace,
    /// Those that are still to come.
    rows: Range<RowId>,
    futures: &'a HashSet<WorkId>,
    /// When the gaps end whose marks the trace counts as lost.
    own_gaps: HashSet<Nanos>,
    /// Whether each open task is shown.
    open: Vec<bool>,
    shows_last: bool,
    out: Cutter,
}

impl Chooser<'_> {
    fn shows_next_row(&mut self) -> bool {
        let model = &*self.trace.model;
        self.rows.next().is_some_and(|id| match model.row(id).kind {
            Kind::Send | Kind::Receive => self.trace.scope.has(model.end_of_link(id)),
            Kind::SpanEnd => self.trace.scope.has_task(model.task_of(id)),
            Kind::Slice | Kind::Event | Kind::Counter => self.trace.scope.has(id),
        })
    }

    fn offer(&mut self, mark: Placed<'_>, is_shown: bool) {
        self.shows_last = is_shown;
        self.out.pass_time(mark.time, self.open.last() == Some(&false));
        self.out.offer(mark, is_shown);
    }
}

impl Visitor for Chooser<'_> {
    /// Whether it is shown.
    type Task = bool;

    fn start(&mut self, start: Placed<'_>) -> bool {
        let is_shown = self.shows_next_row();
        self.offer(start, is_shown);
        self.open.push(is_shown);
        self.out.kept_open.extend(is_shown.then_some((start.position, Nanos::ZERO)));
        is_shown
    }

    fn end(&mut self, is_shown: bool, end: End<'_>) {
        match end {
            End::Stop(stop) => self.offer(stop, is_shown),
            End::WithParent(_) => {}
            End::Unknown(time) | End::StillOpen(time) => {
                self.out.pass_time(time, !is_shown);
                self.out.pause(time);
            }
        }
        self.open.pop();
        if is_shown {
            self.out.left_out.extend(self.out.kept_open.pop().filter(|(_, time)| !time.is_zero()));
        }
    }

    fn late_stop(&mut self, is_shown: bool, stop: Placed<'_>) {
        self.offer(stop, is_shown);
    }

    fn stray_stop(&mut self, _: Placed<'_>, stop: Placed<'_>) {
        let is_shown = self.shows_next_row();
        self.offer(stop, is_shown);
    }

    fn other(&mut self, mark: Placed<'_>) {
        let is_shown = match mark.mark.kind() {
            MarkKind::Tag(TagOwner::MarkBefore) => self.shows_last,
            MarkKind::Tag(_) | MarkKind::Allocated(_) | MarkKind::Context | MarkKind::Yielded(_) => {
                self.open.last() == Some(&true)
            }
            MarkKind::Declare { id, .. } => self.futures.contains(&id),
            MarkKind::Unknown => false,
            _ => self.shows_next_row(),
        };
        self.offer(mark, is_shown);
    }

    fn gap(&mut self, gap: Gap) {
        self.shows_last = false;
        if !gap.is_left_out {
            self.out.pass_time(gap.time.from, self.open.last() == Some(&false));
            let lost_marks = if self.own_gaps.contains(&gap.time.until) { gap.lost_marks } else { 0 };
            self.out.begin_gap(Gap { lost_marks, ..gap });
        }
    }

    fn chunk(&mut self, chunk: &Chunk, marks_before: u64) {
        self.out.enter(chunk, marks_before);
    }

    fn time_left_out(&mut self, is_shown: bool, time: Nanos) {
        // A hidden task's time is all left out anyway.
        if is_shown {
            self.out.leave_out(time);
        }
    }
}

/// Makes chunks of the marks that stay.
#[derive(Default)]
struct Cutter {
    chunks: Vec<Chunk>,
    /// The chunk that is being filled.
    current: Option<(Chunk, Vec<Slot>)>,
    /// The gap that is being crossed, and what is kept from within it.
    gap: Option<(Gap, Opening)>,
    /// The chunk that the marks come from, unless a gap or the track's end has come since.
    source: Option<Chunk>,
    /// The number of the next mark, and the number after the last one that was kept.
    next_mark: u64,
    kept_until: u64,
    time: Nanos,
    /// Where each open task that is kept began, and how much of its time is left out so far.
    kept_open: Vec<(Position, Nanos)>,
    /// The same for those that have ended.
    left_out: Vec<(Position, Nanos)>,
    scratch: Vec<u8>,
}

impl Cutter {
    fn pass_time(&mut self, until: Nanos, is_in_hidden_task: bool) {
        if is_in_hidden_task && self.gap.is_none() {
            self.leave_out(until - self.time);
        }
        self.time = self.time.max(until);
    }

    fn leave_out(&mut self, time: Nanos) {
        self.kept_open.last_mut().into_iter().for_each(|(_, left_out)| *left_out += time);
    }

    fn offer(&mut self, placed: Placed<'_>, is_kept: bool) {
        let slots = placed.mark.slots();
        if let Some((_, opening)) = &mut self.gap {
            if is_kept {
                opening.add(OlderGroup { position: placed.position, slots: slots.to_vec() });
            }
            return;
        }
        if is_kept {
            self.go_to(placed.position).extend_from_slice(slots);
        }
        self.next_mark = self.next_mark.saturating_add((placed.mark.kind() != MarkKind::LostStart).into());
        if is_kept {
            self.kept_until = self.next_mark;
        }
    }

    /// Gives the slots of a chunk that ends at `position`.
    fn go_to(&mut self, position: Position) -> &mut Vec<Slot> {
        let end = self.current.as_ref().map(|(chunk, slots)| chunk.start + slots.len() as u64);
        if end != Some(position) {
            self.flush();
            let opening =
                Opening { inside: self.innermost_kept(), follows_left_out: true, ..Opening::default() };
            self.begin_chunk(position, self.kept_until..self.next_mark, opening);
        }
        &mut self.current.get_or_insert_default().1
    }

    fn begin_chunk(&mut self, start: Position, excused: Range<u64>, opening: Opening) {
        let anchors = self.source.as_ref().map(|source| source.anchors).unwrap_or_default();
        let opening = Some(Arc::new(opening));
        let chunk =
            Chunk { start, marks_before: self.next_mark, excused, anchors, opening, ..Chunk::default() };
        self.current = Some((chunk, Vec::new()));
        self.kept_until = self.next_mark;
    }

    fn enter(&mut self, source: &Chunk, marks_before: u64) {
        // Each chunk converts its times between its own anchors.
        if self.current.as_ref().is_some_and(|(_, slots)| !slots.is_empty()) {
            self.flush();
        }
        self.source = Some(source.clone());
        self.next_mark = marks_before;
        if let Some((gap, opening)) = self.gap.take() {
            let rescued =
                opening.groups.iter().filter(|group| group.first_mark().kind() != MarkKind::LostStart);
            let excused = gap.marks.saturating_sub(gap.lost_marks).saturating_sub(rescued.count() as u64);
            self.begin_chunk(gap.resumes_at, gap.first_mark..gap.first_mark + excused, opening);
            self.time = self.time.max(gap.time.until);
            // A gap that has lost nothing has no length, and may end before the marks that were saved from it.
            self.set_until(self.time);
        }
    }

    fn begin_gap(&mut self, gap: Gap) {
        self.pause(gap.time.from);
        self.gap = Some((gap, Opening { inside: self.innermost_kept(), ..Opening::default() }));
    }

    /// The source ends here, and covers its track until `time`.
    fn pause(&mut self, time: Nanos) {
        if let Some(end) = self.source.as_ref().map(Chunk::end) {
            self.go_to(end);
            self.set_until(time);
            self.flush();
            self.source = None;
        }
    }

    fn set_until(&mut self, time: Nanos) {
        self.current.iter_mut().for_each(|(chunk, _)| chunk.until = Until::Time(time));
    }

    fn innermost_kept(&self) -> Option<Position> {
        self.kept_open.last().map(|&(start, _)| start)
    }

    fn flush(&mut self) {
        if let Some((chunk, slots)) = self.current.take() {
            self.chunks.push(chunk.with_slots(&slots, &mut self.scratch));
        }
    }
}
