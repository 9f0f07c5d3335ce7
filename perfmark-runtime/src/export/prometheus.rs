//! Totals in the text format of Prometheus.

use crate::chunk::{Figures, Label, Site, SiteTable, Totals};
use crate::trace::OTHER_NAME;
use crate::vocabulary::{Nanos, Rate, Ticks};
use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::time::Duration;

/// The upper bounds of a histogram's buckets, in microseconds.
const BOUNDS: [u64; 14] = [
    100, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    10_000_000,
];

/// The calls and events that have one set of labels.
#[derive(Default)]
struct Series {
    calls: u64,
    time: Nanos,
    self_time: Nanos,
    errors: u64,
    panics: u64,
    cancellations: u64,
    events: u64,
    /// How many calls were within each bound, if its site has a limit.
    within: Option<[u64; BOUNDS.len()]>,
}

impl Series {
    fn add(&mut self, figures: &Figures, rate: Rate, has_histogram: bool) {
        self.time += rate.nanos(Ticks(figures.total));
        self.self_time += rate.nanos(Ticks(figures.self_time));
        self.errors += figures.errors;
        self.panics += figures.panics;
        self.cancellations += figures.cancelled;
        self.events += figures.events;
        if has_histogram {
            self.within.get_or_insert_default();
        }
        for (length, count) in figures.lengths.lengths() {
            self.calls += count;
            let buckets = self.within.iter_mut().flatten().zip(BOUNDS);
            buckets
                .filter(|(_, bound)| rate.nanos(Ticks(length)).0 <= bound * 1000)
                .for_each(|(sum, _)| *sum += count);
        }
    }
}

#[derive(Default)]
pub struct Exposition(pub String);

impl Exposition {
    /// A metric without labels.
    pub fn single(&mut self, name: &str, kind: &str, help: &str, value: u64) {
        self.head(name, kind, help);
        _ = writeln!(self.0, "perfmark_{name} {value}");
    }

    /// The totals' lengths are in ticks, and have only calls that have ended.
    pub fn totals(&mut self, totals: &Totals, sites: &SiteTable, rate: Rate) {
        let all = series(totals, sites, rate);
        let of_tasks = || all.iter().filter(|(_, series)| series.calls > 0);
        let mut counter = |name: &str, help: &str, value: fn(&Series) -> String| {
            self.head(name, "counter", help);
            of_tasks().for_each(|(labels, series)| self.sample(name, labels, value(series)));
        };
        counter("task_calls_total", "Calls that have ended.", |series| series.calls.to_string());
        counter("task_seconds_total", "Their time. A call inside one of its own site adds none.", |series| {
            seconds(series.time)
        });
        counter("task_self_seconds_total", "Their self time.", |series| seconds(series.self_time));
        counter("task_errors_total", "Those with a tag named err.", |series| series.errors.to_string());
        counter("task_panics_total", "Those that a panic ended.", |series| series.panics.to_string());
        counter("task_cancellations_total", "Futures dropped before they were ready.", |series| {
            series.cancellations.to_string()
        });

        self.head("task_duration_seconds", "histogram", "Calls of the sites that have a limit.");
        for (labels, series) in of_tasks() {
            let Some(within) = series.within else { continue };
            let bounds =
                BOUNDS.into_iter().map(|bound| seconds(Nanos(bound * 1000))).chain(["+Inf".to_owned()]);
            for (bound, count) in bounds.zip(within.into_iter().chain([series.calls])) {
                self.sample("task_duration_seconds_bucket", &format!("{labels},le=\"{bound}\""), count);
            }
            self.sample("task_duration_seconds_sum", labels, seconds(series.time));
            self.sample("task_duration_seconds_count", labels, series.calls);
        }
        self.head("events_total", "counter", "Events.");
        for (labels, series) in all.iter().filter(|(_, series)| series.events > 0) {
            self.sample("events_total", labels, series.events);
        }
        self.single("missed_marks", "gauge", "Marks that these figures lack.", totals.missed.marks);
        self.single(
            "missed_polls",
            "gauge",
            "Polls of futures that these figures had no room for.",
            totals.missed.untracked_polls,
        );
        self.single(
            "missed_threads",
            "gauge",
            "Threads whose latest calls these figures lack.",
            totals.missed.threads,
        );
    }

    fn head(&mut self, name: &str, kind: &str, help: &str) {
        _ = writeln!(self.0, "# HELP perfmark_{name} {help}\n# TYPE perfmark_{name} {kind}");
    }

    fn sample(&mut self, name: &str, labels: &str, value: impl Display) {
        _ = writeln!(self.0, "perfmark_{name}{{{labels}}} {value}");
    }
}

/// By their labels. Sites that share a module and a name are added up, so that an edit starts no new series.
fn series(totals: &Totals, sites: &SiteTable, rate: Rate) -> BTreeMap<String, Series> {
    let site_of = |label: &Label| match label {
        Label::Site(id) => sites.get(*id).cloned(),
        Label::Named(name) => Some(Site::named(name)),
        _ => None,
    };
    let mut all: BTreeMap<String, Series> = BTreeMap::new();
    for (label, figures) in &totals.rows {
        let (site, sub_name) = match label {
            Label::SubName { of, name } => (
                totals.rows.get(*of as usize).and_then(|(label, _)| site_of(label)),
                name.as_deref().unwrap_or(OTHER_NAME),
            ),
            _ => (site_of(label), ""),
        };
        let Some(site) = site else { continue };
        let [module, name, sub_name] = [site.module(), site.name(), sub_name].map(escaped);
        let labels = format!("module=\"{module}\",name=\"{name}\",sub=\"{sub_name}\"");
        all.entry(labels).or_default().add(figures, rate, site.0.has_limit);
    }
    all
}

fn seconds(time: Nanos) -> String {
    Duration::from(time).as_secs_f64().to_string()
}

fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}
