//! The part of a model that a trace shows, and the losses that are its own.

use super::lazy::Lazy;
use super::model::{Model, RowId, Span};
use super::{RowSet, Trace};
use crate::fold::Loss;
use crate::vocabulary::Interval;

#[derive(Clone)]
pub struct Scope {
    pub rows: RowSet,
    /// The same, and the rows that stand for the futures of which it has only later polls.
    pub with_tasks: RowSet,
    pub is_whole: bool,
    /// Indexes into the coverage's losses, in order.
    pub losses: Vec<usize>,
    /// It claims to show nothing outside this.
    pub time: Interval,
    /// It was narrowed to a task of another model.
    pub is_foreign: bool,
    /// What to say of how it was narrowed, where the user did not ask for that.
    pub remarks: Vec<String>,
    /// The index of the only incident that it is about.
    pub incident: Option<usize>,
}

/// What a narrower scope keeps.
pub struct Narrowing<F> {
    pub rows: RowSet,
    /// Whether a loss may have belonged in it.
    pub owns_loss: F,
    pub time: Interval,
}

impl Scope {
    pub fn whole(model: &Model) -> Self {
        let rows = RowSet::of_ranges([model.ids()]);
        Self {
            with_tasks: rows.clone(),
            rows,
            is_whole: true,
            losses: (0..model.coverage.losses().len()).collect(),
            time: model.time,
            is_foreign: false,
            remarks: Vec::new(),
            incident: None,
        }
    }

    #[inline]
    pub fn has(&self, id: RowId) -> bool {
        self.is_whole || self.rows.has(id)
    }

    /// Whether it shows the task that this row stands for.
    #[inline]
    pub fn has_task(&self, task: RowId) -> bool {
        self.is_whole || self.with_tasks.has(task)
    }

    pub fn narrowed(&self, model: &Model, narrowing: Narrowing<impl Fn(&Loss) -> bool>) -> Self {
        let rows = narrowing.rows.and(&self.rows);
        let task_of_later_poll = |id: RowId| Some(model.span_of(id)?.first).filter(|&first| first != id);
        let with_tasks = rows.with(rows.iter().filter_map(task_of_later_poll));
        let owns = |&loss: &usize| (narrowing.owns_loss)(&model.coverage.losses()[loss]);
        let from = self.time.from.max(narrowing.time.from);
        Self {
            with_tasks,
            is_whole: false,
            losses: self.losses.iter().copied().filter(owns).collect(),
            time: Interval { from, until: self.time.until.min(narrowing.time.until).max(from) },
            is_foreign: self.is_foreign,
            remarks: self.remarks.clone(),
            incident: self.incident,
            rows,
        }
    }
}

impl Trace {
    pub(crate) fn with_scope(&self, scope: Scope) -> Self {
        Self { model: self.model.clone(), scope: Lazy::ready(scope), outline: None }
    }

    /// The losses that may have belonged in this trace.
    pub(crate) fn losses(&self) -> impl Iterator<Item = &Loss> + Clone {
        self.scope.losses.iter().map(|&loss| &self.model.coverage.losses()[loss])
    }

    /// Those of one track.
    pub(crate) fn losses_on(&self, track: usize) -> impl Iterator<Item = &Loss> + Clone {
        let own = self.model.coverage.losses_of(track);
        let rest = &self.scope.losses[self.scope.losses.partition_point(|&loss| loss < own.start)..];
        rest.iter()
            .take_while(move |loss| own.contains(loss))
            .map(|&loss| &self.model.coverage.losses()[loss])
    }

    pub(crate) fn spans(&self) -> Vec<&Span> {
        match self.scope.is_whole {
            true => self.model.spans.iter().collect(),
            false => self.tasks().filter_map(|task| self.model.span_of(task.id)).collect(),
        }
    }

    /// The tracks that have a row or a loss in this trace, in order.
    pub(crate) fn tracks(&self) -> Vec<usize> {
        let mut tracks: Vec<usize> = self.losses().filter_map(|loss| loss.track).collect();
        if self.model.is_outline {
            tracks.extend((0..self.model.tracks.len()).filter(|&track| self.model.track(track).has_marks()));
        }
        let mut next = 0;
        while let Some(rows) = self.scope.rows.within(next..RowId::MAX).next() {
            let track = self.model.track_of(rows.start);
            tracks.push(track);
            next = self.model.tracks[track].rows.end;
        }
        tracks.sort_unstable();
        tracks.dedup();
        tracks
    }
}
