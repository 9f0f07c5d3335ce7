//! The table behind a trace. It is flat, and never changes once built.

use super::Outcome;
use super::relations::Relations;
use crate::Value;
use crate::storage::{MarkList, Recording, Site};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

/// An index into [`Model::rows`].
pub type RowId = u32;
/// Stands for no row, or no span.
pub const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A task on a thread, or one slice of a [`Span`].
    Slice,
    /// Where a span ended outside its slices.
    SpanEnd,
    Event,
    Counter,
    Send,
    Receive,
}

pub mod mark {
    pub const LOST_START: u8 = 1;
    pub const ASYNC: u8 = 2;
    pub const HAS_TAGS: u8 = 4;
    /// A link whose id the user chose.
    pub const BY_USER: u8 = 8;
    /// A receive that gives its task to the sender.
    pub const ADOPTS: u8 = 16;
    /// A slice that was still running when its track was read.
    pub const OPEN: u8 = 32;
}

/// Rows stand in the order of their starts, track by track, so a parent is before its children.
/// Times are nanoseconds since [`Model::origin`].
#[derive(Clone, Copy)]
pub struct Row {
    pub start: u64,
    /// A slice's end, or a link's id.
    pub end_or_id: u64,
    /// The slice around it on its track.
    pub parent: RowId,
    /// A link has its generation here.
    pub label: u32,
    /// A slice's span, or a receive's send.
    pub other: u32,
    pub kind: Kind,
    pub outcome: Outcome,
    pub marks: u8,
}

const _: () = assert!(size_of::<Row>() == 32);

impl Row {
    #[inline]
    pub fn end(&self) -> u64 {
        if self.kind == Kind::Slice { self.end_or_id } else { self.start }
    }

    #[inline]
    pub fn is(&self, mark: u8) -> bool {
        self.marks & mark != 0
    }

    #[inline]
    pub fn span(&self) -> Option<usize> {
        (matches!(self.kind, Kind::Slice | Kind::SpanEnd) && self.other != NONE)
            .then_some(self.other as usize)
    }
}

/// A task that is more than one slice: a future that was pending, or a guard that outlived its parent.
pub struct Span {
    pub id: u64,
    /// Its earliest row, which stands for the task and has its tags.
    pub first: RowId,
    pub start: u64,
    pub end: u64,
    pub busy: u64,
    /// 0 for a guard.
    pub polls: u64,
    pub slices: u64,
    pub outcome: Outcome,
    pub lost_tags: bool,
}

impl Span {
    /// Whether it says more than its one slice does, and so gets a place on an async track.
    pub fn needs_track(&self) -> bool {
        self.polls != 1
            || self.slices != 1
            || matches!(self.outcome, Outcome::Cancelled | Outcome::Unfinished)
    }
}

pub struct Label {
    pub site: u32,
    /// With the sub-name.
    pub name: Box<str>,
}

pub struct Tag {
    pub row: RowId,
    pub key: u32,
    pub value: Stored,
}

#[derive(Clone, Copy)]
pub enum Stored {
    I64(i64),
    U64(u64),
    F64(f64),
    Bool(bool),
    Char(char),
    None,
    Text {
        start: usize,
        len: u16,
    },
    /// An index into [`Model::wide`].
    Wide(u32),
}

pub struct Lane {
    pub recording: usize,
    pub list: usize,
    pub rows: Range<RowId>,
    /// Added to a time of the list, it gives a time of the trace. It wraps.
    pub shift: u64,
    pub end: u64,
}

impl Lane {
    pub fn time(&self, time: u64) -> u64 {
        shifted(time, self.shift)
    }
}

/// Times from a damaged file may be anything; these stay ordered, and small enough to add.
#[inline(always)]
pub fn shifted(time: u64, shift: u64) -> u64 {
    const LATEST: u64 = 1 << 62;
    time.saturating_add_signed(shift as i64).min(LATEST)
}

#[derive(Default)]
pub struct Model {
    pub recordings: Vec<Recording>,
    /// One for each list.
    pub lanes: Vec<Lane>,
    pub rows: Vec<Row>,
    pub spans: Vec<Span>,
    pub sites: Vec<Site>,
    pub labels: Vec<Label>,
    pub keys: Vec<Box<str>>,
    /// By row, and within a row in the order in which they were written.
    pub tags: Vec<Tag>,
    pub text: String,
    pub wide: Vec<Value<'static>>,
    /// The receives that found their send, by send.
    pub receives: Vec<RowId>,
    /// The link, and the send if it survives, of each task that belongs to a sender.
    pub owners: HashMap<RowId, (u64, RowId)>,
    /// The task that each recording's reason is about.
    pub focus: Vec<Option<RowId>>,
    /// Nanoseconds since 1970 at time 0.
    pub origin: u64,
    pub end: u64,
    pub relations: OnceLock<Relations>,
    pub self_times: OnceLock<Vec<u64>>,
}

impl Model {
    #[inline]
    pub fn row(&self, id: RowId) -> &Row {
        &self.rows[id as usize]
    }

    pub fn ids(&self) -> Range<RowId> {
        0..self.rows.len() as RowId
    }

    pub fn list(&self, lane: &Lane) -> &MarkList {
        &self.recordings[lane.recording].lists[lane.list]
    }

    pub fn lane_of(&self, id: RowId) -> usize {
        self.lanes.partition_point(|lane| lane.rows.end <= id)
    }

    #[inline]
    pub fn span_of(&self, id: RowId) -> Option<&Span> {
        self.row(id).span().map(|span| &self.spans[span])
    }

    /// The row that stands for the task of which this row is a slice.
    #[inline]
    pub fn task_of(&self, id: RowId) -> RowId {
        self.span_of(id).map_or(id, |span| span.first)
    }

    #[inline]
    pub fn is_task(&self, id: RowId) -> bool {
        matches!(self.row(id).kind, Kind::Slice | Kind::SpanEnd) && self.task_of(id) == id
    }

    /// A task's start and end.
    #[inline]
    pub fn extent(&self, id: RowId) -> (u64, u64) {
        self.span_of(id).map_or((self.row(id).start, self.row(id).end()), |span| (span.start, span.end))
    }

    /// A total order in which whatever owns a row comes before it.
    #[inline]
    pub fn order(&self, id: RowId) -> (u64, RowId) {
        (self.row(id).start, id)
    }

    pub fn label(&self, id: RowId) -> &Label {
        &self.labels[self.row(id).label as usize]
    }

    pub fn site(&self, id: RowId) -> &Site {
        &self.sites[self.label(id).site as usize]
    }

    #[inline]
    pub fn tags_of(&self, id: RowId) -> &[Tag] {
        if !self.row(id).is(mark::HAS_TAGS) {
            return &[];
        }
        let rest = &self.tags[self.tags.partition_point(|tag| tag.row < id)..];
        &rest[..rest.iter().take_while(|tag| tag.row == id).count()]
    }

    #[inline]
    pub fn value(&self, stored: Stored) -> Value<'_> {
        match stored {
            Stored::I64(number) => Value::I64(number),
            Stored::U64(number) => Value::U64(number),
            Stored::F64(number) => Value::F64(number),
            Stored::Bool(flag) => Value::Bool(flag),
            Stored::Char(letter) => Value::Char(letter),
            Stored::None => Value::None,
            Stored::Text { start, len } => Value::Text(&self.text[start..][..len.into()]),
            Stored::Wide(index) => self.wide[index as usize],
        }
    }

    /// The receives of one send.
    pub fn receives_of(&self, send: RowId) -> &[RowId] {
        let rest = &self.receives[self.receives.partition_point(|&receive| self.row(receive).other < send)..];
        &rest[..rest.partition_point(|&receive| self.row(receive).other == send)]
    }

    /// The task in which a link was sent or received, or the link's own row if there is none.
    pub fn end_of_link(&self, link: RowId) -> RowId {
        Some(self.row(link).parent).filter(|&parent| parent != NONE).unwrap_or(link)
    }
}
