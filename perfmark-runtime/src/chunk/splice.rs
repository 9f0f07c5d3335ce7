//! Merging versions of one track that do not share positions, as those from version 1 files do not.
//!
//! Such files still count their marks, so most overlaps are found by those counts and confirmed by the
//! times. Where the counts were reset, the times alone decide.

use super::builder::OpenTask;
use super::{Moved, Nesting, Placed, Reader, Run, Timebase, Track, TrackBuilder};
use crate::codec::{Mark, MarkKind, Progress};
use crate::vocabulary::{Nanos, Position, Slot};

/// A mark that has left its chunk.
struct Owned {
    slots: Vec<Slot>,
    position: Position,
    time: Nanos,
    progress: Progress<Nanos>,
}

impl Owned {
    fn of(placed: Placed<'_>) -> Self {
        let Placed { mark, position, time, .. } = placed;
        Self { slots: mark.slots().to_vec(), position, time, progress: placed.progress() }
    }

    fn mark(&self) -> Mark<'_> {
        Mark::of(&self.slots)
    }

    fn moved(&self) -> Moved<'_> {
        let Self { position, time, progress, .. } = *self;
        Moved { mark: self.mark(), position, site: self.mark().site(), time, progress }
    }
}

struct Splicer {
    builder: TrackBuilder,
    reader: Reader,
    /// The number that the next mark had in the file of the last one, and the time of the last one.
    next_number: u64,
    last_time: Option<Nanos>,
}

/// `newest` describes the result.
pub fn splice(versions: &[Track], newest: &Track, timebase: Timebase) -> Track {
    let mut reader = Reader::new(timebase);
    let mut runs: Vec<Run<'_>> = versions.iter().flat_map(Track::runs).collect();
    runs.sort_by_cached_key(|&run| (reader.first_time(run), run.covers_until(&timebase)));
    let mut splicer = Splicer { builder: TrackBuilder::new(), reader, next_number: 0, last_time: None };
    runs.into_iter().for_each(|run| splicer.add(run));
    let track = splicer.builder.build(newest.about.clone());
    Track { sites: newest.sites.clone(), read_at: newest.read_at, ..track }
}

impl Splicer {
    fn add(&mut self, run: Run<'_>) {
        let mut older = Vec::new();
        self.reader.read_older(run, &run.opening().groups, |mark| older.push(Owned::of(mark)));
        let mut marks: Vec<Owned> = Vec::new();
        self.reader.read_run(run, |mark| {
            let time = marks.last().map_or(mark.time, |before| before.time.max(mark.time));
            marks.push(Owned { time, ..Owned::of(mark) });
        });
        let first_number = run.first().marks_before.saturating_sub(run.track.about.marks_below_floor);

        let overlap = self.overlap_by_count(first_number, &marks);
        let known =
            overlap.unwrap_or_else(|| marks.partition_point(|mark| Some(mark.time) <= self.last_time));
        if known < marks.len() || self.last_time.is_none() {
            let still_open = self.match_open_tasks(older.iter().chain(&marks[..known]));
            if overlap.is_none() && (self.last_time.is_some() || first_number > 0 || !older.is_empty()) {
                self.add_gap(first_number, older, still_open, &marks);
            }
            marks[known..].iter().for_each(|mark| self.builder.push(mark.moved()));
            self.next_number = first_number.saturating_add(count_true(&marks));
            self.last_time = Some(marks.iter().map(|mark| mark.time).max().unwrap_or_default());
        }
        self.builder.cover_until(run.covers_until(self.reader.timebase()));
    }

    /// How many of the marks the track has already, if they meet or overlap it by their numbers.
    fn overlap_by_count(&self, first_number: u64, marks: &[Owned]) -> Option<usize> {
        let last_time = self.last_time?;
        let shared = usize::try_from(self.next_number.checked_sub(first_number)?).ok()?;
        let Some(last_shared) = shared.checked_sub(1) else { return Some(0) };
        let mut true_marks = marks.iter().enumerate().filter(|(_, mark)| is_true(mark));
        let (index, last) = true_marks.nth(last_shared)?;
        (marks[0].time <= last_time && self.agree(last.time, last_time)).then_some(index + 1)
    }

    /// Each file has its own idea of the clock's rate, good to a thousandth.
    fn agree(&self, one: Nanos, other: Nanos) -> bool {
        let age = one - self.reader.timebase().origin.nanos;
        one.0.abs_diff(other.0) <= 2000 + age.0 / 1000
    }

    /// Tells the builder what the new run calls the tasks that are open after `marks`, as far as it has
    /// them open too. Gives their number.
    fn match_open_tasks<'a>(&mut self, marks: impl Iterator<Item = &'a Owned>) -> usize {
        let mut theirs: Nesting<&Owned> = Nesting::default();
        for owned in marks {
            if owned.mark().opens() {
                theirs.open(owned.mark(), owned.position, owned);
            } else if let Some(closes) = owned.mark().closes() {
                theirs.close(closes);
            }
        }
        let is_same = |(ours, theirs): &(OpenTask, &Owned)| {
            let start_is_lost = !is_true(theirs) && theirs.time <= self.last_time.unwrap_or_default();
            ours.site == theirs.mark().site() && (start_is_lost || self.agree(ours.start, theirs.time))
        };
        let pairs: Vec<_> = self.builder.open.tasks().zip(theirs.tasks()).take_while(is_same).collect();
        for (depth, (_, theirs)) in pairs.iter().enumerate() {
            self.builder.open.rename(depth, theirs.position);
        }
        pairs.len()
    }

    fn add_gap(&mut self, first_number: u64, older: Vec<Owned>, still_open: usize, marks: &[Owned]) {
        // The starts of the tasks that go on are here already, and so, most likely, are their tags.
        let mut starts = older.iter().enumerate().filter(|(_, owned)| owned.mark().opens());
        let new = starts.nth(still_open).map_or(&[][..], |(index, _)| &older[index..]);
        let lost = first_number.saturating_sub(self.next_number).saturating_sub(count_true(new));
        let slots: usize = marks.iter().map(|mark| mark.slots.len()).sum();
        self.builder.skip(lost, lost.saturating_mul(slots as u64) / marks.len().max(1) as u64, still_open);
        new.iter().for_each(|mark| self.builder.push_older(mark.moved()));
    }
}

fn is_true(owned: &Owned) -> bool {
    owned.mark().kind() != MarkKind::LostStart
}

fn count_true(marks: &[Owned]) -> u64 {
    marks.iter().filter(|mark| is_true(mark)).count() as u64
}
