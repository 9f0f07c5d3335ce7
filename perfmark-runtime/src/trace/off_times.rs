//! The times when sites were off, as far as they concern a trace.

use super::Trace;
use crate::chunk::SiteData;
use crate::fold::OffTime;
use crate::record::silence::Silenced;
use crate::vocabulary::{Interval, Nanos, Order, SiteId, human};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Sites that a notice names.
const NAMED: usize = 3;

impl Trace {
    /// Those of one process that lie in the trace's time.
    pub(crate) fn off_times(&self, recording: usize) -> impl Iterator<Item = &OffTime> + Clone {
        let all = self.model.coverage.off_times(recording).iter();
        all.filter(|off| !off.time.shared_with(self.scope.time).is_zero())
    }

    /// Whether calls of a site may be missing because it was off. A trace that begins when recording is
    /// switched on lacks nothing for the time before.
    pub(super) fn was_off(&self, recording: usize, site: SiteId) -> bool {
        let mut times = self.off_times(recording).filter(|off| off.sites.may_have(site));
        times.any(|off| off.sites != Silenced::All || off.time.until > self.first_activity())
    }

    fn first_activity(&self) -> Nanos {
        if self.model.is_outline {
            return self.scope.time.from;
        }
        let first_rows = self.tracks().into_iter().filter_map(|track| {
            self.scope.rows.within(self.model.tracks[track].rows.clone()).next().map(|rows| rows.start)
        });
        let first_loss = self.losses().filter(|loss| loss.is_overwritten()).map(|loss| loss.time.from);
        first_rows.map(|id| self.model.row(id).start).chain(first_loss).min().unwrap_or(self.scope.time.until)
    }

    /// One sentence for each way in which something was off for part of the trace.
    pub(super) fn say_what_was_off(&self, recording: usize) -> Vec<(Nanos, String)> {
        if self.off_times(recording).next().is_none() || self.scope.rows.len() == 0 && !self.model.is_outline
        {
            return Vec::new();
        }
        let of_kind = |wanted: Silenced| self.off_times(recording).filter(move |off| off.sites == wanted);
        let mut sentences = Vec::new();
        sentences.extend(self.say_when("recording was off", of_kind(Silenced::All)));
        sentences.extend(self.say_when("some sites were off at times", of_kind(Silenced::Unlisted)));
        let sites = self.partly_filtered(recording);
        let has_one = |off: &&OffTime| {
            matches!(off.sites, Silenced::Listed(_)) && sites.iter().any(|&site| off.sites.may_have(site))
        };
        let subject = format!("the filter had {} switched off", self.name_some(recording, &sites));
        sentences.extend(self.say_when(&subject, self.off_times(recording).filter(has_one)));

        let mutings = self.off_times(recording).filter(|off| matches!(off.sites, Silenced::Muted(_)));
        let (muted, times): (Vec<SiteId>, BTreeSet<Nanos>) =
            self.muted_times_of(recording).into_iter().unzip();
        let some = if times.len() > 1 { ", some only for a part of the time," } else { "" };
        let subject = format!("the budget muted {}{some}", self.name_some(recording, &muted));
        sentences.extend(self.say_when(&subject, mutings));
        sentences
    }

    fn name_some(&self, recording: usize, sites: &[SiteId]) -> String {
        let table = &self.model.recordings[recording].sites;
        first_few(sites.iter().filter_map(|&site| Some(table.get(site)?.path())).collect())
    }

    /// All processes of one `cargo perfmark` have the same.
    pub(super) fn say_what_is_pruned(&self) -> Option<String> {
        let pruned = self.model.recordings.iter().flat_map(|recording| &recording.pruned);
        let names: BTreeSet<String> = pruned.map(|[module, name]| format!("{module}::{name}")).collect();
        (!names.is_empty()).then(|| {
            let names = first_few(names.into_iter().collect());
            format!("the build left out {names} as too small to trace, so that time is the callers'")
        })
    }

    fn muted_times_of(&self, recording: usize) -> BTreeMap<SiteId, Nanos> {
        let mut times: BTreeMap<SiteId, Nanos> = BTreeMap::new();
        for off in self.off_times(recording) {
            let Silenced::Muted(sites) = &off.sites else { continue };
            let length = off.time.shared_with(self.scope.time);
            sites.iter().for_each(|&site| *times.entry(site).or_default() += length);
        }
        times
    }

    /// For how long the budget had each site muted, by its place.
    pub(super) fn muted_times(&self) -> HashMap<SiteData, Nanos> {
        let mut times: HashMap<SiteData, Nanos> = HashMap::new();
        for (index, recording) in self.model.recordings.iter().enumerate() {
            for (id, time) in self.muted_times_of(index) {
                recording.sites.get(id).inspect(|site| *times.entry(site.place()).or_default() += time);
            }
        }
        times
    }

    /// The sites that the filter had off, but not all along.
    fn partly_filtered(&self, recording: usize) -> Vec<SiteId> {
        let active = Interval { from: self.first_activity(), until: self.scope.time.until };
        let mut all_off = Nanos::ZERO;
        let mut filtered: BTreeMap<SiteId, Nanos> = BTreeMap::new();
        for off in self.off_times(recording) {
            let length = off.time.shared_with(active);
            match &off.sites {
                Silenced::Listed(sites) => {
                    sites.iter().for_each(|&site| *filtered.entry(site).or_default() += length)
                }
                Silenced::Muted(_) => {}
                Silenced::All | Silenced::Unlisted => all_off += length,
            }
        }
        filtered
            .into_iter()
            .filter(|&(_, off)| off + all_off < active.length())
            .map(|(site, _)| site)
            .collect()
    }

    fn say_when<'a>(
        &self,
        subject: &str,
        times: impl Iterator<Item = &'a OffTime>,
    ) -> Option<(Nanos, String)> {
        let within = self.scope.time;
        let mut times: Vec<Interval> = times.map(|off| off.time).collect();
        times.dedup_by(|next, kept| (next.from == kept.until).then(|| kept.until = next.until).is_some());
        let from = times.first()?.from.max(within.from);
        let until = times.last()?.until.min(within.until);
        let when = match times.len() {
            1 => format!("from {from} to {until}"),
            count => {
                let total: Nanos = times.iter().map(|time| time.shared_with(within)).sum();
                format!("{count} times between {from} and {until}, for {total} in all")
            }
        };
        let effect = "what ran then is not in the trace, and counts as time of the tasks around it";
        Some((from, format!("{subject} {when}; {effect}")))
    }
}

fn first_few(mut names: Vec<String>) -> String {
    names.order_by(Ord::cmp);
    let rest =
        (names.len() > NAMED).then(|| format!(" and {} more", human::count((names.len() - NAMED) as u64)));
    names.truncate(NAMED);
    format!("{}{}", names.join(", "), rest.unwrap_or_default())
}
