//! A summary from totals.

use super::model::RowId;
use super::overview::{Origin, Overview, Part};
use super::summary::{Basis, NO_TASK_NAME, OTHER_NAME, ranks};
use super::{
    Allocations, EventSummary, LinkSummary, SiteSummary, SubNameSummary, Summary, Trace, site_names,
};
use crate::chunk::{Call, Figures, Label, Site, StackNode};
use crate::vocabulary::Nanos;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// The figures of several rows, with their lengths in nanoseconds.
#[derive(Default)]
struct Merged<'a> {
    sums: Figures,
    /// Counts by length.
    lengths: BTreeMap<Nanos, u64>,
    max: Nanos,
    /// Whether its length is known, that length, its part and the call.
    slowest: Option<((bool, Nanos), usize, &'a Call)>,
}

impl<'a> Merged<'a> {
    fn add(&mut self, index: usize, part: &Part, figures: &'a Figures) {
        let mut more = Figures { lengths: Default::default(), slowest: None, ..*figures };
        for time in [&mut more.total, &mut more.self_time, &mut more.lost_time, &mut more.idle] {
            *time = part.nanos(*time).0;
        }
        self.sums
            .sums()
            .into_iter()
            .zip(more.sums())
            .for_each(|(sum, more)| *sum = sum.saturating_add(*more));
        for (length, count) in figures.lengths.lengths() {
            let known = self.lengths.entry(part.nanos(length)).or_default();
            *known = known.saturating_add(count);
        }
        self.max = self.max.max(part.nanos(figures.max));
        let rank = |call: &Call| (!figures.lengths.0.is_empty(), part.nanos(call.length));
        let own = figures.slowest.as_ref().map(|call| (rank(call), index, call));
        self.slowest = self.slowest.into_iter().chain(own).max_by_key(|&(rank, ..)| rank);
    }

    fn known_calls(&self) -> u64 {
        self.lengths.values().fold(0, |sum, &count| sum.saturating_add(count))
    }

    fn calls(&self) -> u64 {
        self.known_calls().saturating_add(self.sums.unknown)
    }

    /// p50, p99 and the maximum.
    fn spread(&self) -> [Duration; 3] {
        let calls = self.known_calls();
        ranks(calls).map(|rank| {
            let mut left = rank;
            let mut lengths = self.lengths.iter().skip_while(|&(_, &count)| {
                left = left.saturating_sub(count);
                left > 0
            });
            lengths
                .next()
                .filter(|_| rank < calls)
                .map_or(self.max, |(&length, _)| self.max.min(length))
                .into()
        })
    }
}

#[derive(Default)]
struct OfSite<'a> {
    all: Merged<'a>,
    events: u64,
    sub_names: BTreeMap<Option<&'a str>, Merged<'a>>,
}

/// By the overview's sites.
#[derive(Default)]
struct Rows<'a> {
    sites: BTreeMap<u32, OfSite<'a>>,
    links: BTreeMap<[Option<u32>; 2], Merged<'a>>,
}

impl Overview {
    fn rows(&self) -> Rows<'_> {
        let mut rows = Rows::default();
        for (index, part) in self.parts.iter().enumerate() {
            for (row, (label, figures)) in (0..).zip(&part.totals.rows) {
                if let Label::Link { from, to } = label {
                    let ends = [from, to].map(|end| part.site_of((*end)?));
                    rows.links.entry(ends).or_default().add(index, part, figures);
                    continue;
                }
                let site_row = if let Label::SubName { of, .. } = label { *of } else { row };
                let Some(site) = part.site_of(site_row).map(|site| rows.sites.entry(site).or_default())
                else {
                    continue;
                };
                site.all.add(index, part, figures);
                match label {
                    Label::SubName { name, .. } => {
                        site.sub_names.entry(name.as_deref()).or_default().add(index, part, figures)
                    }
                    _ => site.events = site.events.saturating_add(figures.events),
                }
            }
        }
        rows
    }

    /// For each site, the index of a part and its slowest call there.
    pub(super) fn slowest_calls(&self) -> Vec<(usize, &Call)> {
        self.rows()
            .sites
            .values()
            .filter_map(|site| site.all.slowest)
            .map(|(_, part, call)| (part, call))
            .collect()
    }

    /// By site. The call tree counts a future once, so its polls are shared out by that.
    fn slices_inside(&self, rows: &Rows<'_>) -> Vec<u64> {
        let slices_of_call = |site: u32| {
            let all = &rows.sites.get(&site)?.all;
            Some(all.sums.polls.max(all.calls()) as f64 / all.calls().max(1) as f64)
        };
        let per_call: Vec<f64> =
            (0..self.sites.len() as u32).map(|site| slices_of_call(site).unwrap_or(1.0)).collect();
        let mut inside = vec![0.0; self.sites.len()];
        for part in &self.parts {
            let site_of = |node: &StackNode| Some(part.site_of(node.label?)? as usize);
            for node in &part.totals.stacks {
                let parent = node.parent.and_then(|parent| part.totals.stacks.get(parent as usize));
                let slices = node.calls as f64 * site_of(node).map_or(1.0, |site| per_call[site]);
                parent.and_then(site_of).inspect(|&site| inside[site] += slices);
            }
        }
        inside.into_iter().map(|slices| slices as u64).collect()
    }

    pub(crate) fn summary(&self) -> Summary {
        let (rows, names) = (self.rows(), site_names(&self.sites));
        let mut events = Vec::new();
        for (&site, of_site) in &rows.sites {
            let name = &names[site as usize];
            events.push(EventSummary { name: name.clone(), count: of_site.events });
            events.extend(of_site.sub_names.iter().map(|(sub_name, own)| EventSummary {
                name: format!("{name}.{}", sub_name.unwrap_or(OTHER_NAME)),
                count: own.sums.events,
            }));
        }
        events.retain(|event| event.count > 0);

        let links = rows.links.iter().filter(|(_, waits)| waits.calls() > 0).map(|(ends, waits)| {
            let [from, to] =
                ends.map(|site| site.map_or(NO_TASK_NAME, |site| &names[site as usize]).to_owned());
            let [p50, p99, max] = waits.spread();
            LinkSummary {
                from,
                to,
                count: waits.calls(),
                total: Nanos(waits.sums.total).into(),
                p50,
                p99,
                max,
            }
        });
        let with_calls =
            || rows.sites.iter().filter_map(|(&site, of_site)| Some((site, of_site, of_site.all.slowest?)));
        let slowest = self.each_alone(with_calls().map(|(.., (_, part, call))| (part, call)));
        let slices_inside = self.slices_inside(&rows);
        let sites = with_calls().zip(slowest).filter_map(|((site, of_site, _), slowest)| {
            let row = site_row(&names[site as usize], &self.sites[site as usize], of_site, slowest?);
            Some(SiteSummary { slices_inside: slices_inside[site as usize], ..row })
        });
        let lost_times = self
            .parts
            .iter()
            .flat_map(|part| part.totals.stacks.iter().map(|node| part.nanos(node.lost_time)));
        let of_trace =
            if matches!(self.origin, Origin::OwnMarks { .. }) { self.trace.lost_marks() } else { 0 };
        let basis = Basis::Totals {
            overview: Arc::new(self.of_parts(..)),
            notices: self.notices(true),
            stable_notices: self.notices(false),
            lost_marks: self.missed().marks.saturating_add(of_trace),
        };
        Summary {
            sites: sites.collect(),
            links: links.collect(),
            events,
            lost_time: lost_times.sum(),
            untraced_time: self.untraced_time(),
            wall_time: self.wall_time(),
            basis,
            with_causes: self.trace.if_it_has_causes(),
        }
        .finished()
    }
}

fn site_row(name: &str, site: &Site, of_site: &OfSite<'_>, slowest: (Trace, RowId)) -> SiteSummary {
    let time = Duration::from_nanos;
    let sub_row = |(name, own): (&Option<&str>, &Merged<'_>)| {
        let (name, [p50, p99, max]) = (name.map(str::to_owned), own.spread());
        SubNameSummary {
            name,
            calls: own.calls(),
            total: time(own.sums.total),
            self_time: time(own.sums.self_time),
            p50,
            p99,
            max,
        }
    };
    let (sums, [p50, p99, max]) = (&of_site.all.sums, of_site.all.spread());
    SiteSummary {
        name: name.to_owned(),
        site: site.clone(),
        calls: of_site.all.calls(),
        partial: sums.partial,
        unknown: sums.unknown,
        total: time(sums.total),
        self_time: time(sums.self_time),
        lost_time: time(sums.lost_time),
        busy: time(sums.total.saturating_sub(sums.idle)),
        idle: time(sums.idle),
        polls: sums.polls,
        p50,
        p99,
        max,
        errors: sums.errors,
        panics: sums.panics,
        cancellations: sums.cancelled,
        sub_names: of_site.sub_names.iter().map(sub_row).filter(|row| row.calls > 0).collect(),
        estimated_self_time: None,
        is_too_short: false,
        muted_time: Duration::ZERO,
        allocations: Some(Allocations::new(sums.allocated, sums.allocated)),
        slices_inside: 0,
        slowest,
    }
}
