//! What a traced future remembers between polls, and the marks that it writes.

use super::carrying::Parked;
use super::hooks::HOOKS;
use super::kept_polls::{KeptPoll, StoppingPoll};
use super::kept_tags::KeptTags;
use super::pending::{self, Listed};
use super::site::{Callsite, NOWHERE};
use super::thread::{Edge, hand_over, record, try_record_poll, try_record_stop, with_writer};
use super::waker::Relay;
use super::writer::Opened;
use super::{Group, context, pace, slow};
use crate::codec::{BusyWord, LinkEnd, Progress, Sink, SiteWord, Stamp, Wake};
use crate::vocabulary::{Ending, Nanos, SiteKind, Slot, Ticks, Value, WorkId};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

/// The state of a traced future. Every byte here is added to the user's future.
pub struct FutureTask {
    /// [`NOWHERE`] if the future is not recorded, or has ended.
    pub(super) site: &'static Callsite,
    /// `NONE` until the future is declared or polled.
    pub(super) id: WorkId,
    pub(super) first_poll: Ticks,
    pub(super) busy: BusyWord,
    pub(super) polls: u32,
    /// For `slow`, in nanoseconds. It is finite if the future has any limit.
    pub(super) limit: f32,
    /// `drop` frees it out of line, so that a future without it pays one test.
    pub(super) kept: ManuallyDrop<Option<Box<Kept>>>,
}

/// What a future has outside itself, since most futures need none of it.
#[derive(Default)]
pub(super) struct Kept {
    /// They are ready to follow a declaration.
    pub tags: Vec<Slot>,
    /// Its first few polls with links, and those around its first few long waits.
    pub earlier_polls: Vec<KeptPoll>,
    /// How many of its latest polls in a row had nothing inside.
    pub bare_polls: u8,
    pub stuck_limit: Option<Nanos>,
    pub listed: Option<Listed>,
    pub relay: Option<Arc<Relay>>,
    /// Between polls, if it has one.
    pub context: Option<Parked>,
}

#[cfg(feature = "tower")]
impl Kept {
    /// It keeps the memory of its tags.
    pub fn clear(&mut self) {
        let mut tags = std::mem::take(&mut self.tags);
        tags.clear();
        *self = Self { tags, ..Self::default() };
    }
}

/// In place of `NONE`, it keeps a first poll off the fast path.
const NOT_DECLARED: WorkId = WorkId(u64::MAX);

/// The first so many polls with links are kept.
const POLLS_KEPT: usize = 4;

impl FutureTask {
    /// No constant, since in Rust 1.89 one cannot refer to a site.
    #[inline(always)]
    pub fn off() -> Self {
        Self {
            site: &NOWHERE,
            id: WorkId::NONE,
            first_poll: Ticks(0),
            busy: BusyWord::ZERO,
            polls: 0,
            limit: f32::INFINITY,
            kept: ManuallyDrop::new(None),
        }
    }

    #[inline(always)]
    pub fn new(site: &'static Callsite) -> Self {
        let mut task = Self::off();
        if site.may_be_on() {
            task.site = site;
        }
        task
    }

    #[inline(always)]
    pub fn slow(mut self, limit: Duration) -> Self {
        self.limit = limit.as_secs() as f32 * 1e9 + limit.subsec_nanos() as f32;
        self
    }

    /// It comes after [`slow`](Self::slow), and before [`declare`](Self::declare).
    #[inline]
    pub fn stuck(mut self, limit: Duration) -> Self {
        if self.is_live() {
            self.limit = self.limit.min(f32::MAX);
            self.id = NOT_DECLARED;
            self.kept().stuck_limit = Some(limit.into());
        }
        self
    }

    /// Records now what is only known now: the tags, and for a linked future the send, whose id the
    /// future takes as its own.
    #[inline(never)]
    pub fn declare(mut self, sub: Option<&str>, tags: &[Value<'_>]) -> Self {
        let Some(word) = self.site.word() else { return Self::off() };
        let declared = record(Edge::Opening, 1 + tags.len() as u64, |group, time| {
            let id = group.next_id();
            if self.site.kind == SiteKind::Linked {
                group.send_link(word, LinkEnd { id, by_user: false }, Stamp::Ticks(time));
            }
            group.declare(word, id, false);
            let first_tag = group.position();
            group.describe(word, sub, tags);
            (id, first_tag..group.position())
        });
        let Some((id, description)) = declared else { return Self::off() };
        self.id = id;
        hand_over();
        if context::is_used() && self.site.kind == SiteKind::Linked {
            self.inherit_context();
        }
        if self.has_limit() && !description.is_empty() && self.keeps_tags_at_once() {
            self.keep_tags(&KeptTags::at(description));
        }
        self
    }

    /// With no setting, a future allocates only once it stays pending. It then looks for its tags in the ring.
    fn keeps_tags_at_once(&self) -> bool {
        slow::is_watched() || pending::has_black_box() || self.kept.is_some()
    }

    pub(super) fn keep_tags_if_put_off(&mut self, opened: Opened) {
        if !self.keeps_tags_at_once() {
            KeptTags::of_declaration(self.id, opened.token).inspect(|tags| self.keep_tags(tags));
        }
    }

    #[inline(always)]
    fn is_live(&self) -> bool {
        !std::ptr::eq(self.site, &NOWHERE)
    }

    /// For one that was not polled yet.
    fn is_declared(&self) -> bool {
        self.id != WorkId::NONE && self.id != NOT_DECLARED
    }

    #[inline(always)]
    fn was_polled(&self) -> bool {
        self.polls > 0
    }

    #[inline(always)]
    fn progress(&self) -> Progress<Ticks, BusyWord> {
        Progress { id: self.id, polls: self.polls.into(), first_poll: self.first_poll, busy: self.busy }
    }

    /// Begins a poll, if that takes nothing out of the ordinary.
    ///
    /// Unlike a call's, a poll's fast path is inlined: it has more to carry, and the code of a future
    /// is large anyway.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn try_enter(&mut self) -> Option<Opened> {
        self.enter_fast(false, None)
    }

    /// Begins a poll in any case. While the site is off, polls are counted but not recorded.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn enter(&mut self, wake: Option<Wake<Ticks>>) -> Opened {
        self.enter_fast(true, wake).unwrap_or_else(|| self.enter_general(&wake))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn enter_fast(&mut self, is_general: bool, wake: Option<Wake<Ticks>>) -> Option<Opened> {
        let word = self.site.raw_word();
        if !word.is_on() {
            (!self.is_live()).then_some(Opened::NONE)
        } else if self.polls as i32 > 0 {
            // The count is far from its end, so it need not saturate.
            try_record_poll(
                is_general,
                #[inline(always)]
                |group| {
                    group.open_now(
                        word,
                        #[inline(always)]
                        |group, time| self.write_later_poll(group, word, time, wake),
                    )
                },
            )
        } else if self.id == WorkId::NONE {
            try_record_poll(
                is_general,
                #[inline(always)]
                |group| {
                    group.open_now(
                        word,
                        #[inline(always)]
                        |group, time| {
                            self.id = group.next_id();
                            self.write_first_poll(group, word, false, time);
                        },
                    )
                },
            )
        } else {
            None
        }
    }

    #[inline(always)]
    fn write_first_poll(&mut self, group: &mut Group<'_>, word: SiteWord, declared: bool, time: Ticks) {
        self.first_poll = time;
        self.polls = 1;
        group.first_poll(word, self.id, declared, time);
    }

    #[inline(always)]
    pub(super) fn write_later_poll(
        &mut self,
        group: &mut Group<'_>,
        word: SiteWord,
        time: Ticks,
        wake: Option<Wake<Ticks>>,
    ) {
        let progress = self.progress();
        self.polls += 1;
        group.later_poll(word, progress, time);
        if let Some(wake) = wake {
            group.woken(wake);
        }
        group.work_for(progress.id);
    }

    #[inline(never)]
    fn enter_general(&mut self, wake: &Option<Wake<Ticks>>) -> Opened {
        let site = self.site;
        let parked = self.unpark();
        let mut write = |group: &mut Group<'_>, word: SiteWord, time: Ticks| {
            let opened = Opened { token: group.open(word), time };
            if self.was_polled() {
                self.polls = self.polls.min(u32::MAX - 1);
                self.write_later_poll(group, word, time, *wake);
                return opened;
            }
            let declared = self.is_declared();
            if declared {
                group.work_for(self.id);
            } else {
                self.id = group.next_id();
            }
            self.write_first_poll(group, word, declared, time);
            if site.kind == SiteKind::Linked {
                group.join_sender(word, self.id, time);
            }
            opened
        };
        let opened =
            site.word().and_then(|word| record(Edge::Opening, 2, |group, time| write(group, word, time)));
        if site.kind == SiteKind::Linked {
            hand_over();
        }
        let opened = opened.unwrap_or_else(|| {
            if !self.was_polled() {
                self.leave_totals();
                self.site = &NOWHERE;
            }
            self.polls = self.polls.saturating_add(1);
            Opened::NONE
        });
        if let Some(context) = parked {
            self.resume_context(context, opened);
        }
        opened
    }

    /// A poll that added tags takes the general path, since they are on top of the writer's stack.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn leave(&mut self, opened: Opened, ending: Ending) {
        if ending == Ending::Panicked {
            self.leave_general(opened, ending);
        } else if !opened.token.is_open() {
            if ending == Ending::Returned && self.is_live() {
                self.end_between_polls(Some(ending));
            }
        } else if let Some(time) = try_record_stop(
            ending,
            #[inline(always)]
            |group| {
                let time = group.close_now(opened.token)?;
                group.poll_stop(opened.token, self.id.short(), ending, time);
                Some(time)
            },
        ) {
            self.after_poll(opened, ending, time);
        } else {
            self.leave_general(opened, ending);
        }
    }

    #[inline(never)]
    fn leave_general(&mut self, opened: Opened, ending: Ending) {
        if !opened.token.is_open() {
            return self.end_between_polls(Some(ending));
        }
        self.stop_poll(opened, ending, |task, time| task.after_poll(opened, ending, time));
    }

    #[inline(always)]
    pub(super) fn stop_poll(
        &mut self,
        opened: Opened,
        ending: Ending,
        afterwards: impl FnOnce(&mut Self, Ticks),
    ) {
        let context =
            (context::is_used() && ending == Ending::Pending).then(|| context::suspend(opened.token));
        let stopping = (ending == Ending::Pending && self.has_limit()).then(|| self.keep_from_poll(opened));
        let written = record(Edge::Closing, 1, |group, time| {
            let (token, stop) = (group.close(opened.token), group.position());
            group.poll_stop(token, self.id.short(), ending, time);
            (stop, time)
        });
        if ending == Ending::Pending {
            hand_over();
        }
        if let Some((stopping, (stop, _))) = stopping.flatten().zip(written)
            && let Some(poll) = stopping.stopped(stop)
        {
            self.kept().earlier_polls.push(poll);
        }
        afterwards(self, written.map_or(opened.time, |(_, time)| time));
        if let Some(context) = context.flatten() {
            self.park(context);
        }
    }

    /// Keeps the tags of a poll that is about to stop, and gives the poll if it is to be kept too.
    #[inline(never)]
    fn keep_from_poll(&mut self, opened: Opened) -> Option<StoppingPoll> {
        self.keep_tags_if_put_off(opened);
        KeptTags::of_poll(opened.token).inspect(|tags| self.keep_tags(tags));
        let has_room = self.kept.as_ref().is_none_or(|kept| kept.earlier_polls.len() < POLLS_KEPT);
        has_room.then(|| StoppingPoll::if_linked(opened.token))?
    }

    #[cold]
    fn keep_tags(&mut self, tags: &KeptTags) {
        if !tags.is_empty() {
            tags.append_to(&mut self.kept().tags);
        }
    }

    /// It allocates, so the writer must not be in use: the allocator may be traced.
    pub(super) fn kept(&mut self) -> &mut Kept {
        self.kept.get_or_insert_default()
    }

    #[inline(always)]
    fn after_poll(&mut self, opened: Opened, ending: Ending, time: Ticks) {
        match ending {
            Ending::Pending => {
                self.busy.add(time.since(opened.time));
                if self.has_limit() {
                    self.stay_listed(opened);
                }
            }
            _ => self.finish(opened.token.start(), time),
        }
    }

    /// Ends a future that was cancelled (`None`), or whose last poll was not recorded.
    #[inline(never)]
    pub(crate) fn end_between_polls(&mut self, ending: Option<Ending>) {
        if !self.is_live() {
            return;
        }
        self.unpark();
        if !self.was_polled() {
            return self.leave_totals();
        }
        let written = record(Edge::Opening, 1, |group, time| {
            let position = group.position();
            group.future_end(self.site.word_even_if_off(), self.progress(), ending, time);
            group.work_for(self.id);
            (position.low_half(), time)
        });
        let (last_mark, time) = written.unwrap_or_default();
        self.finish(last_mark, time);
    }

    /// For one that will never have a recorded poll.
    fn leave_totals(&self) {
        if self.is_declared() && pace::keeps_totals() {
            with_writer(|writer| (HOOKS.never_polled)(writer.written(), self.id));
        }
    }

    /// `last_mark` is the low half of the position of its last poll, or of its end.
    #[inline(always)]
    fn finish(&mut self, last_mark: u32, time: Ticks) {
        if self.has_limit() {
            self.hold_to_limit(last_mark, time);
        }
        self.site = &NOWHERE;
    }

    #[inline(never)]
    fn hold_to_limit(&mut self, last_mark: u32, time: Ticks) {
        let listed = self.kept.as_mut().and_then(|kept| kept.listed.take());
        let took = slow::watched_time(self.first_poll, time);
        if took.0 as f32 > self.limit && self.is_live() {
            self.repeat_tags();
            listed.inspect(|listed| self.keep_last_pending_poll(listed.entry()));
            let polls = self.kept.as_ref().map_or(&[][..], |kept| &kept.earlier_polls);
            slow::report(self.site, took, Nanos(self.limit as u64), last_mark, polls);
        }
    }

    #[cold]
    pub(super) fn repeat_tags(&self) {
        if let Some(kept) = self.kept.as_ref().filter(|kept| !kept.tags.is_empty()) {
            record(Edge::Closing, 0, |group, _| {
                group.declare(self.site.word_even_if_off(), self.id, true);
                group.copy(&kept.tags);
            });
        }
    }

    #[inline(always)]
    pub(super) fn has_limit(&self) -> bool {
        self.limit.to_bits() != f32::INFINITY.to_bits()
    }
}

impl Drop for FutureTask {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_live() {
            self.end_between_polls(None);
        }
        if let Some(kept) = self.kept.take() {
            free(kept);
        }
    }
}

#[cold]
#[inline(never)]
fn free(kept: Box<Kept>) {
    drop(kept);
}
