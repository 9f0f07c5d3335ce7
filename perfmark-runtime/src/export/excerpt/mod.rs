//! The recordings of a narrowed trace: only what it shows, and enough about the rest to stay true.

mod track;

use crate::chunk::{Causes, Extent, FutureState, Losses, Reading, Recording, Track};
use crate::fold::Cause;
use crate::trace::model::Span;
use crate::trace::{FOREIGN_TASK, Trace};
use crate::vocabulary::{Nanos, Order, TrackId, WorkId};
use std::collections::HashSet;
use std::sync::Arc;

pub fn recordings(trace: &Trace) -> Vec<Recording> {
    let model = &*trace.model;
    let mut recordings: Vec<Recording> =
        (0..model.recordings.len()).map(|index| outline(trace, index)).collect();
    for incident in trace.incidents() {
        recordings[incident.recording].incidents.push(model.incident(incident).clone());
    }
    let mut futures: Vec<HashSet<WorkId>> = vec![HashSet::new(); recordings.len()];
    for span in trace.spans().into_iter().filter(|span| span.id != WorkId::NONE) {
        let recording = model.recording_of(span.first);
        futures[recording].insert(span.id);
        recordings[recording].futures.extend(state_if_needed(trace, span, recording));
    }
    for track in trace.tracks() {
        let recording = model.tracks[track].recording;
        recordings[recording].tracks.push(track::excerpt(trace, track, &futures[recording]));
    }
    for (index, recording) in recordings.iter_mut().enumerate() {
        let whole = &model.recordings[index];
        recording.futures.order_by_key(|future| future.id);
        let declarations = whole.declarations.iter().filter(|(id, _)| futures[index].contains(id));
        recording.declarations = declarations.map(|(&id, slots)| (id, slots.clone())).collect();
        recording.causes = causes_of(trace, index, &recording.tracks);
    }
    recordings
}

fn causes_of(trace: &Trace, recording: usize, tracks: &[Track]) -> Option<Arc<Causes>> {
    /// The scheduler's clock and that of the marks may be this far apart.
    const MARGIN: Nanos = Nanos(10_000_000);
    let shift = trace.model.shifts[recording];
    let [from, until] = [trace.scope.time.from, trace.scope.time.until].map(|time| shift.undo(time));
    let shown: HashSet<TrackId> = tracks.iter().map(|track| track.about.id).collect();
    let causes = trace.model.recordings[recording].causes.as_ref()?;
    Some(Arc::new(causes.part(|track| shown.contains(&track), from - MARGIN, until + MARGIN)))
}

/// Without its tracks, incidents and futures.
fn outline(trace: &Trace, index: usize) -> Recording {
    let whole = &trace.model.recordings[index];
    let shift = trace.model.shifts[index];
    let mut losses = Losses::default();
    let mut is_cut = trace.scope.is_foreign;
    let mut readings = Vec::new();
    let extent = Extent::Narrowed { since: shift.undo(trace.scope.time.from) };
    for loss in trace.losses().filter(|loss| loss.recording == index) {
        let until = shift.undo(loss.time.until);
        match loss.cause {
            Cause::Evicted => {
                losses.evicted = losses.evicted.saturating_add(loss.marks);
                losses.evicted_until = losses.evicted_until.max(until);
                losses.evicted_worked_for |= loss.works_for;
            }
            Cause::Homeless => {
                losses.homeless = losses.homeless.saturating_add(loss.marks);
                losses.homeless_until = losses.homeless_until.max(until);
            }
            Cause::Uncounted => is_cut = true,
            // It lies between two readings, so the file needs both.
            Cause::Cleared => {
                let is_around = |reading: &&Reading| {
                    shift.apply(reading.at) == loss.time.from
                        || shift.apply(reading.cleared) == loss.time.until
                };
                let around = whole.readings.iter().filter(is_around);
                readings.extend(around.map(|&reading| Reading {
                    extent,
                    losses: Losses::default(),
                    ..reading
                }));
            }
            Cause::Overwritten { .. } | Cause::Dropped => {}
        }
    }
    let latest = whole.readings.last().copied().unwrap_or_default();
    let narrowed = Reading { at: whole.read_at(), extent, losses, ..latest };
    readings.retain(|reading| reading.at < narrowed.at);
    readings.dedup();
    readings.push(narrowed);
    readings.extend(is_cut.then_some(Reading { extent: Extent::Cut, ..narrowed }));
    let is_within = |from: Nanos| trace.off_times(index).any(|off| off.time.from == shift.apply(from));
    let silences = whole.silences.iter().filter(|silence| is_within(whole.timebase.at(silence.from)));
    Recording {
        program: whole.program.clone(),
        service: whole.service.clone(),
        counter_refusal: whole.counter_refusal.clone(),
        pruned: whole.pruned.clone(),
        sites: whole.sites.clone(),
        readings,
        silences: silences.cloned().collect(),
        remarks: whole
            .remarks
            .iter()
            .cloned()
            .chain(trace.scope.is_foreign.then(|| FOREIGN_TASK.to_owned()))
            .collect(),
        tracks: Vec::new(),
        incidents: Vec::new(),
        futures: Vec::new(),
        totals: None,
        causes: None,
        declarations: Default::default(),
        ..*whole
    }
}

/// A future's own marks tell how it ended only if it has ended, in a row that the trace shows.
fn state_if_needed(trace: &Trace, span: &Span, recording: usize) -> Option<FutureState> {
    let last = trace.model.rows_of_task(span.first).last()?;
    let end = trace.model.shifts[recording].undo(span.time.until);
    let state = FutureState { id: span.id, end, outcome: span.outcome, polls: span.polls, busy: span.busy };
    (!trace.model.row(last).outcome.is_final() || !trace.scope.has(last)).then_some(state)
}
