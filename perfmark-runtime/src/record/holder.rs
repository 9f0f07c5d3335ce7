//! One track's ring and history, shared between its writer and any readers.

use super::block::{Block, View};
use super::clock::{self, Anchor};
use super::history::History;
use super::ring::Window;
use super::slot::ID_SHIFT;
use super::track::{Track, word};
use super::window::{Reading, extend_back, read_ring};
use super::writer::Writer;
use crate::os;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub static KEEP_ALL: AtomicBool = AtomicBool::new(false);

static LAST_TRACK: AtomicU64 = AtomicU64::new(0);

pub fn next_track_id() -> u64 {
    LAST_TRACK.fetch_add(1, Ordering::Relaxed) + 1
}

pub struct Holder {
    pub id: u64,
    /// The process that may write it: a forked child must leave its parent's blocks alone.
    pub forks: u32,
    pub history: Arc<History>,
    block: Arc<Block>,
}

impl Holder {
    pub fn new(block: Arc<Block>, name: String, thread_id: u64, first_position: u64) -> Self {
        let track = Track {
            id: next_track_id(),
            thread_id,
            name,
            began: Anchor::now(),
            floor: first_position,
            ..Track::default()
        };
        let (header, capacity) = (block.view().header(), block.view().ring().capacity());
        header.cursor.publish(first_position);
        header.extra.store(first_position, Ordering::Relaxed);
        // Backwards, so that a reader of the file who sees the id sees the rest.
        for (word, value) in header.track.iter().zip(track.to_words()).rev() {
            word.store(value, Ordering::Release);
        }
        header.last_id.store(track.id << ID_SHIFT, Ordering::Relaxed);
        header.next_checkpoint.store(first_position + capacity / 4, Ordering::Relaxed);
        Self { id: track.id, forks: os::forks(), history: Arc::default(), block }
    }

    pub fn view(&self) -> View<'_> {
        self.block.view()
    }

    pub fn bytes(&self) -> u64 {
        Block::bytes(self.view().ring().cells.len()) as u64
    }

    /// Does what the fast path leaves out. The caller is the only writer.
    pub fn prepare(&self) {
        let mut writer = Writer::new(self.view());
        let header = writer.header;
        if writer.batch.position >= header.next_checkpoint.load(Ordering::Relaxed) {
            os::keeping_errno(|| {
                // A thread that never gets near the end of its ring needs no history.
                let ring = writer.batch.ring;
                let wanted = KEEP_ALL.load(Ordering::Relaxed) && writer.batch.position >= ring.capacity() / 2;
                if wanted || self.history.bytes() > 0 {
                    self.history.spill(ring);
                }
                writer.checkpoint(Anchor::now());
            });
            writer.publish();
        }
        if clock::uses_counter() {
            self.view().allow_fast_path(header.next_checkpoint.load(Ordering::Relaxed));
        }
    }

    pub fn count_dropped(&self, marks: u64) {
        self.view().header().track[word::DROPPED].fetch_add(marks, Ordering::Relaxed);
    }

    /// The ring alone, without the history.
    pub fn read_recent(&self) -> Reading {
        let (track, ring) = (self.view().track(), self.view().ring());
        let window = Arc::new(read_ring(&ring, ring.capacity(), track.floor));
        Reading { track, window }
    }

    pub fn read(&self) -> Reading {
        with_history(self.read_recent(), &self.history)
    }

    /// Hides all marks so far from later readers. The writer need not know.
    pub fn clear(&self) {
        let Reading { track, window } = self.read_recent();
        let words = &self.view().header().track;
        words[word::MARKS_BELOW_FLOOR]
            .fetch_max(window.marks_before(&track) + window.marks(), Ordering::AcqRel);
        words[word::FLOOR].fetch_max(Window::end(&window), Ordering::AcqRel);
        words[word::DROPPED].store(0, Ordering::Relaxed);
    }

    /// Notes that the writer is done.
    pub fn end(&self) {
        let (words, now) = (&self.view().header().track, Anchor::now());
        words[word::ENDED].store(now.ticks, Ordering::Release);
        words[word::ENDED + 1].store(now.nanos, Ordering::Release);
    }
}

pub fn with_history(mut reading: Reading, history: &History) -> Reading {
    if let Some(longer) = extend_back(&reading.window, history, reading.track.floor) {
        reading.window = Arc::new(longer);
    }
    reading
}
