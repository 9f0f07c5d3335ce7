//! A copy of a published package, and its two builds.

use crate::workloads::Program;
use perfmark::{Summary, Trace};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// It is outside the checkout, whose workspace and ignore files would act on it.
pub fn folder() -> PathBuf {
    std::env::temp_dir().join("perfmark-programs")
}

pub fn write(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.with_file_name(""))
        .and_then(|()| fs::write(path, bytes))
        .expect("a writable folder");
}

/// Each with its path from there.
pub fn files_under(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let with_bytes = |entry: walkdir::DirEntry| {
        Some((entry.path().strip_prefix(folder).ok()?.to_owned(), fs::read(entry.path()).ok()?))
    };
    entries.filter_map(with_bytes).collect()
}

pub fn stdout(command: &mut Command) -> Vec<u8> {
    let output = command.output().expect("the program starts");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub struct Project {
    folder: PathBuf,
    target: PathBuf,
    executable: &'static str,
}

impl Project {
    pub fn fetch(program: &Program) -> Self {
        let Program { package, version, executable, .. } = *program;
        let copy = folder().join(package);
        if !copy.exists() {
            let fetcher = folder().join("fetch");
            let manifest = format!(
                "[package]\nname = 'fetch'\nedition = '2024'\n[dependencies]\n{package} = '={version}'"
            );
            write(&fetcher.join("Cargo.toml"), manifest.as_bytes());
            write(&fetcher.join("src/lib.rs"), b"");
            let metadata =
                stdout(Command::new("cargo").args(["metadata", "--format-version=1"]).current_dir(fetcher));
            let metadata: serde_json::Value = serde_json::from_slice(&metadata).expect("JSON");
            let found =
                metadata["packages"].as_array().into_iter().flatten().find(|own| own["name"] == package);
            let manifest =
                Path::new(found.and_then(|own| own["manifest_path"].as_str()).expect("the package"));
            files_under(&manifest.with_file_name(""))
                .iter()
                .for_each(|(path, bytes)| write(&copy.join(path), bytes));
        }
        let target = copy.join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()));
        Self { folder: copy, target, executable }
    }

    /// Debug information lets perf name inlined functions, and leaves the code as it is.
    pub fn build_untouched(&self) -> PathBuf {
        let mut build = Command::new("cargo");
        build.args(["build", "--release", "--bin", self.executable, "--target-dir"]).arg(&self.target);
        stdout(build.env("CARGO_PROFILE_RELEASE_DEBUG", "1").current_dir(&self.folder));
        self.target.join("release").join(self.executable)
    }

    pub fn cargo_perfmark(&self, is_fresh: bool) -> Command {
        let mut command = Command::new("cargo-perfmark");
        command.args(["run", "--release", "--bin", self.executable, "--target-dir"]).arg(&self.target);
        command
            .args(is_fresh.then_some("--fresh"))
            .arg("--")
            .current_dir(&self.folder)
            .stderr(Stdio::piped());
        command
    }

    /// The last build of `cargo perfmark`, with the settings that that gives it.
    pub fn traced_program(&self) -> Command {
        let mut command = Command::new(self.target.join("perfmark/build/release").join(self.executable));
        command.env("PERFMARK_OUT", folder().join("timed.perfmark")).env("PERFMARK_KEEP", "last");
        command
    }

    pub fn last_summary(&self) -> Summary {
        Trace::open(self.target.join("perfmark/last.perfmark")).expect("a trace").summary()
    }
}
