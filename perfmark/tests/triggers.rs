//! Snapshots of slow calls, panics and signals, and saving at exit.
#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod common;

use common::*;
use futures_lite::future::{block_on, poll_once, yield_now};
use perfmark::{Outcome, Trace, task, traced};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::Duration;

const SNAPSHOTS: (&str, &str) = ("PERFMARK_SNAPSHOTS", "snapshots");

fn saved() -> Vec<Trace> {
    files_in("snapshots").iter().filter_map(|file| Trace::open(file).ok()).collect()
}

#[traced(tag = "id", slow = "20ms")]
fn query(id: u64, children: usize) {
    leaves(children);
    spin(ms(21));
}

#[traced(slow = Duration::from_secs(600))]
fn quick() {}

#[test]
fn a_slow_call_is_caught_although_the_ring_laps_during_and_after_it() {
    isolated(&[SNAPSHOTS], || {
        let next = listen();
        quick();
        query(7, 170_000);
        leaves(170_000);
        let snapshot = next();
        let task = snapshot.task().unwrap();
        assert_eq!(format!("{task:?}"), "Task(query id=7)");
        assert!(task.duration() > ms(20) && task.children().count() > 10_000);
        assert!(
            snapshot.reason().starts_with("query took ")
                && snapshot.reason().ends_with("over its limit of 20.0 ms")
        );
        assert_has(&snapshot.trace().notices()[0], "it covers the last");
        assert_eq!(snapshot.path().unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    });
    let [trace] = &saved()[..] else { panic!() };
    assert!(trace.summary().to_string().starts_with("(snapshot: query took"));
    assert_has(&trace.notices()[0], "it covers the last");
}

#[test]
fn a_slow_future_keeps_its_tags_and_start_however_it_ends() {
    #[traced(tag = "ending", slow = "10ms")]
    async fn request(ending: &str) {
        yield_now().await;
        assert_ne!(ending, "panicked");
    }
    isolated(&[], || {
        let next = listen();
        for ending in ["finished", "cancelled", "panicked"] {
            let mut future = Box::pin(request(ending));
            block_on(poll_once(&mut future));
            leaves(100_000);
            spin(ms(11));
            match ending {
                "cancelled" => drop(future),
                _ => _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| block_on(future))),
            }
            let snapshot = std::iter::repeat_with(&next)
                .find(|snapshot| snapshot.reason().starts_with("request took"))
                .unwrap();
            let task = snapshot.task().unwrap();
            assert_eq!(task.tag("ending").unwrap(), ending);
            assert!(
                task.outcome().to_string() == ending && task.duration() > ms(10) && !task.tags_are_lost()
            );
        }
    });
}

#[test]
fn a_slow_future_keeps_its_links_although_its_first_poll_is_overwritten() {
    #[traced]
    async fn ask(id: u64) {
        std::thread::spawn(perfmark::linked!("job", id, move || ())).join().unwrap();
        yield_now().await;
    }
    #[traced(tag = "id", slow = "10ms")]
    async fn request(id: u64, calls: usize) {
        leaves(calls);
        drop(task!("sibling"));
        std::thread::spawn(perfmark::linked!("own job", id, move || ())).join().unwrap();
        ask(id).await;
    }
    isolated(&[SNAPSHOTS], || {
        let next = listen();
        let _outer = task!("outer");
        // Of a long poll, only its own marks are kept.
        for (id, calls, jobs) in [(0, 0, 1), (1, 1000, 0)] {
            let mut future = Box::pin(request(id, calls));
            block_on(poll_once(&mut future));
            leaves(50_000);
            spin(ms(11));
            block_on(future);
            let snapshot = next();
            let (task, caused) =
                (snapshot.task().unwrap(), snapshot.trace().caused_by(snapshot.task().unwrap()));
            assert_eq!(task.parent().unwrap().name(), "outer");
            assert_eq!(only(&caused, "own job").tag("id"), task.tag("id"));
            assert_eq!((caused.named("job").count(), caused.named("sibling").count()), (jobs, jobs));
            assert_eq!(notices(snapshot.trace()).contains("it covers the whole call"), calls == 0);
        }
    });
    let trace = Trace::open(folder().join("snapshots")).unwrap();
    assert_eq!(trace.named("request").map(|task| task.linked_to().count()).collect::<Vec<_>>(), [1, 1]);
    let missing = 2 * (101_000 - trace.named("leaf").count() as u64);
    assert!((missing..missing + 10).contains(&trace.lost_marks()), "{} {missing}", trace.lost_marks());
}

#[test]
fn a_panic_is_saved_before_the_earlier_hook_even_if_that_aborts() {
    let output = child(|| {
        std::panic::set_hook(Box::new(|_| {
            eprintln!("earlier hook");
            std::process::abort()
        }));
        let _task = task!("doomed", id = 3);
        panic!("out of luck");
    })
    .envs([SNAPSHOTS])
    .output()
    .unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    assert_has(&String::from_utf8_lossy(&output.stderr), "earlier hook");
    assert_has(&saved()[0].notices()[0], "out of luck");
    assert_has(&saved()[0].stacks(), "doomed id=3");
}

#[test]
fn a_chosen_signal_and_a_call_take_snapshots() {
    let stderr = isolated(&[("PERFMARK_SIGNAL", "sigusr2")], || {
        let next = listen();
        let _task = task!("open");
        unsafe { libc::raise(libc::SIGUSR2) };
        assert_eq!(next().reason(), format!("signal {}", libc::SIGUSR2));
        perfmark::snapshot("by hand");
        let snapshot = next();
        assert_eq!(
            (snapshot.reason(), snapshot.task().unwrap().name(), snapshot.path()),
            ("by hand", "open", None)
        );
    });
    assert_eq!(stderr, "");
}

#[test]
fn a_storm_waits_for_no_handler_is_limited_and_is_counted() {
    isolated(&[], || {
        let ((release, blocked), (sender, skipped)) = (mpsc::channel::<()>(), mpsc::channel());
        perfmark::on_snapshot(move |snapshot| {
            _ = blocked.recv();
            sender.send((snapshot.reason() == "last", snapshot.skipped())).unwrap();
            panic!("a handler's panic harms nobody");
        });
        (0..5000).for_each(|_| perfmark::snapshot("storm"));
        drop(release);
        std::thread::sleep(ms(1100));
        perfmark::snapshot("last");
        let (mut taken, mut refused) = (0, 0);
        for (is_last, count) in skipped {
            refused += count;
            if is_last {
                break;
            }
            taken += 1;
        }
        assert!(taken + refused == 5000 && (10..30).contains(&taken), "{taken} {refused}");
    });
}

#[test]
fn pending_snapshots_are_written_at_exit_and_the_cap_deletes_only_our_oldest() {
    let foreign = ["notes.txt", "snapshot-00000000000000000001-1.perfmark"]
        .map(|name| folder().join("snapshots").join(name));
    isolated(&[SNAPSHOTS, ("PERFMARK_SNAPSHOTS_SIZE", "660KiB")], || {
        std::fs::create_dir("snapshots").unwrap();
        foreign.iter().for_each(|file| std::fs::write(file, vec![b'x'; 2 << 20]).unwrap());
        // Each file has about 190 KiB, however fast the clock is.
        (0..1200).for_each(|_| perfmark::event!("filler", text = "x".repeat(218)));
        (0..8).for_each(|number| perfmark::snapshot(format!("number {number}")));
    });
    let reasons: Vec<String> = saved().iter().map(|trace| trace.notices()[0].clone()).collect();
    assert_eq!(reasons, ["snapshot: number 5", "snapshot: number 6", "snapshot: number 7"]);
    assert!(foreign.iter().all(|file| file.exists()));
}

#[test]
fn ctrl_c_and_sigterm_save_the_trace_and_still_end_the_process() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let mut run = child(|| {
            // A shell that runs the tests in the background makes them ignore SIGINT.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            let _task = task!("interrupted");
            unsafe { libc::raise(std::env::var("SIGNAL").unwrap().parse().unwrap()) };
            std::thread::sleep(Duration::from_secs(60));
        });
        let file = folder().join(format!("{signal}.perfmark"));
        let status =
            run.env("PERFMARK_OUT", &file).env("SIGNAL", signal.to_string()).output().unwrap().status;
        assert_eq!(status.signal(), Some(signal));
        assert_eq!(only(&Trace::open(file).unwrap(), "interrupted").outcome(), Outcome::Unfinished);
    }
}

#[test]
fn a_program_that_handles_sigterm_keeps_it_whoever_came_first() {
    static HANDLED: AtomicBool = AtomicBool::new(false);
    static EARLIER: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    extern "C" fn chaining_handler(signal: i32) {
        if let Some(&earlier @ 2..) = EARLIER.get() {
            unsafe { std::mem::transmute::<usize, extern "C" fn(i32)>(earlier)(signal) };
        }
        HANDLED.store(true, SeqCst);
    }
    for marks_before in ["0", "1"] {
        isolated(&[("PERFMARK_OUT", "run.perfmark"), ("MARKS", marks_before)], || {
            leaves(std::env::var("MARKS").unwrap().parse().unwrap());
            EARLIER
                .set(unsafe { libc::signal(libc::SIGTERM, chaining_handler as *const () as usize) })
                .unwrap();
            leaf();
            unsafe { libc::raise(libc::SIGTERM) };
            std::thread::sleep(ms(200));
            assert!(HANDLED.load(SeqCst));
            drop(task!("shut down"));
        });
        assert_eq!(Trace::open(folder().join("run.perfmark")).unwrap().count("shut down").unwrap(), 1);
    }
}

#[test]
fn sigterm_ends_the_process_although_the_handler_never_returns() {
    let mut run = child(|| {
        perfmark::on_snapshot(|_| {
            unsafe { libc::kill(libc::getpid(), libc::SIGTERM) };
            std::thread::sleep(Duration::MAX);
        });
        perfmark::snapshot("stuck");
        std::thread::sleep(Duration::from_secs(60));
        std::process::abort();
    });
    assert_eq!(
        run.env("PERFMARK_OUT", "run.perfmark").output().unwrap().status.signal(),
        Some(libc::SIGTERM)
    );
    assert!(folder().join("run.perfmark").exists());
}

#[test]
fn a_second_sigterm_or_a_deadline_ends_a_process_whose_save_blocks() {
    for (signals, says) in [("2", ""), ("1", "saving makes no progress")] {
        let mut run = child(|| {
            unsafe { (libc::alarm(60), libc::mkfifo(c"unread.perfmark".as_ptr(), 0o600)) };
            leaf();
            for _ in 0..std::env::var("SIGNALS").unwrap().parse().unwrap() {
                unsafe { libc::raise(libc::SIGTERM) };
                std::thread::sleep(ms(200));
            }
            std::thread::sleep(Duration::MAX);
        });
        let output = run.env("PERFMARK_OUT", "unread.perfmark").env("SIGNALS", signals).output().unwrap();
        assert_eq!(output.status.signal(), Some(libc::SIGTERM));
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(stderr.contains(says) && stderr.contains("perfmark") != says.is_empty(), "{stderr}");
    }
}

#[test]
fn a_signal_without_an_armed_trigger_gets_a_warning() {
    let stderr = isolated(&[("PERFMARK_SIGNAL", "USR1")], || {
        (0..2).for_each(|_| std::thread::spawn(leaf).join().unwrap())
    });
    assert_eq!(stderr.matches("no trigger is armed").count(), 1, "{stderr}");
}

#[test]
fn panics_are_caught_although_the_first_mark_came_during_one() {
    struct MarksOnDrop;
    impl Drop for MarksOnDrop {
        fn drop(&mut self) {
            leaf();
        }
    }
    isolated(&[SNAPSHOTS], || {
        eventually(|| {
            _ = std::panic::catch_unwind(|| {
                let _marks = MarksOnDrop;
                panic!("again");
            });
            saved().pop()
        });
    });
}

#[test]
fn a_snapshot_shows_all_threads_as_they_were_at_the_trigger() {
    isolated(&[], || {
        let ((release, blocked), (sender, snapshots)) = (mpsc::channel::<()>(), mpsc::channel());
        perfmark::on_snapshot(move |snapshot| {
            sender.send(snapshot).unwrap();
            _ = blocked.recv();
        });
        let on_another_thread = |mark: fn()| std::thread::spawn(mark).join().unwrap();
        leaf();
        perfmark::snapshot("keeps the worker busy");
        snapshots.recv().unwrap();
        on_another_thread(|| drop(task!("before")));
        perfmark::snapshot("now");
        on_another_thread(|| drop(task!("after")));
        drop(release);
        assert_eq!(snapshots.recv().unwrap().trace().to_string(), "(snapshot: now)\nbefore\nleaf\n");
    });
}
