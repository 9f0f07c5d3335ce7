//! Finding each site on both sides, and its changes.

use super::change::Change;
use super::runs::{Figures, Key, Run, Side, Site};
use std::collections::{BTreeMap, BTreeSet};

pub struct SiteChange {
    pub title: String,
    pub path: String,
    pub calls: Change,
    pub total: Change,
    pub self_time: Change,
    /// Its own count and bytes, if all runs have them.
    pub allocations: Option<[Change; 2]>,
    /// Whether it ran on the old side, and on the new.
    pub ran: [bool; 2],
    /// Whether the old program had it at all.
    pub existed: bool,
    pub is_too_short: bool,
    pub panics: Change,
}

pub struct Changes {
    /// Of all sites together.
    pub all: SiteChange,
    /// Those whose self time changed the most come first.
    pub sites: Vec<SiteChange>,
}

pub struct Matching {
    /// By the key on the new side, or on the old one if it is gone.
    titles: BTreeMap<Key, String>,
    /// The new keys of the sites that moved to another module, by their old ones.
    moved: BTreeMap<Key, Key>,
}

impl Matching {
    pub fn new(sides: &[Side; 2]) -> Self {
        let [old, new] = sides.each_ref().map(|side| {
            let sites = side.runs.iter().flat_map(|run| &run.sites);
            sites.map(|(key, site)| (key.clone(), site.title.clone())).collect::<BTreeMap<Key, String>>()
        });
        let mut unmatched: BTreeMap<&str, [Vec<&Key>; 2]> = BTreeMap::new();
        for (side, (own, others)) in [(&old, &new), (&new, &old)].into_iter().enumerate() {
            for key in own.keys().filter(|key| !others.contains_key(key)) {
                unmatched.entry(&key.name).or_default()[side].push(key);
            }
        }
        let is_one_pair = |[from, to]: &[Vec<&Key>; 2]| from.len() == 1 && to.len() == 1;
        let moved: BTreeMap<Key, Key> = unmatched
            .into_values()
            .filter(is_one_pair)
            .map(|[from, to]| (from[0].clone(), to[0].clone()))
            .collect();
        let gone = old.into_iter().filter(|(key, _)| !moved.contains_key(key));
        Self { titles: gone.chain(new).collect(), moved }
    }

    pub fn new_key<'a>(&'a self, key: &'a Key) -> &'a Key {
        self.moved.get(key).unwrap_or(key)
    }

    pub fn title<'a>(&'a self, key: &'a Key) -> &'a str {
        self.titles.get(key).unwrap_or(&key.name)
    }

    pub fn changes(&self, sides: &[Side; 2]) -> Changes {
        let has_allocations = sides.iter().flat_map(|side| &side.runs).all(|run| run.counts_allocations);
        let sums = sides.each_ref().map(|side| side.runs.iter().map(Run::sum).collect());
        let all = SiteChange::new("(all tasks)", &sums, has_allocations);

        let mut found: BTreeMap<&Key, [Vec<Option<&Site>>; 2]> = BTreeMap::new();
        for (side, Side { runs, .. }) in sides.iter().enumerate() {
            for (run, Run { sites, .. }) in runs.iter().enumerate() {
                for (key, site) in sites {
                    let in_no_run = || sides.each_ref().map(|side| vec![None; side.runs.len()]);
                    found.entry(self.new_key(key)).or_insert_with(in_no_run)[side][run] = Some(site);
                }
            }
        }
        // Nothing is known of its calls on the other side.
        found.retain(|key, _| !sides.iter().any(|side| side.left_out().contains(key)));
        let mut seen_titles = BTreeSet::new();
        let repeated: BTreeSet<&String> =
            self.titles.values().filter(|title| !seen_titles.insert(*title)).collect();
        let change = |(key, runs): (&Key, [Vec<Option<&Site>>; 2])| {
            let figures_of = |site: &Option<&Site>| site.map(|site| site.figures).unwrap_or_default();
            let figures = runs.each_ref().map(|runs| runs.iter().map(figures_of).collect());
            let path = [&*key.module, &key.name].join("::").trim_start_matches(':').to_owned();
            let title = Some(&self.titles[key]).filter(|title| !repeated.contains(title)).unwrap_or(&path);
            let change = SiteChange::new(title, &figures, has_allocations);
            let is_too_short = runs.iter().flatten().flatten().all(|site| site.is_too_short);
            let existed = change.ran[0] || sides[0].runs.iter().any(|run| run.traced.contains(key));
            SiteChange { path, existed, is_too_short, ..change }
        };
        let mut sites: Vec<SiteChange> = found.into_iter().map(change).collect();
        let size = |site: &SiteChange| (site.self_time.new - site.self_time.old).abs();
        let is_real = |site: &SiteChange| site.self_time.is_real;
        sites.sort_by(|one, other| is_real(other).cmp(&is_real(one)).then(size(other).total_cmp(&size(one))));
        Changes { all, sites }
    }
}

impl SiteChange {
    fn new(title: &str, runs: &[Vec<Figures>; 2], has_allocations: bool) -> Self {
        let change = |figure: fn(&Figures) -> f64| {
            let [old, new] = runs.each_ref().map(|runs| runs.iter().map(figure).collect::<Vec<f64>>());
            Change::between(&old, &new)
        };
        Self {
            title: title.to_owned(),
            path: String::new(),
            calls: change(|run| run.calls),
            total: change(|run| run.total),
            self_time: change(|run| run.self_time),
            allocations: has_allocations.then(|| [change(|run| run.allocations), change(|run| run.bytes)]),
            ran: runs.each_ref().map(|runs| runs.iter().any(|run| run.calls > 0.0)),
            existed: true,
            is_too_short: false,
            panics: change(|run| run.panics),
        }
    }
}
