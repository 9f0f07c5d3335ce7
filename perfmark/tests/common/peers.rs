//! Services in processes of their own, one on the official OpenTelemetry SDK, and a Jaeger. All are on loopback.

use crate::common::{child, eventually, files_in, fillers, folder};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{
    SpanContext, SpanId, SpanKind, TraceContextExt, TraceFlags, TraceId, Tracer, TracerProvider,
};
use opentelemetry_http::{HeaderExtractor, HeaderInjector, HttpClient, HttpError};
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use perfmark::tower::ClientLayer;
use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, SystemTime};
use tower::{Layer, ServiceExt};

pub const ROLE: &str = "OTEL_SERVICE_NAME";

static CLIENT: LazyLock<Client<HttpConnector, Body>> = LazyLock::new(new_client);

fn new_client() -> Client<HttpConnector, Body> {
    // Tests have a runtime each, and must share no connections.
    Client::builder(TokioExecutor::new())
        .pool_max_idle_per_host(if std::env::var_os(ROLE).is_some() { 8 } else { 0 })
        .build_http()
}

pub async fn fetch(url: String) {
    let response = ClientLayer::new()
        .layer(CLIENT.clone())
        .oneshot(Request::get(url).body(Body::empty()).unwrap())
        .await
        .unwrap();
    assert_eq!(response.status(), 200);
    response.into_body().collect().await.unwrap();
}

pub async fn serve(app: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

pub fn publish_address(name: &str, address: String) {
    std::fs::write(folder().join(name).with_extension("address"), address + "\n").unwrap();
}

pub fn address_of(name: &str) -> String {
    let read = || std::fs::read_to_string(folder().join(name).with_extension("address")).ok();
    eventually(|| Some(read()?.strip_suffix('\n')?.to_owned()))
}

/// Runs `customer` against the front end. Each service saves its snapshots in a folder of its name, and this ends
/// once both have one.
pub fn run_services(
    variables: &[(&str, &str)],
    back: impl FnOnce() -> Router,
    front: impl FnOnce(String) -> Router,
    customer: impl AsyncFnOnce(String),
) {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    let mut service = child(|| {
        let name = std::env::var(ROLE).unwrap();
        let app = match &*name {
            "back" => back(),
            "front" => front(address_of("back")),
            _ => return (fillers(100_000), perfmark::dump().save("bulky.perfmark").unwrap()).1,
        };
        publish_address(&name, runtime.block_on(serve(app)));
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    });
    service.envs(variables.iter().copied()).stdin(Stdio::piped()).stderr(Stdio::inherit());
    let names = ["back", "front"];
    let running = names.map(|name| service.env(ROLE, name).env("PERFMARK_SNAPSHOTS", name).spawn().unwrap());
    runtime.block_on(customer(address_of("front")));
    eventually(|| names.iter().all(|name| !files_in(name).is_empty()).then_some(()));
    assert!(running.into_iter().all(|mut service| service.wait().unwrap().success()));
}

#[derive(Clone)]
pub struct Sdk {
    name: &'static str,
    provider: SdkTracerProvider,
    ended: Ended,
}

#[derive(Clone, Debug, Default)]
struct Ended(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Ended {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(spans);
        Ok(())
    }
}

impl Sdk {
    pub fn new(name: &'static str) -> Self {
        let ended = Ended::default();
        Self {
            name,
            provider: SdkTracerProvider::builder().with_simple_exporter(ended.clone()).build(),
            ended,
        }
    }

    /// Calls `url` inside a span whose parent is in the headers. `next` is for that service to call.
    pub async fn relay(&self, name: &'static str, headers: &HeaderMap, url: String, next: &str) {
        let (propagator, tracer) = (TraceContextPropagator::new(), self.provider.tracer("test"));
        let parent = propagator.extract(&HeaderExtractor(headers));
        let context = parent.with_span(tracer.start_with_context(name, &parent));
        let mut request = Request::get(url).header("x-next", next).body(Body::empty()).unwrap();
        propagator.inject_context(&context, &mut HeaderInjector(request.headers_mut()));
        assert_eq!(CLIENT.request(request).await.unwrap().status(), 200);
        context.span().end();
    }

    pub fn spans(&self) -> Vec<(String, Span)> {
        self.ended.0.lock().unwrap().iter().map(|span| (self.name.to_owned(), span.clone().into())).collect()
    }
}

pub struct Jaeger {
    process: Child,
    query: String,
    zipkin: String,
}

/// It adds the name of the service, which the exporter leaves out.
#[derive(Debug)]
struct Poster(String);

#[async_trait::async_trait]
impl HttpClient for Poster {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let mut spans: serde_json::Value = serde_json::from_slice(request.body())?;
        spans[0]["localEndpoint"]["serviceName"] = self.0.clone().into();
        Ok(ureq::run(request.map(|_| spans.to_string()))?.map(|_| Bytes::new()))
    }
}

impl Jaeger {
    pub fn start() -> Self {
        let flags = [
            "query.http-server.host-port",
            "collector.zipkin.host-port",
            "admin.http.host-port",
            "collector.grpc-server.host-port",
            "collector.http-server.host-port",
            "http-server.host-port",
            "processor.jaeger-binary.server-host-port",
            "processor.jaeger-compact.server-host-port",
            "processor.zipkin-compact.server-host-port",
            "query.grpc-server.host-port",
        ];
        let free = flags.map(|_| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let addresses = free.map(|listener| listener.local_addr().unwrap());
        let arguments = flags.iter().zip(addresses).map(|(flag, address)| format!("--{flag}={address}"));
        let mut command = Command::new(std::env::var_os("JAEGER").expect("set JAEGER"));
        // It would trace itself to its usual port.
        let process =
            command.args(arguments).env("JAEGER_DISABLED", "true").stderr(Stdio::null()).spawn().unwrap();
        let jaeger = Self {
            process,
            query: format!("http://{}", addresses[0]),
            zipkin: format!("http://{}", addresses[1]),
        };
        eventually(|| {
            addresses[..2].iter().all(|address| std::net::TcpStream::connect(address).is_ok()).then_some(())
        });
        jaeger
    }

    /// This Jaeger is older than OTLP, so the decoded spans go to it in Zipkin's format.
    #[allow(deprecated, reason = "it is the only official exporter that this Jaeger understands")]
    pub fn feed(&self, spans: &[(String, Span)]) {
        for (service, span) in spans {
            let exporter =
                opentelemetry_zipkin::ZipkinExporter::builder().with_http_client(Poster(service.clone()));
            let exporter =
                exporter.with_collector_endpoint(format!("{}/api/v2/spans", self.zipkin)).build().unwrap();
            futures_lite::future::block_on(exporter.export(vec![span_data(span)])).unwrap();
        }
    }

    pub fn trace(&self, id: &str) -> Option<serde_json::Value> {
        let text = ureq::get(format!("{}/api/traces/{id}", self.query))
            .call()
            .ok()?
            .into_body()
            .read_to_string()
            .ok()?;
        Some(serde_json::from_str::<serde_json::Value>(&text).unwrap()["data"][0].take())
    }
}

impl Drop for Jaeger {
    fn drop(&mut self) {
        _ = (self.process.kill(), self.process.wait());
    }
}

fn span_data(span: &Span) -> SpanData {
    let id = |bytes: &[u8]| SpanId::from_bytes(bytes.try_into().unwrap_or_default());
    let time = |nanos| SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos);
    let trace_id = TraceId::from_bytes(span.trace_id[..].try_into().unwrap());
    let text_of = |key: &String| crate::collector::attribute(&span.attributes, key).unwrap();
    SpanData {
        span_context: SpanContext::new(
            trace_id,
            id(&span.span_id),
            TraceFlags::SAMPLED,
            false,
            Default::default(),
        ),
        parent_span_id: id(&span.parent_span_id),
        parent_span_is_remote: span.flags & 0x200 != 0,
        span_kind: [(2, SpanKind::Server), (3, SpanKind::Client)]
            .into_iter()
            .find(|kind| kind.0 == span.kind)
            .map_or(SpanKind::Internal, |kind| kind.1),
        name: span.name.clone().into(),
        start_time: time(span.start_time_unix_nano),
        end_time: time(span.end_time_unix_nano),
        attributes: span
            .attributes
            .iter()
            .map(|pair| opentelemetry::KeyValue::new(pair.key.clone(), text_of(&pair.key)))
            .collect(),
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: Default::default(),
        instrumentation_scope: Default::default(),
    }
}
