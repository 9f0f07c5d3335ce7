//! The backend when nothing is recorded. It has the shapes of `record::backend` and no behaviour.
#![allow(missing_docs, reason = "only expansions use it")]

use crate::vocabulary::{Ending, Entry, SiteKind, TraceParent, Value};
use core::task::{Context, Poll};
use core::time::Duration;

pub(crate) const RECORDS: bool = false;

/// One use of a macro or of the attribute.
pub struct Callsite(());

impl Callsite {
    pub const fn new(
        _kind: SiteKind,
        _name: &'static str,
        _path: Option<fn() -> &'static str>,
        _module: &'static str,
        _file: &'static str,
        _line: u32,
        _keys: &'static [&'static str],
    ) -> Self {
        Self(())
    }

    pub const fn of_function<Here>(_name: &str, _module: &str, _file: &str, _line: u32) -> Self {
        Self(())
    }

    pub const fn with_keys(self, _keys: &[&str]) -> Self {
        self
    }

    pub const fn with_limit(self) -> Self {
        self
    }

    #[inline(always)]
    pub fn is_on(&'static self) -> bool {
        false
    }

    #[inline(always)]
    pub fn word(&'static self) -> Option<SiteWord> {
        None
    }

    #[inline(always)]
    pub(crate) fn may_be_on(&self) -> bool {
        false
    }
}

pub struct SiteWord(());

#[derive(Clone, Copy)]
pub(crate) struct Token;

impl Token {
    #[inline(always)]
    pub fn is_open(self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Opened {
    pub token: Token,
}

impl Opened {
    pub const NONE: Self = Self { token: Token };
}

pub(crate) struct Deadline;

impl Deadline {
    #[inline(always)]
    pub fn new(_: &'static Callsite, _: Opened, _: Duration) -> Option<Self> {
        None
    }
}

/// The state of a traced future.
pub struct FutureTask(());

impl FutureTask {
    #[inline(always)]
    pub fn off() -> Self {
        Self(())
    }

    #[inline(always)]
    pub fn new(_: &'static Callsite) -> Self {
        Self::off()
    }

    #[inline(always)]
    pub fn slow(self, _: Duration) -> Self {
        self
    }

    #[inline(always)]
    pub fn stuck(self, _: Duration) -> Self {
        self
    }

    pub(crate) fn poll_general(
        &mut self,
        cx: &mut Context<'_>,
        poll: &mut dyn FnMut(&mut Context<'_>) -> bool,
    ) {
        poll(cx);
    }

    #[inline(always)]
    pub(crate) fn poll_stream(
        &mut self,
        _: &mut u64,
        cx: &mut Context<'_>,
        poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<bool>,
    ) {
        _ = poll(cx);
    }

    #[inline(always)]
    pub fn declare(self, _: Option<&str>, _: &[Value<'_>]) -> Self {
        self
    }

    #[inline(always)]
    pub(crate) fn try_enter(&mut self) -> Option<Opened> {
        None
    }

    #[inline(always)]
    pub(crate) fn leave(&mut self, _: Opened, _: Ending) {}
}

impl Drop for FutureTask {
    #[inline(always)]
    fn drop(&mut self) {}
}

macro_rules! nothing {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty = $value:expr)?;)*) => {$(
        #[inline(always)]
        pub(crate) fn $name($(_: $argument),*) $(-> $result)? { $($value)? }
    )*};
}

nothing! {
    fn start(&'static Callsite) -> Opened = Opened::NONE;
    fn start_with(SiteWord, Entry<'_>) -> Opened = Opened::NONE;
    fn stop(Token);
    fn stop_slow(&'static Callsite, Opened, Duration);
    fn then(Token, &'static Callsite, Option<Entry<'_>>) -> Token = Token;
    fn event(&'static Callsite, Option<&str>, &[Value<'_>]);
    fn tag(&'static Callsite, u8, &[Value<'_>]);
    fn counter(&'static Callsite, Value<'_>);
    fn count_allocation(usize);
    fn send() -> u64 = 0;
    fn receive(u64);
    fn send_parent() -> Option<TraceParent> = None;
    fn receive_parent(Option<TraceParent>);
    fn contain(&mut dyn FnMut()) -> Option<&'static str> = None;
}

#[inline(always)]
pub(crate) fn without_first_mark<R>(allocate: impl FnOnce() -> R) -> R {
    allocate()
}

/// Whether perfmark is recording: never, without the `record` feature.
#[cfg(not(feature = "record"))]
#[inline(always)]
pub fn is_enabled() -> bool {
    false
}

/// Does nothing without the `record` feature, and so returns `false`.
#[cfg(not(feature = "record"))]
#[inline(always)]
pub fn set_enabled(_on: bool) -> bool {
    false
}

/// Does nothing without the `record` feature.
#[cfg(not(feature = "record"))]
#[inline(always)]
pub fn snapshot(_reason: impl AsRef<str>) {}
