//! `cargo perfmark` on small workspaces. They share one target folder, so the recorder is built once.
#![cfg(all(feature = "cli", target_os = "linux", target_arch = "x86_64", not(perfmark_off)))]

mod common;

use common::{assert_has, eventually};
use perfmark::{Summary, Trace};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard};
use std::time::SystemTime;
use std::{env, fs};

struct Project {
    folder: tempfile::TempDir,
    /// What one has learnt, another's `--fresh` would forget.
    _turn: MutexGuard<'static, ()>,
}

struct Run {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

fn target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cargo perfmark")
}

fn manifest(name: &str, rest: &str) -> String {
    format!("[package]\nname = '{name}'\nversion = '0.1.0'\n{rest}")
}

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let project =
            Self { folder: tempfile::Builder::new().prefix("my project").tempdir().unwrap(), _turn };
        project.write("Cargo.toml", &manifest("app", "edition = '2024'"));
        files.iter().for_each(|(path, text)| project.write(path, text));
        project
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-perfmark"));
        command
            .arg("perfmark")
            .args(line.split(' '))
            .current_dir(&self.folder)
            .env("CARGO_TARGET_DIR", target());
        command
            .env_remove("RUST_BACKTRACE")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn run(&self, line: &str) -> Run {
        let mut child = self.command(line).spawn().unwrap();
        _ = child.stdin.take().unwrap().write_all(b"typed\n");
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        println!("cargo perfmark {line}\n{stdout}{stderr}");
        Run { status: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    fn profile(&self, line: &str) -> (Run, Summary) {
        _ = fs::remove_file(target().join("perfmark/last.perfmark"));
        let run = self.run(line);
        assert_eq!(run.status, Some(0));
        (run, last_summary())
    }

    fn files(&self) -> BTreeMap<PathBuf, (Vec<u8>, SystemTime)> {
        let (mut files, mut paths) = (BTreeMap::new(), vec![self.folder.path().to_owned()]);
        while let Some(path) = paths.pop() {
            match path.read_dir() {
                Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => {
                    _ = files.insert(
                        path.clone(),
                        (fs::read(&path).unwrap(), path.metadata().unwrap().modified().unwrap()),
                    )
                }
            }
        }
        files
    }
}

fn last_summary() -> Summary {
    Trace::open(target().join("perfmark/last.perfmark")).unwrap().summary()
}

fn places(summary: &Summary) -> Vec<String> {
    let place = |row: &perfmark::SiteSummary| format!("{} {}:{}", row.name, row.site.file(), row.site.line());
    let mut places: Vec<String> = summary.sites().iter().map(place).collect();
    places.sort();
    places
}

fn names(summary: &Summary) -> String {
    places(summary).iter().map(|place| place.split(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
}

const MAIN: &str = r#"#![deny(warnings, unused_extern_crates)]
#![forbid(unsafe_code)]
mod nested;
#[path = "../elsewhere/other.rs"]
mod renamed;
mod quoted;
include!(concat!(env!("OUT_DIR"), "/made.rs"));

#[macros::keep]
fn main() {
    let line = std::io::stdin().lines().next().unwrap().unwrap();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    println!("{line} {arguments:?} {} {} {}", include_str!("../../data.txt"), made(), include_str!("quoted.rs"));
    println!("{} {}:{}", nested::inner::deep() + renamed::r#try() + quoted::one() + bare::two(), file!(), line!());
    std::process::exit(arguments.len() as i32);
}
"#;

#[test]
fn a_workspace_runs_as_it_does_untouched_and_stays_as_it_is() {
    let dependencies = "edition = '2021'\n[dependencies]\nbare = { path = '../bare' }\nmacros = { path = '../macros' }\n\
        [build-dependencies]\nbare = { path = '../bare' }";
    let project = Project::new(&[
        ("Cargo.toml", "[workspace]\nmembers = ['app', 'bare', 'macros']\nresolver = '2'"),
        ("data.txt", "data"),
        ("app/Cargo.toml", &manifest("app", dependencies)),
        (
            "app/build.rs",
            r#"fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.rs", format!("fn made() -> u8 {{ {} }}", bare::two())).unwrap() }"#,
        ),
        ("app/src/main.rs", MAIN),
        ("app/src/quoted.rs", "pub fn one() -> u8 { 1 }"),
        (
            "app/src/nested.rs",
            "macro_rules! all { ($($item:item)*) => { $($item)* } }\nall! { pub mod inner; }",
        ),
        (
            "app/src/nested/inner/mod.rs",
            "\u{feff}// größer\r\nconst fn none() -> u8 { 0 }\r\n/// Deep.\r\npub(crate) fn deep() -> u8 { none() + 4 }\r\n",
        ),
        ("app/elsewhere/other.rs", "#!/bin/false\npub fn r#try() -> u8 { 8 }"),
        ("bare/Cargo.toml", &manifest("bare", "edition = '2015'")),
        (
            "bare/src/lib.rs",
            "#![no_std]\n#![recursion_limit = \"64\"]\n/// ```\n/// assert_eq!(bare::two(), 2);\n/// ```\npub fn two() -> u8 { 2 } // end",
        ),
        (
            "macros/Cargo.toml",
            &manifest(
                "macros",
                "edition = '2021'\n[lib]\nproc-macro = true\n[dependencies]\nbare = { path = '../bare' }",
            ),
        ),
        (
            "macros/src/lib.rs",
            "use proc_macro::TokenStream;\n#[proc_macro_attribute]\npub fn keep(_: TokenStream, item: TokenStream) -> TokenStream { bare::two(); item }",
        ),
    ]);
    let before = project.files();
    let run = project.run("run --fresh -- -o x --fresh");
    assert_eq!(run.status, Some(3));
    assert_eq!(
        run.stdout,
        "typed [\"-o\", \"x\", \"--fresh\"] data 2 pub fn one() -> u8 { 1 }\n15 app/src/main.rs:14\n"
    );
    assert_has(&run.stderr, "app/src/quoted.rs is left out, since its crate also reads it as text");
    assert_has(&run.stderr, &format!("the page is {}", target().join("perfmark/last.html").display()));
    let expected = [
        "deep app/src/nested/inner/mod.rs:4",
        "main app/src/main.rs:10",
        "try app/src/../elsewhere/other.rs:2",
        "two bare/src/lib.rs:6",
    ];
    assert_eq!(places(&last_summary()), expected);
    assert_eq!(last_summary().site("two").unwrap().calls, 1);
    assert!(!project.profile("run").0.stderr.contains("Compiling"));

    let (run, summary) = project.profile("test --doc -p bare");
    assert_has(&run.stdout, "1 passed");
    assert_eq!(names(&summary), "two");
    assert_eq!(project.files(), before);
    assert!(!target().join("debug").exists());

    project.write("app/src/nested/inner/mod.rs", "pub fn deep() -> u8 { 40 }");
    assert_has(&project.profile("run").0.stdout, "\n51 ");
}

#[test]
fn what_does_not_compile_when_traced_is_left_out_and_named() {
    let chain: String =
        (0..100).map(|n| format!("async fn step{n}() {{ step{}().await }}\n", n + 1)).collect();
    let main = format!(
        "fn clash() {{}}
        fn small() -> [u8; 1] {{ unsafe {{ std::mem::transmute(idle()) }} }}
        fn fine() {{ _ = std::pin::pin!(step0()).poll(&mut std::task::Context::from_waker(std::task::Waker::noop())); }}
        fn main() {{ fine(); clash(); if false {{ small(); }} }}
        async fn idle() {{}}
        async fn step100() {{}}
        {chain}"
    );
    let without_transmute = main.replace("unsafe { std::mem::transmute(idle()) }", "drop(idle()); [0]");
    let macro_that_refuses = "use proc_macro::TokenStream;
        #[proc_macro_attribute]
        pub fn alone(_: TokenStream, item: TokenStream) -> TokenStream { assert!(!item.to_string().contains('#')); item }";
    let project = Project::new(&[
        ("Cargo.toml", &manifest("app", "edition = '2024'\n[dependencies]\nmacros = { path = 'macros' }")),
        ("macros/Cargo.toml", &manifest("macros", "edition = '2021'\n[lib]\nproc-macro = true")),
        ("macros/src/lib.rs", macro_that_refuses),
        ("src/main.rs", &format!("#[macros::alone]\n{without_transmute}")),
    ]);
    for _ in 0..2 {
        let (run, summary) = project.profile("run --fresh");
        assert_has(&run.stderr, "clash (src/main.rs:2) is left out");
        assert_eq!(run.stderr.matches("is left out").count(), 1);
        assert!(summary.site("step100").is_some() && summary.site("clash").is_none());
    }

    project.write("src/main.rs", &main);
    let (run, summary) = project.profile("run");
    assert_has(&run.stderr, "idle (src/main.rs:5) is left out");
    assert!(summary.site("fine").is_some());

    project.write("src/main.rs", "fn main() { let _: u8 = \"text\"; }");
    let run = project.run("run");
    assert_eq!((run.status, run.stderr.matches("mismatched types").count()), (Some(101), 1));
    assert!(!run.stderr.contains("perfmark:") && !run.stderr.contains("__perfmark"));
}

#[test]
fn tiny_functions_are_left_out_of_the_next_build() {
    let main = "fn tiny(n: u64) -> u64 { std::hint::black_box(n) }
        fn rare() {}
        fn work() -> u64 { (0..1_000_000).map(tiny).sum() }
        fn main() { rare(); println!(\"{}\", work() + work()); }";
    let project = Project::new(&[("src/main.rs", main)]);
    let (run, summary) = project.profile("run -r --fresh");
    assert_eq!((run.stdout.lines().count(), summary.site("tiny").unwrap().calls), (1, 2_000_000));
    assert_has(&run.stderr, "run it again for truer times: the next build leaves out 1 function ");

    project.write("src/main.rs", &format!("\n\n{main}"));
    let (run, summary) = project.profile("run --release");
    assert_eq!(names(&summary), "main rare work");
    assert!(
        run.stderr.contains("the build left out app::tiny as too small")
            && !run.stderr.contains("run it again")
    );
    assert_eq!(names(&project.profile("run --release --fresh").1), "main rare tiny work");
}

#[test]
fn attributes_that_are_there_win_and_a_dependency_can_be_added() {
    let perfmark = env!("CARGO_MANIFEST_DIR");
    let dependencies = format!(
        "edition = '2024'\n[dependencies]\nitoa = '1'\npm = {{ package = 'perfmark', path = '{perfmark}', default-features = false }}\n\
        [profile.release]\nlto = 'thin'\npanic = 'abort'"
    );
    let main = "use pm::traced as timed;
        #[timed(crate = pm, name = \"chosen\", tag = \"id\")] fn named(id: u8) {}
        #[pm::traced(skip)] fn skipped() {}
        #[cfg_attr(any(), pm::traced(skip))] fn conditional() {}
        struct Store;
        #[pm::traced(crate = pm)] impl Store { fn get() {} }
        struct Cache;
        #[cfg_attr(any(), pm::traced)] impl Cache { fn off() {} }
        #[cfg_attr(all(), pm::traced(crate = pm))] impl Cache { fn on() {} }
        fn main() { named(7); skipped(); conditional(); Store::get(); Cache::off(); Cache::on(); itoa::Buffer::new().format(5); }";
    let project = Project::new(&[("Cargo.toml", &manifest("app", &dependencies)), ("src/main.rs", main)]);
    let (_, summary) = project.profile("run --release --fresh");
    assert_eq!(names(&summary), "Cache::off Cache::on Store::get chosen conditional main");
    assert_eq!(summary.sites().iter().map(|row| row.calls).sum::<u64>(), 6);
    assert_eq!(summary.site("chosen").unwrap().slowest().tag("id").unwrap(), 7);

    // LTO takes most of a minute for each build.
    project.write("Cargo.toml", &manifest("app", &dependencies.replace("lto = 'thin'", "")));
    let (_, summary) = project.profile("run --release --also itoa@1");
    let file = Path::new(summary.site("Buffer::format").unwrap().site.file());
    assert!(file.is_absolute() && !file.starts_with(target()) && file.exists(), "{file:?}");
    assert!(project.profile("run --release").1.site("Buffer::format").is_none());
    assert_has(
        &project.run("run --also itao").stderr,
        "--also itao: the workspace depends on no such package",
    );
}

#[test]
fn allocations_are_counted_with_any_allocator() {
    let program = "fn boxed() { drop(std::hint::black_box(Box::new([0_u8; 24]))); }\nfn main() { boxed() }";
    let project = Project::new(&[]);
    for own in ["", "#[cfg(unix)]\n#[global_allocator]\nstatic OWN: std::alloc::System = std::alloc::System;"]
    {
        project.write("src/main.rs", &format!("{own}{program}"));
        let (_, summary) = project.profile("run --allocations");
        let allocations = summary.site("boxed").unwrap().allocations.unwrap();
        assert_eq!((allocations.count, allocations.bytes), (1, 24));
    }
    assert_eq!(project.profile("run").1.site("boxed").unwrap().allocations, None);
}

#[test]
fn an_allocator_may_call_traced_functions_under_its_lock() {
    let main = "use std::alloc::{GlobalAlloc, Layout, System};
        struct Heap(std::sync::Mutex<usize>);
        fn note(sum: &mut usize, size: usize) { *sum += size }
        unsafe impl GlobalAlloc for Heap {
            unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
                note(&mut self.0.lock().unwrap(), layout.size());
                unsafe { System.alloc(layout) }
            }
            unsafe fn dealloc(&self, block: *mut u8, layout: Layout) { unsafe { System.dealloc(block, layout) } }
        }
        #[global_allocator] static HEAP: Heap = Heap(std::sync::Mutex::new(0));
        fn main() { println!(\"{}\", vec![1].len()); }";
    let project = Project::new(&[("src/main.rs", main)]);
    assert_eq!(names(&project.profile("run --fresh").1), "main note");
    assert_eq!(Trace::open(target().join("perfmark/last.perfmark")).unwrap().threads().count(), 1);
}

#[test]
fn what_is_spawned_has_a_row_of_its_own() {
    let main = "fn spawn(future: impl Future) { _ = std::pin::pin!(future).poll(&mut std::task::Context::from_waker(std::task::Waker::noop())); }
        fn main() {
            let number = std::thread::spawn(|| -> u8 { 7 }).join().unwrap();
            std::thread::scope(|scope| _ = scope.spawn(move || spawn(async move {
                println!(\"{number} {}\", line!());
            })));
        }";
    let (run, summary) = Project::new(&[("src/main.rs", main)]).profile("run --fresh");
    assert_eq!(run.stdout, "7 5\n");
    let spawned = summary.sites().iter().filter(|row| row.site.name() == "main::{spawned}");
    let mut found: Vec<(u32, u64)> = spawned.map(|row| (row.site.line(), row.calls)).collect();
    found.sort_unstable();
    assert_eq!(found, [(3, 1), (4, 2)]);
}

#[test]
fn a_project_that_vendors_its_dependencies_works() {
    let config = "[source.crates-io]\nreplace-with = 'vendored'\n[source.vendored]\ndirectory = 'vendor'";
    let project = Project::new(&[
        ("src/main.rs", "fn main() {}"),
        (".cargo/config.toml", config),
        ("vendor/.keep", ""),
    ]);
    assert_eq!(names(&project.profile("run").1), "main");
}

#[test]
fn tests_and_benches_of_several_programs_make_one_trace() {
    let project = Project::new(&[
        ("Cargo.toml", &manifest("app", "edition = '2024'\n[[bench]]\nname = 'speed'\nharness = false")),
        ("src/lib.rs", "pub fn shared() {}\n#[test] fn unit() { shared() }"),
        (
            "tests/outside.rs",
            "#[test] fn whole() { app::shared() }\n#[test] #[should_panic] fn fails() { panic!() }",
        ),
        ("benches/speed.rs", "fn main() { app::shared() }"),
    ]);
    assert_eq!(project.run("test -o out/all.perfmark").status, Some(0));
    let summary = Trace::open(project.folder.path().join("out/all.perfmark")).unwrap().summary();
    assert_eq!((&*names(&summary), summary.site("shared").unwrap().calls), ("fails shared unit whole", 2));
    assert_eq!(names(&project.profile("bench").1), "main shared");
    assert_has(&project.run("test -o out.txt").stderr, "out.txt");
}

#[test]
fn a_lock_file_that_is_out_of_date_is_refused_and_kept() {
    let project = Project::new(&[("src/main.rs", "fn main() {}"), ("Cargo.lock", "version = 4\n")]);
    let before = project.files();
    let run = project.run("run");
    assert_eq!(run.status, Some(1));
    assert_has(&run.stderr, "`cargo check` updates it");
    assert_eq!(project.files(), before);
}

#[test]
fn an_interrupted_program_still_gives_its_profile() {
    let main = "fn serve() { println!(\"up\"); loop { std::thread::park() } }\nfn main() { serve() }";
    let project = Project::new(&[("src/main.rs", main)]);
    // As a terminal does, and as a supervisor does.
    for (signal, whom, status) in [("INT", "-", 130), ("TERM", "", 143)] {
        let mut child = project.command("run -q").process_group(0).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let kill = format!("kill -{signal} {whom}{}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(eventually(|| child.try_wait().unwrap()).code(), Some(status));
        assert_has(&String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap(), "\nserve ");
        assert!(!project.folder.path().join("Cargo.lock").exists());
    }
}
