//! What a traced future remembers between polls, and the marks that it writes.
//!
//! Its first poll may be overwritten or lie on another thread, so each later poll repeats the
//! future's id, the number of polls so far, the time of the first and the time spent in them.

use super::checkpoint::OpenEntry;
use super::holder::Holder;
use super::marks::{SLOW_RATE, armed_nanos, close, close_fast, overrun};
use super::ring::Slot;
use super::site::{Callsite, FIRST_ON, OFF};
use super::slot::{self, Sink, flag, kind, part};
use super::switch;
use super::thread::{Edge, Here, record, with_holder};
use super::writer::{Opened, Token, Writer};
use crate::Value;
use crate::front::{PollEnd, SiteKind};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// The state of a traced future.
pub struct FutureTask {
    /// `None` if the future is not recorded, or has ended.
    site: Option<&'static Callsite>,
    /// 0 until the future is declared or polled.
    id: u64,
    first_poll: u64,
    busy: u64,
    polls: u32,
    /// In nanoseconds. A float, because every byte here is added to the user's future.
    limit: f32,
    kept: Option<Box<KeptTags>>,
}

/// The tags of a `slow` future, for a snapshot taken after the ring has lost them.
struct KeptTags {
    len: usize,
    slots: [Slot; 63],
}

impl FutureTask {
    pub const OFF: Self =
        Self { site: None, id: 0, first_poll: 0, busy: 0, polls: 0, limit: f32::INFINITY, kept: None };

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
        let Some((site, word)) = self.site.map(|site| (site, site.word())).filter(|&(_, word)| word != OFF)
        else {
            return Self::OFF;
        };
        let declared = record(Edge::Opening, 1 + tags.len() as u64, |writer, time| {
            let id = writer.next_id();
            if site.kind == SiteKind::Linked {
                writer.send(word >> 32 << 32, id, false, time);
            }
            let start = writer.batch.position;
            writer.mark(Slot { head: slot::head(kind::DECLARE, word), body: id });
            writer.describe(word, sub, tags);
            (id, start..writer.batch.position)
        });
        let Some((id, group)) = declared else { return Self::OFF };
        self.id = id;
        if self.keeps_tags() && group.end > group.start + 1 {
            self.keep(|_, keep| keep(group.start + 1..group.end));
        }
        self
    }

    /// Adds tags that are encoded already, at any time in the future's life.
    #[cfg(feature = "tracing")]
    pub(crate) fn add_encoded_tags(&mut self, tags: &[Slot]) {
        let Some(site) = self.site.filter(|site| !tags.is_empty() && site.is_on()) else { return };
        let known_id = self.id;
        let id = record(Edge::Opening, 1, |writer, _| {
            let id = if known_id == 0 { writer.next_id() } else { known_id };
            writer
                .mark(Slot { head: slot::head(kind::DECLARE, site.word_in(switch::generation())), body: id });
            writer.copy(tags);
            id
        });
        self.id = id.unwrap_or(known_id);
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
        if let Some(here) = Here::get()
            && let Some(word @ FIRST_ON..) = self.site.map(Callsite::raw_word)
            && (self.polls > 0 || self.id == 0)
            && let Some(opened) = here.try_write(
                #[inline(always)]
                |writer, time| match self.polls {
                    0 => self.write_first_poll(writer, word, time, 0),
                    _ => self.write_later_poll(writer, word, time),
                },
            )
        {
            return opened;
        }
        self.enter_general()
    }

    #[inline(always)]
    fn write_first_poll(&mut self, writer: &mut Writer<'_>, word: u64, time: u64, known_id: u64) -> Opened {
        let (id, declared) = if known_id == 0 { (writer.next_id(), 0) } else { (known_id, flag::DECLARED) };
        (self.id, self.first_poll, self.polls) = (id, time, 1);
        let token = writer.open(slot::head(kind::POLL, word) | declared, time);
        writer.extra(Slot::more(0, id));
        Opened { token, time }
    }

    #[inline(always)]
    fn write_later_poll(&mut self, writer: &mut Writer<'_>, word: u64, time: u64) -> Opened {
        let token = writer.open(slot::head(kind::POLL, word) | flag::DECLARED, time);
        writer.extra(Slot::more(self.polls.into(), self.id));
        writer.extra(Slot::more(self.busy, self.first_poll));
        self.polls = self.polls.saturating_add(1);
        Opened { token, time }
    }

    #[inline(never)]
    fn enter_general(&mut self) -> Opened {
        let Some(site) = self.site else { return Opened::NONE };
        let word = site.word();
        let write = |writer: &mut Writer<'_>, time| {
            if self.polls > 0 {
                return self.write_later_poll(writer, word, time);
            }
            let opened = self.write_first_poll(writer, word, time, self.id);
            if site.kind == SiteKind::Linked {
                writer.receive(word >> 32 << 32 | flag::ATTACHED | flag::ADOPTS, self.id, false, time);
            }
            opened
        };
        let opened = if word == OFF { None } else { record(Edge::Opening, 2, write) };
        opened.unwrap_or_else(|| {
            self.site = self.site.filter(|_| self.polls > 0);
            self.polls = self.polls.saturating_add(1);
            Opened::NONE
        })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn leave(&mut self, opened: Opened, end: PollEnd) {
        let kind = match end {
            PollEnd::Ready => kind::STOP,
            PollEnd::Pending => kind::STOP_PENDING,
            PollEnd::Panicked => return self.leave_general(opened, kind::STOP_PANICKED),
        };
        if opened.token.is_open()
            && !self.has_limit()
            && let Some(time) = close_fast(opened.token, kind)
        {
            match end {
                PollEnd::Pending => self.busy += time.saturating_sub(opened.time),
                _ => self.site = None,
            }
        } else {
            self.leave_general(opened, kind);
        }
    }

    #[inline(never)]
    fn leave_general(&mut self, opened: Opened, kind: u8) {
        let is_pending = kind == kind::STOP_PENDING;
        if !opened.token.is_open() {
            if !is_pending {
                self.end_between_polls(Some(kind));
            }
            return;
        }
        if is_pending && self.keeps_tags() {
            self.keep_tags_of_poll(opened.token);
        }
        let time = close(opened.token, kind).unwrap_or(opened.time);
        self.busy += time.saturating_sub(opened.time);
        if !is_pending {
            self.finish(time);
        }
    }

    /// Ends a future that was cancelled (`None`), or whose last poll was not recorded.
    #[inline(never)]
    pub(crate) fn end_between_polls(&mut self, outcome: Option<u8>) {
        let Some(site) = self.site.filter(|_| self.polls > 0) else { return };
        let (id, polls, first_poll, busy) = (self.id, self.polls, self.first_poll, self.busy);
        let time = record(Edge::Opening, 1, move |writer, now| {
            let head = slot::head(kind::FUTURE_END, site.word_in(switch::generation()));
            writer.mark(Slot { head, body: now });
            writer.extra(Slot::more(polls.into(), id));
            writer.extra(Slot::more(busy, first_poll));
            if let Some(outcome) = outcome {
                writer.part(part::OUTCOME, Value::U64(outcome.into()));
            }
            now
        });
        self.finish(time.unwrap_or(0));
    }

    #[inline(always)]
    fn finish(&mut self, time: u64) {
        if let Some(site) = self.site.take()
            && self.has_limit()
        {
            let took = armed_nanos(self.first_poll, time);
            if took as f32 > self.limit {
                let tags = self.kept.as_ref().map_or(&[][..], |kept| &kept.slots[..kept.len]);
                overrun(site, took, self.limit as u64, Some((self.id, tags)));
            }
        }
    }

    #[inline(always)]
    fn has_limit(&self) -> bool {
        self.limit.to_bits() != f32::INFINITY.to_bits()
    }

    #[inline(always)]
    fn keeps_tags(&self) -> bool {
        self.has_limit() && SLOW_RATE.load(Relaxed) != 0
    }

    fn keep_tags_of_poll(&mut self, token: Token) {
        let has_notes = |holder: &Holder| holder.view().header().depth.load(Relaxed) > token.level() + 1;
        if with_holder(has_notes) != Some(true) {
            return;
        }
        self.keep(|writer, keep| {
            let open = writer.header.open.get(token.level() + 1..writer.depth()).unwrap_or_default();
            let notes =
                open.iter().map(|entry| OpenEntry(entry.load(Relaxed))).take_while(|entry| entry.notes() > 0);
            let groups = notes.filter_map(|entry| writer.locate(entry, writer.batch.position));
            let is_tag = |at: u64| writer.batch.ring.peek(at).kind() == kind::TAG;
            groups
                .filter(|(_, group)| !group.is_empty() && is_tag(group.start))
                .for_each(|(_, group)| keep(group));
        });
    }

    /// Copies the tags at the positions that `find` names, as far as they fit.
    #[cold]
    fn keep(&mut self, find: impl Fn(&Writer<'_>, &mut dyn FnMut(Range<u64>))) {
        // The allocation must not happen while the ring is taken: the allocator may be traced.
        let mut found = KeptTags { len: 0, slots: [Slot::default(); 63] };
        record(Edge::Closing, 0, |writer, _| {
            let ring = writer.batch.ring;
            find(writer, &mut |group| found.extend(group.map(|at| ring.peek(at))));
        });
        match &mut self.kept {
            _ if found.len == 0 => {}
            Some(kept) => kept.extend(found.slots[..found.len].iter().copied()),
            none => *none = Some(Box::new(found)),
        }
    }
}

impl KeptTags {
    /// Keeps whole marks only.
    fn extend(&mut self, slots: impl Iterator<Item = Slot>) {
        let mut whole = self.len;
        for mut slot in slots {
            if slot.is_mark() {
                whole = self.len;
                slot.head = slot.head & !(flag::COPY | flag::OWN) | flag::ATTACHED;
            }
            let Some(place) = self.slots.get_mut(self.len) else { return self.len = whole };
            *place = slot;
            self.len += 1;
        }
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
