//! A track's ring, as its writer and any readers share it.

use super::about::{About, word};
use super::block::Block;
use super::cells::Cells;
use super::clock;
use super::stuck::Deadlines;
use crate::os::{self, OsThread};
use crate::vocabulary::{Anchor, Position, TrackId};
use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub fn next_track_id() -> TrackId {
    static LAST: AtomicU64 = AtomicU64::new(0);
    TrackId(LAST.fetch_add(1, Ordering::Relaxed) + 1)
}

pub struct Ring {
    id: TrackId,
    /// The process that made it: a forked child must leave its parent's blocks alone.
    forks: u32,
    /// As it was at its first mark. `None` for a recorder that is no thread.
    thread: Option<OsThread>,
    /// Where it began, whatever was cleared since.
    first: Position,
    pub(super) block: Arc<Block>,
    pub deadlines: Deadlines,
    /// What a later folder keeps for this track, where the `tally` hook finds it.
    pub companion: OnceLock<Box<dyn Any + Send + Sync + UnwindSafe + RefUnwindSafe>>,
}

impl Ring {
    /// Only `NewTrack::new` makes a ring, so each has exactly one writer.
    pub(super) fn new(block: Arc<Block>, about: &About, thread: Option<OsThread>) -> Self {
        block.begin(about);
        Self {
            id: about.id,
            forks: os::forks(),
            thread,
            first: about.floor,
            block,
            deadlines: Deadlines::default(),
            companion: OnceLock::new(),
        }
    }

    pub fn id(&self) -> TrackId {
        self.id
    }

    /// The system's id of its thread, if it has one.
    pub fn thread_id(&self) -> Option<u64> {
        self.thread.as_ref().map(|thread| thread.id).filter(|&id| id != 0)
    }

    pub fn is_of_this_process(&self) -> bool {
        self.forks == os::forks()
    }

    pub fn about(&self) -> About {
        About { id: self.id, ..self.block.about() }
    }

    /// As if it had never been cleared.
    pub fn about_all(&self) -> About {
        About { floor: self.first, marks_below_floor: 0, cleared: None, ..self.about() }
    }

    /// The system's name for its thread, if that has changed since the first mark.
    pub fn new_name(&self) -> Option<String> {
        self.thread.as_ref()?.new_name()
    }

    #[cfg(unix)]
    pub fn block_in_file(&self) -> Option<Arc<Block>> {
        self.block.is_in_file().then(|| self.block.clone())
    }

    pub fn cells(&self) -> Cells<'_> {
        self.block.cells()
    }

    pub fn count_dropped(&self, marks: u64) {
        self.block.about_word(word::DROPPED).fetch_add(marks, Ordering::Relaxed);
    }

    /// Hides the slots before `floor`, which are so many marks, from later readers. The writer need
    /// not know.
    pub fn raise_floor(&self, floor: Position, marks_below: u64) {
        self.set_anchor(word::CLEARED, clock::now());
        self.block.about_word(word::MARKS_BELOW_FLOOR).fetch_max(marks_below, Ordering::AcqRel);
        self.block.about_word(word::FLOOR).fetch_max(floor.0, Ordering::AcqRel);
        self.block.about_word(word::DROPPED).store(0, Ordering::Relaxed);
    }

    pub(super) fn end(&self, marks: u64) {
        if let Some(name) = self.new_name() {
            let words = About { name, ..About::default() }.to_words();
            (word::NAME..word::COUNT)
                .for_each(|at| self.block.about_word(at).store(words[at], Ordering::Release));
        }
        self.block.about_word(word::MARKS_AT_END).store(marks, Ordering::Release);
        self.set_anchor(word::ENDED, clock::now());
    }

    /// The nanoseconds go last, since they tell whether it is set.
    fn set_anchor(&self, at: usize, anchor: Anchor) {
        self.block.about_word(at).store(anchor.ticks.0, Ordering::Release);
        self.block.about_word(at + 1).store(anchor.nanos.0, Ordering::Release);
    }
}
