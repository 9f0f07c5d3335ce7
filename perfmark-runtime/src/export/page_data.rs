//! The viewer's data: varints and counted strings, in the order in which `viewer/data.js` reads them.
//! Both come from one build, so this is no format that anything else may rely on.

use super::flame;
use super::proto::Proto;
use super::timeline::{LINK_NAME, Step, Timeline};
use crate::trace::human;
use crate::trace::model::{Kind, NONE, RowId, Span, mark};
use crate::{Outcome, Summary, Trace};
use std::collections::BTreeMap;
use std::time::Duration;

/// Slices and instants on the timeline. Past this, the shortest are left off.
const TIMELINE_LIMIT: usize = 600_000;
/// Points of all counters. Past this, they are thinned evenly.
const COUNTER_LIMIT: usize = 200_000;

mod flag {
    pub const LOST_START: u64 = 1 << 2;
    pub const LOST_TAGS: u64 = 1 << 3;
    pub const INSTANT: u64 = 1 << 4;
    pub const WHOLE_FUTURE: u64 = 1 << 5;
}

/// Gives the part of the trace that the timeline shows, and the data.
pub fn encode(trace: &Trace) -> (Trace, Vec<u8>) {
    let (summary, mut notices) = (trace.summary(), trace.notices());
    let shown = thin_out(trace, &summary, &mut notices);
    let timeline = Timeline::new(&shown);
    let mut page = Page {
        timeline: &timeline,
        out: Proto::default(),
        item_of: vec![NONE; trace.model.rows.len()],
        task_item_of: BTreeMap::new(),
    };
    let model = &*trace.model;

    page.text(&timeline.processes.iter().map(|process| process.name.as_str()).collect::<Vec<_>>().join(", "));
    page.text(timeline.processes.first().map_or("", |process| process.clock));
    page.list(notices.iter(), |page, notice| page.text(notice));
    page.list(model.sites.iter().zip(trace.site_names()), |page, (site, name)| {
        [name, site.path(), site.location()].iter().for_each(|text| page.text(text));
    });
    page.list(model.labels.iter(), |page, label| {
        page.text(&label.name);
        page.numbers([label.site.into()]);
    });
    page.text(LINK_NAME);
    page.list(model.keys.iter(), |page, key| page.text(key));
    page.tracks();
    page.counters();
    page.arrows();
    page.summary(&summary);
    page.list(flame::frames(trace).into_iter(), |page, frame| {
        page.numbers([
            frame.parent.map_or(0, |parent| u64::from(parent) + 1),
            frame.site.into(),
            frame.self_time,
            frame.calls,
        ]);
    });
    let focus = (0..model.recordings.len()).rev().find_map(|recording| trace.focus_of(recording));
    page.numbers([focus.map_or(0, |task| page.task_item(task.id))]);
    let data = page.out.0;
    (shown.clone(), data)
}

/// A parent is never shorter than its child, so what stays is still a tree.
fn thin_out(trace: &Trace, summary: &Summary, notices: &mut Vec<String>) -> Trace {
    let model = &*trace.model;
    let length = |id: RowId| {
        if model.is_task(id) {
            model.extent(id).1 - model.extent(id).0
        } else {
            model.row(id).end() - model.row(id).start
        }
    };
    let is_item = |id: RowId| {
        model.row(id).kind != Kind::Counter
            && (model.end_of_link(id) == id || !matches!(model.row(id).kind, Kind::Send | Kind::Receive))
    };
    let mut lengths: Vec<u64> =
        model.ids().filter(|&id| trace.scope.has(id) && is_item(id)).map(length).collect();
    let stride = trace.rows_of(Kind::Counter).count().div_ceil(COUNTER_LIMIT).max(1);
    let (total, excess) = (lengths.len(), lengths.len().saturating_sub(TIMELINE_LIMIT));
    if excess == 0 && stride == 1 {
        return trace.clone();
    }
    let shortest = if excess > 0 { *lengths.select_nth_unstable(excess).1 } else { 0 };
    let mut ties =
        TIMELINE_LIMIT - lengths.iter().filter(|&&length| length > shortest).count().min(TIMELINE_LIMIT);
    let mut points = vec![0_usize; model.labels.len()];
    let mut keep = |id: RowId| match model.row(id).kind {
        _ if !trace.scope.has(id) => false,
        Kind::Counter => {
            let seen = &mut points[model.row(id).label as usize];
            *seen += 1;
            (*seen - 1).is_multiple_of(stride)
        }
        _ if !is_item(id) || length(id) > shortest => true,
        _ => length(id) == shortest && ties.checked_sub(1).map(|left| ties = left).is_some(),
    };
    let mut rows: Vec<bool> = model.ids().map(&mut keep).collect();
    let focus = (0..model.recordings.len()).filter_map(|recording| trace.focus_of(recording));
    for task in summary.sites().iter().map(|row| row.slowest()).chain(focus) {
        rows[task.id as usize] = true;
    }
    // Those, and the first polls of long futures, may be short and lie in short slices.
    for id in model.ids().rev() {
        if rows[id as usize] && model.row(id).kind == Kind::Slice && model.row(id).parent != NONE {
            rows[model.row(id).parent as usize] = true;
        }
    }
    if excess > 0 {
        let (kept, total, shortest) =
            (human::count(TIMELINE_LIMIT as u64), human::count(total as u64), human::time(shortest));
        notices.push(format!(
            "the timeline, its search and its download have the longest {kept} of {total} tasks and events, down to {shortest}; the summary and the flame graph cover them all"
        ));
    }
    if stride > 1 {
        notices.push(format!("counters show one point in {stride}"));
    }
    trace.with_rows(rows)
}

struct Page<'a> {
    timeline: &'a Timeline<'a>,
    out: Proto,
    /// The number of each row's item, and of each span's, by its first row.
    item_of: Vec<u32>,
    task_item_of: BTreeMap<RowId, u32>,
}

struct Track<'a> {
    name: String,
    detail: String,
    lost_until: u64,
    /// With their depths.
    items: Vec<(RowId, Option<&'a Span>, u32)>,
}

impl<'a> Page<'a> {
    fn numbers<const N: usize>(&mut self, numbers: [u64; N]) {
        numbers.into_iter().for_each(|number| self.out.varint(number));
    }

    fn text(&mut self, text: &str) {
        self.out.counted(text.as_bytes());
    }

    fn list<T>(&mut self, items: impl ExactSizeIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        self.numbers([items.len() as u64]);
        items.for_each(|item| write(self, item));
    }

    /// One more than the number of the item that shows a whole task, or 0.
    fn task_item(&self, id: RowId) -> u64 {
        self.task_item_of.get(&id).unwrap_or(&self.item_of[id as usize]).wrapping_add(1).into()
    }

    fn lay_out(&self) -> Vec<Track<'a>> {
        let (timeline, model) = (self.timeline, self.timeline.model);
        let of_process = |process: usize| match &timeline.processes[..] {
            [_] => String::new(),
            several => format!("{} {}, ", several[process].name, several[process].pid),
        };
        // By id is the order in which they were spawned, whichever recorded first.
        let mut threads: Vec<_> = timeline.threads.iter().collect();
        threads.sort_by_key(|thread| (thread.process, thread.tid));
        let threads = threads.into_iter().map(|thread| {
            let (mut items, mut depth, lane) = (Vec::new(), 0, &model.lanes[thread.lane]);
            _ = timeline.walk(thread.lane, |step, _| {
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
            let id = model.list(lane).thread_id().map_or("recorder".to_owned(), |id| format!("tid {id}"));
            let lost_until = if timeline.trace.scope.counted[thread.lane].overwritten {
                model.whole_since(lane)
            } else {
                0
            };
            Track {
                name: crate::Thread { model, lane: thread.lane }.title(),
                detail: of_process(thread.process) + &id,
                lost_until,
                items,
            }
        });
        let names = timeline.trace.site_names();
        let mut futures: Vec<Track<'a>> = (timeline.async_tracks().into_iter())
            .map(|((process, site), spans)| Track {
                name: names[site as usize].clone(),
                detail: of_process(process) + "async",
                lost_until: 0,
                items: spans.into_iter().map(|(span, level)| (span.first, Some(span), level)).collect(),
            })
            .collect();
        futures.sort_by_key(|track| track.items[0].1.map(|span| span.start));
        futures.into_iter().chain(threads).collect()
    }

    fn tracks(&mut self) {
        let tracks = self.lay_out();
        let items = || tracks.iter().flat_map(|track| &track.items);
        for (number, &(id, span, _)) in (0..).zip(items()) {
            match span {
                Some(_) => _ = self.task_item_of.insert(id, number),
                None => self.item_of[id as usize] = number,
            }
        }
        self.numbers([self.timeline.trace.scope.since, items().count() as u64]);
        self.list(tracks.iter(), |page, track| {
            page.text(&track.name);
            page.text(&track.detail);
            page.numbers([track.lost_until]);
            let mut time = 0;
            page.list(track.items.iter(), |page, &(id, span, depth)| time = page.item(id, span, depth, time));
        });
    }

    /// Gives its start, which the next item's is relative to.
    fn item(&mut self, id: RowId, whole: Option<&Span>, depth: u32, previous: u64) -> u64 {
        let (trace, model) = (self.timeline.trace, self.timeline.model);
        let (row, owner) = (model.row(id), model.task_of(id));
        let (start, end) = whole.map_or((row.start, row.end()), |span| (span.start, span.end));
        let task = trace.task(owner);
        let is_poll = whole.is_none() && self.task_item_of.contains_key(&owner);
        let outcome = match task.map(|task| task.outcome()) {
            _ if is_poll && !row.is(mark::OPEN) && row.outcome != Outcome::Panicked => Outcome::Finished,
            outcome => outcome.unwrap_or(Outcome::Finished),
        };
        let flags = [
            (row.is(mark::LOST_START), flag::LOST_START),
            (!is_poll && task.is_some_and(|task| task.tags_are_lost()), flag::LOST_TAGS),
            (task.is_none(), flag::INSTANT),
            (whole.is_some(), flag::WHOLE_FUTURE),
        ];
        let flags = flags.iter().filter(|(set, _)| *set).fold(outcome as u64, |bits, (_, flag)| bits | flag);
        let label = if matches!(row.kind, Kind::Send | Kind::Receive) {
            model.labels.len() as u64
        } else {
            row.label.into()
        };
        let parent = model.parent_task(owner).map_or(0, |parent| self.task_item(parent));
        self.numbers([
            start - previous,
            end - start,
            depth.into(),
            label,
            flags,
            parent,
            if is_poll { self.task_item(owner) } else { 0 },
        ]);
        let figures = task.filter(|_| !is_poll);
        self.numbers([figures.map_or(0, |_| model.self_time(owner)), figures.map_or(0, |task| task.polls())]);
        whole.into_iter().for_each(|span| self.numbers([span.busy]));
        self.list(if is_poll { &[] } else { model.tags_of(owner) }.iter(), |page, tag| {
            page.numbers([tag.key.into()]);
            page.text(&model.value(tag.value).to_string());
        });
        start
    }

    fn counters(&mut self) {
        let (timeline, model) = (self.timeline, self.timeline.model);
        let mut series: BTreeMap<(usize, &str), Vec<(u64, f64)>> = BTreeMap::new();
        for id in timeline.trace.rows_of(Kind::Counter) {
            let point = timeline
                .counter_value(id)
                .and_then(|value| value.as_f64())
                .map(|value| (model.row(id).start, value));
            point.into_iter().for_each(|point| {
                series.entry((timeline.process_of_row(id), &model.label(id).name)).or_default().push(point)
            });
        }
        self.list(series.into_iter(), |page, ((_, name), mut points)| {
            points.sort_by_key(|&(time, _)| time);
            page.text(name);
            page.list(points.into_iter(), |page, (time, value)| {
                page.numbers([time]);
                page.out.0.extend(value.to_le_bytes());
            });
        });
    }

    fn arrows(&mut self) {
        let model = self.timeline.model;
        let end = |link: RowId| {
            Some([u64::from(self.item_of[model.end_of_link(link) as usize]), model.row(link).start])
                .filter(|end| end[0] != u64::from(NONE))
        };
        let arrows: Vec<_> =
            self.timeline.trace.arrows().filter_map(|(send, receive)| end(send).zip(end(receive))).collect();
        self.list(arrows.into_iter(), |page, (from, to)| {
            [from, to].into_iter().for_each(|end| page.numbers(end))
        });
    }

    fn summary(&mut self, summary: &Summary) {
        let nanos = |time: Duration| time.as_nanos() as u64;
        self.list(summary.sites().iter(), |page, row| {
            let slowest = row.slowest().id;
            page.numbers([
                page.timeline.model.label(slowest).site.into(),
                page.task_item(slowest),
                row.calls,
                row.partial,
                row.polls,
            ]);
            page.numbers(
                [row.total, row.self_time, row.busy, row.idle, row.p50, row.p99, row.max].map(nanos),
            );
        });
        self.list(summary.links().iter(), |page, link| {
            page.text(&link.from);
            page.text(&link.to);
            page.numbers([link.count]);
            page.numbers([link.total, link.p50, link.p99, link.max].map(nanos));
        });
    }
}
