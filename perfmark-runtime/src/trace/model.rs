//! The table behind a trace. It is flat, and never changes once built.

use super::relations::Relations;
use super::remote::Remote;
use crate::chunk::{Incident, Outcome, Recording, Site, Track};
use crate::codec::Wake;
use crate::fold::Coverage;
use crate::vocabulary::{Allocated, Interval, Nanos, TaskKey, Value, WorkId};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

/// An index into [`Model::rows`].
pub type RowId = u32;
/// Stands for no row, or no span.
pub const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A task on a track, or one slice of a [`Span`].
    Slice,
    /// Where a span ended outside its slices.
    SpanEnd,
    Event,
    Counter,
    Send,
    Receive,
}

pub mod flag {
    pub const LOST_START: u16 = 1;
    pub const ASYNC: u16 = 2;
    pub const HAS_TAGS: u16 = 4;
    /// A link whose id the user chose.
    pub const BY_USER: u16 = 8;
    /// A receive that gives its task to the sender.
    pub const ADOPTS: u16 = 16;
    /// A slice that was still running when its track was read.
    pub const OPEN: u16 = 32;
    /// A task whose beginning is lost, and which may not have begun in the slice around this one. Also an event
    /// that belongs to no task.
    pub const LOST_PARENT: u16 = 64;
    /// A task that has entries in `Model::missing`.
    pub const HAS_MISSING_TIME: u16 = 128;
    /// A poll whose first tags may be lost, although its start is not.
    pub const LOST_TAGS: u16 = 256;
    /// A poll of a stream.
    pub const OF_STREAM: u16 = 512;
    /// One that gave an item.
    pub const HAS_ITEM: u16 = 1024;
}

/// Rows stand in the order of their starts, track by track, so a parent is before its children.
#[derive(Clone, Copy)]
pub struct Row {
    pub start: Nanos,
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
    pub flags: u16,
}

const _: () = assert!(size_of::<Row>() == 32);

impl Row {
    #[inline]
    pub fn end(&self) -> Nanos {
        if self.kind == Kind::Slice { Nanos(self.end_or_id) } else { self.start }
    }

    #[inline]
    pub fn time(&self) -> Interval {
        Interval { from: self.start, until: self.end() }
    }

    pub fn link_id(&self) -> WorkId {
        debug_assert!(self.is_link());
        WorkId(self.end_or_id)
    }

    #[inline]
    pub fn is_link(&self) -> bool {
        matches!(self.kind, Kind::Send | Kind::Receive)
    }

    /// Whether it is a task, or a piece of one.
    #[inline]
    pub fn is_of_task(&self) -> bool {
        matches!(self.kind, Kind::Slice | Kind::SpanEnd)
    }

    #[inline]
    pub fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    pub fn span(&self) -> Option<usize> {
        (self.is_of_task() && self.other != NONE).then_some(self.other as usize)
    }
}

/// A task that is more than one slice: a future that was pending, or a guard that outlived its parent.
pub struct Span {
    /// `NONE` for a guard, and for a future of which only stops survive.
    pub id: WorkId,
    /// Its earliest row, which stands for the task and has its tags.
    pub first: RowId,
    /// Where all its rows stand in [`Model::span_rows`].
    pub rows: Range<u32>,
    pub time: Interval,
    pub busy: Nanos,
    /// With the visits. 0 for a guard.
    pub polls: u64,
    /// The slices of a `tracing` span that are no polls.
    pub visits: u64,
    /// Whether its parent is whoever sent a link with its id, although its site is not of that kind.
    pub is_adopted: bool,
    /// If its end was seen but not its last poll: the end of the slices that were.
    pub seen_before_end: Option<Nanos>,
    pub slices: u64,
    pub outcome: Outcome,
    pub lost_start: bool,
    pub lost_tags: bool,
}

impl Span {
    pub fn true_polls(&self) -> u64 {
        self.polls.saturating_sub(self.visits)
    }

    /// Whether it says more than its one slice does, and so gets a place on an async track.
    pub fn needs_track(&self) -> bool {
        self.polls != 1 || self.slices != 1 || !matches!(self.outcome, Outcome::Finished | Outcome::Panicked)
    }
}

/// Time in which a task ran, but for which the rows do not say whose it was.
#[derive(Clone, Copy)]
pub struct MissingTime {
    /// The slice that it is in; for missing polls, the future's next row, or else its last.
    pub row: RowId,
    pub kind: Missing,
    pub amount: Nanos,
    /// It lies somewhere in here.
    pub time: Interval,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    /// Marks were lost while the slice was innermost.
    InSlice,
    /// Whole polls were lost. The next one tells how long they took.
    Polls,
    /// It belongs to tasks that the file was saved without.
    LeftOut,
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

/// The rows of one track.
pub struct TrackRows {
    pub recording: usize,
    /// Among that recording's tracks.
    pub index: usize,
    pub rows: Range<RowId>,
    /// How many of its marks survive.
    pub marks: u64,
}

/// From the times of one process to those of a trace.
#[derive(Clone, Copy, Default)]
pub struct Shift(pub i64);

impl Shift {
    /// Times from a damaged file may be anything; these stay ordered, and small enough to add.
    #[inline(always)]
    pub fn apply(self, time: Nanos) -> Nanos {
        const LATEST: u64 = 1 << 62;
        Nanos(time.0.saturating_add_signed(self.0).min(LATEST))
    }

    pub fn apply_to(self, time: Interval) -> Interval {
        Interval { from: self.apply(time.from), until: self.apply(time.until) }
    }

    pub fn undo(self, time: Nanos) -> Nanos {
        Nanos(time.0.saturating_add_signed(self.0.saturating_neg()))
    }
}

/// An incident in the trace.
pub struct IncidentRow {
    pub recording: usize,
    /// Among that recording's incidents.
    pub index: usize,
    pub time: Nanos,
    pub task: Option<RowId>,
}

/// All times are nanoseconds since [`Model::origin`].
#[derive(Default)]
pub struct Model {
    /// One for each process.
    pub recordings: Vec<Recording>,
    /// By recording.
    pub shifts: Vec<Shift>,
    /// By recording: the time that it shows.
    pub times: Vec<Interval>,
    pub tracks: Vec<TrackRows>,
    pub rows: Vec<Row>,
    pub spans: Vec<Span>,
    /// Span by span, each in the order of time.
    pub span_rows: Vec<RowId>,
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
    pub owners: HashMap<RowId, (WorkId, RowId)>,
    pub remote: Remote,
    /// The polls whose wakers were watched, by row.
    pub wakes: Vec<(RowId, Wake<Nanos>)>,
    /// What each task allocated itself, by task. While the model is built, by slice and in pieces.
    pub allocations: Vec<(RowId, Allocated)>,
    pub coverage: Coverage,
    /// By task.
    pub missing: Vec<MissingTime>,
    /// The tasks whose outcome is unknown, by row.
    pub unknown_ends: Vec<RowId>,
    /// Marks of a later release.
    pub unknown_marks: u64,
    pub incidents: Vec<IncidentRow>,
    /// What to say that is about no one recording.
    pub remarks: Vec<String>,
    /// Nanoseconds since 1970 at time 0.
    pub origin: u64,
    /// From the earliest start or `clear()` of a process to the latest reading.
    pub time: Interval,
    /// It has no rows, and a label for each entry of each recording's table of sites, in their order.
    pub is_outline: bool,
    pub relations: OnceLock<Relations>,
    pub self_times: OnceLock<Vec<Nanos>>,
    /// By row. Few questions need them, so the model is built again for the first that does, with `keys_so_far`.
    pub task_keys: OnceLock<Vec<TaskKey>>,
    pub keys_so_far: Option<Vec<TaskKey>>,
}

impl Model {
    #[inline]
    pub fn row(&self, id: RowId) -> &Row {
        &self.rows[id as usize]
    }

    #[inline]
    pub fn row_mut(&mut self, id: RowId) -> &mut Row {
        &mut self.rows[id as usize]
    }

    pub fn ids(&self) -> Range<RowId> {
        0..self.rows.len() as RowId
    }

    pub fn track(&self, track: usize) -> &Track {
        &self.recordings[self.tracks[track].recording].tracks[self.tracks[track].index]
    }

    pub fn track_of(&self, id: RowId) -> usize {
        self.tracks.partition_point(|track| track.rows.end <= id)
    }

    pub fn recording_of(&self, id: RowId) -> usize {
        self.tracks[self.track_of(id)].recording
    }

    pub fn incident(&self, row: &IncidentRow) -> &Incident {
        &self.recordings[row.recording].incidents[row.index]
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
        self.row(id).is_of_task() && self.task_of(id) == id
    }

    /// A task's slices, and its end if that is outside them.
    pub fn rows_of_task(&self, task: RowId) -> impl Iterator<Item = RowId> {
        self.rows_of_span(task).iter().copied().chain(self.span_of(task).is_none().then_some(task))
    }

    /// The same of a task that has several, and nothing of any other.
    pub fn rows_of_span(&self, task: RowId) -> &[RowId] {
        self.span_of(task)
            .map_or(&[], |span| &self.span_rows[span.rows.start as usize..span.rows.end as usize])
    }

    /// A task's start and end.
    #[inline]
    pub fn extent(&self, id: RowId) -> Interval {
        self.span_of(id).map_or(self.row(id).time(), |span| span.time)
    }

    #[inline]
    pub fn outcome(&self, task: RowId) -> Outcome {
        self.span_of(task).map_or(self.row(task).outcome, |span| span.outcome)
    }

    #[inline]
    pub fn start_is_lost(&self, task: RowId) -> bool {
        self.span_of(task).map_or(self.row(task).has(flag::LOST_START), |span| span.lost_start)
    }

    pub fn tags_are_lost(&self, task: RowId) -> bool {
        self.start_is_lost(task)
            || self.span_of(task).map_or(self.row(task).has(flag::LOST_TAGS), |span| span.lost_tags)
    }

    /// For a walk in the order of the rows that may skip some: whether an earlier slice of the walk is
    /// around this row.
    #[inline]
    pub fn is_around(&self, slice: RowId, row: &Row) -> bool {
        slice == row.parent || row.parent != NONE && slice < row.parent && self.row(slice).end() > row.start
    }

    /// A total order in which whatever owns a row comes before it.
    #[inline]
    pub fn order(&self, id: RowId) -> (Nanos, RowId) {
        (self.row(id).start, id)
    }

    /// A link has none.
    pub fn label(&self, id: RowId) -> &Label {
        debug_assert!(!self.row(id).is_link());
        &self.labels[self.row(id).label as usize]
    }

    pub fn site(&self, id: RowId) -> &Site {
        &self.sites[self.label(id).site as usize]
    }

    #[inline]
    pub fn tags_of(&self, id: RowId) -> &[Tag] {
        if !self.row(id).has(flag::HAS_TAGS) {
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
