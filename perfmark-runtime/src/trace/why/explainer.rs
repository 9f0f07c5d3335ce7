//! What the explanations of one trace's calls share, so that each further one is quick.

use super::Why;
use super::baseline::Baseline;
use super::like_steps::group;
use super::step::{Piece, Step, StepKind};
use super::strands::{Survey, time_of_call};
use super::usual::Usual;
use super::walk::Walk;
use crate::trace::model::RowId;
use crate::trace::{Summary, Task, Trace};
use std::cell::Cell;

/// Explains calls of one trace.
pub struct Explainer<'a> {
    pub(super) trace: &'a Trace,
    survey: Survey,
    pub(super) usual: Usual,
    /// About how many rows it has looked at.
    effort: Cell<usize>,
}

impl<'a> Explainer<'a> {
    /// It does most of its work when first asked.
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, survey: Survey::of(&trace.model), usual: Usual::default(), effort: Cell::new(0) }
    }

    /// For a trace that was put together from totals. If it has only the longest calls, none of them is usual.
    pub(crate) fn beside_totals(trace: &'a Trace, totals: Summary, has_only_longest: bool) -> Self {
        Self { usual: Usual::beside_totals(totals, has_only_longest), ..Self::new(trace) }
    }

    pub(crate) fn effort(&self) -> usize {
        self.effort.get()
    }

    /// The task is one of its trace.
    pub fn why(&self, task: Task<'a>) -> Why<'a> {
        let (trace, model) = (task.trace, &*self.trace.model);
        let time = time_of_call(model, task.id);
        let pieces = Walk::new(model, &self.survey, task.id, time).with_blame().run(&self.effort);
        let baseline = Baseline::of(self, task.id, time);
        let (groups, group_of_piece) = baseline.groups(&pieces);
        let cause =
            (0..groups.len()).max_by_key(|&index| (groups[index].excess, groups[index].total)).unwrap_or(0);
        let path = pieces.into_iter().zip(group_of_piece).map(|(piece, group)| Step {
            trace,
            piece,
            start: piece.time.from - time.from,
            total: groups[group].total,
            median: groups[group].median,
        });
        Why { task, time, median: baseline.median, path: path.collect(), groups, cause }
    }

    /// The kind and the site of the like steps that took longest. It compares nothing.
    pub fn longest_steps(&self, task: Task<'a>) -> Option<(StepKind, String)> {
        let pieces = self.path_without_blame(task.id);
        let main = group(&self.trace.model, &pieces).0.into_iter().max_by_key(|group| group.total)?;
        let step = pieces[main.longest];
        Some((step.kind, Task { id: step.task, ..task }.site().name().to_owned()))
    }

    pub(super) fn path_without_blame(&self, task: RowId) -> Vec<Piece> {
        let model = &*self.trace.model;
        Walk::new(model, &self.survey, task, time_of_call(model, task)).run(&self.effort)
    }
}
