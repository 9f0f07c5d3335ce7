//! Marks to slots: one method for each kind of mark.

use super::layout::{AUX_SHIFT, flag, flag_if, head, kind, part, stop_kind};
use super::value::{self, Scalar};
use super::{BusyWord, SiteWord, Token};
use crate::vocabulary::{
    Anchor, Ending, Nanos, Position, ShortId, SiteId, Slot, Ticks, TrackId, Value, WorkId,
};

/// A mark's time as it was written. Only `raw` writes nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stamp {
    Ticks(Ticks),
    Nanos(Nanos),
}

impl Stamp {
    #[inline(always)]
    pub(super) fn slot(self, head: u64) -> Slot {
        match self {
            Self::Ticks(ticks) => Slot { head, body: ticks.0 },
            Self::Nanos(nanos) => Slot { head: head | flag::NANOS, body: nanos.0 },
        }
    }
}

/// What a future has behind it. Its first poll may be overwritten or lie on another track, so each
/// later poll repeats this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress<Time, Busy = Time> {
    pub id: WorkId,
    pub polls: u64,
    pub first_poll: Time,
    /// The time spent in those polls.
    pub busy: Busy,
}

impl Progress<Stamp> {
    /// With its times as bare numbers.
    #[inline(always)]
    pub fn in_own_unit(self) -> Progress<u64> {
        let [first_poll, busy] =
            [self.first_poll, self.busy].map(|(Stamp::Ticks(Ticks(time)) | Stamp::Nanos(Nanos(time)))| time);
        Progress { id: self.id, polls: self.polls, first_poll, busy }
    }
}

/// The first wake of a future since its last poll began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wake<Time> {
    /// `None` if it is polled although nobody woke it.
    pub time: Option<Time>,
    /// That of the waking thread, or 0 if it has none.
    pub track: TrackId,
}

/// The send or the receive of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkEnd {
    pub id: WorkId,
    /// The id is one that a user of `raw` chose.
    pub by_user: bool,
}

/// The names that a mark from `raw` carries in place of a site.
#[derive(Clone, Copy, Default)]
pub struct Naming<'a> {
    pub name: Option<&'a str>,
    pub sub_name: Option<&'a str>,
    pub tag_name: Option<&'a str>,
    pub tag_id: Option<i64>,
}

/// Where slots are encoded to: a ring, or a `Vec`.
pub trait Sink {
    /// Takes the first slot of a mark.
    fn push_mark(&mut self, slot: Slot);
    /// Takes any other slot.
    fn push_other(&mut self, slot: Slot);

    #[inline(always)]
    fn start(&mut self, word: SiteWord, time: Ticks) {
        self.push_mark(Slot { head: word.head(kind::START), body: time.0 });
    }

    /// The token is a plain one.
    #[inline(always)]
    fn stop(&mut self, token: Token, ending: Ending, time: Ticks) {
        let head = token.plain_head() + u64::from(stop_kind(ending) - kind::STOP);
        self.push_mark(Slot { head, body: time.0 });
    }

    /// `declared` says that a [`declare`](Self::declare) came first.
    #[inline(always)]
    fn first_poll(&mut self, word: SiteWord, id: WorkId, declared: bool, time: Ticks) {
        let head = word.head(kind::POLL) + flag_if(declared, flag::POLL_FOLLOWS);
        self.push_mark(Slot { head, body: time.0 });
        self.push_other(Slot::more(0, id.0));
    }

    #[inline(always)]
    fn later_poll(&mut self, word: SiteWord, progress: Progress<Ticks, BusyWord>, time: Ticks) {
        self.push_mark(Slot { head: word.head(kind::POLL) + flag::POLL_FOLLOWS, body: time.0 });
        push_progress(self, progress);
    }

    /// Follows a [`later_poll`](Self::later_poll).
    #[inline(always)]
    fn woken(&mut self, wake: Wake<Ticks>) {
        self.push_other(Slot::more(wake.track.0, wake.time.unwrap_or_default().0));
    }

    /// It names the future, so that a poll whose start is overwritten is not taken for another task. The
    /// token is a plain one.
    #[inline(always)]
    fn poll_stop(&mut self, token: Token, future: ShortId, ending: Ending, time: Ticks) {
        let kind_and_flag = u64::from(stop_kind(ending) - kind::STOP) + flag::STOP_OF_POLL;
        let low_half = token.plain_head().wrapping_add(kind_and_flag) as u32;
        let head = u64::from(future.0) << AUX_SHIFT | u64::from(low_half);
        self.push_mark(Slot { head, body: time.0 });
    }

    /// Stands for a future outside its polls, so that a sub-name and tags can follow.
    #[inline(always)]
    fn declare(&mut self, word: SiteWord, id: WorkId, repeats: bool) {
        let head = word.head(kind::DECLARE) | flag_if(repeats, flag::DECLARE_REPEATS);
        self.push_mark(Slot { head, body: id.0 });
    }

    /// Without an ending, the future was cancelled.
    #[inline(always)]
    fn future_end(
        &mut self,
        word: SiteWord,
        progress: Progress<Ticks, BusyWord>,
        ending: Option<Ending>,
        time: Ticks,
    ) {
        self.push_mark(Slot { head: word.head(kind::FUTURE_END), body: time.0 });
        push_progress(self, progress);
        if let Some(ending) = ending {
            push_part(self, part::ENDING, Value::U64(stop_kind(ending).into()));
        }
    }

    #[inline(always)]
    fn event(&mut self, word: SiteWord, time: Ticks) {
        self.push_mark(Slot { head: word.head(kind::EVENT), body: time.0 });
    }

    #[inline(always)]
    fn counter(&mut self, word: SiteWord, value: Value<'_>, time: Ticks) {
        self.push_mark(Slot { head: word.head(kind::COUNTER), body: time.0 });
        push_part(self, part::VALUE, value);
    }

    /// The sub-name and tags of the mark before.
    #[inline(always)]
    fn describe(&mut self, word: SiteWord, sub_name: Option<&str>, tags: &[Value<'_>]) {
        if let Some(sub_name) = sub_name {
            push_part(self, part::SUB_NAME, Value::Text(sub_name));
        }
        for (key, value) in tags.iter().enumerate() {
            self.attached_tag(word, key as u8, value);
        }
    }

    /// A tag of the mark before. `key` is an index into the site's keys.
    #[inline(always)]
    fn attached_tag(&mut self, word: SiteWord, key: u8, value: &Value<'_>) {
        value::encode(self, word.site_bits() | flag::ATTACHED | u64::from(kind::TAG), key, value);
    }

    #[inline(always)]
    fn attached_scalar(&mut self, word: SiteWord, value: Scalar) {
        let head = word.site_bits() + (value.key_and_type | flag::ATTACHED | u64::from(kind::TAG));
        self.push_mark(Slot { head, body: value.body });
    }

    /// A tag of the innermost task, or with `of_site`, only of one that has the tag's site.
    #[inline(always)]
    fn late_tag(&mut self, word: SiteWord, of_site: bool, key: u8, value: &Value<'_>) {
        let head = word.site_bits() | flag_if(of_site, flag::TAG_OF_SITE) | u64::from(kind::TAG);
        value::encode(self, head, key, value);
    }

    #[inline(always)]
    fn late_scalar(&mut self, word: SiteWord, of_site: bool, value: Scalar) {
        let head = word.site_bits() | flag_if(of_site, flag::TAG_OF_SITE) | u64::from(kind::TAG);
        self.push_mark(Slot { head: head | value.key_and_type, body: value.body });
    }

    #[inline(always)]
    fn send(&mut self, word: SiteWord, link: LinkEnd, time: Stamp) {
        push_link(self, time.slot(word.siteless_head(kind::SEND)), link);
    }

    #[inline(always)]
    fn receive(&mut self, word: SiteWord, link: LinkEnd, time: Stamp) {
        push_link(self, time.slot(word.siteless_head(kind::RECEIVE)), link);
    }

    /// The receive that gives the task that was just started to the link's sender.
    #[inline(always)]
    fn adopt(&mut self, word: SiteWord, id: WorkId, time: Ticks) {
        let head = word.siteless_head(kind::RECEIVE) | flag::ATTACHED | flag::RECEIVE_ADOPTS;
        push_link(self, Slot { head, body: time.0 }, LinkEnd { id, by_user: false });
    }

    fn raw_start(&mut self, generation: u32, naming: Naming<'_>, time: Stamp) {
        self.push_mark(time.slot(head(kind::START, SiteId::NONE, generation)));
        push_naming(self, naming);
    }

    /// `start` is the low half of the start's position, if that is known.
    fn raw_stop(&mut self, generation: u32, naming: Naming<'_>, start: Option<u32>, time: Stamp) {
        self.push_mark(time.slot(head(kind::RAW_STOP, SiteId::NONE, generation)));
        push_naming(self, naming);
        if let Some(start) = start {
            push_part(self, part::START, Value::U64(start.into()));
        }
    }

    fn raw_event(&mut self, generation: u32, naming: Naming<'_>, time: Stamp) {
        self.push_mark(time.slot(head(kind::EVENT, SiteId::NONE, generation)));
        push_naming(self, naming);
    }

    /// A tag with no key, only the tag's name and id of `naming`.
    fn raw_tag(&mut self, generation: u32, naming: Naming<'_>) {
        value::encode(self, kind::TAG.into(), 0, &Value::None);
        push_naming(self, naming);
        push_part(self, part::GENERATION, Value::U64(generation.into()));
    }

    fn raw_keyed_tag(&mut self, generation: u32, key: &str, value: &Value<'_>) {
        value::encode(self, kind::TAG.into(), 0, value);
        push_part(self, part::KEY, Value::Text(key));
        push_part(self, part::GENERATION, Value::U64(generation.into()));
    }

    /// `marks` counts the marks of the track so far.
    fn checkpoint(&mut self, marks: u64, now: Anchor) {
        self.push_other(Slot { head: kind::CHECKPOINT.into(), body: marks });
        self.push_other(Slot::more(0, now.ticks.0));
        self.push_other(Slot::more(0, now.nanos.0));
    }

    /// Repeats a group that was first written at `origin`. None of it counts as a mark.
    fn restate(&mut self, origin: Position, group: impl ExactSizeIterator<Item = Slot>) {
        self.push_other(Slot { head: head(kind::RESTATE, SiteId::NONE, group.len() as u32), body: origin.0 });
        for (index, slot) in group.enumerate() {
            self.push_other(Slot { head: slot.head | flag_if(index == 0, flag::COPY), ..slot });
        }
    }

    /// Says that a task is open at `origin`, but that there is no room for it or for the tasks inside it.
    fn restate_nothing(&mut self, origin: Position, is_poll: bool) {
        let head = u64::from(kind::RESTATE) | flag_if(is_poll, flag::RESTATE_OF_POLL);
        self.push_other(Slot { head, body: origin.0 });
    }

    /// Marks that are encoded already.
    #[inline(always)]
    fn copy(&mut self, slots: &[Slot]) {
        for &slot in slots {
            if slot.is_mark() { self.push_mark(slot) } else { self.push_other(slot) }
        }
    }
}

impl Sink for Vec<Slot> {
    fn push_mark(&mut self, slot: Slot) {
        self.push(slot);
    }

    fn push_other(&mut self, slot: Slot) {
        self.push(slot);
    }
}

#[inline(always)]
pub(super) fn push_part<S: Sink + ?Sized>(sink: &mut S, key: u8, value: Value<'_>) {
    value::encode(sink, kind::PART.into(), key, &value);
}

#[inline(always)]
fn push_progress<S: Sink + ?Sized>(sink: &mut S, progress: Progress<Ticks, BusyWord>) {
    sink.push_other(Slot::more(progress.polls, progress.id.0));
    sink.push_other(Slot { head: progress.busy.0, body: progress.first_poll.0 });
}

#[inline(always)]
fn push_link<S: Sink + ?Sized>(sink: &mut S, first: Slot, link: LinkEnd) {
    sink.push_mark(first);
    sink.push_other(Slot::more(link.by_user.into(), link.id.0));
}

fn push_naming<S: Sink + ?Sized>(sink: &mut S, naming: Naming<'_>) {
    let parts = [
        (part::NAME, naming.name.map(Value::Text)),
        (part::SUB_NAME, naming.sub_name.map(Value::Text)),
        (part::TAG_NAME, naming.tag_name.map(Value::Text)),
        (part::TAG_ID, naming.tag_id.map(Value::I64)),
    ];
    for (key, value) in parts {
        if let Some(value) = value {
            push_part(sink, key, value);
        }
    }
}
