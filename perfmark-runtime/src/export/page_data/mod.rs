//! The viewer's data: varints and counted strings, in the order in which `viewer/data.js` reads them.
//! Both come from one build, so this is no format that anything else may rely on.

mod answers;
mod contents;
mod tracks;

use super::proto::Proto;
use super::timeline::{LINK_NAME, Timeline};
use crate::trace::model::{NONE, RowId};
use crate::trace::{
    Allocations, LOST_NAME, NO_TASK_NAME, Overhead, Overview, Summary, Trace, UNTRACED_NAME, site_names,
};
use crate::vocabulary::Nanos;
use contents::{Contents, Sites};
use std::collections::BTreeMap;
use std::time::Duration;

/// Gives the part of the trace that the timeline shows, and the data. With an overview, the summary and the
/// flame graph are its.
pub fn encode(trace: &Trace, overview: Option<Overview>) -> (Trace, Vec<u8>) {
    let contents = overview.map_or_else(|| Contents::of_tasks(trace), Contents::of_totals);
    let Contents { shown, notices, summary, flame, slowest, .. } = &contents;
    let model = &*shown.model;
    let sites = Sites::new(&model.sites, &flame.sites);
    let timeline = Timeline::new(shown);
    let mut page = Page {
        timeline: &timeline,
        out: Proto::default(),
        has_causes: model.has_causes(),
        item_of: vec![NONE; shown.scope.rows.len()],
        task_item_of: BTreeMap::new(),
    };

    page.processes();
    page.text(timeline.processes.first().map_or("", |process| process.clock));
    page.list(notices.iter(), |page, notice| page.text(notice));
    page.numbers([contents.reasons as u64, contents.is_partial().into()]);
    page.list(sites.all.iter().zip(site_names(&sites.all)), |page, (site, name)| {
        [name, site.path(), site.location()].iter().for_each(|text| page.text(text));
    });
    page.list(model.labels.iter(), |page, label| {
        page.text(&label.name);
        page.numbers([label.site.into()]);
    });
    page.text(LINK_NAME);
    page.text(LOST_NAME);
    page.text(NO_TASK_NAME);
    page.text(UNTRACED_NAME);
    page.list(model.keys.iter(), |page, key| page.text(key));
    page.tracks();
    page.counters();
    page.arrows();
    page.summary(summary, &sites, slowest);
    page.cause_summary(summary);
    let flame_sites: Vec<u64> = flame.sites.iter().map(|site| sites.index(site)).collect();
    page.list(flame.frames.iter(), |page, frame| {
        let parent = frame.parent.map_or(0, |parent| u64::from(parent) + 1);
        let site = frame.site.map_or(0, |site| flame_sites[site as usize] + 1);
        page.numbers([parent, site, frame.self_time.0, frame.calls]);
    });
    page.explanations(&contents);
    page.incidents();
    page.stacks();
    page.allocations(&contents);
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

impl Page<'_> {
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
            let estimate = row.estimated_self_time.map_or(0, |time| nanos(time).saturating_add(1));
            page.numbers([estimate, row.is_too_short.into(), nanos(row.muted_time)]);
            let Allocations { count, bytes, own_count, own_bytes, .. } = row.allocations.unwrap_or_default();
            page.numbers([count, bytes, own_count, own_bytes]);
        });
        self.numbers([nanos(summary.lost_time()), nanos(summary.untraced_time())]);
        let overhead = summary.overhead();
        self.text(&overhead.as_ref().map_or(String::new(), Overhead::to_string));
        self.numbers([overhead.map_or(0, |overhead| (overhead.share * 100.0) as u64)]);
        self.list(summary.links().iter(), |page, link| {
            page.text(&link.from);
            page.text(&link.to);
            page.numbers([link.count]);
            page.numbers([link.total, link.p50, link.p99, link.max].map(nanos));
        });
    }

    /// What each task allocated itself.
    fn allocations(&mut self, contents: &Contents) {
        let shown = &contents.shown;
        self.numbers([shown.counts_allocations().into()]);
        let with_item = shown.model.allocations.iter().map(|&(task, own)| (self.task_item(task), own));
        let items: Vec<_> = with_item.filter(|&(item, _)| item != 0).collect();
        self.list(items.into_iter(), |page, (item, own)| page.numbers([item, own.count, own.bytes]));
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
