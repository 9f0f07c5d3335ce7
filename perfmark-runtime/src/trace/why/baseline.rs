//! What a normal call does: the medians that a call's steps are set beside.

use super::explainer::Explainer;
use super::remote::waits_for_absent_callee;
use super::step::{Doubt, Evidence, Piece, StepKind};
use super::strands::time_of_call;
use crate::chunk::Outcome;
use crate::trace::model::{Model, RowId};
use crate::trace::{Summary, Task, Trace};
use crate::vocabulary::{HTTP_MODULE, Interval, Nanos, Order};
use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// The paths of so many other calls are walked, spread evenly over the trace.
const SAMPLES: usize = 101;
/// They are chosen among so many of a name.
const CANDIDATES: usize = 4 * SAMPLES;
/// Fewer calls than this are too few to be choosy among.
const FEW: usize = 5;
/// Once the samples have so many steps in all, a few of them must do.
const MOST_STEPS: usize = 100_000;

/// A task's site. All routes share a layer's site, so for a request it is also the label; without one, it is them all.
type Place = (u32, Option<u32>);

type Key = (StepKind, Place);

/// A label, and the index of a recording.
type LabelInProcess = (u32, usize);

/// The like steps of a path.
#[derive(Clone, Copy)]
pub struct Group {
    /// Indexes into the path.
    pub first: usize,
    pub longest: usize,
    /// How many steps, and in how many tasks.
    pub count: u64,
    pub calls: u64,
    pub total: Nanos,
    pub median: Option<Nanos>,
    /// By how much it exceeds a normal call's.
    pub excess: i128,
}

/// The kinds that only the scheduler's record, or only that of wakes, tells apart. Without it, all are the first.
fn family(kind: StepKind) -> &'static [StepKind] {
    use StepKind::*;
    match kind {
        Running | Blocked | Preempted => &[Running, Blocked, Preempted],
        Waiting | Ready => &[Waiting, Ready],
        Queued => &[Queued],
        Unknown => &[Unknown],
    }
}

fn is_coarse(piece: &Piece) -> bool {
    matches!(piece.doubt, Some(Doubt::NoScheduler | Doubt::NoWake))
}

fn difference(own: Nanos, usual: Option<Nanos>) -> i128 {
    i128::from(own.0) - i128::from(usual.unwrap_or_default().0)
}

fn key_of(model: &Model, piece: &Piece) -> Key {
    let route = (model.site(piece.task).module() == HTTP_MODULE).then(|| model.row(piece.task).label);
    (piece.kind, (model.label(piece.task).site, route))
}

/// Gives them in the order of their first steps, and the index of each piece's.
pub fn group(model: &Model, pieces: &[Piece]) -> (Vec<Group>, Vec<usize>) {
    let (mut groups, mut known, mut tasks) = (Vec::new(), HashMap::new(), HashSet::new());
    let indexes = pieces.iter().enumerate().map(|(at, piece)| {
        let index = *known.entry(key_of(model, piece)).or_insert(groups.len());
        if index == groups.len() {
            groups.push(Group {
                first: at,
                longest: at,
                count: 0,
                calls: 0,
                total: Nanos::ZERO,
                median: None,
                excess: 0,
            });
        }
        let group = &mut groups[index];
        group.count += 1;
        group.calls += u64::from(tasks.insert((index, piece.task)));
        group.total += piece.time.length();
        if piece.time.length() > pieces[group.longest].time.length() {
            group.longest = at;
        }
        index
    });
    let indexes = indexes.collect();
    (groups, indexes)
}

/// One of the other calls: the total of each of its like steps, and how many steps it has.
struct Sample {
    totals: HashMap<Key, Nanos>,
    steps: usize,
    length: Nanos,
    /// The kinds that stand for their whole families in it.
    coarse: Vec<StepKind>,
    /// It called another process, and the trace lacks that one's part.
    lacks_callee: bool,
}

impl Sample {
    fn of(model: &Model, pieces: &[Piece]) -> Self {
        let groups = group(model, pieces).0.into_iter();
        let mut totals: HashMap<Key, Nanos> = HashMap::new();
        for like in groups {
            let (kind, (site, route)) = key_of(model, &pieces[like.first]);
            *totals.entry((kind, (site, None))).or_default() += like.total;
            if route.is_some() {
                totals.insert((kind, (site, route)), like.total);
            }
        }
        let mut coarse = vec![StepKind::Running, StepKind::Waiting];
        coarse.retain(|&kind| pieces.iter().any(|piece| piece.kind == kind && is_coarse(piece)));
        let lacks_callee = pieces.iter().any(|piece| waits_for_absent_callee(model, piece));
        let length = pieces.iter().map(|piece| piece.time.length()).sum();
        Self { totals, steps: pieces.len(), length, coarse, lacks_callee }
    }

    fn total(&self, kinds: &[StepKind], place: Place) -> Nanos {
        kinds.iter().filter_map(|&kind| self.totals.get(&(kind, place))).copied().sum()
    }
}

/// What has been found out about a trace's usual calls.
#[derive(Default)]
pub struct Usual {
    totals: OnceCell<Option<Summary>>,
    /// All tasks, by site.
    tasks: OnceCell<Vec<Vec<RowId>>>,
    kept_for_being_slow: OnceCell<HashSet<RowId>>,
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
}

fn tasks_by_site(model: &Model) -> Vec<Vec<RowId>> {
    let mut tasks = vec![Vec::new(); model.sites.len()];
    for id in model.ids().filter(|&id| model.is_task(id)) {
        tasks[model.label(id).site as usize].push(id);
    }
    tasks
}

/// Where marks are lost, a call that triggered a snapshot may be in the trace for that reason alone.
fn kept_for_being_slow(trace: &Trace) -> HashSet<RowId> {
    if trace.lost_marks() == 0 {
        return HashSet::new();
    }
    let slow = trace.model.incidents.iter().filter(|row| trace.model.incident(row).excess.is_some());
    slow.filter_map(|row| row.task).collect()
}

/// Keeps only the better calls, if there are at least so many.
fn prefer(calls: &mut Vec<RowId>, enough: usize, is_better: impl Fn(RowId) -> bool) {
    if calls.iter().filter(|&&id| is_better(id)).nth(enough - 1).is_some() {
        calls.retain(|&id| is_better(id));
    }
}

impl Explainer<'_> {
    /// None that was kept with another slow call. If there are enough, only those that were not caught in the same moment.
    fn other_calls(&self, task: RowId) -> Vec<RowId> {
        let model = &*self.trace.model;
        let mut others = self.usual.candidates(model, task).to_vec();
        let slow = self.usual.kept_for_being_slow.get_or_init(|| kept_for_being_slow(self.trace));
        let outwards = |inner| std::iter::successors(Some(inner), |&id| model.outer_task(id));
        if !slow.is_empty() {
            let slow_call_of = |inner| outwards(inner).find(|id| slow.contains(id));
            let own_call = slow_call_of(task);
            others.retain(|&id| slow_call_of(id).is_none_or(|call| Some(call) == own_call));
        }
        let own = model.extent(task);
        // A recursive call shares its time with those inside it.
        let is_within = |inner, outer| outwards(inner).any(|id| id == outer);
        others.retain(|&id| !(model.extent(id).touches(own) && (is_within(id, task) || is_within(task, id))));
        prefer(&mut others, FEW, |id| !model.extent(id).touches(own));
        others
    }

    fn sample(&self, call: RowId) -> Rc<Sample> {
        let walk = || Rc::new(Sample::of(&self.trace.model, &self.path_without_blame(call)));
        self.usual.samples.borrow_mut().entry(call).or_insert_with(walk).clone()
    }

    /// `None` unless they have several calls of it.
    fn median_in_totals(&self, id: RowId) -> Option<Nanos> {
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

pub struct Baseline<'a> {
    explainer: &'a Explainer<'a>,
    pub median: Option<Nanos>,
    samples: Vec<Rc<Sample>>,
    /// The median of their lengths.
    sampled_length: Option<Nanos>,
    /// That of the call.
    recording: usize,
}

impl<'a> Baseline<'a> {
    pub fn of(explainer: &'a Explainer<'a>, task: RowId, time: Interval) -> Self {
        let model = &*explainer.trace.model;
        let others = explainer.other_calls(task);
        let is_queued = time.from < model.extent(task).from;
        let of_trace = || median(others.iter().map(|&other| time_of_call(model, other).length()).collect());
        // The totals do not count the time before a first poll.
        let median = explainer.median_in_totals(task).filter(|_| !is_queued).or_else(of_trace);

        let (mut samples, mut steps) = (Vec::new(), 0);
        let count = others.len().min(SAMPLES);
        // In an order that is spread evenly wherever it is cut off.
        for turn in (0..SAMPLES).map(|turn| turn * 39 % SAMPLES).filter(|&turn| turn < count) {
            let sample = explainer.sample(others[turn * others.len() / count]);
            steps += sample.steps;
            samples.push(sample);
            if steps > MOST_STEPS && samples.len() >= FEW {
                break;
            }
        }
        let sampled_length = self::median(samples.iter().map(|sample| sample.length).collect());
        Self { explainer, median, samples, sampled_length, recording: model.recording_of(task) }
    }

    /// As [`group`], with their medians.
    pub fn groups(&self, pieces: &[Piece]) -> (Vec<Group>, Vec<usize>) {
        let model = &*self.explainer.trace.model;
        let (mut groups, indexes) = group(model, pieces);
        let own = Sample::of(model, pieces);
        for group in &mut groups {
            let longest = &pieces[group.longest];
            self.compare(group, longest, key_of(model, longest).1, &own);
        }
        self.share_excess_among_routes(&mut groups, pieces, &own);
        let mut largest: Vec<&mut Group> = groups.iter_mut().collect();
        largest.order_by_key(|group| std::cmp::Reverse(group.total));
        for group in largest.into_iter().take(FEW) {
            let longest = &pieces[group.longest];
            let (kind, (site, route)) = key_of(model, longest);
            if self.is_seldom_on_path(longest, (site, route))
                && kind != StepKind::Queued
                && let Some(median) = self.median_of_whole_task(group, longest.task)
                // What takes longer than a whole usual call is no part of one: only slow calls go that way.
                && self.median.is_none_or(|of_call| median <= of_call)
            {
                if self.is_seldom_on_path(longest, (site, None)) {
                    (group.median, group.excess) = (Some(median), difference(group.total, Some(median)));
                } else if group.excess <= difference(group.total, Some(Nanos(median.0 / 2))) {
                    // Its route took the place of another. One that came on top of the others is usually not there.
                    group.median = Some(median);
                }
            }
        }
        (groups, indexes)
    }

    /// A call may wait for one route where others wait for another. So a layer's routes have only as much excess as
    /// they have together, and those with the longest steps have it first.
    fn share_excess_among_routes(&self, groups: &mut [Group], pieces: &[Piece], own: &Sample) {
        let model = &*self.explainer.trace.model;
        let mut longest_first: Vec<&mut Group> = groups.iter_mut().collect();
        longest_first.order_by_key(|group| std::cmp::Reverse(pieces[group.longest].time.length()));
        let mut unshared: HashMap<(StepKind, u32), i128> = HashMap::new();
        for group in longest_first {
            let longest = &pieces[group.longest];
            let (kind, (site, Some(_))) = key_of(model, longest) else { continue };
            let left = unshared.entry((kind, site)).or_insert_with(|| {
                let mut all = Group { total: own.total(&[kind], (site, None)), ..*group };
                self.compare(&mut all, longest, (site, None), own);
                all.excess
            });
            group.excess = group.excess.min(*left);
            *left -= group.excess.max(0);
        }
    }

    fn compare(&self, group: &mut Group, longest: &Piece, place: Place, own: &Sample) {
        let family = family(longest.kind);
        let samples: Vec<&Sample> = self.samples_for(longest).map(Rc::as_ref).collect();
        let of_family = median_total(&samples, family, place);
        group.median = match is_coarse(longest) {
            true => of_family,
            false => median_of_kind(&samples, longest.kind, place),
        };
        group.excess = difference(group.total, group.median);
        if group.median.is_none() {
            group.excess = group.excess.min(difference(own.total(family, place), of_family));
        }
        // No step usually takes longer than the whole call. If it seems to, the other process kept only slow calls.
        if let (Some(of_step), Some(of_call)) = (of_family, self.sampled_length)
            && is_clearly_more(of_step, of_call)
        {
            (group.median, group.excess) = (None, difference(group.total, Some(of_call)));
        }
    }

    /// A step of a call to another process is set only beside calls whose paths lead there too.
    fn samples_for(&self, piece: &Piece) -> impl Iterator<Item = &Rc<Sample>> {
        let model = &*self.explainer.trace.model;
        let is_remote = piece.doubt == Some(Doubt::Network)
            || matches!(piece.evidence, Evidence::Replied(_))
            || model.recording_of(piece.task) != self.recording;
        self.samples.iter().filter(move |sample| !(is_remote && sample.lacks_callee))
    }

    /// As one of many jobs is, which run side by side.
    fn is_seldom_on_path(&self, piece: &Piece, place: Place) -> bool {
        let has_it = |sample: &&Rc<Sample>| sample.totals.keys().any(|&(_, own)| own == place);
        self.samples_for(piece).filter(has_it).count() <= self.samples_for(piece).count() / 2
    }

    /// Without like steps in other calls, those that are nearly all of one task can still be set beside that task's median.
    fn median_of_whole_task(&self, group: &Group, task: RowId) -> Option<Nanos> {
        let length = |id| self.explainer.trace.model.extent(id).length();
        let of_trace = || median(self.explainer.other_calls(task).into_iter().map(length).collect());
        let is_whole_task = group.total.0.abs_diff(length(task).0) <= length(task).0 / 10;
        is_whole_task.then(|| self.explainer.median_in_totals(task).or_else(of_trace))?
    }
}

fn median_total(samples: &[&Sample], kinds: &[StepKind], place: Place) -> Option<Nanos> {
    median(samples.iter().map(|sample| sample.total(kinds, place)).collect())
}

/// Only calls in which the kind was told apart can say, and only if they are like the rest. Where each call starts a
/// thread, say, the scheduler's record may cover none but the slow ones.
fn median_of_kind(samples: &[&Sample], kind: StepKind, place: Place) -> Option<Nanos> {
    let family = family(kind);
    let fine: Vec<&Sample> =
        samples.iter().copied().filter(|sample| !sample.coarse.contains(&family[0])).collect();
    let (of_fine, of_all) = (median_total(&fine, family, place)?, median_total(samples, family, place)?);
    if is_clearly_more(of_fine, of_all) || is_clearly_more(of_all, of_fine) {
        return None;
    }
    median_total(&fine, &[kind], place)
}

/// By over a quarter, which leaves room for the chance in a sample.
fn is_clearly_more(time: Nanos, other: Nanos) -> bool {
    time.0.saturating_sub(other.0) > other.0 / 4
}

/// By nearest rank, as in a summary.
fn median(mut times: Vec<Nanos>) -> Option<Nanos> {
    let middle = times.len().checked_sub(1)? / 2;
    Some(*times.select_nth_unstable(middle).1)
}
