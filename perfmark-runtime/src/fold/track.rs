//! The fold: it makes a track a balanced tree in which time never goes backwards, and says where marks
//! are missing. All repair happens here, and no reader repeats it.
//!
//! It remembers only what is open, and takes a track run by run.

use crate::chunk::{Chunk, Closed, Nesting, OlderGroup, Opening, Outcome, Placed, Reader, Run, Track};
use crate::codec::{Closes, Mark, MarkKind};
use crate::vocabulary::{Interval, Nanos, Position, ShortId, Slot};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// What the fold is kept in: rows, counters, or the calls of a user's walker.
#[allow(unused_variables)]
pub trait Visitor {
    /// What it wants back when a task ends.
    type Task: Copy;

    /// A start or a poll. A start that is lost is made up.
    fn start(&mut self, start: Placed<'_>) -> Self::Task;
    /// The innermost task ends.
    fn end(&mut self, task: Self::Task, end: End<'_>);
    /// The true stop of a task that was ended without it.
    fn late_stop(&mut self, task: Self::Task, stop: Placed<'_>);
    /// Any mark that neither starts nor stops.
    fn other(&mut self, mark: Placed<'_>);

    /// A plain task without children, as one. If it returns false, it gets the start and the stop instead.
    fn leaf(&mut self, start: Slot, length: Nanos) -> bool {
        false
    }

    /// A stop that closes nothing. It must not end the tasks around it, so it is a task of no length.
    fn stray_stop(&mut self, made_up_start: Placed<'_>, stop: Placed<'_>) {
        let task = self.start(made_up_start);
        self.end(task, End::Stop(stop));
    }

    /// Marks are missing. Until the next chunk come those that a checkpoint has saved.
    fn gap(&mut self, gap: Gap) {}
    /// The next marks are this chunk's, and the track has so many before them.
    fn chunk(&mut self, chunk: &Chunk, marks_before: u64) {}
    /// The innermost task was open, but nothing says who took the time.
    fn lost_time(&mut self, task: Self::Task, time: Interval) {}
    /// Tasks inside the one that has just started were left out on purpose, and took so long.
    fn time_left_out(&mut self, task: Self::Task, time: Nanos) {}
}

#[derive(Clone, Copy)]
pub enum End<'a> {
    Stop(Placed<'a>),
    /// Its parent stopped first.
    WithParent(Nanos),
    /// It was last seen then, and its stop may be among the missing marks.
    Unknown(Nanos),
    /// The track was read then, or its thread ended.
    StillOpen(Nanos),
}

impl End<'_> {
    #[inline(always)]
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Stop(stop) => match stop.mark.kind() {
                MarkKind::Stop(ending) => Outcome::of_ending(ending),
                _ => Outcome::Unknown,
            },
            Self::WithParent(_) | Self::StillOpen(_) => Outcome::Unfinished,
            Self::Unknown(_) => Outcome::Unknown,
        }
    }

    #[inline(always)]
    pub fn time(&self) -> Nanos {
        match *self {
            Self::Stop(stop) => stop.time,
            Self::WithParent(time) | Self::Unknown(time) | Self::StillOpen(time) => time,
        }
    }
}

/// A stretch of a track of which marks are missing.
#[derive(Clone, Copy, Default)]
pub struct Gap {
    pub time: Interval,
    /// Where the marks go on.
    pub resumes_at: Position,
    /// Marks that were overwritten, and about how many slots they took. Others in the gap were
    /// cleared, or left out on purpose, or never read.
    pub lost_marks: u64,
    pub lost_slots: u64,
    /// The numbers of the marks that it spans.
    pub first_mark: u64,
    pub marks: u64,
    /// All of them were left out on purpose, and it is known whose time they took.
    pub is_left_out: bool,
}

/// Where a task began, beside the visitor's own name for it.
type Open<T> = (Position, T);

pub struct Fold<T> {
    open: Nesting<Open<T>>,
    /// Of the latest mark, or how long the track is known after that.
    time: Nanos,
    /// The position after the marks so far, and how many the track has up to there.
    seen: Option<Position>,
    marks: u64,
    generation: u32,
    /// The track's own.
    left_out: Option<Arc<[(Position, Nanos)]>>,
}

impl<T: Copy> Fold<T> {
    pub fn new() -> Self {
        Self {
            open: Nesting::default(),
            time: Nanos::ZERO,
            seen: None,
            marks: 0,
            generation: 0,
            left_out: None,
        }
    }

    /// How many marks the track has had so far, the missing ones too.
    pub fn marks(&self) -> u64 {
        self.marks
    }

    /// Folds a whole track of a process that was last read at `read_at`. Gives the time of its end.
    pub fn track(
        &mut self,
        track: &Track,
        read_at: Nanos,
        reader: &mut Reader,
        visitor: &mut impl Visitor<Task = T>,
    ) -> Nanos {
        track.runs().for_each(|run| self.run(run, reader, visitor));
        self.end_track(track, read_at, visitor)
    }

    /// The same, but it reads only the ends of each run. That gives the gaps, and no true tasks.
    pub fn skim(
        &mut self,
        track: &Track,
        read_at: Nanos,
        reader: &mut Reader,
        visitor: &mut impl Visitor<Task = T>,
    ) -> Nanos {
        for run in track.runs() {
            self.resume(run, reader, visitor);
            let last_with_marks = run.chunks.iter().rposition(|chunk| chunk.len > 16).unwrap_or(0);
            for chunk in &run.chunks[last_with_marks..] {
                self.enter(chunk, chunk.start, visitor);
                reader.read(chunk, chunk.start, |mark| self.mark(mark, visitor));
            }
            self.end_run(run, reader);
        }
        self.end_track(track, read_at, visitor)
    }

    pub(super) fn time(&self) -> Nanos {
        self.time
    }

    pub(super) fn end_track(
        &mut self,
        track: &Track,
        read_at: Nanos,
        visitor: &mut impl Visitor<Task = T>,
    ) -> Nanos {
        if track.about.ended.is_some() || track.read_at >= read_at {
            while let Some((_, task)) = self.open.pop() {
                visitor.end(task, End::StillOpen(self.time));
            }
        } else {
            self.end_unseen(|_| false, visitor);
            let time = Interval { from: self.time, until: read_at.max(self.time) };
            let resumes_at = self.seen.unwrap_or_default();
            visitor.gap(Gap { time, resumes_at, first_mark: self.marks, ..Gap::default() });
        }
        self.time
    }

    pub fn run(&mut self, run: Run<'_>, reader: &mut Reader, visitor: &mut impl Visitor<Task = T>) {
        self.resume(run, reader, visitor);
        for (chunk, from) in run.pieces() {
            self.enter(chunk, from, visitor);
            reader.read(
                chunk,
                from,
                #[inline(always)]
                |mark| self.mark(mark, visitor),
            );
        }
        self.end_run(run, reader);
    }

    /// The next marks are this chunk's, from position `from` on.
    pub(super) fn enter(&mut self, chunk: &Chunk, from: Position, visitor: &mut impl Visitor<Task = T>) {
        if from == chunk.start {
            self.marks = chunk.marks_before;
        }
        visitor.chunk(chunk, self.marks);
        self.seen = Some(chunk.end());
    }

    pub(super) fn end_run(&mut self, run: Run<'_>, reader: &Reader) {
        self.time = self.time.max(run.covers_until(reader.timebase()));
    }

    #[inline(always)]
    pub(super) fn mark(&mut self, mut mark: Placed<'_>, visitor: &mut impl Visitor<Task = T>) {
        self.time = self.time.max(mark.time);
        mark.time = self.time;
        self.marks = self.marks.wrapping_add((mark.mark.kind() != MarkKind::LostStart).into());
        if mark.mark.opens() {
            let task = visitor.start(mark);
            self.open.open(mark.mark, mark.position, (mark.position, task));
            if let Some(left_out) = &self.left_out
                && let Ok(index) = left_out.binary_search_by_key(&mark.position, |&(start, _)| start)
            {
                visitor.time_left_out(task, left_out[index].1);
            }
        } else if let Some(closes) = mark.mark.closes() {
            match self.open.close_innermost(closes) {
                Some((_, task)) => visitor.end(task, End::Stop(mark)),
                None => self.stop_out_of_turn(mark, closes, visitor),
            }
        } else {
            visitor.other(mark);
        }
    }

    /// It changes nothing if it returns false.
    #[inline(always)]
    pub(super) fn leaf(&mut self, start: Slot, time: Interval, visitor: &mut impl Visitor<Task = T>) -> bool {
        let from = self.time.max(time.from);
        let until = from.max(time.until);
        let is_taken = self.left_out.is_none() && visitor.leaf(start, until - from);
        if is_taken {
            (self.time, self.marks) = (until, self.marks.wrapping_add(2));
        }
        is_taken
    }

    #[inline(never)]
    fn stop_out_of_turn(&mut self, stop: Placed<'_>, closes: Closes, visitor: &mut impl Visitor<Task = T>) {
        match self.open.find(closes) {
            Closed::AtDepth(depth) => {
                while self.open.depth() > depth + 1
                    && let Some((_, task)) = self.open.cut_off()
                {
                    visitor.end(task, End::WithParent(stop.time));
                }
                if let Some((_, task)) = self.open.pop() {
                    visitor.end(task, End::Stop(stop));
                }
            }
            Closed::Late((_, task)) => visitor.late_stop(task, stop),
            Closed::Nothing => {
                let start =
                    Mark::lost_start(Some(stop.mark), stop.mark.generation().unwrap_or(self.generation));
                visitor.stray_stop(stop.with_mark(Mark::of(&start)), stop);
            }
        }
    }

    /// Gets from the end of one run to the first mark of the next.
    pub(super) fn resume(&mut self, run: Run<'_>, reader: &mut Reader, visitor: &mut impl Visitor<Task = T>) {
        self.left_out.clone_from(&run.track.left_out);
        let Opening { inside, mut groups, follows_left_out, .. } = run.opening();
        let known = self.seen.map_or(0, |seen| groups.partition_point(|group| group.position < seen));
        let mut new = groups.split_off(known);
        let mut stand_ins: HashMap<Position, OlderGroup> = (groups.iter())
            .filter_map(OlderGroup::stand_in_for_inner_tasks)
            .map(|stand_in| (stand_in.position, stand_in))
            .collect();
        let starts: HashSet<Position> = groups.iter().map(|group| group.position).chain(inside).collect();
        let polls: HashSet<ShortId> = groups.iter().filter_map(|group| group.first_mark().polled()).collect();
        let goes_on = |open: &Nesting<Open<T>>| {
            open.innermost().is_some_and(|((start, _), future)| {
                // A real task may have begun where a stand-in would.
                let is_stand_in = !open.innermost_has_site()
                    && (stand_ins.contains_key(&start) || follows_left_out && inside == Some(start.back(1)));
                starts.contains(&start) || is_stand_in || future.is_some_and(|id| polls.contains(&id))
            })
        };
        self.end_unseen(goes_on, visitor);

        groups.retain(|group| self.was_never_seen(group));
        new.splice(..0, groups);
        // Otherwise a task that is known from the run before would get the time and the children of others.
        if let Some(((start, _), _)) = self.open.innermost().filter(|_| self.open.innermost_has_site()) {
            new.splice(..0, stand_ins.remove(&(start + 1)));
        }

        let resumed =
            reader.first_time(run).unwrap_or_else(|| run.covers_until(reader.timebase())).max(self.time);
        let mut gap = self.gap_before(run, &new, resumed, reader);
        gap.is_left_out = follows_left_out
            && self.left_out.is_some()
            && run.first().excused == (gap.first_mark..run.first().marks_before);
        let has_missing_marks = gap.lost_marks > 0 || gap.marks > count_marks(&new);
        if has_missing_marks || !new.is_empty() {
            visitor.gap(gap);
        }
        self.rescue(run, &new, resumed, has_missing_marks && !gap.is_left_out, reader, visitor);
    }

    /// Ends the tasks inside the innermost one that is known to go on.
    fn end_unseen(
        &mut self,
        goes_on: impl Fn(&Nesting<Open<T>>) -> bool,
        visitor: &mut impl Visitor<Task = T>,
    ) {
        while !goes_on(&self.open)
            && let Some((_, task)) = self.open.cut_off()
        {
            visitor.end(task, End::Unknown(self.time));
        }
    }

    /// Whether a task from before the last gap is only found now, since no checkpoint had room for it.
    fn was_never_seen(&self, group: &OlderGroup) -> bool {
        let start = group.first_mark();
        let is_further_in = self.open.innermost().is_none_or(|((position, _), future)| {
            group.position > position && (future.is_none() || future != start.polled())
        });
        start.kind() == MarkKind::LostStart && is_further_in && !self.open.has_cut_off(group.position)
    }

    fn gap_before(&self, run: Run<'_>, rescued: &[OlderGroup], resumed: Nanos, reader: &Reader) -> Gap {
        let about = &run.track.about;
        let first = run.first();
        let first_mark = self.marks.min(first.marks_before);
        let marks = first.marks_before - first_mark;
        let excused =
            first.excused.end.min(first.marks_before).saturating_sub(first.excused.start.max(first_mark));
        let lost_marks = (marks - excused).saturating_sub(count_marks(rescued));
        let slots = first.start.since(self.seen.unwrap_or_else(|| run.track.first_position()));
        let counted = if self.seen.is_some() { marks } else { marks.saturating_sub(about.marks_below_floor) };

        let cleared = about.cleared.map(|time| reader.timebase().at(time));
        let time = match self.seen {
            Some(_) => Interval { from: self.time, until: resumed },
            None if lost_marks == 0 && first.stated_opening().is_none() => {
                Interval { from: about.began.nanos, until: cleared.unwrap_or(about.began.nanos) }
            }
            None => Interval { from: cleared.unwrap_or(about.began.nanos).min(resumed), until: resumed },
        };
        let lost_slots = (u128::from(slots) * u128::from(lost_marks) / u128::from(counted.max(1))) as u64;
        Gap { time, resumes_at: first.start, lost_marks, lost_slots, first_mark, marks, is_left_out: false }
    }

    /// Takes in the groups from within a gap. Between any two that were not neighbours, time is lost.
    fn rescue(
        &mut self,
        run: Run<'_>,
        groups: &[OlderGroup],
        resumed: Nanos,
        loses_time: bool,
        reader: &Reader,
        visitor: &mut impl Visitor<Task = T>,
    ) {
        let mut times = Vec::new();
        reader.read_older(run, groups, |mark| times.push(mark.own_time().map(|time| time.min(resumed))));
        // A mark without a time does not end what is lost, and a start that is made up takes the next one.
        let mut next_time = resumed;
        let mut next_times: Vec<Nanos> = (times.iter().rev())
            .map(|time| {
                next_time = time.unwrap_or(next_time);
                next_time
            })
            .collect();

        let mut follows_hole = false;
        reader.read_older(run, groups, |mut mark| {
            follows_hole |= self.seen != Some(mark.position) || mark.mark.kind() == MarkKind::LostStart;
            let next_time = next_times.pop().unwrap_or(resumed);
            if mark.mark.stamp().is_some() {
                self.pass_time(next_time, std::mem::take(&mut follows_hole) && loses_time, visitor);
            }
            mark.time = self.time;
            self.generation = mark.mark.generation().unwrap_or(self.generation);
            self.seen = Some(mark.position + mark.mark.slots().len() as u64);
            self.mark(mark, visitor);
        });
        follows_hole |= self.seen != Some(run.first().start);
        self.pass_time(resumed, follows_hole && loses_time, visitor);
    }

    fn pass_time(&mut self, until: Nanos, is_lost: bool, visitor: &mut impl Visitor<Task = T>) {
        if is_lost
            && until > self.time
            && let Some(((_, task), _)) = self.open.innermost()
        {
            visitor.lost_time(task, Interval { from: self.time, until });
        }
        self.time = self.time.max(until);
    }
}

/// Without the starts that were made up.
fn count_marks(groups: &[OlderGroup]) -> u64 {
    let true_groups = groups.iter().filter(|group| group.first_mark().kind() != MarkKind::LostStart);
    true_groups.flat_map(|group| &group.slots).filter(|slot| slot.is_mark()).count() as u64
}
