//! What a trace says of the incidents that its snapshots were taken for.

use super::model::{IncidentRow, Missing, RowId};
use super::scope::Scope;
use super::{Task, Trace};
use crate::chunk::Incident;
use crate::vocabulary::{Interval, Nanos, human};
use std::collections::HashMap;

impl Trace {
    /// A trace of one snapshot always has its incident. Of several, it has those that it shows.
    pub(crate) fn incidents(&self) -> impl Iterator<Item = &IncidentRow> {
        let chosen = self
            .scope
            .incident
            .map_or(&self.model.incidents[..], |index| &self.model.incidents[index..=index]);
        chosen.iter().filter(move |incident| {
            let is_shown = match incident.task {
                Some(task) => self.scope.has_task(task),
                None => (self.scope.time.from..=self.scope.time.until).contains(&incident.time),
            };
            is_shown || self.scope.is_whole || chosen.len() == 1
        })
    }

    /// The same trace, but about only one of its incidents.
    pub(crate) fn about(&self, incident: &Incident) -> Self {
        let incident = self.model.incidents.iter().position(|row| self.model.incident(row) == incident);
        self.with_scope(Scope { incident, ..Scope::clone(&self.scope) })
    }

    /// The tasks that they are about.
    pub(crate) fn incident_tasks(&self) -> impl Iterator<Item = Task<'_>> {
        self.incidents().filter_map(|incident| self.task(incident.task?))
    }

    /// For each, its process, its time and one or two sentences.
    pub(super) fn say_why_taken(&self) -> Vec<(usize, Nanos, String)> {
        let mut covered: HashMap<(RowId, Nanos), String> = HashMap::new();
        let mut sentences = Vec::new();
        for row in self.incidents() {
            let incident = self.model.incident(row);
            let mut text = format!("snapshot: {}", incident.reason);
            let mut time = row.time;
            if let Some(task) = row.task.filter(|&task| self.scope.has_task(task)) {
                time = time.min(self.model.extent(task).until);
                let covered =
                    covered.entry((task, time)).or_insert_with(|| self.say_what_is_covered(task, time));
                text = format!("{text}; {covered}");
            }
            sentences.push((row.recording, time, text));
            if incident.skipped > 0 {
                let skipped = human::count(incident.skipped);
                sentences.push((
                    row.recording,
                    time,
                    format!("the rate limit skipped {skipped} triggers before this one"),
                ));
            }
        }
        sentences
    }

    /// How much is still there of what happened inside a task, until the time of its snapshot.
    fn say_what_is_covered(&self, task: RowId, until: Nanos) -> String {
        let model = &*self.model;
        let from = model.extent(task).from;
        let extent = Interval { from, until: until.max(from) };
        if model.start_is_lost(task) {
            return format!("it covers only the last {} of the call", extent.length());
        }
        let slices = model.rows_of_task(task);
        let gaps = slices.flat_map(|id| model.coverage.gaps_in(model.track_of(id), model.row(id).time()));
        let lost_polls = model.missing_in(task).iter().filter(|missing| missing.kind == Missing::Polls);
        let holes = gaps.map(|gap| gap.time).chain(lost_polls.map(|polls| polls.time));
        // One that begins with the snapshot may seem a little earlier, as files differ about the clock.
        let is_earlier = |hole: &Interval| hole.from + Nanos(hole.length().0 / 2) < extent.until;
        let ends = holes.filter(is_earlier).map(|hole| hole.until);
        let complete_since = ends.fold(self.scope.time.from, Nanos::max).max(extent.from).min(extent.until);
        if self.hides_part_of(task, complete_since) {
            "it has only part of the call".to_owned()
        } else if complete_since == extent.from {
            "it covers the whole call".to_owned()
        } else if let Some(span) = model.span_of(task).filter(|span| span.slices < span.polls) {
            format!("it has only {} of the call's {}", span.slices, human::counted(span.polls, "poll"))
        } else {
            format!("it covers the last {} of the call's {}", extent.until - complete_since, extent.length())
        }
    }

    /// Whether narrowing took anything out of a task that reaches past `since`.
    fn hides_part_of(&self, task: RowId, since: Nanos) -> bool {
        let model = &*self.model;
        let was_left_out = |id| model.missing_in(id).iter().any(|missing| missing.kind == Missing::LeftOut);
        if self.scope.is_whole {
            return since == model.extent(task).from && was_left_out(task);
        }
        let mut pending = vec![task];
        while let Some(id) = pending.pop() {
            let row = model.row(id);
            if !row.is_link() && row.end() >= since && !self.scope.has(id) {
                return true;
            }
            pending.extend(model.owned_by(id));
        }
        false
    }
}
