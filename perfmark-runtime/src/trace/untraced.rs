//! Time in which a thread was in no task.

use super::Trace;
use super::model::NONE;
use super::overview::{Origin, Overview};
use crate::chunk::Reader;
use crate::fold::Beginning;
use crate::vocabulary::{Interval, Nanos};

/// What tables call it.
pub const UNTRACED_NAME: &str = "(untraced)";

impl Trace {
    /// Between the outermost tasks of each track, and after the last. Where marks are missing, nothing counts.
    pub(super) fn untraced_time(&self) -> Nanos {
        let model = &*self.model;
        let mut untraced = Nanos::ZERO;
        for track in self.tracks() {
            let rows = model.tracks[track].rows.clone().map(|id| model.row(id));
            let outermost = rows.filter(|row| row.parent == NONE).map(|row| row.time());
            let mut last_end = None;
            for next in outermost.chain([Interval::since(self.end_of_track(track))]) {
                let Some(from) = last_end.replace(next.until) else { continue };
                let between = Interval { from, until: next.from };
                if model.coverage.gaps_in(track, between).next().is_none() {
                    untraced += between.shared_with(self.scope.time);
                }
            }
        }
        untraced
    }

    fn end_of_track(&self, track: usize) -> Nanos {
        let model = &*self.model;
        let recording = model.tracks[track].recording;
        model.shifts[recording].apply(model.track(track).end(&model.recordings[recording].timebase))
    }

    /// The time for which it has all marks of each track, added up. It needs no rows.
    fn covered_time(&self) -> Nanos {
        let model = &*self.model;
        let of_track = |track: usize| {
            let recording = model.tracks[track].recording;
            let mut reader = Reader::new(model.recordings[recording].timebase);
            let beginning = Beginning::of(model.track(track).runs().next()?, &mut reader);
            let from = model.shifts[recording].apply(beginning.time);
            let time = Interval { from, until: self.end_of_track(track) };
            let gaps: Nanos = model.coverage.gaps_in(track, time).map(|gap| gap.time.shared_with(time)).sum();
            Some(beginning.older_self_time + time.length() - gaps)
        };
        (0..model.tracks.len()).filter_map(of_track).sum()
    }
}

impl Overview {
    pub(super) fn untraced_time(&self) -> Nanos {
        if !matches!(self.origin, Origin::OwnMarks { .. }) {
            return self.parts.iter().map(|part| part.nanos(part.totals.untraced)).sum();
        }
        let self_times = self
            .parts
            .iter()
            .flat_map(|part| part.totals.stacks.iter().map(|node| part.nanos(node.self_time)));
        self.trace.covered_time() - self_times.sum()
    }
}
