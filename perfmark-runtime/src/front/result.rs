//! Getting at a function's result without changing how its type is inferred.

use super::{Formatted, debug, display};
use crate::vocabulary::{ToTag, Value};
use core::convert::Infallible;
use core::fmt::{Debug, Display};
use core::marker::PhantomData;
use core::ops::ControlFlow;
use core::task::Poll;

/// Carries a type from one place in an expansion to another, where the type cannot be written.
pub struct Probe<T: ?Sized>(PhantomData<fn() -> *const T>);

impl<T: ?Sized> Clone for Probe<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Probe<T> {}

impl<T: ?Sized> Probe<T> {
    pub const NEW: Self = Self(PhantomData);

    #[inline(always)]
    pub fn of(_: &T) -> Self {
        Self::NEW
    }
}

impl<T> Probe<T> {
    /// Stands only under `if false`, where it tells the compiler what a `return` returns.
    pub fn value(self) -> T {
        unreachable!()
    }

    /// Coerces `value` to the probed type.
    #[inline(always)]
    pub fn coerce(self, value: T) -> T {
        value
    }

    /// The bound makes the closure `FnOnce`, so that it may return borrows of its captures.
    #[inline(always)]
    pub fn call(self, body: impl FnOnce() -> T) -> T {
        body()
    }
}

// `(&&Probe::of(value)).__ret(value)` takes the first of each pair of traits that applies. The
// methods have odd names so that no trait in the user's scope has them too.

pub trait RetPlain<T: ?Sized> {
    fn __ret<'a>(&self, value: &'a T) -> Value<'a>;
}

impl<T: ToTag + ?Sized> RetPlain<T> for &Probe<T> {
    #[inline(always)]
    fn __ret<'a>(&self, value: &'a T) -> Value<'a> {
        value.to_tag()
    }
}

pub trait ErrDisplay<T: ?Sized> {
    fn __err(&self, value: &T) -> Formatted;
}

impl<T: Display + ?Sized> ErrDisplay<T> for &Probe<T> {
    #[inline(always)]
    fn __err(&self, value: &T) -> Formatted {
        display(value)
    }
}

pub trait ByDebug<T: ?Sized> {
    #[inline(always)]
    fn __ret(&self, value: &T) -> Formatted
    where
        T: Debug,
    {
        debug(value)
    }

    #[inline(always)]
    fn __err(&self, value: &T) -> Formatted
    where
        T: Debug,
    {
        debug(value)
    }
}

impl<T: ?Sized> ByDebug<T> for Probe<T> {}

#[diagnostic::on_unimplemented(
    message = "`err` needs a function that returns a `Result`, not `{Self}`",
    label = "remove this, or write `ret` to tag any returned value"
)]
pub trait IsResult<T, E> {
    fn as_result(&self) -> Result<&T, &E>;
}

#[diagnostic::do_not_recommend]
impl<T, E> IsResult<T, E> for Result<T, E> {
    #[inline(always)]
    fn as_result(&self) -> Result<&T, &E> {
        self.as_ref()
    }
}

#[inline(always)]
pub fn as_result<T, E>(result: &impl IsResult<T, E>) -> Result<&T, &E> {
    result.as_result()
}

/// The first half of `?`, for the types that have it on stable Rust. A `#[track_caller]` body
/// cannot move into a closure, so its `?`s are spelled out instead.
pub trait Branch {
    type Continue;
    type Residual;
    fn branch(self) -> Result<Self::Continue, Self::Residual>;
}

macro_rules! branch {
    ($(<$($generic:ident),*> $ty:ty => $continue:ty, $residual:ty { $($arm:pat => $result:expr,)* })*) => {$(
        impl<$($generic),*> Branch for $ty {
            type Continue = $continue;
            type Residual = $residual;

            #[inline(always)]
            fn branch(self) -> Result<$continue, $residual> {
                match self { $($arm => $result,)* }
            }
        }
    )*};
}

branch! {
    <T, E> Result<T, E> => T, Result<Infallible, E> {
        Ok(value) => Ok(value),
        Err(error) => Err(Err(error)),
    }
    <T> Option<T> => T, Option<Infallible> {
        Some(value) => Ok(value),
        None => Err(None),
    }
    <B, C> ControlFlow<B, C> => C, ControlFlow<B, Infallible> {
        ControlFlow::Continue(value) => Ok(value),
        ControlFlow::Break(value) => Err(ControlFlow::Break(value)),
    }
    <T, E> Poll<Result<T, E>> => Poll<T>, Result<Infallible, E> {
        Poll::Pending => Ok(Poll::Pending),
        Poll::Ready(result) => result.branch().map(Poll::Ready),
    }
    <T, E> Poll<Option<Result<T, E>>> => Poll<Option<T>>, Result<Infallible, E> {
        Poll::Pending => Ok(Poll::Pending),
        Poll::Ready(item) => item.transpose().branch().map(Poll::Ready),
    }
}

/// Unwraps what an expansion has set before.
#[inline(always)]
pub fn present<T>(value: Option<T>) -> T {
    value.unwrap_or_else(|| unreachable!())
}
