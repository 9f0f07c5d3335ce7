//! What a normal call does: the medians that a call's steps are set beside.

use super::explainer::Explainer;
use super::like_steps::{Group, Place, group, key_of};
use super::sample::{Sample, Samples, Scale, UsualTime, family, is_remote, median};
use super::step::{Piece, StepKind};
use super::strands::time_of_call;
use super::usual::{FEW, SAMPLES};
use crate::trace::model::RowId;
use crate::vocabulary::{Interval, Nanos, Order};
use std::collections::HashMap;

/// Once the samples have so many steps in all, a few of them must do.
const MOST_STEPS: usize = 100_000;

fn difference(own: Nanos, usual: Option<Nanos>) -> i128 {
    i128::from(own.0) - i128::from(usual.unwrap_or_default().0)
}

fn sample_evenly(explainer: &Explainer<'_>, calls: &[RowId]) -> Samples {
    let (mut samples, mut steps) = (Vec::new(), 0);
    let count = calls.len().min(SAMPLES);
    // In an order that is spread evenly wherever it is cut off.
    for turn in (0..SAMPLES).map(|turn| turn * 39 % SAMPLES).filter(|&turn| turn < count) {
        let sample = explainer.sample(calls[turn * calls.len() / count]);
        steps += sample.steps;
        samples.push(sample);
        if steps > MOST_STEPS && samples.len() >= FEW {
            break;
        }
    }
    Samples::new(samples)
}

/// Whether most of them were, so that their median is a slow call's.
fn were_kept_for_being_slow(explainer: &Explainer<'_>, calls: &[RowId]) -> bool {
    let model = &*explainer.trace.model;
    let slow = calls.iter().filter(|&&call| explainer.usual.was_kept_for_being_slow(model, call));
    slow.count() > calls.len() / 2
}

pub struct Baseline<'a> {
    explainer: &'a Explainer<'a>,
    pub median: Option<Nanos>,
    samples: Samples,
    /// Those of them that a step in another process is set beside.
    with_callees: Samples,
    /// That of the call.
    recording: usize,
}

impl<'a> Baseline<'a> {
    pub fn of(explainer: &'a Explainer<'a>, task: RowId, time: Interval) -> Self {
        let model = &*explainer.trace.model;
        let others = explainer.other_calls(task);
        let is_queued = time.from < model.extent(task).from;
        let of_others = median(others.iter().map(|&other| time_of_call(model, other).length()).collect());
        let mut samples = sample_evenly(explainer, &others);
        if let Some(length) = of_others.filter(|_| were_kept_for_being_slow(explainer, &others)) {
            // Usual calls are lost. Steps that the slow ones share may be usual or be the cause, so each counts for half.
            samples = samples.scaled(Scale { from: length, to: Nanos(length.min(time.length()).0 / 2) });
        }
        // The totals do not count the time before a first poll.
        let in_totals = explainer.median_in_totals(task).filter(|_| !is_queued);
        let median = in_totals.or(of_others.filter(|_| !samples.are_scaled));
        let with_callees = samples.with_callees();
        Self { explainer, median, samples, with_callees, recording: model.recording_of(task) }
    }

    /// As [`group`], with their medians.
    pub fn groups(&self, pieces: &[Piece]) -> (Vec<Group>, Vec<usize>) {
        let model = &*self.explainer.trace.model;
        let (mut groups, indexes) = group(model, pieces);
        let own = Sample::of(model, self.recording, pieces);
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
            let samples = self.samples_for(longest);
            if samples.seldom_have((site, route))
                && kind != StepKind::Queued
                && !samples.are_scaled
                && let Some(median) = self.median_of_whole_task(group, longest.task)
                // What takes longer than a whole usual call is no part of one: only slow calls go that way.
                && self.median.is_none_or(|of_call| median <= of_call)
            {
                if samples.seldom_have((site, None)) {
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
        let (samples, family) = (self.samples_for(longest), family(longest.kind));
        let usual;
        (group.median, usual) = match samples.usual_time(longest, place) {
            Some(UsualTime::Median(median)) => (Some(median), Some(median)),
            Some(UsualTime::Estimate(estimate)) => (None, Some(estimate)),
            None => (None, None),
        };
        group.excess = difference(group.total, usual);
        if group.median.is_some() {
            return;
        }
        // It has no more excess than what it is part of: its family, and the wait for another process.
        let of_family = samples.median_total(family, place);
        group.excess = group.excess.min(difference(own.total(family, place), of_family));
        if self.is_remote(longest) {
            group.excess = group.excess.min(difference(own.remote_time, self.samples.median_remote_time()));
        }
    }

    fn is_remote(&self, piece: &Piece) -> bool {
        is_remote(&self.explainer.trace.model, self.recording, piece)
    }

    fn samples_for(&self, piece: &Piece) -> &Samples {
        if self.is_remote(piece) { &self.with_callees } else { &self.samples }
    }

    /// Without like steps in other calls, those that are nearly all of one task can still be set beside that task's median.
    fn median_of_whole_task(&self, group: &Group, task: RowId) -> Option<Nanos> {
        let length = |id| self.explainer.trace.model.extent(id).length();
        let of_trace = || median(self.explainer.other_calls(task).into_iter().map(length).collect());
        let is_whole_task = group.total.0.abs_diff(length(task).0) <= length(task).0 / 10;
        is_whole_task.then(|| self.explainer.median_in_totals(task).or_else(of_trace))?
    }
}
