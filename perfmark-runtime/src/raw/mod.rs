//! The layer that follows Java's PerfMark: marks and lists as values, recorders, holders and the walker.

mod builder;
mod list;
mod mark;
mod op;
mod recorder;
mod recorders;
mod storage;
#[cfg(feature = "json")]
mod trace_event_writer;
mod walker;

pub use crate::chunk::UNKNOWN_TASK_NAME;
pub use builder::MarkListBuilder;
pub use list::MarkList;
pub use mark::{Mark, Operation};
pub use op::{Generation, Name};
pub use recorder::MarkRecorder;
pub use recorders::{OwnedRecorder, SynchronizedRecorder, ThreadRecorder};
pub use storage::{MarkHolder, Storage};
#[cfg(feature = "json")]
pub use trace_event_writer::TraceEventWriter;
pub use walker::{MarkListWalker, Unmatched};
