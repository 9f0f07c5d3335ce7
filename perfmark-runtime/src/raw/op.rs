//! The operations of `raw`, and their one encoding for rings and for marks built by hand.

use crate::codec::{LinkEnd, Naming, Sink, SiteWord, Stamp};
use crate::record::{Group, switch};
use crate::vocabulary::{SiteId, Value, WorkId};

/// One stretch of being switched on. Links match only within one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Generation(u32);

impl Generation {
    /// The one that is running, or `None` while recording is off. Each switch to on starts the next.
    #[inline]
    pub fn current() -> Option<Self> {
        switch::word().map(|word| Self(word.generation()))
    }

    /// Any generation, for marks built by hand. A process starts with 1.
    pub const fn new(number: u32) -> Self {
        Self(number)
    }

    /// Its number.
    pub const fn get(self) -> u32 {
        self.0
    }
}

/// The name of a task or event, with a sub-name or a tag if it has one. A `&str` converts into it.
///
/// Each text is cut at 256 bytes and stored in the ring itself, so names need not be few.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name<'a> {
    name: &'a str,
    sub_name: Option<&'a str>,
    tag: Option<(&'a str, i64)>,
}

impl<'a> Name<'a> {
    /// A plain name.
    pub const fn new(name: &'a str) -> Self {
        Self { name, sub_name: None, tag: None }
    }

    /// Shown as `name.sub_name`.
    #[must_use]
    pub const fn with_sub_name(self, sub_name: &'a str) -> Self {
        Self { sub_name: Some(sub_name), ..self }
    }

    /// Shown as the tags `tag` and `id`.
    #[must_use]
    pub const fn with_tag(self, tag_name: &'a str, tag_id: i64) -> Self {
        Self { tag: Some((tag_name, tag_id)), ..self }
    }

    /// The name alone.
    pub const fn name(&self) -> &'a str {
        self.name
    }

    /// The sub-name.
    pub const fn sub_name(&self) -> Option<&'a str> {
        self.sub_name
    }

    /// The tag's name and id.
    pub const fn tag(&self) -> Option<(&'a str, i64)> {
        self.tag
    }

    fn naming(self) -> Naming<'a> {
        let (tag_name, tag_id) = self.tag.unzip();
        Naming { name: Some(self.name), sub_name: self.sub_name, tag_name, tag_id }
    }
}

impl<'a> From<&'a str> for Name<'a> {
    fn from(name: &'a str) -> Self {
        Self::new(name)
    }
}

#[derive(Clone, Copy)]
pub enum Op<'a> {
    Start(Name<'a>),
    Stop(Option<Name<'a>>),
    Event(Name<'a>),
    Link(i64),
    Tag(Option<&'a str>, Option<i64>),
    KeyedTag(&'a str, Value<'a>),
}

impl Op<'_> {
    /// For a stop, `start` is the low half of its start's position, if that is known.
    pub fn encode(
        self,
        sink: &mut impl Sink,
        Generation(generation): Generation,
        time: Stamp,
        start: Option<u32>,
    ) {
        let word = SiteWord::on(SiteId::NONE, generation);
        match self {
            Self::Start(name) => sink.raw_start(generation, name.naming(), time),
            Self::Stop(name) => {
                sink.raw_stop(generation, name.map(Name::naming).unwrap_or_default(), start, time)
            }
            Self::Event(name) => sink.raw_event(generation, name.naming(), time),
            Self::Link(id @ ..0) => sink.receive(word, link_of(id), time),
            Self::Link(id) => sink.send(word, link_of(id), time),
            Self::Tag(tag_name, tag_id) => {
                sink.raw_tag(generation, Naming { tag_name, tag_id, ..Naming::default() })
            }
            Self::KeyedTag(key, value) => sink.raw_keyed_tag(generation, key, &value),
        }
    }

    /// The same to a ring, which also keeps track of what is open.
    pub fn record(self, group: &mut Group<'_>, generation: Generation, time: Stamp) {
        let word = SiteWord::on(SiteId::NONE, generation.0);
        let mut start = None;
        match self {
            Self::Start(_) => group.open_raw(),
            Self::Stop(_) => start = group.close_raw(),
            Self::Event(_) => {}
            Self::Link(id @ ..0) => return group.receive_link(word, link_of(id), time),
            Self::Link(id) => return group.send_link(word, link_of(id), time),
            Self::Tag(..) | Self::KeyedTag(..) => group.note_tag(),
        }
        self.encode(group, generation, time, start);
    }
}

fn link_of(id: i64) -> LinkEnd {
    LinkEnd { id: WorkId(id.unsigned_abs()), by_user: true }
}
