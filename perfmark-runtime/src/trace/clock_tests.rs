//! What a trace makes of clocks that misbehave. The clock is faked by writing its readings to slots.

use super::{Task, Trace};
use crate::chunk::{Reading, Recording, Site, Timebase, Track, Window};
use crate::codec::{Sink, SiteWord, Token};
use crate::record::about::About;
use crate::store::{Reach, describe_process};
use crate::vocabulary::{Anchor, Ending, Position, Rate, SiteId, Ticks, TrackId};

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
    let word = SiteWord::on(SiteId::at(0), 1);
    let mut window = Window::default();
    let slots = &mut window.slots;
    let mut open = Vec::new();
    for reading in readings {
        match *reading {
            Start(ticks) => {
                open.push(Token::new(word, Position(slots.len() as u64)));
                slots.start(word, Ticks(ticks));
            }
            Stop(ticks) => slots.stop(open.pop().unwrap(), Ending::Returned, Ticks(ticks)),
            Checkpoint(ticks, nanos) => {
                let marks = slots.iter().filter(|slot| slot.is_mark()).count() as u64;
                slots.checkpoint(marks, Anchor::from_words([ticks, nanos]));
            }
        }
    }
    let origin = Anchor::from_words([zero, zero]);
    let dumped = Anchor::from_words([ticks, nanos]);
    let about = About { id: TrackId(1), began: origin, ..About::default() };
    let chunks = window.cut(&about, dumped);
    let mut recording = Recording {
        zero: origin.nanos,
        timebase: Timebase::up_to(origin, Rate::ONE, dumped),
        tracks: vec![Track {
            sites: [Site::named("task")].into_iter().collect(),
            ..Track::new(about, chunks)
        }],
        ..describe_process(Reach::Everything)
    };
    recording.set_reading(Reading { at: dumped.nanos, ..Reading::default() });
    let depth = |task: Task<'_>| std::iter::successors(task.parent(), Task::parent).count();
    let trace = Trace::of(vec![recording]);
    trace.tasks().map(|task| (task.start().as_nanos() as u64, task.nanos().0, depth(task))).collect()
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
