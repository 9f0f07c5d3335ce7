//! Choosing what the page's timeline has room for.

use crate::trace::model::{Kind, NONE, RowId};
use crate::trace::{RowSet, Summary, Trace};
use crate::vocabulary::{Nanos, human};

/// Slices and instants on the timeline. Past this, the shortest are left off.
const TIMELINE_LIMIT: usize = 600_000;
/// Points of all counters. Past this, they are thinned evenly.
const COUNTER_LIMIT: usize = 200_000;

pub struct Thinned {
    /// It says of itself that it was thinned, for whoever gets only that.
    pub trace: Trace,
    /// What the page says, whose summary and flame graph are not thinned.
    pub notices: Vec<String>,
}

/// A parent is never shorter than its child, so what stays is still a tree.
pub fn thin_out(trace: &Trace, summary: &Summary) -> Thinned {
    let model = &*trace.model;
    let rows = &trace.scope.rows;
    let length = |id: RowId| if model.is_task(id) { model.extent(id) } else { model.row(id).time() }.length();
    let is_item = |id: RowId| {
        model.row(id).kind != Kind::Counter && (!model.row(id).is_link() || model.end_of_link(id) == id)
    };
    let mut lengths: Vec<Nanos> = rows.iter().filter(|&id| is_item(id)).map(length).collect();
    let stride = trace.rows_of(Kind::Counter).count().div_ceil(COUNTER_LIMIT).max(1);
    let excess = lengths.len().saturating_sub(TIMELINE_LIMIT);
    if excess == 0 && stride == 1 {
        return Thinned { trace: trace.clone(), notices: Vec::new() };
    }
    let shortest = if excess > 0 { *lengths.select_nth_unstable(excess).1 } else { Nanos::ZERO };
    let mut ties =
        TIMELINE_LIMIT - lengths.iter().filter(|&&length| length > shortest).count().min(TIMELINE_LIMIT);
    let mut points = vec![0_usize; model.labels.len()];
    let is_kept = |id: RowId| match model.row(id).kind {
        Kind::Counter => {
            let seen = &mut points[model.row(id).label as usize];
            *seen += 1;
            (*seen - 1).is_multiple_of(stride)
        }
        _ if !is_item(id) || length(id) > shortest => true,
        _ => length(id) == shortest && ties.checked_sub(1).map(|left| ties = left).is_some(),
    };
    let mut kept: Vec<bool> = rows.iter().map(is_kept).collect();
    let named = summary.sites().iter().map(|row| row.slowest()).chain(trace.incident_tasks());
    named.filter_map(|task| rows.rank(task.id)).for_each(|rank| kept[rank] = true);
    // Those, and the first polls of long futures, may be short and lie in short slices.
    for (rank, row) in (0..kept.len()).rev().zip(rows.iter().rev().map(|id| model.row(id))) {
        if kept[rank] && row.kind == Kind::Slice && row.parent != NONE {
            rows.rank(row.parent).into_iter().for_each(|parent| kept[parent] = true);
        }
    }

    let mut notices = Default::default();
    let mut remarks = Default::default();
    describe(lengths.len(), shortest, stride, &mut notices, &mut remarks);
    let kept = RowSet::of_rows(rows.iter().zip(kept).filter_map(|(id, is_kept)| is_kept.then_some(id)));
    Thinned { trace: trace.thinned(kept, remarks), notices }
}

fn describe(
    items: usize,
    shortest: Nanos,
    stride: usize,
    for_page: &mut Vec<String>,
    for_file: &mut Vec<String>,
) {
    if items > TIMELINE_LIMIT {
        let [kept, total] = [TIMELINE_LIMIT, items].map(|count| human::count(count as u64));
        let longest = format!("the longest {kept} of {total} tasks and events, down to {shortest}");
        for_page.push(format!(
            "the timeline, its search and its download have {longest}; the summary and the flame graph cover them all"
        ));
        for_file.push(format!("this trace has only {longest}"));
    }
    if stride > 1 {
        let text = format!("counters show one point in {stride}");
        for_page.push(text.clone());
        for_file.push(text);
    }
}
