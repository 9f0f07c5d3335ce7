//! What this process holds: its rings, what its ended threads wrote, its history and its black box.

#[cfg(unix)]
pub mod black_box;
pub mod guests;
pub mod history;
mod limits;
mod log;
mod reading;
pub mod registry;
mod sites;

// `log.rs` names its atomics through this, so that the loom model can supply its own.
use std::sync::atomic;

pub use limits::Limits;
pub use reading::{Reach, describe_process, read_process, read_ring, read_track};
pub use sites::current_sites;
