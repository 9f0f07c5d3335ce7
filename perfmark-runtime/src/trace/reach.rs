//! Narrowing a trace to what something caused, and deciding which losses may have been part of that.

use super::model::{Kind, Model, NONE, RowId, flag};
use super::scope::{Narrowing, Scope};
use super::{RowSet, Task, Trace};
use crate::chunk::Outcome;
use crate::fold::{Cause, Loss};
use crate::os;
use crate::record::{clock, thread};
use crate::vocabulary::{Interval, Nanos, TrackSet, WorkId};
use std::collections::{HashMap, HashSet};

pub const FOREIGN_TASK: &str = "`caused_by` was given a task of another dump";

impl Trace {
    /// What the calling thread recorded, and all that its links reach. So tests that run in parallel
    /// do not see each other.
    ///
    /// A task that receives a link comes with everything inside it, except `linked!` tasks of other
    /// senders.
    #[must_use]
    pub fn caused_by_this_thread(&self) -> Self {
        let model = &*self.model;
        let mut reach = Reach::new(model);
        let process = (os::process_id(), clock::origin().nanos);
        let recording = model.recordings.iter().position(|recording| recording.identity() == process);
        let Some((recording, me)) = recording.zip(thread::ring().map(|ring| ring.id())) else {
            return self.narrowed_to(reach, model.time);
        };
        let is_mine =
            |track: &usize| model.tracks[*track].recording == recording && model.track(*track).about.id == me;
        for track in (0..model.tracks.len()).filter(is_mine) {
            reach.add_track(track);
        }
        // A link's id names the thread that sent it, even when the send is overwritten.
        let sent_by_me = |id: RowId, link: WorkId| link.maker() == me && model.recording_of(id) == recording;
        for (&task, &(link, _)) in &model.owners {
            if sent_by_me(task, link) {
                reach.follow(task);
            }
        }
        for (id, row) in model.ids().zip(&model.rows) {
            let is_orphan = row.kind == Kind::Receive && row.other == NONE && !row.has(flag::BY_USER);
            if is_orphan && sent_by_me(id, row.link_id()) {
                reach.follow(model.end_of_link(id));
            }
        }
        self.narrowed_to(reach, model.time)
    }

    /// One task, all inside it, and all that its links reach. `task` comes from this trace, or from
    /// one narrowed from the same dump; any other gives an empty trace, on which `count` fails.
    #[must_use]
    pub fn caused_by(&self, task: Task<'_>) -> Self {
        let mut reach = Reach::new(&self.model);
        if !self.model.is(&task.trace.model) {
            let empty = self.narrowed_to(reach, self.model.time);
            return empty.with_scope(Scope { is_foreign: true, ..Scope::clone(&empty.scope) });
        }
        reach.follow(task.id);
        let time = reach.time;
        self.narrowed_to(reach, time)
    }

    /// What these of its tasks caused.
    pub(crate) fn caused_by_all(&self, tasks: impl Iterator<Item = RowId>) -> Self {
        let mut reach = Reach::new(&self.model);
        tasks.for_each(|task| reach.follow(task));
        let time = reach.time;
        self.narrowed_to(reach, time)
    }

    fn narrowed_to(&self, reach: Reach<'_>, time: Interval) -> Self {
        let mut rows: Vec<RowId> = reach.rows.iter().copied().collect();
        rows.sort_unstable();
        let narrowing =
            Narrowing { rows: RowSet::of_rows(rows), owns_loss: |loss: &Loss| reach.owns(loss), time };
        self.with_scope(self.scope.narrowed(&self.model, narrowing))
    }
}

/// The rows that some others lead to, by owners and links.
struct Reach<'a> {
    model: &'a Model,
    rows: HashSet<RowId>,
    /// Around all its tasks.
    time: Interval,
    /// All their losses count.
    own_tracks: HashSet<usize>,
    /// The tracks that it has rows on, and when each gap within its slices there ended.
    visited: HashSet<usize>,
    gaps_within: HashSet<(usize, Nanos)>,
    /// For each process, when work of each bucket's tracks may have gone on elsewhere: after a send,
    /// or where a future lacks polls.
    abroad: HashMap<usize, [Option<Interval>; TrackSet::BUCKETS]>,
}

impl<'a> Reach<'a> {
    fn new(model: &'a Model) -> Self {
        Self {
            model,
            rows: HashSet::new(),
            time: Interval { from: Nanos::MAX, until: Nanos::ZERO },
            own_tracks: HashSet::new(),
            visited: HashSet::new(),
            gaps_within: HashSet::new(),
            abroad: HashMap::new(),
        }
    }

    /// All that began on a track.
    fn add_track(&mut self, track: usize) {
        let model = self.model;
        self.own_tracks.insert(track);
        if model.coverage.gaps_in(track, Interval::since(Nanos::ZERO)).next().is_some() {
            // Sends that are overwritten may be of any age.
            let me = TrackSet::of(model.track(track).about.id);
            self.went_abroad(model.tracks[track].recording, me, Interval::since(Nanos::ZERO));
        }
        for id in model.tracks[track].rows.clone() {
            let is_root = model.row(id).parent == NONE || model.row(id).has(flag::LOST_PARENT);
            if is_root && !model.owners.contains_key(&model.task_of(id)) {
                self.follow(id);
            }
        }
    }

    fn follow(&mut self, seed: RowId) {
        let model = self.model;
        let mut pending = vec![seed];
        while let Some(id) = pending.pop() {
            if !self.rows.insert(id) {
                continue;
            }
            self.note_holes(id);
            pending.extend(model.owned_by(id));
            pending.extend(model.remote.calls_from(id).iter().map(|call| call.callee));
            if model.row(id).kind == Kind::Send {
                pending.extend(
                    model.receives_of(id).iter().map(|&receive| model.task_of(model.end_of_link(receive))),
                );
            }
        }
    }

    fn note_holes(&mut self, id: RowId) {
        let model = self.model;
        let row = model.row(id);
        let track = model.track_of(id);
        let recording = model.tracks[track].recording;
        let extent = model.extent(id);
        self.time =
            Interval { from: self.time.from.min(extent.from), until: self.time.until.max(extent.until) };
        if model.coverage.losses().is_empty() {
            return;
        }
        self.visited.insert(track);
        if row.kind == Kind::Slice {
            // Without its start or its stop, it reaches into the gap beside it.
            let before = Nanos(row.has(flag::LOST_START).into());
            let after = Nanos((row.outcome == Outcome::Unknown).into());
            let time = Interval { from: row.start - before, until: row.end() + after };
            self.gaps_within.extend(model.coverage.gaps_in(track, time).map(|gap| (track, gap.time.until)));
        }
        if row.kind == Kind::Send {
            self.went_abroad(
                recording,
                TrackSet::of(model.track(track).about.id),
                Interval::since(row.start),
            );
        }
        if let Some(span) = model.span_of(id).filter(|span| span.first == id) {
            let has_unknown_end = span.outcome == Outcome::Unknown;
            if span.slices < span.polls || span.lost_tags || has_unknown_end {
                let from = if span.lost_start || span.lost_tags { Nanos::ZERO } else { span.time.from };
                let until = if has_unknown_end { Nanos::MAX } else { span.time.until };
                let is_named = span.id != WorkId::NONE && model.recordings[recording].notes_polls;
                let maker = if is_named { TrackSet::of(span.id.maker()) } else { TrackSet::ALL };
                self.went_abroad(recording, maker, Interval { from, until });
                self.lacks_polls(recording, maker, Interval { from, until });
            }
        }
    }

    /// A first poll is on the maker's own track, which notes no work for itself then.
    fn lacks_polls(&mut self, recording: usize, maker: TrackSet, time: Interval) {
        let model = self.model;
        let is_makers = |loss: &&Loss| {
            loss.recording == recording
                && loss.track.is_some_and(|track| maker.may_have(model.track(track).about.id))
        };
        let gaps =
            model.coverage.losses().iter().filter(|loss| loss.is_overwritten() && loss.time.touches(time));
        self.gaps_within
            .extend(gaps.filter(is_makers).filter_map(|loss| Some((loss.track?, loss.time.until))));
    }

    fn went_abroad(&mut self, recording: usize, tracks: TrackSet, time: Interval) {
        let buckets = self.abroad.entry(recording).or_insert([None; TrackSet::BUCKETS]);
        for bucket in tracks.buckets() {
            let known = buckets[bucket].unwrap_or(time);
            buckets[bucket] =
                Some(Interval { from: known.from.min(time.from), until: known.until.max(time.until) });
        }
    }

    fn owns(&self, loss: &Loss) -> bool {
        let may_have_its_work = || {
            let buckets = self.abroad.get(&loss.recording);
            let mut times = loss.works_for.buckets().filter_map(|bucket| buckets?[bucket]);
            times.any(|time| loss.time.until > time.from && loss.time.from <= time.until)
        };
        match (loss.cause, loss.track) {
            (_, Some(track)) if self.own_tracks.contains(&track) => true,
            (Cause::Overwritten { .. }, Some(track)) => {
                self.gaps_within.contains(&(track, loss.time.until)) || may_have_its_work()
            }
            (_, Some(track)) => self.visited.contains(&track),
            (Cause::Homeless, None) => false,
            (Cause::Uncounted, None) => true,
            (Cause::Cleared, None) if !self.own_tracks.is_empty() || loss.time.touches(self.time) => true,
            (_, None) => may_have_its_work(),
        }
    }
}
