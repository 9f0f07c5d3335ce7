//! `perfmark summary`: choosing the rows that answer a question.

mod json;
mod order;
mod text;

use crate::input::{Input, check_that_tasks_fit};
use order::{Key, first_by};
use perfmark::{GroupSummary, Grouping, SiteSummary, StackSummary, Summary};
use perfmark_runtime::command::{has_only_timeline, sites_of};
use std::io;
use std::num::NonZeroUsize;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Question {
    /// Show only so many rows
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Put the rows in this order, and not by self time
    #[arg(long, value_name = "COLUMN", ignore_case = true, conflicts_with = "tree")]
    sort: Option<Key>,
    /// Show the call tree
    #[arg(long, conflicts_with_all = ["callers", "by"])]
    tree: bool,
    /// Count only this task and what it called
    #[arg(long, value_name = "NAME", conflicts_with_all = ["callers", "by"])]
    under: Option<String>,
    /// Show who called this task, and what those calls took
    #[arg(long, value_name = "NAME", conflicts_with = "by")]
    callers: Option<String>,
    /// Split each task's row by: sub, thread, process or tag:KEY
    #[arg(long, value_name = "GROUP", value_parser = Split::parse)]
    by: Option<Split>,
}

/// A [`Grouping`] that owns its key.
#[derive(Clone)]
enum Split {
    Fixed(Grouping<'static>),
    Tag(String),
}

impl Split {
    fn parse(text: &str) -> Result<Self, String> {
        let (word, key) = text.split_once([':', '=']).unwrap_or((text, ""));
        match (&*word.trim().to_lowercase(), key.trim()) {
            ("sub", "") => Ok(Self::Fixed(Grouping::SubName)),
            ("thread", "") => Ok(Self::Fixed(Grouping::Thread)),
            ("process", "") => Ok(Self::Fixed(Grouping::Process)),
            ("tag", key) if !key.is_empty() => Ok(Self::Tag(key.to_owned())),
            _ => Err("write sub, thread, process, or a tag's key as in tag:customer".into()),
        }
    }

    fn grouping(&self) -> Grouping<'_> {
        match self {
            Self::Fixed(grouping) => *grouping,
            Self::Tag(key) => Grouping::Tag(key),
        }
    }
}

enum Answer {
    Sites,
    /// `key` is that of the JSON, and percentages are of `whole`.
    Stacks {
        key: &'static str,
        rows: Vec<StackSummary>,
        whole: Duration,
    },
    Groups(Vec<GroupSummary>),
}

pub fn run(input: &Input, question: &Question, as_json: bool) -> io::Result<String> {
    input.with_trace(|opened| {
        let grouping = question.by.as_ref().map(Split::grouping);
        if matches!(grouping, Some(Grouping::Thread | Grouping::Tag(_))) {
            check_that_tasks_fit(opened, "--by")?;
        }
        let summary = opened.summary()?;
        let mut remarks = Vec::new();
        if grouping.is_some_and(|grouping| has_only_timeline(&summary, grouping)) {
            let advice = "PERFMARK_KEEP=all or a stream keeps them all";
            remarks.push(format!(
                "totals know no threads or tags, so these rows have only the tasks on the timeline; {advice}"
            ));
        }
        let answer = question.answer(&summary, &mut remarks)?;
        let sites: Vec<&SiteSummary> = summary.sites().iter().collect();
        let sites = match answer {
            Answer::Sites => first_by(sites, question.sort, question.top)?,
            _ => sites,
        };
        let write = if as_json { json::text } else { text::text };
        Ok(write(&summary, &sites, &answer, remarks))
    })
}

impl Question {
    fn answer(&self, summary: &Summary, remarks: &mut Vec<String>) -> io::Result<Answer> {
        let mut note_cut = |rows: usize| {
            let more = self.top.and_then(|top| rows.checked_sub(top.get())).filter(|&more| more > 0);
            remarks.extend(more.map(|more| format!("--top leaves out {more} of {rows} rows")));
        };
        let under = self.under.as_deref().map(|name| one_site(summary, name)).transpose()?;
        let callers = self.callers.as_deref().map(|name| one_site(summary, name)).transpose()?;
        let self_times = |rows: &[StackSummary]| rows.iter().map(|row| row.self_time).sum();
        Ok(if self.tree {
            let rows = under
                .map_or_else(|| Some(summary.tree()), |name| summary.tree_under(name))
                .unwrap_or_default();
            let whole = if under.is_some() { self_times(&rows) } else { summary.thread_time() };
            note_cut(rows.len());
            Answer::Stacks { key: "tree", whole, rows: order::heaviest_of_tree(rows, self.top) }
        } else if let Some(rows) = under.and_then(|name| summary.under(name)) {
            note_cut(rows.len());
            Answer::Stacks {
                key: "under",
                whole: self_times(&rows),
                rows: first_by(rows, self.sort, self.top)?,
            }
        } else if let Some(rows) = callers.and_then(|name| summary.callers(name)) {
            let whole = rows.iter().map(|row| row.total).sum();
            note_cut(rows.len());
            Answer::Stacks { key: "callers", whole, rows: first_by(rows, self.sort, self.top)? }
        } else if let Some(split) = &self.by {
            let rows = summary.by(split.grouping());
            if let Split::Tag(key) = split
                && rows.iter().all(|row| row.group.is_none())
            {
                return Err(io::Error::other(format!("no task on the timeline has the tag {key:?}")));
            }
            note_cut(rows.len());
            Answer::Groups(first_by(rows, self.sort, self.top)?)
        } else {
            Answer::Sites
        })
    }
}

/// The name of the one row that was meant.
fn one_site<'a>(summary: &'a Summary, typed: &str) -> io::Result<&'a str> {
    let typed = typed.trim();
    let rows = || summary.sites().iter();
    let is_its_path = |row: &&SiteSummary| format!("::{}", row.site.path()).ends_with(&format!("::{typed}"));
    let names: Vec<&str> = match rows().find(|row| row.name == typed) {
        Some(row) => vec![&row.name],
        None => rows().filter(is_its_path).map(|row| &*row.name).collect(),
    };
    match names[..] {
        [name] => Ok(name),
        [] if sites_of(summary).iter().any(|([_, name], is_on)| name == typed && !is_on) => {
            Err(io::Error::other(format!("{typed:?} was not traced: it was too small, or switched off")))
        }
        [] => Err(io::Error::other(format!("no task is named {typed:?}; `perfmark summary` lists them"))),
        _ => Err(io::Error::other(format!("{typed:?} could mean {}", names.join(" or ")))),
    }
}
