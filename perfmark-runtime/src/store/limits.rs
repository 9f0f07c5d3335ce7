//! How much this process keeps. Set-up says, and recording threads read it without a lock.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

static RING_SLOTS: AtomicU64 = AtomicU64::new(0);
static MEMORY: AtomicU64 = AtomicU64::new(0);
static KEEPS_ALL: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub struct Limits {
    pub ring_slots: usize,
    /// The cap on marks outside live rings, in bytes.
    pub memory: u64,
    pub keeps_all: bool,
}

impl Limits {
    pub fn current() -> Self {
        Self {
            ring_slots: RING_SLOTS.load(Relaxed) as usize,
            memory: MEMORY.load(Relaxed),
            keeps_all: KEEPS_ALL.load(Relaxed),
        }
    }

    pub fn apply(self) {
        RING_SLOTS.store(self.ring_slots as u64, Relaxed);
        MEMORY.store(self.memory, Relaxed);
        if !KEEPS_ALL.swap(self.keeps_all, Relaxed) && self.keeps_all {
            super::history::take_in_rings();
        }
    }

    /// Beside a history, ended threads need their rings only for snapshots.
    pub fn for_ended_threads(self) -> u64 {
        if self.keeps_all { self.memory / 8 } else { self.memory }
    }

    pub fn for_history(self) -> u64 {
        self.memory - self.for_ended_threads()
    }
}
