//! The running calls that have a `stuck` limit, where another thread can see them.

use super::cells::{Cells, Lapping};
use super::hooks::HOOKS;
use super::site::Callsite;
use super::writer::Opened;
use super::{slow, thread};
use crate::vocabulary::{Nanos, Position, SiteId, Ticks, TrackId};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

/// Of more such calls inside each other, the outer ones are watched.
const PLACES: usize = 16;

/// A call that has gone on for longer than its limit.
pub struct Stuck {
    pub site: SiteId,
    pub age: Nanos,
    pub limit: Nanos,
    /// Where its start, or a poll's, was written.
    pub track: TrackId,
    pub start: Position,
}

#[derive(Default)]
struct Place {
    /// The call's start, or 0 while the place is free. It is written last.
    began: AtomicU64,
    limit: AtomicU64,
    /// The site, above the low half of the start's position.
    site_and_start: AtomicU64,
    /// The start of the last call here that was reported.
    reported: AtomicU64,
}

/// Those of one thread.
#[derive(Default)]
pub struct Deadlines([Place; PLACES]);

impl Deadlines {
    /// The calls that are past their limits at `now`, each only once.
    pub fn take_stuck(&self, track: TrackId, cells: Cells<'_>, now: Ticks) -> impl Iterator<Item = Stuck> {
        self.0.iter().filter_map(move |place| {
            let began = place.began.load(Acquire);
            let (limit, both) = (Nanos(place.limit.load(Acquire)), place.site_and_start.load(Acquire));
            let age = slow::watched_time(Ticks(began), now);
            let is_stuck = began != 0 && age > limit && place.began.load(Relaxed) == began;
            (is_stuck && place.reported.swap(began, Relaxed) != began).then(|| Stuck {
                site: SiteId((both >> 32) as u32),
                age,
                limit,
                track,
                start: cells.published().latest_with(both as u32),
            })
        })
    }
}

/// Keeps a call of this thread watched, until it is dropped.
pub struct Deadline {
    place: usize,
    began: Ticks,
}

impl Deadline {
    /// `None` unless the triggers are armed.
    #[inline(always)]
    pub(crate) fn new(site: &'static Callsite, opened: Opened, limit: Duration) -> Option<Self> {
        let is_wanted = limit != Duration::MAX && opened.token.is_open() && slow::is_watched();
        is_wanted.then(|| Self::set(site, opened, limit.into()))?
    }

    #[inline(never)]
    fn set(site: &'static Callsite, opened: Opened, limit: Nanos) -> Option<Self> {
        (HOOKS.watch_limits)(true);
        thread::with_ring(|ring| {
            let index = ring.deadlines.0.iter().position(|place| place.began.load(Relaxed) == 0)?;
            let place = &ring.deadlines.0[index];
            place.limit.store(limit.0, Release);
            place
                .site_and_start
                .store(u64::from(site.id().0) << 32 | u64::from(opened.token.start()), Release);
            place.began.store(opened.time.0, Release);
            Some(Self { place: index, began: opened.time })
        })?
    }
}

impl Drop for Deadline {
    #[inline(never)]
    fn drop(&mut self) {
        thread::with_ring(|ring| {
            // After a fork, the thread has another ring.
            let own =
                ring.deadlines.0.get(self.place).filter(|place| place.began.load(Relaxed) == self.began.0);
            own.inspect(|place| place.began.store(0, Release));
        });
    }
}
