//! Making a recording smaller, where there is no memory for all of it.

use super::{Focus, Recording, Track};
use crate::vocabulary::TrackId;

impl Recording {
    /// How many slots its tracks have.
    pub fn slots(&self) -> u64 {
        self.tracks.iter().map(Track::slots).sum()
    }

    /// Drops about half of it, and says `why`. The tasks that its incidents are about stay. Returns false
    /// if nothing more can go.
    pub fn shorten(&mut self, why: &str) -> bool {
        let remark = if self.drop_older_chunks() {
            format!("the trace is shorter than what was recorded, since {why}")
        } else if self.drop_other_tracks() {
            self.readings.iter_mut().for_each(|reading| reading.extent = super::Extent::Cut);
            format!("some threads are left out, since {why}")
        } else {
            return false;
        };
        self.keeping.is_shortened = true;
        if !self.remarks.contains(&remark) {
            self.remarks.push(remark);
        }
        true
    }

    fn drop_older_chunks(&mut self) -> bool {
        let focused = self.focused_tracks();
        let first_trigger = self.incidents.iter().map(|incident| incident.time).min();
        let mut has_dropped = false;
        for track in &mut self.tracks {
            let mut count = track.chunks.len() / 2;
            if let Some(time) = first_trigger.filter(|_| focused.contains(&track.about.id)) {
                let last_earlier =
                    track.chunks.iter().rposition(|chunk| self.timebase.at(chunk.anchors[1]) < time);
                count = count.min(last_earlier.map_or(0, |index| index + 1));
            }
            // A track that was built by hand has no checkpoints, so it cannot begin just anywhere.
            if count > 0 && !track.is_renumbered {
                track.chunks.drain(..count);
                has_dropped = true;
            }
        }
        has_dropped
    }

    fn drop_other_tracks(&mut self) -> bool {
        let focused = self.focused_tracks();
        let is_other = |track: &Track| !focused.contains(&track.about.id);
        let count = self.tracks.iter().filter(|track| is_other(track)).count().div_ceil(2);
        self.tracks.extract_if(.., |track| is_other(track)).take(count).count() > 0
    }

    fn focused_tracks(&self) -> Vec<TrackId> {
        let track_of = |(Focus::Marked(track, _) | Focus::Spanning(track, _))| track;
        self.incidents.iter().filter_map(|incident| incident.focus.map(track_of)).collect()
    }
}
