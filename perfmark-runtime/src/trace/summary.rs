//! Where the time went: figures for each site and for each pair of linked sites.

use super::model::{Kind, NONE, RowId};
use super::{Task, Trace};
use crate::chunk::{Outcome, Site};
use crate::vocabulary::Nanos;
use std::collections::HashMap;
use std::time::Duration;

/// The figures of a trace. It prints as a table; `{:#}` adds the notices that snapshot tests go without.
///
/// Percentiles are by nearest rank: p99 is the shortest duration that 99% of the calls stay within.
#[derive(Clone)]
pub struct Summary {
    pub(super) sites: Vec<SiteSummary>,
    pub(super) links: Vec<LinkSummary>,
    pub(super) lost_time: Nanos,
    pub(super) trace: Trace,
}

/// The calls of one site, whatever their sub-names.
#[derive(Clone)]
#[non_exhaustive]
pub struct SiteSummary {
    /// The site's name, lengthened where another site has the same.
    pub name: String,
    /// The site.
    pub site: Site,
    /// How many tasks it has.
    pub calls: u64,
    /// How many of them are unfinished or lost their start or end, and so took longer than they show.
    pub partial: u64,
    /// How many of those have [`Outcome::Unknown`]. They are in no percentile and not in `max`. If that
    /// leaves no call, those three are zero.
    pub unknown: u64,
    /// The sum of their durations. A call inside another of the same site is not added again.
    pub total: Duration,
    /// The sum of their self times.
    pub self_time: Duration,
    /// The sum of their [lost times](Task::lost_time). The true self time may be larger by this much.
    pub lost_time: Duration,
    /// The part of `total` in which they ran. For futures, that is their polls.
    pub busy: Duration,
    /// The part of `total` in which futures waited.
    pub idle: Duration,
    /// How often its futures were polled.
    pub polls: u64,
    /// The median duration.
    pub p50: Duration,
    /// The 99th percentile of the durations.
    pub p99: Duration,
    /// The longest duration.
    pub max: Duration,
    slowest: (Trace, RowId),
}

impl SiteSummary {
    /// The longest call, with its tags.
    pub fn slowest(&self) -> Task<'_> {
        Task { trace: &self.slowest.0, id: self.slowest.1 }
    }
}

/// The waits between sending a link in one site's tasks and receiving it in another's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LinkSummary {
    /// The sender's name, as in [`SiteSummary::name`], or `(no task)`.
    pub from: String,
    /// The receiver's name.
    pub to: String,
    /// How many links were received.
    pub count: u64,
    /// The sum of the waits.
    pub total: Duration,
    /// The median wait.
    pub p50: Duration,
    /// The 99th percentile of the waits.
    pub p99: Duration,
    /// The longest wait.
    pub max: Duration,
}

impl Summary {
    /// A row for each site that has a task, with the most self time first.
    pub fn sites(&self) -> &[SiteSummary] {
        &self.sites
    }

    /// The row of this name. It matches as in [`Trace::named`]; of several, this gives the first.
    pub fn site(&self, name: &str) -> Option<&SiteSummary> {
        let by_path = || self.sites.iter().find(|row| super::query::ends_with_path(&row.site.path(), name));
        self.sites.iter().find(|row| row.name == name).or_else(by_path)
    }

    /// A row for each pair of linked sites, with the most waiting first.
    pub fn links(&self) -> &[LinkSummary] {
        &self.links
    }

    /// The `(lost)` row: time in which tasks of the trace were running, but of which the marks were
    /// overwritten. It is in no site's self time.
    pub fn lost_time(&self) -> Duration {
        self.lost_time.into()
    }

    /// The marks that the figures lack.
    pub fn lost_marks(&self) -> u64 {
        self.trace.lost_marks()
    }
}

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
    /// How many of the site's slices are open around the row being read.
    open: u32,
}

impl Tally {
    fn add(&mut self, task: Task<'_>) {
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
        if self.open == 0 {
            self.total += nanos;
            self.busy += task.busy_nanos();
        }
    }

    /// `None` if the site has no task.
    fn into_row(mut self, trace: &Trace, site: usize, name: &str) -> Option<SiteSummary> {
        let (_, _, slowest) = self.slowest?;
        let [p50, p99, max] = spread(&mut self.durations);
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
            slowest: (trace.clone(), slowest),
        })
    }
}

/// p50, p99 and the maximum, or zeroes if there is no value.
fn spread(values: &mut [Nanos]) -> [Duration; 3] {
    [50, 99, 100].map(|percent| match (values.len() * percent).div_ceil(100) {
        0 => Duration::ZERO,
        rank => (*values.select_nth_unstable(rank - 1).1).into(),
    })
}

impl Trace {
    /// Where the time went.
    #[must_use]
    pub fn summary(&self) -> Summary {
        let names = self.site_names();
        let tallies = self.tally().into_iter().enumerate();
        let mut sites: Vec<SiteSummary> =
            tallies.filter_map(|(site, tally)| tally.into_row(self, site, &names[site])).collect();
        sites.sort_by(|a, b| b.self_time.cmp(&a.self_time).then_with(|| a.name.cmp(&b.name)));
        let lost_time = self.lost_time_by_task().into_values().sum();
        Summary { sites, links: self.link_rows(&names), lost_time, trace: self.clone() }
    }

    fn tally(&self) -> Vec<Tally> {
        let model = &*self.model;
        let mut tallies = vec![Tally::default(); model.sites.len()];
        let mut open: Vec<(RowId, usize)> = Vec::new();
        for id in self.scope.with_tasks.iter().filter(|&id| model.row(id).is_of_task()) {
            while let Some((_, site)) = open.pop_if(|(slice, _)| !model.is_around(*slice, model.row(id))) {
                tallies[site].open -= 1;
            }
            let site = model.label(id).site as usize;
            if model.is_task(id) {
                tallies[site].add(Task { trace: self, id });
            }
            if self.scope.has(id) {
                tallies[site].open += 1;
                open.push((id, site));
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
                ends.map(|site| site.map_or("(no task)", |site| &names[site as usize]).to_owned());
            let total: Nanos = waits.iter().copied().sum();
            let [p50, p99, max] = spread(&mut waits);
            LinkSummary { from, to, count: waits.len() as u64, total: total.into(), p50, p99, max }
        };
        let mut rows: Vec<LinkSummary> = waits.into_iter().map(row).collect();
        rows.sort_by(|a, b| b.total.cmp(&a.total).then_with(|| (&a.from, &a.to).cmp(&(&b.from, &b.to))));
        rows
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

    /// A name for each site of the model, as short as it can be without being another's.
    pub(crate) fn site_names(&self) -> Vec<String> {
        let sites = &self.model.sites;
        let mut names: Vec<String> = sites.iter().map(|site| site.name().to_owned()).collect();
        for length in 1..=4 {
            let mut groups: HashMap<String, Vec<usize>> = HashMap::new();
            names
                .iter()
                .enumerate()
                .for_each(|(site, name)| groups.entry(name.clone()).or_default().push(site));
            for group in groups.into_values().filter(|group| group.len() > 1) {
                let longer: Vec<String> =
                    group.iter().map(|&site| longer_name(&sites[site], length)).collect();
                if longer.iter().any(|name| *name != longer[0]) {
                    group.into_iter().zip(longer).for_each(|(site, name)| names[site] = name);
                }
            }
        }
        names
    }
}

fn longer_name(site: &Site, length: u8) -> String {
    match (length, site.name().rsplit_once("::"), site.module().rsplit("::").next()) {
        (1, Some((ty, method)), _) if !site.0.of_trait.is_empty() => {
            format!("<{ty} as {}>::{method}", site.0.of_trait)
        }
        (2, _, Some(module)) if !module.is_empty() => format!("{module}::{}", site.name()),
        (3, ..) => site.path(),
        (4, ..) if !site.file().is_empty() => format!("{} ({})", site.name(), site.location()),
        _ => site.name().to_owned(),
    }
}
