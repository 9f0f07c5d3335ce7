//! How much this process keeps. Set-up says, and recording threads read it without a lock.

use super::{history, totals};
use crate::record::{self, pace};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

static RING_SLOTS: AtomicU64 = AtomicU64::new(0);
static MEMORY: AtomicU64 = AtomicU64::new(0);
static KEEPS_ALL: AtomicBool = AtomicBool::new(false);
static STREAMS: AtomicBool = AtomicBool::new(false);
static KEEPS_TOTALS: AtomicBool = AtomicBool::new(false);
static RECORDS_CAUSES: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub struct Limits {
    pub ring_slots: usize,
    /// The cap on marks outside live rings, in bytes.
    pub memory: u64,
    pub keeps_all: bool,
    pub streams: bool,
    pub keeps_totals: bool,
    pub records_causes: bool,
}

impl Limits {
    pub fn current() -> Self {
        Self {
            ring_slots: RING_SLOTS.load(Relaxed) as usize,
            memory: MEMORY.load(Relaxed),
            keeps_all: KEEPS_ALL.load(Relaxed),
            streams: STREAMS.load(Relaxed),
            keeps_totals: KEEPS_TOTALS.load(Relaxed),
            records_causes: RECORDS_CAUSES.load(Relaxed),
        }
    }

    pub fn apply(self) {
        let had_history = Self::current().has_history();
        if self.has_history() {
            history::begin();
        }
        RING_SLOTS.store(self.ring_slots as u64, Relaxed);
        MEMORY.store(self.memory, Relaxed);
        KEEPS_ALL.store(self.keeps_all, Relaxed);
        STREAMS.store(self.streams, Relaxed);
        KEEPS_TOTALS.store(self.keeps_totals, Relaxed);
        RECORDS_CAUSES.store(self.records_causes, Relaxed);
        record::pending::begin();
        pace::set(self.has_history(), self.keeps_totals, self.records_causes);
        record::thread::notice_settings();
        if self.keeps_totals {
            totals::begin();
        }
        if self.has_history() && !had_history {
            history::take_in_rings();
        }
    }

    pub fn has_history(self) -> bool {
        self.keeps_all || self.streams
    }

    /// Beside a whole history, ended threads need their rings only for snapshots.
    pub fn for_ended_threads(self) -> u64 {
        match self {
            Self { keeps_all: true, .. } => self.memory / 8,
            Self { streams: true, .. } => self.memory / 2,
            _ => self.memory,
        }
    }

    pub fn for_history(self) -> u64 {
        self.memory - self.for_ended_threads()
    }
}
