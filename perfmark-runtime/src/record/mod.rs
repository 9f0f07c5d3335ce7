//! The writing side: sites, the clock, the rings, and who holds them.

mod block;
mod checkpoint;
pub mod clock;
mod contain;
pub mod filter;
#[allow(missing_docs, reason = "only expansions use it")]
mod future;
mod history;
pub mod holder;
mod marks;
pub mod name;
pub mod registry;
pub mod ring;
#[allow(missing_docs, reason = "only expansions use it")]
pub mod site;
pub mod slot;
pub mod switch;
pub mod thread;
pub mod track;
pub mod window;
pub mod writer;

// `ring.rs` names its atomics through this, so that the loom model can supply its own.
use std::sync::atomic;

pub use block::{Block, HEADER_BYTES};
pub use contain::is_formatting_tag;
pub use marks::{Overrun, SLOW_RATE};

/// What `crate::front` calls.
pub mod backend {
    pub(crate) use super::contain::{abandon_tag, contain};
    pub use super::future::FutureTask;
    pub(crate) use super::marks::*;
    pub use super::site::Callsite;
    pub(crate) use super::writer::{Opened, Token};
}
