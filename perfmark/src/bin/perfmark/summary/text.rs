//! The tables of `perfmark summary`.

use super::Answer;
use perfmark::{GroupSummary, SiteSummary, StackSummary, Summary};
use perfmark_runtime::command::{FullTable, count_text, percent_text, printable, table_text, time_text};
use std::time::Duration;

/// Deeper rows give their depth as a number.
const DEEPEST_INDENT: usize = 40;

pub fn text(summary: &Summary, sites: &[&SiteSummary], answer: &Answer, remarks: Vec<String>) -> String {
    let table = match answer {
        Answer::Sites => return FullTable { summary, sites, is_brief: false }.to_string(),
        Answer::Stacks { key, rows, whole } => {
            stacks(if *key == "callers" { "caller" } else { "task" }, rows, *whole)
        }
        Answer::Groups(rows) => groups(rows, summary.thread_time()),
    };
    let notices: String =
        [summary.notices(), remarks].concat().iter().map(|text| format!("({text})\n")).collect();
    let warning = summary.overhead().filter(|overhead| overhead.filter.is_some());
    format!("{notices}{table}{}", warning.map_or(String::new(), |overhead| format!("warning: {overhead}\n")))
}

fn percent(part: Duration, whole: Duration) -> String {
    percent_text(part.div_duration_f64(whole.max(Duration::from_nanos(1))))
}

fn bound(time: Duration, is_lower_bound: bool) -> String {
    format!("{}{}", if is_lower_bound { "≥" } else { "" }, time_text(time))
}

fn stacks(title: &str, rows: &[StackSummary], whole: Duration) -> String {
    let cells = |row: &StackSummary| {
        let number = if row.depth > DEEPEST_INDENT { format!("[{}] ", row.depth) } else { String::new() };
        let name = format!("{}{number}{}", "  ".repeat(row.depth.min(DEEPEST_INDENT)), printable(&row.name));
        let calls = if row.calls > 0 { count_text(row.calls) } else { String::new() };
        let [mut total, own] =
            [row.total, row.self_time].map(|time| [bound(time, row.is_lower_bound), percent(time, whole)]);
        if row.total.is_zero() && !row.self_time.is_zero() {
            total = ["(nested)".to_owned(), String::new()];
        }
        let times = [total, own];
        [[name, calls].as_slice(), times.as_flattened()].concat()
    };
    let titles = [title, "calls", "total", "total %", "self", "self %"].map(str::to_owned).to_vec();
    table_text(&[vec![titles], rows.iter().map(cells).collect()].concat(), |column| column == 0)
}

fn groups(rows: &[GroupSummary], whole: Duration) -> String {
    let cells = |row: &GroupSummary| {
        let group = row.group.as_deref().map_or("(none)".to_owned(), printable);
        let mut cells = vec![printable(&row.name), group, count_text(row.calls)];
        cells.extend([row.total, row.self_time].map(|time| bound(time, row.is_lower_bound)));
        cells.push(percent(row.self_time, whole));
        cells.extend([row.p50, row.p99, row.max].map(|time| time.map_or("-".to_owned(), time_text)));
        cells
    };
    let titles =
        ["task", "group", "calls", "total", "self", "self %", "p50", "p99", "max"].map(str::to_owned);
    table_text(&[vec![titles.to_vec()], rows.iter().map(cells).collect()].concat(), |column| column < 2)
}
