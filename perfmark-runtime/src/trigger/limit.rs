//! The rate limits. They never wait, and write nothing when they refuse.

use super::request::Cause;
use crate::vocabulary::{Nanos, SiteId};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

const SECOND: u64 = 1_000_000_000;
/// Sites with limits of their own. Any further ones share one.
const SITES: usize = 256;
/// How long a site's worst call is the measure of the next.
const MEMORY_OF_WORST: u64 = 2 * SECOND;

/// A call that ran beside one that was let through, and ends within this time after it, goes with it.
const TOGETHER: u64 = 10_000_000;
/// So many may, for each.
const COMPANIONS: u32 = 50;

/// `BURST` triggers pass at once, and then one for each `INTERVAL`. It holds the time at which the
/// allowance is full again.
#[derive(Default)]
struct Allowance<const BURST: u64 = 10, const INTERVAL: u64 = SECOND>(AtomicU64);

impl<const BURST: u64, const INTERVAL: u64> Allowance<BURST, INTERVAL> {
    fn spent(full_at: u64, now: u64) -> Option<u64> {
        Some(full_at.max(now) + INTERVAL).filter(|&next| next <= now + BURST * INTERVAL)
    }

    fn has_some(&self, now: u64) -> bool {
        Self::spent(self.0.load(Relaxed), now).is_some()
    }

    fn admits(&self, now: u64) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |full_at| Self::spent(full_at, now)).is_ok()
    }
}

#[derive(Default)]
struct SiteLimit {
    /// 0 while it is free.
    site: AtomicU32,
    allowance: Allowance,
    /// What the site may take even when the others have used up the common allowance.
    reserve: Allowance<1, { 10 * SECOND }>,
    worst: AtomicU64,
    worst_at: AtomicU64,
    /// When the allowance last let a call through, and how many may still go with that one.
    allowed_at: AtomicU64,
    companions: AtomicU32,
}

impl SiteLimit {
    fn admits_as_companion(&self, took: u64, now: u64) -> bool {
        let since = now.saturating_sub(self.allowed_at.load(Relaxed));
        since < took.min(TOGETHER)
            && self.companions.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }
}

/// Each cause has its own, so that a storm of slow calls cannot crowd out a panic.
pub struct Limits {
    panics: Allowance,
    requests: Allowance,
    slow_calls: Allowance<40, { SECOND / 4 }>,
    sites: Vec<SiteLimit>,
}

impl Limits {
    pub fn new() -> Self {
        Self {
            panics: Allowance::default(),
            requests: Allowance::default(),
            slow_calls: Allowance::default(),
            sites: std::iter::repeat_with(SiteLimit::default).take(SITES).collect(),
        }
    }

    pub fn admits(&self, cause: Cause, now: u64) -> bool {
        match cause {
            Cause::Panic => self.panics.admits(now),
            Cause::Request => self.requests.admits(now),
            Cause::SlowCall { site, took } => self.admits_slow_call(self.of_site(site), took, now),
        }
    }

    fn admits_slow_call(&self, limit: &SiteLimit, Nanos(took): Nanos, now: u64) -> bool {
        let worst = limit.worst.load(Relaxed);
        let spends_allowance = || {
            let has_spent = limit.allowance.has_some(now)
                && (self.slow_calls.admits(now) || limit.reserve.admits(now))
                && limit.allowance.admits(now);
            if has_spent {
                limit.allowed_at.store(now, Relaxed);
                limit.companions.store(COMPANIONS, Relaxed);
            }
            has_spent
        };
        let is_allowed = limit.admits_as_companion(took, now) || spends_allowance();
        // Of several that are much worse at once, one gets through and raises the bar for the rest.
        let is_much_worse =
            || took / 2 >= worst && limit.worst.compare_exchange(worst, took, Relaxed, Relaxed).is_ok();
        if !is_allowed && !is_much_worse() {
            return false;
        }
        if took > worst || now > limit.worst_at.load(Relaxed) + MEMORY_OF_WORST {
            limit.worst.store(took, Relaxed);
            limit.worst_at.store(now, Relaxed);
        }
        true
    }

    fn of_site(&self, SiteId(site): SiteId) -> &SiteLimit {
        let claim = |limit: &&SiteLimit| match limit.site.load(Relaxed) {
            0 => {
                limit.site.compare_exchange(0, site, Relaxed, Relaxed).err().is_none_or(|owner| owner == site)
            }
            owner => owner == site,
        };
        self.sites.iter().find(claim).unwrap_or(&self.sites[SITES - 1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(limits: &Limits, site: u32, took: u64, second: u64) -> usize {
        let cause = Cause::SlowCall { site: SiteId(site), took: Nanos(took) };
        thread_local!(static SPENT: std::cell::Cell<u64> = Default::default());
        let end_of_next_call = || {
            SPENT.set(SPENT.get() + took);
            second * SECOND + SPENT.get()
        };
        (0..100).filter(|_| limits.admits(cause, end_of_next_call())).count()
    }

    #[test]
    fn calls_that_are_slow_together_spend_one_allowance() {
        let limits = Limits::new();
        let cause = Cause::SlowCall { site: SiteId(1), took: Nanos(SECOND / 10) };
        let burst = |at: u64| (0..8).filter(|call| limits.admits(cause, at * SECOND / 20 + call)).count();
        assert_eq!((100..112).map(burst).collect::<Vec<_>>(), [8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 0, 0]);
        let storm = (0..1000).filter(|call| limits.admits(cause, 6 * SECOND + call)).count();
        assert_eq!(storm, 51);
    }

    #[test]
    fn a_storm_gets_the_burst_and_then_one_a_second() {
        let limits = Limits::new();
        assert_eq!([5, 5, 6, 9, 500].map(|second| admitted(&limits, 1, 300, second)), [10, 0, 1, 3, 10]);
    }

    #[test]
    fn busy_sites_share_a_cap_and_leave_something_for_a_quiet_one() {
        let limits = Limits::new();
        assert_eq!([1, 2, 3, 4, 5, 6].map(|site| admitted(&limits, site, 300, 5)), [10, 10, 10, 10, 1, 1]);
        assert_eq!((1..=6).map(|site| admitted(&limits, site, 300, 6)).sum::<usize>(), 4);
        assert!(limits.admits(Cause::Panic, 6 * SECOND) && limits.admits(Cause::Request, 6 * SECOND));
    }

    #[test]
    fn a_call_twice_as_long_as_the_recent_worst_gets_through() {
        let limits = Limits::new();
        assert_eq!([300, 599, 600, 1000, 9000].map(|took| admitted(&limits, 1, took, 5)), [10, 0, 1, 0, 1]);
        assert_eq!([300, 1000].map(|took| admitted(&limits, 1, took, 6)), [1, 0]);
        assert_eq!([300, 1000].map(|took| admitted(&limits, 1, took, 8)), [2, 1]);
    }
}
