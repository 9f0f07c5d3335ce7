//! Why a call took its time: its critical path, each step beside a normal call's, and the step to blame.

mod awaited;
mod backlog;
mod baseline;
mod blame;
mod convoy;
mod explainer;
mod idle;
mod innermost;
mod like_steps;
mod queue;
mod remote;
mod sample;
mod step;
mod strands;
mod table;
mod text;
mod usual;
mod walk;

pub use explainer::Explainer;
pub use step::{Step, StepKind};

use super::{Task, Trace};
use crate::vocabulary::{Interval, Nanos, Order};
use like_steps::Group;
use std::fmt;
use std::time::Duration;

/// A table of like steps has so many rows at most, and none for less than this share of the call.
const ROWS: usize = 12;
const SMALLEST_SHARE: u64 = 200;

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

/// The longest of a group of like steps.
pub(crate) struct MainStep<'w, 'a> {
    pub step: &'w Step<'a>,
    /// How many tasks have such steps.
    pub calls: u64,
    pub is_cause: bool,
}

impl<'a> Task<'a> {
    /// Follows its critical path through children, polls, links and wakes, and compares that with the other
    /// calls of its name. It tells most with `PERFMARK_CAUSES=on`.
    pub fn why(&self) -> Why<'a> {
        Explainer::new(self.trace).why(*self)
    }
}

impl Trace {
    /// The task that a snapshot was taken for. Of several snapshots, it is the slow or stuck call that had taken
    /// longest; without any, the latest task that panicked or asked for one.
    pub fn trigger(&self) -> Option<Task<'_>> {
        let with_tasks = self.incidents().filter_map(|row| Some((row, self.task(row.task?)?)));
        let took = |row, task: Task<'_>| {
            self.model.incident(row).excess.as_ref().map(|excess| excess.took.max(task.nanos()))
        };
        with_tasks.max_by_key(|&(row, task)| (took(row, task), row.time)).map(|(_, task)| task)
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

    /// That of the calls with its name, from the totals or else from the trace. `None` if it has no usual ones.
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

    pub(crate) fn time(&self) -> Interval {
        self.time
    }

    /// The groups that are worth a row, in the order of their first steps; and the others.
    fn main_groups(&self) -> [Vec<usize>; 2] {
        let mut main: Vec<usize> = (0..self.groups.len()).collect();
        main.order_by_key(|&index| (index != self.cause, std::cmp::Reverse(self.groups[index].total)));
        let is_large = |&&index: &&usize| {
            index == self.cause || self.groups[index].total.0 >= self.time.length().0 / SMALLEST_SHARE
        };
        let rest = main.split_off(main.iter().take(ROWS).take_while(is_large).count());
        main.sort_unstable();
        [main, rest]
    }

    /// The longest step of each of those, and whether it is the cause.
    pub(crate) fn main_steps(&self) -> Vec<MainStep<'_, 'a>> {
        let [main, _] = self.main_groups();
        let of_group = |index: usize| {
            let Group { longest, calls, .. } = self.groups[index];
            MainStep { step: &self.path[longest], calls, is_cause: index == self.cause }
        };
        main.into_iter().map(of_group).collect()
    }
}

impl fmt::Debug for Why<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Why");
        fields.field("task", &self.task).field("duration", &self.duration()).field("cause", self.cause());
        fields.finish_non_exhaustive()
    }
}
