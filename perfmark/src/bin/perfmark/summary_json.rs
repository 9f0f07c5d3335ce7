//! `perfmark summary --json`. Later releases may add keys, but keep these.

use perfmark::{LinkSummary, SiteSummary, SubNameSummary, Summary, Value};
use serde_json::{Map, Value as Json, json};
use std::time::Duration;

pub fn text(summary: &Summary) -> String {
    let document = json!({
        "notices": summary.notices(),
        "lost_marks": summary.lost_marks(),
        "lost_ns": nanos(summary.lost_time()),
        "sites": summary.sites().iter().map(site).collect::<Json>(),
        "links": summary.links().iter().map(link).collect::<Json>(),
        "events": summary.events().iter().map(|row| json!({ "name": row.name, "count": row.count })).collect::<Json>(),
    });
    // JSON lets DEL and the C1 controls stand raw in strings, and terminals obey some of them.
    let escape = |letter: char| match letter {
        '\u{7f}'..='\u{9f}' => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.to_string(),
    };
    format!("{document:#}\n").chars().map(escape).collect()
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}

fn site(row: &SiteSummary) -> Json {
    let slowest = row.slowest();
    let known = |time: Duration| (row.unknown < row.calls).then(|| nanos(time));
    let tags: Map<String, Json> = slowest.tags().map(|(key, value)| (key.to_owned(), tag(value))).collect();
    json!({
        "name": row.name, "path": row.site.path(), "file": row.site.file(), "line": row.site.line(),
        "calls": row.calls, "partial": row.partial, "unknown": row.unknown, "polls": row.polls,
        "total_ns": nanos(row.total), "self_ns": nanos(row.self_time), "lost_ns": nanos(row.lost_time),
        "busy_ns": nanos(row.busy), "idle_ns": nanos(row.idle),
        "p50_ns": known(row.p50), "p99_ns": known(row.p99), "max_ns": known(row.max),
        "errors": row.errors, "panics": row.panics, "cancellations": row.cancellations,
        "sub_names": row.sub_names.iter().map(sub_name).collect::<Json>(),
        "slowest": { "name": slowest.name(), "start_ns": nanos(slowest.start()), "tags": tags },
    })
}

fn sub_name(row: &SubNameSummary) -> Json {
    let known = |time: Duration| (!row.max.is_zero()).then(|| nanos(time));
    json!({
        "name": row.name, "calls": row.calls, "total_ns": nanos(row.total), "self_ns": nanos(row.self_time),
        "p50_ns": known(row.p50), "p99_ns": known(row.p99), "max_ns": known(row.max),
    })
}

fn link(row: &LinkSummary) -> Json {
    json!({
        "from": row.from, "to": row.to, "count": row.count, "total_ns": nanos(row.total),
        "p50_ns": nanos(row.p50), "p99_ns": nanos(row.p99), "max_ns": nanos(row.max),
    })
}

/// Numbers that a JavaScript reader would round become strings.
fn tag(value: Value<'_>) -> Json {
    match (value, value.as_i64()) {
        (_, Some(number)) if number.unsigned_abs() <= 1 << 53 => number.into(),
        (Value::F64(number), _) if number.is_finite() => number.into(),
        (Value::Bool(flag), _) => flag.into(),
        (Value::None, _) => Json::Null,
        _ => value.to_string().into(),
    }
}
