//! Saves pages, and has `perfmark-runtime/viewer/tests` drive them in a browser.

mod common;

use common::*;
use futures_lite::future::{block_on, or, pending, yield_now};
use perfmark::{counter, event, linked, task, task_async};
use std::thread::Builder;

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>\"'\u{1}\n\u{202e}&amp;";

fn save(name: &str, thread: &str, record: fn()) {
    let trace =
        Builder::new().name(thread.into()).spawn(move || (record(), mine()).1).unwrap().join().unwrap();
    trace.save(folder().join(name)).unwrap();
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

#[test]
#[ignore = "needs Chromium, and `npm install` in perfmark-runtime/viewer"]
fn the_page_works_in_a_browser() {
    save("ordinary.html", "boss", ordinary);
    save("troubled.html", "boss", troubled);
    save("hostile.html", HOSTILE, || drop(task!("name", sub: HOSTILE, "<b>" = HOSTILE)));
    save("empty.html", "idle", || ());

    let (sender, snapshots) = std::sync::mpsc::channel();
    perfmark::on_snapshot(move |snapshot| _ = sender.send(snapshot));
    block_on(task_async!("slow call", slow = "1ms", id = 7; async { spin(ms(2)) }));
    snapshots.recv().unwrap().trace().save(folder().join("snapshot.html")).unwrap();

    perfmark::Config::new().keep(perfmark::Keep::All).memory(1 << 30).install().unwrap();
    save("large.html", "busy", || leaves(700_000));

    run_browser_tests("page.test.js");
}
