//! What a `tracing` span adds to the marks of a future.
//!
//! Its declarations have all its fields, and this part:
//!
//! ```text
//! | version: 32 | visits: 31 | is adopted: 1 |
//! ```

use super::Mark;
use super::layout::part;
use crate::vocabulary::Slot;
#[cfg(feature = "tracing")]
use {
    super::encode::push_part,
    super::layout::{flag, flag_if, kind},
    super::{Sink, SiteWord, value},
    crate::vocabulary::{SiteId, Ticks, Value, WorkId},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpanState {
    /// The declaration with the highest one holds, and replaces all others.
    pub version: u32,
    /// How many of its slices are no polls. They are counted among those all the same.
    pub visits: u32,
    /// Its parent is whoever sent a link with its id, or nobody.
    pub is_adopted: bool,
}

impl SpanState {
    /// The version in a call that totals have kept. Its end is then the span's last exit, and not its close.
    pub const RETOLD: u32 = u32::MAX;

    /// `part` holds a state.
    pub fn as_retold(part: Slot) -> Slot {
        Slot { body: part.body | u64::from(Self::RETOLD) << 32, ..part }
    }
}

#[cfg(feature = "tracing")]
impl SpanState {
    /// Its fields follow.
    #[inline(always)]
    pub fn declare(self, sink: &mut impl Sink, word: SiteWord, id: WorkId, repeats: bool, is_attached: bool) {
        let flags = flag_if(repeats, flag::DECLARE_REPEATS) | flag_if(is_attached, flag::ATTACHED);
        sink.push_mark(Slot { head: word.head(kind::DECLARE) | flags, body: id.0 });
        let visits = self.visits.min(u32::MAX >> 1);
        let bits = u64::from(self.version.min(Self::RETOLD - 1)) << 32
            | u64::from(visits) << 1
            | u64::from(self.is_adopted);
        push_part(sink, part::SPAN, Value::U64(bits));
    }
}

/// An event that belongs to no task, whichever is open.
#[cfg(feature = "tracing")]
pub fn root_event(sink: &mut impl Sink, word: SiteWord, time: Ticks) {
    sink.push_mark(Slot { head: word.head(kind::EVENT) | flag::EVENT_IS_ROOT, body: time.0 });
}

/// A tag of the mark before, under a key that its site lacks.
#[cfg(feature = "tracing")]
pub fn attached_keyed_tag(sink: &mut impl Sink, key: &str, value: &Value<'_>) {
    value::encode(sink, flag::ATTACHED | u64::from(kind::TAG), 0, value);
    push_part(sink, part::KEY, Value::Text(key));
}

#[cfg(feature = "tracing")]
impl Slot {
    /// If it begins a tag of a site: the index of its key.
    pub fn field_index(self) -> Option<u8> {
        (self.is_tag() && self.site() != SiteId::NONE).then(|| self.key())
    }

    /// Whether a task begins with it, or an event.
    pub fn begins_work(self) -> bool {
        matches!(self.kind(), kind::START | kind::EVENT)
            || self.kind() == kind::POLL && !self.has(flag::POLL_FOLLOWS)
    }
}

impl Mark<'_> {
    /// Of a declaration.
    pub fn span_state(self) -> Option<SpanState> {
        let bits = self.number(part::SPAN)?;
        Some(SpanState { version: (bits >> 32) as u32, visits: bits as u32 >> 1, is_adopted: bits & 1 != 0 })
    }

    /// Of an event.
    pub fn is_root(self) -> bool {
        self.first.has(super::layout::flag::EVENT_IS_ROOT)
    }
}
