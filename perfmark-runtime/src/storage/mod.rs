//! What was recorded, as marks and lists of marks: read from the rings, built by hand, or kept in a
//! file.

#[cfg(unix)]
pub mod black_box;
mod builder;
pub mod file;
pub mod folder;
mod holders;
mod list;
mod mark;
mod op;
mod recorder;
mod recorders;
mod site;
mod source;
pub mod timebase;

pub use builder::MarkListBuilder;
pub use holders::{MarkHolder, Storage, read_process};
pub use list::MarkList;
pub(crate) use list::Marks;
pub use mark::{Mark, Operation, Progress};
pub use op::{Generation, Name};
pub use recorder::MarkRecorder;
pub use recorders::{OwnedRecorder, SynchronizedRecorder, ThreadRecorder};
pub use site::{Site, SiteTable, current_sites};
pub use source::{Focus, Reason, Recording, Source};
