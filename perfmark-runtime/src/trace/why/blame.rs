//! Finding the task that is responsible for a wait. Each rule asks for evidence that covers most of the wait,
//! or that ended it; without that, nobody is named.

use super::convoy::head_of_convoy;
use super::queue::{jobs_ahead, receiver};
use super::step::{Evidence, Piece, StepKind};
use super::walk::{Walk, time_to_wake_up};
use crate::codec::Wake;
use crate::trace::model::{Kind, Model, RowId};
use crate::vocabulary::{Interval, Nanos, ThreadState};
use std::collections::HashMap;

/// An executor wakes a task's joiner within this time after the task has ended.
pub const JUST_AFTER: Nanos = Nanos(100_000);
/// Timers that were held up fire within this time after their thread is free.
const TIME_TO_FIRE: Nanos = Nanos(2_000_000);

pub fn is_most_of(part: Nanos, whole: Interval) -> bool {
    !part.is_zero() && part.0 >= whole.length().0.div_ceil(2)
}

/// The innermost task, from a row outwards, that lasted for most of a time.
pub fn lasting_task(model: &Model, row: RowId, time: Interval) -> Option<RowId> {
    let mut tasks = model.and_around(row).map(|id| model.task_of(id));
    tasks.find(|&task| is_most_of(model.extent(task).shared_with(time), time))
}

/// The slices or tasks of one site that held a thread or a worker within some time.
#[derive(Clone, Copy, Default)]
pub struct Holding {
    time: Nanos,
    count: u32,
    /// The longest, with its share of the time.
    longest: (Nanos, RowId),
}

impl Holding {
    pub fn add(&mut self, row: RowId, share: Nanos) {
        self.time += share;
        self.count += 1;
        self.longest = self.longest.max((share, row));
    }
}

/// The longest of the site that has most of `time`, and how many it has. One that has nearly all of it counts alone.
pub fn main_holding(holdings: &HashMap<u32, Holding>, time: Interval) -> Option<(RowId, u32)> {
    let main = holdings.values().max_by_key(|holding| (holding.time, holding.longest))?;
    let (share, row) = main.longest;
    is_most_of(main.time, time)
        .then_some((row, if share.0 > time.length().0 / 4 * 3 { 1 } else { main.count }))
}

impl Walk<'_> {
    /// Adds a wait for the thread of `row`, which ends the wait. A thread that had no CPU is nobody's fault.
    pub(super) fn add_wait_for_thread(&mut self, wait: Piece, row: Option<RowId>) {
        let Some(row) = row.filter(|_| wait.time.from < wait.time.until) else { return self.add(wait) };
        let (model, track) = (self.model, self.model.track_of(row));
        let is_logged = model.schedule(track).is_some_and(|schedule| !schedule.is_sampled);
        if !(is_logged && self.was_preempted(track, wait.time)) {
            let evidence = if self.blames { self.ahead_of(wait, track, row) } else { Evidence::None };
            return self.add(Piece { evidence, ..wait });
        }
        for stretch in
            model.stretches(track, wait.time).rev().filter(|all| all.state == ThreadState::Preempted)
        {
            self.add(Piece { time: Interval { from: stretch.time.until, until: self.now }, ..wait });
            self.add(Piece::new(StepKind::Preempted, wait.task, stretch.time));
        }
        self.add(wait);
    }

    /// A job may also wait for a worker whose thread is free.
    fn ahead_of(&self, wait: Piece, track: usize, row: RowId) -> Evidence {
        let holder = self.holder(track, wait.time, row);
        if wait.kind != StepKind::Queued || holder.row().is_some() {
            return holder;
        }
        let ahead = jobs_ahead(self.model, row, wait.time);
        ahead.or_else(|| receiver(self.model, wait.task, row, wait.time)).unwrap_or(holder)
    }

    fn was_preempted(&self, track: usize, time: Interval) -> bool {
        is_most_of(self.model.time_in_states(track, time)[ThreadState::Preempted as usize], time)
    }

    /// The strand of the call that woke a future, and when it was done with that.
    pub(super) fn strand_that_woke(
        &self,
        poll: RowId,
        wake: Wake<Nanos>,
        wait: Interval,
    ) -> Option<(usize, Evidence, Nanos)> {
        if let Some(slice) = self.model.waking_slice(poll, wake) {
            return Some((self.strands.around(slice, wait.until)?, Evidence::WokenIn(slice), wait.until));
        }
        let last = self.last_to_end(poll, wake, time_to_wake_up(wait))?;
        let end = self.model.row(last).end();
        // The strand may be inside a task that only carries it.
        let mut candidates =
            self.model.and_around(self.model.last_row_before(self.model.track_of(last), end)?);
        let strand = candidates.find_map(|id| self.strands.around(id, end))?;
        let task = self.strands.all[strand].task;
        let end = self.model.extent(task).until;
        let has_just_ended =
            end > wait.from && end <= wait.until && wait.until - end <= time_to_wake_up(wait);
        has_just_ended.then_some((strand, Evidence::Outlasted(task), end))
    }

    /// The outermost slice that ended its task within `slack` before a wake, on the waking thread.
    fn last_to_end(&self, poll: RowId, wake: Wake<Nanos>, slack: Nanos) -> Option<RowId> {
        let (model, time) = (self.model, wake.time?);
        let last = model.last_row_before(model.track_beside(poll, wake.track)?, time)?;
        let last = model.and_around(last).take_while(|&id| model.row(id).end() <= time).last()?;
        let row = model.row(last);
        (row.is_of_task() && row.outcome.is_final() && time - row.end() <= slack).then_some(last)
    }

    /// Who is responsible for a wait that ended with this wake.
    pub(super) fn waker(&self, poll: RowId, wake: Wake<Nanos>, wait: Interval) -> Evidence {
        let model = self.model;
        let Some(track) = model.track_beside(poll, wake.track).filter(|_| self.blames) else {
            return Evidence::None;
        };
        if let Some(slice) = model.waking_slice(poll, wake) {
            return head_of_convoy(model, poll, slice, wait);
        }
        // A busy thread has always just ended something, so it must also fit the wait from the start.
        let fits_wait = |&last: &RowId| {
            let extent = model.extent(last);
            extent.from + JUST_AFTER >= wait.from
                && is_most_of(extent.shared_with(wait), wait)
                && model.row(last).start > extent.from
        };
        let joined = || self.last_to_end(poll, wake, JUST_AFTER).filter(fits_wait).map(Evidence::Outlasted);
        let was_busy = |evidence: &Evidence| matches!(evidence, Evidence::ThreadWas { state, .. } if *state != ThreadState::Blocked);
        let held = self.holder_until_wake(track, wait, poll);
        held.or_else(joined)
            .or_else(|| Some(self.holder(track, wait, poll)).filter(was_busy))
            .or_else(|| self.slept_throughout(track, wait))
            .unwrap_or(Evidence::None)
    }

    /// An executor that is blocked in untraced code looks idle, and its timers look slow.
    fn slept_throughout(&self, track: usize, wait: Interval) -> Option<Evidence> {
        let model = self.model;
        let mut sleeps = model.stretches(track, wait).filter(|stretch| stretch.state == ThreadState::Blocked);
        sleeps.any(|sleep| is_most_of(sleep.time.length(), wait)).then_some(Evidence::WakerSlept)
    }

    /// A slice that held a thread for most of a wait, and until just before its end. An executor's thread fires
    /// no timers meanwhile.
    pub(super) fn holder_until_wake(&self, track: usize, wait: Interval, poll: RowId) -> Option<Evidence> {
        let holdings = self.blames.then(|| self.holdings(track, wait, poll))?;
        let (time, slice) = holdings.values().map(|holding| holding.longest).max()?;
        let rest = Interval { from: self.model.row(slice).end().min(wait.until), until: wait.until };
        let is_to_blame = is_most_of(time, wait)
            && rest.length() <= time_to_wake_up(wait)
            && self.free_time(track, rest, poll) <= TIME_TO_FIRE
            && !self.was_preempted(track, wait);
        is_to_blame.then_some(Evidence::Behind { slice, count: 1 })
    }

    /// For how much of a time a thread may have had nothing to do.
    fn free_time(&self, track: usize, time: Interval, row: RowId) -> Nanos {
        let in_tasks: Nanos = self.holdings(track, time, row).values().map(|holding| holding.time).sum();
        let [running, _, preempted] = self.model.time_in_states(track, time);
        time.length() - in_tasks.max(running + preempted)
    }

    /// What a thread did for most of a time, instead of getting to `row`.
    fn holder(&self, track: usize, time: Interval, row: RowId) -> Evidence {
        let thread_was = |state| Evidence::ThreadWas { state, track: track as u32 };
        if self.was_preempted(track, time) {
            return thread_was(ThreadState::Preempted);
        }
        let holdings = self.holdings(track, time, row);
        if let Some((slice, count)) = main_holding(&holdings, time) {
            return Evidence::Behind { slice, count };
        }
        let in_tasks: Nanos = holdings.values().map(|holding| holding.time).sum();
        let is_covered = self.model.coverage.gaps_in(track, time).next().is_none();
        let mut states = ThreadState::ALL.into_iter().zip(self.model.time_in_states(track, time));
        let state = states.find(|&(_, length)| is_covered && is_most_of(length - in_tasks, time));
        state.map_or(Evidence::None, |(state, _)| thread_was(state))
    }

    /// By site: the outermost slices of a track within a time, apart from those around `row`.
    fn holdings(&self, track: usize, time: Interval, row: RowId) -> HashMap<u32, Holding> {
        let model = self.model;
        let around: Vec<RowId> = model.and_around(row).collect();
        let mut holdings: HashMap<u32, Holding> = HashMap::new();
        let mut next = model.last_row_before(track, time.until);
        while let Some(last) = next {
            self.effort.update(|effort| effort + 1);
            let outermost = model.and_around(last).take_while(|id| !around.contains(id)).last();
            let slice = outermost.unwrap_or(last);
            let own = model.row(slice).time();
            if outermost.is_some() && model.row(slice).kind == Kind::Slice && own.until > time.from {
                holdings.entry(model.label(slice).site).or_default().add(slice, own.shared_with(time));
            }
            next = slice
                .checked_sub(1)
                .filter(|id| own.from > time.from && model.tracks[track].rows.contains(id));
        }
        holdings
    }
}
