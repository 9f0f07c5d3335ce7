//! Running a request to the end of its body, as a server does.

use axum::body::Body;
use axum::http::{HeaderValue, Request, Response};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use tower::Service;

pub fn request(path: &'static str) -> Request<Body> {
    let parent = HeaderValue::from_static("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
    let mut request = Request::new(Body::empty());
    *request.uri_mut() = axum::http::Uri::from_static(path);
    request.headers_mut().insert("traceparent", parent);
    request
}

/// Stays pending once, as for a database.
pub async fn wait_once() {
    let mut has_waited = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

pub async fn read_to_end(body: impl http_body::Body) {
    let mut body = pin!(body);
    while !body.is_end_stream() && std::future::poll_fn(|cx| body.as_mut().poll_frame(cx)).await.is_some() {}
}

#[inline(always)]
pub fn serve<B: http_body::Body>(
    service: &mut impl Service<Request<Body>, Response = Response<B>>,
    request: Request<Body>,
) {
    let mut whole = pin!(async {
        let Ok(response) = service.call(request).await else { panic!("the service failed") };
        read_to_end(response.into_body()).await;
    });
    while whole.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
}
