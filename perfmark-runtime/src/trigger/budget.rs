//! The budget: muting the sites that cost more than they tell, and letting them back.
//!
//! The watcher does all of it, from how far each ring has come and a sample of its newest marks. A muted site is
//! off as by the filter, so recording threads have nothing more to do.

use crate::codec::{Items, Stamp};
use crate::record::cells::Lapping;
use crate::record::cost::{CallCost, Load, sites_to_leave_out};
use crate::record::{Ring, clock, switch};
use crate::store::{Limits, registry};
use crate::vocabulary::{Nanos, Position, SiteId, SiteKind, Ticks, TrackId};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A thread may spend the budget's share of this time, however quickly.
const WINDOW: Duration = Duration::from_millis(100);
/// How long muted sites must stay within the budget to be let back.
const TRIAL: Duration = Duration::from_millis(300);
/// A trial that fails costs a window's allowance, and what is spent until the watcher looks. Trials are so rare
/// that this takes a quarter of the budget.
const TRIALS_APART: f64 = 4.0;
const SAMPLED_SLOTS: u64 = 4096;

/// The bits of an `f64`, which is 0 without a budget.
static SHARE: AtomicU64 = AtomicU64::new(0);

pub fn set_share(share: f64) {
    SHARE.store(share.to_bits(), Relaxed);
}

pub struct Budget {
    /// When each ring's window began, and where it stood.
    windows: BTreeMap<TrackId, (Instant, Position)>,
    last_look: Instant,
    muted: BTreeSet<SiteId>,
    on_trial: BTreeSet<SiteId>,
    /// When the next trial begins, or the present one ends.
    due: Instant,
}

impl Budget {
    pub fn new() -> Self {
        let now = Instant::now();
        let (muted, on_trial) = Default::default();
        Self { windows: BTreeMap::new(), last_look: now, muted, on_trial, due: now }
    }

    /// It is called each `period`.
    pub fn look(&mut self, period: Duration) {
        let (share, now) = (f64::from_bits(SHARE.load(Relaxed)), Instant::now());
        let before = (self.muted.clone(), self.on_trial.clone());
        if share == 0.0 {
            *self = Self::new();
        } else {
            let too_costly = self.too_costly(share, now);
            let pause = (period + WINDOW.mul_f64(share)).mul_f64(TRIALS_APART / share);
            self.step(too_costly, now, pause);
        }
        let has_changed = before.0 != self.muted || before.1 != self.on_trial;
        if has_changed && switch::lock().mute(&self.muted, &self.on_trial) {
            #[cfg(unix)]
            crate::store::black_box::with(|black_box| black_box.note_sites());
        }
    }

    fn step(&mut self, too_costly: BTreeSet<SiteId>, now: Instant, pause: Duration) {
        if !too_costly.is_subset(&self.muted) {
            self.on_trial.retain(|site| !too_costly.contains(site));
            self.muted.extend(too_costly);
            self.due = now + if self.on_trial.is_empty() { pause } else { TRIAL };
        } else if now >= self.due && self.on_trial.is_empty() {
            self.on_trial = std::mem::take(&mut self.muted);
            self.due = now + TRIAL;
        } else if now >= self.due {
            self.on_trial.clear();
            self.due = now + pause;
        }
    }

    /// The sites to mute for the sake of the threads that have spent their allowance.
    fn too_costly(&mut self, share: f64, now: Instant) -> BTreeSet<SiteId> {
        let limits = Limits::current();
        let Some(cost) = CallCost::of_this_process(limits.keeps_totals, limits.has_history()) else {
            return BTreeSet::new();
        };
        let calls_within = |time: Duration| time.as_secs_f64() * share * 1e12 / cost.whole as f64;
        let last_look = std::mem::replace(&mut self.last_look, now);
        let earlier = std::mem::take(&mut self.windows);
        let mut too_costly = BTreeSet::new();
        for ring in registry::live() {
            let end = ring.cells().published();
            let window = earlier.get(&ring.id()).copied();
            let (since, start) = window.unwrap_or_else(|| (last_look, ring.about().floor));
            let (slots, elapsed) = (end.since(start), now - since);
            let allowance = calls_within(elapsed.max(WINDOW));
            // A call takes two slots or more, so most rings need no closer look.
            let sample = (slots as f64 / 2.0 > allowance).then(|| Sample::of(&ring, start, end));
            let over = sample.filter(|sample| sample.calls_among(slots) > allowance);
            let begins_anew = over.is_some() || elapsed >= WINDOW;
            self.windows.insert(ring.id(), if begins_anew { (now, end) } else { (since, start) });
            let Some(sample) = over else { continue };

            // Half, since the thread gets faster and so calls the other sites more often.
            let affordable = calls_within(elapsed) / 2.0 * sample.slots as f64 / slots as f64;
            let loads = sample.loads();
            // One that was muted before need not wait until it alone is too much again.
            let is_short = |load: &&Load<SiteId>| calls_within(load.mean.into()) < 1.0;
            let failed = loads.iter().filter(is_short).map(|load| load.site);
            too_costly.extend(failed.filter(|site| self.on_trial.contains(site)));
            too_costly.extend(sites_to_leave_out(loads, affordable as u64).iter().map(|load| load.site));
        }
        too_costly
    }
}

/// The calls and polls that lie wholly among a ring's newest slots.
struct Sample {
    slots: u64,
    /// Their number and their time.
    sites: BTreeMap<SiteId, (u64, Ticks)>,
}

impl Sample {
    fn of(ring: &Ring, start: Position, end: Position) -> Self {
        let (cells, mut slots) = (ring.cells(), Vec::new());
        // The writer has gone on since `end`, and may have lapped that.
        let newest = cells.published();
        let wanted = end.since(start).min(SAMPLED_SLOTS).min(cells.capacity() / 2);
        let first = cells.copy_intact(newest.back(wanted)..newest, &mut slots);
        let mut sites: BTreeMap<SiteId, (u64, Ticks)> = BTreeMap::new();
        let mut open: Vec<(SiteId, Ticks)> = Vec::new();
        for (_, mark) in Items::new(first, &slots).marks() {
            let Some(Stamp::Ticks(time)) = mark.stamp() else { continue };
            if mark.opens() {
                open.push((mark.site(), time));
            } else if mark.closes().is_some()
                && let Some((site, began)) = open.pop().filter(|&(site, _)| site == mark.site())
            {
                let (calls, sum) = sites.entry(site).or_default();
                *calls += 1;
                sum.0 = sum.0.saturating_add(time.since(began).0);
            }
        }
        Self { slots: (slots.len() as u64).max(1), sites }
    }

    fn calls_among(&self, slots: u64) -> f64 {
        let calls: u64 = self.sites.values().map(|&(calls, _)| calls).sum();
        calls as f64 * slots as f64 / self.slots as f64
    }

    /// Of the sites that may be muted. A limit must be watched, and a linked task holds a trace together.
    fn loads(&self) -> Vec<Load<SiteId>> {
        let (rate, switch) = (clock::rate(), switch::lock());
        let may_be_muted = |id: SiteId| {
            let site = id.index().and_then(|index| switch.sites.get(index));
            site.is_some_and(|site| !site.has_limit && site.kind != SiteKind::Linked)
        };
        let sites = self.sites.iter().filter(|&(&site, _)| may_be_muted(site));
        sites
            .map(|(&site, &(calls, sum))| Load { site, calls, mean: Nanos(rate.nanos(sum).0 / calls) })
            .collect()
    }
}
