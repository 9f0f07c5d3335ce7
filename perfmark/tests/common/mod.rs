//! What the tests share.
#![allow(dead_code)]

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod executor;
pub mod figures;
pub mod program;

use perfmark::{Task, Trace};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

/// An emulator is slow, and its memory and limits are not the program's.
pub const NATIVE: bool = cfg!(target_arch = "x86_64");

const IN_CHILD: &str = "PERFMARK_TEST_CHILD";

pub fn mine() -> Trace {
    perfmark::dump().caused_by_this_thread()
}

#[track_caller]
pub fn assert_tree(expected: &str) {
    assert_eq!(mine().to_string(), unindent(expected));
}

pub fn unindent(text: &str) -> String {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let indent = lines.iter().map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
    lines.iter().map(|line| format!("{}\n", &line[indent..])).collect()
}

#[track_caller]
pub fn only<'a>(trace: &'a Trace, name: &str) -> Task<'a> {
    let tasks: Vec<_> = trace.named(name).collect();
    assert_eq!(tasks.len(), 1, "tasks named {name}: {:?}", &tasks[..tasks.len().min(5)]);
    tasks[0]
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

pub fn notices(trace: &Trace) -> String {
    trace.notices().join("\n")
}

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn spin(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// Waits for what must happen, however slow the machine.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(ms(2));
    }
}

/// A seeded generator.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 24) % limit
    }
}

fn test_name() -> String {
    std::env::var(IN_CHILD).unwrap_or_else(|_| std::thread::current().name().unwrap().to_owned())
}

/// This test's own folder. It starts empty, and its child processes run in it.
pub fn folder() -> PathBuf {
    thread_local!(static FOLDER: PathBuf = {
        let name = format!("{}-{}", env!("CARGO_CRATE_NAME"), test_name().replace("::", "-"));
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
        if std::env::var_os(IN_CHILD).is_none() {
            _ = std::fs::remove_dir_all(&folder);
            std::fs::create_dir_all(&folder).unwrap();
        }
        folder
    });
    FOLDER.with(Clone::clone)
}

pub fn files_in(name: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder().join(name)).into_iter().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

/// A command for a program of this build, through the emulator if there is one.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let runner = std::env::var("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER").unwrap_or_default();
    let mut words = runner.split_whitespace().map(std::ffi::OsStr::new).chain([program.as_ref()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(folder()).env_remove("RUST_BACKTRACE");
    command
}

/// A command that runs this test again in a new process, where this call runs `body` and exits.
pub fn child(body: impl FnOnce()) -> Command {
    if std::env::var_os(IN_CHILD).is_some() {
        body();
        std::process::exit(0);
    }
    let mut command = command(std::env::current_exe().unwrap());
    command.args(["--exact", &test_name(), "--nocapture", "--include-ignored", "--quiet"]);
    command.env(IN_CHILD, test_name()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Gives its stderr.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
    assert!(status.success(), "{status}\n{stderr}");
    assert!(!stdout.contains("running 0 tests"), "the child found no test");
    stderr.into_owned()
}

/// Runs `body` in a process of its own with these variables, and gives its stderr.
#[track_caller]
pub fn isolated(variables: &[(&str, &str)], body: impl FnOnce()) -> String {
    succeeds(child(body).envs(variables.iter().copied()))
}

/// Arms the triggers. The result waits for the next snapshot.
pub fn listen() -> impl Fn() -> perfmark::Snapshot {
    let (sender, snapshots) = std::sync::mpsc::channel();
    perfmark::on_snapshot(move |snapshot| _ = sender.send(snapshot));
    move || snapshots.recv_timeout(Duration::from_secs(60)).unwrap()
}

/// Runs a file of `perfmark-runtime/viewer/tests` on what this test has saved in its folder.
pub fn run_browser_tests(file: &str) {
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/../perfmark-runtime/viewer/tests");
    let mut node = Command::new("node");
    assert!(
        node.args(["--test", &format!("{tests}/{file}")]).env("PAGES", folder()).status().unwrap().success()
    );
}

/// A line of `/proc/self/status`, in bytes.
pub fn memory(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches(|letter: char| !letter.is_ascii_digit()).parse::<u64>().unwrap() * 1024
}

#[perfmark::traced]
pub fn leaf() {}

/// Each takes 19 slots, so 80,000 make a trace that is too large for rows.
pub fn fillers(count: usize) {
    let text = "x".repeat(256);
    (0..count).for_each(|_| perfmark::event!("filler", text));
}

pub fn leaves(count: usize) {
    (0..count).for_each(|_| leaf());
}

/// Mends the checksums, so that a mutation reaches the code behind them.
pub fn reseal(bytes: &mut [u8]) {
    let mut at = 16;
    while let Some((header, rest)) = bytes.get_mut(at..).and_then(|rest| rest.split_at_mut_checked(16)) {
        let len = u64::from_le_bytes(header[8..].try_into().unwrap()).min(rest.len() as u64) as usize;
        let crc = |bytes: &[u8]| {
            let mut crc = flate2::Crc::new();
            crc.update(bytes);
            crc.sum().to_le_bytes()
        };
        header[4..8].copy_from_slice(&crc(&rest[..len]));
        let check = crc(&header[2..]);
        header[..2].copy_from_slice(&check[..2]);
        at += 16 + len;
    }
}
