//! Spans in files and on their way to a collector, and the metrics that count them.
#![cfg(all(target_os = "linux", target_arch = "x86_64", feature = "cli"))]

#[path = "common/collector.rs"]
mod collector;
mod common;

use collector::*;
use common::*;
use futures_lite::future::{block_on, yield_now};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};
use perfmark::{Config, TraceParent, event, link, linked, task, trace_parent, traced};
use prost::Message;
use std::collections::HashSet;
use std::io::{Read, Write};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

const HEADER: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

#[traced(tag = "millis", slow = "100ms")]
fn order(millis: u64) {
    load(millis);
}

#[traced]
fn load(millis: u64) {
    std::thread::sleep(ms(millis));
}

fn one_slow_order() {
    let _main = task!("main");
    [0, 0, 150, 0].into_iter().for_each(order);
}

fn metric(name: &str) -> u64 {
    let text = perfmark::metrics();
    text.lines()
        .find_map(|line| line.strip_prefix(&format!("perfmark_otlp_{name}_total ")))
        .unwrap()
        .parse()
        .unwrap()
}

/// Gives how many spans were sent and dropped.
fn wait_for_delivery() -> [u64; 2] {
    eventually(|| Some(["sent_spans", "dropped_spans"].map(metric)).filter(|counts| *counts != [0, 0]))
}

#[traced(err)]
async fn fail() -> Result<(), &'static str> {
    yield_now().await;
    Err("no stock")
}

#[test]
fn a_file_has_a_line_for_each_request_with_all_that_its_tasks_recorded() {
    let began = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    let early = (task!("other"), link!()).1;
    let sent = {
        let _request = task!(
            "request",
            id = 7,
            id2 = u64::MAX,
            ratio = f64::NAN,
            ok = true,
            wait = ms(2),
            text = "a\"\n"
        );
        link!(HEADER.parse::<TraceParent>().unwrap().with_state("a=1"));
        perfmark::tag!(id = 8);
        event!("miss", key = 0.5);
        link!(early);
        let job = link!();
        std::thread::spawn(move || (task!("worker"), link!(job)).1).join().unwrap();
        _ = block_on(fail());
        _ = std::thread::spawn(linked!("boom", || std::panic::resume_unwind(Box::new(())))).join();
        (task!("call"), trace_parent().unwrap()).1
    };
    let _open = task!("open");
    let lines = lines_of(&mine());
    assert_eq!(
        Vec::from_iter(lines.iter().map(|spans| tree(spans))),
        ["other\n", "request\n  worker\n  fail\n  boom\n  call\n", "open\n"]
    );

    let (spans, request) = (&lines[1], span(&lines[1], "request"));
    assert_eq!(request.trace_id, sent.trace_id().to_be_bytes());
    assert_eq!(
        (&request.parent_span_id[..], request.flags, request.kind),
        (&0xf067aa0ba902b7_u64.to_be_bytes()[..], 0x301, 2)
    );
    assert!(spans.iter().all(|(_, span)| span.trace_state == "a=1"));
    assert_has(
        &sent.to_string(),
        &format!("-{:016x}-", u64::from_be_bytes(span(spans, "call").span_id[..].try_into().unwrap())),
    );
    let values =
        ["id", "id2", "ratio", "ok", "wait", "text"].map(|key| attribute(&request.attributes, key).unwrap());
    assert_eq!(
        values,
        ["IntValue(8)", "18446744073709551615", "NaN", "BoolValue(true)", "IntValue(2000000)", "a\"\n"]
    );
    assert_has(&attribute(&request.attributes, "perfmark.why").unwrap(), " of that it ");
    assert_eq!(
        (&*request.events[0].name, attribute(&request.events[0].attributes, "key").unwrap()),
        ("miss", "DoubleValue(0.5)".into())
    );
    assert_eq!(
        Vec::from_iter(request.links.iter().map(|link| &link.span_id)),
        [&span(&lines[0], "other").span_id]
    );
    let status = |name| span(spans, name).status.clone().map(|status| (status.code, status.message));
    assert_eq!(
        ["request", "fail", "boom"].map(status),
        [None, Some((2, "no stock".into())), Some((2, "panicked".into()))]
    );
    assert_eq!(attribute(&span(&lines[2], "open").attributes, "perfmark.outcome").unwrap(), "unfinished");
    assert!(Duration::from_nanos(request.start_time_unix_nano).abs_diff(began) < Duration::from_secs(30));
}

#[test]
fn a_task_that_serves_many_requests_puts_each_in_its_own_trace() {
    let _connection = task!("connection");
    for trace in 1..=2 {
        link!(format!("00-{trace:032}-{trace:016}-01").parse::<TraceParent>().unwrap());
        order(0);
    }
    let lines = lines_of(&mine());
    assert_eq!(
        Vec::from_iter(lines.iter().map(|spans| tree(spans))),
        ["connection\n  order\n    load\n", "order\n  load\n"]
    );
    assert_eq!(span(&lines[1], "order").parent_span_id, 2_u64.to_be_bytes());
}

#[test]
fn limits_drop_and_count() {
    let limits = [
        ("OTEL_ATTRIBUTE_COUNT_LIMIT", "1"),
        ("OTEL_SPAN_EVENT_COUNT_LIMIT", "2"),
        ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "2"),
        ("OTEL_SPAN_LINK_COUNT_LIMIT", "few"),
    ];
    let stderr = isolated(&limits, || {
        let _task = task!("request");
        (0..5).for_each(|_| event!("step", first = "äöü", second = 2));
        let lines = lines_of(&mine());
        let request = span(&lines[0], "request");
        assert_eq!(
            (request.events.len(), request.dropped_events_count, request.events[0].dropped_attributes_count),
            (2, 3, 1)
        );
        assert_eq!(attribute(&request.events[0].attributes, "first").unwrap(), "äö");
        assert_eq!(attribute(&request.attributes, "perfmark.outcome").unwrap(), "un");
    });
    assert_has(&stderr, "OTEL_SPAN_LINK_COUNT_LIMIT is ignored: write a whole number");
}

#[test]
fn only_the_slow_request_is_sent_and_the_standard_variables_say_how() {
    let mut program = child(|| (one_slow_order(), assert_eq!(wait_for_delivery(), [2, 0])).1);
    let collector = Collector::start();
    program
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!(" {}/base/ ", collector.url))
        .env("OTEL_SERVICE_NAME", "shop");
    assert_eq!(
        succeeds(program.env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20a=, x-team = pay")),
        ""
    );
    program
        .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("{}/exact", collector.url))
        .env_remove("OTEL_SERVICE_NAME");
    program
        .env("OTEL_RESOURCE_ATTRIBUTES", "service.name=my%2Cshop")
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    succeeds(program.env("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "gzip"));

    let [plain, json] = &collector.posts()[..] else { panic!("{} posts", collector.posts().len()) };
    assert_eq!(
        (&*plain.path, &*plain.headers["authorization"], &*plain.headers["x-team"]),
        ("/base/v1/traces", "Basic a=", "pay")
    );
    assert_eq!(
        (&*json.path, &*json.headers["content-type"], &*json.headers["content-encoding"]),
        ("/exact", "application/json", "gzip")
    );
    for (post, service) in [(plain, "shop"), (json, "my,shop")] {
        assert_eq!((&*tree(&post.spans), &*post.spans[0].0), ("order\n  load\n", service));
        let order = &span(&post.spans, "order").attributes;
        assert_has(&attribute(order, "perfmark.why").unwrap(), "in order > load");
        assert_has(&attribute(order, "perfmark.trigger").unwrap(), "over its limit of 100 ms");
    }
}

#[test]
fn the_headers_of_one_collector_never_go_to_another() {
    let mut program = child(|| (one_slow_order(), assert_eq!(wait_for_delivery(), [2, 0])).1);
    let [theirs, ours] = [(); 2].map(|()| Collector::start());
    program.env("OTEL_EXPORTER_OTLP_HEADERS", "api-key=secret").env("PERFMARK_OTLP", &ours.url);
    succeeds(&mut program);
    succeeds(program.env("OTEL_EXPORTER_OTLP_ENDPOINT", &theirs.url));
    let have_key: Vec<bool> = ours.posts().iter().map(|post| post.headers.contains_key("api-key")).collect();
    assert_eq!((have_key, theirs.posts().len()), (vec![true, false], 0));
}

#[test]
fn nothing_is_sent_unless_asked() {
    let mut program = child(|| {
        let next_snapshot = listen();
        one_slow_order();
        next_snapshot();
    });
    assert_eq!(succeeds(&mut program), "");
    let collector = Collector::start();
    program.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    for (name, value, message) in [
        ("OTEL_SDK_DISABLED", "TRUE", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
        ("PERFMARK_OTLP", "off", ""),
        ("PERFMARK_OTLP", "collector:4318", "PERFMARK_OTLP: write a URL such as"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "speaks only HTTP"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer secret", "OTEL_EXPORTER_OTLP_HEADERS: write key=value"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "5s", "a number of milliseconds"),
        (
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            &collector.url.replace("http://", "https://me:secret@"),
            "install_default",
        ),
    ] {
        let stderr = succeeds(program.env(name, value));
        assert!(
            stderr.contains(message) && stderr.is_empty() == message.is_empty() && !stderr.contains("secret"),
            "{stderr}"
        );
        program.env_remove(name);
    }
    assert_eq!(collector.posts().len(), 0);
    succeeds(&mut program);
    assert_eq!(collector.posts().len(), 1, "an exit waits a moment for what is still to be sent");
    assert_has(&Config::new().otlp("ftp://host").install().unwrap_err().to_string(), "cannot set otlp");
}

/// Gives stderr. `check` sees the posts, and how many spans were sent and dropped.
fn with_answers(answers: Vec<Answer>, check: impl FnOnce(Vec<Post>, [u64; 2])) -> String {
    isolated(&[("OTEL_EXPORTER_OTLP_TIMEOUT", "5000")], || {
        let collector = Collector::answering(answers);
        Config::new().otlp(&collector.url).install().unwrap();
        one_slow_order();
        let counts = wait_for_delivery();
        check(collector.posts(), counts);
    })
}

#[test]
fn passing_failures_are_tried_again_after_the_time_that_was_asked_for() {
    let answers = vec![
        Answer::Reply(429, "retry-after: 1\r\n".into(), Vec::new()),
        Answer::HangUp,
        status(503),
        status(200),
    ];
    let stderr = with_answers(answers, |posts, counts| {
        assert_eq!((posts.len(), counts), (4, [2, 0]));
        assert!(posts[1].time - posts[0].time >= ms(1000) && posts[3].time - posts[2].time >= ms(500));
        assert!(posts.iter().all(|post| post.spans == posts[0].spans));
    });
    assert_eq!(stderr, "");
}

#[test]
fn a_refusal_is_not_tried_again() {
    let message = [b"\x12\x08too\x1b big".as_slice()].concat();
    let stderr = with_answers(vec![Answer::Reply(413, String::new(), message)], |posts, counts| {
        assert_eq!((posts.len(), counts), (1, [0, 2]))
    });
    assert_has(&stderr, "413 Payload Too Large: too");
    assert_has(&stderr, "not known to have got 2 spans");
    assert!(!stderr.contains('\x1b'));
}

#[test]
fn a_partial_success_is_counted_and_not_tried_again() {
    let partial = ExportTracePartialSuccess { rejected_spans: 1, error_message: "too old".into() };
    let body = ExportTraceServiceResponse { partial_success: Some(partial) }.encode_to_vec();
    let stderr = with_answers(vec![Answer::Reply(200, String::new(), body)], |posts, counts| {
        assert_eq!((posts.len(), counts), (1, [1, 1]))
    });
    assert_has(&stderr, "rejected 1 of 2 spans: too old");
}

#[test]
fn a_success_whose_answer_cannot_be_read_is_not_counted_as_one() {
    let stderr = with_answers(vec![Answer::Reply(200, String::new(), vec![0; 2 << 20])], |posts, counts| {
        assert_eq!((posts.len(), counts), (1, [0, 2]))
    });
    assert_has(&stderr, "its answer cannot be read");
}

#[test]
fn a_failure_of_tls_is_explained_and_not_tried_again() {
    isolated(&[("PERFMARK_SNAPSHOTS", "slow")], one_slow_order);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let without_tls = std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        _ = socket.read_to_end(&mut Vec::new());
        listener
    });
    let output =
        command(env!("CARGO_BIN_EXE_perfmark")).args(["export", "slow", "--otlp", &url]).output().unwrap();
    assert!(!output.status.success());
    assert_has(
        &String::from_utf8_lossy(&output.stderr),
        "OTEL_EXPORTER_OTLP_CERTIFICATE names whom to trust",
    );
    let listener = without_tls.join().unwrap();
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn of_the_other_requests_of_a_trace_only_those_at_the_same_time_are_sent() {
    let serve = |name: &str| {
        let request = task!("request", sub: name);
        link!(HEADER.parse::<TraceParent>().unwrap());
        request
    };
    isolated(&[], || {
        let collector = Collector::start();
        Config::new().otlp(&collector.url).install().unwrap();
        drop(serve("earlier"));
        std::thread::sleep(ms(5));
        let _slow = serve("slow");
        std::thread::spawn(move || drop(serve("meanwhile"))).join().unwrap();
        perfmark::snapshot("by hand");
        wait_for_delivery();
        assert_eq!(tree(&collector.spans()), "request.slow\nrequest.meanwhile\n");
    });
}

#[test]
fn a_collector_that_never_answers_holds_up_no_snapshot_and_no_exit() {
    let mut program = child(|| {
        let next_snapshot = listen();
        (0..3).for_each(|_| _ = (order(150), next_snapshot()));
    });
    let (collector, began) = (Collector::answering(vec![Answer::Silence]), Instant::now());
    let stderr =
        succeeds(program.env("PERFMARK_OTLP", &collector.url).env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000"));
    assert_has(&stderr, "not known to have got 6 spans");
    assert!(began.elapsed() < Duration::from_secs(60));
}

#[test]
fn a_large_request_goes_in_pieces_and_a_task_sent_twice_is_one_span() {
    isolated(&[("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "100000"), ("PERFMARK_BUFFER", "8MiB")], || {
        let collector = Collector::start();
        Config::new().otlp(&collector.url).install().unwrap();
        let (_request, text) = (task!("request"), "x".repeat(200));
        (0..5000).for_each(|_| drop(task!("row", text)));
        for round in 1..=2 {
            perfmark::snapshot("by hand");
            eventually(|| (metric("sent_spans") == round * 5001).then_some(()));
        }
        assert!(collector.posts().len() >= 4 && collector.posts().iter().all(|post| post.bytes < 1_100_000));
        let ids: HashSet<_> = collector
            .spans()
            .into_iter()
            .map(|(_, span)| (span.trace_id, span.span_id, span.parent_span_id))
            .collect();
        assert_eq!(ids.len(), 5001);
    });
}

#[test]
fn the_command_sends_the_slow_requests_of_snapshots() {
    isolated(&[("PERFMARK_SNAPSHOTS", "slow"), ("OTEL_SERVICE_NAME", "shop")], one_slow_order);
    let collector = Collector::answering(vec![status(200), status(200), status(401)]);
    let export = |arguments: &[&str]| {
        let mut export = command(env!("CARGO_BIN_EXE_perfmark"));
        let output = export
            .arg("export")
            .args(arguments)
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
            .output()
            .unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    assert!(export(&["slow", "--otlp", "-o", "all.otlp.json"]).0 && collector.posts().is_empty());
    assert!(folder().join("all.otlp.json").exists());
    for arguments in [&["--otlp", "slow"][..], &["slow", "--otlp", &collector.url]] {
        assert_eq!(
            export(arguments),
            (true, format!("perfmark: 2 spans sent to {}/v1/traces\n", collector.url))
        );
    }
    assert_eq!(collector.posts()[0].spans, collector.posts()[1].spans);
    assert_eq!((&*collector.spans()[0].0, &*tree(&collector.posts()[0].spans)), ("shop", "order\n  load\n"));
    let (has_sent, stderr) = export(&["slow", "--otlp"]);
    assert!(!has_sent && stderr.contains("401"), "{stderr}");
}

fn record_for_metrics() {
    let _open = task!("still open");
    [0, 0, 30].into_iter().for_each(order);
    _ = block_on(fail());
    (0..100).for_each(|user| drop(task!("user", sub: format!("\"{user}\\\n"))));
    event!("miss");
}

#[test]
fn metrics_count_the_calls_that_have_ended_under_few_labels() {
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        record_for_metrics();
        let mut pending = Box::pin(fail());
        block_on(futures_lite::future::poll_once(&mut pending));
        let _running = task!("running");
        leaves(100_000);
        let text = perfmark::metrics();
        for (metric, name, rest) in [
            ("task_calls_total", "order", "} 3"),
            ("task_calls_total", "fail", "} 1"),
            ("task_errors_total", "fail", "} 1"),
            ("task_duration_seconds_bucket", "order", ",le=\"+Inf\"} 3"),
            ("events_total", "miss", "} 1"),
        ] {
            assert_has(
                &text,
                &format!("\nperfmark_{metric}{{module=\"otlp\",name=\"{name}\",sub=\"\"{rest}\n"),
            );
        }
        assert_has(&text, "name=\"leaf\",sub=\"\"} 100000\n");
        assert_has(&text, "calls_total{module=\"otlp\",name=\"user\",sub=\"(other)\"} 68\n");
        assert!(
            !text.contains("running")
                && !text.contains("le=\"0.025\"} 3")
                && !text.contains("bucket{module=\"otlp\",name=\"load\"")
        );
        assert_eq!(text, perfmark::metrics());
    });
    assert!(
        perfmark::metrics().contains("\nperfmark_totals_enabled 0\n")
            && !perfmark::metrics().contains("task_")
    );
}

#[test]
#[ignore = "needs promtool, on PATH or in PROMTOOL"]
fn promtool_accepts_the_metrics() {
    isolated(&[("PERFMARK_TOTALS", "on")], || {
        record_for_metrics();
        std::fs::write("metrics.txt", perfmark::metrics()).unwrap();
    });
    let mut promtool = Command::new(std::env::var("PROMTOOL").unwrap_or("promtool".into()));
    succeeds(
        promtool.args(["check", "metrics"]).stdin(std::fs::File::open(folder().join("metrics.txt")).unwrap()),
    );
}
