//! Traces that are too large to keep in rows. Such a trace makes its rows only when a question needs them.
//! Saving it does not: that goes through its chunks, with the help of an *outline*, which is a trace with
//! the same tracks and losses but no rows.

use super::lazy::Lazy;
use super::model::Model;
use super::scope::Scope;
use super::{Trace, build};
use crate::chunk::{Extent, Losses, Reader, Reading, Recording};
use crate::fold::Cause;
use crate::os;
use crate::store::OUT_OF_MEMORY;
use crate::vocabulary::Interval;
use std::path::Path;
use std::sync::Arc;

/// Rows for more slots, and what a writer needs beside them, could take more than 64 MiB.
pub const LARGE_SLOTS: u64 = 1_500_000;

/// What it takes at the peak to make rows, for each slot, and to do without.
const BYTES_FOR_SLOT: u64 = 72;
const BYTES_WITHOUT_ROWS: u64 = 16 << 20;

const ONLY_A_PART: &str = "only this part of a large trace was read, so tasks that cross its edges lack \
    marks, and futures that were not polled in it are missing";

/// Tracks that were renumbered have no checkpoints and no anchors to go by.
fn is_large(recordings: &[Recording]) -> bool {
    let mut tracks = recordings.iter().flat_map(|recording| &recording.tracks);
    recordings.iter().map(Recording::slots).sum::<u64>() > LARGE_SLOTS
        && !tracks.any(|track| track.is_renumbered)
}

/// The memory for the rows that a renumbered track forces on the other processes beside it.
pub fn bytes_forced_into_rows(recordings: &[Recording]) -> u64 {
    let (forcing, others): (Vec<&Recording>, Vec<&Recording>) =
        recordings.iter().partition(|recording| recording.tracks.iter().any(|track| track.is_renumbered));
    let slots: u64 = others.into_iter().map(Recording::slots).sum();
    if forcing.is_empty() || slots <= LARGE_SLOTS { 0 } else { slots.saturating_mul(BYTES_FOR_SLOT) }
}

fn make_room_for_rows(recording: &mut Recording) {
    while !os::has_room_for(recording.slots() * BYTES_FOR_SLOT) && recording.shorten(OUT_OF_MEMORY) {}
}

impl Trace {
    /// A reading of this process, which is made shorter if there is no memory for it.
    pub(crate) fn of_this_process(mut recording: Recording) -> Self {
        if recording.slots() <= LARGE_SLOTS || !os::has_room_for(BYTES_WITHOUT_ROWS) {
            make_room_for_rows(&mut recording);
        }
        Self::of_merged(crate::chunk::merge(vec![recording]), Vec::new(), true)
    }

    /// There is one recording for each process. With `may_shorten`, rows are only made as far as there is
    /// memory for them.
    pub(super) fn of_merged(recordings: Vec<Recording>, remarks: Vec<String>, may_shorten: bool) -> Self {
        if !is_large(&recordings) {
            return Self::of_model(Model { remarks, ..build::build(recordings) });
        }
        let outline = Arc::new(Self::of_model(Model { remarks, ..build::outline(recordings) }));
        let source = outline.clone();
        let model = Lazy::later(move || {
            let mut recordings = source.model.recordings.clone();
            recordings.iter_mut().filter(|_| may_shorten).for_each(make_room_for_rows);
            Model { remarks: source.model.remarks.clone(), ..build::build(recordings) }
        });
        let whole = model.clone();
        Self { model, scope: Lazy::later(move || Scope::whole(&whole)), outline: Some(outline) }
    }

    pub(super) fn of_model(model: Model) -> Self {
        Self { scope: Lazy::ready(Scope::whole(&model)), model: Lazy::ready(model), outline: None }
    }

    pub(crate) fn is_large(&self) -> bool {
        self.outline.is_some()
    }

    pub(crate) fn rows_fit(&self, most_bytes: u64) -> bool {
        let bytes = self.slots().saturating_mul(BYTES_FOR_SLOT);
        !self.is_large() || bytes <= most_bytes && os::has_room_for(bytes)
    }

    /// A trace that tells of this one's processes, times and losses without making rows.
    pub(crate) fn outline(&self) -> &Self {
        self.outline.as_deref().unwrap_or(self)
    }

    pub(crate) fn slots(&self) -> u64 {
        self.outline().model.recordings.iter().map(Recording::slots).sum()
    }

    /// A file from which a chunk could not be read, and why.
    pub(crate) fn failure(&self) -> Option<(&Path, &str)> {
        let tracks = self.outline().model.recordings.iter().flat_map(|recording| &recording.tracks);
        tracks.flat_map(|track| &track.chunks).find_map(|chunk| chunk.bytes.failure())
    }

    /// What happened within `time`. Of a large trace, it looks only at the chunks of that time.
    pub(crate) fn part(&self, time: Interval) -> Self {
        if !self.is_large() {
            return self.between(time);
        }
        let model = &*self.outline().model;
        let mut recordings: Vec<Recording> =
            (0..model.recordings.len()).map(|index| self.chunks_within(index, time)).collect();
        let cuts_edges = is_large(&recordings);
        for (recording, shift) in recordings.iter_mut().zip(&model.shifts).filter(|_| cuts_edges) {
            let own = Interval { from: shift.undo(time.from), until: shift.undo(time.until) };
            let mut reader = Reader::new(recording.timebase);
            recording.tracks.iter_mut().for_each(|track| track.cut_edges(own, &mut reader));
            recording.readings.iter_mut().for_each(|reading| reading.at = reading.at.min(own.until));
        }
        let remarks = model.remarks.iter().cloned().chain([ONLY_A_PART.to_owned()]);
        let part = Self::of_merged(recordings, remarks.collect(), false);
        if cuts_edges { part } else { part.between(time) }
    }

    fn chunks_within(&self, index: usize, time: Interval) -> Recording {
        let outline = self.outline();
        let model = &*outline.model;
        let (mut recording, shift) = (model.recordings[index].clone(), model.shifts[index]);
        let own = Interval { from: shift.undo(time.from), until: shift.undo(time.until) };
        let (timebase, mut reader) = (recording.timebase, Reader::new(recording.timebase));
        let first_track = model.tracks.partition_point(|track| track.recording < index);
        let at_end = Interval { from: time.until, until: time.until };
        for (number, track) in (first_track..).zip(&mut recording.tracks) {
            if track.about.ended.is_some_and(|end| timebase.at(end) < own.from) {
                track.chunks.clear();
            } else {
                let ends_in_gap = model.coverage.gaps_in(number, at_end).next().is_some();
                track.keep_chunks_within(own, ends_in_gap, &mut reader);
            }
        }
        recording.tracks.retain(|track| !track.chunks.is_empty());
        recording.incidents.retain(|incident| (own.from..=own.until).contains(&incident.time));

        let mut latest =
            Reading { at: recording.read_at(), ..recording.readings.last().copied().unwrap_or_default() };
        let is_own = |cause| {
            outline
                .losses()
                .find(|loss| loss.recording == index && loss.cause == cause && loss.time.until >= time.from)
        };
        let [evicted, homeless] =
            [Cause::Evicted, Cause::Homeless].map(|cause| is_own(cause).map_or(0, |loss| loss.marks));
        latest.losses = Losses { evicted, homeless, ..latest.losses };
        recording.readings = vec![Reading { extent: Extent::Narrowed { since: own.from }, ..latest }];
        recording.readings.extend(is_own(Cause::Uncounted).map(|_| Reading {
            extent: Extent::Cut,
            cleared: own.from,
            ..latest
        }));
        Recording { totals: None, ..recording }
    }
}
