//! Small crates, and Cargo run on them.
#![allow(dead_code, reason = "each test file uses a part")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const PERFMARK: &str = concat!("path = '", env!("CARGO_MANIFEST_DIR"), "/../perfmark'");
const RECORD_ONLY: &str = "default-features = false, features = ['record', 'quiet-old-rustc']";

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("builds")
}

/// `manifest` goes on after the package's name.
pub fn write(name: &str, manifest: &str, file: &str, source: &str) {
    let folder = root().join(name);
    fs::create_dir_all(folder.join("src")).unwrap();
    let manifest = manifest.replace("PERFMARK", PERFMARK).replace("RECORD_ONLY", RECORD_ONLY);
    fs::write(folder.join("Cargo.toml"), format!("[package]\nname = '{name}'\n{manifest}\n")).unwrap();
    fs::write(folder.join("src").join(file), source).unwrap();
}

pub fn program(name: &str, more: &str, source: &str) {
    let manifest = format!(
        "edition = '2024'\n[workspace]\n[dependencies]\nperfmark = {{ PERFMARK, RECORD_ONLY }}\n{more}"
    );
    write(name, &manifest, "main.rs", source);
}

pub fn cargo(name: &str, arguments: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(arguments.split(' '))
        .current_dir(root().join(name))
        .env("CARGO_TARGET_DIR", root().join("target"));
    cargo
}

#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{status}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}
