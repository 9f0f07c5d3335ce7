//! `PERFMARK_BUDGET`, and what the summary says of perfmark's own cost.
#![cfg(not(perfmark_off))]

mod common;

use common::*;
use perfmark::{Config, ErrorKind, Trace, traced};
use std::fmt;
use std::time::{Duration, Instant};

#[traced]
fn varying(time: Duration) {
    if !time.is_zero() {
        spin(time);
    }
}

#[traced(slow = "1h")]
fn watched() {}

#[traced]
fn batch(time: Duration, calls: u32) {
    (0..calls).for_each(|_| varying(time));
    (0..calls / 100).for_each(|_| watched());
}

fn calls_of(name: &str) -> u64 {
    perfmark::totals().site(name).map_or(0, |row| row.calls)
}

/// Whether one more batch is recorded in full.
fn is_recorded(time: Duration, calls: u32) -> bool {
    let before = calls_of("varying");
    batch(time, calls);
    calls_of("varying") - before == u64::from(calls)
}

#[test]
fn a_tiny_site_is_muted_and_comes_back_when_its_calls_grow() {
    let stderr = isolated(&[("PERFMARK_BUDGET", "5 %"), ("PERFMARK_TOTALS", "on")], || {
        let mut batches = 0;
        eventually(|| {
            batches += 1;
            (!is_recorded(Duration::ZERO, 500_000)).then_some(())
        });
        let totals = perfmark::totals();
        assert_eq!((calls_of("batch"), calls_of("watched")), (batches, batches * 5000));
        assert!(!totals.site("varying").unwrap().muted_time.is_zero());
        assert!(totals.site("batch").unwrap().muted_time.is_zero());
        assert_has(&format!("{totals:#}"), "> the budget muted it");
        assert_has(&totals.notices().join("\n"), "the budget muted budget::varying from ");
        assert_eq!(perfmark::dump().count("varying").unwrap_err().kind(), ErrorKind::SiteOff);

        eventually(|| {
            is_recorded(ms(1), 5);
            let trace = perfmark::dump().last(ms(3));
            (trace.named("batch").count() > 0 && !notices(&trace).contains("budget")).then_some(())
        });
        assert!(is_recorded(ms(1), 20));
        perfmark::dump().save("run.perfmark").unwrap();
    });
    assert_eq!(stderr, "");
    let saved = Trace::open(folder().join("run.perfmark")).unwrap();
    assert_has(&notices(&saved), "the budget muted budget::varying from ");
    assert!(!notices(&saved).contains("filter"));
}

#[test]
fn a_site_with_a_limit_is_never_muted() {
    isolated(&[("PERFMARK_BUDGET", "0.1%"), ("PERFMARK_TOTALS", "on")], || {
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed() < ms(300) {
            (0..1000).for_each(|_| watched());
            calls += 1000;
        }
        assert_eq!(calls_of("watched"), calls);
    });
}

#[test]
fn switching_the_budget_off_lets_all_back() {
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        Config::new().budget(0.001).install().unwrap();
        eventually(|| (!is_recorded(Duration::ZERO, 200_000)).then_some(()));
        Config::new().budget(0.0).install().unwrap();
        eventually(|| is_recorded(Duration::ZERO, 2_000_000).then_some(()));
    });
}

#[test]
fn an_unclear_budget_says_what_is_unclear() {
    let cases = [
        ("0.05", "could mean 0.05% or 5%"),
        ("5", "its sign: 5%"),
        ("150%", "less than 100%"),
        ("low", "such as 5%"),
    ];
    for (typed, cause) in cases {
        assert_has(&isolated(&[("PERFMARK_BUDGET", typed)], leaf), cause);
    }
    ["2,5%", "off", "'10%'"]
        .iter()
        .for_each(|typed| assert_eq!(isolated(&[("PERFMARK_BUDGET", typed)], leaf), ""));
    assert_eq!(Config::new().budget(5.0).install().unwrap_err().kind(), ErrorKind::Config);
}

struct Row;

#[traced]
impl fmt::Display for Row {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

#[traced]
impl fmt::Debug for Row {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

#[traced]
fn parse() {}

mod parse {
    #[perfmark::traced]
    pub fn document() {
        for _ in 0..100_000 {
            super::parse();
            drop(format!("{0}{0:?}", super::Row));
            drop(perfmark::task!("a, b"));
            drop(perfmark::task!("twice"));
            drop(perfmark::task!("twice"));
        }
    }
}

#[test]
fn a_costly_run_warns_and_its_filter_works() {
    let program = || {
        parse::document();
        // A site in which the thread stood still is rightly not called too short.
        if perfmark::totals().sites().iter().any(|row| row.calls > 1 && row.max > ms(1)) {
            eprintln!("disturbed");
        }
    };
    let run = |filter: &str| isolated(&[("PERFMARK_OUT", "-"), ("PERFMARK", filter)], program);
    let table = eventually(|| Some(run("on")).filter(|table| !table.contains("disturbed")));
    assert_has(&table, "warning: perfmark itself took an estimated ");
    assert_has(&table, "too short");
    let filter = table.split("PERFMARK='").nth(1).unwrap().split('\'').next().unwrap();
    ["-<Row as Debug>::fmt", "-a, b", "-parse (", "-twice ("]
        .iter()
        .for_each(|term| assert_has(filter, term));

    let table = run(filter);
    let names: Vec<&str> = table.lines().filter_map(|line| line.split("  ").next()).collect();
    assert_eq!(names[..3], ["task", "document", "(untraced)"], "{table}");
    assert!(!table.contains("warning") && !table.contains("no site matches"), "{table}");
}

#[test]
fn estimates_take_off_the_cost_of_children_and_spare_long_calls() {
    for setting in [("PERFMARK_TOTALS", "on"), ("PERFMARK_KEEP", "all")] {
        isolated(&[setting], || {
            let task = perfmark::task!("caller");
            leaves(100_000);
            varying(ms(20));
            drop(task);
            let summary = perfmark::dump().summary();
            let [caller, leaf, long] = ["caller", "leaf", "varying"].map(|name| summary.site(name).unwrap());
            let taken_off = |row: &perfmark::SiteSummary| row.self_time - row.estimated_self_time.unwrap();
            let was_preempted = leaf.max > ms(1) / 5;
            assert!(leaf.is_too_short || was_preempted || !NATIVE, "{summary:#}");
            assert!(!long.is_too_short && !caller.is_too_short, "{summary:#}");
            let one_call = summary.overhead().unwrap().time / 100_002;
            assert!(taken_off(long) <= one_call && taken_off(caller) > 10_000 * one_call, "{summary:#}");
            assert!(!summary.to_string().contains("est. self"));
        });
    }
}
