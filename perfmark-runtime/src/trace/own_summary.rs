//! The summary of a trace's own tasks.

use super::model::{Kind, NONE, RowId};
use super::remote::Call;
use super::summary::{Basis, NO_TASK_NAME, OTHER_NAME, ranks};
use super::{
    Allocations, EventSummary, LinkSummary, SiteSummary, SubNameSummary, Summary, Task, Trace, site_names,
};
use crate::chunk::Outcome;
use crate::tally::{ERROR_KEY, SUB_NAMES};
use crate::vocabulary::{Allocated, Nanos};
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

#[derive(Clone, Default)]
struct Tally {
    /// Without those whose outcome is unknown.
    durations: Vec<Nanos>,
    /// The longest of them, or else the longest of the others.
    slowest: Option<(bool, Nanos, RowId)>,
    partial: u64,
    unknown: u64,
    total: Nanos,
    self_time: Nanos,
    lost_time: Nanos,
    busy: Nanos,
    polls: u64,
    errors: u64,
    panics: u64,
    cancellations: u64,
    allocated: Allocated,
    slices_inside: u64,
    sub_names: SubNames<Self>,
    /// How many of the site's slices are open around the row being read.
    open: u32,
}

/// Something for each of a site's first sub-names, by label, and under `None` for all others.
#[derive(Clone, Default)]
struct SubNames<T>(BTreeMap<Option<u32>, T>);

impl<T: Default> SubNames<T> {
    fn entry(&mut self, label: u32) -> &mut T {
        let is_apart = self.0.len() < SUB_NAMES as usize || self.0.contains_key(&Some(label));
        self.0.entry(is_apart.then_some(label)).or_default()
    }
}

impl Trace {
    /// `None` if the label has none.
    fn sub_name(&self, label: u32) -> Option<&str> {
        let label = &self.model.labels[label as usize];
        label.name.get(self.model.sites[label.site as usize].name().len() + 1..)
    }
}

impl Tally {
    fn add(&mut self, task: Task<'_>) {
        let (label, is_nested) = (task.trace.model.row(task.id).label, self.open > 0);
        self.count(task, is_nested);
        if task.trace.sub_name(label).is_some() {
            self.sub_names.entry(label).count(task, is_nested);
        }
    }

    fn count(&mut self, task: Task<'_>, is_nested: bool) {
        let model = &task.trace.model;
        let nanos = task.nanos();
        let outcome = task.outcome();
        let is_known = outcome != Outcome::Unknown;
        if self.slowest.is_none_or(|(was_known, longest, _)| (is_known, nanos) > (was_known, longest)) {
            self.slowest = Some((is_known, nanos, task.id));
        }
        if is_known {
            self.durations.push(nanos);
        }
        self.unknown += u64::from(!is_known);
        self.partial += u64::from(task.start_is_lost() || !outcome.is_final());
        self.self_time += model.self_time(task.id);
        self.lost_time += model.lost_time(task.id);
        self.polls = self.polls.saturating_add(task.polls());
        self.errors += u64::from(task.tags().any(|(key, _)| key == ERROR_KEY));
        self.panics += u64::from(outcome == Outcome::Panicked);
        self.cancellations += u64::from(outcome == Outcome::Cancelled);
        self.allocated += model.own_allocations(task.id);
        if !is_nested {
            self.total += nanos;
            self.busy += task.busy_nanos();
        }
    }

    /// `None` if the site has no task.
    fn into_row(mut self, trace: &Trace, site: usize, name: &str) -> Option<SiteSummary> {
        let (_, _, slowest) = self.slowest?;
        let [p50, p99, max] = spread(&mut self.durations);
        let sub_row = |(label, mut own): (Option<u32>, Self)| {
            let name = label.and_then(|label| trace.sub_name(label)).map(str::to_owned);
            let (calls, [p50, p99, max]) =
                (own.durations.len() as u64 + own.unknown, spread(&mut own.durations));
            SubNameSummary {
                name,
                calls,
                total: own.total.into(),
                self_time: own.self_time.into(),
                p50,
                p99,
                max,
            }
        };
        Some(SiteSummary {
            name: name.to_owned(),
            site: trace.model.sites[site].clone(),
            calls: self.durations.len() as u64 + self.unknown,
            partial: self.partial,
            unknown: self.unknown,
            total: self.total.into(),
            self_time: self.self_time.into(),
            lost_time: self.lost_time.into(),
            busy: self.busy.into(),
            idle: (self.total - self.busy).into(),
            polls: self.polls,
            p50,
            p99,
            max,
            errors: self.errors,
            panics: self.panics,
            cancellations: self.cancellations,
            sub_names: self.sub_names.0.into_iter().map(sub_row).collect(),
            estimated_self_time: None,
            is_too_short: false,
            muted_time: Duration::ZERO,
            allocations: Some(Allocations::new(self.allocated, self.allocated)),
            slices_inside: self.slices_inside,
            slowest: (trace.clone(), slowest),
        })
    }
}

/// p50, p99 and the maximum, or zeroes if there is no value.
fn spread(values: &mut [Nanos]) -> [Duration; 3] {
    ranks(values.len() as u64).map(|rank| match rank as usize {
        0 => Duration::ZERO,
        rank => (*values.select_nth_unstable(rank - 1).1).into(),
    })
}

impl Trace {
    /// Where the time went. For a whole trace that has lost marks, these are its process's totals if that
    /// kept them, and a notice says so. Otherwise they are the figures of its own tasks.
    #[must_use]
    pub fn summary(&self) -> Summary {
        self.stored_totals().map_or_else(|| self.summary_of_tasks(), |totals| totals.summary())
    }

    pub(crate) fn summary_of_tasks(&self) -> Summary {
        let names = self.site_names();
        let model = &*self.model;
        let mut tallies = self.tally(|id| model.label(id).site as usize);
        tallies.resize(model.sites.len(), Tally::default());
        for row in self.rows_of(Kind::Slice).map(|id| model.row(id)).filter(|row| row.parent != NONE) {
            tallies[model.label(row.parent).site as usize].slices_inside += 1;
        }
        let tallies = tallies.into_iter().enumerate();
        let sites = tallies.filter_map(|(site, tally)| tally.into_row(self, site, &names[site])).collect();
        let lost_time = self.lost_time_by_task().into_values().sum();
        let (links, events) = (self.link_rows(&names), self.event_rows(&names));
        Summary {
            sites,
            links,
            events,
            lost_time,
            untraced_time: self.untraced_time(),
            wall_time: model.times.iter().map(|time| time.shared_with(self.scope.time)).sum(),
            basis: Basis::Tasks(self.clone()),
            with_causes: self.if_it_has_causes(),
        }
        .finished()
    }

    /// By site of the model.
    pub(crate) fn site_names(&self) -> Vec<String> {
        site_names(&self.model.sites)
    }

    fn event_rows(&self, names: &[String]) -> Vec<EventSummary> {
        let mut sites: BTreeMap<u32, (u64, SubNames<u64>)> = BTreeMap::new();
        for id in self.rows_of(Kind::Event) {
            let (plain, sub_named) = sites.entry(self.model.label(id).site).or_default();
            let label = self.model.row(id).label;
            *if self.sub_name(label).is_some() { sub_named.entry(label) } else { plain } += 1;
        }
        let mut rows = Vec::new();
        for (site, (count, sub_named)) in sites {
            let name = &names[site as usize];
            rows.extend((count > 0).then(|| EventSummary { name: name.clone(), count }));
            rows.extend(sub_named.0.into_iter().map(|(label, count)| {
                let sub_name = label.and_then(|label| self.sub_name(label)).unwrap_or(OTHER_NAME);
                EventSummary { name: format!("{name}.{sub_name}"), count }
            }));
        }
        rows
    }

    /// The figures of each of the classes into which `class_of` puts the slices, as rows of their sites. It numbers
    /// the classes from 0, and never puts two sites into one.
    pub(super) fn rows_by_class(&self, class_of: impl FnMut(RowId) -> usize) -> Vec<(usize, SiteSummary)> {
        let names = self.site_names();
        let row = |(class, tally): (usize, Tally)| {
            let site = self.model.label(tally.slowest?.2).site as usize;
            Some((class, tally.into_row(self, site, &names[site])?))
        };
        self.tally(class_of).into_iter().enumerate().filter_map(row).collect()
    }

    fn tally(&self, mut class_of: impl FnMut(RowId) -> usize) -> Vec<Tally> {
        let model = &*self.model;
        let mut tallies: Vec<Tally> = Vec::new();
        let mut open: Vec<(RowId, usize)> = Vec::new();
        for id in self.scope.with_tasks.iter().filter(|&id| model.row(id).is_of_task()) {
            while let Some((_, class)) = open.pop_if(|(slice, _)| !model.is_around(*slice, model.row(id))) {
                tallies[class].open -= 1;
            }
            let class = class_of(id);
            if class >= tallies.len() {
                tallies.resize(class + 1, Tally::default());
            }
            if model.is_task(id) {
                tallies[class].add(Task { trace: self, id });
            }
            if self.scope.has(id) {
                tallies[class].open += 1;
                open.push((id, class));
            }
        }
        tallies
    }

    fn link_rows(&self, names: &[String]) -> Vec<LinkSummary> {
        let model = &*self.model;
        let mut waits: HashMap<[Option<u32>; 2], Vec<Nanos>> = HashMap::new();
        for (send, receive) in self.arrows() {
            let site_at = |link: RowId| {
                Some(model.end_of_link(link)).filter(|&end| end != link).map(|task| model.label(task).site)
            };
            let wait = model.row(receive).start - model.row(send).start;
            waits.entry([send, receive].map(site_at)).or_default().push(wait);
        }
        let row = |(ends, mut waits): ([Option<u32>; 2], Vec<Nanos>)| {
            let [from, to] =
                ends.map(|site| site.map_or(NO_TASK_NAME, |site| &names[site as usize]).to_owned());
            let total: Nanos = waits.iter().copied().sum();
            let [p50, p99, max] = spread(&mut waits);
            LinkSummary { from, to, count: waits.len() as u64, total: total.into(), p50, p99, max }
        };
        waits.into_iter().map(row).collect()
    }

    /// The calls between processes whose two tasks are in this trace.
    pub(crate) fn remote_calls(&self) -> impl Iterator<Item = &Call> {
        let is_shown = |call: &&Call| self.scope.has_task(call.caller) && self.scope.has_task(call.callee);
        self.model.remote.calls.iter().filter(is_shown)
    }

    /// The send and the receive of each link whose two tasks are in this trace, by send.
    pub(crate) fn arrows(&self) -> Vec<(RowId, RowId)> {
        let model = &*self.model;
        let with_send = |receive: RowId| (model.row(receive).other, receive);
        if self.scope.is_whole || model.receives.is_empty() {
            return model.receives.iter().copied().map(with_send).collect();
        }
        let is_shown = |link: RowId| link != NONE && self.scope.has(model.end_of_link(link));
        let pairs = self.rows_of(Kind::Receive).map(with_send);
        let mut pairs: Vec<_> =
            pairs.filter(|&(send, receive)| is_shown(send) && is_shown(receive)).collect();
        pairs.sort_unstable_by_key(|&(send, receive)| (send, model.order(receive)));
        pairs
    }
}
