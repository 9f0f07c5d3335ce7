//! From ticks to nanoseconds on the operating system's monotonic clock.
//!
//! All tracks share one straight line, so their times compare exactly. A suspend or a reset of the
//! counter breaks that line. The anchors on both sides of the break show it, and times after it are
//! shifted back onto the monotonic clock, with the rate unchanged.

use crate::record::clock::{Anchor, Rate};

/// A step smaller than this is noise, not a break.
const SLACK: u64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Timebase {
    pub origin: Anchor,
    pub rate: Rate,
    /// The newest anchor known.
    pub latest: Anchor,
}

impl Timebase {
    /// Wraps below zero; adding a shift wraps back.
    #[inline(always)]
    fn line(&self, ticks: u64) -> u64 {
        let since = i128::from(ticks.wrapping_sub(self.origin.ticks) as i64);
        self.origin.nanos.wrapping_add(((since * i128::from(self.rate.0)) >> 32) as u64)
    }

    /// How far the line is off at an anchor. Anchors that nearly agree get the very same shift.
    fn shift(&self, anchor: Anchor) -> u64 {
        let exact = |anchor: Anchor| anchor.nanos.wrapping_sub(self.line(anchor.ticks));
        let near = |known: Anchor| {
            let error = (exact(anchor).wrapping_sub(exact(known)) as i64).unsigned_abs();
            error <= SLACK + anchor.nanos.abs_diff(known.nanos) / 1000
        };
        exact([self.origin, self.latest].into_iter().find(|&known| near(known)).unwrap_or(anchor))
    }

    pub fn at(&self, anchor: Anchor) -> u64 {
        self.line(anchor.ticks).wrapping_add(self.shift(anchor))
    }

    pub fn is_broken(&self) -> bool {
        self.shift(self.latest) != 0
    }
}

/// Converts the times of one track, in the order in which they were written.
pub struct Converter {
    timebase: Timebase,
    shift: u64,
    /// The shift and the time of the track's next anchor.
    next: (u64, u64),
    last: u64,
}

impl Converter {
    pub fn new(timebase: Timebase, began: Anchor) -> Self {
        let shift = if timebase.is_broken() { timebase.shift(began) } else { 0 };
        Self { timebase, shift, next: (shift, 0), last: began.nanos }
    }

    /// Passes one anchor, and learns of the next.
    pub fn approach(&mut self, anchor: Anchor) {
        self.shift = self.next.0;
        self.next = (self.timebase.shift(anchor), self.timebase.at(anchor));
    }

    #[inline(always)]
    pub fn nanos(&mut self, ticks: u64) -> u64 {
        let line = self.timebase.line(ticks);
        if self.shift != self.next.0 {
            let time = line.wrapping_add(self.shift);
            if time > self.next.1.saturating_add(SLACK) || time.saturating_add(SLACK) < self.last {
                self.shift = self.next.0;
            }
            self.last = time;
        }
        (line.wrapping_add(self.shift) as i64).max(0) as u64
    }
}
