//! Streams that record their polls.

use crate::backend::FutureTask;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};
use futures_core::{FusedStream, Stream, TryStream};

pin_project_lite::pin_project! {
    /// A stream that is one task, with a slice for each poll and the tag `items`. Made by `task_stream!`.
    ///
    /// It has the auto traits of the stream inside it.
    #[must_use = "streams do nothing unless polled"]
    pub struct TracedStream<S> {
        // Dropped first, so that a cancelled task ends after its children.
        #[pin]
        stream: S,
        task: FutureTask,
        items: u64,
    }
}

#[inline(always)]
pub fn traced_stream<S: Stream>(task: FutureTask, stream: S) -> TracedStream<S> {
    TracedStream { stream, task, items: 0 }
}

impl<S: Stream> Stream for TracedStream<S> {
    type Item = S::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let (mut this, mut next) = (self.project(), Poll::Pending);
        this.task.poll_stream(this.items, cx, &mut |cx| {
            next = this.stream.as_mut().poll_next(cx);
            match &next {
                Poll::Ready(item) => Poll::Ready(item.is_some()),
                Poll::Pending => Poll::Pending,
            }
        });
        next
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.stream.size_hint()
    }
}

impl<S: FusedStream> FusedStream for TracedStream<S> {
    fn is_terminated(&self) -> bool {
        self.stream.is_terminated()
    }
}

impl<S: fmt::Debug> fmt::Debug for TracedStream<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TracedStream").field(&self.stream).finish()
    }
}

pin_project_lite::pin_project! {
    /// Of a generic `TryStream`, the compiler does not know that its items are results. Of this it does.
    #[derive(Debug)]
    pub struct Results<S> {
        #[pin]
        stream: S,
    }
}

impl<S> Results<S> {
    pub(super) fn new(stream: S) -> Self {
        Self { stream }
    }
}

impl<S: TryStream> Stream for Results<S> {
    type Item = Result<S::Ok, S::Error>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.project().stream.try_poll_next(cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.stream.size_hint()
    }
}

impl<S: TryStream + FusedStream> FusedStream for Results<S> {
    fn is_terminated(&self) -> bool {
        self.stream.is_terminated()
    }
}

/// It has the traits of a wrapper, but for those of streams.
#[derive(Debug)]
pub enum NoStream {}

/// An expansion asks whether a wrapper around this has the traits that a function promises.
#[derive(Debug)]
pub enum AnyStream {}

impl Stream for AnyStream {
    type Item = Result<(), ()>;

    fn poll_next(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        match *self {}
    }
}

impl FusedStream for AnyStream {
    fn is_terminated(&self) -> bool {
        match *self {}
    }
}
