//! Self time by stack, for the call tree, folded stacks and the viewer's flame graph.

use super::model::RowId;
use super::{OTHER_NAME, Overview, Trace};
use crate::chunk::Site;
use crate::vocabulary::{Allocated, Nanos};
use std::collections::HashMap;

/// The time of deeper tasks goes to their ancestor at this depth, since folded stacks grow with the
/// square of the depth.
const DEPTH_LIMIT: u32 = 512;

#[derive(Clone, Copy)]
pub struct Frame {
    /// It stands before this one.
    pub parent: Option<u32>,
    /// `None` for lost time.
    pub site: Option<u32>,
    pub self_time: Nanos,
    pub calls: u64,
    pub allocated: Allocated,
    pub depth: u32,
}

pub struct Flame {
    /// Those that the frames name.
    pub sites: Vec<Site>,
    pub frames: Vec<Frame>,
}

#[derive(Default)]
struct Frames {
    frames: Vec<Frame>,
    known: HashMap<(Option<u32>, Option<u32>), u32>,
}

impl Frames {
    fn add(&mut self, parent: Option<u32>, site: Option<u32>, self_time: Nanos, calls: u64) -> u32 {
        let depth = parent.map_or(0, |parent| self.frames[parent as usize].depth + 1);
        let is_too_deep = depth >= DEPTH_LIMIT && site.is_some();
        let index = parent.filter(|_| is_too_deep).unwrap_or_else(|| {
            *self.known.entry((parent, site)).or_insert_with(|| {
                self.frames.push(Frame {
                    parent,
                    site,
                    self_time: Nanos::ZERO,
                    calls: 0,
                    allocated: Allocated::default(),
                    depth,
                });
                self.frames.len() as u32 - 1
            })
        });
        let frame = &mut self.frames[index as usize];
        frame.self_time += self_time;
        frame.calls = frame.calls.saturating_add(calls);
        index
    }
}

impl Flame {
    /// By frame: its self time and its allocations, with those of all frames on it.
    pub fn sums(&self) -> Vec<(Nanos, Allocated)> {
        let mut sums: Vec<(Nanos, Allocated)> =
            self.frames.iter().map(|frame| (frame.self_time, frame.allocated)).collect();
        for (index, frame) in self.frames.iter().enumerate().rev() {
            let (time, allocated) = sums[index];
            if let Some(parent) = frame.parent {
                sums[parent as usize].0 += time;
                sums[parent as usize].1 += allocated;
            }
        }
        sums
    }

    /// Whether it stands on a frame of its own site, whose sums hold its own.
    pub fn is_nested(&self, frame: &Frame) -> bool {
        let below = |frame: &Frame| frame.parent.map(|parent| self.frames[parent as usize]);
        std::iter::successors(below(frame), below).any(|outer| outer.site == frame.site)
    }

    /// The stacks from this site on, wherever it was called.
    pub fn under(&self, site: u32) -> Self {
        let mut frames = Frames::default();
        let mut moved_to: Vec<Option<u32>> = Vec::new();
        for frame in &self.frames {
            let parent = frame.parent.and_then(|parent| moved_to[parent as usize]);
            let is_wanted = parent.is_some() || frame.site == Some(site);
            moved_to.push(is_wanted.then(|| frames.add(parent, frame.site, frame.self_time, frame.calls)));
        }
        Self { sites: self.sites.clone(), frames: frames.frames }
    }
}

/// A stack follows `Task::parent`, so work done for a `linked!` sender stands on the sender.
pub fn of_tasks(trace: &Trace) -> Flame {
    let model = &*trace.model;
    let shown = &trace.scope.with_tasks;
    let mut tasks: Vec<RowId> = trace.tasks().map(|task| task.id).collect();
    // Only a linked task or a future can have its parent further on.
    if !model.owners.is_empty() || !model.spans.is_empty() {
        tasks.sort_by_key(|&id| model.order(id));
    }
    let lost = trace.lost_time_by_task();
    let mut frames = Frames::default();
    let mut frame_of: Vec<Option<u32>> = vec![None; shown.len()];
    for id in tasks {
        let parent = model.parent_task(id).and_then(|parent| frame_of[shown.rank(parent)?]);
        let frame = frames.add(parent, Some(model.label(id).site), model.self_time(id), 1);
        frames.frames[frame as usize].allocated += model.own_allocations(id);
        shown.rank(id).into_iter().for_each(|rank| frame_of[rank] = Some(frame));
        if let Some(&time) = lost.get(&id) {
            frames.add(Some(frame), None, time, 0);
        }
    }
    Flame { sites: model.sites.clone(), frames: frames.frames }
}

pub fn of_totals(overview: &Overview) -> Flame {
    let mut frames = Frames::default();
    let other = overview.sites.len() as u32;
    for part in &overview.parts {
        let mut frame_of: Vec<u32> = Vec::new();
        for node in &part.totals.stacks {
            let parent = node.parent.and_then(|parent| frame_of.get(parent as usize)).copied();
            let site = node.label.and_then(|row| part.site_of(row)).unwrap_or(other);
            let frame = frames.add(parent, Some(site), part.nanos(node.self_time), node.calls);
            frames.frames[frame as usize].allocated += node.allocated;
            frame_of.push(frame);
            if node.lost_time > 0 {
                frames.add(Some(frame), None, part.nanos(node.lost_time), 0);
            }
        }
    }
    let sites = overview.sites.iter().cloned().chain([Site::named(OTHER_NAME)]).collect();
    Flame { sites, frames: frames.frames }
}
