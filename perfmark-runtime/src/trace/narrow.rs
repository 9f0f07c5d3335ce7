//! Narrowing a trace by thread or by time.

use super::model::RowId;
use super::scope::Narrowing;
use super::{RowSet, Thread, Trace};
use crate::chunk::Outcome;
use crate::fold::{Cause, Loss};
use crate::vocabulary::{Interval, Nanos};
use std::time::Duration;

impl Trace {
    /// What happened on the threads that `wanted` accepts.
    #[must_use]
    pub fn on_threads(&self, mut wanted: impl FnMut(Thread<'_>) -> bool) -> Self {
        let model = &*self.model;
        let chosen: Vec<bool> =
            (0..model.tracks.len()).map(|track| wanted(Thread { model, track })).collect();
        let tracks = model.tracks.iter().zip(&chosen).filter(|(_, chosen)| **chosen);
        let narrowing = Narrowing {
            rows: RowSet::of_ranges(tracks.map(|(track, _)| track.rows.clone())),
            // Nothing is known of evicted threads, so any of them may have been wanted.
            owns_loss: |loss: &Loss| loss.track.map_or(loss.cause != Cause::Homeless, |track| chosen[track]),
            time: model.time,
        };
        self.with_scope(self.scope.narrowed(model, narrowing))
    }

    /// The last moments before the dump. A task that reaches into them is kept whole.
    #[must_use]
    pub fn last(&self, duration: Duration) -> Self {
        self.between(Interval::since(self.model.time.until - Nanos::from(duration)))
    }

    /// The same for any stretch of time.
    pub(crate) fn between(&self, time: Interval) -> Self {
        let model = &*self.model;
        let Interval { from: since, until } = time;
        // Rings are read one after another, so what was still going on may end a moment before the trace.
        let is_going_on = |task: RowId| {
            model.recordings.len() == 1
                && model.outcome(task) == Outcome::Unfinished
                && model.extent(task).until >= model.shifts[0].apply(model.recordings[0].read_at())
        };
        let reaches = |id: RowId| match model.is_task(id) {
            true => model.extent(id).from <= until && (model.extent(id).until >= since || is_going_on(id)),
            false => model.row(id).time().touches(time),
        };
        let place_of = |id: RowId| if model.row(id).is_link() { model.end_of_link(id) } else { id };
        let shown = self.scope.rows.iter().filter(|&id| reaches(place_of(id)));
        let narrowing = Narrowing {
            rows: RowSet::of_rows(shown),
            owns_loss: |loss: &Loss| {
                loss.time.from <= until
                    && if loss.is_overwritten() { loss.time.until > since } else { loss.time.until >= since }
            },
            time,
        };
        self.with_scope(self.scope.narrowed(model, narrowing))
    }

    /// Only these of its rows, with a remark that says why.
    pub(crate) fn thinned(&self, rows: RowSet, remarks: Vec<String>) -> Self {
        let narrowing = Narrowing { rows, owns_loss: |_: &Loss| true, time: self.model.time };
        let mut scope = self.scope.narrowed(&self.model, narrowing);
        scope.remarks.extend(remarks);
        self.with_scope(scope)
    }
}
