//! Building perfmark for the user's toolchain, from the sources that this command carries.

use super::arguments::Arguments;
use super::{cargo, settings};
use crate::plan::{RUNTIME_VARIABLE, Runtime, fingerprint, write_if_new};
use crate::say;
use serde_json::Value as Json;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const PERFMARK: &str = r#"
[workspace]
resolver = "3"
[features]
default = ["record", "json"]
record = []
json = []
[dependencies]
perfmark-macros = { path = "macros" }
perfmark-runtime = { path = "runtime" }
"#;

const MACROS: &str = r#"
[lib]
proc-macro = true
[dependencies]
proc-macro2 = "1.0.95"
quote = "1.0.40"
syn = { version = "3", features = ["full", "visit-mut"] }
"#;

const RUNTIME: &str = r#"
[features]
default = ["record", "json"]
record = []
json = []
[dependencies]
base64 = { version = "0.23", default-features = false, features = ["std"] }
crc32fast = "1.4"
errno = "0.3.10"
flate2 = "1.1"
futures-core = { version = "0.3.30", default-features = false }
inventory = "0.3.20"
itoa = "1.0.10"
libc = "0.2.170"
memmap2 = "0.9.5"
pin-project-lite = "0.2.16"
serde_json = "1.0.130"
unicode-width = { version = "0.2", default-features = false }
"#;

/// The manifests are our own, since those of a checkout lean on its workspace.
fn files() -> Vec<(PathBuf, Vec<u8>)> {
    let manifest = |folder: &str, name: &str, rest: &str| {
        let (version, rust) = (env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_RUST_VERSION"));
        let package =
            format!("name = '{name}'\nversion = '{version}'\nedition = '2024'\nrust-version = '{rust}'");
        let text = format!("[package]\n{package}\n[lints.rust]\nunexpected_cfgs = 'allow'{rest}");
        (Path::new(folder).join("Cargo.toml"), text.into_bytes())
    };
    let mut files = vec![
        manifest("", "perfmark", PERFMARK),
        manifest("macros", "perfmark-macros", MACROS),
        manifest("runtime", "perfmark-runtime", RUNTIME),
        ("src/lib.rs".into(), include_bytes!("../../../lib.rs").into()),
        ("src/macros.rs".into(), include_bytes!("../../../macros.rs").into()),
    ];
    let (macros, runtime) = (perfmark_macros::sources!(), perfmark_runtime::command::sources());
    files.extend(macros.map(|(path, bytes)| (Path::new("macros").join(path), bytes.into())));
    files.extend(runtime.into_iter().map(|(path, bytes)| (Path::new("runtime").join(path), bytes.into())));
    files
}

/// It is optimised whatever the program's profile is. `wrapper` runs this command in the place of rustc.
pub fn build(own_folder: &Path, wrapper: &Path, arguments: &Arguments) -> io::Result<Runtime> {
    let (files, target) = (files(), own_folder.join("runtime/target"));
    let folder = own_folder.join("runtime").join(fingerprint(&files));
    files.iter().try_for_each(|(path, bytes)| write_if_new(&folder.join(path), bytes))?;

    // It has a lock file of its own, which `--frozen` would not let it make.
    let own_cargo = |action: &str, more_flags: &[&str]| {
        let unfrozen = |flag: OsString| if flag == "--frozen" { "--offline".into() } else { flag };
        let mut command = cargo(action);
        command.arg("--quiet").arg("--manifest-path").arg(folder.join("Cargo.toml"));
        command.args(settings(arguments, more_flags).into_iter().map(unfrozen)).stdin(Stdio::null());
        command
    };
    let mut build = own_cargo("build", &["--target", "-j", "--jobs"]);
    // A project that vendors its dependencies has told Cargo to look nowhere else.
    if !own_cargo("update", &[]).arg("--workspace").output()?.status.success() {
        build.current_dir(std::env::temp_dir());
    }
    build.args(["--release", "--message-format=json-render-diagnostics", "--target-dir"]).arg(&target);
    // With these, a library could be linked only into programs that have the same.
    build.env("CARGO_PROFILE_RELEASE_LTO", "false").env("CARGO_PROFILE_RELEASE_PANIC", "unwind");
    build.env("CARGO_BUILD_BUILD_DIR", &target).env("RUSTC_WRAPPER", wrapper).env(RUNTIME_VARIABLE, "1");
    let messages = messages_of(&mut build)?;

    let file_of = |name: &str| {
        let artifact = messages.iter().rfind(|message| message["target"]["name"] == name);
        let file = artifact.and_then(|artifact| artifact["filenames"][0].as_str()).map(PathBuf::from);
        file.ok_or_else(|| io::Error::other(format!("Cargo did not say where it built {name}")))
    };
    let folders =
        [file_of("perfmark_runtime")?, file_of("perfmark_macros")?].map(|file| file.with_file_name(""));
    // Cargo gives the library one name however it was built, and crates must be rebuilt when it changes.
    let built = std::fs::read(file_of("perfmark")?)?;
    let library = own_folder.join(format!("runtime/libperfmark-{}.rlib", fingerprint(&built)));
    write_if_new(&library, &built)?;
    Ok(Runtime { library, folders })
}

/// It says so once it finds that there is something to build.
fn messages_of(build: &mut Command) -> io::Result<Vec<Json>> {
    let mut child = build.stdout(Stdio::piped()).spawn()?;
    let lines = child
        .stdout
        .take()
        .into_iter()
        .flat_map(|stdout| BufReader::new(stdout).lines().map_while(Result::ok));
    let (mut messages, mut is_building) = (Vec::new(), false);
    for message in lines.filter_map(|line| serde_json::from_str::<Json>(&line).ok()) {
        if message["fresh"] == false && !std::mem::replace(&mut is_building, true) {
            say("building the recorder for this target folder, toolchain and flags; it takes about a minute");
        }
        messages.push(message);
    }
    child.wait()?.success().then_some(messages).ok_or_else(|| io::Error::other("cannot build the recorder"))
}
