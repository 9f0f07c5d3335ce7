//! A flight recorder: trace any function for the cost of reading the clock, leave it on, and look
//! when something was slow.
//!
//! ```
//! use perfmark::{Link, traced};
//!
//! #[traced(tag = "id")]
//! fn submit(id: u64) {
//!     let link = perfmark::link!();
//!     std::thread::spawn(move || work(id, link)).join().unwrap();
//! }
//!
//! #[traced(tag = "id")]
//! fn work(id: u64, link: Link) {
//!     perfmark::link!(link);
//! }
//!
//! submit(7);
//! let trace = perfmark::dump().caused_by_this_thread();
//! assert_eq!(trace.to_string(), "submit id=7\n  -> work id=7\n");
//! ```
//!
//! There is no set-up call. Each thread writes to a ring of its own, and `dump` copies the rings
//! while they are written.
//!
//! - **Record** with [`macro@traced`], [`task!`], [`event!`], [`tag!`] and [`counter!`].
//! - **Cross threads** with [`link!`], [`linked!`] and [`linked_async!`].
//! - **Cross processes** with [`trace_parent`] and [`link!`], or with the layers in `tower`.
//! - **Look** with `dump()`: a `Trace` can be asked, printed, summarised, saved or viewed.
//! - **Count** every call of a run of any length with `totals()` or `metrics()`, and allocations with [`Allocator`].
//! - **Set up** triggers, a black box or a file at exit with `Config` or environment variables.
//!
//! # Features
//!
//! | feature | default | adds |
//! | --- | --- | --- |
//! | `record` | yes | Recording, and all that reads it. Without it the crate is `no_std` and records nothing. |
//! | `json` | yes | The `.json` and `.json.gz` formats, through `serde_json`. |
//! | `quiet-old-rustc` | yes | Holds `inventory` below 0.3.26, which makes rustc up to 1.96 warn at each site. |
//! | `tracing` | no | `TracingLayer` and its filter, which record other crates' spans and events. |
//! | `tower` | no | Layers for HTTP servers and clients. |
//! | `otlp` | no | The `.otlp.json` format, and sending slow requests to an OpenTelemetry collector. |
//! | `cli` | no | The commands `perfmark` and `cargo perfmark`. It includes `otlp`. |
//!
//! A library depends on `default-features = false`, and leaves the choice to the application.

#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod macros;

/// Records each call of a function as a task, or each poll if its work is a future or a stream.
///
/// ```
/// # use std::path::Path;
/// # struct Store { shard: u8 }
/// impl Store {
///     #[perfmark::traced(tag = "self.shard", tags(path = %path.display()), err, slow = "5ms")]
///     fn load(&self, path: &Path) -> std::io::Result<Vec<u8>> {
///         std::fs::read(path)
///     }
/// }
/// ```
///
/// | option | meaning |
/// | --- | --- |
/// | none | A task named `function` or `Type::method`. |
/// | `name = "db.query"` | Another name. |
/// | `tag = "id"` | Records a parameter, or a field such as `"req.id"`. Repeatable. |
/// | `tags(rows = batch.len(), path = %p, state = ?s)` | Records any expressions: plain, by `Display` or by `Debug`. |
/// | `ret`, `err` | Records the returned value, or the `Err`. |
/// | `slow = "5ms"` | A longer call triggers a snapshot. Also takes a `Duration`. |
/// | `stuck = "5s"` | The same, but while the call is still running or pending. |
/// | `future`, `stream` | Says that the returned value is the work, where its type does not. |
/// | `crate = path` | For a renamed or re-exported crate. |
/// | `skip` | Leaves an item out of a traced `impl`, `trait` or `mod`. |
///
/// On an `impl`, a `trait` or an inline `mod`, it traces each function with a body but `const fn`s.
/// Tags are borrowed, and not evaluated while the site is off.
#[cfg(all(feature = "record", not(perfmark_off)))]
#[cfg_attr(docsrs, doc(auto_cfg = false))]
pub use perfmark_macros::traced;
/// Records nothing in this build, but checks its options and tags as a recording build does.
#[cfg(any(not(feature = "record"), perfmark_off))]
pub use perfmark_macros::traced_unrecorded as traced;

pub use perfmark_runtime::{
    Allocator, Link, ParseTraceParentError, TaskGuard, ToTag, TraceParent, Traced, TracedStream, Value,
    is_enabled, set_enabled, snapshot, trace_parent,
};

#[cfg(feature = "record")]
pub use perfmark_runtime::{
    Allocations, CauseSummary, Clock, Config, CounterPoint, Error, ErrorKind, Event, EventSummary, Format,
    GroupSummary, Grouping, Keep, LinkSummary, Outcome, Overhead, Site, SiteSummary, Snapshot, StackSummary,
    Step, StepKind, SubNameSummary, Summary, Task, Thread, Trace, Why, clear, dump, metrics, on_snapshot,
    set_filter, sites, totals,
};

#[cfg(feature = "tracing")]
pub use perfmark_runtime::{TracingFilter, TracingLayer};

/// Marks, recorders, holders and the walker: the layer that [`dump`] and the writers run on, for
/// those who build their own instrumentation or exporters. It follows Java's PerfMark.
#[cfg(feature = "record")]
pub mod raw {
    pub use perfmark_runtime::raw::*;
}

/// Layers for `tower` services of `http` requests, such as those of axum, hyper and tonic: a task for each request,
/// and W3C Trace Context in and out.
#[cfg(feature = "tower")]
pub mod tower {
    pub use perfmark_runtime::tower::*;
}

#[doc(hidden)]
pub mod __private {
    #[cfg(any(not(feature = "record"), perfmark_off))]
    pub use crate::__submit_nothing as submit;
    pub use perfmark_macros::call;
    pub use perfmark_runtime::__private::*;
}
