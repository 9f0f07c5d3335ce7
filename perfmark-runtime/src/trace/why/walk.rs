//! The walk along a critical path, from a call's end back to its start.

use super::innermost::Innermost;
use super::step::{Doubt, Evidence, Piece, StepKind};
use super::strands::{Strand, Strands, Survey};
use crate::trace::model::{Missing, Model, RowId};
use crate::vocabulary::{Interval, Nanos, ThreadState};
use std::cell::Cell;

/// Samples of the scheduler say nothing of a call that is shorter.
const SHORTEST_FOR_SAMPLES: Nanos = Nanos(20_000_000);

pub struct Walk<'a> {
    pub(super) model: &'a Model,
    pub(super) strands: Strands<'a>,
    time: Interval,
    /// Whether it looks for the tasks that are responsible.
    pub(super) blames: bool,
    /// The strand that it is in, and the time from which on the path is known.
    pub(super) strand: usize,
    pub(super) now: Nanos,
    /// It crosses to another strand only before the time when it last did, and so always comes to an end.
    crossed_at: Nanos,
    innermost: Innermost,
    /// The latest first.
    pub(super) pieces: Vec<Piece>,
    /// About how many rows it has looked at.
    pub(super) effort: Cell<usize>,
}

impl<'a> Walk<'a> {
    /// `time` ends within the task, and begins no earlier than its link.
    pub fn new(model: &'a Model, survey: &Survey, task: RowId, time: Interval) -> Self {
        let strands = Strands::of(model, survey, task, time);
        Self {
            model,
            effort: Cell::new(strands.rows_seen),
            strands,
            time,
            blames: false,
            strand: 0,
            now: time.until,
            crossed_at: Nanos::MAX,
            innermost: Innermost::default(),
            pieces: Vec::new(),
        }
    }

    pub fn with_blame(self) -> Self {
        Self { blames: true, ..self }
    }

    /// At least one piece, oldest first. It adds its effort to `total_effort`.
    pub fn run(mut self, total_effort: &Cell<usize>) -> Vec<Piece> {
        while self.now > self.time.from {
            let strand = self.strands.all[self.strand];
            if self.now <= strand.begin {
                self.through_queue(strand);
                continue;
            }
            match self.rows_around_now(strand.task) {
                [Some(slice), _] if self.model.row(slice).end() >= self.now => self.through_slice(slice),
                [before, after] => self.through_idle_time(strand.task, before, after),
            }
        }
        if self.pieces.is_empty() {
            self.pieces.push(Piece::new(StepKind::Unknown, self.strands.all[0].task, self.time));
        }
        total_effort.update(|effort| effort + self.effort.get() + self.pieces.len());
        self.pieces.reverse();
        self.pieces
    }

    /// A task's last row that began before now, and its next one.
    pub(super) fn rows_around_now(&self, task: RowId) -> [Option<RowId>; 2] {
        let own = [task];
        let rows = if self.model.span_of(task).is_some() { self.model.rows_of_span(task) } else { &own };
        let (before, after) =
            rows.split_at(rows.partition_point(|&row| self.model.row(row).start < self.now));
        [before.last().copied(), after.first().copied()]
    }

    /// From `from` until now, as far as that lies in the strand.
    pub(super) fn back_to(&self, from: Nanos) -> Interval {
        Interval {
            from: from.max(self.strands.all[self.strand].begin).max(self.time.from).min(self.now),
            until: self.now,
        }
    }

    /// The path reaches back to the piece's start with it.
    pub(super) fn add(&mut self, piece: Piece) {
        let time = Interval { from: piece.time.from.max(self.time.from), until: self.now };
        if time.from >= time.until {
            return;
        }
        self.now = time.from;
        let key = |piece: &Piece| (piece.kind, piece.task, piece.evidence, piece.doubt);
        match self.pieces.last_mut().filter(|later| key(later) == key(&piece)) {
            Some(later) => later.time.from = time.from,
            None => self.pieces.push(Piece { time, ..piece }),
        }
    }

    /// Adds what is left of a wait after another strand let it end at `time`, and goes on in that strand.
    /// Returns false, and changes nothing, if it cannot.
    pub(super) fn cross(&mut self, wait: Piece, strand: usize, time: Nanos) -> bool {
        let time = time.min(self.now);
        let can = strand != self.strand && time < self.crossed_at && self.strands.all[strand].begin < time;
        if can {
            self.add(Piece { time: Interval { from: time, until: self.now }, ..wait });
            (self.strand, self.crossed_at) = (strand, time);
        }
        can
    }

    /// Crosses to a strand that ended with a wait, unless that may well be chance. `is_asleep` says that the
    /// thread is known to have done nothing else.
    pub(super) fn cross_at_join(&mut self, wait: Piece, is_asleep: bool, slack: Nanos) -> bool {
        let Some((end, strand)) = self.strands.ending_with(wait.time, self.strand) else { return false };
        let Strand { task, begin, call, .. } = self.strands.all[strand];
        if call.is_some_and(|call| call.awaits_reply) {
            // Only its own client waits for it.
            return false;
        }
        let is_long_enough = is_asleep || wait.time.length().0 >= (end - begin).0 / 2;
        is_long_enough
            && wait.time.until - end <= slack
            && !self.strands.is_in_backlog(strand, wait.time)
            && self.cross(Piece { evidence: Evidence::Outlasted(task), ..wait }, strand, end)
    }

    fn through_queue(&mut self, strand: Strand) {
        let kind = if self.model.start_is_lost(strand.task) { StepKind::Unknown } else { StepKind::Queued };
        let from = if strand.sender.is_some() { strand.sent.max(self.time.from) } else { self.time.from };
        let wait = Piece::new(kind, strand.task, Interval { from, until: self.now });
        self.add_wait_for_thread(
            Piece { doubt: strand.call.map(|_| Doubt::Network), ..wait },
            strand.first_row,
        );
        self.strand = strand.sender.unwrap_or(0);
    }

    /// Goes back within a slice, as far as the same task was innermost.
    fn through_slice(&mut self, outer: RowId) {
        let (model, track) = (self.model, self.model.track_of(outer));
        let (slice, from) = self.innermost.before(model, outer, self.now);
        let (task, time) = (model.task_of(slice), self.back_to(from));
        let lost =
            model.missing_in(task).iter().filter(|lost| lost.kind == Missing::InSlice && lost.row == slice);
        match lost.map(|lost| lost.time).filter(|lost| !lost.shared_with(time).is_zero()).max() {
            Some(lost) if lost.until >= self.now => {
                self.add(Piece::new(StepKind::Unknown, task, self.back_to(lost.from.max(from))))
            }
            Some(lost) => self.through_own_time(task, track, self.back_to(lost.until)),
            None => self.through_own_time(task, track, time),
        }
    }

    fn through_own_time(&mut self, task: RowId, track: usize, time: Interval) {
        let is_sampled = self.model.schedule(track).is_some_and(|schedule| schedule.is_sampled);
        let is_too_short = is_sampled && self.time.length() < SHORTEST_FOR_SAMPLES;
        if self.model.missing_in(task).iter().any(|missing| missing.kind == Missing::LeftOut) {
            return self
                .add(Piece { doubt: Some(Doubt::LeftOut), ..Piece::new(StepKind::Unknown, task, time) });
        }
        let stretches = self.model.stretches(track, time).rev().filter(|_| !is_too_short);
        for stretch in stretches {
            let piece = Piece::new(StepKind::of(stretch.state), task, stretch.time);
            let piece = Piece { doubt: is_sampled.then_some(Doubt::Sampled), ..piece };
            if self.add_unscheduled(task, stretch.time.until) || self.add_or_join(piece, Some(stretch.state))
            {
                return;
            }
        }
        self.add_unscheduled(task, time.from);
    }

    /// Returns whether it has crossed to another strand, as the next one does.
    fn add_unscheduled(&mut self, task: RowId, from: Nanos) -> bool {
        let piece = Piece::new(StepKind::Running, task, Interval { from, until: self.now });
        from < self.now && self.add_or_join(Piece { doubt: Some(Doubt::NoScheduler), ..piece }, None)
    }

    fn add_or_join(&mut self, piece: Piece, state: Option<ThreadState>) -> bool {
        // How long after a strand's end its joiner may still be waking up.
        let slack = match (state, piece.doubt) {
            (Some(ThreadState::Blocked), Some(_)) => piece.time.length().min(SHORTEST_FOR_SAMPLES),
            (Some(ThreadState::Blocked), None) => time_to_join(piece.time).max(Nanos(1_000_000)),
            (Some(_), _) => Nanos(20_000),
            (None, _) => time_to_join(piece.time),
        };
        let may_wait = matches!(state, None | Some(ThreadState::Blocked));
        let has_crossed = may_wait && self.cross_to_callee(piece)
            || self.cross_at_join(piece, state == Some(ThreadState::Blocked), slack);
        if !has_crossed {
            self.add(piece);
        }
        has_crossed
    }
}

/// What follows an event by less than this, at the end of a wait, is taken for its effect.
pub fn time_to_wake_up(wait: Interval) -> Nanos {
    Nanos((wait.length().0 / 10).max(100_000))
}

/// The same where only the times suggest a join. The longer a wait, the likelier other work ends in it by chance.
pub fn time_to_join(wait: Interval) -> Nanos {
    time_to_wake_up(wait).min(Nanos(5_000_000))
}
