//! Reading a ring out of a black box, whose process may still be writing it.
//!
//! It reads the file rather than mapping it, so that a file that shrinks cannot kill the reader.

use super::fields::Decoder;
use super::read::{read_at, slots_of};
use crate::record::HEADER_BYTES;
use crate::record::ring::{Lapping, Slot, Window, oldest_intact, spans};
use crate::record::track::{Track, word};
use crate::record::window::{Reading, read_ring};
use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

const CLAIMED: u64 = 0;
const PUBLISHED: u64 = 8;
const TRACK: u64 = 32;

struct FileRing<'a> {
    file: &'a File,
    start: u64,
    capacity: u64,
    /// Slots that the file has. Fewer than `capacity` if it was cut.
    present: u64,
    failure: RefCell<Option<io::Error>>,
}

impl FileRing<'_> {
    /// Zeroes after a failure, which `read` reports in the end.
    fn bytes(&self, offset: u64, len: usize) -> Vec<u8> {
        fence(Ordering::Acquire);
        read_at(self.file, self.start + offset, len).unwrap_or_else(|cause| {
            self.failure.replace(Some(cause));
            vec![0; len]
        })
    }

    /// The system may copy a word in pieces, so this takes the middle one of three readings.
    fn word(&self, offset: u64) -> u64 {
        let once = || Decoder(&self.bytes(offset, 8)).numbers().map_or(0, |[word]| word);
        let mut three = [once(), once(), once()];
        three.sort_unstable();
        three[1]
    }

    fn track(&self) -> Track {
        Track::from_words(&Decoder(&self.bytes(TRACK, word::COUNT * 8)).numbers().unwrap_or_default())
    }

    /// Of a cut ring, the part of the newest lap that is left.
    fn read_cut(&self, floor: u64) -> Window {
        let end = self.published();
        let lap_start = end.saturating_sub(1) / self.capacity * self.capacity;
        let mut window =
            Window::read(self, lap_start.max(floor)..end.min(lap_start.saturating_add(self.present)));
        if window.end() < end {
            drop_last_group(&mut window.slots);
        }
        window
    }
}

/// A cut may have taken the end of it.
pub fn drop_last_group(slots: &mut Vec<Slot>) {
    slots.truncate(slots.iter().rposition(|slot| !slot.continues_group()).unwrap_or(0));
}

impl Lapping for FileRing<'_> {
    fn published(&self) -> u64 {
        self.word(PUBLISHED)
    }

    fn oldest_intact(&self) -> u64 {
        oldest_intact(self.word(CLAIMED), self.published(), self.capacity)
    }

    fn copy(&self, range: Range<u64>, out: &mut Vec<Slot>) {
        for span in spans(range, self.capacity).into_iter().filter(|span| !span.is_empty()) {
            let bytes =
                self.bytes(HEADER_BYTES as u64 + span.start * 16, (span.end - span.start) as usize * 16);
            out.extend(slots_of(&bytes));
        }
    }
}

/// The block at `start` should have `len` bytes, of which the file has `present`. `None` if it is
/// unused, or passed to another thread while it was read.
pub fn read(
    file: &File,
    start: u64,
    len: u64,
    present: u64,
) -> io::Result<Result<Option<Reading>, &'static str>> {
    let slots = |bytes: u64| bytes.saturating_sub(HEADER_BYTES as u64) / 16;
    let ring =
        FileRing { file, start, capacity: slots(len), present: slots(present), failure: RefCell::new(None) };
    if !ring.capacity.is_power_of_two() || ring.capacity < 256 {
        return Ok(Err("a ring has an impossible size"));
    }
    if ring.present == 0 {
        return Ok(Ok(None));
    }
    let track = ring.track();
    let (published, claimed) = (ring.published(), ring.word(CLAIMED));
    let window = match () {
        () if published.max(claimed) > 1 << 62 => None,
        () if present < len => Some(ring.read_cut(track.floor)),
        () => Some(read_ring(&ring, ring.capacity, track.floor)),
    };
    let same_track = track.id != 0 && ring.track().id == track.id;
    ring.failure.take().map_or(Ok(()), Err)?;
    Ok(match window {
        _ if !same_track => Ok(None),
        Some(window) => Ok(Some(Reading { track, window: Arc::new(window) })),
        None => Err("a ring's write position is impossible"),
    })
}
