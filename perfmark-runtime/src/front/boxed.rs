//! Tracing a future or a stream that a function returns already boxed.
#![allow(unsafe_code)]

use super::{
    Inspect, IsFuture, IsStream, Probe, Traced, TracedStream, Unclaimed, Work, claim, inspect, traced,
    traced_stream,
};
use alloc::boxed::Box;
use core::pin::Pin;
use core::ptr;
use core::sync::atomic::AtomicU8;
use core::task::{Context, Poll};
use futures_core::Stream;

/// A scheduler may return one box again and again. With a wrapper for each time, polling it would overflow the stack.
const MOST_WRAPPERS: usize = 64;

/// How many wrappers lie directly around the user's box, with this one.
#[repr(transparent)]
struct Depth(usize);

impl Drop for Depth {
    /// The compiler may merge vtables whose code is the same. No type of the user's can have this code.
    #[inline]
    fn drop(&mut self) {
        static ONLY_OURS: AtomicU8 = AtomicU8::new(0);
        // SAFETY: it is a static that nobody writes. A volatile read is never left out.
        unsafe { ONLY_OURS.as_ptr().read_volatile() };
    }
}

pin_project_lite::pin_project! {
    #[repr(C)]
    struct Wrapper<W> {
        depth: Depth,
        #[pin]
        work: W,
    }
}

impl<W: Future> Future for Wrapper<W> {
    type Output = W::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<W::Output> {
        self.project().work.poll(cx)
    }
}

impl<W: Stream> Stream for Wrapper<W> {
    type Item = W::Item;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<W::Item>> {
        self.project().work.poll_next(cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.work.size_hint()
    }
}

/// The depth of the next wrapper around `work`, if it may have one. `as_wrapper` is its address with a wrapper's vtable.
///
/// Each crate may have its own copy of that vtable, and then starts to count anew.
fn next_depth<Dyn: ?Sized>(work: &Dyn, as_wrapper: *const Dyn) -> Option<Depth> {
    if !ptr::eq(work, as_wrapper) {
        return Some(Depth(1));
    }
    // SAFETY: it has a wrapper's vtable. Another type shares that only if it has the same code, which drops a `Depth`.
    // So it is a wrapper too, and all of those begin with one.
    let depth = unsafe { ptr::from_ref(work).cast::<usize>().read() };
    (depth < MOST_WRAPPERS).then(|| Depth(depth + 1))
}

macro_rules! rebox {
    ($($auto:ident)*) => {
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
                pub fn finish(self, future: BoxedFuture<'a, T>, task: &mut Option<Unclaimed>) -> BoxedFuture<'a, T> {
                    self.finish_with(future, task, |_| ())
                }

                // One copy, so that all wrappers have one vtable.
                #[inline(never)]
                pub fn finish_with(
                    self,
                    future: BoxedFuture<'a, T>,
                    task: &mut Option<Unclaimed>,
                    hook: fn(&T),
                ) -> BoxedFuture<'a, T> {
                    let Some(task) = claim(task) else { return future };
                    let as_wrapper: *const Wrapper<Traced<Inspect<BoxedFuture<'a, T>, fn(&T)>>> = ptr::from_ref(&*future).cast();
                    let Some(depth) = next_depth::<dyn Future<Output = T> $(+ $auto)* + '_>(&*future, as_wrapper) else { return future };
                    let boxed: BoxedFuture<'_, T> = Box::pin(Wrapper { depth, work: traced(task, inspect(future, hook)) });
                    // SAFETY: only the lifetime changes. The compiler asks for `T: 'a`, which the user's
                    // function need not promise, but the wrapper holds no `T`: only a future that is
                    // valid for `'a`, a function pointer and `'static` data.
                    unsafe { core::mem::transmute(boxed) }
                }
            }

            impl<'a, T> Work<Probe<BoxedStream<'a, T>>> {
                #[inline(never)]
                pub fn finish(self, stream: BoxedStream<'a, T>, task: &mut Option<Unclaimed>) -> BoxedStream<'a, T> {
                    let Some(task) = claim(task) else { return stream };
                    let as_wrapper: *const Wrapper<TracedStream<BoxedStream<'a, T>>> = ptr::from_ref(&*stream).cast();
                    let Some(depth) = next_depth::<dyn Stream<Item = T> $(+ $auto)* + '_>(&*stream, as_wrapper) else { return stream };
                    let boxed: BoxedStream<'_, T> = Box::pin(Wrapper { depth, work: traced_stream(task, stream) });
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
