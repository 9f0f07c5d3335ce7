//! The layer for clients.

use super::exchange::{self, Side};
use super::options::Options;
use super::{TracedBody, TracedResponse, headers};
use crate::record::context::{self, Origin};
use crate::record::request::{NO_LIMIT, Next, Request as Task};
use http::{Method, Request, Response};
use std::fmt::Display;
use std::task::{Context, Poll};
use std::time::Duration;
use tower_layer::Layer;
use tower_service::Service;

/// Makes each request that a client sends a task, until the response's body ends or is dropped.
///
/// The task is named `http.client`, with the method as its sub-name. It has the tags of a
/// [`ServerLayer`](super::ServerLayer)'s, and `host`. It sets the request's `traceparent` and `tracestate`. If no task
/// around it has a trace and the request has those already, it goes on in their trace.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientLayer(Options);

impl ClientLayer {
    /// Without a limit or routes.
    pub fn new() -> Self {
        // Work that is spawned before the first request is then in its sender's trace too.
        context::note_use();
        Self(Options { slow: NO_LIMIT, stuck: NO_LIMIT, route: |_, _| None })
    }

    /// A longer request triggers a snapshot.
    pub fn slow(self, limit: Duration) -> Self {
        Self(Options { slow: limit, ..self.0 })
    }

    /// The same, but while the request is still going on.
    pub fn stuck(self, limit: Duration) -> Self {
        Self(Options { stuck: limit, ..self.0 })
    }

    /// Says how to find a route for a request's name. Routes must be few, as the paths of gRPC are.
    pub fn route(self, find: for<'a> fn(&'a http::Uri, &'a http::Extensions) -> Option<&'a str>) -> Self {
        Self(Options { route: find, ..self.0 })
    }
}

impl Default for ClientLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for ClientLayer {
    type Service = TracedClient<S>;

    fn layer(&self, inner: S) -> TracedClient<S> {
        TracedClient { inner, options: self.0 }
    }
}

/// A service under a [`ClientLayer`].
#[derive(Clone, Debug)]
pub struct TracedClient<S> {
    inner: S,
    options: Options,
}

impl<S, Out, In> Service<Request<Out>> for TracedClient<S>
where
    S: Service<Request<Out>, Response = Response<In>, Error: Display>,
    In: http_body::Body,
{
    type Response = Response<TracedBody<In>>;
    type Error = S::Error;
    type Future = TracedResponse<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<Out>) -> Self::Future {
        let (mut task, is_head) = (Task::none(), request.method() == Method::HEAD);
        let origin =
            Origin::Client((!context::has_trace()).then(|| headers::read(request.headers())).flatten());
        let head = (request.method(), request.uri(), request.extensions());
        let (slice, parent) = exchange::begin(&mut task, &self.options, origin, head);
        parent.inspect(|parent| headers::write(request.headers_mut(), parent));
        let future = self.inner.call(request);
        slice.end(Next::GoesOn);
        TracedResponse::new(future, task, Side::Client, is_head)
    }
}
