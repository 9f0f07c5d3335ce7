//! The layer for servers.

use super::exchange::{self, Side};
use super::options::{FindRoute, Options};
use super::{TracedBody, TracedResponse, headers};
use crate::record::context::Origin;
use crate::record::request::{NO_LIMIT, Next, Request as Task};
use axum::extract::MatchedPath;
use http::{Method, Request, Response};
use std::fmt::Display;
use std::task::{Context, Poll};
use std::time::Duration;
use tower_layer::Layer;
use tower_service::Service;

/// Makes each request that a server gets a task, from the call of the service until the response's body ends.
///
/// The task is named `http.server`, with the method and the route as its sub-name. It has the tags `path`,
/// `status`, `grpc_status` and `err`, as far as they apply. It receives the request's `traceparent` and
/// `tracestate`, or else begins a trace.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerLayer(Options);

impl ServerLayer {
    /// With a `slow` limit of a second, and axum's routes.
    pub fn new() -> Self {
        let route: FindRoute = |_, extensions| extensions.get().map(MatchedPath::as_str);
        Self(Options { slow: Duration::from_secs(1), stuck: NO_LIMIT, route })
    }

    /// A longer request triggers a snapshot. `Duration::MAX` is no limit, as suits endless streams.
    pub fn slow(self, limit: Duration) -> Self {
        Self(Options { slow: limit, ..self.0 })
    }

    /// The same, but while the request is still going on.
    pub fn stuck(self, limit: Duration) -> Self {
        Self(Options { stuck: limit, ..self.0 })
    }

    /// Says how to find a request's route, without axum. Routes become names, so they must be few.
    pub fn route(self, find: for<'a> fn(&'a http::Uri, &'a http::Extensions) -> Option<&'a str>) -> Self {
        Self(Options { route: find, ..self.0 })
    }
}

impl Default for ServerLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for ServerLayer {
    type Service = TracedServer<S>;

    fn layer(&self, inner: S) -> TracedServer<S> {
        TracedServer { inner, options: self.0 }
    }
}

/// A service under a [`ServerLayer`].
#[derive(Clone, Debug)]
pub struct TracedServer<S> {
    inner: S,
    options: Options,
}

impl<S, In, Out> Service<Request<In>> for TracedServer<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error: Display>,
    Out: http_body::Body,
{
    type Response = Response<TracedBody<Out>>;
    type Error = S::Error;
    type Future = TracedResponse<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (mut task, is_head) = (Task::none(), request.method() == Method::HEAD);
        let origin = Origin::Server(headers::read(request.headers()));
        let head = (request.method(), request.uri(), request.extensions());
        let (slice, _) = exchange::begin(&mut task, &self.options, origin, head);
        let future = self.inner.call(request);
        slice.end(Next::GoesOn);
        TracedResponse::new(future, task, Side::Server, is_head)
    }
}
