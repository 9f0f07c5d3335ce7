//! What each thread was inside when a trace was taken, and what the pending futures were waiting in.

use super::model::{Kind, RowId, flag};
use super::{Task, Trace};
use crate::chunk::Outcome;
use crate::vocabulary::human::{self, Printable};
use crate::vocabulary::{Nanos, Order};
use std::collections::{HashMap, HashSet};
use std::fmt::Write;

/// Of more futures that are alike, only the oldest is shown in full.
const MOST_APART: usize = 3;
/// The tags of so many of the others are listed.
const MOST_LISTED: usize = 20;
/// Of the notices that say why snapshots were taken.
const MOST_REASONS: usize = 5;
const DEEPEST_INDENT: usize = 32;

/// A pending future and those inside it, each with its depth, and each before its own.
type Tree<'a> = Vec<(usize, Task<'a>)>;

/// Each with the task that it shows, if any.
type Lines = Vec<(String, Option<RowId>)>;

impl Trace {
    /// A report of what each thread was inside at the trace's end, outermost first and for how long,
    /// and of the futures that were pending, each under the one that awaits it.
    pub fn stacks(&self) -> String {
        let mut text = String::new();
        let (mut notices, reasons) = (self.notices(), self.count_of_reasons());
        if reasons > MOST_REASONS {
            let rest = format!("and {} more on snapshots; see perfmark list", reasons - MOST_REASONS + 1);
            notices.splice(MOST_REASONS - 1..reasons, [rest]);
        }
        notices.iter().for_each(|notice| _ = writeln!(text, "({notice})"));
        self.stack_lines().iter().for_each(|(line, _)| _ = writeln!(text, "{line}"));
        text
    }

    /// The same without the notices.
    pub(crate) fn stack_lines(&self) -> Lines {
        let mut lines = Lines::new();
        let running = self.write_threads(&mut lines);
        let is_pending =
            |task: &Task<'_>| task.polls() > 0 && self.is_pending(*task) && !running.contains(&task.id);
        let mut pending: Vec<Task<'_>> = self.tasks().filter(is_pending).collect();
        pending.order_by_key(Task::start);
        if !pending.is_empty() {
            lines.push(("pending futures".into(), None));
            alike(self.trees(&pending)).iter().for_each(|trees| self.write_trees(&mut lines, trees));
        }
        if self.lost_marks() > 0 && self.tasks().any(|task| task.polls() > 0) {
            let remark =
                "(a future whose last poll is among the lost marks is not listed, unless it has a limit)";
            lines.push((remark.into(), None));
        }
        lines
    }

    /// Gives the tasks that they are inside.
    fn write_threads(&self, lines: &mut Lines) -> HashSet<RowId> {
        let model = &*self.model;
        let mut running = HashSet::new();
        for thread in self.threads() {
            let rows = self.scope.rows.within(model.tracks[thread.track].rows.clone()).flatten();
            let open = rows.filter(|&id| model.row(id).has(flag::OPEN));
            let slices: Vec<_> = open.filter_map(|id| Some((id, self.task(model.task_of(id))?))).collect();
            let track = model.track(thread.track);
            let is_current =
                track.read_at >= model.recordings[model.tracks[thread.track].recording].read_at();
            let state = match (slices.is_empty(), track.about.ended) {
                (true, Some(_)) => continue,
                (true, None) if !is_current => " is not known up to the end",
                (true, None) => " is in no task",
                (false, Some(_)) => " ended inside",
                (false, None) => " is inside",
            };
            let id = thread.id().map_or(String::new(), |id| format!(", tid {id}"));
            lines.push((
                format!("{} (pid {}{id}){state}", Printable(&thread.title()), thread.process_id()),
                None,
            ));
            for (slice, task) in slices {
                running.insert(task.id);
                let poll = (task.polls() > 1)
                    .then(|| format!("in this poll for {}", model.row(slice).time().length()));
                self.write_frame(lines, task, 0, poll);
            }
        }
        running
    }

    fn is_pending(&self, task: Task<'_>) -> bool {
        task.outcome() == Outcome::Unfinished || self.last_seen_pending(task).is_some()
    }

    /// How long before a black box's end. Its list of pending futures is a little older than its rings.
    fn last_seen_pending(&self, task: Task<'_>) -> Option<Nanos> {
        let (model, index) = (&*self.model, self.model.recording_of(task.id));
        let (recording, span) = (&model.recordings[index], model.span_of(task.id)?);
        let state = recording.futures.binary_search_by_key(&span.id, |state| state.id).ok()?;
        let is_listed =
            recording.keeping.is_black_box && recording.futures[state].outcome == Outcome::Unfinished;
        (is_listed && span.outcome == Outcome::Unknown).then(|| model.times[index].until - span.time.until)
    }

    /// The futures are in the order of their starts, and so are the trees.
    fn trees<'a>(&self, pending: &[Task<'a>]) -> Vec<Tree<'a>> {
        let model = &*self.model;
        let ids: HashSet<RowId> = pending.iter().map(|task| task.id).collect();
        let mut inside: HashMap<Option<RowId>, Vec<Task<'a>>> = HashMap::new();
        for &task in pending {
            let around = model.and_around(self.last_poll(task)).skip(1).map(|slice| model.task_of(slice));
            let is_older =
                |outer: &RowId| (model.extent(*outer).from, *outer) < (model.extent(task.id).from, task.id);
            let outer = around.filter(|outer| ids.contains(outer)).find(is_older);
            inside
                .entry(outer.or_else(|| {
                    model.parent_task(task.id).filter(|outer| ids.contains(outer) && is_older(outer))
                }))
                .or_default()
                .push(task);
        }
        let tree_of = |&root: &Task<'a>| {
            let (mut tree, mut to_come) = (Vec::new(), vec![(0, root)]);
            while let Some((depth, task)) = to_come.pop() {
                tree.push((depth, task));
                to_come.extend(
                    inside.get(&Some(task.id)).into_iter().flatten().rev().map(|&inner| (depth + 1, inner)),
                );
            }
            tree
        };
        inside.get(&None).into_iter().flatten().map(tree_of).collect()
    }

    fn last_poll(&self, task: Task<'_>) -> RowId {
        self.model
            .rows_of_task(task.id)
            .filter(|&id| self.model.row(id).kind == Kind::Slice)
            .last()
            .unwrap_or(task.id)
    }

    fn write_trees(&self, lines: &mut Lines, trees: &[Tree<'_>]) {
        let (shown, others) = trees.split_at(if trees.len() > MOST_APART { 1 } else { trees.len() });
        for &(depth, task) in shown.iter().flatten() {
            let end = self.model.extent(task.id).until;
            let last = self.model.row(self.last_poll(task)).end();
            let has_later_polls =
                self.model.missing_in(task.id).iter().any(|missing| missing.time.until > last);
            let polled =
                format!("last polled {}{} ago", if has_later_polls { "at most " } else { "" }, end - last);
            let seen =
                self.last_seen_pending(task).map(|ago| format!("last seen pending {ago} before the end"));
            self.write_frame(lines, task, depth, (depth == 0).then(|| seen.unwrap_or(polled)));
        }
        if let Some(youngest) = others.last() {
            let count = human::count(others.len() as u64);
            let mut line =
                format!("  {:9}  and {count} more like it, the youngest {} old", "", youngest[0].1.nanos());
            let tags = others.iter().map(|tree| self.tags_text(tree[0].1.id)).filter(|tags| !tags.is_empty());
            for (index, tags) in tags.take(MOST_LISTED + 1).enumerate() {
                line.push(if index == 0 { ':' } else { ',' });
                line.push_str(if index < MOST_LISTED { &tags } else { " …" });
            }
            lines.push((line, None));
        }
    }

    fn write_frame(&self, lines: &mut Lines, task: Task<'_>, depth: usize, remark: Option<String>) {
        let is_longer = task.start_is_lost() || task.outcome() == Outcome::Unknown;
        let time = format!("{}{}", if is_longer { "> " } else { "" }, task.nanos());
        let line = format!(
            "  {time:>9}  {}{}{}  {}{}",
            "  ".repeat(depth.min(DEEPEST_INDENT)),
            Printable(task.name()),
            self.tags_text(task.id),
            Printable(&task.site().location()),
            remark.map_or(String::new(), |remark| format!("  ({remark})")),
        );
        lines.push((line.trim_end().to_owned(), Some(task.id)));
    }
}

/// Groups the trees that have the same names in the same places, and keeps their order.
fn alike(trees: Vec<Tree<'_>>) -> Vec<Vec<Tree<'_>>> {
    let (mut groups, mut known): (Vec<Vec<Tree<'_>>>, _) = (Vec::new(), HashMap::new());
    for tree in trees {
        let shape = tree.iter().map(|(depth, task)| (*depth, task.trace.model.row(task.id).label));
        let process = tree[0].1.trace.model.recording_of(tree[0].1.id);
        let index = *known.entry((process, shape.collect::<Vec<_>>())).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(tree);
    }
    groups
}
