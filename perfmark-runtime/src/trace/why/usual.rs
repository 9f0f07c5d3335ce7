//! Which other calls count as usual.

use super::explainer::Explainer;
use super::sample::Sample;
use crate::chunk::Outcome;
use crate::trace::model::{Model, RowId};
use crate::trace::{Summary, Task};
use crate::vocabulary::{HTTP_MODULE, Interval, Nanos};
use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// The paths of so many other calls are walked, spread evenly over the trace.
pub const SAMPLES: usize = 101;
/// They are chosen among so many of a name.
const CANDIDATES: usize = 4 * SAMPLES;
/// Fewer calls than this are too few to be choosy among.
pub const FEW: usize = 5;

/// A label, and the index of a recording.
type LabelInProcess = (u32, usize);

/// What has been found out about a trace's usual calls.
#[derive(Default)]
pub struct Usual {
    totals: OnceCell<Option<Summary>>,
    /// All tasks, by site.
    tasks: OnceCell<Vec<Vec<RowId>>>,
    /// The slow and stuck calls that snapshots were taken for.
    triggers: OnceCell<HashSet<RowId>>,
    candidates: RefCell<HashMap<LabelInProcess, Rc<[RowId]>>>,
    samples: RefCell<HashMap<RowId, Rc<Sample>>>,
}

impl Usual {
    pub fn beside_totals(totals: Summary, has_only_longest: bool) -> Self {
        let tasks = if has_only_longest { Vec::new().into() } else { OnceCell::new() };
        Self { totals: Some(totals).into(), tasks, ..Self::default() }
    }

    /// Calls of the task's site that have ended. If there are enough, only those with its sub-name, and only those
    /// among marks that are whole: a call that outlasted its ring's lap was kept for being long.
    fn candidates(&self, model: &Model, task: RowId) -> Rc<[RowId]> {
        let (label, recording) = (model.row(task).label, model.recording_of(task));
        let choose = || {
            let of_site =
                self.tasks.get_or_init(|| tasks_by_site(model)).get(model.label(task).site as usize);
            let mut calls = of_site.cloned().unwrap_or_default();
            if model.site(task).module() == HTTP_MODULE {
                // All routes of all services share a layer's site, and have nothing else in common.
                let service = |id| model.recordings[model.recording_of(id)].name();
                calls.retain(|&id| model.row(id).label == label && service(id) == service(task));
            }
            prefer(&mut calls, FEW + 1, |id| model.row(id).label == label);
            let stride = calls.len().div_ceil(CANDIDATES).max(1);
            let is_whole = |&id: &RowId| model.outcome(id) == Outcome::Finished && !model.start_is_lost(id);
            let mut calls = calls.into_iter().step_by(stride).filter(is_whole).collect();
            let has_gap = |id| model.coverage.gaps_in(model.track_of(id), model.extent(id)).next().is_some();
            prefer(&mut calls, FEW + 1, |id| !has_gap(id));
            calls.into()
        };
        self.candidates.borrow_mut().entry((label, recording)).or_insert_with(choose).clone()
    }

    /// A snapshot was taken for it or for a call around it, and the ring had lost the calls before it.
    pub fn was_kept_for_being_slow(&self, model: &Model, task: RowId) -> bool {
        let triggers = self.triggers.get_or_init(|| triggers(model));
        let time = model.extent(task);
        let and_before = Interval { from: time.from - time.length(), ..time };
        model.coverage.gaps_in(model.track_of(task), and_before).next().is_some()
            && outwards(model, task).any(|id| triggers.contains(&id))
    }
}

fn tasks_by_site(model: &Model) -> Vec<Vec<RowId>> {
    let mut tasks = vec![Vec::new(); model.sites.len()];
    for id in model.ids().filter(|&id| model.is_task(id)) {
        tasks[model.label(id).site as usize].push(id);
    }
    tasks
}

fn triggers(model: &Model) -> HashSet<RowId> {
    let over_limit = model.incidents.iter().filter(|row| model.incident(row).excess.is_some());
    over_limit.filter_map(|row| row.task).collect()
}

/// The task, and those that it was begun for.
fn outwards(model: &Model, task: RowId) -> impl Iterator<Item = RowId> {
    std::iter::successors(Some(task), |&id| model.outer_task(id))
}

/// Keeps only the better calls, if there are at least so many.
fn prefer(calls: &mut Vec<RowId>, enough: usize, is_better: impl Fn(RowId) -> bool) {
    if calls.iter().filter(|&&id| is_better(id)).nth(enough - 1).is_some() {
        calls.retain(|&id| is_better(id));
    }
}

impl Explainer<'_> {
    /// If there are enough, only those that were not caught in the same moment.
    pub(super) fn other_calls(&self, task: RowId) -> Vec<RowId> {
        let model = &*self.trace.model;
        let mut others = self.usual.candidates(model, task).to_vec();
        let own = model.extent(task);
        // A recursive call shares its time with those inside it.
        let is_within = |inner, outer| outwards(model, inner).any(|id| id == outer);
        others.retain(|&id| !(model.extent(id).touches(own) && (is_within(id, task) || is_within(task, id))));
        prefer(&mut others, FEW, |id| !model.extent(id).touches(own));
        others
    }

    pub(super) fn sample(&self, call: RowId) -> Rc<Sample> {
        let model = &*self.trace.model;
        let walk = || Rc::new(Sample::of(model, model.recording_of(call), &self.path_without_blame(call)));
        self.usual.samples.borrow_mut().entry(call).or_insert_with(walk).clone()
    }

    /// `None` unless they have several calls of it.
    pub(super) fn median_in_totals(&self, id: RowId) -> Option<Nanos> {
        let task = Task { trace: self.trace, id };
        let summary =
            self.usual.totals.get_or_init(|| Some(self.trace.stored_totals()?.summary())).as_ref()?;
        let site = summary.sites().iter().find(|row| row.site.place() == task.site().place())?;
        let sub_name = task.name().get(task.site().name().len() + 1..);
        let own = site.sub_names.iter().find(|row| row.name.is_some() && row.name.as_deref() == sub_name);
        let (calls, median) = own.map_or((site.calls - site.unknown, site.p50), |row| (row.calls, row.p50));
        (calls >= FEW as u64).then(|| median.into())
    }
}
