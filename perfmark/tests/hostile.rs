//! Hosts that do their worst. Each runs in a process of its own.
#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod common;

use common::*;
use perfmark::raw::{Generation, MarkRecorder, Name, ThreadRecorder};
use perfmark::{Format, Outcome, Trace, dump, task, traced};
use std::fmt::{self, Display};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;

#[test]
fn thread_local_destructors_are_recorded_in_either_order() {
    struct Late;
    impl Drop for Late {
        #[traced(name = "destructor")]
        fn drop(&mut self) {}
    }
    thread_local! {
        static LATE: Late = const { Late };
        static GUARD: perfmark::TaskGuard = task!("held by a thread-local");
    }
    isolated(&[], || {
        let bodies: [fn(); 4] = [
            || LATE.with(|_| leaf()),
            || (leaf(), LATE.with(|_| ())).0,
            || LATE.with(|_| ()),
            || GUARD.with(|_| ()),
        ];
        bodies.into_iter().for_each(|body| thread::spawn(body).join().unwrap());
        assert_eq!(dump().count("destructor").unwrap(), 3);
        assert_eq!(only(&dump(), "held by a thread-local").outcome(), Outcome::Finished);
    });
}

/// macOS frees a thread's thread-locals before any key's destructor runs, and a later access finds their
/// initial values.
#[test]
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
fn a_thread_gives_up_its_ring_although_its_thread_locals_are_gone_first() {
    unsafe extern "C" fn reset(program: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> i32 {
        let program = unsafe { &*program };
        let headers = unsafe { std::slice::from_raw_parts(program.dlpi_phdr, program.dlpi_phnum.into()) };
        let image = headers.iter().find(|header| header.p_type == libc::PT_TLS).unwrap();
        let own = program.dlpi_tls_data.cast::<u8>();
        unsafe { own.write_bytes(0, image.p_memsz as usize) };
        unsafe { own.copy_from((program.dlpi_addr + image.p_vaddr) as *const u8, image.p_filesz as usize) };
        1
    }
    unsafe extern "C" fn destructor(_: *mut libc::c_void) {
        unsafe { libc::dl_iterate_phdr(Some(reset), std::ptr::null_mut()) };
    }
    isolated(&[("PERFMARK_MEMORY", "1MiB")], || {
        let mut key = 0;
        assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(destructor)) }, 0);
        let before = memory("VmRSS");
        for _ in 0..100 {
            let work =
                move || (unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) }, leaves(15_000));
            thread::spawn(work).join().unwrap();
        }
        assert!(memory("VmRSS") < before + (10 << 20));
        assert_eq!(2 * dump().tasks().count() as u64 + dump().lost_marks(), 100 * 30_000);
    });
}

#[test]
fn a_c_librarys_destructor_is_recorded_and_what_comes_too_late_is_counted() {
    static KEY: std::sync::OnceLock<libc::pthread_key_t> = std::sync::OnceLock::new();
    unsafe extern "C" fn destructor(rounds: *mut libc::c_void) {
        leaf();
        unsafe { libc::pthread_setspecific(*KEY.wait(), rounds.wrapping_byte_sub(1)) };
    }
    isolated(&[], || {
        // Keys run in the order in which they were made: `std`'s, perfmark's, and then this one.
        thread::spawn(leaf).join().unwrap();
        let mut key = 0;
        assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(destructor)) }, 0);
        KEY.set(key).unwrap();
        let arm =
            move |rounds| _ = unsafe { libc::pthread_setspecific(key, std::ptr::without_provenance(rounds)) };
        thread::Builder::new().name("never marked".into()).spawn(move || arm(1)).unwrap().join().unwrap();
        assert_eq!(dump().count("leaf").unwrap(), 2);
        thread::spawn(move || (leaf(), arm(2)).1).join().unwrap();
        assert_eq!((dump().tasks().count(), dump().lost_marks()), (4, 2));
    });
}

#[test]
fn set_up_waits_for_no_lock_that_traced_code_may_hold() {
    isolated(&[("PERFMARK", "leaf,typo"), ("PERFMARK_SNAPSHOTS", "snapshots")], || {
        unsafe { libc::alarm(60) };
        std::panic::set_hook(Box::new(|_| {
            let _stderr = std::io::stderr().lock();
            thread::spawn(leaf);
            thread::sleep(ms(200));
            leaf();
        }));
        assert!(std::panic::catch_unwind(|| panic!()).is_err());
        eventually(|| (dump().count("leaf").unwrap() == 2).then_some(()));
    });
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the emulator cannot fork a threaded process")]
fn a_guard_from_before_a_fork_ends_none_of_the_childs_tasks() {
    isolated(&[], || {
        let mut inherited = Some(task!("inherited"));
        fork(|| {
            let own = task!("own");
            drop(inherited.take());
            spin(ms(3));
            drop(own);
            assert_tree("inherited [start lost]\n  own");
            assert!(only(&dump(), "own").duration() > ms(2));
        });
        fork(|| {
            perfmark::then!(inherited.as_ref().unwrap(), "next");
            leaves(50_000);
            let trace = dump();
            assert!(trace.named("leaf").all(|leaf| leaf.parent().unwrap().name() == "next"));
            assert!((2 * trace.named("leaf").count() as u64 + trace.lost_marks()).abs_diff(100_001) <= 1);
        });
    });
}

#[test]
fn a_tag_may_panic_recurse_or_never_end() {
    struct Unruly(&'static str);
    impl Display for Unruly {
        #[traced(tags(inner = %Recursing(self.0 == "recurses")))]
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            match self.0 {
                "panics" => panic!("in a tag"),
                "fails" => Err(fmt::Error),
                "endless" => loop {
                    f.write_str("x")?;
                },
                _ => f.write_str("done"),
            }
        }
    }
    struct Recursing(bool);
    impl Display for Recursing {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            if self.0 { Unruly("recurses").fmt(f) } else { Ok(()) }
        }
    }
    isolated(&[], || {
        let endless = format!("{}…", "x".repeat(256));
        for (kind, recorded) in
            [("panics", "<panicked>"), ("fails", ""), ("endless", &endless), ("recurses", "done")]
        {
            drop(task!("tagged", value = %Unruly(kind)));
            assert_eq!(dump().named("tagged").last().unwrap().tag("value").unwrap(), recorded);
        }
    });
}

#[test]
fn a_formatter_that_ignores_errors_runs_to_its_end_and_keeps_its_lock_sound() {
    struct Cache(std::sync::Mutex<u32>);
    impl Display for Cache {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            let mut written = self.0.lock().unwrap();
            (0..300_000).for_each(|_| (_, *written) = (f.write_str("x"), *written + 1));
            Ok(())
        }
    }
    let cache = Cache(0.into());
    drop(task!("tagged", %cache));
    assert_eq!(*cache.0.lock().unwrap(), 300_000);
    assert_eq!(only(&mine(), "tagged").tag("cache").unwrap(), format!("{}…", "x".repeat(256)));
}

#[test]
fn a_signal_handler_may_interrupt_a_write() {
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    static DONE: AtomicBool = AtomicBool::new(false);
    #[traced]
    extern "C" fn on_signal(_: i32) {
        HANDLED.fetch_add(1, Relaxed);
    }
    #[traced(tag = "number", tags(twice = number * 2))]
    fn checked(number: u64) {}
    isolated(&[("PERFMARK_BUFFER", "4k")], || {
        leaf();
        unsafe { libc::signal(libc::SIGUSR1, on_signal as *const () as usize) };
        let (victim, mut calls) = (unsafe { libc::pthread_self() }, 0);
        let sender = thread::spawn(move || {
            while HANDLED.load(Relaxed) < 5000 {
                unsafe { libc::pthread_kill(victim, libc::SIGUSR1) };
                thread::sleep(std::time::Duration::from_micros(20));
                for task in dump().named("checked").filter(|task| !task.start_is_lost()) {
                    assert_eq!(task.tag("twice").unwrap(), task.tag("number").unwrap().as_u64().unwrap() * 2);
                }
            }
            DONE.store(true, Relaxed);
        });
        while !DONE.load(Relaxed) && !sender.is_finished() {
            checked(calls);
            calls += 1;
        }
        sender.join().unwrap();
        let list = perfmark::raw::Storage::read_for_thread().unwrap();
        assert_eq!(list.len() as u64 + list.lost_marks(), 2 + 4 * calls + 2 * HANDLED.load(Relaxed));
        assert_has(&dump().notices().join("\n"), "a signal handler interrupts");
    });
}

/// Runs `body` in a forked child, which a hang would kill.
fn fork(body: impl FnOnce()) {
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        unsafe { libc::alarm(30) };
        let failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err();
        unsafe { libc::exit(failed.into()) };
    }
    let mut status = -1;
    assert_eq!((unsafe { libc::waitpid(pid, &mut status, 0) }, status), (pid, 0));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the emulator cannot fork a threaded process")]
fn a_forked_child_starts_afresh_while_another_thread_dumps() {
    isolated(&[("PERFMARK_BLACKBOX", "box"), ("PERFMARK_OUT", "parent.perfmark")], || {
        perfmark::set_filter("-excluded");
        thread::spawn(|| {
            loop {
                _ = dump();
                thread::spawn(leaf).join().unwrap();
                perfmark::set_filter("-excluded");
            }
        });
        for _ in 0..50 {
            let mut parents = Some(task!("parent"));
            fork(|| {
                drop(parents.take());
                perfmark::set_enabled(false);
                perfmark::set_enabled(true);
                drop((task!("excluded"), task!("child")));
                assert_tree("child");
                assert_eq!(only(&dump(), "child").thread().process_id(), std::process::id());
            });
        }
        let own = files_in("box")
            .into_iter()
            .find(|file| file.to_string_lossy().ends_with(&format!("-{}.perfmark", std::process::id())));
        let black_box = Trace::open(own.unwrap()).unwrap();
        assert_eq!((black_box.named("parent").count(), black_box.named("child").count()), (50, 0));
        assert!(!folder().join("parent.perfmark").exists());
    });
}

#[test]
fn main_may_exit_while_workers_record() {
    let mut run = child(|| {
        (0..4).for_each(|_| _ = thread::spawn(|| leaves(usize::MAX)));
        std::mem::forget(task!("main"));
        _ = dump();
    });
    run.envs([("PERFMARK_BUFFER", "4k"), ("PERFMARK_OUT", "run.perfmark"), ("PERFMARK_MEMORY", "64k")]);
    for _ in 0..if NATIVE { 1000 } else { 10 } {
        succeeds(&mut run);
        assert_eq!(
            only(&Trace::open(folder().join("run.perfmark")).unwrap(), "main").outcome(),
            Outcome::Unfinished
        );
        std::fs::remove_file(folder().join("run.perfmark")).unwrap();
    }
}

#[test]
fn recursion_100_000_deep_is_recorded_and_exported() {
    #[traced]
    fn recurse(depth: u32) {
        if depth > 1 {
            recurse(depth - 1);
        }
    }
    for buffer in ["8MiB", "64k"] {
        isolated(&[("PERFMARK_BUFFER", buffer)], || {
            let fits = std::env::var("PERFMARK_BUFFER").unwrap() == "8MiB";
            let deep = thread::Builder::new().stack_size(64 << 20).spawn(|| (recurse(100_000), leaf()));
            deep.unwrap().join().unwrap();
            let trace = dump();
            assert!(only(&trace, "leaf").parent().is_none());
            let outermost = trace.named("recurse").next().unwrap();
            assert_eq!(outermost.descendants().count() + 1, trace.named("recurse").count());
            assert_eq!(trace.summary().site("recurse").unwrap().total, outermost.duration());
            assert_eq!(
                (trace.count("recurse").ok(), trace.lost_marks() == 0),
                (fits.then_some(100_000), fits)
            );
            assert!(trace.to_string().len() < 20 << 20);
            for format in [Format::Json, Format::Pftrace, Format::Html, Format::Folded, Format::Perfmark] {
                trace.write(format, std::io::sink()).unwrap();
            }
        });
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the emulator ignores memory limits")]
fn a_ring_that_cannot_be_allocated_costs_one_line_and_is_counted() {
    let stderr = isolated(&[("PERFMARK_BUFFER", "1GiB")], || {
        let limit = memory("VmSize") + (512 << 20);
        assert_eq!(
            unsafe { libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: limit, rlim_max: limit }) },
            0
        );
        unsafe { *libc::__errno_location() = libc::EDOM };
        leaves(10);
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EDOM));
        thread::spawn(leaf).join().unwrap();
        assert_eq!(dump().lost_marks(), 22);
    });
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
    assert_has(&stderr, "gets no ring");
}

#[test]
fn ended_threads_stay_under_the_cap_and_the_oldest_go_first() {
    const THREADS: u64 = if NATIVE { 100_000 } else { 2000 };
    isolated(&[("PERFMARK_MEMORY", if NATIVE { "" } else { "1MiB" })], || {
        let before = memory("VmRSS");
        for id in 0..THREADS {
            thread::spawn(move || (task!("short", id), leaves(20)).1).join().unwrap();
        }
        assert!(!NATIVE || memory("VmRSS") - before < 70 << 20, "{}", memory("VmRSS") - before);
        let trace = dump();
        let ids: Vec<u64> =
            trace.named("short").map(|task| task.tag("id").unwrap().as_u64().unwrap()).collect();
        assert!(ids[0] > 0 && ids.iter().copied().eq(ids[0]..THREADS));
        assert_eq!(trace.lost_marks(), ids[0] * 43);
        assert_has(&trace.notices()[0], "raise PERFMARK_MEMORY");
    });
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the emulator's memory is not the program's")]
fn names_chosen_at_run_time_take_no_memory_beyond_the_ring() {
    isolated(&[], || {
        let record = |numbers: std::ops::Range<u32>| {
            for name in numbers.map(|number| format!("a name that is never used twice: {number}")) {
                drop(task!("rpc", sub: name));
                ThreadRecorder.event(Generation::current().unwrap(), Name::new(&name));
            }
            _ = dump();
            memory("VmRSS")
        };
        let before = record(0..50_000);
        assert!(record(50_000..550_000) < before + (2 << 20));
    });
}

#[test]
fn a_stream_of_leaked_guards_harms_nothing() {
    isolated(&[], || {
        (0..200_000).for_each(|_| std::mem::forget(task!("leaked")));
        let outer = task!("outer");
        leaf();
        drop(outer);
        let trace = dump();
        assert_eq!(only(&trace, "leaf").parent().unwrap().name(), "outer");
        assert!(trace.tasks().count() < 40_000 && trace.lost_marks() > 160_000);
    });
}
