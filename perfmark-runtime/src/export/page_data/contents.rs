//! What a page is made of: a trace's own tasks, or its totals and the calls that they keep.

use crate::chunk::{Site, SiteData};
use crate::export::thinning::{Thinned, thin_out};
use crate::trace::flame::{self, Flame};
use crate::trace::model::RowId;
use crate::trace::{Explainer, Overview, Summary, Trace};
use std::collections::HashMap;

pub struct Contents {
    /// The tasks on its timeline.
    pub shown: Trace,
    pub notices: Vec<String>,
    /// So many of those come first, and say why the trace was taken.
    pub reasons: usize,
    pub summary: Summary,
    pub flame: Flame,
    /// For each of the summary's sites, its slowest call among those that are shown.
    pub slowest: Vec<Option<RowId>>,
    source: Source,
}

enum Source {
    /// The trace before it was thinned.
    Tasks(Trace),
    Totals {
        has_only_longest: bool,
    },
}

impl Contents {
    pub fn of_tasks(trace: &Trace) -> Self {
        let summary = trace.summary_of_tasks();
        let flame = flame::of_tasks(trace);
        let Thinned { trace: shown, notices } = thin_out(trace, &summary);
        let slowest = summary.sites().iter().map(|row| Some(row.slowest().id)).collect();
        let (notices, reasons) = ([trace.notices(), notices].concat(), trace.count_of_reasons());
        Self { shown, notices, reasons, summary, flame, slowest, source: Source::Tasks(trace.clone()) }
    }

    pub fn of_totals(overview: Overview) -> Self {
        let summary = overview.summary();
        let flame = flame::of_totals(&overview);
        let (mut notices, reasons) = (overview.notices(true), overview.count_of_reasons());
        let (calls, what_it_has) = overview.timeline();
        let source = Source::Totals { has_only_longest: overview.has_only_longest_calls() };
        drop(overview);
        notices.insert(
            notices.len().min(reasons + 1),
            format!("the timeline, its search and its download have {what_it_has}"),
        );
        let own = calls.summary_of_tasks();
        let longest: HashMap<SiteData, RowId> =
            own.sites().iter().map(|row| (row.site.place(), row.slowest().id)).collect();
        let slowest = summary.sites().iter().map(|row| longest.get(&row.site.place()).copied()).collect();
        let shown = calls.thinned(calls.scope.rows.clone(), vec![format!("this trace has {what_it_has}")]);
        Self { shown, notices, reasons, summary, flame, slowest, source }
    }

    /// Whether the summary has tasks that the timeline lacks.
    pub fn is_partial(&self) -> bool {
        match &self.source {
            Source::Tasks(whole) => whole.scope.rows.len() > self.shown.scope.rows.len(),
            Source::Totals { .. } => true,
        }
    }

    pub fn explainer(&self) -> Explainer<'_> {
        match self.source {
            Source::Tasks(ref whole) => Explainer::new(whole),
            Source::Totals { has_only_longest } => {
                Explainer::beside_totals(&self.shown, self.summary.clone(), has_only_longest)
            }
        }
    }
}

/// The sites of the timeline, and after them any others that the summary or the flame graph has.
pub struct Sites {
    pub all: Vec<Site>,
    indexes: HashMap<SiteData, u64>,
}

impl Sites {
    pub fn new(of_timeline: &[Site], others: &[Site]) -> Self {
        let mut sites = Self { all: Vec::new(), indexes: HashMap::new() };
        for site in of_timeline.iter().chain(others) {
            sites.indexes.entry(site.place()).or_insert_with(|| {
                sites.all.push(site.clone());
                sites.all.len() as u64 - 1
            });
        }
        sites
    }

    pub fn index(&self, site: &Site) -> u64 {
        self.indexes.get(&site.place()).copied().unwrap_or(0)
    }
}
