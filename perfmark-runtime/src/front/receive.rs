//! What `link!(..)` takes.
//!
//! The expansion is `Incoming::new(value).receive()`. Method lookup tries a [`Link`] first, and so takes a value whose
//! type is still open for one, such as `Default::default()`. For any other type it goes on through `Deref`.

use super::Link;
use crate::backend;
use crate::vocabulary::TraceParent;
use core::ops::Deref;

pub struct Incoming<T>(FromAfar<T>);

pub struct FromAfar<T>(T);

impl<T> Incoming<T> {
    #[inline(always)]
    pub fn new(value: T) -> Self {
        Self(FromAfar(value))
    }
}

impl Incoming<Link> {
    #[inline(always)]
    pub fn receive(&self) {
        backend::receive(self.0.0.id());
    }
}

impl<T> Deref for Incoming<T> {
    type Target = FromAfar<T>;

    #[inline(always)]
    fn deref(&self) -> &FromAfar<T> {
        &self.0
    }
}

impl<T> FromAfar<T> {
    #[inline]
    pub fn receive(&self)
    where
        T: MaybeParent,
    {
        backend::receive_parent(self.0.parent().cloned());
    }
}

#[diagnostic::on_unimplemented(
    message = "`link!` cannot receive `{Self}`",
    label = "not a link",
    note = "it takes a `Link`, a `TraceParent`, or an `Option<TraceParent>`"
)]
pub trait MaybeParent {
    fn parent(&self) -> Option<&TraceParent>;
}

#[diagnostic::do_not_recommend]
impl MaybeParent for TraceParent {
    fn parent(&self) -> Option<&TraceParent> {
        Some(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: MaybeParent> MaybeParent for Option<T> {
    fn parent(&self) -> Option<&TraceParent> {
        self.as_ref()?.parent()
    }
}

#[diagnostic::do_not_recommend]
impl<T: MaybeParent> MaybeParent for &T {
    fn parent(&self) -> Option<&TraceParent> {
        T::parent(self)
    }
}
