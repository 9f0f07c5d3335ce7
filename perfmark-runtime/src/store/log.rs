//! One ring of records that all threads append to without waiting, and in which the oldest go first.
//!
//! A writer takes its place with one atomic step, and may then be put to sleep for so long that others
//! come round to the same place. So no place is trusted: a record begins with a stamp that names its
//! place and lap, and ends with a checksum. What fails either test is skipped.

use super::atomic::{AtomicU64, Ordering};

/// The words of a log, in pieces that may have no memory yet.
pub trait Words {
    /// Those from `index` to the end of its piece.
    fn existing(&self, index: u64) -> Option<&[AtomicU64]>;
    /// The same, with memory found for the piece if need be.
    fn writable(&self, index: u64) -> Option<&[AtomicU64]>;
}

/// A lap, above an index.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place(u64);

impl Place {
    const INDEX_BITS: u32 = 40;

    fn index(self) -> u64 {
        self.0 & ((1 << Self::INDEX_BITS) - 1)
    }

    /// The beginning of the lap that is so many further on.
    fn laps_on(self, laps: i64) -> Self {
        Self((self.0 - self.index()).wrapping_add_signed(laps << Self::INDEX_BITS))
    }

    /// Neither zeroes nor ordinary data look like it.
    fn stamp(self) -> u64 {
        self.0 ^ 0x9e37_79b9_7f4a_7c15
    }
}

/// The stamp, the length and the checksum.
const FRAME_WORDS: u64 = 3;

pub struct Log<W> {
    pub words: W,
    /// The [`Place`] of the next record.
    pub head: AtomicU64,
    /// No record ends after this index.
    pub used: AtomicU64,
}

impl<W: Words> Log<W> {
    /// `capacity` is in words, and may change from call to call. A record that finds no room is lost.
    pub fn append(&self, capacity: u64, len: u64, payload: impl Iterator<Item = u64>) {
        let total = len + FRAME_WORDS;
        let place_after = |head: u64| match Place(head) {
            head if head.index() + total <= capacity => head,
            head => head.laps_on(1),
        };
        let advance = |head: u64| (total <= capacity).then(|| place_after(head).0 + total);
        let Ok(head) = self.head.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance) else { return };
        let place = place_after(head);
        self.used.fetch_max(place.index() + total, Ordering::Relaxed);
        if self.write(place, len, payload).is_none() {
            // The system has no more memory, so the log makes do with what it has.
            self.head.fetch_max(place.laps_on(1).0, Ordering::Relaxed);
        }
    }

    fn write(&self, place: Place, len: u64, payload: impl Iterator<Item = u64>) -> Option<()> {
        let mut checksum = place.stamp();
        let mut index = place.index() + 1;
        let mut piece: &[AtomicU64] = &[];
        let mut store = |word: u64| {
            if piece.is_empty() {
                piece = self.words.writable(index)?;
            }
            piece.split_off_first()?.store(word, Ordering::Relaxed);
            index += 1;
            Some(())
        };
        for word in std::iter::once(len).chain(payload.take(len as usize)) {
            checksum = mixed(checksum, word);
            store(word)?;
        }
        store(checksum)?;
        self.words.writable(place.index())?[0].store(place.stamp(), Ordering::Release);
        Some(())
    }

    /// Visits the payload of each record that is whole, oldest first.
    pub fn read(&self, mut visit: impl FnMut(&[u64])) {
        let head = Place(self.head.load(Ordering::Relaxed));
        let used = self.used.load(Ordering::Relaxed);
        let mut payload = Vec::new();
        for (lap, indexes) in [(head.laps_on(-1), head.index()..used), (head.laps_on(0), 0..head.index())] {
            let mut index = indexes.start;
            while index < indexes.end {
                if self.copy(Place(lap.0 + index), indexes.end, &mut payload).is_some() {
                    visit(&payload);
                    index += payload.len() as u64 + FRAME_WORDS;
                } else {
                    index += 1;
                }
            }
        }
    }

    /// `None` unless a whole record stands at `place`, and ends by index `end`.
    fn copy(&self, place: Place, end: u64, payload: &mut Vec<u64>) -> Option<()> {
        let word = |offset: u64, order| Some(self.words.existing(place.index() + offset)?[0].load(order));
        word(0, Ordering::Acquire).filter(|&stamp| stamp == place.stamp())?;
        let len = word(1, Ordering::Relaxed)
            .filter(|len| len.saturating_add(FRAME_WORDS) <= end - place.index())?;
        payload.clear();
        while (payload.len() as u64) < len {
            let piece = self.words.existing(place.index() + 2 + payload.len() as u64)?;
            let wanted = len as usize - payload.len();
            payload.extend(piece.iter().take(wanted).map(|word| word.load(Ordering::Relaxed)));
        }
        let checksum = payload.iter().fold(mixed(place.stamp(), len), |sum, &word| mixed(sum, word));
        (word(2 + len, Ordering::Relaxed)? == checksum).then_some(())
    }

    /// Later readers find no record from before now.
    pub fn forget(&self) {
        _ = self
            .head
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |head| Some(Place(head).laps_on(2).0));
    }
}

#[inline(always)]
fn mixed(checksum: u64, word: u64) -> u64 {
    (checksum ^ word).wrapping_mul(0xff51_afd7_ed55_8ccd).rotate_left(29)
}
