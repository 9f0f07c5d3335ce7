//! Saves pages, and has `perfmark-runtime/viewer/tests` drive them in a browser.
//!
//! Where a bar is drawn depends on times, and those on the machine. So most pages are made from the traces in
//! `tests/pages`. After a change to their programs, run this test with `RECORD_PAGES=1` on a quiet machine.
#![cfg(unix)]

mod common;

use common::*;
use futures_lite::future::{block_on, or, pending, yield_now};
use perfmark::{Trace, counter, event, linked, task, task_async, traced};
use std::path::{Path, PathBuf};
use std::thread::Builder;
use std::time::Duration;

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>\"'\u{1}\n\u{202e}&amp;";

fn stored_traces() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/pages")
}

fn record(thread: &str, program: fn()) -> Trace {
    Builder::new().name(thread.into()).spawn(move || (program(), mine()).1).unwrap().join().unwrap()
}

/// Its printed summary goes beside it.
fn save_page(name: &str, trace: &Trace) {
    trace.save(folder().join(name).with_extension("html")).unwrap();
    std::fs::write(folder().join(name).with_extension("txt"), trace.summary().to_string()).unwrap();
}

fn ordinary() {
    for (id, time) in [(101, 2), (102, 60), (103, 2)] {
        let _task = task!("submit", id);
        counter!("queue.len", id);
        let worker = Builder::new().name(format!("worker {id}"));
        worker
            .spawn(linked!("work", customer = format!("c{id}"), move || spin(ms(time))))
            .unwrap()
            .join()
            .unwrap();
        event!("done");
    }
    leaves(5);
}

fn troubled() {
    drop((task!("lapped"), spin(ms(20)), leaves(20_000)));
    block_on(or(task_async!("dropped"; pending()), yield_now()));
    _ = std::panic::catch_unwind(|| {
        let _task = task!("dies");
        std::panic::resume_unwind(Box::new(()))
    });
    std::mem::forget(task!("open"));
}

fn on_thread(name: String, work: impl FnOnce() + Send + 'static) {
    Builder::new().name(name).spawn(work).unwrap().join().unwrap();
}

fn fan_out() {
    let _batch = task!("batch");
    let jobs: Vec<_> = (0..130).map(|id| linked!("job", id, move || spin(ms(1)))).collect();
    on_thread("runner".into(), || jobs.into_iter().for_each(|job| job()));
}

fn many_threads() {
    let _main = task!("main");
    for number in 0..40 {
        let work = linked!("compact", number, move || {
            let _level = task!("level");
            drop((task!("deep", number), spin(ms(if number % 10 == 0 { 30 } else { 0 }))));
        });
        on_thread(format!("storage-compaction-{number}-background-io"), work);
    }
    counter!("segments", 3);
}

fn details() {
    for (step, ratio) in [0.0001, 0.0004, 0.0002].into_iter().enumerate() {
        counter!("ratio", ratio);
        counter!("level", 100);
        if step == 1 {
            counter!("level", -100);
            counter!("level", 100);
        }
        drop((task!("ConnectionPoolManager::release_connection_after_a_very_long_name"), spin(ms(100))));
        drop((task!("👨‍👩‍👧‍👦日本語👨‍👩‍👧‍👦のとても長い名前👨‍👩‍👧‍👦👨‍👩‍👧‍👦👨‍👩‍👧‍👦👨‍👩‍👧‍👦👨‍👩‍👧‍👦👨‍👩‍👧‍👦👨‍👩‍👧‍👦👨‍👩‍👧‍👦👨‍👩‍👧‍👦"), spin(ms(40))));
    }
    (0..120).for_each(|id| drop(task!("tiny", id)));
    drop(task!("login", user = "Ann \"the first\"\tO'Hara"));
    drop(task!("speck"));
}

fn hues() {
    macro_rules! tasks {
        ($($name:literal)*) => { $(drop((task!($name), spin(ms(20))));)* };
    }
    tasks!("hue 0" "hue 1" "hue 2" "hue 3" "hue 4" "hue 5" "hue 6" "hue 7" "hue 8" "hue 9" "hue a" "hue b");
}

/// With every exact half among them.
fn save_times() {
    let times = (0..12_000).flat_map(|step| [step, step * 125, step * 125_000]);
    let line =
        |nanos| format!("{nanos} {}\n", perfmark_runtime::command::time_text(Duration::from_nanos(nanos)));
    std::fs::write(folder().join("times.txt"), times.map(line).collect::<String>()).unwrap();
}

fn frames() {
    for id in 0..300 {
        let _frame = task!("frame", id);
        drop((task!("update"), spin(ms(if id == 211 { 80 } else { 0 }))));
        drop((task!("draw"), spin(ms(1))));
    }
}

/// The worst is neither the first nor the last.
fn incidents() {
    #[traced(tag = "id", slow = "40ms")]
    async fn request(id: u64, millis: u64) {
        let (reply, replied) = tokio::sync::oneshot::channel();
        std::thread::spawn(linked!("job", move || (query(millis), reply.send(()))));
        replied.await.unwrap();
        leaves(20);
    }
    #[traced]
    fn query(millis: u64) {
        std::thread::sleep(ms(millis));
    }
    for id in 0..30 {
        block_on(request(
            id,
            [(20, 60), (22, 400), (24, 70)].iter().find(|slow| slow.0 == id).map_or(2, |slow| slow.1),
        ));
    }
}

fn replies() {
    let ask = task!("ask");
    let reply = std::thread::spawn(linked!("answer", || (spin(ms(5)), perfmark::link!()).1)).join().unwrap();
    perfmark::link!(reply);
    drop(ask);

    #[traced]
    async fn walk(levels: u32) {
        if levels > 0 { Box::pin(walk(levels - 1)).await } else { yield_now().await }
    }
    let mut walking = Box::pin(walk(2));
    block_on(futures_lite::future::poll_once(&mut walking));
    drop((task!("pause"), spin(ms(5))));
    block_on(walking);

    drop(task!("get", pos = perfmark::Value::Pair(1, 2)));
    drop(task!("get", path = r"C:\Program Files"));
}

fn message() {
    drop((task!("flush"), event!("WARN", message = "disk is full"), spin(ms(5))));
}

fn only_links() {
    let link = perfmark::link!();
    on_thread("worker".into(), move || perfmark::link!(link));
}

fn two_workers() {
    for _ in 0..2 {
        on_thread("worker".into(), || drop((task!("work"), counter!("queue", 1), spin(ms(20)))));
    }
}

fn black_box() {
    let _open = (task!("serve", port = 80), task!("flush"));
    Trace::open("box").unwrap().save("black_box.html").unwrap();
}

/// Runs a program in a process of its own, so that its trace has no other's marks.
fn run_apart(program: &str, settings: &[(&str, &str)]) {
    isolated(&[settings, &[("PROGRAM", program)]].concat(), run_chosen_program);
}

fn run_chosen_program() {
    let name = std::env::var("PROGRAM").unwrap();
    let store = |program| {
        record("boss", program).save(stored_traces().join(&name).with_extension("perfmark")).unwrap()
    };
    match &*name {
        "ordinary" => store(ordinary),
        "fan_out" => store(fan_out),
        "threads" => store(many_threads),
        "details" => store(details),
        "frames" => store(frames),
        "replies" => store(replies),
        "message" => store(message),
        "hues" => store(hues),
        "incidents" => incidents(),
        "only links" => only_links(),
        "two workers" => two_workers(),
        "black box" => black_box(),
        _ => panic!("no program is called {name}"),
    }
}

fn record_stored_traces() {
    std::fs::remove_dir_all(stored_traces()).unwrap();
    std::fs::create_dir_all(stored_traces().join("processes")).unwrap();
    for program in ["ordinary", "fan_out", "threads", "details", "frames", "replies", "message", "hues"] {
        run_apart(program, &[]);
    }
    let path = |name| stored_traces().join(name).display().to_string();
    run_apart("incidents", &[("PERFMARK_SNAPSHOTS", &path("incidents")), ("PERFMARK_CAUSES", "on")]);
    run_apart("only links", &[("PERFMARK", "mistyped"), ("PERFMARK_OUT", &path("filtered.perfmark"))]);
    run_apart("two workers", &[("PERFMARK_OUT", &path("processes/first.perfmark"))]);
    run_apart("two workers", &[("PERFMARK_OUT", &path("processes/second.perfmark"))]);
}

/// The tests of these depend on no time.
fn save_live_pages() {
    save_page("troubled", &record("boss", troubled));
    save_page("hostile", &record(HOSTILE, || drop(task!("name", sub: HOSTILE, "<b>" = HOSTILE))));
    save_page("empty", &record("idle", || ()));

    let next_snapshot = listen();
    block_on(task_async!("slow call", slow = "1ms", id = 7; async { spin(ms(2)) }));
    save_page("snapshot", next_snapshot().trace());

    perfmark::Config::new().keep(perfmark::Keep::All).memory(1 << 30).install().unwrap();
    save_page("large", &record("busy", || leaves(700_000)));
    save_page("tagged", &record("busy", || (0..500_000).for_each(|id| drop(task!("row", id)))));
}

#[test]
#[ignore = "needs Chromium, Firefox, and `npm install` in perfmark-runtime/viewer"]
fn the_page_works_in_a_browser() {
    // First, since a child process gets no further than this.
    run_apart("black box", &[("PERFMARK_BLACKBOX", "box")]);
    if std::env::var_os("RECORD_PAGES").is_some() {
        record_stored_traces();
    }
    for entry in std::fs::read_dir(stored_traces()).unwrap() {
        let path = entry.unwrap().path();
        save_page(path.file_stem().unwrap().to_str().unwrap(), &Trace::open(&path).unwrap());
    }
    save_live_pages();
    save_times();

    for name in ["page", "answers", "search", "timeline", "firefox"] {
        run_browser_tests(&format!("{name}.test.js"));
    }
}
