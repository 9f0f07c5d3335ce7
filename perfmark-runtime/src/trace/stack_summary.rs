//! The questions about who called whom.

use super::flame::{Flame, Frame};
use super::{LOST_NAME, NO_TASK_NAME, Summary, site_names};
use crate::vocabulary::Nanos;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

/// A row of the call tree, or several of those added up. A stack follows [`Task::parent`](crate::Task::parent), so
/// work on another thread stands under its `linked!` sender.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StackSummary {
    /// As in [`SiteSummary::name`](crate::SiteSummary::name); or `(lost)`, or `(other)` for the stacks that totals
    /// had no room for.
    pub name: String,
    /// In a tree, how many rows are around it. Otherwise 0.
    pub depth: usize,
    /// How many tasks it has.
    pub calls: u64,
    /// Their self time with that of all their descendants. The waits of futures are no part of it.
    pub total: Duration,
    /// Their self time.
    pub self_time: Duration,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    calls: u64,
    total: Nanos,
    self_time: Nanos,
}

impl Sum {
    fn add(&mut self, flame: &Flame, frame: &Frame, total: Nanos) {
        self.calls = self.calls.saturating_add(frame.calls);
        self.self_time += frame.self_time;
        self.total += if flame.is_nested(frame) { Nanos::ZERO } else { total };
    }

    fn row(self, name: &str, depth: usize) -> StackSummary {
        let Self { calls, total, self_time } = self;
        StackSummary { name: name.to_owned(), depth, calls, total: total.into(), self_time: self_time.into() }
    }
}

impl Summary {
    /// The call tree. Each row is followed by its children, those with the most time first.
    pub fn tree(&self) -> Vec<StackSummary> {
        tree_of(&self.flame())
    }

    /// The same from the [site](Self::site) of this name on, wherever that was called. It is empty if there is none.
    pub fn tree_under(&self, name: &str) -> Vec<StackSummary> {
        self.flame_with(name).map_or(Vec::new(), |(flame, site)| tree_of(&flame.under(site)))
    }

    /// That tree as a row for each site, with the most self time first.
    pub fn under(&self, name: &str) -> Vec<StackSummary> {
        let Some(flame) = self.flame_with(name).map(|(flame, site)| flame.under(site)) else {
            return Vec::new();
        };
        let mut sites: BTreeMap<Option<u32>, Sum> = BTreeMap::new();
        for (frame, (total, _)) in flame.frames.iter().zip(flame.sums()) {
            sites.entry(frame.site).or_default().add(&flame, frame, total);
        }
        let mut rows = named(&flame, sites, LOST_NAME);
        rows.sort_by_key(|row| Reverse(row.self_time));
        rows
    }

    /// A row for each site that called the site of this name, or `(no task)`, with the most time first. Its figures are
    /// those of the calls that it made. A call inside another of the same site is not added to the total again.
    pub fn callers(&self, name: &str) -> Vec<StackSummary> {
        let Some((flame, site)) = self.flame_with(name) else { return Vec::new() };
        let mut callers: BTreeMap<Option<u32>, Sum> = BTreeMap::new();
        let frames = flame.frames.iter().zip(flame.sums());
        for (frame, (total, _)) in frames.filter(|(frame, _)| frame.site == Some(site)) {
            let caller = frame.parent.and_then(|parent| flame.frames[parent as usize].site);
            callers.entry(caller).or_default().add(&flame, frame, total);
        }
        let mut rows = named(&flame, callers, NO_TASK_NAME);
        rows.sort_by_key(|row| Reverse(row.total));
        rows
    }

    /// With the index of the site of this name.
    fn flame_with(&self, name: &str) -> Option<(Flame, u32)> {
        let (wanted, flame) = (&self.site(name)?.site, self.flame());
        let index = flame.sites.iter().position(|site| site == wanted)?;
        Some((flame, index as u32))
    }
}

fn named(flame: &Flame, sums: BTreeMap<Option<u32>, Sum>, without_site: &str) -> Vec<StackSummary> {
    let names = site_names(&flame.sites);
    let row =
        |(site, sum): (Option<u32>, Sum)| sum.row(site.map_or(without_site, |site| &names[site as usize]), 0);
    sums.into_iter().map(row).collect()
}

fn tree_of(flame: &Flame) -> Vec<StackSummary> {
    let (names, sums) = (site_names(&flame.sites), flame.sums());
    // The least first, since the last is taken first.
    let mut in_order: Vec<usize> = (0..flame.frames.len()).collect();
    in_order.sort_by_key(|&index| (sums[index].0, Reverse(index)));
    let mut children: BTreeMap<Option<u32>, Vec<usize>> = BTreeMap::new();
    in_order
        .into_iter()
        .for_each(|index| children.entry(flame.frames[index].parent).or_default().push(index));

    let (mut rows, mut to_visit) = (Vec::new(), children.remove(&None).unwrap_or_default());
    while let Some(index) = to_visit.pop() {
        let Frame { site, calls, self_time, depth, .. } = flame.frames[index];
        let name = site.map_or(LOST_NAME, |site| &names[site as usize]);
        rows.push(Sum { calls, total: sums[index].0, self_time }.row(name, depth as usize));
        to_visit.extend(children.remove(&Some(index as u32)).unwrap_or_default());
    }
    rows
}
