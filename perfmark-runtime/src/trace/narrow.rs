//! Narrowing a trace, and deciding which losses are the narrow trace's own.

use super::model::{Kind, Lane, Model, NONE, RowId, mark};
use super::{Task, Thread, Trace};
use crate::record::registry::Losses;
use crate::record::slot::ID_SHIFT;
use crate::record::thread;
use crate::record::track::sender_bit;
use crate::{os, record::clock};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// Nanoseconds by which two recordings of one process may differ about one mark's time.
const CLOCK_DISAGREEMENT: u64 = 2_000;

/// The part of a model that a trace shows.
pub struct Scope {
    /// `None` for all.
    rows: Option<Vec<bool>>,
    /// Spans that have a row in scope.
    spans: Vec<bool>,
    /// By lane.
    pub counted: Vec<Counted>,
    /// By recording.
    pub losses: Vec<Losses>,
    /// The time before which the trace does not claim to show anything.
    pub since: u64,
    pub is_foreign: bool,
}

#[derive(Clone, Copy)]
pub struct Counted {
    pub overwritten: bool,
    pub dropped: bool,
}

impl Counted {
    fn all(counted: bool) -> Self {
        Self { overwritten: counted, dropped: counted }
    }
}

pub const FOREIGN_TASK: &str = "`caused_by` was given a task of another dump";

impl Scope {
    pub fn whole(model: &Model) -> Self {
        let losses = model.recordings.iter().map(|recording| recording.losses).collect();
        Self {
            rows: None,
            spans: Vec::new(),
            counted: vec![Counted::all(true); model.lanes.len()],
            losses,
            since: 0,
            is_foreign: false,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.rows.is_none()
    }

    #[inline]
    pub fn has(&self, id: RowId) -> bool {
        self.rows.as_ref().is_none_or(|rows| rows[id as usize])
    }

    #[inline]
    pub fn has_span(&self, span: usize) -> bool {
        self.is_whole() || self.spans[span]
    }

    #[inline]
    pub fn has_task(&self, model: &Model, id: RowId) -> bool {
        model.row(id).span().map_or(self.has(id), |span| self.has_span(span))
    }

    pub fn shows_lane(&self, model: &Model, lane: usize) -> bool {
        let (track, counted) = (&model.list(&model.lanes[lane]).track, self.counted[lane]);
        let has_losses = counted.overwritten && track.overwritten > 0 || counted.dropped && track.dropped > 0;
        has_losses || model.lanes[lane].rows.clone().any(|id| self.has(id))
    }
}

impl Model {
    /// The time since which a lane has lost nothing by overwriting.
    pub fn whole_since(&self, lane: &Lane) -> u64 {
        let track = &self.list(lane).track;
        if track.overwritten == 0 { 0 } else { lane.time(track.whole_since) }
    }
}

impl Trace {
    /// What the calling thread recorded, and all that its links reach. So tests that run in parallel
    /// do not see each other.
    ///
    /// A task that receives a link comes with everything inside it, except `linked!` tasks of other
    /// senders.
    #[must_use]
    pub fn caused_by_this_thread(&self) -> Self {
        let model = &*self.model;
        let (track, process) =
            (thread::with_holder(|holder| holder.id), (os::process_id(), clock::origin().nanos));
        let is_here = |lane: &Lane| model.recordings[lane.recording].identity() == process;
        let is_mine = |lane: &Lane| is_here(lane) && Some(model.list(lane).track.id) == track;
        let sent_by_me = |id: RowId, link: u64| {
            Some(link >> ID_SHIFT) == track && is_here(&model.lanes[model.lane_of(id)])
        };

        let mine = model.lanes.iter().filter(|lane| is_mine(lane)).flat_map(|lane| lane.rows.clone());
        let mut seeds: Vec<RowId> = mine
            .filter(|&id| model.row(id).parent == NONE && !model.owners.contains_key(&model.task_of(id)))
            .collect();
        // A link's id names the thread that sent it, even when the send is overwritten.
        seeds.extend(
            model.owners.iter().filter(|&(&task, &(link, _))| sent_by_me(task, link)).map(|(&task, _)| task),
        );
        let orphans = model.ids().filter(|&id| {
            let row = model.row(id);
            row.kind == Kind::Receive
                && row.other == NONE
                && !row.is(mark::BY_USER)
                && sent_by_me(id, row.end_or_id)
        });
        seeds.extend(orphans.map(|receive| model.end_of_link(receive)));
        self.reach(seeds, model.lanes.iter().map(is_mine).collect())
    }

    /// One task, all inside it, and all that its links reach. `task` comes from this trace, or from
    /// one narrowed from the same dump; any other gives an empty trace, on which `count` fails.
    #[must_use]
    pub fn caused_by(&self, task: Task<'_>) -> Self {
        let seeds = Arc::ptr_eq(&self.model, &task.trace.model).then_some(task.id);
        let mut trace = self.reach(seeds.into_iter().collect(), vec![false; self.model.lanes.len()]);
        if let Some(scope) = Arc::get_mut(&mut trace.scope) {
            scope.is_foreign |= seeds.is_none();
        }
        trace
    }

    /// What happened on the threads that `wanted` accepts.
    #[must_use]
    pub fn on_threads(&self, mut wanted: impl FnMut(Thread<'_>) -> bool) -> Self {
        let model = &*self.model;
        let chosen: Vec<bool> = (0..model.lanes.len()).map(|lane| wanted(Thread { model, lane })).collect();
        let rows = model
            .lanes
            .iter()
            .zip(&chosen)
            .flat_map(|(lane, &chosen)| lane.rows.clone().map(move |_| chosen));
        // Nothing is known of evicted threads, so any of them may have been wanted.
        self.narrowed(
            rows.collect(),
            |lane| Counted::all(chosen[lane]),
            |_, losses| Losses { homeless: 0, ..losses },
            0,
        )
    }

    /// The last moments before the dump. A task that reaches into them is kept whole.
    #[must_use]
    pub fn last(&self, duration: Duration) -> Self {
        let model = &*self.model;
        let since = model.end.saturating_sub(duration.as_nanos().try_into().unwrap_or(u64::MAX));
        let rows = model
            .ids()
            .map(|id| if model.is_task(id) { model.extent(id).1 } else { model.row(id).end() } >= since);
        let counted = |lane: usize| {
            let lane = &model.lanes[lane];
            Counted { overwritten: model.whole_since(lane) > since, dropped: lane.end >= since }
        };
        self.narrowed(
            rows.collect(),
            counted,
            |recording, losses| self.evicted_since(recording, losses, since),
            since,
        )
    }

    /// Where several recordings hold one track, hides from each what the next one has too.
    pub(super) fn without_repeats(self) -> Self {
        let model = &*self.model;
        let mut by_track: HashMap<_, Vec<&Lane>> = HashMap::new();
        for lane in model.lanes.iter().filter(|_| model.recordings.len() > 1) {
            by_track
                .entry((model.recordings[lane.recording].identity(), model.list(lane).track.id))
                .or_default()
                .push(lane);
        }
        by_track.retain(|_, lanes| lanes.len() > 1);
        if by_track.is_empty() {
            return self;
        }
        let mut rows = vec![true; model.rows.len()];
        for lanes in by_track.values_mut() {
            lanes.sort_by_key(|lane| lane.end);
            for pair in lanes.windows(2) {
                // Each recording has its own idea of the clock, so times only nearly agree.
                let ends = pair[1].rows.clone().map(|id| model.row(id).end());
                let covered = ends.min().unwrap_or(u64::MAX).saturating_sub(CLOCK_DISAGREEMENT);
                pair[0].rows.clone().for_each(|id| rows[id as usize] = model.row(id).end() < covered);
            }
        }
        self.with_rows(rows)
    }

    /// Follows owners and links from `seeds`. All losses of the `own` lanes count.
    fn reach(&self, mut seeds: Vec<RowId>, own: Vec<bool>) -> Self {
        let model = &*self.model;
        let mut rows = vec![false; model.rows.len()];
        let own_lanes = || model.lanes.iter().zip(&own).filter(|(_, own)| **own).map(|(lane, _)| lane);
        // Who sent links, and since when. Sends that are overwritten may be of any age.
        let lapped = own_lanes().filter(|lane| model.list(lane).track.overwritten > 0);
        let (mut senders, mut first_send) =
            lapped.fold((0, u64::MAX), |(bits, _), lane| (bits | sender_bit(model.list(lane).track.id), 0));
        let mut first_seen = vec![u64::MAX; model.lanes.len()];
        while let Some(id) = seeds.pop() {
            if std::mem::replace(&mut rows[id as usize], true) {
                continue;
            }
            let (row, lane) = (model.row(id), model.lane_of(id));
            let start = if row.is(mark::LOST_START) { 0 } else { model.extent(id).0 };
            first_seen[lane] = first_seen[lane].min(start);
            seeds.extend(model.owned_by(id));
            if row.kind == Kind::Send {
                (senders, first_send) = (
                    senders | sender_bit(model.list(&model.lanes[lane]).track.id),
                    first_send.min(row.start),
                );
                seeds.extend(
                    model.receives_of(id).iter().map(|&receive| model.task_of(model.end_of_link(receive))),
                );
            }
        }
        let counted = |lane: usize| {
            let track = &model.list(&model.lanes[lane]).track;
            let since =
                first_seen[lane].min(if track.senders & senders != 0 { first_send } else { u64::MAX });
            let overwritten = own[lane] || model.whole_since(&model.lanes[lane]) > since;
            Counted { overwritten, dropped: own[lane] || first_seen[lane] != u64::MAX }
        };
        let evicted = |recording, losses: Losses| {
            let since = if losses.senders & senders != 0 { first_send } else { u64::MAX };
            Losses { homeless: 0, ..self.evicted_since(recording, losses, since) }
        };
        self.narrowed(rows, counted, evicted, 0)
    }

    fn evicted_since(&self, recording: usize, losses: Losses, since: u64) -> Losses {
        let until = losses
            .evicted_until
            .wrapping_add(self.model.recordings[recording].to_wall)
            .saturating_sub(self.model.origin);
        Losses { evicted: if until >= since { losses.evicted } else { 0 }, ..losses }
    }

    pub(crate) fn with_rows(&self, rows: Vec<bool>) -> Self {
        self.narrowed(rows, |_| Counted::all(true), |_, losses| losses, 0)
    }

    fn narrowed(
        &self,
        mut rows: Vec<bool>,
        counted: impl Fn(usize) -> Counted,
        losses: impl Fn(usize, Losses) -> Losses,
        since: u64,
    ) -> Self {
        let (model, old) = (&self.model, &self.scope);
        let mut spans = vec![false; model.spans.len()];
        for id in model.ids() {
            rows[id as usize] &= old.has(id);
            if let Some(span) = model.row(id).span() {
                spans[span] |= rows[id as usize];
            }
        }
        let both = |(lane, old): (usize, &Counted)| {
            let new = counted(lane);
            Counted { overwritten: old.overwritten && new.overwritten, dropped: old.dropped && new.dropped }
        };
        let scope = Scope {
            rows: Some(rows),
            spans,
            counted: old.counted.iter().enumerate().map(both).collect(),
            losses: old.losses.iter().enumerate().map(|(recording, &old)| losses(recording, old)).collect(),
            since: old.since.max(since),
            is_foreign: old.is_foreign,
        };
        Self { model: model.clone(), scope: Arc::new(scope) }
    }
}
