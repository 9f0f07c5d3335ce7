//! Joining the polls of a future, from whichever threads, into one task.

use super::Outcome;
use super::model::{Kind, Model, RowId, Span, Stored, Tag, mark};
use crate::storage::Progress;
use std::collections::HashMap;

/// A future's sub-name and tags, from outside its polls.
pub struct Declared {
    pub id: u64,
    pub label: u32,
    pub repeated: bool,
    pub tags: Vec<(u32, Stored)>,
}

#[derive(Default)]
struct Seen {
    first_poll: bool,
    /// The first poll says that tags were recorded before it.
    expects_declare: bool,
    declare: bool,
    repeated: bool,
    /// The sum and the latest end of the slices that survive.
    busy: u64,
    last_stop: u64,
}

/// The spans of one recording.
#[derive(Default)]
pub struct Spans {
    pub declared: Vec<Declared>,
    by_id: HashMap<u64, (usize, Seen)>,
    rows: Vec<RowId>,
}

impl Spans {
    /// Adds a finished slice, or the future's end.
    pub fn add_poll(&mut self, model: &mut Model, id: RowId, progress: Progress, declared: bool) {
        let row = *model.row(id);
        let (index, seen) = self.by_id.entry(progress.id).or_insert_with(|| {
            let (outcome, start) = (Outcome::Unfinished, row.start.saturating_sub(progress.age));
            model.spans.push(Span {
                id: progress.id,
                first: id,
                start,
                end: 0,
                busy: 0,
                polls: 0,
                slices: 0,
                outcome,
                lost_tags: false,
            });
            (model.spans.len() - 1, Seen::default())
        });
        let is_earliest = model.order(id) < model.order(model.spans[*index].first);
        let (span, is_slice, length) =
            (&mut model.spans[*index], row.kind == Kind::Slice, row.end() - row.start);
        if is_earliest {
            span.first = id;
        }
        if is_slice && progress.earlier_polls == 0 {
            (span.start, seen.first_poll, seen.expects_declare) = (row.start, true, declared);
        }
        if is_slice {
            (seen.busy, seen.last_stop) = (seen.busy.saturating_add(length), seen.last_stop.max(row.end()));
        }
        if row.outcome != Outcome::Unfinished {
            span.outcome = row.outcome;
        }
        span.end = span.end.max(row.end());
        span.busy = span.busy.max(progress.busy.saturating_add(length));
        span.polls = span.polls.max(progress.earlier_polls + u64::from(is_slice));
        span.slices += u64::from(is_slice);
        model.rows[id as usize].other = *index as u32;
        self.rows.push(id);
    }

    /// Gives its true end to a slice that was cut off at its parent's.
    pub fn add_outlived(&mut self, model: &mut Model, id: RowId, end: u64, outcome: Outcome) {
        let row = *model.row(id);
        if row.span().is_none() {
            model.rows[id as usize].other = model.spans.len() as u32;
            let busy = end.saturating_sub(row.start);
            model.spans.push(Span {
                id: 0,
                first: id,
                start: row.start,
                end,
                busy,
                polls: 0,
                slices: 1,
                outcome,
                lost_tags: false,
            });
        }
    }

    /// `end` is the end of the recording, whose tags begin at `first_tag`.
    pub fn finish(mut self, model: &mut Model, first_tag: usize, end: u64) {
        if self.rows.is_empty() {
            return;
        }
        let mut moved: Vec<Tag> =
            model.tags.extract_if(first_tag.., |tag| model.rows[tag.row as usize].span().is_some()).collect();
        moved.sort_by_key(|tag| model.order(tag.row));

        self.declared.sort_by_key(|declared| declared.repeated);
        for Declared { id, label, repeated, tags } in self.declared {
            let Some((index, seen)) = self.by_id.get_mut(&id) else { continue };
            if repeated && seen.has_tags() {
                continue;
            }
            (seen.declare, seen.repeated) = (true, repeated);
            let row = model.spans[*index].first;
            model.rows[row as usize].label = label;
            model.tags.extend(tags.into_iter().map(|(key, value)| Tag { row, key, value }));
        }
        moved.iter_mut().for_each(|tag| tag.row = model.task_of(tag.row));
        model.tags.extend(moved);

        for &id in &self.rows {
            let label = model.row(model.task_of(id)).label;
            let row = &mut model.rows[id as usize];
            (row.label, row.marks) = (label, row.marks & !mark::HAS_TAGS);
        }
        for tag in &model.tags[first_tag..] {
            model.rows[tag.row as usize].marks |= mark::HAS_TAGS;
        }
        for (index, seen) in self.by_id.into_values() {
            let first_start = model.row(model.spans[index].first).start;
            let span = &mut model.spans[index];
            span.lost_tags = !seen.has_tags();
            span.start = span.start.min(first_start);
            if span.slices >= span.polls {
                span.busy = seen.busy;
            }
            match span.outcome {
                Outcome::Unfinished => span.end = span.end.max(end),
                // A `tracing` span is closed some time after its last exit.
                Outcome::Finished if span.slices >= span.polls && span.slices > 0 => {
                    span.end = seen.last_stop
                }
                _ => {}
            }
            span.end = span.end.max(span.start);
            span.busy = span.busy.min(span.end - span.start);
        }
    }
}

impl Seen {
    /// Whether the tags that the future began with survive.
    fn has_tags(&self) -> bool {
        self.repeated || self.first_poll && (self.declare || !self.expects_declare)
    }
}
