//! The recorder and trace writers behind [perfmark](https://docs.rs/perfmark).
//!
//! Depend on `perfmark`: this crate's own paths are not a stable interface.

#![cfg_attr(not(feature = "record"), no_std)]
#![cfg_attr(docsrs, feature(doc_cfg))]
// The veto keeps the reading side, so that programs still compile, and strands the writing side.
#![cfg_attr(perfmark_off, allow(dead_code, unused_imports))]

#[cfg(all(feature = "record", not(target_has_atomic = "64")))]
compile_error!(
    "perfmark's `record` feature needs 64-bit atomics, which this target lacks; depend on perfmark with \
     `default-features = false`, and its macros compile to nothing"
);

// Bare metal may have no heap, and can never turn `record` on.
#[cfg(not(target_os = "none"))]
extern crate alloc;

#[allow(missing_docs, reason = "only expansions use most of it")]
mod front;
mod vocabulary;

// Not in `with_record!`, where rustfmt would not find them.
#[cfg(feature = "record")]
mod chunk;
#[cfg(feature = "record")]
mod codec;
#[cfg(feature = "otlp")]
mod collector;
#[cfg(feature = "record")]
#[doc(hidden)]
pub mod command;
#[cfg(feature = "record")]
mod config;
#[cfg(feature = "record")]
mod control;
#[cfg(feature = "record")]
mod error;
#[cfg(feature = "record")]
mod export;
#[cfg(feature = "record")]
mod file;
#[cfg(feature = "record")]
mod fold;
#[cfg(feature = "record")]
mod os;
#[cfg(feature = "record")]
pub mod raw;
#[cfg(feature = "record")]
mod record;
#[cfg(feature = "record")]
mod setup;
#[cfg(feature = "record")]
mod store;
#[cfg(feature = "record")]
mod tally;
#[cfg(feature = "record")]
mod trace;
#[cfg(feature = "record")]
mod trigger;

#[cfg(any(not(feature = "record"), perfmark_off))]
#[path = "off.rs"]
mod backend;
#[cfg(all(feature = "record", not(perfmark_off)))]
use record::backend;

pub use front::{Allocator, Link, TaskGuard, Traced, TracedStream, trace_parent};
pub use vocabulary::{ParseTraceParentError, ToTag, TraceParent, Value};

macro_rules! with_record {
    ($($item:item)*) => { $(#[cfg(feature = "record")] $item)* };
}

with_record! {
    pub use chunk::{Outcome, Site};
    pub use config::{Config, Keep};
    pub use control::{clear, dump, is_enabled, metrics, on_snapshot, set_enabled, set_filter, sites, snapshot, totals};
    pub use error::{Error, ErrorKind};
    pub use export::Format;
    pub use record::clock::Clock;
    pub use trace::{CounterPoint, Event, EventSummary, LinkSummary, SiteSummary, SubNameSummary, Summary, Task, Thread, Trace};
    pub use trace::{Allocations, GroupSummary, Grouping, Overhead, StackSummary};
    pub use trace::{CauseSummary, Step, StepKind, Why};
    pub use trigger::Snapshot;

    const HOOKS: record::Hooks = setup::hooks();
}

#[cfg(feature = "tracing")]
mod layer;
#[cfg(feature = "tracing")]
pub use layer::{TracingFilter, TracingLayer};

#[cfg(feature = "tower")]
pub mod tower;

#[cfg(not(feature = "record"))]
pub use backend::{is_enabled, set_enabled, snapshot};

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use crate::backend::{Callsite, FutureTask};
    pub use crate::front::*;
    pub use crate::vocabulary::SiteKind;
    pub use core::option::Option::{None, Some};
    pub use core::result::Result::{Err, Ok};
    #[cfg(feature = "record")]
    pub use std::alloc::System;
    #[cfg(all(feature = "record", not(perfmark_off)))]
    pub use {crate::record::site::Registration, inventory::submit};
}
