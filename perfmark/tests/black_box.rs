//! Rings in a file that outlives the process.
#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod common;

use common::*;
use perfmark::{Trace, task, traced};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

const BLACKBOX: (&str, &str) = ("PERFMARK_BLACKBOX", "box");

fn newest() -> Trace {
    Trace::open(files_in("box").last().unwrap()).unwrap()
}

fn label(number: u64) -> String {
    format!("{number}-{}", "x".repeat(number as usize % 40))
}

#[traced(tag = "number", tags(label = label(number)))]
fn step(number: u64) {
    leaf();
}

fn check_steps(trace: &Trace) {
    for thread in trace.threads() {
        let steps = trace.named("step").filter(|step| step.thread() == thread && !step.start_is_lost());
        let mut last = None;
        for step in steps {
            let number = step.tag("number").unwrap().as_u64().unwrap();
            assert_eq!(step.tag("label").unwrap(), label(number));
            assert!(last.replace(number).is_none_or(|last| last + 1 == number), "{number}");
            assert_eq!(format!("{:?}", step.parent().unwrap()), "Task(run name=\"entry\" [unfinished])");
        }
    }
}

#[test]
fn every_kill_leaves_a_whole_file_with_the_last_reported_step() {
    let mut run = child(|| {
        let work = |reports: bool| {
            let _task = task!("run", name = "entry");
            for number in 0.. {
                step(number);
                if reports && number % 64 == 0 {
                    // In one write, so that a kill cannot cut the line.
                    std::io::stderr().write_all(format!("{number}\n").as_bytes()).unwrap();
                }
            }
        };
        (0..2).for_each(|_| _ = std::thread::spawn(move || work(false)));
        std::thread::Builder::new()
            .name("reporter".into())
            .spawn(move || work(true))
            .unwrap()
            .join()
            .unwrap();
    });
    run.envs([BLACKBOX, ("PERFMARK_BUFFER", "16k")]);
    let mut random = Random(6);
    for round in 0..if cfg!(target_arch = "x86_64") { 200 } else { 10 } {
        let mut victim = run.spawn().unwrap();
        let mut reports = BufReader::new(victim.stderr.take().unwrap())
            .lines()
            .map(|line| line.unwrap().parse::<u64>().unwrap());
        let first = reports.next().unwrap();
        if round % 10 == 0 {
            check_steps(&newest());
            assert_has(&newest().notices()[0], "still running");
        }
        std::thread::sleep(Duration::from_micros(random.below(10_000)));
        victim.kill().unwrap();
        victim.wait().unwrap();

        let (trace, reported) = (newest(), reports.last().unwrap_or(first));
        check_steps(&trace);
        let last = trace.named("step").filter(|step| step.thread().name() == "reporter").last().unwrap();
        assert!((reported..=reported + 64).contains(&last.tag("number").unwrap().as_u64().unwrap()));
        assert_has(&trace.notices()[0], "killed or crashed");
    }
    assert_eq!(files_in("box").len(), 9, "the newest and eight old ones");
}

#[test]
fn a_crash_shows_what_each_thread_was_inside_and_a_restart_keeps_it() {
    for signal in [libc::SIGSEGV, libc::SIGABRT] {
        let mut crash = child(|| {
            let mut future = Box::pin(perfmark::task_async!("waiting", id = 2; std::future::pending::<()>()));
            futures_lite::future::block_on(futures_lite::future::poll_once(&mut future));
            let _tasks = (task!("outer", id = 1), task!("inner"));
            let signal = std::env::var("SIGNAL").unwrap().parse().unwrap();
            unsafe { (libc::signal(signal, libc::SIG_DFL), libc::raise(signal)) };
        });
        assert!(!crash.envs([BLACKBOX]).env("SIGNAL", signal.to_string()).output().unwrap().status.success());
    }
    let files: Vec<_> = files_in("box");
    assert_eq!(files.len(), 2);
    for file in files {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let stacks = Trace::open(file).unwrap().stacks();
        for part in ["is inside", "outer id=1", "inner", "pending futures", "waiting id=2", file!()] {
            assert_has(&stacks, part);
        }
    }
}

#[test]
fn short_threads_reuse_rings_and_count_what_that_loses() {
    isolated(&[BLACKBOX], || (0..100).for_each(|_| std::thread::spawn(leaf).join().unwrap()));
    let trace = newest();
    assert_eq!(trace.named("leaf").count() as u64 * 2 + trace.lost_marks(), 200);
    assert!(files_in("box")[0].metadata().unwrap().len() < 10 << 20);
    assert_has(&trace.notices()[0], "that exited");
}

#[test]
fn an_unusable_folder_gives_one_line_and_recording_in_memory() {
    let stderr = isolated(&[("PERFMARK_BLACKBOX", "/dev/null/box")], || {
        leaf();
        assert_tree("leaf");
    });
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
    assert_has(&stderr, "recording in memory");
}

#[test]
fn a_file_that_cannot_grow_gives_one_line_and_says_what_it_lacks() {
    let stderr = isolated(&[BLACKBOX], || {
        unsafe {
            libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 800_000, rlim_max: 800_000 })
        };
        leaf();
        (0..3).for_each(|_| std::thread::spawn(leaf).join().unwrap());
        assert_eq!(perfmark::dump().count("leaf").unwrap(), 4);
    });
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
    assert_has(&newest().notices().join("\n"), "no room for 3 threads");
}

#[test]
fn a_file_that_takes_over_the_descriptor_is_left_alone() {
    let stderr = isolated(&[BLACKBOX], || {
        leaf();
        let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        let mut ours =
            descriptors.filter(|entry| entry.path().read_link().is_ok_and(|to| to == files_in("box")[0]));
        let number = ours.next().unwrap().file_name().to_str().unwrap().parse().unwrap();
        let hosts = std::fs::File::create("host.dat").unwrap();
        unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&hosts), number) };
        std::thread::spawn(leaf).join().unwrap();
    });
    assert_eq!(folder().join("host.dat").metadata().unwrap().len(), 0);
    assert_has(&stderr, "the program closed its descriptor");
}
