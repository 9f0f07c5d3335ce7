//! What the command tells its other self, which Cargo runs in the place of rustc.

use serde_json::{Value as Json, json};
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// It has a [`Setup`]. Every crate is rebuilt when that changes.
pub const SETUP_VARIABLE: &str = perfmark_runtime::command::CARGO_SETUP_VARIABLE;
/// It is set while the runtime itself is built.
pub const RUNTIME_VARIABLE: &str = "PERFMARK_CARGO_RUNTIME";
/// The rustdoc that Cargo would have run.
pub const RUSTDOC_VARIABLE: &str = "PERFMARK_CARGO_RUSTDOC";

/// The user's own wrapper of rustc, for the builds that are not ours.
pub const WRAPPER_VARIABLE: &str = "PERFMARK_CARGO_WRAPPER";

/// It has the path of a [`Plan`] if the package is to be traced. The package is rebuilt when that changes.
pub fn plan_variable(package: &str) -> String {
    format!("PERFMARK_CARGO_PLAN_{}", package.replace('-', "_"))
}

pub struct Setup {
    /// Only what is built into this folder is ours to change.
    pub target: PathBuf,
    /// `None` if the workspace's own perfmark must serve.
    pub runtime: Option<Runtime>,
}

/// The `perfmark` crate, built from the sources that this command carries.
pub struct Runtime {
    pub library: PathBuf,
    /// Where its dependencies are: those for the target, and those for the host.
    pub folders: [PathBuf; 2],
}

impl Runtime {
    /// Then build scripts and macros cannot link it.
    pub fn is_for_named_target(&self) -> bool {
        self.folders[0] != self.folders[1]
    }
}

impl Setup {
    pub fn to_text(&self) -> io::Result<String> {
        let runtime =
            self.runtime.iter().flat_map(|runtime| [&runtime.library].into_iter().chain(&runtime.folders));
        Ok(serde_json::to_string(&[&self.target].into_iter().chain(runtime).collect::<Vec<_>>())?)
    }

    pub fn from_text(text: &str) -> Option<Self> {
        let mut paths = serde_json::from_str::<Vec<PathBuf>>(text).ok()?.into_iter();
        let target = paths.next()?;
        let mut runtime =
            || Some(Runtime { library: paths.next()?, folders: [paths.next()?, paths.next()?] });
        Some(Self { target, runtime: runtime() })
    }
}

#[derive(Default)]
pub struct Plan {
    pub counts_allocations: bool,
    /// The keys of the functions that are too small to trace.
    pub too_small: BTreeSet<String>,
}

impl Plan {
    /// The file's name tells its content, so Cargo notices any change.
    pub fn save_in(&self, folder: &Path) -> io::Result<PathBuf> {
        let text = json!({ "allocations": self.counts_allocations, "too_small": self.too_small }).to_string();
        let path = folder.join(format!("plan-{}.json", fingerprint(&text)));
        write_if_new(&path, text.as_bytes())?;
        Ok(path)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let mut plan: Json = serde_json::from_slice(&std::fs::read(path).map_err(at(path))?)?;
        let too_small = serde_json::from_value(plan["too_small"].take())?;
        Ok(Self { counts_allocations: plan["allocations"] == true, too_small })
    }
}

pub fn fingerprint(value: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Cargo goes by a file's time, so one that is right already stays. Another run never sees half of it.
pub fn write_if_new(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if std::fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    let write = || {
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(bytes)?;
        draft.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(at(path))
}

/// Adds the path to an error.
pub fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))
}
