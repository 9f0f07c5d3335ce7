use super::{Facts, SPANS, Tracer};
use axum::http::HeaderMap;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider, SpanData, SpanExporter,
};
use std::sync::atomic::Ordering::Relaxed;
use tracing::field::Empty;
use tracing::{Span, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::layer::SubscriberExt;

#[derive(Debug)]
struct Counter;

impl SpanExporter for Counter {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        SPANS[1].fetch_add(spans.len(), Relaxed);
        Ok(())
    }
}

/// Gives what flushes it.
pub fn start() -> impl Fn() {
    // With the usual queue, it would drop spans.
    let config = BatchConfigBuilder::default().with_max_queue_size(1 << 14).build();
    let processor = BatchSpanProcessor::builder(Counter).with_batch_config(config).build();
    let provider = SdkTracerProvider::builder().with_span_processor(processor).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("shop"));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))
        .expect("the only subscriber");
    move || provider.force_flush().expect("a flush")
}

#[derive(Clone)]
pub struct Tracing;

impl Tracer for Tracing {
    type Span = Span;

    fn receive(Facts { method, path, route }: Facts<'_>, headers: &HeaderMap) -> Span {
        let span = info_span!(
            "server",
            otel.name = format_args!("{method} {route}"),
            method,
            path,
            route,
            status = Empty
        );
        _ = span.set_parent(TraceContextPropagator::new().extract(&HeaderExtractor(headers)));
        span
    }

    fn send(Facts { method, path, route: host }: Facts<'_>, headers: &mut HeaderMap) -> Span {
        let span = info_span!("client", otel.name = method, method, path, host, status = Empty);
        TraceContextPropagator::new().inject_context(&span.context(), &mut HeaderInjector(headers));
        span
    }

    fn inside<R>(span: &Span, work: impl FnOnce() -> R) -> R {
        span.in_scope(work)
    }

    fn note_status(span: &Span, status: u16) {
        span.record("status", status);
    }
}
