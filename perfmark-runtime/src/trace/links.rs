//! Matching receives to sends. Links match within one recording and one generation.

use super::model::{Kind, Model, NONE, Row, RowId, mark};
use crate::front::SiteKind;

fn key(link: &Row) -> (u64, bool, u32) {
    (link.end_or_id, link.is(mark::BY_USER), link.label)
}

/// Handles the rows and spans of the newest recording.
pub fn resolve(model: &mut Model, links: &[RowId], first_span: usize) {
    let (mut sends, mut receives): (Vec<RowId>, Vec<RowId>) =
        links.iter().partition(|&&id| model.row(id).kind == Kind::Send);
    sends.sort_unstable_by_key(|&id| (key(model.row(id)), model.order(id)));
    for &id in &receives {
        let receive = *model.row(id);
        // A user may send one id again: a receive then means the latest send before it.
        let before = sends.partition_point(|&send| {
            (key(model.row(send)), model.row(send).start) <= (key(&receive), receive.start)
        });
        let near = [before.wrapping_sub(1), before].into_iter().filter_map(|index| sends.get(index).copied());
        let send = { near }.find(|&send| key(model.row(send)) == key(&receive)).unwrap_or(NONE);
        model.rows[id as usize].other = send;
        if receive.is(mark::ADOPTS) && receive.parent != NONE {
            adopt(model, model.task_of(receive.parent), receive.end_or_id, send);
        }
    }
    // A linked future has its link's id, so it finds its sender without its first poll.
    for index in first_span..model.spans.len() {
        let (task, id) = (model.spans[index].first, model.spans[index].id);
        if id != 0 && model.site(task).is(SiteKind::Linked) && !model.owners.contains_key(&task) {
            let send = sends.binary_search_by_key(&(id, false), |&send| {
                (model.row(send).end_or_id, model.row(send).is(mark::BY_USER))
            });
            adopt(model, task, id, send.map_or(NONE, |index| sends[index]));
        }
    }
    receives.retain(|&id| model.row(id).other != NONE);
    receives.sort_unstable_by_key(|&id| (model.row(id).other, model.order(id)));
    model.receives.extend(receives);
}

/// A send that is not earlier cannot own the task, or owners could form a circle.
fn adopt(model: &mut Model, task: RowId, link: u64, send: RowId) {
    let send = if send != NONE && model.order(send) < model.order(task) { send } else { NONE };
    model.owners.insert(task, (link, send));
}
