//! Holding calls to their `slow` limits.

use super::hooks::HOOKS;
use super::kept_polls::KeptPoll;
use super::marks::stop;
use super::site::Callsite;
use super::thread::with_writer;
use super::writer::Opened;
use crate::vocabulary::{Nanos, Position, Rate, Ticks};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// The clock's rate, once limits are watched. It is 0 before, so that no call takes any time.
static RATE: AtomicU64 = AtomicU64::new(0);

/// From now on, calls over their limit are reported.
pub fn watch(rate: Rate) {
    RATE.store(rate.0, Relaxed);
}

#[inline(always)]
pub(super) fn is_watched() -> bool {
    RATE.load(Relaxed) != 0
}

/// The time between two ticks, or 0 while limits are not watched.
#[inline(always)]
pub(super) fn watched_time(from: Ticks, to: Ticks) -> Nanos {
    Rate(RATE.load(Relaxed)).nanos(to.since(from))
}

/// A call that took longer than its limit, and has just ended on this thread.
pub struct Overrun<'a> {
    pub site: &'static Callsite,
    pub took: Nanos,
    pub limit: Nanos,
    /// Where its start was written, as far as 32 bits tell. For a future, it is the last poll's start,
    /// or the mark of its end.
    pub start: Position,
    /// The earlier polls that a future has kept.
    pub polls: &'a [KeptPoll],
}

#[inline(always)]
pub fn stop_slow(site: &'static Callsite, opened: Opened, limit: Duration) {
    #[inline(never)]
    fn compare(site: &'static Callsite, opened: Opened, end: Ticks, limit: Nanos) {
        let took = watched_time(opened.time, end);
        if took > limit {
            report(site, took, limit, opened.token.start(), &[]);
        }
    }
    /// A tick lasts at most this many nanoseconds, so most calls are cleared without the rate.
    const LONGEST_TICK: u64 = if cfg!(target_arch = "x86_64") { 4 } else { 1024 };
    let end = stop(opened.token);
    let limit = Nanos::from(limit);
    if end.0.wrapping_sub(opened.time.0) >= limit.0 / LONGEST_TICK {
        compare(site, opened, end, limit);
    }
}

/// `start` is the low half of [`Overrun::start`].
#[cold]
#[inline(never)]
pub(super) fn report(site: &'static Callsite, took: Nanos, limit: Nanos, start: u32, polls: &[KeptPoll]) {
    if let Some(start) = with_writer(|writer| writer.pen.position().latest_with(start)) {
        (HOOKS.slow_call)(&Overrun { site, took, limit, start, polls });
    }
}
