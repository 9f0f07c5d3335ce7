//! Looking up what `PERFMARK_CAUSES` recorded: wakes, the scheduler's switches and throttling.

use super::model::{Kind, Model, NONE, RowId};
use crate::chunk::{Schedule, Switch};
use crate::codec::Wake;
use crate::vocabulary::{Anchor, Interval, Nanos, ThreadState, TrackId};

/// A time in which a thread was in one state.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub time: Interval,
    pub state: ThreadState,
}

impl Model {
    /// What this very poll says of the wake before it.
    pub fn own_wake(&self, poll: RowId) -> Option<Wake<Nanos>> {
        Some(self.wakes[self.wakes.binary_search_by_key(&poll, |&(row, _)| row).ok()?].1)
    }

    /// The wake before a poll. A future shares the waker of the nearest one around it that has its own.
    pub fn wake_of(&self, poll: RowId) -> Option<Wake<Nanos>> {
        self.and_around(poll).find_map(|row| self.own_wake(row))
    }

    /// A row and the slices around it, outwards.
    pub fn and_around(&self, id: RowId) -> impl Iterator<Item = RowId> {
        std::iter::successors(Some(id), |&id| Some(self.row(id).parent).filter(|&parent| parent != NONE))
    }

    /// A track's last row that began before `time`.
    pub fn last_row_before(&self, track: usize, time: Nanos) -> Option<RowId> {
        let ids = &self.tracks[track].rows;
        let count = self.rows[ids.start as usize..ids.end as usize].partition_point(|row| row.start < time);
        Some(ids.start + count.checked_sub(1)? as RowId)
    }

    /// The innermost slice that was open on a track just before `time`.
    pub fn slice_at(&self, track: usize, time: Nanos) -> Option<RowId> {
        let is_open = |&id: &RowId| self.row(id).kind == Kind::Slice && self.row(id).end() >= time;
        self.and_around(self.last_row_before(track, time)?).find(is_open)
    }

    /// The index of a track of the same process as a row.
    pub fn track_beside(&self, row: RowId, id: TrackId) -> Option<usize> {
        let recording = self.recording_of(row);
        let first = self.tracks.partition_point(|track| track.recording < recording);
        let tracks = &self.recordings[recording].tracks;
        Some(first + tracks.binary_search_by_key(&id, |track| track.about.id).ok()?)
    }

    /// The slice in which a poll's future was woken.
    pub fn waking_slice(&self, poll: RowId, wake: Wake<Nanos>) -> Option<RowId> {
        let slice = self.slice_at(self.track_beside(poll, wake.track)?, wake.time?)?;
        // One that is around the poll too only runs the executor.
        self.and_around(poll).all(|around| around != slice).then_some(slice)
    }

    /// How long a future was ready before one of its polls. `None` unless its waker was watched.
    pub fn ready_before(&self, poll: RowId) -> Option<Nanos> {
        let span = self
            .span_of(poll)
            .filter(|span| !self.wakes.is_empty() && span.time.from < self.row(poll).start)?;
        let (wake, start) =
            (self.wake_of(poll).filter(|_| self.row(poll).kind == Kind::Slice)?, self.row(poll).start);
        let polls = self.rows_of_span(poll);
        let earlier = &polls[..polls.partition_point(|&other| self.order(other) < self.order(poll))];
        let idle_since = earlier.last().map_or(span.time.from, |&last| self.row(last).end());
        Some(wake.time.map_or(Nanos::ZERO, |woken| start - woken.max(idle_since)))
    }

    /// The same for all of a future's polls that survive.
    pub fn ready_time(&self, task: RowId) -> Option<Nanos> {
        let polls = self.rows_of_task(task).filter(|_| !self.wakes.is_empty());
        polls.filter_map(|poll| self.ready_before(poll)).reduce(|sum, ready| sum + ready)
    }

    /// The task that woke a poll's future.
    pub fn waking_task(&self, poll: RowId) -> Option<RowId> {
        self.ready_before(poll)?;
        Some(self.task_of(self.waking_slice(poll, self.wake_of(poll)?)?))
    }

    pub fn has_causes(&self) -> bool {
        !self.wakes.is_empty() || self.recordings.iter().any(|recording| recording.causes.is_some())
    }

    pub fn schedule(&self, track: usize) -> Option<&Schedule> {
        let causes = self.recordings[self.tracks[track].recording].causes.as_ref()?;
        causes.schedules.get(&self.track(track).about.id)
    }

    fn time_of(&self, recording: usize, anchor: Anchor) -> Nanos {
        self.shifts[recording].apply(self.recordings[recording].timebase.at(anchor))
    }

    /// What is known of a thread within a time, oldest first and cut to that time.
    pub fn stretches(&self, track: usize, time: Interval) -> impl DoubleEndedIterator<Item = Stretch> {
        let switches = self.schedule(track).map_or(&[][..], |schedule| &schedule.switches);
        let at = move |switch: &Switch| self.time_of(self.tracks[track].recording, switch.at);
        let rest = &switches[switches.partition_point(|switch| at(switch) <= time.from).saturating_sub(1)..];
        let len = rest.len().min(rest.partition_point(|switch| at(switch) < time.until) + 1);
        rest[..len].windows(2).filter_map(move |pair| {
            let time = Interval { from: at(&pair[0]).max(time.from), until: at(&pair[1]).min(time.until) };
            Some(Stretch { time, state: pair[0].state.filter(|_| time.from < time.until)? })
        })
    }

    /// For each of [`ThreadState::ALL`].
    pub fn time_in_states(&self, track: usize, time: Interval) -> [Nanos; 3] {
        let mut sums = [Nanos::ZERO; 3];
        self.stretches(track, time).for_each(|stretch| sums[stretch.state as usize] += stretch.time.length());
        sums
    }

    /// When a process's cgroup was throttled. It was seen only to have ended within each stretch, and to have
    /// taken so long on all CPUs together.
    pub fn throttles(&self, recording: usize) -> impl Iterator<Item = (Interval, Nanos)> {
        self.recordings[recording].causes.iter().flat_map(|causes| &causes.throttles).map(move |throttle| {
            let [from, until] = throttle.between.map(|anchor| self.time_of(recording, anchor));
            (Interval { from, until }, throttle.amount)
        })
    }
}
