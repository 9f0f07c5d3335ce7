//! Joining the polls of a future, from whichever tracks, into one task.

use super::model::{Kind, Missing, MissingTime, Model, NONE, Row, RowId, Span, Stored, Tag, flag};
use crate::chunk::{FutureState, Outcome, Recording};
use crate::codec::{Progress, SpanState, Yielded};
use crate::vocabulary::{Interval, Nanos, ShortId, TrackId, WorkId};
use std::cmp::Reverse;
use std::collections::HashMap;

/// What a slice, or a future's end, says of its future.
#[derive(Clone, Copy)]
pub enum Sighting {
    /// `follows` says that the future has an earlier mark.
    Full { progress: Progress<Nanos>, follows: bool },
    /// The poll's start is lost.
    OnlyStop(ShortId),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Identity {
    Id(WorkId),
    /// No poll of it has its start. The number is its site.
    Short(ShortId, u32),
}

struct Poll {
    row: RowId,
    sighting: Sighting,
}

/// A future's sub-name and tags, from outside its polls.
struct Declared {
    id: WorkId,
    label: u32,
    repeats: bool,
    of_span: Option<SpanState>,
    /// That of the mark before it.
    time: Nanos,
    tags: Vec<(u32, Stored)>,
}

/// The futures of one recording, and its guards that outlived their parents.
pub struct Futures {
    polls: Vec<Poll>,
    declared: Vec<Declared>,
    late_stops: Vec<(RowId, Nanos, Outcome)>,
    /// The polls of streams, each with the key for its count.
    counts: Vec<(RowId, u32, Yielded)>,
    /// Where the recording's own begin in the model.
    first_span: usize,
    first_tag: usize,
}

impl Futures {
    pub fn new(model: &Model) -> Self {
        Self {
            polls: Vec::new(),
            declared: Vec::new(),
            late_stops: Vec::new(),
            counts: Vec::new(),
            first_span: model.spans.len(),
            first_tag: model.tags.len(),
        }
    }

    /// Adds a slice that has ended, or a future's end.
    pub fn add(&mut self, id: RowId, row: &Row, sighting: Sighting) {
        // A future that is ready at once is a task like any other.
        if !(matches!(sighting, Sighting::Full { follows: false, .. }) && row.outcome.is_final()) {
            self.polls.push(Poll { row: id, sighting });
        }
    }

    pub fn declare(
        &mut self,
        id: WorkId,
        label: u32,
        repeats: bool,
        of_span: Option<SpanState>,
        time: Nanos,
    ) {
        self.declared.push(Declared { id, label, repeats, of_span, time, tags: Vec::new() });
    }

    pub fn add_declared_tag(&mut self, key: u32, value: Stored) {
        self.declared.last_mut().into_iter().for_each(|declared| declared.tags.push((key, value)));
    }

    pub fn count_items(&mut self, poll: RowId, key: u32, yielded: Yielded) {
        self.counts.push((poll, key, yielded));
    }

    /// The true end of a slice that was ended without it.
    pub fn add_late_stop(&mut self, id: RowId, time: Nanos, outcome: Outcome) {
        self.late_stops.push((id, time, outcome));
    }

    /// The recording's tracks are all in the model, and so is its coverage.
    pub fn join(mut self, model: &mut Model, recording: &Recording, index: usize) {
        let joiner = Joiner { recording, index, read_at: model.shifts[index].apply(recording.read_at()) };
        let polls = identify(model, std::mem::take(&mut self.polls));
        let mut awaits_declaration = HashMap::new();
        for future in polls.chunk_by(|a, b| a.0 == b.0) {
            let awaits = joiner.add_span(model, future);
            if let Identity::Id(id) = future[0].0 {
                awaits_declaration.insert(id, (model.spans.len() - 1, awaits));
            }
        }
        self.gather_tags(model, &awaits_declaration);
        self.counts.iter().for_each(|&(poll, key, yielded)| tag_count_if_last(model, poll, key, yielded));
        for span in self.first_span..model.spans.len() {
            doubt_parent(model, recording, span);
            joiner.doubt_awaited(model, span);
        }
        self.late_stops.into_iter().for_each(|(id, time, outcome)| add_late_stop(model, id, time, outcome));
    }

    /// Takes the declarations of `tracing` spans. Only the latest of each counts.
    fn gather_fields(&mut self, model: &mut Model, spans: &HashMap<WorkId, (usize, bool)>) {
        let mut all: Vec<Declared> =
            self.declared.extract_if(.., |declared| declared.of_span.is_some()).collect();
        all.sort_by_key(|declared| {
            (declared.id, Reverse((declared.of_span.map(|state| state.version), declared.time)))
        });
        all.dedup_by_key(|declared| declared.id);
        for Declared { id, of_span, tags, .. } in all {
            let Some((&(span, _), state)) = spans.get(&id).zip(of_span) else { continue };
            let span = &mut model.spans[span];
            (span.visits, span.is_adopted, span.lost_tags) = (state.visits.into(), state.is_adopted, false);
            // It closed, but its last exit is lost, and may have been long before.
            if let Some(last_seen) =
                span.seen_before_end.filter(|_| span.outcome.is_final() && state.version != SpanState::RETOLD)
            {
                span.time.until = last_seen.max(span.time.from + span.busy);
                span.outcome = Outcome::Unknown;
                model.unknown_ends.push(span.first);
            }
            model.tags.extend(tags.into_iter().map(|(key, value)| Tag { row: span.first, key, value }));
        }
    }

    /// Puts each future's name and tags on the row that stands for it.
    fn gather_tags(&mut self, model: &mut Model, spans: &HashMap<WorkId, (usize, bool)>) {
        if model.spans.len() == self.first_span {
            return;
        }
        let is_of_poll = |tag: &mut Tag| model.rows[tag.row as usize].span().is_some();
        let mut of_polls: Vec<Tag> = model.tags.extract_if(self.first_tag.., is_of_poll).collect();
        of_polls.sort_by_key(|tag| model.order(tag.row));

        self.gather_fields(model, spans);
        self.declared.sort_by_key(|declared| (declared.repeats, declared.time));
        let mut repeated: HashMap<RowId, Vec<(u32, Stored)>> = HashMap::new();
        let mut originals = Vec::new();
        for Declared { id, label, repeats, tags, .. } in self.declared.drain(..) {
            let Some(&(span, awaits)) = spans.get(&id) else { continue };
            let span = &mut model.spans[span];
            if repeats && !span.lost_tags {
                continue;
            }
            span.lost_tags &= !(repeats || awaits);
            let row = span.first;
            model.row_mut(row).label = label;
            let list = if repeats { &mut model.tags } else { &mut originals };
            list.extend(tags.iter().map(|&(key, value)| Tag { row, key, value }));
            repeated.extend(repeats.then_some((row, tags)));
        }
        originals.extend(of_polls.into_iter().map(|tag| Tag { row: model.task_of(tag.row), ..tag }));
        originals.retain(|tag| {
            let mut copies = repeated.get(&tag.row).into_iter().flatten();
            !copies.any(|&(key, value)| key == tag.key && model.value(value) == model.value(tag.value))
        });
        model.tags.extend(originals);

        for span in &model.spans[self.first_span..] {
            let label = model.rows[span.first as usize].label;
            for &id in &model.span_rows[span.rows.start as usize..span.rows.end as usize] {
                model.rows[id as usize].label = label;
                model.rows[id as usize].flags &= !flag::HAS_TAGS;
            }
        }
        for tag in &model.tags[self.first_tag..] {
            model.rows[tag.row as usize].flags |= flag::HAS_TAGS;
        }
    }
}

fn tag_count_if_last(model: &mut Model, poll: RowId, key: u32, yielded: Yielded) {
    if model.span_of(poll).is_none_or(|span| yielded.is_of_poll(span.polls)) {
        let row = model.task_of(poll);
        model.row_mut(row).flags |= flag::HAS_TAGS;
        model.tags.push(Tag { row, key, value: Stored::U64(yielded.items) });
    }
}

/// Gives the polls future by future, each in the order of time.
fn identify(model: &Model, polls: Vec<Poll>) -> Vec<(Identity, Poll)> {
    let site = |poll: &Poll| model.label(poll.row).site;
    // Of the futures that a short id may mean, each with its start.
    let mut candidates: HashMap<(ShortId, u32), Vec<(Nanos, WorkId)>> = HashMap::new();
    for poll in &polls {
        if let Sighting::OnlyStop(short) = poll.sighting {
            candidates.entry((short, site(poll))).or_default();
        }
    }
    for poll in polls.iter().filter(|_| !candidates.is_empty()).collect::<Vec<_>>() {
        if let Sighting::Full { progress, .. } = poll.sighting
            && let Some(futures) = candidates.get_mut(&(progress.id.short(), site(poll)))
        {
            futures.push((progress.first_poll, progress.id));
        }
    }
    candidates.values_mut().for_each(|futures| futures.sort_unstable());
    let identity = |poll: &Poll| match poll.sighting {
        Sighting::Full { progress, .. } => Identity::Id(progress.id),
        Sighting::OnlyStop(short) => {
            let futures = &candidates[&(short, site(poll))];
            let begun = &futures[..futures.partition_point(|&(start, _)| start <= model.row(poll.row).end())];
            begun.last().map_or(Identity::Short(short, site(poll)), |&(_, id)| Identity::Id(id))
        }
    };
    let mut polls: Vec<(Identity, Poll)> = polls.into_iter().map(|poll| (identity(&poll), poll)).collect();
    polls.sort_unstable_by_key(|(identity, poll)| (*identity, model.order(poll.row)));
    polls
}

struct Joiner<'a> {
    recording: &'a Recording,
    index: usize,
    read_at: Nanos,
}

impl Joiner<'_> {
    /// Returns whether all that the span lacks of its first tags is a declaration.
    fn add_span(&self, model: &mut Model, polls: &[(Identity, Poll)]) -> bool {
        let (id, maker) = match polls[0].0 {
            Identity::Id(id) => (id, id.maker()),
            Identity::Short(short, _) => (WorkId::NONE, short.maker()),
        };
        let first = polls[0].1.row;
        let rows = model.span_rows.len() as u32..(model.span_rows.len() + polls.len()) as u32;
        let mut span = Span {
            id,
            first,
            rows,
            time: model.row(first).time(),
            busy: Nanos::ZERO,
            polls: 0,
            visits: 0,
            is_adopted: false,
            seen_before_end: None,
            slices: 0,
            outcome: Outcome::Unfinished,
            lost_start: true,
            lost_tags: true,
        };
        let mut awaits_declaration = false;
        let mut last_seen = Nanos::ZERO;
        // A poll that has lost its start may have lost time before its row, too.
        let mut counted_until = Nanos::ZERO;
        // Whether `span.busy` lacks nothing up to the last row.
        let mut is_exact = true;
        let mut ends_with_last_slice = false;
        for (_, Poll { row: id, sighting }) in polls {
            let row = *model.row(*id);
            if let Sighting::Full { progress, follows } = *sighting {
                // A `tracing` span is closed some time after its last exit.
                ends_with_last_slice = row.kind == Kind::SpanEnd
                    && row.outcome != Outcome::Cancelled
                    && is_exact
                    && span.slices > 0
                    && progress.polls == span.polls;
                if row.kind == Kind::Slice && progress.polls == 0 {
                    span.lost_tags = follows || row.has(flag::LOST_TAGS);
                    awaits_declaration = follows;
                } else if span.lost_start {
                    span.time.from = span.time.from.min(progress.first_poll);
                }
                span.lost_start = false;
                if progress.polls > span.polls || !is_exact {
                    let before = Interval { from: counted_until.max(span.time.from), until: row.start };
                    self.catch_up(model, &mut span, progress, *id, before);
                }
                counted_until = counted_until.max(row.end());
            }
            is_exact = row.outcome != Outcome::Unknown && matches!(sighting, Sighting::Full { .. });
            add_row(&mut span, &row, is_exact, last_seen);
            if ends_with_last_slice {
                span.time.until = last_seen;
            } else if row.kind == Kind::SpanEnd {
                span.seen_before_end = Some(last_seen);
            }
            last_seen = last_seen.max(row.end());
            model.row_mut(*id).other = model.spans.len() as u32;
            model.span_rows.push(*id);
        }
        self.decide_end(model, &mut span, maker, polls[polls.len() - 1].1.row, counted_until);
        span.busy = span.busy.min(span.time.length());
        if span.outcome == Outcome::Unknown {
            model.unknown_ends.push(first);
        }
        model.spans.push(span);
        awaits_declaration
    }

    /// Takes in the polls that have no whole slice: they were lost, or made while the site was off.
    fn catch_up(
        &self,
        model: &mut Model,
        span: &mut Span,
        progress: Progress<Nanos>,
        row: RowId,
        time: Interval,
    ) {
        let amount = progress.busy - span.busy;
        // Each poll's length is rounded by itself.
        if amount.0 > progress.polls && model.coverage.has_holes(self.index) {
            model.missing.push(MissingTime { row, kind: Missing::Polls, amount, time });
        }
        span.busy = span.busy.max(progress.busy);
        span.polls = progress.polls;
    }

    /// For a future whose last row says that it is pending.
    fn decide_end(
        &self,
        model: &mut Model,
        span: &mut Span,
        maker: TrackId,
        last: RowId,
        counted_until: Nanos,
    ) {
        if span.outcome.is_final() || model.row(last).has(flag::OPEN) {
            return;
        }
        let last_seen = span.time.until;
        let shift = model.shifts[self.index];
        let state = self.state_of(span.id).filter(|state| shift.apply(state.end) >= last_seen);
        let last_known =
            state.filter(|state| state.outcome == Outcome::Unfinished).map(|state| shift.apply(state.end));
        let is_pending = span.outcome == Outcome::Unfinished
            && span.time.from <= self.read_at
            && !model.coverage.may_hide_future(self.index, maker, last_known.unwrap_or(last_seen));
        if is_pending {
            span.time.until = last_seen.max(self.read_at);
            return;
        }
        span.outcome = Outcome::Unknown;
        if let Some(state) = state {
            let is_outdated = state.outcome == Outcome::Unfinished && state.end < self.recording.read_at();
            span.outcome = if is_outdated { Outcome::Unknown } else { state.outcome };
            span.time.until = shift.apply(state.end);
            let progress =
                Progress { polls: span.polls.max(state.polls), busy: state.busy, ..Progress::default() };
            let rest = Interval { from: counted_until.max(span.time.from), until: span.time.until };
            self.catch_up(model, span, progress, last, rest);
        }
    }

    /// A future that another was awaiting is known to be pending only until that one is polled again.
    fn doubt_awaited(&self, model: &mut Model, index: usize) {
        let Span { id, first, outcome, .. } = model.spans[index];
        let is_hearsay =
            |state: &FutureState| state.polls == 0 && !self.recording.declarations.contains_key(&id);
        if outcome != Outcome::Unfinished || !self.state_of(id).is_some_and(is_hearsay) {
            return;
        }
        let last_row = |task: RowId| model.rows_of_task(task).last().unwrap_or(task);
        let (last, last_seen) = (last_row(first), model.row(last_row(first)).end());
        let was_polled_again = model.and_around(last).any(|slice| last_row(model.task_of(slice)) != slice);
        if was_polled_again
            && !model.row(last).has(flag::OPEN)
            && model.coverage.may_hide_future(self.index, id.maker(), last_seen)
        {
            (model.spans[index].outcome, model.spans[index].time.until) = (Outcome::Unknown, last_seen);
            model.unknown_ends.push(first);
        }
    }

    fn state_of(&self, id: WorkId) -> Option<&FutureState> {
        let states = &self.recording.futures;
        states.get(states.binary_search_by_key(&id, |state| state.id).ok()?)
    }
}

/// `is_whole` is false for a slice that lacks its start or its stop.
fn add_row(span: &mut Span, row: &Row, is_whole: bool, last_seen: Nanos) {
    span.time.until = span.time.until.max(row.end());
    if row.kind == Kind::Slice {
        // A `tracing` span may be entered on several threads at once.
        span.busy += row.end() - row.start.max(last_seen);
        // One that lacks its start may be the same as the one before, which lacks its stop.
        span.polls += u64::from(!row.has(flag::LOST_START) || span.outcome != Outcome::Unknown);
        span.slices += 1;
    }
    if !span.outcome.is_final() {
        // Without its start, a last poll does not tell how many came before it, or how long they took.
        let is_doubtful = !is_whole && row.outcome.is_final() && !span.lost_start;
        span.outcome = if is_doubtful { Outcome::Unknown } else { row.outcome };
    }
}

/// A future's parent is the task of its first poll. If that is lost, the task of its oldest surviving
/// poll stands in, unless it cannot have been the same.
fn doubt_parent(model: &mut Model, recording: &Recording, span: usize) {
    let Span { id, first, time, .. } = model.spans[span];
    let row = *model.row(first);
    if row.parent == NONE || row.start == time.from {
        return;
    }
    let parent = model.task_of(row.parent);
    let is_old_enough = model.start_is_lost(parent) || model.extent(parent).from <= time.from;
    let track = &recording.tracks[model.tracks[model.track_of(first)].index];
    let can_have_been_there =
        model.row(parent).has(flag::ASYNC) || track.about.id == id.maker() || track.is_renumbered;
    if !(is_old_enough && can_have_been_there) {
        model.row_mut(first).flags |= flag::LOST_PARENT;
    }
}

fn add_late_stop(model: &mut Model, id: RowId, end: Nanos, outcome: Outcome) {
    let row = *model.row(id);
    if let Some(span) = row.span().map(|span| &mut model.spans[span]) {
        if outcome.is_final() && !span.outcome.is_final() {
            span.outcome = outcome;
            span.time.until = end.max(span.time.from);
        }
        return;
    }
    let time = Interval { from: row.start, until: end.max(row.start) };
    let rows = model.span_rows.len() as u32..model.span_rows.len() as u32 + 1;
    model.row_mut(id).other = model.spans.len() as u32;
    model.span_rows.push(id);
    model.spans.push(Span {
        id: WorkId::NONE,
        first: id,
        rows,
        time,
        busy: time.length(),
        polls: 0,
        visits: 0,
        is_adopted: false,
        seen_before_end: None,
        slices: 1,
        outcome,
        lost_start: row.has(flag::LOST_START),
        lost_tags: false,
    });
}
