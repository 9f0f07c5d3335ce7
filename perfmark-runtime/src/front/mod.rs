//! What users' code touches. It is the same with and without `record`, so that both modes accept
//! the same programs; only `crate::backend` differs.

mod boxed;
mod format;
mod future;
mod guard;
mod link;
mod result;

pub use {boxed::*, format::*, future::*, guard::*, link::*, result::*};

use crate::backend::{self, Callsite};
use crate::{ToTag, Value};

/// What a site records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum SiteKind {
    Task = 0,
    /// A task or event whose name goes on at run time.
    SubNamed = 1,
    /// A task that belongs to the sender of a link.
    Linked = 2,
    Event = 3,
    Counter = 4,
    /// A `tag!`. It only names keys, and no filter applies to it.
    Tags = 5,
}

/// What is written together with a task's start.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "record"), allow(dead_code))]
pub(crate) struct Entry<'a> {
    pub sub: Option<&'a str>,
    pub tags: &'a [Value<'a>],
    /// The link whose sender owns the task, or 0.
    pub owner: u64,
}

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
