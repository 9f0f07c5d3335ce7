//! Totals: every call is counted, however few marks survive.

mod common;

use common::figures::*;
use common::program::Program;
use common::*;
use futures_lite::future::{block_on, pending, poll_once, yield_now};
use perfmark::raw::{Generation, MarkRecorder, Name, OwnedRecorder};
use perfmark::{Config, Outcome, Summary, Trace, dump, event, linked, task, task_async, totals, traced};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const ON: (&str, &str) = ("PERFMARK_TOTALS", "on");
/// On the OS clock, totals and a dump agree to the nanosecond.
const BOTH: [(&str, &str); 4] =
    [ON, ("PERFMARK_KEEP", "all"), ("PERFMARK_CLOCK", "os"), ("PERFMARK_BUFFER", "8k")];

fn calls(summary: &Summary, name: &str) -> u64 {
    summary.site(name).map_or(0, |row| row.calls)
}

#[test]
fn totals_equal_the_summary_of_the_same_run_kept_whole() {
    // For a longer search, set SEEDS.
    let seeds = std::env::var("SEEDS").map_or(if NATIVE { 30 } else { 4 }, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let clock = ("PERFMARK_CLOCK", ["os", "auto"][seed % 2]);
        isolated(&[&BOTH[..], &[clock, ("SEED", &seed.to_string())]].concat(), || {
            let seed: u64 = std::env::var("SEED").unwrap().parse().unwrap();
            eprintln!("seed {seed}");
            let (mut program, mut random) = (Program::new(seed, seed % 4 >= 2), Random(!seed));
            for _ in 0..4 {
                (0..random.below(500)).for_each(|_| program.step());
                let [before, so_far, after] = [dump().summary(), totals(), dump().summary()];
                assert_eq!(counts(&so_far), counts(&before));
                for row in so_far.sites() {
                    let [least, most] = [&before, &after].map(|whole| whole.site(&row.name).unwrap().total);
                    let slack = if seed.is_multiple_of(2) {
                        Duration::ZERO
                    } else {
                        most / 100 + Duration::from_nanos(row.calls)
                    };
                    assert!(
                        row.total + slack >= least && row.total <= most + slack,
                        "{row:?} {least:?} {most:?}"
                    );
                }
            }
            program.finish();
            assert_eq!(dump().lost_marks(), 0);
            if seed.is_multiple_of(2) {
                let next = listen();
                assert_same_figures(&totals(), &dump().summary());
                // It has only the rings, so its flame graph is that of the totals.
                perfmark::snapshot("now");
                assert_eq!(stacks(next().trace()), stacks(&dump()));
            }
        });
    }
}

#[traced(tag = "id", err)]
fn attempt(id: u64) -> Result<(), &'static str> {
    assert_ne!(id % 10, 3);
    if id.is_multiple_of(5) { Err("refused") } else { Ok(()) }
}

#[test]
fn errors_panics_cancellations_events_and_sub_names_are_counted() {
    isolated(&BOTH, || {
        std::panic::set_hook(Box::new(|_| ()));
        for id in 0..1000_u64 {
            _ = std::panic::catch_unwind(|| attempt(id));
            let _call = task!("rpc", sub: &format!("method {}", id % 40));
            event!("retry", sub: ["once", "again"][id as usize % 2]);
            block_on(poll_once(task_async!("waiting", id; pending::<()>())));
            drop(task_async!("never polled", id; async {}));
        }
        _ = std::panic::take_hook();
        let summary = totals();
        assert_same_figures(&summary, &dump().summary());
        let attempt = summary.site("attempt").unwrap();
        assert_eq!((attempt.calls, attempt.errors, attempt.panics), (1000, 200, 100));
        assert_eq!(
            (summary.site("waiting").unwrap().cancellations, calls(&summary, "never polled")),
            (1000, 0)
        );
        let sub_names = &summary.site("rpc").unwrap().sub_names;
        let pooled = sub_names.iter().find(|row| row.name.is_none()).unwrap();
        assert_eq!((sub_names.len(), pooled.calls), (33, 200));
        let table = format!("{summary:#}");
        ["errors  panics  cancelled", "  .method 31 ", "  .(other) ", "retry.again    500"]
            .iter()
            .for_each(|part| assert_has(&table, part));
        assert!(!summary.to_string().contains("errors"));
    });
}

#[test]
fn guards_that_outlive_their_parents_and_raw_marks_are_counted() {
    isolated(&BOTH, || {
        for _ in 0..300 {
            let outer = task!("outer");
            let inner = task!("inner", kept = true);
            drop(outer);
            leaves(3);
            drop(inner);
        }
        let (recorder, generation) = (OwnedRecorder::new("device"), Generation::current().unwrap());
        let zero = perfmark::raw::Storage::now();
        std::thread::sleep(ms(1));
        for step in 0..500 {
            recorder.start_at(
                generation,
                Name::new(["copy", "kernel"][step as usize % 2]),
                zero + 1000 * step,
            );
            recorder.stop_at(generation, None, zero + 1000 * step + step);
        }
        assert_same_figures(&totals(), &dump().summary());
    });
}

#[traced(tag = "id")]
async fn request(id: u64) -> Duration {
    let start = Instant::now();
    for _ in 0..3 {
        leaves(2);
        tokio::task::yield_now().await;
    }
    if id == 700 {
        tokio::time::sleep(ms(1000)).await;
    }
    tokio::task::spawn_blocking(linked!("job", || leaves(1))).await.unwrap();
    start.elapsed()
}

#[test]
fn a_service_on_tokio_agrees_with_its_own_timers() {
    isolated(&[ON], || {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_time().build().unwrap();
        let client = |first: u64| async move {
            let mut times = Vec::new();
            for id in (first..20_000).step_by(16) {
                times.push(tokio::spawn(request(id)).await.unwrap());
            }
            times
        };
        let clients: Vec<_> = (0..16).map(|first| runtime.spawn(client(first))).collect();
        let times: Vec<Duration> =
            clients.into_iter().flat_map(|client| runtime.block_on(client).unwrap()).collect();
        let trace = dump();
        for summary in [totals(), trace.summary()] {
            assert_eq!(
                ["request", "job", "leaf"].map(|name| calls(&summary, name)),
                [20_000, 20_000, 140_000]
            );
            let row = summary.site("request").unwrap();
            assert_eq!((row.partial, summary.links()[0].count, summary.lost_marks()), (0, 20_000, 0));
            assert_eq!(format!("{:?}", row.slowest()), "Task(request id=700)");
            let own: Duration = times.iter().sum();
            assert!(own.mul_f64(0.99) <= row.total && row.total <= own.mul_f64(1.2), "{own:?} {row:?}");
        }
        assert!(trace.lost_marks() > 0);
        assert_has(&trace.summary().to_string(), "(the figures are totals of the whole run");
        assert!(stacks(&trace).iter().any(|line| line.starts_with("request;job;leaf ")));
        assert!(
            calls(&trace.last(Duration::MAX).summary(), "leaf") < 140_000,
            "a narrowed trace has its own tasks"
        );
    });
}

#[test]
fn reading_them_while_threads_record_counts_each_call_once() {
    static STOP: AtomicBool = AtomicBool::new(false);
    isolated(&[ON, ("PERFMARK_BUFFER", "4k")], || {
        let work = || {
            let _always = task!("always");
            let mut rounds = 0;
            while !STOP.load(Relaxed) {
                block_on(task_async!("round"; async { (leaves(3), yield_now().await, leaves(2)).0 }));
                rounds += 1;
            }
            rounds
        };
        let threads = [(); 3].map(|()| std::thread::spawn(work));
        eventually(|| (calls(&totals(), "always") == 3).then_some(()));
        let mut before = 0;
        for _ in 0..if NATIVE { 300 } else { 30 } {
            let summary = totals();
            let [rounds, leaves] = ["round", "leaf"].map(|name| calls(&summary, name));
            assert!(calls(&summary, "always") == 3 && rounds >= before, "{summary}");
            assert!((5 * rounds.saturating_sub(3)..=5 * rounds).contains(&leaves), "{summary}");
            before = rounds;
        }
        STOP.store(true, Relaxed);
        let rounds: u64 = threads.map(|thread| thread.join().unwrap()).iter().sum();
        assert_eq!(["round", "leaf"].map(|name| calls(&totals(), name)), [rounds, 5 * rounds]);
    });
}

#[test]
fn clear_begins_them_anew() {
    isolated(&BOTH, || {
        let mut waiting = Box::pin(task_async!("waiting", id = 1; yield_now()));
        block_on(poll_once(&mut waiting));
        let around = task!("around");
        std::thread::spawn(|| leaves(5000)).join().unwrap();
        leaves(5003);
        perfmark::clear();
        assert!(totals().sites().is_empty());
        leaves(700);
        drop(around);
        block_on(waiting);
        let summary = totals();
        assert_eq!(counts(&summary), counts(&dump().summary()));
        assert_eq!((calls(&summary, "leaf"), summary.site("around").unwrap().partial), (700, 1));
        assert_eq!(summary.site("around").unwrap().total, dump().summary().site("around").unwrap().total);
    });
}

#[test]
fn they_say_when_they_are_off_or_began_late() {
    isolated(&[], || {
        leaves(100_000);
        assert_has(
            &totals().to_string(),
            "not totals but the figures of a dump, since PERFMARK_TOTALS is not on",
        );
        Config::new().totals(true).install().unwrap();
        leaves(100_000);
        assert_eq!(calls(&totals(), "leaf"), 100_000);
        assert_has(&dump().summary().to_string(), " on, with percentiles");
        assert_has(&Config::new().totals(false).install().unwrap_err().to_string(), "cannot set totals");
    });
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn memory_is_bounded_whatever_the_recursion_and_the_names() {
    #[traced]
    fn left(path: u32, depth: u32) {
        descend(path, depth);
    }

    #[traced]
    fn right(path: u32, depth: u32) {
        descend(path, depth);
    }

    fn descend(path: u32, depth: u32) {
        if depth > 0 {
            [left, right][path as usize % 2](path / 2, depth - 1);
        }
    }

    isolated(&[ON], || {
        let mut random = Random(1);
        (0..20_000).for_each(|_| descend(random.below(1 << 30) as u32, 30));
        (0..100_000).for_each(|id| _ = task!("named", sub: &id.to_string()));
        let mut deep: Vec<_> = (0..70_000).map(|_| task!("deep")).collect();
        while deep.pop().is_some() {}
        leaves(5);
        assert!(memory("VmHWM") < 64 << 20, "{}", memory("VmHWM"));

        let summary = totals();
        assert_eq!(calls(&summary, "left") + calls(&summary, "right"), 600_000);
        let deep = summary.site("deep").unwrap();
        assert_eq!((calls(&summary, "named"), deep.calls, deep.unknown), (100_000, 70_000, 70_000 - 65_535));
        let lines = stacks(&dump());
        assert!(
            lines.iter().any(|line| line.contains(";(other) "))
                && lines.iter().any(|line| line.starts_with("leaf "))
        );
    });
}

#[test]
fn a_file_keeps_them_and_a_dash_prints_them() {
    let run = || {
        let hung = Box::leak(Box::new(Box::pin(task_async!("hung", id = 4; pending::<()>()))));
        block_on(poll_once(hung));
        drop((task!("early", id = 9), spin(ms(5))));
        leaves(200_000);
    };
    let stderr = isolated(&[("PERFMARK_OUT", "run.perfmark"), ("PERFMARK_KEEP", "last")], run);
    assert_has(&stderr, "its totals have every call");
    let summary = Trace::open(folder().join("run.perfmark")).unwrap().summary();
    assert_eq!(calls(&summary, "leaf"), 200_000);
    let [early, hung] = ["early", "hung"].map(|name| summary.site(name).unwrap().slowest());
    assert_eq!(format!("{early:?} {hung:?}"), "Task(early id=9) Task(hung id=4 [unfinished])");
    assert!(
        early.duration() > ms(4)
            && hung.outcome() == Outcome::Unfinished
            && hung.duration() > early.duration()
    );

    let table = isolated(&[("PERFMARK_OUT", "-")], run);
    assert!(table.lines().any(|line| line.starts_with("leaf ") && line.contains(" 200,000 ")), "{table}");
    assert!(!folder().join("-").exists());
}

#[test]
fn totals_that_began_late_do_not_replace_a_trace_that_has_more() {
    isolated(&[], || {
        leaves(50_000);
        Config::new().totals(true).install().unwrap();
        leaves(10);
        let trace = dump();
        assert_eq!(calls(&trace.summary(), "leaf"), trace.named("leaf").count() as u64);
        leaves(50_000);
        assert_eq!(calls(&dump().summary(), "leaf"), 50_010);
    });
}

#[test]
fn a_link_between_recorders_is_matched_whichever_is_read_first() {
    isolated(&[ON], || {
        let (receiver, sender) = (OwnedRecorder::new("receiver"), OwnedRecorder::new("sender"));
        for (recorder, name, id) in [(&sender, "send", 5), (&receiver, "receive", -5)] {
            recorder.start(Generation::current().unwrap(), Name::new(name));
            recorder.link(Generation::current().unwrap(), id);
            recorder.stop(Generation::current().unwrap(), None);
        }
        drop(receiver);
        assert_eq!(totals().links().len(), 1);
    });
}

#[test]
fn a_mark_that_is_dated_ahead_is_not_taken_for_a_reset_of_the_counter() {
    isolated(&[ON], || {
        let outer = task!("outer");
        let ahead = perfmark::raw::Storage::now() + 1_000_000_000;
        perfmark::raw::ThreadRecorder.event_at(Generation::current().unwrap(), Name::new("soon"), ahead);
        drop(outer);
        let [total, of_trace] =
            [totals(), dump().summary()].map(|summary| summary.site("outer").unwrap().total);
        assert!(total.abs_diff(of_trace) < ms(300), "{total:?} against {of_trace:?}");
    });
}
