//! Copies of all rings. Several snapshots can be cut from one, since clones share their chunks.

use super::{kept_polls, registry};
use crate::chunk::{Losses, Timebase, Track, Window};
use crate::os;
use crate::record::cells::Lapping;
use crate::record::{self, KeptPoll, Ring, clock};
use crate::vocabulary::{Anchor, Nanos, Position, Slot, Ticks};
use std::sync::Arc;

/// Slots of each ring below which shortening is of no use: fewer may have no checkpoint among them.
const SHORTEST: u64 = 1 << 14;

/// What a ring holds, or its newest marks if there is no memory for all. `now` is from before the call.
/// The track has no sites yet.
pub fn read_ring(ring: &Ring, now: Anchor, window: &mut Window) -> Track {
    read_newest(ring, now, window, Position(0), affordable_slots([ring]).unwrap_or(0))
}

/// At most so many slots, and none before `from`, which is 0 or a checkpoint's position.
fn read_newest(ring: &Ring, now: Anchor, window: &mut Window, from: Position, most: u64) -> Track {
    let mut about = ring.about();
    if about.ended.is_none()
        && let Some(name) = ring.new_name()
    {
        about.name = name;
    }
    let read_at = about.ended.unwrap_or(now);
    window.read(&ring.cells(), about.floor.max(from), most);
    // Afterwards, so that it tells of all that was overwritten before the window.
    about.works_for = ring.about().works_for;
    let chunks = window.cut(&about, read_at);
    Track::new(about, chunks)
}

/// The end of a track, as its own thread copied it at a trigger.
pub struct Tail {
    pub track: Track,
    pub time: Anchor,
}

#[derive(Clone, Default)]
pub struct Copies {
    /// By id.
    pub(super) tracks: Vec<Track>,
    /// Each ring was read at this time or just after.
    pub(super) began: Anchor,
    pub(super) losses: Losses,
    pub(super) cleared: Nanos,
    pub(super) last_cleared_mark: Ticks,
    /// There was no memory for all slots, or even for those of any live ring.
    pub(super) is_shortened: bool,
    pub(super) lacks_rings: bool,
    stays_off_heap: bool,
}

impl Copies {
    pub fn read() -> Self {
        Self::default().refreshed()
    }

    pub fn read_for_snapshots() -> Self {
        Self { stays_off_heap: true, ..Self::default() }.refreshed()
    }

    /// With what was recorded since. Only that is copied.
    pub fn refreshed(self) -> Self {
        record::set_up();
        let began = clock::now();
        let contents = registry::contents();
        let most = affordable_slots(contents.live.iter().map(Arc::as_ref));
        let mut window = Window::default();
        let mut tracks = Vec::new();
        if let Some(most) = most {
            tracks.extend(contents.live.iter().map(|ring| self.read_on(ring, began, &mut window, most)));
        }
        os::give_back(window.slots);
        tracks.extend(contents.ended.iter().map(|track| Track::clone(track)));
        tracks.sort_unstable_by_key(|track| track.about.id);
        Self {
            tracks,
            began,
            losses: contents.losses,
            cleared: contents.cleared,
            last_cleared_mark: contents.last_cleared_mark,
            is_shortened: self.is_shortened || most != Some(u64::MAX),
            lacks_rings: most.is_none(),
            stays_off_heap: self.stays_off_heap,
        }
    }

    fn read_on(&self, ring: &Ring, now: Anchor, window: &mut Window, most: u64) -> Track {
        let earlier = self.tracks.binary_search_by_key(&ring.id(), |track| track.about.id);
        let earlier = earlier.ok().map(|index| &self.tracks[index]);
        // Every chunk but a track's first begins with a checkpoint.
        let earlier = earlier.filter(|track| track.chunks.len() > 1);
        let from = earlier.and_then(|track| track.chunks.last()).map_or(Position(0), |last| last.start);
        let mut track = read_newest(ring, now, window, from, most);
        if self.stays_off_heap {
            track.chunks.iter_mut().for_each(|chunk| chunk.bytes.leave_heap());
        }
        earlier.inspect(|earlier| track.add_older(earlier));
        track
    }

    /// The process as it was at the last of the tails, which are in the order of time. Were the other
    /// tracks to go on, they would show work whose beginning or end on that one is missing.
    pub fn as_of(&self, tails: Vec<Tail>) -> Self {
        let mut copies = self.clone();
        let Some(time) = tails.last().map(|tail| tail.time) else { return copies };
        copies.began = time;
        copies.tracks.retain(|track| track.about.began.nanos <= time.nanos);
        copies.tracks.iter_mut().for_each(|track| track.rewind(time));
        for Tail { track: tail, time: own_time } in tails {
            match copies.tracks.binary_search_by_key(&tail.about.id, |track| track.about.id) {
                Ok(index) => join(&mut copies.tracks[index], tail, own_time == time),
                Err(index) => copies.tracks.insert(index, tail),
            }
        }
        copies
    }

    /// Adds polls that the rings may have lost since.
    pub fn add_polls(&mut self, polls: &[KeptPoll]) {
        for poll in polls {
            if let Ok(index) = self.tracks.binary_search_by_key(&poll.track, |track| track.about.id) {
                let track = &mut self.tracks[index];
                track.add_chunks(
                    kept_polls::chunk_of(poll, &track.about, self.began),
                    &Timebase::of_this_process(),
                );
            }
        }
    }
}

/// The ring may have lapped or been cleared between the tail and the copy.
fn join(copy: &mut Track, mut tail: Track, ends_with_tail: bool) {
    if ends_with_tail || copy.about.floor != tail.about.floor {
        tail.add_older(copy);
        *copy = tail;
    } else {
        copy.add_chunks(tail.chunks, &Timebase::of_this_process());
    }
}

/// How many slots of each ring there is memory for: all, if it is `u64::MAX`.
fn affordable_slots<'a>(rings: impl IntoIterator<Item = &'a Ring>) -> Option<u64> {
    let used: Vec<u64> =
        rings.into_iter().map(|ring| ring.cells().published().0.min(ring.cells().capacity())).collect();
    let longest = used.iter().copied().max().unwrap_or(0);
    let fits = |most: u64| {
        // All of them, if packing gains nothing, a window for the longest, and room to pack a chunk.
        let all: u64 = used.iter().map(|&slots| slots.min(most)).sum();
        let slots = all + longest.min(most) + longest.min(SHORTEST);
        os::has_room_for(slots * size_of::<Slot>() as u64)
    };
    let shorter = (1..).map(|halvings| longest >> halvings).take_while(|&most| most >= SHORTEST);
    std::iter::once(u64::MAX).chain(shorter).find(|&most| fits(most))
}
