//! Futures that record their polls.

use crate::backend::{FutureTask, Opened, RECORDS};
use crate::vocabulary::Ending;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};

pin_project_lite::pin_project! {
    /// A future that is one task, with a slice for each poll. Made by `task_async!` and
    /// `linked_async!`.
    ///
    /// It has the auto traits of the future inside it.
    #[must_use = "futures do nothing unless you `.await` or poll them"]
    pub struct Traced<F> {
        // Dropped first, so that a cancelled task ends after its children.
        #[pin]
        future: F,
        task: FutureTask,
    }
}

#[inline(always)]
pub fn traced<F: Future>(task: FutureTask, future: F) -> Traced<F> {
    Traced { future, task }
}

#[inline(always)]
pub fn traced_into<F: IntoFuture>(task: FutureTask, future: F) -> Traced<F::IntoFuture> {
    traced(task, future.into_future())
}

impl<F: Future> Future for Traced<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let opened = match this.task.try_enter() {
            Some(opened) => opened,
            None if RECORDS => return poll_general(this.task, this.future, cx),
            None => Opened::NONE,
        };
        let on_panic = Unwinding { task: this.task, opened };
        let poll = this.future.poll(cx);
        core::mem::forget(on_panic);
        this.task.leave(opened, if poll.is_ready() { Ending::Returned } else { Ending::Pending });
        poll
    }
}

#[cold]
#[inline(never)]
fn poll_general<F: Future>(
    task: &mut FutureTask,
    mut future: Pin<&mut F>,
    cx: &mut Context<'_>,
) -> Poll<F::Output> {
    let mut poll = Poll::Pending;
    task.poll_general(cx, &mut |cx| {
        poll = future.as_mut().poll(cx);
        poll.is_ready()
    });
    poll
}

impl<F: fmt::Debug> fmt::Debug for Traced<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Traced").field(&self.future).finish()
    }
}

/// Ends the slice of a poll that panics.
struct Unwinding<'a> {
    task: &'a mut FutureTask,
    opened: Opened,
}

impl Drop for Unwinding<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.task.leave(self.opened, Ending::Panicked);
    }
}

pin_project_lite::pin_project! {
    /// Shows a future's output to a closure inside the last poll, for `ret` and `err`.
    pub struct Inspect<F, H> {
        #[pin]
        future: F,
        hook: H,
    }
}

#[inline(always)]
pub fn inspect<F: Future, H: Fn(&F::Output)>(future: F, hook: H) -> Inspect<F, H> {
    Inspect { future, hook }
}

impl<F: Future, H: Fn(&F::Output)> Future for Inspect<F, H> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let poll = this.future.poll(cx);
        if let Poll::Ready(output) = &poll {
            (this.hook)(output);
        }
        poll
    }
}
