//! From chunks to tasks: the one fold, and what it learns about the holes between them.

pub mod add_up;
mod beginning;
mod causal;
mod coverage;
mod points;
mod track;

pub use beginning::Beginning;
pub use causal::{Pass, in_causal_order};
pub use coverage::{Cause, Coverage, Loss, OffTime};
pub use points::Points;
pub use track::{End, Fold, Gap, Visitor};
