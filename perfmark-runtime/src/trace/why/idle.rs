//! The part of the walk that goes through the time between a future's polls.

use super::step::{Doubt, Evidence, Piece, StepKind};
use super::strands::rows_inside;
use super::walk::{Walk, time_to_join};
use crate::codec::Wake;
use crate::trace::model::{Kind, Missing, RowId, Span, flag};
use crate::vocabulary::{Interval, Nanos, ThreadState};

impl Walk<'_> {
    /// The strand's task has these rows before and after now.
    pub(super) fn through_idle_time(&mut self, task: RowId, before: Option<RowId>, after: Option<RowId>) {
        let model = self.model;
        let awaited = self.strands.awaited_at(task, self.now);
        let idle = self.back_to(self.idle_since(awaited, before));
        // Otherwise a poll that is lost began here, and nothing tells what it ended.
        let has_known_end = after.map_or(model.extent(task).until, |after| model.row(after).start)
            == self.now
            || self.pieces.is_empty();
        if !model.row(task).has(flag::ASYNC) || !has_known_end && self.lost_polls(task).is_some() {
            return self.add(Piece::new(StepKind::Unknown, awaited, idle));
        }
        let wait = self.wait_beside_lost_polls(task, awaited, idle, before);
        let is_poll = |&row: &RowId| model.row(row).kind == Kind::Slice;
        let next_poll = after.filter(is_poll);
        let own_poll = self.rows_around_now(awaited)[1].filter(is_poll).or(next_poll);
        let has_crossed = match (own_poll.and_then(|poll| model.wake_of(poll)), own_poll.zip(next_poll)) {
            (Some(wake), Some((own_poll, next_poll))) => self.add_with_wake(wait, wake, own_poll, next_poll),
            _ => self.add_without_wake(wait, next_poll),
        };
        if !has_crossed {
            self.add(Piece::new(StepKind::Unknown, awaited, idle));
        }
    }

    /// Since when the strand has done nothing but wait in `awaited`. `before` is its last row.
    fn idle_since(&self, awaited: RowId, before: Option<RowId>) -> Nanos {
        let last_poll = before.map(|before| self.model.row(before).end());
        let own = [self.strands.awaits_none_since(awaited, self.now), self.model.extent(awaited).from];
        own.into_iter().chain(last_poll).filter(|&time| time < self.now).max().unwrap_or_default()
    }

    /// Nobody knows when lost polls ran. The first poll is most often among them, so they count as the start.
    fn wait_beside_lost_polls(
        &self,
        task: RowId,
        awaited: RowId,
        idle: Interval,
        before: Option<RowId>,
    ) -> Piece {
        let lost = self.lost_polls(awaited).or(self.lost_polls(task).filter(|_| awaited == task));
        let lacks_many = |span: &Span| span.polls > span.slices + u64::from(before.is_none());
        let has_lost_many = lost.is_some() && self.model.span_of(awaited).is_some_and(lacks_many);
        let wait = Piece::new(StepKind::Waiting, awaited, self.back_to(idle.from + lost.unwrap_or_default()));
        Piece { doubt: has_lost_many.then_some(Doubt::LostPolls), ..wait }
    }

    /// How long the polls took that a future has lost just before now.
    fn lost_polls(&self, future: RowId) -> Option<Nanos> {
        let is_here = |time: Interval| time.from < self.now && self.now <= time.until;
        let mut lost = self.model.missing_in(future).iter().filter(|lost| lost.kind == Missing::Polls);
        let has_none_before = self.rows_around_now(future)[0].is_none();
        lost.find(|lost| is_here(lost.time))
            .map(|lost| lost.amount)
            .or(has_none_before.then_some(Nanos::ZERO))
    }

    /// Returns whether it has crossed to another strand, as the next one does.
    fn add_without_wake(&mut self, wait: Piece, next_poll: Option<RowId>) -> bool {
        let wait = Piece { doubt: wait.doubt.or(Some(Doubt::NoWake)), ..wait };
        if self.cross_to_callee(wait)
            || next_poll.is_some() && self.cross_at_join(wait, true, time_to_join(wait.time))
        {
            return true;
        }
        let held =
            next_poll.and_then(|poll| self.holder_until_wake(self.model.track_of(poll), wait.time, poll));
        self.add(Piece { evidence: held.unwrap_or(Evidence::None), ..wait });
        false
    }

    /// `own_poll` is the next one of the future that waits, and `next_poll` that of the strand.
    fn add_with_wake(&mut self, wait: Piece, wake: Wake<Nanos>, own_poll: RowId, next_poll: RowId) -> bool {
        let Some(woken) = wake.time else {
            if self.cross_to_callee(wait) {
                return true;
            }
            self.add(Piece { evidence: self.later_evidence(wait), ..wait });
            return false;
        };
        let ready = Interval { from: woken.max(wait.time.from), until: self.now };
        let is_next = woken <= self.now;
        self.add_wait_for_thread(Piece::new(StepKind::Ready, wait.task, ready), Some(next_poll));
        let wait = Piece { time: self.back_to(wait.time.from), ..wait };
        if wait.time.length().is_zero() {
            return false;
        }
        if self.cross_to_callee(wait) {
            return true;
        }
        if is_next && self.may_be_for_rival(own_poll, next_poll) {
            self.add(Piece { evidence: self.later_evidence(wait), ..wait });
            return false;
        }
        let until_wake = Interval { until: woken, ..wait.time };
        if let Some((strand, evidence, time)) =
            self.strand_that_woke(own_poll, wake, until_wake).filter(|_| is_next)
            && self.cross(Piece { evidence, ..wait }, strand, time)
        {
            return true;
        }
        let evidence = self.waker(own_poll, wake, until_wake);
        let is_fair = wait.doubt.is_none() || self.was_there_for(evidence, wait.time);
        let wait = Piece { evidence: if is_fair { evidence } else { Evidence::None }, ..wait };
        if let Some(late) = self.late_wake(own_poll, wake, wait.time).filter(|_| is_next) {
            self.add(Piece { time: Interval { from: late.until, until: self.now }, ..wait });
            self.add(Piece {
                doubt: Some(Doubt::NotYetDue),
                ..Piece::new(StepKind::Preempted, wait.task, late)
            });
        }
        self.add(wait);
        false
    }

    /// The time for which the executor had no CPU, if it sent the wake as soon as it had one again.
    fn late_wake(&self, poll: RowId, wake: Wake<Nanos>, wait: Interval) -> Option<Interval> {
        const AT_ONCE: Nanos = Nanos(500_000);
        let model = self.model;
        let track =
            model.track_beside(poll, wake.track).filter(|_| model.waking_slice(poll, wake).is_none())?;
        model.schedule(track).filter(|schedule| !schedule.is_sampled)?;
        let last = model.stretches(track, wait).rfind(|stretch| stretch.state != ThreadState::Running)?;
        (last.state == ThreadState::Preempted && wait.until - last.time.until <= AT_ONCE).then_some(last.time)
    }

    /// The arms of a `join!` share a waker, and each is polled whenever any is woken.
    fn may_be_for_rival(&self, own_poll: RowId, next_poll: RowId) -> bool {
        let model = self.model;
        let is_in = |inner: RowId, outer: RowId| model.and_around(inner).any(|around| around == outer);
        let is_rival = |id: RowId| {
            let is_later_poll =
                model.span_of(id).is_some_and(|span| span.time.from < model.row(next_poll).start);
            is_later_poll && !is_in(id, own_poll) && !is_in(own_poll, id)
        };
        !model.row(own_poll).outcome.is_final()
            && model.own_wake(own_poll).is_none()
            && rows_inside(model, next_poll).any(is_rival)
    }

    /// A wait that went on after a poll in vain was ended by whoever ended the rest of it.
    fn later_evidence(&self, wait: Piece) -> Evidence {
        /// Pieces that one poll is expected to have at most.
        const REACH: usize = 64;
        let later = self.pieces.iter().rev().take(REACH).find(|later| later.kind == StepKind::Waiting);
        let evidence = later.filter(|later| later.task == wait.task).map(|later| later.evidence);
        let woke_it =
            |evidence: &Evidence| matches!(evidence, Evidence::WokenIn(_) | Evidence::PassedOn { .. });
        evidence
            .filter(woke_it)
            .filter(|&evidence| self.was_there_for(evidence, wait.time))
            .unwrap_or(Evidence::None)
    }

    /// Whether the task that it names, or one around that, lasted for most of a time.
    fn was_there_for(&self, evidence: Evidence, time: Interval) -> bool {
        evidence.row().is_some_and(|row| super::blame::lasting_task(self.model, row, time).is_some())
    }
}
