//! What a traced call costs in this process, and which sites are worth that.

use super::block::Block;
use super::{NewTrack, Writer, clock};
use crate::codec::{Sink, SiteWord};
use crate::vocabulary::{Ending, Nanos, Order, Position, SiteId, Ticks};
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// An estimate, in picoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallCost {
    pub whole: u64,
    /// The part between the call's two clock reads. The rest lands in its caller's self time.
    pub inside: u64,
}

/// What totals, and a history or a stream, add to a plain call. See `docs/performance.md`.
const PERCENT_FOR_TOTALS: u64 = 45;
const PERCENT_FOR_HISTORY: u64 = 50;

/// The two figures of a plain call, or 0 before they are measured.
static MEASURED: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

impl CallCost {
    /// The first call measures it, in about 50 µs. `None` if there is no memory for that.
    pub fn of_this_process(keeps_totals: bool, keeps_history: bool) -> Option<Self> {
        if MEASURED.iter().any(|figure| figure.load(Relaxed) == 0) {
            MEASURED.iter().zip(measure()?).for_each(|(figure, picos)| figure.store(picos.max(1), Relaxed));
        }
        let [plain, inside] = MEASURED.each_ref().map(|figure| figure.load(Relaxed));
        let more =
            u64::from(keeps_totals) * PERCENT_FOR_TOTALS + u64::from(keeps_history) * PERCENT_FOR_HISTORY;
        Some(Self { whole: plain + plain * more / 100, inside })
    }

    pub fn of(self, calls: u64) -> Nanos {
        nanos(self.whole, calls)
    }

    /// What so many calls, with so many others directly inside them, add to their self time.
    pub fn in_self_time(self, calls: u64, children: u64) -> Nanos {
        nanos(self.inside, calls) + nanos(self.whole.saturating_sub(self.inside), children)
    }
}

fn nanos(picos: u64, times: u64) -> Nanos {
    Nanos((u128::from(picos) * u128::from(times) / 1000).try_into().unwrap_or(u64::MAX))
}

/// Records empty calls in a ring that nobody reads. So it also tells of a slow clock or a debug build.
fn measure() -> Option<[u64; 2]> {
    const CALLS: u64 = 128;
    let block = Arc::new(Block::in_memory(256).ok()?);
    let mut writer = Writer::new(NewTrack::new(block, String::new(), None, Position(0)));
    let mut round = || {
        let began = clock::ticks();
        let inside = (0..CALLS).map(|_| empty_call(black_box(&mut writer)).0).sum();
        [clock::ticks().since(began), Ticks(inside)]
    };
    let mut rounds = [(); 9].map(|()| round());
    rounds.sort_unstable();
    let rate = clock::rate();
    Some(rounds[rounds.len() / 2].map(|ticks| rate.nanos(ticks).0.saturating_mul(1000) / CALLS))
}

/// Gives the length that it has recorded.
#[inline(never)]
fn empty_call(writer: &mut Writer) -> Ticks {
    let (word, start) = (SiteWord::on(SiteId::NONE, 1), clock::ticks());
    let mut group = writer.group();
    let token = group.open(word);
    group.start(word, start);
    group.publish();

    let stop = clock::ticks();
    let mut group = writer.group();
    let token = group.close(token);
    group.stop(token, Ending::Returned, stop);
    group.publish();
    stop.since(start)
}

/// How often a site was called, and how long a call took.
pub struct Load<Site> {
    pub site: Site,
    pub calls: u64,
    pub mean: Nanos,
}

/// The sites to leave out, so that at most `affordable` calls stay. The longer a call, the more it tells for its
/// cost, so those are kept first.
pub fn sites_to_leave_out<Site>(mut loads: Vec<Load<Site>>, mut affordable: u64) -> Vec<Load<Site>> {
    loads.order_by_key(|load| std::cmp::Reverse(load.mean));
    loads.retain(|load| {
        let fits = load.calls <= affordable;
        affordable -= if fits { load.calls } else { 0 };
        !fits
    });
    loads
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_calls_stay_and_so_do_rare_ones() {
        let loads = [("tiny", 900, 10), ("rare", 3, 5), ("long", 60, 9000), ("middling", 60, 300)];
        let loads = loads.map(|(site, calls, mean)| Load { site, calls, mean: Nanos(mean) });
        let left_out: Vec<&str> =
            sites_to_leave_out(loads.into(), 100).iter().map(|load| load.site).collect();
        assert_eq!(left_out, ["middling", "tiny"]);
    }
}
