//! Those who wait for a lock or a pool wake each other in turn. The one to name is who kept them all waiting.

use super::blame::{is_most_of, lasting_task};
use super::step::Evidence;
use super::strands::rows_inside;
use crate::trace::model::{Kind, Model, RowId, flag};
use crate::vocabulary::{Interval, Nanos};

/// One that was let in is expected to pass the turn on within so many polls.
const POLLS_OF_A_TURN: usize = 16;

/// A future's wait ended with `poll`, and its wake came from inside `waker`.
pub fn head_of_convoy(model: &Model, poll: RowId, waker: RowId, wait: Interval) -> Evidence {
    let site = model.label(poll).site;
    let (mut head, mut passed_at, mut ahead) = (waker, wait.until, 0);
    while let Some((its_poll, woken)) = let_in(model, head, site, Interval { until: passed_at, ..wait }) {
        if is_most_of(passed_at - woken.max(wait.from), wait) {
            break;
        }
        if !is_most_of(woken - wait.from, wait) {
            // The queue moved for most of the time, so it was merely long.
            return Evidence::WokenIn(waker);
        }
        let Some(next) = model.wake_of(its_poll).and_then(|wake| model.waking_slice(its_poll, wake)) else {
            // Had it waited as this one did, it would have gone on as this one does. So it had its turn already.
            if has_later_polls(model, poll) && !has_later_polls(model, its_poll) {
                break;
            }
            return Evidence::PassedOnFromNowhere { first: its_poll, ahead: ahead + 1 };
        };
        if lasting_task(model, next, wait).is_none() {
            break;
        }
        (head, passed_at, ahead) = (next, woken, ahead + 1);
    }
    if ahead == 0 { Evidence::WokenIn(waker) } else { Evidence::PassedOn { slice: head, ahead } }
}

fn has_later_polls(model: &Model, poll: RowId) -> bool {
    !model.row(poll).outcome.is_final()
}

/// The poll in which the future around `slice` went on from its longest wait in `site` within `time`, and when it
/// was woken for that.
fn let_in(model: &Model, slice: RowId, site: u32, time: Interval) -> Option<(RowId, Nanos)> {
    let outermost = model.and_around(slice).filter(|&id| model.row(id).has(flag::ASYNC)).last()?;
    let rows = model.rows_of_span(outermost);
    let earlier = &rows[..rows.partition_point(|&row| model.row(row).start < time.until)];
    let had_waited = |&id: &RowId| {
        model.row(id).kind == Kind::Slice && model.label(id).site == site && model.ready_before(id).is_some()
    };
    let waits = earlier.windows(2).rev().take(POLLS_OF_A_TURN).filter_map(|pair| {
        let idle = Interval { from: model.row(pair[0]).end(), until: model.row(pair[1]).start };
        let poll = [pair[1]].into_iter().chain(rows_inside(model, pair[1])).find(had_waited)?;
        Some((idle.shared_with(time), poll))
    });
    let (_, poll) = waits.max()?;
    Some((poll, model.wake_of(poll)?.time.filter(|&woken| woken < time.until)?))
}
