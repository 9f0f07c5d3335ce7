//! Which trace of several processes each task belongs to, and under which span.
//!
//! Where the program recorded a trace's id, that counts. Elsewhere it is made from the id of the request's first task,
//! as the running program would make it.

use super::ContextRow;
use crate::codec::Role;
use crate::trace::model::{Kind, Model, NONE, RowId};
use crate::vocabulary::{Order, SpanIds};
use std::collections::HashMap;

/// The flags of a trace that no header has told of: *sampled*.
const OWN_FLAGS: u8 = 1;

/// A task's place in a trace.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "otlp"), allow(dead_code))]
pub struct Member {
    /// The span is its parent's, or 0.
    pub ids: SpanIds,
    /// Whether that came in a header.
    pub has_remote_parent: bool,
    /// The task of this process with which its request began.
    pub root: RowId,
    /// The index of the context that has its `tracestate`.
    pub state: Option<u32>,
    /// The task that it began in, or that sent it its work, if that is not its parent.
    pub other_origin: Option<RowId>,
}

impl Member {
    const NONE: Self = Self {
        ids: SpanIds { trace: 0, span: 0, flags: 0 },
        has_remote_parent: false,
        root: NONE,
        state: None,
        other_origin: None,
    };
}

impl Model {
    pub fn member(&self, task: RowId) -> &Member {
        &self.remote.members.get_or_init(|| self.find_members())[task as usize]
    }

    /// Whether a trace begins with it in this process, by a header or for lack of one.
    pub fn is_entry(&self, task: RowId) -> bool {
        self.remote.contexts_of(task).iter().any(|row| matches!(row.mark.role, Role::Received | Role::Began))
    }

    fn find_members(&self) -> Vec<Member> {
        let mut tasks: Vec<RowId> = self.ids().filter(|&id| self.is_task(id)).collect();
        tasks.order_by_key(|&task| self.order(task));
        let senders = self.senders_of_jobs();
        let origin_of = |task: RowId| self.parent_task(task).or(senders.get(&task).copied());

        // A limit marks a request, unless it is inside one. So a traced `main` does not make all requests one.
        let is_request = |task: RowId| self.is_entry(task) || self.site(task).0.has_limit;
        let mut members = vec![Member::NONE; self.rows.len()];
        for &task in &tasks {
            let outer =
                origin_of(task).map(|origin| members[origin as usize].root).filter(|&root| root != NONE);
            let is_inside = |&root: &RowId| !self.is_entry(task) && (is_request(root) || !is_request(task));
            members[task as usize].root = outer.filter(is_inside).unwrap_or(task);
        }
        let mut first_recorded: HashMap<RowId, &ContextRow> = HashMap::new();
        for row in &self.remote.contexts {
            let known = first_recorded.entry(members[row.task as usize].root).or_insert(row);
            *known = std::cmp::min_by_key(*known, row, |row| row.mark.time);
        }
        for &task in &tasks {
            let (root, origin) = (members[task as usize].root, origin_of(task));
            let by_place = match origin.filter(|_| root != task) {
                Some(origin) => self.member_under(origin, &members[origin as usize], task),
                None => {
                    let own = || SpanIds {
                        trace: self.salt(task).trace_id(self.task_id(task)),
                        span: 0,
                        flags: OWN_FLAGS,
                    };
                    let ids =
                        first_recorded.get(&task).map_or_else(own, |row| SpanIds { span: 0, ..row.mark.ids });
                    Member { ids, root, ..Member::NONE }
                }
            };
            members[task as usize] = self.corrected_by_marks(task, by_place, origin);
        }
        members
    }

    /// The sender of each task whose first link was sent before it began.
    fn senders_of_jobs(&self) -> HashMap<RowId, RowId> {
        let mut receives: Vec<RowId> = self.ids().filter(|&id| self.row(id).kind == Kind::Receive).collect();
        receives.order_by_key(|&id| std::cmp::Reverse(self.order(id)));
        let first_sends: HashMap<RowId, RowId> =
            receives.into_iter().map(|id| (self.task_of(self.end_of_link(id)), self.row(id).other)).collect();
        let earlier = first_sends
            .into_iter()
            .filter(|&(task, send)| send != NONE && self.order(send) < self.order(task));
        earlier.filter_map(|(task, send)| Some((task, self.parent_task(send)?))).collect()
    }

    /// The marks by which a task joined traces, each with its index.
    fn joinings(&self, task: RowId) -> impl DoubleEndedIterator<Item = (u32, &ContextRow)> {
        let first = self.remote.contexts.partition_point(|row| row.task < task);
        let own = self.remote.contexts_of(task).iter().enumerate();
        own.map(move |(index, row)| ((first + index) as u32, row))
            .filter(|(_, row)| !row.mark.role.is_outgoing())
    }

    /// A task that serves one request after another is in the trace of the first. What it does for a later one
    /// stands right under that one's caller.
    fn member_under(&self, parent: RowId, of_parent: &Member, task: RowId) -> Member {
        let contexts = self.remote.contexts_of(parent);
        let earlier = &contexts[..contexts.partition_point(|row| row.mark.time <= self.extent(task).from)];
        let Some(latest) = earlier.last().filter(|row| row.mark.ids.trace != of_parent.ids.trace) else {
            let ids = SpanIds { span: self.task_id(parent), ..of_parent.ids };
            return Member { ids, has_remote_parent: false, other_origin: None, ..*of_parent };
        };
        let has_remote_parent = latest.mark.role == Role::Received;
        let span = if latest.mark.role.is_outgoing() { 0 } else { latest.mark.ids.span };
        let ids = SpanIds { span, ..latest.mark.ids };
        Member { ids, has_remote_parent, root: task, state: None, other_origin: Some(parent) }
    }

    fn corrected_by_marks(&self, task: RowId, member: Member, origin: Option<RowId>) -> Member {
        if let Some((index, row)) = self.joinings(task).next() {
            let is_inherited = row.mark.role == Role::Inherited;
            let goes_on = is_inherited && row.mark.ids.trace == member.ids.trace;
            return Member {
                ids: row.mark.ids,
                has_remote_parent: row.mark.role == Role::Received,
                // A link may have taken it out of the request that it stands in.
                root: if is_inherited && !goes_on { task } else { member.root },
                state: if goes_on { member.state } else { Some(index) },
                other_origin: origin.filter(|_| !goes_on),
            };
        }
        match self.remote.contexts_of(task).first().filter(|send| send.mark.ids.trace != member.ids.trace) {
            Some(send) => Member {
                ids: SpanIds { span: 0, ..send.mark.ids },
                other_origin: origin,
                root: member.root,
                ..Member::NONE
            },
            None => member,
        }
    }
}
