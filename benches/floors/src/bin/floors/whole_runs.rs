//! Totals, the history and the stream. Their work comes in bursts, so these are means.

use crate::row;
use floors::memory;
use floors::subjects::{integer, pending, plain, poll, ready};
use floors::turns::{Contender, floor_nanos, percentile, take_turns, time_each, time_once};
use perfmark::{Config, Keep};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

const MIB: f64 = 1024.0 * 1024.0;
const TIMED_CALLS: u32 = 3_000_000;

fn scratch() -> PathBuf {
    std::env::temp_dir().join(format!("perfmark-floors-{}", std::process::id()))
}

fn bytes_in(folder: &Path) -> f64 {
    let files = folder.read_dir().expect("a folder").flatten();
    files.map(|file| file.metadata().expect("a file").len() as f64).sum()
}

/// Gives the number of plain calls that it made.
fn calls(name: &'static str, target: f64) -> f64 {
    const ROUNDS: usize = 10_000;
    let mut plain_only = [Contender::floor(), Contender::new(name, |_| plain())];
    take_turns(&mut plain_only, ROUNDS);
    row(name, plain_only[1].mean() / plain_only[0].mean(), "floors", Some(target));

    (ROUNDS * 1100) as f64
}

/// The machine stalls too, but not at the same call in each run, as perfmark does. So a call's stall is the
/// least that it took in several runs.
fn stalls(settings: &[(&str, &str)]) {
    let mut least = vec![f64::MAX; TIMED_CALLS as usize];
    for _ in 0..5 {
        let mut child = Command::new(std::env::current_exe().expect("this program's path"));
        let ended = run(child.arg(crate::TIMING_CHILD).envs(settings.iter().copied()));
        let times = ended.stdout.lines().map(|line| line.parse::<f64>().expect("a time"));
        least.iter_mut().zip(times).for_each(|(least, time)| *least = least.min(time));
    }
    row("  its longest stall", percentile(&mut least, 100.0) / 1e3, "µs", Some(100.0));
}

/// What those runs do. The first mark has a figure of its own.
pub fn time_calls() {
    plain();
    let times = time_each(TIMED_CALLS, |_| plain());
    print!("{}", times.iter().map(|time| format!("{time:.0}\n")).collect::<String>());
}

pub fn totals() {
    Config::new().totals(true).install().expect("a valid setting");
    let made = calls("a call with totals", 1.5);
    assert_eq!(perfmark::totals().site("plain").expect("a row").calls as f64, made);
    stalls(&[("PERFMARK_TOTALS", "on")]);

    let mut waiting = std::pin::pin!(pending());
    let mut others = [
        Contender::floor(),
        Contender::new("  with an integer tag", |id| integer(id.into())),
        Contender::new("  a future that is ready at once", |_| ready()),
        Contender::new("  a poll that stays pending", |_| poll(waiting.as_mut())),
    ];
    take_turns(&mut others, 2000);
    others[1..].iter().for_each(|case| row(case.name, case.mean() / others[0].mean(), "floors", None));
    row(
        "  reading them",
        percentile(&mut [(); 9].map(|()| time_once(|| drop(perfmark::totals()))), 50.0) / 1e3,
        "µs",
        None,
    );
}

pub fn history() {
    Config::new().totals(true).keep(Keep::All).buffer(32 << 20).install().expect("a valid setting");
    // The ring's own pages are no part of it.
    (0..1_100_000).for_each(|_| plain());
    let before = memory("VmRSS");
    let made = calls("a call with totals and history", 1.9);
    row("  its memory", (memory("VmRSS") - before) / made, "bytes a call", Some(10.0));
    assert_eq!(perfmark::dump().lost_marks(), 0);
    // The history reaches its cap.
    let sizes = [("PERFMARK_BUFFER", "32MiB"), ("PERFMARK_MEMORY", "16MiB")];
    stalls(&[[("PERFMARK_TOTALS", "on"), ("PERFMARK_KEEP", "all")], sizes].concat());
}

pub fn stream() {
    Config::new().stream(scratch()).install().expect("a valid setting");
    let made = calls("a call with a stream", 1.9);
    std::thread::sleep(Duration::from_secs(1));
    row("  its files", bytes_in(&scratch()) / made, "bytes a call", Some(10.0));
    row("  lost", perfmark::Trace::open(scratch()).expect("a stream").lost_marks() as f64, "marks", None);
    let of_children = scratch().join("children");
    stalls(&[("PERFMARK_STREAM", &of_children.to_string_lossy())]);
    // This process still streams into the folder, and may add a file while it is being emptied.
    let is_removed = (0..10).any(|_| std::fs::remove_dir_all(scratch()).is_ok());
    assert!(is_removed, "the folder is left");
}

/// What the processes below run. It prints when its work began and ended.
pub fn make_calls() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().expect("a clock").as_secs_f64();
    let count: u64 = std::env::var("CALLS").expect("a number of calls").parse().expect("a number");
    let start = now();
    (0..count).for_each(|_| plain());
    println!("{start} {}", now());
}

struct Ended {
    stdout: String,
    /// In seconds since 1970.
    at: f64,
    peak_bytes: f64,
}

fn run(command: &mut Command) -> Ended {
    #[expect(clippy::zombie_processes, reason = "`wait4` also tells its memory")]
    let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("a child process");
    let (pid, mut status) = (child.id() as i32, 0);
    let stdout = std::io::read_to_string(child.stdout.expect("a pipe")).expect("text");
    // SAFETY: all zeroes is a valid `rusage`, and both pointers are to locals.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(pid, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0);
    let at = SystemTime::UNIX_EPOCH.elapsed().expect("a clock").as_secs_f64();
    Ended { stdout, at, peak_bytes: usage.ru_maxrss as f64 * 1024.0 }
}

fn calls_in_child(count: u64) -> Command {
    let mut command = Command::new(std::env::current_exe().expect("this program's path"));
    command.arg(crate::CHILD).env("CALLS", count.to_string());
    command
}

/// `PERFMARK_OUT` for 40 and for 400 million calls.
pub fn at_exit() {
    let page = scratch().with_extension("html");
    for (keep, most_memory, longest_exit) in [("last", 150.0, Some(5.0)), ("all", 2048.0 + 150.0, None)] {
        for millions in [40, 400] {
            let ended = run(calls_in_child(millions * 1_000_000)
                .env("PERFMARK_OUT", &page)
                .env("PERFMARK_KEEP", keep));
            let times: Vec<f64> =
                ended.stdout.split_whitespace().map(|time| time.parse().expect("a time")).collect();
            let work = times[1] - times[0];
            row(&format!("{millions} million calls, keeping {keep}"), work, "s", None);
            row("  at the peak", ended.peak_bytes / MIB, "MiB", Some(most_memory));
            row("  the exit", 100.0 * (ended.at - times[1]) / work, "% of the run", longest_exit);
        }
    }
    std::fs::remove_file(page).expect("the page was saved");
}

/// `perfmark summary` of a tenth of a GiB, and of a whole one. The command must be on the `PATH`.
pub fn summary() {
    for calls in [13_000_000, 130_000_000] {
        // Without totals in the files, it has to add up every mark.
        run(calls_in_child(calls)
            .env("PERFMARK_STREAM", scratch())
            .env("PERFMARK_TOTALS", "off")
            .env("PERFMARK_MEMORY", "1GiB"));
        let start = SystemTime::UNIX_EPOCH.elapsed().expect("a clock").as_secs_f64();
        let ended = run(Command::new("perfmark").args(["summary", "--json"]).arg(scratch()));
        assert!(ended.stdout.contains(&format!("\"calls\": {calls},")), "{}", ended.stdout);
        let each = (ended.at - start) * 1e9 / calls as f64 / floor_nanos();
        row(
            &format!("summing up a stream of {:.0} MiB", bytes_in(&scratch()) / MIB),
            each,
            "floors a call",
            Some(1.0),
        );
        row("  at the peak", ended.peak_bytes / MIB, "MiB", Some(200.0));
        std::fs::remove_dir_all(scratch()).expect("the folder was made");
    }
}
