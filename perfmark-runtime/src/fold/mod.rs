//! From chunks to tasks: the one fold, and what it learns about the holes between them.

mod coverage;
mod track;

pub use coverage::{Cause, Coverage, Loss, OffTime};
pub use track::{End, Fold, Gap, Visitor};
