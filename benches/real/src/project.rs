//! Generated crates.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub fn folder() -> PathBuf {
    Path::new(ROOT).join("target/real")
}

pub struct Project(String);

impl Project {
    pub fn new(name: &str, dependencies: &str) -> Self {
        let manifest = format!(
            "[package]\nname = '{name}'\nedition = '2021'\n[workspace]\n[dependencies]\n{dependencies}\n"
        );
        Self(name.to_owned()).with("../Cargo.toml", &manifest)
    }

    fn path(&self, file: impl AsRef<Path>) -> PathBuf {
        folder().join(&self.0).join("src").join(file)
    }

    pub fn with(self, file: &str, text: &str) -> Self {
        self.write(file.as_ref(), text);
        self
    }

    pub fn write(&self, file: &Path, text: &str) {
        let path = self.path(file);
        fs::create_dir_all(path.parent().expect("a folder"))
            .and_then(|()| fs::write(&path, text))
            .expect("a writable folder");
    }

    pub fn touch(&self, file: &str) {
        self.write(file.as_ref(), &fs::read_to_string(self.path(file)).expect("a source file"));
    }

    /// Gives its stdout.
    pub fn cargo(&self, arguments: &str) -> String {
        let mut cargo = Command::new("cargo");
        cargo
            .args(arguments.split(' '))
            .current_dir(folder().join(&self.0))
            .env("CARGO_TARGET_DIR", folder().join("target"));
        crate::stdout(cargo.env("CARGO_INCREMENTAL", "0").env("RUSTFLAGS", "--cap-lints=allow"))
    }

    pub fn program(&self) -> PathBuf {
        folder().join("target/release").join(&self.0)
    }

    pub fn source_of(&self, dependency: &str) -> PathBuf {
        let metadata: serde_json::Value =
            serde_json::from_str(&self.cargo("metadata --format-version=1")).expect("JSON");
        let package = metadata["packages"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|package| package["name"] == dependency);
        Path::new(package.and_then(|package| package["manifest_path"].as_str()).expect("the dependency"))
            .with_file_name("")
    }
}
