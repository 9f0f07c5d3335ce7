//! The words that all other folders use. It depends on nothing.

mod entry;
mod hex;
mod text;
mod trace_parent;
mod trace_state;
mod value;

#[cfg(feature = "record")]
mod allocated;
#[cfg(feature = "record")]
mod http_sites;
#[cfg(feature = "record")]
pub mod human;
#[cfg(feature = "record")]
mod ids;
#[cfg(feature = "record")]
mod order;
#[cfg(feature = "record")]
mod slot;
#[cfg(feature = "record")]
mod task_id;
#[cfg(feature = "record")]
mod thread_state;
#[cfg(feature = "record")]
mod time;

pub use entry::{Ending, Entry, SiteKind};
#[cfg(any(feature = "tower", feature = "otlp"))]
pub use http_sites::{CLIENT_NAME, SERVER_NAME};
pub use text::{TEXT_LIMIT, cut};
pub use trace_parent::{ParseTraceParentError, TraceParent};
pub use value::{ToTag, Value};
#[cfg(feature = "record")]
pub use {
    allocated::Allocated,
    http_sites::HTTP_MODULE,
    ids::{ShortId, SiteId, TrackId, TrackSet, WorkId},
    order::Order,
    slot::{Position, Slot},
    task_id::{Salt, TaskKey},
    thread_state::ThreadState,
    time::{Anchor, Interval, Nanos, Rate, Ticks},
    trace_parent::SpanIds,
    trace_state::State,
};
