//! Time in which tasks ran, but of which the marks are lost.

use super::Trace;
use super::model::{Missing, MissingTime, Model, NONE, RowId, flag};
use crate::vocabulary::Nanos;
use std::collections::BTreeMap;

/// What tables and flame graphs call it.
pub const LOST_NAME: &str = "(lost)";

impl Model {
    #[inline]
    pub fn missing_in(&self, task: RowId) -> &[MissingTime] {
        if !self.row(task).has(flag::HAS_MISSING_TIME) {
            return &[];
        }
        let rest = &self.missing[self.missing.partition_point(|entry| self.task_of(entry.row) < task)..];
        &rest[..rest.partition_point(|entry| self.task_of(entry.row) == task)]
    }

    /// How much of a task's busy time may be its own or that of lost tasks inside it.
    #[inline]
    pub fn lost_time(&self, task: RowId) -> Nanos {
        self.missing_in(task)
            .iter()
            .filter(|entry| entry.kind != Missing::LeftOut)
            .map(|entry| entry.amount)
            .sum()
    }
}

impl Trace {
    /// The lost time that lies in the trace's own time, each part under the innermost task that is known
    /// to have been running. What may be counted already is not counted again, so the sum errs low.
    pub(crate) fn lost_time_by_task(&self) -> BTreeMap<RowId, Nanos> {
        let model = &*self.model;
        if model.missing.is_empty() {
            return BTreeMap::new();
        }
        let amount_of = |entry: &MissingTime| entry.amount.min(entry.time.shared_with(self.scope.time));
        let entries = || self.tasks().flat_map(|task| model.missing_in(task.id));
        let mut lost: BTreeMap<RowId, Nanos> = BTreeMap::new();
        for entry in entries().filter(|entry| entry.kind != Missing::LeftOut) {
            *lost.entry(model.task_of(entry.row)).or_default() += amount_of(entry);
        }

        // A future's lost polls lay within what its parent has lost, as far as that goes.
        let mut beyond_parents: Vec<(RowId, Nanos)> = Vec::new();
        for entry in entries().filter(|entry| entry.kind == Missing::Polls) {
            let task = model.task_of(entry.row);
            let parent = Some(model.row(entry.row).parent).filter(|&parent| parent != NONE);
            let room = parent.and_then(|parent| lost.get_mut(&model.task_of(parent)));
            beyond_parents.push((
                task,
                amount_of(entry) - room.map_or(Nanos::ZERO, |room| take(room, amount_of(entry))),
            ));
        }

        // The rest may have been polled inside any task whose thread has polled such futures.
        let mut hosts: BTreeMap<usize, Vec<RowId>> = BTreeMap::new();
        for entry in entries().filter(|entry| entry.kind == Missing::InSlice) {
            hosts.entry(model.track_of(entry.row)).or_default().push(model.task_of(entry.row));
        }
        for (future, mut amount) in beyond_parents {
            for (_, tasks) in hosts.iter_mut().filter(|(track, _)| may_have_polled(model, **track, future)) {
                while let Some(room) =
                    tasks.last().filter(|_| !amount.is_zero()).and_then(|task| lost.get_mut(task))
                {
                    amount = amount - take(room, amount);
                    tasks.pop_if(|_| room.is_zero());
                }
            }
        }
        lost.retain(|_, amount| !amount.is_zero());
        lost
    }
}

/// Takes as much as there is, and gives what it took.
fn take(room: &mut Nanos, wanted: Nanos) -> Nanos {
    let taken = wanted.min(*room);
    *room = *room - taken;
    taken
}

fn may_have_polled(model: &Model, track: usize, future: RowId) -> bool {
    let about = &model.track(track).about;
    let maker = model.span_of(future).map(|span| span.id.maker());
    model.tracks[track].recording == model.recording_of(future)
        && maker.is_none_or(|maker| about.id == maker || about.works_for.may_have(maker))
}
