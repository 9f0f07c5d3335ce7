//! `perfmark summary --json`. Later releases may add keys, but keep these.

use super::Answer;
use crate::json::{self, nanos, tags};
use perfmark::{CauseSummary, GroupSummary, LinkSummary, SiteSummary, StackSummary, SubNameSummary, Summary};
use serde_json::{Value as Json, json};
use std::time::Duration;

pub fn text(summary: &Summary, sites: &[&SiteSummary], answer: &Answer, remarks: Vec<String>) -> String {
    let overhead = summary.overhead().map(|overhead| {
        json!({ "estimated_ns": nanos(overhead.time), "estimated_share": overhead.share, "filter": overhead.filter })
    });
    let notices = [summary.notices(), remarks].concat();
    let mut document = json!({
        "notices": notices,
        "lost_marks": summary.lost_marks(),
        "lost_ns": nanos(summary.lost_time()),
        "untraced_ns": nanos(summary.untraced_time()),
        "thread_ns": nanos(summary.thread_time()),
        "overhead": overhead,
        "sites": sites.iter().copied().map(site).collect::<Json>(),
        "links": summary.links().iter().map(link).collect::<Json>(),
        "causes": summary.causes().iter().map(causes).collect::<Json>(),
        "events": summary.events().iter().map(|row| json!({ "name": row.name, "count": row.count })).collect::<Json>(),
    });
    match answer {
        Answer::Sites => {}
        Answer::Stacks { key, rows, .. } => document[key] = rows.iter().map(stack).collect(),
        Answer::Groups(rows) => document["groups"] = rows.iter().map(group).collect(),
    }
    json::text(&document)
}

fn stack(row: &StackSummary) -> Json {
    json!({
        "name": row.name, "depth": row.depth, "calls": row.calls, "lower_bound": row.is_lower_bound,
        "total_ns": nanos(row.total), "self_ns": nanos(row.self_time),
    })
}

fn group(row: &GroupSummary) -> Json {
    let [p50, p99, max] = [row.p50, row.p99, row.max].map(|time| time.map(nanos));
    json!({
        "group": row.group, "name": row.name, "calls": row.calls, "lower_bound": row.is_lower_bound,
        "total_ns": nanos(row.total), "self_ns": nanos(row.self_time), "p50_ns": p50, "p99_ns": p99, "max_ns": max,
    })
}

fn site(row: &SiteSummary) -> Json {
    let slowest = row.slowest();
    let known = |time: Duration| (row.unknown < row.calls).then(|| nanos(time));
    let allocations = row.allocations.map(|all| {
        json!({ "count": all.count, "bytes": all.bytes, "own_count": all.own_count, "own_bytes": all.own_bytes })
    });
    json!({
        "name": row.name, "path": row.site.path(), "file": row.site.file(), "line": row.site.line(),
        "calls": row.calls, "partial": row.partial, "unknown": row.unknown, "polls": row.polls,
        "total_ns": nanos(row.total), "self_ns": nanos(row.self_time), "lost_ns": nanos(row.lost_time),
        "busy_ns": nanos(row.busy), "idle_ns": nanos(row.idle),
        "p50_ns": known(row.p50), "p99_ns": known(row.p99), "max_ns": known(row.max),
        "errors": row.errors, "panics": row.panics, "cancellations": row.cancellations,
        "estimated_self_ns": row.estimated_self_time.map(nanos), "too_short": row.is_too_short,
        "muted_ns": nanos(row.muted_time), "allocations": allocations,
        "sub_names": row.sub_names.iter().map(sub_name).collect::<Json>(),
        "slowest": { "name": slowest.name(), "start_ns": nanos(slowest.start()), "tags": tags(slowest) },
    })
}

fn sub_name(row: &SubNameSummary) -> Json {
    let known = |time: Duration| (!row.max.is_zero()).then(|| nanos(time));
    json!({
        "name": row.name, "calls": row.calls, "total_ns": nanos(row.total), "self_ns": nanos(row.self_time),
        "p50_ns": known(row.p50), "p99_ns": known(row.p99), "max_ns": known(row.max),
    })
}

fn causes(row: &CauseSummary) -> Json {
    json!({
        "name": row.name, "blocked_ns": nanos(row.blocked), "preempted_ns": nanos(row.preempted),
        "waiting_ns": nanos(row.waiting), "ready_ns": nanos(row.ready),
    })
}

fn link(row: &LinkSummary) -> Json {
    json!({
        "from": row.from, "to": row.to, "count": row.count, "total_ns": nanos(row.total),
        "p50_ns": nanos(row.p50), "p99_ns": nanos(row.p99), "max_ns": nanos(row.max),
    })
}
