//! The page's timeline: tracks of items, counters and arrows.

use super::Page;
use crate::chunk::Outcome;
use crate::export::timeline::Step;
use crate::record::silence::Silenced;
use crate::trace::model::{self, Kind, RowId, Span};
use crate::trace::{Stretch, Thread};
use crate::vocabulary::{Interval, Nanos, Order, ThreadState};
use std::collections::BTreeMap;

/// Above an item's outcome.
mod flag {
    pub const LOST_START: u64 = 1 << 3;
    pub const LOST_TAGS: u64 = 1 << 4;
    pub const INSTANT: u64 = 1 << 5;
    pub const WHOLE_FUTURE: u64 = 1 << 6;
    pub const LOST_TIME: u64 = 1 << 7;
    pub const CAUSES: u64 = 1 << 8;
}

struct Track<'a> {
    name: String,
    process: usize,
    /// Empty for a track of futures.
    thread_id: String,
    gaps: Vec<Interval>,
    /// When its thread had no CPU.
    stretches: Vec<Stretch>,
    /// With their depths.
    items: Vec<(RowId, Option<&'a Span>, u32)>,
}

impl<'a> Page<'a> {
    fn lay_out(&self) -> Vec<Track<'a>> {
        let (timeline, model) = (self.timeline, self.timeline.model);
        // By id is the order in which they were spawned, whichever recorded first.
        let mut threads: Vec<_> = timeline.threads.iter().collect();
        threads.order_by_key(|thread| (thread.process, thread.tid));
        let threads = threads.into_iter().map(|thread| {
            let mut items = Vec::new();
            let mut depth = 0;
            _ = timeline.walk(thread.track, |step, _| {
                match step {
                    Step::Instant(id) if model.row(id).kind != Kind::Event && model.end_of_link(id) != id => {
                    }
                    Step::Begin(id) | Step::Instant(id) => items.push((id, None, depth)),
                    Step::End(_) => depth -= 1,
                    Step::Counter(_) => {}
                }
                depth += u32::from(matches!(step, Step::Begin(_)));
                Ok(())
            });
            let view = Thread { model, track: thread.track };
            let id = view.id().map_or("recorder".to_owned(), |id| format!("tid {id}"));
            let gaps = timeline.trace.losses_on(thread.track).filter(|loss| loss.is_overwritten());
            let stretches = model.stretches(thread.track, timeline.trace.scope.time);
            Track {
                name: view.title(),
                process: thread.process,
                thread_id: id,
                gaps: gaps.map(|gap| gap.time).collect(),
                stretches: stretches.filter(|stretch| stretch.state != ThreadState::Running).collect(),
                items,
            }
        });
        let names = timeline.trace.site_names();
        let mut futures: Vec<Track<'a>> = (timeline.async_tracks().into_iter())
            .map(|((process, site), spans)| Track {
                name: names[site as usize].clone(),
                process,
                thread_id: String::new(),
                gaps: Vec::new(),
                stretches: Vec::new(),
                items: spans.into_iter().map(|(span, level)| (span.first, Some(span), level)).collect(),
            })
            .collect();
        futures.order_by_key(|track| track.items[0].1.map(|span| span.time.from));
        futures.into_iter().chain(threads).collect()
    }

    /// Each with the times in which all recording was off.
    pub(super) fn processes(&mut self) {
        let model = self.timeline.model;
        self.list(model.recordings.iter().enumerate(), |page, (index, recording)| {
            page.text(recording.name());
            page.numbers([recording.pid.into()]);
            let off = model.coverage.off_times(index).iter().filter(|off| off.sites == Silenced::All);
            page.list(Vec::from_iter(off).into_iter(), |page, off| {
                page.numbers([off.time.from.0, off.time.until.0])
            });
        });
    }

    pub(super) fn tracks(&mut self) {
        let tracks = self.lay_out();
        let items = || tracks.iter().flat_map(|track| &track.items);
        for (number, &(id, span, _)) in (0..).zip(items()) {
            match span {
                Some(_) => _ = self.task_item_of.insert(id, number),
                None => self
                    .timeline
                    .trace
                    .scope
                    .rows
                    .rank(id)
                    .into_iter()
                    .for_each(|rank| self.item_of[rank] = number),
            }
        }
        self.numbers([self.timeline.trace.scope.time.from.0, items().count() as u64]);
        self.list(tracks.iter(), |page, track| {
            page.text(&track.name);
            page.numbers([track.process as u64]);
            page.text(&track.thread_id);
            page.list(track.gaps.iter(), |page, gap| page.numbers([gap.from.0, gap.until.0]));
            page.list(track.stretches.iter(), |page, Stretch { time, state }| {
                page.numbers([time.from.0, time.until.0, *state as u64])
            });
            let mut time = Nanos::ZERO;
            page.list(track.items.iter(), |page, &(id, span, depth)| time = page.item(id, span, depth, time));
        });
    }

    /// Gives its start, which the next item's is relative to.
    fn item(&mut self, id: RowId, whole: Option<&Span>, depth: u32, previous: Nanos) -> Nanos {
        let (trace, model) = (self.timeline.trace, self.timeline.model);
        let (row, owner) = (model.row(id), model.task_of(id));
        let time = whole.map_or(row.time(), |span| span.time);
        let task = trace.task(owner);
        let is_poll = whole.is_none() && self.task_item_of.contains_key(&owner);
        let outcome = match task.map(|task| task.outcome()) {
            _ if is_poll && matches!(row.outcome, Outcome::Panicked | Outcome::Unknown) => row.outcome,
            _ if is_poll && !row.has(model::flag::OPEN) => Outcome::Finished,
            outcome => outcome.unwrap_or(Outcome::Finished),
        };
        let lost_time = task.filter(|_| !is_poll).map_or(Nanos::ZERO, |_| model.lost_time(owner));
        let causes = task.map_or([0; 4], |_| self.causes(id, whole.is_some()));
        let flags = [
            (causes != [0; 4], flag::CAUSES),
            (whole.map_or(row.has(model::flag::LOST_START), |span| span.lost_start), flag::LOST_START),
            (!lost_time.is_zero(), flag::LOST_TIME),
            (!is_poll && task.is_some_and(|task| task.tags_are_lost()), flag::LOST_TAGS),
            (task.is_none(), flag::INSTANT),
            (whole.is_some(), flag::WHOLE_FUTURE),
        ];
        let flags = flags.iter().filter(|(set, _)| *set).fold(outcome as u64, |bits, (_, flag)| bits | flag);
        let label = if row.is_link() { model.labels.len() as u64 } else { row.label.into() };
        let parent = model.outer_task(owner).map_or(0, |parent| self.task_item(parent));
        self.numbers([
            (time.from - previous).0,
            time.length().0,
            depth.into(),
            label,
            flags,
            parent,
            if is_poll { self.task_item(owner) } else { 0 },
        ]);
        let figures = task.filter(|_| !is_poll);
        self.numbers([
            figures.map_or(0, |_| model.self_time(owner).0),
            figures.map_or(0, |task| task.polls()),
        ]);
        whole.into_iter().for_each(|span| self.numbers([span.busy.0]));
        if !lost_time.is_zero() {
            self.numbers([lost_time.0]);
        }
        if causes != [0; 4] {
            self.numbers(causes);
        }
        self.list(if is_poll { &[] } else { model.tags_of(owner) }.iter(), |page, tag| {
            page.numbers([tag.key.into()]);
            page.text(&model.value(tag.value).to_string());
        });
        time.from
    }

    /// The time blocked and preempted, and one more than the time ready and than the item that woke it, or 0.
    fn causes(&self, id: RowId, is_whole_future: bool) -> [u64; 4] {
        let model = self.timeline.model;
        let mut numbers = [0; 4];
        if !self.has_causes {
            return numbers;
        }
        for slice in
            model.rows_of_task(id).filter(|_| is_whole_future).chain((!is_whole_future).then_some(id))
        {
            let [_, blocked, preempted] =
                model.time_in_states(model.track_of(slice), model.row(slice).time());
            numbers[0] += blocked.0;
            numbers[1] += preempted.0;
        }
        let ready = if is_whole_future { model.ready_time(id) } else { model.ready_before(id) };
        numbers[2] = ready.map_or(0, |ready| ready.0 + 1);
        numbers[3] =
            model.waking_task(id).filter(|_| !is_whole_future).map_or(0, |task| self.task_item(task));
        numbers
    }

    pub(super) fn counters(&mut self) {
        let (timeline, model) = (self.timeline, self.timeline.model);
        let mut series: BTreeMap<(usize, &str), Vec<(u64, f64)>> = BTreeMap::new();
        for id in timeline.trace.rows_of(Kind::Counter) {
            let point = timeline
                .counter_value(id)
                .and_then(|value| value.as_f64())
                .map(|value| (model.row(id).start.0, value));
            point.into_iter().for_each(|point| {
                series.entry((model.recording_of(id), &model.label(id).name)).or_default().push(point)
            });
        }
        self.list(series.into_iter(), |page, ((process, name), mut points)| {
            points.sort_by_key(|&(time, _)| time);
            page.text(name);
            page.numbers([process as u64]);
            page.list(points.into_iter(), |page, (time, value)| {
                page.numbers([time]);
                page.out.0.extend(value.to_le_bytes());
            });
        });
    }

    pub(super) fn arrows(&mut self) {
        let model = self.timeline.model;
        let end =
            |link: RowId| Some([self.item_of(model.end_of_link(link))?.into(), model.row(link).start.0]);
        let of_task = |task: RowId, time: Nanos| Some([self.task_item(task).checked_sub(1)?, time.0]);
        let trace = self.timeline.trace;
        let links = trace.arrows().into_iter().filter_map(|(send, receive)| end(send).zip(end(receive)));
        let calls = trace
            .remote_calls()
            .filter_map(|call| of_task(call.caller, call.sent).zip(of_task(call.callee, call.received)));
        let arrows: Vec<_> = links.chain(calls).collect();
        self.list(arrows.into_iter(), |page, (from, to)| {
            [from, to].into_iter().for_each(|end| page.numbers(end))
        });
    }
}
