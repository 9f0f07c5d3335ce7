//! Reading this process again and again, each time only what is new. That makes a stream.

use super::history::Bookmark;
use super::{Reach, causes, describe_process, registry, totals};
use crate::chunk::{Chunk, Losses, Reading, Recording, Track, Window};
use crate::record::about::About;
use crate::record::cells::Lapping;
use crate::record::{Ring, clock};
use crate::vocabulary::{Anchor, Nanos, Position, TrackId};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Follower {
    bookmark: Bookmark,
    /// How far each live track was given.
    given: HashMap<TrackId, Position>,
    /// Chunks of tracks that began after the last look at the registry.
    early: HashMap<TrackId, Vec<Chunk>>,
    /// The ended tracks so far, and those of them that the present file does not have.
    ended: Losses,
    ended_elsewhere: Losses,
    /// When the last batch began.
    last_batch: Nanos,
}

impl Follower {
    pub fn unread_bytes(&self) -> u64 {
        self.bookmark.unread_bytes()
    }

    /// All that is new. For the first batch of a file, it adds what that needs to be read by itself.
    pub fn next_batch(&mut self, begins_file: bool, with_totals: bool) -> Recording {
        let began = clock::now();
        let news = registry::news();
        self.ended.add(news.unlisted);
        self.ended_elsewhere.add(news.unlisted);
        if begins_file {
            self.ended_elsewhere = self.ended;
        }
        news.ended.iter().for_each(|track| self.ended.evict(&without_dropped(track)));
        // Before the history, which then has all that came before them.
        let mut window = Window::default();
        let has_news =
            |ring: &&Arc<Ring>| begins_file || self.given.get(&ring.id()) != Some(&ring.cells().published());
        let ends: Vec<Track> =
            news.live.iter().filter(has_news).map(|ring| end_of(ring, began, &mut window)).collect();
        let mut chunks = std::mem::take(&mut self.early);
        let waited: Vec<TrackId> = chunks.keys().copied().collect();
        self.bookmark.read_on(|track, chunk| chunks.entry(track).or_default().push(chunk));

        let mut recording = describe_process(Reach::Everything);
        for mut track in ends.into_iter().chain(news.ended) {
            track.sites = recording.sites.clone();
            track.add_chunks(chunks.remove(&track.about.id).unwrap_or_default(), &recording.timebase);
            self.drop_what_was_given(&mut track, begins_file);
            recording.tracks.push(track);
        }
        waited.iter().for_each(|track| _ = chunks.remove(track));
        self.early = chunks;

        recording.keeping.is_stream = true;
        recording.causes =
            causes::read_all(std::mem::replace(&mut self.last_batch, began.nanos)).map(Arc::new);
        recording.totals =
            with_totals.then(|| totals::read(&recording.timebase, began)).flatten().map(Arc::new);
        let losses =
            Losses { homeless: news.homeless.0, homeless_until: news.homeless.1, ..self.ended_elsewhere };
        recording.set_reading(Reading {
            at: recording.timebase.at(began),
            ticks: began.ticks,
            losses,
            ..Reading::default()
        });
        recording
    }

    fn drop_what_was_given(&mut self, track: &mut Track, begins_file: bool) {
        let Some(end) = track.chunks.last().map(Chunk::end) else { return };
        let given = match track.about.ended {
            Some(_) => self.given.remove(&track.about.id),
            None => self.given.insert(track.about.id, end),
        };
        let given = given.unwrap_or_default().min(end);
        let old = track.chunks.partition_point(|chunk| chunk.end() <= given);
        track.chunks.drain(..old.min(track.chunks.len() - 1));
        // A file's first chunk keeps its checkpoint.
        if !begins_file && track.chunks[0].start < given {
            track.chunks[0] = track.chunks[0].rest_from(given);
        }
    }
}

/// A reader that has the track counts those by itself.
fn without_dropped(track: &Track) -> About {
    About { dropped: 0, ..track.about.clone() }
}

/// The marks since the ring's last checkpoint. A stream takes no notice of `clear()`.
fn end_of(ring: &Ring, now: Anchor, window: &mut Window) -> Track {
    let mut about = ring.about_all();
    // One that has only just ended comes again, with its last marks.
    about.ended = None;
    about.name = ring.new_name().unwrap_or(about.name);
    window.read_newest(&ring.cells(), about.floor);
    window.drop_before_last_checkpoint();
    about.works_for = ring.about().works_for;
    let chunks = window.cut(&about, now);
    Track::new(about, chunks)
}
