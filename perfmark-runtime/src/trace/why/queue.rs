//! What a worker did before it got to a job. Its thread may have been idle, while the jobs ahead were pending.

use super::blame::{Holding, JUST_AFTER, is_most_of, main_holding};
use super::step::Evidence;
use crate::trace::model::{Kind, Model, RowId, flag};
use crate::vocabulary::Interval;
use std::collections::HashMap;

/// The tasks that ran one after another during `wait`, the last of them until `row` began.
pub fn jobs_ahead(model: &Model, row: RowId, wait: Interval) -> Option<Evidence> {
    let mut holdings: HashMap<u32, Holding> = HashMap::new();
    let mut next = row;
    while let Some(job) = job_before(model, next).filter(|_| model.row(next).start > wait.from) {
        holdings.entry(model.label(job).site).or_default().add(job, model.extent(job).shared_with(wait));
        next = job;
    }
    let (task, count) = main_holding(&holdings, wait)?;
    Some(Evidence::After { task, count })
}

/// The task that ended on the same thread, and in the same place, just before a row began.
fn job_before(model: &Model, row: RowId) -> Option<RowId> {
    let (start, own) = (model.row(row).start, model.row(row).parent);
    let earlier = (model.tracks[model.track_of(row)].rows.start..row).rev();
    let last = earlier.take_while(|&id| id != own).find(|&id| model.row(id).kind == Kind::Slice)?;
    let sibling = model.and_around(last).find(|&id| model.row(id).parent == own)?;
    let (ended, job) = (model.row(sibling), model.task_of(sibling));
    let is_just_before = ended.outcome.is_final() && start - ended.end() <= JUST_AFTER;
    (is_just_before && model.order(job) < model.order(row)).then_some(job)
}

/// The task around `row` that took the job, if it had been there for most of the wait.
pub fn receiver(model: &Model, job: RowId, row: RowId, wait: Interval) -> Option<Evidence> {
    // A function around a future only runs the executor.
    let can_take = |&id: &RowId| model.row(id).has(flag::ASYNC) || !model.row(job).has(flag::ASYNC);
    let was_there = |&id: &RowId| is_most_of(model.extent(id).shared_with(wait), wait);
    let mut around = model.and_around(row).filter(|&id| model.row(id).kind == Kind::Slice);
    around.find(|id| can_take(id) && was_there(id)).map(Evidence::TakenBy)
}

/// What kept the task that woke a future from beginning sooner. `slice` is where the wake came from.
pub fn ahead_of_waker(model: &Model, slice: RowId, wait: Interval) -> Option<Evidence> {
    let began_late = |&task: &RowId| !is_most_of(model.extent(task).shared_with(wait), wait);
    let mut tasks = model.and_around(slice).map(|id| model.task_of(id)).take_while(began_late);
    tasks.find_map(|task| jobs_ahead(model, task, wait))
}
