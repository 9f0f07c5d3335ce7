//! The mark that ties a task to a trace of several processes.
//!
//! ```text
//! first slot: the time in ticks
//! more:       | high half of the span's id: 32 | role: 8 | flags: 8 |    the high half of the trace's id
//! more:       | low half of the span's id: 32 |                          the low half of the trace's id
//! ```

use super::encode::push_part;
use super::layout::{flag, flag_if, kind, part};
use super::{Mark, Sink, SiteWord};
use crate::vocabulary::{Slot, SpanIds, TEXT_LIMIT, Ticks, Value};

/// The numbers are part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The task sent its ids.
    Sent,
    /// The same, with a request whose reply it waits for.
    Called,
    /// It received them.
    Received,
    /// It began a new trace. The span's id is 0.
    Began,
    /// It has its trace from the task that it belongs to, whose id is the span's.
    Inherited,
}

impl Role {
    const ALL: [Self; 5] = [Self::Sent, Self::Called, Self::Received, Self::Began, Self::Inherited];

    pub fn is_outgoing(self) -> bool {
        matches!(self, Self::Sent | Self::Called)
    }
}

/// It belongs to the innermost task. A future repeats it in each poll, so its time may be long past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContextMark<Time = Ticks> {
    pub role: Role,
    pub ids: SpanIds,
    pub time: Time,
}

impl ContextMark {
    /// A `state` that is too long for a text is left out, since a cut one would be wrong.
    #[inline(always)]
    pub fn encode(self, sink: &mut impl Sink, word: SiteWord, is_attached: bool, state: Option<&str>) {
        let SpanIds { trace, span, flags } = self.ids;
        sink.push_mark(Slot {
            head: word.siteless_head(kind::CONTEXT) | flag_if(is_attached, flag::ATTACHED),
            body: self.time.0,
        });
        sink.push_other(Slot::more(
            span >> 32 << 16 | (self.role as u64) << 8 | u64::from(flags),
            (trace >> 64) as u64,
        ));
        sink.push_other(Slot::more((span as u32).into(), trace as u64));
        if let Some(state) = state.filter(|state| state.len() <= TEXT_LIMIT) {
            push_part(sink, part::TRACE_STATE, Value::Text(state));
        }
    }
}

impl Mark<'_> {
    /// `None` unless it is one, with a role that this release knows.
    pub fn context(self) -> Option<ContextMark> {
        let [first, high, low] =
            *self.slots().first_chunk().filter(|_| self.first.kind() == kind::CONTEXT)?;
        let ids = SpanIds {
            trace: u128::from(high.body) << 64 | u128::from(low.body),
            span: high.narrow() >> 16 << 32 | u64::from(low.narrow() as u32),
            flags: high.narrow() as u8,
        };
        let role = *Role::ALL.get(usize::from((high.narrow() >> 8) as u8))?;
        Some(ContextMark { role, ids, time: Ticks(first.body) })
    }
}
