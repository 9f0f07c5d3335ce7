//! One mark: a view of its slots.

use super::op::Op;
use super::{Generation, Name};
use crate::chunk::{Placed, Site, SiteTable};
use crate::codec::{self, EncodedValue, MarkKind, Part, Progress, Stamp};
use crate::vocabulary::{Nanos, Position, Slot, ToTag, Value};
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
    slots: Cow<'a, [Slot]>,
    site: Option<&'a Site>,
    pub(super) place: Place,
    /// Decoded on first use, since slots hold text in pieces.
    texts: OnceLock<Box<Texts>>,
}

/// What a mark's list knows of it.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub position: Position,
    pub time: Nanos,
    pub generation: u32,
    pub progress: Progress<Nanos>,
}

impl Place {
    /// `generation` is that of the mark before.
    pub fn of(placed: Placed<'_>, generation: u32) -> Self {
        let generation = placed.mark.generation().unwrap_or(generation);
        Self { position: placed.position, time: placed.time, generation, progress: placed.progress() }
    }
}

#[derive(Clone)]
struct Texts {
    name: Option<String>,
    sub_name: Option<String>,
    tag_name: Option<String>,
    key: Option<String>,
    value: Option<String>,
}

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
    /// What the innermost task allocated since the mark before. A walker passes over it.
    Allocations,
    /// The innermost task sent or received a `TraceParent`, or repeats that it did. A walker passes over it.
    TraceContext,
}

impl Mark<'static> {
    fn build(generation: Generation, time: u64, op: Op<'_>) -> Self {
        let mut slots = Vec::new();
        op.encode(&mut slots, generation, Stamp::Nanos(Nanos(time)), None);
        let place = Place { time: Nanos(time), generation: generation.get(), ..Place::default() };
        Self { slots: Cow::Owned(slots), site: None, place, texts: OnceLock::new() }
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
    pub fn keyed_tag(generation: Generation, key: &str, value: impl ToTag) -> Self {
        Self::build(generation, 0, Op::KeyedTag(key, value.to_tag()))
    }
}

impl<'a> Mark<'a> {
    /// What kind of mark this is.
    #[inline]
    pub fn operation(&self) -> Operation {
        match self.view().kind() {
            MarkKind::Start | MarkKind::LostStart | MarkKind::Poll { .. } => Operation::TaskStart,
            MarkKind::Stop(_) => Operation::TaskEnd,
            MarkKind::Event => Operation::Event,
            MarkKind::Send(_) | MarkKind::Receive { .. } => Operation::Link,
            MarkKind::Tag(_) if self.view().value().is_none() => Operation::Tag,
            MarkKind::Tag(_) => Operation::KeyedTag,
            MarkKind::Counter => Operation::Counter,
            MarkKind::Allocated(_) => Operation::Allocations,
            MarkKind::Context => Operation::TraceContext,
            MarkKind::Declare { .. } | MarkKind::FutureEnd(_) | MarkKind::Yielded(_) | MarkKind::Unknown => {
                Operation::Future
            }
        }
    }

    /// The generation in which it was recorded. A macro's stops and tags have that of the mark
    /// before them.
    pub fn generation(&self) -> Generation {
        Generation::new(self.place.generation)
    }

    /// When it happened. Tags have no time.
    pub fn time(&self) -> Option<u64> {
        let timeless_link = self.operation() == Operation::Link && self.place.time.is_zero();
        (self.view().stamp().is_some() && !timeless_link).then_some(self.place.time.0)
    }

    /// The site, if a macro made this mark.
    pub fn site(&self) -> Option<&'a Site> {
        self.site
    }

    /// The name of a task, event or counter.
    pub fn name(&self) -> Option<&str> {
        let own = self.view().part(Part::Name).and_then(|_| self.texts().name.as_deref());
        own.or_else(|| self.site.filter(|_| !self.is_tag()).map(Site::name))
    }

    /// Its sub-name.
    pub fn sub_name(&self) -> Option<&str> {
        self.view().part(Part::SubName).and_then(|_| self.texts().sub_name.as_deref())
    }

    /// The name of a tag, or of the tag in a [`Name`].
    pub fn tag_name(&self) -> Option<&str> {
        self.view().part(Part::TagName).and_then(|_| self.texts().tag_name.as_deref())
    }

    /// The id of a tag, or of the tag in a [`Name`].
    pub fn tag_id(&self) -> Option<i64> {
        self.view().part(Part::TagId)?.plain()?.as_i64()
    }

    /// The key of a keyed tag.
    pub fn key(&self) -> Option<&str> {
        let own = self.view().part(Part::Key).and_then(|_| self.texts().key.as_deref());
        let of_site = || self.site?.0.keys.get(self.view().key_index()).map(String::as_str);
        own.or_else(of_site).filter(|_| self.is_tag())
    }

    /// The value of a keyed tag or counter.
    pub fn value(&self) -> Option<Value<'_>> {
        self.view().value()?.plain().or_else(|| self.texts().value.as_deref().map(Value::Text))
    }

    /// Whether this tag or link belongs to the start, event or future just before it, rather than
    /// to the innermost task.
    pub fn is_attached(&self) -> bool {
        self.view().is_attached()
    }

    /// A link's id: positive where it is sent, negative where it is received.
    pub fn link_id(&self) -> Option<i64> {
        match self.view().kind() {
            MarkKind::Send(link) => Some(link.id.0 as i64),
            MarkKind::Receive { link, .. } => Some((link.id.0 as i64).wrapping_neg()),
            _ => None,
        }
    }

    /// The same mark under another name.
    #[must_use]
    pub fn with_name(&self, name: &str) -> Self {
        self.with_slots(self.view().renamed(name))
    }

    pub(super) fn new(slots: Cow<'a, [Slot]>, sites: &'a SiteTable, place: Place) -> Self {
        Self { site: sites.get(codec::Mark::of(&slots).site()), slots, place, texts: OnceLock::new() }
    }

    /// Another mark with the same site, in the same place.
    pub(super) fn with_slots(&self, slots: Vec<Slot>) -> Self {
        Self { slots: Cow::Owned(slots), site: self.site, place: self.place, texts: OnceLock::new() }
    }

    pub(super) fn view(&self) -> codec::Mark<'_> {
        codec::Mark::of(&self.slots)
    }

    fn is_tag(&self) -> bool {
        matches!(self.view().kind(), MarkKind::Tag(_))
    }

    fn texts(&self) -> &Texts {
        let text =
            |value: Option<EncodedValue<'_>>| value?.decode(&mut String::new()).as_str().map(str::to_owned);
        let mark = self.view();
        self.texts.get_or_init(|| {
            Box::new(Texts {
                name: text(mark.part(Part::Name)),
                sub_name: text(mark.part(Part::SubName)),
                tag_name: text(mark.part(Part::TagName)),
                key: text(mark.part(Part::Key)),
                value: text(mark.value()),
            })
        })
    }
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
        fields.field("operation", &self.operation()).field("generation", &self.place.generation);
        macro_rules! present {
            ($($field:ident)*) => { $(if let Some(value) = self.$field() { fields.field(stringify!($field), &value); })* };
        }
        present!(time name sub_name tag_name tag_id key value link_id);
        fields.finish()
    }
}
