//! The questions about who called whom.

use super::flame::{Flame, Frame};
use super::{LOST_NAME, NO_TASK_NAME, OTHER_NAME, SiteSummary, Summary, site_names};
use crate::chunk::Site;
use crate::vocabulary::{Nanos, Order};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

/// A row of the call tree, or several of those added up. A stack follows [`Task::parent`](crate::Task::parent), so
/// work on another thread stands under its `linked!` sender.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StackSummary {
    /// As in [`SiteSummary::name`]. A row without a site is `(lost)`, `(no task)`, or `(other)` for the stacks that are
    /// deeper than 512 or that totals had no room for.
    pub name: String,
    /// The site.
    pub site: Option<Site>,
    /// In a tree, how many rows are around it. Otherwise 0.
    pub depth: usize,
    /// How many tasks it has.
    pub calls: u64,
    /// Their self time with that of all their descendants. The waits of futures are no part of it.
    pub total: Duration,
    /// Their self time.
    pub self_time: Duration,
    /// Whether the true figures may be higher, since calls of the site are partial, lost marks or were muted.
    pub is_lower_bound: bool,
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

    fn row_without_site(self, name: &str) -> StackSummary {
        StackSummary {
            name: name.to_owned(),
            site: None,
            depth: 0,
            calls: self.calls,
            total: self.total.into(),
            self_time: self.self_time.into(),
            is_lower_bound: name != NO_TASK_NAME,
        }
    }
}

/// Makes rows for the sites of a flame.
struct Labels<'a> {
    names: Vec<String>,
    /// `None` for the stand-in of pooled stacks.
    rows: Vec<Option<&'a SiteSummary>>,
}

impl<'a> Labels<'a> {
    fn new(summary: &'a Summary, flame: &Flame) -> Self {
        let rows: HashMap<&Site, &SiteSummary> = summary.sites.iter().map(|row| (&row.site, row)).collect();
        Self {
            names: site_names(&flame.sites),
            rows: flame.sites.iter().map(|site| rows.get(site).copied()).collect(),
        }
    }

    fn row(&self, site: Option<u32>, sum: Sum) -> StackSummary {
        let Some(site) = site else { return sum.row_without_site(LOST_NAME) };
        let row = sum.row_without_site(&self.names[site as usize]);
        let Some(own) = self.rows[site as usize] else { return row };
        StackSummary { site: Some(own.site.clone()), is_lower_bound: own.is_lower_bound(), ..row }
    }
}

/// One site's calls in the call tree.
struct Focus<'a> {
    flame: Flame,
    index: u32,
    row: &'a SiteSummary,
}

impl Focus<'_> {
    /// Those that the tree has pooled with others.
    fn remainder(&self) -> Option<StackSummary> {
        let own = || self.flame.frames.iter().filter(|frame| frame.site == Some(self.index));
        let calls = own().fold(self.row.calls, |calls, frame| calls.saturating_sub(frame.calls));
        let self_time = Nanos::from(self.row.self_time) - own().map(|frame| frame.self_time).sum();
        (calls > 0).then(|| Sum { calls, total: self_time, self_time }.row_without_site(OTHER_NAME))
    }
}

impl Summary {
    /// The call tree. Each row is followed by its children, those with the most time first.
    pub fn tree(&self) -> Vec<StackSummary> {
        self.tree_of(&self.flame())
    }

    /// The same from the [site](Self::site) of this name on, wherever that was called. `None` if there is none.
    pub fn tree_under(&self, name: &str) -> Option<Vec<StackSummary>> {
        let focus = self.focus(name)?;
        Some(self.tree_of(&focus.flame.under(focus.index)).into_iter().chain(focus.remainder()).collect())
    }

    /// That tree as a row for each site, with the most self time first.
    pub fn under(&self, name: &str) -> Option<Vec<StackSummary>> {
        let focus = self.focus(name)?;
        let flame = focus.flame.under(focus.index);
        let mut sites: BTreeMap<Option<u32>, Sum> = BTreeMap::new();
        for (frame, (total, _)) in flame.frames.iter().zip(flame.sums()) {
            sites.entry(frame.site).or_default().add(&flame, frame, total);
        }
        let labels = Labels::new(self, &flame);
        let rows = sites.into_iter().map(|(site, sum)| labels.row(site, sum));
        let mut rows: Vec<StackSummary> = rows.chain(focus.remainder()).collect();
        rows.order_by_key(|row| Reverse(row.self_time));
        Some(rows)
    }

    /// A row for each site that called the site of this name, with the most time first. Its figures are those of the
    /// calls that it made. A call inside another of the same site is not added to the total again.
    pub fn callers(&self, name: &str) -> Option<Vec<StackSummary>> {
        let focus = self.focus(name)?;
        let (flame, mut callers) = (&focus.flame, BTreeMap::<Option<u32>, Sum>::new());
        let frames = flame.frames.iter().zip(flame.sums());
        for (frame, (total, _)) in frames.filter(|(frame, _)| frame.site == Some(focus.index)) {
            let caller = frame.parent.and_then(|parent| flame.frames[parent as usize].site);
            callers.entry(caller).or_default().add(flame, frame, total);
        }
        let labels = Labels::new(self, flame);
        let rows = callers.into_iter().map(|(caller, sum)| {
            let row =
                if caller.is_some() { labels.row(caller, sum) } else { sum.row_without_site(NO_TASK_NAME) };
            StackSummary { is_lower_bound: focus.row.is_lower_bound(), ..row }
        });
        let mut rows: Vec<StackSummary> = rows.chain(focus.remainder()).collect();
        rows.order_by_key(|row| Reverse(row.total));
        Some(rows)
    }

    fn focus(&self, name: &str) -> Option<Focus<'_>> {
        let (row, flame) = (self.site(name)?, self.flame());
        let index = flame.sites.iter().position(|site| *site == row.site)? as u32;
        Some(Focus { flame, index, row })
    }

    fn tree_of(&self, flame: &Flame) -> Vec<StackSummary> {
        let (labels, sums) = (Labels::new(self, flame), flame.sums());
        // The least first, since the last is taken first.
        let mut in_order: Vec<usize> = (0..flame.frames.len()).collect();
        in_order.order_by_key(|&index| (sums[index].0, Reverse(index)));
        let mut children: BTreeMap<Option<u32>, Vec<usize>> = BTreeMap::new();
        in_order
            .into_iter()
            .for_each(|index| children.entry(flame.frames[index].parent).or_default().push(index));

        let (mut rows, mut to_visit) = (Vec::new(), children.remove(&None).unwrap_or_default());
        while let Some(index) = to_visit.pop() {
            let Frame { site, calls, self_time, depth, .. } = flame.frames[index];
            let row = labels.row(site, Sum { calls, total: sums[index].0, self_time });
            rows.push(StackSummary { depth: depth as usize, ..row });
            to_visit.extend(children.remove(&Some(index as u32)).unwrap_or_default());
        }
        rows
    }
}
