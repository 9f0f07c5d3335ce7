//! The scheduler's switches and the cgroup's throttling, as far back as they are kept.

use super::schedule::Followed;
use super::{Limits, registry};
use crate::chunk::{Causes, Throttle, Track};
use crate::os::scheduler::{SwitchLog, TELLS_OF_THREADS};
use crate::os::{Inherit, PerProcess, Quota};
use crate::record::clock;
use crate::vocabulary::{Anchor, Nanos, TrackId};
use std::collections::{BTreeMap, VecDeque};

/// The kernel locks each log in memory, and the program may need some of that allowance itself.
const MOST_LOGS: usize = 64;
/// Each sample of a thread that has run reads a file.
const MOST_SAMPLED: usize = 128;
const THROTTLES_KEPT: usize = 4096;
/// A quota may be set, or the process moved, while it runs.
const BETWEEN_SEARCHES_FOR_QUOTA: Nanos = Nanos(1_000_000_000);

static WATCH: PerProcess<Watch> = PerProcess::new();

#[derive(Default)]
struct Watch {
    live: BTreeMap<TrackId, Followed>,
    /// Oldest first, and how many switches they have in all.
    ended: VecDeque<(TrackId, Followed)>,
    switches_of_ended: usize,
    shortfall: Option<String>,
    quota: Option<Quota>,
    searched_at: Nanos,
    /// The quota's counter, and when it was read.
    throttled: Option<(Nanos, Anchor)>,
    throttles: VecDeque<Throttle>,
}

impl Inherit for Watch {}

/// For each live thread, and a few times as many for all that have ended.
fn switches_kept() -> usize {
    if Limits::current().keeps_all { 1 << 18 } else { 1 << 13 }
}

/// Begins to follow new threads, and takes in what has happened. Only perfmark's own thread calls it.
pub fn look() {
    if !TELLS_OF_THREADS {
        return;
    }
    if !Limits::current().records_causes {
        return *WATCH.lock() = Watch::default();
    }
    let threads: BTreeMap<TrackId, u64> =
        registry::live().iter().filter_map(|ring| Some((ring.id(), ring.thread_id()?))).collect();
    let mut watch = WATCH.lock();
    watch.look();
    watch.let_go_of_ended(&threads);
    let new: Vec<_> = threads.iter().filter(|(track, _)| !watch.live.contains_key(track)).collect();
    let logs = watch.live.values().filter(|followed| followed.has_log()).count();
    let mut sampled = watch.live.len() - logs;
    drop(watch);
    for (number, (&track, &thread)) in (logs..).zip(new) {
        let too_many = || Err(format!("only {MOST_LOGS} threads at a time get a log"));
        let log = if number < MOST_LOGS { SwitchLog::open(thread) } else { too_many() };
        let refusal = log.as_ref().err().cloned();
        sampled += usize::from(log.is_err());
        if sampled > MOST_SAMPLED
            && let Some(refusal) = refusal
        {
            WATCH.lock().shortfall =
                Some(format!("{refusal}, and only {MOST_SAMPLED} at a time are sampled"));
            break;
        }
        if let Some(followed) = Followed::new(thread, log.ok()) {
            let mut watch = WATCH.lock();
            watch.live.insert(track, followed);
            watch.shortfall = refusal.or(watch.shortfall.take());
        }
    }
}

/// Of these tracks, which are by id. `None` unless the process records causes.
pub fn read(tracks: &[Track]) -> Option<Causes> {
    read_some(|id| tracks.binary_search_by_key(&id, |track| track.about.id).is_ok(), Nanos::ZERO)
}

/// The same of all tracks, from `since` on.
pub fn read_all(since: Nanos) -> Option<Causes> {
    read_some(|_| true, since)
}

fn read_some(is_wanted: impl Fn(TrackId) -> bool, since: Nanos) -> Option<Causes> {
    let mut watch = Limits::current().records_causes.then(|| WATCH.lock())?;
    if !TELLS_OF_THREADS {
        return Some(Causes { shortfall: SwitchLog::open(0).err(), ..Causes::default() });
    }
    watch.look();
    let all = watch.live.iter().chain(watch.ended.iter().map(|(track, followed)| (track, followed)));
    let wanted = all.filter(|(track, _)| is_wanted(**track));
    Some(Causes {
        schedules: wanted.filter_map(|(&track, followed)| Some((track, followed.schedule(since)?))).collect(),
        throttles: watch
            .throttles
            .iter()
            .filter(|throttle| throttle.between[1].nanos >= since)
            .copied()
            .collect(),
        shortfall: watch.shortfall.clone(),
    })
}

impl Watch {
    fn look(&mut self) {
        let rate = clock::rate();
        self.live.values_mut().for_each(|followed| followed.look(rate, switches_kept()));
        self.look_at_quota(clock::now());
    }

    fn let_go_of_ended(&mut self, live: &BTreeMap<TrackId, u64>) {
        /// What a thread counts as beside its switches.
        const BOOKKEEPING: usize = 8;
        let ended: Vec<TrackId> =
            self.live.keys().copied().filter(|track| !live.contains_key(track)).collect();
        for (track, mut followed) in ended.iter().filter_map(|track| self.live.remove_entry(track)) {
            followed.end();
            self.switches_of_ended += followed.len() + BOOKKEEPING;
            self.ended.push_back((track, followed));
        }
        while self.switches_of_ended > 8 * switches_kept()
            && let Some((_, oldest)) = self.ended.pop_front()
        {
            self.switches_of_ended -= oldest.len() + BOOKKEEPING;
        }
    }

    fn look_at_quota(&mut self, now: Anchor) {
        if self.quota.is_none() && now.nanos - self.searched_at >= BETWEEN_SEARCHES_FOR_QUOTA {
            (self.quota, self.searched_at) = (Quota::find(), now.nanos);
        }
        let throttled = self.quota.as_ref().and_then(Quota::throttled);
        self.quota.take_if(|_| throttled.is_none());
        let earlier = std::mem::replace(&mut self.throttled, throttled.map(|throttled| (throttled, now)));
        if let Some((throttled, (before, then))) = throttled.zip(earlier)
            && throttled > before
        {
            self.throttles.push_back(Throttle { between: [then, now], amount: throttled - before });
            self.throttles.drain(..self.throttles.len().saturating_sub(THROTTLES_KEPT));
        }
    }
}
