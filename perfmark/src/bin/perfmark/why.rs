//! `perfmark why`. Later releases may add keys to its JSON, but keep these.

use crate::input::Input;
use crate::json::{self, nanos, tags};
use perfmark::{Step, Task, Why};
use perfmark_runtime::command::{Opened, lacks_callees, triggers_in};
use serde_json::{Value as Json, json};
use std::io;
use std::time::Duration;

/// Which call to explain.
#[derive(clap::Args)]
pub struct Choice {
    /// The slowest call of this name, such as query or db::query, in place of the worst trigger
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// Only a call with this tag. It may be given several times
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = parse_tag)]
    tags: Vec<(String, String)>,
}

fn parse_tag(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write a key and a value, such as id=7")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

impl Choice {
    fn is_trigger(&self) -> bool {
        self.task.is_none() && self.tags.is_empty()
    }

    /// A value may be pasted with the quotes that outputs give it.
    fn has_tags(&self, task: Task<'_>) -> bool {
        self.tags.iter().all(|(key, wanted)| {
            let own = task.tag(key).map(|value| value.to_string());
            own.is_some_and(|own| own == *wanted || format!("{own:?}") == *wanted || own == wanted.trim())
        })
    }

    fn among<'a>(&self, opened: &'a Opened) -> Option<Task<'a>> {
        let trace = opened.trace();
        match &self.task {
            Some(name) => trace.named(name).filter(|&task| self.has_tags(task)).max_by_key(Task::duration),
            None if self.is_trigger() => trace.trigger(),
            None => {
                let triggered = opened.triggers().filter_map(|trigger| trigger.task);
                let worst = triggered.filter(|&task| self.has_tags(task)).max_by_key(Task::duration);
                worst.or_else(|| trace.tasks().filter(|&task| self.has_tags(task)).max_by_key(Task::duration))
            }
        }
    }

    fn say_not_found(&self, opened: &Opened) -> String {
        let tags: String = self.tags.iter().map(|(key, value)| format!(" {key}={value}")).collect();
        let problem = match &self.task {
            Some(name) if opened.trace().named(name).next().is_some() => {
                format!("no call of {name} has the tag{tags}")
            }
            Some(name) => format!("no task is named {name}"),
            None if self.is_trigger() => {
                "there is no trigger with a task; choose a call with --task NAME".into()
            }
            None => format!("no call has the tag{tags}"),
        };
        if self
            .task
            .as_ref()
            .map_or(!self.tags.is_empty(), |name| opened.trace().named(name).next().is_some())
        {
            return problem;
        }
        let summary = opened.trace().summary();
        let mut sites: Vec<_> = summary.sites().iter().collect();
        sites.sort_by_key(|site| std::cmp::Reverse(site.max));
        let names: Vec<&str> = sites.iter().take(5).map(|site| &*site.name).collect();
        if names.is_empty() {
            format!("{problem}; the trace has no tasks")
        } else {
            format!("{problem}; the longest calls are of {}", names.join(", "))
        }
    }
}

/// The explanation of the worst call so far.
struct Found {
    duration: Duration,
    text: String,
    /// Its trace id and its own, if other processes' files may have more of it.
    goes_on_elsewhere: Option<(u128, u64)>,
}

pub fn run(input: &Input, choice: &Choice, as_json: bool) -> io::Result<String> {
    let printed = |why: &Why<'_>| if as_json { json::text(&document(why)) } else { why.to_string() };
    let mut worst: Option<Found> = None;
    let mut not_found = None;
    let promise = |file: &std::path::Path| match choice.is_trigger() {
        true => triggers_in(file).into_iter().max(),
        false => Some(Duration::MAX),
    };
    let were_apart = input.with_tasks("why", promise, |opened| {
        let whole_request = || opened.trace().tasks().filter(|task| Some(task.trace_id()) == input.trace_id);
        let task = match input.trace_id.is_some() && choice.is_trigger() {
            true => first_of(whole_request()),
            false => choice.among(opened),
        };
        let Some(task) = task else {
            not_found.get_or_insert_with(|| choice.say_not_found(opened));
            return true;
        };
        if worst.as_ref().is_none_or(|worst| task.duration() > worst.duration) {
            let why = task.why();
            let goes_on_elsewhere = lacks_callees(&why).then(|| (task.trace_id(), task.id()));
            worst = Some(Found { duration: task.duration(), text: printed(&why), goes_on_elsewhere });
        }
        !choice.is_trigger()
    })?;
    let none = "there is no trigger; choose a call with --task NAME";
    let Found { text, goes_on_elsewhere, .. } =
        worst.ok_or_else(|| io::Error::other(not_found.unwrap_or(none.into())))?;
    let Some((trace_id, id)) = goes_on_elsewhere.filter(|_| were_apart) else { return Ok(text) };
    let joined = input.of_request(trace_id).with_trace(|opened| {
        Ok(opened.trace().tasks().find(|task| task.id() == id).map(|task| printed(&task.why())))
    });
    let say = |error: &io::Error| crate::report(&format!("the other processes' files are left out: {error}"));
    Ok(joined.inspect_err(say).ok().flatten().unwrap_or(text))
}

/// The longest of those that no other one called. A caller may give up before its callee ends.
fn first_of<'a>(tasks: impl Iterator<Item = Task<'a>>) -> Option<Task<'a>> {
    let is_first = |task: &Task<'a>| {
        task.parent().into_iter().chain(task.linked_from()).all(|outer| outer.trace_id() != task.trace_id())
    };
    tasks.max_by_key(|task| (is_first(task), task.duration()))
}

fn document(why: &Why<'_>) -> Json {
    let task = why.task();
    json!({
        "task": {
            "name": task.name(), "tags": tags(task), "duration_ns": nanos(why.duration()),
            "outcome": task.outcome().to_string(), "start_is_lost": task.start_is_lost(),
            "trace_id": format!("{:032x}", task.trace_id()),
        },
        "median_ns": why.median().map(nanos),
        "sentence": why.sentence(),
        "cause": step(why.cause()),
        "path": why.path().iter().map(step).collect::<Json>(),
        "notices": why.notices(),
    })
}

pub fn step(step: &Step<'_>) -> Json {
    let task = step.task();
    let site = Some(task.site()).filter(|site| !site.file().is_empty());
    json!({
        "kind": step.kind().to_string(), "task": task.name(), "tags": tags(task),
        "file": site.as_ref().map(|site| site.file()), "line": site.as_ref().map(|site| site.line()),
        "pid": task.thread().process_id(),
        "by": step.by().map(|by| by.name()), "by_tags": step.by().map(tags),
        "start_ns": nanos(step.start()), "ns": nanos(step.duration()),
        "total_ns": nanos(step.total()), "median_ns": step.median().map(nanos), "doubt": step.doubt(),
    })
}
