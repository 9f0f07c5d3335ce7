//! Reading many files as one trace, and files as they arrive: piped, joined, or copied while written.

mod common;

use common::*;
use futures_lite::future::{block_on, pending, poll_once};
use perfmark::{Outcome, Trace, linked, task, task_async, traced};
use std::fs;
use std::io::{Read, Write};
use std::path::PathBuf;

fn save(name: &str) -> PathBuf {
    let path = folder().join(name);
    mine().save(&path).unwrap();
    path
}

#[traced(tag = "id", slow = "1ms")]
fn call(id: usize) {
    std::thread::spawn(linked!("job", id, move || spin(ms(2)))).join().unwrap();
}

#[test]
fn a_folder_of_snapshots_has_each_call_once_with_its_links_and_the_true_loss() {
    isolated(&[("PERFMARK_SNAPSHOTS", "snapshots")], || {
        let (sender, saved) = std::sync::mpsc::channel();
        perfmark::on_snapshot(move |_| _ = sender.send(()));
        let open = task!("open");
        let mut waiting = Box::pin(task_async!("waiting", slow = "1h"; pending::<()>()));
        block_on(poll_once(&mut waiting));
        for (id, calls) in [100, 30_000, 100, 5000, 30_000].into_iter().enumerate() {
            leaves(calls);
            block_on(poll_once(&mut waiting));
            call(id);
            saved.recv().unwrap();
        }
        std::mem::forget((open, waiting));
    });
    let trace = Trace::open(folder().join("snapshots")).unwrap();
    assert_eq!((trace.named("call").count(), notices(&trace).matches("snapshot: call took").count()), (5, 5));
    for call in trace.named("call") {
        let jobs: Vec<_> = call.linked_to().map(|job| job.tag("id")).collect();
        assert_eq!(jobs, [call.tag("id")]);
    }
    assert_eq!(notices(&trace).matches("it covers the whole call").count(), 5);
    assert_eq!(only(&trace, "open").outcome(), Outcome::Unfinished);
    assert_eq!(only(&trace, "waiting").outcome(), Outcome::Unfinished);
    let missing = 2 * (65_200 - trace.named("leaf").count() as u64);
    assert!((missing..missing + 10).contains(&trace.lost_marks()), "{} {missing}", trace.lost_marks());
}

#[test]
fn a_bad_file_in_a_folder_is_named_and_skipped() {
    leaf();
    save("good.perfmark");
    fs::write(folder().join("bad.perfmark"), "not a trace").unwrap();
    let trace = Trace::open(folder()).unwrap();
    assert_eq!(trace.named("leaf").count(), 1);
    ["skipped", "bad.perfmark"].into_iter().for_each(|part| assert_has(&notices(&trace), part));
    assert!(trace.count("leaf").is_err());

    assert!(Trace::open_all(files_in("")).is_err(), "a file that is asked for by name must open");
    fs::remove_file(folder().join("good.perfmark")).unwrap();
    assert_has(&Trace::open(folder()).unwrap_err().to_string(), "bad.perfmark");
}

#[test]
#[cfg(unix)]
fn a_link_to_nothing_in_a_folder_is_named() {
    save("good.perfmark");
    std::os::unix::fs::symlink("nowhere", folder().join("gone.perfmark")).unwrap();
    assert_has(&notices(&Trace::open(folder()).unwrap()), "gone.perfmark");
}

#[test]
fn advice_is_for_its_own_process_however_far_apart_the_files_are() {
    isolated(&[], || {
        leaves(30_000);
        perfmark::dump().save("lapped.perfmark").unwrap();
    });
    let alone = notices(&Trace::open(folder()).unwrap());
    fs::write(folder().join("old.perfmark"), include_bytes!("files/v1-black-box.perfmark")).unwrap();
    leaf();
    save("later.perfmark");
    assert_has(&notices(&Trace::open(folder()).unwrap()), &alone);
}

#[test]
fn a_snapshot_of_an_open_task_is_judged_as_of_its_time() {
    isolated(&[("PERFMARK_SNAPSHOTS", "snapshots")], || {
        let (sender, saved) = std::sync::mpsc::channel();
        perfmark::on_snapshot(move |_| _ = sender.send(()));
        let _open = task!("open");
        perfmark::snapshot("early");
        saved.recv().unwrap();
        leaves(50_000);
        perfmark::dump().save("snapshots/later.perfmark").unwrap();
    });
    assert_has(
        &notices(&Trace::open(folder().join("snapshots")).unwrap()),
        "early; it covers the whole call",
    );
}

#[test]
fn marks_that_were_cleared_between_two_files_are_missed() {
    isolated(&[], || {
        let in_thread = || std::thread::spawn(leaf).join().unwrap();
        for (between, is_whole) in [((|| ()) as fn(), true), (leaf, false), (in_thread, false)] {
            leaf();
            perfmark::dump().save("before.perfmark").unwrap();
            between();
            perfmark::clear();
            leaf();
            perfmark::dump().save("after.perfmark").unwrap();
            perfmark::clear();

            let both = Trace::open_all(["before.perfmark", "after.perfmark"]).unwrap();
            both.caused_by_this_thread().save("mine.perfmark").unwrap();
            for trace in [both, Trace::open("mine.perfmark").unwrap()] {
                assert_eq!(trace.count("leaf").ok(), is_whole.then_some(2));
                assert_eq!(notices(&trace).contains("clear() dropped marks"), !is_whole);
            }
        }
    });
}

#[test]
fn a_trace_narrowed_to_a_task_of_another_dump_cannot_be_counted_once_saved() {
    leaf();
    perfmark::dump().caused_by(only(&mine(), "leaf")).save(folder().join("foreign.perfmark")).unwrap();
    assert_has(&Trace::open(folder()).unwrap().count("leaf").unwrap_err().to_string(), "another dump");
}

fn black_box_and_file() -> [Vec<u8>; 2] {
    let variables = [("PERFMARK_BLACKBOX", "box"), ("PERFMARK_BUFFER", "16k")];
    isolated(&variables, || leaves(3));
    drop(task!("in the file"));
    [files_in("box").remove(0), save("file.perfmark")].map(|path| fs::read(path).unwrap())
}

#[test]
#[cfg(target_os = "linux")]
fn joined_files_open_from_a_disk_and_through_a_pipe() {
    use std::os::fd::AsRawFd;
    let [black_box, file] = black_box_and_file();
    let old = include_bytes!("files/v1-black-box.perfmark").to_vec();
    // It was copied while a second ring was added.
    let ring = &black_box[black_box.len() - (16 + 1024 + (16 << 10) + 16)..];
    let growing = [&black_box[..], &ring[..16], &[0; 4096]].concat();
    for parts in [[&black_box, &file, &old], [&old, &growing, &file], [&file, &old, &black_box]] {
        let joined = [parts, parts].concat().into_iter().flatten().copied().collect::<Vec<u8>>();
        fs::write(folder().join("joined"), &joined).unwrap();
        let (reader, mut writer) = std::io::pipe().unwrap();
        let writing = std::thread::spawn(move || writer.write_all(&joined).unwrap());
        for path in [format!("/dev/fd/{}", reader.as_raw_fd()).into(), folder().join("joined")] {
            let trace = Trace::open(path).unwrap();
            assert_eq!(["leaf", "in the file", "serve"].map(|name| trace.named(name).count()), [3, 1, 1]);
        }
        writing.join().unwrap();
    }
}

#[traced(tag = "number")]
fn numbered(number: u64) {
    leaf();
}

#[test]
#[cfg(target_os = "linux")]
fn a_black_box_that_was_copied_while_written_has_only_true_tasks() {
    isolated(&[("PERFMARK_BLACKBOX", "box")], || {
        let mut numbers = 0..;
        for calls_between_reads in [0, 3, 100, 700, 20_000] {
            numbers.by_ref().take(20_000).for_each(numbered);
            let mut live = fs::File::open(&files_in("box")[0]).unwrap();
            let mut copy = fs::File::create("copy.perfmark").unwrap();
            while std::io::copy(&mut (&mut live).take(64 << 10), &mut copy).unwrap() > 0 {
                numbers.by_ref().take(calls_between_reads).for_each(numbered);
            }

            let trace = Trace::open("copy.perfmark").unwrap();
            let whole: Vec<_> = trace.named("numbered").filter(|call| !call.start_is_lost()).collect();
            let number = |call: &perfmark::Task<'_>| call.tag("number").unwrap().as_u64().unwrap();
            assert!(whole.windows(2).all(|pair| number(&pair[0]) + 1 == number(&pair[1])));
            assert!(whole.iter().all(|call| call.outcome() == Outcome::Finished));
            assert!(whole.iter().skip(1).all(|call| call.children().count() == 1));
            match calls_between_reads {
                0..=100 => assert!(whole.len() > 4000, "{}", whole.len()),
                _ => assert_has(&notices(&trace), "the copy is torn"),
            }

            let both = Trace::open_all(["copy.perfmark".into(), files_in("box").remove(0)]).unwrap();
            let shown = 2 * both.tasks().count() as u64;
            let written = 5 * numbers.start;
            assert!(both.lost_marks() + shown <= written, "{} of {written}", both.lost_marks());
        }
    });
}

/// At one of these depths, the innermost task is the first child of the first one that a checkpoint has
/// no room for.
#[test]
fn a_task_too_deep_for_a_checkpoint_is_not_taken_to_go_on() {
    isolated(&[("PERFMARK_BUFFER", "4k")], || {
        let nest = |depth: usize| {
            let around: Vec<_> = (0..depth).map(|_| task!("around")).collect();
            let innermost = task!("innermost");
            let before = save("before.perfmark");
            drop(innermost);
            let other = task!("other");
            leaves(500);
            let trace = Trace::open_all([before, save("after.perfmark")]).unwrap();
            trace.last(trace.end()).save(folder().join("part.perfmark")).unwrap();
            for trace in [trace, Trace::open(folder().join("part.perfmark")).unwrap()] {
                let innermost = only(&trace, "innermost");
                assert_eq!((innermost.outcome(), innermost.children().count()), (Outcome::Unknown, 0));
                let parents = trace.named("leaf").filter_map(|leaf| leaf.parent());
                assert_eq!(parents.filter(|parent| parent.name() == "around").count(), 0, "{trace}");
            }
            std::mem::forget((other, around));
        };
        (10..24).for_each(|depth| std::thread::spawn(move || nest(depth)).join().unwrap());
    });
}
