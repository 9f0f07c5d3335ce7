//! A summary's sites, split by sub-name, thread, process or tag.

use super::model::RowId;
use super::summary::Basis;
use super::{OTHER_NAME, Overview, SiteSummary, SubNameSummary, Summary, Task, Thread, Trace};
use crate::chunk::{Recording, Site};
use crate::vocabulary::Order;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

/// What [`Summary::by`] splits the sites by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping<'a> {
    /// Their sub-names. Those beyond a site's first 32 are pooled as `(other)`.
    SubName,
    /// The thread on which a task began. A future counts there with all its polls.
    Thread,
    /// The process.
    Process,
    /// The value of this tag, on the task or else on its nearest ancestor that has it.
    Tag(&'a str),
}

/// The calls of one site within one group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GroupSummary {
    /// The sub-name or the tag's value, or the name and id of the thread or process. `None` for the calls that have no
    /// sub-name, or no such tag.
    pub group: Option<String>,
    /// The site's name, as in [`SiteSummary::name`].
    pub name: String,
    /// The site.
    pub site: Site,
    /// How many tasks it has.
    pub calls: u64,
    /// The sum of their durations. A call inside another of the same row is not added again.
    pub total: Duration,
    /// The sum of their self times.
    pub self_time: Duration,
    /// The median duration, where that is known.
    pub p50: Option<Duration>,
    /// The same for the 99th percentile.
    pub p99: Option<Duration>,
    /// The same for the longest duration.
    pub max: Option<Duration>,
    /// Whether the true figures may be higher, since calls are partial, lost marks or were muted.
    pub is_lower_bound: bool,
}

impl GroupSummary {
    fn new(group: Option<String>, row: &SiteSummary) -> Self {
        let SiteSummary { calls, total, self_time, .. } = *row;
        let [p50, p99, max] = [row.p50, row.p99, row.max].map(|time| (row.unknown < calls).then_some(time));
        let (name, site, is_lower_bound) = (row.name.clone(), row.site.clone(), row.is_lower_bound());
        Self { group, name, site, calls, total, self_time, p50, p99, max, is_lower_bound }
    }
}

impl Summary {
    /// A row for each site in each group, with the most self time first.
    ///
    /// Totals know no threads and no tags. Those two cover only the tasks on the timeline, so they have no rows in
    /// [`totals`](crate::totals), and they unpack a large trace.
    pub fn by(&self, grouping: Grouping<'_>) -> Vec<GroupSummary> {
        let trace = self.trace();
        let mut rows: Vec<GroupSummary> = match (grouping, &self.basis) {
            (Grouping::SubName, _) => self.sites.iter().flat_map(by_sub_name).collect(),
            (Grouping::Process, Basis::Totals { overview, .. }) => overview.by_process(),
            (Grouping::Process, Basis::Tasks(_)) => trace.grouped(
                |task| trace.model.recording_of(task),
                |&recording| Some(process_title(&trace.model.recordings[recording])),
            ),
            (Grouping::Thread, _) => {
                trace.grouped(|task| trace.model.track_of(task), |&track| Some(thread_title(trace, track)))
            }
            (Grouping::Tag(key), _) => {
                let values = trace.inherited_tags(key);
                trace.grouped(
                    |task| values.of_task.get(&task).copied(),
                    |value| Some(values.all[(*value)?].clone()),
                )
            }
        };
        let muted: HashSet<&Site> =
            self.sites.iter().filter(|row| !row.muted_time.is_zero()).map(|row| &row.site).collect();
        rows.iter_mut().for_each(|row: &mut GroupSummary| row.is_lower_bound |= muted.contains(&row.site));
        rows.order_by(|a, b| {
            b.self_time.cmp(&a.self_time).then_with(|| (&a.name, &a.group).cmp(&(&b.name, &b.group)))
        });
        rows
    }

    /// Whether [`by`](Self::by) covers less with this grouping than the sites do.
    pub(crate) fn has_only_timeline_for(&self, grouping: Grouping<'_>) -> bool {
        matches!(grouping, Grouping::Thread | Grouping::Tag(_)) && self.trace().stored_totals().is_some()
    }
}

fn by_sub_name(site: &SiteSummary) -> Vec<GroupSummary> {
    let mut rest = GroupSummary::new(None, site);
    let mut rows = Vec::new();
    for own in &site.sub_names {
        rest.calls = rest.calls.saturating_sub(own.calls);
        rest.total = rest.total.saturating_sub(own.total);
        rest.self_time = rest.self_time.saturating_sub(own.self_time);
        (rest.p50, rest.p99, rest.max) = (None, None, None);
        let group = Some(own.name.as_deref().unwrap_or(OTHER_NAME).to_owned());
        let [p50, p99, max] = [own.p50, own.p99, own.max].map(|time| (!own.max.is_zero()).then_some(time));
        let SubNameSummary { calls, total, self_time, .. } = *own;
        rows.push(GroupSummary { calls, total, self_time, p50, p99, max, ..GroupSummary::new(group, site) });
    }
    rows.extend((rest.calls > 0).then_some(rest));
    rows
}

fn process_title(recording: &Recording) -> String {
    format!("{} {}", recording.program, recording.pid)
}

fn thread_title(trace: &Trace, track: usize) -> String {
    let thread = Thread { model: &trace.model, track };
    let id = thread.id().filter(|_| !thread.name().is_empty());
    format!("{}{}", thread.title(), id.map_or(String::new(), |id| format!(" {id}")))
}

impl Overview {
    fn by_process(&self) -> Vec<GroupSummary> {
        let mut rows = Vec::new();
        for (index, recording) in self.trace.model.recordings.iter().enumerate() {
            let own = self.of_parts(index..=index).summary();
            rows.extend(own.sites.iter().map(|row| GroupSummary::new(Some(process_title(recording)), row)));
        }
        rows
    }
}

/// The values of one tag, each once, and the index of each task's.
#[derive(Default)]
struct TagValues {
    all: Vec<String>,
    of_task: HashMap<RowId, usize>,
}

impl Trace {
    fn grouped<Group: Copy + Eq + std::hash::Hash>(
        &self,
        group_of: impl Fn(RowId) -> Group,
        title: impl Fn(&Group) -> Option<String>,
    ) -> Vec<GroupSummary> {
        let mut classes: HashMap<(Group, u32), usize> = HashMap::new();
        let mut groups: Vec<Group> = Vec::new();
        let rows = self.rows_by_class(|slice| {
            let group = group_of(self.model.task_of(slice));
            *classes.entry((group, self.model.label(slice).site)).or_insert_with(|| {
                groups.push(group);
                groups.len() - 1
            })
        });
        rows.iter().map(|(class, row)| GroupSummary::new(title(&groups[*class]), row)).collect()
    }

    fn inherited_tags(&self, key: &str) -> TagValues {
        let model = &*self.model;
        let mut tasks: Vec<RowId> = model.ids().filter(|&id| model.is_task(id)).collect();
        tasks.sort_by_key(|&id| model.order(id));
        let (mut values, mut known) = (TagValues::default(), HashMap::new());
        for id in tasks {
            let own = Task { trace: self, id }.tag(key).map(|value| {
                *known.entry(value.to_string()).or_insert_with_key(|text: &String| {
                    values.all.push(text.clone());
                    values.all.len() - 1
                })
            });
            let value = own.or_else(|| values.of_task.get(&model.parent_task(id)?).copied());
            values.of_task.extend(value.map(|value| (id, value)));
        }
        values
    }
}
