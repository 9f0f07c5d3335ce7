//! `PERFMARK_STREAM`: all marks go to files while the program runs.

mod common;

use common::figures::*;
use common::program::Program;
use common::*;
use perfmark::{Outcome, Trace, dump, task};
use std::time::Duration;

const STREAM: (&str, &str) = ("PERFMARK_STREAM", "stream");
const SMALL: (&str, &str) = ("PERFMARK_STREAM_SIZE", "2MiB");

fn streamed() -> Trace {
    Trace::open(folder().join("stream")).unwrap()
}

/// Slowly enough for the stream to keep up on a busy machine.
fn paced_leaves(thousands: usize) {
    for _ in 0..thousands {
        leaves(1000);
        std::thread::sleep(ms(1));
    }
}

#[test]
fn a_stream_has_what_the_whole_run_has() {
    let size = ("PERFMARK_STREAM_SIZE", "4MiB");
    isolated(
        &[STREAM, size, ("PERFMARK_KEEP", "all"), ("PERFMARK_CLOCK", "os"), ("PERFMARK_BUFFER", "16k")],
        || {
            let mut program = Program::new(7, true);
            for _ in 0..5 {
                (0..1500).for_each(|_| program.step());
                std::thread::sleep(ms(250));
            }
            program.finish();
            dump().save("whole.perfmark").unwrap();
        },
    );
    let (stream, whole) = (streamed(), Trace::open(folder().join("whole.perfmark")).unwrap());
    assert!(files_in("stream").len() > 1 && stream.lost_marks() == 0);
    assert_eq!(stream.to_string(), whole.to_string());
    assert_same_figures(&stream.summary(), &whole.summary());
}

#[test]
fn over_its_cap_the_oldest_files_go_and_their_marks_are_counted() {
    isolated(&[STREAM, SMALL], || {
        let _run = task!("run");
        std::thread::spawn(|| leaves(10_000)).join().unwrap();
        paced_leaves(600);
    });
    let bytes: u64 = files_in("stream").iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!((512 << 10..=2 << 20).contains(&bytes), "{bytes}");
    let trace = streamed();
    let missing = 2 * (610_000 - trace.named("leaf").count() as u64);
    assert!(missing > 0 && missing.abs_diff(trace.lost_marks()) <= 1, "{missing} {}", trace.lost_marks());
    assert_eq!(only(&trace, "run").outcome(), Outcome::Finished);
    assert_has(&notices(&trace), "PERFMARK_STREAM_SIZE");
    assert_eq!(trace.summary().site("leaf").unwrap().calls, 610_000);
}

#[test]
fn clear_takes_nothing_from_a_stream() {
    isolated(&[STREAM], || (0..20).for_each(|_| (paced_leaves(5), perfmark::clear()).1));
    assert_eq!(streamed().count("leaf").unwrap(), 100_000);
}

#[test]
fn a_killed_process_leaves_all_but_its_last_moment_also_of_quiet_threads() {
    let mut run = child(|| {
        let _hung = task!("hung", id = 3);
        leaves(2);
        std::thread::spawn(|| {
            loop {
                paced_leaves(1);
            }
        });
        std::thread::sleep(Duration::MAX);
    });
    let mut running = run.envs([STREAM]).spawn().unwrap();
    let is_old_enough = |trace: &Trace| trace.end() > ms(1000);
    eventually(|| Trace::open(folder().join("stream")).ok().filter(is_old_enough));
    running.kill().unwrap();
    running.wait().unwrap();

    let file = files_in("stream").pop().unwrap();
    let bytes = std::fs::read(&file).unwrap();
    // A kill may come in the middle of a batch.
    for len in [bytes.len(), bytes.len() - 24, bytes.len() - 5000] {
        std::fs::write(&file, &bytes[..len]).unwrap();
        let trace = streamed();
        let hung = only(&trace, "hung");
        assert_eq!(format!("{hung:?}"), "Task(hung id=3 [unfinished])");
        assert!(hung.children().count() == 2 && hung.duration() > ms(300) && trace.lost_marks() == 0);
        assert_eq!(trace.notices().len(), 1);
        assert_has(&notices(&trace), "was killed or still runs");
    }
}

#[test]
fn a_folder_that_fails_for_a_while_gives_a_counted_gap_and_stops_no_thread() {
    let stderr = isolated(&[STREAM, ("PERFMARK_TOTALS", "off")], || {
        let _run = task!("run");
        paced_leaves(20);
        eventually(|| Trace::open("stream").ok()?.count("leaf").ok().filter(|&count| count == 20_000));
        std::fs::rename("stream", "earlier").and_then(|()| std::fs::write("stream", "in the way")).unwrap();
        paced_leaves(100);
        std::thread::sleep(ms(1500));
        std::fs::remove_file("stream").unwrap();
        paced_leaves(20);
    });
    assert_eq!(stderr.matches("cannot write the stream").count(), 1, "{stderr}");
    let trace = Trace::open_all(["earlier", "stream"].map(|name| folder().join(name))).unwrap();
    assert_eq!(trace.lost_marks(), 2 * (140_000 - trace.named("leaf").count() as u64));
    assert_has(&notices(&trace), "writing fell behind or failed");
    assert_eq!(only(&trace, "run").outcome(), Outcome::Finished);
}

#[test]
fn a_dash_is_no_folder() {
    let stderr = isolated(&[("PERFMARK_STREAM", "-")], leaf);
    assert_has(&stderr, "a stream goes to a folder");
    assert!(!folder().join("-").exists());
}
