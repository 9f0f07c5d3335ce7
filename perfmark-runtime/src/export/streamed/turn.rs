//! Writing the marks of one track.

use super::shared::{Future, Shared};
use super::{Args, Name, Output, Phase};
use crate::chunk::{Outcome, Placed};
use crate::codec::{LinkEnd, MarkKind, Progress, SpanState, TagOwner};
use crate::export::timeline::ThreadTrack;
use crate::fold::{End, Visitor};
use crate::vocabulary::{Ending, Interval, Nanos, SiteId, Slot, Value, WorkId};

/// Slots of tags that an open task or a future holds back.
const TAGS_HELD: usize = 256;
/// Beyond so many sends, the older half gets no arrows. Its receives say so.
const SENDS_KEPT: usize = 200_000;

#[derive(Default)]
pub struct TrackState {
    open: Vec<Open>,
    /// Those of the open tasks that are not written yet, and then those of `event`.
    tags: Vec<Slot>,
    /// One that may still get tags, and where those begin.
    event: Option<(Name, Nanos, usize)>,
    owner: Owner,
}

/// What the next attached tag belongs to.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Owner {
    Task,
    Event,
    Future(WorkId),
    #[default]
    Nothing,
}

struct Open {
    name: Name,
    site: SiteId,
    start: Nanos,
    first_tag: usize,
    is_written: bool,
    start_is_lost: bool,
    is_poll: bool,
    future: WorkId,
    earlier_polls: u64,
    lost_time: Nanos,
}

/// The visitor for some marks of one track.
pub struct Turn<'a, 'b, O> {
    pub shared: &'b mut Shared<'a, O>,
    pub track: &'b mut TrackState,
    pub thread: Option<&'a ThreadTrack>,
}

impl<O: Output> Turn<'_, '_, O> {
    /// Writes what was held back for its tags. `notes` are for the innermost task's beginning.
    #[inline(always)]
    pub fn settle(&mut self, notes: &[(&'static str, Value<'static>)]) {
        let (TrackState { open, tags, event, .. }, sites) = (&mut *self.track, self.shared.sites);
        if let Some((name, time, first_tag)) = event.take() {
            self.shared.out.slice(
                Phase::Instant,
                time,
                &name,
                Args { tags: &tags[first_tag..], sites, notes: &[] },
            );
            tags.truncate(first_tag);
        }
        if let Some(task) = open.last_mut().filter(|task| !task.is_written) {
            self.shared.out.slice(
                Phase::Begin,
                task.start,
                &task.name,
                Args { tags: &tags[task.first_tag..], sites, notes },
            );
            tags.truncate(task.first_tag);
            task.is_written = true;
        }
    }

    fn begin_poll(&mut self, poll: Placed<'_>, follows: bool, task: &mut Open) {
        let shift = self.shared.shift;
        Progress { id: task.future, polls: task.earlier_polls, .. } = poll.mark.progress();
        let future = self.shared.future(task.future, poll.mark, task.start, !follows);
        if future.slices == 0 {
            self.track.tags.extend(&future.tags);
        }
        future.catch_up(poll, shift);
        future.time.until = future.time.until.max(task.start);
        task.name = future.name.clone();
    }

    /// For any end but the usual one.
    #[inline(never)]
    fn end_with_notes(&mut self, outcome: Outcome, time: Nanos, is_open: bool) {
        let Some(task) = self.track.open.last() else { return };
        let goes_on_elsewhere = task.is_poll && outcome == Outcome::Unfinished && !is_open;
        let notes = [
            (
                outcome != Outcome::Finished && !goes_on_elsewhere,
                ("perfmark_outcome", Value::Text(outcome.word())),
            ),
            (task.start_is_lost, ("perfmark_start", Value::Text("lost"))),
            (!task.lost_time.is_zero(), ("perfmark_lost_ns", Value::U64(task.lost_time.0))),
        ];
        let notes: Vec<_> = notes.into_iter().filter(|&(applies, _)| applies).map(|(_, note)| note).collect();
        let (id, start, earlier_polls) = (task.future, task.start, task.earlier_polls);
        self.write_end(time, &notes);

        let Some(future) = self.shared.futures.get_mut(&id) else { return };
        future.busy += time - start.max(future.time.until);
        future.time.until = future.time.until.max(time);
        (future.polls, future.slices) =
            (future.polls.max(earlier_polls.saturating_add(1)), future.slices + 1);
        future.is_doubtful = outcome == Outcome::Unknown;
        if outcome.is_final()
            && let Some(future) = self.shared.futures.remove(&id).filter(|future| future.polls > 1)
        {
            self.shared.write_span(&future, outcome);
        }
    }

    #[inline(always)]
    fn write_end(&mut self, time: Nanos, notes: &[(&'static str, Value<'static>)]) {
        let is_written = self.track.open.last().is_some_and(|task| task.is_written);
        self.settle(notes);
        let Some(task) = self.track.open.pop() else { return };
        let args = Args {
            tags: &self.track.tags[task.first_tag..],
            sites: self.shared.sites,
            notes: if is_written { notes } else { &[] },
        };
        self.shared.out.slice(Phase::End, time, &task.name, args);
        self.track.tags.truncate(task.first_tag);
    }

    fn tag(&mut self, tag: Placed<'_>, owner: TagOwner) {
        if owner != TagOwner::MarkBefore {
            if self.track.event.is_some() {
                self.settle(&[]);
            }
            let is_its_own = |task: &Open| owner != TagOwner::TaskOfSite || task.site == tag.mark.site();
            self.track.owner =
                if self.track.open.last().is_some_and(is_its_own) { Owner::Task } else { Owner::Nothing };
        }
        let future = match self.track.owner {
            Owner::Nothing => return,
            Owner::Future(id) => id,
            Owner::Event => WorkId::NONE,
            Owner::Task => self.track.open.last().map_or(WorkId::NONE, |task| task.future),
        };
        if future != WorkId::NONE
            && let Some(future) =
                self.shared.futures.get_mut(&future).filter(|future| future.tags.len() < TAGS_HELD)
        {
            future.tags.extend(tag.mark.slots());
            self.shared.new_tag_slots += tag.mark.slots().len();
        }
        if !matches!(self.track.owner, Owner::Future(_)) {
            self.track.tags.extend(tag.mark.slots());
        }
        // A task that tags without end gets instants for them.
        if let Some(task) =
            self.track.open.last().filter(|task| self.track.tags.len() > task.first_tag + TAGS_HELD)
        {
            if task.is_written && self.track.event.is_none() {
                self.track.event =
                    Some((task.name.clone(), self.shared.shift.apply(tag.time), task.first_tag));
            }
            if self.track.owner == Owner::Task {
                self.settle(&[]);
            }
        }
    }

    fn link(&mut self, placed: Placed<'_>, link: LinkEnd, is_send: bool) {
        let Some(thread) = self.thread else { return };
        let key = (link.id, link.by_user, placed.mark.generation().unwrap_or(0));
        let (here, sends) = ((thread, self.shared.shift.apply(placed.time)), &mut self.shared.sends);
        if is_send {
            if sends[0].len() >= SENDS_KEPT / 2 {
                sends[1] = std::mem::take(&mut sends[0]);
            }
            sends[0].insert(key, here);
        } else if let Some(&from) = sends.iter().find_map(|sends| sends.get(&key)) {
            self.shared.arrows += 1;
            self.shared.out.arrow(self.shared.arrows, from, here);
        } else if !sends[1].is_empty() {
            let name = Name { label: None, text: Some("link".into()) };
            let notes = [("perfmark_send", Value::Text("not among the latest 100,000"))];
            let args = Args { tags: &[], sites: self.shared.sites, notes: &notes };
            self.shared.out.slice(Phase::Instant, here.1, &name, args);
        }
    }

    /// Its fields replace the earlier ones. Its first slice shows those that it began with.
    fn declare_span(&mut self, placed: Placed<'_>, id: WorkId, state: SpanState, time: Nanos) {
        let future = self.shared.future(id, placed.mark, time, true);
        if future.span.is_some_and(|known| state.version < known.version) {
            return self.track.owner = Owner::Nothing;
        }
        future.tags.clear();
        (future.span, future.has_first_tags) = (Some(state), true);
        let is_in_first_slice = placed.mark.is_attached() && future.slices == 0;
        self.track.owner = if is_in_first_slice { Owner::Task } else { Owner::Future(id) };
    }

    fn end_future(&mut self, end: Placed<'_>, ending: Option<Ending>, time: Nanos) {
        let (id, shift) = (end.mark.progress().id, self.shared.shift);
        let future = self.shared.future(id, end.mark, time, false);
        // A `tracing` span is closed some time after its last exit.
        let ends_with_last_slice = ending.is_some()
            && future.slices > 0
            && future.polls == end.mark.progress().polls
            && !future.is_doubtful;
        future.catch_up(end, shift);
        let mut outcome = ending.map_or(Outcome::Cancelled, Outcome::of_ending);
        if !ends_with_last_slice && future.span.is_some_and(|state| state.version != SpanState::RETOLD) {
            let last_seen = if future.slices > 0 { future.time.until } else { future.time.from };
            (outcome, future.time.until) = (Outcome::Unknown, last_seen.max(future.time.from + future.busy));
        } else if !ends_with_last_slice {
            future.time.until = time;
        }
        let needs_span = |future: &Future| {
            future.polls != 1
                || future.slices != 1
                || future.span.is_some_and(|state| state.version > 0)
                || outcome != Outcome::Finished
        };
        if let Some(future) = self.shared.futures.remove(&id).filter(needs_span) {
            self.shared.write_span(&future, outcome);
        }
    }
}

impl<O: Output> Visitor for Turn<'_, '_, O> {
    type Task = ();

    #[inline(always)]
    fn start(&mut self, start: Placed<'_>) {
        self.settle(&[]);
        let mark = start.mark;
        let mut task = Open {
            name: self.shared.name_of(mark),
            site: mark.site(),
            start: self.shared.shift.apply(start.time),
            first_tag: self.track.tags.len(),
            is_written: false,
            start_is_lost: mark.kind() == MarkKind::LostStart,
            is_poll: mark.polled().is_some(),
            future: WorkId::NONE,
            earlier_polls: 0,
            lost_time: Nanos::ZERO,
        };
        match mark.kind() {
            MarkKind::Poll { follows } => self.begin_poll(start, follows, &mut task),
            _ if mark.site() == SiteId::NONE => self.track.tags.extend(mark.slots()),
            _ => {}
        }
        self.track.open.push(task);
        self.track.owner = Owner::Task;
    }

    #[inline(always)]
    fn end(&mut self, (): (), end: End<'_>) {
        let (time, outcome) = (self.shared.shift.apply(end.time()), end.outcome());
        let is_usual = |task: &Open| !task.is_poll && !task.start_is_lost && task.lost_time.is_zero();
        if outcome == Outcome::Finished && self.track.open.last().is_some_and(is_usual) {
            self.write_end(time, &[]);
        } else {
            self.end_with_notes(outcome, time, matches!(end, End::StillOpen(_)));
        }
        self.track.owner = Owner::Nothing;
    }

    fn late_stop(&mut self, (): (), _: Placed<'_>) {}

    fn other(&mut self, placed: Placed<'_>) {
        let (mark, time) = (placed.mark, self.shared.shift.apply(placed.time));
        match mark.kind() {
            MarkKind::Tag(owner) => return self.tag(placed, owner),
            MarkKind::Allocated(_) | MarkKind::Context => return,
            MarkKind::Yielded(yielded) => {
                let stream =
                    self.track.open.last().and_then(|poll| self.shared.futures.get_mut(&poll.future));
                return stream.into_iter().for_each(|stream| stream.yielded = Some(yielded));
            }
            MarkKind::Declare { id, repeats } => {
                if let Some(state) = mark.span_state() {
                    return self.declare_span(placed, id, state, time);
                }
                let name = self.shared.name_of(mark);
                let future = self.shared.future(id, mark, time, true);
                future.name = name;
                return self.track.owner = if repeats { Owner::Nothing } else { Owner::Future(id) };
            }
            _ => self.settle(&[]),
        }
        match mark.kind() {
            MarkKind::Send(link) => return self.link(placed, link, true),
            MarkKind::Receive { link, .. } => return self.link(placed, link, false),
            MarkKind::Event => {
                self.track.event = Some((self.shared.name_of(mark), time, self.track.tags.len()));
                self.track.tags.extend(mark.slots().iter().filter(|_| mark.site() == SiteId::NONE));
                return self.track.owner = Owner::Event;
            }
            MarkKind::Counter => {
                let value = mark.value().and_then(|value| value.plain());
                let value = value.filter(|value| value.as_f64().is_some_and(f64::is_finite));
                if let Some((label, value)) = self.shared.name_of(mark).label.zip(value) {
                    self.shared.out.counter(self.shared.process, time, label, value);
                }
            }
            MarkKind::FutureEnd(ending) => self.end_future(placed, ending, time),
            _ => {}
        }
        self.track.owner = Owner::Nothing;
    }

    fn lost_time(&mut self, (): (), time: Interval) {
        let own = Interval::since(self.shared.timeline.model.times[self.shared.process].from);
        let lost = self.shared.shift.apply_to(time).shared_with(own);
        self.track.open.last_mut().into_iter().for_each(|task| task.lost_time += lost);
    }
}
