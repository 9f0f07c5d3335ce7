//! Printing a summary.

use super::{CauseSummary, LOST_NAME, OTHER_NAME, SiteSummary, SubNameSummary, Summary};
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

/// The columns that a table of sites has beyond the usual ones.
#[derive(Clone, Copy)]
struct Columns {
    futures: bool,
    /// For each of [`MISHAPS`].
    mishaps: [bool; 3],
}

const MISHAPS: [&str; 3] = ["errors", "panics", "cancelled"];

fn mishaps(row: &SiteSummary) -> [u64; 3] {
    [row.errors, row.panics, row.cancellations]
}

impl Columns {
    fn titles(self) -> Vec<String> {
        let futures = ["busy", "idle"].into_iter().filter(|_| self.futures);
        let usual = ["task", "calls", "total", "self", "p50", "p99", "max"].into_iter();
        usual.chain(futures).chain(self.chosen(MISHAPS)).chain(["slowest call"]).map(str::to_owned).collect()
    }

    fn chosen<T>(self, of_mishaps: [T; 3]) -> impl Iterator<Item = T> {
        of_mishaps.into_iter().zip(self.mishaps).filter(|&(_, is_shown)| is_shown).map(|(cell, _)| cell)
    }

    fn cells(self, row: &SiteSummary) -> Vec<String> {
        let slowest = row.slowest();
        let sub_name = slowest.name().strip_prefix(row.site.name()).unwrap_or_default();
        let tags = format!("{}{}", Printable(sub_name), slowest.trace.tags_text(slowest.id));
        let mut tags: Vec<char> = tags.trim_start().chars().collect();
        if tags.len() > TAGS_WIDTH {
            tags.splice(TAGS_WIDTH - 1.., ['…']);
        }
        let calls = format!("{}{}", if row.partial > 0 { "*" } else { "" }, human::count(row.calls));
        let mut cells = vec![Printable(&row.name).to_string(), calls];
        cells.extend([time(row.total), self_time(row, row.self_time)]);
        let spread = [row.p50, row.p99, row.max];
        cells.extend(
            spread.map(|duration| if row.unknown < row.calls { time(duration) } else { "-".to_owned() }),
        );
        if self.futures {
            cells.extend(
                [row.busy, row.idle]
                    .map(|duration| if row.polls > 0 { time(duration) } else { String::new() }),
            );
        }
        cells.extend(
            self.chosen(mishaps(row))
                .map(|count| if count > 0 { human::count(count) } else { String::new() }),
        );
        cells.push(tags.into_iter().collect());
        cells
    }
}

fn self_time(row: &SiteSummary, figure: Duration) -> String {
    format!("{}{}", if row.lost_time.is_zero() { "" } else { "≥" }, time(figure))
}

/// They have the marks of their site, whichever of them earned those.
fn sub_name_cells(site: &SiteSummary, row: &SubNameSummary) -> Vec<String> {
    let name = format!("  .{}", Printable(row.name.as_deref().unwrap_or(OTHER_NAME)));
    let calls = format!("{}{}", if site.partial > 0 { "*" } else { "" }, human::count(row.calls));
    let spread = [row.p50, row.p99, row.max]
        .map(|duration| if row.max.is_zero() { "-".to_owned() } else { time(duration) });
    [name, calls, time(row.total), self_time(site, row.self_time)].into_iter().chain(spread).collect()
}

impl Summary {
    fn site_rows(&self, in_full: bool) -> Vec<Vec<String>> {
        let columns = Columns {
            futures: self.sites.iter().any(|row| row.polls > 0),
            mishaps: [0, 1, 2].map(|index| in_full && self.sites.iter().any(|row| mishaps(row)[index] > 0)),
        };
        let of_site = |site: &SiteSummary| {
            let sub_names = site.sub_names.iter().filter(|_| in_full).map(|row| sub_name_cells(site, row));
            [columns.cells(site)].into_iter().chain(sub_names).collect::<Vec<_>>()
        };
        let (above, below) =
            self.sites.split_at(self.sites.partition_point(|row| row.self_time >= self.lost_time()));
        let mut rows = vec![columns.titles()];
        rows.extend(above.iter().flat_map(of_site));
        if !self.lost_time.is_zero() {
            rows.push([LOST_NAME, "", "", &format!("≥{}", self.lost_time)].map(str::to_owned).to_vec());
        }
        rows.extend(below.iter().flat_map(of_site));
        let width = rows[0].len();
        rows.iter_mut().for_each(|cells| cells.resize(width, String::new()));
        rows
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
        let notices = if f.alternate() { self.notices() } else { self.stable_notices() };
        notices.iter().try_for_each(|notice| writeln!(f, "({notice})"))?;
        let titles = |titles: &[&str]| titles.iter().map(|&title| title.to_owned()).collect::<Vec<_>>();
        if !self.sites.is_empty() {
            table(f, &self.site_rows(f.alternate()), true)?;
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
        if f.alternate() && !self.events.is_empty() {
            let mut rows = vec![titles(&["event", "count"])];
            rows.extend(
                self.events
                    .iter()
                    .map(|event| vec![Printable(&event.name).to_string(), human::count(event.count)]),
            );
            writeln!(f)?;
            table(f, &rows, false)?;
        }
        if f.alternate() { self.write_causes(f) } else { Ok(()) }
    }
}

impl Summary {
    fn write_causes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cell = |duration: Duration| if duration.is_zero() { String::new() } else { time(duration) };
        let cells = |row: &CauseSummary| {
            let times = [row.blocked, row.preempted, row.waiting, row.ready].map(cell);
            [Printable(&row.name).to_string()].into_iter().chain(times).collect()
        };
        let mut rows =
            vec![["causes", "blocked", "preempted", "waiting", "ready"].map(str::to_owned).to_vec()];
        rows.extend(self.causes().iter().map(cells));
        if rows.len() > 1 {
            writeln!(f)?;
            table(f, &rows, false)?;
        }
        self.remarks_on_causes().iter().try_for_each(|remark| writeln!(f, "({remark})"))
    }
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
        show!(errors panics cancellations sub_names);
        fields.field("slowest", &self.slowest()).finish()
    }
}
