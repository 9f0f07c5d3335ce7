//! The future of a response. It hands its task on to the body.

use super::TracedBody;
use super::exchange::{Side, note_error};
use crate::record::request::{Next, Request};
use http::{Response, StatusCode};
use http_body::Body;
use std::fmt::{self, Display};
use std::pin::Pin;
use std::task::{Context, Poll};

pin_project_lite::pin_project! {
    /// The future of a [`TracedServer`](super::TracedServer) or a [`TracedClient`](super::TracedClient).
    #[must_use = "futures do nothing unless you `.await` or poll them"]
    pub struct TracedResponse<F> {
        // Dropped first, so that a cancelled task ends after its children.
        #[pin]
        future: F,
        task: Request,
        side: Side,
        is_head: bool,
    }
}

impl<F> TracedResponse<F> {
    pub(super) fn new(future: F, task: Request, side: Side, is_head: bool) -> Self {
        Self { future, task, side, is_head }
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B: Body, E: Display> Future for TracedResponse<F> {
    type Output = Result<Response<TracedBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut slice = this.task.enter();
        let poll = slice.poll(cx, |cx| this.future.poll(cx));
        let next = match &poll {
            Poll::Pending => Next::Waits,
            Poll::Ready(Ok(response)) => {
                this.side.note_response(&mut slice, response.status());
                if *this.is_head || has_no_body(response) {
                    this.side.note_grpc_status(&mut slice, response.headers());
                    Next::Ends
                } else {
                    Next::GoesOn
                }
            }
            Poll::Ready(Err(error)) => {
                note_error(&mut slice, error);
                Next::Ends
            }
        };
        slice.end(next);
        poll.map_ok(|response| {
            TracedBody::around(response, std::mem::replace(this.task, Request::none()), *this.side)
        })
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
