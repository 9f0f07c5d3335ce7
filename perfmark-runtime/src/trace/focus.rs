//! Finding the task that each incident is about.

use super::model::{IncidentRow, Model, RowId};
use crate::chunk::{Focus, Recording};
use crate::vocabulary::{Interval, Nanos, Position, TrackId};
use std::collections::HashMap;

/// Bits that tell at once, of nearly any position, that no incident names it.
const FILTER_BITS: usize = 1 << 12;

/// A position that an incident names, and the row found for it so far.
type Named = (Position, Option<RowId>);

pub struct FocusFinder {
    /// By track and low half.
    wanted: HashMap<(TrackId, u32), Vec<Named>>,
    filter: [u64; FILTER_BITS / 64],
    track: TrackId,
}

impl FocusFinder {
    pub fn new(recording: &Recording) -> Self {
        let mut finder = Self { wanted: HashMap::new(), filter: [0; FILTER_BITS / 64], track: TrackId(0) };
        for incident in &recording.incidents {
            if let Some(Focus::Marked(track, position)) = incident.focus {
                finder.wanted.entry((track, position.low_half())).or_default().push((position, None));
                let bit = position.0 as usize % FILTER_BITS;
                finder.filter[bit / 64] |= 1 << (bit % 64);
            }
        }
        finder.wanted.values_mut().for_each(|positions| {
            positions.sort_unstable();
            positions.dedup();
        });
        finder
    }

    pub fn begin_track(&mut self, track: TrackId) {
        self.track = track;
    }

    pub fn track(&self) -> TrackId {
        self.track
    }

    /// The mark at `position` has made this row.
    #[inline(always)]
    pub fn look_at(&mut self, position: Position, row: RowId) {
        let bit = position.0 as usize % FILTER_BITS;
        if self.filter[bit / 64] >> (bit % 64) & 1 != 0 {
            self.note(position, row);
        }
    }

    #[cold]
    fn note(&mut self, position: Position, row: RowId) {
        let Some(positions) = self.wanted.get_mut(&(self.track, position.low_half())) else { return };
        let first = positions.partition_point(|&(named, _)| named < position);
        if let Some((_, found)) = positions.get_mut(first) {
            *found = Some(row);
        }
    }

    /// The recording's tracks begin at `first_track`, and its futures are joined.
    pub fn finish(self, model: &mut Model, recording: &Recording, index: usize, first_track: usize) {
        let shift = model.shifts[index];
        let tracks: HashMap<TrackId, usize> = if recording.incidents.is_empty() {
            HashMap::new()
        } else {
            recording.tracks.iter().map(|track| track.about.id).zip(first_track..).collect()
        };
        for (number, incident) in recording.incidents.iter().enumerate() {
            let row = incident.focus.and_then(|focus| match focus {
                Focus::Marked(track, position) => self.found(track, position),
                Focus::Spanning(track, time) => nearest(model, *tracks.get(&track)?, shift.apply_to(time)),
            });
            let task = row.map(|row| model.task_of(row));
            model.incidents.push(IncidentRow {
                recording: index,
                index: number,
                time: shift.apply(incident.time),
                task,
            });
        }
    }

    /// A task that is very old is named by later positions too, as time goes on.
    fn found(&self, track: TrackId, position: Position) -> Option<RowId> {
        let positions = self.wanted.get(&(track, position.low_half()))?;
        let up_to_it = &positions[..positions.partition_point(|&(named, _)| named <= position)];
        up_to_it.iter().rev().take(64).find_map(|&(_, row)| row)
    }
}

/// The task of a track that took this time. Files of one process differ a little about the clock, and
/// in a later file, a task that was open goes on.
fn nearest(model: &Model, track: usize, time: Interval) -> Option<RowId> {
    /// Rows that are looked at, on either side of the task's start.
    const REACH: RowId = 1 << 16;
    let rows = model.tracks[track].rows.clone();
    let slack = Nanos(2000 + time.from.0 / 1000);
    let before =
        model.rows[rows.start as usize..rows.end as usize].partition_point(|row| row.start < time.from);
    let middle = rows.start + before as RowId;
    let candidates = middle.saturating_sub(REACH).max(rows.start)..middle.saturating_add(REACH).min(rows.end);
    let errors = candidates.filter(|&id| model.row(id).is_of_task()).filter_map(|id| {
        let extent = model.extent(id);
        let early_or_late = Nanos(extent.from.0.abs_diff(time.from.0));
        let end_error = extent.until.0.abs_diff(time.until.0);
        let fits =
            early_or_late <= slack && extent.until + slack + Nanos(time.length().0 / 1000) >= time.until;
        fits.then_some((early_or_late, end_error, id))
    });
    errors.min().map(|(_, _, id)| id)
}
