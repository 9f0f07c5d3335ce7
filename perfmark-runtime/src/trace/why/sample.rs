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

pub fn is_coarse(piece: &Piece) -> bool {
    matches!(piece.doubt, Some(Doubt::NoScheduler | Doubt::NoWake))
}

/// Whether a step is part of a call from `recording` to another process.
pub fn is_remote(model: &Model, recording: usize, piece: &Piece) -> bool {
    piece.doubt == Some(Doubt::Network)
        || matches!(piece.evidence, Evidence::Replied(_))
        || model.recording_of(piece.task) != recording
}

/// One of the other calls: the total of each of its like steps, and how many steps it has.
pub struct Sample {
    pub totals: HashMap<Key, Nanos>,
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

    pub fn total(&self, kinds: &[StepKind], place: Place) -> Nanos {
        kinds.iter().filter_map(|&kind| self.totals.get(&(kind, place))).copied().sum()
    }
}

pub fn median_total(samples: &[Rc<Sample>], kinds: &[StepKind], place: Place) -> Option<Nanos> {
    median(samples.iter().map(|sample| sample.total(kinds, place)).collect())
}

pub fn median_remote_time(samples: &[Rc<Sample>]) -> Option<Nanos> {
    median(samples.iter().map(|sample| sample.remote_time).collect())
}

/// Those whose paths lead into the processes that they called. `None` if they waited half as long again as is usual:
/// then those processes kept only their slow calls.
pub fn usual_with_callees(samples: &[Rc<Sample>]) -> Option<Vec<Rc<Sample>>> {
    let whole: Vec<_> = samples.iter().filter(|sample| !sample.lacks_callee).cloned().collect();
    match (median_remote_time(&whole), median_remote_time(samples)) {
        (Some(of_whole), Some(of_all)) if (of_whole - of_all).0 > of_all.0 / 2 => None,
        _ => Some(whole),
    }
}

pub enum UsualTime {
    Median(Nanos),
    /// It ranks the steps, and is not shown.
    Estimate(Option<Nanos>),
}

/// Only calls in which the kind was told apart can say, and they may be unlike the rest: where each call starts a thread,
/// the scheduler's record may cover none but the slow ones. Then they give only the kind's share of its family's time.
pub fn usual_time_of_kind(
    samples: &[Rc<Sample>],
    kind: StepKind,
    place: Place,
    of_family: Nanos,
) -> UsualTime {
    let family = family(kind);
    let fine: Vec<_> = samples.iter().filter(|sample| !sample.coarse.contains(&family[0])).cloned().collect();
    let (Some(part), Some(whole)) = (median_total(&fine, &[kind], place), median_total(&fine, family, place))
    else {
        return UsualTime::Estimate(None);
    };
    if whole.0.abs_diff(of_family.0) <= of_family.0 / 10 {
        return UsualTime::Median(part);
    }
    let scaled = (u128::from(of_family.0) * u128::from(part.0)).checked_div(whole.0.into());
    // A part is at most its whole, so it fits.
    UsualTime::Estimate(scaled.map(|time| Nanos(time as u64)))
}

/// By nearest rank, as in a summary.
pub fn median(mut times: Vec<Nanos>) -> Option<Nanos> {
    let middle = times.len().checked_sub(1)? / 2;
    Some(*times.select_nth_unstable(middle).1)
}
