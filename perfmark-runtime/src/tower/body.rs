//! A response's body, with which its request's task ends.

use super::exchange::{Side, note_error};
use crate::record::request::{Next, Request};
use bytes::Buf;
use http::Response;
use http::header::CONTENT_LENGTH;
use http_body::{Body, Frame, SizeHint};
use std::fmt::{self, Display};
use std::pin::Pin;
use std::task::{Context, Poll};

pin_project_lite::pin_project! {
    /// The body of a traced response. It yields what the body inside it does.
    pub struct TracedBody<B> {
        #[pin]
        body: B,
        end: End,
    }
}

struct End {
    task: Request,
    side: Side,
    /// A server stops polling once it has sent as many bytes as its header says.
    bytes_left: Option<u64>,
    is_awaited: bool,
}

impl Drop for End {
    /// A client need not read a body, but one that was waiting for it has given up. If a server drops one, its client
    /// has gone.
    #[inline]
    fn drop(&mut self) {
        match (self.side, self.bytes_left == Some(0)) {
            _ if !self.task.goes_on() => {}
            // An end inside a slice tells a reader that the whole reply had come.
            (Side::Client, true) => self.task.enter().end(Next::Ends),
            (Side::Client, false) if !self.is_awaited => self.task.finish(),
            (Side::Server, true) => self.task.finish(),
            _ => {}
        }
    }
}

impl<B: Body> TracedBody<B> {
    pub(super) fn around(response: Response<B>, task: Request, side: Side) -> Response<Self> {
        let stated = || response.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
        let bytes_left = response.body().size_hint().exact().or_else(stated);
        response.map(|body| Self { body, end: End { task, side, bytes_left, is_awaited: false } })
    }
}

impl<B: Body<Error: Display>> Body for TracedBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let (mut body, End { task, side, bytes_left, is_awaited }) = (this.body, this.end);
        let mut slice = task.enter();
        let poll = slice.poll(cx, |cx| body.as_mut().poll_frame(cx));
        let next = match &poll {
            Poll::Pending => Next::Waits,
            Poll::Ready(Some(Ok(frame))) => {
                let bytes = frame.data_ref().map_or(0, Buf::remaining) as u64;
                *bytes_left = bytes_left.map(|left| left.saturating_sub(bytes));
                frame.trailers_ref().inspect(|trailers| side.note_grpc_status(&mut slice, trailers));
                if frame.is_trailers() || body.is_end_stream() { Next::Ends } else { Next::GoesOn }
            }
            Poll::Ready(Some(Err(error))) => {
                note_error(&mut slice, error);
                Next::Ends
            }
            Poll::Ready(None) => Next::Ends,
        };
        *is_awaited = poll.is_pending();
        slice.end(next);
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// For middleware further out that makes up a response.
impl<B: Default> Default for TracedBody<B> {
    fn default() -> Self {
        Self {
            body: B::default(),
            end: End { task: Request::none(), side: Side::Server, bytes_left: None, is_awaited: false },
        }
    }
}

impl<B: fmt::Debug> fmt::Debug for TracedBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TracedBody").field(&self.body).finish()
    }
}
