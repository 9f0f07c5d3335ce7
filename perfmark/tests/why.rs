//! `why` and `list`, apart from the causes that `planted.rs` plants.
#![cfg(feature = "cli")]

mod common;

use common::program::Program;
use common::*;
use perfmark::{StepKind, Task, Trace, linked, task, traced};
use serde_json::Value;
use std::time::Duration;

fn perfmark(arguments: &str) -> Result<String, String> {
    let output = command(env!("CARGO_BIN_EXE_perfmark")).args(arguments.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn json(arguments: &str) -> Value {
    serde_json::from_str(&perfmark(&format!("{arguments} --json")).unwrap()).unwrap()
}

#[test]
fn the_steps_of_any_path_follow_each_other_and_sum_to_the_duration() {
    let seeds = std::env::var("SEEDS").map_or(24, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let variables = [
            ("SEED", &*seed.to_string()),
            ("PERFMARK_BUFFER", ["4k", "16k", "1m"][seed % 3]),
            ("PERFMARK_CAUSES", ["on", "on", "on", "off"][seed % 4]),
        ];
        isolated(&variables, || {
            let seed: u64 = std::env::var("SEED").unwrap().parse().unwrap();
            let mut program = Program::new(seed, seed % 5 == 4);
            (0..400).for_each(|_| program.step());
            let trace = perfmark::dump();
            std::mem::forget(program);
            let mut checked = 0;
            for task in trace.tasks().filter(|task| task.name() != "leaf").take(300) {
                let (why, mut end) = (task.why(), Duration::ZERO);
                for step in why.path() {
                    assert_eq!(step.start(), end, "seed {seed}: {why}");
                    end += step.duration();
                }
                assert_eq!(end, why.duration(), "seed {seed}: {why}");

                assert!(
                    end == task.duration() || task.polls() > 0 && end > task.duration(),
                    "seed {seed}: {why}"
                );
                assert_has(&why.to_string(), &why.sentence());
                checked += 1;
            }
            assert!(checked > 0 || seed % 5 == 4);
        });
    }
}

#[traced(tag = "id", tag = "user", slow = "100ms")]
fn handle(id: u64, user: &str, millis: u64) {
    // No `join`: on a busy machine a thread may take so long to exit that nothing ties the wait to its job.
    let (job, (done, is_done)) = (linked!("job", move || query(millis)), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        job();
        done.send(())
    });
    is_done.recv().unwrap();
}

#[traced]
fn query(millis: u64) {
    std::thread::sleep(ms(millis));
}

/// A join is inferred only if the waiter goes on within 5 ms, and a busy machine may not let it. Such a run is made again.
fn was_joined_promptly_by(waiter: Task<'_>, work: Task<'_>) -> bool {
    let end = |task: Task<'_>| task.start() + task.duration();
    end(waiter).saturating_sub(end(work)) < ms(4)
}

fn was_joined_promptly(work: Task<'_>) -> bool {
    was_joined_promptly_by(work.parent().unwrap(), work)
}

fn record_incidents(causes: &str) {
    let run = || {
        _ = std::fs::remove_dir_all("snapshots");
        (0..20).for_each(|id| handle(id, "usual", 2));
        handle(20, "the first", 600);
        std::thread::scope(|scope| {
            (21..24).for_each(|id| _ = scope.spawn(move || handle(id, "\u{1b}[2J", 250)))
        });
        std::thread::sleep(ms(100));
        perfmark::snapshot("by hand");
        if !perfmark::dump().named("job").filter(|job| job.duration() > ms(100)).all(was_joined_promptly) {
            eprintln!("disturbed");
        }
    };
    let variables = [("PERFMARK_SNAPSHOTS", "snapshots"), ("PERFMARK_CAUSES", causes)];
    eventually(|| (!isolated(&variables, run).contains("disturbed")).then_some(()));
}

#[test]
fn without_causes_it_follows_links_and_says_what_the_setting_adds() {
    record_incidents("off");
    let trace = Trace::open(folder().join("snapshots")).unwrap();
    let why = trace.trigger().unwrap().why();
    assert_eq!(why.task().tag("id").unwrap(), 20);
    let cause = why.cause();
    assert_eq!((cause.kind(), cause.task().name()), (StepKind::Running, "query"), "{why}");
    assert!(cause.total() >= ms(600) && (ms(2)..ms(100)).contains(&cause.median().unwrap()), "{why}");
    assert_has(&why.sentence(), "it spent in handle > job > query");
    assert_has(&why.sentence(), "may also have been blocked");
    assert_has(&why.to_string(), "PERFMARK_CAUSES=on would");
    let usual = trace.named("handle").min_by_key(|task| task.duration()).unwrap().why();
    assert!(usual.sentence().starts_with("it was no slower than usual; "), "{usual}");
    assert_eq!(perfmark("why snapshots").unwrap().lines().next(), why.to_string().lines().next());
}

#[test]
fn a_call_is_chosen_by_name_and_tags() {
    record_incidents("on");
    let chosen = |flags: &str| {
        let task = &json(&format!("why snapshots {flags}"))["task"];
        format!("{} {}", task["name"], task["tags"]["id"])
    };
    assert_eq!(chosen("--task handle"), "\"handle\" 20");
    assert_eq!(chosen("--task query"), "\"query\" null");
    assert_eq!(chosen("--tag id=22"), "\"handle\" 22");
    assert_eq!(chosen("--task handle --tag user=\"usual\" --tag id=3"), "\"handle\" 3");
    assert!(!perfmark("why snapshots --tag id=22").unwrap().contains('\u{1b}'));

    assert_has(&perfmark("why snapshots --task handel").unwrap_err(), "no task is named handel");
    assert_has(&perfmark("why snapshots --task handle --tag id=99").unwrap_err(), "has the tag id=99");
    assert_has(&perfmark("why snapshots --tag id").unwrap_err(), "such as id=7");
}

#[test]
fn list_has_a_line_for_each_incident() {
    record_incidents("on");
    let listed = json("list snapshots");
    let incidents = listed["incidents"].as_array().unwrap();
    let brief = |one: &Value| format!("{} {} {}", one["task"], one["calls"], one["cause"]["task"]);
    assert_eq!(
        incidents.iter().map(brief).collect::<Vec<_>>(),
        [r#""handle" 1 "query""#, r#""handle" 3 "query""#, "null 1 null"]
    );
    let text = perfmark("list snapshots").unwrap();
    assert!(text.lines().count() == 4 && !text.contains('\u{1b}'), "{text}");
    assert_has(text.lines().nth(1).unwrap(), "handle id=20 user=\"the first\"");
    assert_has(text.lines().last().unwrap(), "by hand");
}

#[test]
fn calls_that_are_slow_at_once_in_different_places_are_two_incidents() {
    #[traced(slow = "100ms")]
    fn serve(step: fn(u64)) {
        step(300);
    }
    isolated(&[("PERFMARK_SNAPSHOTS", "snapshots")], || {
        (0..20).for_each(|_| serve(|_| ()));
        let render = |millis| drop((task!("render"), std::thread::sleep(ms(millis))));
        std::thread::scope(|scope| [query, query, render].map(|step| _ = scope.spawn(move || serve(step))));
    });
    let listed = json("list snapshots");
    let brief = |one: &Value| format!("{} {}", one["calls"], one["cause"]["task"]);
    let mut incidents: Vec<_> = listed["incidents"].as_array().unwrap().iter().map(brief).collect();
    incidents.sort();
    assert_eq!(incidents, [r#"1 "render""#, r#"2 "query""#]);
}

#[test]
fn a_trace_without_triggers_asks_for_a_name() {
    isolated(&[("PERFMARK_OUT", "run.perfmark")], || query(1));
    assert!(Trace::open(folder().join("run.perfmark")).unwrap().trigger().is_none());
    assert_has(&perfmark("why run.perfmark").unwrap_err(), "--task NAME");
    assert_has(&perfmark("why run.perfmark --task query").unwrap(), "no usual call to compare");
    assert_has(&perfmark("list run.perfmark").unwrap(), "no incidents");
}

#[test]
fn time_that_the_ring_has_lost_is_unknown() {
    isolated(&[], || {
        drop((task!("long"), query(300), leaves(20_000)));
        let trace = perfmark::dump();
        let why = only(&trace, "long").why();
        assert_eq!((why.cause().kind(), why.cause().by().is_none()), (StepKind::Unknown, true), "{why}");
        assert_has(&why.to_string(), "PERFMARK_BUFFER");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn causes_last_through_files_streams_and_narrowing() {
    let variables =
        [("PERFMARK_CAUSES", "on"), ("PERFMARK_OUT", "run.perfmark"), ("PERFMARK_STREAM", "stream")];
    isolated(&variables, || {
        drop((task!("start"), std::thread::sleep(ms(700))));
        query(900);
        futures_lite::future::block_on(perfmark::task_async!("yields"; futures_lite::future::yield_now()));
    });
    perfmark("export run.perfmark --last 1200ms -o part.perfmark").unwrap();
    for input in ["run.perfmark", "stream", "part.perfmark"] {
        assert_eq!(json(&format!("why {input} --task query"))["cause"]["kind"], "blocked", "{input}");
        let summary = json(&format!("summary {input}"));
        let causes = summary["causes"].as_array().unwrap();
        let figure =
            |name: &str, key: &str| causes.iter().find(|row| row["name"] == name).unwrap()[key].as_u64();
        assert!(figure("query", "blocked_ns") > Some(800_000_000), "{input}: {summary}");
        assert!(figure("yields", "ready_ns") > Some(0), "{input}: {summary}");
        assert_has(&perfmark(&format!("summary {input}")).unwrap(), "preempted");
    }
}

#[cfg(target_os = "linux")]
fn push_out_of_the_schedulers_record() {
    (0..5000).for_each(|_| std::thread::sleep(Duration::from_micros(20)));
}

#[test]
#[cfg(target_os = "linux")]
fn a_usual_sleep_is_no_cause_although_the_schedulers_record_lacks_the_other_calls() {
    #[traced]
    fn serve(extra: u64) {
        query(150);
        drop((task!("compute"), spin(ms(extra))));
    }
    isolated(&[("PERFMARK_CAUSES", "on")], || {
        (0..7).for_each(|_| serve(0));
        push_out_of_the_schedulers_record();
        serve(110);
        let trace = perfmark::dump();
        let why = trace.named("serve").last().unwrap().why();
        assert_eq!(why.cause().task().name(), "compute", "{why}");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn slow_calls_give_no_median_although_the_schedulers_record_has_only_them() {
    #[traced]
    fn serve(millis: u64) {
        query(millis);
    }
    isolated(&[("PERFMARK_CAUSES", "on")], || {
        (0..20).for_each(|_| serve(2));
        push_out_of_the_schedulers_record();
        serve(600);
        serve(300);
        let trace = perfmark::dump();
        let why = trace.named("serve").last().unwrap().why();
        let cause = why.cause();
        assert_eq!((cause.kind(), cause.task().name()), (StepKind::Blocked, "query"), "{why}");
        assert!(cause.median().is_none_or(|median| median < ms(100)), "{why}");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_usual_sleep_is_no_cause_although_it_is_longer_in_the_calls_that_the_schedulers_record_has() {
    #[traced]
    fn serve(asleep: u64, busy: u64) {
        std::thread::sleep(ms(asleep));
        spin(ms(busy));
    }
    isolated(&[("PERFMARK_CAUSES", "on")], || {
        (0..5).for_each(|_| serve(300, 0));
        push_out_of_the_schedulers_record();
        serve(400, 0);
        serve(400, 380);
        let trace = perfmark::dump();
        let why = trace.named("serve").last().unwrap().why();
        assert_ne!(why.cause().kind(), StepKind::Blocked, "{why}");
    });
}

#[test]
fn calls_inside_a_stuck_one_are_usual_although_marks_before_them_are_lost() {
    #[traced(slow = "350ms")]
    fn request(millis: u64) {
        drop((task!("upload"), std::thread::sleep(ms(250))));
        query(millis);
    }
    #[traced(stuck = "400ms")]
    fn connection() {
        [0, 0, 0, 0, 0, 200].into_iter().for_each(request);
    }
    isolated(&[("PERFMARK_SNAPSHOTS", "snapshots")], || {
        leaves(50_000);
        connection();
    });
    let why = json("why snapshots --task request");
    assert_eq!(why["cause"]["task"], "query", "{why}");
}

#[test]
fn calls_that_only_their_own_snapshots_kept_are_not_usual() {
    #[traced(slow = "250ms")]
    fn frame(millis: u64) {
        leaves(20_000);
        query(millis);
    }
    isolated(&[("PERFMARK_SNAPSHOTS", "snapshots")], || {
        for (earlier, millis) in [700, 700, 400].into_iter().enumerate() {
            (0..3).for_each(|_| frame(0));
            frame(millis);
            eventually(|| (files_in("snapshots").len() > earlier).then_some(()));
        }
    });
    let listed = json("list snapshots");
    let causes = listed["incidents"].as_array().unwrap().iter().map(|one| &one["cause"]["task"]);
    assert_eq!(Vec::from_iter(causes), ["query"; 3], "{listed}");
    assert!(!listed.to_string().contains("no slower than usual"), "{listed}");
}

#[test]
fn a_usual_step_is_no_cause_although_only_slow_calls_are_kept() {
    #[traced(slow = "700ms")]
    fn frame(slow_step: fn(u64), millis: u64) {
        leaves(20_000);
        drop((task!("upload"), std::thread::sleep(ms(500))));
        slow_step(millis);
    }
    isolated(&[("PERFMARK_SNAPSHOTS", "snapshots")], || {
        frame(|millis| std::thread::sleep(ms(millis)), 300);
        eventually(|| files_in("snapshots").pop());
        frame(query, 480);
    });
    let why = json("why snapshots");
    assert!(why["cause"]["task"] == "query" && why["median_ns"].is_null(), "{why}");
}

#[test]
fn a_waker_that_sent_many_links_is_named() {
    isolated(&[("PERFMARK_CAUSES", "on")], || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let (reply, replied) = tokio::sync::oneshot::channel();
        let client = runtime.spawn(perfmark::task_async!("client"; replied));
        runtime.spawn(perfmark::task_async!("server"; async {
            tokio::time::sleep(ms(20)).await;
            (0..100).for_each(|_| _ = perfmark::link!());
            reply.send(())
        }));
        runtime.block_on(client).unwrap().unwrap();
        let trace = perfmark::dump();
        assert_eq!(only(&trace, "client").why().cause().by().unwrap().name(), "server");
    });
}

#[test]
fn futures_nested_deeper_than_the_walk_looks_give_a_short_path() {
    #[traced]
    async fn nest(depth: u32) {
        if depth == 0 { _ = smol::Timer::after(ms(200)).await } else { Box::pin(nest(depth - 1)).await }
    }
    isolated(&[("PERFMARK_BUFFER", "4m")], || {
        let deep = std::thread::Builder::new().stack_size(64 << 20);
        deep.spawn(|| smol::block_on(nest(1010))).unwrap().join().unwrap();
        let trace = perfmark::dump();
        let why = trace.named("nest").next().unwrap().why();
        assert_eq!(why.cause().kind(), StepKind::Waiting, "{why}");
        assert!(why.path().len() < 10_000);
    });
}

#[test]
fn a_call_that_never_ended_names_its_work_that_did_not_either() {
    isolated(&[], || {
        let (started, has_started) = std::sync::mpsc::channel();
        let mut call = Box::pin(perfmark::task_async!("call"; async move {
            std::thread::spawn(perfmark::linked!("report", move || {
                let _task = perfmark::task!("add_up");
                started.send(()).unwrap();
                std::thread::sleep(ms(60_000));
            }));
            std::future::pending::<()>().await
        }));
        futures_lite::future::block_on(futures_lite::future::poll_once(&mut call));
        has_started.recv().unwrap();
        let trace = perfmark::dump();
        assert_has(
            &only(&trace, "call").why().to_string(),
            "had not ended either: call > report > add_up, after ",
        );
    });
}

#[test]
fn a_detour_that_only_slow_calls_take_is_the_cause_however_often_it_happens() {
    #[perfmark::traced]
    fn fetch(is_cached: bool) {
        if !is_cached {
            let _miss = perfmark::task!("miss");
            std::thread::sleep(ms(60));
        }
        leaf();
    }
    (0..50).for_each(|index| fetch(index % 10 != 0));
    let trace = mine();
    let misses = trace.named("miss").map(|miss| miss.parent().unwrap().why().cause().task().name());
    assert_eq!(Vec::from_iter(misses), ["miss"; 5]);
}

#[test]
fn linked_work_is_followed_into_the_work_that_it_waits_for_in_turn() {
    let run = || {
        let inner = async { tokio::task::spawn_blocking(linked!("crunch", || spin(ms(150)))).await };
        let outer = async { tokio::spawn(perfmark::linked_async!("middle", inner)).await };
        tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(perfmark::task_async!("whole"; outer))
            .unwrap()
            .unwrap();
        let trace = mine();
        ["crunch", "middle"].iter().all(|name| was_joined_promptly(only(&trace, name))).then_some(trace)
    };
    // Alone in its trace, so that it has no usual call beside it.
    isolated(&[], || {
        let trace = eventually(|| (perfmark::clear(), run()).1);
        let why = only(&trace, "whole").why();
        assert_eq!(why.cause().task().name(), "crunch", "{why}");
    });
}

/// The call queues 200 jobs of 2 ms for one worker, and one for another, and then does `rest` with a way to wait for them all.
fn cause_beside_a_backlog(rest: fn(std::sync::mpsc::Receiver<()>)) -> String {
    let (queue, jobs) = std::sync::mpsc::channel::<Box<dyn FnOnce() + Send>>();
    let (done, is_done) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        jobs.into_iter().for_each(|job| job());
        done.send(())
    });
    let call = task!("call");
    (0..200).for_each(|_| queue.send(Box::new(linked!("log", || std::thread::sleep(ms(2))))).unwrap());
    drop(queue);
    std::thread::spawn(linked!("metric", || ()));
    rest(is_done);
    drop(call);
    let trace = perfmark::dump();
    let why = only(&trace, "call").why();
    eprintln!("{why}");
    why.cause().task().name().into()
}

#[test]
fn a_backlog_that_nobody_waits_for_is_not_blamed() {
    for causes in ["on", "off"] {
        isolated(&[("PERFMARK_CAUSES", causes)], || {
            assert_eq!(cause_beside_a_backlog(|_| query(200)), "query")
        });
    }
}

#[test]
fn a_backlog_that_is_waited_for_is_blamed() {
    isolated(&[], || {
        let cause = eventually(|| {
            perfmark::clear();
            let cause = cause_beside_a_backlog(|is_done| {
                let _never_received = [(); 3].map(|()| perfmark::link!());
                is_done.recv().unwrap()
            });
            perfmark::dump().named("log").last().is_some_and(was_joined_promptly).then_some(cause)
        });
        assert_eq!(cause, "log");
    });
}

#[test]
fn a_join_of_jobs_that_overlap_on_one_thread_is_no_backlog() {
    #[traced]
    async fn fetch(link: perfmark::Link, millis: u64) {
        perfmark::link!(link);
        tokio::time::sleep(ms(millis)).await
    }
    isolated(&[], || {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap();
        let cause = eventually(|| {
            perfmark::clear();
            let call = task!("call");
            let _never_received = [(); 3].map(|()| perfmark::link!());
            // The last to end is not the last to begin.
            let links = [(); 6].map(|()| perfmark::link!());
            let jobs = runtime.spawn(async move {
                for link in &links[2..] {
                    fetch(*link, 40).await;
                }
                tokio::join!(fetch(links[0], 30), fetch(links[1], 5));
            });
            runtime.block_on(jobs).unwrap();
            drop(call);
            let trace = perfmark::dump();
            let call = only(&trace, "call");
            let cause = call.why().cause().task().name().to_owned();
            trace.named("fetch").any(|job| was_joined_promptly_by(call, job)).then_some(cause)
        });
        assert_eq!(cause, "fetch");
    });
}
