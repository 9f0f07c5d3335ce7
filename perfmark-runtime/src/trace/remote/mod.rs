//! What ties the processes of a trace together: the `TraceParent`s that their tasks sent and received.

mod clocks;
mod requests;

pub use clocks::ClockBound;
pub use requests::Member;

use super::model::{Model, RowId};
use crate::codec::{ContextMark, Role};
use crate::vocabulary::{Nanos, Order};
use std::collections::HashMap;
use std::sync::OnceLock;

/// A context mark in the trace.
pub struct ContextRow {
    pub task: RowId,
    /// The earliest slice that has it or repeats it.
    pub slice: RowId,
    pub mark: ContextMark<Nanos>,
    pub state: Option<Box<str>>,
}

/// A `TraceParent` of which the trace has both ends. They may be in one process.
#[derive(Clone, Copy)]
pub struct Call {
    pub caller: RowId,
    pub callee: RowId,
    pub sent: Nanos,
    pub received: Nanos,
    /// The caller may have sent several, and the clocks do not say for sure which one this was.
    pub first_sent: Nanos,
    /// The slices that have the two marks.
    pub slices: [RowId; 2],
    pub awaits_reply: bool,
}

#[derive(Default)]
pub struct Remote {
    /// By task, and each task's by time.
    pub contexts: Vec<ContextRow>,
    /// By caller, and each caller's by time.
    pub calls: Vec<Call>,
    /// For each callee, the indexes of its calls, by time.
    calls_by_callee: HashMap<RowId, Vec<usize>>,
    /// The caller of each task that began for a call.
    callers: HashMap<RowId, RowId>,
    pub clocks: Vec<ClockBound>,
    /// By recording: the nanoseconds that were taken off its times.
    pub corrections: Vec<i64>,
    members: OnceLock<Vec<Member>>,
}

impl Remote {
    pub fn contexts_of(&self, task: RowId) -> &[ContextRow] {
        let rest = &self.contexts[self.contexts.partition_point(|row| row.task < task)..];
        &rest[..rest.partition_point(|row| row.task == task)]
    }

    pub fn calls_from(&self, task: RowId) -> &[Call] {
        let rest = &self.calls[self.calls.partition_point(|call| call.caller < task)..];
        &rest[..rest.partition_point(|call| call.caller == task)]
    }

    pub fn calls_to(&self, task: RowId) -> impl Iterator<Item = &Call> {
        self.calls_by_callee.get(&task).into_iter().flatten().map(|&index| &self.calls[index])
    }

    /// Whether the task sent a `TraceParent`, and the trace has nobody who received it.
    pub fn lacks_callee(&self, task: RowId) -> bool {
        self.calls_from(task).is_empty()
            && self.contexts_of(task).iter().any(|row| row.mark.role.is_outgoing())
    }
}

impl Model {
    /// The task that it was begun for: its caller, or else its parent.
    pub fn outer_task(&self, task: RowId) -> Option<RowId> {
        self.remote.callers.get(&task).copied().or_else(|| self.parent_task(task))
    }

    /// Its name and its pid.
    pub fn process_title(&self, recording: usize) -> String {
        format!("{} {}", self.recordings[recording].name(), self.recordings[recording].pid)
    }
}

/// All processes are in the model, and their futures are joined.
pub fn resolve(model: &mut Model) {
    let mut contexts = std::mem::take(&mut model.remote.contexts);
    contexts.iter_mut().for_each(|row| row.task = model.task_of(row.slice));
    // Of a mark and its repeats, the first is kept.
    let key = |row: &ContextRow| (row.task, row.mark.time, row.mark.role, row.mark.ids);
    contexts.order_by_key(|row| (key(row), row.state.is_none(), model.order(row.slice)));
    contexts.dedup_by_key(|row| key(row));
    contexts.iter_mut().for_each(|row| row.mark.time = row.mark.time.min(model.row(row.slice).end()));

    let mut calls = match_ends(&contexts);
    calls.order_by_key(|call| (call.caller, call.sent, call.received));
    let mut by_time: Vec<usize> = (0..calls.len()).collect();
    by_time.order_by_key(|&index| calls[index].received);
    for index in by_time {
        let Call { caller, callee, sent, .. } = calls[index];
        let own_calls = model.remote.calls_by_callee.entry(callee).or_default();
        own_calls.push(index);
        if own_calls.len() == 1 && sent <= model.extent(callee).from && can_be_outside(model, caller, callee)
        {
            model.remote.callers.insert(callee, caller);
        }
    }
    (model.remote.contexts, model.remote.calls) = (contexts, calls);
    model.remote.clocks = clocks::bound(model);
}

fn match_ends(contexts: &[ContextRow]) -> Vec<Call> {
    let mut sends: HashMap<(u128, u64), Vec<&ContextRow>> = HashMap::new();
    for row in contexts.iter().filter(|row| row.mark.role.is_outgoing()) {
        sends.entry((row.mark.ids.trace, row.mark.ids.span)).or_default().push(row);
    }
    let call_of = |receive: &ContextRow| {
        let sends = sends.get(&(receive.mark.ids.trace, receive.mark.ids.span))?;
        let send = sends[sends.partition_point(|send| send.mark.time <= receive.mark.time).saturating_sub(1)];
        (send.task != receive.task).then_some(Call {
            caller: send.task,
            callee: receive.task,
            sent: send.mark.time,
            received: receive.mark.time,
            first_sent: sends[0].mark.time,
            slices: [send.slice, receive.slice],
            awaits_reply: send.mark.role == Role::Called,
        })
    };
    contexts.iter().filter(|row| row.mark.role == Role::Received).filter_map(call_of).collect()
}

/// Tasks must not form a circle, whatever a file says.
fn can_be_outside(model: &Model, caller: RowId, callee: RowId) -> bool {
    const DEEPEST: usize = 1000;
    let mut outwards = std::iter::successors(Some(caller), |&task| model.outer_task(task)).enumerate();
    outwards.all(|(depth, task)| task != callee && depth < DEEPEST)
}

/// By recording, what to take off its times so that calls arrive after they were sent. `None` if they do already.
pub fn corrections(model: &Model) -> Option<Vec<i64>> {
    Some(clocks::corrections(model)).filter(|all| all.iter().any(|&correction| correction != 0))
}
