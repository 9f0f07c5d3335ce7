//! The futures that have a limit and have not ended. Each shows readers what the ring may lose of it.
//!
//! A future never waits here: it only tries the locks.

use super::kept_polls::KeptPoll;
use super::slow;
use super::stuck::Stuck;
use crate::codec::BusyWord;
use crate::os::PerProcessOnce;
use crate::vocabulary::{Nanos, Position, SiteId, Slot, Ticks, TrackId, WorkId};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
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

static HAS_BLACK_BOX: AtomicBool = AtomicBool::new(false);

pub fn set_black_box(is_there: bool) {
    HAS_BLACK_BOX.store(is_there, Relaxed);
}

#[inline]
pub fn has_black_box() -> bool {
    HAS_BLACK_BOX.load(Relaxed)
}

pub struct Pending {
    pub site: SiteId,
    pub id: WorkId,
    pub first_poll: Ticks,
    /// Where the poll began in which it was listed.
    listed_at: (TrackId, Position),
    pub stuck_limit: Option<Nanos>,
    was_reported: AtomicBool,
    /// A reader may hold it for longer than its future does.
    has_ended: AtomicBool,
    /// How many of its polls have stopped, and a [`BusyWord`] of their time.
    polls: AtomicU32,
    busy: AtomicU64,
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

/// A future's hold on its entry.
pub(super) struct Listed(Arc<Pending>);

impl Listed {
    #[inline(always)]
    pub fn entry(&self) -> &Pending {
        &self.0
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.has_ended.store(true, Relaxed);
    }
}

impl Pending {
    /// It stays listed until the result is dropped. `None` if every list is in use.
    pub(super) fn list(
        site: SiteId,
        id: WorkId,
        first_poll: Ticks,
        listed_at: (TrackId, Position),
        stuck_limit: Option<Nanos>,
    ) -> Option<Listed> {
        let (was_reported, has_ended, polls, busy, shown) = Default::default();
        let pending = Arc::new(Self {
            site,
            id,
            first_poll,
            listed_at,
            stuck_limit,
            was_reported,
            has_ended,
            polls,
            busy,
            shown,
        });
        let (lists, own) = (ALL.get()?, listed_at.0.0 as usize);
        let mut list = (0..LISTS).find_map(|offset| lists[(own + offset) % LISTS].try_lock().ok())?;
        if list.len() == list.capacity() {
            list.retain(|entry| entry.strong_count() > 0);
            // So that the next search is as far away as this one was long.
            let room = list.len() + 16;
            list.reserve(room);
            list.shrink_to(4 * room);
        }
        list.push(Arc::downgrade(&pending));
        Some(Listed(pending))
    }

    #[inline(always)]
    pub(super) fn count_polls(&self, polls: u32, busy: BusyWord) {
        self.polls.store(polls, Relaxed);
        self.busy.store(busy.0, Relaxed);
    }

    /// `None` if no poll of it has stayed pending yet.
    pub fn shown(&self) -> Option<MutexGuard<'_, Shown>> {
        lock_soon(&self.shown).filter(|shown| shown.last_number > 0)
    }

    /// Its polls and their time, if it has had more than it shows.
    pub fn beyond(&self, shown: &Shown) -> Option<(u32, Ticks)> {
        let polls = self.polls.load(Relaxed);
        (polls > shown.last_number).then(|| (polls, BusyWord(self.busy.load(Relaxed)).ticks()))
    }

    /// It changes with each poll.
    #[cfg(unix)]
    pub fn version(&self) -> (WorkId, u32, u32) {
        let shown = self.shown().map_or(0, |shown| shown.last_number);
        (self.id, self.polls.load(Relaxed), shown)
    }

    /// Once, if it is past its limit at `now`.
    pub fn take_stuck(&self, now: Ticks) -> Option<Stuck> {
        let age = slow::watched_time(self.first_poll, now);
        let limit =
            self.stuck_limit.filter(|&limit| age > limit && !self.was_reported.swap(true, Relaxed))?;
        let last_poll = self.shown().map(|shown| (shown.last_poll.track, shown.last_poll.start));
        let (track, start) = last_poll.unwrap_or(self.listed_at);
        Some(Stuck { site: self.site, age, limit, track, start })
    }
}

/// All that `is_wanted`, in no order.
pub fn all(is_wanted: impl Fn(&Pending) -> bool) -> Vec<Arc<Pending>> {
    let is_wanted = |pending: &Arc<Pending>| !pending.has_ended.load(Relaxed) && is_wanted(pending);
    let mut found = Vec::new();
    for list in ALL.get().into_iter().flatten().filter_map(lock_soon) {
        found.extend(list.iter().filter_map(Weak::upgrade).filter(is_wanted));
    }
    found
}

/// A reader gives up in the end, since it may have interrupted the very thread that holds the lock.
fn lock_soon<T>(lock: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..100).find_map(|_| lock.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
}
