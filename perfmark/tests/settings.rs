//! The switch, the filter, the settings and the clock. Each acts on a whole process.

mod common;

use common::*;
use perfmark::{Clock, Config, ErrorKind, Format, Trace, dump, set_enabled, set_filter, task, traced};
use std::sync::mpsc;
use std::time::{Duration, Instant};

#[traced]
mod db {
    pub fn query() {
        pool::get();
    }

    pub mod pool {
        pub fn get() {
            perfmark::tag!(from_pool = true);
        }
    }
}

fn json(trace: &Trace) -> String {
    let mut bytes = Vec::new();
    trace.write(Format::Json, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_guard_that_spans_a_switch_keeps_its_ends() {
    isolated(&[], || {
        let outer = task!("outer");
        assert!(set_enabled(false) && !set_enabled(false) && !perfmark::is_enabled());
        let unseen = task!("unseen", never = "x".parse::<u8>().unwrap());
        assert!(set_enabled(true));
        leaf();
        drop(unseen);
        set_enabled(false);
        drop(outer);
        set_enabled(true);
        leaf();
        assert_tree("outer\n  leaf\nleaf");
    });
}

#[test]
fn links_match_only_within_a_generation() {
    isolated(&[], || {
        let link = perfmark::link!();
        set_enabled(false);
        set_enabled(true);
        drop(task!("sender"));
        let _task = task!("receiver");
        perfmark::link!(link);
        assert!(dump().summary().links().is_empty());
    });
}

#[test]
fn the_filter_switches_sites_and_outlives_the_switch() {
    let stderr = isolated(&[("PERFMARK", "settings::db,-settings::db::pool")], || {
        db::query();
        leaf();
        assert_tree("query from_pool=true");
        assert_eq!(dump().count("pool::get").unwrap_err().kind(), ErrorKind::SiteOff);
        set_enabled(false);
        set_enabled(true);
        perfmark::clear();
        leaf();
        set_filter("leaf, tpyo");
        db::query();
        leaf();
        assert_tree("leaf");
    });
    assert_has(&stderr, "no site matches \"tpyo\"");
}

#[test]
fn clear_hides_what_a_live_worker_recorded_before() {
    isolated(&[], || {
        let ((go, wait), (done, finished)) = (mpsc::channel::<fn()>(), mpsc::channel());
        std::thread::spawn(move || wait.into_iter().map(|job| job()).try_for_each(|()| done.send(())));
        let run = |job| go.send(job).map(|()| finished.recv().unwrap()).unwrap();
        run(|| leaves(50_000));
        std::thread::spawn(leaf).join().unwrap();
        perfmark::clear();
        run(db::pool::get);
        assert_eq!((dump().to_string().as_str(), dump().lost_marks()), ("get from_pool=true\n", 0));
    });
}

#[test]
fn a_task_whose_start_is_lost_keeps_its_name() {
    isolated(&[], || {
        let outer = task!("outer");
        perfmark::clear();
        leaf();
        drop(outer);
        leaf();
        assert_tree("outer [start lost]\n  leaf\nleaf");
    });
}

#[test]
fn an_empty_trace_says_why() {
    isolated(&[], || {
        assert_has(&dump().to_string(), "none of the program's sites has run");
        set_filter("-*");
        assert_has(&dump().to_string(), "the filter switches every site off");
        set_enabled(false);
        assert_has(&json(&dump()), "recording is switched off");
    });
}

#[test]
fn settings_work_as_people_type_them() {
    let variables = [
        ("PERFMARK", " ON "),
        ("PERFMARK_BUFFER", "\"5 kb\"\r"),
        ("PERFMARK_CLOCK", "OS"),
        ("PERFMARK_OUT", ""),
    ];
    let stderr = isolated(&variables, || {
        Config::new().buffer(1 << 20).clock(Clock::Auto).enabled(false).install().unwrap();
        leaves(1000);
        assert!((200..=256).contains(&dump().tasks().count()), "the variables win");
        assert_has(&json(&dump()), "clock: OS");
    });
    assert_eq!(stderr, "");
}

#[test]
fn off_is_no_folder_and_wins_over_the_code() {
    let variables = [("PERFMARK_SNAPSHOTS", "False"), ("PERFMARK_BLACKBOX", "0"), ("PERFMARK_OUT", "off")];
    let stderr = isolated(&variables, || {
        Config::new().snapshots("snapshots").blackbox("box").out("run.json").install().unwrap();
        leaf();
        perfmark::snapshot("nobody listens");
    });
    assert_eq!((stderr, files_in("")), (String::new(), Vec::new()));
}

#[test]
#[cfg_attr(windows, ignore = "Wine sets the home folder itself")]
fn a_tilde_is_the_home_folder_and_on_is_a_doubtful_folder() {
    let home = folder().join("home");
    let home = home.to_str().unwrap();
    let variables =
        [("HOME", home), ("USERPROFILE", home), ("PERFMARK_OUT", "~/run.json"), ("PERFMARK_SNAPSHOTS", "on")];
    assert_has(&isolated(&variables, leaf), "PERFMARK_SNAPSHOTS takes a folder");
    assert_eq!(files_in("home"), [folder().join("home").join("run.json")]);
}

#[test]
fn the_counter_can_be_forced_and_a_chosen_clock_gets_no_notice() {
    for (clock, label) in [("counter", "clock: CPU counter"), ("os", "clock: OS")] {
        isolated(&[("PERFMARK_CLOCK", clock), ("LABEL", label)], || {
            leaf();
            assert_has(&json(&dump()), &std::env::var("LABEL").unwrap());
            assert_eq!(notices(&dump()), "");
        });
    }
}

#[test]
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn threads_show_the_names_that_they_got_through_the_system() {
    let rename = |name: &std::ffi::CStr| {
        // SAFETY: the name is a C string of less than 16 bytes.
        unsafe { libc::pthread_setname_np(libc::pthread_self(), name.as_ptr()) };
    };
    let named = |name: &str| std::thread::Builder::new().name(name.into());
    isolated(&[], || {
        leaf();
        named("pool").spawn(move || (leaf(), rename(c"late"))).unwrap().join().unwrap();
        std::thread::spawn(move || (rename(c"early"), leaf())).join().unwrap();
        let parent = || (leaf(), std::thread::spawn(leaf).join().unwrap());
        named("a name of more than 15 bytes").spawn(parent).unwrap().join().unwrap();
        rename(c"live");
        let names = |trace: Trace| trace.threads().map(|thread| thread.name().to_owned()).collect::<Vec<_>>();
        let from_elsewhere = std::thread::spawn(dump).join().unwrap();
        assert_eq!(names(from_elsewhere), ["live", "late", "early", "a name of more than 15 bytes", ""]);
    });
}

#[test]
fn a_bad_value_gives_one_line_and_the_default() {
    let variables = [("PERFMARK_BUFFER", "64"), ("PERFMARK_KEEP", "some"), ("PERFMARK_OUT", "trace.txt")];
    let stderr = isolated(&variables, || {
        leaves(10_000);
        assert_eq!(dump().count("leaf").unwrap(), 10_000);
    });
    assert_eq!(stderr.lines().count(), 3, "{stderr}");
    ["needs a unit", "write last or all", "use one of .json"]
        .into_iter()
        .for_each(|part| assert_has(&stderr, part));
}

#[test]
fn a_config_that_is_invalid_or_late_is_refused() {
    isolated(&[], || {
        assert_eq!(Config::new().buffer(0).install().unwrap_err().kind(), ErrorKind::Config);
        assert_eq!(Config::new().out("trace").install().unwrap_err().kind(), ErrorKind::UnknownFormat);
        leaf();
        assert_has(&Config::new().buffer(4096).install().unwrap_err().to_string(), "recording has begun");
        Config::new().enabled(false).install().unwrap();
        assert!(!perfmark::is_enabled());
    });
}

#[test]
#[cfg(target_os = "linux")]
fn by_default_nothing_is_started_written_or_hooked() {
    isolated(&[], || {
        let state = || {
            let status = std::fs::read_to_string("/proc/self/status").unwrap();
            let wanted =
                |line: &&str| ["Threads", "SigCgt", "Cpus_allowed"].iter().any(|key| line.starts_with(key));
            status.lines().filter(wanted).collect::<String>()
        };
        let before = state();
        leaf();
        perfmark::snapshot("nobody listens");
        assert_eq!((dump().count("leaf").unwrap(), state()), (1, before));
    });
    assert!(files_in("").is_empty());
}

#[test]
fn out_keeps_three_million_calls_over_threads_that_end() {
    let stderr = isolated(&[("PERFMARK_OUT", "traces/run-{pid}.perfmark")], || {
        for _ in 0..10 {
            std::thread::scope(|scope| [0; 3].map(|_| _ = scope.spawn(|| leaves(100_000))));
        }
    });
    let [file] = &files_in("traces")[..] else { panic!("{stderr}") };
    let trace = Trace::open(file).unwrap();
    assert!(file.ends_with(format!("run-{}.perfmark", trace.threads().next().unwrap().process_id())));
    assert_eq!(
        (trace.summary().site("leaf").unwrap().calls, trace.lost_marks(), &*stderr),
        (3_000_000, 0, "")
    );
}

#[test]
fn out_says_how_much_was_kept_when_memory_runs_out() {
    let stderr = isolated(&[("PERFMARK_OUT", "run.perfmark"), ("PERFMARK_MEMORY", "2MiB")], || {
        std::thread::spawn(|| (task!("main"), leaves(500_000)).1).join().unwrap();
    });
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
    ["% of the marks", "raise PERFMARK_MEMORY"].into_iter().for_each(|part| assert_has(&stderr, part));
    let trace = Trace::open(folder().join("run.perfmark")).unwrap();
    let kept = 2 * trace.named("leaf").count() as u64;
    assert!(kept > 90_000 && (kept + trace.lost_marks()).abs_diff(1_000_000) <= 1);
    assert!(!only(&trace, "main").start_is_lost());
}

#[test]
fn durations_agree_with_instant_on_every_clock() {
    for clock in ["auto", "os", "counter"] {
        isolated(&[("PERFMARK_CLOCK", clock)], || {
            leaf();
            let before = Instant::now();
            let task = task!("second");
            let inside = Instant::now();
            std::thread::sleep(Duration::from_secs(1));
            let shortest = inside.elapsed();
            drop(task);
            let bounds = shortest.mul_f64(0.999)..before.elapsed().mul_f64(1.001);
            let duration = only(&dump(), "second").duration();
            assert!(bounds.contains(&duration), "{duration:?} {bounds:?}");
        });
    }
}
