//! The work that belongs to a call. A *strand* is the call itself, or a task that received one of its links.

use super::awaited::{Awaited, Losers};
use super::backlog::Backlog;
use super::blame::is_most_of;
use crate::trace::model::{Kind, Model, NONE, RowId, flag};
use crate::trace::remote::Call;
use crate::vocabulary::{Interval, Nanos, Order};
use std::collections::{BTreeSet, HashMap};

/// What every walk in a trace needs to know of the whole.
pub struct Survey {
    /// The tasks that belong to a sender, by their sends. The receives alone do not tell, since they may be lost.
    owned: Vec<(RowId, RowId)>,
    pub losers: Losers,
}

impl Survey {
    pub fn of(model: &Model) -> Self {
        let mut owned: Vec<_> = model.owners.iter().map(|(&task, &(_, send))| (send, task)).collect();
        owned.sort_unstable();
        Self { owned, losers: Losers::of(model) }
    }

    fn owned_by(&self, send: RowId) -> impl Iterator<Item = RowId> {
        let rest = &self.owned[self.owned.partition_point(|&(own, _)| own < send)..];
        rest.iter().take_while(move |&&(own, _)| own == send).map(|&(_, task)| task)
    }
}

/// A future's time begins with the link that led to it.
pub fn time_of_call(model: &Model, task: RowId) -> Interval {
    let (extent, row) = (model.extent(task), model.row(task));
    let received_at_once = || {
        let is_first_poll = row.kind == Kind::Slice && row.start == extent.from;
        let first = Some(task + 1).filter(|&next| is_first_poll && model.ids().contains(&next))?;
        let receive =
            Some(model.row(first)).filter(|next| next.kind == Kind::Receive && next.parent == task)?;
        // One that many receive says where they came from, not when each was due.
        Some(receive.other).filter(|&send| send != NONE && model.receives_of(send).len() == 1)
    };
    let send = model.owners.get(&task).map(|&(_, send)| send).or_else(received_at_once);
    let send = send.filter(|&send| send != NONE && row.has(flag::ASYNC) && !model.start_is_lost(task));
    Interval { from: send.map_or(extent.from, |send| model.row(send).start.min(extent.from)), ..extent }
}

/// The rows inside a slice, at any depth.
pub fn rows_inside(model: &Model, slice: RowId) -> impl Iterator<Item = RowId> {
    let is_inside = move |&id: &RowId| model.row(id).parent != NONE && model.row(id).parent >= slice;
    (slice + 1..model.ids().end).take_while(is_inside)
}

#[derive(Clone, Copy)]
pub struct Strand {
    pub task: RowId,
    /// When its work for the call began, and the row at which it did, unless that is lost.
    pub begin: Nanos,
    pub first_row: Option<RowId>,
    /// When its link was sent, and in which strand. The call itself has its start, and no sender.
    pub sent: Nanos,
    pub sender: Option<usize>,
    /// If its link was a `TraceParent`.
    pub call: Option<Call>,
}

pub struct Strands<'a> {
    model: &'a Model,
    /// The call is the first, and a sender is before those that it sent to.
    pub all: Vec<Strand>,
    /// In the end, each task's are in the order of their beginnings.
    by_task: HashMap<RowId, Vec<usize>>,
    /// All but the first that have ended, by their ends.
    ended: Vec<(Nanos, usize)>,
    backlog: Backlog,
    /// For each future, those that it polled and that stayed pending.
    awaited: HashMap<RowId, Awaited>,
    pub rows_seen: usize,
}

impl<'a> Strands<'a> {
    pub fn of(model: &'a Model, survey: &Survey, task: RowId, time: Interval) -> Self {
        let (by_task, awaited) = (HashMap::from([(task, vec![0])]), HashMap::new());
        let (all, ended, backlog) = Default::default();
        let mut strands = Self { model, all, by_task, ended, backlog, awaited, rows_seen: 0 };
        strands.all.push(strands.whole_task(task, time.from, None));
        let mut next = 0;
        while let Some(&strand) = strands.all.get(next) {
            if strands.by_task[&strand.task][0] == next {
                strands.look_inside(next, survey, time);
            }
            next += 1;
        }
        strands.ended.sort_unstable();
        strands.backlog.finish(model, &strands.all[1..]);
        strands.awaited.values_mut().for_each(|awaited| awaited.finish(model, &survey.losers));
        for indexes in strands.by_task.values_mut() {
            indexes.order_by_key(|&index| strands.all[index].begin);
        }
        strands
    }

    fn whole_task(&self, task: RowId, sent: Nanos, sender: Option<usize>) -> Strand {
        let begin = self.model.extent(task).from;
        let is_known = self.model.row(task).start == begin && !self.model.start_is_lost(task);
        Strand { task, begin, first_row: is_known.then_some(task), sent: sent.min(begin), sender, call: None }
    }

    fn look_inside(&mut self, index: usize, survey: &Survey, time: Interval) {
        let (model, strand) = (self.model, self.all[index]);
        // A task that was there before works for others too, and so do its links.
        let is_own = strand.begin == model.extent(strand.task).from;
        let slices = model.rows_of_task(strand.task).filter(|&slice| model.row(slice).time().touches(time));
        let mut callers = BTreeSet::from([strand.task]);
        for id in slices.flat_map(|slice| rows_inside(model, slice)) {
            let row = model.row(id);
            self.rows_seen += 1;
            if !model.remote.calls_from(model.task_of(id)).is_empty() {
                callers.insert(model.task_of(id));
            }
            if row.kind == Kind::Send && is_own && row.start < time.until {
                self.add_receivers(id, index, survey);
            } else if row.span().is_some()
                && row.has(flag::ASYNC)
                && let Some(poll) =
                    model.and_around(id).skip(1).find(|&around| model.row(around).has(flag::ASYNC))
            {
                self.awaited.entry(model.task_of(poll)).or_default().add(model.task_of(id));
            }
        }
        let calls = callers.into_iter().flat_map(|caller| model.remote.calls_from(caller));
        // One that seems to arrive before it was sent is on a clock that nothing could correct.
        for &call in calls.filter(|call| is_own && call.sent < time.until && call.sent <= call.received) {
            let whole = Strand { call: Some(call), ..self.whole_task(call.callee, call.sent, Some(index)) };
            let from_receive = Strand { begin: call.received, first_row: None, sent: call.sent, ..whole };
            self.add(if whole.begin >= call.sent { whole } else { from_receive });
        }
    }

    fn add_receivers(&mut self, send: RowId, sender: usize, survey: &Survey) {
        let (model, sent) = (self.model, self.model.row(send).start);
        let begins = survey.owned_by(send).map(|task| model.extent(task).from);
        let received = begins.chain(model.receives_of(send).iter().map(|&id| model.row(id).start)).min();
        self.backlog.add_link(sent, received);
        for task in survey.owned_by(send) {
            self.add(self.whole_task(task, sent, Some(sender)));
        }
        let receives = model.receives_of(send).iter().map(|&id| (id, model.row(id)));
        for (id, receive) in
            receives.filter(|(_, receive)| !receive.has(flag::ADOPTS) && receive.parent != NONE)
        {
            let whole = self.whole_task(model.task_of(receive.parent), sent, Some(sender));
            let from_receive =
                Strand { begin: receive.start, first_row: Some(id), sent: sent.min(receive.start), ..whole };
            self.add(if whole.begin >= sent { whole } else { from_receive });
        }
    }

    fn add(&mut self, strand: Strand) {
        let (index, known) = (self.all.len(), self.by_task.entry(strand.task).or_default());
        if known.last().is_some_and(|&last| last == 0 || self.all[last].begin == strand.begin) {
            return;
        }
        known.push(index);
        self.all.push(strand);
        if self.model.outcome(strand.task).is_final() {
            self.ended.push((self.model.extent(strand.task).until, index));
        }
    }

    /// The strand that a row lies in, as of `time`.
    pub fn around(&self, row: RowId, time: Nanos) -> Option<usize> {
        self.model.and_around(row).find_map(|id| {
            let of_task = self.by_task.get(&self.model.task_of(id))?;
            of_task[..of_task.partition_point(|&index| self.all[index].begin < time)].last().copied()
        })
    }

    /// The last strand that ended within a wait, or else the first that did just after it. A task that replies
    /// before it ends can be overtaken by the one that waited. It is never the waiter, nor one that led to that.
    pub fn ending_with(&self, wait: Interval, waiter: usize) -> Option<(Nanos, usize)> {
        let is_other = |&&(_, index): &&(Nanos, usize)| {
            std::iter::successors(Some(waiter), |&own| self.all[own].sender).all(|own| own != index)
        };
        let (within, later) = self.ended.split_at(self.ended.partition_point(|&(end, _)| end <= wait.until));
        let next = later.iter().find(is_other).filter(|&&(end, index)| {
            (end - wait.until).0 <= wait.length().0 / 100 && self.all[index].begin < wait.until
        });
        let last = within.iter().rfind(is_other).filter(|&&(end, _)| end > wait.from);
        [last, next].into_iter().flatten().min_by_key(|(end, _)| end.0.abs_diff(wait.until.0)).copied()
    }

    /// Whether a strand is one of a row of short jobs that went on through a wait, and past its end. One of those
    /// always ends with the wait, whatever that was for.
    pub fn is_in_backlog(&self, index: usize, wait: Interval) -> bool {
        const SEVERAL: usize = 3;
        let strand = self.all[index];
        let ended_by = |time: Nanos| self.ended.partition_point(|&(end, _)| end <= time);
        self.backlog.queued_at(wait.until) >= SEVERAL
            && self.backlog.goes_on_after(self.model, &strand, wait.until)
            && ended_by(wait.until) - ended_by(wait.from) >= SEVERAL
            && !is_most_of(self.model.extent(strand.task).shared_with(wait), wait)
    }

    /// The innermost future that `task` could not end without, just before `time`.
    pub fn awaited_at(&self, task: RowId, time: Nanos) -> RowId {
        /// Futures of a damaged file may await each other.
        const DEEPEST: usize = 1000;
        let inner = |outer: &RowId| self.awaited.get(outer)?.at(self.model, time);
        std::iter::successors(Some(task), inner).take(DEEPEST).last().unwrap_or(task)
    }

    /// Since when a future that awaits no other at `time` has done so. Those inside are cancelled just before it.
    pub fn awaits_none_since(&self, future: RowId, time: Nanos) -> Nanos {
        let last = self.awaited.get(&future).and_then(|awaited| awaited.last_to_end(self.model, time));
        last.map_or(Nanos::ZERO, |last| self.model.extent(last).until)
    }
}
