//! Time in which tasks ran, but of which the marks are lost.

use super::Trace;
use super::model::{Missing, MissingTime, Model, NONE, RowId, flag};
use crate::vocabulary::{Interval, Nanos, Order};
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
        let mut beyond_parents: Vec<(&MissingTime, Nanos)> = Vec::new();
        for entry in entries().filter(|entry| entry.kind == Missing::Polls) {
            let parent = Some(model.row(entry.row).parent).filter(|&parent| parent != NONE);
            let room = parent.and_then(|parent| lost.get_mut(&model.task_of(parent)));
            beyond_parents.push((
                entry,
                amount_of(entry) - room.map_or(Nanos::ZERO, |room| take(room, amount_of(entry))),
            ));
        }

        // The rest may have been polled inside any task that lost marks at the time, if its thread has
        // polled such futures.
        let mut hosts: BTreeMap<usize, Vec<Host>> = BTreeMap::new();
        for entry in entries().filter(|entry| entry.kind == Missing::InSlice) {
            let host = Host { task: model.task_of(entry.row), time: entry.time, room: amount_of(entry) };
            hosts.entry(model.track_of(entry.row)).or_default().push(host);
        }
        hosts.values_mut().for_each(|hosts| hosts.order_by_key(|host| host.time.until));
        for (polls, mut amount) in beyond_parents {
            let future = model.task_of(polls.row);
            for (_, hosts) in hosts.iter_mut().filter(|(track, _)| may_have_polled(model, **track, future)) {
                let first = hosts.partition_point(|host| host.time.until <= polls.time.from);
                for host in &mut hosts[first..] {
                    if amount.is_zero() || host.time.from >= polls.time.until {
                        break;
                    }
                    let Some(of_host) = lost.get_mut(&host.task).filter(|_| host.task != future) else {
                        continue;
                    };
                    let at_most = amount.min(host.time.shared_with(polls.time));
                    amount = amount - take(of_host, take(&mut host.room, at_most));
                }
            }
        }
        lost.retain(|_, amount| !amount.is_zero());
        lost
    }
}

/// A task that was innermost while marks were lost. Those of one track follow each other in time.
struct Host {
    task: RowId,
    time: Interval,
    /// What no future's polls have claimed yet.
    room: Nanos,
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
