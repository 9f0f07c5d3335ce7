//! What this process holds: its rings, what its ended threads wrote, its history, its totals and its
//! black box.

#[cfg(unix)]
pub mod black_box;
pub mod causes;
mod copies;
mod follower;
pub mod guests;
pub mod history;
mod kept_polls;
mod lease;
mod limits;
mod pending;
mod reading;
pub mod registry;
mod schedule;
mod segments;
mod sites;
pub mod thread_names;
pub mod totals;

// `lease.rs` names its atomics through this, so that the loom model can supply its own.
use std::sync::atomic;

pub use copies::{Copies, Tail, read_ring};
pub use follower::Follower;
pub use limits::Limits;
pub use reading::{OUT_OF_MEMORY, Reach, describe_process, read_only_totals, read_process, read_track};
pub use sites::current_sites;
