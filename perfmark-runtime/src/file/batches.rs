//! Joining the batches of a stream's file into one recording.

use crate::chunk::{Recording, SiteTable, Track, join_causes};
use crate::vocabulary::TrackId;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Batches {
    /// Without its tracks.
    latest: Option<Recording>,
    tracks: BTreeMap<TrackId, Track>,
}

impl Batches {
    /// They hold for the next batch too, until it has others.
    pub fn sites(&self) -> SiteTable {
        self.latest.as_ref().map(|latest| latest.sites.clone()).unwrap_or_default()
    }

    /// `None` if it does not go on from those before.
    pub fn add(&mut self, mut batch: Recording) -> Option<()> {
        for mut track in std::mem::take(&mut batch.tracks) {
            if let Some(Track { mut chunks, .. }) = self.tracks.remove(&track.about.id) {
                let ends = chunks.last().zip(track.chunks.first());
                ends.is_none_or(|(last, next)| last.start <= next.start && last.end() <= next.end())
                    .then_some(())?;
                chunks.append(&mut track.chunks);
                track.chunks = chunks;
            }
            self.tracks.insert(track.about.id, track);
        }
        if let Some(earlier) = self.latest.take() {
            batch.totals = batch.totals.or(earlier.totals);
            batch.causes = earlier.causes.into_iter().chain(batch.causes).reduce(join_causes);
        }
        self.latest = Some(batch);
        Some(())
    }

    /// `None` if the file is no stream's.
    pub fn finish(self, has_end: bool) -> Option<Recording> {
        let mut recording = self.latest?;
        let read_at = recording.read_at();
        for mut track in self.tracks.into_values() {
            // A batch leaves out the tracks that have no new marks.
            if track.about.ended.is_none() {
                track.set_end(track.end(&recording.timebase).max(read_at));
            }
            track.chunks.shrink_to_fit();
            recording.tracks.push(Track { read_at, sites: recording.sites.clone(), ..track });
        }
        if !has_end {
            let remark =
                "the stream has no end, so its process was killed or still runs; it may lack the last second";
            recording.remarks.push(remark.to_owned());
        }
        Some(recording)
    }
}
