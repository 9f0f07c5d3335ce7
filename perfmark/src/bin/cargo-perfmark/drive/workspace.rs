//! What Cargo says of the workspace, and the care of its lock file.

use super::arguments::Arguments;
use super::{cargo, output_of, settings};
use crate::plan::{at, write_if_new};
use serde_json::Value as Json;
use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::PathBuf;

pub struct Workspace {
    pub root: PathBuf,
    /// All that this command writes goes in here.
    pub own_folder: PathBuf,
    /// Cargo is set to keep intermediate files apart from the target folder, where the normal build has its own.
    pub has_build_folder: bool,
    pub members: Vec<String>,
    /// The packages of dependencies that have another name, by that name.
    renamed: HashMap<String, String>,
    /// A member uses more of perfmark than the runtime that this command builds has.
    pub needs_its_own_perfmark: bool,
}

fn list(value: &Json) -> impl Iterator<Item = &Json> {
    value.as_array().into_iter().flatten()
}

impl Workspace {
    pub fn find(arguments: &Arguments) -> io::Result<Self> {
        let mut command = cargo("metadata");
        command.args(["--format-version=1", "--no-deps"]).args(settings(arguments, &["--manifest-path"]));
        let metadata: Json = serde_json::from_slice(&output_of(&mut command, "read the workspace")?)?;
        let path = |key: &str| PathBuf::from(metadata[key].as_str().unwrap_or_default());
        let target =
            std::path::absolute(arguments.target_folder.clone().unwrap_or(path("target_directory")))?;
        let own_folder = target.join("perfmark");
        fs::create_dir_all(&own_folder).map_err(at(&own_folder))?;
        Ok(Self {
            root: path("workspace_root"),
            // Paths are compared as text, also with those that the system gives to rustc.
            own_folder: own_folder.canonicalize()?,
            has_build_folder: metadata
                .get("build_directory")
                .is_some_and(|own| *own != metadata["target_directory"]),
            members: list(&metadata["packages"])
                .filter_map(|member| Some(member["name"].as_str()?.to_owned()))
                .collect(),
            renamed: list(&metadata["packages"])
                .flat_map(|member| list(&member["dependencies"]))
                .filter_map(|own| {
                    Some((own["rename"].as_str()?.to_owned(), own["name"].as_str()?.to_owned()))
                })
                .collect(),
            needs_its_own_perfmark: list(&metadata["packages"]).any(uses_other_features),
        })
    }

    /// People also type a dependency's own key, or add a version as for `-p`.
    pub fn package_behind<'a>(&'a self, typed: &'a str) -> &'a str {
        let name = typed.split('@').next().unwrap_or(typed);
        self.renamed.get(name).map_or(name, |package| package)
    }
}

fn uses_other_features(member: &Json) -> bool {
    ["tracing", "tower", "otlp", "cli"].into_iter().any(|feature| uses_feature(member, feature))
}

fn uses_feature(member: &Json, wanted: &str) -> bool {
    list(&member["dependencies"]).filter(|dependency| dependency["name"] == "perfmark").any(|perfmark| {
        let name = perfmark["rename"].as_str().unwrap_or("perfmark");
        let enabled_by_features =
            member["features"].as_object().into_iter().flatten().flat_map(|(_, all)| list(all));
        let mut enabled_by_features = enabled_by_features.filter_map(Json::as_str);
        list(&perfmark["features"]).any(|feature| feature == wanted)
            || enabled_by_features.any(|feature| feature.replace('?', "") == format!("{name}/{wanted}"))
    })
}

/// Cargo cannot build without a lock file. A workspace that has none gets one for as long as this lives.
pub struct LockFile {
    path: PathBuf,
    text: String,
    is_lent: bool,
}

impl LockFile {
    pub fn ensure(workspace: &Workspace, arguments: &Arguments) -> io::Result<Self> {
        let path = workspace.root.join("Cargo.lock");
        let is_lent =
            path.symlink_metadata().is_err() && !arguments.has("--locked") && !arguments.has("--frozen");
        let mut lock = Self { is_lent, path, text: String::new() };
        // The versions of the last time save asking the registry, and building other ones.
        let kept = workspace.own_folder.join("Cargo.lock");
        let mut resolve = cargo("update");
        resolve.args(["--workspace", "--quiet"]).args(settings(arguments, &["--manifest-path"]));
        if lock.is_lent {
            _ = fs::copy(&kept, &lock.path);
        } else if !arguments.has("--frozen") {
            resolve.arg("--locked");
        }
        let task = if lock.is_lent {
            "resolve the dependencies"
        } else {
            "use Cargo.lock as it is; `cargo check` updates it"
        };
        let resolved = output_of(&mut resolve, task);
        lock.text = fs::read_to_string(&lock.path).unwrap_or_default();
        resolved?;
        if lock.is_lent {
            write_if_new(&kept, lock.text.as_bytes())?;
        }
        Ok(lock)
    }

    /// The package's own name, where `-` and `_` may have been typed for each other.
    pub fn package_named(&self, typed: &str) -> io::Result<&str> {
        let mut names =
            self.text.lines().filter_map(|line| line.strip_prefix("name = \"")?.strip_suffix('"'));
        let found = names.find(|name| name.replace('-', "_").eq_ignore_ascii_case(&typed.replace('-', "_")));
        found.ok_or_else(|| {
            io::Error::other(format!("--also {typed}: the workspace depends on no such package"))
        })
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // Otherwise the user has made it their own meanwhile.
        if self.is_lent && fs::read_to_string(&self.path).is_ok_and(|text| text == self.text) {
            _ = fs::remove_file(&self.path);
        }
    }
}
