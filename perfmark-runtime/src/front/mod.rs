//! What users' code touches. It is the same with and without `record`, so that both modes accept
//! the same programs; only `backend` differs.

mod allocator;
// A target without an OS may have no allocator.
#[cfg(not(target_os = "none"))]
mod boxed;
mod format;
mod future;
mod guard;
mod link;
mod receive;
mod result;
mod returned;
mod stream;

pub use {
    allocator::*, format::*, future::*, guard::*, link::*, receive::*, result::*, returned::*, stream::*,
};

use crate::backend::{self, Callsite};
use crate::vocabulary::{ToTag, Value};

#[inline(always)]
pub fn plain<T: ToTag + ?Sized>(value: &T) -> Value<'_> {
    value.to_tag()
}

#[inline(always)]
pub fn sub_name<T: AsRef<str> + ?Sized>(name: &T) -> Option<&str> {
    Some(name.as_ref())
}

#[inline(always)]
pub fn event(site: &'static Callsite, sub: Option<&str>, tags: &[Value<'_>]) {
    backend::event(site, sub, tags);
}

/// Tags the innermost task, with the site's keys from `first_key` on.
#[inline(always)]
pub fn tag(site: &'static Callsite, first_key: u8, tags: &[Value<'_>]) {
    backend::tag(site, first_key, tags);
}

#[inline(always)]
pub fn counter<T: Number + ?Sized>(site: &'static Callsite, value: &T) {
    backend::counter(site, value.to_tag());
}

#[diagnostic::on_unimplemented(
    message = "a counter needs an integer or a float, not `{Self}`",
    label = "not a number"
)]
pub trait Number: ToTag {}

macro_rules! numbers {
    ($($ty:ty)*) => { $(#[diagnostic::do_not_recommend] impl Number for $ty {})* };
}

numbers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize f32 f64);

#[diagnostic::do_not_recommend]
impl<T: Number + ?Sized> Number for &T {}
