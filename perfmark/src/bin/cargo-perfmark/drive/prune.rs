//! Learning from a run which functions are too small to trace.

use crate::plan::write_if_new;
use crate::source::{SourceFile, tidy};
use perfmark::{SiteSummary, Summary};
use perfmark_runtime::command::too_costly_sites;
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

/// Up to this share of the run, the build stays as it is, so that later runs can be compared.
const TOLERATED: f64 = 0.05;

/// The keys of the functions that builds of one profile leave out.
pub struct TooSmall {
    file: PathBuf,
    pub keys: BTreeSet<String>,
}

impl TooSmall {
    /// One that cannot be read is learnt anew.
    pub fn open(own_folder: &Path, profile: &str, is_fresh: bool) -> io::Result<Self> {
        let file = own_folder.join(format!("too-small-{profile}.json"));
        let keys = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let known = Self { file, keys: keys.filter(|_| !is_fresh).unwrap_or_default() };
        known.save().map(|()| known)
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Gives how many it has added. Sites name their files from the workspace's `root`.
    pub fn learn(&mut self, summary: &Summary, root: &Path) -> io::Result<usize> {
        let names: BTreeSet<&str> = summary.sites().iter().map(|row| row.site.file()).collect();
        let files: HashMap<&str, SourceFile> = names
            .into_iter()
            .filter_map(|name| Some((name, SourceFile::open(&tidy(&root.join(name)))?)))
            .collect();
        let key_of = |row: &SiteSummary| {
            let mut functions = files.get(row.site.file())?.items.functions.iter();
            let name = row.site.name().rsplit("::").next()?;
            let function = functions.find(|own| own.line == row.site.line() as usize && own.name == name)?;
            (!function.has_attribute).then_some(&function.key)
        };
        let before = self.keys.len();
        let costly = too_costly_sites(summary, TOLERATED, |row| key_of(row).is_some());
        self.keys.extend(costly.into_iter().filter_map(key_of).cloned());
        self.save().map(|()| self.keys.len() - before)
    }

    fn save(&self) -> io::Result<()> {
        write_if_new(&self.file, &serde_json::to_vec_pretty(&self.keys)?)
    }
}
