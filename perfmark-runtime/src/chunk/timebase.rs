//! From ticks to nanoseconds on the operating system's monotonic clock.
//!
//! All tracks share one straight line, so their times compare exactly. A suspend or a reset of the
//! counter breaks that line. The anchors on both sides of the break show it, and times after it are
//! shifted back onto the monotonic clock, with the rate unchanged.

use crate::record::clock;
use crate::vocabulary::{Anchor, Nanos, Rate, Ticks};

/// A step smaller than this is noise, not a break.
const SLACK: Nanos = Nanos(1_000_000);

#[derive(Clone, Copy, Debug)]
pub struct Timebase {
    pub origin: Anchor,
    pub rate: Rate,
    /// The newest anchor known.
    pub latest: Anchor,
    /// No mark can be later. One that claims to be has read a counter that is ahead of the others.
    pub ceiling: Nanos,
}

impl Timebase {
    /// For all marks that this process has published so far.
    pub fn of_this_process() -> Self {
        let rate = clock::rate();
        Self::up_to(clock::origin(), rate, clock::now())
    }

    /// For marks from before `latest`.
    pub fn up_to(origin: Anchor, rate: Rate, latest: Anchor) -> Self {
        let open_ended = Self { origin, rate, latest, ceiling: Nanos::MAX };
        Self { ceiling: open_ended.at(latest), ..open_ended }
    }

    /// For marks whose times are nanoseconds already.
    pub fn of_nanos() -> Self {
        Self { origin: Anchor::default(), rate: Rate::ONE, latest: Anchor::default(), ceiling: Nanos::MAX }
    }

    pub fn at(&self, anchor: Anchor) -> Nanos {
        Nanos(self.line(anchor.ticks).wrapping_add(self.shift(anchor)))
    }

    /// Wraps below zero; adding a shift wraps back.
    #[inline(always)]
    fn line(&self, ticks: Ticks) -> u64 {
        let since = i128::from(ticks.0.wrapping_sub(self.origin.ticks.0) as i64);
        self.origin.nanos.0.wrapping_add(((since * i128::from(self.rate.0)) >> 32) as u64)
    }

    /// How far the line is off at an anchor. Anchors that nearly agree get the very same shift.
    fn shift(&self, anchor: Anchor) -> u64 {
        let exact = |anchor: Anchor| anchor.nanos.0.wrapping_sub(self.line(anchor.ticks));
        let near = |known: Anchor| {
            let error = (exact(anchor).wrapping_sub(exact(known)) as i64).unsigned_abs();
            error <= SLACK.0 + anchor.nanos.0.abs_diff(known.nanos.0) / 1000
        };
        exact([self.origin, self.latest].into_iter().find(|&known| near(known)).unwrap_or(anchor))
    }
}

/// Converts the times of marks that lie between two anchors, in the order in which they were written.
#[derive(Clone, Copy)]
pub struct Converter {
    timebase: Timebase,
    shift: u64,
    /// The shift and the time of the later anchor.
    next_shift: u64,
    next_time: Nanos,
    last_time: Nanos,
}

impl Converter {
    pub fn new(timebase: Timebase, [before, after]: [Anchor; 2]) -> Self {
        let is_broken = timebase.shift(timebase.latest) != 0;
        let shift = |anchor: Anchor| if is_broken { timebase.shift(anchor) } else { 0 };
        Self {
            timebase,
            shift: shift(before),
            next_shift: shift(after),
            next_time: timebase.at(after),
            last_time: before.nanos,
        }
    }

    /// Whether no break of the clock lies ahead, so that [`at`](Self::at) serves for every mark.
    #[inline(always)]
    pub fn is_steady(&self) -> bool {
        self.shift == self.next_shift
    }

    /// The time of the next mark.
    #[inline(always)]
    pub fn next(&mut self, ticks: Ticks) -> Nanos {
        if self.shift != self.next_shift {
            self.look_for_break(ticks);
        }
        self.at(ticks)
    }

    /// A time near that of the last mark.
    #[inline(always)]
    pub fn at(&self, ticks: Ticks) -> Nanos {
        let time = self.timebase.line(ticks).wrapping_add(self.shift) as i64;
        Nanos(time.max(0) as u64).min(self.timebase.ceiling)
    }

    pub fn length(&self, ticks: Ticks) -> Nanos {
        self.timebase.rate.nanos(ticks)
    }

    #[inline(always)]
    fn look_for_break(&mut self, ticks: Ticks) {
        let time = Nanos(self.timebase.line(ticks).wrapping_add(self.shift));
        if time > self.next_time + SLACK || time + SLACK < self.last_time {
            self.shift = self.next_shift;
        }
        self.last_time = time;
    }
}
