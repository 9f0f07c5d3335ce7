//! Comparing a summary from totals with one from tasks.

use perfmark::{Format, SiteSummary, Summary, Trace};
use std::time::Duration;

/// All that does not depend on when it is read.
pub fn counts(summary: &Summary) -> Vec<String> {
    let of_site = |row: &SiteSummary| {
        let mut sub_names: Vec<_> = row.sub_names.iter().map(|own| (&own.name, own.calls)).collect();
        sub_names.sort();
        let counts =
            [row.calls, row.partial, row.unknown, row.polls, row.errors, row.panics, row.cancellations];
        format!("{} {counts:?} {sub_names:?}", row.site.path())
    };
    let links = summary.links().iter().map(|link| format!("{} -> {} {}", link.from, link.to, link.count));
    let events = summary.events().iter().map(|event| format!("{event:?}"));
    let mut lines: Vec<String> = summary.sites().iter().map(of_site).chain(links).chain(events).collect();
    lines.sort();
    lines
}

/// Percentiles within 2%, and all else exactly.
#[track_caller]
pub fn assert_same_figures(totals: &Summary, whole: &Summary) {
    assert_eq!(counts(totals), counts(whole));
    let assert_near = |name: &str, ours: [Duration; 2], true_ones: [Duration; 2]| {
        let is_near = |(our, true_one): (&Duration, Duration)| our.abs_diff(true_one) <= true_one / 50;
        assert!(ours.iter().zip(true_ones).all(is_near), "{name}: {ours:?} {true_ones:?}");
    };
    for (our, true_one) in totals.sites().iter().zip(whole.sites()) {
        let times = |row: &SiteSummary| {
            let sub_names: Vec<_> =
                row.sub_names.iter().map(|own| [own.total, own.self_time, own.max]).collect();
            (
                row.site.path(),
                [row.total, row.self_time, row.lost_time, row.busy, row.idle, row.max],
                sub_names,
            )
        };
        assert_eq!(times(our), times(true_one));
        assert_near(&our.name, [our.p50, our.p99], [true_one.p50, true_one.p99]);
        let [slowest, true_slowest] = [our.slowest(), true_one.slowest()];
        assert_eq!(slowest.duration(), true_slowest.duration(), "{slowest:?} {true_slowest:?}");
        // Two calls may be as long as each other.
        if slowest.start() == true_slowest.start() {
            assert_eq!(format!("{slowest:?}"), format!("{true_slowest:?}"));
        }
    }
    for (our, true_one) in totals.links().iter().zip(whole.links()) {
        assert_eq!((our.total, our.max), (true_one.total, true_one.max));
        assert_near(&our.to, [our.p50, our.p99], [true_one.p50, true_one.p99]);
    }
}

/// The lines of its folded stacks, without notices.
pub fn stacks(trace: &Trace) -> Vec<String> {
    let mut text = Vec::new();
    trace.write(Format::Folded, &mut text).unwrap();
    let lines = str::from_utf8(&text).unwrap().lines().filter(|line| !line.starts_with("(perfmark: "));
    let mut lines: Vec<String> = lines.map(str::to_owned).collect();
    lines.sort();
    lines
}
