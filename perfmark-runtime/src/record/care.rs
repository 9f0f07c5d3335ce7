//! Polls that take more than their two marks: those of a future with a limit, and all while wakes are recorded.

use super::future::FutureTask;
use super::hooks::HOOKS;
use super::kept_polls::KeptPoll;
use super::pending::Pending;
use super::slow;
use super::thread::with_writer;
use super::waker::{self, Relay};
use super::writer::Opened;
use crate::vocabulary::{Ending, Nanos, Slot, Ticks};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::Context;

/// The bits of the only limit with which a future needs no care, so that one comparison asks both questions.
static CAREFREE_LIMIT: AtomicU32 = AtomicU32::new(NOT_SET_UP);

// No limit has these bits, which are those of NaNs.
const NOT_SET_UP: u32 = u32::MAX;
const RECORDS_WAKES: u32 = u32::MAX - 1;

pub fn record_wakes(on: bool) {
    CAREFREE_LIMIT.store(if on { RECORDS_WAKES } else { f32::INFINITY.to_bits() }, Relaxed);
}

/// A wait is long if so many would use up the future's limit.
const LONG_WAITS_IN_LIMIT: u64 = 4;
const MOST_EARLIER_POLLS: usize = 12;

/// What a future has outside itself, since most futures need none of it.
#[derive(Default)]
pub(super) struct Kept {
    /// They are ready to follow a declaration.
    pub tags: Vec<Slot>,
    /// Its first few polls with links, and those around its first few long waits.
    pub earlier_polls: Vec<KeptPoll>,
    /// When its last poll stopped.
    idle_since: Ticks,
    pub stuck_limit: Option<Nanos>,
    pub listed: Option<Arc<Pending>>,
    relay: Option<Arc<Relay>>,
}

impl FutureTask {
    #[inline(always)]
    pub(crate) fn needs_care(&self) -> bool {
        self.limit.to_bits() != CAREFREE_LIMIT.load(Relaxed)
    }

    /// `poll` returns whether the future is ready.
    #[inline(never)]
    pub(crate) fn poll_with_care(
        &mut self,
        cx: &mut Context<'_>,
        poll: &mut dyn FnMut(&mut Context<'_>) -> bool,
    ) {
        let mut relay = self.kept.as_mut().and_then(|kept| kept.relay.take());
        let opened = match &relay {
            Some(relay) => self.enter_after(relay.take_wake()),
            None => self.enter(),
        };
        let ends_long_wait = self.has_limit() && self.begin_listed_poll(opened);
        let watches_waker = CAREFREE_LIMIT.load(Relaxed) == RECORDS_WAKES
            && opened.token.is_open()
            && !waker::is_watched(cx.waker());
        let on_panic = Unwinding { task: self, opened };
        let is_ready = if watches_waker { waker::lend(&mut relay, cx.waker(), poll) } else { poll(cx) };
        std::mem::forget(on_panic);
        if is_ready {
            return self.leave(opened, Ending::Returned);
        }
        self.leave(opened, Ending::Pending);
        if watches_waker && relay.is_some() {
            self.kept().relay = relay;
        }
        if self.has_limit() && opened.token.is_open() {
            self.show_last_poll(opened, ends_long_wait);
        }
    }

    /// Returns whether the poll ends a long wait. The polls on both sides of that are kept.
    fn begin_listed_poll(&mut self, opened: Opened) -> bool {
        let Some(kept) = self.kept.as_deref_mut() else { return false };
        let Some(listed) = &kept.listed else {
            // A future can be stuck in its first poll.
            if kept.stuck_limit.is_some() && opened.token.is_open() {
                self.list(opened);
            }
            return false;
        };
        listed.polls.store(self.polls, Relaxed);
        let limit = kept.stuck_limit.unwrap_or(Nanos::MAX).0.min(self.limit as u64);
        let is_long = slow::watched_time(kept.idle_since, opened.time).0 > limit / LONG_WAITS_IN_LIMIT
            && kept.earlier_polls.len() + 2 <= MOST_EARLIER_POLLS;
        if is_long && let Ok(shown) = listed.shown.try_lock() {
            add_once(&mut kept.earlier_polls, &shown.last_poll);
        }
        is_long
    }

    #[inline(never)]
    fn list(&mut self, opened: Opened) {
        let start = opened.token.start();
        let place = with_writer(|writer| (writer.ring.id(), writer.pen.position().latest_with(start)));
        let Some(listed_at) = place else { return };
        let stuck_limit = self.kept().stuck_limit;
        let pending = Arc::new(Pending {
            site: self.site.id(),
            id: self.id,
            first_poll: self.first_poll,
            listed_at,
            stuck_limit,
            was_reported: AtomicBool::new(false),
            polls: self.polls.into(),
            shown: Default::default(),
        });
        self.kept().listed = pending.add_to_a_list().then_some(pending);
        (HOOKS.watch_limits)(stuck_limit.is_some());
    }

    #[inline(never)]
    fn show_last_poll(&mut self, opened: Opened, ends_long_wait: bool) {
        if self.kept().listed.is_none() {
            self.list(opened);
        }
        let Some(Kept { tags, earlier_polls, idle_since, listed: Some(listed), .. }) =
            self.kept.as_deref_mut()
        else {
            return;
        };
        // A reader has it only for a moment. If this fails, the next reader sees that the poll is an older one.
        let Some(mut shown) = (0..64).find_map(|_| listed.shown.try_lock().ok()) else { return };
        let is_kept = shown.last_poll.become_last(opened.token, self.id.short()).is_some();
        shown.last_number = if is_kept { self.polls } else { 0 };
        *idle_since = shown.last_poll.slots.last().map_or(opened.time, |stop| Ticks(stop.body));
        if ends_long_wait {
            add_once(earlier_polls, &shown.last_poll);
        }
        let (known_tags, known_polls) = (shown.tags.len(), shown.earlier_polls.len());
        shown.tags.extend_from_slice(&tags[known_tags..]);
        shown.earlier_polls.extend_from_slice(&earlier_polls[known_polls..]);
    }
}

fn add_once(polls: &mut Vec<KeptPoll>, poll: &KeptPoll) {
    if !poll.slots.is_empty()
        && polls.last().is_none_or(|last| (last.track, last.end) != (poll.track, poll.end))
    {
        polls.push(poll.clone());
    }
}

/// Ends the slice of a poll that panics.
struct Unwinding<'a> {
    task: &'a mut FutureTask,
    opened: Opened,
}

impl Drop for Unwinding<'_> {
    fn drop(&mut self) {
        self.task.leave(self.opened, Ending::Panicked);
    }
}
