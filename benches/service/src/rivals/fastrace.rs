use super::{Facts, SPANS, Tracer};
use axum::http::HeaderMap;
use fastrace::Span;
use fastrace::collector::{Config, Reporter, SpanContext, SpanRecord};
use std::sync::atomic::Ordering::Relaxed;

struct Counter;

impl Reporter for Counter {
    fn report(&mut self, spans: Vec<SpanRecord>) {
        SPANS[0].fetch_add(spans.len(), Relaxed);
    }
}

/// Gives what flushes it.
pub fn start() -> impl Fn() {
    fastrace::set_reporter(Counter, Config::default());
    fastrace::flush
}

#[derive(Clone)]
pub struct Fastrace;

fn described(span: Span, Facts { method, path, route }: Facts<'_>) -> Span {
    span.with_properties(|| {
        [("method", method.to_owned()), ("path", path.to_owned()), ("route", route.to_owned())]
    })
}

impl Tracer for Fastrace {
    type Span = Span;

    fn receive(facts: Facts<'_>, headers: &HeaderMap) -> Span {
        let parent = headers
            .get("traceparent")
            .and_then(|text| SpanContext::decode_w3c_traceparent(text.to_str().ok()?));
        described(
            Span::root(
                format!("{} {}", facts.method, facts.route),
                parent.unwrap_or_else(SpanContext::random),
            ),
            facts,
        )
    }

    fn send(facts: Facts<'_>, headers: &mut HeaderMap) -> Span {
        let span = described(Span::enter_with_local_parent(facts.method.to_owned()), facts);
        let parent = SpanContext::from_span(&span).expect("a recorded span").encode_w3c_traceparent();
        headers.insert("traceparent", parent.try_into().expect("a valid header"));
        span
    }

    fn inside<R>(span: &Span, work: impl FnOnce() -> R) -> R {
        let _parent = span.set_local_parent();
        work()
    }

    fn note_status(span: &Span, status: u16) {
        span.add_property(|| ("status", status.to_string()));
    }
}
