//! The layers for HTTP servers and clients.
#![cfg(all(target_os = "linux", target_arch = "x86_64", feature = "tower"))]

mod common;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Request, Response};
use axum::routing::get;
use common::*;
use futures_lite::future::{block_on, poll_once, yield_now};
use futures_lite::{Stream, StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use perfmark::tower::{ClientLayer, ServerLayer};
use perfmark::{Outcome, TraceParent, tag, task, trace_parent};
use std::convert::Infallible;
use std::io::{Read, Write};
use tower::{Layer, Service, ServiceExt, service_fn};

const HEADER: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const TRACE_ID: u128 = 0x4bf92f3577b34da6a3ce929d0e0e4736;

fn request(method: &str, uri: &str, headers: &[(&str, &str)]) -> Request<Body> {
    let head = Request::builder().method(method).uri(uri);
    headers.iter().fold(head, |head, &(name, value)| head.header(name, value)).body(Body::empty()).unwrap()
}

fn read_all<B: http_body::Body>(
    service: impl Service<Request<Body>, Response = Response<B>>,
    request: Request<Body>,
) {
    block_on(async {
        if let Ok(response) = service.oneshot(request).await {
            _ = response.into_body().collect().await;
        }
    });
}

/// The headers that a client sends, inside a server that got these.
fn sent_on(headers: &[(&str, &str)]) -> HeaderMap {
    let mut sent = None;
    let network = service_fn(|request: Request<Body>| {
        sent = Some(request.headers().clone());
        async { Ok::<_, Infallible>(Response::new(Body::empty())) }
    });
    let mut client = Some(ClientLayer::new().layer(network));
    let proxy = service_fn(|request| {
        let client = client.take().unwrap();
        async { (yield_now().await, client.oneshot(request).await).1 }
    });
    read_all(
        ServerLayer::new().layer(proxy),
        request("GET", "http://me:secret@back:80/a?key=secret", headers),
    );
    sent.unwrap()
}

fn parent_in(headers: &HeaderMap) -> TraceParent {
    let [only] = Vec::from_iter(headers.get_all("traceparent"))[..] else { panic!("{headers:?}") };
    only.to_str().unwrap().parse().unwrap()
}

#[test]
fn a_request_is_named_by_its_route_and_never_by_its_path() {
    let failing = get(async || (tag!(user = 7), axum::http::StatusCode::BAD_GATEWAY).1);
    let app = Router::new()
        .route("/order/{id}", get(async || (leaf(), "ok").1))
        .route("/fail", failing)
        .layer(ServerLayer::new());
    for (method, path) in
        [("GET", "/order/7?token=secret"), ("GET", "/fail"), ("GET", "/wp-admin"), ("BREW", "/order/8")]
    {
        read_all(app.clone(), request(method, path, &[]));
    }
    assert_tree(
        r#"
        http.server.GET /order/{id} path="/order/7" status=200
          leaf
        http.server.GET /fail path="/fail" user=7 status=502 err="502"
        http.server.GET path="/wp-admin" status=404
        http.server._OTHER /order/{id} path="/order/8" status=405
        "#,
    );
}

#[test]
fn headers_go_on_with_the_id_of_the_clients_task() {
    let sent = sent_on(&[
        ("TraceParent", HEADER),
        ("tracestate", "a=1, b=2"),
        ("tracestate", ""),
        ("tracestate", "c=3"),
    ]);
    assert_tree(
        r#"
        http.server.GET path="/a" status=200
          http.client.GET path="/a" host="back" status=200
        "#,
    );
    let expected = format!("00-{TRACE_ID:032x}-{:016x}-01", only(&mine(), "http.client").id());
    assert_eq!(parent_in(&sent).to_string(), expected);
    assert_eq!(Vec::from_iter(sent.get_all("tracestate")), ["a=1,b=2,c=3"]);
}

#[test]
fn a_bad_header_begins_a_new_trace_without_the_state() {
    let state = ("tracestate", "a=1");
    let cases = [
        &[state][..],
        &[("traceparent", "00-junk"), state],
        &[("traceparent", HEADER), ("traceparent", HEADER), state],
    ];
    let mut ids = std::collections::HashSet::from([TRACE_ID]);
    for sent in cases.map(sent_on) {
        assert!(ids.insert(parent_in(&sent).trace_id()) && !sent.contains_key("tracestate"));
    }
    let sent = sent_on(&[("traceparent", HEADER), ("tracestate", "A=1")]);
    assert!(parent_in(&sent).trace_id() == TRACE_ID && !sent.contains_key("tracestate"));
    assert!(mine().tasks().all(|task| ids.contains(&task.trace_id())));
}

#[test]
fn a_client_outside_any_trace_goes_on_in_that_of_its_requests_headers() {
    let sent = |headers| {
        let echo = service_fn(async |request: Request<Body>| {
            Ok::<_, Infallible>(Response::new(parent_in(request.headers()).to_string()))
        });
        let response =
            block_on(ClientLayer::new().layer(echo).oneshot(request("GET", "/", headers))).unwrap();
        str::from_utf8(&block_on(response.into_body().collect()).unwrap().to_bytes())
            .unwrap()
            .parse::<TraceParent>()
            .unwrap()
    };
    assert_eq!(sent(&[("traceparent", HEADER)]).trace_id(), TRACE_ID);
    assert_ne!(sent(&[]).trace_id(), sent(&[]).trace_id());
    let _job = task!("job");
    assert_eq!(sent(&[]).trace_id(), trace_parent().unwrap().trace_id());
}

#[test]
fn switching_recording_off_breaks_no_trace() {
    isolated(&[], || {
        let headers = [("traceparent", HEADER), ("tracestate", "a=1")];
        sent_on(&[]);
        for filter in ["-http.client", "-http.server"] {
            perfmark::set_filter(filter);
            let sent = sent_on(&headers);
            assert_eq!(
                (parent_in(&sent).trace_id(), &sent["tracestate"]),
                (TRACE_ID, &"a=1".parse().unwrap())
            );
        }
        perfmark::set_enabled(false);
        assert_eq!(sent_on(&headers)["traceparent"], HEADER);
        assert!(sent_on(&[]).is_empty() && trace_parent().is_none());
    });
}

fn slow_chunks(count: usize) -> impl Stream<Item = Result<Frame<Bytes>, &'static str>> {
    stream::iter(0..count).then(async |_| {
        yield_now().await;
        spin(ms(10));
        leaf();
        Ok(Frame::data("chunk".into()))
    })
}

fn replying<B>(
    status: u16,
    body: B,
) -> impl Service<Request<Body>, Response = Response<B>, Error = Infallible> {
    let mut body = Some(body);
    service_fn(move |_| {
        std::future::ready(Ok(Response::builder().status(status).body(body.take().unwrap()).unwrap()))
    })
}

#[test]
fn a_request_lasts_until_its_body_ends_and_says_how_that_did() {
    let (server, get) = (ServerLayer::new(), || request("GET", "/", &[]));
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), "13".parse().unwrap())]);
    for last in [None, Some(Err("disk")), Some(Ok(Frame::trailers(trailers)))] {
        read_all(
            server.layer(replying(200, StreamBody::new(slow_chunks(2).chain(stream::iter(last))))),
            get(),
        );
    }
    read_all(server.layer(service_fn(async |_| Err::<Response<Body>, _>("refused"))), get());
    read_all(ClientLayer::new().layer(replying(404, Body::empty())), get());
    let unread = |method| {
        block_on(server.layer(replying(200, StreamBody::new(slow_chunks(2)))).oneshot(request(
            method,
            "/",
            &[],
        )))
    };
    drop((unread("GET"), unread("HEAD")));
    drop(block_on(ClientLayer::new().layer(replying(200, StreamBody::new(slow_chunks(2)))).oneshot(get())));
    let never = service_fn(|_| std::future::pending::<Result<Response<Body>, Infallible>>());
    block_on(poll_once(server.layer(never).oneshot(get())));
    let panics = service_fn(|_| -> std::future::Ready<Result<Response<Body>, Infallible>> {
        std::panic::resume_unwind(Box::new(()))
    });
    assert!(std::panic::catch_unwind(|| read_all(ServerLayer::new().layer(panics), get())).is_err());

    let trace = mine();
    assert!(
        trace
            .named("http.server")
            .take(3)
            .all(|task| task.duration() >= ms(20) && task.children().count() == 2)
    );
    let lines = trace.to_string().replace(" path=\"/\"", "").replace("  leaf\n", "");
    let expected = r#"
        http.server.GET status=200
        http.server.GET status=200 err="disk"
        http.server.GET status=200 grpc_status=13 err="grpc-status 13"
        http.server.GET err="refused"
        http.client.GET status=404 err="404"
        http.server.GET status=200 [cancelled]
        http.server.HEAD status=200
        http.client.GET status=200
        http.server.GET [cancelled]
        http.server.GET [panicked]
    "#;
    assert_eq!(lines, unindent(expected));
    assert_eq!(trace_parent(), None);
}

#[test]
fn hyper_finishes_a_body_whose_length_is_in_a_header() {
    isolated(&[], || {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let mut connection = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let download = async || ([("content-length", "10")], Body::new(StreamBody::new(slow_chunks(2))));
        runtime.spawn(
            axum::serve(listener, Router::new().route("/", get(download)).layer(ServerLayer::new()))
                .into_future(),
        );
        connection.write_all(b"GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n").unwrap();
        let mut response = String::new();
        connection.read_to_string(&mut response).unwrap();
        assert!(response.ends_with("\r\n\r\nchunkchunk"));
        drop(runtime);
        let trace = perfmark::dump();
        assert!(
            only(&trace, "http.server").outcome() == Outcome::Finished
                && only(&trace, "http.server").duration() >= ms(20)
        );
    });
}

#[test]
fn a_slow_request_keeps_its_name_and_trace_through_many_laps_and_totals_count_all() {
    isolated(&[("PERFMARK_TOTALS", "on"), ("PERFMARK_CAUSES", "on")], || {
        let next_snapshot = listen();
        let waits = async |axum::extract::Path(millis)| {
            yield_now().await;
            std::thread::sleep(ms(millis));
            "ok"
        };
        let app = Router::new().route("/{millis}", get(waits)).layer(ServerLayer::new().slow(ms(5000)));
        let slow_app = Router::new().route("/{millis}", get(waits)).layer(ServerLayer::new().slow(ms(20)));
        let mut slow = Box::pin(slow_app.oneshot(request("GET", "/30", &[("traceparent", HEADER)])));
        assert!(block_on(poll_once(&mut slow)).is_none());
        (0..5000).for_each(|_| read_all(app.clone(), request("GET", "/0", &[])));
        block_on(async { slow.await.unwrap().into_body().collect().await.unwrap() });

        let snapshot = next_snapshot();
        let task = snapshot.task().unwrap();
        assert_eq!((task.name(), task.trace_id()), ("http.server.GET /{millis}", TRACE_ID));
        assert!(
            task.tag("path").unwrap() == "/30"
                && task.tag("status").unwrap() == 200
                && task.tags().count() == 2
        );
        let totals = perfmark::totals();
        let by_route = &totals.site("http.server").unwrap().sub_names;
        assert_eq!(
            Vec::from_iter(by_route.iter().map(|row| (row.name.as_deref(), row.calls))),
            [(Some("GET /{millis}"), 5001)]
        );
    });
}

#[test]
fn a_request_that_hangs_is_found_stuck() {
    isolated(&[], || {
        let next_snapshot = listen();
        let never = service_fn(|_| std::future::pending::<Result<Response<Body>, Infallible>>());
        let mut hanging = Box::pin(
            ClientLayer::new().stuck(ms(20)).route(|uri, _| Some(uri.path())).layer(never).oneshot(request(
                "POST",
                "/a.B/C",
                &[],
            )),
        );
        block_on(poll_once(&mut hanging));
        assert_eq!(next_snapshot().task().unwrap().name(), "http.client.POST /a.B/C");
    });
}

#[test]
fn a_client_that_gives_up_on_a_body_is_cancelled() {
    let endless = || StreamBody::new(stream::pending::<Result<Frame<Bytes>, Infallible>>());
    let client =
        ClientLayer::new().layer(service_fn(|_| async { Ok::<_, Infallible>(Response::new(endless())) }));
    let response = block_on(client.oneshot(request("GET", "/", &[]))).unwrap();
    assert!(block_on(poll_once(response.into_body().collect())).is_none());
    assert_eq!(only(&mine(), "http.client").outcome(), Outcome::Cancelled);
}

#[test]
fn a_spawn_stays_in_the_trace_of_a_request_that_is_filtered_out() {
    isolated(&[("PERFMARK", "-http.server")], || {
        let handler = service_fn(|_: Request<Body>| async {
            let call = perfmark::linked!("spawned", || trace_parent().unwrap().trace_id());
            assert_eq!(std::thread::spawn(call).join().unwrap(), TRACE_ID);
            Ok::<_, Infallible>(Response::new(Body::empty()))
        });
        read_all(ServerLayer::new().layer(handler), request("GET", "/", &[("traceparent", HEADER)]));
        assert_eq!(perfmark::dump().named("http.server").count(), 0);
    });
}

#[test]
fn a_rare_route_is_blamed_only_for_what_it_adds() {
    #[perfmark::traced]
    async fn render(millis: u64) {
        tokio::time::sleep(ms(millis)).await
    }
    #[perfmark::traced]
    async fn page(requests: &[(&str, u64)], for_render: u64) {
        for &(path, millis) in requests {
            let network = service_fn(async |_| {
                tokio::time::sleep(ms(millis)).await;
                Ok::<_, Infallible>(Response::new(Body::empty()))
            });
            let client = ClientLayer::new().route(|uri, _| Some(uri.path())).layer(network);
            _ = client.oneshot(request("GET", path, &[])).await;
        }
        render(for_render).await
    }
    const USUAL: &[(&str, u64)] = &[("/us", 300), ("/us", 300)];
    const WITH_TOKEN: &[(&str, u64)] = &[("/token", 400), ("/us", 300), ("/us", 300)];
    isolated(&[], || {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let earlier = [USUAL; 9].into_iter().chain([WITH_TOKEN; 2]);
        let earlier: Vec<_> = earlier.map(|requests| runtime.spawn(page(requests, 1))).collect();
        earlier.into_iter().for_each(|call| runtime.block_on(call).unwrap());
        for (requests, for_render, cause) in [
            (&[("/eu", 300), ("/eu", 300)][..], 300, "render"),
            (&[("/eu", 450), ("/eu", 450)], 1, "http.client.GET /eu"),
            (WITH_TOKEN, 100, "http.client.GET /token"),
        ] {
            runtime.block_on(page(requests, for_render));
            let trace = perfmark::dump();
            let why = trace.named("page").max_by_key(|page| page.start()).unwrap().why();
            assert_eq!(why.cause().task().name(), cause, "{why}");
        }
    });
}
