//! The future of a response. It hands its task on to the body.

use super::TracedBody;
use super::exchange::Exchange;
use crate::record::AfterPoll;
use http::{Response, StatusCode};
use http_body::Body;
use std::fmt::{self, Display};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

pin_project_lite::pin_project! {
    /// The future of a [`TracedServer`](super::TracedServer) or a [`TracedClient`](super::TracedClient).
    #[must_use = "futures do nothing unless you `.await` or poll them"]
    pub struct TracedResponse<F> {
        // Dropped first, so that a cancelled task ends after its children.
        #[pin]
        future: F,
        exchange: Exchange,
        is_head: bool,
    }
}

impl<F> TracedResponse<F> {
    pub(super) fn new(future: F, exchange: Exchange, is_head: bool) -> Self {
        Self { future, exchange, is_head }
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B: Body, E: Display> Future for TracedResponse<F> {
    type Output = Result<Response<TracedBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let side = this.exchange.side();
        let response = ready!(this.exchange.poll(cx, |cx| {
            let poll = this.future.poll(cx);
            let after = match &poll {
                Poll::Pending => AfterPoll::Waits,
                Poll::Ready(Ok(response)) => {
                    side.note_response(response.status(), response.headers());
                    if *this.is_head || has_no_body(response) { AfterPoll::Ends } else { AfterPoll::GoesOn }
                }
                Poll::Ready(Err(error)) => {
                    side.note_error(error);
                    AfterPoll::Ends
                }
            };
            (poll, after)
        }))?;
        let exchange = std::mem::replace(this.exchange, Exchange::unrecorded(side, None));
        Poll::Ready(Ok(TracedBody::around(response, exchange)))
    }
}

/// Nobody polls the body of such a response.
fn has_no_body(response: &Response<impl Body>) -> bool {
    let status = response.status();
    response.body().is_end_stream()
        || status.is_informational()
        || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
}

impl<F> fmt::Debug for TracedResponse<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TracedResponse").finish_non_exhaustive()
    }
}
