//! The futures that have a limit and have not ended. Each shows readers what the ring may lose of it.
//!
//! A future never waits here: it only tries the locks.

use super::kept_polls::KeptPoll;
use super::slow;
use super::stuck::Stuck;
use crate::os::PerProcessOnce;
use crate::vocabulary::{Nanos, Position, SiteId, Slot, Ticks, TrackId, WorkId};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

const LISTS: usize = 16;

/// A future that ends leaves its entry behind, for the next one that finds the list full.
type List = Mutex<Vec<Weak<Pending>>>;

static ALL: PerProcessOnce<[List; LISTS]> = PerProcessOnce::new();

/// Once in each process, before its first mark.
pub fn begin() {
    if ALL.get().is_none() {
        ALL.set(Default::default());
    }
}

pub struct Pending {
    pub site: SiteId,
    pub id: WorkId,
    pub first_poll: Ticks,
    /// Where the poll began in which it was listed.
    pub listed_at: (TrackId, Position),
    pub stuck_limit: Option<Nanos>,
    pub(super) was_reported: AtomicBool,
    /// How many of its polls have begun.
    pub(super) polls: AtomicU32,
    pub(super) shown: Mutex<Shown>,
}

#[derive(Clone, Default)]
pub struct Shown {
    /// They are ready to follow a declaration.
    pub tags: Vec<Slot>,
    pub earlier_polls: Vec<KeptPoll>,
    pub last_poll: KeptPoll,
    /// The number of that poll, or 0 if there is none.
    pub(super) last_number: u32,
}

impl Pending {
    /// Returns false if every list is in use.
    pub(super) fn add_to_a_list(self: &Arc<Self>) -> bool {
        let Some(lists) = ALL.get() else { return false };
        let own = self.listed_at.0.0 as usize;
        let free = (0..LISTS).find_map(|offset| lists[(own + offset) % LISTS].try_lock().ok());
        let Some(mut list) = free else { return false };
        if list.len() == list.capacity() {
            list.retain(|entry| entry.strong_count() > 0);
            // So that the next search is as far away as this one was long.
            let room = list.len() + 16;
            list.reserve(room);
            list.shrink_to(4 * room);
        }
        list.push(Arc::downgrade(self));
        true
    }

    /// What it shows, and whether that has its latest poll. `None` if it has none yet.
    pub fn shown(&self) -> Option<(MutexGuard<'_, Shown>, bool)> {
        let shown = lock_soon(&self.shown).filter(|shown| shown.last_number > 0)?;
        let is_latest = shown.last_number == self.polls.load(Relaxed);
        Some((shown, is_latest))
    }

    /// It changes with each poll.
    pub fn version(&self) -> (WorkId, u32, u32) {
        let shown = self.shown().map_or(0, |(shown, _)| shown.last_number);
        (self.id, self.polls.load(Relaxed), shown)
    }

    /// Once, if it is past its limit at `now`.
    pub fn take_stuck(&self, now: Ticks) -> Option<Stuck> {
        let age = slow::watched_time(self.first_poll, now);
        let limit =
            self.stuck_limit.filter(|&limit| age > limit && !self.was_reported.swap(true, Relaxed))?;
        let last_poll = self.shown().map(|(shown, _)| (shown.last_poll.track, shown.last_poll.start));
        let (track, start) = last_poll.unwrap_or(self.listed_at);
        Some(Stuck { site: self.site, age, limit, track, start })
    }
}

/// All that `is_wanted`, in no order.
pub fn all(is_wanted: impl Fn(&Pending) -> bool) -> Vec<Arc<Pending>> {
    let mut found = Vec::new();
    for list in ALL.get().into_iter().flatten().filter_map(lock_soon) {
        found.extend(list.iter().filter_map(Weak::upgrade).filter(|pending| is_wanted(pending)));
    }
    found
}

/// A reader gives up in the end, since it may have interrupted the very thread that holds the lock.
fn lock_soon<T>(lock: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..100).find_map(|_| lock.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
}
