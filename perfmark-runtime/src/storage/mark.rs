//! One mark: a view of its slots.

use super::op::{Op, OpSink};
use super::{Generation, Name, Site, Source};
use crate::Value;
use crate::record::ring::Slot;
use crate::record::slot::{self, Sink, flag, kind, part};
use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

/// One thing that was recorded. It borrows from its [`MarkList`](super::MarkList), or is built by
/// hand.
///
/// Times are nanoseconds on the clock of [`Storage::now`](super::Storage::now).
#[derive(Clone)]
pub struct Mark<'a> {
    /// Never empty.
    pub(crate) slots: Cow<'a, [Slot]>,
    pub(crate) source: &'a Source,
    /// For a mark without a time, that of the mark before it.
    pub(crate) time: u64,
    pub(crate) position: u64,
    pub(crate) generation: u32,
    /// Decoded on first use, since slots hold text in pieces.
    texts: OnceLock<Box<Texts>>,
}

/// By `part` key, and last the value.
type Texts = [Option<String>; 6];
const VALUE_TEXT: usize = 5;

/// The kinds of [`Mark`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// A task, or one poll of a future, starts.
    TaskStart,
    /// A task or poll ends.
    TaskEnd,
    /// An instant.
    Event,
    /// A link is sent or received.
    Link,
    /// A tag with a name, an id or both.
    Tag,
    /// A tag with a key and a value.
    KeyedTag,
    /// A point on a counter track.
    Counter,
    /// Something about a future between its polls: it was made, or dropped.
    Future,
}

/// What a poll, or a future's end, says about the future so far.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub id: u64,
    pub earlier_polls: u64,
    /// Nanoseconds since the first poll began.
    pub age: u64,
    pub busy: u64,
}

impl Mark<'static> {
    fn build(generation: Generation, time: u64, op: Op<'_>) -> Self {
        let mut slots = Vec::new();
        slots.op(generation, op, Some(time), 0);
        Self::new(Cow::Owned(slots), Source::empty(), time, 0, generation.get())
    }

    /// The start of a task.
    pub fn task_start<'n>(generation: Generation, time: u64, name: impl Into<Name<'n>>) -> Self {
        Self::build(generation, time, Op::Start(name.into()))
    }

    /// The end of the innermost task. The name is used only if the start is missing.
    pub fn task_end<'n>(generation: Generation, time: u64, name: impl Into<Name<'n>>) -> Self {
        Self::build(generation, time, Op::Stop(Some(name.into())))
    }

    /// The end of the innermost task.
    pub fn nameless_end(generation: Generation, time: u64) -> Self {
        Self::build(generation, time, Op::Stop(None))
    }

    /// An instant.
    pub fn event<'n>(generation: Generation, time: u64, name: impl Into<Name<'n>>) -> Self {
        Self::build(generation, time, Op::Event(name.into()))
    }

    /// Sends the link `id` if it is positive, and receives the link `-id` if it is negative. It
    /// happens at the time of the mark before it.
    pub fn link(generation: Generation, id: i64) -> Self {
        Self::link_at(generation, 0, id)
    }

    /// A link with a time of its own.
    pub fn link_at(generation: Generation, time: u64, id: i64) -> Self {
        Self::build(generation, time, Op::Link(id))
    }

    /// A tag on the innermost task.
    pub fn tag(generation: Generation, name: Option<&str>, id: Option<i64>) -> Self {
        Self::build(generation, 0, Op::Tag(name, id))
    }

    /// A keyed tag on the innermost task. Two integers are a [`Value::Pair`].
    pub fn keyed_tag(generation: Generation, key: &str, value: impl crate::ToTag) -> Self {
        Self::build(generation, 0, Op::KeyedTag(key, value.to_tag()))
    }
}

impl<'a> Mark<'a> {
    /// What kind of mark this is.
    #[inline]
    pub fn operation(&self) -> Operation {
        match self.first().kind() {
            kind::START | kind::POLL => Operation::TaskStart,
            kind::STOP..=kind::END => Operation::TaskEnd,
            kind::EVENT => Operation::Event,
            kind::SEND | kind::RECEIVE => Operation::Link,
            kind::TAG if self.first().site() == 0 && self.part(part::KEY).is_none() => Operation::Tag,
            kind::TAG => Operation::KeyedTag,
            kind::COUNTER => Operation::Counter,
            _ => Operation::Future,
        }
    }

    /// The generation in which it was recorded. A macro's stops and tags have that of the mark
    /// before them.
    pub fn generation(&self) -> Generation {
        Generation::new(self.generation)
    }

    /// When it happened. Tags have no time.
    pub fn time(&self) -> Option<u64> {
        let timeless_link = self.operation() == Operation::Link && self.time == 0;
        (is_timed(self.first().kind()) && !timeless_link).then_some(self.time)
    }

    /// The site, if a macro made this mark.
    pub fn site(&self) -> Option<&'a Site> {
        self.source.sites.get((self.first().site() as usize).checked_sub(1)?)
    }

    /// The name of a task, event or counter.
    pub fn name(&self) -> Option<&str> {
        let of_site = || self.site().filter(|_| self.first().kind() != kind::TAG).map(Site::name);
        self.text(part::NAME.into()).or_else(of_site)
    }

    /// Its sub-name.
    pub fn sub_name(&self) -> Option<&str> {
        self.text(part::SUB_NAME.into())
    }

    /// The name of a tag, or of the tag in a [`Name`].
    pub fn tag_name(&self) -> Option<&str> {
        self.text(part::TAG_NAME.into())
    }

    /// The id of a tag, or of the tag in a [`Name`].
    pub fn tag_id(&self) -> Option<i64> {
        self.number(part::TAG_ID).map(|id| id as i64)
    }

    /// The key of a keyed tag.
    pub fn key(&self) -> Option<&str> {
        let of_site = || self.site()?.0.keys.get(usize::from(self.first().key())).map(String::as_str);
        (self.first().kind() == kind::TAG).then(|| self.text(part::KEY.into()).or_else(of_site))?
    }

    /// The value of a keyed tag or counter.
    pub fn value(&self) -> Option<Value<'_>> {
        let slots = self.value_slots()?;
        slot::decode_plain(slots).or_else(|| self.text(VALUE_TEXT).map(Value::Text))
    }

    /// Whether this tag or link belongs to the start, event or future just before it, rather than
    /// to the innermost task.
    pub fn is_attached(&self) -> bool {
        self.first().has(flag::ATTACHED)
    }

    /// A link's id: positive where it is sent, negative where it is received.
    pub fn link_id(&self) -> Option<i64> {
        let id = self.second().body as i64;
        match self.first().kind() {
            kind::SEND => Some(id),
            kind::RECEIVE => Some(id.wrapping_neg()),
            _ => None,
        }
    }

    /// The same mark under another name.
    #[must_use]
    pub fn with_name(&self, name: &str) -> Self {
        let parts = self.slots.iter().position(|slot| slot.kind() == kind::PART).unwrap_or(self.slots.len());
        let mut slots = self.slots[..parts].to_vec();
        slots.part(part::NAME, Value::Text(name));
        let pieces = self.slots[parts..].chunk_by(|_, next| next.kind() == kind::MORE);
        slots.extend(pieces.filter(|piece| piece[0].key() != part::NAME).flatten());
        Self::new(Cow::Owned(slots), self.source, self.time, self.position, self.generation)
    }

    #[inline(always)]
    pub(crate) fn new(
        slots: Cow<'a, [Slot]>,
        source: &'a Source,
        time: u64,
        position: u64,
        generation: u32,
    ) -> Self {
        Self { slots, source, time, position, generation, texts: OnceLock::new() }
    }

    #[inline(always)]
    pub(crate) fn first(&self) -> Slot {
        self.slots[0]
    }

    #[inline]
    pub(crate) fn second(&self) -> Slot {
        self.slots.get(1).copied().unwrap_or_default()
    }

    /// The slots from a part on.
    #[inline]
    pub(crate) fn part(&self, key: u8) -> Option<&[Slot]> {
        let at = self.slots.iter().position(|slot| slot.kind() == kind::PART && slot.key() == key)?;
        Some(&self.slots[at..])
    }

    pub(crate) fn number(&self, key: u8) -> Option<u64> {
        self.part(key).map(|slots| slots[0].body)
    }

    pub(crate) fn value_slots(&self) -> Option<&[Slot]> {
        if self.operation() == Operation::KeyedTag { Some(&self.slots) } else { self.part(part::VALUE) }
    }

    /// The low half of the position of the start that this stop closes, if it says.
    #[inline(always)]
    pub(crate) fn token(&self) -> Option<u32> {
        match self.first().kind() {
            kind::END => self.number(part::TOKEN).map(|token| token as u32),
            _ => Some(self.first().aux()),
        }
    }

    pub(crate) fn progress(&self) -> Progress {
        let (first, second) = (self.first(), self.second());
        let nanos =
            |time: u64| if first.has(flag::NANOS) { time } else { self.source.timebase.rate.nanos(time) };
        let third = self.slots.get(2).filter(|slot| slot.kind() == kind::MORE);
        Progress {
            id: second.body,
            earlier_polls: second.narrow(),
            age: third.map_or(0, |slot| nanos(first.body.saturating_sub(slot.body))),
            busy: third.map_or(0, |slot| nanos(slot.narrow())),
        }
    }

    fn text(&self, index: usize) -> Option<&str> {
        if self.slots.len() == 1 && (index != VALUE_TEXT || self.first().kind() != kind::TAG) {
            return None;
        }
        let texts = self.texts.get_or_init(|| {
            Box::new(std::array::from_fn(|index| {
                let slots = if index == VALUE_TEXT { self.value_slots() } else { self.part(index as u8) }?;
                slot::decode(slots, &mut String::new()).as_str().map(str::to_owned)
            }))
        });
        texts[index].as_deref()
    }
}

#[inline(always)]
pub fn is_timed(kind: u8) -> bool {
    !matches!(kind, kind::TAG | kind::DECLARE)
}

/// Marks are equal if their accessors say the same.
impl PartialEq for Mark<'_> {
    fn eq(&self, other: &Self) -> bool {
        macro_rules! same {
            ($($field:ident)*) => { $(self.$field() == other.$field())&&* };
        }
        same!(operation generation time name sub_name tag_name tag_id key value link_id)
    }
}

impl fmt::Debug for Mark<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Mark");
        fields.field("operation", &self.operation()).field("generation", &self.generation);
        macro_rules! present {
            ($($field:ident)*) => { $(if let Some(value) = self.$field() { fields.field(stringify!($field), &value); })* };
        }
        present!(time name sub_name tag_name tag_id key value link_id);
        fields.finish()
    }
}
