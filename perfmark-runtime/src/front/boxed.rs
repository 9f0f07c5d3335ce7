//! Tracing a future or a stream that a function returns already boxed.
#![allow(unsafe_code)]

#[cfg(not(target_os = "none"))]
use {
    super::{Probe, Work, inspect, traced, traced_stream},
    crate::backend::FutureTask,
    alloc::boxed::Box,
    core::pin::Pin,
    futures_core::Stream,
};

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

macro_rules! rebox {
    ($($auto:ident)*) => {
        #[cfg(not(target_os = "none"))]
        const _: () = {
            type BoxedFuture<'a, T> = Pin<Box<dyn Future<Output = T> $(+ $auto)* + 'a>>;
            type BoxedStream<'a, T> = Pin<Box<dyn Stream<Item = T> $(+ $auto)* + 'a>>;

            impl<T> Probe<BoxedFuture<'_, T>> {
                #[inline]
                pub fn __kind(self) -> Work<Self> {
                    Work(self)
                }

                #[inline]
                pub fn __future_kind(self) -> Work<Self> {
                    Work(self)
                }
            }

            impl<T> Probe<BoxedStream<'_, T>> {
                #[inline]
                pub fn __kind(self) -> Work<Self> {
                    Work(self)
                }
            }

            #[diagnostic::do_not_recommend]
            impl<T> IsFuture for Probe<BoxedFuture<'_, T>> {}
            #[diagnostic::do_not_recommend]
            impl<T> IsStream for Probe<BoxedStream<'_, T>> {}

            impl<'a, T> Work<Probe<BoxedFuture<'a, T>>> {
                #[inline]
                pub fn finish(self, future: BoxedFuture<'a, T>, task: &mut Option<FutureTask>) -> BoxedFuture<'a, T> {
                    self.finish_with(future, task, |_| ())
                }

                #[inline]
                pub fn finish_with(
                    self,
                    future: BoxedFuture<'a, T>,
                    task: &mut Option<FutureTask>,
                    hook: fn(&T),
                ) -> BoxedFuture<'a, T> {
                    let Some(task) = task.take() else { return future };
                    let boxed: BoxedFuture<'_, T> = Box::pin(traced(task, inspect(future, hook)));
                    // SAFETY: only the lifetime changes. The compiler asks for `T: 'a`, which the user's
                    // function need not promise, but the wrapper holds no `T`: only a future that is
                    // valid for `'a`, a function pointer and `'static` data.
                    unsafe { core::mem::transmute(boxed) }
                }
            }

            impl<'a, T> Work<Probe<BoxedStream<'a, T>>> {
                #[inline]
                pub fn finish(self, stream: BoxedStream<'a, T>, task: &mut Option<FutureTask>) -> BoxedStream<'a, T> {
                    let Some(task) = task.take() else { return stream };
                    let boxed: BoxedStream<'_, T> = Box::pin(traced_stream(task, stream));
                    // SAFETY: as above. The wrapper holds only a stream that is valid for `'a`, and `'static` data.
                    unsafe { core::mem::transmute(boxed) }
                }
            }
        };
    };
}

rebox!();
rebox!(Send);
rebox!(Sync);
rebox!(Send Sync);
