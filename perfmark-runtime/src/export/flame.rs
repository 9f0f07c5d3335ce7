//! Self time by stack, for folded stacks and the viewer's flame graph.

use crate::Trace;
use crate::trace::model::RowId;
use std::collections::HashMap;

/// The time of deeper tasks goes to their ancestor at this depth, since folded stacks grow with the
/// square of the depth.
const DEPTH_LIMIT: u32 = 512;

#[derive(Clone, Copy)]
pub struct Frame {
    /// It stands before this one.
    pub parent: Option<u32>,
    pub site: u32,
    pub self_time: u64,
    pub calls: u64,
    depth: u32,
}

/// A stack follows `Task::parent`, so work done for a `linked!` sender stands on the sender.
pub fn frames(trace: &Trace) -> Vec<Frame> {
    let model = &*trace.model;
    let mut tasks: Vec<RowId> = trace.tasks().map(|task| task.id).collect();
    // Only a linked task or a future can have its parent further on.
    if !model.owners.is_empty() || !model.spans.is_empty() {
        tasks.sort_by_key(|&id| model.order(id));
    }
    let (mut frames, mut known) = (Vec::<Frame>::new(), HashMap::new());
    let mut frame_of: Vec<Option<u32>> = vec![None; model.rows.len()];
    for id in tasks {
        let (parent, site) =
            (model.parent_task(id).and_then(|parent| frame_of[parent as usize]), model.label(id).site);
        let depth = parent.map_or(0, |parent| frames[parent as usize].depth + 1);
        let frame = parent.filter(|_| depth == DEPTH_LIMIT).unwrap_or_else(|| {
            *known.entry((parent, site)).or_insert_with(|| {
                frames.push(Frame { parent, site, self_time: 0, calls: 0, depth });
                frames.len() as u32 - 1
            })
        });
        frame_of[id as usize] = Some(frame);
        let frame = &mut frames[frame as usize];
        (frame.self_time, frame.calls) =
            (frame.self_time.saturating_add(model.self_time(id)), frame.calls + 1);
    }
    frames
}
