//! `perfmark list`. Later releases may add keys to its JSON, but keep these.

use crate::input::Input;
use crate::json::{self, nanos, tags};
use crate::{moment, why};
use perfmark::{Outcome, StepKind, Task};
use perfmark_runtime::command::{
    Explainer, Trigger, caption, lacks_callees, printable, time_text, triggers_in,
};
use serde_json::{Value as Json, json};
use std::cmp::Reverse;
use std::io;
use std::ops::Range;
use std::time::{Duration, SystemTime};

/// One trigger, or several for calls of one name that were slow at the same time and in the same way.
struct Incident {
    time: SystemTime,
    /// Of its worst call, if it is about a slow or stuck one.
    took: Option<Duration>,
    calls: Vec<Call>,
    /// The cells for the duration, the task and the cause.
    cells: [String; 3],
    json: Json,
    goes_on_elsewhere: bool,
}

/// The trace that triggers are from.
struct Source<'a> {
    origin: SystemTime,
    explainer: Explainer<'a>,
}

#[derive(Clone)]
struct Call {
    process: u32,
    name: String,
    time: Range<SystemTime>,
    caption: String,
    longest_steps: Option<(StepKind, String)>,
}

impl Call {
    fn of<'a>(task: Task<'a>, Source { origin, explainer }: &Source<'a>) -> Self {
        let start = *origin + task.start();
        let (process, name) = (task.thread().process_id(), task.name().to_owned());
        Self {
            process,
            name,
            time: start..start + task.duration(),
            caption: caption(task),
            longest_steps: explainer.longest_steps(task),
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        (self.process, &self.name, &self.longest_steps) == (other.process, &other.name, &other.longest_steps)
            && self.time.start < other.time.end
            && other.time.start < self.time.end
    }

    /// A call may be stuck first and slow later. Two files differ a little about the clock.
    fn is(&self, other: &Self, is_of_same_file: bool) -> bool {
        let apart = self.time.start.duration_since(other.time.start).unwrap_or_else(|early| early.duration());
        (self.process, &self.caption) == (other.process, &other.caption)
            && (apart.is_zero() || !is_of_same_file && apart < Duration::from_micros(100))
    }
}

/// A call that was stuck has gone on since its trigger.
fn took(trigger: &Trigger<'_>) -> Option<Duration> {
    Some(trigger.took?.max(trigger.task.map_or(Duration::ZERO, |task| task.duration())))
}

impl Incident {
    fn of<'a>(trigger: &Trigger<'a>, Source { origin, explainer }: &Source<'a>) -> Self {
        let (time, why) = (*origin + trigger.time, trigger.task.map(|task| explainer.why(task)));
        let is_open = trigger.task.is_some_and(|task| {
            matches!(task.outcome(), Outcome::Unfinished | Outcome::Unknown) || task.start_is_lost()
        });
        let duration = why.as_ref().map(|why| why.duration()).or(trigger.took);
        let cause = why
            .as_ref()
            .filter(|_| trigger.took.is_some())
            .map(|why| why.sentence().replacen(" of that", "", 1));
        Self {
            time,
            took: took(trigger),
            calls: Vec::new(),
            goes_on_elsewhere: why.as_ref().is_some_and(lacks_callees),
            cells: [
                duration.map_or("-".into(), |time| {
                    format!("{}{}", if is_open { "> " } else { "" }, time_text(time))
                }),
                trigger.task.map_or("-".into(), caption),
                cause.unwrap_or_else(|| printable(trigger.reason)),
            ],
            json: json!({
                "time": moment::utc_text(time), "reason": trigger.reason,
                "task": trigger.task.map(|task| task.name()), "tags": trigger.task.map(tags),
                "pid": trigger.task.map(|task| task.thread().process_id()),
                "duration_ns": duration.map(nanos),
                "median_ns": why.as_ref().and_then(|why| why.median()).map(nanos),
                "sentence": why.as_ref().map(|why| why.sentence()),
                "cause": why.as_ref().map(|why| why::step(why.cause())),
            }),
        }
    }
}

pub fn run(input: &Input, as_json: bool) -> io::Result<String> {
    let (mut incidents, mut skipped) = (Vec::<Incident>::new(), 0);
    let were_apart = input.with_tasks(
        "list",
        |file| triggers_in(file).into_iter().max(),
        |opened| {
            opened.remarks().iter().for_each(|remark| crate::report(remark));
            let calls_before: Vec<usize> = incidents.iter().map(|incident| incident.calls.len()).collect();
            let mut triggers: Vec<Trigger<'_>> = opened.triggers().collect();
            triggers.sort_by_key(|trigger| Reverse(took(trigger)));
            let source = Source { origin: opened.origin(), explainer: Explainer::new(opened.trace()) };
            for trigger in triggers {
                skipped += trigger.skipped;
                add(&mut incidents, &trigger, &source, &calls_before);
            }
            true
        },
    )?;
    if were_apart && incidents.iter().any(|incident| incident.goes_on_elsewhere) {
        crate::report(
            "the files were read one by one, so a cause stops at a call to another process; `why` follows it",
        );
    }
    incidents.sort_by_key(|incident| (Reverse(incident.took), incident.time));
    Ok(if as_json { document(incidents, skipped) } else { table(&incidents, skipped) })
}

/// `calls_before` has, for each incident, how many of its calls came from other files.
fn add<'a>(
    incidents: &mut Vec<Incident>,
    trigger: &Trigger<'a>,
    source: &Source<'a>,
    calls_before: &[usize],
) {
    let Some(call) = trigger.task.filter(|_| trigger.took.is_some()).map(|task| Call::of(task, source))
    else {
        return incidents.push(Incident::of(trigger, source));
    };
    let is_like = |incident: &Incident| incident.calls.first().is_some_and(|first| first.is_like(&call));
    let has_it = |index: &usize| {
        let before = calls_before.get(*index).copied().unwrap_or(0);
        incidents[*index].calls.iter().enumerate().any(|(at, known)| known.is(&call, at >= before))
    };
    let known = (0..incidents.len()).find(has_it);
    let Some(index) = known.or_else(|| incidents.iter().position(is_like)) else {
        return incidents.push(Incident { calls: vec![call], ..Incident::of(trigger, source) });
    };
    let incident = &mut incidents[index];
    if known.is_none() {
        incident.calls.push(call);
    }
    if took(trigger) > incident.took {
        *incident = Incident { calls: std::mem::take(&mut incident.calls), ..Incident::of(trigger, source) };
    }
}

fn document(incidents: Vec<Incident>, skipped: u64) -> String {
    let with_count = incidents.into_iter().map(|mut incident| {
        incident.json["calls"] = incident.calls.len().max(1).into();
        incident.json
    });
    json::text(&json!({ "incidents": with_count.collect::<Json>(), "skipped": skipped }))
}

fn table(incidents: &[Incident], skipped: u64) -> String {
    if incidents.is_empty() {
        return "no incidents: none of the files is a snapshot\n".into();
    }
    let width =
        incidents.iter().map(|incident| incident.cells[1].chars().count()).max().unwrap_or(0).clamp(4, 40);
    let mut text = format!("{:23}  {:>9}  {:>5}  {:width$}  cause\n", "time", "took", "calls", "task");
    for Incident { time, calls, cells: [took, task, cause], .. } in incidents {
        text += &format!(
            "{:23}  {took:>9}  {:5}  {task:width$}  {cause}\n",
            moment::local_text(*time),
            calls.len().max(1)
        );
    }
    if skipped > 0 {
        text += &format!("(the rate limit skipped {skipped} more triggers)\n");
    }
    text
}
