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

#[test]
fn changed_bytes_may_spoil_the_trace_but_never_harm_the_host() {
    use std::os::unix::fs::FileExt;
    isolated(&[BLACKBOX, ("PERFMARK_BUFFER", "4k"), ("PERFMARK_KEEP", "all")], || {
        let _open = task!("open", text = "restated at each checkpoint");
        let file = std::fs::File::options().write(true).open(&files_in("box")[0]).unwrap();
        let len = file.metadata().unwrap().len();
        let mut random = Random(11);
        for round in 0..3000 {
            // Half of them hit the ring's header, and the rest its slots.
            let from_end = if round % 2 == 0 { 4096 + 16 + random.below(1024) } else { random.below(4096) };
            let word = [u64::MAX, 0, u32::MAX.into(), random.below(1 << 40)][random.below(4) as usize];
            file.write_all_at(&word.to_le_bytes(), len - 8 - from_end / 8 * 8).unwrap();
            (0..random.below(40)).for_each(step);
            if round % 50 == 0 {
                _ = perfmark::dump().summary();
                perfmark::clear();
            }
        }
    });
}

#[test]
fn after_a_burst_of_threads_the_file_stops_growing() {
    isolated(&[BLACKBOX, ("PERFMARK_BUFFER", "4k")], || {
        let all = std::sync::Barrier::new(100);
        std::thread::scope(|scope| {
            let burst: Vec<_> = (0..100).map(|_| scope.spawn(|| (leaf(), all.wait()))).collect();
            burst.into_iter().for_each(|thread| _ = thread.join());
        });
        let len = files_in("box")[0].metadata().unwrap().len();
        (0..300).for_each(|_| std::thread::spawn(leaf).join().unwrap());
        assert_eq!(files_in("box")[0].metadata().unwrap().len(), len);
    });
    assert_eq!(newest().named("leaf").count() as u64 * 2 + newest().lost_marks(), 800);
}

/// The emulator cannot fork a threaded process.
#[cfg(target_arch = "x86_64")]
mod forks {
    use super::*;
    use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

    #[test]
    fn a_killed_process_is_dead_although_its_child_lives() {
        let mut run = child(|| {
            leaf();
            if unsafe { libc::fork() } == 0 {
                eprintln!("the child runs");
                _ = std::io::stdin().read_line(&mut String::new());
                unsafe { libc::_exit(0) };
            }
            unsafe { libc::raise(libc::SIGKILL) };
        });
        let mut parent = run.envs([BLACKBOX]).stdin(std::process::Stdio::piped()).spawn().unwrap();
        let _keeps_the_child_alive = parent.stdin.take();
        BufReader::new(parent.stderr.take().unwrap()).lines().next();
        parent.wait().unwrap();
        assert_has(&newest().notices()[0], "was killed or crashed, or ended with _exit after a fork");
    }

    #[test]
    fn a_process_is_alive_although_it_forked_and_closed_its_descriptors() {
        isolated(&[BLACKBOX], || {
            leaf();
            if unsafe { libc::fork() } == 0 {
                unsafe { libc::_exit(0) };
            }
            unsafe { libc::wait(std::ptr::null_mut()) };
            (3..100).for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
            assert_has(&newest().notices()[0], "still running");
        });
    }

    #[test]
    fn workers_that_end_by_exit_push_out_no_crash() {
        let mut run = child(|| {
            let _task = task!("crash of a server");
            for worker in 0..if std::env::var_os("CRASH").is_some() { std::process::abort() } else { 30 } {
                if unsafe { libc::fork() } == 0 {
                    let _crash = (worker == 0).then(|| task!("crash of a worker"));
                    leaf();
                    unsafe { libc::_exit(0) };
                }
                unsafe { libc::wait(std::ptr::null_mut()) };
            }
        });
        assert!(!run.envs([BLACKBOX]).env("CRASH", "").output().unwrap().status.success());
        succeeds(run.env_remove("CRASH"));
        let all = Trace::open(folder().join("box")).unwrap();
        assert_eq!(["crash of a server", "crash of a worker"].map(|name| all.named(name).count()), [2, 1]);
        assert_has(&newest().notices()[0], "a forked process that ended with _exit");
        assert_eq!(files_in("box").len(), 10);
    }

    #[test]
    #[cfg_attr(not(target_arch = "x86_64"), ignore = "the emulator hangs in a daemon")]
    fn a_daemons_crash_outlasts_its_launchers_and_its_workers() {
        let mut run = child(|| {
            leaf();
            unsafe { libc::daemon(1, 1) };
            let crashes = std::env::var_os("CRASH").is_some();
            drop(crashes.then(|| task!("before the crash")));
            leaf();
            for _ in 0..3 {
                if unsafe { libc::fork() } == 0 {
                    let _task = task!("worker");
                    unsafe { libc::_exit(0) };
                }
                unsafe { libc::wait(std::ptr::null_mut()) };
            }
            if crashes {
                unsafe { libc::raise(libc::SIGKILL) };
            }
        });
        succeeds(run.envs([BLACKBOX]).env("CRASH", ""));
        (0..10).for_each(|_| _ = succeeds(run.env_remove("CRASH")));
        assert_eq!(Trace::open(folder().join("box")).unwrap().named("before the crash").count(), 1);
    }

    #[test]
    fn a_fork_in_a_signal_handler_leaves_the_parents_ring_alone() {
        static IS_CHILD: AtomicBool = AtomicBool::new(false);
        static FORKS: AtomicU32 = AtomicU32::new(0);
        static GO_ON: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
        extern "C" fn on_signal(_: i32) {
            if unsafe { libc::fork() } == 0 {
                IS_CHILD.store(true, Relaxed);
                // It finishes its mark only once the parent has stopped, and closed the pipe.
                let [from, to] = GO_ON.each_ref().map(|descriptor| descriptor.load(Relaxed) as i32);
                unsafe { (libc::close(to), libc::read(from, [0_u8].as_mut_ptr().cast(), 1)) };
            }
            FORKS.fetch_add(1, Relaxed);
        }
        isolated(&[BLACKBOX], || {
            leaf();
            let mut pipe = [0; 2];
            unsafe {
                (libc::pipe(pipe.as_mut_ptr()), libc::signal(libc::SIGUSR1, on_signal as *const () as usize))
            };
            GO_ON.iter().zip(pipe).for_each(|(known, descriptor)| known.store(descriptor as u32, Relaxed));
            let victim = unsafe { libc::pthread_self() };
            let sender = std::thread::spawn(move || {
                for forks in 1..=40 {
                    unsafe { libc::pthread_kill(victim, libc::SIGUSR1) };
                    eventually(|| (FORKS.load(Relaxed) == forks).then_some(()));
                }
            });
            while !IS_CHILD.load(Relaxed) && !sender.is_finished() {
                leaf();
            }
            if IS_CHILD.load(Relaxed) {
                unsafe { libc::_exit(0) };
            }
            let own = files_in("box").remove(0);
            let before = std::fs::read(&own).unwrap();
            unsafe { libc::close(pipe[1]) };
            while unsafe { libc::wait(std::ptr::null_mut()) } > 0 {}
            assert!(std::fs::read(&own).unwrap() == before);
        });
    }
}
