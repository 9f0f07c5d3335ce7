//! Building perfmark for the user's toolchain, from the sources that this command carries.

use super::arguments::Arguments;
use super::{cargo, output_of, settings};
use crate::plan::{RUNTIME_VARIABLE, Runtime, fingerprint, write_if_new};
use crate::say;
use serde_json::Value as Json;
use std::io;
use std::path::{Path, PathBuf};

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
    if !folder.exists() {
        say("building the recorder, once for this target folder");
    }
    files.iter().try_for_each(|(path, bytes)| write_if_new(&folder.join(path), bytes))?;

    let mut build = cargo("build");
    build.args(["--release", "--quiet", "--message-format=json-render-diagnostics", "--manifest-path"]);
    build
        .arg(folder.join("Cargo.toml"))
        .arg("--target-dir")
        .arg(&target)
        .env("CARGO_BUILD_BUILD_DIR", &target);
    // It has a lock file of its own, which `--frozen` would not let it make.
    build.args(settings(arguments, &["--target", "-j", "--jobs"]).into_iter().map(|flag| {
        match flag == "--frozen" {
            true => "--offline".into(),
            false => flag,
        }
    }));
    // With these, a library could be linked only into programs that have the same.
    build.env("CARGO_PROFILE_RELEASE_LTO", "false").env("CARGO_PROFILE_RELEASE_PANIC", "unwind");
    build.env("RUSTC_WRAPPER", wrapper).env(RUNTIME_VARIABLE, "1");
    let messages = output_of(&mut build, "build the recorder")?;

    let messages: Vec<Json> = serde_json::Deserializer::from_slice(&messages).into_iter().flatten().collect();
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
