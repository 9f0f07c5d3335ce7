//! The table and the JSON of `perfmark diff`. Later releases may add keys, but keep these.

use super::change::{Change, RUNS_NEEDED};
use super::runs::Side;
use super::sites::SiteChange;
use crate::json;
use perfmark_runtime::command::{bytes_text, count_text, percent_text, printable, table_text, time_text};
use serde_json::{Value as Json, json};
use std::time::Duration;

const HIGH_OVERHEAD: f64 = 0.10;

fn notices(sides: &[Side; 2]) -> Vec<String> {
    let [old, new] = sides.each_ref().map(|side| side.runs.len());
    let runs = match old.min(new) >= RUNS_NEEDED {
        true => format!("the medians of {old} and {new} runs; ~ is within the noise"),
        false => {
            format!("a change in time may be noise; to tell, give two folders of at least {RUNS_NEEDED} runs")
        }
    };
    let costly = sides.iter().zip(["old", "new"]).filter(|(side, _)| side.overhead_share > HIGH_OVERHEAD);
    let costly = costly.map(|(side, name)| {
        format!("perfmark itself took an estimated {} of the {name} side", percent_text(side.overhead_share))
    });
    [runs].into_iter().chain(sides.iter().flat_map(|side| side.gaps.clone())).chain(costly).collect()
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
    let notices: String = notices(sides).iter().map(|notice| format!("({})\n", printable(notice))).collect();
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
        "notices": notices(sides),
        "failures": failures,
        "all": site(all),
        "sites": sites.iter().map(site).collect::<Json>(),
    }))
}
