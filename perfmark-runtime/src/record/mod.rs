//! The writing side: sites, the switch, the clock, and each track's ring and its writer.

pub mod about;
pub mod allocations;
pub mod block;
mod carrying;
pub mod cells;
mod checkpoint;
pub mod clock;
mod contain;
pub mod context;
pub mod cost;
pub mod filter;
#[allow(missing_docs, reason = "only expansions use it")]
mod future;
mod general_poll;
pub mod homeless;
mod hooks;
mod kept_polls;
mod kept_tags;
mod listing;
mod marks;
pub mod name;
mod open;
pub mod pace;
mod pen;
pub mod pending;
#[cfg(feature = "tower")]
pub mod request;
mod ring;
mod seat;
pub mod silence;
#[allow(missing_docs, reason = "only expansions use it")]
pub mod site;
pub mod slow;
#[cfg(feature = "tracing")]
pub mod span;
#[allow(missing_docs, reason = "only expansions use it")]
pub mod stuck;
pub mod switch;
pub mod tenancy;
pub mod thread;
mod waker;
mod writer;

// `cells.rs` and `tenancy.rs` name their atomics through this, so that the loom model can supply its own.
use std::sync::atomic;

pub use checkpoint::{Backlog, Written};
pub use contain::is_formatting_tag;
pub use hooks::{Hooks, set_up};
pub use kept_polls::KeptPoll;
pub use ring::{Ring, next_track_id};
pub use writer::{Group, NewTrack, Writer};

/// What `front` calls.
pub mod backend {
    pub(crate) use crate::codec::{SiteWord, Token};
    pub(crate) use crate::record::allocations::{count_allocation, without_first_mark};
    pub(crate) use crate::record::contain::contain;
    pub(crate) use crate::record::context::{receive_parent, send_parent};
    pub use crate::record::future::FutureTask;
    pub(crate) use crate::record::marks::*;
    pub use crate::record::site::Callsite;
    pub(crate) use crate::record::slow::stop_slow;
    pub(crate) use crate::record::stuck::Deadline;
    pub(crate) use crate::record::writer::Opened;

    pub(crate) const RECORDS: bool = true;
}
