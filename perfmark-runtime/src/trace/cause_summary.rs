//! The part of a summary that says what each site's tasks waited for.

use super::model::{Kind, RowId};
use super::{Summary, Trace};
use crate::vocabulary::{Nanos, Order, ThreadState};
use std::collections::BTreeMap;
use std::time::Duration;

/// What the tasks of one site waited for, as far as `PERFMARK_CAUSES` recorded it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CauseSummary {
    /// The site's name, as in [`SiteSummary::name`](crate::SiteSummary::name).
    pub name: String,
    /// The part of their self time in which their thread slept in the kernel.
    pub blocked: Duration,
    /// The part of their self time in which their thread was runnable, and had no CPU.
    pub preempted: Duration,
    /// The part of their idle time in which nobody had woken them yet.
    pub waiting: Duration,
    /// The part of their idle time in which they were woken, and not yet polled.
    pub ready: Duration,
}

impl Summary {
    /// A row for each site whose tasks waited, with the most time first. It covers the timeline, also where the
    /// other figures are totals. A trace too large to hold its tasks has none; narrow it first.
    pub fn causes(&self) -> Vec<CauseSummary> {
        self.with_causes
            .as_ref()
            .filter(|trace| !trace.model.is_outline)
            .map_or(Vec::new(), Trace::cause_rows)
    }

    /// What to say under them.
    pub(crate) fn remarks_on_causes(&self) -> Vec<String> {
        let Some(trace) = &self.with_causes else { return Vec::new() };
        let model = &*trace.model;
        let mut remarks = Vec::new();
        if model.is_outline {
            remarks.push(
                "the trace is too large to add up its causes; choose a part, as with --last".to_owned(),
            );
        } else if matches!(self.basis, super::summary::Basis::Totals { .. }) {
            remarks.push("these are only of the tasks on the timeline".to_owned());
        }
        for (index, recording) in model.recordings.iter().enumerate() {
            let shown = model.throttles(index).filter(|(seen, _)| seen.touches(trace.scope.time));
            if let throttled @ Nanos(1..) = shown.map(|(_, amount)| amount).sum() {
                remarks.push(format!(
                    "the cgroup of process {} was throttled for {throttled}, summed over its CPUs",
                    recording.pid
                ));
            }
            remarks.extend(recording.causes.as_ref().and_then(|causes| causes.say_shortfall()));
        }
        remarks
    }
}

impl Trace {
    /// The trace itself, if any of its processes recorded causes.
    pub(super) fn if_it_has_causes(&self) -> Option<Self> {
        self.model.has_causes().then(|| self.clone())
    }

    fn cause_rows(&self) -> Vec<CauseSummary> {
        let model = &*self.model;
        let mut rows: BTreeMap<u32, CauseSummary> = BTreeMap::new();
        for track in self.tracks() {
            // A thread makes no mark while it has no CPU, so one slice has all of each stretch.
            for stretch in
                model.stretches(track, self.scope.time).filter(|all| all.state != ThreadState::Running)
            {
                let middle = stretch.time.from + Nanos(stretch.time.length().0 / 2);
                let is_known = |&slice: &RowId| {
                    self.scope.has(slice) && model.coverage.gaps_in(track, stretch.time).next().is_none()
                };
                let Some(slice) = model.slice_at(track, middle).filter(is_known) else { continue };
                let row = rows.entry(model.label(slice).site).or_default();
                let time = Duration::from(stretch.time.shared_with(model.row(slice).time()));
                *(if stretch.state == ThreadState::Blocked {
                    &mut row.blocked
                } else {
                    &mut row.preempted
                }) += time;
            }
        }
        for span in self.spans().into_iter().filter(|_| !model.wakes.is_empty()) {
            let mut idle_since = None;
            for poll in model.rows_of_task(span.first).filter(|&poll| model.row(poll).kind == Kind::Slice) {
                let since = idle_since.replace(model.row(poll).end());
                let Some(ready) = model.ready_before(poll).filter(|_| self.scope.has(poll)) else { continue };
                let row = rows.entry(model.label(poll).site).or_default();
                row.ready += ready.into();
                // With polls lost, some of the time before the wake may have been anything.
                let since = since.filter(|_| span.slices == span.polls);
                row.waiting +=
                    since.map_or(Nanos::ZERO, |since| model.row(poll).start - since - ready).into();
            }
        }
        let names = self.site_names();
        let named =
            rows.into_iter().map(|(site, row)| CauseSummary { name: names[site as usize].clone(), ..row });
        let mut rows: Vec<CauseSummary> = named.collect();
        rows.order_by_key(|row| std::cmp::Reverse(row.blocked + row.preempted + row.waiting + row.ready));
        rows
    }
}
