//! The totals of the marks that a recording has, for one that is too large to keep in rows.

use super::causal::{Pass, in_causal_order};
use super::points::Points;
use super::{End, Visitor};
use crate::chunk::{Longest, Placed, Progress, Recording, Totals};
use crate::codec::{self, MarkKind};
use crate::os::Zeroed;
use crate::tally::{Bank, Close, Futures, Stack, Sum, Tables, Tally, Terms, Timed};
use crate::vocabulary::{Interval, Nanos, Position, Slot, WorkId};
use std::collections::hash_map::{Entry, HashMap};
use std::io;

/// Times are the process's own.
pub struct Request<'a> {
    /// Time that is lost before this is not the trace's.
    pub since: Nanos,
    pub has_holes: bool,
    /// Whether marks of a future may be missing after this time.
    pub may_hide_future: &'a dyn Fn(WorkId, Nanos) -> bool,
    /// How many of the longest tasks to keep.
    pub longest: usize,
    pub points: Option<&'a mut Points>,
    pub progress: Progress<'a>,
}

pub fn add_up(recording: &Recording, request: Request<'_>) -> io::Result<Totals> {
    let floor = if request.longest == 0 { u64::MAX } else { 0 };
    let mut pass = AddingUp {
        recording,
        tables: Zeroed::new()?,
        futures: Zeroed::new()?,
        bank: Zeroed::new()?,
        stacks: HashMap::new(),
        longest: Longest::new(request.longest, floor),
        since: request.since,
        has_holes: request.has_holes,
        points: request.points,
    };
    pass.tables.labels.learn(&recording.sites);
    in_causal_order(recording, &mut pass, request.progress)?;
    let time = Interval { from: request.since, until: recording.read_at() };
    if !recording.tracks.is_empty() {
        let may_have_ended = |id, last_seen| (request.may_hide_future)(id, Nanos(last_seen));
        pass.visitor(0)?.tally.end_pending(time.until.0, may_have_ended);
    }
    let mut sum = Sum::new(pass.longest);
    sum.take_in(&pass.bank, &pass.tables);
    Ok(sum.into_totals(&pass.tables, false, time))
}

struct AddingUp<'a, 'b> {
    recording: &'a Recording,
    tables: Zeroed<Tables>,
    futures: Zeroed<Futures>,
    bank: Zeroed<Bank>,
    /// Of the tracks that have begun and not ended.
    stacks: HashMap<usize, Zeroed<Stack>>,
    longest: Longest,
    since: Nanos,
    has_holes: bool,
    points: Option<&'b mut Points>,
}

impl Pass for AddingUp<'_, '_> {
    type Visitor<'a>
        = Adder<'a>
    where
        Self: 'a;

    fn visitor(&mut self, index: usize) -> io::Result<Adder<'_>> {
        let stack = match self.stacks.entry(index) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Zeroed::new()?),
        };
        let track = &self.recording.tracks[index];
        let tally = Tally {
            tables: &self.tables,
            futures: &self.futures,
            bank: &self.bank,
            stack,
            longest: Some(&mut self.longest),
            track: track.about.id,
            terms: Terms { has_holes: self.has_holes, ..Terms::default() },
        };
        let end = track.chunks.last().map(|last| last.end()).unwrap_or_default();
        Ok(Adder { tally, end, since: self.since, points: self.points.as_deref_mut() })
    }

    fn after_turn(&mut self, track: usize, has_ended: bool) -> io::Result<()> {
        if has_ended {
            self.stacks.remove(&track);
        }
        Ok(())
    }
}

struct Adder<'a> {
    tally: Tally<'a>,
    /// Of the track.
    end: Position,
    since: Nanos,
    points: Option<&'a mut Points>,
}

#[inline(always)]
fn timed(placed: Placed<'_>) -> Timed<'_> {
    Timed { mark: placed.mark, position: placed.position, time: placed.time.0 }
}

fn progress(placed: Placed<'_>) -> codec::Progress<u64> {
    let codec::Progress { id, polls, first_poll, busy } = placed.progress();
    codec::Progress { id, polls, first_poll: first_poll.0, busy: busy.0 }
}

impl Adder<'_> {
    #[inline(always)]
    fn takes_quickly(&self, placed: Placed<'_>, is_start: bool) -> bool {
        placed.mark.is_bare()
            && self
                .tally
                .plain_mark(placed.mark.first_slot(), is_start, placed.position, placed.time.0)
                .is_some()
    }
}

impl Visitor for Adder<'_> {
    type Task = ();

    #[inline(always)]
    fn start(&mut self, start: Placed<'_>) {
        if !self.takes_quickly(start, true) {
            self.tally.open(timed(start), || progress(start));
        }
    }

    #[inline(always)]
    fn end(&mut self, (): (), end: End<'_>) {
        let (close, position) = match end {
            End::Stop(stop) if self.takes_quickly(stop, false) => return,
            End::Stop(stop) => match stop.mark.kind() {
                MarkKind::Stop(ending) => (Close::Stop(ending), stop.position),
                _ => (Close::Unknown, stop.position),
            },
            End::WithParent(_) => (Close::WithParent, self.end),
            End::Unknown(_) => (Close::Unknown, self.end),
            End::StillOpen(_) => (Close::StillOpen, self.end),
        };
        self.tally.close(close, position, end.time().0);
    }

    #[inline(always)]
    fn leaf(&mut self, start: Slot, length: Nanos) -> bool {
        self.tally.plain_leaf(start, length.0).is_some()
    }

    fn late_stop(&mut self, (): (), stop: Placed<'_>) {
        self.tally.stop_late(timed(stop));
    }

    fn other(&mut self, placed: Placed<'_>) {
        self.points.iter_mut().for_each(|points| points.offer(self.tally.track, placed));
        self.tally.other(timed(placed), || progress(placed));
    }

    fn lost_time(&mut self, (): (), time: Interval) {
        let within = time.shared_with(Interval::since(self.since));
        self.tally.lose_time(within.0);
        self.tally.leave_out((time.length() - within).0);
    }

    fn time_left_out(&mut self, (): (), time: Nanos) {
        self.tally.leave_out(time.0);
    }
}
