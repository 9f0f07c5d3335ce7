//! What perfmark's own work did to the figures.

use super::{SiteSummary, Summary};
use crate::chunk::Site;
use crate::record::cost::{CallCost, Load, sites_to_leave_out};
use crate::record::filter::{Candidate, Filter};
use crate::record::name::Spelling;
use crate::record::silence::Silenced;
use crate::vocabulary::human::{self, Printable};
use crate::vocabulary::{Nanos, Order, SiteKind};
use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

const WARNS_FROM: f64 = 0.10;
/// Of the time that the program would take untraced. It leaves room for what a site costs beyond its marks.
const AFFORDABLE: f64 = 0.03;
/// Less is nobody's concern, whatever its share.
const NOTICEABLE: Nanos = Nanos(1_000_000);
const MOST_NAMES_IN_FILTER: usize = 24;

/// An estimate of what recording cost. It prints as a sentence.
///
/// The process times empty calls, and adds a fixed part for totals and for a history. This is that cost times the
/// number of calls and polls. It leaves out tags, and what the compiler could no longer inline.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Overhead {
    /// Added up over all threads.
    pub time: Duration,
    /// Its part of the run, from 0 to 1. The run is all self time, or the time on the clock if that is more.
    pub share: f64,
    /// Past a share of 10%: a filter that switches off the sites that cost the most and tell the least. It is to be
    /// added to any that the run had.
    pub filter: Option<String>,
    /// Some sites were off already.
    had_filter: bool,
}

impl fmt::Display for Overhead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (time, share) = (Nanos::from(self.time), human::percent(self.share));
        write!(f, "perfmark itself took an estimated {time}, {share} of the run")?;
        let Some(filter) = &self.filter else { return Ok(()) };
        let for_shell = Printable(filter).to_string().replace('\'', r"'\''");
        let remedy = match self.had_filter {
            true => format!("adding '{for_shell}' to the filter"),
            false => format!("PERFMARK='{for_shell}'"),
        };
        write!(f, ", so the times of short calls and their callers are too high; {remedy} would help")
    }
}

impl Summary {
    /// What recording cost. `None` for files of a release that did not measure it, and for marks made by hand.
    pub fn overhead(&self) -> Option<Overhead> {
        let (time, share) = self.cost_and_share()?;
        let filter = (share > WARNS_FROM && time >= NOTICEABLE).then(|| self.helpful_filter());
        let recordings = self.trace().outline().model.recordings.iter();
        let mut silences = recordings.flat_map(|recording| &recording.silences);
        let had_filter = silences.any(|silence| matches!(silence.sites, Silenced::Listed(_)));
        Some(Overhead {
            time: time.into(),
            share,
            filter: filter.filter(|filter| !filter.is_empty()),
            had_filter,
        })
    }

    /// The mean of its processes.
    fn call_cost(&self) -> Option<CallCost> {
        let recordings = &self.trace().outline().model.recordings;
        let costs: Vec<CallCost> =
            recordings.iter().map(|recording| recording.call_cost).collect::<Option<_>>()?;
        let mean =
            |part: fn(&CallCost) -> u64| costs.iter().map(|cost| part(cost) / costs.len() as u64).sum();
        Some(CallCost { whole: mean(|cost| cost.whole), inside: mean(|cost| cost.inside) })
            .filter(|cost| cost.whole > 0)
    }

    fn cost_and_share(&self) -> Option<(Nanos, f64)> {
        let cost = self.call_cost()?;
        let time: Nanos = self.sites.iter().map(|row| cost.of(row.slices())).sum();
        // Idle threads must not thin it out, and neither must the time of which the marks are lost.
        let run = self.all_self_time().max(self.known_wall_time());
        Some((time.min(run), (time.0 as f64 / run.0.max(1) as f64).min(1.0)))
    }

    fn known_wall_time(&self) -> Nanos {
        self.wall_time.min(self.all_self_time() + self.untraced_time)
    }

    pub(super) fn add_estimates(&mut self) {
        let Some(cost) = self.call_cost() else { return };
        for row in &mut self.sites {
            let own_cost = cost.in_self_time(row.slices(), row.slices_inside);
            row.estimated_self_time = Some((Nanos::from(row.self_time) - own_cost).into());
            // The mean alone would take a deep recursion for short calls.
            let too_short = cost.in_self_time(1, 0) + cost.of(1);
            let is_timed = row.unknown < row.calls && row.partial == 0;
            row.is_too_short = is_timed && mean_slice(row) < too_short && Nanos::from(row.p50) < too_short;
        }
    }

    /// Those of the rows that `may_go` to leave out, so that tracing adds a few percent to the time on the clock.
    /// There are none while it adds less than `tolerated`.
    pub(crate) fn too_costly_sites(
        &self,
        tolerated: f64,
        may_go: impl Fn(&SiteSummary) -> bool,
    ) -> Vec<&SiteSummary> {
        let Some(((time, share), cost)) = self.cost_and_share().zip(self.call_cost()) else {
            return Vec::new();
        };
        // Near the whole, the share says little of what is left.
        let untraced_run = self.known_wall_time().0 as f64 * (1.0 - share.min(0.9));
        if time < NOTICEABLE || time.0 as f64 <= tolerated * untraced_run {
            return Vec::new();
        }
        let affordable_calls = AFFORDABLE * untraced_run * 1000.0 / cost.whole as f64;
        let rows = self.sites.iter().filter(|row| may_go(row));
        let loads = rows.map(|row| Load { site: row, calls: row.slices(), mean: mean_slice(row) }).collect();
        sites_to_leave_out(loads, affordable_calls as u64).into_iter().map(|load| load.site).collect()
    }

    fn helpful_filter(&self) -> String {
        // A limit must be watched, and a linked task holds a trace together.
        let may_go = |site: &Site| !site.file().is_empty() && !site.0.has_limit && !site.is(SiteKind::Linked);
        let mut rows = self.too_costly_sites(0.0, |row| may_go(&row.site));
        rows.order_by_key(|row| Reverse(row.slices()));
        rows.truncate(MOST_NAMES_IN_FILTER);
        let sites: Vec<Candidate> = self.sites.iter().map(|row| row.site.identity().into()).collect();
        // A name also stands for the module of that name.
        let term = |row: &SiteSummary| {
            let short = format!("-{}", row.name);
            let filter = Filter::parse(&short, &sites);
            match sites.iter().filter(|site| !filter.allows(site)).count() {
                1 => short,
                _ => format!("-{}", row.site.identity().spelled(Spelling::WithLocation)),
            }
        };
        rows.into_iter().map(term).collect::<Vec<_>>().join(",")
    }
}

fn mean_slice(row: &SiteSummary) -> Nanos {
    Nanos(Nanos::from(row.busy).0 / row.slices().max(1))
}
