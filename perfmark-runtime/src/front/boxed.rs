//! Tracing a future that a function returns already boxed.
//!
//! The expansion calls `(&&Probe::of(&value)).rebox(..)`. Method lookup picks [`Rebox`] for a boxed
//! `dyn Future`, and [`LeaveAlone`] for a type that only has a name like `BoxFuture`.
#![allow(unsafe_code)]

use super::{Probe, inspect, traced};
use crate::backend::FutureTask;
use alloc::boxed::Box;
use core::pin::Pin;

pub trait Rebox<B> {
    type Output;
    fn rebox(&self, task: FutureTask, future: B, hook: fn(&Self::Output)) -> B;
}

macro_rules! rebox {
    ($($auto:ident)*) => {
        impl<'a, T> Rebox<Pin<Box<dyn Future<Output = T> $(+ $auto)* + 'a>>>
            for &Probe<Pin<Box<dyn Future<Output = T> $(+ $auto)* + 'a>>>
        {
            type Output = T;

            #[inline]
            fn rebox(
                &self,
                task: FutureTask,
                future: Pin<Box<dyn Future<Output = T> $(+ $auto)* + 'a>>,
                hook: fn(&T),
            ) -> Pin<Box<dyn Future<Output = T> $(+ $auto)* + 'a>> {
                if !task.is_live() {
                    return future;
                }
                let boxed: Pin<Box<dyn Future<Output = T> $(+ $auto)* + '_>> =
                    Box::pin(traced(task, inspect(future, hook)));
                // SAFETY: only the lifetime changes. The compiler asks for `T: 'a`, which the user's
                // function need not promise, but the wrapper holds no `T`: only a future that is
                // valid for `'a`, a function pointer and `'static` data.
                unsafe { core::mem::transmute(boxed) }
            }
        }
    };
}

rebox!();
rebox!(Send);
rebox!(Sync);
rebox!(Send Sync);

pub trait LeaveAlone<B> {
    #[inline(always)]
    fn rebox(&self, _: FutureTask, value: B, _: fn(&B)) -> B {
        value
    }
}

impl<B> LeaveAlone<B> for Probe<B> {}
