//! What a normal call does: the medians that a call's steps are set beside.

use super::step::{Piece, StepKind};
use super::strands::{Links, time_of_call};
use super::walk::Walk;
use crate::chunk::Outcome;
use crate::trace::Task;
use crate::trace::model::{Model, RowId};
use crate::vocabulary::{Interval, Nanos};
use std::collections::HashMap;

/// The paths of so many other calls are walked, spread evenly over the trace.
const SAMPLES: usize = 101;
/// Fewer calls than this are too few to be choosy among.
const FEW: usize = 5;
/// Once the samples have so many steps in all, a few of them must do.
const MOST_STEPS: usize = 100_000;

/// The kind, and the site of the task.
type Key = (StepKind, u32);

/// The like steps of a path.
#[derive(Clone, Copy)]
pub struct Group {
    /// Indexes into the path.
    pub first: usize,
    pub longest: usize,
    pub count: u64,
    pub total: Nanos,
    pub median: Option<Nanos>,
}

impl Group {
    pub fn excess(&self) -> (i128, Nanos) {
        (i128::from(self.total.0) - i128::from(self.median.unwrap_or_default().0), self.total)
    }
}

fn key_of(model: &Model, piece: &Piece) -> Key {
    (piece.kind, model.label(piece.task).site)
}

/// Gives them in the order of their first steps, and the index of each piece's.
pub fn group(model: &Model, pieces: &[Piece]) -> (Vec<Group>, Vec<usize>) {
    let (mut groups, mut known) = (Vec::new(), HashMap::new());
    let indexes = pieces.iter().enumerate().map(|(at, piece)| {
        let index = *known.entry(key_of(model, piece)).or_insert(groups.len());
        if index == groups.len() {
            groups.push(Group { first: at, longest: at, count: 0, total: Nanos::ZERO, median: None });
        }
        let group = &mut groups[index];
        group.count += 1;
        group.total += piece.time.length();
        if piece.time.length() > pieces[group.longest].time.length() {
            group.longest = at;
        }
        index
    });
    let indexes = indexes.collect();
    (groups, indexes)
}

pub struct Baseline<'a> {
    task: Task<'a>,
    pub median: Option<Nanos>,
    /// For each sample, the total of its like steps.
    samples: Vec<HashMap<Key, Nanos>>,
}

impl<'a> Baseline<'a> {
    pub fn of(task: Task<'a>, links: &Links, time: Interval) -> Self {
        let model = &*task.trace.model;
        let others = other_calls(task);
        let is_queued = time.from < model.extent(task.id).from;
        let of_trace = || median(others.iter().map(|&other| time_of_call(model, other).length()).collect());
        // The totals do not count the time before a first poll.
        let median = median_in_totals(task).filter(|_| !is_queued).or_else(of_trace);

        let (mut samples, mut steps) = (Vec::new(), 0);
        let count = others.len().min(SAMPLES);
        // In an order that is spread evenly wherever it is cut off.
        for turn in (0..SAMPLES).map(|turn| turn * 39 % SAMPLES).filter(|&turn| turn < count) {
            let other = others[turn * others.len() / count];
            let pieces = Walk::new(model, links, other, time_of_call(model, other)).run();
            let totals =
                group(model, &pieces).0.into_iter().map(|all| (key_of(model, &pieces[all.first]), all.total));
            samples.push(totals.collect());
            steps += pieces.len();
            if steps > MOST_STEPS && samples.len() >= FEW {
                break;
            }
        }
        Self { task, median, samples }
    }

    /// As [`group`], with their medians.
    pub fn groups(&self, pieces: &[Piece]) -> (Vec<Group>, Vec<usize>) {
        let model = &*self.task.trace.model;
        let (mut groups, indexes) = group(model, pieces);
        for group in &mut groups {
            let key = key_of(model, &pieces[group.first]);
            let totals = self.samples.iter().map(|sample| sample.get(&key).copied().unwrap_or_default());
            group.median = median(totals.collect());
        }
        if self.samples.is_empty() {
            let mut largest: Vec<&mut Group> = groups.iter_mut().collect();
            largest.sort_by_key(|group| std::cmp::Reverse(group.total));
            for group in largest.into_iter().take(FEW) {
                group.median = self.median_of_whole_task(group, pieces[group.longest].task);
            }
        }
        (groups, indexes)
    }

    /// Without like calls, steps that are nearly all of one task can still be set beside that task's median.
    fn median_of_whole_task(&self, group: &Group, id: RowId) -> Option<Nanos> {
        let task = Task { id, ..self.task };
        let of_trace = || median(other_calls(task).iter().map(|&id| Task { id, ..task }.nanos()).collect());
        let is_whole_task = group.total.0.abs_diff(task.nanos().0) <= task.nanos().0 / 10;
        is_whole_task.then(|| median_in_totals(task).or_else(of_trace))?
    }
}

/// By nearest rank, as in a summary.
fn median(mut times: Vec<Nanos>) -> Option<Nanos> {
    let middle = times.len().checked_sub(1)? / 2;
    Some(*times.select_nth_unstable(middle).1)
}

/// The calls of its site that have ended. If there are enough, only those with its
/// sub-name, and only those that were not caught in the same moment.
fn other_calls(task: Task<'_>) -> Vec<RowId> {
    let (model, own) = (&*task.trace.model, task.trace.model.row(task.id).label);
    let is_of_site: Vec<bool> =
        model.labels.iter().map(|label| label.site == model.label(task.id).site).collect();
    let is_whole = |&id: &RowId| {
        model.is_task(id)
            && id != task.id
            && model.outcome(id) == Outcome::Finished
            && !model.start_is_lost(id)
    };
    let of_site =
        model.ids().filter(|&id| model.row(id).is_of_task() && is_of_site[model.row(id).label as usize]);
    let mut others: Vec<RowId> = of_site.filter(is_whole).collect();
    let mut prefer = |is_better: &dyn Fn(&RowId) -> bool| {
        if others.iter().copied().filter(is_better).nth(FEW - 1).is_some() {
            others.retain(is_better);
        }
    };
    prefer(&|&id| model.row(id).label == own);
    prefer(&|&id| !model.extent(id).touches(model.extent(task.id)));
    others
}

/// `None` unless they have several calls of it.
fn median_in_totals(task: Task<'_>) -> Option<Nanos> {
    let summary = task.trace.stored_totals()?.summary();
    let site = summary.sites().iter().find(|row| row.site.place() == task.site().place())?;
    let sub_name = task.name().get(task.site().name().len() + 1..);
    let own = site.sub_names.iter().find(|row| row.name.is_some() && row.name.as_deref() == sub_name);
    let (calls, median) = own.map_or((site.calls - site.unknown, site.p50), |row| (row.calls, row.p50));
    (calls >= FEW as u64).then(|| median.into())
}
