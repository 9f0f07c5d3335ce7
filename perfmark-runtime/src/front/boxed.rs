//! Tracing a future that a function returns already boxed.
//!
//! The expansion calls `(&&probe).__rebox(..)`. Method lookup picks [`Rebox`] for a boxed
//! `dyn Future`, and [`LeaveAlone`] for a type that only has a name like `BoxFuture`.
#![allow(unsafe_code)]

use super::{Probe, Started, StuckGuard, slow_guard, stuck_guard};
use crate::backend::{Callsite, FutureTask};
use crate::vocabulary::Value;
use core::time::Duration;
#[cfg(not(target_os = "none"))]
use {super::inspect, super::traced, alloc::boxed::Box, core::pin::Pin};

pub const NO_LIMIT: Duration = Duration::MAX;

/// The task of a function that may return a boxed future.
pub enum Begun {
    Off,
    Future(FutureTask),
    Call(StuckGuard),
}

impl Begun {
    #[inline]
    pub fn new(
        is_future: bool,
        site: &'static Callsite,
        [slow, stuck]: [Duration; 2],
        tags: &[Value<'_>],
    ) -> Self {
        if !is_future {
            let started = site.word().map_or(Started::OFF, |word| Started::with(word, None, tags));
            return Self::Call(stuck_guard(stuck, slow_guard(site, slow, started)));
        }
        let task = if slow == NO_LIMIT { FutureTask::new(site) } else { FutureTask::new(site).slow(slow) };
        let task = if stuck == NO_LIMIT { task } else { task.stuck(stuck) };
        Self::Future(if tags.is_empty() { task } else { task.declare(None, tags) })
    }
}

pub trait Rebox<B> {
    type Output;

    #[inline(always)]
    fn __is_boxed_future(&self) -> bool {
        true
    }

    fn __rebox(&self, task: Begun, future: B, hook: fn(&Self::Output)) -> B;
}

macro_rules! rebox {
    ($($auto:ident)*) => {
        #[cfg(not(target_os = "none"))]
        impl<'a, T> Rebox<Pin<Box<dyn Future<Output = T> $(+ $auto)* + 'a>>>
            for &Probe<Pin<Box<dyn Future<Output = T> $(+ $auto)* + 'a>>>
        {
            type Output = T;

            #[inline]
            fn __rebox(
                &self,
                task: Begun,
                future: Pin<Box<dyn Future<Output = T> $(+ $auto)* + 'a>>,
                hook: fn(&T),
            ) -> Pin<Box<dyn Future<Output = T> $(+ $auto)* + 'a>> {
                let Begun::Future(task) = task else { return future };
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
    fn __is_boxed_future(&self) -> bool {
        false
    }

    #[inline(always)]
    fn __rebox(&self, _task: Begun, value: B, hook: fn(&B)) -> B {
        hook(&value);
        value
    }
}

impl<B> LeaveAlone<B> for Probe<B> {}
