//! The top functions of a profile beside `perf record`'s of the untouched program.
//!
//! Both are given as shares of the program's CPU time, with all that a function calls. perfmark's times are on the
//! clock, so they are higher for a function that waits or is preempted.

use crate::project::{Project, folder, stdout};
use crate::workloads::Program;
use perfmark::{SiteSummary, Trace};
use std::process::Command;

const TOP: usize = 8;
const MOST_POINTS: f64 = 10.0;

pub fn compare(program: &Program, project: &Project) {
    let stacks = sampled_stacks(program, project);
    let before = cpu_seconds_of_children();
    (program.run)(&mut project.traced_program());
    let cpu_seconds = cpu_seconds_of_children() - before;
    let summary = Trace::open(folder().join("timed.perfmark")).expect("a trace").summary();

    let mut rows: Vec<&SiteSummary> = summary.sites().iter().collect();
    rows.truncate(TOP);
    println!("{:<44}{:>9}{:>9}", program.package, "perfmark", "perf");
    for row in rows {
        let ours = 100.0 * row.busy.as_secs_f64() / cpu_seconds;
        let samples = stacks.iter().filter(|stack| stack.iter().any(|frame| is_frame_of(frame, row)));
        let theirs = 100.0 * samples.count() as f64 / stacks.len() as f64;
        let verdict = if (ours - theirs).abs() > MOST_POINTS { "  MISSED" } else { "" };
        println!("  {:<42}{ours:>8.1}%{theirs:>8.1}%{verdict}", row.name);
    }
}

/// Of those that have ended, from the 16th and 17th field. Linux counts them in hundredths of a second.
fn cpu_seconds_of_children() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").expect("Linux");
    let fields = stat.rsplit_once(") ").expect("a name").1.split(' ').skip(13).take(2);
    fields.map(|ticks| ticks.parse::<f64>().expect("a number")).sum::<f64>() / 100.0
}

/// The paths of the functions in each sample.
fn sampled_stacks(program: &Program, project: &Project) -> Vec<Vec<String>> {
    let data = folder().join("perf.data");
    let mut record = Command::new("perf");
    record.args([
        "record",
        "--quiet",
        "--event=cpu-clock",
        "--freq=2000",
        "--call-graph=dwarf,32768",
        "--mmap-pages=64M",
    ]);
    (program.run)(record.arg("--output").arg(&data).arg(project.build_untouched()));
    let script =
        stdout(Command::new("perf").args(["script", "--inline", "--fields=tid,ip,sym", "--input"]).arg(data));
    let frames = |sample: &str| {
        let names = sample.lines().skip(1).filter_map(|line| line.trim().split_once(' '));
        names.map(|(_address, name)| plain_path(name.trim_end_matches(" (inlined)"))).collect()
    };
    String::from_utf8_lossy(&script).split("\n\n").map(frames).collect()
}

/// Without generic arguments and traits: `a::<impl b::T<X>>::f` and `<b::T<X> as Y>::f` end in `T::f`.
fn plain_path(symbol: &str) -> String {
    let (mut path, mut kept_at_depth) = (String::new(), vec![true]);
    for (at, letter) in symbol.char_indices() {
        let is_kept = kept_at_depth.last() == Some(&true);
        match letter {
            '<' => kept_at_depth.push(is_kept && (at == 0 || symbol[at..].starts_with("<impl "))),
            '>' => _ = kept_at_depth.pop(),
            ' ' if symbol[at..].starts_with(" as ") => _ = kept_at_depth.last_mut().map(std::mem::take),
            _ if is_kept => path.push(letter),
            _ => {}
        }
    }
    path
}

/// The body of an `async fn` is a closure to perf.
fn is_frame_of(frame: &str, row: &SiteSummary) -> bool {
    let function = if row.polls > 0 { frame.trim_end_matches("::{{closure}}") } else { frame };
    let krate = row.site.module().split("::").next().unwrap_or_default();
    function.starts_with(krate) && function.ends_with(&format!("::{}", row.site.name()))
}
