//! Where the time went: figures for each site and for each pair of linked sites.

use super::flame::{self, Flame};
use super::model::RowId;
use super::overview::Origin;
use super::{Allocations, Overview, Task, Trace};
use crate::chunk::Site;
use crate::fold::Cause;
use crate::vocabulary::{Nanos, Order};
use std::sync::Arc;
use std::time::Duration;

/// The figures of a trace. It prints as a table; `{:#}` adds what snapshot tests go without: more notices,
/// percentages, untraced time, perfmark's own cost, errors, sub-names, events and causes.
///
/// Percentiles are by nearest rank: p99 is the shortest duration that 99% of the calls stay within. Those
/// from totals are good to 2%.
#[derive(Clone)]
pub struct Summary {
    pub(super) sites: Vec<SiteSummary>,
    pub(super) links: Vec<LinkSummary>,
    pub(super) events: Vec<EventSummary>,
    pub(super) lost_time: Nanos,
    pub(super) untraced_time: Nanos,
    /// The time that the figures span, added up over the processes.
    pub(super) wall_time: Nanos,
    pub(super) basis: Basis,
    /// The trace or its outline, if it has causes to add up.
    pub(super) with_causes: Option<Trace>,
}

/// What the figures come from.
#[derive(Clone)]
pub(super) enum Basis {
    Tasks(Trace),
    Totals { overview: Arc<Overview>, notices: Vec<String>, stable_notices: Vec<String>, lost_marks: u64 },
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
    /// An estimate of `self_time` without perfmark's [own cost](Summary::overhead), where that is known.
    pub estimated_self_time: Option<Duration>,
    /// Whether its calls take less than it costs to trace them, so that its times are mostly perfmark's.
    pub is_too_short: bool,
    /// For how long the budget had it muted. Its calls of that time are missing, and their time is their callers'.
    pub muted_time: Duration,
    /// What its tasks allocated, if the program has an [`Allocator`](crate::Allocator). With `partial` calls or
    /// `lost_time`, they may have allocated more.
    pub allocations: Option<Allocations>,
    /// How many calls and polls ran directly inside its own.
    pub(super) slices_inside: u64,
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
    /// Whether any of its calls, or any part of one, is missing.
    pub(super) fn is_lower_bound(&self) -> bool {
        self.partial > 0 || !self.lost_time.is_zero() || !self.muted_time.is_zero()
    }

    /// How often it recorded a start and a stop.
    pub(super) fn slices(&self) -> u64 {
        self.calls.max(self.polls)
    }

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

    /// Totals make up for what the timeline has lost.
    pub(super) fn notices_about_figures(&self) -> Vec<String> {
        match &self.basis {
            Basis::Totals { overview, .. } if overview.origin == Origin::Stored => {
                overview.notices_about_totals()
            }
            _ => self.notices(),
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

    /// The `(untraced)` row: time in which a thread was in no task, whether it worked or waited. Each thread counts
    /// from its first mark on.
    pub fn untraced_time(&self) -> Duration {
        self.untraced_time.into()
    }

    /// The time of all threads: all self time, and what is lost or untraced. Percentages are of this.
    pub fn thread_time(&self) -> Duration {
        (self.all_self_time() + self.lost_time + self.untraced_time).into()
    }

    pub(super) fn all_self_time(&self) -> Nanos {
        self.sites.iter().map(|row| Nanos::from(row.self_time)).sum()
    }

    /// The trace that it is of. It may be large, so only its outline is cheap to ask.
    pub(crate) fn trace(&self) -> &Trace {
        match &self.basis {
            Basis::Tasks(trace) => trace,
            Basis::Totals { overview, .. } => &overview.whole,
        }
    }

    pub(super) fn flame(&self) -> Flame {
        match &self.basis {
            Basis::Tasks(trace) => flame::of_tasks(trace),
            Basis::Totals { overview, .. } => flame::of_totals(overview),
        }
    }

    /// The marks that the figures lack.
    pub fn lost_marks(&self) -> u64 {
        match &self.basis {
            Basis::Tasks(trace) => trace.lost_marks(),
            Basis::Totals { lost_marks, .. } => *lost_marks,
        }
    }

    pub(crate) fn counts_every_call(&self) -> bool {
        let outline = self.trace().outline();
        let is_cut = outline.losses().any(|loss| loss.cause == Cause::Uncounted);
        self.lost_marks() == 0 && (!is_cut || self.trace().stored_totals().is_some())
    }

    /// Adds what follows from its rows, and puts them in order.
    pub(super) fn finished(mut self) -> Self {
        self.add_estimates();
        self.add_allocations_of_descendants();
        let muted = self.trace().outline().muted_times();
        for row in self.sites.iter_mut().filter(|_| !muted.is_empty()) {
            row.muted_time = muted.get(&row.site.place()).copied().unwrap_or_default().into();
        }
        self.sorted()
    }

    fn sorted(mut self) -> Self {
        self.sites.order_by(|a, b| b.self_time.cmp(&a.self_time).then_with(|| a.name.cmp(&b.name)));
        for site in &mut self.sites {
            site.sub_names.order_by(|a, b| b.total.cmp(&a.total).then_with(|| a.name.cmp(&b.name)));
        }
        self.links
            .order_by(|a, b| b.total.cmp(&a.total).then_with(|| (&a.from, &a.to).cmp(&(&b.from, &b.to))));
        self.events.order_by(|a, b| b.count.cmp(&a.count).then_with(|| a.name.cmp(&b.name)));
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
