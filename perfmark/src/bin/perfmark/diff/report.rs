//! The table and the JSON of `perfmark diff`. Later releases may add keys, but keep these.

use super::change::{Change, RUNS_NEEDED};
use super::gate::MORE_PANICS;
use super::runs::Side;
use super::sites::SiteChange;
use crate::json;
use perfmark_runtime::command::{bytes_text, count_text, percent_text, printable, table_text, time_text};
use serde_json::{Value as Json, json};
use std::time::Duration;

fn notices(sides: &[Side; 2], all: &SiteChange) -> Vec<String> {
    let [old, new] = sides.each_ref().map(|side| side.runs.len());
    let runs = match old.min(new) >= RUNS_NEEDED {
        true => format!("the medians of {old} and {new} runs; ~ is within the noise"),
        false => {
            format!("a change in time may be noise; to tell, give two folders of at least {RUNS_NEEDED} runs")
        }
    };
    let mut notices = vec![runs];
    for (index, name) in ["old", "new"].into_iter().enumerate() {
        let (side, other) = (&sides[index], &sides[1 - index]);
        notices.extend(side.gaps().cloned());
        if side.odd_runs > 0 {
            let count = side.odd_runs;
            notices.push(format!(
                "{count} more on the {name} side traced other functions, and cannot be compared"
            ));
        }
        let only_here: Vec<&str> =
            side.left_out().difference(other.left_out()).map(|key| &*key.name).collect();
        if let Some(first) = only_here.first() {
            let more = if only_here.len() > 1 {
                format!(" and {} more", only_here.len() - 1)
            } else {
                String::new()
            };
            notices.push(format!(
                "only the {name} side left out {first}{more}, which is in the callers' self time there"
            ));
        }
        let share = side.high_overhead().map(percent_text);
        notices.extend(
            share.map(|share| format!("perfmark itself took an estimated {share} of the {name} side")),
        );
    }
    notices.extend(all.panics.has_grown_over(0.0).then(|| MORE_PANICS.to_owned()));
    notices
}

pub fn time(nanos: f64) -> String {
    time_text(Duration::from_nanos(nanos as u64))
}

fn count(number: f64) -> String {
    count_text(number.round() as u64)
}

fn both(change: Change, text: fn(f64) -> String) -> String {
    match change.old == change.new {
        true => text(change.new),
        false => format!("{} -> {}", text(change.old), text(change.new)),
    }
}

pub fn growth(change: Change) -> String {
    match change.is_real {
        Some(false) => "~".to_owned(),
        _ if change.growth().is_infinite() => "new".to_owned(),
        _ => format!("{:+.1}%", change.growth() * 100.0),
    }
}

pub fn table(sides: &[Side; 2], all: &SiteChange, sites: &[SiteChange]) -> String {
    let cells = |site: &SiteChange| {
        let mut cells = vec![printable(&site.title), both(site.calls, count)];
        for change in [site.total, site.self_time] {
            let verdict = match site.ran {
                [false, _] => "new".to_owned(),
                [_, false] => "gone".to_owned(),
                _ if site.is_too_short => "too short".to_owned(),
                _ => growth(change),
            };
            cells.extend([both(change, time), verdict]);
        }
        if let Some([allocations, bytes]) = site.allocations {
            cells.extend([both(allocations, count), both(bytes, |bytes| bytes_text(bytes as u64))]);
        }
        cells
    };
    let titles = ["task", "calls", "total", "change", "self", "change", "allocs", "bytes"].map(str::to_owned);
    let mut rows: Vec<Vec<String>> = [all].into_iter().chain(sites).map(cells).collect();
    rows.insert(0, titles[..rows[0].len()].to_vec());
    let notices: String =
        notices(sides, all).iter().map(|notice| format!("({})\n", printable(notice))).collect();
    notices + &table_text(&rows, |column| column == 0)
}

pub fn json(sides: &[Side; 2], all: &SiteChange, sites: &[SiteChange], failures: &[String]) -> String {
    let change = |change: Change| json!({ "old": change.old.round() as u64, "new": change.new.round() as u64, "beyond_noise": change.is_real });
    let site = |site: &SiteChange| {
        json!({
            "name": site.title, "path": site.path, "too_short": site.is_too_short,
            "calls": change(site.calls), "total_ns": change(site.total), "self_ns": change(site.self_time),
            "own_allocations": site.allocations.map(|[count, _]| change(count)),
            "own_bytes": site.allocations.map(|[_, bytes]| change(bytes)),
        })
    };
    json::text(&json!({
        "runs": { "old": sides[0].runs.len(), "new": sides[1].runs.len() },
        "notices": notices(sides, all),
        "failures": failures,
        "all": site(all),
        "sites": sites.iter().map(site).collect::<Json>(),
    }))
}
