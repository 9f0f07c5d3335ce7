//! The runs of one side, each cut down to what is compared.

use perfmark::{SiteSummary, StackSummary, Summary};
use perfmark_runtime::command::{counts_every_call, files_of, name_with_trait, with_files};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// What a site is known by. It has no line, since edits move those.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub module: String,
    pub name: String,
}

/// Times are in nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub calls: f64,
    pub total: f64,
    pub self_time: f64,
    pub allocations: f64,
    pub bytes: f64,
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
}

pub struct Side {
    /// At least one.
    pub runs: Vec<Run>,
    /// Why some of its figures are too low.
    pub gaps: Vec<String>,
    /// The highest of its runs'.
    pub overhead_share: f64,
}

impl Side {
    pub fn open(path: &Path, with_trees: bool) -> io::Result<Self> {
        let mut side = Self { runs: Vec::new(), gaps: Vec::new(), overhead_share: 0.0 };
        for files in files_by_run(path)? {
            let summary = with_files(&files, |opened| opened.summary())?;
            let name = files[0].display();
            if summary.sites().is_empty() {
                return Err(io::Error::other(format!(
                    "{name} has no task: {}",
                    summary.notices().join("; ")
                )));
            }
            side.gaps.extend(gap_in(&summary).map(|gap| format!("{name} {gap}")));
            side.overhead_share = side.overhead_share.max(summary.overhead().map_or(0.0, |own| own.share));
            side.runs.push(Run::new(&summary, with_trees));
        }
        Ok(side)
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

fn key_of(row: &SiteSummary) -> Key {
    Key { module: row.site.module().to_owned(), name: name_with_trait(&row.site) }
}

impl Run {
    fn new(summary: &Summary, with_tree: bool) -> Self {
        let mut sites: BTreeMap<Key, Site> = BTreeMap::new();
        for row in summary.sites() {
            let new = Site { title: row.name.clone(), figures: Figures::default(), is_too_short: true };
            // Sites of one name in one module cannot be told apart after an edit, so they are one.
            let site =
                sites.entry(key_of(row)).and_modify(|site| site.title = row.site.path()).or_insert(new);
            let allocations = row.allocations.unwrap_or_default();
            site.is_too_short &= row.is_too_short;
            site.figures.calls += row.calls as f64;
            site.figures.total += row.total.as_nanos() as f64;
            site.figures.self_time += row.self_time.as_nanos() as f64;
            site.figures.allocations += allocations.own_count as f64;
            site.figures.bytes += allocations.own_bytes as f64;
        }
        let keys: HashMap<&str, Key> = summary.sites().iter().map(|row| (&*row.name, key_of(row))).collect();
        let with_key = |row: StackSummary| {
            let key = keys.get(&*row.name).cloned();
            (key.unwrap_or_else(|| Key { module: String::new(), name: row.name.clone() }), row)
        };
        let tree = if with_tree { summary.tree().into_iter().map(with_key).collect() } else { Vec::new() };
        Self { sites, tree, counts_allocations: summary.sites().iter().all(|row| row.allocations.is_some()) }
    }

    /// All its sites as one. The total is the time in any task.
    pub fn sum(&self) -> Figures {
        self.sites.values().fold(Figures::default(), |sum, Site { figures, .. }| Figures {
            calls: sum.calls + figures.calls,
            total: sum.total + figures.self_time,
            self_time: sum.self_time + figures.self_time,
            allocations: sum.allocations + figures.allocations,
            bytes: sum.bytes + figures.bytes,
        })
    }
}
