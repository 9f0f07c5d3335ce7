//! Reading a ring out of a black box, whose process may still be writing it, or out of a copy that was
//! made meanwhile.
//!
//! It reads the file rather than mapping it, so that a file that shrinks cannot kill the reader.

use super::fields::Decoder;
use super::read::drop_last_group;
use super::version_1;
use crate::chunk::Window;
use crate::codec::Stamp;
use crate::record::about::About;
use crate::record::block::{self, HEADER_BYTES, TRAILER_BYTES, word};
use crate::record::cells::{Cursor, Lapping, indexes, oldest_intact};
use crate::record::tenancy::read_one_tenant;
use crate::vocabulary::{Position, Slot, Ticks, TrackId};
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

/// The most slots that a writer puts past the position at which its checkpoint is due.
const LONGEST_GROUP: u64 = 1024;

#[derive(Clone, Copy)]
pub enum RingBytes<'a> {
    InFile { file: &'a File, start: u64, present: u64 },
    Copy(&'a [u8]),
}

/// What could be read of a ring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Whole,
    /// The file ends within it, so its newest marks may be missing.
    Cut,
    /// It was written to while it was copied. What that spoiled is dropped.
    Torn,
    /// The same, and nothing is left.
    Ruined,
}

pub struct FileRing<'a> {
    bytes: RingBytes<'a>,
    version: u32,
    header_len: u64,
    capacity: u64,
    /// Of the section's bytes.
    present: u64,
    is_cut: bool,
    failure: RefCell<Option<io::Error>>,
}

impl<'a> FileRing<'a> {
    /// `None` if no ring has a section of `len` bytes.
    pub fn new(bytes: RingBytes<'a>, len: u64, version: u32) -> Option<Self> {
        let (header_len, trailer_len) = match version {
            1 => (version_1::RING_HEADER, 0),
            _ => (HEADER_BYTES as u64, TRAILER_BYTES as u64),
        };
        let capacity = len.saturating_sub(header_len + trailer_len) / 16;
        let present = match bytes {
            RingBytes::InFile { present, .. } => present,
            RingBytes::Copy(copy) => copy.len() as u64,
        };
        let ring = Self {
            bytes,
            version,
            header_len,
            capacity,
            present,
            is_cut: present < len,
            failure: None.into(),
        };
        (capacity.is_power_of_two() && capacity >= 256).then_some(ring)
    }

    /// Fills the window. `None` if the ring is unused, or passed to another thread while it was read.
    pub fn read(self, window: &mut Window) -> io::Result<Option<(About, Condition)>> {
        if self.present <= self.header_len {
            return Ok(None);
        }
        let read = read_one_tenant(|| self.about().id.0, || self.read_tenant(window));
        self.failure.take().map_or(Ok(read), Err)
    }

    fn read_tenant(&self, window: &mut Window) -> (About, Condition) {
        // In a live file, the trailer is then never ahead of the header.
        let trailer = (self.version > 1 && !self.is_cut).then(|| self.trailer());
        let bound = Position(self.word(word::BOUND));
        let before = self.about();
        let condition = if self.is_cut {
            self.read_cut(before.floor, window)
        } else {
            window.read(self, before.floor, self.capacity);
            let is_reused = trailer.is_some_and(|(_, id)| id != before.id);
            let later_bound = trailer.map(|(bound, _)| bound).filter(|&later| later > bound);
            self.drop_torn_slots(later_bound, is_reused, window)
        };
        (About { works_for: self.about().works_for, ..before }, condition)
    }

    /// The part of the newest lap that is left.
    fn read_cut(&self, floor: Position, window: &mut Window) -> Condition {
        let published = self.published();
        let lap_start = Position(published.back(1).0 / self.capacity * self.capacity);
        let end = published.min(lap_start + (self.present - self.header_len) / 16);
        window.slots.clear();
        window.start = self.copy_intact(lap_start.max(floor).min(end)..end, &mut window.slots);
        if window.start > floor {
            window.drop_before(window.start);
        }
        if end == published {
            return Condition::Whole;
        }
        drop_last_group(&mut window.slots);
        Condition::Cut
    }

    /// A copy has the header of an earlier moment than its slots. `later_bound` is the trailer's, if
    /// the writer passed a checkpoint in between.
    fn drop_torn_slots(
        &self,
        later_bound: Option<Position>,
        is_reused: bool,
        window: &mut Window,
    ) -> Condition {
        let start = window.start;
        let had_marks = !window.slots.is_empty();
        if let Some(bound) = later_bound {
            window.drop_before(
                (bound.min(Position::LIMIT) + LONGEST_GROUP.min(self.capacity / 4)).back(self.capacity),
            );
        }
        if let Some(intruder) = self.last_intruder(window) {
            window.drop_before(intruder + 1);
        }
        if is_reused || !checkpoints_agree(window) {
            window.drop_before(window.end());
        }
        match () {
            () if had_marks && window.slots.is_empty() => Condition::Ruined,
            () if window.start > start => Condition::Torn,
            () => Condition::Whole,
        }
    }

    /// Until its next checkpoint, a writer overwrites only the oldest slots, and with later times than
    /// the newest ones have.
    fn last_intruder(&self, window: &Window) -> Option<Position> {
        let times = window.items().marks().filter_map(|(position, mark)| match mark.stamp()? {
            Stamp::Ticks(ticks) => Some((position, ticks)),
            Stamp::Nanos(_) => None,
        });
        let newest: Ticks = times.clone().last()?.1;
        let out_of_reach = window.end().back(self.capacity / 2);
        let oldest = times.take_while(|&(position, _)| position < out_of_reach);
        oldest.filter(|&(_, ticks)| ticks > newest).last().map(|(position, _)| position)
    }

    /// Zeroes after a failure, which `read` reports in the end.
    fn bytes(&self, offset: u64, len: usize) -> Vec<u8> {
        fence(Ordering::Acquire);
        let mut bytes = vec![0; len];
        let result = match self.bytes {
            RingBytes::InFile { mut file, start, .. } => {
                file.seek(SeekFrom::Start(start + offset)).and_then(|_| file.read_exact(&mut bytes))
            }
            RingBytes::Copy(copy) => copy.get(offset as usize..).unwrap_or_default().read_exact(&mut bytes),
        };
        if let Err(cause) = result {
            self.failure.replace(Some(cause));
        }
        bytes
    }

    /// The system may copy a word in pieces, so this takes the middle one of three readings.
    fn word(&self, index: usize) -> u64 {
        let mut three = [(); 3].map(|()| Decoder(&self.bytes(index as u64 * 8, 8)).number().unwrap_or(0));
        three.sort_unstable();
        three[1]
    }

    fn cursor(&self, index: usize) -> Position {
        let word = self.word(index);
        if self.version == 1 { Position(word) } else { Cursor(word).position() }
    }

    fn trailer(&self) -> (Position, TrackId) {
        let first = (self.header_len / 8 + 2 * self.capacity) as usize;
        (Position(self.word(first)), TrackId(self.word(first + 1)))
    }

    fn about(&self) -> About {
        let header = self.bytes(0, HEADER_BYTES);
        match self.version {
            1 => Decoder(&header[word::ABOUT * 8..]).numbers().as_ref().map(version_1::about),
            _ => Decoder(&header).numbers().as_ref().map(block::about_of),
        }
        .unwrap_or_default()
    }
}

/// Whether each checkpoint has counted the marks since the one before.
fn checkpoints_agree(window: &Window) -> bool {
    let checkpoints: Vec<_> = window.checkpoints().collect();
    checkpoints.windows(2).all(|pair| {
        let [(from, earlier), (until, later)] = [pair[0], pair[1]];
        later.marks.wrapping_sub(earlier.marks) == window.count_marks(from, until)
    })
}

impl Lapping for FileRing<'_> {
    fn capacity(&self) -> u64 {
        self.capacity
    }

    fn published(&self) -> Position {
        self.cursor(word::PUBLISHED).min(Position::LIMIT)
    }

    fn oldest_intact(&self) -> Position {
        oldest_intact(self.cursor(word::CLAIMED), self.published(), self.capacity)
    }

    fn copy(&self, range: Range<Position>, out: &mut Vec<Slot>) {
        for piece in indexes(range, self.capacity).into_iter().filter(|piece| !piece.is_empty()) {
            let bytes = self.bytes(self.header_len + piece.start as u64 * 16, piece.len() * 16);
            out.extend(Decoder(&bytes).slots());
        }
    }
}
