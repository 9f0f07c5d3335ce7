//! Where the time went: figures for each site and for each pair of linked sites.

use super::model::{Kind, RowId};
use super::{Outcome, Task, Trace};
use crate::storage::Site;
use std::collections::HashMap;
use std::time::Duration;

/// The figures of a trace. It prints as a table.
///
/// Percentiles are by nearest rank: p99 is the shortest duration that 99% of the calls stay within.
#[derive(Clone)]
pub struct Summary {
    pub(super) sites: Vec<SiteSummary>,
    pub(super) links: Vec<LinkSummary>,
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
    /// How many of them are unfinished or lost their start, and so took longer than they show.
    pub partial: u64,
    /// The sum of their durations. A call inside another of the same site is not added again.
    pub total: Duration,
    /// The sum of their self times.
    pub self_time: Duration,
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

    /// The marks that the figures lack.
    pub fn lost_marks(&self) -> u64 {
        self.trace.lost_marks()
    }
}

#[derive(Clone, Default)]
struct Tally {
    durations: Vec<u64>,
    slowest: (u64, RowId),
    partial: u64,
    total: u64,
    self_time: u64,
    busy: u64,
    polls: u64,
    /// How many of the site's slices are open around the row being read.
    open: u32,
}

impl Tally {
    fn add(&mut self, task: Task<'_>) {
        let nanos = task.nanos();
        if self.durations.is_empty() || nanos > self.slowest.0 {
            self.slowest = (nanos, task.id);
        }
        self.durations.push(nanos);
        self.partial += u64::from(task.start_is_lost() || task.outcome() == Outcome::Unfinished);
        self.self_time = self.self_time.saturating_add(task.trace.model.self_time(task.id));
        self.polls = self.polls.saturating_add(task.polls());
        if self.open == 0 {
            self.total = self.total.saturating_add(nanos);
            self.busy = self.busy.saturating_add(task.busy_nanos());
        }
    }
}

/// p50, p99 and the maximum of at least one value.
fn spread(values: &mut [u64]) -> [Duration; 3] {
    [50, 99, 100].map(|percent| {
        Duration::from_nanos(*values.select_nth_unstable((values.len() * percent).div_ceil(100) - 1).1)
    })
}

impl Trace {
    /// Where the time went.
    #[must_use]
    pub fn summary(&self) -> Summary {
        let tallies = self.tally();
        let names = self.site_names();
        let rows = tallies.into_iter().enumerate().filter(|(_, tally)| !tally.durations.is_empty());
        let mut sites: Vec<SiteSummary> = rows
            .map(|(site, mut tally)| {
                let [p50, p99, max] = spread(&mut tally.durations);
                SiteSummary {
                    name: names[site].clone(),
                    site: self.model.sites[site].clone(),
                    calls: tally.durations.len() as u64,
                    partial: tally.partial,
                    total: Duration::from_nanos(tally.total),
                    self_time: Duration::from_nanos(tally.self_time),
                    busy: Duration::from_nanos(tally.busy),
                    idle: Duration::from_nanos(tally.total.saturating_sub(tally.busy)),
                    polls: tally.polls,
                    p50,
                    p99,
                    max,
                    slowest: (self.clone(), tally.slowest.1),
                }
            })
            .collect();
        sites.sort_by(|a, b| b.self_time.cmp(&a.self_time).then_with(|| a.name.cmp(&b.name)));
        Summary { sites, links: self.link_rows(&names), trace: self.clone() }
    }

    fn tally(&self) -> Vec<Tally> {
        let model = &*self.model;
        let mut tallies = vec![Tally::default(); model.sites.len()];
        let mut open: Vec<(RowId, usize)> = Vec::new();
        for id in model.ids().filter(|&id| matches!(model.row(id).kind, Kind::Slice | Kind::SpanEnd)) {
            // Rows are in the order of a walk, so the open slices not after the parent are around it.
            let parent = model.row(id).parent.wrapping_add(1);
            while let Some((_, site)) = open.pop_if(|(slice, _)| *slice >= parent) {
                tallies[site].open -= 1;
            }
            let site = model.label(id).site as usize;
            self.task(id).into_iter().for_each(|task| tallies[site].add(task));
            if self.scope.has(id) {
                tallies[site].open += 1;
                open.push((id, site));
            }
        }
        tallies
    }

    fn link_rows(&self, names: &[String]) -> Vec<LinkSummary> {
        let model = &*self.model;
        let mut waits: HashMap<[Option<u32>; 2], Vec<u64>> = HashMap::new();
        for (send, receive) in self.arrows() {
            let site_at = |link: RowId| {
                Some(model.end_of_link(link)).filter(|&end| end != link).map(|task| model.label(task).site)
            };
            let wait = model.row(receive).start.saturating_sub(model.row(send).start);
            waits.entry([send, receive].map(site_at)).or_default().push(wait);
        }
        let row = |(ends, mut waits): ([Option<u32>; 2], Vec<u64>)| {
            let [from, to] =
                ends.map(|site| site.map_or("(no task)", |site| &names[site as usize]).to_owned());
            let (total, [p50, p99, max]) =
                (waits.iter().copied().fold(0, u64::saturating_add), spread(&mut waits));
            LinkSummary {
                from,
                to,
                count: waits.len() as u64,
                total: Duration::from_nanos(total),
                p50,
                p99,
                max,
            }
        };
        let mut rows: Vec<LinkSummary> = waits.into_iter().map(row).collect();
        rows.sort_by(|a, b| b.total.cmp(&a.total).then_with(|| (&a.from, &a.to).cmp(&(&b.from, &b.to))));
        rows
    }

    /// The send and the receive of each link whose two tasks are in this trace.
    pub(crate) fn arrows(&self) -> impl Iterator<Item = (RowId, RowId)> {
        let pairs = self.model.receives.iter().map(|&receive| (self.model.row(receive).other, receive));
        pairs.filter(|&(send, receive)| {
            [send, receive].iter().all(|&link| self.scope.has(self.model.end_of_link(link)))
        })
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
