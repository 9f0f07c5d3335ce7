//! What the tracks of a process share while it is written: its names, its futures and its latest sends.

use super::{Args, Name, Output};
use crate::chunk::{Outcome, Placed, SiteTable, UNKNOWN_TASK_NAME};
use crate::codec::{Mark, Part, SpanState, Yielded};
use crate::export::timeline::{ThreadTrack, Timeline};
use crate::trace::model::Shift;
use crate::vocabulary::{Interval, Nanos, Order, Slot, Value, WorkId};
use std::collections::HashMap;
use std::rc::Rc;

/// Beyond so many pending futures, the older half is written as if their ends were lost.
const FUTURES_KEPT: usize = 50_000;
/// The same beyond so many slots of their tags, which are counted each time that half as many have come.
const TAG_SLOTS_KEPT: usize = 300_000;

/// An id, whether that is a user's, and a generation.
type LinkKey = (WorkId, bool, u32);

pub struct Shared<'a, O> {
    pub timeline: &'a Timeline<'a>,
    pub out: &'a mut O,
    pub sites: &'a SiteTable,
    pub shift: Shift,
    pub process: usize,
    pub first_label: u32,
    pub futures: HashMap<WorkId, Future>,
    /// The slots of tags that they got since those were last counted.
    pub new_tag_slots: usize,
    /// The newer ones first.
    pub sends: [HashMap<LinkKey, (&'a ThreadTrack, Nanos)>; 2],
    pub arrows: u64,
}

pub struct Future {
    pub name: Name,
    pub tags: Vec<Slot>,
    pub has_first_tags: bool,
    /// From its first poll until it was last seen.
    pub time: Interval,
    pub busy: Nanos,
    pub polls: u64,
    pub slices: u64,
    /// The latest that a `tracing` span has said of itself.
    pub span: Option<SpanState>,
    pub yielded: Option<Yielded>,
    /// Its last poll has no known end.
    pub is_doubtful: bool,
}

impl<O: Output> Shared<'_, O> {
    #[inline(always)]
    pub fn name_of(&self, mark: Mark<'_>) -> Name {
        let index = mark.site().index().filter(|&index| index < self.sites.0.len());
        let label = index.map(|index| self.first_label + index as u32);
        Name { label, text: if label.is_some() && mark.is_bare() { None } else { self.text_of(mark) } }
    }

    fn text_of(&self, mark: Mark<'_>) -> Option<Rc<str>> {
        let (mut name, mut sub_name) = (String::new(), String::new());
        let of_site = self.sites.get(mark.site()).map(|site| site.name());
        let name = mark.text(Part::Name, &mut name).or(of_site).unwrap_or(UNKNOWN_TASK_NAME);
        match mark.text(Part::SubName, &mut sub_name) {
            Some(sub_name) => Some(format!("{name}.{sub_name}").into()),
            None => (Some(name) != of_site).then(|| name.into()),
        }
    }

    /// `time` is the present.
    pub fn future(&mut self, id: WorkId, mark: Mark<'_>, time: Nanos, is_new: bool) -> &mut Future {
        if self.futures.len() >= FUTURES_KEPT || self.holds_too_many_tags() {
            let mut last_seen: Vec<Nanos> = self.futures.values().map(|future| future.time.until).collect();
            let middle = last_seen.len() / 2;
            self.give_up_futures(*last_seen.select_nth_unstable(middle).1, None);
        }
        let name = self.name_of(mark);
        self.futures.entry(id).or_insert_with(|| Future {
            name,
            tags: Vec::new(),
            has_first_tags: is_new,
            time: Interval { from: time, until: time },
            busy: Nanos::ZERO,
            polls: 0,
            slices: 0,
            span: None,
            yielded: None,
            is_doubtful: false,
        })
    }

    fn holds_too_many_tags(&mut self) -> bool {
        if self.new_tag_slots < TAG_SLOTS_KEPT / 2 {
            return false;
        }
        self.new_tag_slots = 0;
        self.futures.values().map(|future| future.tags.len()).sum::<usize>() > TAG_SLOTS_KEPT
    }

    /// Writes and forgets those that were last seen by then. They are pending until `end`, if that is known.
    pub fn give_up_futures(&mut self, seen_by: Nanos, end: Option<Nanos>) {
        let mut old: Vec<(WorkId, Future)> =
            self.futures.extract_if(|_, future| future.time.until <= seen_by).collect();
        old.order_by_key(|(id, future)| (future.time.from, *id));
        for (id, mut future) in old.into_iter().filter(|(_, future)| future.slices > 0) {
            let coverage = &self.timeline.model.coverage;
            let end = end.filter(|_| {
                !future.is_doubtful && !coverage.may_hide_future(self.process, id.maker(), future.time.until)
            });
            future.time.until = future.time.until.max(end.unwrap_or_default());
            self.write_span(&future, if end.is_some() { Outcome::Unfinished } else { Outcome::Unknown });
        }
    }

    pub fn write_span(&mut self, future: &Future, outcome: Outcome) {
        let busy = future.busy.min(future.time.length());
        let visits = future.span.map_or(0, |state| state.visits.into());
        let notes = [
            ("perfmark_outcome", Value::Text(outcome.word())),
            ("perfmark_busy_ns", Value::U64(busy.0)),
            ("perfmark_idle_ns", Value::U64((future.time.length() - busy).0)),
            ("perfmark_polls", Value::U64(future.polls.saturating_sub(visits))),
            ("perfmark_tags", Value::Text("lost")),
        ];
        let mut notes = notes[..notes.len() - usize::from(future.has_first_tags)].to_vec();
        let count = future.yielded.filter(|yielded| yielded.is_of_poll(future.polls));
        notes.extend(count.map(|count| ("perfmark_items", Value::U64(count.items))));
        self.out.span(
            self.process,
            future.time,
            &future.name,
            Args { tags: &future.tags, sites: self.sites, notes: &notes },
        );
    }
}

impl Future {
    /// Takes in what a poll or an end says of the polls before it.
    pub fn catch_up(&mut self, placed: Placed<'_>, shift: Shift) {
        let progress = placed.progress();
        if self.slices == 0 {
            self.time.from = shift.apply(progress.first_poll);
        }
        if progress.polls > self.polls || self.is_doubtful {
            (self.polls, self.busy) = (self.polls.max(progress.polls), self.busy.max(progress.busy));
        }
    }
}
