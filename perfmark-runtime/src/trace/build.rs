//! Filling the model: the walker that `dump()` runs.

use super::model::{Kind, Lane, Model, NONE, Row, RowId, Stored, Tag, mark, shifted};
use super::names::Names;
use super::spans::{Declared, Spans};
use super::{MarkListWalker, Outcome, Unmatched, links, walk_list};
use crate::Value;
use crate::record::ring::Slot;
use crate::record::slot::{self, flag, kind, part};
use crate::storage::{Focus, Mark, MarkList, Operation, Progress, Recording};
use std::collections::HashMap;

/// What the next attached mark belongs to.
#[derive(Clone, Copy)]
enum Owner {
    Row(RowId),
    Declared(usize),
    Nothing,
}

struct Builder {
    model: Model,
    names: Names,
    spans: Spans,
    links: Vec<RowId>,
    shift: u64,
    /// The innermost open slice.
    open: RowId,
    /// For each open poll, what it said, and whether its future was declared.
    polls: Vec<(Progress, bool)>,
    /// Slices that were given a made-up end, by token.
    cut_off: HashMap<u32, RowId>,
    /// Those since the last true end. When the list is over, they are the slices that were open.
    made_up_ends: Vec<RowId>,
    owner: Owner,
}

/// The earliest origin of a recording becomes time 0, unless a mark is earlier still.
pub fn build(recordings: Vec<Recording>) -> Model {
    let (rows, tags) =
        recordings.iter().flat_map(|recording| &recording.lists).fold((0, 0), |sum, list| count(list, sum));
    let wall_origin = |recording: &Recording| {
        let first_marks = recording.lists.iter().filter_map(|list| list.iter().find_map(|mark| mark.time()));
        first_marks.fold(recording.origin(), u64::min).wrapping_add(recording.to_wall)
    };
    let origin = recordings.iter().map(wall_origin).min().unwrap_or(0);
    let model =
        Model { rows: Vec::with_capacity(rows), tags: Vec::with_capacity(tags), origin, ..Model::default() };
    let mut builder = Builder {
        model,
        names: Names::default(),
        spans: Spans::default(),
        links: Vec::new(),
        shift: 0,
        open: NONE,
        polls: Vec::new(),
        cut_off: HashMap::new(),
        made_up_ends: Vec::new(),
        owner: Owner::Nothing,
    };
    for (index, recording) in recordings.iter().enumerate() {
        builder.add_recording(index, recording);
    }
    let mut model = builder.model;
    model.recordings = recordings;
    if !model.tags.is_sorted_by_key(|tag| tag.row) {
        model.tags.sort_by_key(|tag| tag.row);
    }
    model
}

/// Adds a list's rows and tags to a sum, so that the model is allocated once, at its size.
fn count(list: &MarkList, (rows, tags): (usize, usize)) -> (usize, usize) {
    /// By kind: rows in the low half, tags in the high half.
    const WEIGHTS: [u64; 256] = {
        let mut weights = [0; 256];
        let mut kind = kind::START;
        while kind <= kind::FUTURE_END {
            weights[kind as usize] = match kind {
                kind::STOP..=kind::END => 0,
                kind::TAG => 1 << 32,
                kind::COUNTER => 1 << 32 | 1,
                _ => 1,
            };
            kind += 1;
        }
        weights
    };
    let sum: u64 = list.window.slots.iter().map(|slot| WEIGHTS[usize::from(slot.kind())]).sum();
    let made_up_starts = if list.window.base > 0 { 16 } else { 0 };
    (rows + sum as u32 as usize + made_up_starts, tags + (sum >> 32) as usize)
}

impl Builder {
    fn add_recording(&mut self, index: usize, recording: &Recording) {
        let (first_span, first_tag, first_lane) =
            (self.model.spans.len(), self.model.tags.len(), self.model.lanes.len());
        self.shift = recording.to_wall.wrapping_sub(self.model.origin);
        for (list_index, list) in recording.lists.iter().enumerate() {
            self.add_list(index, list_index, list);
        }
        let end = self.model.lanes[first_lane..].iter().map(|lane| lane.end).max().unwrap_or(0);
        self.model.end = self.model.end.max(end);
        std::mem::take(&mut self.spans).finish(&mut self.model, first_tag, end);
        links::resolve(&mut self.model, &std::mem::take(&mut self.links), first_span);
        let focus = recording
            .reason
            .as_ref()
            .and_then(|reason| self.find_focus(recording, first_lane, reason.focus?));
        self.model.focus.push(focus);
    }

    fn add_list(&mut self, recording: usize, index: usize, list: &MarkList) {
        self.names.use_table(&list.source.sites);
        (self.owner, self.cut_off) = (Owner::Nothing, HashMap::new());
        let first = self.model.rows.len();
        let mut last_time = 0;
        walk_list(
            list,
            list.end,
            #[inline(always)]
            |step, mark| {
                last_time = mark.time;
                step.tell(self, mark);
            },
        );
        self.made_up_ends.drain(..).for_each(|id| self.model.rows[id as usize].marks |= mark::OPEN);
        let rows = first as RowId..self.model.rows.len() as RowId;
        let end = self.time(list.end.max(last_time));
        self.model.lanes.push(Lane { recording, list: index, rows, shift: self.shift, end });
    }

    fn find_focus(
        &self,
        recording: &Recording,
        first_lane: usize,
        (track, focus): (u64, Focus),
    ) -> Option<RowId> {
        let model = &self.model;
        let lane =
            model.lanes[first_lane..].iter().find(|lane| recording.lists[lane.list].track.id == track)?;
        let mut slices =
            lane.rows.clone().filter(|&id| matches!(model.row(id).kind, Kind::Slice | Kind::SpanEnd));
        let found = match focus {
            Focus::InnermostOpen => slices.rfind(|&id| model.row(id).is(mark::OPEN)),
            Focus::Spanning(start, end) => {
                slices.find(|&id| model.extent(id) == (self.time(start), self.time(end)))
            }
            Focus::LastStopped(site) => {
                let site = recording.source.sites.get((site as usize).checked_sub(1)?)?;
                let stopped = slices.filter(|&id| !model.row(id).is(mark::OPEN) && model.site(id) == site);
                stopped.rev().max_by_key(|&id| {
                    if model.row(id).is(mark::ASYNC) { model.row(id).end() } else { model.extent(id).1 }
                })
            }
        };
        found.map(|id| model.task_of(id))
    }

    #[inline(always)]
    fn time(&self, time: u64) -> u64 {
        shifted(time, self.shift)
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, mark: &Mark<'_>, label: u32, marks: u8) -> RowId {
        let (id, start) = (self.model.rows.len() as RowId, self.time(mark.time));
        self.model.rows.push(Row {
            start,
            end_or_id: start,
            parent: self.open,
            label,
            other: NONE,
            kind,
            outcome: Outcome::Finished,
            marks,
        });
        id
    }

    #[inline(always)]
    fn push_named(&mut self, kind: Kind, mark: &Mark<'_>, marks: u8) -> RowId {
        let label = self.names.label(&mut self.model, mark);
        let id = self.push(kind, mark, label, marks);
        self.owner = Owner::Row(id);
        if mark.slots.len() > 1 {
            self.add_name_and_id(mark);
        }
        id
    }

    /// The tag of `raw`, which has a name and an id but no key.
    fn add_name_and_id(&mut self, mark: &Mark<'_>) {
        for (key, part) in [("tag", part::TAG_NAME), ("id", part::TAG_ID)] {
            if let Some(slots) = mark.part(part) {
                let key = self.names.key(&mut self.model, key);
                self.add_tag(key, slots);
            }
        }
    }

    #[inline]
    fn add_tag(&mut self, key: u32, slots: &[Slot]) {
        let start = self.model.text.len();
        let value = match slot::decode(slots, &mut self.model.text) {
            Value::I64(number) => Stored::I64(number),
            Value::U64(number) => Stored::U64(number),
            Value::F32(number) => Stored::F64(number.to_string().parse().unwrap_or(number.into())),
            Value::F64(number) => Stored::F64(number),
            Value::Bool(flag) => Stored::Bool(flag),
            Value::Char(letter) => Stored::Char(letter),
            Value::None => Stored::None,
            Value::Text(text) => Stored::Text { start, len: text.len() as u16 },
            _ => {
                self.model.wide.push(slot::decode_plain(slots).unwrap_or(Value::None));
                Stored::Wide(self.model.wide.len() as u32 - 1)
            }
        };
        match self.owner {
            Owner::Row(row) => {
                self.model.rows[row as usize].marks |= mark::HAS_TAGS;
                self.model.tags.push(Tag { row, key, value });
            }
            Owner::Declared(index) => self.spans.declared[index].tags.push((key, value)),
            Owner::Nothing => {}
        }
    }
}

fn outcome_of(stop_kind: u8) -> Outcome {
    match stop_kind {
        kind::STOP_PANICKED => Outcome::Panicked,
        kind::STOP_PENDING => Outcome::Unfinished,
        _ => Outcome::Finished,
    }
}

impl MarkListWalker for Builder {
    #[inline(always)]
    fn on_task_start(&mut self, start: &Mark<'_>, unmatched: Unmatched) {
        let is_poll = start.first().kind() == kind::POLL;
        let marks =
            if is_poll { mark::ASYNC } else { 0 } | if unmatched.start { mark::LOST_START } else { 0 };
        self.open = self.push_named(Kind::Slice, start, marks);
        if is_poll {
            self.polls.push((start.progress(), start.first().has(flag::DECLARED)));
        }
    }

    #[inline(always)]
    fn on_task_end(&mut self, stop: &Mark<'_>, unmatched: Unmatched) {
        let (id, end) = (self.open, self.time(stop.time));
        let row = &mut self.model.rows[id as usize];
        (row.end_or_id, row.outcome, self.open) = (end, outcome_of(stop.first().kind()), row.parent);
        if unmatched.end {
            row.outcome = Outcome::Unfinished;
            self.cut_off.insert(stop.first().aux(), id);
            self.made_up_ends.push(id);
        } else {
            self.made_up_ends.clear();
        }
        // A future that is ready at once is a task like any other.
        if row.is(mark::ASYNC)
            && let Some((progress, declared)) = self.polls.pop()
            && (declared || row.outcome == Outcome::Unfinished)
        {
            self.spans.add_poll(&mut self.model, id, progress, declared);
        }
        self.owner = Owner::Nothing;
    }

    fn on_late_task_end(&mut self, stop: &Mark<'_>) {
        if let Some(id) = stop.token().and_then(|token| self.cut_off.remove(&token)) {
            let end = self.time(stop.time);
            self.spans.add_outlived(&mut self.model, id, end, outcome_of(stop.first().kind()));
        }
    }

    fn on_event(&mut self, event: &Mark<'_>) {
        self.push_named(Kind::Event, event, 0);
    }

    fn on_counter(&mut self, counter: &Mark<'_>) {
        self.push_named(Kind::Counter, counter, 0);
        if let Some(slots) = counter.value_slots() {
            let key = self.names.key(&mut self.model, "value");
            self.add_tag(key, slots);
        }
    }

    #[inline]
    fn on_attach_tag(&mut self, tag: &Mark<'_>) {
        if !tag.is_attached() {
            let meant_for_another = tag.first().has(flag::OWN)
                && self.open != NONE
                && self.names.site(&mut self.model, tag) != Some(self.model.label(self.open).site);
            self.owner =
                if self.open == NONE || meant_for_another { Owner::Nothing } else { Owner::Row(self.open) };
        }
        if tag.operation() == Operation::Tag {
            return self.add_name_and_id(tag);
        }
        let key = self.names.key_of_tag(&mut self.model, tag);
        self.add_tag(key, &tag.slots);
    }

    fn on_link(&mut self, link: &Mark<'_>) {
        let (first, second) = (link.first(), link.second());
        let kind = if first.kind() == kind::SEND { Kind::Send } else { Kind::Receive };
        let by_user = if second.narrow() & 1 != 0 { mark::BY_USER } else { 0 };
        let id = self.push(
            kind,
            link,
            link.generation,
            by_user | if first.has(flag::ADOPTS) { mark::ADOPTS } else { 0 },
        );
        self.model.rows[id as usize].end_or_id = second.body;
        self.links.push(id);
    }

    fn on_future(&mut self, future: &Mark<'_>) {
        let first = future.first();
        if first.kind() == kind::DECLARE {
            let label = self.names.label(&mut self.model, future);
            self.owner = Owner::Declared(self.spans.declared.len());
            self.spans.declared.push(Declared {
                id: first.body,
                label,
                repeated: first.has(flag::REPEATED),
                tags: Vec::new(),
            });
        } else {
            let id = self.push_named(Kind::SpanEnd, future, mark::ASYNC);
            let outcome =
                future.number(part::OUTCOME).map_or(Outcome::Cancelled, |kind| outcome_of(kind as u8));
            self.model.rows[id as usize].outcome = outcome;
            self.spans.add_poll(&mut self.model, id, future.progress(), true);
        }
    }
}
