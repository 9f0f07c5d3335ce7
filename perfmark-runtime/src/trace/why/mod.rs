//! Why a call took its time: its critical path, each step beside a normal call's, and the step to blame.

mod baseline;
mod blame;
mod convoy;
mod idle;
mod step;
mod strands;
mod text;
mod walk;

pub use step::{Step, StepKind};

use super::{Task, Trace};
use crate::vocabulary::{Interval, Nanos};
use baseline::{Baseline, Group};
use std::fmt;
use std::time::Duration;
use strands::Links;
use walk::Walk;

/// Why a call took its time. [`Task::why`] gives it, and it prints as `perfmark why` does.
#[derive(Clone)]
pub struct Why<'a> {
    task: Task<'a>,
    time: Interval,
    median: Option<Nanos>,
    path: Vec<Step<'a>>,
    /// In the order of their first steps.
    groups: Vec<Group>,
    /// The index of the group that is to blame.
    cause: usize,
}

impl<'a> Task<'a> {
    /// Follows its critical path through children, polls, links and wakes, and compares that with the other
    /// calls of its name. It tells most with `PERFMARK_CAUSES=on`.
    pub fn why(&self) -> Why<'a> {
        let (trace, model) = (self.trace, &*self.trace.model);
        let links = Links::of(model);
        let time = strands::time_of_call(model, self.id);
        let pieces = Walk::new(model, &links, self.id, time).with_blame().run();
        let baseline = Baseline::of(*self, &links, time);
        let (groups, group_of_piece) = baseline.groups(&pieces);
        let excess = |&index: &usize| groups[index].excess();
        let cause = (0..groups.len()).max_by_key(excess).unwrap_or(0);
        let path = pieces.into_iter().zip(group_of_piece).map(|(piece, group)| Step {
            trace,
            piece,
            start: piece.time.from - time.from,
            total: groups[group].total,
            median: groups[group].median,
        });
        Why { task: *self, time, median: baseline.median, path: path.collect(), groups, cause }
    }
}

impl Task<'_> {
    /// The kind and the name of the like steps that took longest. It compares nothing, so it is much quicker.
    pub(crate) fn longest_steps(&self) -> Option<(StepKind, String)> {
        let model = &*self.trace.model;
        let pieces =
            Walk::new(model, &Links::of(model), self.id, strands::time_of_call(model, self.id)).run();
        let main = baseline::group(model, &pieces).0.into_iter().max_by_key(|group| group.total)?;
        let step = pieces[main.longest];
        Some((step.kind, Task { id: step.task, ..*self }.site().name().to_owned()))
    }
}

impl Trace {
    /// The task that a snapshot was taken for. Of several snapshots, it is the slow or stuck call that had taken
    /// longest; without any, the latest task that panicked or asked for one.
    pub fn trigger(&self) -> Option<Task<'_>> {
        let with_tasks = self.incidents().filter_map(|row| Some((row, self.task(row.task?)?)));
        let took = |row| self.model.incident(row).excess.as_ref().map(|excess| excess.took);
        with_tasks.max_by_key(|&(row, _)| (took(row), row.time)).map(|(_, task)| task)
    }
}

impl<'a> Why<'a> {
    /// The call.
    pub fn task(&self) -> Task<'a> {
        self.task
    }

    /// The sum of the path's steps. It is the task's duration, and for a future that a link led to, also the
    /// time from that link until its first poll.
    pub fn duration(&self) -> Duration {
        self.time.length().into()
    }

    /// That of the calls with its name, from the totals or else from the trace. `None` if there are no others.
    pub fn median(&self) -> Option<Duration> {
        self.median.map(Duration::from)
    }

    /// The critical path. It has at least one step, and each begins where the one before ends.
    pub fn path(&self) -> &[Step<'a>] {
        &self.path
    }

    /// The longest of the like steps whose [`total`](Step::total) most exceeds its median.
    pub fn cause(&self) -> &Step<'a> {
        &self.path[self.groups[self.cause].longest]
    }
}

impl fmt::Debug for Why<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Why");
        fields.field("task", &self.task).field("duration", &self.duration()).field("cause", self.cause());
        fields.finish_non_exhaustive()
    }
}
