//! What a trace makes of clocks that misbehave. The clock is faked by writing its readings to slots.

use super::Trace;
use crate::record::clock::{Anchor, Rate};
use crate::record::registry::Losses;
use crate::record::ring::{Slot, Window};
use crate::record::slot::{SITE_SHIFT, kind, with_aux};
use crate::record::track::Track;
use crate::record::window::Reading;
use crate::storage::timebase::Timebase;
use crate::storage::{MarkList, Recording, Site, Source};
use std::sync::Arc;

const MS: u64 = 1_000_000;
const HOUR: u64 = 3_600_000 * MS;

enum Read {
    Start(u64),
    Stop(u64),
    Checkpoint(u64, u64),
}
use Read::*;

/// The start, duration and depth of each task. A tick is a nanosecond, and both clocks start at `zero`.
fn tasks(zero: u64, readings: &[Read], (ticks, nanos): (u64, u64)) -> Vec<(u64, u64, usize)> {
    let (mut slots, mut open) = (Vec::new(), Vec::new());
    for reading in readings {
        let mark = |kind, aux, body| Slot { head: with_aux(kind, aux) | 1 << SITE_SHIFT, body };
        match *reading {
            Start(ticks) => {
                open.push(slots.len() as u32);
                slots.push(mark(kind::START, 1, ticks));
            }
            Stop(ticks) => slots.push(mark(kind::STOP, open.pop().unwrap(), ticks)),
            Checkpoint(ticks, nanos) => {
                slots.extend([mark(kind::CHECKPOINT, 0, 0), Slot::more(0, ticks), Slot::more(0, nanos)])
            }
        }
    }
    let origin = Anchor { ticks: zero, nanos: zero };
    let timebase = Timebase { origin, rate: Rate::ONE, latest: Anchor { ticks, nanos } };
    let source = Arc::new(Source { sites: Arc::new(vec![Site::named("task")]), timebase });
    let track = Track { id: 1, began: origin, ..Track::default() };
    let list = MarkList::of_reading(&source, Reading { track, window: Arc::new(Window { base: 0, slots }) });
    let trace = Trace::of(vec![Recording::of_this_process(source, vec![list], Losses::default())]);
    let depth = |task: crate::Task<'_>| std::iter::successors(task.parent(), crate::Task::parent).count();
    trace.tasks().map(|task| (task.start().as_nanos() as u64, task.nanos(), depth(task))).collect()
}

#[test]
fn a_counter_that_differs_between_cores_gives_no_negative_or_huge_duration() {
    assert_eq!(tasks(1000, &[Start(9000), Stop(2000)], (10_000, 10_000)), [(8000, 0, 0)]);
    assert_eq!(tasks(1000, &[Start(2000), Stop(HOUR)], (10_000, 10_000)), [(1000, 8000, 0)]);
}

#[test]
fn a_frozen_clock_keeps_the_nesting() {
    let readings = [Start(5), Start(5), Stop(5), Start(5), Stop(5), Stop(5)];
    assert_eq!(tasks(5, &readings, (5, 5)), [(0, 0, 0), (0, 0, 1), (0, 0, 1)]);
}

#[test]
fn tasks_on_both_sides_of_a_suspend_keep_their_durations() {
    let expected = [(MS, MS, 0), (10 * MS, MS, 0)];
    let (before, after) = (|| [Start(MS), Stop(2 * MS)], || [Start(HOUR + 10 * MS), Stop(HOUR + 11 * MS)]);
    let dump = (HOUR + 20 * MS, 20 * MS);
    let plain: Vec<Read> = before().into_iter().chain(after()).collect();
    assert_eq!(tasks(0, &plain, dump), expected);
    let checkpoints = [Checkpoint(3 * MS, 3 * MS), Checkpoint(HOUR + 9 * MS, 9 * MS)];
    let anchored: Vec<Read> = before().into_iter().chain(checkpoints).chain(after()).collect();
    assert_eq!(tasks(0, &anchored, dump), expected);
}

#[test]
fn tasks_on_both_sides_of_a_reset_counter_keep_their_durations() {
    let readings = [Start(HOUR + MS), Stop(HOUR + 2 * MS), Start(5 * MS), Stop(6 * MS)];
    assert_eq!(tasks(HOUR, &readings, (15 * MS, HOUR + 20 * MS)), [(MS, MS, 0), (10 * MS, MS, 0)]);
}
