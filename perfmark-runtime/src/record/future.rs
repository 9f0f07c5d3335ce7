//! What a traced future remembers between polls, and the marks that it writes.

use super::kept_tags::KeptTags;
use super::site::Callsite;
use super::thread::{Edge, record, try_record};
use super::writer::Opened;
use super::{Group, slow};
use crate::codec::{LinkEnd, Progress, Sink, SiteWord, Stamp, Token};
use crate::vocabulary::{Ending, Nanos, SiteKind, Ticks, Value, WorkId};
use std::time::Duration;

/// The state of a traced future.
pub struct FutureTask {
    /// `None` if the future is not recorded, or has ended.
    site: Option<&'static Callsite>,
    /// `NONE` until the future is declared or polled.
    id: WorkId,
    first_poll: Ticks,
    busy: Ticks,
    polls: u32,
    /// In nanoseconds. A float, because every byte here is added to the user's future.
    limit: f32,
    kept: Option<Box<KeptTags>>,
}

impl FutureTask {
    pub const OFF: Self = Self {
        site: None,
        id: WorkId::NONE,
        first_poll: Ticks(0),
        busy: Ticks(0),
        polls: 0,
        limit: f32::INFINITY,
        kept: None,
    };

    #[inline(always)]
    pub fn new(site: &'static Callsite) -> Self {
        let mut task = Self::OFF;
        task.site = site.may_be_on().then_some(site);
        task
    }

    #[inline(always)]
    pub fn slow(mut self, limit: Duration) -> Self {
        self.limit = limit.as_secs() as f32 * 1e9 + limit.subsec_nanos() as f32;
        self
    }

    /// Records now what is only known now: the tags, and for a linked future the send, whose id the
    /// future takes as its own.
    #[inline(never)]
    pub fn declare(mut self, sub: Option<&str>, tags: &[Value<'_>]) -> Self {
        let Some(site) = self.site else { return Self::OFF };
        let Some(word) = site.word() else { return Self::OFF };
        let declared = record(Edge::Opening, 1 + tags.len() as u64, |group, time| {
            let id = group.next_id();
            if site.kind == SiteKind::Linked {
                group.send_link(word, LinkEnd { id, by_user: false }, Stamp::Ticks(time));
            }
            group.declare(word, id, false);
            let first_tag = group.position();
            group.describe(word, sub, tags);
            (id, first_tag..group.position())
        });
        let Some((id, description)) = declared else { return Self::OFF };
        self.id = id;
        if self.keeps_tags() && !description.is_empty() {
            KeptTags::at(description).add_to(&mut self.kept);
        }
        self
    }

    /// Adds tags that are encoded already, at any time in the future's life.
    #[cfg(feature = "tracing")]
    pub(crate) fn add_encoded_tags(&mut self, tags: &[crate::vocabulary::Slot]) {
        let Some(word) = self.site.filter(|_| !tags.is_empty()).and_then(Callsite::word) else { return };
        record(Edge::Opening, 1, |group, _| {
            if self.id == WorkId::NONE {
                self.id = group.next_id();
            }
            group.declare(word, self.id, false);
            group.copy(tags);
            group.work_for(self.id);
        });
    }

    #[inline(always)]
    pub(crate) fn is_live(&self) -> bool {
        self.site.is_some()
    }

    /// Begins a poll. While the site is off, polls are counted but not recorded.
    ///
    /// Unlike a call's, a poll's fast path is inlined: it has more to carry, and the code of a future
    /// is large anyway.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn enter(&mut self) -> Opened {
        let site = self.site;
        let is_ordinary = self.polls > 0 || self.id == WorkId::NONE;
        let opened = try_record(
            || Some(site?.raw_word()).filter(|word| word.is_on() && is_ordinary),
            #[inline(always)]
            |group, word, time| match self.polls {
                0 => {
                    self.id = group.next_id();
                    self.write_first_poll(group, word, false, time)
                }
                _ => self.write_later_poll(group, word, time),
            },
        );
        opened.unwrap_or_else(|| self.enter_general())
    }

    #[inline(always)]
    fn write_first_poll(
        &mut self,
        group: &mut Group<'_>,
        word: SiteWord,
        declared: bool,
        time: Ticks,
    ) -> Opened {
        self.first_poll = time;
        self.polls = 1;
        let token = group.open(word);
        group.first_poll(word, self.id, declared, time);
        Opened { token, time }
    }

    #[inline(always)]
    fn write_later_poll(&mut self, group: &mut Group<'_>, word: SiteWord, time: Ticks) -> Opened {
        let progress = self.progress();
        self.polls = self.polls.saturating_add(1);
        let token = group.open(word);
        group.later_poll(word, progress, time);
        group.work_for(progress.id);
        Opened { token, time }
    }

    #[inline(always)]
    fn progress(&self) -> Progress<Ticks> {
        Progress { id: self.id, polls: self.polls.into(), first_poll: self.first_poll, busy: self.busy }
    }

    #[inline(never)]
    fn enter_general(&mut self) -> Opened {
        let Some(site) = self.site else { return Opened::NONE };
        let mut write = |group: &mut Group<'_>, word: SiteWord, time: Ticks| {
            if self.polls > 0 {
                return self.write_later_poll(group, word, time);
            }
            let declared = self.id != WorkId::NONE;
            if declared {
                group.work_for(self.id);
            } else {
                self.id = group.next_id();
            }
            let opened = self.write_first_poll(group, word, declared, time);
            if site.kind == SiteKind::Linked {
                group.join_sender(word, self.id, time);
            }
            opened
        };
        let opened =
            site.word().and_then(|word| record(Edge::Opening, 2, |group, time| write(group, word, time)));
        opened.unwrap_or_else(|| {
            self.site = self.site.filter(|_| self.polls > 0);
            self.polls = self.polls.saturating_add(1);
            Opened::NONE
        })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn leave(&mut self, opened: Opened, ending: Ending) {
        if ending != Ending::Panicked
            && opened.token.is_open()
            && !self.has_limit()
            && let Some(time) = try_record(
                || Some(()),
                #[inline(always)]
                |group, (), time| self.write_stop(group, opened.token, ending, time),
            )
        {
            match ending {
                Ending::Pending => self.add_busy(opened, time),
                _ => self.site = None,
            }
        } else {
            self.leave_general(opened, ending);
        }
    }

    #[inline(always)]
    fn write_stop(&self, group: &mut Group<'_>, token: Token, ending: Ending, time: Ticks) -> Ticks {
        group.poll_stop(token, self.id.short(), ending, time);
        group.close(token);
        time
    }

    #[inline(always)]
    fn add_busy(&mut self, opened: Opened, end: Ticks) {
        self.busy.0 = self.busy.0.wrapping_add(end.since(opened.time).0);
    }

    #[inline(never)]
    fn leave_general(&mut self, opened: Opened, ending: Ending) {
        let is_pending = ending == Ending::Pending;
        if !opened.token.is_open() {
            if !is_pending {
                self.end_between_polls(Some(ending));
            }
            return;
        }
        if is_pending
            && self.keeps_tags()
            && let Some(tags) = KeptTags::of_poll(opened.token)
        {
            tags.add_to(&mut self.kept);
        }
        let written =
            record(Edge::Closing, 1, |group, time| self.write_stop(group, opened.token, ending, time));
        let time = written.unwrap_or(opened.time);
        self.add_busy(opened, time);
        if !is_pending {
            self.finish(opened.token.start(), time);
        }
    }

    /// Ends a future that was cancelled (`None`), or whose last poll was not recorded.
    #[inline(never)]
    pub(crate) fn end_between_polls(&mut self, ending: Option<Ending>) {
        let Some(site) = self.site.filter(|_| self.polls > 0) else { return };
        let progress = self.progress();
        let written = record(Edge::Opening, 1, |group, time| {
            let position = group.position();
            group.future_end(site.word_even_if_off(), progress, ending, time);
            group.work_for(progress.id);
            (position.low_half(), time)
        });
        let (last_mark, time) = written.unwrap_or_default();
        self.finish(last_mark, time);
    }

    /// `last_mark` is the low half of the position of its last poll, or of its end.
    #[inline(always)]
    fn finish(&mut self, last_mark: u32, time: Ticks) {
        if let Some(site) = self.site.take()
            && self.has_limit()
        {
            let took = slow::watched_time(self.first_poll, time);
            if took.0 as f32 > self.limit {
                self.repeat_tags(site);
                slow::report(site, took, Nanos(self.limit as u64), last_mark);
            }
        }
    }

    #[cold]
    fn repeat_tags(&self, site: &Callsite) {
        if let Some(kept) = &self.kept {
            record(Edge::Closing, 0, |group, _| {
                group.declare(site.word_even_if_off(), self.id, true);
                group.copy(kept.slots());
            });
        }
    }

    #[inline(always)]
    fn has_limit(&self) -> bool {
        self.limit.to_bits() != f32::INFINITY.to_bits()
    }

    #[inline(always)]
    fn keeps_tags(&self) -> bool {
        self.has_limit() && slow::is_watched()
    }
}

impl Drop for FutureTask {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_live() {
            self.end_between_polls(None);
        }
    }
}
