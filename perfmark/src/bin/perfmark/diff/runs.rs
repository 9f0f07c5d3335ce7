//! The runs of one side, each cut down to what is compared.

use perfmark::{SiteSummary, StackSummary, Summary};
use perfmark_runtime::command::{counts_every_call, files_of, lasting_name, sites_of, with_files};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// What a site is known by. It has no line, since edits move those.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub module: String,
    pub name: String,
}

impl From<[String; 2]> for Key {
    fn from([module, name]: [String; 2]) -> Self {
        Self { module, name }
    }
}

/// Times are in nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub calls: f64,
    pub total: f64,
    pub self_time: f64,
    pub allocations: f64,
    pub bytes: f64,
    pub panics: f64,
}

pub struct Site {
    /// As its summary prints it.
    pub title: String,
    pub figures: Figures,
    pub is_too_short: bool,
}

pub struct Run {
    pub sites: BTreeMap<Key, Site>,
    /// Each row with its site. It is empty unless it was asked for.
    pub tree: Vec<(Key, StackSummary)>,
    pub counts_allocations: bool,
    /// All sites of its program that could record, whether they ran or not.
    pub traced: BTreeSet<Key>,
    /// Those that were too small for its build, or switched off.
    pub left_out: BTreeSet<Key>,
    pub overhead_share: f64,
    /// Why some of its figures are too low.
    pub gap: Option<String>,
}

pub struct Side {
    /// At least one. All have left out the same sites.
    pub runs: Vec<Run>,
    /// How many more there were, which left out others.
    pub odd_runs: usize,
}

impl Side {
    pub fn open(path: &Path, with_trees: bool) -> io::Result<Self> {
        let mut builds: BTreeMap<BTreeSet<Key>, Vec<Run>> = BTreeMap::new();
        let all_files = files_by_run(path)?;
        for files in &all_files {
            let run = Run::open(files, with_trees)?;
            builds.entry(run.left_out.clone()).or_default().push(run);
        }
        // The first runs of `cargo perfmark` trace more than the later ones, and are far slower.
        let runs =
            builds.into_values().max_by_key(|runs| (runs.len(), runs[0].left_out.len())).unwrap_or_default();
        Ok(Self { odd_runs: all_files.len() - runs.len(), runs })
    }

    pub fn left_out(&self) -> &BTreeSet<Key> {
        &self.runs[0].left_out
    }

    pub fn gaps(&self) -> impl Iterator<Item = &String> {
        self.runs.iter().filter_map(|run| run.gap.as_ref())
    }

    /// perfmark's share of its costliest run, if that distorts it.
    pub fn high_overhead(&self) -> Option<f64> {
        const HIGH: f64 = 0.10;
        self.runs.iter().map(|run| run.overhead_share).reduce(f64::max).filter(|&share| share > HIGH)
    }
}

/// A stream has many files for one run.
fn files_by_run(path: &Path) -> io::Result<Vec<Vec<PathBuf>>> {
    let files = files_of(path);
    if files.len() < 2 {
        return Ok(vec![vec![path.to_owned()]]);
    }
    let mut runs: BTreeMap<Option<(u32, Duration)>, Vec<PathBuf>> = BTreeMap::new();
    for file in files {
        let process = with_files(std::slice::from_ref(&file), |opened| Ok(opened.first_process()))?;
        runs.entry(process).or_default().push(file);
    }
    Ok(runs.into_values().collect())
}

fn gap_in(summary: &Summary) -> Option<&'static str> {
    if !counts_every_call(summary) {
        return Some("lacks some calls; record whole runs with PERFMARK_OUT or `cargo perfmark`");
    }
    let is_muted = |row: &SiteSummary| !row.muted_time.is_zero();
    summary.sites().iter().any(is_muted).then_some("lacks the calls that PERFMARK_BUDGET muted")
}

impl Run {
    fn open(files: &[PathBuf], with_tree: bool) -> io::Result<Self> {
        let (summary, name) = (with_files(files, |opened| opened.summary())?, files[0].display());
        if summary.sites().is_empty() {
            return Err(io::Error::other(format!("{name} has no task: {}", summary.notices().join("; "))));
        }
        let sites = sites_by_key(&summary);
        let (traced, left_out): (Vec<_>, _) = sites_of(&summary).into_iter().partition(|&(_, is_on)| is_on);
        let [traced, mut left_out] = [traced, left_out]
            .map(|all| all.into_iter().map(|(name, _)| name.into()).collect::<BTreeSet<Key>>());
        left_out.retain(|key| !sites.contains_key(key));
        let with_key = |row: StackSummary| {
            (row.site.as_ref().map_or_else(|| [String::new(), row.name.clone()], lasting_name).into(), row)
        };
        Ok(Self {
            sites,
            tree: if with_tree { summary.tree().into_iter().map(with_key).collect() } else { Vec::new() },
            counts_allocations: summary.sites().iter().all(|row| row.allocations.is_some()),
            traced,
            left_out,
            overhead_share: summary.overhead().map_or(0.0, |overhead| overhead.share),
            gap: gap_in(&summary).map(|gap| format!("{name} {gap}")),
        })
    }

    /// All its sites as one. The total is the time in any task.
    pub fn sum(&self) -> Figures {
        self.sites.values().fold(Figures::default(), |sum, Site { figures, .. }| Figures {
            calls: sum.calls + figures.calls,
            total: sum.total + figures.self_time,
            self_time: sum.self_time + figures.self_time,
            allocations: sum.allocations + figures.allocations,
            bytes: sum.bytes + figures.bytes,
            panics: sum.panics + figures.panics,
        })
    }
}

fn sites_by_key(summary: &Summary) -> BTreeMap<Key, Site> {
    let mut sites: BTreeMap<Key, Site> = BTreeMap::new();
    for row in summary.sites() {
        let new = Site { title: row.name.clone(), figures: Figures::default(), is_too_short: true };
        // Sites of one name in one module cannot be told apart after an edit, so they are one.
        let site = sites
            .entry(lasting_name(&row.site).into())
            .and_modify(|site| site.title = row.site.path())
            .or_insert(new);
        let allocations = row.allocations.unwrap_or_default();
        site.is_too_short &= row.is_too_short;
        site.figures.calls += row.calls as f64;
        site.figures.total += row.total.as_nanos() as f64;
        site.figures.self_time += row.self_time.as_nanos() as f64;
        site.figures.allocations += allocations.own_count as f64;
        site.figures.panics += row.panics as f64;
        site.figures.bytes += allocations.own_bytes as f64;
    }
    sites
}
