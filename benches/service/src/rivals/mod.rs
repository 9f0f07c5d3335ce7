//! The least layer that gives another tracer what perfmark's record. It is spared the response's body, and its spans
//! are only counted, where a real program would also encode and send them.

pub mod fastrace;
pub mod tracing;

use axum::extract::MatchedPath;
use axum::http::{HeaderMap, Request, Response};
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::task::{Context, Poll, ready};
use tower::{Layer, Service};

/// Those that fastrace and OpenTelemetry have collected.
pub static SPANS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

pub struct Facts<'a> {
    pub method: &'a str,
    pub path: &'a str,
    /// For a client, the host.
    pub route: &'a str,
}

pub trait Tracer: Clone {
    type Span;

    fn receive(facts: Facts<'_>, headers: &HeaderMap) -> Self::Span;
    fn send(facts: Facts<'_>, headers: &mut HeaderMap) -> Self::Span;
    fn inside<R>(span: &Self::Span, work: impl FnOnce() -> R) -> R;
    fn note_status(span: &Self::Span, status: u16);
}

#[derive(Clone)]
pub struct Traced<T, S> {
    inner: S,
    is_server: bool,
    tracer: PhantomData<T>,
}

pub fn layer<T>(is_server: bool) -> Traced<T, ()> {
    Traced { inner: (), is_server, tracer: PhantomData }
}

impl<T, S> Layer<S> for Traced<T, ()> {
    type Service = Traced<T, S>;

    fn layer(&self, inner: S) -> Traced<T, S> {
        Traced { inner, is_server: self.is_server, tracer: PhantomData }
    }
}

impl<T: Tracer, S: Service<Request<In>, Response = Response<Out>>, In, Out> Service<Request<In>>
    for Traced<T, S>
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = InSpan<T, S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let route =
            if self.is_server { head.extensions.get().map(MatchedPath::as_str) } else { head.uri.host() };
        let facts =
            Facts { method: head.method.as_str(), path: head.uri.path(), route: route.unwrap_or_default() };
        let span =
            if self.is_server { T::receive(facts, &head.headers) } else { T::send(facts, &mut head.headers) };
        InSpan { future: self.inner.call(Request::from_parts(head, body)), span }
    }
}

pin_project_lite::pin_project! {
    pub struct InSpan<T: Tracer, F> {
        #[pin]
        future: F,
        span: T::Span,
    }
}

impl<T: Tracer, F: Future<Output = Result<Response<B>, E>>, B, E> Future for InSpan<T, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let response = ready!(T::inside(this.span, || this.future.poll(cx)))?;
        T::note_status(this.span, response.status().as_u16());
        Poll::Ready(Ok(response))
    }
}
