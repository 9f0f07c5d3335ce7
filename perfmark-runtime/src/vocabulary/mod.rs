//! The words that all other folders use. It depends on nothing.

mod entry;
mod text;
mod value;

#[cfg(feature = "record")]
mod allocated;
#[cfg(feature = "record")]
pub mod human;
#[cfg(feature = "record")]
mod ids;
#[cfg(feature = "record")]
mod slot;
#[cfg(feature = "record")]
mod thread_state;
#[cfg(feature = "record")]
mod time;

pub use entry::{Ending, Entry, SiteKind};
pub use text::{TEXT_LIMIT, cut};
pub use value::{ToTag, Value};
#[cfg(feature = "record")]
pub use {
    allocated::Allocated,
    ids::{ShortId, SiteId, TrackId, TrackSet, WorkId},
    slot::{Position, Slot},
    thread_state::ThreadState,
    time::{Anchor, Interval, Nanos, Rate, Ticks},
};
