//! The progress of the save at exit, shown on a terminal once it takes noticeable time.

use crate::os;
use std::cell::Cell;
use std::io::IsTerminal;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_millis(200);

static STEPS: AtomicUsize = AtomicUsize::new(0);

/// It changes while the save makes progress.
#[cfg(unix)]
pub fn steps() -> usize {
    STEPS.load(Relaxed)
}

/// It takes its line away when it is dropped.
pub struct Meter {
    slots: u64,
    done: Cell<u64>,
    /// `None` unless stderr is a terminal.
    next_line_at: Cell<Option<Instant>>,
    width: Cell<usize>,
}

impl Meter {
    /// For a trace of so many slots.
    pub fn new(slots: u64) -> Self {
        let first_line_at = std::io::stderr().is_terminal().then(|| Instant::now() + PATIENCE);
        Self { slots, done: Cell::new(0), next_line_at: Cell::new(first_line_at), width: Cell::new(0) }
    }

    pub fn advance(&self, slots: u64) {
        STEPS.fetch_add(1, Relaxed);
        self.done.set(self.done.get() + slots);
        if self.next_line_at.get().is_some_and(|time| Instant::now() >= time) {
            let line = format!("perfmark: saving, {}%", (100 * self.done.get() / self.slots.max(1)).min(99));
            os::write_to_stderr(&format!("\r{line}"));
            self.width.set(line.len());
            self.next_line_at.set(Some(Instant::now() + REFRESH));
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.width.get() > 0 {
            os::write_to_stderr(&format!("\r{:1$}\r", "", self.width.get()));
        }
    }
}
