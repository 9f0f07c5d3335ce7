//! The tree that a trace prints as. It has no times or thread ids, and what races is sorted.

use super::Trace;
use super::model::{Kind, NONE, RowId};
use crate::chunk::Outcome;
use crate::vocabulary::human::Printable;
use crate::vocabulary::{Order, Value};
use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Write};
use std::hash::{DefaultHasher, Hash, Hasher};

/// Deeper lines are not indented further, so that a deep recursion prints in linear space.
const DEEPEST_INDENT: usize = 64;

struct Node {
    id: RowId,
    line: String,
    /// The row whose time orders it among its siblings: its own, or the send that it hangs under.
    place: RowId,
    children: Vec<usize>,
    /// Of all that is under it. It orders siblings whose lines are equal.
    digest: u64,
}

impl Trace {
    /// A row's name, tags and flags.
    pub(crate) fn line(&self, id: RowId) -> String {
        let mut line = format!("{}{}", Printable(&self.model.label(id).name), self.tags_text(id));
        if let Some(task) = self.task(id) {
            let lost = if task.start_is_lost() {
                Some("start lost")
            } else {
                task.tags_are_lost().then_some("tags lost")
            };
            let outcome =
                Some(task.outcome()).filter(|&outcome| outcome != Outcome::Finished).map(Outcome::word);
            lost.into_iter().chain(outcome).for_each(|flag| _ = write!(line, " [{flag}]"));
        }
        line
    }

    /// ` key=value` for each tag.
    pub(crate) fn tags_text(&self, id: RowId) -> String {
        let mut text = String::new();
        for (key, value) in self.model.tag_values(id) {
            _ = match value {
                Value::Text(value) => write!(text, " {}={value:?}", Printable(key)),
                Value::Char(value) => write!(text, " {}={value:?}", Printable(key)),
                value => write!(text, " {}={value}", Printable(key)),
            };
        }
        text
    }

    /// A node for each task and event, each after the one that it hangs under, which is given too.
    fn nodes(&self) -> Vec<(Node, Option<RowId>)> {
        let model = &*self.model;
        let task_at = |link: RowId| {
            Some(model.task_of(model.end_of_link(link))).filter(|&task| self.task(task).is_some())
        };
        let mut first_send: HashMap<RowId, RowId> = HashMap::new();
        let slices = self.tasks().flat_map(|task| model.rows_of_task(task.id));
        for &receive in slices.flat_map(|slice| model.owned_by(slice)) {
            let send = model.row(receive).other;
            if model.row(receive).kind != Kind::Receive || send == NONE || task_at(send).is_none() {
                continue;
            }
            let task = model.task_of(model.end_of_link(receive));
            let known = first_send.entry(task).or_insert(send);
            *known = std::cmp::min_by_key(*known, send, |&send| model.order(send));
        }
        let mut ids: Vec<RowId> = self.tasks().map(|task| task.id).chain(self.rows_of(Kind::Event)).collect();
        ids.sort_unstable_by_key(|&id| model.order(id));
        let node = |id: RowId| {
            let parent = model.parent_task(id).filter(|&parent| self.task(parent).is_some());
            let owner =
                model.owners.get(&id).map(|&(_, send)| send).filter(|&send| send != NONE && parent.is_some());
            let send = owner.or(first_send.get(&id).copied());
            let hung = send
                .filter(|&send| owner.is_some() || parent.is_none() && model.order(send) < model.order(id));
            let caller = model
                .remote
                .calls_to(id)
                .next()
                .map(|call| call.caller)
                .filter(|&task| self.task(task).is_some());
            let above = caller.filter(|&caller| {
                model.outer_task(id) == Some(caller) && model.order(caller) < model.order(id)
            });
            let line = match (hung.or(above), send.and_then(task_at).or(caller)) {
                _ if model.row(id).kind == Kind::Event => format!("* {}", self.line(id)),
                (Some(_), _) => format!("-> {}", self.line(id)),
                (None, Some(sender)) => {
                    format!("{} (from {})", self.line(id), Printable(&model.label(sender).name))
                }
                (None, None) => self.line(id),
            };
            (
                Node { id, line, place: hung.unwrap_or(id), children: Vec::new(), digest: 0 },
                hung.and_then(task_at).or(above).or(parent),
            )
        };
        ids.into_iter().map(node).collect()
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut nodes, parents): (Vec<Node>, Vec<Option<RowId>>) = self.nodes().into_iter().unzip();
        let index_of: HashMap<RowId, usize> =
            nodes.iter().enumerate().map(|(index, node)| (node.id, index)).collect();
        let mut roots: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for index in (0..nodes.len()).rev() {
            let mut children = std::mem::take(&mut nodes[index].children);
            children.order_by_key(|&child| {
                (self.model.order(nodes[child].place), &nodes[child].line, nodes[child].digest)
            });
            let mut hasher = DefaultHasher::new();
            children.iter().for_each(|&child| (&nodes[child].line, nodes[child].digest).hash(&mut hasher));
            nodes[index].children = children;
            nodes[index].digest = hasher.finish();
            match parents[index] {
                Some(parent) => nodes[index_of[&parent]].children.push(index),
                None => roots.entry(self.model.track_of(nodes[index].id)).or_default().push(index),
            }
        }

        let mut threads: Vec<String> = roots.into_values().map(|roots| print(&nodes, roots)).collect();
        threads.sort_unstable();
        self.stable_notices().iter().try_for_each(|notice| writeln!(f, "({notice})"))?;
        threads.iter().try_for_each(|thread| f.write_str(thread))
    }
}

/// `roots` has the last one first.
fn print(nodes: &[Node], roots: Vec<usize>) -> String {
    let mut stack: Vec<(usize, usize)> = roots.into_iter().map(|root| (root, 0)).collect();
    let mut text = String::new();
    while let Some((index, depth)) = stack.pop() {
        _ = write!(text, "{:1$}", "", 2 * depth.min(DEEPEST_INDENT));
        if depth > DEEPEST_INDENT {
            _ = write!(text, "[depth {depth}] ");
        }
        _ = writeln!(text, "{}", nodes[index].line);
        stack.extend(nodes[index].children.iter().rev().map(|&child| (child, depth + 1)));
    }
    text
}
