//! Printing a summary.

use super::site_table::SiteTable;
use super::{CauseSummary, EventSummary, LinkSummary, SiteSummary, Summary};
use crate::vocabulary::Nanos;
use crate::vocabulary::human::{self, Printable};
use std::fmt;
use std::time::Duration;
use unicode_width::UnicodeWidthStr;

pub(super) fn time(duration: Duration) -> String {
    Nanos::from(duration).to_string()
}

/// The columns of text are aligned left. The others hold numbers.
pub fn table(f: &mut dyn fmt::Write, rows: &[Vec<String>], is_text: impl Fn(usize) -> bool) -> fmt::Result {
    let width_of = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.width())).max();
    let widths: Vec<usize> = (0..).map_while(width_of).collect();
    for row in rows {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            let padding = " ".repeat(width - cell.width());
            if is_text(column) { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
        });
        writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

fn is_first(column: usize) -> bool {
    column == 0
}

/// A summary with all that it has to say, and these of its sites.
pub struct FullTable<'a> {
    /// Percentages are of all its time.
    pub summary: &'a Summary,
    /// In the order in which they are printed.
    pub sites: &'a [&'a SiteSummary],
    /// For `cargo perfmark`: it has only the sites, and no filter, since that has a better remedy.
    pub is_brief: bool,
}

impl fmt::Display for FullTable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { summary, sites, is_brief } = *self;
        let notices = if is_brief { summary.notices_about_figures() } else { summary.notices() };
        notices.iter().try_for_each(|notice| writeln!(f, "({notice})"))?;
        SiteTable::new(summary, sites, true).write(f)?;
        if let Some(mut overhead) = summary.overhead().filter(|_| !sites.is_empty()) {
            overhead.filter.take_if(|_| is_brief);
            writeln!(f, "{}{overhead}", if overhead.filter.is_some() { "warning: " } else { "" })?;
        }
        if is_brief {
            return Ok(());
        }
        summary.write_links(f)?;
        summary.write_events(f)?;
        summary.write_causes(f)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sites: Vec<&SiteSummary> = self.sites.iter().collect();
        if f.alternate() {
            return FullTable { summary: self, sites: &sites, is_brief: false }.fmt(f);
        }
        self.stable_notices().iter().try_for_each(|notice| writeln!(f, "({notice})"))?;
        SiteTable::new(self, &sites, false).write(f)?;
        self.write_links(f)
    }
}

impl Summary {
    fn write_links(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = |link: &LinkSummary| {
            let first =
                [format!("{} -> {}", Printable(&link.from), Printable(&link.to)), human::count(link.count)];
            first.into_iter().chain([link.total, link.p50, link.p99, link.max].map(time)).collect()
        };
        let titles = ["link", "count", "total wait", "p50", "p99", "max"];
        later_table(f, &titles, self.links.iter().map(cells))
    }

    fn write_events(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells =
            |event: &EventSummary| vec![Printable(&event.name).to_string(), human::count(event.count)];
        later_table(f, &["event", "count"], self.events.iter().map(cells))
    }

    fn write_causes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cell = |duration: Duration| if duration.is_zero() { String::new() } else { time(duration) };
        let cells = |row: &CauseSummary| {
            let times = [row.blocked, row.preempted, row.waiting, row.ready].map(cell);
            [Printable(&row.name).to_string()].into_iter().chain(times).collect()
        };
        later_table(
            f,
            &["causes", "blocked", "preempted", "waiting", "ready"],
            self.causes().iter().map(cells),
        )?;
        self.remarks_on_causes().iter().try_for_each(|remark| writeln!(f, "({remark})"))
    }
}

/// One that follows the sites, if it has any rows.
fn later_table(
    f: &mut fmt::Formatter<'_>,
    titles: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let titles = titles.iter().map(|&title| title.to_owned()).collect();
    let rows: Vec<Vec<String>> = [titles].into_iter().chain(rows).collect();
    if rows.len() > 1 {
        writeln!(f)?;
        table(f, &rows, is_first)?;
    }
    Ok(())
}

impl fmt::Debug for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Summary")
            .field("sites", &self.sites)
            .field("links", &self.links)
            .field("events", &self.events)
            .finish()
    }
}

impl fmt::Debug for SiteSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("SiteSummary");
        macro_rules! show {
            ($($field:ident)*) => { $(fields.field(stringify!($field), &self.$field);)* };
        }
        show!(name calls partial unknown total self_time lost_time busy idle polls p50 p99 max);
        show!(errors panics cancellations sub_names estimated_self_time is_too_short muted_time allocations);
        fields.field("slowest", &self.slowest()).finish()
    }
}
