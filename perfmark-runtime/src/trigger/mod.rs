//! Getting the trace out when it matters: slow calls, panics, signals and exit.
//!
//! A snapshot passes through four threads, so that none of them holds up the one before: the one that
//! triggers it (`fire`), the one that reads the rings (`worker`), and those that save it and hand it to
//! the user's code (`delivery`).

mod arm;
mod budget;
mod delivery;
mod exit;
mod fire;
mod lane;
mod limit;
mod mailbox;
mod meter;
mod out_file;
#[cfg(feature = "otlp")]
pub mod outbox;
mod own_ring;
mod progress;
mod request;
#[cfg(unix)]
mod signals;
mod snapshot;
mod stream;
mod watcher;
mod worker;

pub use arm::{ORDERS, Orders, configure, hook_panics, set_handler, warn_of_idle_signal};
pub use fire::{by_hand, slow_call};
pub use snapshot::Snapshot;
pub use watcher::{watch_limits, watch_new_thread};
