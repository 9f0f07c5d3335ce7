//! Guards the hot path by counting its instructions under callgrind, which no noise disturbs. The
//! limits are for x86-64, and a little above what the code takes: lower them when it gets shorter.

use floors::subjects::*;
use std::hint::black_box;
use std::process::{Command, ExitCode};

const CALLS: u32 = 100_000;

/// A name, the most instructions for one call with its loop, and the code that makes so many calls.
type Case = (&'static str, f64, fn(u32));

const CASES: [Case; 11] = [
    ("plain", 80.0, |calls| (0..calls).for_each(|_| plain())),
    ("integer", 95.0, |calls| (0..calls).for_each(|id| integer(id.into()))),
    ("text", 129.0, |calls| (0..calls).for_each(|_| text(black_box(TEXT)))),
    ("result", 231.0, |calls| (0..calls).for_each(|id| _ = black_box(result(id.into())))),
    ("slow", 92.0, |calls| (0..calls).for_each(|_| not_slow())),
    ("ready", 117.0, |calls| (0..calls).for_each(|_| ready())),
    ("pending", 125.0, |calls| {
        let mut future = std::pin::pin!(pending());
        (0..calls).for_each(|_| poll(future.as_mut()));
    }),
    ("limited", 165.0, |calls| {
        let mut future = std::pin::pin!(pending_with_limit());
        (0..calls).for_each(|_| poll(future.as_mut()));
    }),
    ("woken", 345.0, |calls| {
        perfmark::Config::new().causes(true).install().expect("a valid setting");
        let mut future = std::pin::pin!(woken());
        (0..calls).for_each(|_| poll(future.as_mut()));
    }),
    ("phase", 44.0, phases),
    ("off", 10.5, |calls| {
        perfmark::set_enabled(false);
        (0..calls).for_each(|_| plain());
    }),
];

fn count(case: usize, calls: u32) -> f64 {
    let mut callgrind = Command::new("valgrind");
    callgrind
        .args(["--tool=callgrind", "--callgrind-out-file=/dev/null"])
        .arg(std::env::current_exe().expect("this program"));
    let output =
        callgrind.args([case.to_string(), calls.to_string()]).output().expect("valgrind is installed");
    let report = String::from_utf8_lossy(&output.stderr);
    let total =
        report.lines().find_map(|line| line.split_once("Collected : ")).filter(|_| output.status.success());
    total.and_then(|(_, total)| total.trim().parse().ok()).unwrap_or_else(|| panic!("no count in {report}"))
}

fn main() -> ExitCode {
    let numbers: Vec<u32> =
        std::env::args().skip(1).map(|number| number.parse().expect("a number")).collect();
    if let [case, calls] = numbers[..] {
        CASES[case as usize].2(calls);
        return ExitCode::SUCCESS;
    }
    let mut all_within = true;
    for (case, (name, most, _)) in CASES.into_iter().enumerate() {
        // The difference of two runs leaves out the start of the process.
        let each = (count(case, 2 * CALLS) - count(case, CALLS)) / f64::from(CALLS);
        println!("{name:<8}{each:>7.1} instructions, at most {most}");
        all_within &= each <= most;
    }
    if all_within {
        return ExitCode::SUCCESS;
    }
    eprintln!("the hot path has grown, or this machine's counter is not usable and the OS clock was read");
    ExitCode::FAILURE
}
