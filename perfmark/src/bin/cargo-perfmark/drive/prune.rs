//! Learning from a run which functions are too small to trace.

use super::workspace::Workspace;
use crate::plan::write_if_new;
use crate::source::{SourceFile, tidy};
use perfmark::{SiteSummary, Summary};
use perfmark_runtime::command::{lasting_name, too_costly_sites};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;

/// Up to this share of the run, the build stays as it is, so that later runs can be compared.
const TOLERATED: f64 = 0.05;

/// The functions that builds of one workspace and profile leave out.
pub struct TooSmall {
    file: PathBuf,
    root: PathBuf,
    /// The names that their sites had, by their keys. Those start from `root`, so that two checkouts can share them.
    functions: BTreeMap<String, [String; 2]>,
}

impl TooSmall {
    /// One that cannot be read is learnt anew.
    pub fn open(workspace: &Workspace, profile: &str, is_fresh: bool) -> io::Result<Self> {
        // Several workspaces may have one target folder.
        let project = workspace.members.iter().min().map_or("", |name| name);
        let file = workspace.own_folder.join(format!("too-small-{project}-{profile}.json"));
        let functions = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let functions = functions.filter(|_| !is_fresh).unwrap_or_default();
        let known = Self { file, root: workspace.root.canonicalize()?, functions };
        known.save().map(|()| known)
    }

    pub fn keys(&self) -> BTreeSet<String> {
        self.functions.keys().map(|key| self.root.join(key).to_string_lossy().into_owned()).collect()
    }

    pub fn site_names(&self) -> Vec<[String; 2]> {
        self.functions.values().cloned().collect()
    }

    /// Gives how many it has added.
    pub fn learn(&mut self, summary: &Summary) -> io::Result<usize> {
        let names: BTreeSet<&str> = summary.sites().iter().map(|row| row.site.file()).collect();
        let open = |name| Some((name, SourceFile::open(&tidy(&self.root.join(name)))?));
        let files: HashMap<&str, SourceFile> = names.into_iter().filter_map(open).collect();
        let prefix = format!("{}/", self.root.display());
        let key_of = |row: &SiteSummary| {
            let mut functions = files.get(row.site.file())?.items.functions.iter();
            let name = row.site.name().rsplit("::").next()?;
            let function = functions.find(|own| own.line == row.site.line() as usize && own.name == name)?;
            (!function.has_attribute)
                .then(|| function.key.strip_prefix(&prefix).unwrap_or(&function.key).to_owned())
        };
        let before = self.functions.len();
        for row in too_costly_sites(summary, TOLERATED, |row| key_of(row).is_some()) {
            self.functions.extend(key_of(row).map(|key| (key, lasting_name(&row.site))));
        }
        self.save().map(|()| self.functions.len() - before)
    }

    fn save(&self) -> io::Result<()> {
        write_if_new(&self.file, &serde_json::to_vec_pretty(&self.functions)?)
    }
}
