//! The `.perfmark` format: the marks of the trace's rows, with their times in nanoseconds.

use crate::Trace;
use crate::record::slot::{flag, kind};
use crate::storage::file::{self, section};
use crate::storage::{Focus, MarkList, MarkListBuilder, Operation, Recording, SiteTable};
use crate::trace::model::{Kind, RowId};
use crate::trace::{Step, walk_list};
use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;

pub fn write(trace: &Trace, writer: &mut dyn Write) -> io::Result<()> {
    let model = &*trace.model;
    let mut lanes = model.lanes.iter().enumerate().peekable();
    writer.write_all(&file::header())?;
    for (index, recording) in model.recordings.iter().enumerate() {
        writer.write_all(&file::sealed(section::PROCESS, &file::process(&describe(trace, index))))?;
        let mut table = SiteTable::default();
        let mut use_sites = |sites: &SiteTable, writer: &mut dyn Write| {
            let known = Arc::ptr_eq(&std::mem::replace(&mut table, sites.clone()), sites);
            if known { Ok(()) } else { writer.write_all(&file::sealed(section::SITES, &file::sites(sites))) }
        };
        let spans = model
            .spans
            .iter()
            .enumerate()
            .filter(|&(span, _)| !trace.scope.is_whole() && trace.scope.has_span(span));
        let futures: HashSet<u64> = spans.map(|(_, span)| span.id).collect();
        while let Some((lane, _)) = lanes.next_if(|(_, lane)| lane.recording == index) {
            let list = shown_marks(trace, lane, &futures);
            if !list.is_empty() || list.lost_marks() > 0 {
                use_sites(&list.source.sites, writer)?;
                writer.write_all(&file::sealed(section::LIST, &file::list(&list)))?;
            }
        }
        // A process's last table is the one that says which sites it has.
        use_sites(&recording.source.sites, writer)?;
    }
    writer.write_all(&file::sealed(section::END, &[]))
}

fn describe(trace: &Trace, index: usize) -> Recording {
    let model = &*trace.model;
    let mut recording =
        Recording { lists: Vec::new(), losses: trace.scope.losses[index], ..model.recordings[index].clone() };
    if let Some(reason) = &mut recording.reason {
        reason.focus = trace.focus_of(index).map(|task| {
            let (lane, (start, end)) = (&model.lanes[model.lane_of(task.id)], model.extent(task.id));
            (
                model.list(lane).track.id,
                Focus::Spanning(start.wrapping_sub(lane.shift), end.wrapping_sub(lane.shift)),
            )
        });
    }
    recording
}

/// Walks the list again, as the model's builder did, and so meets the same rows in the same order.
fn shown_marks(trace: &Trace, index: usize, futures: &HashSet<u64>) -> MarkList {
    let (model, scope) = (&*trace.model, &*trace.scope);
    let (lane, list) = (&model.lanes[index], model.list(&model.lanes[index]));
    let shows = |id: RowId| match model.row(id).kind {
        Kind::Send | Kind::Receive => scope.has(model.end_of_link(id)),
        Kind::SpanEnd => scope.has_task(model, id),
        _ => scope.has(id),
    };
    let (mut builder, mut rows) = (MarkListBuilder::like(list), lane.rows.clone());
    let (mut open, mut cut_off, mut last_shown) = (Vec::new(), HashSet::new(), false);
    walk_list(list, list.end, |step, mark| {
        last_shown = match (step, mark.operation()) {
            (Step::End(unmatched), _) => {
                let shown = open.pop() == Some(true);
                cut_off.extend((shown && unmatched.end).then(|| mark.token()));
                shown && !unmatched.end
            }
            (Step::LateEnd, _) => cut_off.remove(&mark.token()),
            (_, Operation::Tag | Operation::KeyedTag) => {
                if mark.first().has(flag::ATTACHED) {
                    last_shown
                } else {
                    open.last() == Some(&true)
                }
            }
            _ if mark.first().kind() == kind::DECLARE => {
                scope.is_whole() || futures.contains(&mark.first().body)
            }
            _ => rows.next().is_some_and(shows),
        };
        if let Step::Start(_) = step {
            open.push(last_shown);
        }
        if last_shown {
            builder.push(mark);
        }
    });
    let (mut shown, counted) = (builder.build(), scope.counted[index]);
    shown.track.overwritten *= u64::from(counted.overwritten);
    shown.track.dropped *= u64::from(counted.dropped);
    shown
}
