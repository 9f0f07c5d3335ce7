//! All tracks of the process: the live ones, and what the ended ones wrote.

use super::{Limits, history, read_ring, totals};
use crate::chunk::{Chunk, Losses, Track, Window};
use crate::codec::{Mark, Stamp};
use crate::os::{self, Inherit, PerProcess};
use crate::record::{Ring, Writer, clock, homeless};
use crate::vocabulary::{Nanos, Ticks, TrackId};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

static REGISTRY: PerProcess<Registry> = PerProcess::new();

#[derive(Default)]
struct Registry {
    live: BTreeMap<TrackId, Arc<Ring>>,
    /// Oldest first.
    ended: VecDeque<Arc<Track>>,
    /// Older ones, whose marks are only in the history.
    emptied: VecDeque<Arc<Track>>,
    /// What `ended` and `emptied` are charged.
    bytes: u64,
    evicted: Losses,
    cleared: Nanos,
    last_cleared_mark: Ticks,
    /// The ends of the tracks that have ended since a stream last asked, and those for which it was too late.
    for_stream: Vec<Track>,
    not_for_stream: Losses,
}

impl Inherit for Registry {}

/// Slots count at their size in a ring, not as they are packed: a dump must have room for them too.
fn charge(track: &Track) -> u64 {
    const BOOKKEEPING: u64 = 320;
    track.slots() * 16 + track.about.name.len() as u64 + BOOKKEEPING
}

pub fn add(ring: &Arc<Ring>) {
    REGISTRY.lock().live.insert(ring.id(), ring.clone());
}

/// Keeps what a track wrote, and gives up its ring.
pub fn retire(writer: Writer) {
    totals::close(writer.written());
    let ring = writer.end();
    let mut window = Window::default();
    let mut track = read_ring(&ring, clock::now(), &mut window);
    let mut registry = REGISTRY.lock();
    // `clear` holds the lock too, so after this look it cannot be missed.
    if ring.about().floor != track.about.floor {
        track = read_ring(&ring, clock::now(), &mut window);
    }
    registry.live.remove(&ring.id());
    if Limits::current().streams {
        registry.tell_stream(&ring, &track);
    }
    if track.about.marks_written() > 0 {
        registry.bytes += charge(&track);
        registry.ended.push_back(Arc::new(track));
        registry.make_room(Limits::current());
    }
    drop(registry);
    #[cfg(unix)]
    if let Some(block) = ring.block_in_file() {
        super::black_box::with(|black_box| black_box.take_back(block));
    }
}

impl Registry {
    /// The marks are in the history.
    fn tell_stream(&mut self, ring: &Ring, track: &Track) {
        const MOST_WAITING: usize = 1 << 14;
        let about = ring.about_all();
        if self.for_stream.len() >= MOST_WAITING {
            return self.not_for_stream.evict(&about);
        }
        let end = track.chunks.last().map(|last| Chunk { excused: 0..0, ..last.at_end(&about) });
        self.for_stream.push(Track::new(about, end.into_iter().collect()));
    }

    fn make_room(&mut self, limits: Limits) {
        while self.bytes > limits.for_ended_threads() {
            let Some(oldest) = self.ended.pop_front().or_else(|| self.emptied.pop_front()) else { return };
            self.bytes -= charge(&oldest);
            let mut track = Arc::unwrap_or_clone(oldest);
            if track.slots() > 0 && limits.keeps_all {
                track.chunks =
                    track.chunks.last().map(|last| last.at_end(&track.about)).into_iter().collect();
                self.bytes += charge(&track);
                self.emptied.push_back(Arc::new(track));
            } else if self.ended.is_empty() && track.chunks.len() > 1 {
                // The only one keeps its newest marks.
                let excess = (self.bytes + charge(&track) - limits.for_ended_threads()) / 16;
                let keep_from = track.chunks[0].start + excess.max(1);
                let dropped = track.chunks.partition_point(|chunk| chunk.start < keep_from);
                track.chunks.drain(..dropped.min(track.chunks.len() - 1));
                self.bytes += charge(&track);
                self.ended.push_back(Arc::new(track));
            } else {
                self.evicted.evict(&track.about);
            }
        }
    }
}

/// Hides all marks so far from later readers. No writer has to stop for it.
pub fn clear() {
    let mut registry = REGISTRY.lock();
    let cleared = Nanos(os::monotonic_nanos());
    // First, so that it cannot take a chunk with marks from above the new floors.
    history::clear();
    let mut window = Window::default();
    let of_live = registry.live.values().filter_map(|ring| clear_ring(ring, &mut window));
    let of_ended = registry.ended.iter().chain(&registry.emptied).filter_map(|track| track.about.ended);
    let of_evicted = (registry.evicted.evicted > 0 && registry.ended.is_empty()).then(clock::ticks);
    let last_marks = of_live.chain(of_ended.map(|end| end.ticks)).chain(of_evicted);
    let last_cleared_mark = last_marks.fold(registry.last_cleared_mark, Ticks::max);
    let Registry { live, for_stream, not_for_stream, .. } = std::mem::take(&mut *registry);
    *registry =
        Registry { live, cleared, last_cleared_mark, for_stream, not_for_stream, ..Registry::default() };
    homeless::forget();
}

/// The same for one track. It gives the time of the last mark that it hides.
pub fn clear_ring(ring: &Ring, window: &mut Window) -> Option<Ticks> {
    let about = ring.about();
    window.read_newest(&ring.cells(), about.floor);
    ring.raise_floor(window.end(), window.marks_before_end(&about));
    let time_of = |(_, mark): (_, Mark<'_>)| match mark.stamp()? {
        Stamp::Ticks(ticks) => Some(ticks),
        Stamp::Nanos(_) => Some(clock::ticks()),
    };
    window.items().marks().filter_map(time_of).last()
}

/// What the registry held at one moment.
pub struct Contents {
    pub live: Vec<Arc<Ring>>,
    pub ended: Vec<Arc<Track>>,
    pub losses: Losses,
    pub cleared: Nanos,
    pub last_cleared_mark: Ticks,
}

pub fn live() -> Vec<Arc<Ring>> {
    REGISTRY.lock().live.values().cloned().collect()
}

pub fn contents() -> Contents {
    let registry = REGISTRY.lock();
    let (homeless, homeless_until) = homeless::so_far();
    Contents {
        live: registry.live.values().cloned().collect(),
        ended: registry.emptied.iter().chain(&registry.ended).cloned().collect(),
        losses: Losses { homeless, homeless_until, ..registry.evicted },
        cleared: registry.cleared,
        last_cleared_mark: registry.last_cleared_mark,
    }
}

/// What a stream needs for its next batch.
pub(super) struct News {
    pub live: Vec<Arc<Ring>>,
    /// Each has an empty chunk at its end.
    pub ended: Vec<Track>,
    /// Ended tracks that it will not get.
    pub unlisted: Losses,
    pub homeless: (u64, Nanos),
}

pub(super) fn news() -> News {
    let mut registry = REGISTRY.lock();
    News {
        live: registry.live.values().cloned().collect(),
        ended: std::mem::take(&mut registry.for_stream),
        unlisted: std::mem::take(&mut registry.not_for_stream),
        homeless: homeless::so_far(),
    }
}

/// Has a stream that begins late tell of the tracks that have ended.
pub fn begin_stream() {
    let mut registry = REGISTRY.lock();
    let ended: Vec<Track> =
        registry.emptied.iter().chain(&registry.ended).map(|track| Track::clone(track)).collect();
    let is_new = |track: &Track| registry.for_stream.iter().all(|known| known.about.id != track.about.id);
    let ended: Vec<Track> = ended.into_iter().filter(is_new).collect();
    registry.for_stream.extend(ended);
    registry.not_for_stream = registry.evicted;
}
