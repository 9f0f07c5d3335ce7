//! Those who wait for a lock or a pool wake each other in turn. The one to name is who kept them all waiting.

use super::blame::{is_most_of, lasting_task};
use super::step::Evidence;
use super::strands::rows_inside;
use super::walk::time_to_wake_up;
use crate::trace::model::{Kind, Model, RowId, flag};
use crate::vocabulary::{Interval, Nanos};

/// One that was let in is expected to pass the turn on within so many polls.
const POLLS_OF_A_TURN: usize = 16;

/// A future's wait ended with `poll`, and its wake came from inside `waker`.
pub fn head_of_convoy(model: &Model, poll: RowId, waker: RowId, wait: Interval) -> Evidence {
    let (site, longest_turn) = (model.label(poll).site, time_to_wake_up(wait));
    let (mut head, mut passed_at, mut ahead) = (waker, wait.until, 0);
    while let Some((its_poll, woken)) = let_in(model, head, site, passed_at) {
        if passed_at - woken > longest_turn {
            break;
        }
        if !is_most_of(woken - wait.from, wait) {
            // The queue moved for most of the time, so it was merely long.
            return Evidence::WokenIn(waker);
        }
        let next = model.wake_of(its_poll).and_then(|wake| model.waking_slice(its_poll, wake));
        let Some(next) = next.filter(|&next| lasting_task(model, next, wait).is_some()) else { break };
        (head, passed_at, ahead) = (next, woken, ahead + 1);
    }
    if ahead == 0 { Evidence::WokenIn(waker) } else { Evidence::PassedOn { slice: head, ahead } }
}

/// The last poll before `time` in which the future around `slice` went on from a wait in `site`, and when it was
/// woken for that.
fn let_in(model: &Model, slice: RowId, site: u32, time: Nanos) -> Option<(RowId, Nanos)> {
    let outermost = model.and_around(slice).filter(|&id| model.row(id).has(flag::ASYNC)).last()?;
    let rows = &model.span_of(outermost)?.rows;
    let rows = &model.span_rows[rows.start as usize..rows.end as usize];
    let earlier = &rows[..rows.partition_point(|&row| model.row(row).start < time)];
    let polls = earlier.iter().rev().take(POLLS_OF_A_TURN).filter(|&&row| model.row(row).kind == Kind::Slice);
    let had_waited = |&id: &RowId| model.label(id).site == site && model.ready_before(id).is_some();
    let poll = polls.flat_map(|&poll| [poll].into_iter().chain(rows_inside(model, poll))).find(had_waited)?;
    Some((poll, model.wake_of(poll)?.time.filter(|&woken| woken < time)?))
}
