//! The memory of a ring, which may be part of a file: a header, the cells and a trailer.
//!
//! Anyone may change a file, so the writer only ever stores to a block. Its own state is in `Writer`.

use super::about::{self, About};
use super::cells::{Cell, Cells, Cursor};
use super::tenancy;
use crate::os::Mapping;
use crate::vocabulary::{Position, TrackSet};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

/// Where things stand in the header, in words. This is part of the file format.
pub mod word {
    /// These two are cursors.
    pub const CLAIMED: usize = 0;
    pub const PUBLISHED: usize = 1;
    /// The position at which the next checkpoint is due. The trailer repeats it, so that a reader can
    /// tell how far the writer went while a file was copied from front to back.
    pub const BOUND: usize = 2;
    pub const ABOUT: usize = 4;
    /// A word for each bucket of `About::works_for`, which is not 0 if the set has it.
    pub const WORKS_FOR: usize = 64;
    pub const COUNT: usize = 128;
}

pub const HEADER_BYTES: usize = word::COUNT * 8;
/// The bound, and the track's id.
pub const TRAILER_BYTES: usize = 16;

pub type Header = [AtomicU64; word::COUNT];

pub struct Block {
    mapping: Mapping,
    /// Only then is the trailer used, which costs a page.
    is_in_file: bool,
}

impl Block {
    pub fn bytes(slots: usize) -> usize {
        HEADER_BYTES + slots * size_of::<Cell>() + TRAILER_BYTES
    }

    pub fn in_memory(slots: usize) -> io::Result<Self> {
        Mapping::anonymous(Self::bytes(slots)).map(|mapping| Self::new(mapping, false))
    }

    #[cfg(unix)]
    pub fn in_file(file: &std::fs::File, offset: u64, slots: usize) -> io::Result<Self> {
        Mapping::of_file(file, offset, Self::bytes(slots)).map(|mapping| Self::new(mapping, true))
    }

    fn new(mapping: Mapping, is_in_file: bool) -> Self {
        let block = Self { mapping, is_in_file };
        assert!(block.cells().capacity().is_power_of_two());
        block
    }

    #[cfg(unix)]
    pub fn is_in_file(&self) -> bool {
        self.is_in_file
    }

    /// In a forked child: from now on, what it writes here stays out of the parent's file.
    #[cfg(unix)]
    pub fn leave_file(&self) {
        if self.is_in_file {
            self.mapping.detach_from_file();
        }
    }

    pub fn header(&self) -> &Header {
        &self.mapping.words().as_chunks().0[0]
    }

    pub fn cells(&self) -> Cells<'_> {
        let words = self.mapping.words();
        cells_of(self.header(), words[word::COUNT..words.len() - TRAILER_BYTES / 8].as_chunks().0)
    }

    /// A word of [`About`].
    pub fn about_word(&self, at: usize) -> &AtomicU64 {
        &self.header()[word::ABOUT + at]
    }

    pub fn about(&self) -> About {
        about_of(&self.header().each_ref().map(|word| word.load(Ordering::Acquire)))
    }

    /// Prepares a zeroed block for a track whose first slot will stand at its floor.
    pub fn begin(&self, about: &About) {
        tenancy::move_in(self.about_word(about::word::ID), about.id.0, || {
            self.header()[word::PUBLISHED].store(Cursor::at(about.floor).0, Ordering::Release);
            self.set_trailer(1, about.id.0);
            let words = about.to_words().into_iter().enumerate().filter(|&(at, _)| at != about::word::ID);
            words.for_each(|(at, value)| self.about_word(at).store(value, Ordering::Release));
        });
    }

    pub fn set_bound(&self, bound: Position) {
        // The header first: a trailer that is ahead of it means a torn copy.
        self.header()[word::BOUND].store(bound.0, Ordering::Release);
        self.set_trailer(0, bound.0);
    }

    /// Makes a block that no writer has any more as good as new.
    #[cfg(unix)]
    pub fn wipe(&self) {
        tenancy::move_out(self.about_word(about::word::ID), self.header());
        (0..TRAILER_BYTES / 8).for_each(|at| self.set_trailer(at, 0));
    }

    fn set_trailer(&self, at: usize, value: u64) {
        let words = self.mapping.words();
        if self.is_in_file {
            words[words.len() - TRAILER_BYTES / 8 + at].store(value, Ordering::Release);
        }
    }
}

#[inline(always)]
pub fn cells_of<'a>(header: &'a Header, cells: &'a [Cell]) -> Cells<'a> {
    Cells { claimed: &header[word::CLAIMED], published: &header[word::PUBLISHED], cells }
}

/// What a copy of a header says about its track.
pub fn about_of(header: &[u64; word::COUNT]) -> About {
    let buckets = header[word::WORKS_FOR..].iter().rev();
    let works_for = buckets.fold(0, |set, &word| set << 1 | u64::from(word != 0));
    let words: [u64; about::word::COUNT] = std::array::from_fn(|at| header[word::ABOUT + at]);
    About::from_words(&words, TrackSet(works_for))
}
