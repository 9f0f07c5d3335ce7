//! From recordings to the model: the fold for each track, and then what joins tracks.

use super::focus::FocusFinder;
use super::futures::Futures;
use super::links;
use super::model::{Label, Model, RowId, Shift, TrackRows, flag};
use super::names::Names;
use super::remote::{self, Remote};
use super::rows::Rows;
use crate::chunk::{Extent, Outcome, Placed, Reader, Recording, Site};
use crate::fold::{End, Fold, Gap, Visitor};
use crate::vocabulary::{Interval, Nanos, Order, TaskKey};

/// There is one recording for each process. The earliest zero becomes time 0, unless a mark is earlier
/// still.
pub fn build(recordings: Vec<Recording>) -> Model {
    let as_recorded = fill(with_room_for(&recordings), recordings);
    let Some(corrections) = remote::corrections(&as_recorded) else { return as_recorded };
    let Model { recordings, remote: Remote { clocks, .. }, .. } = { as_recorded };
    let mut model = with_room_for(&recordings);
    model.remote.corrections = corrections;
    let mut model = fill(model, recordings);
    // They tell of the clocks as those were.
    model.remote.clocks = clocks;
    model
}

/// By row. Rows stand in the same order whatever their times are.
pub fn task_keys(model: &Model) -> Vec<TaskKey> {
    let again = Model { keys_so_far: Some(Vec::new()), ..with_room_for(&model.recordings) };
    let mut keys = fill(again, model.recordings.clone()).keys_so_far.unwrap_or_default();
    keys.resize(model.rows.len(), TaskKey::default());
    keys
}

fn with_room_for(recordings: &[Recording]) -> Model {
    let slots: u64 = recordings.iter().map(Recording::slots).sum();
    // A row takes two slots, but for a few kinds. Room that stays unused is never touched.
    Model { rows: Vec::with_capacity(slots as usize / 2 + 64), ..Model::default() }
}

/// The same without rows. It reads only a few chunks of each track.
pub fn outline(recordings: Vec<Recording>) -> Model {
    let sites: Vec<Site> =
        recordings.iter().flat_map(|recording| recording.sites.0.iter().cloned()).collect();
    let labels =
        (0..).zip(&sites).map(|(index, site)| Label { site: index, name: site.name().into() }).collect();
    fill(Model { sites, labels, is_outline: true, ..Model::default() }, recordings)
}

/// The visitor that keeps nothing else.
struct Gaps(Vec<Gap>, Shift);

impl Visitor for Gaps {
    type Task = ();

    fn start(&mut self, _: Placed<'_>) {}
    fn end(&mut self, (): (), _: End<'_>) {}
    fn late_stop(&mut self, (): (), _: Placed<'_>) {}
    fn other(&mut self, _: Placed<'_>) {}

    fn gap(&mut self, gap: Gap) {
        self.0.push(Gap { time: self.1.apply_to(gap.time), ..gap });
    }
}

fn fill(mut model: Model, recordings: Vec<Recording>) -> Model {
    model.remote.corrections.resize(recordings.len(), 0);
    let origins = recordings.iter().zip(&model.remote.corrections);
    let origins =
        origins.map(|(recording, &lead)| wall_origin(recording).saturating_add_signed(lead.saturating_neg()));
    model.origin = origins.min().unwrap_or(0);
    model.time = Interval { from: Nanos::MAX, until: Nanos::ZERO };
    let mut names = Names::default();
    for recording in &recordings {
        add_recording(&mut model, &mut names, recording);
    }
    model.recordings = recordings;
    model.time.from = model.time.from.min(model.time.until);
    if !model.tags.is_sorted_by_key(|tag| tag.row) {
        model.tags.sort_by_key(|tag| tag.row);
    }
    index_by_task(&mut model);
    remote::resolve(&mut model);
    model
}

fn wall_origin(recording: &Recording) -> u64 {
    let mut reader = Reader::new(recording.timebase);
    // Only `raw` can give a mark a time of its own.
    let by_hand =
        recording.tracks.iter().filter(|track| track.chunks.iter().any(|chunk| chunk.has_loose_stops));
    let first_marks = by_hand.filter_map(|track| {
        let run = track.runs().next()?;
        let mut first = reader.first_time(run);
        reader.read_older(run, &run.opening().groups, |mark| {
            first = mark.own_time().into_iter().chain(first).min()
        });
        first
    });
    first_marks.fold(recording.zero, Nanos::min).0.wrapping_add(recording.to_wall)
}

fn add_recording(model: &mut Model, names: &mut Names, recording: &Recording) {
    let index = model.shifts.len();
    let shift = Shift(
        (recording.to_wall.wrapping_sub(model.origin) as i64).wrapping_sub(model.remote.corrections[index]),
    );
    let first_span = model.spans.len();
    let first_track = model.tracks.len();
    model.shifts.push(shift);
    model.coverage.begin_recording();

    let mut reader = Reader::new(recording.timebase);
    let mut futures = Futures::new(model);
    let mut links = Vec::new();
    let mut focus = FocusFinder::new(recording);
    let mut until = shift.apply(recording.read_at());
    for (track_index, track) in recording.tracks.iter().enumerate() {
        let first_row = model.rows.len() as RowId;
        focus.begin_track(track.about.id);
        let (end, all_marks, gaps) = if model.is_outline {
            let (mut fold, mut gaps) = (Fold::new(), Gaps(Vec::new(), shift));
            (fold.skim(track, recording.read_at(), &mut reader, &mut gaps), fold.marks(), gaps.0)
        } else {
            let mut rows = Rows::new(model, names, &track.sites, shift, &mut futures, &mut links, &mut focus);
            let mut fold = Fold::new();
            (fold.track(track, recording.read_at(), &mut reader, &mut rows), fold.marks(), rows.into_gaps())
        };
        let end = shift.apply(end);

        let time = Interval { from: Nanos::ZERO, until: end };
        model.coverage.add_track(recording, track, &gaps, time, all_marks);
        let missing = gaps.iter().fold(0, |sum: u64, gap| sum.saturating_add(gap.marks));
        let marks = all_marks.saturating_sub(missing);
        let rows = first_row..model.rows.len() as RowId;
        model.tracks.push(TrackRows { recording: index, index: track_index, rows, marks });
        until = until.max(end);
    }
    model.coverage.end_recording(recording, |time| shift.apply(time));
    model.time.from = model.time.from.min(shift.apply(shown_since(recording)));
    model.time.until = model.time.until.max(until);
    model.times.push(Interval { from: shift.apply(shown_since(recording).max(recording.zero)), until });

    if !model.is_outline {
        let mut rows = Rows::new(model, names, &recording.sites, shift, &mut futures, &mut links, &mut focus);
        recording
            .declarations
            .values()
            .for_each(|slots| reader.read_loose(slots, |mark| rows.declared(mark)));
    }
    futures.join(model, recording, index);
    links::resolve(model, &links, first_span);
    focus.finish(model, recording, index, first_track);
}

/// The time before which a recording does not claim to show anything.
fn shown_since(recording: &Recording) -> Nanos {
    let starts = recording.readings.iter().map(|reading| match reading.extent {
        Extent::Narrowed { since } => since,
        Extent::Whole | Extent::Cut => reading.cleared,
    });
    starts.min().unwrap_or_default()
}

/// It comes last, since only then is it known which slices make one task.
fn index_by_task(model: &mut Model) {
    let mut missing = std::mem::take(&mut model.missing);
    missing.order_by_key(|entry| model.task_of(entry.row));
    for entry in &missing {
        model.row_mut(model.task_of(entry.row)).flags |= flag::HAS_MISSING_TIME;
    }
    model.missing = missing;

    let mut allocations = std::mem::take(&mut model.allocations);
    allocations.iter_mut().for_each(|(id, _)| *id = model.task_of(*id));
    allocations.order_by_key(|&(task, _)| task);
    allocations.dedup_by(|(next, more), (task, sum)| (next == task).then(|| *sum += *more).is_some());
    model.allocations = allocations;

    let mut unknown = std::mem::take(&mut model.unknown_ends);
    unknown.iter_mut().for_each(|id| *id = model.task_of(*id));
    unknown.retain(|&task| model.outcome(task) == Outcome::Unknown);
    unknown.sort_unstable();
    unknown.dedup();
    model.unknown_ends = unknown;
}
