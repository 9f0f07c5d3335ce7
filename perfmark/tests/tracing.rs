//! The layer for `tracing`.
#![cfg(feature = "tracing")]

mod common;

use common::*;
use futures_lite::future::{block_on, poll_once, yield_now};
use perfmark::{Outcome, Trace, TracingFilter, TracingLayer, task};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread::{scope, sleep};
use tracing::{Instrument, Level, Span, field, info, info_span};
use tracing_subscriber::prelude::*;

fn subscribe() {
    _ = tracing_subscriber::registry().with(TracingLayer::new()).try_init();
}

#[test]
fn spans_events_and_fields_nest_among_the_macros() {
    #[tracing::instrument(fields(late = field::Empty))]
    fn query(id: u64, text: &str) {
        info!(rows = 3, "found {}", "them");
        tracing::Span::current().record("late", true);
        leaf();
    }
    subscribe();
    let outer = task!("outer");
    query(7, "x");
    drop(outer);
    assert_tree(
        "outer\n  query id=7 text=\"x\" late=true\n    * INFO message=\"found them\" rows=3\n    leaf",
    );
    assert_eq!(only(&mine(), "query").site().file(), file!());
}

#[test]
fn an_async_span_is_one_task_across_threads() {
    subscribe();
    let work = async {
        yield_now().await;
        spin(ms(3));
    };
    let mut future = Box::pin(work.instrument(info_span!("request", id = 1)));
    block_on(poll_once(&mut future));
    std::thread::sleep(ms(5));
    std::thread::spawn(|| block_on(future)).join().unwrap();
    assert_tree("request id=1");
    let trace = mine();
    assert!(only(&trace, "request").busy() >= ms(2) && only(&trace, "request").idle() >= ms(4));
}

#[test]
fn follows_from_is_a_link() {
    subscribe();
    let (cause, effect) = (info_span!("cause"), info_span!("effect"));
    cause.in_scope(|| _ = effect.follows_from(&cause));
    drop(cause);
    std::thread::spawn(move || effect.in_scope(leaf)).join().unwrap();
    assert_tree("cause\n  -> effect\n    leaf");
}

#[test]
fn the_filter_goes_by_target() {
    isolated(&[("PERFMARK", "-noisy")], || {
        subscribe();
        info_span!(target: "noisy", "hidden").in_scope(|| info_span!("shown").in_scope(|| ()));
        assert_tree("shown");
    });
}

#[test]
fn a_span_keeps_the_parent_that_it_names_or_was_made_in() {
    subscribe();
    let homeless = info_span!("homeless");
    let request = task!("request");
    let (spawned, named) = (info_span!("spawned"), info_span!("named"));
    let root = info_span!(parent: None, "root");
    let child = named.in_scope(|| info_span!("child"));
    homeless.in_scope(|| ());
    root.in_scope(|| info!(parent: None, "alone"));
    drop(request);
    let elsewhere = || {
        let _other = task!("other");
        block_on(async { leaf() }.instrument(spawned));
        info_span!(parent: &named, "explicit").in_scope(|| info!(parent: &child, "for the child"));
    };
    scope(|scope| _ = scope.spawn(elsewhere));
    drop((homeless, root, child, named));
    assert_tree(
        "request\n  -> spawned\n    leaf\n  named\n    -> child\n      * INFO message=\"for the child\"\n    -> explicit\n  homeless\n\
         root\n* INFO message=\"alone\"",
    );
    assert_eq!(["named", "child"].map(|name| only(&mine(), name).polls()), [1, 0]);
}

#[test]
fn spawned_spans_keep_their_requests_through_laps_and_the_totals_agree() {
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        subscribe();
        let request = async |id: u64| {
            let query = |_| {
                let call = async { (yield_now().await, perfmark::trace_parent().unwrap().trace_id()).1 };
                tokio::spawn(call.instrument(info_span!("query", id)))
            };
            perfmark::link!(
                format!("00-{id:032x}-00f067aa0ba902b7-01").parse::<perfmark::TraceParent>().ok()
            );
            for query in Vec::from_iter((0..3).map(query)) {
                assert_eq!(query.await.unwrap(), id.into());
            }
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(3).build().unwrap();
        for batch in 0..200 {
            let spawn = |id| runtime.spawn(request(id).instrument(info_span!("request", id)));
            let all = Vec::from_iter((1..=50).map(|index| spawn(batch * 50 + index)));
            all.into_iter().for_each(|request| runtime.block_on(request).unwrap());
        }
        drop(runtime);
        let trace = perfmark::dump();
        assert!(trace.lost_marks() > 0);
        let with_parents =
            trace.named("query").filter_map(|query| Some((query.tag("id")?, query.parent()?.tag("id")?)));
        assert!(with_parents.inspect(|(own, of_parent)| assert_eq!(own, of_parent)).count() > 100);
        let totals = perfmark::totals();
        let queries = totals.site("query").unwrap();
        // A thread may be preempted in the entry for a drop.
        assert!(queries.calls == 30_000 && (60_000..60_600).contains(&queries.polls), "{queries:?}");
    });
}

#[test]
fn a_span_that_is_never_entered_lasts_from_its_making_to_its_close() {
    subscribe();
    let outer = task!("outer");
    let (session, unused) = (info_span!("session", user = 7), info_span!("unused", why = field::Empty));
    sleep(ms(5));
    info_span!(parent: &session, "step").in_scope(|| ());
    drop(outer);
    assert_eq!(only(&mine(), "session").outcome(), Outcome::Unfinished);
    sleep(ms(5));
    unused.record("why", "none");
    drop((session, unused));
    assert_tree("outer\n  -> unused why=\"none\"\n  session user=7\n    -> step");
    for name in ["session", "unused"] {
        let trace = mine();
        let task = only(&trace, name);
        assert!(task.duration() >= ms(10) && task.idle() >= ms(10) && task.polls() == 0, "{name}");
    }
}

#[test]
fn time_on_several_threads_at_once_is_busy_once_and_self_time_for_each() {
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        subscribe();
        let (batch, all_inside) = (info_span!("batch", id = 1), Barrier::new(3));
        let work = |millis| batch.in_scope(|| (all_inside.wait(), sleep(ms(millis))));
        let began = std::time::Instant::now();
        batch.in_scope(|| scope(|scope| _ = (scope.spawn(|| work(30)), scope.spawn(|| work(60)), work(0))));
        let together = began.elapsed();
        sleep(ms(50));
        batch.in_scope(leaf);
        drop(batch);
        let trace = perfmark::dump();
        assert_eq!(trace.to_string(), "batch id=1\n  leaf\n");
        for summary in [trace.summary(), perfmark::totals()] {
            let row = summary.site("batch").unwrap();
            assert_eq!((row.calls, row.polls), (1, 4));
            assert!(row.busy >= ms(60) && row.busy < together + ms(20) && row.idle >= ms(50), "{row:?}");
            assert!(row.self_time >= ms(150), "{row:?}");
        }
        let why = only(&trace, "batch").why();
        assert_eq!(
            why.path().iter().map(|step| step.duration()).sum::<std::time::Duration>(),
            why.duration()
        );
    });
}

#[test]
fn a_span_has_panicked_only_if_its_last_entry_did() {
    struct CleanUp;
    impl Drop for CleanUp {
        fn drop(&mut self) {
            info_span!("clean up").in_scope(leaf);
        }
    }
    subscribe();
    let fail = |work: &mut dyn FnMut()| catch_unwind(AssertUnwindSafe(work)).unwrap_err();
    let again = info_span!("again");
    fail(&mut || again.in_scope(|| std::panic::resume_unwind(Box::new(()))));
    again.in_scope(leaf);
    drop(again);
    fail(&mut || {
        let (_unused, _span, _clean_up) = (info_span!("unused"), info_span!("failed").entered(), CleanUp);
        std::panic::resume_unwind(Box::new(()));
    });
    let mut future =
        Box::pin(async { std::panic::resume_unwind(Box::new(())) }.instrument(info_span!("future")));
    fail(&mut || block_on(&mut future));
    drop(future);
    let trace = mine();
    let outcomes = ["again", "clean up", "failed", "unused"].map(|name| only(&trace, name).outcome());
    assert_eq!(outcomes, [Outcome::Finished, Outcome::Finished, Outcome::Panicked, Outcome::Panicked]);
    assert_eq!(only(&trace, "again").children().count(), 1);
    let future = only(&trace, "future");
    assert!(future.outcome() == Outcome::Panicked || future.polls() == 2, "only if its drop was preempted");
}

#[test]
fn the_entry_that_drops_a_future_is_no_poll() {
    subscribe();
    for _ in 0..21 {
        block_on(yield_now().instrument(info_span!("twice")));
        let nested =
            std::future::pending::<()>().instrument(info_span!("inner")).instrument(info_span!("given up"));
        block_on(poll_once(nested));
        let span = info_span!("by hand");
        (0..3).for_each(|_| span.in_scope(leaf));
    }
    let trace = mine();
    let least_polls = |name| trace.named(name).map(|task| task.polls()).min().unwrap();
    assert_eq!(["twice", "inner", "given up", "by hand"].map(least_polls), [2, 1, 1, 3]);
}

#[test]
fn long_lived_spans_keep_their_latest_fields_and_parents_through_laps() {
    subscribe();
    let program = info_span!("program", frames = 0, name = "game").entered();
    let systems = ["physics", "audio"].map(|name| info_span!(parent: None, "system", name));
    for frame in 1..=30_000 {
        systems.iter().for_each(|system| system.in_scope(|| ()));
        if frame <= 100 {
            program.record("frames", frame);
        }
    }
    let trace = mine();
    let lines = "program frames=100 name=\"game\" [unfinished]\nsystem name=\"physics\" [unfinished]\nsystem name=\"audio\" [unfinished]";
    lines.lines().for_each(|line| assert_has(&format!("\n{trace}"), &format!("\n{line}\n")));
    assert!(trace.lost_marks() > 0 && trace.named("system").all(|system| system.polls() == 30_000));
}

#[test]
fn a_field_has_its_last_value_once_also_in_a_file() {
    subscribe();
    let span = info_span!("sync", done = 0, text = "short", late = field::Empty);
    span.record("text", "a text that takes several slots");
    span.in_scope(|| (1..=3).for_each(|done| _ = Span::current().record("done", done)));
    scope(|scope| _ = scope.spawn(|| _ = span.record("late", true).record("text", "last")));
    drop(span);
    let mut file = Vec::new();
    mine().write(perfmark::Format::Perfmark, &mut file).unwrap();
    let path = folder().join("sync.perfmark");
    std::fs::write(&path, file).unwrap();
    for trace in [mine(), Trace::open(path).unwrap()] {
        assert_eq!(trace.to_string(), "sync done=3 text=\"last\" late=true\n");
    }
}

#[test]
fn an_error_keeps_its_sources() {
    #[derive(Debug)]
    struct Failure(&'static str, Option<&'static Failure>);
    impl std::fmt::Display for Failure {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str(self.0)
        }
    }
    impl std::error::Error for Failure {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(self.1?)
        }
    }
    static CIRCLE: Failure = Failure("", Some(&CIRCLE));
    static LOAD: Failure =
        Failure("cannot load", Some(&Failure("cannot read", Some(&Failure("disk gone", None)))));
    subscribe();
    let span = info_span!("load", error = &CIRCLE as &dyn std::error::Error, after = 1);
    span.record("error", &LOAD as &dyn std::error::Error);
    span.in_scope(|| info!(cause = &Failure("plain", None) as &dyn std::error::Error));
    drop(span);
    assert_tree(
        "load error=\"cannot load\" error.sources=\"cannot read: disk gone\" after=1\n  * INFO cause=\"plain\"",
    );
}

#[test]
fn a_log_record_has_its_own_target_level_and_place() {
    isolated(&[("PERFMARK", "billing")], || {
        subscribe();
        log::info!(target: "chatty", "tick");
        let line = (log::warn!(target: "billing", "paid {}", 7), line!()).1;
        let trace = perfmark::dump();
        assert_eq!(trace.to_string(), "* WARN message=\"paid 7\"\n");
        let site = trace.events().next().unwrap().site();
        assert_eq!((site.module(), site.file(), site.line()), ("billing", file!(), line));

        perfmark::set_filter("");
        (0..5000).for_each(|index| log::info!(target: &format!("user{index}"), "hello"));
        let trace = perfmark::dump();
        assert!(perfmark::sites().count() < 4200);
        assert_eq!(trace.events().last().unwrap().tag("log.target").unwrap(), "user4999");
    });
}

static EVALUATED: AtomicU32 = AtomicU32::new(0);

/// How many of its three events `tracing` did the work for.
fn emit() -> u32 {
    tracing::trace!(n = EVALUATED.fetch_add(1, Relaxed));
    info!(n = EVALUATED.fetch_add(1, Relaxed));
    info!(target: "noisy", n = EVALUATED.fetch_add(1, Relaxed));
    EVALUATED.swap(0, Relaxed)
}

#[test]
fn the_filter_follows_its_level_the_switch_and_perfmarks_filter() {
    isolated(&[("PERFMARK", "off")], || {
        tracing_subscriber::registry()
            .with(TracingLayer::new().with_filter(TracingFilter::new(Level::INFO)))
            .init();
        assert_eq!(emit(), 0);
        perfmark::set_enabled(true);
        assert_eq!(emit(), 2);
        perfmark::set_filter("-noisy");
        assert_eq!(emit(), 1);
        log::info!("heard");
        log::debug!("too fine");
        assert_eq!(perfmark::dump().events().count(), 4);
    });
}

#[test]
fn the_filter_takes_nothing_from_another_layer() {
    struct Everything;
    impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Everything {}
    isolated(&[], || {
        let layer = TracingLayer::new().with_filter(TracingFilter::new(Level::INFO));
        tracing_subscriber::registry().with(layer).with(Everything).init();
        perfmark::Config::new().filter("-noisy").install().unwrap();
        assert_eq!((emit(), perfmark::dump().events().count()), (3, 1));
        perfmark::set_enabled(false);
        assert_eq!((emit(), perfmark::dump().events().count()), (3, 1));
    });
}

#[test]
fn another_threads_switch_leaves_a_scoped_subscriber_its_sites() {
    isolated(&[], || {
        let layer = TracingLayer::new().with_filter(TracingFilter::new(Level::INFO));
        let _scoped = tracing_subscriber::registry().with(layer).set_default();
        assert_eq!(emit(), 2);
        std::thread::spawn(|| perfmark::set_filter("-noisy")).join().unwrap();
        assert_eq!(emit(), 1);
    });
}

#[test]
fn a_span_that_its_exit_closes_ends_under_the_filter() {
    isolated(&[], || {
        let layer = TracingLayer::new().with_filter(TracingFilter::new(Level::INFO));
        tracing_subscriber::registry().with(layer).init();
        let (span, dispatch) = (info_span!("manual"), tracing::Dispatch::default());
        let id = span.id().unwrap();
        dispatch.enter(&id);
        drop(span);
        dispatch.exit(&id);
        leaf();
        assert_tree("manual\nleaf");
    });
}

#[test]
fn a_span_that_outlives_the_one_around_it_goes_on() {
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        subscribe();
        let (load, parse) = (info_span!("load").entered(), info_span!("parse").entered());
        drop(load);
        sleep(ms(40));
        leaf();
        drop(parse);
        assert_tree("load\n  parse\n    leaf");
        let (trace, totals) = (mine(), perfmark::totals());
        let (parse, counted) = (only(&trace, "parse"), totals.site("parse").unwrap());
        assert!(parse.busy() >= ms(39) && counted.self_time >= ms(39) && counted.self_time <= counted.total);
        assert_eq!((parse.polls(), counted.polls, counted.calls), (1, 1, 1));
    });
}

#[test]
fn a_span_whose_last_exit_is_not_in_the_trace_does_not_claim_the_time_until_its_close() {
    let ways: [fn(&Span); 4] = [
        |_| leaves(40_000),
        |_| perfmark::clear(),
        |span| {
            _ = catch_unwind(AssertUnwindSafe(|| span.in_scope(|| std::panic::resume_unwind(Box::new(())))));
            leaves(40_000);
        },
        |span| {
            perfmark::set_enabled(false);
            span.in_scope(|| ());
            perfmark::set_enabled(true);
        },
    ];
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        subscribe();
        for (way, lose_exit) in ways.into_iter().enumerate() {
            perfmark::clear();
            let (idle, before) = (info_span!("idle"), std::time::Instant::now());
            idle.in_scope(|| sleep(ms(5)));
            lose_exit(&idle);
            let at_most = before.elapsed() + ms(1);
            sleep(ms(100));
            drop(idle);
            let trace = mine();
            let idle = only(&trace, "idle");
            assert_eq!(idle.outcome(), Outcome::Unknown, "way {way}");
            assert!((ms(4)..at_most).contains(&idle.duration()), "way {way}: {:?}", idle.duration());
            let totals = perfmark::totals();
            assert!(totals.site("idle").unwrap().total < at_most, "way {way}: {totals}");
        }
    });
}

#[test]
fn a_question_about_a_level_costs_another_layer_no_event() {
    static SEEN: AtomicU32 = AtomicU32::new(0);
    struct Counter;
    impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Counter {
        fn on_event(&self, _: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
            SEEN.fetch_add(1, Relaxed);
        }
    }
    isolated(&[], || {
        let theirs = Counter.with_filter(tracing::level_filters::LevelFilter::WARN);
        let ours = TracingLayer::new().with_filter(TracingFilter::new(Level::INFO));
        tracing_subscriber::registry().with(ours).with(theirs).init();
        assert!(tracing::enabled!(Level::INFO));
        tracing::error!("kept");
        assert_eq!(SEEN.load(Relaxed), 1);
    });
}

#[test]
fn two_subscribers_that_use_the_same_ids_keep_their_spans_apart() {
    let subscriber = || tracing_subscriber::registry().with(TracingLayer::new());
    let _first = subscriber().set_default();
    let outer = info_span!("outer").entered();
    tracing::subscriber::with_default(subscriber(), || {
        let inner = info_span!("inner");
        assert_eq!(inner.id(), outer.id());
        inner.in_scope(leaf);
    });
    leaf();
    drop(outer);
    assert_tree("outer\n  inner\n    leaf\n  leaf");
}

#[test]
fn a_guard_that_is_dropped_on_another_thread_harms_no_later_span_with_its_id() {
    isolated(&[], || {
        subscribe();
        let (held, dispatch) = (info_span!("held"), tracing::Dispatch::default());
        let id = held.id().unwrap();
        dispatch.enter(&id);
        scope(|scope| _ = scope.spawn(|| (dispatch.exit(&id), drop(held))));
        let batch = || Vec::from_iter((0..40).map(|_| info_span!(parent: None, "later")));
        let mut later = std::iter::repeat_with(batch).take(20_000).flatten();
        later.find(|span| span.id().unwrap() == id).unwrap().in_scope(leaf);
        let trace = mine();
        let heir = only(&trace, "leaf").parent().unwrap();
        assert_eq!((heir.name(), heir.outcome()), ("later", Outcome::Finished));
    });
}

#[test]
fn many_spans_that_are_left_in_the_order_of_entry_have_their_times_and_write_little() {
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        subscribe();
        let began = std::time::Instant::now();
        let mut guards =
            Vec::from_iter((0..200).map(|index| info_span!(parent: None, "job", index).entered()));
        drop(guards.remove(0));
        sleep(ms(30));
        drop(guards.drain(..100));
        while guards.len() > 1 {
            guards.pop();
        }
        leaf();
        drop(guards);
        let (trace, totals) = (mine(), perfmark::totals());
        assert_eq!(trace.lost_marks(), 0);
        assert_eq!(only(&trace, "leaf").parent().unwrap().tag("index").unwrap().as_u64(), Some(101));
        let is_true = |job: &perfmark::Task| {
            job.outcome() == Outcome::Finished && job.polls() == 1 && job.busy() >= ms(29)
        };
        let later_jobs = trace.named("job").filter(|job| job.tag("index").unwrap() != 0);
        assert_eq!(later_jobs.filter(is_true).count(), 199);
        let counted = totals.site("job").unwrap();
        assert_eq!((counted.calls, counted.polls), (200, 200));
        assert!(counted.p50 >= ms(29) && counted.self_time <= began.elapsed(), "{counted:?}");
    });
}

#[test]
fn a_span_that_outlives_the_one_around_it_has_its_time_though_recording_goes_off() {
    isolated(&[], || {
        subscribe();
        let (load, parse) = (info_span!("load").entered(), info_span!("parse").entered());
        perfmark::set_enabled(false);
        drop(load);
        sleep(ms(40));
        drop(parse);
        let trace = mine();
        assert!(
            only(&trace, "parse").outcome() == Outcome::Finished && only(&trace, "parse").busy() >= ms(39)
        );
    });
}

#[test]
fn the_slowest_span_that_totals_keep_has_its_end_and_its_fields() {
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        subscribe();
        let span = info_span!("wait", id = 7);
        (0..2).for_each(|_| (sleep(ms(30)), span.in_scope(leaf)).1);
        drop(span);
        leaves(40_000);
        let totals = perfmark::totals();
        let row = totals.site("wait").unwrap();
        let slowest = row.slowest();
        assert_eq!((slowest.outcome(), slowest.polls()), (Outcome::Finished, 2));
        assert!(slowest.duration() >= ms(29) && slowest.tag("id").unwrap().as_u64() == Some(7));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn spans_whose_guards_are_dropped_on_other_threads_give_their_memory_back() {
    isolated(&[], || {
        subscribe();
        let (dispatch, text) = (tracing::Dispatch::default(), &*"x".repeat(250));
        let leave_elsewhere = || {
            let span =
                info_span!(parent: None, "held", a = text, b = text, c = text, d = text, e = text, f = text);
            let id = span.id().unwrap();
            dispatch.enter(&id);
            scope(|scope| _ = scope.spawn(|| (dispatch.exit(&id), drop(span))));
        };
        (0..500).for_each(|_| leave_elsewhere());
        let before = memory("VmRSS");
        (0..3000).for_each(|_| leave_elsewhere());
        assert!(memory("VmRSS") < before + (3 << 20), "{} more", memory("VmRSS") - before);
    });
}

#[test]
#[cfg(feature = "json")]
fn a_large_trace_marks_a_span_whose_last_exit_was_not_recorded() {
    isolated(&[("PERFMARK_KEEP", "all")], || {
        subscribe();
        let (idle, before) = (info_span!("idle"), std::time::Instant::now());
        idle.in_scope(|| ());
        perfmark::set_enabled(false);
        idle.in_scope(|| ());
        perfmark::set_enabled(true);
        let at_most = before.elapsed().as_nanos() as u64;
        fillers(85_000);
        drop(idle);
        assert_saved_as_unknown(&perfmark::dump(), at_most);
    });
}

#[test]
#[cfg(feature = "json")]
fn a_large_trace_marks_a_span_whose_last_exit_fell_between_two_dumps() {
    isolated(&[], || {
        subscribe();
        (0..60).for_each(|_| std::thread::spawn(|| fillers(1700)).join().unwrap());
        let (idle, before) = (info_span!("idle"), std::time::Instant::now());
        idle.in_scope(|| ());
        idle.in_scope(|| {
            leaf();
            perfmark::dump().save("entered.perfmark").unwrap();
        });
        let at_most = before.elapsed().as_nanos() as u64;
        leaves(40_000);
        drop(idle);
        perfmark::dump().save("closed.perfmark").unwrap();
        assert_saved_as_unknown(&Trace::open_all(["entered.perfmark", "closed.perfmark"]).unwrap(), at_most);
    });
}

#[cfg(feature = "json")]
fn assert_saved_as_unknown(trace: &Trace, most_idle_ns: u64) {
    let mut json = Vec::new();
    trace.write(perfmark::Format::Json, &mut json).unwrap();
    let json = String::from_utf8(json).unwrap();
    let line =
        json.lines().find(|line| line.contains("perfmark_idle_ns") && line.contains("\"idle\"")).unwrap();
    let args = &serde_json::from_str::<serde_json::Value>(line.trim_matches(',')).unwrap()["args"];
    assert_eq!(args["perfmark_outcome"], "unknown");
    assert!(args["perfmark_idle_ns"].as_u64().unwrap() <= most_idle_ns);
}

#[test]
fn a_span_that_outlives_a_task_or_another_subscribers_span_has_its_time() {
    let ways: [fn() -> tracing::span::EnteredSpan; 2] = [
        || (task!("set up"), info_span!("session").entered()).1,
        || {
            let _outer = info_span!("set up").entered();
            let other = tracing_subscriber::registry().with(TracingLayer::new());
            tracing::subscriber::with_default(other, || info_span!("session").entered())
        },
    ];
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        subscribe();
        for (enter, calls) in ways.into_iter().flat_map(|enter| [(enter, 0), (enter, 40_000)]) {
            perfmark::clear();
            let (before, session) = (std::time::Instant::now(), enter());
            sleep(ms(40));
            leaves(calls);
            drop(session);
            let bounds = ms(39)..before.elapsed() + ms(1);
            let (trace, totals) = (mine(), perfmark::totals());
            let (session, counted) = (only(&trace, "session"), totals.site("session").unwrap());
            assert_eq!((session.outcome(), session.polls()), (Outcome::Finished, 1));
            assert_eq!((counted.calls, counted.partial, counted.polls), (1, 0, 1));
            let times = [session.duration(), session.busy(), counted.total, counted.busy];
            assert!(times.iter().all(|time| bounds.contains(time)), "{times:?}");
        }
    });
}

#[test]
fn a_span_that_was_entered_only_while_recording_was_off_claims_no_time() {
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        subscribe();
        let spans = [info_span!("unseen"), info_span!("named")];
        info!(parent: &spans[1], "for it");
        perfmark::set_enabled(false);
        spans.iter().for_each(|span| span.in_scope(|| ()));
        perfmark::set_enabled(true);
        drop(spans);
        let (trace, totals) = (mine(), perfmark::totals());
        assert!(trace.named("unseen").next().is_none() && totals.site("unseen").is_none());
        assert_eq!(only(&trace, "named").outcome(), Outcome::Unknown);
        assert_eq!(totals.site("named").unwrap().unknown, 1);
    });
}

#[test]
fn a_span_with_any_unrecorded_entry_has_only_bounds() {
    fn enter_while_off(span: &tracing::Span) -> tracing::span::Entered<'_> {
        perfmark::set_enabled(false);
        let entered = span.enter();
        perfmark::set_enabled(true);
        entered
    }
    type Use = fn(&tracing::Span);
    let uses: [(Use, u64); 4] = [
        (|span| drop((enter_while_off(span), info!(parent: span, "inside"))), 1),
        (|span| (drop(enter_while_off(span)), info!(parent: span, "after")).1, 1),
        (|span| (drop(enter_while_off(span)), span.in_scope(leaf)).1, 2),
        (|span| (span.in_scope(leaf), drop(enter_while_off(span)), span.in_scope(leaf)).2, 3),
    ];
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        subscribe();
        for (use_span, entries) in uses {
            perfmark::clear();
            use_span(&info_span!("partly seen"));
            let (trace, totals) = (mine(), perfmark::totals());
            let (span, counted) = (only(&trace, "partly seen"), totals.site("partly seen").unwrap());
            assert_eq!((span.outcome(), span.polls()), (Outcome::Unknown, entries));
            assert_eq!((counted.unknown, counted.polls), (1, entries));
        }
        let open = info_span!("open");
        uses[3].0(&open);
        assert_eq!(only(&mine(), "open").polls(), 3);
    });
}

#[test]
fn totals_keep_what_another_thread_recorded_while_a_span_was_entered() {
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        subscribe();
        let span = info_span!("job", status = "old");
        let change = || (span.record("status", "new"), (0..5).for_each(|_| info!(parent: &span, "step"))).1;
        span.in_scope(|| scope(|scope| scope.spawn(change).join().unwrap()));
        // Or it would look like a drop, and the close would declare the span anew.
        sleep(ms(5));
        drop(span);
        let totals = perfmark::totals();
        let row = totals.site("job").unwrap();
        assert_eq!((row.polls, format!("{:?}", row.slowest())), (1, r#"Task(job status="new")"#.into()));
    });
}

#[test]
fn totals_that_began_after_a_spans_last_exit_do_not_count_it_until_its_close() {
    isolated(&[], || {
        subscribe();
        let (span, before) = (info_span!("idle", id = 1), std::time::Instant::now());
        span.in_scope(leaf);
        let at_most = before.elapsed() + ms(1);
        perfmark::Config::new().totals(true).install().unwrap();
        sleep(ms(50));
        drop(span);
        let totals = perfmark::totals();
        let row = totals.site("idle").unwrap();
        assert!(row.unknown == 1 && row.total < at_most, "{row:?}");
    });
}

#[test]
fn a_span_that_is_entered_inside_itself_goes_on_after_the_one_around_it() {
    subscribe();
    let (outer, inner) = (info_span!("outer").entered(), info_span!("inner"));
    let entries = Vec::from_iter((0..20).map(|_| inner.enter()));
    drop(outer);
    leaf();
    drop(entries);
    drop(inner);
    assert_tree("outer\n  inner\n    leaf");
}
