//! Triggers under load: many at once, short of memory, behind a stuck handler, over the folder's cap.
#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod common;

use common::*;
use perfmark::{Trace, traced};
use std::collections::HashSet;
use std::sync::{Arc, Barrier};
use std::time::Duration;

const SNAPSHOTS: (&str, &str) = ("PERFMARK_SNAPSHOTS", "snapshots");
const RING: u64 = 512 << 10;

#[traced(tag = "id", slow = "1ms")]
fn query(id: u64, wait: impl FnOnce()) {
    wait();
}

#[traced(slow = "1ms")]
fn rare() {
    spin(ms(2));
}

/// Threads with full rings. Calling the result makes the first `slow` of them slow at once.
fn crowd(threads: u64, slow: u64) -> impl Fn() {
    let (step, together) =
        (Arc::new(Barrier::new(threads as usize + 1)), Arc::new(Barrier::new(slow as usize)));
    for id in 0..threads {
        let (step, together) = (step.clone(), together.clone());
        let work = move || {
            leaves(17_000);
            step.wait();
            step.wait();
            if id < slow {
                query(id, || _ = (std::thread::sleep(ms(2)), together.wait()));
            }
            std::thread::sleep(Duration::MAX);
        };
        std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap();
    }
    step.wait();
    move || _ = step.wait()
}

fn spare_from_parent() -> u64 {
    std::env::var("SPARE").unwrap().parse().unwrap()
}

fn leave_room(bytes: u64) {
    let limit = memory("VmData") + bytes;
    unsafe { libc::setrlimit(libc::RLIMIT_DATA, &libc::rlimit { rlim_cur: limit, rlim_max: limit }) };
}

fn reasons() -> Vec<String> {
    let traces = files_in("snapshots").into_iter().filter_map(|file| Trace::open(file).ok());
    traces.map(|trace| trace.notices()[0].clone()).collect()
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the emulator's memory is not the program's")]
fn calls_that_are_slow_together_share_their_memory_and_give_it_back() {
    isolated(&[SNAPSHOTS], || {
        let next = listen();
        let stall = crowd(64, 10);
        let before = memory("VmRSS");
        stall();
        let ids: HashSet<u64> =
            (0..10).map(|_| next().task().unwrap().tag("id").unwrap().as_u64().unwrap()).collect();
        assert_eq!(ids, (0..10).collect());
        assert!(memory("VmHWM") - before <= 3 * 64 * RING, "{}", memory("VmHWM") - before);
        eventually(|| (memory("VmRSS") < before + 64 * RING / 8).then_some(()));
    });
    assert_eq!(Trace::open(folder().join("snapshots")).unwrap().named("query").count(), 10);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the emulator ignores memory limits")]
fn short_of_memory_a_snapshot_is_shorter_and_says_so() {
    for spare in ["12", "40"] {
        isolated(&[SNAPSHOTS, ("SPARE", spare)], || {
            let next = listen();
            let stall = crowd(64, 3);
            leave_room(spare_from_parent() << 20);
            stall();
            for snapshot in (0..3).map(|_| next()) {
                assert_eq!(snapshot.task().unwrap().name(), "query");
                assert_has(&notices(snapshot.trace()), "short of memory");
                assert!(!notices(snapshot.trace()).contains("PERFMARK_BUFFER"));
            }
            assert_has(&notices(&perfmark::dump()), "short of memory");
        });
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the emulator ignores memory limits")]
fn with_little_room_no_trigger_thread_end_clear_or_exit_aborts() {
    for kibibytes in [256, 600, 1100, 2100, 2300, 3300, 8000] {
        let room = ("SPARE", &*kibibytes.to_string());
        isolated(&[SNAPSHOTS, ("PERFMARK_OUT", "run.perfmark"), ("PERFMARK_BUFFER", "4MiB"), room], || {
            let fill = || (0..30_000).for_each(|_| perfmark::event!("filler", text = "x".repeat(218)));
            fill();
            let work = move || {
                fill();
                leave_room(spare_from_parent() << 10);
                rare();
            };
            std::thread::spawn(work).join().unwrap();
            if spare_from_parent() == 600 {
                perfmark::clear();
            }
        });
        assert!(Trace::open(folder().join("run.perfmark")).is_ok());
    }
}

#[test]
fn a_slow_call_during_the_last_save_does_not_put_off_the_end() {
    let output = child(|| {
        // Sooner than a save that seems stuck is given up.
        unsafe { libc::alarm(if NATIVE { 4 } else { 60 }) };
        leaves(100_000);
        unsafe { libc::kill(libc::getpid(), libc::SIGTERM) };
        loop {
            rare();
        }
    })
    .envs([SNAPSHOTS, ("PERFMARK_OUT", "run.perfmark")])
    .output()
    .unwrap();
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&output.status), Some(libc::SIGTERM));
    assert_eq!(Trace::open(folder().join("run.perfmark")).unwrap().named("leaf").count(), 100_000);
}

#[test]
fn a_slow_call_in_a_large_ring_is_in_its_file_with_all_inside_it() {
    isolated(&[SNAPSHOTS, ("PERFMARK_BUFFER", "8MiB")], || {
        let next = listen();
        leaves(300_000);
        query(1, || (leaves(100_000), spin(ms(2))).1);
        leaves(10_000);
        let trace = Trace::open(next().path().unwrap()).unwrap();
        assert_eq!(only(&trace, "query").children().count(), 100_000);
        assert_eq!(trace.tasks().last().unwrap().parent(), Some(only(&trace, "query")));
    });
}

#[test]
fn a_stuck_handler_delays_neither_files_nor_a_panic() {
    let output = child(|| {
        // Sooner than a panic or an exit would give up waiting.
        unsafe { libc::alarm(if NATIVE { 9 } else { 60 }) };
        std::panic::set_hook(Box::new(|_| unsafe { libc::_exit(7) }));
        let (is_stuck, stuck) = std::sync::mpsc::channel();
        perfmark::on_snapshot(move |_| _ = (is_stuck.send(()), std::thread::sleep(Duration::MAX)));
        (0..5).for_each(|_| perfmark::snapshot("before"));
        // Otherwise the panic's own snapshot may reach the handler first, and the panic waits for that.
        stuck.recv().unwrap();
        eventually(|| (reasons().len() == 5).then_some(()));
        panic!("the crash");
    })
    .envs([SNAPSHOTS])
    .output()
    .unwrap();
    assert_eq!(output.status.code(), Some(7));
    assert_has(reasons().last().unwrap(), "the crash");
}

#[test]
fn a_busy_site_leaves_room_for_a_rare_one_and_for_its_own_worst_call() {
    isolated(&[], || {
        let next = listen();
        let mut longest = Duration::ZERO;
        for _ in 0..40 {
            let start = std::time::Instant::now();
            query(0, || spin(ms(2)));
            longest = longest.max(start.elapsed());
        }
        rare();
        query(1, || spin(3 * longest));
        let mut calls = std::iter::repeat_with(|| format!("{:?}", next().task().unwrap()));
        assert!(calls.position(|call| call == "Task(rare)").unwrap() < 40);
        assert_eq!(calls.next().unwrap(), "Task(query id=1)");
    });
}

#[test]
fn the_cap_drops_the_dullest_of_a_site_and_keeps_other_sites() {
    isolated(&[SNAPSHOTS, ("PERFMARK_SNAPSHOTS_SIZE", "660KiB")], || {
        let next = listen();
        // Each file has about 190 KiB, so three fit.
        (0..1200).for_each(|_| perfmark::event!("filler", text = "x".repeat(218)));
        rare();
        next();
        for (id, time) in [(0, 2), (1, 1000), (2, 2), (3, 2), (4, 2)] {
            query(id, || std::thread::sleep(ms(time)));
            next();
        }
    });
    let newest_call = |file| format!("{:?}", Trace::open(file).unwrap().tasks().last().unwrap());
    let kept: Vec<String> = files_in("snapshots").into_iter().map(newest_call).collect();
    assert_eq!(kept, ["Task(rare)", "Task(query id=1)", "Task(query id=4)"]);
}

#[test]
fn drafts_of_killed_writers_go_and_those_of_live_ones_stay() {
    let draft = |name: &str| folder().join("snapshots").join(name);
    std::fs::create_dir(draft("")).unwrap();
    let names = [".perfmark-1-1.tmp", ".perfmark-2-1.tmp", ".perfmark-notes.tmp"];
    names.iter().for_each(|name| std::fs::write(draft(name), "half").unwrap());
    let live = std::fs::File::open(draft(names[1])).unwrap();
    live.lock().unwrap();
    mine().save(draft("saved.perfmark")).unwrap();
    assert_eq!(names.map(|name| draft(name).exists()), [false, true, true]);
}
