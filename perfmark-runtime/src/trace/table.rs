//! Printing a summary.

use super::{LOST_NAME, SiteSummary, Summary};
use crate::vocabulary::Nanos;
use crate::vocabulary::human::{self, Printable};
use std::fmt;
use std::time::Duration;
use unicode_width::UnicodeWidthStr;

/// Characters shown of the slowest call's tags.
const TAGS_WIDTH: usize = 60;

fn time(duration: Duration) -> String {
    Nanos::from(duration).to_string()
}

/// The first column is aligned left, and so is the last if `ragged`. The others hold numbers.
fn table(f: &mut fmt::Formatter<'_>, rows: &[Vec<String>], ragged: bool) -> fmt::Result {
    let columns = rows[0].len();
    let widths: Vec<usize> =
        (0..columns).map(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0)).collect();
    for row in rows {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            let padding = " ".repeat(width - cell.width());
            if column == 0 || ragged && column == columns - 1 {
                format!("{cell}{padding}")
            } else {
                format!("{padding}{cell}")
            }
        });
        writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

impl Summary {
    fn site_cells(&self, row: &SiteSummary, with_futures: bool) -> Vec<String> {
        let slowest = row.slowest();
        let sub_name = slowest.name().strip_prefix(row.site.name()).unwrap_or_default();
        let tags = format!("{}{}", Printable(sub_name), self.trace.tags_text(slowest.id));
        let mut tags: Vec<char> = tags.trim_start().chars().collect();
        if tags.len() > TAGS_WIDTH {
            tags.splice(TAGS_WIDTH - 1.., ['…']);
        }
        let calls = format!("{}{}", if row.partial > 0 { "*" } else { "" }, human::count(row.calls));
        let mut cells = vec![Printable(&row.name).to_string(), calls];
        let at_least = if row.lost_time.is_zero() { "" } else { "≥" };
        cells.extend([time(row.total), format!("{at_least}{}", time(row.self_time))]);
        let spread = [row.p50, row.p99, row.max];
        cells.extend(
            spread.map(|duration| if row.unknown < row.calls { time(duration) } else { "-".to_owned() }),
        );
        if with_futures {
            cells.extend(
                [row.busy, row.idle]
                    .map(|duration| if row.polls > 0 { time(duration) } else { String::new() }),
            );
        }
        cells.push(tags.into_iter().collect());
        cells
    }

    fn footnotes(&self) -> impl Iterator<Item = &'static str> {
        let any = |test: fn(&SiteSummary) -> bool| self.sites.iter().any(test);
        let footnotes = [
            (
                any(|row| row.partial > row.unknown),
                "* some are unfinished or lost their start, and took longer than shown",
            ),
            (
                any(|row| row.unknown > 0),
                "* some have an unknown end: they took longer than shown, and are in no percentile",
            ),
            (
                any(|row| !row.lost_time.is_zero()),
                "≥ marks were lost inside some; that time may be their own or their children's",
            ),
        ];
        footnotes.into_iter().filter(|&(applies, _)| applies).map(|(_, text)| text)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let notices = if f.alternate() { self.trace.notices() } else { self.trace.stable_notices() };
        notices.iter().try_for_each(|notice| writeln!(f, "({notice})"))?;
        let titles = |titles: &[&str]| titles.iter().map(|&title| title.to_owned()).collect::<Vec<_>>();
        if !self.sites.is_empty() {
            let with_futures = self.sites.iter().any(|row| row.polls > 0);
            let futures: &[&str] = if with_futures { &["busy", "idle"] } else { &[] };
            let mut rows = vec![titles(
                &[&["task", "calls", "total", "self", "p50", "p99", "max"], futures, &["slowest call"]]
                    .concat(),
            )];
            rows.extend(self.sites.iter().map(|row| self.site_cells(row, with_futures)));
            if !self.lost_time.is_zero() {
                let mut cells = titles(&[LOST_NAME, "", "", &format!("≥{}", self.lost_time)]);
                cells.resize(rows[0].len(), String::new());
                rows.insert(1 + self.sites.partition_point(|row| row.self_time >= self.lost_time()), cells);
            }
            table(f, &rows, true)?;
        }
        self.footnotes().try_for_each(|footnote| writeln!(f, "{footnote}"))?;
        if !self.links.is_empty() {
            let mut rows = vec![titles(&["link", "count", "total wait", "p50", "p99", "max"])];
            rows.extend(self.links.iter().map(|link| {
                let first = [
                    format!("{} -> {}", Printable(&link.from), Printable(&link.to)),
                    human::count(link.count),
                ];
                first.into_iter().chain([link.total, link.p50, link.p99, link.max].map(time)).collect()
            }));
            writeln!(f)?;
            table(f, &rows, false)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Summary").field("sites", &self.sites).field("links", &self.links).finish()
    }
}

impl fmt::Debug for SiteSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("SiteSummary");
        macro_rules! show {
            ($($field:ident)*) => { $(fields.field(stringify!($field), &self.$field);)* };
        }
        show!(name calls partial unknown total self_time lost_time busy idle polls p50 p99 max);
        fields.field("slowest", &self.slowest()).finish()
    }
}
