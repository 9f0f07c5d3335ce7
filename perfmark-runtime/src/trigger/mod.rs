//! Getting the trace out when it matters: slow calls, panics, signals and exit.

mod arm;
mod exit;
mod fire;
mod limit;
#[cfg(unix)]
mod signals;
mod snapshot;
mod worker;

pub use arm::{ORDERS, Orders, configure, hook_panics, set_handler};
pub use fire::{by_hand, slow_call};
pub use snapshot::Snapshot;
