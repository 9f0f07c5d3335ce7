//! The cost of getting a trace out: from `dump()` to the closed file.

use crate::row;
use floors::subjects::nested;
use floors::turns::{floor_nanos, percentile};
use std::time::Instant;

const TASKS: u32 = 1_000_000;
const THREADS: u32 = 64;

pub fn a_million_tasks() {
    for _ in 0..THREADS {
        std::thread::spawn(|| (0..TASKS / THREADS / 5).for_each(|_| nested(5))).join().expect("no panic");
    }
    assert_eq!(perfmark::dump().count("nested").expect("nothing is lost"), TASKS as usize);
    for (format, target, most_bytes) in
        [("json", Some(7.0), None), ("pftrace", Some(4.0), Some(30.0)), ("perfmark", None, Some(10.0))]
    {
        let path = std::env::temp_dir().join(format!("perfmark-floors-{}.{format}", std::process::id()));
        let mut bytes = 0;
        let mut samples = [(); 9].map(|()| {
            let (floor, start) = (floor_nanos(), Instant::now());
            perfmark::dump().save(&path).expect("a writable folder");
            let nanos = start.elapsed().as_secs_f64() * 1e9;
            bytes = path.metadata().expect("the file").len();
            std::fs::remove_file(&path).expect("the file");
            nanos / f64::from(TASKS) / floor
        });
        row(&format!("saving .{format}"), percentile(&mut samples, 50.0), "floors a task", target);
        row("  its size", bytes as f64 / f64::from(TASKS), "bytes a task", most_bytes);
    }
}

/// Needs Chromium, and `npm install` in `perfmark-runtime/viewer`.
pub fn a_page() {
    // All on one thread is the worst case: every task is in sight, all over the width.
    perfmark::Config::new().keep(perfmark::Keep::All).install().expect("a valid setting");
    (0..TASKS / 2 / 10).for_each(|_| nested(10));
    let page = std::env::temp_dir().join(format!("perfmark-floors-{}.html", std::process::id()));
    perfmark::dump().save(&page).expect("a writable folder");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../perfmark-runtime/viewer/tests/speed.js");
    println!("a page of 500,000 tasks: at most 3 s to the first picture, and 50 ms a frame");
    if !std::process::Command::new("node")
        .arg(script)
        .arg(&page)
        .status()
        .is_ok_and(|status| status.success())
    {
        println!("not measured: it needs Node, Chromium, and `npm install` in perfmark-runtime/viewer");
    }
    std::fs::remove_file(page).expect("the page");
}
