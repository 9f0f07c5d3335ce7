//! Tracing what a function returns, where only the compiler knows whether that is work.
//!
//! An expansion calls `probe.__kind()`. Unless that probe's type has the method, lookup goes on to [`Call`]. The kind
//! then begins the task and takes the result.

use super::{Results, Started, StuckGuard, TaskGuard, TracedStream, slow_guard, stuck_guard, traced_stream};
use crate::backend::{Callsite, FutureTask};
use crate::vocabulary::Value;
use core::ops::Deref;
use core::time::Duration;
use futures_core::{Stream, TryStream};

pub const NO_LIMIT: Duration = Duration::MAX;

/// The result is a plain value, and the call is the task.
#[derive(Clone, Copy)]
pub struct Call;

/// The result is the work. `How` wraps it.
#[derive(Clone, Copy)]
pub struct Work<How>(pub How);

/// The way for an `impl Stream`.
#[derive(Clone, Copy)]
pub struct InPlace;

/// That for an `impl TryStream`.
#[derive(Clone, Copy)]
pub struct Trying;

#[diagnostic::on_unimplemented(
    message = "the option `future` needs a function that returns an `impl Trait` or a pinned box of a `dyn Future`",
    label = "no wrapper has the type that this function returns: return one of those, or use `task_async!` in the caller"
)]
pub trait IsFuture {}

#[diagnostic::on_unimplemented(
    message = "the option `stream` needs a function that returns an `impl Trait` or a pinned box of a `dyn Stream`",
    label = "no wrapper has the type that this function returns: return one of those, or use `task_stream!` in the caller"
)]
pub trait IsStream {}

pub fn must_be_future(_: impl IsFuture) {}

pub fn must_be_stream(_: impl IsStream) {}

/// The task of what a function is about to return. An exit inside a macro leaves it behind, and the call is still counted.
pub struct Unclaimed(Option<FutureTask>);

pub(super) fn claim(task: &mut Option<Unclaimed>) -> Option<FutureTask> {
    task.as_mut()?.0.take()
}

impl Drop for Unclaimed {
    #[inline]
    fn drop(&mut self) {
        #[cfg(feature = "record")]
        if let Some(task) = &mut self.0
            && !std::thread::panicking()
        {
            task.poll_general(&mut core::task::Context::from_waker(core::task::Waker::noop()), &mut |_| true);
        }
    }
}

impl<T: ?Sized> Deref for super::Probe<T> {
    type Target = Call;

    #[inline(always)]
    fn deref(&self) -> &Call {
        &Call
    }
}

impl Call {
    #[inline]
    pub fn __kind(self) -> Self {
        self
    }

    /// For `ret` and `err`. A stream has no result, and so is a call.
    #[inline]
    pub fn __future_kind(self) -> Self {
        self
    }

    #[inline]
    pub fn plain(self, site: &'static Callsite) -> TaskGuard {
        super::task(site)
    }

    #[inline(always)]
    pub fn tagged(self, site: &'static Callsite, tags: &[Value<'_>]) -> Option<TaskGuard> {
        site.word().map(|word| Started::with(word, None, tags).guard())
    }

    #[inline(always)]
    pub fn limited(
        self,
        site: &'static Callsite,
        [slow, stuck]: [Duration; 2],
        tags: &[Value<'_>],
    ) -> Option<StuckGuard> {
        let word = site.word()?;
        let started = if tags.is_empty() { Started::plain(site) } else { Started::with(word, None, tags) };
        Some(stuck_guard(stuck, slow_guard(site, slow, started)))
    }

    #[inline(always)]
    pub fn finish<T, Guard>(self, value: T, _: &mut Guard) -> T {
        value
    }

    /// `hook` tags the result.
    #[inline(always)]
    pub fn finish_with<T, Guard>(self, value: T, _: &mut Guard, hook: fn(&T)) -> T {
        hook(&value);
        value
    }
}

impl<How> Work<How> {
    #[inline]
    pub fn plain(self, site: &'static Callsite) -> Option<Unclaimed> {
        site.may_be_on().then(|| Unclaimed(Some(FutureTask::new(site))))
    }

    #[inline]
    pub fn tagged(self, site: &'static Callsite, tags: &[Value<'_>]) -> Option<Unclaimed> {
        self.limited(site, [NO_LIMIT; 2], tags)
    }

    #[inline]
    pub fn limited(
        self,
        site: &'static Callsite,
        [slow, stuck]: [Duration; 2],
        tags: &[Value<'_>],
    ) -> Option<Unclaimed> {
        let task = if slow == NO_LIMIT { FutureTask::new(site) } else { FutureTask::new(site).slow(slow) };
        let task = if stuck == NO_LIMIT { task } else { task.stuck(stuck) };
        Some(Unclaimed(Some(if tags.is_empty() { task } else { task.declare(None, tags) })))
    }
}

impl Work<InPlace> {
    #[inline]
    pub fn finish<S: Stream>(self, stream: S, task: &mut Option<Unclaimed>) -> TracedStream<S> {
        traced_stream(claim(task).unwrap_or_else(FutureTask::off), stream)
    }
}

impl Work<Trying> {
    #[inline]
    pub fn finish<S: TryStream>(self, stream: S, task: &mut Option<Unclaimed>) -> TracedStream<Results<S>> {
        Work(InPlace).finish(Results::new(stream), task)
    }
}
