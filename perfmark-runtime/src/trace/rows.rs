//! The visitor that keeps one track's fold in rows.

use super::focus::FocusFinder;
use super::futures::{Futures, Sighting};
use super::model::{Kind, Missing, MissingTime, Model, NONE, Row, RowId, Shift, Stored, Tag, flag};
use super::names::Names;
use super::remote::ContextRow;
use crate::chunk::{Outcome, Placed, SiteTable};
use crate::codec::{
    ContextMark, EncodedValue, LinkEnd, Mark, MarkKind, Part, Progress, TagOwner, Wake, Yielded,
};
use crate::fold::{End, Gap, Visitor};
use crate::vocabulary::{Interval, Nanos, SiteKind, TaskKey, Value};

/// What the next attached mark belongs to.
#[derive(Clone, Copy)]
enum Owner {
    Row(RowId),
    /// The latest declaration of a future.
    Declared,
    Nothing,
}

pub struct Rows<'a> {
    model: &'a mut Model,
    names: &'a mut Names,
    shift: Shift,
    futures: &'a mut Futures,
    links: &'a mut Vec<RowId>,
    focus: &'a mut FocusFinder,
    gaps: Vec<Gap>,
    /// The innermost open slice.
    open: RowId,
    /// What each open poll said of its future.
    polls: Vec<Sighting>,
    owner: Owner,
}

impl<'a> Rows<'a> {
    pub fn new(
        model: &'a mut Model,
        names: &'a mut Names,
        sites: &SiteTable,
        shift: Shift,
        futures: &'a mut Futures,
        links: &'a mut Vec<RowId>,
        focus: &'a mut FocusFinder,
    ) -> Self {
        names.use_table(sites);
        Self {
            model,
            names,
            shift,
            futures,
            links,
            focus,
            gaps: Vec::new(),
            open: NONE,
            polls: Vec::new(),
            owner: Owner::Nothing,
        }
    }

    /// A mark of a declaration that stands in no track. A file may have anything there.
    pub fn declared(&mut self, placed: Placed<'_>) {
        if matches!(placed.mark.kind(), MarkKind::Declare { .. } | MarkKind::Tag(TagOwner::MarkBefore)) {
            self.other(placed);
        }
    }

    /// With the trace's times.
    pub fn into_gaps(self) -> Vec<Gap> {
        self.gaps
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, time: Nanos, label: u32, flags: u16) -> RowId {
        let start = self.shift.apply(time);
        let outcome = Outcome::Finished;
        self.model.rows.push(Row {
            start,
            end_or_id: start.0,
            parent: self.open,
            label,
            other: NONE,
            kind,
            outcome,
            flags,
        });
        self.model.rows.len() as RowId - 1
    }

    #[inline(always)]
    fn push_named(&mut self, kind: Kind, placed: Placed<'_>, flags: u16) -> RowId {
        let label = self.names.label(self.model, placed.mark);
        let id = self.push(kind, placed.time, label, flags);
        self.owner = Owner::Row(id);
        if self.model.keys_so_far.is_some() {
            self.note_key(id, placed);
        }
        if !placed.mark.is_bare() {
            self.add_name_and_id(placed.mark);
        }
        id
    }

    #[cold]
    fn note_key(&mut self, id: RowId, placed: Placed<'_>) {
        let key = match placed.mark.kind() {
            MarkKind::Poll { .. } => TaskKey::of_future(placed.mark.progress().id),
            _ => TaskKey::of_start(self.focus.track(), placed.position),
        };
        self.model.keys_so_far.iter_mut().for_each(|keys| keys.resize(id as usize + 1, key));
    }

    fn context(&mut self, placed: Placed<'_>) {
        let Some(mark) = placed.context().filter(|_| self.open != NONE) else { return };
        let state = placed.mark.text(Part::TraceState, &mut String::new()).map(Box::from);
        let mark = ContextMark { time: self.shift.apply(mark.time), ..mark };
        self.model.remote.contexts.push(ContextRow { task: self.open, slice: self.open, mark, state });
    }

    fn yielded(&mut self, yielded: Yielded) {
        if self.open != NONE && self.model.row(self.open).has(flag::ASYNC) {
            self.model.row_mut(self.open).flags |=
                flag::OF_STREAM | if yielded.has_item { flag::HAS_ITEM } else { 0 };
            let is_taken = self.model.site(self.open).0.keys.iter().any(|key| &**key == "items");
            let key = self.names.key(self.model, if is_taken { "yielded" } else { "items" });
            self.futures.count_items(self.open, key, yielded);
        }
    }

    fn progress(&self, placed: Placed<'_>) -> Progress<Nanos> {
        let progress = placed.progress();
        Progress { first_poll: self.shift.apply(progress.first_poll), ..progress }
    }

    /// The tag of `raw`, which has a name and an id but no key.
    fn add_name_and_id(&mut self, mark: Mark<'_>) {
        for (key, part) in [("tag", Part::TagName), ("id", Part::TagId)] {
            if let Some(value) = mark.part(part) {
                let key = self.names.key(self.model, key);
                self.add_tag(key, value);
            }
        }
    }

    #[inline]
    fn add_tag(&mut self, key: u32, value: EncodedValue<'_>) {
        let start = self.model.text.len();
        let value = match value.decode(&mut self.model.text) {
            Value::I64(number) => Stored::I64(number),
            Value::U64(number) => Stored::U64(number),
            Value::F32(number) => Stored::F64(number.to_string().parse().unwrap_or(number.into())),
            Value::F64(number) => Stored::F64(number),
            Value::Bool(flag) => Stored::Bool(flag),
            Value::Char(letter) => Stored::Char(letter),
            Value::None => Stored::None,
            Value::Text(text) => Stored::Text { start, len: text.len() as u16 },
            _ => {
                self.model.wide.push(value.plain().unwrap_or(Value::None));
                Stored::Wide(self.model.wide.len() as u32 - 1)
            }
        };
        match self.owner {
            Owner::Row(row) => {
                self.model.row_mut(row).flags |= flag::HAS_TAGS;
                self.model.tags.push(Tag { row, key, value });
            }
            Owner::Declared => self.futures.add_declared_tag(key, value),
            Owner::Nothing => {}
        }
    }

    #[inline]
    fn tag(&mut self, tag: Mark<'_>, owner: TagOwner) {
        let is_for_another = |rows: &mut Self| {
            owner == TagOwner::TaskOfSite
                && rows.names.site(rows.model, tag) != Some(rows.model.label(rows.open).site)
        };
        if owner != TagOwner::MarkBefore {
            self.owner = if self.open == NONE || is_for_another(self) {
                Owner::Nothing
            } else {
                Owner::Row(self.open)
            };
        }
        match tag.value() {
            Some(value) => {
                let key = self.names.key_of_tag(self.model, tag);
                self.add_tag(key, value);
            }
            None => self.add_name_and_id(tag),
        }
    }

    fn link(&mut self, kind: Kind, placed: Placed<'_>, link: LinkEnd, adopts: bool) {
        let flags = if link.by_user { flag::BY_USER } else { 0 } | if adopts { flag::ADOPTS } else { 0 };
        let id = self.push(kind, placed.time, placed.mark.generation().unwrap_or(0), flags);
        self.model.row_mut(id).end_or_id = link.id.0;
        self.links.push(id);
    }

    fn add_missing_time(&mut self, row: RowId, kind: Missing, amount: Nanos, time: Interval) {
        if !amount.is_zero() {
            self.model.missing.push(MissingTime { row, kind, amount, time });
        }
    }
}

impl Visitor for Rows<'_> {
    type Task = RowId;

    #[inline(always)]
    fn start(&mut self, start: Placed<'_>) -> RowId {
        let (flags, sighting) = match (start.mark.kind(), start.mark.polled()) {
            (MarkKind::Poll { follows }, _) => {
                (flag::ASYNC, Some(Sighting::Full { progress: self.progress(start), follows }))
            }
            (MarkKind::LostStart, Some(future)) => {
                (flag::ASYNC | flag::LOST_START, Some(Sighting::OnlyStop(future)))
            }
            (MarkKind::LostStart, None) => (flag::LOST_START, None),
            _ => (0, None),
        };
        self.open = self.push_named(Kind::Slice, start, flags);
        if flags & flag::LOST_START != 0 && self.model.site(self.open).is(SiteKind::Linked) {
            // Its parent was its sender, whom only the start named.
            self.model.row_mut(self.open).flags |= flag::LOST_PARENT;
        }
        self.focus.look_at(start.position, self.open);
        if let Some(sighting) = sighting {
            self.polls.push(sighting);
            if let Some(Wake { time, track }) = start.wake() {
                self.model
                    .wakes
                    .push((self.open, Wake { time: time.map(|time| self.shift.apply(time)), track }));
            }
        }
        self.open
    }

    #[inline(always)]
    fn end(&mut self, id: RowId, end: End<'_>) {
        let time = self.shift.apply(end.time());
        let row = &mut self.model.rows[id as usize];
        row.end_or_id = time.0;
        self.open = row.parent;
        self.owner = Owner::Nothing;
        row.outcome = end.outcome();
        if matches!(end, End::StillOpen(_)) {
            row.flags |= flag::OPEN;
        }
        if row.has(flag::ASYNC) {
            if let Some(sighting) = self.polls.pop() {
                self.futures.add(id, row, sighting);
            }
        } else if row.outcome == Outcome::Unfinished && matches!(end, End::Stop(_)) {
            // In version 1, a poll's stop does not name its future.
            row.outcome = Outcome::Unknown;
        }
        if row.outcome == Outcome::Unknown {
            self.model.unknown_ends.push(id);
        }
    }

    fn late_stop(&mut self, id: RowId, stop: Placed<'_>) {
        self.futures.add_late_stop(id, self.shift.apply(stop.time), End::Stop(stop).outcome());
    }

    #[inline]
    fn other(&mut self, placed: Placed<'_>) {
        match placed.mark.kind() {
            MarkKind::Tag(owner) => self.tag(placed.mark, owner),
            MarkKind::Event => {
                _ = self.push_named(
                    Kind::Event,
                    placed,
                    if placed.mark.is_root() { flag::LOST_PARENT } else { 0 },
                )
            }
            MarkKind::Counter => {
                self.push_named(Kind::Counter, placed, 0);
                if let Some(value) = placed.mark.value() {
                    let key = self.names.key(self.model, "value");
                    self.add_tag(key, value);
                }
            }
            MarkKind::Allocated(_) if self.open == NONE => {}
            MarkKind::Allocated(allocated) => self.model.allocations.push((self.open, allocated)),
            MarkKind::Context => self.context(placed),
            MarkKind::Yielded(yielded) => self.yielded(yielded),
            MarkKind::Send(link) => self.link(Kind::Send, placed, link, false),
            MarkKind::Receive { link, adopts } => self.link(Kind::Receive, placed, link, adopts),
            MarkKind::Declare { id, repeats } => {
                let label = self.names.label(self.model, placed.mark);
                self.futures.declare(
                    id,
                    label,
                    repeats,
                    placed.mark.span_state(),
                    self.shift.apply(placed.time),
                );
                self.owner = Owner::Declared;
            }
            MarkKind::FutureEnd(ending) => {
                let id = self.push_named(Kind::SpanEnd, placed, flag::ASYNC);
                self.focus.look_at(placed.position, id);
                self.model.row_mut(id).outcome = ending.map_or(Outcome::Cancelled, Outcome::of_ending);
                let sighting = Sighting::Full { progress: self.progress(placed), follows: true };
                self.futures.add(id, self.model.row(id), sighting);
            }
            _ => {
                self.model.unknown_marks += 1;
                if !placed.mark.is_attached() {
                    self.owner = Owner::Nothing;
                }
            }
        }
    }

    fn gap(&mut self, gap: Gap) {
        self.owner = Owner::Nothing;
        self.gaps.push(Gap { time: self.shift.apply_to(gap.time), ..gap });
    }

    fn lost_time(&mut self, id: RowId, time: Interval) {
        // An `async fn` writes its tags just after its first poll's start, as a group of their own.
        let row = self.model.row(id);
        if row.has(flag::ASYNC) && !row.has(flag::HAS_TAGS) && !self.model.site(id).0.keys.is_empty() {
            self.model.row_mut(id).flags |= flag::LOST_TAGS;
        }
        let time = self.shift.apply_to(time);
        self.add_missing_time(id, Missing::InSlice, time.length(), time);
    }

    fn time_left_out(&mut self, id: RowId, amount: Nanos) {
        self.add_missing_time(id, Missing::LeftOut, amount, Interval::default());
    }
}
