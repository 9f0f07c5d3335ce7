//! One ring and its header, in one piece of memory that may be part of a file.
#![allow(unsafe_code)]

use super::ring::{Batch, CLAIMED_AHEAD, Cursor, Ring};
use super::track::{Track, word};
use crate::os::Mapping;
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};

pub const HEADER_BYTES: usize = 4096;

/// Entries on the stack of open tasks. A level is one byte, which needs no bounds check.
pub const OPEN_LIMIT: usize = u8::MAX as usize;

/// The fields up to `track` are part of the file format. The rest are the writer's own.
#[repr(C)]
pub struct Header {
    pub cursor: Cursor,
    /// The number of slots less one.
    mask: AtomicU32,
    reserved: AtomicU32,
    /// Slots written that are not the first of a mark.
    pub extra: AtomicU64,
    pub track: [AtomicU64; word::COUNT],

    /// The fast path starts only below this position. It stays 0 under the OS clock.
    fast_limit: AtomicU64,
    pub next_checkpoint: AtomicU64,
    pub last_checkpoint: AtomicU64,
    /// The latest link or future id.
    pub last_id: AtomicU64,
    /// Open `raw` tasks that found the stack full.
    pub raw_overflow: AtomicU64,
    pub depth: AtomicUsize,
    /// The open tasks and their later tags and links: see `checkpoint.rs`. The last entry takes the
    /// writes that overflow.
    pub open: [AtomicU64; OPEN_LIMIT + 1],
}

const _: () = assert!(size_of::<Header>() <= HEADER_BYTES);

pub struct Block {
    mapping: Mapping,
}

impl Block {
    pub fn bytes(slots: usize) -> usize {
        HEADER_BYTES + slots * 16
    }

    pub fn in_memory(slots: usize) -> io::Result<Self> {
        Mapping::anonymous(Self::bytes(slots)).map(Self::new)
    }

    /// The mapping has the size of a header and a power of two of slots.
    pub fn new(mapping: Mapping) -> Self {
        let slots = (mapping.words().len() - HEADER_BYTES / 8) / 2;
        assert!(slots.is_power_of_two());
        let block = Self { mapping };
        block.view().header().mask.store(slots as u32 - 1, Ordering::Relaxed);
        block
    }

    pub fn view(&self) -> View<'_> {
        // SAFETY: the pointer comes from a whole block, which `self` keeps alive.
        unsafe { View::from_raw(NonNull::from(self.mapping.words()).cast()) }
    }

    /// Makes a used block as good as new. Nobody writes to it meanwhile.
    #[cfg(unix)]
    pub fn recycle(&self) {
        let header = self.view().header();
        // A reader in another process compares the id before and after, so it goes first.
        header.track[word::ID].store(0, Ordering::SeqCst);
        header.cursor.publish(0);
        header.cursor.claim(0);
        let words = &self.mapping.words()[std::mem::offset_of!(Header, extra) / 8..HEADER_BYTES / 8];
        words.iter().for_each(|word| word.store(0, Ordering::Release));
    }
}

/// A borrowed block, as one thin pointer.
#[derive(Clone, Copy)]
pub struct View<'a> {
    start: NonNull<Header>,
    block: std::marker::PhantomData<&'a Block>,
}

impl<'a> View<'a> {
    /// # Safety
    /// `start` came from [`View::as_raw`], and its block outlives `'a`.
    #[inline(always)]
    pub unsafe fn from_raw(start: NonNull<Header>) -> Self {
        Self { start, block: std::marker::PhantomData }
    }

    #[inline(always)]
    pub fn as_raw(self) -> *mut Header {
        self.start.as_ptr()
    }

    #[inline(always)]
    pub fn header(self) -> &'a Header {
        // SAFETY: a block starts with `HEADER_BYTES` aligned bytes, and a header is all atomics, for
        // which any bits are valid.
        unsafe { self.start.as_ref() }
    }

    #[inline(always)]
    pub fn ring(self) -> Ring<'a> {
        let header = self.header();
        let len = header.mask.load(Ordering::Relaxed) as usize + 1;
        // SAFETY: `Block::new` set the mask from the number of cells that follow the header, and
        // nothing else writes it. For a black box, that trusts others not to write to the file.
        let cells =
            unsafe { NonNull::slice_from_raw_parts(self.start.byte_add(HEADER_BYTES).cast(), len).as_ref() };
        Ring { cursor: &header.cursor, cells }
    }

    /// Lets the fast path write from now until `limit`, or until the ring is about to wrap.
    pub fn allow_fast_path(self, limit: u64) {
        let ring = self.ring();
        let lap_end = (ring.cursor.published() | (ring.capacity() - 1)) + 1;
        self.header().fast_limit.store(limit.min(lap_end - CLAIMED_AHEAD), Ordering::Relaxed);
    }

    /// A batch that starts with its first cells at hand, if the fast path applies. The caller is the
    /// only writer.
    #[inline(always)]
    pub fn fast_batch(self) -> Option<Batch<'a>> {
        let mut batch = self.ring().batch();
        if batch.position >= self.header().fast_limit.load(Ordering::Relaxed) {
            return None;
        }
        let (cells, index) = (batch.ring.cells, batch.position as usize & (batch.ring.cells.len() - 1));
        // SAFETY: positions only grow, so one below the limit lies in the lap in which
        // `allow_fast_path` set it, and at least `CLAIMED_AHEAD` cells before the ring's end.
        batch.ahead =
            unsafe { std::slice::from_raw_parts(cells.as_ptr().add(index), CLAIMED_AHEAD as usize) };
        Some(batch)
    }

    pub fn track(self) -> Track {
        Track::from_words(&self.header().track.each_ref().map(|word| word.load(Ordering::Acquire)))
    }
}
