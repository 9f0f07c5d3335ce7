//! The general path for stops and the ends of futures. This is where a call is counted.

use super::Tally;
use super::futures::{Pending, Tracked};
use super::kept::CallSlots;
use super::labels::Named;
use super::marks::Timed;
use super::stack::{Frame, flag};
use crate::chunk::Outcome;
use crate::codec::{Closes, MarkKind, Progress, Sink};
use crate::vocabulary::{Ending, Position, ShortId, TrackId, WorkId};
use std::ops::Range;

/// How a slice ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Close {
    Stop(Ending),
    /// Its parent stopped first.
    WithParent,
    /// Its stop may be among missing marks.
    Unknown,
    StillOpen,
}

impl Close {
    fn outcome(self) -> Outcome {
        match self {
            Self::Stop(ending) => Outcome::of_ending(ending),
            Self::WithParent | Self::StillOpen => Outcome::Unfinished,
            Self::Unknown => Outcome::Unknown,
        }
    }
}

/// A slice that has just been taken off the stack. Its frame and its notes are still intact.
pub(super) struct Slice<'a> {
    pub frame: &'a Frame,
    pub notes: Range<u64>,
    pub close: Close,
    /// Of its stop.
    pub position: Position,
    /// Its figures, as those of a task of one slice.
    pub task: Pending,
}

impl<'a> Tally<'a> {
    /// A stop that may close any open task, or none.
    pub(super) fn stop(&mut self, stop: Timed<'_>) {
        let (Some(closes), MarkKind::Stop(ending)) = (stop.mark.closes(), stop.mark.kind()) else { return };
        let is_closed = |frame: &Frame| match closes {
            Closes::StartAt(start) => frame.position.get() as u32 == start,
            Closes::PollOf(future) => frame.has(flag::POLL) && frame.progress[0].get() as u32 == future.0,
            Closes::InnermostWithoutSite => frame.has(flag::NO_SITE),
        };
        if self.stack.too_deep.get() == 0 && !self.stack.innermost().is_some_and(is_closed) {
            match self.stack.open_frames().rev().position(is_closed) {
                Some(inside) => {
                    (0..inside).for_each(|_| self.close(Close::WithParent, stop.position, stop.time))
                }
                None if self.stop_late(stop) => return,
                None => self.open_for_stray(stop, closes),
            }
        }
        self.close(Close::Stop(ending), stop.position, stop.time);
    }

    /// With nothing open, it was around all that came before. Otherwise it gets no length.
    fn open_for_stray(&self, stop: Timed<'_>, closes: Closes) {
        let root = self.stack.top().filter(|_| self.stack.depth.get() == 0);
        let start = root.map_or(stop.time, |root| root.start.get().min(stop.time));
        let future = if let Closes::PollOf(future) = closes { Some(future.0) } else { None };
        self.open_lost(stop.mark, future, stop.position.back(1), start);
        root.zip(self.stack.innermost()).inspect(|(root, frame)| frame.children.set(root.children.take()));
    }

    /// The true stop of a guard that has outlived its parent. Returns whether it is that.
    pub fn stop_late(&mut self, stop: Timed<'_>) -> bool {
        let (Some(Closes::StartAt(start)), MarkKind::Stop(ending)) = (stop.mark.closes(), stop.mark.kind())
        else {
            return false;
        };
        let Some(guard) = self.futures.find(id_of_guard(self.track, start)) else { return false };
        self.count_tracked(Some(guard), guard.get(), Outcome::of_ending(ending), stop.time);
        true
    }

    /// Ends the innermost task.
    pub fn close(&mut self, close: Close, position: Position, time: u64) {
        if self.stack.too_deep.get() > 0 {
            return self.stack.too_deep.add(u64::MAX);
        }
        let Some(slice) = self.pop(close, position, time) else { return };
        let Slice { frame, task, .. } = slice;
        let node = &self.bank.nodes[usize::from(task.node)];
        node.self_time.add(task.self_time);
        node.lost_time.add(task.lost_time);
        if task.busy >= self.bank.floor.get() && close != Close::Unknown && !task.start_is_lost {
            self.add_longest(&task, task.busy, |tally, out| tally.retell_slice(&slice, out));
        }
        if frame.has(flag::POLL) {
            return self.close_poll(&slice);
        }
        node.calls.add(1);
        if close == Close::WithParent {
            let guard = Pending { is_guard: true, position: Position(frame.position.get()), ..task };
            let id = id_of_guard(self.track, guard.position.low_half());
            if let Some(tracked) = self.futures.add(id, guard, self.terms.epoch) {
                return self.hand_tags_to(tracked, slice.notes);
            }
        }
        self.count(&task, close.outcome(), time, |tally, out| tally.retell_slice(&slice, out));
    }

    fn pop(&self, close: Close, position: Position, time: u64) -> Option<Slice<'a>> {
        let frame = self.stack.innermost()?;
        let (ids, start) = (frame.ids(), frame.start.get());
        let length = time.saturating_sub(start);
        let end_of_notes = self.stack.notes_len.get();
        let (lost_time, first_note) = if frame.is_plain() {
            (0, end_of_notes)
        } else {
            (frame.lost_time.get(), frame.first_note.get())
        };
        self.stack.notes_len.set(first_note);
        self.stack.depth.add(u64::MAX);
        self.stack.top()?.children.add(length);
        let task = Pending {
            node: ids.node(),
            is_nested: self.stack.count_open(ids.site(), -1) > 0,
            has_error: frame.has(flag::HAS_ERROR),
            has_first_tags: !frame.has(flag::FOLLOWS | flag::START_IS_LOST),
            start_is_lost: frame.has(flag::START_IS_LOST),
            track: self.track,
            position,
            first_poll: start,
            last_stop: time,
            busy: length,
            self_time: length.saturating_sub(frame.children.get()).saturating_sub(lost_time),
            lost_time,
            polls: frame.has(flag::POLL).into(),
            slices: 1,
            ..Pending::new(ids.named())
        };
        Some(Slice { frame, notes: first_note..end_of_notes, close, position, task })
    }

    fn close_poll(&mut self, slice: &Slice<'_>) {
        let Slice { frame, close, task: poll, .. } = *slice;
        let [id, polls, first_poll, busy] = frame.progress.each_ref().map(|word| word.get());
        let outcome = close.outcome();
        let tracked = match poll.start_is_lost {
            false => self.futures.find(WorkId(id)),
            true => {
                self.futures.find_where(ShortId(id as u32), |found| found.get().named.site == poll.named.site)
            }
        };
        if tracked.is_none() && outcome.is_final() && (poll.has_first_tags || poll.start_is_lost) {
            self.bank.nodes[usize::from(poll.node)].calls.add(1);
            return self.count(&poll, outcome, poll.last_stop, |tally, out| tally.retell_slice(slice, out));
        }
        let new = Pending { has_first_tags: poll.has_first_tags, ..Pending::new(poll.named) };
        let mut future = tracked.map_or(new, Tracked::get);
        let progress = match poll.start_is_lost {
            false => Progress { id: WorkId(id), polls, first_poll, busy },
            true => Progress { polls: future.polls, first_poll: poll.first_poll, ..Progress::default() },
        };
        // A reading may meet a poll that its thread has taken in meanwhile.
        let overlaps = future.is_span && matches!(close, Close::Stop(_)) && poll.last_stop > future.last_stop;
        if future.polls > progress.polls && !overlaps {
            return;
        }
        if !(tracked.is_none() && poll.start_is_lost) {
            self.catch_up(&mut future, progress, &poll);
        }
        future = Pending {
            is_nested: future.is_nested && (poll.is_nested || future.polls <= progress.polls),
            has_error: future.has_error || poll.has_error,
            start_is_lost: future.start_is_lost || poll.start_is_lost,
            is_doubtful: close == Close::Unknown,
            last_stop: poll.last_stop,
            busy: future.busy.wrapping_add(poll.busy),
            self_time: future.self_time.wrapping_add(poll.self_time),
            lost_time: future.lost_time.wrapping_add(poll.lost_time),
            polls: future.polls.max(progress.polls + 1),
            slices: future.slices + 1,
            ..future
        };
        let may_add = !poll.start_is_lost && !outcome.is_final();
        let tracked =
            tracked.or_else(|| may_add.then(|| self.futures.add(WorkId(id), future, self.terms.epoch))?);
        if let Some(tracked) = tracked.filter(|_| frame.has(flag::HAS_TAGS)) {
            self.hand_tags_to(tracked, slice.notes.clone());
        }
        match tracked {
            _ if outcome.is_final() => self.count_tracked(tracked, future, outcome, poll.last_stop),
            Some(tracked) => tracked.set(future),
            None => self.count_untracked(&poll, may_add),
        }
    }

    /// Takes in what a poll or an end says of the polls before it. `here` tells where that stands.
    fn catch_up(&self, future: &mut Pending, progress: Progress<u64>, here: &Pending) {
        if future.slices == 0 {
            future.node = here.node;
            future.is_nested = here.is_nested;
            future.first_poll = progress.first_poll.min(here.first_poll);
        }
        if future.slices == 0 || future.last_stop < self.terms.cleared {
            (future.self_time, future.lost_time) = (0, 0);
            self.bank.nodes[usize::from(future.node)].calls.add(1);
        }
        if progress.polls > future.polls || future.is_doubtful {
            let missing = progress.busy.saturating_sub(future.busy);
            future.lost_time = future.lost_time.wrapping_add(if self.terms.has_holes { missing } else { 0 });
            future.busy = future.busy.max(progress.busy);
            future.polls = future.polls.max(progress.polls);
        }
        (future.track, future.position) = (here.track, here.position);
    }

    /// A poll whose future has no entry. The future's end will tell all but its self time.
    fn count_untracked(&self, poll: &Pending, found_no_room: bool) {
        self.bank.rows.get_or_make(poll.named.label.into()).inspect(|row| row.self_time.add(poll.self_time));
        if found_no_room {
            self.bank.untracked_polls.add(1);
            self.bank.nodes[usize::from(poll.node)].calls.add(u64::MAX);
        }
    }

    fn hand_tags_to(&self, tracked: Tracked<'_>, notes: Range<u64>) {
        let mut next = notes.start;
        while let Some(first) = self.stack.notes(next..notes.end).next() {
            let end = next + 1 + first.rest_of_item(self.stack.notes(next + 1..notes.end));
            if first.is_tag() {
                tracked.describe(self.stack.notes(next..end));
            }
            next = end;
        }
    }

    /// Without an ending, the future was cancelled.
    pub(super) fn end_future(&mut self, end: Timed<'_>, progress: Progress<u64>, ending: Option<Ending>) {
        let tracked = self.futures.find(progress.id);
        let named = self.tables.labels.of_mark(end.mark);
        let mut future = tracked.map_or(Pending::new(named), Tracked::get);
        let mut here = Pending { track: self.track, position: end.position, first_poll: end.time, ..future };
        if future.slices == 0 {
            here.node =
                self.tables.tree.child(self.stack.top().map_or(0, |top| top.ids().node()), named.site);
            here.is_nested = self.stack.open_of(named.site) > 0;
        }
        // A `tracing` span is closed some time after its last exit.
        let ends_with_last_poll =
            ending.is_some() && future.slices > 0 && future.polls == progress.polls && !future.is_doubtful;
        self.catch_up(&mut future, progress, &here);
        if future.is_span {
            future.busy = progress.busy;
        }
        let outcome = ending.map_or(Outcome::Cancelled, Outcome::of_ending);
        let (outcome, time) = if ends_with_last_poll {
            (outcome, future.last_stop)
        } else if future.is_span {
            future.last_stop = future.last_stop.max(future.first_poll.saturating_add(future.busy));
            (Outcome::Unknown, future.last_stop)
        } else {
            (outcome, end.time)
        };
        self.count_tracked(tracked, future, outcome, time);
    }

    /// Counts the futures that are still pending at `time`. `may_have_ended` says whether one's marks may
    /// be missing, given its id and when it was last seen.
    pub fn end_pending(&mut self, time: u64, may_have_ended: impl Fn(WorkId, u64) -> bool) {
        for tracked in self.futures.pending_at(u64::MAX >> 2) {
            let future = tracked.get();
            let (outcome, end) = match () {
                () if future.slices == 0 || future.last_stop < self.terms.cleared => continue,
                () if future.is_guard => (Outcome::Unfinished, future.last_stop),
                () if future.is_doubtful || may_have_ended(tracked.id(), future.last_stop) => {
                    (Outcome::Unknown, future.last_stop)
                }
                () => (Outcome::Unfinished, time.max(future.last_stop)),
            };
            self.count_tracked(Some(tracked), future, outcome, end);
        }
    }

    fn count_tracked(&mut self, tracked: Option<Tracked<'_>>, mut task: Pending, outcome: Outcome, end: u64) {
        let length = end.saturating_sub(task.first_poll);
        task.busy = if task.is_guard { length } else { task.busy.min(length) };
        let retell =
            |tally: &Self, out: &mut CallSlots| tally.retell_tracked(tracked, &task, outcome, end, out);
        if length >= self.bank.floor.get() && outcome != Outcome::Unknown && !task.is_guard {
            self.add_longest(&task, length, retell);
        }
        self.count(&task, outcome, end, retell);
        tracked.inspect(|tracked| tracked.end(self.terms.epoch));
    }

    /// A task that is too deep for a frame.
    pub(super) fn count_frameless(&self, named: Named, position: Position, time: u64) {
        let task = Pending { track: self.track, first_poll: time, ..Pending::new(named) };
        self.count(&task, Outcome::Unknown, time, |tally, out| {
            let retold = tally.retold(named);
            out.at(position).push_mark(retold.start(time, false));
            out.at(position + 1).push_mark(retold.stop(position, Ending::Pending, time));
        });
    }

    fn count(&self, task: &Pending, outcome: Outcome, end: u64, retell: impl Fn(&Self, &mut CallSlots)) {
        let label = task.named.label;
        let Some(row) = self.bank.rows.get_or_make(label.into()) else { return self.bank.lost_marks.add(2) };
        let length = end.saturating_sub(task.first_poll);
        if !task.is_nested {
            row.total.add(length);
            row.idle.add(length.saturating_sub(task.busy));
        }
        row.self_time.add(task.self_time);
        row.lost_time.add(task.lost_time);
        row.polls.add(task.polls.saturating_sub(task.visits.into()));
        row.partial.add((task.start_is_lost || !outcome.is_final()).into());
        row.errors.add(task.has_error.into());
        row.panics.add((outcome == Outcome::Panicked).into());
        row.cancelled.add((outcome == Outcome::Cancelled).into());
        let is_slowest = if outcome == Outcome::Unknown {
            row.unknown.add(1);
            row.bar.get() == 0 && self.bank.slowest_length(label) < Some(length)
        } else {
            self.bank.count_length(row, length);
            let is_longest = length >= row.bar.get();
            row.bar.set(row.bar.get().max(length.saturating_add(1)));
            row.usual_below.set(row.bar.get().min(self.bank.floor.get()));
            is_longest
        };
        if is_slowest {
            self.set_slowest(task, length, &retell);
        }
    }
}

/// No future has it, unless the process has had eight million threads.
fn id_of_guard(track: TrackId, start: u32) -> WorkId {
    WorkId(1 << 63 | track.0 << 32 | u64::from(start))
}
