//! Both Perfetto formats, loaded in the real trace processor.
//!
//! `PERFETTO_QUERY` names a program that takes `--strict TRACE SQL..` and prints each row as JSON.

mod common;

use common::*;
use futures_lite::future::{block_on, or, pending, poll_once, yield_now, zip};
use perfmark::raw::{Generation, Mark, MarkList};
use perfmark::{Trace, counter, event, link, linked, task, task_async};
use std::path::Path;
use std::thread;

/// Each query gives one column, named `row`.
fn query<const N: usize>(file: &Path, queries: [&str; N]) -> [String; N] {
    let program = std::env::var_os("PERFETTO_QUERY").expect("set PERFETTO_QUERY");
    let numbered = queries
        .iter()
        .enumerate()
        .map(|(index, sql)| format!("select {index} n, cast(row as text) row from ({sql})"));
    let output =
        std::process::Command::new(program).arg("--strict").arg(file).args(numbered).output().unwrap();
    assert!(output.status.success(), "{}: {}", file.display(), String::from_utf8_lossy(&output.stderr));
    let mut answers = [const { String::new() }; N];
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let row: serde_json::Value = serde_json::from_str(line).unwrap();
        answers[row["n"].as_u64().unwrap() as usize] +=
            &format!("{}\n", row["row"].as_str().unwrap_or("NULL"));
    }
    answers
}

#[track_caller]
fn check<const N: usize>(trace: &Trace, expectations: [(&str, &str); N]) {
    for name in ["trace.json", "trace.pftrace"] {
        let file = folder().join(name);
        trace.save(&file).unwrap();
        let answers = query(&file, expectations.map(|(sql, _)| sql));
        for (answer, (sql, expected)) in answers.iter().zip(expectations) {
            assert_eq!(*answer, unindent(expected), "{name}: {sql}");
        }
    }
}

const SLICES: &str = "select t.name || ' ' || s.depth || ' ' || s.name row from slice s
    join thread_track k on s.track_id = k.id join thread t using (utid) order by t.name, s.ts, s.id";
const ARROWS: &str = "select a.name || ' -> ' || b.name row from flow
    join slice a on slice_out = a.id join slice b on slice_in = b.id order by 1";
const TAGS: &str = "select s.name || ' ' || substr(key, instr(key, '.') + 1) || '=' || display_value row
    from slice s join args using (arg_set_id) where (key glob 'args.*' or key glob 'debug.*')
    and key not glob '*perfmark_source' and key not glob '*_ns' order by s.ts, 1";
const UNCLOSED: (&str, &str) = ("select count(*) row from slice where dur < 0", "0");

fn on_thread<T: Send>(name: &str, body: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        thread::Builder::new().name(name.into()).spawn_scoped(scope, body).unwrap().join().unwrap()
    })
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn a_fresh_ring() {
    let trace = on_thread("boss", || {
        let submit = task!("submit", id = 7, ratio = 0.5, yes = true);
        leaf();
        event!("queued", sub: "fast", key = "k");
        counter!("queue.len", 3);
        let link = link!();
        for name in ["worker-a", "worker-b"] {
            on_thread(name, || (task!("work"), link!(link)).1);
        }
        drop(submit);
        mine()
    });
    let source = "select count(*) row from slice join args using (arg_set_id) where name = 'leaf' and string_value glob '*common/mod.rs*'";
    let duration = only(&trace, "submit").duration().as_nanos().to_string();
    check(
        &trace,
        [
            (SLICES, "boss 0 submit\nboss 1 leaf\nboss 1 queued.fast\nworker-a 0 work\nworker-b 0 work"),
            (ARROWS, "submit -> work\nsubmit -> work"),
            (TAGS, "submit id=7\nsubmit ratio=0.5\nsubmit yes=true\nqueued.fast key=k"),
            (
                "select substr(name, 1, 9) || ' ' || value row from counter c join track t on track_id = t.id",
                "queue.len 3.0",
            ),
            ("select dur row from slice where name = 'submit'", &duration),
            (
                "select tid row from thread where name = 'boss'",
                &only(&trace, "submit").thread().id().unwrap().to_string(),
            ),
            ("select pid row from process where name glob 'perfetto-*'", &std::process::id().to_string()),
            (source, "1"),
            UNCLOSED,
        ],
    );
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn a_lapped_ring_dumped_in_the_middle_of_a_task() {
    let trace = on_thread("busy", || {
        let _long = task!("long", id = 1);
        leaves(50_000);
        let _inner = task!("inner");
        mine()
    });
    let counts = "select depth || ' ' || name || ' ' || count(*) row from slice where name not glob 'perfmark:*' group by name, depth order by 1";
    let notice =
        "select count(*) row from slice where name glob 'perfmark: * marks were lost*PERFMARK_BUFFER*'";
    let expected = format!("0 long 1\n1 inner 1\n1 leaf {}", trace.named("leaf").count());
    let tags = "select * from (TAGS) where row not glob 'leaf*'".replace("TAGS", TAGS);
    let expected_tags = "long id=1\nlong perfmark_outcome=unfinished\ninner perfmark_outcome=unfinished";
    check(&trace, [(counts, &expected), (notice, "1"), (&tags, expected_tags), UNCLOSED]);
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn arrows_into_an_older_task_and_outside_any_task() {
    let trace = on_thread("main", || {
        let outside = link!();
        on_thread("other", || (link!(outside), drop((task!("inside"), link!(outside)))));
        let older = task!("older");
        link!(on_thread("reply", linked!("younger", || link!())));
        drop(older);
        mine()
    });
    let holder =
        "select p.name row from flow join slice s on slice_in = s.id join slice p on s.parent_id = p.id";
    check(
        &trace,
        [
            (ARROWS, "link -> inside\nlink -> link\nolder -> younger\nyounger -> link"),
            (holder, "older"),
            UNCLOSED,
        ],
    );
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn a_future_over_two_threads_with_concurrent_and_cancelled_children() {
    let trace = on_thread("first", || {
        let children =
            zip(task_async!("part"; yield_now()), or(task_async!("dropped"; pending()), yield_now()));
        let mut future = Box::pin(task_async!("request", id = 1; async { (children.await, link!()).1 }));
        block_on(poll_once(&mut future));
        let link = on_thread("second", || block_on(future));
        drop((task!("reply"), link!(link)));
        mine()
    });
    let whole = "select s.name || ' ' || group_concat(display_value, ' ') row from
        (select * from slice where track_id not in (select id from thread_track)) s
        join (select * from args order by key) using (arg_set_id) where key glob '*_polls' or key glob '*_outcome' group by s.id order by 1";
    let slices = "
        first 0 request
        first 1 part
        first 1 dropped
        first 0 reply
        second 0 request
        second 1 part
        second 1 dropped
    ";
    let futures = "dropped cancelled 2\npart finished 2\nrequest finished 2";
    check(&trace, [(SLICES, slices), (whole, futures), (ARROWS, "request -> reply"), UNCLOSED]);
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn hostile_text_and_large_numbers() {
    let trace = on_thread("a\"b", || {
        drop(task!("first", dir = "C:\\dir\\", nan = f64::NAN, quote = "q\"\\\u{1}\n🦀"));
        drop(task!("last", max = u64::MAX, min = i64::MIN, over = (1_u64 << 53) + 1));
        mine()
    });
    let tags = format!("select * from ({TAGS}) where row glob 'last*' or row glob '*nan*'");
    let numbers = "first nan=NaN\nlast max=18446744073709551615\nlast min=-9223372036854775808\nlast over=9007199254740993";
    check(&trace, [(SLICES, "a\"b 0 first\na\"b 0 last"), (&tags, numbers)]);
    let [texts] = query(
        &folder().join("trace.pftrace"),
        ["select string_value row from args where key in ('debug.dir', 'debug.quote') order by key"],
    );
    assert_eq!(texts, "C:\\dir\\\nq\"\\\u{1}\n🦀\n");
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn a_frozen_clock_and_two_threads_with_one_id() {
    let g = Generation::new(1);
    let (start, end) = (|name| Mark::task_start(g, 5, name), || Mark::nameless_end(g, 5));
    let frozen = [start("outer"), start("inner"), end(), start("inner"), end(), end()];
    let lists = [("a", frozen.to_vec()), ("b", vec![start("later"), end()])];
    let trace = Trace::from_mark_lists(
        lists.map(|(name, marks)| MarkList::builder(name).thread_id(77).marks(marks).build()),
    );
    check(&trace, [(SLICES, "a 0 outer\na 1 inner\na 1 inner\nb (tid 77) 0 later"), UNCLOSED]);
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn an_empty_trace() {
    check(&mine(), [("select substr(name, 1, 28) row from slice", "perfmark: the trace is empty")]);
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn files_of_two_processes_can_be_concatenated() {
    for _ in 0..2 {
        isolated(&[("PERFMARK_OUT", "parts/{pid}.pftrace")], || {
            on_thread("a", || (task!("send"), on_thread("b", linked!("receive", || spin(ms(1))))).1);
        });
    }
    let joined: Vec<u8> =
        files_in("parts").iter().rev().flat_map(|part| std::fs::read(part).unwrap()).collect();
    std::fs::write(folder().join("both.pftrace"), joined).unwrap();
    let processes = "select count(distinct upid) row from thread where name = 'b'";
    let answers = query(
        &folder().join("both.pftrace"),
        [ARROWS, processes, "select count(*) row from slice where dur > 900000"],
    );
    assert_eq!(answers, ["send -> receive\nsend -> receive\n", "2\n", "4\n"]);
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn the_summary_equals_perfettos_sql() {
    fn walk(random: &mut Random, depth: u32) {
        let _task = task!("walk");
        for _ in 0..random.below(5) {
            if depth < 5 && random.below(3) > 0 { walk(random, depth + 1) } else { leaves(3) }
        }
    }
    let mut random = Random(1);
    (0..100).for_each(|_| walk(&mut random, 0));
    let sql = "with t as (select name, dur, dur - coalesce((select sum(dur) from slice c where c.parent_id = s.id), 0) own,
            exists(select 1 from ancestor_slice(s.id) a where a.name = s.name) nested,
            row_number() over (partition by name order by dur) rank, count(*) over (partition by name) calls from slice s)
        select printf('%s %d %d %d %d %d %d', name, calls, sum(iif(nested, 0, dur)), sum(own),
            max(iif(rank = (calls + 1) / 2, dur, 0)), max(iif(rank = (calls * 99 + 99) / 100, dur, 0)), max(dur)) row
        from t group by name order by sum(own) desc";
    let trace = mine();
    let row = |row: &perfmark::SiteSummary| {
        let times =
            [row.total, row.self_time, row.p50, row.p99, row.max].map(|time| time.as_nanos().to_string());
        format!("{} {} {}\n", row.name, row.calls, times.join(" "))
    };
    check(&trace, [(sql, &trace.summary().sites().iter().map(row).collect::<String>())]);
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn a_large_trace() {
    isolated(&[("PERFMARK_KEEP", "all")], || {
        let submit = task!("submit");
        let link = link!();
        on_thread("worker", || (task!("work"), link!(link)).1);
        block_on(task_async!("wait"; yield_now()));
        fillers(80_000);
        drop(submit);
        let named = "select name || ' ' || depth row from slice where name in ('submit', 'work') order by 1";
        check(&perfmark::dump(), [(named, "submit 0\nwork 0"), (ARROWS, "link -> link"), UNCLOSED]);
    });
}

#[test]
#[ignore = "needs PERFETTO_QUERY"]
fn wakes_and_the_scheduler() {
    isolated(&[("PERFMARK_CAUSES", "on")], || {
        let trace = on_thread("boss", || {
            drop((task!("start"), thread::sleep(ms(200))));
            let (sender, reply) = tokio::sync::oneshot::channel();
            let answer = thread::spawn(|| (task!("answer"), thread::sleep(ms(500)), sender.send(())).2);
            block_on(task_async!("ask"; reply)).unwrap();
            answer.join().unwrap().unwrap();
            perfmark::dump()
        });
        let asleep = "select count(*) row from slice where name glob 'blocked: boss *' and dur > 400000000";
        let woken = "select s.name || ' ' || display_value row from slice s join args using (arg_set_id)
            where key glob '*perfmark_woken_by'";
        // The future has the sum over its polls, and only one of those was woken.
        let ready = "select count(*) || ' alike ' || count(distinct display_value) row
            from slice join args using (arg_set_id) where key glob '*perfmark_ready_ns'";
        check(&trace, [(asleep, "1"), (woken, "ask answer"), (ready, "2 alike 1"), UNCLOSED]);
    });
}
