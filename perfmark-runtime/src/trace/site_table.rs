//! A summary's table of sites.

use super::table::{table, time};
use super::{LOST_NAME, OTHER_NAME, SiteSummary, SubNameSummary, Summary, UNTRACED_NAME};
use crate::vocabulary::human::{self, Printable};
use std::fmt;
use std::time::Duration;

/// Characters shown of the slowest call's tags.
const TAGS_WIDTH: usize = 60;
/// With a lower share of perfmark's own, the estimates would only repeat the self times.
const ESTIMATES_FROM: f64 = 0.02;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Column {
    Task,
    Calls,
    Total,
    SelfTime,
    Percent,
    Estimate,
    P50,
    P99,
    Max,
    Busy,
    Idle,
    Errors,
    Panics,
    Cancelled,
    Allocations,
    Bytes,
    Muted,
    Slowest,
}

const TITLES: [(Column, &str); 18] = [
    (Column::Task, "task"),
    (Column::Calls, "calls"),
    (Column::Total, "total"),
    (Column::SelfTime, "self"),
    (Column::Percent, "self %"),
    (Column::Estimate, "est. self"),
    (Column::P50, "p50"),
    (Column::P99, "p99"),
    (Column::Max, "max"),
    (Column::Busy, "busy"),
    (Column::Idle, "idle"),
    (Column::Errors, "errors"),
    (Column::Panics, "panics"),
    (Column::Cancelled, "cancelled"),
    (Column::Allocations, "allocs"),
    (Column::Bytes, "bytes"),
    (Column::Muted, "muted"),
    (Column::Slowest, "slowest call"),
];

pub struct SiteTable<'a> {
    summary: &'a Summary,
    sites: &'a [&'a SiteSummary],
    /// Otherwise it has only what `Display` has.
    in_full: bool,
    thread_time: Duration,
}

impl<'a> SiteTable<'a> {
    pub fn new(summary: &'a Summary, sites: &'a [&'a SiteSummary], in_full: bool) -> Self {
        Self { summary, sites, in_full, thread_time: summary.thread_time() }
    }

    pub fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.sites.is_empty() {
            return Ok(());
        }
        let (columns, titles): (Vec<Column>, Vec<String>) = TITLES
            .into_iter()
            .filter(|&(column, _)| self.has(column))
            .map(|(id, title)| (id, title.into()))
            .unzip();
        let rows: Vec<Vec<String>> = [titles].into_iter().chain(self.rows(&columns)).collect();
        table(f, &rows, |index| matches!(columns[index], Column::Task | Column::Slowest))?;
        if let more @ 1.. = self.summary.sites.len() - self.sites.len() {
            writeln!(f, "and {}", human::counted(more as u64, "more site"))?;
        }
        self.footnotes(&columns).try_for_each(|footnote| writeln!(f, "{footnote}"))
    }

    fn any(&self, test: impl Fn(&SiteSummary) -> bool) -> bool {
        self.sites.iter().any(|row| test(row))
    }

    fn has(&self, column: Column) -> bool {
        use Column::*;
        match column {
            Task | Calls | Total | SelfTime | P50 | P99 | Max | Slowest => true,
            Busy | Idle => self.any(|row| row.polls > 0),
            Percent => self.in_full,
            Estimate if self.in_full => {
                let matters =
                    self.summary.overhead().is_some_and(|overhead| overhead.share >= ESTIMATES_FROM);
                matters || self.any(|row| row.is_too_short)
            }
            _ => self.in_full && self.any(|row| !self.site_cell(column, row).is_empty()),
        }
    }

    fn rows(&self, columns: &[Column]) -> Vec<Vec<String>> {
        let line =
            |cell: &dyn Fn(Column) -> String| columns.iter().map(|&column| cell(column)).collect::<Vec<_>>();
        let mut blocks: Vec<(Duration, Vec<Vec<String>>)> = Vec::new();
        for site in self.sites {
            let mut lines = vec![line(&|column| self.site_cell(column, site))];
            let sub_names = site.sub_names.iter().filter(|_| self.in_full);
            lines.extend(sub_names.map(|row| line(&|column| self.sub_name_cell(column, site, row))));
            blocks.push((site.self_time, lines));
        }
        let is_by_self_time = blocks.is_sorted_by(|one, next| one.0 >= next.0);
        let untraced = if self.in_full { self.summary.untraced_time() } else { Duration::ZERO };
        let others = [(LOST_NAME, "≥", self.summary.lost_time()), (UNTRACED_NAME, "", untraced)];
        for (name, mark, figure) in others.into_iter().filter(|(.., figure)| !figure.is_zero()) {
            let cells = line(&|column| match column {
                Column::Task => name.to_owned(),
                Column::SelfTime => format!("{mark}{}", time(figure)),
                Column::Percent => self.percent(figure),
                _ => String::new(),
            });
            let place = blocks.partition_point(|block| !is_by_self_time || block.0 >= figure);
            blocks.insert(place, (figure, vec![cells]));
        }
        blocks.into_iter().flat_map(|(_, lines)| lines).collect()
    }

    fn percent(&self, figure: Duration) -> String {
        human::percent(figure.div_duration_f64(self.thread_time.max(Duration::from_nanos(1))))
    }

    fn site_cell(&self, column: Column, row: &SiteSummary) -> String {
        let if_known = |figure| if row.unknown < row.calls { time(figure) } else { "-".to_owned() };
        let if_polled = |figure| if row.polls > 0 { time(figure) } else { String::new() };
        let if_any = |count| if count > 0 { human::count(count) } else { String::new() };
        let allocated = |text: String| format!("{}{text}", if row.is_lower_bound() { "≥" } else { "" });
        match column {
            Column::Task => Printable(&row.name).to_string(),
            Column::Calls => calls(row, row.calls),
            Column::Total => time(row.total),
            Column::SelfTime => self_time(row, row.self_time),
            Column::Percent => self.percent(row.self_time),
            Column::Estimate if row.is_too_short => "too short".to_owned(),
            Column::Estimate => {
                row.estimated_self_time.map_or(String::new(), |figure| format!("~{}", time(figure)))
            }
            Column::P50 => if_known(row.p50),
            Column::P99 => if_known(row.p99),
            Column::Max => if_known(row.max),
            Column::Busy => if_polled(row.busy),
            Column::Idle => if_polled(row.idle),
            Column::Errors => if_any(row.errors),
            Column::Panics => if_any(row.panics),
            Column::Cancelled => if_any(row.cancellations),
            Column::Allocations => {
                row.allocations.map_or(String::new(), |all| allocated(human::count(all.own_count)))
            }
            Column::Bytes => {
                row.allocations.map_or(String::new(), |all| allocated(human::bytes(all.own_bytes)))
            }
            Column::Muted if row.muted_time.is_zero() => String::new(),
            Column::Muted => time(row.muted_time),
            Column::Slowest => slowest_call(row),
        }
    }

    /// They have the marks of their site, whichever of them earned those.
    fn sub_name_cell(&self, column: Column, site: &SiteSummary, row: &SubNameSummary) -> String {
        let if_known = |figure| if row.max.is_zero() { "-".to_owned() } else { time(figure) };
        match column {
            Column::Task => format!("  .{}", Printable(row.name.as_deref().unwrap_or(OTHER_NAME))),
            Column::Calls => calls(site, row.calls),
            Column::Total => time(row.total),
            Column::SelfTime => self_time(site, row.self_time),
            Column::Percent => self.percent(row.self_time),
            Column::P50 => if_known(row.p50),
            Column::P99 => if_known(row.p99),
            Column::Max => if_known(row.max),
            _ => String::new(),
        }
    }

    fn footnotes(&self, columns: &[Column]) -> impl Iterator<Item = &'static str> {
        let footnotes = [
            (
                self.any(|row| row.partial > row.unknown),
                "* some are unfinished or lost their start, and took longer than shown",
            ),
            (
                self.any(|row| row.unknown > 0),
                "* some have an unknown end: they took longer than shown, and are in no percentile",
            ),
            (
                self.any(|row| !row.lost_time.is_zero()),
                "≥ marks were lost inside some; that time may be their own or their children's",
            ),
            (
                self.any(|row| !row.muted_time.is_zero()),
                "> the budget muted it: its other calls are missing, and their time is their callers'",
            ),
            (
                columns.contains(&Column::Estimate),
                "~ an estimate without perfmark's own cost; a call that is too short takes less than tracing it",
            ),
        ];
        footnotes.into_iter().filter(|&(applies, _)| applies).map(|(_, text)| text)
    }
}

fn calls(site: &SiteSummary, count: u64) -> String {
    let partial = if site.partial > 0 { "*" } else { "" };
    let muted = if site.muted_time.is_zero() { "" } else { ">" };
    format!("{partial}{muted}{}", human::count(count))
}

fn self_time(site: &SiteSummary, figure: Duration) -> String {
    format!("{}{}", if site.lost_time.is_zero() { "" } else { "≥" }, time(figure))
}

fn slowest_call(row: &SiteSummary) -> String {
    let slowest = row.slowest();
    let sub_name = slowest.name().strip_prefix(row.site.name()).unwrap_or_default();
    let tags = format!("{}{}", Printable(sub_name), slowest.trace.tags_text(slowest.id));
    let mut tags: Vec<char> = tags.trim_start().chars().collect();
    if tags.len() > TAGS_WIDTH {
        tags.splice(TAGS_WIDTH - 1.., ['…']);
    }
    tags.into_iter().collect()
}
