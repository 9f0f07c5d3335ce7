//! Following a path into the process that a call was waiting for, and saying where that cannot be done.

use super::Why;
use super::blame::is_most_of;
use super::step::{Doubt, Evidence, Piece, StepKind};
use super::walk::{Walk, time_to_wake_up};
use crate::chunk::Outcome;
use crate::trace::model::{Model, RowId};

/// A wait may be in so many tasks inside the one that sent the request.
const DEEPEST: usize = 16;

fn and_parents(model: &Model, task: RowId) -> impl Iterator<Item = RowId> {
    std::iter::successors(Some(task), |&task| model.parent_task(task)).take(DEEPEST)
}

/// Whether a step may be a wait for another process whose part is not in the trace.
pub fn waits_for_absent_callee(model: &Model, piece: &Piece) -> bool {
    !model.remote.contexts.is_empty()
        && matches!(piece.kind, StepKind::Waiting | StepKind::Blocked | StepKind::Running)
        && and_parents(model, piece.task).any(|task| model.remote.lacks_callee(task))
}

impl Walk<'_> {
    /// Crosses to the callee that a wait was for. No wake comes from another process, so it goes by who sent what.
    pub(super) fn cross_to_callee(&mut self, wait: Piece) -> bool {
        if self.model.remote.calls.is_empty() {
            return false;
        }
        let Some(strand) = self.awaited_callee(wait).or_else(|| self.callee_that_fills(wait)) else {
            return false;
        };
        let callee = self.strands.all[strand].task;
        let end = self.model.extent(callee).until;
        let evidence =
            if self.model.outcome(callee).is_final() { Evidence::Replied(callee) } else { Evidence::None };
        // It is not even known to be a wait, then.
        let doubt = if wait.kind == StepKind::Running { wait.doubt } else { Some(Doubt::Network) };
        end > wait.time.from && self.cross(Piece { evidence, doubt, ..wait }, strand, end)
    }

    /// That of a client's request, or of a caller that never got further.
    fn awaited_callee(&self, wait: Piece) -> Option<usize> {
        let model = self.model;
        let last_call = |caller: RowId| {
            let calls = model.remote.calls_from(caller);
            let call = calls[..calls.partition_point(|call| call.sent < self.now)].last()?;
            let gave_up = matches!(model.outcome(caller), Outcome::Cancelled | Outcome::Unfinished)
                && caller == wait.task
                && model.extent(call.callee).until >= self.now;
            (call.awaits_reply || gave_up).then_some(call)
        };
        let call = and_parents(model, wait.task).find_map(last_call)?;
        self.strands
            .around(call.callee, self.now)
            .filter(|&index| self.strands.all[index].task == call.callee)
    }

    /// A link that was sent by hand may have had no reply. So its work must fill most of the wait, and end with it.
    fn callee_that_fills(&self, wait: Piece) -> Option<usize> {
        let (end, index) = self.strands.ending_with(wait.time, self.strand)?;
        let call = self.strands.all[index].call.filter(|call| !call.awaits_reply)?;
        let ends_with_wait = end + time_to_wake_up(wait.time) >= wait.time.until;
        (ends_with_wait && is_most_of(end - call.received.max(wait.time.from), wait.time)).then_some(index)
    }
}

impl Why<'_> {
    /// The id of its trace, if the program has received or sent that.
    pub(super) fn recorded_trace_id(&self) -> Option<u128> {
        let model = self.model();
        let id = (!model.remote.contexts.is_empty()).then(|| self.task.trace_id())?;
        model.remote.contexts.iter().any(|row| row.mark.ids.trace == id).then_some(id)
    }

    /// Whether files of other processes might add to it.
    pub(crate) fn lacks_callees(&self) -> bool {
        self.path.iter().any(|step| waits_for_absent_callee(self.model(), &step.piece))
    }

    pub(super) fn say_of_other_processes(&self) -> Vec<String> {
        let model = self.model();
        let mut on_path = vec![false; model.recordings.len()];
        self.path.iter().for_each(|step| on_path[model.recording_of(step.piece.task)] = true);
        let clocks =
            model.remote.clocks.iter().filter(|bound| bound.recordings.iter().all(|&index| on_path[index]));
        let cause = self.cause().piece;
        let absent = (waits_for_absent_callee(model, &cause) && cause.kind != StepKind::Running).then(|| {
            "it had called another process, whose part is not in these files; add that one's, if it kept the request".into()
        });
        absent.into_iter().chain(clocks.map(|bound| bound.describe(model))).collect()
    }
}
