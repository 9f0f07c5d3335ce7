//! The questions that a summary answers, by its methods and by `perfmark summary`.
#![cfg(all(feature = "cli", not(perfmark_off)))]

mod common;

use common::*;
use perfmark::raw::{Generation, Mark, MarkList};
use perfmark::{Grouping, StackSummary, Summary, Trace, task, traced};
use serde_json::Value;
use std::time::{Duration, Instant};

#[traced]
fn query(depth: u32) {
    if depth > 0 {
        query(depth - 1);
    }
}

#[traced]
fn render() {
    query(0);
}

fn request(route: &str, customer: u64) {
    let _task = task!("GET", sub: route, customer);
    if route == "/order" {
        query(2);
        render();
    }
}

/// Ten orders of two customers on the main thread, and thirty checks on another.
fn serve(rounds: u64) {
    (0..10 * rounds).for_each(|number| request("/order", number % 2));
    let checks = move || (0..30 * rounds).for_each(|_| request("/health", 9));
    std::thread::Builder::new().name("checker".into()).spawn(checks).unwrap().join().unwrap();
    query(0);
}

fn calls(rows: &[StackSummary]) -> Vec<(usize, &str, u64)> {
    let mut rows: Vec<_> = rows.iter().map(|row| (row.depth, &*row.name, row.calls)).collect();
    rows.sort_unstable();
    rows
}

fn groups(summary: &Summary, grouping: Grouping<'_>, name: &str) -> Vec<(String, u64)> {
    let rows = summary.by(grouping).into_iter().filter(|row| row.name == name);
    let first_word = |group: String| group.split(' ').next().unwrap().to_owned();
    let mut rows: Vec<_> =
        rows.map(|row| (row.group.map(first_word).unwrap_or_default(), row.calls)).collect();
    rows.sort();
    rows
}

fn check_stacks(summary: &Summary, rounds: u64) {
    let [ten, forty] = [10, 40].map(|count| count * rounds);
    let under_get =
        [(1, "query", ten), (1, "render", ten), (2, "query", ten), (2, "query", ten), (3, "query", ten)];
    assert_eq!(calls(&summary.tree()), [&[(0, "GET", forty), (0, "query", 1)], &under_get[..]].concat());
    assert_eq!(calls(&summary.tree_under("render").unwrap()), [(0, "render", ten), (1, "query", ten)]);
    assert_eq!(
        calls(&summary.under("GET").unwrap()),
        [(0, "GET", forty), (0, "query", forty), (0, "render", ten)]
    );
    let callers = summary.callers("query").unwrap();
    assert_eq!(
        calls(&callers),
        [(0, "(no task)", 1), (0, "GET", ten), (0, "query", 2 * ten), (0, "render", ten)]
    );
    assert!(summary.callers("nobody").is_none());

    // Totals round each figure by itself.
    let is_near = |one: Duration, other: Duration| one.abs_diff(other) < Duration::from_nanos(20);
    let query = summary.site("query").unwrap();
    assert!(is_near(callers.iter().map(|row| row.total).sum(), query.total), "{callers:?} {query:?}");
    assert!(is_near(summary.under("query").unwrap()[0].self_time, query.self_time));
    let tree = summary.tree();
    assert!(is_near(
        tree.iter().find(|row| row.name == "GET").unwrap().total,
        summary.site("GET").unwrap().total
    ));
    assert_eq!(
        groups(summary, Grouping::SubName, "GET"),
        [("/health".into(), 3 * ten), ("/order".into(), ten)]
    );
    assert_eq!(groups(summary, Grouping::Process, "render")[0].1, ten);
}

#[test]
fn tasks_and_totals_give_the_same_stacks() {
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        serve(1);
        let summary = perfmark::dump().summary();
        check_stacks(&summary, 1);
        let by_customer = [("".into(), 1), ("0".into(), 20), ("1".into(), 20)];
        assert_eq!(groups(&summary, Grouping::Tag("customer"), "query"), by_customer);
        assert!(groups(&summary, Grouping::Thread, "GET").contains(&("checker".into(), 30)));
        assert_eq!(summary.site("query").unwrap().allocations, None);

        perfmark::clear();
        serve(2000);
        assert!(perfmark::dump().lost_marks() > 0);
        check_stacks(&perfmark::dump().summary(), 2000);
        check_stacks(&perfmark::totals(), 2000);
    });
}

#[test]
fn untraced_time_is_what_lies_between_the_outermost_tasks() {
    let generation = Generation::default();
    let marks = [(100, 150), (400, 1000), (1030, 1100)].into_iter().flat_map(|(start, end)| {
        [Mark::task_start(generation, start, "work"), Mark::task_end(generation, end, "work")]
    });
    let summary = Trace::from_mark_lists([MarkList::builder("main").marks(marks).build()]).summary();
    assert_eq!([summary.untraced_time(), summary.thread_time()], [280, 1000].map(Duration::from_nanos));
    let table = format!("{summary:#}");
    assert!(
        table.lines().any(|line| line.starts_with("(untraced)") && line.ends_with("280 ns   28.0%")),
        "{table}"
    );
    assert!(summary.overhead().is_none() && !summary.to_string().contains("untraced"));
}

#[test]
fn untraced_time_of_long_runs_agrees_with_the_programs_own_timer() {
    for setting in [("PERFMARK_TOTALS", "on"), ("PERFMARK_KEEP", "all"), ("PERFMARK_OUT", "run.perfmark")] {
        isolated(&[setting], || {
            leaf();
            let start = Instant::now();
            std::thread::sleep(ms(60));
            let idle = start.elapsed();
            let task = task!("work");
            leaves(900_000);
            drop(task);
            let (start, trace) = (Instant::now(), perfmark::dump());
            let dumping = start.elapsed();
            trace.save("now.perfmark").unwrap();
            let untraced = Duration::from_nanos(json(&["now.perfmark"])["untraced_ns"].as_u64().unwrap());
            assert!(
                (idle.mul_f64(0.99)..idle + dumping + ms(50)).contains(&untraced),
                "{untraced:?} {idle:?}"
            );
        });
    }
}

fn summary(arguments: &[&str]) -> Result<String, String> {
    let output = command(env!("CARGO_BIN_EXE_perfmark")).arg("summary").args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn json(arguments: &[&str]) -> Value {
    serde_json::from_str(&summary(&[arguments, &["--json"]].concat()).unwrap()).unwrap()
}

fn column(rows: &Value, key: &str) -> String {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[key].to_string().replace('"', ""))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn the_command_asks_them() {
    isolated(&[("PERFMARK_OUT", "run.perfmark")], || serve(1));
    let ask = |flags: &str| json(&[&["run.perfmark"], &*flags.split(' ').collect::<Vec<_>>()].concat());
    assert_eq!(column(&ask("--sort calls --top 2")["sites"], "calls"), "41 40");
    assert_eq!(column(&ask("--sort name")["sites"], "name"), "GET query render");
    assert_eq!(column(&ask("--tree --under render")["tree"], "depth"), "0 1");
    assert_eq!(column(&ask("--tree --top 1")["tree"], "depth"), "0");
    assert_eq!(column(&ask("--under questions::render --sort name")["under"], "name"), "query render");
    assert_eq!(column(&ask("--callers query --sort calls --top 1")["callers"], "calls"), "20");
    assert_eq!(column(&ask("--by sub --sort calls --top 2")["groups"], "group"), "null /health");
    assert_eq!(column(&ask("--by tag:customer --sort calls --top 1")["groups"], "group"), "9");

    let table = |flags: &str| summary(&[&["run.perfmark"], &*flags.split(' ').collect::<Vec<_>>()].concat());
    assert_has(&table("--top 1").unwrap(), "and 2 more sites");
    assert_has(&table("--tree").unwrap(), "\n    query ");
    let first_row = |flags| {
        table(flags)
            .unwrap()
            .lines()
            .find(|line| line.contains('%') && !line.contains("self"))
            .map(|line| line.split_whitespace().collect::<String>())
    };
    assert_eq!(first_row("--under GET --top 1"), first_row("--under GET"));
    assert_has(&table("--tree --under render").unwrap(), "100.0%");
    assert_has(&table("--by thread").unwrap(), "  checker ");
    assert_has(&table("--under nobody").unwrap_err(), "no task is named \"nobody\"");
    assert_has(&table("--by tag:client").unwrap_err(), "has the tag \"client\"");
    assert_has(&table("--by colour").unwrap_err(), "write sub, thread, process");
    assert_has(&table("--sort allocs").unwrap_err(), "perfmark::Allocator");
}

#[test]
fn groups_that_cover_only_the_timeline_say_so() {
    isolated(&[("PERFMARK_OUT", "run.perfmark"), ("PERFMARK_KEEP", "last")], || serve(2000));
    assert_has(&summary(&["run.perfmark", "--by", "thread"]).unwrap(), "only the tasks on the timeline");
    assert!(
        !summary(&["run.perfmark", "--by", "process"]).unwrap().contains("only the tasks on the timeline")
    );
}

#[test]
fn calls_that_are_too_deep_for_the_tree_are_not_dropped() {
    fn descend(levels: u32) {
        let _task = task!("level");
        if levels > 0 { descend(levels - 1) } else { leaf() }
    }
    leaf();
    descend(600);
    let summary = mine().summary();
    assert_eq!(calls(&summary.callers("leaf").unwrap()), [(0, "(no task)", 1), (0, "(other)", 1)]);
    assert_eq!(calls(&summary.under("leaf").unwrap()), [(0, "(other)", 1), (0, "leaf", 1)]);
}
