//! The function-like macros, and links between threads.
#![deny(warnings)]

mod common;

use common::*;
use perfmark::{Link, Outcome, counter, event, link, linked, tag, task, then, traced};
use rayon::prelude::*;
use std::thread;

#[traced(tag = "id")]
fn submit(id: u64) {
    let link = link!();
    thread::spawn(move || work(id, link)).join().unwrap();
}

#[traced(tag = "id")]
fn work(id: u64, link: Link) {
    link!(link);
}

#[test]
fn the_job_reaches_a_worker() {
    submit(7);
    let trace = mine();
    let work = only(&trace, "work");
    assert_eq!(work.tag("id").unwrap(), 7);
    assert_eq!(work.linked_from().next().unwrap().name(), "submit");
    assert_eq!(only(&trace, "submit").linked_to().collect::<Vec<_>>(), [work]);
    assert_ne!(work.thread(), only(&trace, "submit").thread());
}

#[test]
fn tasks_events_tags_and_counters_are_recorded() {
    const NAME: &str = "constant";
    let (method, key) = (String::from("get"), "k");
    {
        let _task = task!("rpc", sub: method, rows = 2,);
        event!("cache.miss", key);
        event!(NAME, sub: "x");
        tag!(rows = 3, ?method);
        counter!("queue.len", 5_usize);
        counter!(concat!("lo", "ad"), 0.5);
    }
    assert_tree("rpc.get rows=2 rows=3 method=\"\\\"get\\\"\"\n  * cache.miss key=\"k\"\n  * constant.x");
    let trace = mine();
    assert_eq!(only(&trace, "rpc").tag("rows").unwrap(), 3);
    let points: Vec<_> =
        trace.counters().map(|point| (point.name(), point.value().as_f64().unwrap())).collect();
    assert_eq!(points, [("queue.len", 5.0), ("load", 0.5)]);
    assert_eq!(trace.events().next().unwrap().parent().unwrap().name(), "rpc.get");
}

#[test]
fn phases_share_one_clock_reading() {
    let phase = task!("parse");
    then!(phase, "check", items = 2);
    leaf();
    then!(phase, "emit");
    drop(phase);
    assert_tree("parse\ncheck items=2\n  leaf\nemit");
    let trace = mine();
    let [parse, check] = ["parse", "check"].map(|name| only(&trace, name));
    assert_eq!(parse.start() + parse.duration(), check.start());
}

#[test]
fn a_link_fans_out_and_needs_no_open_task() {
    let link = link!();
    for id in 0..2 {
        thread::spawn(move || work(id, link)).join().unwrap();
    }
    thread::spawn(|| work(9, Link::default())).join().unwrap();
    assert_tree("work id=0\nwork id=1");
}

#[test]
fn linked_keeps_the_closures_kind_and_captures() {
    fn is_fn_and_copy(closure: impl Fn(&str, u8) -> &str + Copy + Send + 'static) {
        assert_eq!(closure("a", 1), "a");
    }
    let _task = task!("sender");
    is_fn_and_copy(linked!("two", number, |text, number| text));

    let mut total = 0;
    [1, 2].into_iter().for_each(linked!("add", |number| total += number));
    assert_eq!(total, 3);

    let owned = String::from("once");
    assert_eq!(thread::spawn(linked!("once"; move || -> String { owned })).join().unwrap(), "once");
    thread::spawn(linked!("no captures", || { leaf() })).join().unwrap();
    assert_tree(
        "
        sender [unfinished]
          -> two number=1
          -> add
          -> add
          -> once
          -> no captures
            leaf
        ",
    );
}

fn shares_the_global_pool(id: u64) {
    for round in 0..20 {
        let _task = task!("batch", round);
        let inner = |item: u64| rayon::join(linked!("half", id, || item), linked!("half", id, || item)).0;
        assert_eq!((0..50).into_par_iter().map(linked!("item", id, |item| inner(item))).sum::<u64>(), 1225);
    }
    let trace = mine();
    assert_eq!((trace.count("item").unwrap(), trace.count("half").unwrap()), (1000, 2000));
    assert!(trace.tasks().all(|task| task.name() == "batch" || task.tag("id").unwrap() == id));
    assert!(trace.named("item").all(|task| task.parent().unwrap().name() == "batch"));
}

#[test]
fn tests_that_share_rayons_pool_see_only_their_own_work() {
    isolated(&[("PERFMARK_BUFFER", "4MiB"), ("RAYON_NUM_THREADS", "4")], || {
        thread::scope(|scope| (0..4).for_each(|id| _ = scope.spawn(move || shares_the_global_pool(id))));
    });
}

#[test]
fn guards_out_of_order_or_leaked_leave_later_tasks_right() {
    let (first, second) = (task!("first"), task!("second"));
    drop(first);
    spin(ms(2));
    drop(second);
    {
        let _parent = task!("parent");
        std::mem::forget(task!("leaked"));
    }
    leaf();
    assert_tree("first\n  second\nparent\n  leaked [unfinished]\nleaf");
    assert!(only(&mine(), "second").duration() >= ms(1));
}

#[test]
fn a_long_task_outlives_the_lap_with_its_start_tags_and_links() {
    let sender = task!("sender");
    let link = link!();
    drop(sender);
    let worker = move || {
        let long = task!("long", id = 7, text = "entry");
        link!(link);
        let start = only(&mine(), "long").start();
        spin(ms(3));
        leaves(50_000);
        tag!(later = true);
        leaves(50_000);
        let open = mine();
        drop(long);
        for (trace, outcome) in [(open, Outcome::Unfinished), (mine(), Outcome::Finished)] {
            let long = only(&trace, "long");
            assert_eq!(
                format!("{long:?}").replace(" [unfinished]", ""),
                "Task(long id=7 text=\"entry\" later=true)"
            );
            assert!(long.start().abs_diff(start) < ms(1) && !long.start_is_lost());
            assert_eq!(long.outcome(), outcome);
            assert!(trace.named("leaf").all(|leaf| leaf.parent() == Some(long)));
            let kept = 2 * trace.named("leaf").count() as u64;
            assert!(
                kept > 30_000 && (kept + trace.lost_marks()).abs_diff(200_000) <= 1,
                "{kept} {}",
                trace.lost_marks()
            );
        }
    };
    thread::spawn(worker).join().unwrap();
    assert_eq!(only(&mine(), "long").linked_from().next().unwrap().name(), "sender");
}
