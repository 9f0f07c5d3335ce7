//! The layer for clients.

use super::exchange::{Exchange, Side};
use super::options::{NO_LIMIT, Options};
use super::{TracedBody, TracedResponse, headers};
use crate::codec::Role;
use crate::record::context;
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
        let (is_recorded, is_head) = (Side::Client.is_recorded(), request.method() == Method::HEAD);
        let mut exchange = match is_recorded {
            true => Exchange::begin(
                Side::Client,
                &self.options,
                request.method(),
                request.uri(),
                request.extensions(),
            ),
            false => Exchange::unrecorded(Side::Client, None),
        };
        let future = exchange.call(|| {
            Side::Client.note_host(request.uri());
            let of_others = (!context::has_trace()).then(|| headers::read(request.headers())).flatten();
            let parent = match (is_recorded, of_others) {
                (true, of_others) => {
                    of_others.into_iter().for_each(|parent| context::receive_parent(Some(parent)));
                    context::send(Role::Called)
                }
                (false, None) => context::send(Role::Sent),
                (false, Some(_)) => None,
            };
            parent.inspect(|parent| headers::write(request.headers_mut(), parent));
            self.inner.call(request)
        });
        TracedResponse::new(future, exchange, is_head)
    }
}
