//! The operations of `raw`, and their one encoding for rings and for marks built by hand.

use crate::Value;
use crate::record::ring::Slot;
use crate::record::slot::{Sink, flag, kind, part, with_aux};
use crate::record::switch;

/// One stretch of being switched on. Links match only within one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Generation(u32);

impl Generation {
    /// The one that is running, or `None` while recording is off. Each switch to on starts the next.
    #[inline]
    pub fn current() -> Option<Self> {
        Some(Self((switch::word() >> 32) as u32)).filter(|generation| generation.0 != 0)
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

    pub(super) fn encode(self, sink: &mut impl Sink) {
        sink.part(part::NAME, Value::Text(self.name));
        if let Some(sub_name) = self.sub_name {
            sink.part(part::SUB_NAME, Value::Text(sub_name));
        }
        encode_tag(sink, self.tag.map(|tag| tag.0), self.tag.map(|tag| tag.1));
    }
}

impl<'a> From<&'a str> for Name<'a> {
    fn from(name: &'a str) -> Self {
        Self::new(name)
    }
}

fn encode_tag(sink: &mut impl Sink, name: Option<&str>, id: Option<i64>) {
    if let Some(name) = name {
        sink.part(part::TAG_NAME, Value::Text(name));
    }
    if let Some(id) = id {
        sink.part(part::TAG_ID, Value::I64(id));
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

/// How an operation's first slots are written. A ring also keeps track of what is open.
pub trait OpSink: Sink + Sized {
    fn start(&mut self, slot: Slot) {
        self.mark(slot);
    }

    /// The position of the start that a stop closes, if it is known.
    fn stop(&mut self) -> Option<u32> {
        None
    }

    fn before_tag(&mut self) {}

    fn link(&mut self, head: u64, id: i64, time: u64) {
        self.mark(Slot {
            head: head | u64::from(if id < 0 { kind::RECEIVE } else { kind::SEND }),
            body: time,
        });
        self.extra(Slot::more(1, id.unsigned_abs()));
    }

    /// `ticks` is the time unless `nanos` gives one.
    fn op(&mut self, generation: Generation, op: Op<'_>, nanos: Option<u64>, ticks: u64) {
        let head = with_aux(0, generation.0) | if nanos.is_some() { flag::NANOS } else { 0 };
        let timed = |kind: u8| Slot { head: head | u64::from(kind), body: nanos.unwrap_or(ticks) };
        match op {
            Op::Start(name) => {
                self.start(timed(kind::START));
                name.encode(self);
            }
            Op::Stop(name) => {
                let token = self.stop();
                self.mark(timed(kind::END));
                name.into_iter().for_each(|name| name.encode(self));
                token.into_iter().for_each(|token| self.part(part::TOKEN, Value::U64(token.into())));
            }
            Op::Event(name) => {
                self.mark(timed(kind::EVENT));
                name.encode(self);
            }
            Op::Link(id) => self.link(head, id, nanos.unwrap_or(ticks)),
            Op::Tag(name, id) => {
                self.before_tag();
                self.tag(0, 0, &Value::None);
                encode_tag(self, name, id);
                self.part(part::GENERATION, Value::U64(generation.0.into()));
            }
            Op::KeyedTag(key, value) => {
                self.before_tag();
                self.tag(0, 0, &value);
                self.part(part::KEY, Value::Text(key));
                self.part(part::GENERATION, Value::U64(generation.0.into()));
            }
        }
    }
}

impl OpSink for Vec<Slot> {}

impl OpSink for crate::record::writer::Writer<'_> {
    fn start(&mut self, slot: Slot) {
        self.open_raw(slot.head, slot.body);
    }

    fn stop(&mut self) -> Option<u32> {
        self.close_raw()
    }

    fn before_tag(&mut self) {
        self.note_tag();
    }

    fn link(&mut self, head: u64, id: i64, time: u64) {
        if id < 0 {
            self.receive(head, id.unsigned_abs(), true, time)
        } else {
            self.send(head, id.unsigned_abs(), true, time)
        }
    }
}
