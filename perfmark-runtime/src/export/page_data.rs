//! The viewer's data: varints and counted strings, in the order in which `viewer/data.js` reads them.
//! Both come from one build, so this is no format that anything else may rely on.

use super::flame::{self, Flame};
use super::proto::Proto;
use super::thinning::{Thinned, thin_out};
use super::timeline::{LINK_NAME, Step, Timeline};
use crate::chunk::{Outcome, Site, SiteData};
use crate::trace::model::{self, Kind, NONE, RowId, Span};
use crate::trace::{LOST_NAME, Overview, Stretch, Summary, Thread, Trace, site_names};
use crate::vocabulary::{Interval, Nanos, ThreadState};
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

/// Above an item's outcome.
mod flag {
    pub const LOST_START: u64 = 1 << 3;
    pub const LOST_TAGS: u64 = 1 << 4;
    pub const INSTANT: u64 = 1 << 5;
    pub const WHOLE_FUTURE: u64 = 1 << 6;
    pub const LOST_TIME: u64 = 1 << 7;
    pub const CAUSES: u64 = 1 << 8;
}

/// What a page is made of.
struct Contents {
    /// The tasks on its timeline.
    shown: Trace,
    notices: Vec<String>,
    summary: Summary,
    flame: Flame,
    /// For each of the summary's sites, its slowest call among those that are shown.
    slowest: Vec<Option<RowId>>,
}

impl Contents {
    fn of_tasks(trace: &Trace) -> Self {
        let summary = trace.summary_of_tasks();
        let flame = flame::of_tasks(trace);
        let Thinned { trace: shown, notices } = thin_out(trace, &summary);
        let slowest = summary.sites().iter().map(|row| Some(row.slowest().id)).collect();
        Self { shown, notices: [trace.notices(), notices].concat(), summary, flame, slowest }
    }

    fn of_totals(overview: Overview) -> Self {
        let (summary, flame, mut notices) =
            (overview.summary(), flame::of_totals(&overview), overview.notices(true));
        let (calls, what_it_has) = overview.timeline();
        drop(overview);
        notices.insert(
            notices.len().min(1),
            format!("the timeline, its search and its download have {what_it_has}"),
        );
        let own = calls.summary_of_tasks();
        let longest: HashMap<SiteData, RowId> =
            own.sites().iter().map(|row| (row.site.place(), row.slowest().id)).collect();
        let slowest = summary.sites().iter().map(|row| longest.get(&row.site.place()).copied()).collect();
        let shown = calls.thinned(calls.scope.rows.clone(), vec![format!("this trace has {what_it_has}")]);
        Self { shown, notices, summary, flame, slowest }
    }
}

/// The sites of the timeline, and after them any others that the summary or the flame graph has.
struct Sites {
    all: Vec<Site>,
    indexes: HashMap<SiteData, u64>,
}

impl Sites {
    fn new(of_timeline: &[Site], others: &[Site]) -> Self {
        let mut sites = Self { all: Vec::new(), indexes: HashMap::new() };
        for site in of_timeline.iter().chain(others) {
            sites.indexes.entry(site.place()).or_insert_with(|| {
                sites.all.push(site.clone());
                sites.all.len() as u64 - 1
            });
        }
        sites
    }

    fn index(&self, site: &Site) -> u64 {
        self.indexes.get(&site.place()).copied().unwrap_or(0)
    }
}

/// Gives the part of the trace that the timeline shows, and the data. With an overview, the summary and the
/// flame graph are its.
pub fn encode(trace: &Trace, overview: Option<Overview>) -> (Trace, Vec<u8>) {
    let Contents { shown, notices, summary, flame, slowest } =
        overview.map_or_else(|| Contents::of_tasks(trace), Contents::of_totals);
    let model = &*shown.model;
    let sites = Sites::new(&model.sites, &flame.sites);
    let timeline = Timeline::new(&shown);
    let mut page = Page {
        timeline: &timeline,
        out: Proto::default(),
        has_causes: model.has_causes(),
        item_of: vec![NONE; shown.scope.rows.len()],
        task_item_of: BTreeMap::new(),
    };

    page.text(&timeline.processes.iter().map(|process| process.name.as_str()).collect::<Vec<_>>().join(", "));
    page.text(timeline.processes.first().map_or("", |process| process.clock));
    page.list(notices.iter(), |page, notice| page.text(notice));
    page.list(sites.all.iter().zip(site_names(&sites.all)), |page, (site, name)| {
        [name, site.path(), site.location()].iter().for_each(|text| page.text(text));
    });
    page.list(model.labels.iter(), |page, label| {
        page.text(&label.name);
        page.numbers([label.site.into()]);
    });
    page.text(LINK_NAME);
    page.text(LOST_NAME);
    page.list(model.keys.iter(), |page, key| page.text(key));
    page.tracks();
    page.counters();
    page.arrows();
    page.summary(&summary, &sites, &slowest);
    page.cause_summary(&summary);
    let flame_sites: Vec<u64> = flame.sites.iter().map(|site| sites.index(site)).collect();
    page.list(flame.frames.into_iter(), |page, frame| {
        let parent = frame.parent.map_or(0, |parent| u64::from(parent) + 1);
        let site = frame.site.map_or(0, |site| flame_sites[site as usize] + 1);
        page.numbers([parent, site, frame.self_time.0, frame.calls]);
    });
    page.numbers([shown.incident_tasks().last().map_or(0, |task| page.task_item(task.id))]);
    let data = page.out.0;
    (shown.clone(), data)
}

struct Page<'a> {
    timeline: &'a Timeline<'a>,
    out: Proto,
    has_causes: bool,
    /// The number of each shown row's item, by its rank; and of each span's, by its first row.
    item_of: Vec<u32>,
    task_item_of: BTreeMap<RowId, u32>,
}

struct Track<'a> {
    name: String,
    detail: String,
    gaps: Vec<Interval>,
    /// When its thread had no CPU.
    stretches: Vec<Stretch>,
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
        self.task_item_of.get(&id).copied().or_else(|| self.item_of(id)).map_or(0, |item| u64::from(item) + 1)
    }

    fn item_of(&self, id: RowId) -> Option<u32> {
        Some(self.item_of[self.timeline.trace.scope.rows.rank(id)?]).filter(|&item| item != NONE)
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
                detail: of_process(thread.process) + &id,
                gaps: gaps.map(|gap| gap.time).collect(),
                stretches: stretches.filter(|stretch| stretch.state != ThreadState::Running).collect(),
                items,
            }
        });
        let names = timeline.trace.site_names();
        let mut futures: Vec<Track<'a>> = (timeline.async_tracks().into_iter())
            .map(|((process, site), spans)| Track {
                name: names[site as usize].clone(),
                detail: of_process(process) + "async",
                gaps: Vec::new(),
                stretches: Vec::new(),
                items: spans.into_iter().map(|(span, level)| (span.first, Some(span), level)).collect(),
            })
            .collect();
        futures.sort_by_key(|track| track.items[0].1.map(|span| span.time.from));
        futures.into_iter().chain(threads).collect()
    }

    fn tracks(&mut self) {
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
            page.text(&track.detail);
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
        let parent = model.parent_task(owner).map_or(0, |parent| self.task_item(parent));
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

    fn counters(&mut self) {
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
        let end =
            |link: RowId| Some([self.item_of(model.end_of_link(link))?.into(), model.row(link).start.0]);
        let arrows: Vec<_> = self
            .timeline
            .trace
            .arrows()
            .into_iter()
            .filter_map(|(send, receive)| end(send).zip(end(receive)))
            .collect();
        self.list(arrows.into_iter(), |page, (from, to)| {
            [from, to].into_iter().for_each(|end| page.numbers(end))
        });
    }

    fn summary(&mut self, summary: &Summary, sites: &Sites, slowest: &[Option<RowId>]) {
        let nanos = |time: Duration| time.as_nanos() as u64;
        self.list(summary.sites().iter().zip(slowest), |page, (row, slowest)| {
            page.numbers([
                sites.index(&row.site),
                slowest.map_or(0, |slowest| page.task_item(slowest)),
                row.calls,
                row.partial,
                row.unknown,
                row.polls,
                row.errors,
                row.panics,
                row.cancellations,
            ]);
            page.numbers(
                [row.total, row.self_time, row.lost_time, row.busy, row.idle, row.p50, row.p99, row.max]
                    .map(nanos),
            );
        });
        self.numbers([nanos(summary.lost_time())]);
        self.list(summary.links().iter(), |page, link| {
            page.text(&link.from);
            page.text(&link.to);
            page.numbers([link.count]);
            page.numbers([link.total, link.p50, link.p99, link.max].map(nanos));
        });
    }

    fn cause_summary(&mut self, summary: &Summary) {
        self.list(summary.causes().iter(), |page, row| {
            page.text(&row.name);
            page.numbers(
                [row.blocked, row.preempted, row.waiting, row.ready].map(|time| Nanos::from(time).0),
            );
        });
        self.list(summary.remarks_on_causes().iter(), |page, remark| page.text(remark));
    }
}
