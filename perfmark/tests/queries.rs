//! Asking a `Trace`, and its summary.

mod common;

use common::*;
use perfmark::raw::{Generation, Mark, MarkList};
use perfmark::{ErrorKind, Format, Trace, linked, task, traced};
use std::fmt;
use std::time::Duration;

#[traced]
mod users {
    pub fn get() {}
}

#[traced]
mod orders {
    pub fn get() {}
}

#[traced]
fn never_called() {}

#[test]
fn names_match_suffixes_of_the_path() {
    users::get();
    orders::get();
    drop(task!("rpc", sub: "get"));
    let trace = mine();
    let counts = ["get", "users::get", "queries::users::get", "rpc", "rpc.get", "rpc.put"]
        .map(|name| trace.count(name).unwrap());
    assert_eq!(counts, [2, 1, 1, 1, 1, 0]);
    assert_eq!(trace.named("et").count(), 0);
}

#[test]
fn count_fails_rather_than_see_nothing() {
    let _ = never_called;
    assert_eq!(mine().count("never_called").unwrap(), 0);
    assert_eq!(mine().count("nevr_called").unwrap_err().kind(), ErrorKind::NoSuchSite);
    perfmark::counter!("queue.len", 1);
    assert_eq!(mine().count("queue.len").unwrap_err().kind(), ErrorKind::NoSuchSite);
    leaf();
    assert_has(
        &mine().caused_by(only(&mine(), "leaf")).count("leaf").unwrap_err().to_string(),
        "another dump",
    );
    leaves(20_000);
    let error = mine().count("leaf").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::MarksLost);
    assert_has(&error.to_string(), "PERFMARK_BUFFER");
}

#[test]
fn narrowed_traces_count_their_own_losses() {
    std::thread::Builder::new().name("lapped".into()).spawn(|| leaves(20_000)).unwrap().join().unwrap();
    leaves(20_000);
    {
        let _task = task!("recent");
        std::thread::spawn(linked!("helper", || leaf())).join().unwrap();
    }
    let whole = perfmark::dump();
    let mine = whole.caused_by_this_thread();
    let recent = whole.caused_by(only(&mine, "recent"));
    assert_eq!((recent.to_string().as_str(), recent.lost_marks()), ("recent\n  -> helper\n    leaf\n", 0));
    let lapped = whole.on_threads(|thread| thread.name() == "lapped");
    assert!(lapped.lost_marks() > 0 && mine.lost_marks() > 0);
    assert!(whole.lost_marks() >= lapped.lost_marks() + mine.lost_marks());
}

#[test]
fn sites_lists_what_never_ran() {
    let site = perfmark::sites().find(|site| site.name() == "never_called").unwrap();
    assert_eq!((site.path().as_str(), site.is_enabled()), ("queries::never_called", true));
}

/// `(name, start, end)` on one track, outer tasks first.
fn by_hand(tasks: &[(&str, u64, u64)]) -> Trace {
    let generation = Generation::new(1);
    let (mut list, mut open) = (MarkList::builder("track"), Vec::new());
    for &(name, start, end) in tasks.iter().chain([&("", u64::MAX, 0)]) {
        while let Some(end) = open.pop_if(|end| *end <= start) {
            list.push(&Mark::nameless_end(generation, end));
        }
        if !name.is_empty() {
            list.push(&Mark::task_start(generation, start, name));
            list.push(&Mark::keyed_tag(generation, "at", start));
            open.push(end);
        }
    }
    Trace::from_mark_lists([list.build()])
}

#[test]
fn last_keeps_tasks_that_reach_into_it() {
    let trace = by_hand(&[("old", 1, 10), ("long", 20, 100), ("early", 21, 30), ("late", 90, 95)]);
    assert_eq!(trace.last(Duration::from_nanos(20)).to_string(), "long at=20\n  late at=90\n");
}

#[test]
fn the_summary_does_not_count_recursion_twice() {
    let trace = by_hand(&[("walk", 100, 200), ("walk", 110, 150), ("read", 120, 130), ("walk", 300, 310)]);
    let summary = trace.summary();
    let walk = summary.site("walk").unwrap();
    let figures = [walk.total, walk.self_time, walk.p50, walk.p99, walk.max].map(|time| time.as_nanos());
    assert_eq!((walk.calls, figures), (3, [110, 100, 40, 100, 100]));
    assert_eq!(walk.slowest().tag("at").unwrap(), 100);
    let table = "
        task  calls   total    self    p50     p99     max  slowest call
        walk      3  110 ns  100 ns  40 ns  100 ns  100 ns  at=100
        read      1   10 ns   10 ns  10 ns   10 ns   10 ns  at=120
    ";
    assert_eq!(summary.to_string(), unindent(table));

    let mut folded = Vec::new();
    trace.write(Format::Folded, &mut folded).unwrap();
    assert_eq!(String::from_utf8(folded).unwrap(), "walk 70\nwalk;walk 30\nwalk;walk;read 10\n");
}

#[test]
fn the_summary_lengthens_names_that_collide() {
    struct Id;
    #[traced]
    impl fmt::Debug for Id {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            Ok(())
        }
    }
    #[traced]
    impl fmt::Display for Id {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            Ok(())
        }
    }
    users::get();
    orders::get();
    assert_eq!(format!("{Id}{Id:?}"), "");
    let mut names: Vec<String> = mine().summary().sites().iter().map(|row| row.name.clone()).collect();
    names.sort();
    assert_eq!(names, ["<Id as Debug>::fmt", "<Id as Display>::fmt", "orders::get", "users::get"]);
}

#[test]
fn the_summary_has_waits_and_says_when_marks_were_lost() {
    leaves(20_000);
    let _task = task!("sender");
    let job = linked!("receiver", || ());
    spin(ms(3));
    job();
    let summary = mine().summary();
    let [link] = summary.links() else { panic!("{summary}") };
    assert_eq!((link.from.as_str(), link.to.as_str(), link.count), ("sender", "receiver", 1));
    assert!(link.max >= ms(2) && summary.lost_marks() > 0);
    assert_has(&summary.to_string(), "marks were lost");
}

#[test]
fn a_table_lines_up_although_names_have_wide_letters() {
    drop(perfmark::task!("注文する"));
    drop(perfmark::task!("to_order"));
    let table = mine().summary().to_string();
    ["\n注文する      1  ", "\nto_order      1  "].into_iter().for_each(|row| assert_has(&table, row));
}
