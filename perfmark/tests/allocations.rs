//! `Allocator`: what each task allocated, in traces, totals and files.
#![cfg(not(perfmark_off))]

mod common;

use common::*;
use futures_lite::future::{block_on, poll_once, yield_now};
use perfmark::{Allocations, Allocator, Summary, Trace, linked, task, traced};
use std::alloc::System;
use std::hint::black_box;

#[global_allocator]
static ALLOCATOR: Allocator<System> = Allocator::new(System);

fn allocate(times: usize, bytes: usize) {
    (0..times).for_each(|_| drop(black_box(Vec::<u8>::with_capacity(bytes))));
}

/// With its descendants, and its own.
fn figures(allocations: Option<Allocations>) -> [(u64, u64); 2] {
    let Allocations { count, bytes, own_count, own_bytes, .. } = allocations.unwrap();
    [(count, bytes), (own_count, own_bytes)]
}

#[traced]
fn inner() {
    allocate(3, 100);
}

#[traced(tag = "id")]
fn outer(id: u64) {
    allocate(1, 7);
    inner();
    perfmark::tag!(late = %id);
    leaf();
    allocate(1, 8);
}

fn of_site(summary: &Summary, name: &str) -> [(u64, u64); 2] {
    figures(summary.site(name).unwrap().allocations)
}

#[test]
fn a_task_has_its_own_and_its_childrens() {
    allocate(5, 1000);
    outer(1);
    allocate(5, 1000);
    let trace = mine();
    trace.save(folder().join("part.perfmark")).unwrap();
    for trace in [trace, Trace::open(folder().join("part.perfmark")).unwrap()] {
        assert_eq!(figures(only(&trace, "outer").allocations()), [(5, 315), (2, 15)]);
        assert_eq!(figures(only(&trace, "inner").allocations()), [(3, 300), (3, 300)]);
        assert_eq!(figures(only(&trace, "leaf").allocations()), [(0, 0), (0, 0)]);
        assert_eq!(of_site(&trace.summary(), "outer"), [(5, 315), (2, 15)]);
        assert_eq!(trace.to_string(), "outer id=1 late=\"1\"\n  inner\n  leaf\n");
        assert_has(&format!("{:#}", trace.summary()), "  300 B");
    }
}

#[test]
fn zeroed_and_grown_blocks_count_and_failed_ones_do_not() {
    let task = task!("mixed");
    let mut block = black_box(vec![0_u8; 10]);
    block.reserve_exact(30);
    assert!(black_box(&mut block).try_reserve_exact(1 << 62).is_err());
    drop(task);
    assert_eq!(figures(only(&mine(), "mixed").allocations())[1], (2, 50));
}

#[traced]
async fn waiting(bytes: usize) {
    for _ in 0..3 {
        allocate(1, bytes);
        yield_now().await;
    }
    inner();
}

#[test]
fn futures_that_take_turns_and_change_threads_keep_their_own() {
    let stderr = isolated(&[("PERFMARK_TOTALS", "on")], || {
        let mut futures = [10, 1000].map(|bytes| Box::pin(waiting(bytes)));
        for _ in 0..2 {
            futures.iter_mut().for_each(|future| assert!(block_on(poll_once(future)).is_none()));
            allocate(1, 77);
        }
        futures.into_iter().for_each(|future| std::thread::spawn(|| block_on(future)).join().unwrap());
        let trace = perfmark::dump();
        let found: Vec<_> = trace.named("waiting").map(|task| figures(task.allocations())).collect();
        assert_eq!(found, [[(6, 330), (3, 30)], [(6, 3300), (3, 3000)]]);
        assert_eq!(of_site(&perfmark::totals(), "waiting"), [(12, 3630), (6, 3030)]);
    });
    assert_eq!(stderr, "");
}

#[test]
fn linked_work_counts_as_its_senders_children() {
    let task = task!("sender");
    let job = linked!("job", || allocate(2, 50));
    drop(task);
    std::thread::spawn(job).join().unwrap();
    assert_eq!(figures(only(&mine(), "sender").allocations()), [(2, 100), (0, 0)]);
}

#[test]
fn a_figure_that_is_not_known_is_absent() {
    let _open = task!("open");
    let lapped = task!("lapped");
    (0..20_000).for_each(|_| inner());
    drop(lapped);
    let trace = mine();
    assert_eq!(only(&trace, "open").allocations(), None);
    assert_eq!(only(&trace, "lapped").allocations(), None);
    assert!(trace.named("inner").skip(1).all(|task| figures(task.allocations())[0] == (3, 300)));
}

#[test]
fn totals_histories_and_streams_have_all_of_a_long_run() {
    const CALLS: u64 = if NATIVE { 100_000 } else { 5000 };
    let exact = |summary: &Summary| {
        assert_eq!(of_site(summary, "outer"), [(15 * CALLS, 945 * CALLS), (6 * CALLS, 45 * CALLS)]);
        assert_eq!(of_site(summary, "leaf"), [(0, 0); 2]);
    };
    let settings = [
        ("PERFMARK_TOTALS", "on"),
        ("PERFMARK_KEEP", "all"),
        ("PERFMARK_STREAM", "stream"),
        ("PERFMARK_OUT", "run.perfmark"),
    ];
    for (setting, clock) in settings.into_iter().zip(["auto", "auto", "auto", "os"]) {
        isolated(&[setting, ("PERFMARK_CLOCK", clock)], || {
            let threads = [(); 3].map(|()| std::thread::spawn(|| (0..CALLS).for_each(outer)));
            // Readings in between must not count anything twice.
            while !threads.iter().all(|thread| thread.is_finished()) {
                if std::env::var_os("PERFMARK_KEEP").is_none() {
                    _ = perfmark::totals();
                }
                std::thread::sleep(ms(3));
            }
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            exact(&perfmark::totals());
        });
    }
    ["stream", "run.perfmark"]
        .iter()
        .for_each(|name| exact(&Trace::open(folder().join(name)).unwrap().summary()));
}

#[test]
fn a_ring_that_is_read_while_it_laps_has_only_true_figures() {
    isolated(&[("PERFMARK_BUFFER", "4k")], || {
        let worker = std::thread::spawn(|| (0..if NATIVE { 1_000_000 } else { 20_000 }).for_each(outer));
        let mut seen = 0;
        while !worker.is_finished() || seen == 0 {
            for known in perfmark::dump().named("outer").filter_map(|task| task.allocations()) {
                assert_eq!(figures(Some(known)), [(5, 315), (2, 15)]);
                seen += 1;
            }
        }
    });
}

#[test]
fn a_pending_future_with_a_limit_stays_in_the_stacks() {
    isolated(&[], || {
        let _armed = listen();
        let _around = task!("executor");
        let mut hung =
            Box::pin(perfmark::task_async!("hung", id = 7, stuck = "1h"; std::future::pending::<()>()));
        assert!(block_on(poll_once(&mut hung)).is_none());
        (0..20_000).for_each(|_| inner());
        assert_has(&perfmark::dump().stacks(), "hung id=7");
    });
}

#[test]
#[ignore = "needs Chromium, and `npm install` in perfmark-runtime/viewer"]
fn the_page_shows_them() {
    isolated(&[("PERFMARK_OUT", "allocating.html")], || {
        (0..10).for_each(outer);
        std::thread::sleep(ms(20));
    });
    run_browser_tests("allocations.test.js");
}

#[test]
fn a_task_that_is_open_at_the_exit_has_its_allocations_as_a_bound() {
    let table = isolated(&[("PERFMARK_OUT", "-")], || {
        let _task = task!("main");
        allocate(50_000, 1);
        std::process::exit(0)
    });
    assert_has(&table, "≥50,0");
}
