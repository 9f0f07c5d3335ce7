//! Code that must compile without a warning in a `no_std` crate with strict lints, with and without
//! `record`. Clippy reads this too, which it does not do for the cases in `pass`.
#![no_std]
#![forbid(unsafe_code, unreachable_code, unused_qualifications, unused_results, trivial_casts, unused_braces)]
#![forbid(clippy::unreachable, clippy::empty_loop, clippy::shadow_same, clippy::redundant_closure)]
#![deny(warnings, clippy::pedantic)]
#![allow(
    missing_docs,
    clippy::expl_impl_clone_on_copy,
    clippy::missing_errors_doc,
    clippy::missing_panics_doc
)]

use core::cmp::Ordering;
use core::future::pending;
use perfmark::traced;

#[traced]
pub fn die() -> ! {
    panic!("on purpose")
}

#[traced(ret)]
pub async fn serve() -> ! {
    loop {
        pending::<()>().await;
    }
}

#[traced(tag = "first", slow = "1ms")]
pub async fn idle(_unused: u8, (first, _): (u8, u8), mut count: u8) -> u8 {
    count += pending::<u8>().await;
    first + count
}

#[traced]
pub async fn yields_a_future() -> impl Future<Output = ()> {
    pending::<()>().await;
    pending()
}

#[traced(tags(len = text.len(), %text), ret, err)]
pub fn with_items(text: &str) -> Result<u8, core::num::ParseIntError> {
    const ONE: u8 = 1;
    Ok(text.parse::<u8>()? + ONE)
}

#[traced(ret)]
pub async fn diverges() -> u8 {
    panic!("{}", pending::<u8>().await)
}

#[must_use]
#[traced(ret)]
pub fn always_returns_early(number: u8) -> u8 {
    loop {
        if number.is_power_of_two() {
            return number;
        }
        core::hint::spin_loop();
    }
}

#[traced(ret)]
pub fn later(number: u8) -> impl Future<Output = u8> {
    core::future::ready(number)
}

pub fn macros(number: u8) -> impl Future<Output = ()> {
    let phase = perfmark::task!("first", sub: "part", number);
    perfmark::then!(phase, "second", ?number);
    perfmark::event!("event");
    perfmark::tag!(number);
    perfmark::counter!("counter", number);
    perfmark::link!(perfmark::link!());
    perfmark::linked!("job", || perfmark::snapshot("reason"))();
    perfmark::linked_async!("future", slow = "1s", pending())
}

#[derive(Copy, PartialEq, Eq)]
pub struct Id<T>(T);

#[traced]
impl<T: Copy> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

#[traced]
impl Ord for Id<u8> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

#[traced]
impl PartialOrd for Id<u8> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[traced]
fn is_unpin<T: Unpin>() {}

pub fn checks_a_bound() {
    is_unpin::<u8>();
}
