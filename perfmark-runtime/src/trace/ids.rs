//! The ids that tasks have outside a trace.

use super::model::{Model, RowId};
use super::{Task, Trace, build};
use crate::vocabulary::{Salt, TaskKey, WorkId};
use std::time::{Duration, SystemTime};

impl Model {
    pub fn salt(&self, task: RowId) -> Salt {
        let (pid, began) = self.recordings[self.recording_of(task)].identity();
        Salt::of(pid, began)
    }

    pub fn task_id(&self, task: RowId) -> u64 {
        let of_future = self.span_of(task).map(|span| span.id).filter(|&id| id != WorkId::NONE);
        let of_row = || self.task_keys.get_or_init(|| build::task_keys(self))[task as usize];
        self.salt(task).task_id(of_future.map_or_else(of_row, TaskKey::of_future))
    }
}

impl Task<'_> {
    /// A number other than 0 that stands for this task in every dump and file of its process, and that no other
    /// process is likely to have. It is its span's id in a `TraceParent` and in OTLP.
    ///
    /// It may differ between two dumps for a future of which one has no whole poll, and for marks that were built by
    /// hand or come from a file of format 1. The first call for a trace takes about as long as the dump did.
    pub fn id(&self) -> u64 {
        self.trace.model.task_id(self.id)
    }

    /// The id of the trace that it belongs to across processes: the one that its request received or sent, or else
    /// one made from the [`id`](Self::id) of that request's first task.
    pub fn trace_id(&self) -> u128 {
        self.trace.model.member(self.id).ids.trace
    }
}

impl Trace {
    /// The wall-clock time that this trace calls 0. Add a task's [`start`](Task::start) to it.
    pub fn origin(&self) -> SystemTime {
        // Only among several processes can the tasks move it.
        let outline = &self.outline().model;
        let origin = if outline.recordings.len() > 1 { self.model.origin } else { outline.origin };
        SystemTime::UNIX_EPOCH + Duration::from_nanos(origin)
    }
}
