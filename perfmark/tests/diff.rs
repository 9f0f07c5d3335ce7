//! `perfmark diff`. Most runs are made by hand, so that their times are known and their noise is seeded.
#![cfg(all(feature = "cli", not(perfmark_off)))]

mod common;

use common::*;
use perfmark::Trace;
use perfmark::raw::{Generation, Mark, MarkList};
use serde_json::{Value, json};

/// `main` calls each of these so often, for so many microseconds a call.
type Program<'a> = &'a [(&'a str, u64, f64)];

const OLD: Program<'_> = &[("parse", 10, 300.0), ("<b>&render", 5, 1000.0), ("log", 1, 1.0)];
const SLOWER: Program<'_> = &[("parse", 10, 330.0), ("<b>&render", 5, 1000.0), ("log", 1, 9.0)];

/// Each time is up to 3% off, and now and then a whole run is disturbed.
fn save_runs(name: &str, program: Program<'_>, runs: usize, random: &mut Random) {
    std::fs::create_dir_all(folder().join(name)).unwrap();
    for run in 0..runs {
        let disturbance = if runs > 1 && random.below(12) == 0 { 1.5 } else { 1.0 };
        let (generation, mut time) = (Generation::default(), 1000);
        let mut marks = vec![Mark::task_start(generation, time, "main")];
        for &(name, calls, micros) in program {
            let noise = if runs > 1 { 0.97 + random.below(600) as f64 / 10_000.0 } else { 1.0 };
            for _ in 0..calls {
                marks.push(Mark::task_start(generation, time, name));
                time += (micros * 1000.0 * noise * disturbance) as u64;
                marks.push(Mark::nameless_end(generation, time));
            }
        }
        marks.push(Mark::nameless_end(generation, time));
        let trace = Trace::from_mark_lists([MarkList::builder("main").marks(marks).build()]);
        let path = folder().join(name).join(format!("{run}.perfmark"));
        trace.save(&path).unwrap();
        with_pid(&path, run as u32);
    }
}

/// Files of one process are one run, so each gets a process of its own.
fn with_pid(path: &std::path::Path, pid: u32) {
    let mut bytes = std::fs::read(path).unwrap();
    let length = u64::from_le_bytes(bytes[24..32].try_into().unwrap()) as usize;
    bytes[32..36].copy_from_slice(&pid.to_le_bytes());
    let checksum = |bytes: &[u8]| {
        let mut sum = flate2::Crc::new();
        sum.update(bytes);
        sum.sum().to_le_bytes()
    };
    let of_payload = checksum(&bytes[32..32 + length]);
    bytes[20..24].copy_from_slice(&of_payload);
    let of_header = checksum(&bytes[18..32]);
    bytes[16..18].copy_from_slice(&of_header[..2]);
    std::fs::write(path, bytes).unwrap();
}

/// Whether it passes, its stdout and its stderr.
fn diff(line: &str) -> (bool, String, String) {
    let output = command(env!("CARGO_BIN_EXE_perfmark")).arg("diff").args(line.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.success(), text(output.stdout), text(output.stderr))
}

fn site(line: &str, name: &str) -> Value {
    let document: Value = serde_json::from_str(&diff(&format!("{line} --json")).1).unwrap();
    document["sites"].as_array().unwrap().iter().find(|site| site["name"] == name).unwrap().clone()
}

#[test]
fn it_finds_a_tenth_among_noise_and_passes_equal_runs() {
    let random = &mut Random(1);
    save_runs("old", OLD, 12, random);
    save_runs("slower", SLOWER, 12, random);
    let (passes, table, failure) = diff("old slower --fail-over 5%");
    assert!(!passes, "{table}");
    assert_has(&failure, "perfmark: parse takes ");
    assert!(!failure.contains("render") && !failure.contains("log"), "{failure}");
    assert!(table.lines().any(|line| line.starts_with("<b>&render") && line.ends_with('~')), "{table}");
    assert!(diff("old slower --fail-over 20% --fail-on-calls").0 && diff("slower old --fail-over 5%").0);

    for _ in 0..10 {
        ["one", "other"].into_iter().for_each(|name| save_runs(name, OLD, 5, random));
        let (passes, table, _) = diff("one other --fail-over 5% --fail-on-calls");
        assert!(passes, "{table}");
    }
}

#[test]
fn a_gate_says_when_noise_may_hide_a_change() {
    for (side, times) in [("old", [100, 110, 120, 130, 140]), ("new", [110, 121, 132, 143, 154])] {
        for (run, time) in (0..).zip(times) {
            save_runs(side, &[("parse", 10, f64::from(time))], 1, &mut Random(0));
            let path = folder().join(format!("{side}/run{run}.perfmark"));
            std::fs::rename(folder().join(side).join("0.perfmark"), &path).unwrap();
            with_pid(&path, run);
        }
    }
    let (passes, _, warning) = diff("old new --fail-over 5%");
    assert!(passes);
    assert_has(&warning, "is 10.0% longer, but its runs vary too much");
    assert_eq!(diff("old new --fail-over 15%").2, "");
}

#[test]
fn single_runs_show_calls_and_what_is_new_or_gone() {
    save_runs("old", OLD, 1, &mut Random(0));
    save_runs(
        "new",
        &[("parse", 12, 300.0), ("<b>&render", 5, 500.0), ("cache", 1, 100.0)],
        1,
        &mut Random(0),
    );
    assert_eq!(
        site("old new", "parse")["total_ns"],
        json!({ "old": 3_000_000, "new": 3_600_000, "beyond_noise": null })
    );
    let (passes, table, failure) = diff("old/0.perfmark new --fail-on-calls");
    assert!(!passes);
    assert_has(&failure, "perfmark: the calls of parse went from 10 to 12\n");
    let words = |name: &str| {
        table
            .lines()
            .find(|line| line.starts_with(name))
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(words("<b>"), "<b>&render 5 5.00 ms -> 2.50 ms -50.0% 5.00 ms -> 2.50 ms -50.0%");
    assert!(words("log").ends_with("gone") && words("cache").ends_with("new"), "{table}");
    assert_has(&table, "may be noise");

    assert!(diff("old new -o change.folded").0 && diff("old new -o change.svg").0);
    let read = |name: &str| std::fs::read_to_string(folder().join(name)).unwrap();
    assert_eq!(
        read("change.folded"),
        "main 0 0\nmain;parse 3000000 3600000\nmain;<b>&render 5000000 2500000\nmain;cache 0 100000\nmain;log 1000 0\n"
    );
    assert_has(&read("change.svg"), "&lt;b&gt;&amp;render -50.0%</text>");
    assert_has(&diff("old new -o change.png").2, "ends in .svg, .html or .folded");
    assert_has(&diff("old new --fail-over 0.05").2, "could mean 0.05% or 5%");
}

mod before {
    pub struct Row;

    #[perfmark::traced]
    impl From<u8> for Row {
        fn from(_: u8) -> Self {
            Self
        }
    }

    #[perfmark::traced]
    pub fn moved() {}
}

mod after {
    #[perfmark::traced]
    pub fn moved() {}
}

#[test]
fn sites_match_across_lines_and_modules_and_a_stream_is_one_run() {
    for side in ["old", "new"] {
        isolated(&[("PERFMARK_STREAM", side), ("PERFMARK_STREAM_SIZE", "16MiB"), ("SIDE", side)], || {
            let _ = before::Row::from(1);
            if std::env::var("SIDE").unwrap() == "old" {
                drop(perfmark::task!("step"));
                before::moved();
            } else {
                drop(perfmark::task!("step"));
                after::moved();
            }
            for _ in 0..2 {
                leaves(200_000);
                std::thread::sleep(ms(500));
            }
        });
    }
    assert!(files_in("old").len() > 1);
    for (name, calls) in [("step", 1), ("moved", 1), ("Row::from", 1), ("leaf", 400_000)] {
        assert_eq!(
            site("old new", name)["calls"],
            json!({ "old": calls, "new": calls, "beyond_noise": null })
        );
    }
    assert!(diff("old new --fail-on-calls").0);
}

#[test]
fn a_gate_refuses_a_trace_that_lacks_calls() {
    isolated(&[], || {
        leaves(100_000);
        perfmark::dump().save("lapped.perfmark").unwrap();
    });
    let (passes, table, _) = diff("lapped.perfmark lapped.perfmark");
    assert!(passes);
    assert_has(&table, "lacks some calls");
    assert_has(&diff("lapped.perfmark lapped.perfmark --fail-on-calls").2, "cannot judge the change");
}

#[perfmark::traced]
fn checked(fails: bool) {
    assert!(!fails);
}

#[test]
fn a_gate_knows_of_panics_of_sites_that_were_off_and_of_those_that_never_ran() {
    for (name, filter) in [("plain", "on"), ("crashed", "on"), ("more", "on"), ("filtered", "-leaf")] {
        isolated(
            &[("PERFMARK_OUT", &format!("{name}.perfmark")), ("PERFMARK", filter), ("RUN", name)],
            || {
                let run = std::env::var("RUN").unwrap();
                let _main = (perfmark::task!("main"), spin(ms(5)), leaf());
                _ = std::panic::catch_unwind(|| checked(run == "crashed"));
                (run == "more").then(before::moved);
            },
        );
    }
    let gate = |old: &str, new: &str| diff(&format!("{old}.perfmark {new}.perfmark --fail-on-calls"));
    assert_has(&gate("plain", "crashed").2, "more tasks panicked");
    assert_has(&gate("plain", "more").2, "the calls of moved went from 0 to 1");
    let (passes, table, _) = gate("filtered", "plain");
    assert!(passes && !table.contains("\nleaf"), "{table}");
    assert_has(&table, "only the old side left out leaf");
}
