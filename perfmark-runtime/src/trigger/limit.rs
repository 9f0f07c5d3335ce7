//! The rate limit.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Triggers that pass at once, before the pace of one per [`INTERVAL`] applies.
const BURST: u64 = 10;
const INTERVAL: u64 = 1_000_000_000;

/// The time at which the allowance is full again.
#[derive(Default)]
pub struct RateLimit(AtomicU64);

impl RateLimit {
    /// Never waits, and writes nothing when it refuses.
    pub fn admits(&self, now: u64) -> bool {
        let spend =
            |full_at: u64| Some(full_at.max(now) + INTERVAL).filter(|&next| next <= now + BURST * INTERVAL);
        self.0.fetch_update(Relaxed, Relaxed, spend).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_storm_gets_the_burst_and_then_one_a_second() {
        let limit = RateLimit::default();
        let admitted = |now| (0..100).filter(|_| limit.admits(now)).count();
        assert_eq!([5, 5, 6, 9, 500].map(|second| admitted(second * INTERVAL)), [10, 0, 1, 3, 10]);
    }
}
