//! Traces of the single calls that totals keep.

use super::large::LARGE_SLOTS;
use super::model::{Model, RowId};
use super::overview::{Origin, Overview, Part};
use super::{Trace, build};
use crate::chunk::{Call, Chunk, Extent, Reading, Recording, Track, Until};
use crate::record::about::About;
use crate::vocabulary::{Nanos, Position, TrackId, TrackSet, human};
use std::collections::BTreeMap;
use std::sync::Arc;

impl Overview {
    /// A task for each call, which is given with the index of its part.
    pub(super) fn each_alone<'a>(
        &self,
        calls: impl Iterator<Item = (usize, &'a Call)>,
    ) -> Vec<Option<(Trace, RowId)>> {
        let wholes = &self.trace.model.recordings;
        let mut recordings: Vec<Recording> = wholes.iter().map(without_marks).collect();
        let mut places = Vec::new();
        for (index, call) in calls {
            // On a track of its own, no other call changes what it shows.
            let tracks = &mut recordings[index].tracks;
            places.push((index, tracks.len()));
            tracks.push(track_of_calls(&wholes[index], &self.parts[index], call.track, &[call]));
        }
        let trace = Trace::of_model(build::build(recordings));
        let task_at = |place: (usize, usize)| {
            let tracks = &trace.model.tracks;
            let track = tracks.binary_search_by_key(&place, |track| (track.recording, track.index)).ok()?;
            Some((trace.clone(), tracks[track].rows.clone().find(|&id| trace.model.is_task(id))?))
        };
        places.into_iter().map(task_at).collect()
    }

    /// What a page's timeline shows, and a sentence that says what that is.
    pub(crate) fn timeline(&self) -> (Trace, String) {
        let slowest = self.slowest_calls();
        let model = &*self.trace.model;
        // The rest of the room is for the longest calls.
        let share = (LARGE_SLOTS as f64 * 0.5 / self.trace.slots() as f64).min(1.0);
        let mut recordings = Vec::new();
        for (index, (whole, part)) in model.recordings.iter().zip(&self.parts).enumerate() {
            let slowest = slowest.iter().filter(|&&(part, _)| part == index).map(|&(_, call)| call);
            let calls = by_track(part.totals.longest.iter().chain(slowest).chain(&part.points));
            recordings.push(match self.origin {
                Origin::OwnMarks { .. } => {
                    let tracks =
                        calls.iter().map(|(&track, calls)| track_of_calls(whole, part, track, calls));
                    Recording { tracks: tracks.collect(), ..without_marks(whole) }
                }
                _ => with_calls(whole, share, part, calls),
            });
        }
        let shown = Model { remarks: model.remarks.clone(), ..build::build(recordings) };
        (Trace::of_model(shown), self.describe_timeline(share < 1.0))
    }

    pub(crate) fn has_only_longest_calls(&self) -> bool {
        matches!(self.origin, Origin::OwnMarks { .. })
    }

    fn describe_timeline(&self, is_shortened: bool) -> String {
        let lengths = || {
            self.parts.iter().flat_map(|part| part.totals.longest.iter().map(|call| part.nanos(call.length)))
        };
        let longest = match lengths().min() {
            Some(shortest) => format!(
                "the longest {}, down to {shortest}",
                human::counted(lengths().count() as u64, "task")
            ),
            None => "each site's slowest call".to_owned(),
        };
        match self.origin {
            Origin::OwnMarks { stride: 1 } => format!("only {longest}"),
            Origin::OwnMarks { stride } => {
                format!("only {longest}, and one in {stride} events and counter points")
            }
            _ if is_shortened => format!("room for only the newest marks, and before them has {longest}"),
            _ => format!("{longest}, also where marks are lost"),
        }
    }
}

/// Each once, in the order of their positions.
fn by_track<'a>(calls: impl Iterator<Item = &'a Call>) -> BTreeMap<TrackId, Vec<&'a Call>> {
    let mut tracks: BTreeMap<TrackId, Vec<&Call>> = BTreeMap::new();
    calls.for_each(|call| tracks.entry(call.track).or_default().push(call));
    for calls in tracks.values_mut() {
        calls.sort_by_cached_key(|call| (call.positions()[0], call.slots.get(1).map(|first| first.head)));
        calls.dedup_by_key(|call| (call.positions()[0], call.length));
    }
    tracks
}

/// It says that it has holes, and that no future is hidden in them.
fn without_marks(whole: &Recording) -> Recording {
    let cleared = whole.readings.iter().map(|reading| reading.cleared).min().unwrap_or_default();
    let latest = Reading { at: whole.read_at(), cleared, ..Reading::default() };
    Recording {
        program: whole.program.clone(),
        service: whole.service.clone(),
        counter_refusal: None,
        pruned: whole.pruned.clone(),
        sites: whole.sites.clone(),
        readings: vec![Reading { extent: Extent::Narrowed { since: cleared }, ..latest }, latest],
        tracks: Vec::new(),
        silences: Vec::new(),
        incidents: Vec::new(),
        futures: Vec::new(),
        remarks: Vec::new(),
        totals: None,
        causes: None,
        declarations: Default::default(),
        ..*whole
    }
}

/// A track that has nothing else. The calls are in the order of their positions.
fn track_of_calls(whole: &Recording, part: &Part, id: TrackId, calls: &[&Call]) -> Track {
    let known =
        whole.tracks.binary_search_by_key(&id, |track| track.about.id).ok().map(|index| &whole.tracks[index]);
    let about = known
        .map_or(About { id, began: whole.timebase.origin, ..About::default() }, |track| track.about.clone());
    let about = About { floor: Position(0), dropped: 0, works_for: TrackSet::default(), ..about };
    let until = about.ended.map_or(part.totals.time.until, |end| whole.timebase.at(end).min(whole.read_at()));
    let end = Chunk {
        start: Position::LIMIT,
        anchors: [about.began, whole.timebase.latest],
        until: Until::Time(until),
        ..Chunk::default()
    };
    let mut track =
        Track { sites: whole.sites.clone(), read_at: whole.read_at(), ..Track::new(about, vec![end]) };
    track.fill_gaps(calls.iter().copied());
    Track { left_out: Some(left_out(part, calls)), ..track }
}

/// For each slice, the time of the tasks directly inside it that are not among the calls.
fn left_out(part: &Part, calls: &[&Call]) -> Arc<[(Position, Nanos)]> {
    let mut slices: Vec<(Position, Nanos)> = Vec::new();
    let mut open: Vec<(usize, Position)> = Vec::new();
    for (call, has_stop) in calls.iter().filter_map(|call| Some((call, call.as_slice()?))) {
        let [start, end] = call.positions();
        while open.pop_if(|(_, end)| *end < start).is_some() {}
        if let Some(&(parent, _)) = open.last() {
            slices[parent].1 = slices[parent].1 - part.nanos(call.length);
        }
        let end_of_parent = open.last().map_or(Position::LIMIT, |&(_, end)| end);
        open.push((slices.len(), if has_stop { end } else { end_of_parent }));
        slices.push((start, part.nanos(call.length) - part.nanos(call.self_time)));
    }
    slices.into()
}

/// A share of each track's newest marks, with the calls in its gaps.
fn with_calls(
    whole: &Recording,
    share: f64,
    part: &Part,
    mut calls: BTreeMap<TrackId, Vec<&Call>>,
) -> Recording {
    let mut tracks = Vec::new();
    for track in &whole.tracks {
        let (mut room, mut first) =
            ((track.slots() as f64 * share) as u64, track.chunks.len().saturating_sub(1));
        while first > 0
            && let Some(rest) = room.checked_sub(track.chunks[first].len)
        {
            (room, first) = (rest, first - 1);
        }
        let (about, sites) = (track.about.clone(), track.sites.clone());
        let mut shown =
            Track { about, sites, chunks: track.chunks[first..].to_vec(), left_out: None, ..*track };
        if first > 0 {
            shown.chunks[0].excused = track.chunks[0].marks_before..shown.chunks[0].marks_before;
        }
        shown.fill_gaps(calls.remove(&track.about.id).unwrap_or_default());
        tracks.push(shown);
    }
    tracks.extend(calls.iter().map(|(&track, calls)| track_of_calls(whole, part, track, calls)));
    let mut recording = Recording { tracks, ..without_marks(whole) };
    recording.keeping.is_shortened |= share < 1.0;
    let Recording { readings, silences, incidents, futures, remarks, .. } = whole;
    let (readings, silences, incidents) = (readings.clone(), silences.clone(), incidents.clone());
    Recording {
        readings,
        silences,
        incidents,
        futures: futures.clone(),
        remarks: remarks.clone(),
        declarations: whole.declarations.clone(),
        causes: whole.causes.clone(),
        ..recording
    }
}
