//! Requests that cross processes: joining their files, clocks that differ, and other tracers in between.
#![cfg(all(target_os = "linux", target_arch = "x86_64", feature = "cli", feature = "tower"))]

#[path = "common/collector.rs"]
mod collector;
mod common;
#[path = "common/peers.rs"]
mod peers;

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{Request, Response};
use axum::routing::get;
use collector::{Collector, attribute, span, tree};
use common::*;
use peers::*;
use perfmark::tower::{ClientLayer, ServerLayer};
use perfmark::{StepKind, Task, Trace, TraceParent, link, task, trace_parent, traced};
use std::convert::Infallible;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;
use tower::{Layer, ServiceExt};

const SECOND: i64 = 1_000_000_000;

fn perfmark(arguments: &[&str]) -> Result<String, String> {
    let output = command(env!("CARGO_BIN_EXE_perfmark")).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn joined() -> Trace {
    Trace::open_all(["front", "back"].map(|name| folder().join(name))).unwrap()
}

/// The wall clock of its process had been ahead by so many nanoseconds more.
fn move_clock(name: &str, lead: i64) {
    for file in files_in(name) {
        let mut bytes = std::fs::read(&file).unwrap();
        let to_wall = bytes[48..].first_chunk_mut().unwrap();
        *to_wall = u64::from_le_bytes(*to_wall).wrapping_add_signed(lead).to_le_bytes();
        reseal(&mut bytes);
        std::fs::write(file, bytes).unwrap();
    }
}

#[traced(tag = "millis")]
async fn query(millis: u64) {
    if millis > 0 {
        tokio::time::sleep(ms(millis)).await;
    }
}

fn back_end() -> Router {
    let stock = async |Path(millis)| (leaves(300), query(millis).await, "3").2;
    Router::new().route("/stock/{millis}", get(stock)).layer(ServerLayer::new().slow(ms(250)))
}

#[traced]
async fn order(back: String, millis: u64, patience: u64) {
    leaves(300);
    let calls = async {
        tokio::join!(fetch(format!("{back}/stock/{millis}")), fetch(format!("{back}/stock/{}", millis / 4)))
    };
    _ = tokio::time::timeout(ms(patience), calls).await;
}

/// One request takes 400 ms in the back end, while others lap the rings of both.
fn run_shop(variables: &[(&str, &str)], patience: u64) {
    let front = move |back: String| {
        let handler = async move |Path(millis)| order(back, millis, patience).await;
        Router::new().route("/order/{millis}", get(handler)).layer(ServerLayer::new().slow(ms(250)))
    };
    run_services(variables, back_end, front, async |front| {
        // A slow machine would not lap them in so short a time.
        for _ in 0..60 {
            fetch(format!("{front}/order/0")).await;
        }
        let slow = tokio::spawn(fetch(format!("{front}/order/400")));
        while !slow.is_finished() {
            fetch(format!("{front}/order/0")).await;
        }
    });
}

#[track_caller]
fn request_for<'a>(trace: &'a Trace, path: &str) -> Task<'a> {
    trace.named("http.server").find(|task| task.tag("path").is_some_and(|own| own == path)).unwrap()
}

#[track_caller]
fn assert_blames_the_query(trace: &Trace) -> String {
    let why = request_for(trace, "/order/400").why();
    let cause = why.cause();
    assert_eq!(
        (cause.task().name(), cause.task().tag("millis").unwrap().as_u64(), cause.kind()),
        ("query", Some(400), StepKind::Waiting),
        "{why}"
    );
    assert_ne!(cause.task().thread().process_id(), why.task().thread().process_id());
    assert_eq!(why.path().iter().map(|step| step.duration()).sum::<Duration>(), why.duration());
    assert!(cause.total() >= why.duration() / 2, "{why}");
    why.to_string()
}

#[test]
fn the_steps_of_two_routes_are_not_added_up_and_have_no_source_line() {
    use tokio::time::sleep;
    let back =
        || Router::new().route("/stock", get(|| sleep(ms(600)))).layer(ServerLayer::new().slow(ms(250)));
    let front = |back: String| {
        let handler = async move || (sleep(ms(50)).await, fetch(format!("{back}/stock")).await).0;
        Router::new().route("/order", get(handler)).layer(ServerLayer::new().slow(ms(250)))
    };
    run_services(&[], back, front, async |front| _ = fetch(format!("{front}/order")).await);
    let why: serde_json::Value =
        serde_json::from_str(&perfmark(&["why", "front", "back", "--json"]).unwrap()).unwrap();
    let cause = &why["cause"];
    assert_eq!(cause["task"], "http.server.GET /stock", "{why}");
    let steps = why["path"].as_array().unwrap().iter();
    let alike = steps.filter(|step| step["task"] == cause["task"] && step["kind"] == cause["kind"]);
    assert_eq!(cause["total_ns"], alike.map(|step| step["ns"].as_u64().unwrap()).sum::<u64>(), "{why}");
    assert!(cause["file"].is_null() && cause["line"].is_null(), "{why}");
}

#[test]
fn why_follows_a_request_into_the_back_end_whatever_its_clock_says() {
    run_shop(&[], 60_000);
    assert!(Trace::open(folder().join("back")).unwrap().lost_marks() > 0);
    let text = assert_blames_the_query(&joined());
    assert!(
        text.contains(", in process back ")
            && text.contains("(clock skew: by ")
            && !text.contains("is shown"),
        "{text}"
    );
    assert_has(
        &perfmark(&["why", "front"]).unwrap(),
        "it had called another process, whose part is not in these files",
    );

    for (step, message) in
        [(5 * SECOND, "is shown 5.00 s earlier"), (-3605 * SECOND, "later than its clock said")]
    {
        move_clock("back", step);
        let text = assert_blames_the_query(&joined());
        // The process that began first keeps its clock.
        assert!(
            text.contains(message)
                || text.contains("5.00 s later")
                || text.contains("earlier than its clock said"),
            "{text}"
        );
        let trace = joined();
        let (client, server) = trace
            .named("http.client")
            .filter_map(|client| Some((client, client.linked_to().next()?)))
            .max_by_key(|pair| pair.0.duration())
            .unwrap();
        assert!(
            client.start() <= server.start()
                && server.start() + server.duration() <= client.start() + client.duration()
        );
    }
}

/// Every order renders, and then asks for the stock. The back end keeps only the two slow ones, whose `millis` are given.
fn assert_query_is_blamed_among_slow_calls(stock: fn() -> Router, render: u64, slow: [u64; 2]) {
    let back = || stock().route("/forget", get(async || perfmark::clear()));
    let front = move |back: String| {
        let handler = async move |Path::<u64>(millis)| {
            perfmark::task_async!("render"; tokio::time::sleep(ms(render))).await;
            fetch(format!("{back}/stock/{millis}")).await
        };
        // No order triggers a snapshot, so each may stand for a usual one.
        let router = Router::new().route("/order/{millis}", get(handler)).layer(ServerLayer::new());
        router.route("/snapshot", get(async || perfmark::snapshot("by hand")))
    };
    run_services(&[], back, front, async |front| {
        for _ in 0..5 {
            fetch(format!("{front}/order/0")).await;
        }
        fetch(format!("{}/forget", address_of("back"))).await;
        for millis in slow {
            fetch(format!("{front}/order/{millis}")).await;
        }
        fetch(format!("{front}/snapshot")).await;
    });
    let trace = joined();
    let why = request_for(&trace, &format!("/order/{}", slow[1])).why();
    assert_eq!((why.cause().task().name(), why.cause().median()), ("query", None), "{why}");
}

#[test]
fn slow_calls_give_no_median_although_the_back_end_has_kept_only_them() {
    assert_query_is_blamed_among_slow_calls(back_end, 500, [450, 400]);
}

#[test]
fn a_usual_step_of_the_back_end_is_no_cause_although_it_has_kept_only_slow_calls() {
    const SLOW_ELSEWHERE: u64 = 390;
    let back = || {
        let stock = async |Path(millis)| {
            perfmark::task_async!("load"; tokio::time::sleep(ms(400))).await;
            if millis == SLOW_ELSEWHERE { tokio::time::sleep(ms(millis)).await } else { query(millis).await }
        };
        Router::new().route("/stock/{millis}", get(stock)).layer(ServerLayer::new().slow(ms(700)))
    };
    assert_query_is_blamed_among_slow_calls(back, 0, [SLOW_ELSEWHERE, 380]);
}

#[test]
fn with_causes_too_and_into_a_call_that_its_caller_gave_up_on() {
    run_shop(&[("PERFMARK_CAUSES", "on")], 300);
    assert_blames_the_query(&joined());
}

#[test]
fn the_command_picks_a_request_by_its_trace_id_among_many_files() {
    run_shop(&[], 60_000);
    let json: serde_json::Value =
        serde_json::from_str(&perfmark(&["why", "front", "back", "--json"]).unwrap()).unwrap();
    let id = json["task"]["trace_id"].as_str().unwrap();
    assert_eq!(json["cause"]["task"], "query");

    // Too large to be read together with the others.
    let mut bulky = child(|| ());
    bulky.env(ROLE, "bulky").env("PERFMARK_KEEP", "all");
    succeeds(&mut bulky);
    let header = format!("00-{id}-00f067aa0ba902b7-01");
    for choice in [&[][..], &["--trace-id", &id.to_uppercase()], &["--trace-id", &header]] {
        let text = perfmark(&[&["why", "front", "back", "bulky.perfmark"], choice].concat()).unwrap();
        assert!(
            text.starts_with("http.server.GET /order/{millis}")
                && text.contains("query millis=400, in process back")
                && text.contains(id),
            "{text}"
        );
    }
    perfmark(&["export", "front", "back", "bulky.perfmark", "--trace-id", id, "-o", "one.perfmark"]).unwrap();
    let one = Trace::open(folder().join("one.perfmark")).unwrap();
    assert_eq!(one.named("order").count(), 1);
    assert_blames_the_query(&one);
    assert_has(
        &perfmark(&["why", "front", "back", "--trace-id", "abc"]).unwrap_err(),
        "no task has the trace id 00000000000000000000000000000abc",
    );
    assert_has(&perfmark(&["why", "front", "--trace-id", "xyz"]).unwrap_err(), "32 hexadecimal digits");
}

/// Runs a process for each name, and saves its trace in a folder of that name.
fn run_processes(names: &[&str], run: impl FnOnce(&str)) {
    let mut process = child(|| {
        let name = std::env::var(ROLE).unwrap();
        run(&name);
        std::fs::create_dir(&name).unwrap();
        perfmark::dump().save(format!("{name}/all.perfmark")).unwrap();
    });
    let running: Vec<_> = names.iter().map(|name| process.env(ROLE, name).spawn().unwrap()).collect();
    assert!(running.into_iter().all(|mut process| process.wait().unwrap().success()));
}

fn connect(name: &str) -> TcpStream {
    TcpStream::connect(address_of(name)).unwrap()
}

fn read_line(socket: &TcpStream) -> Option<String> {
    BufReader::new(socket).lines().next().map(Result::unwrap)
}

fn accept(name: &str) -> (TcpStream, TraceParent) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    publish_address(name, listener.local_addr().unwrap().to_string());
    let (socket, _) = listener.accept().unwrap();
    let header = read_line(&socket).unwrap().parse().unwrap();
    (socket, header)
}

fn call_by_hand(mut socket: &TcpStream, wait: impl FnOnce()) {
    let _call = task!("call");
    writeln!(socket, "{}", trace_parent().unwrap()).unwrap();
    wait();
}

/// The front end sends a header over a socket by hand, and waits for a reply or a second. The back end begins its work after `delay`.
fn run_by_hand(has_reply: bool, delay: u64, work: u64) {
    run_processes(&["back", "front"], |name| {
        if name == "front" {
            let socket = connect("back");
            let wait = || if has_reply { drop(read_line(&socket)) } else { std::thread::sleep(ms(1000)) };
            return call_by_hand(&socket, wait);
        }
        let (_socket, header) = accept("back");
        std::thread::sleep(ms(delay));
        let _handle = task!("handle");
        link!(header);
        drop((task!("work"), std::thread::sleep(ms(work))));
    });
}

#[test]
fn a_call_by_hand_is_followed_and_bounds_the_clocks_under_a_stated_assumption() {
    // A moved clock is put in the middle of its bounds. The delay keeps `handle` clear of the send there.
    run_by_hand(true, 80, 1500);
    for lead in [0, 2 * SECOND, -4 * SECOND] {
        move_clock("back", lead);
        let trace = joined();
        let why = only(&trace, "call").why();
        assert_eq!(why.cause().task().name(), "work", "{why}");
        assert_has(&notices(&trace), ", if callers waited for replies");
        assert_has(&trace.to_string(), "call\n  -> handle\n    work\n");
    }
}

#[test]
fn a_message_that_is_picked_up_only_as_a_wait_ends_is_on_no_path() {
    run_by_hand(false, 920, 10);
    let trace = joined();
    let why = only(&trace, "call").why();
    assert!(why.path().iter().all(|step| step.task().name() == "call"), "{why}");
}

#[test]
fn a_message_without_a_reply_is_on_no_path_and_moves_no_clock() {
    // It ends in the second half of the sender's sleep.
    run_by_hand(false, 400, 150);
    for lead in [0, 2 * SECOND] {
        move_clock("back", lead);
        let trace = joined();
        let why = only(&trace, "call").why();
        assert!(why.path().iter().all(|step| step.task().name() == "call"), "{why}");
        assert_eq!(only(&trace, "handle").linked_from().next(), Some(only(&trace, "call")));
        assert!(
            notices(&trace).contains(", or any time ") && !notices(&trace).contains("is shown"),
            "{}",
            notices(&trace)
        );
    }
}

#[test]
fn a_client_that_leaves_a_body_unread_sets_no_limit_to_the_servers_end() {
    run_processes(&["back", "front"], |name| {
        if name == "back" {
            let (mut socket, header) = accept("back");
            std::thread::sleep(ms(400));
            let _handle = task!("handle");
            link!(header);
            writeln!(socket, "the head").unwrap();
            return std::thread::sleep(ms(200));
        }
        let socket = connect("back");
        let transport = tower::service_fn(|request: Request<()>| {
            writeln!(&socket, "{}", request.headers()["traceparent"].to_str().unwrap()).unwrap();
            read_line(&socket);
            std::future::ready(Ok::<_, Infallible>(Response::new(Body::from("the rest"))))
        });
        drop(futures_lite::future::block_on(ClientLayer::new().layer(transport).oneshot(Request::new(()))));
    });
    // As on another host, so that nothing but the request speaks for one clock.
    move_clock("back", SECOND / 100);
    let notices = notices(&joined());
    assert!(notices.contains(", or any time ") && !notices.contains("is shown"), "{notices}");
}

#[test]
fn the_offsets_of_three_clocks_add_up_along_the_calls() {
    let names = ["back", "middle", "front"];
    run_processes(&names, |name| {
        let callee = names.windows(2).find(|pair| pair[1] == name).map(|pair| connect(pair[0]));
        let caller = (name != "front").then(|| accept(name));
        // It leaves room between the clocks' bounds.
        std::thread::sleep(ms(80));
        let _handle = task!("handle", sub: name);
        link!(caller.as_ref().map(|(_, header)| header.clone()));
        match &callee {
            Some(socket) => call_by_hand(socket, || drop(read_line(socket))),
            None => std::thread::sleep(ms(500)),
        }
    });
    for leads in [[3, 7, 0], [0, -20, 0], [0, 0, -60]] {
        names.iter().zip(leads).for_each(|(name, lead)| move_clock(name, lead * SECOND));
        let trace = Trace::open_all(names.map(|name| folder().join(name))).unwrap();
        assert_eq!(trace.named("call").count(), 2);
        for call in trace.named("call") {
            let handle = call.linked_to().next().unwrap();
            let is_inside = call.start() <= handle.start()
                && handle.start() + handle.duration() <= call.start() + call.duration();
            assert!(is_inside, "{leads:?}: {}", notices(&trace));
        }
    }
}

#[test]
#[ignore = "needs PERFETTO_QUERY and Chromium"]
fn arrows_cross_processes_in_perfetto_and_in_the_page() {
    run_shop(&[], 60_000);
    move_clock("back", -2 * SECOND);
    let arrows = "select count(*) > 0 and min(a.name like 'http.client%' and b.name like 'http.server%') row from flow
        join thread_slice a on slice_out = a.id join thread_slice b on slice_in = b.id where a.upid != b.upid and b.ts > a.ts";
    let module = "include perfetto module slices.with_context;";
    for name in ["both.json", "both.pftrace", "both.html"] {
        perfmark(&["export", "front", "back", "-o", name]).unwrap();
    }
    for name in ["both.json", "both.pftrace"] {
        let output = command(std::env::var_os("PERFETTO_QUERY").unwrap())
            .args(["--strict", name, &format!("{module} {arrows}")])
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout).replace(' ', "")
            + &String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && text.contains("\"row\":1"), "{name}: {text}");
    }
    run_browser_tests("services.test.js");
}

/// A request goes from the official SDK through perfmark's front end to a service on that SDK, and from there to
/// perfmark's back end. Gives the spans of all.
fn run_with_the_sdk() -> Vec<(String, opentelemetry_proto::tonic::trace::v1::Span)> {
    let front = |_| {
        let handler = async |request: Request<Body>| {
            fetch(request.headers()["x-next"].to_str().unwrap().to_owned()).await
        };
        Router::new().route("/order", get(handler)).layer(ServerLayer::new().slow(ms(250)))
    };
    let collector = Collector::start();
    let sdk = Sdk::new("pricing");
    let variables = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url)];
    run_services(&variables, back_end, front, async |front| {
        let (middle, back) = (sdk.clone(), address_of("back"));
        let price = async move |request: Request<Body>| {
            middle.relay("price", request.headers(), format!("{back}/stock/300"), "").await
        };
        let pricing = serve(Router::new().route("/price", get(price))).await;
        let first = [
            ("traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"),
            ("tracestate", "vendor=1"),
        ];
        let headers =
            first.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        sdk.relay("checkout", &headers, format!("{front}/order"), &format!("{pricing}/price")).await;
    });
    [collector.spans(), sdk.spans()].concat()
}

const WHOLE_TRACE: &str = "
    checkout
      GET /order
        GET
          price
            GET /stock/{millis}
              query
";

#[test]
fn a_trace_stays_whole_through_the_official_sdk_and_back() {
    let mut spans = run_with_the_sdk();
    assert!(
        spans.iter().all(|(_, span)| span.trace_state == "vendor=1" && span.trace_id[..2] == [0x4b, 0xf9])
    );
    spans.retain(|(_, span)| span.name != "leaf");
    assert_eq!(tree(&spans), unindent(WHOLE_TRACE));
    let (server, client) = (span(&spans, "GET /order"), span(&spans, "GET"));
    assert_eq!((server.kind, client.kind), (2, 3));
    let values = ["http.request.method", "http.route", "http.response.status_code"]
        .map(|key| attribute(&server.attributes, key).unwrap());
    assert_eq!(values, ["GET", "/order", "IntValue(200)"]);
}

#[test]
#[ignore = "needs Jaeger's program in JAEGER"]
fn jaeger_shows_the_joined_trace() {
    let mut spans = run_with_the_sdk();
    spans.retain(|(_, span)| span.name != "leaf");
    let jaeger = Jaeger::start();
    jaeger.feed(&spans);
    let trace = eventually(|| {
        jaeger
            .trace("4bf92f3577b34da6a3ce929d0e0e4736")
            .filter(|trace| trace["spans"].as_array().unwrap().len() == spans.len())
    });
    let stored = trace["spans"].as_array().unwrap();
    let parent_of = |span: &&serde_json::Value| {
        stored.iter().find(|other| other["spanID"] == span["references"][0]["spanID"])
    };
    let caption = |span: &serde_json::Value| {
        let service = &trace["processes"][span["processID"].as_str().unwrap()]["serviceName"];
        format!("{}: {}", service.as_str().unwrap(), span["operationName"].as_str().unwrap())
    };
    let query = stored.iter().find(|span| span["operationName"] == "query");
    let outwards: Vec<String> = std::iter::successors(query, parent_of).map(caption).collect();
    assert_eq!(
        outwards,
        [
            "back: query",
            "back: GET /stock/{millis}",
            "pricing: price",
            "front: GET",
            "front: GET /order",
            "pricing: checkout"
        ]
    );
    assert_has(&trace.to_string(), "query millis=300");
}
