//! How far a snapshot has come, for those who wait for it: a panic, and the process's end.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// The longest that a panic or an exit waits.
pub const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Stage {
    /// It is in its file, if it gets one, and waits for the handler.
    Saved = 1,
    InHandler = 2,
    Done = 3,
}

/// How many of a process's snapshots have not reached these stages.
#[derive(Default)]
pub struct Pending {
    unsaved: AtomicU64,
    undone: AtomicU64,
}

impl Pending {
    pub fn are_saved(&self) -> bool {
        self.unsaved.load(SeqCst) == 0
    }

    pub fn are_done(&self) -> bool {
        self.undone.load(SeqCst) == 0
    }
}

/// It travels with its snapshot. However that ends, dropping this tells the waiters.
pub struct Progress {
    watch: Watch,
    pending: &'static Pending,
}

impl Progress {
    pub fn new(pending: &'static Pending) -> Self {
        pending.unsaved.fetch_add(1, SeqCst);
        pending.undone.fetch_add(1, SeqCst);
        Self { watch: Watch::default(), pending }
    }

    pub fn watch(&self) -> Watch {
        self.watch.clone()
    }

    pub fn reach(&self, stage: Stage) {
        if self.watch.0.swap(stage as u8, SeqCst) == 0 {
            self.pending.unsaved.fetch_sub(1, SeqCst);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.reach(Stage::Done);
        self.pending.undone.fetch_sub(1, SeqCst);
    }
}

#[derive(Clone, Default)]
pub struct Watch(Arc<AtomicU8>);

impl Watch {
    pub fn has_reached(&self, stage: Stage) -> bool {
        self.0.load(SeqCst) >= stage as u8
    }
}

/// Returns whether it came true in time. It takes no lock, so it can wait anywhere.
pub fn wait_until(deadline: Instant, is_true: impl Fn() -> bool) -> bool {
    while !is_true() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
    is_true()
}
