//! What tasks allocated.

use super::model::{Kind, Model, RowId};
use super::{Summary, Task, Trace};
use crate::chunk::Site;
use crate::vocabulary::Allocated;
use std::collections::HashMap;

/// What a task, or all those of a site, asked of the [`Allocator`](crate::Allocator).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocations {
    /// How many allocations, with those of all descendants.
    pub count: u64,
    /// Their bytes. What was freed is not taken off.
    pub bytes: u64,
    /// How many while it was the innermost task.
    pub own_count: u64,
    /// The bytes of those.
    pub own_bytes: u64,
}

impl Allocations {
    pub(super) fn new(all: Allocated, own: Allocated) -> Self {
        Self { count: all.count, bytes: all.bytes, own_count: own.count, own_bytes: own.bytes }
    }
}

impl Model {
    pub fn own_allocations(&self, task: RowId) -> Allocated {
        let found = self.allocations.binary_search_by_key(&task, |&(task, _)| task);
        found.map_or(Allocated::default(), |index| self.allocations[index].1)
    }
}

impl Trace {
    pub(crate) fn counts_allocations(&self) -> bool {
        let recordings = &self.outline().model.recordings;
        !recordings.is_empty() && recordings.iter().all(|recording| recording.counts_allocations)
    }
}

impl Summary {
    /// Its rows have only their own so far.
    pub(super) fn add_allocations_of_descendants(&mut self) {
        if !self.trace().counts_allocations() {
            return self.sites.iter_mut().for_each(|row| row.allocations = None);
        }
        let flame = self.flame();
        let mut by_site = vec![Allocated::default(); flame.sites.len()];
        for (frame, (_, allocated)) in flame.frames.iter().zip(flame.sums()) {
            if let Some(site) = frame.site.filter(|_| !flame.is_nested(frame)) {
                by_site[site as usize] += allocated;
            }
        }
        let by_site: HashMap<&Site, Allocated> = flame.sites.iter().zip(by_site).collect();
        for row in &mut self.sites {
            let Some((own, all)) = row.allocations.as_mut().zip(by_site.get(&row.site)) else { continue };
            // The call tree pools the stacks that it has no room for.
            (own.count, own.bytes) = (own.count.max(all.count), own.bytes.max(all.bytes));
        }
    }
}

impl Task<'_> {
    /// What it allocated, over all its polls.
    ///
    /// A test must not pass because it saw nothing. So this is `None` unless the program has an
    /// [`Allocator`](crate::Allocator), the task and its descendants have ended, and none of their marks is missing.
    pub fn allocations(&self) -> Option<Allocations> {
        let model = &*self.trace.model;
        if !model.recordings[model.recording_of(self.id)].counts_allocations {
            return None;
        }
        // Descendants count also where the trace was narrowed to leave them out.
        let (mut all, mut to_visit) = (Allocated::default(), vec![self.id]);
        while let Some(task) = to_visit.pop() {
            let contents = model.contents(task);
            if !has_all_marks(model, task) || contents.iter().any(|&row| may_have_lost_receiver(model, row)) {
                return None;
            }
            all += model.own_allocations(task);
            to_visit.extend(contents.into_iter().filter(|&row| model.is_task(row)));
        }
        Some(Allocations::new(all, model.own_allocations(self.id)))
    }
}

fn has_all_marks(model: &Model, task: RowId) -> bool {
    let has_all_polls = model.span_of(task).is_none_or(|span| span.slices == span.polls);
    model.outcome(task).is_final()
        && !model.start_is_lost(task)
        && model.missing_in(task).is_empty()
        && has_all_polls
}

fn may_have_lost_receiver(model: &Model, row: RowId) -> bool {
    model.row(row).kind == Kind::Send
        && model.receives_of(row).is_empty()
        && model.coverage.losses().iter().any(|loss| loss.time.until >= model.row(row).start)
}
