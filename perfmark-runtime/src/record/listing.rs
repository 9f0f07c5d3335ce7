//! How a future with a limit gets on the list of pending ones, and keeps its entry up to date.

use super::future::{FutureTask, Kept};
use super::hooks::HOOKS;
use super::kept_polls::KeptPoll;
use super::pending::{Listed, Pending};
use super::slow;
use super::thread::{self, with_writer};
use super::writer::Opened;
use crate::vocabulary::{Nanos, Ticks};

/// A wait is long if so many would use up the future's limit.
const LONG_WAITS_IN_LIMIT: u64 = 4;
const MOST_EARLIER_POLLS: usize = 12;

/// A poll with no future inside has at most so many slots, with its wake and its stop.
const SLOTS_OF_BARE_POLL: u32 = 5;
/// After so many of those in a row, more of them are only counted.
const BARE_POLLS_COPIED: u8 = 16;

/// A reader has an entry's lock only for a moment.
const TRIES: u32 = 64;

impl FutureTask {
    /// A poll has begun. A future can be stuck in its very first.
    pub(super) fn list_if_it_may_stick(&mut self, opened: Opened) {
        let is_due = |kept: &Kept| kept.stuck_limit.is_some() && kept.listed.is_none();
        if opened.token.is_open() && self.kept.as_deref().is_some_and(is_due) {
            self.list(opened);
        }
    }

    /// A poll has just stayed pending.
    #[inline(never)]
    pub(super) fn stay_listed(&mut self, opened: Opened) {
        let is_bare = thread::position().low_half().wrapping_sub(opened.token.start()) <= SLOTS_OF_BARE_POLL;
        match self.kept.as_deref() {
            Some(Kept { bare_polls: BARE_POLLS_COPIED, listed: Some(listed), .. }) if is_bare => {
                listed.entry().count_polls(self.polls, self.busy)
            }
            _ => self.show_last_poll(opened, is_bare),
        }
    }

    /// It has ended, and was slow. That poll shows what it awaited last.
    pub(super) fn keep_last_pending_poll(&mut self, listed: &Pending) {
        if let Some(shown) = (0..TRIES).find_map(|_| listed.shown.try_lock().ok()) {
            add_once(&mut self.kept().earlier_polls, &shown.last_poll);
        }
    }

    #[inline(never)]
    fn list(&mut self, opened: Opened) {
        let start = opened.token.start();
        let place = with_writer(|writer| (writer.ring.id(), writer.pen.position().latest_with(start)));
        let Some(listed_at) = place else { return };
        let stuck_limit = self.kept().stuck_limit;
        self.kept().listed = Pending::list(self.site.id(), self.id, self.first_poll, listed_at, stuck_limit);
        (HOOKS.watch_limits)(stuck_limit.is_some());
    }

    #[inline(never)]
    fn show_last_poll(&mut self, opened: Opened, is_bare: bool) {
        self.keep_tags_if_put_off(opened);
        if self.kept().listed.is_none() {
            self.list(opened);
        }
        let Some(kept) = self.kept.as_deref_mut() else { return };
        let Some(listed) = kept.listed.as_ref().map(Listed::entry) else { return };
        listed.count_polls(self.polls, self.busy);
        // If this fails, the next reader sees that the poll is an older one.
        let Some(mut shown) = (0..TRIES).find_map(|_| listed.shown.try_lock().ok()) else { return };

        let limit = kept.stuck_limit.unwrap_or(Nanos::MAX).0.min(self.limit as u64);
        let wait = shown.last_poll.slots.last().map(|stop| slow::watched_time(Ticks(stop.body), opened.time));
        let ends_long_wait = wait > Some(Nanos(limit / LONG_WAITS_IN_LIMIT))
            && kept.earlier_polls.len() + 2 <= MOST_EARLIER_POLLS;
        if ends_long_wait {
            add_once(&mut kept.earlier_polls, &shown.last_poll);
        }
        let is_kept = shown.last_poll.become_last(opened.token, self.id.short()).is_some();
        shown.last_number = if is_kept { self.polls } else { 0 };
        if ends_long_wait {
            add_once(&mut kept.earlier_polls, &shown.last_poll);
        }

        kept.bare_polls = if is_bare { BARE_POLLS_COPIED.min(kept.bare_polls + 1) } else { 0 };
        let (known_tags, known_polls) = (shown.tags.len(), shown.earlier_polls.len());
        shown.tags.extend_from_slice(&kept.tags[known_tags..]);
        shown.earlier_polls.extend_from_slice(&kept.earlier_polls[known_polls..]);
    }
}

fn add_once(polls: &mut Vec<KeptPoll>, poll: &KeptPoll) {
    if !poll.slots.is_empty()
        && polls.last().is_none_or(|last| (last.track, last.end) != (poll.track, poll.end))
    {
        polls.push(poll.clone());
    }
}
