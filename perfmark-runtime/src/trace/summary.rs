//! Where the time went: figures for each site and for each pair of linked sites.

use super::model::RowId;
use super::{Task, Trace};
use crate::chunk::Site;
use crate::vocabulary::Nanos;
use std::time::Duration;

/// The figures of a trace. It prints as a table; `{:#}` adds what snapshot tests go without: more notices,
/// errors, sub-names, events and causes.
///
/// Percentiles are by nearest rank: p99 is the shortest duration that 99% of the calls stay within. Those
/// from totals are good to 2%.
#[derive(Clone)]
pub struct Summary {
    pub(super) sites: Vec<SiteSummary>,
    pub(super) links: Vec<LinkSummary>,
    pub(super) events: Vec<EventSummary>,
    pub(super) lost_time: Nanos,
    pub(super) basis: Basis,
    /// The trace or its outline, if it has causes to add up.
    pub(super) with_causes: Option<Trace>,
}

/// What the figures come from.
#[derive(Clone)]
pub(super) enum Basis {
    Tasks(Trace),
    Totals { notices: Vec<String>, stable_notices: Vec<String>, lost_marks: u64 },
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
    /// How many of those have [`Outcome::Unknown`](crate::Outcome::Unknown). They are in no percentile and not in `max`. If that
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
    /// How many of them have a tag named `err`, as the attribute's option of that name records.
    pub errors: u64,
    /// How many of them a panic unwound through.
    pub panics: u64,
    /// How many of its futures were dropped before they were ready.
    pub cancellations: u64,
    /// Its calls by their sub-names, with the most time first. The first 32 names are kept apart.
    pub sub_names: Vec<SubNameSummary>,
    pub(super) slowest: (Trace, RowId),
}

/// The calls of a site that have one sub-name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SubNameSummary {
    /// The sub-name. `None` for the row that pools all those beyond the site's first 32.
    pub name: Option<String>,
    /// How many tasks it has.
    pub calls: u64,
    /// Its part of the site's `total`.
    pub total: Duration,
    /// The sum of their self times.
    pub self_time: Duration,
    /// The median duration.
    pub p50: Duration,
    /// The 99th percentile of the durations.
    pub p99: Duration,
    /// The longest duration.
    pub max: Duration,
}

/// How often an event was recorded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EventSummary {
    /// Its name, with its sub-name. Those beyond a site's first 32 are pooled as `(other)`.
    pub name: String,
    /// The number.
    pub count: u64,
}

impl SiteSummary {
    /// The longest call, with its tags. One from totals comes without the tasks inside it and around it.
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

    /// A row for each event, the most frequent first.
    pub fn events(&self) -> &[EventSummary] {
        &self.events
    }

    /// What to know before trusting these figures: those of [`Trace::notices`], and whether they are
    /// totals, and of which time.
    pub fn notices(&self) -> Vec<String> {
        match &self.basis {
            Basis::Tasks(trace) => trace.notices(),
            Basis::Totals { notices, .. } => notices.clone(),
        }
    }

    pub(super) fn stable_notices(&self) -> Vec<String> {
        match &self.basis {
            Basis::Tasks(trace) => trace.stable_notices(),
            Basis::Totals { stable_notices, .. } => stable_notices.clone(),
        }
    }

    /// The `(lost)` row: time in which tasks of the trace were running, but of which the marks were
    /// overwritten. It is in no site's self time.
    pub fn lost_time(&self) -> Duration {
        self.lost_time.into()
    }

    /// The marks that the figures lack.
    pub fn lost_marks(&self) -> u64 {
        match &self.basis {
            Basis::Tasks(trace) => trace.lost_marks(),
            Basis::Totals { lost_marks, .. } => *lost_marks,
        }
    }

    pub(super) fn sorted(mut self) -> Self {
        self.sites.sort_by(|a, b| b.self_time.cmp(&a.self_time).then_with(|| a.name.cmp(&b.name)));
        for site in &mut self.sites {
            site.sub_names.sort_by(|a, b| b.total.cmp(&a.total).then_with(|| a.name.cmp(&b.name)));
        }
        self.links
            .sort_by(|a, b| b.total.cmp(&a.total).then_with(|| (&a.from, &a.to).cmp(&(&b.from, &b.to))));
        self.events.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.name.cmp(&b.name)));
        self
    }
}

/// What stands for the sub-names that are pooled, and for the stacks that totals had no room for.
pub const OTHER_NAME: &str = "(other)";
pub(crate) const NO_TASK_NAME: &str = "(no task)";

/// The rank of p50, p99 and the maximum among so many values, counted from 1.
pub(super) fn ranks(count: u64) -> [u64; 3] {
    [50, 99, 100].map(|percent| (u128::from(count) * percent).div_ceil(100) as u64)
}
