//! What this process holds: its rings, what its ended threads wrote, its history and its black box.

#[cfg(unix)]
pub mod black_box;
mod copies;
pub mod guests;
pub mod history;
mod kept_polls;
mod limits;
mod log;
mod reading;
pub mod registry;
mod sites;
pub mod thread_names;

// `log.rs` names its atomics through this, so that the loom model can supply its own.
use std::sync::atomic;

pub use copies::{Copies, Tail, read_ring};
pub use limits::Limits;
pub use reading::{OUT_OF_MEMORY, Reach, describe_process, read_process, read_track};
pub use sites::current_sites;
