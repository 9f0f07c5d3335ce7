//! Empty functions, traced. They live apart from their callers, as users' functions do.

use futures_lite::{Stream, stream};
use perfmark::{Link, traced};
use std::hint::black_box;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

/// Two reads of the CPU's counter, and nothing else.
#[inline(never)]
pub fn floor() {
    black_box(counter());
    black_box(counter());
}

#[inline(always)]
pub fn counter() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has `rdtsc`.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: user code may read the virtual counter.
    return unsafe {
        let ticks: u64;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks);
        ticks
    };
}

/// Keeps a function from being removed, with no instruction.
#[inline(always)]
pub fn nothing() {
    black_box(());
}

#[inline(never)]
pub fn bare() {
    nothing();
}

#[inline(never)]
#[traced]
pub fn plain() {
    nothing();
}

#[inline(never)]
#[traced(tag = "id")]
pub fn integer(id: u64) {
    nothing();
}

pub const TEXT: &str = "twenty-four bytes of it.";

#[inline(never)]
#[traced(tag = "text")]
pub fn text(text: &str) {
    nothing();
}

#[inline(never)]
#[traced(ret)]
pub fn result(id: u64) -> u64 {
    nothing();
    id
}

#[inline(never)]
#[traced(slow = "10s")]
pub fn not_slow() {
    nothing();
}

#[inline(never)]
#[traced]
pub fn nested(depth: u32) {
    if depth > 1 {
        nested(depth - 1);
    }
    nothing();
}

#[inline(never)]
#[traced]
pub fn send() -> Link {
    perfmark::link!()
}

#[inline(never)]
#[traced]
pub fn receive(link: Link) {
    perfmark::link!(link);
}

#[inline(never)]
pub fn phases(count: u32) {
    let task = perfmark::task!("first");
    for _ in 0..count {
        perfmark::then!(task, "phase");
        nothing();
    }
}

#[inline(never)]
pub fn poll<F: Future>(future: Pin<&mut F>) {
    black_box(future.poll(&mut Context::from_waker(Waker::noop())).is_ready());
}

/// Makes a future, polls it to its end and drops it.
#[inline(never)]
pub fn ready() {
    #[traced]
    async fn ready() {
        nothing();
    }
    black_box(pin!(ready()).poll(&mut Context::from_waker(Waker::noop())).is_ready());
}

#[traced]
pub async fn pending() {
    std::future::pending::<()>().await;
}

#[traced]
pub fn items() -> impl Stream<Item = u8> {
    stream::repeat(1)
}

#[inline(never)]
pub fn next_item(stream: Pin<&mut impl Stream>) {
    black_box(stream.poll_next(&mut Context::from_waker(Waker::noop())).is_ready());
}

#[traced(slow = "1h")]
pub async fn pending_with_limit() {
    std::future::pending::<()>().await;
}

/// Stays pending, and wakes itself each time, as one that yields does.
#[traced]
pub async fn woken() {
    let wake = |cx: &mut Context<'_>| {
        cx.waker().wake_by_ref();
        Poll::<()>::Pending
    };
    std::future::poll_fn(wake).await;
}

/// The same, but through a clone of its waker, as a channel or a timer has.
#[traced]
pub async fn woken_through_a_clone() {
    let wake = |cx: &mut Context<'_>| {
        black_box(cx.waker().clone()).wake();
        Poll::<()>::Pending
    };
    std::future::poll_fn(wake).await;
}

#[inline(never)]
#[traced(stuck = "1h")]
pub fn not_stuck() {
    nothing();
}
