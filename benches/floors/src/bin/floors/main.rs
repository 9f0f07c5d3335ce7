//! perfmark's costs beside the floor. Each group runs in a process of its own, since settings are
//! fixed once recording begins. Name groups as arguments to run only those.

mod calls;
mod causes;
mod memory;
mod profiling;
mod saving;
mod scaling;
mod triggers;
mod whole_runs;

use std::process::Command;

/// The argument of a process that only makes calls.
const CHILD: &str = "--make-calls";
/// That of one that times them.
const TIMING_CHILD: &str = "--time-calls";

const GROUPS: [(&str, fn()); 25] = [
    ("calls", calls::default_path),
    ("armed", calls::armed),
    ("causes", causes::recording),
    ("why", causes::why),
    ("allocations", profiling::allocations),
    ("budget", profiling::budget),
    ("keep-all", calls::keep_all),
    ("totals", whole_runs::totals),
    ("history", whole_runs::history),
    ("stream", whole_runs::stream),
    ("at-exit", whole_runs::at_exit),
    ("summary", whole_runs::summary),
    ("os-clock", calls::os_clock),
    ("tmpfs", calls::black_box_on_tmpfs),
    ("disk", calls::black_box_on_disk),
    ("first-mark", calls::first_mark),
    ("trigger", || triggers::pause(512 << 10)),
    ("trigger-32m", || triggers::pause(32 << 20)),
    ("storm", triggers::storm),
    ("saving", saving::a_million_tasks),
    ("scaling", scaling::ten_times_as_much),
    ("page", saving::a_page),
    ("thread-memory", memory::of_a_thread),
    ("dump-100", || memory::of_a_dump(100)),
    ("dump-1000", || memory::of_a_dump(1000)),
];

fn row(case: &str, figure: f64, unit: &str, target: Option<f64>) {
    let verdict = target.map_or(String::new(), |most| {
        format!("at most {most}{}", if figure > most { "  MISSED" } else { "" })
    });
    println!("{}", format!("{case:<44}{figure:>10.2} {unit:<19}{verdict}").trim_end());
}

fn main() {
    let names: Vec<String> = std::env::args().skip(1).collect();
    if names == [CHILD] {
        return whole_runs::make_calls();
    }
    if names == [TIMING_CHILD] {
        return whole_runs::time_calls();
    }
    let known = GROUPS.map(|(name, _)| name);
    assert!(names.iter().all(|name| known.contains(&name.as_str())), "the groups are {known:?}");
    for (name, run) in
        GROUPS.into_iter().filter(|(name, _)| names.is_empty() || names.iter().any(|wanted| wanted == name))
    {
        if names.len() == 1 {
            return run();
        }
        let program = std::env::current_exe().expect("this program's path");
        assert!(Command::new(program).arg(name).status().expect("a child process").success());
    }
}
