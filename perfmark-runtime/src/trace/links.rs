//! Matching receives to sends. Links match within one process and one generation.

use super::model::{Kind, Model, NONE, Row, RowId, flag};
use crate::record::silence::Silenced;
use crate::vocabulary::{Interval, SiteKind, WorkId};

/// The id, whether a user chose it, and the generation.
fn key(link: &Row) -> (WorkId, bool, u32) {
    (link.link_id(), link.has(flag::BY_USER), link.label)
}

/// Handles the rows and spans of the newest recording.
pub fn resolve(model: &mut Model, links: &[RowId], first_span: usize) {
    let (mut sends, mut receives): (Vec<RowId>, Vec<RowId>) =
        links.iter().partition(|&&id| model.row(id).kind == Kind::Send);
    sends.sort_unstable_by_key(|&id| (key(model.row(id)), model.order(id)));
    for &id in &receives {
        let receive = *model.row(id);
        // With marks missing, a later send of a user's id may be its next use, and the true one lost.
        let may_be_later = !(receive.has(flag::BY_USER) && model.coverage.has_holes(model.recording_of(id)));
        let send = send_of(model, &sends, &receive);
        let send =
            send.filter(|&send| may_be_later || model.row(send).start <= receive.start).unwrap_or(NONE);
        model.row_mut(id).other = send;
        if receive.has(flag::ADOPTS) && receive.parent != NONE {
            adopt(model, model.task_of(receive.parent), receive.link_id(), send);
        }
    }
    // A linked future has its link's id, so it finds its sender without its first poll.
    for index in first_span..model.spans.len() {
        let task = model.spans[index].first;
        let id = model.spans[index].id;
        if (model.site(task).is(SiteKind::Linked) || model.spans[index].is_adopted)
            && model.spans[index].polls > 0
            && !model.owners.contains_key(&task)
        {
            let send = sends.binary_search_by_key(&(id, false), |&send| {
                (model.row(send).link_id(), model.row(send).has(flag::BY_USER))
            });
            let send =
                send.ok().map(|index| sends[index]).filter(|&send| is_one_generation(model, send, task));
            adopt(model, task, id, send.unwrap_or(NONE));
        }
    }
    receives.retain(|&id| model.row(id).other != NONE);
    receives.sort_unstable_by_key(|&id| (model.row(id).other, model.order(id)));
    model.receives.extend(receives);
}

/// Whether recording stayed on from a send until a future's first poll.
fn is_one_generation(model: &Model, send: RowId, future: RowId) -> bool {
    let between = Interval { from: model.row(send).start, until: model.extent(future).from };
    let mut off_times = model.coverage.off_times(model.recording_of(send)).iter();
    !off_times.any(|off| off.sites == Silenced::All && !off.time.shared_with(between).is_zero())
}

/// A user may send one id again: a receive then means the latest send before it.
fn send_of(model: &Model, sends: &[RowId], receive: &Row) -> Option<RowId> {
    let before = sends.partition_point(|&send| {
        (key(model.row(send)), model.row(send).start) <= (key(receive), receive.start)
    });
    let mut near = [before.wrapping_sub(1), before].into_iter().filter_map(|index| sends.get(index).copied());
    near.find(|&send| key(model.row(send)) == key(receive))
}

/// A send that is not earlier cannot own the task, or owners could form a circle.
fn adopt(model: &mut Model, task: RowId, link: WorkId, send: RowId) {
    let send = if send != NONE && model.order(send) < model.order(task) { send } else { NONE };
    model.owners.insert(task, (link, send));
}
