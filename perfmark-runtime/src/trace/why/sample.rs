//! The path of one of the other calls, and medians over many. Some lack what a median needs, and those that are left
//! may be unlike the rest.

use super::like_steps::{Key, Place, group, key_of};
use super::remote::waits_for_absent_callee;
use super::step::{Doubt, Evidence, Piece, StepKind};
use crate::trace::model::Model;
use crate::vocabulary::Nanos;
use std::collections::HashMap;
use std::rc::Rc;

/// The kinds that only the scheduler's record, or only that of wakes, tells apart. Without it, all are the first.
pub fn family(kind: StepKind) -> &'static [StepKind] {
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

/// Whether a step is part of a call from `recording` to another process.
pub fn is_remote(model: &Model, recording: usize, piece: &Piece) -> bool {
    piece.doubt == Some(Doubt::Network)
        || matches!(piece.evidence, Evidence::Replied(_))
        || model.recording_of(piece.task) != recording
}

/// One of the other calls: the total of each of its like steps, and how many steps it has.
#[derive(Clone)]
pub struct Sample {
    totals: HashMap<Key, Nanos>,
    pub steps: usize,
    /// How long it waited for other processes, whether or not the trace has their parts.
    pub remote_time: Nanos,
    /// The kinds that stand for their whole families in it.
    coarse: Vec<StepKind>,
    /// It called another process, and the trace lacks that one's part.
    lacks_callee: bool,
}

impl Sample {
    /// `recording` is that of the call.
    pub fn of(model: &Model, recording: usize, pieces: &[Piece]) -> Self {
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
        let remote = pieces
            .iter()
            .filter(|piece| is_remote(model, recording, piece) || waits_for_absent_callee(model, piece));
        let remote_time = remote.map(|piece| piece.time.length()).sum();
        Self { totals, steps: pieces.len(), remote_time, coarse, lacks_callee }
    }

    fn scaled(&self, scale: Scale) -> Self {
        let totals = self.totals.iter().map(|(&key, &total)| (key, scale.apply(total))).collect();
        Self { totals, remote_time: scale.apply(self.remote_time), ..self.clone() }
    }

    pub fn total(&self, kinds: &[StepKind], place: Place) -> Nanos {
        kinds.iter().filter_map(|&kind| self.totals.get(&(kind, place))).copied().sum()
    }
}

/// What shortens or lengthens `from` to `to`.
#[derive(Clone, Copy)]
pub struct Scale {
    pub from: Nanos,
    pub to: Nanos,
}

impl Scale {
    fn apply(self, time: Nanos) -> Nanos {
        let scaled = u128::from(time.0) * u128::from(self.to.0) / u128::from(self.from.0.max(1));
        Nanos(scaled.try_into().unwrap_or(u64::MAX))
    }
}

/// By more than the chance in a sample explains.
fn is_much_longer(time: Nanos, other: Nanos) -> bool {
    (time - other).0 > other.0 / 2
}

/// How long a step usually takes.
#[derive(Clone, Copy)]
pub enum UsualTime {
    Median(Nanos),
    /// From calls that are not usual. It ranks the steps, and is not shown.
    Estimate(Nanos),
}

pub struct Samples {
    calls: Vec<Rc<Sample>>,
    /// They are slow calls, scaled down to stand in for usual ones.
    pub are_scaled: bool,
}

impl Samples {
    pub fn new(calls: Vec<Rc<Sample>>) -> Self {
        Self { calls, are_scaled: false }
    }

    pub fn scaled(&self, scale: Scale) -> Self {
        Self { calls: self.calls.iter().map(|call| Rc::new(call.scaled(scale))).collect(), are_scaled: true }
    }

    fn only(&self, is_wanted: impl Fn(&Sample) -> bool) -> Self {
        let calls = self.calls.iter().filter(|call| is_wanted(call)).cloned().collect();
        Self { calls, are_scaled: self.are_scaled }
    }

    /// Those whose paths lead into the processes that they called. Such a process may have kept only its slow calls.
    pub fn with_callees(&self) -> Self {
        let whole = self.only(|call| !call.lacks_callee);
        match (whole.median_remote_time(), self.median_remote_time()) {
            (Some(from), Some(to)) if is_much_longer(from, to) => whole.scaled(Scale { from, to }),
            _ => whole,
        }
    }

    pub fn median_total(&self, kinds: &[StepKind], place: Place) -> Option<Nanos> {
        median(self.calls.iter().map(|call| call.total(kinds, place)).collect())
    }

    pub fn median_remote_time(&self) -> Option<Nanos> {
        median(self.calls.iter().map(|call| call.remote_time).collect())
    }

    /// As one of many jobs is, which run side by side.
    pub fn seldom_have(&self, place: Place) -> bool {
        let having = self.calls.iter().filter(|call| call.totals.keys().any(|&(_, own)| own == place));
        having.count() <= self.calls.len() / 2
    }

    /// For the steps of a place that are like `step`.
    pub fn usual_time(&self, step: &Piece, place: Place) -> Option<UsualTime> {
        let family = family(step.kind);
        let of_family = self.median_total(family, place)?;
        if is_coarse(step) {
            return Some(self.as_usual(of_family));
        }
        // The calls in which kinds were told apart give only this one's share. They may be unlike the rest: where each
        // call starts a thread, the scheduler's record may cover none but the slow ones.
        let fine = self.only(|call| !call.coarse.contains(&family[0]));
        let of_fine = fine.median_total(family, place)?;
        let time = Scale { from: of_fine, to: of_family }.apply(fine.median_total(&[step.kind], place)?);
        let are_unlike = is_much_longer(of_fine, of_family) || is_much_longer(of_family, of_fine);
        Some(if are_unlike { UsualTime::Estimate(time) } else { self.as_usual(time) })
    }

    fn as_usual(&self, time: Nanos) -> UsualTime {
        if self.are_scaled { UsualTime::Estimate(time) } else { UsualTime::Median(time) }
    }
}

/// By nearest rank, as in a summary.
pub fn median(mut times: Vec<Nanos>) -> Option<Nanos> {
    let middle = times.len().checked_sub(1)? / 2;
    Some(*times.select_nth_unstable(middle).1)
}
