//! `TraceParent`: its text, how a trace goes on through a program, and the ids that readers give tasks.

mod common;

use common::*;
use futures_lite::future::{block_on, poll_once, yield_now, zip};
use perfmark::{
    Link, Task, Trace, TraceParent, link, linked, linked_async, task, task_async, trace_parent, traced,
};
use std::collections::HashSet;
use std::pin::pin;
use std::time::{Duration, SystemTime};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const SPAN: &str = "00f067aa0ba902b7";

fn header(trace: u128) -> TraceParent {
    format!("00-{trace:032x}-{SPAN}-01").parse::<TraceParent>().unwrap().with_state(format!("n={trace}"))
}

fn span_of(parent: &TraceParent) -> u64 {
    u64::from_str_radix(&parent.to_string()[36..52], 16).unwrap()
}

#[traced]
fn call() -> TraceParent {
    trace_parent().unwrap()
}

#[track_caller]
fn assert_in_trace(sent: &TraceParent, trace: u128) {
    assert_eq!((sent.trace_id(), sent.state()), (trace, Some(&*format!("n={trace}"))));
}

#[test]
fn headers_are_read_as_the_standard_says() {
    let good = format!("00-{TRACE}-{SPAN}-01");
    let later = format!("cc-{TRACE}-{SPAN}-01");
    for text in [
        good.clone(),
        format!(" \t{good}\t "),
        later.clone(),
        format!("{later}-more-parts"),
        format!("00-{TRACE}-{SPAN}-f1"),
    ] {
        assert_eq!(text.parse::<TraceParent>().unwrap().to_string(), good, "{text}");
    }
    for flags in ["00", "02", "03"] {
        let text = format!("00-{TRACE}-{SPAN}-{flags}");
        assert_eq!(text.parse::<TraceParent>().unwrap().to_string(), text);
    }
    let mut bad = vec![
        (String::new(), "fewer than 55"),
        (format!("{good}."), "goes on"),
        (format!("{good}-more"), "goes on"),
        (format!("{later}.more"), "goes on"),
        (format!("{good},{good}"), "goes on"),
        (format!("ff-{TRACE}-{SPAN}-01"), "version ff"),
        (format!("00-{:032}-{SPAN}-01", 0), "all zeroes"),
        (format!("00-{TRACE}-{:016}-01", 0), "all zeroes"),
        (good.to_uppercase(), "lowercase"),
        (format!("00-{TRACE}-{SPAN}-é"), "lowercase"),
    ];
    for at in 0..good.len() {
        let (before, after) = good.split_at(at);
        bad.extend(
            [
                format!("{before}{}", &after[1..]),
                format!("{before}1{after}"),
                format!("{before}+{}", &after[1..]),
            ]
            .map(|text| (text, "not a traceparent")),
        );
    }
    for (text, cause) in bad {
        assert_has(&text.parse::<TraceParent>().expect_err(&text).to_string(), cause);
    }
}

#[test]
fn a_state_is_kept_whole_or_dropped_whole() {
    let state = |text: &str| header(1).with_state(text).state().map(str::to_owned);
    let entries = |count: usize| Vec::from_iter((0..count).map(|index| format!("k{index}=v"))).join(",");
    let any_value: String = (' '..='~').filter(|letter| !",=".contains(*letter)).collect();
    let [z, t, v] = ["z", "t", "v"];
    for good in [
        "foo=1,bar=2".to_owned(),
        format!("az09_-*/@a-z0-9_-*/={any_value}"),
        "1tenant@system=1".to_owned(),
        "foo=1,foo2=1".to_owned(),
        entries(32),
        format!("{}={}", z.repeat(256), v.repeat(256)),
        format!("{}@{}=1", t.repeat(241), v.repeat(14)),
    ] {
        assert_eq!(state(&good), Some(good));
    }
    assert_eq!(state("\t foo=1 \t, ,,bar=2 ").unwrap(), "foo=1,bar=2");
    let long = [
        format!("{}=1", z.repeat(257)),
        format!("k={}", v.repeat(257)),
        format!("{}@v=1", t.repeat(242)),
        format!("t@{}=1", v.repeat(15)),
        entries(32),
    ];
    let odd = [
        "foo =1",
        "FOO=1",
        "foo.bar=1",
        "foo@=1",
        "@foo=1",
        "a@@b=1",
        "a@b@c=1",
        "a=b=c",
        "a=",
        "=1",
        "a",
        "ok=2",
        "a=é",
        "é=1",
        "a=\n1",
    ];
    for bad in long.iter().map(String::as_str).chain(odd) {
        assert_eq!(state(&format!("ok=1,{bad}")), None, "{bad}");
    }
    assert_eq!(state(" , "), None);

    let large = |key: &str| format!("{key}={}", v.repeat(250));
    let too_long = [large("a"), "b=1".into(), large("c"), large("d"), large("e"), large("f"), "g=1".into()];
    assert_eq!(state(&too_long.join(",")).unwrap(), [&too_long[..5], &too_long[6..]].concat().join(","));
}

#[test]
fn link_takes_all_that_it_took() {
    let _task = task!("receiver");
    link!(Default::default());
    let (sender, links) = std::sync::mpsc::channel();
    let receive = || link!(links.recv().unwrap());
    sender.send(link!()).unwrap();
    receive();
    std::iter::once(Link::default()).for_each(|link| link!(link));
    let parent = header(7);
    link!(&parent);
    link!(Some(&parent));
    link!(Some(parent));
    assert_in_trace(&call(), 7);
    assert_eq!(size_of::<Link>(), 8);
}

#[test]
fn a_trace_goes_on_inside_its_task_and_ends_with_it() {
    assert_eq!(trace_parent(), None);
    let _outer = task!("connection");
    let own_trace = call().trace_id();
    let sent = {
        let _request = task!("request");
        link!(header(1));
        leaves(100_000);
        [trace_parent().unwrap(), call()]
    };
    sent.iter().for_each(|sent| assert_in_trace(sent, 1));
    assert_eq!((call().trace_id(), call().state()), (own_trace, None));

    let trace = mine();
    assert_eq!(span_of(&sent[0]), only(&trace, "request").id());
    assert!(trace.named("call").any(|task| task.id() == span_of(&sent[1]) && task.trace_id() == 1));
    assert_eq!(only(&trace, "connection").trace_id(), own_trace);
}

#[test]
fn a_missing_header_begins_a_new_trace_and_the_flags_go_on() {
    let _outer = task!("connection");
    link!(header(1));
    let new = || {
        let _request = task!("request");
        link!("junk".parse::<TraceParent>().ok());
        assert_eq!(call().trace_id(), call().trace_id());
        call()
    };
    let sent = [new(), new()];
    assert_eq!(HashSet::from([1, sent[0].trace_id(), sent[1].trace_id()]).len(), 3);
    assert!(sent[0].state().is_none() && sent[0].to_string().ends_with("-01"));
    link!(format!("00-{TRACE}-{SPAN}-02").parse::<TraceParent>().unwrap());
    assert!(call().to_string().ends_with("-02"));
}

#[traced]
async fn request(trace: u128, waits: u32) {
    link!(header(trace));
    for _ in 0..waits {
        yield_now().await;
        let sent = task_async!("inner", async { (yield_now().await, call()).1 }).await;
        assert_in_trace(&sent, trace);
    }
}

#[test]
fn futures_keep_their_traces_apart_on_any_thread() {
    let mut both = pin!(zip(request(1, 3), request(2, 5)));
    let mut poll_elsewhere = || {
        let poll = linked!("worker", || {
            link!(header(9));
            let is_done = block_on(poll_once(&mut both)).is_some();
            assert_in_trace(&call(), 9);
            is_done
        });
        std::thread::scope(|scope| scope.spawn(poll).join().unwrap())
    };
    while !poll_elsewhere() {}
    let polls: Vec<u64> = mine().named("request").map(|task| task.polls()).collect();
    assert_eq!(polls, [7, 11]);
}

#[test]
fn linked_work_goes_on_in_its_senders_trace() {
    let (closure, future) = {
        let _request = task!("request");
        link!(header(1));
        let closure = linked!("job", || std::thread::spawn(linked!("inner job", || call())).join().unwrap());
        (closure, linked_async!("spawned", async { (call(), yield_now().await, call()) }))
    };
    let from_nowhere = linked!("stray", || call());
    let _other = task!("other request");
    link!(header(2));
    let copy = closure;
    let (early, (), late) = block_on(future);
    [closure(), copy(), early, late].iter().for_each(|sent| assert_in_trace(sent, 1));
    assert!(from_nowhere().trace_id() > 2);
    assert_in_trace(&call(), 2);
    let trace = mine();
    assert!(
        ["job", "inner job", "spawned"]
            .iter()
            .flat_map(|name| trace.named(name))
            .all(|task| task.trace_id() == 1)
    );
}

#[test]
fn thousands_of_queued_closures_keep_their_traces() {
    isolated(&[], || {
        let queue = |trace| {
            let _request = task!("request");
            link!(header(trace));
            linked!("job", move || assert_in_trace(&call(), trace))
        };
        Vec::from_iter((1..=8000).map(queue)).into_iter().for_each(|job| job());
    });
}

#[test]
fn a_cancelled_future_has_its_true_polls() {
    let mut future = Box::pin(request(1, 9));
    (0..3).for_each(|_| assert!(block_on(poll_once(&mut future)).is_none()));
    drop(future);
    assert_eq!(only(&mine(), "request").polls(), 3);
}

#[test]
fn a_panic_leaves_no_trace_behind() {
    let _outer = task!("outer");
    link!(header(1));
    let fail = || {
        block_on(task_async!("failing", async {
            link!(header(2));
            yield_now().await;
            std::panic::resume_unwind(Box::new(()))
        }))
    };
    assert!(std::panic::catch_unwind(fail).is_err());
    assert_in_trace(&call(), 1);
}

#[test]
fn both_ends_in_one_trace_are_linked_even_after_the_ring_has_lapped() {
    let mut sent = None;
    let mut caller = Box::pin(task_async!("caller", async {
        sent = trace_parent();
        yield_now().await;
    }));
    let _ = block_on(poll_once(&mut caller));
    leaves(100_000);
    block_on(caller);
    let mut callee = Box::pin(task_async!("callee", async {
        link!(sent);
        yield_now().await;
    }));
    block_on(&mut callee);
    let trace = mine();
    let [caller, callee] = ["caller", "callee"].map(|name| only(&trace, name));
    assert_eq!(
        (Vec::from_iter(caller.linked_to()), Vec::from_iter(callee.linked_from())),
        (vec![callee], vec![caller])
    );
    assert_eq!(caller.trace_id(), callee.trace_id());
    assert_has(&trace.caused_by(caller).to_string(), "  -> callee\n");
}

#[test]
fn a_task_has_one_id_in_every_dump_and_file() {
    let _long = task!("long");
    let mut pending = pin!(request(1, 9));
    let mut ids_now = |calls| {
        leaves(calls);
        block_on(task_async!("ready", poll_once(&mut pending)));
        let (trace, file) = (mine(), folder().join("part.perfmark"));
        trace.save(&file).unwrap();
        let ids = |trace: &Trace| Vec::from_iter(trace.tasks().map(|task| task.id()));
        assert_eq!(ids(&trace), ids(&Trace::open(file).unwrap()));
        assert_eq!(
            HashSet::<u64>::from_iter(ids(&trace)).len(),
            HashSet::<Task<'_>>::from_iter(trace.tasks().chain(trace.tasks())).len()
        );
        ["long", "request"].map(|name| only(&trace, name).id())
    };
    assert_eq!(ids_now(10), ids_now(100_000));
}

#[test]
fn the_origin_puts_tasks_on_the_wall_clock() {
    let before = SystemTime::now();
    call();
    let (after, trace) = (SystemTime::now(), mine());
    let (start, slack) = (trace.origin() + only(&trace, "call").start(), Duration::from_millis(20));
    assert!(before - slack <= start && start <= after + slack);
}

#[test]
fn a_worker_works_for_the_sender_of_each_link_and_not_for_the_request_that_started_it() {
    let (queue, jobs) = std::sync::mpsc::channel::<Link>();
    let first = task!("request");
    link!(header(1));
    let run = |link| {
        let _job = task!("job");
        link!(link);
        call()
    };
    let worker = std::thread::spawn(linked!("worker", move || jobs.into_iter().map(run).collect::<Vec<_>>()));
    let own = link!();
    drop(first);
    let second = task!("request");
    link!(header(2));
    // A request keeps its trace, whoever it hears from.
    link!(own);
    [own, link!()].into_iter().for_each(|link| queue.send(link).unwrap());
    drop(second);
    queue.send(link!()).unwrap();
    drop(queue);

    let sent = worker.join().unwrap();
    assert_in_trace(&sent[0], 1);
    assert_in_trace(&sent[1], 2);
    assert!(sent[2].trace_id() > 2 && sent[2].state().is_none());
    let in_dump: Vec<u128> = mine().named("job").map(|job| job.trace_id()).collect();
    assert_eq!(in_dump, Vec::from_iter(sent.iter().map(TraceParent::trace_id)));
}

#[test]
fn every_run_of_a_closure_on_many_threads_is_in_its_trace() {
    let _request = task!("request");
    link!(header(3));
    let run = linked!("run", || call().trace_id());
    let count_strays = || (0..20_000).filter(|_| run() != 3).count();
    std::thread::scope(|scope| {
        let threads = [(); 6].map(|()| scope.spawn(count_strays));
        assert_eq!(threads.map(|thread| thread.join().unwrap()), [0; 6]);
    });
}
